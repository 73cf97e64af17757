//! Lists the source, and reads the footer of every object that the table does not hold yet.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use futures::stream::{BoxStream, TryChunksError};
use futures::{StreamExt, TryStreamExt, stream};
use tokio_util::task::AbortOnDropHandle;

use super::ObjectToInspect;
use super::file_summary::{FileSummary, FileSummaryBatch, MAX_CONCURRENT_FOOTERS};
use super::recopy::{RecopyTest, RecopyVerdict};
use super::source_scan::{FileCounts, PartitionCounts, PartitionPlan, SchemaGroup, SchemaUse, SourceScan};
use super::writer_activity::WriterActivity;
use crate::cluster::{MAX_BATCHES, RemoteJob};
use crate::error::{Error, Result};
use crate::format::SourceDecoders;
use crate::hive::SourceTable;
use crate::journal::{Journal, STRAYS, ScanStatus, ScannedObject};
use crate::model::{ObjectMeta, REPORTED_VALUES, Run, UnitInput, locked};
use crate::provenance::{ComparedPartition, MigratedFiles, compare_all};
use crate::schema::{ConversionContext, FileReadOptions};

/// The number of events (objects and partition ends) in one worker's batch.
const REMOTE_BATCH: usize = 4_000;
const JOURNAL_BATCH: usize = 5_000;

/// Produces the [`SourceScan`] of a run, and writes each scanned object to the journal.
pub struct SourceScanner<'a> {
    pub run: &'a Run,
    pub source: Arc<SourceTable>,
    pub migrated: Option<Arc<MigratedFiles>>,
    pub decoders: Arc<SourceDecoders>,
    /// The cluster job that reads the footers, or `None` to read them in this process.
    pub remote: Option<RemoteJob>,
    pub journal: &'a Journal,
    /// Counts the objects scanned so far.
    pub scanned: &'a AtomicU64,
}

/// An item in the scan's stream. Each partition yields its objects, and then an `End`.
enum ScanEvent<T> {
    /// An object and its partition, and the reason if the table holds that object already.
    Object(Arc<str>, ObjectMeta, Option<Box<Recopy>>, T),
    End(Box<ComparedPartition>),
}

/// An unchanged object that may be copied again, and the input that it would replace.
enum Recopy {
    /// Its copy is damaged, or lost values that the schema can now hold.
    Recoverable(UnitInput),
    /// It was copied before an amendment. Its footer shows whether its rows would differ.
    Outdated(UnitInput),
}

type ScanEvents<T> = BoxStream<'static, Result<ScanEvent<T>>>;

impl SourceScanner<'_> {
    /// With a `context`, unchanged objects are also planned if they lost values that its schema can now store. With
    /// `amendments`, so are those whose rows an amendment changes.
    pub async fn scan(
        &self,
        context: Option<Arc<ConversionContext>>,
        mut amendments: Option<RecopyTest>,
    ) -> Result<SourceScan> {
        self.journal.clear_plans(&self.run.id, &self.run.subject())?;
        self.scanned.store(0, Relaxed);
        let discovery = self.source.discover().await?;
        let scan = SourceScan {
            operation: self.run.operation.clone(),
            declared: self.source.declared_with_formats(),
            findings: [&self.source.findings[..], &discovery.findings].concat(),
            governed: self.source.governed,
            roots: discovery.roots,
            ..Default::default()
        };
        let mut builder = SourceScanBuilder::new(scan);
        let compared = compare_all(
            self.source.clone(),
            discovery.partitions,
            discovery.staging_folders,
            self.migrated.clone(),
            self.run.settings.source_deletes,
            context,
        );
        let writers = Arc::new(std::sync::Mutex::new(WriterActivity::default()));
        let shared_writers = writers.clone();
        let compared = compared.map_ok(move |partition| locked(&shared_writers).examine(partition));
        let listed = compared.map_ok(|partition| stream::iter(events(partition)).map(Ok)).try_flatten().boxed();
        let mut inspected = match self.remote.clone() {
            None => inspect_locally(listed, self.source.clone(), self.decoders.clone()),
            Some(remote) => inspect_remotely(listed, self.source.clone(), remote),
        };
        while let Some(event) = inspected.try_next().await? {
            match event {
                ScanEvent::Object(partition, object, recopy, footer) => {
                    if recopy.is_none_or(|recopy| builder.add_recopy(*recopy, &footer, amendments.as_mut())) {
                        builder.add_object(&partition, object, footer);
                    }
                    self.scanned.fetch_add(1, Relaxed);
                }
                ScanEvent::End(partition) => builder.end_partition(*partition),
            }
            self.save(&mut builder, JOURNAL_BATCH)?;
        }
        let mut strays = discovery.strays;
        strays.sort_by(|a, b| a.object.uri.cmp(&b.object.uri));
        for stray in strays {
            builder.add_problem(STRAYS, stray.object, ScanStatus::Stray(stray.blocker.map(str::to_owned)));
            self.save(&mut builder, JOURNAL_BATCH)?;
        }
        self.save(&mut builder, 1)?;
        builder.scan.findings.extend(locked(&writers).findings());
        Ok(builder.scan)
    }

    fn save(&self, builder: &mut SourceScanBuilder, at_least: usize) -> Result<()> {
        if builder.objects.len() + builder.plans.len() >= at_least {
            self.journal.add_partition_plans(&self.run.id, &std::mem::take(&mut builder.plans))?;
            self.journal.add_objects(&self.run.id, &std::mem::take(&mut builder.objects))?;
        }
        Ok(())
    }
}

fn events(mut partition: ComparedPartition) -> impl Iterator<Item = ScanEvent<()>> {
    let name = Arc::<str>::from(partition.name.as_str());
    let fresh = std::mem::take(&mut partition.changes.fresh).into_iter().map(|object| (object, None));
    let recoverable = std::mem::take(&mut partition.changes.recoverable)
        .into_iter()
        .map(|input| (input.object.clone(), Some(Recopy::Recoverable(input).into())));
    let outdated = std::mem::take(&mut partition.changes.outdated)
        .into_iter()
        .map(|input| (input.object.clone(), Some(Recopy::Outdated(input).into())));
    let mut objects = fresh.chain(recoverable).chain(outdated).collect::<Vec<_>>();
    objects.sort_by(|(a, _), (b, _)| a.uri.cmp(&b.uri));
    objects
        .into_iter()
        .map(move |(object, replaced)| ScanEvent::Object(name.clone(), object, replaced, ()))
        .chain([ScanEvent::End(partition.into())])
}

fn inspect_locally(
    listed: ScanEvents<()>,
    source: Arc<SourceTable>,
    decoders: Arc<SourceDecoders>,
) -> ScanEvents<Result<FileSummary>> {
    let inspect = move |event| {
        let source = source.clone();
        let decoders = decoders.clone();
        async move {
            let (partition, object, replaced) = match event {
                ScanEvent::Object(partition, object, replaced, ()) => (partition, object, replaced),
                ScanEvent::End(partition) => return Ok(ScanEvent::End(partition)),
            };
            let task = tokio::spawn(async move {
                let format = decoders.get(&source.format_of(&partition))?;
                let summary = FileSummary::read(&source.store, &*format, &object).await?;
                Ok(ScanEvent::Object(partition, object, replaced, summary))
            });
            AbortOnDropHandle::new(task).await?
        }
    };
    listed.map_ok(inspect).try_buffered(MAX_CONCURRENT_FOOTERS).boxed()
}

/// Reads the footers on the cluster. The cluster is not started if the listing has no new objects.
fn inspect_remotely(
    listed: ScanEvents<()>,
    source: Arc<SourceTable>,
    remote: RemoteJob,
) -> ScanEvents<Result<FileSummary>> {
    let admit = move |events: Vec<ScanEvent<()>>| {
        let remote = remote.clone();
        let objects = events.iter().filter_map(|event| match event {
            ScanEvent::Object(partition, object, ..) => {
                Some(ObjectToInspect { object: object.clone(), format: source.format_of(partition) })
            }
            ScanEvent::End(_) => None,
        });
        let objects = objects.collect::<Vec<_>>();
        async move {
            let permit = if objects.is_empty() { None } else { Some(remote.cluster.admit().await?) };
            Ok(async move {
                let found: Vec<FileSummaryBatch> =
                    if permit.is_some() { remote.run(vec![objects]).await? } else { Vec::new() };
                let mut summary =
                    found.into_iter().next().map_or(Ok(Vec::new()), FileSummaryBatch::into_summaries)?.into_iter();
                let with_footer = move |event| {
                    // Holding the permit here keeps the cluster from starting another batch until this one is consumed.
                    let _permit = &permit;
                    match event {
                        ScanEvent::End(partition) => Ok(ScanEvent::End(partition)),
                        ScanEvent::Object(partition, object, replaced, ()) => {
                            let summary =
                                summary.next().ok_or_else(|| Error::internal("a worker left out an object"))?;
                            Ok(ScanEvent::Object(partition, object, replaced, summary))
                        }
                    }
                };
                Ok::<_, Error>(stream::iter(events).map(with_footer))
            })
        }
    };
    let batches = listed.try_chunks(REMOTE_BATCH).map_err(|TryChunksError(_, error)| error);
    batches.and_then(admit).try_buffered(MAX_BATCHES).try_flatten().boxed()
}

#[derive(PartialEq, Eq, Hash)]
struct SchemaGroupKey {
    schema: usize,
    read_options: FileReadOptions,
    has_rows: bool,
}

/// Accumulates the scan, and buffers the objects and partition plans that are not yet in the journal.
struct SourceScanBuilder {
    scan: SourceScan,
    schemas: HashMap<uuid::Uuid, usize>,
    schema_groups: HashMap<SchemaGroupKey, usize>,
    partition: PartitionCounts,
    partition_differs: bool,
    leaving: Vec<UnitInput>,
    objects: Vec<ScannedObject>,
    plans: Vec<(String, PartitionPlan)>,
}

impl SourceScanBuilder {
    fn new(scan: SourceScan) -> Self {
        Self {
            scan,
            schemas: Default::default(),
            schema_groups: Default::default(),
            partition: Default::default(),
            partition_differs: false,
            leaving: Vec::new(),
            objects: Vec::new(),
            plans: Vec::new(),
        }
    }

    /// Returns whether the object is to be copied again. If it can no longer be read, the table keeps its rows.
    fn add_recopy(&mut self, recopy: Recopy, footer: &Result<FileSummary>, test: Option<&mut RecopyTest>) -> bool {
        let counts = &mut self.scan.recopies;
        let input = match (recopy, footer, test) {
            (Recopy::Recoverable(input), Ok(_), _) => input,
            (Recopy::Outdated(input), Ok(file), Some(test)) => match test.verdict(&input, file) {
                RecopyVerdict::Same => return false,
                RecopyVerdict::Differs => input,
                RecopyVerdict::Refused(cause) => {
                    counts.refused.get_or_insert_with(|| format!("{}: {cause}", input.object.uri));
                    input
                }
            },
            (Recopy::Recoverable(input) | Recopy::Outdated(input), _, test) => {
                counts.unreadable += u64::from(test.is_some_and(|test| test.may_differ(&input)));
                return false;
            }
        };
        counts.objects += 1;
        counts.rows += input.rows;
        counts.bytes += input.object.size;
        counts.partitions += u64::from(self.leaving.is_empty());
        self.leaving.push(input);
        true
    }

    fn add_object(&mut self, partition: &str, object: ObjectMeta, footer: Result<FileSummary>) {
        self.partition_differs = true;
        let summary = match footer {
            Ok(summary) => summary,
            Err(error) => return self.add_problem(partition, object, ScanStatus::Unreadable(error)),
        };
        let SourceScan { schemas, schema_groups, sampled_text, .. } = &mut self.scan;
        if !summary.sampled.is_empty() {
            sampled_text.add(summary.sampled);
            sampled_text.keep_most_frequent(REPORTED_VALUES);
        }
        let schema = *self.schemas.entry(summary.schema_id).or_insert_with(|| {
            schemas.push(SchemaUse { schema: (*summary.schema).clone(), leaves_with_nulls: Default::default() });
            schemas.len() - 1
        });
        schemas[schema].leaves_with_nulls.extend(summary.leaves_with_nulls);
        // Objects with no rows get schema groups of their own, which have no findings.
        let key = SchemaGroupKey { schema, read_options: summary.read_options, has_rows: summary.rows > 0 };
        let schema_group = *self.schema_groups.entry(key).or_insert_with_key(|key| {
            schema_groups.push(SchemaGroup {
                schema,
                read_options: key.read_options.clone(),
                counts: FileCounts::default(),
                output_bytes: 0,
            });
            schema_groups.len() - 1
        });
        schema_groups[schema_group].counts.count(partition, &object, summary.rows);
        schema_groups[schema_group].output_bytes += summary.output_bytes;
        if summary.rows > 0 {
            self.partition.objects += 1;
            self.partition.bytes += summary.output_bytes;
        }
        let status = ScanStatus::Readable { layout: schema_group, rows: summary.rows };
        self.objects.push(ScannedObject { partition: partition.into(), object, status, outcome: None });
    }

    fn add_problem(&mut self, partition: &str, object: ObjectMeta, status: ScanStatus) {
        let alike = |(other, _): &(ScanStatus, FileCounts)| match (other, &status) {
            (ScanStatus::Unreadable(a), ScanStatus::Unreadable(b)) => a.kind == b.kind,
            (a, b) => a == b,
        };
        let problems = &mut self.scan.problems;
        let position = problems.iter().position(alike).unwrap_or_else(|| {
            problems.push((status.clone(), FileCounts::default()));
            problems.len() - 1
        });
        problems[position].1.count(partition, &object, 0);
        self.objects.push(ScannedObject { partition: partition.into(), object, status, outcome: None });
    }

    fn end_partition(&mut self, partition: ComparedPartition) {
        let ComparedPartition { name, digest, changes: difference, .. } = partition;
        self.scan.displaced_rows += difference.displaced_rows;
        self.scan.recopies.gone += difference.kept.len() as u64;
        let copied_again = self.leaving.iter().map(|input| input.object.uri.clone()).collect();
        let leaving = [std::mem::take(&mut self.leaving), difference.overwritten, difference.deleted]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>();
        self.scan.removed_objects += leaving.len() as u64;
        self.scan.removed_rows += leaving.iter().map(|input| input.rows).sum::<u64>();
        if std::mem::take(&mut self.partition_differs) || !leaving.is_empty() {
            self.scan.partitions.push(PartitionCounts { name: name.clone(), ..std::mem::take(&mut self.partition) });
        }
        if !leaving.is_empty() {
            self.plans.push((
                name,
                PartitionPlan {
                    digest,
                    copied_again,
                    leaving: leaving.into_iter().map(|input| input.object.uri).collect(),
                },
            ));
        }
    }
}
