//! The question before several tables are completed. None is forced: that takes a look at each.

use super::tell;
use crate::console::context::{Context, then};
use crate::console::overlay::{Confirm, Question};
use crate::console::text::capitalised;
use crate::console::theme::Tone;
use crate::error::Error;
use crate::model::TableName;
use crate::service::many::Each;

pub fn ask(names: Vec<TableName>, context: &mut Context<'_>) {
    let service = context.world.service.clone();
    let meanwhile = "Going through each checklist, which lists the sources…";
    context.show(Confirm::prepared_by(context.world, meanwhile, async move {
        let checked = service.checklists(names, false).await;
        let left_out = checked.iter().filter_map(Each::remark).collect::<Vec<_>>();
        let ready = checked.iter().filter_map(Each::done).map(|(name, _)| name.clone()).collect::<Vec<_>>();
        if ready.is_empty() {
            return Err(Error::refused(format!("no marked table is ready to complete. {}", left_out.join(" "))));
        }
        let consequence = "They no longer follow their sources, and are open to their writers. That cannot be undone.";
        let mut notes = vec![Tone::Strong.note("Then", consequence)];
        notes.extend(left_out.iter().map(|remark| Tone::Bad.note("Left out", remark)));
        for (name, checklist) in checked.iter().filter_map(Each::done) {
            notes.extend(checklist.warnings.iter().map(|warning| Tone::Warning.note(&name.name, capitalised(warning))));
        }
        let question = Question::about("Complete the migrations", ready.clone(), notes, |context| {
            context.change("Completing", |service| async move {
                let all = service.complete_all(ready, false).await;
                then(move |context| tell(&all, "completed", context))
            });
        });
        Ok(question.by_name(""))
    }));
}
