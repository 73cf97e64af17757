//! Rewrites a unit row by row, because its rows must be repartitioned, sorted or written as Avro.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use iceberg::spec::{NullOrder, PartitionSpec, SortDirection, SortField, SortOrder, Transform};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::leaf::LeafColumn;
use super::read_batch::{FileError, FileScanTask, InputStats, ReadBatch};
use super::reader::CopyReader;
use super::row_group::RowGroupEncoder;
use super::rows::{DataFileIo, ExternalSorter, PartitionRouter, PartitionSplitter};
use crate::config::ResourceBudget;
use crate::error::{Error, Result};
use crate::model::{DataFile, DataFileFormat, UnitRecord};

/// Several units are sorted concurrently, provided that each gets at least this much memory.
const UNIT_MEMORY: u64 = 128 << 20;

/// Groups a unit's rows by partition, sorts them by the table's sort order, and writes separate files for each partition.
pub struct ClusteredRewriter {
    reader: Arc<CopyReader>,
    io: Arc<DataFileIo>,
    encoder: Arc<RowGroupEncoder>,
    splitter: Arc<PartitionSplitter>,
    /// Sorts by partition first, so that only one file is open at a time, and then by the table's sort order.
    order: SortOrder,
    sort_order_id: Option<i64>,
    /// Limits how many units are rewritten at once.
    concurrency: Semaphore,
}

enum RowGrouping<'a> {
    None,
    Sorted(Box<ExternalSorter<'a>>),
    Routed(Box<PartitionRouter<'a>>),
}

impl ClusteredRewriter {
    pub fn new(
        reader: Arc<CopyReader>,
        encoder: Arc<RowGroupEncoder>,
        columns: Arc<[LeafColumn]>,
        spec: &PartitionSpec,
        order: &SortOrder,
    ) -> Result<Self> {
        let pool = &reader.pool;
        let context = &reader.context;
        let concurrent_units = (pool.budget.memory / UNIT_MEMORY).clamp(1, pool.budget.threads as u64);
        let budget = ResourceBudget { memory: pool.budget.memory / concurrent_units, ..pool.budget };
        let by_partition =
            spec.fields().iter().filter(|field| field.transform != Transform::Void).map(|field| SortField {
                source_id: field.source_id,
                transform: field.transform,
                direction: SortDirection::Ascending,
                null_order: NullOrder::First,
            });
        Ok(Self {
            io: DataFileIo::new(
                context.clone(),
                columns,
                None,
                reader.table_store.clone(),
                budget,
                pool.spill_folder.clone(),
            )?,
            encoder,
            splitter: PartitionSplitter::new(&context.schema, spec)?.into(),
            order: SortOrder { order_id: 0, fields: by_partition.chain(order.fields.iter().cloned()).collect() },
            sort_order_id: (!order.is_unsorted()).then_some(order.order_id),
            concurrency: Semaphore::new(concurrent_units as usize),
            reader,
        })
    }

    fn grouping(&self) -> Result<RowGrouping<'_>> {
        if self.order.is_unsorted() {
            return Ok(RowGrouping::None);
        }
        let sorter = ExternalSorter::new(&self.io, &self.order)?;
        Ok(if self.sort_order_id.is_none() && self.reader.context.write.format == DataFileFormat::Parquet {
            RowGrouping::Routed(PartitionRouter::new(&self.io, &self.encoder, &self.splitter, sorter).into())
        } else {
            RowGrouping::Sorted(sorter.into())
        })
    }

    /// `record` builds the unit's record from the data losses. After an error, the files written so far are deleted.
    pub async fn write(
        self: &Arc<Self>,
        tasks: Vec<FileScanTask>,
        partition: &str,
        folder: String,
        rows_done: Arc<AtomicU64>,
        record: impl FnOnce(BTreeMap<usize, InputStats>) -> UnitRecord + Send + 'static,
    ) -> Result<(Vec<DataFile>, UnitRecord), FileError> {
        let _permit = self.concurrency.acquire().await?;
        // A blocking task cannot be aborted, so it polls a token that is cancelled when this future is dropped.
        let rewriter = self.clone();
        let cancellation = CancellationToken::new();
        let _guard = cancellation.clone().drop_guard();
        // Only one batch is decoded at a time, so fetching further ahead would only take memory from the rows.
        let mut scan = self.reader.scan_ahead(tasks, partition, 1, |read_batch| Ok(read_batch.clone()));
        let runtime = tokio::runtime::Handle::current();
        let write = move || {
            let mut task_index = None;
            let mut done = 0;
            let written = rewriter.io.write_unit(&folder, rewriter.splitter.clone(), |writer| {
                let mut add_context = |failure: FileError| {
                    task_index = failure.task_index;
                    failure.error
                };
                let mut grouping = rewriter.grouping()?;
                let mut losses = BTreeMap::new();
                while let Some((read_batch, _memory)) = runtime.block_on(scan.next()).map_err(&mut add_context)? {
                    let read_batch: ReadBatch = read_batch;
                    let read = read_batch.read_rows(|batch| match &mut grouping {
                        _ if cancellation.is_cancelled() => Err(Error::internal("the copy was stopped")),
                        RowGrouping::Sorted(sorter) => sorter.push(batch),
                        RowGrouping::Routed(router) => router.push(batch),
                        RowGrouping::None => writer.push(batch),
                    });
                    InputStats::merge(&mut losses, read.map_err(&mut add_context)?);
                    InputStats::merge(&mut losses, read_batch.input_stats());
                    done += read_batch.source_rows();
                    rows_done.fetch_add(read_batch.source_rows(), Relaxed);
                }
                match grouping {
                    RowGrouping::Sorted(sorter) => sorter.drain_into(writer)?,
                    RowGrouping::Routed(router) => router.drain_into(writer)?,
                    RowGrouping::None => {}
                }
                Ok(record(losses))
            });
            written.map_err(|error| {
                rows_done.fetch_sub(done, Relaxed);
                FileError { task_index, error }
            })
        };
        let (mut files, record) = tokio::task::spawn_blocking(write).await??;
        for file in &mut files {
            file.sort_order_id = self.sort_order_id;
        }
        Ok((files, record))
    }
}
