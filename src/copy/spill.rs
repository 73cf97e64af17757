//! Temporary files for data that does not fit in memory. They are unnamed, so a killed process leaves none behind.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use crate::error::{Error, Result};

pub fn spill_file(folder: &Path) -> Result<File> {
    tempfile::tempfile_in(folder).map_err(spill_error)
}

pub fn spill_error(cause: std::io::Error) -> Error {
    Error::io("the spill file in hiberg's state folder", cause)
}

/// A temporary file to which many threads can append concurrently.
pub struct SpillFile {
    file: File,
    length: AtomicU64,
}

impl SpillFile {
    pub fn new(folder: &Path) -> Result<Self> {
        Ok(Self { file: spill_file(folder)?, length: AtomicU64::new(0) })
    }

    /// Appends `bytes`, and returns their range in the file.
    pub fn put(&self, bytes: &[u8]) -> Result<Range<u64>> {
        let offset = self.length.fetch_add(bytes.len() as u64, Relaxed);
        self.file.write_all_at(bytes, offset).map_err(spill_error)?;
        Ok(offset..offset + bytes.len() as u64)
    }

    pub fn get(&self, range: Range<u64>) -> Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.file.read_exact_at(&mut bytes, range.start).map_err(spill_error)?;
        Ok(bytes.into())
    }
}

/// A reader that keeps its own offset, so that many readers can share one file.
pub struct ReadAt(pub Arc<File>, pub u64);

impl Read for ReadAt {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|&length| self.1 += length as u64)
    }
}
