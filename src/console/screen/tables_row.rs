//! A table in a list of tables: its format, where its migration stands, and its other end.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use super::migration::Facts;
use crate::console::board::Board;
use crate::console::list::{Cell, Row};
use crate::console::text::{Note, capitalised, note};
use crate::console::theme::Tone;
use crate::error::Result;
use crate::model::text::counted;
use crate::model::{RunType, SourceName, State, TableName};
use crate::service::browse::{Listed, Stand};

/// What a table's stand was read after: a count of refreshes and changes, and its latest run.
pub type Stamp = (u64, Option<(String, State)>);

#[derive(Clone, Default)]
pub struct Known {
    pub board: Arc<Board>,
    pub stands: HashMap<TableName, (Stamp, Result<Stand>)>,
}

#[derive(Clone)]
pub struct TableRow {
    pub listed: Arc<Listed>,
    /// Whether its database is named too.
    pub is_qualified: bool,
    pub known: Arc<Known>,
}

impl TableRow {
    pub fn facts(&self) -> Facts {
        let (listed, board) = (&self.listed, &self.known.board);
        let source = (!listed.is_iceberg()).then(|| SourceName::Table(listed.name.clone()));
        let run =
            source.as_ref().map_or_else(|| board.latest_to(&listed.name), |source| board.latest_from(source)).cloned();
        let destination = if listed.is_iceberg() {
            Some(listed.name.clone())
        } else {
            run.as_ref().and_then(|run| run.destination.clone())
        };
        let stand = match &destination {
            Some(name) => self.known.stands.get(name).map(|(_, stand)| stand.clone()),
            None => Some(Ok(Stand::Absent)),
        };
        Facts { source, refusal: listed.refusal.clone(), destination, run, stand }
    }

    fn counterpart(&self, facts: &Facts) -> String {
        let near = |name: String| {
            name.strip_prefix(&format!("{}:", self.listed.name.catalog)).map_or(name.clone(), str::to_owned)
        };
        match (&facts.run, &facts.destination) {
            (Some(run), _) if run.run_type == RunType::Load => String::new(),
            (Some(run), _) if self.listed.is_iceberg() => format!("<- {}", near(run.source.to_string())),
            (Some(_), Some(destination)) if !facts.is_unmigrated() => format!("-> {}", near(destination.to_string())),
            _ => String::new(),
        }
    }
}

impl Row for TableRow {
    fn key(&self) -> Cow<'_, str> {
        let TableName { namespace, name, .. } = &self.listed.name;
        if self.is_qualified { format!("{namespace}.{name}").into() } else { name.into() }
    }

    fn cells(&self) -> Vec<Cell> {
        let (facts, listed) = (self.facts(), &self.listed);
        let (state, counterpart) = (Cell::state(facts.state()), self.counterpart(&facts));
        vec![
            self.key().into(),
            listed.format.into(),
            state,
            counterpart.into(),
            listed.keys.join(", ").into(),
            (&listed.location).into(),
        ]
    }

    fn notes(&self) -> Vec<Note> {
        let (facts, listed) = (self.facts(), &self.listed);
        let mut notes = Vec::new();
        match &listed.refusal {
            Some(refusal) if !listed.is_iceberg() => notes.push(Tone::Warning.note("Why not", capitalised(refusal))),
            _ if listed.is_iceberg() => {}
            _ => {
                let columns = if listed.columns > 0 {
                    counted(listed.columns as u64, "column")
                } else {
                    "columns from the files".into()
                };
                let keys = if listed.keys.is_empty() {
                    "unpartitioned".into()
                } else {
                    format!("partitioned by {}", listed.keys.join(", "))
                };
                notes.push(note("Shape", format!("{columns}, {keys}")));
            }
        }
        if let Some(Err(error)) = &facts.stand {
            notes.push(Tone::Bad.note("Unknown", error.to_string()));
        }
        notes.extend(
            Some(self.counterpart(&facts)).filter(|other| !other.is_empty()).map(|other| note("Migration", other)),
        );
        notes.extend(facts.run.iter().map(|run| note("Last run", super::run::one_line(run))));
        notes.extend((!listed.location.is_empty()).then(|| note("Location", &listed.location)));
        notes
    }

    fn copied(&self) -> String {
        self.listed.name.to_string()
    }
}
