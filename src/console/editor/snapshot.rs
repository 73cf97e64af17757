//! Tags the selected snapshot, or rolls back to it. Each is a SQL statement, with its diff and its confirmation.

use std::sync::Arc;

use super::preview::EditPreview;
use crate::console::context::{ScreenContext, then};
use crate::console::overlay::PromptDialog;
use crate::console::text::{note, short_snapshot};
use crate::edit::sql::{quoted_name, quoted_table};
use crate::error::Error;
use crate::model::TableName;

pub fn ask_for_tag(table: TableName, snapshot: i64, context: &mut ScreenContext<'_>) {
    let notes = vec![note("", "A tag keeps its snapshot from expiring, and ROLLBACK TO TAG returns to it.")];
    let title = format!("Tag the snapshot {}", short_snapshot(snapshot));
    context.show(PromptDialog::new(title, notes, [("Name", String::new())], move |typed, context| {
        if typed[0].is_empty() {
            return Err(Error::refused("a tag needs a name"));
        }
        alter(table.clone(), format!("CREATE TAG {} AS OF VERSION {snapshot}", quoted_name(&typed[0])), context);
        Ok(())
    }));
}

pub fn roll_back(table: TableName, snapshot: i64, context: &mut ScreenContext<'_>) {
    alter(table, format!("ROLLBACK TO SNAPSHOT {snapshot}"), context);
}

fn alter(table: TableName, clause: String, context: &mut ScreenContext<'_>) {
    context.change("Reading the table", |service| async move {
        let targets = Arc::new([(table.clone(), service.edits().open_for_editing(&table).await?)].into());
        let preview = EditPreview::of(format!("ALTER TABLE {} {clause}", quoted_table(&table.name)), &table, &targets);
        match &preview.outcome {
            Err(failure) => Err(failure.error.clone()),
            Ok(_) => then(move |context| preview.ask_to_apply(context, drop)),
        }
    });
}
