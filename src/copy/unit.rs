//! Rewrites one unit. If an input fails, the output is discarded and written again without that input, so that none of
//! its rows reach the table.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use iceberg::spec::{PartitionSpec, SortOrder};

use super::CopyPool;
use super::clustered::ClusteredRewriter;
use super::leaf::{LeafColumn, leaf_columns};
use super::read_batch::{FileError, FileScanTask, InputStats, ReadBatch};
use super::reader::CopyReader;
use super::register::FileImporter;
use super::rolling_writer::{RollingWriter, WriteTarget};
use super::row_group::RowGroupEncoder;
use crate::error::{Error, ErrorKind, Result};
use crate::format::read_signature;
use crate::model::{CopyMode, DataFileFormat, UnitInput, UnitObject, UnitRecord, UnitResult, WorkUnit};
use crate::schema::{ConversionContext, MetricsConfig, StoredValue};

/// Turns each [`WorkUnit`] of a run into data files and a record of the unit's inputs.
pub struct UnitRewriter {
    reader: Arc<CopyReader>,
    encoder: Arc<RowGroupEncoder>,
    columns: Arc<[LeafColumn]>,
    /// Where the data files go.
    folder: String,
    /// The number of source rows that have been rewritten, or skipped because their object failed.
    pub rows_done: Arc<AtomicU64>,
    /// How many top-level columns of read batches were copied, recompressed and encoded, in that order.
    pub strategy_counts: [AtomicU64; 3],
    mode: WriteMode,
}

enum WriteMode {
    /// Rows keep their partition and their order.
    Direct,
    /// Rows are sorted, repartitioned or written as Avro.
    Clustered(Arc<ClusteredRewriter>),
    /// The source files are added to the table without being copied.
    AddFiles(Arc<FileImporter>),
}

/// The output of one attempt to write a unit.
struct WriteAttempt {
    writer: RollingWriter,
    source_rows: u64,
}

impl UnitRewriter {
    pub fn new(reader: CopyReader, metrics: &MetricsConfig, folder: String, rows_done: Arc<AtomicU64>) -> Result<Self> {
        let encoder = RowGroupEncoder::new(&reader.context)?.into();
        let columns = leaf_columns(&reader.context.schema, metrics);
        Ok(Self {
            reader: reader.into(),
            encoder,
            columns,
            folder,
            rows_done,
            strategy_counts: Default::default(),
            mode: WriteMode::Direct,
        })
    }

    /// Chooses the write mode for a table with this partition spec and sort order.
    pub fn with_table_layout(self, spec: &PartitionSpec, order: &SortOrder) -> Result<Self> {
        let reader = self.reader.clone();
        let context = &self.reader.context;
        let is_plain =
            spec.fields().is_empty() && order.is_unsorted() && context.write.format == DataFileFormat::Parquet;
        let columns = self.columns.clone();
        let mode = match context.mode {
            CopyMode::InPlace => WriteMode::AddFiles(FileImporter::new(reader, columns, None)?.into()),
            CopyMode::Register => WriteMode::AddFiles(FileImporter::new(reader, columns, Some(spec))?.into()),
            CopyMode::SourceLayout => WriteMode::Direct,
            CopyMode::Load if is_plain => WriteMode::Direct,
            CopyMode::Load | CopyMode::NewLayout => {
                WriteMode::Clustered(ClusteredRewriter::new(reader, self.encoder.clone(), columns, spec, order)?.into())
            }
        };
        Ok(Self { mode, ..self })
    }

    pub fn reader(&self) -> Arc<CopyReader> {
        self.reader.clone()
    }

    pub fn pool(&self) -> &CopyPool {
        &self.reader.pool
    }

    #[cfg(test)]
    pub(super) fn limited_to(mut self, fastest: super::row_group::ChunkStrategy) -> Self {
        Arc::get_mut(&mut self.encoder).unwrap().fastest = fastest;
        self
    }

    pub async fn rewrite(&self, mut unit: WorkUnit) -> Result<UnitResult> {
        let values = |name: &str| {
            self.reader.context.partition_values(name).map_err(|finding| Error::refused(finding.sentence()))
        };
        let names = unit.objects.iter().chain(&unit.reread).map(|source| source.partition.as_str());
        names.collect::<BTreeSet<_>>().into_iter().try_for_each(|name| values(name).map(drop))?;
        let partition = values(&unit.partition)?;
        if let WriteMode::AddFiles(importer) = &self.mode {
            let rows = unit.rows();
            let result = importer.register(unit, partition).await?;
            self.rows_done.fetch_add(rows, Relaxed);
            return Ok(result);
        }
        let mut failures = Vec::new();
        loop {
            let mut attempt = WriteAttempt { writer: RollingWriter::new(self.write_target(), true), source_rows: 0 };
            let failure = match self.write(&unit, &partition, &mut attempt).await {
                Ok(record) => {
                    return Ok(UnitResult {
                        files: attempt.writer.files,
                        record,
                        kept: unit.kept_inputs.len(),
                        failures,
                    });
                }
                Err(failure) => failure,
            };
            self.discard(attempt).await;
            let position = failure
                .task_index
                .and_then(|task_index| task_index.checked_sub(unit.kept_rows.len() + unit.reread.len()));
            if position.is_none()
                && failure.task_index.is_some_and(|task_index| task_index >= unit.kept_rows.len())
                && failure.error.concerns_one_object()
            {
                let hint = "This object's rows were sorted or repartitioned together with rows that must be removed, \
                            so it has to be read again. Restore it, then sync.";
                return Err(Error { kind: ErrorKind::NotFound, ..failure.error }.hint(hint));
            }
            let Some(position) = position.filter(|_| failure.error.concerns_one_object()) else {
                return Err(failure.error);
            };
            let mut failed = vec![(position, failure.error)];
            // From the second failure on, check every input. Finding one bad input per attempt takes quadratic time.
            if !failures.is_empty() {
                failed = Some(self.find_bad_objects(&unit).await?).filter(|found| !found.is_empty()).unwrap_or(failed);
            }
            for (position, error) in failed.into_iter().rev() {
                let source = unit.objects.remove(position);
                self.rows_done.fetch_add(source.rows, Relaxed);
                failures.push((source, error));
            }
        }
    }

    async fn write(
        &self,
        unit: &WorkUnit,
        partition: &[Option<StoredValue>],
        attempt: &mut WriteAttempt,
    ) -> Result<UnitRecord, FileError> {
        let context = self.reader.context.clone();
        let kept = unit.kept_rows.iter().cloned().map(FileScanTask::of_table);
        let from_source = unit.reread.iter().chain(&unit.objects).cloned().map(FileScanTask::of_object);
        let tasks = kept.chain(from_source).collect();
        let record = match &self.mode {
            WriteMode::Clustered(rewriter) => {
                let planned = unit.clone();
                let record = move |losses| record_of(&planned, &context, losses);
                let (files, record) =
                    rewriter.write(tasks, &unit.partition, self.folder.clone(), self.rows_done.clone(), record).await?;
                attempt.writer.files = files;
                record
            }
            _ => self.write_direct(unit, tasks, partition, attempt).await?,
        };
        let rows = record.inputs.iter().map(|input| input.rows).sum::<u64>();
        if attempt.writer.files.iter().map(|file| file.rows).sum::<u64>() != rows {
            return Err(Error::internal(format!(
                "the number of rows written for partition `{}` differs from the {rows} that were read",
                unit.partition
            ))
            .into());
        }
        Ok(record)
    }

    async fn write_direct(
        &self,
        unit: &WorkUnit,
        tasks: Vec<FileScanTask>,
        partition: &[Option<StoredValue>],
        attempt: &mut WriteAttempt,
    ) -> Result<UnitRecord, FileError> {
        let context = &self.reader.context;
        let encoder = self.encoder.clone();
        let mut scan = self.reader.scan(tasks, &unit.partition, move |batch| encoder.encode_batch(batch));
        attempt.writer.start_partition(context.partition_tuple(partition)).await?;
        let mut losses = BTreeMap::new();
        while let Some((encoded, _memory)) = scan.next().await? {
            InputStats::merge(&mut losses, encoded.losses);
            for strategy in encoded.strategies {
                self.strategy_counts[strategy as usize].fetch_add(1, Relaxed);
            }
            for group in encoded.groups {
                attempt.writer.append_parquet(group).await?;
            }
            attempt.source_rows += encoded.source_rows;
            self.rows_done.fetch_add(encoded.source_rows, Relaxed);
        }

        Ok(attempt.writer.finish_unit(record_of(unit, context, losses)).await?)
    }

    fn write_target(&self) -> WriteTarget {
        WriteTarget {
            context: self.reader.context.clone(),
            encoder: self.encoder.clone(),
            columns: self.columns.clone(),
            store: self.reader.table_store.clone(),
            folder: self.folder.clone(),
        }
    }

    async fn discard(&self, attempt: WriteAttempt) {
        self.rows_done.fetch_sub(attempt.source_rows, Relaxed);
        attempt.writer.abort().await;
    }

    /// Decodes each object by itself. Returns the positions of those that fail, in order.
    async fn find_bad_objects(&self, WorkUnit { objects, partition, .. }: &WorkUnit) -> Result<Vec<(usize, Error)>> {
        use futures::{StreamExt, TryStreamExt};
        let check = |position: usize| {
            let decode = |batch: &ReadBatch| {
                (0..batch.column_count()).try_for_each(|column| batch.read_column(column, |_| Ok(())).map(drop))
            };
            let mut scan =
                self.reader.scan(vec![FileScanTask::of_object(objects[position].clone())], partition, decode);
            async move {
                loop {
                    match scan.next().await {
                        Ok(Some(_)) => {}
                        Ok(None) => return Ok(None),
                        Err(failure) if failure.error.concerns_one_object() => {
                            return Ok(Some((position, failure.error)));
                        }
                        Err(failure) => return Err(failure.error),
                    }
                }
            }
        };
        let found =
            futures::stream::iter(0..objects.len()).map(check).buffer_unordered(16).try_collect::<Vec<_>>().await?;
        Ok(found.into_iter().flatten().collect::<BTreeMap<_, _>>().into_iter().collect())
    }
}

/// Builds the unit's record. `losses` is keyed by scan task index. The writer fills in the unit's name and file count.
fn record_of(unit: &WorkUnit, context: &ConversionContext, mut losses: BTreeMap<usize, InputStats>) -> UnitRecord {
    let declared = &context.declared;
    let mut signatures = HashMap::new();
    let new = unit.objects.iter().zip(unit.kept_rows.len() + unit.reread.len()..).map(
        |(UnitObject { object, partition, .. }, task_index)| {
            let read_as = *signatures
                .entry(partition)
                .or_insert_with(|| read_signature(declared.formats.of_partition(partition), declared.file_columns()));
            let InputStats { rows, values_set_null, columns, undeclared } =
                losses.remove(&task_index).unwrap_or_default();
            UnitInput {
                values_set_null,
                revision: context.revision,
                read_as,
                partition: Some(partition.clone()),
                lost_columns: columns.union(&undeclared).map(|path| context.lost_column(path)).collect(),
                ..UnitInput::whole(object.clone(), rows)
            }
        },
    );
    let mut rows = 0;
    let inputs = unit.kept_inputs.iter().cloned().chain(new).map(|input| {
        rows += input.rows;
        let partition = input.partition.filter(|name| *name != unit.partition);
        UnitInput { first_row: rows - input.rows, partition, ..input }
    });
    UnitRecord { partition: unit.partition.clone(), inputs: inputs.collect(), ..Default::default() }
}
