//! Reads Avro container files, both a source's and a table's own.
//!
//! [`AvroFormat`] opens a file. The `container` module splits it into blocks, `schema` reads its schema as an
//! [`AvroType`], and arrow-avro decodes the records of some blocks at a time.

mod container;
mod schema;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_avro::reader::ReaderBuilder;
use arrow_avro::schema::AvroSchema;
use async_trait::async_trait;

use self::container::{AvroBlock, ContainerReader};
pub use self::schema::AvroType;
use super::stored_array::{physical_types, stored_array};
use super::{
    BatchRequest, Buffering, FileChunk, FileChunks, FileFormat, FileInfo, FileLayout, FileReader, StoredBatch, corrupt,
    decode_blocking, unsupported,
};
use crate::error::Result;
use crate::model::ObjectMeta;
use crate::schema::{FileKind, FileReadOptions, FileSchema};
use crate::store::{ObjectStream, Store};

/// Planning reads blocks until it has this many bytes of them.
const SAMPLE_BYTES: u64 = 32 << 10;
/// Blocks are decoded together until their stored bytes reach this share of a batch's memory.
const ASSUMED_EXPANSION: u64 = 16;

/// The Avro format. A file's header contains its schema, but the file does not record a total row count.
#[derive(Default)]
pub struct AvroFormat {
    table_schema: Option<Arc<AvroType>>,
}

impl AvroFormat {
    /// `table_schema` is the table's `avro.schema.literal`.
    pub fn for_table(table_schema: Option<&str>) -> Result<Self> {
        Ok(Self { table_schema: table_schema.map(AvroType::parse).transpose()?.map(Arc::new) })
    }
}

#[async_trait]
impl FileFormat for AvroFormat {
    async fn inspect(&self, store: &Store, object: &ObjectMeta) -> Result<FileInfo> {
        let stream = store.stream(object, Buffering::OnDemand.first_request_bytes()).await?;
        let (table_schema, size, consumed) = (self.table_schema.clone(), object.size, stream.consumed());
        decode_blocking(object, move || {
            let mut file = AvroFileReader::open(stream, table_schema.as_deref())?;
            let header_bytes = consumed.load(Relaxed);
            let blocks = file.next_blocks(u64::MAX, SAMPLE_BYTES)?;
            let mut records = Vec::new();
            blocks.iter().try_for_each(|block| block.decompress(&file.decoder.codec, &mut records))?;
            let scale = (size - header_bytes) as f64 / (consumed.load(Relaxed) - header_bytes).max(1) as f64;
            let rows = file.decoder.count_rows(&blocks, &records)?;
            let mut layout = file.decoder.layout.clone();
            layout.read_options.rows_are_estimated = consumed.load(Relaxed) < size;
            let output_bytes = super::text::compressed_size(&records)? as f64 * scale;
            Ok(FileInfo::without_statistics(layout, (rows as f64 * scale).round() as u64, output_bytes as u64))
        })
        .await
    }

    async fn read(&self, store: &Store, object: &ObjectMeta, buffering: &Buffering) -> Result<Box<dyn FileReader>> {
        let stream = store.stream(object, buffering.first_request_bytes()).await?;
        let table_schema = self.table_schema.clone();
        Ok(Box::new(decode_blocking(object, move || AvroFileReader::open(stream, table_schema.as_deref())).await?))
    }
}

struct AvroFileReader {
    container: ContainerReader<ObjectStream>,
    decoder: Arc<BlockDecoder>,
}

struct BlockDecoder {
    layout: FileLayout,
    codec: String,
    writer_schema: String,
    /// Set if the table's schema adds fields with defaults.
    reader_schema: Option<String>,
}

impl AvroFileReader {
    fn open(stream: ObjectStream, table_schema: Option<&AvroType>) -> Result<Self> {
        let container = ContainerReader::open(stream)?;
        let mut schema =
            AvroType::parse(container.metadata("avro.schema").ok_or_else(|| corrupt("it has no schema"))?)?;
        if schema.takes_no_bytes() {
            return Err(unsupported("its records hold nothing"));
        }
        let has_added = table_schema.is_some_and(|table| schema.resolve(table));
        let is_julian = super::parquet::is_julian_spark(|key| container.metadata(key))
            || container.metadata("writer.proleptic") == Some("false");
        let read_options = FileReadOptions {
            kind: FileKind::Avro,
            julian_dates: is_julian,
            julian_timestamps: is_julian,
            ..Default::default()
        };
        let fields = schema.source_fields();
        let decoder = BlockDecoder {
            layout: FileLayout::new(FileSchema { physical: physical_types(&fields), fields }, read_options)?,
            codec: container.metadata("avro.codec").unwrap_or("null").into(),
            writer_schema: schema.decoding_schema(false),
            reader_schema: has_added.then(|| schema.decoding_schema(true)),
        };
        Ok(Self { container, decoder: decoder.into() })
    }

    /// Reads blocks until they have some rows and reach one of the limits, or the file ends.
    fn next_blocks(&mut self, max_rows: u64, max_bytes: u64) -> Result<Vec<AvroBlock>> {
        let (mut blocks, mut rows, mut bytes) = (Vec::new(), 0u64, 0);
        while rows == 0 || rows < max_rows && bytes < max_bytes {
            let Some(block) = self.container.next_block()? else { break };
            rows = rows.saturating_add(block.rows);
            bytes += block.bytes.len() as u64;
            blocks.push(block);
        }
        Ok(blocks)
    }
}

impl FileReader for AvroFileReader {
    fn layout(&self) -> FileLayout {
        self.decoder.layout.clone()
    }

    fn rows(&self) -> Option<u64> {
        None
    }

    fn chunks(mut self: Box<Self>, request: BatchRequest) -> Result<FileChunks> {
        let max_rows = request.rows_for(self.decoder.layout.schema.physical.len());
        let mut next = move || {
            let blocks = self.next_blocks(max_rows, request.max_bytes / ASSUMED_EXPANSION)?;
            let (decoder, columns) = (self.decoder.clone(), request.columns.clone());
            Ok((!blocks.is_empty()).then(|| Box::new(move || decoder.decode(&blocks, &columns)) as FileChunk))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}

impl BlockDecoder {
    fn count_rows(&self, blocks: &[AvroBlock], records: &[u8]) -> Result<usize> {
        let rows = blocks.iter().map(|block| block.rows).fold(0, u64::saturating_add);
        // Every record takes at least one byte.
        if rows > records.len() as u64 || rows == 0 && !records.is_empty() {
            Err(wrong_count())
        } else {
            Ok(rows as usize)
        }
    }

    fn decode(&self, blocks: &[AvroBlock], columns: &[usize]) -> Result<StoredBatch> {
        let mut records = Vec::new();
        blocks.iter().try_for_each(|block| block.decompress(&self.codec, &mut records))?;
        let rows = self.count_rows(blocks, &records)?;
        let mut builder = ReaderBuilder::new().with_batch_size(rows.max(1));
        if let Some(schema) = &self.reader_schema {
            builder = builder.with_reader_schema(AvroSchema::new(schema.clone()));
        }
        let mut reader = builder.build(container::plain_container(&self.writer_schema, &records)).map_err(corrupt)?;
        let batch = reader.next().transpose().map_err(corrupt)?;
        let batch = batch.unwrap_or_else(|| arrow::array::RecordBatch::new_empty(reader.schema()));
        if batch.num_rows() != rows || reader.next().is_some() {
            return Err(wrong_count());
        }
        let fields = &self.layout.schema.fields;
        let column =
            |&position: &usize| stored_array(batch.column(position), &fields[position], &|values, _| Ok(values));
        Ok(StoredBatch { rows, columns: columns.iter().map(column).collect::<Result<_>>()?, text: None })
    }
}

fn wrong_count() -> crate::error::Error {
    corrupt("a block does not hold the number of records that it claims")
}
