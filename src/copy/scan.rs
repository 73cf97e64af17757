//! Splits input files into read batches, fetches each within the memory budget, and processes them in parallel. The
//! results are returned in input order.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::read_batch::{
    FileError, FileScanTask, LARGE_GROUP_ROWS, ParquetRowGroup, ReadBatch, RowGroupRef, RowGroupSource, ScanContext,
    ScanPartition,
};
use super::reader::CopyReader;
use crate::error::{Error, ErrorKind};
use crate::format::merge_ranges;
use crate::format::parquet::{FileBytes, ParquetFooter, SMALL_OBJECT_BYTES};
use crate::model::Codec;

/// The maximum size of a row group that is formed by merging small ones.
const MERGED_GROUP_ROWS: u64 = 1 << 20;
const MERGED_GROUP_BYTES: u64 = 32 << 20;
/// The most memory that the decoded rows of one batch take, for a format other than Parquet.
const DECODED_BATCH_BYTES: u64 = 48 << 20;
/// When a row group exceeds the memory budget, each of its columns is fetched in windows of this size.
const WINDOW_BYTES: u64 = 4 << 20;
/// The assumed memory use of a small object's parsed footer.
const FOOTER_BYTES: u64 = 8 << 10;

enum BatchPart {
    /// The index of a scan task whose object is small, so that its footer and data are fetched in one request.
    Whole(usize),
    /// Row groups of one object. Their data is not fetched yet, unless the request for the footer returned all of it.
    Groups(Vec<RowGroupRef>),
}

#[derive(Default)]
struct PendingBatch {
    parts: Vec<BatchPart>,
    bytes: u64,
    rows: u64,
}

type BatchResult<T> = Result<(T, OwnedSemaphorePermit), FileError>;

/// The results of a scan, in order. Dropping it stops the scan.
pub struct BatchStream<T> {
    batches: mpsc::Receiver<AbortOnDropHandle<BatchResult<T>>>,
    splitter: Option<AbortOnDropHandle<Result<(), FileError>>>,
}

impl<T> BatchStream<T> {
    /// Returns the next batch's result and its memory permit. Hold the permit for as long as the result is in memory.
    pub async fn next(&mut self) -> Result<Option<(T, OwnedSemaphorePermit)>, FileError> {
        match (self.batches.recv().await, &mut self.splitter) {
            (Some(batch), _) => batch.await?.map(Some),
            (None, splitter) => match splitter.take() {
                Some(splitter) => splitter.await?.map(|()| None),
                None => Ok(None),
            },
        }
    }
}

impl CopyReader {
    /// Splits the files into read batches, and calls `work` for each batch on the copy pool's threads.
    /// `partition` is the source partition of the tasks that name none. The table's own files must come before the source objects.
    pub fn scan<T, W>(self: &Arc<Self>, tasks: Vec<FileScanTask>, partition: &str, work: W) -> BatchStream<T>
    where
        T: Send + 'static,
        W: Fn(&ReadBatch) -> Result<T, FileError> + Send + Sync + 'static,
    {
        self.scan_ahead(tasks, partition, Semaphore::MAX_PERMITS, work)
    }

    /// As [`Self::scan`], but fetches at most about `max_ahead` batches before they are asked for.
    pub fn scan_ahead<T, W>(
        self: &Arc<Self>,
        tasks: Vec<FileScanTask>,
        partition: &str,
        max_ahead: usize,
        work: W,
    ) -> BatchStream<T>
    where
        T: Send + 'static,
        W: Fn(&ReadBatch) -> Result<T, FileError> + Send + Sync + 'static,
    {
        let (sender, batches) = mpsc::channel(max_ahead);
        let declared = &self.context.declared;
        let mut by_name = HashMap::new();
        let describe = |name: &str| {
            // A partition whose value does not fit its column has a finding of its own, and is never copied.
            let values = self.context.partition_values(name).unwrap_or_else(|_| vec![None; declared.keys.len()]);
            Arc::new(ScanPartition { values, format: declared.formats.of_partition(name).clone() })
        };
        let names = tasks.iter().map(|task| task.partition.as_deref().unwrap_or(partition));
        let partitions = names.map(|name| by_name.entry(name).or_insert_with(|| describe(name)).clone()).collect();
        let scan = Arc::new(ScanContext { reader: self.clone(), tasks, partitions });
        let splitter = ScanSplitter { scan, work: Arc::new(work), sender, pending: PendingBatch::default() };
        BatchStream { batches, splitter: Some(AbortOnDropHandle::new(tokio::spawn(splitter.run()))) }
    }
}

struct ScanSplitter<T, W> {
    scan: Arc<ScanContext>,
    work: Arc<W>,
    sender: mpsc::Sender<AbortOnDropHandle<BatchResult<T>>>,
    pending: PendingBatch,
}

impl<T: Send + 'static, W: Fn(&ReadBatch) -> Result<T, FileError> + Send + Sync + 'static> ScanSplitter<T, W> {
    async fn run(mut self) -> Result<(), FileError> {
        let tasks = self.scan.tasks.iter().zip(&self.scan.partitions);
        let is_parquet = tasks
            .map(|(task, partition)| partition.format.is_parquet() || task.kept_ranges.is_some())
            .collect::<Vec<_>>();
        let mut start = 0;
        for run in is_parquet.chunk_by(|a, b| a == b) {
            let tasks = start..start + run.len();
            start = tasks.end;
            if run[0] { self.split_parquet(tasks).await? } else { self.split_decoded(tasks).await? }
        }
        Ok(())
    }

    /// Gathers decoded rows into batches. Their size is known only as they are read, so each batch's memory is reserved
    /// before it is filled.
    async fn split_decoded(&mut self, tasks: Range<usize>) -> Result<(), FileError> {
        const ASSUMED_EXPANSION: u64 = 32;
        let pool = self.scan.reader.pool.clone();
        let max_bytes = DECODED_BATCH_BYTES.min(pool.max_batch_bytes());
        let stored_bytes =
            self.scan.tasks[tasks.clone()].iter().map(|task| task.object.size + FOOTER_BYTES).sum::<u64>();
        let mut batch_bytes = stored_bytes.saturating_mul(ASSUMED_EXPANSION).min(max_bytes);
        let _streaming = pool.admit_stream(self.scan.decoding_bytes(tasks.clone())).await?;
        let mut decoded = self.scan.clone().decode(tasks);
        while let Some(first) = decoded.try_next().await? {
            let permit = pool.admit_batch(2 * batch_bytes).await?;
            let (mut bytes, mut rows) = (first.bytes(Codec::default()), first.rows());
            let mut row_groups = vec![first];
            while bytes < batch_bytes
                && rows < MERGED_GROUP_ROWS
                && let Some(next) = decoded.try_next().await?
            {
                bytes += next.bytes(Codec::default());
                rows += next.rows();
                row_groups.push(next);
            }
            self.start_batch(permit, vec![BatchPart::Groups(row_groups)], false).await;
            batch_bytes = max_bytes;
        }
        Ok(())
    }

    async fn split_parquet(&mut self, tasks: Range<usize>) -> Result<(), FileError> {
        let scan = self.scan.clone();
        let settings = &scan.reader.context.write;
        let merged_bytes = MERGED_GROUP_BYTES
            .min(scan.reader.pool.max_batch_bytes() / 2)
            .min(scan.reader.context.max_row_group_bytes());
        let opening = scan.clone();
        let mut opened = stream::iter(tasks.clone())
            .map(move |task_index| opening.clone().open_unless_small(task_index))
            .buffered(4)
            .zip(stream::iter(tasks))
            .boxed();
        while let Some((row_groups, task_index)) = opened.next().await {
            let Some(row_groups) = row_groups? else {
                let FileScanTask { object, rows, .. } = &scan.tasks[task_index];
                self.flush_if_full(object.size + FOOTER_BYTES, *rows, merged_bytes).await?;
                self.pending.parts.push(BatchPart::Whole(task_index));
                continue;
            };
            for row_group in row_groups {
                let is_large = row_group.is_large();
                self.flush_if_full(
                    row_group.bytes(settings.codec),
                    row_group.rows(),
                    if is_large { 0 } else { merged_bytes },
                )
                .await?;
                match self.pending.parts.last_mut() {
                    Some(BatchPart::Groups(row_groups)) if row_groups[0].task_index == task_index => {
                        row_groups.push(row_group)
                    }
                    _ => self.pending.parts.push(BatchPart::Groups(vec![row_group])),
                }
                if is_large {
                    self.flush().await?;
                }
            }
        }
        self.flush().await
    }

    async fn flush_if_full(&mut self, bytes: u64, rows: u64, max_bytes: u64) -> Result<(), FileError> {
        if self.pending.bytes.saturating_add(bytes) > max_bytes || self.pending.rows + rows > MERGED_GROUP_ROWS {
            self.flush().await?;
        }
        self.pending.bytes = self.pending.bytes.saturating_add(bytes);
        self.pending.rows += rows;
        Ok(())
    }

    /// Starts fetching and processing the pending batch. Memory is reserved here, in batch order, so that a batch never
    /// waits for memory that a later batch of the same unit holds.
    async fn flush(&mut self) -> Result<(), FileError> {
        let PendingBatch { parts, bytes, .. } = std::mem::take(&mut self.pending);
        if parts.is_empty() {
            return Ok(());
        }
        let pool = &self.scan.reader.pool;
        let streamed = bytes > pool.max_batch_bytes();
        let permit = pool.admit_batch(2 * bytes.min(pool.max_batch_bytes())).await?;
        self.start_batch(permit, parts, streamed).await;
        Ok(())
    }

    async fn start_batch(&mut self, permit: OwnedSemaphorePermit, parts: Vec<BatchPart>, streamed: bool) {
        let scan = self.scan.clone();
        let work = self.work.clone();
        let pool = scan.reader.pool.clone();
        let task = tokio::spawn(async move {
            let loading = scan.clone();
            let loaded = stream::iter(parts)
                .map(move |part| loading.clone().fetch_part(part, streamed))
                .buffered(64)
                .try_collect::<Vec<_>>()
                .await?;
            let compute = move || {
                let row_groups =
                    loaded.into_iter().map(|loaded| scan.row_groups_of(loaded)).collect::<Result<Vec<_>, _>>()?;
                Ok((work(&ReadBatch::new(scan, row_groups.into_iter().flatten().collect()))?, permit))
            };
            pool.compute(compute).await?
        });
        // A closed channel means that the scan was dropped, and this task with it.
        let _ = self.sender.send(AbortOnDropHandle::new(task)).await;
    }
}

enum FetchedPart {
    Whole(usize, Bytes),
    Groups(Vec<RowGroupRef>),
}

impl ScanContext {
    async fn open_unless_small(self: Arc<Self>, task_index: usize) -> Result<Option<Vec<RowGroupRef>>, FileError> {
        if self.tasks[task_index].object.size <= SMALL_OBJECT_BYTES && self.tasks[task_index].rows < LARGE_GROUP_ROWS {
            return Ok(None);
        }
        // This runs as a separate task, so that it never holds a request slot while the splitter waits for memory.
        let task = tokio::spawn(async move {
            let object = &self.tasks[task_index].object;
            let store = self.reader.store(self.tasks[task_index].side());
            let (footer, tail) = self
                .reader
                .pool
                .footers
                .fetch(store, object, true)
                .await
                .map_err(|error| self.file_error(task_index, error))?;
            let data = if tail.len() as u64 == object.size {
                FileBytes::Fetched(vec![(0, tail)])
            } else {
                FileBytes::remote(store, object, WINDOW_BYTES)
            };
            self.select_row_groups(task_index, footer, data).map(Some)
        });
        AbortOnDropHandle::new(task).await?
    }

    async fn fetch_part(self: Arc<Self>, part: BatchPart, streamed: bool) -> Result<FetchedPart, FileError> {
        let (task_index, mut row_groups) = match part {
            BatchPart::Whole(task_index) => (task_index, Vec::new()),
            BatchPart::Groups(row_groups)
                if streamed
                    || row_groups[0].parquet().is_none_or(|group| matches!(*group.data, FileBytes::Fetched(_))) =>
            {
                return Ok(FetchedPart::Groups(row_groups));
            }
            BatchPart::Groups(row_groups) => (row_groups[0].task_index, row_groups),
        };
        let object = &self.tasks[task_index].object;
        let store = self.reader.store(self.tasks[task_index].side());
        let add_context = |error| self.file_error(task_index, error);
        if row_groups.is_empty() {
            return Ok(FetchedPart::Whole(
                task_index,
                self.reader.pool.footers.read_whole(store, object).await.map_err(add_context)?,
            ));
        }
        let fetch = |range: Range<u64>| async move { Ok((range.start, store.read(object, range).await?)) };
        let ranges = merge_ranges(row_groups.iter().flat_map(RowGroupRef::ranges).collect());
        let data = Arc::new(FileBytes::Fetched(
            futures::future::try_join_all(ranges.into_iter().map(fetch)).await.map_err(add_context)?,
        ));
        for row_group in &mut row_groups {
            if let RowGroupSource::Parquet(group) = &mut row_group.source {
                group.data = data.clone();
            }
        }
        Ok(FetchedPart::Groups(row_groups))
    }

    fn row_groups_of(&self, loaded: FetchedPart) -> Result<Vec<RowGroupRef>, FileError> {
        match loaded {
            FetchedPart::Groups(row_groups) => Ok(row_groups),
            FetchedPart::Whole(task_index, bytes) => {
                let footer = self
                    .reader
                    .pool
                    .footers
                    .parse(&bytes, &self.tasks[task_index].object)
                    .map_err(|error| self.file_error(task_index, error))?;
                self.select_row_groups(task_index, footer, FileBytes::Fetched(vec![(0, bytes)]))
            }
        }
    }

    /// Returns those row groups of the scan task's file that contain selected rows.
    fn select_row_groups(
        &self,
        task_index: usize,
        footer: ParquetFooter,
        data: FileBytes,
    ) -> Result<Vec<RowGroupRef>, FileError> {
        let FileScanTask { rows, kept_ranges, .. } = &self.tasks[task_index];
        let projection = self
            .reader
            .projection(&footer.layout(), self.tasks[task_index].side())
            .map_err(|error| self.file_error(task_index, error))?;
        let footer = Arc::new(footer);
        let data = Arc::new(data);
        let mut row_groups = Vec::new();
        let mut end = 0;
        for (group, metadata) in footer.metadata.row_groups().iter().enumerate() {
            let start = end;
            let count = metadata.num_rows() as u64;
            end += count;
            let within = |range: &Range<u64>| {
                Some(range.start.max(start) - start..range.end.min(end).checked_sub(start)?)
                    .filter(|range| !range.is_empty())
            };
            let selection = kept_ranges.as_ref().map(|ranges| ranges.iter().filter_map(within).collect::<Vec<_>>());
            let selection = selection.filter(|ranges| ranges.first() != Some(&(0..count)));
            let source = RowGroupSource::Parquet(ParquetRowGroup {
                footer: footer.clone(),
                group,
                selection,
                data: data.clone(),
            });
            row_groups.push(RowGroupRef { task_index, projection: projection.clone(), first_row: start, source });
        }
        row_groups.retain(|row_group| row_group.rows() > 0);
        if row_groups.iter().map(RowGroupRef::rows).sum::<u64>() != *rows {
            return Err(self.file_error(
                task_index,
                Error::new(ErrorKind::Corrupt, format!("it does not have the {rows} rows that were recorded for it")),
            ));
        }
        Ok(row_groups)
    }
}
