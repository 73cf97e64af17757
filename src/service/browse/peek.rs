//! A Parquet file's footer and its first rows, fetching only the pages that hold them.

use std::io::{BufReader, Read};
use std::sync::Arc;

use arrow::array::{ArrayRef, make_array};
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{ChunkReader, Length};
use tokio::runtime::Handle;

use crate::error::Result;
use crate::footer::{Footer, Footers, contained, corrupt};
use crate::model::Object;
use crate::store::Store;

const ROWS: usize = 50;
/// Each column costs a few requests.
const COLUMNS: usize = 40;
const VALUE_CHARACTERS: usize = 500;

pub struct Peek {
    /// `None` for an Avro file.
    pub footer: Option<Footer>,
    pub columns: Vec<String>,
    /// The values of the first rows in the first columns, as stored. A footer can be sound where the pages are not.
    pub rows: Result<Vec<Vec<String>>>,
}

impl Peek {
    pub async fn read(store: Store, object: Object) -> Result<Self> {
        if object.etag.is_empty() && object.uri.ends_with(".avro") {
            let (columns, rows) = super::peek_avro::first_rows(store, object, ROWS).await?;
            return Ok(Self { footer: None, columns, rows: Ok(rows) });
        }
        let (footer, _) = Footers::default().fetch(&store, &object, false).await?;
        let (metadata, uri) = (footer.metadata.clone(), object.uri.clone());
        let file = Remote { store, object, runtime: Handle::current(), position: 0 };
        let rows = tokio::task::spawn_blocking(|| contained(|| first_rows(file, metadata))).await?;
        let columns = footer.schema.fields.iter().map(|field| field.name.clone()).collect();
        Ok(Self { footer: Some(footer), columns, rows: rows.map_err(|error| error.about(uri)) })
    }
}

fn first_rows(file: Remote, metadata: ParquetMetaData) -> Result<Vec<Vec<String>>> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let metadata = ArrowReaderMetadata::try_new(Arc::new(metadata), options).map_err(corrupt)?;
    let columns = ProjectionMask::roots(metadata.parquet_schema(), 0..metadata.schema().fields().len().min(COLUMNS));
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
    let mut reader = builder.with_projection(columns).with_batch_size(ROWS).build().map_err(corrupt)?;
    let Some(batch) = reader.next().transpose().map_err(corrupt)? else { return Ok(Vec::new()) };
    let (mut rows, style) = (vec![Vec::new(); batch.num_rows()], FormatOptions::new().with_null("null"));
    for column in batch.columns() {
        let column = in_utc(column)?;
        let formatter = ArrayFormatter::try_new(&column, &style)?;
        for (position, row) in rows.iter_mut().enumerate() {
            row.push(formatter.value(position).to_string().chars().take(VALUE_CHARACTERS).collect());
        }
    }
    Ok(rows)
}

/// Spells the zone of every instant as an offset, since Arrow is built without the names of zones.
fn in_utc(array: &ArrayRef) -> Result<ArrayRef> {
    fn respelled(of: &DataType) -> DataType {
        let field = |field: &arrow::datatypes::FieldRef| {
            Arc::new((**field).clone().with_data_type(respelled(field.data_type())))
        };
        match of {
            DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some("+00:00".into())),
            DataType::Struct(fields) => DataType::Struct(fields.iter().map(field).collect()),
            DataType::List(element) => DataType::List(field(element)),
            DataType::Map(entries, sorted) => DataType::Map(field(entries), *sorted),
            other => other.clone(),
        }
    }
    let data = array.to_data();
    let children = data.child_data().iter().map(|child| Ok(in_utc(&make_array(child.clone()))?.to_data()));
    let (children, of) = (children.collect::<Result<_>>()?, respelled(data.data_type()));
    Ok(make_array(data.into_builder().data_type(of).child_data(children).build()?))
}

/// An object as a file, for a thread that may block.
#[derive(Clone)]
struct Remote {
    store: Store,
    object: Object,
    runtime: Handle,
    position: u64,
}

impl Length for Remote {
    fn len(&self) -> u64 {
        self.object.size
    }
}

impl ChunkReader for Remote {
    type T = BufReader<Self>;

    fn get_read(&self, position: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(Self { position, ..self.clone() }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let read = self.store.read(&self.object, start..start + length as u64);
        self.runtime.block_on(read).map_err(|error| ParquetError::External(error.into()))
    }
}

impl Read for Remote {
    fn read(&mut self, into: &mut [u8]) -> std::io::Result<usize> {
        let length = (into.len() as u64).min(self.object.size.saturating_sub(self.position)) as usize;
        into[..length].copy_from_slice(&self.get_bytes(self.position, length)?);
        self.position += length as u64;
        Ok(length)
    }
}
