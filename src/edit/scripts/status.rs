//! Sets the scripts of a folder against a history: what is applied, what is wrong, and what runs next.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Direction, Event, Outcome, Script};
use crate::error::{Error, Kind, Result};
use crate::model::text::moment;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Problem {
    /// A run began it, and has not recorded its end.
    Unfinished,
    /// Its file has changed since it was applied.
    Edited,
    /// It is applied, and has no file.
    Missing,
    /// It is not applied, and a later one is.
    OutOfOrder,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub version: String,
    pub description: String,
    pub applied: bool,
    pub problem: Option<Problem>,
    pub last_event: Option<Event>,
    #[serde(skip)]
    number: u64,
    #[serde(skip)]
    pub script: Option<Script>,
    /// The position in the history of the event that applied it.
    #[serde(skip)]
    applied_as: usize,
}

/// The problems that an operator has chosen to go on despite.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowances {
    pub take_over: bool,
    pub accept_edits: bool,
    pub out_of_order: bool,
}

/// In order of version.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Status(pub Vec<Standing>);

impl Standing {
    pub fn state(&self) -> &'static str {
        let failed = self.last_event.as_ref().is_some_and(|event| event.outcome == Outcome::Failed);
        match (self.problem, self.applied, failed) {
            (Some(Problem::Unfinished), ..) => "UNFINISHED",
            (Some(Problem::Edited), ..) => "applied, EDITED",
            (Some(Problem::Missing), ..) => "applied, MISSING",
            (Some(Problem::OutOfOrder), ..) => "pending, LATE",
            (None, true, true) => "applied, downgrade FAILED",
            (None, true, false) => "applied",
            (None, false, true) => "FAILED",
            (None, false, false) => "pending",
        }
    }

    /// Its problem, with the next step.
    pub fn trouble(&self) -> Option<Error> {
        let (cause, hint) = match (self.problem?, &self.last_event) {
            (Problem::Unfinished, Some(event)) => (
                format!(
                    "its {} was begun by {} at {}, and has not ended",
                    event.direction.name(),
                    event.user,
                    moment(event.at)
                ),
                "Wait for that run. If it has died, check what it changed, and run again with --take-over.",
            ),
            (Problem::Edited, _) => (
                "its file has been edited since it was applied".into(),
                "Restore the file, and put the change in a new script. Or add --accept-edits, which runs nothing again.",
            ),
            (Problem::OutOfOrder, _) => (
                "it is not applied, and a later version is".into(),
                "Give it the next free version, or apply it now with --out-of-order.",
            ),
            _ => ("it is applied, and the folder has no file for it".into(), "Check --dir, or restore the file."),
        };
        Some(Error::refused(format!("version {}: {cause}", self.version)).hint(hint))
    }
}

impl Status {
    pub fn of(scripts: Vec<Script>, events: &[Event]) -> Self {
        let new = |number, version: &str, description: &str| Standing {
            version: version.into(),
            description: description.into(),
            applied: false,
            problem: None,
            last_event: None,
            number,
            script: None,
            applied_as: 0,
        };
        let listed = scripts.into_iter().map(|script| {
            (
                script.number,
                Standing { script: Some(script.clone()), ..new(script.number, &script.version, &script.description) },
            )
        });
        let (mut all, mut checksums) = (listed.collect::<BTreeMap<_, _>>(), BTreeMap::new());
        for (position, event) in events.iter().enumerate() {
            let number = event.version.parse().unwrap_or_default();
            let standing = all.entry(number).or_insert_with(|| new(number, &event.version, &event.description));
            if event.outcome == Outcome::Succeeded {
                (standing.applied, standing.applied_as) = (event.direction == Direction::Upgrade, position);
            }
            if matches!(event.outcome, Outcome::Succeeded | Outcome::Accepted) {
                checksums.insert(number, &event.checksum);
            }
            standing.last_event = Some(event.clone());
        }
        let latest = all.values().filter(|standing| standing.applied).map(|standing| standing.number).max();
        // Only the very last event can be of a live run: any other was taken over.
        let running = events.last().filter(|event| event.outcome == Outcome::Started);
        for standing in all.values_mut() {
            standing.problem = match (&standing.script, standing.applied) {
                _ if running.is_some() && running == standing.last_event.as_ref() => Some(Problem::Unfinished),
                (None, true) => Some(Problem::Missing),
                (Some(script), true) if checksums.get(&standing.number) != Some(&&script.checksum()) => {
                    Some(Problem::Edited)
                }
                (Some(_), false) if Some(standing.number) < latest => Some(Problem::OutOfOrder),
                _ => None,
            };
        }
        Self(all.into_values().filter(|standing| standing.script.is_some() || standing.problem.is_some()).collect())
    }

    /// The scripts to run, in order. `to` is the last version that is to be applied afterwards; 0 for none.
    pub fn steps(&self, direction: Direction, to: Option<u64>, allowed: Allowances) -> Result<Vec<Script>> {
        if let Some(unknown) = to.filter(|&to| to > 0 && self.0.iter().all(|standing| standing.number != to)) {
            return Err(Error::new(Kind::NotFound, format!("there is no version {unknown}"))
                .hint("`hiberg schema status` lists the versions."));
        }
        let mut steps = self.0.iter().collect::<Vec<_>>();
        match direction {
            Direction::Upgrade => {
                steps.retain(|step| !step.applied && step.script.is_some() && to.is_none_or(|to| step.number <= to))
            }
            Direction::Downgrade => {
                steps.retain(|step| step.applied && to.is_none_or(|to| step.number > to));
                steps.sort_by_key(|step| std::cmp::Reverse(step.applied_as));
                steps.truncate(if to.is_some() { usize::MAX } else { 1 });
            }
        }
        let is_step = |standing: &Standing| steps.iter().any(|step| step.number == standing.number);
        let stops = |standing: &&Standing| match standing.problem {
            Some(Problem::Unfinished) if !allowed.take_over => true,
            Some(Problem::Edited) => !allowed.accept_edits,
            Some(Problem::OutOfOrder) => is_step(standing) && !allowed.out_of_order,
            _ => is_step(standing) && standing.script.is_none(),
        };
        match self.0.iter().find(stops).and_then(Standing::trouble) {
            Some(trouble) => Err(trouble),
            None => Ok(steps.into_iter().filter_map(|step| step.script.clone()).collect()),
        }
    }
}
