//! Collects whole rows into row groups, and hands them to the [`RollingWriter`].

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{DataFileIo, PartitionSplitter, PartitionTuple, RowBatch};
use crate::copy::memory_size::split_by_size;
use crate::copy::rolling_writer::{RollingWriter, WriteTarget};
use crate::copy::row_group::{EncodedRowGroup, RowGroupEncoder};
use crate::error::Result;
use crate::model::{DataFile, DataFileFormat, UnitRecord};

/// The largest row group, measured before it is encoded.
const MAX_GROUP_BYTES: u64 = 256 << 20;

/// Takes batches of rows, and writes them as data files.
pub struct RowWriter<'a> {
    io: &'a DataFileIo,
    encoder: Arc<RowGroupEncoder>,
    files: RollingWriter,
    /// Set if the files are a unit. The rows must then arrive grouped by partition.
    splitter: Option<Arc<PartitionSplitter>>,
    /// The rows of the next row group.
    pending: Vec<RowBatch>,
    pending_bytes: u64,
    /// How many times larger the rows of the last row group were before they were encoded.
    compression_ratio: u64,
    /// Row groups that are written when their partition begins, or else at the end.
    encoded: BTreeMap<PartitionTuple, Vec<EncodedRowGroup>>,
}

impl DataFileIo {
    /// Writes the rows that `fill` pushes to new files in `folder`. After an error none of the files is left.
    pub fn write(&self, folder: &str, fill: impl FnOnce(&mut RowWriter) -> Result<()>) -> Result<Vec<DataFile>> {
        let (files, ()) = self.write_with(folder, None, |writer| {
            fill(writer)?;
            writer.flush()?;
            self.runtime.block_on(writer.files.finish())
        })?;
        Ok(files)
    }

    /// As [`DataFileIo::write`], but each partition gets its own files, and the last file carries the record that
    /// `fill` returns.
    pub fn write_unit(
        &self,
        folder: &str,
        splitter: Arc<PartitionSplitter>,
        fill: impl FnOnce(&mut RowWriter) -> Result<UnitRecord>,
    ) -> Result<(Vec<DataFile>, UnitRecord)> {
        self.write_with(folder, Some(splitter), |writer| {
            let record = fill(writer)?;
            writer.flush()?;
            while let Some(partition) = writer.encoded.keys().next().cloned() {
                writer.start_partition(partition)?;
            }
            self.runtime.block_on(writer.files.finish_unit(record))
        })
    }

    fn write_with<T>(
        &self,
        folder: &str,
        splitter: Option<Arc<PartitionSplitter>>,
        fill: impl FnOnce(&mut RowWriter) -> Result<T>,
    ) -> Result<(Vec<DataFile>, T)> {
        let encoder = Arc::new(RowGroupEncoder::new(&self.context)?);
        let target = WriteTarget {
            context: self.context.clone(),
            encoder: encoder.clone(),
            columns: self.columns.clone(),
            store: self.store.clone(),
            folder: folder.into(),
        };
        let files = RollingWriter::new(target, splitter.is_some());
        let mut writer = RowWriter {
            io: self,
            encoder,
            files,
            splitter,
            pending: Vec::new(),
            pending_bytes: 0,
            compression_ratio: 1,
            encoded: BTreeMap::new(),
        };
        match fill(&mut writer) {
            Ok(result) => Ok((writer.files.files, result)),
            Err(error) => {
                self.runtime.block_on(writer.files.abort());
                Err(error)
            }
        }
    }
}

impl RowWriter<'_> {
    pub fn push(&mut self, batch: RowBatch) -> Result<()> {
        let Some(splitter) = &self.splitter else { return self.buffer(batch) };
        for (run, partition) in splitter.runs(&batch)? {
            if partition != *self.files.partition() {
                self.start_partition(partition)?;
            }
            self.buffer(batch.iter().map(|values| values.slice(run.start, run.len())).collect())?;
        }
        Ok(())
    }

    pub(super) fn add_encoded(&mut self, groups: BTreeMap<PartitionTuple, Vec<EncodedRowGroup>>) {
        self.encoded = groups;
    }

    fn start_partition(&mut self, partition: PartitionTuple) -> Result<()> {
        self.flush()?;
        let groups = self.encoded.remove(&partition).unwrap_or_default();
        self.io.runtime.block_on(self.files.start_partition(partition))?;
        groups.into_iter().try_for_each(|group| self.io.runtime.block_on(self.files.append_parquet(group)))
    }

    fn buffer(&mut self, batch: RowBatch) -> Result<()> {
        // A row group is in memory up to three times while it is written. It is also limited to half of the target file
        // size, because a file needs several row groups to come close to that size.
        let group_bytes = (self.io.memory / 6).min(self.io.context.write.target_file_size / 2).min(
            self.io
                .context
                .parquet
                .row_group_bytes
                .map_or(MAX_GROUP_BYTES, |bytes| bytes.saturating_mul(self.compression_ratio)),
        );
        for (part, bytes) in split_by_size(&batch, group_bytes) {
            if self.pending_bytes + bytes > group_bytes {
                self.flush()?;
            }
            self.pending.push(part);
            self.pending_bytes += bytes;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let batches = std::mem::take(&mut self.pending);
        let unencoded_bytes = std::mem::take(&mut self.pending_bytes);
        if batches.is_empty() {
            return Ok(());
        }
        match self.io.context.write.format {
            DataFileFormat::Parquet => {
                let group = self.io.threads.install(|| self.encoder.encode_rows(&batches))?;
                self.compression_ratio = (unencoded_bytes / group.bytes().max(1)).max(1);
                self.io.runtime.block_on(self.files.append_parquet(group))
            }
            DataFileFormat::Avro => self.io.runtime.block_on(self.files.append_avro(&batches)),
        }
    }
}
