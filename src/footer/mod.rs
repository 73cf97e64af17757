//! Reads an object's Parquet footer, trusting nothing in it.

mod quirks;
mod sieve;
mod thrift;
mod tree;

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};
use parquet::schema::types::SchemaDescPtr;
pub use thrift::page_size;

use crate::error::{Error, Kind, Result};
use crate::model::{Object, locked, text};
use crate::schema::{FileSchema, Quirks};
use crate::store::Store;

pub const MAX_FOOTER_BYTES: u64 = 128 << 20;
/// An object up to this size is fetched in one request when its data is wanted too.
pub const SMALL_OBJECT_BYTES: u64 = 1 << 20;
/// Enough for most footers.
const TAIL_BYTES: u64 = 64 << 10;
/// On average over a row group. A row is decoded whole.
const MAX_VALUES_IN_A_ROW: i64 = 1 << 24;
const MAX_ROW_GROUP_ROWS: i64 = i32::MAX as i64;

pub struct Footer {
    pub metadata: ParquetMetaData,
    pub schema: Arc<FileSchema>,
    /// Equal for files whose schemas are the same to the byte.
    pub schema_id: u128,
    pub quirks: Quirks,
    /// The sum over the row groups: some writers leave the file's own count at 0.
    pub rows: u64,
}

/// Parses footers, and each distinct schema among them once.
#[derive(Default)]
pub struct Footers {
    schemas: Mutex<HashMap<u128, (SchemaDescPtr, Arc<FileSchema>)>>,
    held: Mutex<Held>,
    with_bounds: bool,
}

/// Small objects that were fetched whole for their footers, and that the copy therefore need not fetch again.
#[derive(Default)]
struct Held {
    objects: HashMap<String, (String, Bytes)>,
    bytes: u64,
    limit: u64,
}

impl Footers {
    pub fn holding_up_to(limit: u64) -> Self {
        Self { held: Mutex::new(Held { limit, ..Default::default() }), ..Default::default() }
    }

    /// Keeps the writer's bounds too, for files that are registered unread. A copy measures its own.
    pub fn with_bounds() -> Self {
        Self { with_bounds: true, ..Default::default() }
    }

    pub fn held_bytes(&self) -> u64 {
        locked(&self.held).bytes
    }

    /// Reads the footer of an object that is about to be copied.
    pub async fn inspect(&self, store: &Store, object: &Object) -> Result<Footer> {
        // A file on disk is as cheap to read twice.
        let hold = object.size <= SMALL_OBJECT_BYTES && object.uri.starts_with("s3://") && {
            let mut held = locked(&self.held);
            let fits = held.bytes + object.size <= held.limit;
            held.bytes += if fits { object.size } else { 0 };
            fits
        };
        let (footer, bytes) = self.fetch(store, object, hold).await?;
        if hold {
            locked(&self.held).objects.insert(object.uri.clone(), (object.etag.clone(), bytes));
        }
        Ok(footer)
    }

    /// All of a small object.
    pub async fn whole(&self, store: &Store, object: &Object) -> Result<Bytes> {
        let held = locked(&self.held).objects.remove(&object.uri);
        match held {
            Some((etag, bytes)) if etag == object.etag => Ok(bytes),
            _ => store.read(object, 0..object.size).await,
        }
    }

    /// Also returns the end of the object that was read: all of it, if it is small and `whole` asks for that.
    pub async fn fetch(&self, store: &Store, object: &Object, whole: bool) -> Result<(Footer, Bytes)> {
        let mut tail = match whole && object.size <= SMALL_OBJECT_BYTES {
            true => self.whole(store, object).await?,
            false => store.read(object, object.size.saturating_sub(TAIL_BYTES)..object.size).await?,
        };
        let needed = footer_length(&tail, object.size).map_err(|error| error.about(&object.uri))? + 8;
        if needed > tail.len() {
            tail = store.read(object, object.size - needed as u64..object.size).await?;
        }
        Ok((self.parse(&tail, object)?, tail))
    }

    /// `tail` is the end of the object, with all of the footer in it.
    pub fn parse(&self, tail: &[u8], object: &Object) -> Result<Footer> {
        contained(|| self.parse_tail(tail, object.size)).map_err(|error| error.about(&object.uri))
    }

    fn parse_tail(&self, tail: &[u8], size: u64) -> Result<Footer> {
        let length = footer_length(tail, size)?;
        let start =
            tail.len().checked_sub(length + 8).ok_or_else(|| corrupt("its footer changed between two reads"))?;
        let (thrift, schema) = sieve::sieve(&tail[start..start + length], self.with_bounds)?;
        let schema_id = xxhash_rust::xxh3::xxh3_128(&thrift[schema]);
        let known = locked(&self.schemas).get(&schema_id).cloned();
        let options =
            known.as_ref().map(|(descriptor, _)| ParquetMetaDataOptions::new().with_schema(descriptor.clone()));
        let metadata =
            ParquetMetaDataReader::decode_metadata_with_options(&thrift, options.as_ref()).map_err(corrupt)?;
        let schema = match known {
            Some((_, schema)) => schema,
            None => {
                let descriptor = metadata.file_metadata().schema_descr_ptr();
                let schema = Arc::new(tree::file_schema(&descriptor)?);
                locked(&self.schemas).insert(schema_id, (descriptor, schema.clone()));
                schema
            }
        };
        let rows = check_row_groups(&metadata, size - length as u64 - 8)?;
        Ok(Footer { quirks: quirks::of(&metadata), metadata, schema, schema_id, rows })
    }
}

impl Footer {
    pub fn key_value(&self, key: &str) -> Option<&str> {
        quirks::key_value(&self.metadata, key)
    }

    /// The leaves that may hold a null, by their statistics.
    pub fn leaves_with_nulls(&self) -> impl Iterator<Item = u32> {
        let none = |leaf: usize| {
            self.metadata.row_groups().iter().map(|group| group.column(leaf)).all(|chunk| {
                chunk.column_descr().max_def_level() == 0
                    || chunk.statistics().and_then(|s| s.null_count_opt()) == Some(0)
            })
        };
        (0..self.schema.physical.len()).filter(move |&leaf| !none(leaf)).map(|leaf| leaf as u32)
    }
}

pub fn corrupt(cause: impl std::fmt::Display) -> Error {
    Error::new(Kind::Corrupt, format!("the object is damaged: {cause}"))
}

fn footer_length(tail: &[u8], size: u64) -> Result<usize> {
    let whole = tail.len() as u64 == size;
    let length = match tail {
        [.., a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([*a, *b, *c, *d])),
        [.., b'P', b'A', b'R', b'E'] => {
            return Err(Error::new(Kind::Encrypted, "the object uses Parquet's own encryption"));
        }
        [b'P', b'A', b'R', b'1', ..] if whole => return Err(corrupt("it is cut short, and has no footer")),
        _ => {
            let format = match tail {
                [.., b'O', b'R', b'C', _] => "it is ORC",
                [b'O', b'b', b'j', 1, ..] if whole => "it is Avro",
                [0x1f, 0x8b, ..] if whole => "it is gzip",
                _ if whole => "it has no Parquet footer",
                _ => "it has no Parquet footer, or is cut short",
            };
            return Err(Error::new(Kind::NotParquet, format!("the object is not Parquet: {format}")));
        }
    };
    if length + 12 > size {
        return Err(corrupt("its footer claims to be longer than the object"));
    }
    if length > MAX_FOOTER_BYTES {
        let message =
            format!("the footer is {}, and the limit is {}", text::size(length), text::size(MAX_FOOTER_BYTES));
        return Err(Error::new(Kind::Unsupported, message));
    }
    Ok(length as usize)
}

/// Where a column chunk lies. Some writers give a dictionary offset of 0 for none.
pub fn chunk_range(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let dictionary = chunk.dictionary_page_offset().filter(|&offset| offset > 0 && offset < chunk.data_page_offset());
    let start = dictionary.unwrap_or(chunk.data_page_offset()) as u64;
    start..start.saturating_add(chunk.compressed_size() as u64)
}

/// Returns the number of rows.
fn check_row_groups(metadata: &ParquetMetaData, data_end: u64) -> Result<u64> {
    let mut rows = 0;
    for group in metadata.row_groups().iter().filter(|group| group.num_rows() != 0) {
        if !(0..=MAX_ROW_GROUP_ROWS).contains(&group.num_rows()) || group.columns().is_empty() {
            return Err(corrupt(format!("a row group claims {} rows", group.num_rows())));
        }
        for chunk in group.columns() {
            let (range, column) = (chunk_range(chunk), chunk.column_path());
            let flat = chunk.column_descr().max_rep_level() == 0;
            if chunk.crypto_metadata().is_some() {
                return Err(Error::new(Kind::Encrypted, format!("column {column} uses Parquet's own encryption")));
            } else if chunk.compression() == Compression::LZO {
                return Err(Error::new(
                    Kind::Unsupported,
                    "the object is compressed with LZO, which hiberg cannot read",
                ));
            } else if chunk.file_path().is_some_and(|path| !path.is_empty()) {
                return Err(Error::new(Kind::Unsupported, "the object is a summary whose data lies in other files"));
            } else if range.start < 4 || range.end > data_end || range.is_empty() || chunk.uncompressed_size() < 0 {
                return Err(corrupt(format!("column {column} lies outside the object")));
            } else if chunk.num_values() / group.num_rows() > MAX_VALUES_IN_A_ROW {
                let limit = text::count(MAX_VALUES_IN_A_ROW as u64);
                return Err(Error::new(
                    Kind::Unsupported,
                    format!("column {column} has more than {limit} values in a row"),
                ));
            } else if flat && chunk.num_values() < group.num_rows() {
                return Err(corrupt(format!("column {column} has fewer values than its row group has rows")));
            }
        }
        rows += group.num_rows() as u64;
    }
    if ![0, rows as i64].contains(&metadata.file_metadata().num_rows()) {
        return Err(corrupt("its row groups do not add up to its count of rows"));
    }
    Ok(rows)
}

thread_local! {
    static CONTAINING: Cell<bool> = const { Cell::new(false) };
}

/// Runs a decoder on bytes that may be damaged, and turns its panic into that object's error.
pub fn contained<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = CONTAINING.replace(true);
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode));
    CONTAINING.set(outer);
    outcome.unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(corrupt(cause.unwrap_or("it cannot be decoded")))
    })
}

/// Whether a panic on this thread will be reported as an object's error, so that a panic hook should keep quiet.
pub fn is_containing_panics() -> bool {
    CONTAINING.get()
}
