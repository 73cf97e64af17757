//! Keeps the output of one read batch within the memory budget.
//!
//! Long values that share a dictionary entry or a prefix can encode to many times the size of their file, and the
//! footer does not reveal this. The output is therefore measured as it grows. Chunks beyond a limit go to a spill file,
//! and if a row group turns out too large, the batch is encoded again with fewer rows in each row group.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::spill::SpillFile;
use crate::error::{Error, Result};
use crate::model::locked;

/// The size limits and counters that all columns share during one attempt to encode a batch.
pub struct SizeLimit<'a> {
    /// The size above which a row group is too large.
    group_bytes: u64,
    /// Chunks beyond this many bytes are spilled.
    memory_bytes: u64,
    encoded_bytes: AtomicU64,
    /// The highest average row size among the row groups that were too large, or 0 if none was.
    oversized_row_bytes: AtomicU64,
    spill_folder: &'a Path,
    spill: Mutex<Option<Arc<SpillFile>>>,
}

impl<'a> SizeLimit<'a> {
    pub fn new(group_bytes: u64, memory_bytes: u64, spill_folder: &'a Path) -> Self {
        Self {
            group_bytes,
            memory_bytes,
            encoded_bytes: Default::default(),
            oversized_row_bytes: Default::default(),
            spill_folder,
            spill: Default::default(),
        }
    }

    /// Checks the size of a row group or of part of one. Once one has been too large, every later call fails too, which
    /// stops all columns.
    pub fn check(&self, bytes: u64, rows: u64) -> Result<()> {
        if bytes > self.group_bytes {
            self.oversized_row_bytes.fetch_max(bytes.div_ceil(rows), Relaxed);
        }
        self.rows_that_fit().map_or(Ok(()), |_| Err(Error::internal("a row group is too large")))
    }

    /// If a row group was too large, the number of its rows that would take half of the limit.
    pub fn rows_that_fit(&self) -> Option<u64> {
        (self.group_bytes / 2).checked_div(self.oversized_row_bytes.load(Relaxed))
    }

    /// Counts a finished chunk. If it exceeds the memory limit, writes it to the spill file and returns its byte range.
    pub fn spill_if_full(&self, chunk: &[u8]) -> Result<Option<Range<u64>>> {
        let bytes = chunk.len() as u64;
        if self.encoded_bytes.fetch_add(bytes, Relaxed) + bytes <= self.memory_bytes {
            return Ok(None);
        }
        let spill = match &mut *locked(&self.spill) {
            Some(spill) => spill.clone(),
            none => none.insert(SpillFile::new(self.spill_folder)?.into()).clone(),
        };
        spill.put(chunk).map(Some)
    }

    pub fn spill(&self) -> Option<Arc<SpillFile>> {
        locked(&self.spill).clone()
    }
}
