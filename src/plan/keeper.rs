//! What a plan must allow for where the catalog, and not hiberg, places and keeps the table.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Judgement, Survey};
use crate::error::{Error, Result};
use crate::model::{Effect, Finding, TableName};
use crate::store::location;
use crate::table::{Catalog, Keeper, Table};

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

    /// Creates the plan's table, empty, with `properties` beside the plan's own. Files must be written with the schema
    /// and the location that it comes back with.
    pub async fn create_table(
        &self,
        catalog: Arc<dyn Catalog>,
        name: &TableName,
        properties: HashMap<String, String>,
    ) -> Result<Table> {
        let first = self.first_metadata(properties)?;
        if self.keeper == Keeper::Client {
            return Table::create(catalog, name, first).await;
        }
        catalog.ensure_namespace(name, None).await.map_err(|error| error.about(name).on_destination())?;
        let planned = first.current_schema().clone();
        let table = Table::create(catalog, name, first).await?;
        let place = location::normalize(table.metadata().location()).map_err(|error| error.about(name))?;
        // It is not dropped here: some servers delete a dropped table's whole folder, though asked not to.
        if let Some(root) = location::overlapped_root(&place, &self.guarded_roots) {
            return Err(Error::refused(format!(
                "the catalog has put {name} in {place}, which overlaps the source at {root}"
            ))
            .hint("Unregister the empty table in a way that deletes no files, then start again with a --location."));
        }
        if self.settings.in_place && planned.as_struct() != table.metadata().current_schema().as_struct() {
            table.drop_entry().await?;
            return Err(Error::refused(format!(
                "the catalog gives the nested columns of {name} other ids than were planned"
            ))
            .hint("Copy the files instead, without --in-place or --register."));
        }
        Ok(table)
    }
}
