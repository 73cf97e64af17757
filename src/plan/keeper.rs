//! What a plan must allow for where the catalog, and not hiberg, places and keeps the table.

use super::{Judgement, Survey};
use crate::model::{Effect, Finding};
use crate::table::Keeper;

impl Judgement {
    pub(super) fn judge_keeper(&mut self, survey: &Survey) {
        let blocker =
            |subcategory, cause: &str, remedy| Finding::new(Effect::Blocks, subcategory, cause).remedy(remedy);
        let (site, settings) = (&survey.site, &self.settings);
        self.findings.extend(site.objection.iter().map(|cause| blocker("naming", cause, "Choose another name.")));
        if site.keeper != Keeper::S3Tables {
            return;
        }
        let before = survey.base.as_ref().map(|base| &*base.schema);
        for path in self.target.iter().flat_map(|target| site.keeper.unfit_columns(&target.schema, before)) {
            let cause = "a column with capitals hides a table in S3 Tables from Athena and Glue";
            let remedy = match before {
                None => "Give a --schema with its name in lower case: columns match whatever their case.",
                Some(_) => "Declare it in lower case: columns match whatever their case.",
            };
            self.findings.push(blocker("naming", cause, remedy).column(&path));
        }
        if settings.location.is_some() && survey.base.is_none() {
            self.findings.push(blocker("location", "S3 Tables chooses a table's location", "Leave out --location."));
        }
        if settings.in_place {
            let remedy = "Copy them instead, without --in-place or --register.";
            self.findings.push(blocker("notInPlace", "S3 Tables takes no files from outside its own storage", remedy));
        }
    }
}
