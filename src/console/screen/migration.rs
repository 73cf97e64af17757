//! What can be done to a table's migration, wherever the table is shown: why not, what comes next, and doing it.

use std::sync::Arc;

use super::verify::Verify;
use super::{cutover, finish, run, steer};
use crate::console::action::{Action, Offer};
use crate::console::context::{Context, World, then};
use crate::console::overlay::Prompt;
use crate::console::text::{Span, note};
use crate::console::theme::Tone;
use crate::error::{Error, Result};
use crate::executor::begin::Options;
use crate::model::text::{counted, size};
use crate::model::{Closure, Run, Settings, SourceName, State, TableName};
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
            (Action::Migrate, Some(source), ..) if context.world.service.is_read_only() => {
                plan_only(source.clone(), context)
            }
            (Action::Migrate, Some(source), ..) => {
                let typed = [suggested_destination(source, context.world), String::new()];
                context.show(destination_prompt(source.clone(), typed, None));
            }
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

/// In the database that the latest migration from this catalog went to.
pub fn suggested_destination(source: &SourceName, world: &World) -> String {
    let (catalog, database, name) = match source {
        SourceName::Table(table) => (table.catalog.as_str(), table.namespace.as_str(), table.name.as_str()),
        SourceName::Folder(uri) => (world.default_catalog(), "lake", crate::store::location::last_segment(uri)),
    };
    let is_alike =
        |run: &&Arc<Run>| run.made_table && matches!(&run.source, SourceName::Table(table) if table.catalog == catalog);
    let (to_catalog, to_database) =
        match world.board.runs.iter().filter(is_alike).find_map(|run| run.destination.as_ref()) {
            Some(earlier) => (earlier.catalog.as_str(), earlier.namespace.as_str()),
            None if world.service.is_local(catalog) => (catalog, "lake"),
            None => (catalog, database),
        };
    let is_beside = (to_catalog, to_database) == (catalog, database) && matches!(source, SourceName::Table(_));
    format!("{to_catalog}:{to_database}.{name}{}", if is_beside { "_iceberg" } else { "" })
}

fn destination_prompt(source: SourceName, [destination, partitions]: [String; 2], error: Option<Error>) -> Prompt {
    let notes = vec![
        note(
            "",
            "Planning reads the footer of every object. Nothing is created until you approve the plan, and the source is only ever read.",
        ),
        Tone::Quiet.note("", "Partitions: empty for all, or a condition such as dt >= '2026-03-10'."),
    ];
    let fields = [("New Iceberg table", destination), ("Partitions", partitions)];
    let prompt = Prompt::new(format!("Plan a migration of {source}"), notes, fields, move |typed, context| {
        let (destination, launch) = (destination_named(&typed[0], context.world)?, context.world.launcher.run);
        let settings =
            Settings { partitions: Some(typed[1].clone()).filter(|text| !text.is_empty()), ..Default::default() };
        let (source, typed) = (source.clone(), [typed[0].clone(), typed[1].clone()]);
        context.change(format!("Checking that {destination} is free"), |service| async move {
            match service
                .start(source.clone(), destination, settings, Options { review: true, ..Default::default() })
                .await
            {
                Ok(begun) => steer::launch_and_review(&service, launch, begun),
                Err(error) => then(|context| {
                    context.fail(error.clone());
                    context.show(destination_prompt(source, typed, Some(error)));
                }),
            }
        });
        Ok(())
    });
    prompt.after(error)
}

/// The demo reaches no catalog but its own.
pub fn destination_named(typed: &str, world: &World) -> Result<TableName> {
    let name = world.service.table_name(typed)?;
    if world.demo.is_some() && !world.service.is_local(&name.catalog) {
        return Err(
            Error::refused("the demo has only the catalog `local`").hint("Write a name such as local:lake.orders.")
        );
    }
    world.service.ensure_writable(&name).map(|()| name)
}

fn plan_only(source: SourceName, context: &mut Context<'_>) {
    let launch = context.world.launcher.run;
    context.change("Planning", |service| async move {
        steer::launch_and_review(&service, launch, service.plan(source, Settings::default(), Default::default())?)
    });
}
