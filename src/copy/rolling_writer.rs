//! Writes a sequence of data files, and begins a new one at the target size or at a new partition.
//!
//! Every operation that writes data files does so here, so all of them name, size and abort files in the same way.

use std::sync::Arc;

use bytes::Bytes;
use tokio::task::JoinSet;

use super::avro_writer::AvroFileWriter;
use super::leaf::LeafColumn;
use super::parquet_writer::ParquetFileWriter;
use super::row_group::{EncodedRowGroup, RowGroupEncoder};
use super::rows::{PartitionTuple, RowBatch};
use crate::error::{Error, Result};
use crate::model::{DataFile, DataFileFormat, UnitRecord, random_id};
use crate::provenance::format;
use crate::schema::ConversionContext;
use crate::store::{ObjectUpload, Store};
use crate::table::delete;

/// Completing a file means waiting for S3 or for the disk, and a repartitioned unit has many small files.
const MAX_COMPLETING_UPLOADS: usize = 4;

/// The location, schema and encoding of the data files to write.
#[derive(Clone)]
pub struct WriteTarget {
    pub context: Arc<ConversionContext>,
    pub encoder: Arc<RowGroupEncoder>,
    pub columns: Arc<[LeafColumn]>,
    pub store: Store,
    pub folder: String,
}

/// Writes the data files of one unit, or of one group of a compaction.
pub struct RollingWriter {
    target: WriteTarget,
    /// The start of each file's name. It is random, so that no two attempts write to the same name.
    name: String,
    /// Whether the files form a unit. A unit's Parquet files follow a naming pattern that a sync recognises.
    is_unit: bool,
    partition: PartitionTuple,
    open: Option<OpenFile>,
    /// The uploads of closed files that are still being completed.
    completing: JoinSet<Result<()>>,
    /// The files that have been closed. They are durable once the writer has finished.
    pub files: Vec<DataFile>,
}

enum OpenFile {
    Parquet(Box<ParquetFileWriter>),
    Avro(Box<AvroFileWriter>),
}

impl OpenFile {
    fn into_upload(self) -> ObjectUpload {
        match self {
            Self::Parquet(file) => file.upload,
            Self::Avro(file) => file.upload,
        }
    }
}

impl RollingWriter {
    pub fn new(target: WriteTarget, is_unit: bool) -> Self {
        Self {
            target,
            name: random_id(16),
            is_unit,
            partition: PartitionTuple::new(),
            open: None,
            completing: JoinSet::new(),
            files: Vec::new(),
        }
    }

    pub fn partition(&self) -> &PartitionTuple {
        &self.partition
    }

    /// Closes the open file. The rows that follow belong to `partition`.
    pub async fn start_partition(&mut self, partition: PartitionTuple) -> Result<()> {
        self.close_file(None).await?;
        self.partition = partition;
        Ok(())
    }

    pub async fn append_parquet(&mut self, group: EncodedRowGroup) -> Result<()> {
        let target_size = self.target.context.write.target_file_size;
        match &mut self.open {
            Some(OpenFile::Parquet(file)) if file.has_room_for(&group, target_size) => return file.append(group).await,
            _ => self.close_file(None).await?,
        }
        let WriteTarget { encoder, columns, store, .. } = &self.target;
        let uri = self.next_uri(DataFileFormat::Parquet);
        let mut file = ParquetFileWriter::new(encoder.clone(), columns.clone(), store, uri, target_size)?;
        let appended = file.append(group).await;
        // Store the file even if the append failed, so that `abort` can cancel its upload.
        self.open = Some(OpenFile::Parquet(file.into()));
        appended
    }

    pub async fn append_avro(&mut self, batches: &[RowBatch]) -> Result<()> {
        let target_size = self.target.context.write.target_file_size;
        match &mut self.open {
            Some(OpenFile::Avro(file)) if file.bytes() < target_size => return file.append(batches).await,
            _ => self.close_file(None).await?,
        }
        let WriteTarget { context, columns, store, .. } = &self.target;
        let uri = self.next_uri(DataFileFormat::Avro);
        let mut file = AvroFileWriter::new(context.schema.clone(), columns.clone(), store, uri, target_size)?;
        let appended = file.append(batches).await;
        self.open = Some(OpenFile::Avro(file.into()));
        appended
    }

    /// Closes the last file, and waits for every upload.
    pub async fn finish(&mut self) -> Result<()> {
        self.close_file(None).await?;
        self.wait_for_uploads(0).await
    }

    /// Closes the last file with the unit's `record` in it. Returns the record with the unit's name and file count.
    pub async fn finish_unit(&mut self, record: UnitRecord) -> Result<UnitRecord> {
        let record = UnitRecord { unit: self.name.clone(), files: self.files.len() as u32 + 1, ..record };
        self.close_file(Some(&record)).await?;
        self.finish().await.map(|()| record)
    }

    /// Deletes everything that has been written.
    pub async fn abort(mut self) {
        if let Some(file) = self.open {
            file.into_upload().abort().await;
        }
        // An upload that is stopped half-way could still create its object after the delete.
        while self.completing.join_next().await.is_some() {}
        let uris = self.files.into_iter().map(|file| file.path).collect();
        delete::delete_uncommitted(&self.target.store, uris).await;
    }

    fn next_uri(&self, file_format: DataFileFormat) -> String {
        let position = self.files.len();
        let file_name = if self.is_unit && file_format == DataFileFormat::Parquet {
            format::file_name(&self.name, position as u32)
        } else {
            format!("{}_{position}.{file_format}", self.name)
        };
        format!("{}/{file_name}", self.target.folder)
    }

    async fn close_file(&mut self, record: Option<&UnitRecord>) -> Result<()> {
        self.wait_for_uploads(MAX_COMPLETING_UPLOADS - 1).await?;
        let (file, last_bytes) = match &mut self.open {
            Some(OpenFile::Parquet(file)) => file.finish(&self.name, self.files.len() as u32, record)?,
            Some(OpenFile::Avro(file)) => (file.finish(), Bytes::new()),
            None => return Ok(()),
        };
        self.files.push(DataFile { partition: self.partition.clone(), ..file });
        if let Some(mut upload) = self.open.take().map(OpenFile::into_upload) {
            self.completing.spawn(async move {
                let finished = upload.finish(last_bytes).await.map_err(Error::on_destination);
                if finished.is_err() {
                    upload.abort().await;
                }
                finished
            });
        }
        Ok(())
    }

    async fn wait_for_uploads(&mut self, left: usize) -> Result<()> {
        while self.completing.len() > left {
            self.completing.join_next().await.transpose()?.transpose()?;
        }
        Ok(())
    }
}
