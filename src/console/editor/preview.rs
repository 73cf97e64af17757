//! Previews a draft against the table as it was last read, and asks for confirmation before applying it.

use std::sync::Arc;

use crate::console::context::{ScreenContext, ShellRequest, then};
use crate::console::overlay::{ConfirmDialog, ConfirmRequest};
use crate::console::text::{LabeledText, StyledText};
use crate::console::theme::Tone;
use crate::edit::sql::{NameScope, parse};
use crate::edit::{self, DiffKind, EditPlan, EditTargets, SqlError, TableEditPlan};
use crate::model::TableName;
use crate::model::text::pluralize;
use crate::service::edit::SqlRequest;

/// A draft's text, with its plan or its error.
pub struct EditPreview {
    pub text: String,
    pub outcome: Result<EditPlan, SqlError>,
}

impl EditPreview {
    pub fn of(text: String, table: &TableName, targets: &Arc<EditTargets>) -> Self {
        let outcome = parse(&text, &NameScope::of(table)).and_then(|statements| edit::plan(&statements, targets));
        Self { text, outcome }
    }

    /// Returns the change to the table, or `None` if the draft has an error or changes nothing.
    pub fn change(&self) -> Option<&TableEditPlan> {
        self.outcome.as_ref().ok()?.tables.first()
    }

    /// Why the draft cannot be applied.
    pub fn disabled_reason(&self) -> Option<&'static str> {
        match &self.outcome {
            Err(_) => Some("the draft has an error"),
            Ok(plan) => plan.tables.is_empty().then_some("the draft changes nothing"),
        }
    }

    pub fn badge(&self) -> StyledText {
        match (&self.outcome, self.change()) {
            (Err(_), _) => Tone::Bad.span("ERROR"),
            (Ok(plan), Some(change)) => {
                let changes = pluralize(change.diff.len() as u64, "change").to_uppercase();
                if plan.loses_data().is_some() {
                    Tone::Bad.span(changes + ", DATA IS LOST")
                } else {
                    Tone::Warning.span(changes)
                }
            }
            (Ok(_), None) => Tone::Quiet.span("NO CHANGES"),
        }
    }

    pub fn notes(&self) -> Vec<LabeledText> {
        match (&self.outcome, self.change()) {
            (Err(sql_error), _) => {
                let error = sql_error.clone().with_position(&self.text);
                [Tone::Bad.note("", error.message)]
                    .into_iter()
                    .chain(error.hint.map(|hint| Tone::Plain.note("", hint)))
                    .collect()
            }
            (_, Some(change)) => {
                let style = |sign| match sign {
                    DiffKind::Added => (Tone::Good, "+"),
                    DiffKind::Removed => (Tone::Bad, "-"),
                    DiffKind::Changed => (Tone::Warning, "~"),
                };
                change
                    .diff
                    .iter()
                    .map(|line| (style(line.sign), line))
                    .map(|((tone, sign), line)| tone.note(sign, &line.text))
                    .collect()
            }
            (_, None) if self.text.trim().is_empty() => {
                vec![Tone::Quiet.note("", "What the statements would change shows here as you type.")]
            }
            (_, None) => vec![Tone::Quiet.note("", "The draft changes nothing in the table.")],
        }
    }

    /// Asks for confirmation, and commits exactly the diff that is shown. On success, calls `applied` with the text.
    pub fn ask_to_apply(&self, context: &mut ScreenContext<'_>, applied: impl FnOnce(String) + Send + 'static) {
        let (Ok(plan), Some(change)) = (self.outcome.clone(), self.change()) else { return };
        let table = change.name.clone();
        let is_dropped = change.after.metadata.is_none();
        let renamed_to = change.renamed_to.clone();
        let is_lossy = plan.loses_data().is_some();
        let sql = SqlRequest { text: self.text.clone(), scope: NameScope::of(&table), location: None };
        let request = ConfirmRequest::new("Apply in one commit", table.clone(), self.notes(), move |context| {
            context.change(format!("Editing {table}"), |service| async move {
                service.edits().apply_sql(&sql, &plan).await?;
                then(move |context| {
                    applied(sql.text);
                    let outcome = match &renamed_to {
                        Some(to) => format!("now {to}"),
                        None if is_dropped => "dropped".into(),
                        None => "changed".into(),
                    };
                    context.say(Tone::Good, format!("{table} is {outcome}."));
                    if is_dropped {
                        context.back();
                    }
                    if let Some(to) = renamed_to {
                        context.app.estate.expire();
                        context.requests.push(ShellRequest::Renamed { from: table, to });
                    }
                })
            });
        });
        context.show(ConfirmDialog::new(if is_lossy { request.require_name("") } else { request }));
    }
}
