//! Reads text files as Athena does, and finds every value that this loses or alters.
//!
//! [`TextFormat`] opens a file. A `ChunkReader` decompresses it and cuts it into chunks of whole lines, which can then
//! be parsed on any thread. Each SerDe is a `LineParser` that pushes a chunk's values to one `FieldBuilder` for each
//! column, by the rules in `values`. The rows are those that queries show, and a [`ReadLoss`] records each difference
//! from what was written. The policies decide about those later.

mod builder;
mod csv;
mod dates;
mod infer;
mod json_rows;
mod json_tokens;
mod lazy_simple;
mod lines;
mod numbers;
mod open_csv;
mod regex;
mod search;
mod values;

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use bytes::Bytes;

use self::builder::{FieldBuilder, ParseState};
use self::dates::TimestampFormat;
pub use self::infer::infer_columns;
use self::json_rows::{JsonDialect, JsonParser};
use self::lines::{ChunkReader, RecordFraming, TextChunk};
use self::values::{ValueDialect, ValueRules};
use super::codec::StreamCodec;
pub use super::codec::without_codec_suffix;
use super::stored_array::physical_types;
use super::{
    BatchRequest, Buffering, FileChunk, FileChunks, FileFormat, FileInfo, FileLayout, FileReader, StoredBatch,
    decode_blocking, stream_error, unsupported,
};
use crate::error::{Error, Result};
use crate::model::{ObjectMeta, OffendingValue, TextLoss, TextLossCounts, ValueOccurrences};
use crate::schema::{
    FileKind, FileNote, FileReadOptions, FileSchema, SourceField, SourcePrimitive, SourceType, TextOptions, TextSerde,
    TimeUnit,
};
use crate::store::Store;

/// A chunk and the arrays that it becomes fit in a core's cache.
const CHUNK_BYTES: usize = 512 << 10;
/// Planning parses this much of each object.
const SAMPLE_BYTES: usize = 64 << 10;
const SAMPLE_ROWS: u64 = 2048;
/// A sample reports this many kinds of loss, and this many values of each.
const SAMPLED_LOSSES: usize = 20;
const SAMPLED_VALUES: usize = 5;

/// The lines of some rows of a text file, and what parsing them lost.
#[derive(Clone, Default)]
pub struct TextRows {
    /// The line of each row, from 1.
    pub lines: Vec<u64>,
    /// In order of row.
    pub losses: Vec<ReadLoss>,
    has_several_in_line: bool,
}

/// A value, a field or a line that did not reach its row as it was written.
#[derive(Clone)]
pub struct ReadLoss {
    pub row: usize,
    /// The position of the top-level column that the loss is in, if there is one.
    pub column: Option<usize>,
    pub loss: TextLoss,
    pub value: Bytes,
    /// The whole text of that column, or else the same as `value`.
    pub original: Bytes,
    /// Whether `original` was written as JSON.
    pub is_json: bool,
}

impl ReadLoss {
    /// The value for a report. Bytes that are not UTF-8 are shown as escapes.
    pub fn shown_value(&self) -> String {
        let start = &self.value[..self.value.len().min(1024)];
        OffendingValue::cut(
            start.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect(),
        )
    }
}

impl TextRows {
    pub fn one_row(&self, row: usize) -> Self {
        let losses = self.losses.iter().filter(|lost| lost.row == row).map(|lost| ReadLoss { row: 0, ..lost.clone() });
        Self { lines: vec![self.lines[row]], losses: losses.collect(), has_several_in_line: false }
    }

    pub fn count_losses(&self, uri: &Arc<str>, counts: &mut TextLossCounts) {
        for lost in &self.losses {
            counts.count(
                &lost.loss,
                lost.shown_value(),
                ValueOccurrences { count: 1, uri: uri.clone(), row: self.lines[lost.row] },
            );
        }
    }

    pub fn memory_bytes(&self) -> usize {
        let of_loss = |lost: &ReadLoss| size_of::<ReadLoss>() + lost.loss.path.len() + 2 * lost.value.len();
        size_of_val(&self.lines[..]) + self.losses.iter().map(of_loss).sum::<usize>()
    }
}

/// One SerDe's way from lines to rows.
trait LineParser: Send + Sync {
    /// Begins a row in `state` for each record of `chunk`, and pushes one value to each of the `columns`.
    fn parse(&self, chunk: &TextChunk, columns: &mut [FieldBuilder], state: &mut ParseState) -> Result<()>;
}

/// A text format with the columns that its files are declared to hold.
#[derive(Clone)]
pub struct TextFormat(Arc<TextSettings>);

struct TextSettings {
    options: TextOptions,
    rules: Arc<ValueRules>,
    columns: Vec<SourceField>,
    /// `None` for CSV, where each file's header decides.
    decoder: Option<Arc<ChunkDecoder>>,
}

struct ChunkDecoder {
    parser: Box<dyn LineParser>,
    rules: Arc<ValueRules>,
    columns: Vec<SourceField>,
    layout: FileLayout,
}

impl TextFormat {
    pub fn new(options: &TextOptions, columns: &[SourceField]) -> Result<Self> {
        let json = |dialect, options| Some(Box::new(JsonParser::new(dialect, options, columns)) as Box<dyn LineParser>);
        let (dialect, parser) = match &options.serde {
            TextSerde::OpenXJson(openx) => (ValueDialect::OpenX, json(JsonDialect::OpenX, Some(openx))),
            TextSerde::HiveJson => (ValueDialect::HiveJson, json(JsonDialect::Hive, None)),
            TextSerde::CloudTrail => (ValueDialect::HiveJson, json(JsonDialect::CloudTrail, None)),
            TextSerde::JsonLines => (ValueDialect::Exact, json(JsonDialect::Lines, None)),
            TextSerde::Csv { .. } => (ValueDialect::Exact, None),
            TextSerde::OpenCsv(open_csv) => (ValueDialect::OpenCsv, Some(Box::new(*open_csv) as _)),
            TextSerde::Regex { pattern, ignores_case } => {
                (ValueDialect::Regex, Some(Box::new(regex::RegexParser::new(pattern, *ignores_case)?) as _))
            }
            TextSerde::LazySimple(lazy) => {
                if let Some(column) =
                    columns.iter().find(|column| lazy_simple::levels_of(column) >= lazy.delimiters.len())
                {
                    return Err(unsupported(format!(
                        "its column {} is nested deeper than its SerDe has delimiters",
                        column.name
                    ))
                    .hint("Set hive.serialization.extend.nesting.levels=true, if the files were written with it."));
                }
                (ValueDialect::LazySimple, Some(Box::new(lazy.clone()) as _))
            }
        };
        let timestamp_formats =
            options.timestamp_formats.iter().map(|format| TimestampFormat::parse(format)).collect::<Result<_, _>>();
        let timestamp_formats = timestamp_formats.map_err(|cause| {
            unsupported(format!("its timestamp.formats cannot be followed: {cause}"))
                .hint("Declare such columns as strings.")
        })?;
        let rules = Arc::new(ValueRules { dialect, timestamp_formats });
        let decoder = parser.map(|parser| ChunkDecoder::new(parser, &rules, columns.to_vec())).transpose()?;
        Ok(Self(Arc::new(TextSettings { options: options.clone(), rules, columns: columns.to_vec(), decoder })))
    }

    async fn open(&self, store: &Store, object: &ObjectMeta, buffering: &Buffering) -> Result<TextFileReader> {
        let stream = store.stream(object, buffering.first_request_bytes()).await?;
        let (format, uri) = (self.clone(), object.uri.clone());
        decode_blocking(object, move || {
            let (codec, stored_bytes) = (StreamCodec::of_object(&uri, stream.buffered())?, stream.consumed());
            let is_binary = |start: &[u8]| {
                start.starts_with(b"PAR1\x15") || start.starts_with(b"Obj\x01") || start.starts_with(b"SEQ\x06")
            };
            if is_binary(stream.buffered()) || stream.buffered().starts_with(b"ORC") && stream.buffered().contains(&0) {
                return Err(unsupported("the object is not text, but Parquet, ORC, Avro or a SequenceFile"));
            }
            let text: Box<dyn Read + Send> = match codec {
                Some(codec) => codec.decoder(stream).map_err(stream_error)?,
                None => Box::new(stream),
            };
            let (reader, decoder) = format.skip_header(text)?;
            let unnamed = codec.filter(|&codec| {
                Some(codec) != StreamCodec::of_name(&uri) && format.0.rules.dialect != ValueDialect::Exact
            });
            let note = unnamed.map(|codec| FileNote::CodecWithoutSuffix(codec.name().into()));
            Ok(TextFileReader { reader, decoder, codec, note, stored_bytes })
        })
        .await
    }

    /// Reads up to the first record.
    fn skip_header(&self, mut text: Box<dyn Read + Send>) -> Result<(ChunkReader, Arc<ChunkDecoder>)> {
        let TextSettings { options, rules, columns, decoder } = &*self.0;
        if rules.dialect == ValueDialect::Exact {
            // Only a byte order mark for UTF-16 makes it decode anything.
            text = Box::new(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).build(text));
        }
        let mut reader = ChunkReader::new(text);
        if matches!(
            reader.peek(4)?,
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..]
        ) && !self.has_binary_delimiter()
        {
            return Err(unsupported("the object is encoded in UTF-16, and it must be UTF-8"));
        }
        reader.skip_bom()?;
        for _ in 0..options.header_lines {
            if reader.next_chunk(0, 1)?.is_none() {
                break;
            }
        }
        reader.footer_lines = options.footer_lines;
        if matches!(options.serde, TextSerde::OpenXJson(_) | TextSerde::HiveJson | TextSerde::JsonLines) {
            reader.framing = RecordFraming::JsonObjects;
        }
        let decoder = match (decoder, &options.serde) {
            (Some(decoder), _) => decoder.clone(),
            (None, &TextSerde::Csv { delimiter, has_header }) => {
                let (parser, columns) = csv::CsvParser::open(&mut reader, (delimiter, has_header), columns)?;
                ChunkDecoder::new(Box::new(parser), rules, columns)?
            }
            _ => return Err(Error::internal("a text format has no parser")),
        };
        Ok((reader, decoder))
    }

    fn has_binary_delimiter(&self) -> bool {
        matches!(&self.0.options.serde, TextSerde::LazySimple(lazy) if lazy.delimiters[0] == 0)
    }
}

impl ChunkDecoder {
    fn new(parser: Box<dyn LineParser>, rules: &Arc<ValueRules>, columns: Vec<SourceField>) -> Result<Arc<Self>> {
        let fields = columns.iter().map(stored_field).collect::<Vec<_>>();
        let read_options = FileReadOptions { kind: FileKind::Text, ..Default::default() };
        let layout = FileLayout::new(FileSchema { physical: physical_types(&fields), fields }, read_options)?;
        Ok(Arc::new(Self { parser, rules: rules.clone(), columns, layout }))
    }

    fn decode(&self, chunk: &TextChunk, requested: &[usize]) -> Result<StoredBatch> {
        let rows = lines::count_line_breaks(&chunk.text) as usize + 1;
        let mut columns = self.columns.iter().map(|column| FieldBuilder::new(column, rows)).collect::<Vec<_>>();
        let is_utf8 = simdutf8::basic::from_utf8(&chunk.text).is_ok();
        let mut state = ParseState {
            rules: &self.rules,
            is_utf8,
            rows: TextRows { lines: Vec::with_capacity(rows), ..Default::default() },
        };
        self.parser.parse(chunk, &mut columns, &mut state)?;
        builder::finish_batch(columns, requested, state.rows)
    }
}

/// A declared field with the types of the arrays that it is parsed to.
fn stored_field(declared: &SourceField) -> SourceField {
    let source_type = match &declared.source_type {
        SourceType::Struct(fields) => SourceType::Struct(fields.iter().map(stored_field).collect()),
        SourceType::List(element) => SourceType::List(stored_field(element).into()),
        SourceType::Map(key, value) => {
            SourceType::Map(SourceField { required: true, ..stored_field(key) }.into(), stored_field(value).into())
        }
        SourceType::Primitive(of) => SourceType::Primitive(match *of {
            SourcePrimitive::HiveTimestamp => SourcePrimitive::Timestamp { unit: TimeUnit::Nanos, zoned: false },
            SourcePrimitive::Timestamp { zoned, .. } => SourcePrimitive::Timestamp { unit: TimeUnit::Nanos, zoned },
            SourcePrimitive::Char(_) | SourcePrimitive::Varchar(_) => SourcePrimitive::Text,
            _ => of.clone(),
        }),
    };
    SourceField::optional(&declared.name, source_type)
}

#[async_trait]
impl FileFormat for TextFormat {
    async fn inspect(&self, store: &Store, object: &ObjectMeta) -> Result<FileInfo> {
        let file = self.open(store, object, &Buffering::OnDemand).await?;
        let sampled = object.clone();
        decode_blocking(object, move || file.sample(&sampled)).await
    }

    async fn read(&self, store: &Store, object: &ObjectMeta, buffering: &Buffering) -> Result<Box<dyn FileReader>> {
        Ok(Box::new(self.open(store, object, buffering).await?))
    }
}

struct TextFileReader {
    reader: ChunkReader,
    decoder: Arc<ChunkDecoder>,
    codec: Option<StreamCodec>,
    note: Option<FileNote>,
    /// How many of the object's own bytes have been read.
    stored_bytes: Arc<AtomicU64>,
}

impl TextFileReader {
    /// Parses the first lines, and estimates the whole object from them.
    fn sample(mut self, object: &ObjectMeta) -> Result<FileInfo> {
        let (mut rows, mut text_bytes, mut output_bytes) = (0, 0, 0);
        let (mut sampled, mut layout) = (TextLossCounts::default(), self.layout());
        let max_rows = SAMPLE_ROWS.min((1 << 20) / layout.schema.physical.len().max(1) as u64);
        // An estimate must not promise rows in an object that has none.
        while rows == 0
            && let Some(chunk) = self.reader.next_chunk(SAMPLE_BYTES, max_rows)?
        {
            let text = self.decoder.decode(&chunk, &[])?.text.unwrap_or_default();
            text.count_losses(&object.uri.as_str().into(), &mut sampled);
            layout.read_options.notes.extend(text.has_several_in_line.then_some(FileNote::SeveralObjectsInLine));
            (rows, text_bytes, output_bytes) =
                (text.lines.len() as u64, chunk.text.len(), compressed_size(&chunk.text)?);
        }
        if rows > 0 && !self.reader.is_finished() {
            self.reader.peek(self.codec.map_or(0, StreamCodec::sample_bytes))?;
            let expansion = self.reader.bytes_read as f64 / self.stored_bytes.load(Relaxed).max(1) as f64;
            let scale = (object.size as f64 * expansion / text_bytes as f64).max(1.0);
            [rows, output_bytes] = [rows, output_bytes].map(|figure| (figure as f64 * scale).round() as u64);
            layout.read_options.rows_are_estimated = true;
        }
        sampled.0 = sampled.0.into_iter().take(SAMPLED_LOSSES).collect();
        sampled.keep_most_frequent(SAMPLED_VALUES);
        layout.read_options.sampled_losses = sampled.0.keys().cloned().collect();
        Ok(FileInfo { sampled, ..FileInfo::without_statistics(layout, rows, output_bytes) })
    }
}

/// An estimate of what rows take as Parquet. Columns compress about a quarter better than the same values in rows.
pub(super) fn compressed_size(rows: &[u8]) -> Result<u64> {
    Ok(zstd::bulk::compress(rows, 1).map_err(Error::internal)?.len() as u64 * 3 / 4)
}

impl FileReader for TextFileReader {
    fn layout(&self) -> FileLayout {
        let mut layout = self.decoder.layout.clone();
        layout.read_options.notes.extend(self.note.clone());
        layout
    }

    fn rows(&self) -> Option<u64> {
        None
    }

    fn chunks(mut self: Box<Self>, request: BatchRequest) -> Result<FileChunks> {
        let max_rows = request.rows_for(self.decoder.layout.schema.physical.len());
        let columns = Arc::<[usize]>::from(request.columns);
        let mut next = move || {
            let chunk = self.reader.next_chunk(CHUNK_BYTES, max_rows)?;
            let (decoder, columns) = (self.decoder.clone(), columns.clone());
            Ok(chunk.map(|chunk| Box::new(move || decoder.decode(&chunk, &columns)) as FileChunk))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}
