//! Planning the migrations, or the syncs, of several tables.

use super::joint::Joint;
use super::tell;
use crate::console::context::{Context, LaunchBatch, Then, then};
use crate::console::overlay::Prompt;
use crate::console::screen::start::{destination_named, suggested_destination};
use crate::console::text::note;
use crate::console::theme::Tone;
use crate::error::Result;
use crate::executor::Batch;
use crate::executor::begin::Options;
use crate::model::text::{counted, some_of};
use crate::model::{Closure, Naming, Run, RunType, Settings, SourceName, TableName};
use crate::service::Service;
use crate::service::browse::Listed;
use crate::service::many::{Each, ensure_distinct};

fn in_review() -> Options {
    Options { review: true, ..Default::default() }
}

/// Every table of some databases, or of the catalog if none is named.
pub fn plan_database(catalog: &str, databases: Vec<String>, context: &mut Context<'_>) {
    let catalog = catalog.to_owned();
    context.change("Listing the tables", |service| async move {
        let mut tables = Vec::new();
        let databases = if databases.is_empty() { vec![None] } else { databases.into_iter().map(Some).collect() };
        for database in databases {
            service.tables(&catalog, database.as_deref(), |page| tables.extend(page)).await?;
        }
        then(|context| plan_tables(tables, context))
    });
}

pub fn plan_tables(tables: Vec<Listed>, context: &mut Context<'_>) {
    let world = context.world;
    let is_begun = |run: &Run| {
        run.closed_by != Some(Closure::Delete)
            && (run.made_table || run.run_type == RunType::Sync || !run.state.has_ended())
    };
    let (mut wanted, mut left_out) = (Vec::new(), Vec::new());
    for table in tables {
        let latest = world.board.latest_from(&SourceName::Table(table.name.clone()));
        match () {
            () if table.refusal.is_some() || table.as_source().done().is_none() => {
                left_out.push(format!("{} ({})", table.name.name, table.format))
            }
            () if latest.is_some_and(|run| is_begun(run)) && !world.service.is_read_only() => {
                left_out.push(format!("{} (begun)", table.name.name))
            }
            () => wanted.push(table),
        }
    }
    wanted.sort_by(|a, b| a.name.cmp(&b.name));
    let (Some(first), launch) = (wanted.first(), world.launcher.batch) else {
        let listed = if left_out.is_empty() { String::new() } else { format!(": {}", some_of(&left_out)) };
        return context.say(Tone::Warning, format!("There is no table to migrate{listed}."));
    };
    if world.service.is_read_only() {
        return context.change("Planning", |service| async move {
            let sources = wanted.into_iter().map(|table| SourceName::Table(table.name)).collect::<Vec<_>>();
            let batch = Batch::new(&service.host)?;
            let all = service.plan_all(sources.iter(), &Settings::default(), Default::default(), &batch);
            launch_and_review(&service, launch, batch, all)
        });
    }
    let any = SourceName::Table(TableName { name: "*".into(), ..first.name.clone() });
    let names = wanted.iter().map(|table| world.short(&table.name)).collect::<Vec<_>>();
    let mut notes = vec![note("Tables", some_of(&names))];
    notes.extend((!left_out.is_empty()).then(|| Tone::Warning.note("Left out", some_of(&left_out))));
    notes.push(note(
        "",
        "* stands for each table's name. Planning reads every footer, and nothing is created until you approve.",
    ));
    let title = format!("Plan the migration of {}", counted(wanted.len() as u64, "table"));
    context.show(Prompt::new(
        title,
        notes,
        [("New Iceberg tables", suggested_destination(&any, world))],
        move |typed, context| {
            let naming = Naming::parse(&typed[0], context.world.default_catalog())?;
            destination_named(&naming.of("any")?.to_string(), context.world)?;
            ensure_distinct(&wanted)?;
            let wanted = wanted.clone();
            context.change("Checking that the names are free", |service| async move {
                let batch = Batch::new(&service.host)?;
                let all = service.start_all(wanted, &naming, &Settings::default(), &in_review(), &batch).await;
                launch_and_review(&service, launch, batch, all)
            });
            Ok(())
        },
    ));
}

pub(super) fn plan_syncs(names: Vec<TableName>, context: &mut Context<'_>) {
    let launch = context.world.launcher.batch;
    context.change("Beginning the syncs", |service| async move {
        let batch = Batch::new(&service.host)?;
        let all = service.sync_all(names, &in_review(), None, &batch).await;
        launch_and_review(&service, launch, batch, all)
    });
}

fn launch_and_review(service: &Service, launch: LaunchBatch, batch: Batch, all: Vec<Each<Run>>) -> Result<Then> {
    launch(&service.host, batch)?;
    then(move |context| {
        let runs = all.iter().filter_map(Each::done).map(|run| run.migration_id.clone()).collect::<Vec<_>>();
        if runs.len() < all.len() {
            tell(&all, "being planned", context);
        }
        if !runs.is_empty() {
            context.open(Joint::new(runs));
        }
    })
}
