//! How far a table has come on its way to Iceberg, and so what it needs next.

use super::Service;
use super::browse::Stand;
use crate::error::Result;
use crate::model::{Closure, Run, State, TableName};

/// From what needs a person most to what needs nobody.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Failed,
    /// Another writer has changed the table.
    Disturbed,
    /// A verify has found a difference that the source's changes do not explain.
    Damaged,
    Unreadable,
    Blocked,
    InReview,
    Behind,
    Running,
    /// It has not been compared with its source yet.
    Unchecked,
    InSync,
    Verified,
    Complete,
    CutOver,
    Gone,
}

/// What a table and its source say.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub stand: Stand,
    /// What the latest verify of its current snapshot found.
    pub matches: Option<bool>,
}

impl Stage {
    /// `run` is the table's latest. `position` is `None` until it has been read.
    pub fn of(run: &Run, position: Option<&Result<Position>>) -> Self {
        let stand = position.and_then(|position| position.as_ref().ok()).map(|position| position.stand);
        match (run.closed_by, run.state, position) {
            (Some(Closure::CutOver), ..) => Self::CutOver,
            (Some(Closure::Complete), ..) => Self::Complete,
            (Some(Closure::Delete), ..) => Self::Gone,
            (_, State::PendingReview, _) if run.has_valid_plan => Self::InReview,
            (_, State::PendingReview, _) => Self::Blocked,
            (_, state, _) if state.has_executor() => Self::Running,
            _ if stand == Some(Stand::Complete) => Self::Complete,
            _ if stand == Some(Stand::Disturbed) => Self::Disturbed,
            (_, State::Failed, _) => Self::Failed,
            (.., None) => Self::Unchecked,
            (.., Some(Err(_))) => Self::Unreadable,
            (.., Some(Ok(Position { stand: Stand::Behind { .. }, .. }))) => Self::Behind,
            (.., Some(Ok(Position { stand: Stand::InSync, matches }))) => match matches {
                None => Self::InSync,
                Some(true) => Self::Verified,
                Some(false) => Self::Damaged,
            },
            _ => Self::Gone,
        }
    }
}

impl Service {
    /// Lists the source of a table that is under migration.
    pub async fn position(&self, name: &TableName) -> Result<Position> {
        let Some(destination) = self.destination(name).await? else {
            return Ok(Position { stand: Stand::Absent, matches: None });
        };
        let stand = match destination.settled_stand() {
            Some(stand) => stand,
            None => self.table_partitions(&destination).await?.stand().unwrap_or(Stand::Ordinary),
        };
        Ok(Position { stand, matches: destination.verification.map(|verification| verification.matches) })
    }
}
