//! File formats: what a file contains, and its rows as Arrow arrays. Each format is decoded here and nowhere else.
//!
//! A [`FileFormat`] inspects a file for planning, which gives a [`FileInfo`], and opens it as a [`FileReader`], which
//! gives [`StoredBatch`]es. A format only decodes: the arrays hold the values as the file stores them, and
//! `copy::convert` applies the type rules. A format needs neither a footer nor a row count. [`SourceDecoders`] has the
//! `FileFormat` for each [`SourceFormat`] of a source.
//!
//! [`parquet`] also exposes its row groups and pages, so that a copy can reuse compressed pages without encoding them
//! again. That path and [`FileReader`] share one decoder, and so the same guards against damaged files.

pub mod avro;
mod codec;
mod orc;
pub mod parquet;
mod signature;
mod stored_array;
#[cfg(test)]
mod tests;
pub mod text;
pub mod varint;

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use async_trait::async_trait;
pub use avro::AvroFormat;
pub use parquet::ParquetFormat;
pub use signature::{is_read_alike, read_signature};
pub use text::{ReadLoss, TextRows};

use crate::error::{Error, ErrorKind, Result};
pub use crate::model::damage::{catch_decoder_panic, corrupt, is_catching_decoder_panic};
use crate::model::{ObjectMeta, TextLossCounts, locked};
use crate::schema::{FileReadOptions, FileSchema, SourceField, SourceFormat};
use crate::store::Store;

/// The assumed memory use of one decoded value: a string view, or a value with its levels.
pub const VALUE_BYTES: u64 = 16;
/// The first request for a file of which only the header and a few rows may be read.
const SAMPLE_REQUEST_BYTES: u64 = 128 << 10;

/// A format of data files.
#[async_trait]
pub trait FileFormat: Send + Sync {
    /// Finds the file's schema and size, and reads as little of the file as the format allows.
    async fn inspect(&self, store: &Store, object: &ObjectMeta) -> Result<FileInfo>;

    /// Opens the file to read its rows.
    async fn read(&self, store: &Store, object: &ObjectMeta, buffering: &Buffering) -> Result<Box<dyn FileReader>>;
}

/// What is needed to map a file's columns to a table's.
#[derive(Clone, Default)]
pub struct FileLayout {
    /// Equal for files with the same schema.
    pub schema_id: u128,
    pub schema: Arc<FileSchema>,
    pub read_options: FileReadOptions,
}

impl FileLayout {
    fn new(schema: FileSchema, read_options: FileReadOptions) -> Result<Self> {
        let schema_id = xxhash_rust::xxh3::xxh3_128(&serde_json::to_vec(&schema)?);
        Ok(Self { schema_id, schema: schema.into(), read_options })
    }
}

/// A file's metadata, for planning.
#[derive(Default)]
pub struct FileInfo {
    pub layout: FileLayout,
    /// The leaf columns that may contain a null.
    pub leaves_with_nulls: Vec<u32>,
    /// The number of rows. The read options say whether it is an estimate, which is never 0.
    pub rows: u64,
    /// An estimate of the bytes that the rows take as Parquet.
    pub output_bytes: u64,
    /// For each leaf column, a list of the lower and upper bounds of its row groups. Each is the bytes that are stored.
    pub bounds: Vec<Vec<Vec<u8>>>,
    /// What the first lines of a text file lose.
    pub sampled: TextLossCounts,
}

impl FileInfo {
    /// For a file with no statistics that hiberg uses.
    fn without_statistics(layout: FileLayout, rows: u64, output_bytes: u64) -> Self {
        let leaves_with_nulls = (0..layout.schema.physical.len() as u32).collect();
        Self { layout, leaves_with_nulls, rows, output_bytes, ..Default::default() }
    }
}

/// How a reader gets at a file's bytes.
#[derive(Clone)]
pub enum Buffering {
    /// It requests only the bytes that it decodes. This suits reading a few rows.
    OnDemand,
    /// It downloads up to `memory_bytes` at once. The rest of a Parquet file goes to a file in `spill_folder`, and that
    /// of another format is fetched while it is decoded.
    Download { memory_bytes: u64, spill_folder: PathBuf },
}

impl Buffering {
    /// A small object takes one request, and never reaches the disk.
    pub fn whole_if_small(object: &ObjectMeta) -> Self {
        if object.size <= parquet::SMALL_OBJECT_BYTES {
            Self::Download { memory_bytes: object.size, spill_folder: PathBuf::new() }
        } else {
            Self::OnDemand
        }
    }

    fn first_request_bytes(&self) -> u64 {
        match self {
            Self::OnDemand => SAMPLE_REQUEST_BYTES,
            Self::Download { memory_bytes, .. } => *memory_bytes,
        }
    }
}

/// An open file. Its chunks block on I/O, so they must be read on a thread that may block.
pub trait FileReader: Send {
    fn layout(&self) -> FileLayout;

    /// The number of rows, if the format records it.
    fn rows(&self) -> Option<u64>;

    /// Every row of the file, in order. The iterator does the work that must be sequential, such as decompressing a
    /// stream, and each chunk can then be decoded on any thread.
    fn chunks(self: Box<Self>, request: BatchRequest) -> Result<FileChunks>;

    /// Every row of the file, in order, decoded on the calling thread.
    fn batches(self: Box<Self>, request: BatchRequest) -> Result<Batches> {
        let mut chunks = self.chunks(request)?;
        let mut next = move || chunks.next().map(|chunk| chunk?()).transpose();
        Ok(Box::new(std::iter::from_fn(move || catch_decoder_panic(&mut next).transpose())))
    }
}

/// Some rows of a file. Calling it finishes decoding them. On damaged input it may panic, and so may [`FileChunks`].
pub type FileChunk = Box<dyn FnOnce() -> Result<StoredBatch> + Send>;
/// The result of [`FileReader::chunks`].
pub type FileChunks = Box<dyn Iterator<Item = Result<FileChunk>> + Send>;
/// The result of [`FileReader::batches`].
pub type Batches = Box<dyn Iterator<Item = Result<StoredBatch>>>;

/// Which columns to read, and how large a batch may be.
#[derive(Clone)]
pub struct BatchRequest {
    /// Positions among the file's top-level fields.
    pub columns: Vec<usize>,
    /// A format that is read in blocks or lines may give more.
    pub max_rows: u64,
    /// About how much memory one batch may take.
    pub max_bytes: u64,
    /// How many columns the caller adds to each batch. They count towards `max_bytes`.
    pub added_columns: u64,
    /// Threads on which columns may be decoded in parallel.
    pub threads: Option<Arc<rayon::ThreadPool>>,
}

impl BatchRequest {
    /// The rows in a batch of a file that has `leaves` columns of short values.
    fn rows_for(&self, leaves: usize) -> u64 {
        (self.max_bytes / (VALUE_BYTES * (leaves as u64 + self.added_columns).max(1))).min(self.max_rows).max(1)
    }
}

/// Some rows of a file, with an array for each requested column.
///
/// A leaf has the Arrow type of its [`PhysicalType`](crate::schema::PhysicalType), and a map is a list of structs.
/// Outside Parquet, a decimal or a count of nanoseconds may also be a `Decimal128`.
pub struct StoredBatch {
    pub rows: usize,
    pub columns: Vec<ArrayRef>,
    /// For a text file: the rows' lines, and what parsing them lost.
    pub text: Option<TextRows>,
}

/// The decoders for the formats of one source. Each is built once, since that may compile a regular expression.
pub struct SourceDecoders {
    columns: Vec<SourceField>,
    parquet: ParquetFormat,
    built: Mutex<HashMap<SourceFormat, Arc<dyn FileFormat>>>,
}

impl SourceDecoders {
    /// `columns` are those that the source's files are declared to hold.
    pub fn new(columns: &[SourceField], parquet: ParquetFormat) -> Self {
        Self { columns: columns.to_vec(), parquet, built: Mutex::default() }
    }

    pub fn get(&self, format: &SourceFormat) -> Result<Arc<dyn FileFormat>> {
        let mut built = locked(&self.built);
        if let Some(known) = built.get(format) {
            return Ok(known.clone());
        }
        let decoder: Arc<dyn FileFormat> = match format {
            SourceFormat::Parquet => Arc::new(self.parquet.clone()),
            SourceFormat::Orc { by_position } => Arc::new(orc::OrcFormat::new(&self.columns, *by_position)),
            SourceFormat::Avro { table_schema } => Arc::new(AvroFormat::for_table(table_schema.as_deref())?),
            SourceFormat::Text(options) => Arc::new(text::TextFormat::new(options, &self.columns)?),
        };
        built.insert(format.clone(), decoder.clone());
        Ok(decoder)
    }
}

/// Runs a decoder that may block or panic on the object's bytes, and names the object in its error.
async fn decode_blocking<T: Send + 'static>(
    object: &ObjectMeta,
    decode: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let decoded = tokio::task::spawn_blocking(|| catch_decoder_panic(decode)).await?;
    decoded.map_err(|error| if error.message.contains(&object.uri) { error } else { error.context(&object.uri) })
}

/// The error of a stream that is being decoded: that of a failed request, or else damage.
fn stream_error(cause: std::io::Error) -> Error {
    match cause.downcast::<Error>() {
        Ok(error) => error,
        Err(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => corrupt("it is cut short"),
        Err(cause) => corrupt(cause),
    }
}

/// The error for valid input that hiberg cannot read, or that exceeds one of its limits.
fn unsupported(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, cause)
}

/// Joins neighbouring byte ranges, so that each result is worth one request.
pub fn merge_ranges(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    const REQUEST_BYTES: u64 = 16 << 20;
    const GAP_BYTES: u64 = 256 << 10;
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, run| {
        let joins = next.start < run.end || next.start <= run.end + GAP_BYTES && next.end - run.start <= REQUEST_BYTES;
        run.end = if joins { run.end.max(next.end) } else { run.end };
        joins
    });
    ranges
}
