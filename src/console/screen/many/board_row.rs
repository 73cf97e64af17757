//! A table on the board: its stage, how far behind it is, and its next step.

use std::borrow::Cow;
use std::sync::Arc;

use crate::console::action::Action;
use crate::console::context::World;
use crate::console::list::{Cell, Column, Row};
use crate::console::screen::migration::Facts;
use crate::console::screen::run;
use crate::console::text::{Note, Span, capitalised, note};
use crate::console::theme::Tone;
use crate::error::Result;
use crate::model::text::{counted, size};
use crate::model::{Run, SourceName, TableName};
use crate::service::browse::Stand;
use crate::service::stage::{Position, Stage};

pub fn columns() -> Vec<Column> {
    vec![
        Column::text("TABLE", 22).growing(),
        Column::ranked("STAGE", 16),
        Column::figure("BEHIND", 10),
        Column::text("NEXT", 18),
        Column::ranked("LAST RUN", 11).wide(),
        Column::text("SOURCE", 24).wide().growing(),
    ]
}

/// How far a table is behind its source.
pub struct Lag {
    partitions: u64,
    pub bytes: u64,
}

#[derive(Clone)]
pub struct BoardRow {
    pub table: TableName,
    pub run: Arc<Run>,
    pub stage: Stage,
    position: Option<Result<Position>>,
    name: String,
    next: String,
}

impl BoardRow {
    pub fn new(table: TableName, run: Arc<Run>, position: Option<Result<Position>>, world: &World) -> Self {
        let stage = Stage::of(&run, position.as_ref());
        let step = match stage {
            Stage::Failed => Some((Action::ShowRun, "see why")),
            Stage::Disturbed => Some((Action::Open, "see who wrote")),
            Stage::Damaged | Stage::Behind => Some((Action::Sync, "sync")),
            Stage::Unreadable => Some((Action::Refresh, "try again")),
            Stage::Blocked | Stage::InReview => Some((Action::ShowRun, "review")),
            Stage::Running if run.paused => Some((Action::Resume, "resume")),
            Stage::InSync => Some((Action::Verify, "verify")),
            Stage::Verified => Some((Action::Complete, "complete")),
            Stage::Complete if world.service.can_cut_over(&run.source, &table) => Some((Action::CutOver, "cut over")),
            _ => None,
        };
        let next = step.map(|(action, what)| format!("{} {what}", world.key(action))).unwrap_or_default();
        Self { name: world.short(&table), table, run, stage, position, next }
    }

    pub fn lag(&self) -> Option<Lag> {
        match self.position {
            Some(Ok(Position { stand: Stand::Behind { partitions, bytes }, .. })) => Some(Lag { partitions, bytes }),
            _ => None,
        }
    }

    pub fn facts(&self) -> Facts {
        let (run, stand) =
            (Some(self.run.clone()), self.position.clone().map(|position| position.map(|known| known.stand)));
        let facts = Facts { source: None, refusal: None, destination: Some(self.table.clone()), run, stand };
        match (self.stage, &self.run.source) {
            (Stage::CutOver, SourceName::Table(name)) => {
                Facts { destination: Some(name.clone()), stand: Some(Ok(Stand::Complete)), ..facts }
            }
            (Stage::Complete, _) => Facts { stand: Some(Ok(Stand::Complete)), ..facts },
            _ => facts,
        }
    }

    fn state(&self) -> Span {
        match self.stage {
            Stage::Failed | Stage::InReview | Stage::Running => run::state(&self.run),
            Stage::Disturbed => Tone::Bad.span("! another writer"),
            Stage::Damaged => Tone::Bad.span("! differs"),
            Stage::Unreadable => Tone::Bad.span("? unknown"),
            Stage::Blocked => Tone::Bad.span("! blocked"),
            Stage::Behind => Tone::Warning.span("behind"),
            Stage::Unchecked => Tone::Quiet.span("checking…"),
            Stage::InSync => Tone::Good.span("in sync"),
            Stage::Verified => Tone::Good.span("verified"),
            Stage::Complete => Tone::Good.span("complete"),
            Stage::CutOver => Tone::Good.span("cut over"),
            Stage::Gone => Tone::Quiet.span("gone"),
        }
    }
}

impl Row for BoardRow {
    fn key(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.name)
    }

    fn cells(&self) -> Vec<Cell> {
        let lag = match self.lag() {
            Some(Lag { bytes: 0, .. }) => "removals".into(),
            Some(Lag { bytes, .. }) => Cell::size(bytes),
            None => Cell::default(),
        };
        let stage = Cell::ranked(self.state(), -(self.stage as i64));
        vec![
            self.key().into(),
            stage,
            lag,
            (&self.next).into(),
            Cell::moment(self.run.created_at),
            self.run.source.to_string().into(),
        ]
    }

    fn notes(&self) -> Vec<Note> {
        let failure = self.run.failure_reason.iter().filter(|_| self.stage == Stage::Failed);
        let mut notes = Vec::from_iter(failure.map(|failure| Tone::Bad.note("Failed", capitalised(&failure.detail))));
        notes.extend(
            self.position
                .iter()
                .filter_map(|position| position.as_ref().err())
                .map(|error| Tone::Bad.note("Unknown", error.to_string())),
        );
        notes.extend(self.run.waiting.iter().map(|reason| Tone::Warning.note("Waiting", capitalised(reason))));
        notes.extend(self.lag().map(|Lag { partitions, bytes }| {
            Tone::Warning.note("Behind", format!("{}, with {} to copy", counted(partitions, "partition"), size(bytes)))
        }));
        notes.extend([note("Source", self.run.source.to_string()), note("Last run", run::one_line(&self.run))]);
        notes
    }

    fn copied(&self) -> String {
        self.table.to_string()
    }
}
