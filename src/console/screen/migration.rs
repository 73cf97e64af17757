//! What can be done to a table's migration, wherever the table is shown: why not, what comes next, and doing it.

use std::sync::Arc;

use super::start::{self, destination_named, suggested_destination};
use super::verify::Verify;
use super::{cutover, finish, run, steer};
use crate::console::action::{Action, Offer};
use crate::console::context::{Context, World};
use crate::console::text::Span;
use crate::console::theme::Tone;
use crate::error::Result;
use crate::model::text::{counted, size};
use crate::model::{Closure, Run, SourceName, State, TableName};
use crate::service::browse::Stand;

/// What is known of a table.
pub struct Facts {
    /// `None` for an Iceberg table that is looked at by itself.
    pub source: Option<SourceName>,
    /// Why the source cannot be migrated.
    pub refusal: Option<String>,
    pub destination: Option<TableName>,
    /// The destination's latest run.
    pub run: Option<Arc<Run>>,
    /// `None` until it has been read.
    pub stand: Option<Result<Stand>>,
}

impl Facts {
    pub fn known_stand(&self) -> Option<Stand> {
        self.stand.clone()?.ok()
    }

    pub fn unfinished_run(&self) -> Option<&Run> {
        self.run.as_deref().filter(|run| !run.state.has_ended())
    }

    /// Whether the latest run failed, and its table has been neither completed nor deleted since.
    pub fn has_failed(&self) -> bool {
        let is_over = |run: &Run| match self.known_stand() {
            Some(Stand::Complete | Stand::Ordinary) => true,
            Some(Stand::Absent) => run.made_table || run.run_type == crate::model::RunType::Sync,
            _ => false,
        };
        self.run.as_ref().is_some_and(|run| run.state == State::Failed && !is_over(run))
    }

    fn awaits_cutover(&self, world: &World) -> bool {
        self.run.as_ref().zip(self.destination.as_ref()).is_some_and(|(run, destination)| {
            run.closed_by == Some(Closure::Complete) && world.service.can_cut_over(&run.source, destination)
        })
    }

    fn takes_loads(&self) -> bool {
        matches!(self.known_stand(), Some(Stand::Ordinary | Stand::Complete))
    }

    pub fn is_unmigrated(&self) -> bool {
        self.known_stand() == Some(Stand::Absent) && self.unfinished_run().is_none() && !self.has_failed()
    }

    pub fn state(&self) -> Span {
        if let Some(run) = self.run.as_ref().filter(|run| !run.state.has_ended() || self.has_failed()) {
            return run::state(run);
        }
        match &self.stand {
            None => Tone::Quiet.span("checking…"),
            Some(Err(_)) => Tone::Bad.span("? unknown"),
            Some(Ok(Stand::Absent)) if self.source.is_none() => Tone::Quiet.span("gone"),
            Some(Ok(Stand::Absent)) if self.refusal.is_some() => Tone::Quiet.span("cannot be migrated"),
            Some(Ok(Stand::Absent)) => Tone::Plain.span("not migrated"),
            Some(Ok(Stand::Ordinary)) => Tone::Quiet.span("ordinary table"),
            Some(Ok(Stand::InSync)) => Tone::Good.span("in sync"),
            Some(Ok(Stand::Behind { bytes: 0, partitions })) => {
                Tone::Warning.span(format!("behind: {}", counted(*partitions, "partition")))
            }
            Some(Ok(Stand::Behind { bytes, .. })) => Tone::Warning.span(format!("behind by {}", size(*bytes))),
            Some(Ok(Stand::Disturbed)) => Tone::Bad.span("! another writer"),
            Some(Ok(Stand::Complete)) => Tone::Good.span("complete"),
        }
    }

    pub fn offers(&self, world: &World) -> Vec<Offer> {
        let stand = self.known_stand();
        let busy = self.unfinished_run().map(|run| match run.state {
            State::PendingReview => format!("a plan waits for review: {} opens it", world.key(Action::ShowRun)),
            _ => format!("a run is under way: {} shows it", world.key(Action::ShowRun)),
        });
        let no_table = match stand {
            Some(Stand::Absent) => Some("it has not been migrated yet"),
            Some(Stand::Ordinary) => Some("hiberg did not migrate this table"),
            _ => None,
        };
        let of_table = |action: Action| action.offer().blocked(busy.clone()).blocked(no_table);
        let of_migration =
            |action| of_table(action).unless(stand == Some(Stand::Complete), "its migration is complete");
        let shown_if = |offer: Offer, condition: bool| if condition { offer } else { offer.quiet() };
        let migrate = Action::Migrate.offer().unless(self.source.is_none(), "it is an Iceberg table already");
        let migrate =
            migrate.blocked(self.refusal.as_deref().map(|refusal| refusal.trim_end_matches('.'))).blocked(busy.clone());
        let show_run = Action::ShowRun.offer().unless(self.run.is_none(), "this machine has no run of it");
        let is_waiting = self.run.as_ref().is_some_and(|run| run.state == State::PendingReview);
        let mut offers = vec![
            shown_if(migrate, stand == Some(Stand::Absent)).label(if world.service.is_read_only() {
                "plan"
            } else {
                "migrate"
            }),
            shown_if(show_run, busy.is_some() || self.has_failed()).label(if is_waiting { "review" } else { "run" }),
            of_migration(Action::Sync),
            shown_if(of_table(Action::Verify), stand != Some(Stand::Complete)),
            shown_if(of_migration(Action::Complete), stand == Some(Stand::InSync)),
            of_table(Action::VerifyDeep).quiet(),
            shown_if(Action::Load.offer(), self.takes_loads()),
            Action::Doctor.offer().quiet(),
            of_migration(Action::Delete).quiet(),
            of_migration(Action::DiscardForeign)
                .unless(stand != Some(Stand::Disturbed), "no other writer has been seen")
                .quiet(),
        ];
        let is_in_glue = self.destination.as_ref().is_some_and(|name| world.service.can_cut_over_in(&name.catalog));
        // An interrupted cut-over leaves a table that cannot be read, and the same action finishes it.
        let is_open = !matches!(self.stand, Some(Ok(Stand::Complete) | Err(_)));
        let of_cutover = |action: Action| {
            action
                .offer()
                .unless(is_open, "its migration is not complete")
                .unless(!is_in_glue, "only a table in Glue is cut over")
        };
        offers.extend([
            shown_if(of_cutover(Action::CutOver), self.awaits_cutover(world)),
            of_cutover(Action::UndoCutOver).quiet(),
        ]);
        offers.extend(steer::offers(self.run.as_deref().filter(|_| busy.is_some() || self.has_failed()), world));
        offers
    }

    pub fn advice(&self, world: &World) -> Span {
        let key = |action| world.key(action);
        let text = match (self.unfinished_run().map(|run| run.state), self.known_stand()) {
            (Some(State::PendingReview), _) => {
                format!("Next: {} opens the plan that waits for review.", key(Action::ShowRun))
            }
            (Some(_), _) => format!("A run is under way: {} shows it. It goes on if you leave.", key(Action::ShowRun)),
            _ if self.has_failed() => format!(
                "Its last run failed: {} shows why, and {} plans the rest.",
                key(Action::ShowRun),
                key(Action::Resume)
            ),
            (_, Some(Stand::Absent)) if self.source.is_none() => "There is no such Iceberg table now.".into(),
            (_, Some(Stand::Absent)) if self.refusal.is_some() => {
                "hiberg migrates Hive tables of Parquet files, and this is not one.".into()
            }
            (_, Some(Stand::Absent)) if world.service.is_read_only() => {
                format!("Read-only: {} shows what a migration would do.", key(Action::Migrate))
            }
            (_, Some(Stand::Absent)) => {
                format!("Next: {} plans a migration. Nothing is written until you approve.", key(Action::Migrate))
            }
            (_, Some(Stand::Ordinary)) => "This is an Iceberg table already. Tables in Parquet can be migrated.".into(),
            (_, Some(Stand::Complete)) if self.awaits_cutover(world) => {
                format!("The migration is complete. {} gives the table its source's name.", key(Action::CutOver))
            }
            (_, Some(Stand::Complete)) => "The migration is complete: the Iceberg table is open to its writers.".into(),
            (_, Some(_)) if world.service.is_read_only() => {
                format!("Read-only: {} verifies it against its source.", key(Action::Verify))
            }
            (_, Some(Stand::Behind { .. })) => {
                format!("Next: {} plans a sync. Nothing is written until you approve.", key(Action::Sync))
            }
            (_, Some(Stand::InSync)) => format!(
                "Next: {} verifies it against its source, then {} completes it.",
                key(Action::Verify),
                key(Action::Complete)
            ),
            (_, Some(Stand::Disturbed)) => {
                format!(
                    "Another writer changed it: {} undoes that, {} keeps it.",
                    key(Action::DiscardForeign),
                    key(Action::Complete)
                )
            }
            (_, None) => String::new(),
        };
        Tone::Plain.span(text)
    }

    pub fn act(&self, action: Action, context: &mut Context<'_>) {
        match (action, &self.source, self.destination.clone(), &self.run) {
            (Action::Migrate, Some(source), ..) => start::plan(source.clone(), context),
            (Action::Sync | Action::DiscardForeign, _, Some(table), _) => {
                steer::plan_sync(table, action == Action::DiscardForeign, context)
            }
            (Action::Verify | Action::VerifyDeep, _, Some(table), _) => {
                context.open(Verify::new(table, action == Action::VerifyDeep))
            }
            (Action::Complete, _, Some(table), _) => finish::complete(table, context),
            (Action::CutOver | Action::UndoCutOver, _, Some(table), _) => {
                cutover::ask(table, action == Action::UndoCutOver, context)
            }
            (Action::Load, _, table, _) => super::load::open(table.as_ref().filter(|_| self.takes_loads()), context),
            (Action::Doctor, source, table, _) => {
                let suggested =
                    |source| destination_named(&suggested_destination(source, context.world), context.world).ok();
                let table = source.as_ref().and_then(|source| table.or_else(|| suggested(source)));
                context.open(super::doctor::Doctor::new(source.clone(), table))
            }
            (Action::Delete, _, Some(table), _) => finish::delete(table, context),
            (Action::ShowRun, .., Some(run)) => run::open(run, context),
            (.., Some(run)) => steer::act(action, run, context),
            _ => {}
        }
    }
}
