//! Writes rows as data files of about the target size.

use std::sync::Arc;

use super::{Batch, Rows, parts};
use crate::error::Result;
use crate::model::{DataFile, random_id};
use crate::rewrite::file::{FileWriter, LeafColumn, leaf_columns};
use crate::rewrite::row_group::Output;

/// Before encoding.
const MOST_GROUP_BYTES: u64 = 256 << 20;

pub struct RowWriter<'a> {
    rows: &'a Rows,
    output: Arc<Output>,
    columns: Arc<[LeafColumn]>,
    folder: String,
    name: String,
    /// The next row group, and its weight.
    pending: (Vec<Batch>, u64),
    open: Option<FileWriter>,
    files: Vec<DataFile>,
}

impl Rows {
    /// Writes what `fill` pushes to new files in `folder`. After an error none of them is left.
    pub fn write(&self, folder: &str, fill: impl FnOnce(&mut RowWriter) -> Result<()>) -> Result<Vec<DataFile>> {
        let mut writer = RowWriter {
            rows: self,
            output: Output::new(&self.target)?.into(),
            columns: leaf_columns(&self.target.schema),
            folder: folder.into(),
            name: random_id(16),
            pending: Default::default(),
            open: None,
            files: Vec::new(),
        };
        let Err(error) = fill(&mut writer).and_then(|()| writer.flush()).and_then(|()| writer.close_file()) else {
            return Ok(writer.files);
        };
        self.runtime.block_on(async {
            if let Some(open) = writer.open {
                open.abort().await;
            }
            // No commit names these files, so one that stays behind harms no reader.
            let _ = self.store.delete(writer.files.into_iter().map(|file| file.path).collect()).await;
        });
        Err(error)
    }
}

impl RowWriter<'_> {
    pub fn push(&mut self, batch: Batch) -> Result<()> {
        // Several row groups to a file, or its size could only be far from the target.
        let group_bytes =
            (self.rows.memory / 4).min(self.rows.target.settings.target_file_size / 2).min(MOST_GROUP_BYTES);
        for (part, weight) in parts(&batch, group_bytes) {
            if self.pending.1 + weight > group_bytes {
                self.flush()?;
            }
            self.pending.0.push(part);
            self.pending.1 += weight;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let ((batches, _), output) = (std::mem::take(&mut self.pending), self.output.clone());
        if batches.is_empty() {
            return Ok(());
        }
        let group = self.rows.threads.install(move || output.encode_rows(&batches))?;
        let target_size = self.rows.target.settings.target_file_size;
        if self.open.as_ref().is_some_and(|open| !open.has_room_for(&group, target_size)) {
            self.close_file()?;
        }
        let open = match &mut self.open {
            Some(open) => open,
            none => {
                let uri = format!("{}/{}_{}.parquet", self.folder, self.name, self.files.len());
                none.insert(FileWriter::new(
                    self.output.clone(),
                    self.columns.clone(),
                    &self.rows.store,
                    uri,
                    target_size,
                )?)
            }
        };
        self.rows.runtime.block_on(open.append(group))
    }

    fn close_file(&mut self) -> Result<()> {
        if let Some(open) = &mut self.open {
            let file = self.rows.runtime.block_on(open.finish(&self.name, self.files.len() as u32, None))?;
            self.files.push(file);
            self.open = None;
        }
        Ok(())
    }
}
