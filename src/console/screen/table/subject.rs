//! Which table is shown, both ends of it as they were last read, and when to read them again.

use std::sync::Arc;

use super::data_rows::{PartitionRow, rows_of};
use crate::console::context::{Context, World};
use crate::console::fetch::Fetch;
use crate::console::screen::migration::Facts;
use crate::error::{Kind, Result};
use crate::hive::Source;
use crate::model::{Run, SourceName, State, TableName};
use crate::service::Service;
use crate::service::browse::{Basis, Destination, Stand};

/// The name by which the table was opened.
#[derive(Clone)]
pub enum Named {
    Source(SourceName),
    /// With its source, if a run says.
    Destination(TableName, Option<SourceName>),
    /// Typed, so it may be either.
    Unknown(TableName),
}

#[derive(Clone, Default)]
pub struct Ends {
    pub source_name: Option<SourceName>,
    pub source: Option<Result<Arc<Source>>>,
    pub destination: Option<Arc<Destination>>,
}

pub struct Partitions {
    pub basis: Basis,
    pub stand: Option<Stand>,
    pub differences: Vec<String>,
    pub rows: Vec<PartitionRow>,
}

pub struct Subject {
    named: Named,
    pub destination_name: Option<TableName>,
    pub run: Option<Arc<Run>>,
    /// What the ends were read after: the changes made, and the latest run with its state and its commits.
    stamp: (u64, Option<(String, State, u64)>),
    pub reading: Fetch<Ends>,
    pub ends: Option<Ends>,
    pub listing: Fetch<Partitions>,
    compared: Option<Stand>,
}

impl Subject {
    pub fn new(named: Named) -> Self {
        let destination_name = if let Named::Destination(name, _) = &named { Some(name.clone()) } else { None };
        let (run, stamp, reading, ends, listing, compared) = Default::default();
        Self { named, destination_name, run, stamp, reading, ends, listing, compared }
    }

    pub fn source_name(&self) -> Option<SourceName> {
        self.ends.as_ref().and_then(|ends| ends.source_name.clone()).or_else(|| match &self.named {
            Named::Source(name) => Some(name.clone()),
            Named::Destination(_, source) => source.clone(),
            Named::Unknown(name) => Some(SourceName::Table(name.clone())),
        })
    }

    pub fn source(&self) -> Option<&Arc<Source>> {
        self.ends.as_ref()?.source.as_ref()?.as_ref().ok()
    }

    pub fn destination(&self) -> Option<&Arc<Destination>> {
        self.ends.as_ref()?.destination.as_ref()
    }

    /// The destination's, or else the source's.
    pub fn catalog(&self) -> Option<&str> {
        let named = match &self.named {
            Named::Source(SourceName::Table(name)) | Named::Destination(name, _) | Named::Unknown(name) => Some(name),
            Named::Source(SourceName::Folder(_)) => None,
        };
        self.destination_name.as_ref().or(named).map(|name| name.catalog.as_str())
    }

    pub fn expire(&mut self) {
        self.reading.expire();
        self.listing.expire();
    }

    fn is_copying(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.state.has_executor())
    }

    pub fn facts(&self) -> Facts {
        let failure = |error: &Option<crate::error::Error>| error.clone().map(Err);
        let stand = match (&self.ends, self.destination()) {
            (None, _) => failure(&self.reading.error),
            (Some(_), None) => Some(Ok(Stand::Absent)),
            (_, Some(destination)) => {
                destination.settled_stand().or(self.compared).map(Ok).or(failure(&self.listing.error))
            }
        };
        let unusable = self.ends.as_ref().and_then(|ends| ends.source.as_ref()?.as_ref().err());
        let refusal =
            unusable.filter(|error| matches!(error.kind, Kind::Unsupported | Kind::NotFound)).map(ToString::to_string);
        let source = self.source_name().filter(|_| self.destination().is_none_or(|table| table.migration.is_some()));
        Facts { source, refusal, destination: self.destination_name.clone(), run: self.run.clone(), stand }
    }

    /// Returns whether the ends have been read anew.
    pub fn poll_ends(&mut self, context: &mut Context<'_>) -> bool {
        let world = context.world;
        if let Named::Source(source) = &self.named {
            self.destination_name = world.board.latest_from(source).and_then(|run| run.destination.clone());
        }
        self.run = self.destination_name.as_ref().and_then(|name| world.board.latest_to(name)).cloned();
        let run =
            self.run.as_ref().map(|run| (run.migration_id.clone(), run.state, run.migration_stats.snapshots_committed));
        let stamp = (world.changes_made, run);
        if self.stamp != stamp || self.reading.is_due() {
            // What was compared before a change says nothing about the table after it.
            self.compared = self.compared.filter(|_| self.stamp == stamp);
            self.stamp = stamp;
            if !self.is_copying() {
                self.listing.expire();
            }
            let (service, named, name) = (world.service.clone(), self.named.clone(), self.destination_name.clone());
            self.reading.start(&world.jobs, read_ends(service, named, name));
        }
        let Some(ends) = context.receive(&mut self.reading) else { return false };
        if let Named::Unknown(name) = &self.named {
            let name = name.clone();
            self.destination_name = ends.destination.is_some().then(|| name.clone());
            self.named = if ends.destination.is_some() {
                Named::Destination(name, None)
            } else {
                Named::Source(SourceName::Table(name))
            };
            world.jobs.wake();
        }
        self.ends = Some(ends);
        if self.listing.is_due() {
            self.list_partitions(world);
        }
        true
    }

    pub fn poll_partitions(&mut self, context: &mut Context<'_>) -> Option<Partitions> {
        context.receive(&mut self.listing).inspect(|partitions| self.compared = partitions.stand)
    }

    fn list_partitions(&mut self, world: &World) {
        let (service, ends, is_copying) =
            (world.service.clone(), self.ends.clone().unwrap_or_default(), self.is_copying());
        self.listing.stream(&world.jobs, |mut reporter| async move {
            // Comparing during a copy would read the footer of every object that is still to come.
            let listed = match (ends.destination.filter(|_| !is_copying), ends.source) {
                (Some(destination), _) => service.table_partitions(&destination).await?,
                (None, Some(source)) => {
                    service.source_partitions(&*source?, |named| reporter.show(rows_of(named))).await?
                }
                (None, None) => crate::service::browse::Partitions {
                    basis: Basis::Table,
                    standings: Vec::new(),
                    differences: Vec::new(),
                },
            };
            Ok(rows_of(listed))
        });
    }
}

async fn read_ends(service: Service, named: Named, destination: Option<TableName>) -> Result<Ends> {
    let destination = match (&named, destination) {
        (Named::Unknown(name), _) => service.destination(name).await.ok().flatten(),
        (_, Some(name)) => service.destination(&name).await?,
        (_, None) => None,
    };
    let migration = destination.as_ref().and_then(|destination| destination.migration.as_ref());
    let source_name = match named {
        Named::Source(name) => Some(name),
        _ if destination.is_some() => migration.map(|migration| migration.source.clone()),
        Named::Destination(_, source) => source,
        Named::Unknown(name) => Some(SourceName::Table(name)),
    };
    let source = match &source_name {
        Some(name) => Some(service.source(name, migration).await),
        None => None,
    };
    Ok(Ends { source_name, source, destination: destination.map(Arc::new) })
}
