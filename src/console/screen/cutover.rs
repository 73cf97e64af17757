//! The question before a cut-over, and before the way back.

use crate::console::context::{Context, then};
use crate::console::overlay::{Confirm, Question};
use crate::console::theme::Tone;
use crate::error::Error;
use crate::model::TableName;
use crate::service::cutover::{Cutover, Preview, Progress};

pub fn ask(table: TableName, undo: bool, context: &mut Context<'_>) {
    let service = context.world.service.clone();
    let meanwhile = "Comparing the tables, and looking for views, crawlers and grants…";
    context.show(Confirm::prepared_by(context.world, meanwhile, async move {
        let asked = Cutover { table, undo, backup_name: None, force: false };
        let preview = service.preview_cutover(&asked).await?;
        if preview.progress == Progress::Done {
            return Err(Error::refused(format!("there is nothing to do: {}", asked.outcome(&preview.names))));
        }
        // Going back past new rows is a choice. Going forward past them is a job that was not stopped.
        if !undo {
            asked.ensure_nothing_is_left(&preview.names, &preview.left_behind)?;
        }
        let asked = Cutover { force: !preview.left_behind.is_empty(), ..asked };
        let mut notes = vec![Tone::Strong.note("Then", asked.consequences(&preview.names).join(" "))];
        let tone = |label| if label == Preview::LEFT_BEHIND { Tone::Bad } else { Tone::Warning };
        notes.extend(preview.lines().into_iter().map(|(label, line)| tone(label).note(label, line)));
        let (title, prefix) = match (undo, asked.force) {
            (false, _) => ("Cut over to the source's name", ""),
            (true, false) => ("Undo the cut-over", ""),
            (true, true) => ("Undo the cut-over, although Hive's readers will NOT SEE what was written", "force "),
        };
        let question = Question::new(title, preview.names.source, notes, move |context| {
            context.change(if undo { "Undoing the cut-over" } else { "Cutting over" }, |service| async move {
                let outcome = asked.outcome(&service.cut_over(&asked).await?);
                then(move |context| context.say(Tone::Good, format!("{outcome}.")))
            });
        });
        Ok(question.by_name(prefix))
    }));
}
