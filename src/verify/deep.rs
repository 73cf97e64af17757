//! A deep verify: compares every unit with its source, in this process or on Spark, and collects the results.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tokio_util::task::AbortOnDropHandle;

use super::comparison::{ComparisonResult, UnitComparison};
use super::{Verification, Verifier};
use crate::cluster::{MAX_BATCHES, PendingTasks, RemoteJob, weight};
use crate::copy::{CopyPool, CopyReader};
use crate::error::{Error, Result};
use crate::model::Operation;
use crate::provenance::{LiveUnit, MigratedFiles, UnitSummary};
use crate::schema::ConversionContext;

const UNITS_AT_ONCE: usize = 32;

/// Where a deep verify reads the values.
pub enum VerifyBackend {
    Local(Arc<CopyPool>),
    /// The rows that differ are few, so the pool finds them in this process.
    Spark(JobFactory, Arc<CopyPool>),
}

/// Makes the workers' job, which needs the formats that the listing finds.
pub type JobFactory = Box<dyn FnOnce(Arc<ConversionContext>) -> Result<RemoteJob> + Send>;

struct UnitToCompare {
    /// Its partition's position in the verification.
    position: usize,
    unit: LiveUnit,
    /// The inputs, of any partition, that the source no longer has.
    gone: Arc<HashMap<String, HashSet<String>>>,
}

type ComparisonStream = BoxStream<'static, Result<(UnitToCompare, ComparisonResult)>>;

impl UnitToCompare {
    async fn comparison(&self, migrated: &MigratedFiles) -> Result<UnitComparison> {
        let mut inputs = migrated.all_inputs(&self.unit).await?;
        inputs.retain(|input| {
            !input
                .partition
                .as_ref()
                .and_then(|name| self.gone.get(name))
                .is_some_and(|uris| uris.contains(&input.object.uri))
        });
        Ok(UnitComparison { unit: self.unit.clone(), inputs })
    }

    fn weight(&self) -> u64 {
        weight(2 * self.unit.bytes(), self.unit.summary.objects)
    }
}

impl Verifier<'_> {
    pub(super) fn conversion_context(&self) -> Result<ConversionContext> {
        let schema = self.table.metadata().current_schema().clone();
        ConversionContext::new(schema, self.source.declared_with_formats(), &self.migration.settings, &Operation::Sync)
    }

    /// Compares the values of each partition that is not already known to differ. Returns whether each unit that was
    /// read is damaged, by the URI of its last file.
    pub(super) async fn compare_values(
        &self,
        backend: VerifyBackend,
        verification: &mut Verification,
    ) -> Result<HashMap<String, bool>> {
        let mut units = Vec::new();
        let gone = verification.partitions.iter().map(|partition| {
            (partition.name.clone(), partition.kept.iter().chain(&partition.leaving).cloned().collect::<HashSet<_>>())
        });
        let gone = Arc::new(gone.filter(|(_, uris)| !uris.is_empty()).collect::<HashMap<_, _>>());
        let mut seen = HashSet::new();
        for (position, partition) in
            verification.partitions.iter().enumerate().filter(|(_, partition)| !partition.differs())
        {
            for unit in self
                .migrated
                .units_of(&partition.name)
                .iter()
                .filter(|unit| unit.shared.is_none() || seen.insert(&unit.last_file().path))
            {
                let unit = LiveUnit {
                    summary: UnitSummary { shares: Vec::new(), ..unit.whole().clone() },
                    shared: None,
                    ..unit.clone()
                };
                units.push(UnitToCompare { position, unit, gone: gone.clone() });
            }
        }
        let rows = units.iter().map(|task| task.unit.summary.rows).sum::<u64>();
        self.progress.done.store(0, Relaxed);
        self.progress.total.store(2 * rows, Relaxed);
        let (VerifyBackend::Local(pool) | VerifyBackend::Spark(_, pool)) = &backend;
        let reader = Arc::new(CopyReader::new(
            pool.clone(),
            self.conversion_context()?.into(),
            self.source.store.clone(),
            self.table.store().clone(),
        )?);
        let mut compared = match backend {
            VerifyBackend::Local(_) => self.compare_locally(reader.clone(), units),
            VerifyBackend::Spark(job, _) => self.compare_on_spark(job(reader.context.clone())?, units).await?,
        };
        let mut read = HashMap::new();
        while let Some((UnitToCompare { position, unit, .. }, compared)) = compared.try_next().await? {
            let (rows, damage) = match compared {
                ComparisonResult::Equal { rows } => (rows, None),
                ComparisonResult::TableDamaged { rows, cause } => (rows, Some(cause)),
                ComparisonResult::Behind => {
                    verification.partitions[position].overwritten_objects += 1;
                    continue;
                }
                ComparisonResult::SourceDamaged { partition, cause } => {
                    let position =
                        verification.partitions.binary_search_by(|diff| diff.name.cmp(&partition)).unwrap_or(position);
                    verification.partitions[position].damage.push(format!("in the source, {cause}"));
                    continue;
                }
            };
            if damage.is_some() || rows == unit.summary.rows {
                read.insert(unit.last_file().path.clone(), damage.is_some());
            }
            verification.rows_compared += rows;
            verification.partitions[position].damage.extend(damage);
        }
        self.name_differing_rows(&reader, &read, verification).await?;
        verification.deep = true;
        verification.rows_not_compared = rows.saturating_sub(verification.rows_compared);
        Ok(read)
    }

    fn compare_locally(&self, reader: Arc<CopyReader>, units: Vec<UnitToCompare>) -> ComparisonStream {
        let migrated = self.migrated.clone();
        let progress = self.progress.clone();
        let compare = move |task: UnitToCompare| {
            let reader = reader.clone();
            let migrated = migrated.clone();
            let progress = progress.clone();
            AbortOnDropHandle::new(tokio::spawn(async move {
                let compared = task.comparison(&migrated).await?.run(reader, progress).await?;
                Ok::<_, Error>((task, compared))
            }))
        };
        stream::iter(units).map(compare).buffer_unordered(UNITS_AT_ONCE).map(|joined| joined?).boxed()
    }

    async fn compare_on_spark(&self, remote: RemoteJob, units: Vec<UnitToCompare>) -> Result<ComparisonStream> {
        let limits = remote.cluster.batch_limits(units.iter().map(UnitToCompare::weight).sum()).await?;
        let mut waiting = PendingTasks::default();
        let mut batches = Vec::new();
        for task in units {
            let weight = task.weight();
            batches.extend(waiting.add(task, weight, limits));
        }
        batches.extend(waiting.flush(limits));
        let migrated = self.migrated.clone();
        let progress = self.progress.clone();
        let compare = move |batch: Vec<UnitToCompare>| {
            let remote = remote.clone();
            let migrated = migrated.clone();
            let progress = progress.clone();
            async move {
                let _permit = remote.cluster.admit().await?;
                let comparisons = batch.iter().map(|task| task.comparison(&migrated)).collect::<Vec<_>>();
                let found = remote.run(futures::future::try_join_all(comparisons).await?).await?;
                progress.done.fetch_add(batch.iter().map(|task| 2 * task.unit.summary.rows).sum(), Relaxed);
                Ok::<_, Error>(stream::iter(batch.into_iter().zip(found).map(Ok::<_, Error>)))
            }
        };
        Ok(stream::iter(batches).map(compare).buffer_unordered(MAX_BATCHES).try_flatten().boxed())
    }
}
