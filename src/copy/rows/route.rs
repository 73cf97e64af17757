//! Routes rows to an open row group for each partition, for a table that has no sort order.
//!
//! Each row is encoded once and never sorted. Finished row groups wait, compressed, until the unit ends, so that each
//! partition's files are written in one piece. They are spilled only if they exceed the budget. Rows that are scattered
//! over more partitions than can be open go to an [`ExternalSorter`].

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::compute::take;
use rayon::prelude::*;

use super::partition::PartitionedRows;
use super::{DataFileIo, ExternalSorter, PartitionSplitter, PartitionTuple, RowBatch, RowWriter};
use crate::copy::encode::ChunkWriter;
use crate::copy::memory_size::split_by_size;
use crate::copy::row_group::{EncodedRowGroup, RowGroupEncoder};
use crate::copy::spill::SpillFile;
use crate::error::{Error, Result};

/// Each open partition is allowed at least this much memory for each leaf, or its row groups would be tiny.
const OPEN_BYTES_PER_LEAF: u64 = 40 << 10;
/// Iceberg's default for `write.parquet.row-group-size-bytes`.
const MAX_GROUP_BYTES: u64 = 128 << 20;
/// A partition that has had no row for this many rounds gives way to a new one.
const IDLE_ROUNDS: u64 = 2;

struct OpenRowGroup<'a> {
    writers: Vec<ChunkWriter<'a>>,
    rows: u64,
    last_round: u64,
}

impl OpenRowGroup<'_> {
    fn memory_bytes(&self) -> u64 {
        self.writers.iter().map(ChunkWriter::memory_bytes).sum()
    }
}

/// The threads that the routers of a table share.
struct RouterThreads<'a> {
    pool: &'a rayon::ThreadPool,
    routers: Arc<()>,
}

impl RouterThreads<'_> {
    /// Uses the pool only if there are fewer routers than threads. Otherwise each router keeps a core busy already.
    fn map<T: Send, U: Send>(&self, items: Vec<T>, work: impl Fn(T) -> Result<U> + Send + Sync) -> Result<Vec<U>> {
        let routers = Arc::strong_count(&self.routers) - 1;
        if routers >= self.pool.current_num_threads() {
            items.into_iter().map(work).collect()
        } else {
            self.pool.install(|| items.into_par_iter().with_max_len(1).map(work).collect())
        }
    }

    fn finish(&self, OpenRowGroup { writers, rows, .. }: OpenRowGroup) -> Result<EncodedRowGroup> {
        Ok(EncodedRowGroup::new(self.map(writers, ChunkWriter::finish)?, rows))
    }
}

/// Collects batches of rows, and passes them to a [`RowWriter`] grouped by partition.
pub struct PartitionRouter<'a> {
    io: &'a DataFileIo,
    encoder: &'a RowGroupEncoder,
    splitter: &'a PartitionSplitter,
    /// It must sort by partition.
    overflow: ExternalSorter<'a>,
    /// The batches of the next round, in which each column is encoded in one go.
    pending: Vec<RowBatch>,
    pending_bytes: u64,
    round: u64,
    open: BTreeMap<PartitionTuple, OpenRowGroup<'a>>,
    finished: BTreeMap<PartitionTuple, Vec<EncodedRowGroup>>,
    finished_bytes: u64,
    spill: Option<Arc<SpillFile>>,
    threads: RouterThreads<'a>,
}

impl<'a> PartitionRouter<'a> {
    pub fn new(
        io: &'a DataFileIo,
        encoder: &'a RowGroupEncoder,
        splitter: &'a PartitionSplitter,
        overflow: ExternalSorter<'a>,
    ) -> Self {
        Self {
            io,
            encoder,
            splitter,
            overflow,
            pending: Vec::new(),
            pending_bytes: 0,
            round: 0,
            open: BTreeMap::new(),
            finished: BTreeMap::new(),
            finished_bytes: 0,
            spill: None,
            threads: RouterThreads { pool: &io.threads, routers: io.routers.clone() },
        }
    }

    /// A file needs several row groups to come close to its target size.
    fn group_bytes(&self) -> u64 {
        let context = &self.io.context;
        context.parquet.row_group_bytes.unwrap_or(MAX_GROUP_BYTES).min(context.write.target_file_size / 2)
    }

    fn open_budget(&self) -> u64 {
        self.io.memory / 4
    }

    pub fn push(&mut self, batch: RowBatch) -> Result<()> {
        let round_bytes = (2 * self.io.batch_bytes()).min(self.group_bytes());
        for (part, bytes) in split_by_size(&batch, round_bytes) {
            if self.pending_bytes + bytes > round_bytes {
                self.encode_pending()?;
            }
            self.pending.push(part);
            self.pending_bytes += bytes;
        }
        Ok(())
    }

    fn encode_pending(&mut self) -> Result<()> {
        let batches = std::mem::take(&mut self.pending);
        self.pending_bytes = 0;
        self.round += 1;
        let splitter = self.splitter;
        let grouped = self.threads.map(batches.iter().collect(), |batch| splitter.group(batch))?;
        let admitted =
            batches.iter().zip(&grouped).map(|(batch, rows)| self.admit(batch, rows)).collect::<Result<Vec<_>>>()?;
        // For each batch, the rows of each open partition, by that partition's position among the open ones.
        let positions = self.open.keys().zip(0..).collect::<BTreeMap<_, usize>>();
        let routes = admitted
            .iter()
            .map(|admitted| admitted.iter().map(|(partition, rows)| (positions[partition], rows.clone())).collect());
        let routes = routes.collect::<Vec<Vec<(usize, Range<usize>)>>>();
        let mut columns = self.io.types.iter().map(|_| Vec::new()).collect::<Vec<_>>();
        for group in self.open.values_mut() {
            columns.iter_mut().zip(&mut group.writers).for_each(|(column, writer)| column.push(writer));
        }
        let encode = |(column, mut writers): (usize, Vec<&mut ChunkWriter<'a>>)| {
            for ((batch, rows), route) in
                batches.iter().zip(&grouped).zip(&routes).filter(|(_, route)| !route.is_empty())
            {
                let values =
                    rows.order.as_ref().map_or(Ok(batch[column].clone()), |order| take(&batch[column], order, None))?;
                route
                    .iter()
                    .try_for_each(|(open, rows)| writers[*open].write(&values.slice(rows.start, rows.len())))?;
            }
            Ok::<_, Error>(())
        };
        self.threads.map(columns.into_iter().enumerate().collect(), encode)?;
        self.finish_full_groups()
    }

    /// Opens a row group for each of the batch's partitions, and sends the rows of those that get none to the sorter.
    /// Returns the others.
    fn admit<'r>(
        &mut self,
        batch: &RowBatch,
        rows: &'r PartitionedRows,
    ) -> Result<Vec<&'r (PartitionTuple, Range<usize>)>> {
        let mut admitted = Vec::new();
        let max_open = (self.open_budget() / (OPEN_BYTES_PER_LEAF * self.io.columns.len() as u64)).max(1) as usize;
        let mut overflow = Vec::new();
        let mut may_have_idle = true;
        for group @ (partition, range) in &rows.partitions {
            if may_have_idle && self.open.len() >= max_open && !self.open.contains_key(partition) {
                let idle = self.open.iter().find(|(_, open)| open.last_round + IDLE_ROUNDS < self.round);
                may_have_idle = idle.is_some();
                idle.map(|(partition, _)| partition.clone())
                    .map_or(Ok(()), |partition| self.finish_group(partition))?;
            }
            if self.open.len() < max_open && !self.open.contains_key(partition) {
                self.open.insert(
                    partition.clone(),
                    OpenRowGroup { writers: self.encoder.begin_row_group()?, rows: 0, last_round: 0 },
                );
            }
            match self.open.get_mut(partition) {
                Some(open) => {
                    open.rows += range.len() as u64;
                    open.last_round = self.round;
                    admitted.push(group);
                }
                None => overflow
                    .extend(range.clone().map(|at| rows.order.as_ref().map_or(at as u32, |order| order.value(at)))),
            }
        }
        if !overflow.is_empty() {
            let overflow = UInt32Array::from(overflow);
            self.overflow.push(batch.iter().map(|values| take(values, &overflow, None)).collect::<Result<_, _>>()?)?;
        }
        Ok(admitted)
    }

    /// Finishes the row groups that have reached their size, and then the largest until the rest fit the budget.
    fn finish_full_groups(&mut self) -> Result<()> {
        let sizes = self.open.iter().map(|(partition, group)| {
            (group.memory_bytes(), group.writers.iter().map(ChunkWriter::encoded_bytes).sum::<u64>(), partition.clone())
        });
        let mut sizes = sizes.collect::<Vec<_>>();
        sizes.sort_unstable();
        let mut total = 0;
        for (memory, encoded, partition) in sizes {
            if encoded >= self.group_bytes() || total + memory > self.open_budget() {
                self.finish_group(partition)?;
            } else {
                total += memory;
            }
        }
        Ok(())
    }

    fn finish_group(&mut self, partition: PartitionTuple) -> Result<()> {
        let Some(open) = self.open.remove(&partition) else { return Ok(()) };
        let mut group = self.threads.finish(open)?;
        if self.finished_bytes + group.bytes() > self.io.memory / 10 {
            match &self.spill {
                Some(file) => group.spill_to(file)?,
                None => group.spill_to(self.spill.insert(SpillFile::new(&self.io.spill_folder)?.into()))?,
            }
        } else {
            self.finished_bytes += group.bytes();
        }
        self.finished.entry(partition).or_default().push(group);
        Ok(())
    }

    pub fn drain_into(mut self, writer: &mut RowWriter) -> Result<()> {
        self.encode_pending()?;
        for (partition, open) in std::mem::take(&mut self.open) {
            self.finished.entry(partition).or_default().push(self.threads.finish(open)?);
        }
        // This router now mostly waits for storage, so the others may use its core.
        drop(self.threads);
        writer.add_encoded(self.finished);
        self.overflow.drain_into(writer)
    }
}
