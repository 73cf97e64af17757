//! The three strategies for producing a column chunk. Encoding costs several times as much as decoding, so source pages
//! are reused when they already have the layout that the destination needs.
//!
//! | Strategy | When | Work |
//! |---|---|---|
//! | copy | same layout and codec, in a large row group | keep the compressed pages |
//! | recompress | same layout, another codec | compress the decompressed pages again |
//! | encode | anything else | encode the decoded values |

use std::cell::RefCell;
use std::io::Write;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, GzipLevel, PageType, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder, PageEncodingStats};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::properties::{
    DEFAULT_DICTIONARY_PAGE_SIZE_LIMIT, DEFAULT_PAGE_SIZE, EnabledStatistics, WriterProperties, WriterPropertiesPtr,
};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

use crate::error::{Error, Result};
use crate::format::parquet::{RecordedPage, hybrid};
use crate::model::{Codec, ParquetOptions, WriteOptions};

/// Compression takes most of a copy's time. This fast level is also the one that Arrow's writers use.
const DEFAULT_ZSTD_LEVEL: i32 = 1;
const DEFAULT_GZIP_LEVEL: i32 = 6;
/// A reader that uses the page index can skip this many rows at a time. Smaller pages compress less well.
pub const PAGE_ROWS: usize = 1 << 15;

/// One leaf's pages, ready to be appended to a file.
#[derive(Default)]
pub struct EncodedPages {
    pub bytes: Bytes,
    /// The length of the dictionary page, which comes first; 0 if there is none.
    pub dictionary_bytes: u64,
    pub uncompressed_bytes: u64,
    /// The number of values, including nulls.
    pub levels: u64,
    pub encodings: Vec<PageEncodingStats>,
    pub data_pages: Vec<PageSpan>,
    /// The bounds of each page. Only encoded chunks have them.
    pub column_index: Option<ColumnIndexMetaData>,
}

/// The size of a data page, with its header, and its number of rows.
pub struct PageSpan {
    pub bytes: u64,
    pub rows: u64,
}

impl EncodedPages {
    /// The parquet crate panics unless every chunk of a file has an offset index, or none has.
    pub fn offset_index(&self) -> OffsetIndexMetaData {
        let mut index = OffsetIndexBuilder::new();
        let mut offset = self.dictionary_bytes;
        for page in &self.data_pages {
            index.append_offset_and_size(offset as i64, page.bytes as i32);
            index.append_row_count(page.rows as i64);
            offset += page.bytes;
        }
        index.build()
    }
}

/// A version 1 data page of a column that does not repeat. A required column has no `levels`.
pub fn data_page(levels: Option<&Vec<u8>>, values: &[u8], rows: u32, encoding: Encoding) -> Page {
    let buf = match levels {
        Some(levels) => [&(levels.len() as u32).to_le_bytes(), &levels[..], values].concat(),
        None => values.to_vec(),
    };
    Page::DataPage {
        buf: buf.into(),
        num_values: rows,
        encoding,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    }
}

pub fn writer_properties(settings: &WriteOptions, table: &ParquetOptions) -> Result<WriterPropertiesPtr> {
    let compression = match settings.codec {
        Codec::Zstd => Compression::ZSTD(ZstdLevel::try_new(settings.codec_level.unwrap_or(DEFAULT_ZSTD_LEVEL))?),
        Codec::Gzip => {
            Compression::GZIP(GzipLevel::try_new(settings.codec_level.unwrap_or(DEFAULT_GZIP_LEVEL) as u32)?)
        }
        Codec::Snappy => Compression::SNAPPY,
        Codec::Uncompressed => Compression::UNCOMPRESSED,
    };
    let properties = WriterProperties::builder()
        .set_created_by(concat!("hiberg version ", env!("CARGO_PKG_VERSION")).into())
        .set_compression(compression)
        .set_dictionary_enabled(!settings.no_dictionary)
        .set_statistics_enabled(EnabledStatistics::Page)
        .set_data_page_row_count_limit(table.page_rows.unwrap_or(PAGE_ROWS))
        .set_data_page_size_limit(table.page_bytes.unwrap_or(DEFAULT_PAGE_SIZE))
        .set_dictionary_page_size_limit(table.dictionary_bytes.unwrap_or(DEFAULT_DICTIONARY_PAGE_SIZE_LIMIT));
    Ok(properties.build().into())
}

/// Whether all Iceberg readers support the encoding. Some do not support the delta and byte-stream-split encodings.
pub fn is_portable(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::PLAIN | Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY)
}

/// Builds one leaf column's chunk from pages.
///
/// Each page gets a new header, even if its body is copied. The parquet crate accepts damaged headers that other readers
/// refuse, and some writers' page statistics are wrong.
pub struct PageCopier {
    chunk: EncodedPages,
    compression: Compression,
    buffer: TrackedWrite<Vec<u8>>,
    /// Whether the source's compressed bodies are kept, which is the copy strategy.
    keeps_bodies: bool,
    has_definition_levels: bool,
    /// The bits of a repetition level, which is 0 if the leaf does not repeat.
    repetition_width: u32,
}

impl PageCopier {
    /// For the pages of `source`, which are added with [`Self::add_page`].
    pub fn reusing(source: &ColumnChunkMetaData, compression: Compression, keeps_bodies: bool) -> Self {
        let column = source.column_descr();
        let repetition_width = i16::BITS - column.max_rep_level().leading_zeros();
        Self {
            buffer: TrackedWrite::new(Vec::with_capacity(source.compressed_size() as usize)),
            keeps_bodies,
            has_definition_levels: column.max_def_level() > 0,
            repetition_width,
            ..Self::compressing(compression)
        }
    }

    /// For new pages, which are added with [`Self::compress_page`].
    pub fn compressing(compression: Compression) -> Self {
        Self {
            chunk: EncodedPages::default(),
            compression,
            buffer: TrackedWrite::new(Vec::new()),
            keeps_bodies: false,
            has_definition_levels: false,
            repetition_width: 0,
        }
    }

    /// `None` if the page's levels cannot be reused, or if it begins in the middle of a row, which an offset index
    /// cannot describe.
    fn rows_in(&self, page: &Page) -> Option<u64> {
        let levels = page.num_values().into();
        let repetition = match page {
            Page::DictionaryPage { .. } => return self.chunk.encodings.is_empty().then_some(0),
            Page::DataPage { def_level_encoding, .. }
                if self.has_definition_levels && *def_level_encoding != Encoding::RLE =>
            {
                return None;
            }
            _ if self.repetition_width == 0 => return Some(levels),
            Page::DataPage { buf, rep_level_encoding, .. } => {
                buf.get(4..).filter(|_| *rep_level_encoding == Encoding::RLE)?
            }
            Page::DataPageV2 { buf, .. } => buf,
        };
        hybrid::count_rows(repetition, self.repetition_width, levels)
    }

    /// Adds a source page to the chunk. Returns false if this strategy cannot be used for the page.
    pub fn add_page(&mut self, RecordedPage { page, stored, .. }: RecordedPage) -> Result<bool> {
        let is_usable = is_portable(page.encoding()) && (page.num_values() > 0 || page.is_dictionary_page());
        let Some(rows) = self.rows_in(&page).filter(|_| is_usable) else { return Ok(false) };
        // Readers disagree on how values that are empty, or marked as uncompressed, are stored.
        let is_ambiguous = match &page {
            Page::DataPageV2 { is_compressed: false, .. } => true,
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                buf.len() == (def_levels_byte_len + rep_levels_byte_len) as usize
            }
            _ => page.buffer().is_empty(),
        };
        if self.keeps_bodies && !is_ambiguous {
            self.write_page(page, stored, rows)?;
        } else {
            self.compress_page(page, rows)?;
        }
        Ok(true)
    }

    pub fn compress_page(&mut self, page: Page, rows: u64) -> Result<()> {
        let body = compressed_body(&page, self.compression).map_err(Error::internal)?;
        self.write_page(page, body, rows)
    }

    fn write_page(&mut self, mut page: Page, body: Bytes, rows: u64) -> Result<()> {
        let (page_type, encoding, levels) = (page.page_type(), page.encoding(), page.num_values());
        let uncompressed_size = page.buffer().len();
        match &mut page {
            Page::DictionaryPage { buf, .. } => *buf = body,
            Page::DataPage { buf, statistics, .. } => (*buf, *statistics) = (body, None),
            Page::DataPageV2 { buf, statistics, is_compressed, .. } => {
                (*buf, *statistics) = (body, None);
                *is_compressed = self.compression != Compression::UNCOMPRESSED;
            }
        }
        let written =
            SerializedPageWriter::new(&mut self.buffer).write_page(CompressedPage::new(page, uncompressed_size))?;
        self.chunk.uncompressed_bytes += written.uncompressed_size as u64;
        match self.chunk.encodings.iter_mut().find(|seen| (seen.page_type, seen.encoding) == (page_type, encoding)) {
            Some(seen) => seen.count += 1,
            None => self.chunk.encodings.push(PageEncodingStats { page_type, encoding, count: 1 }),
        }
        if page_type == PageType::DICTIONARY_PAGE {
            self.chunk.dictionary_bytes += written.bytes_written;
        } else {
            self.chunk.levels += u64::from(levels);
            self.chunk.data_pages.push(PageSpan { bytes: written.bytes_written, rows });
        }
        Ok(())
    }

    pub fn written_bytes(&self) -> u64 {
        self.buffer.bytes_written() as u64
    }

    pub fn into_pages(self) -> Result<EncodedPages> {
        let mut bytes = self.buffer.into_inner()?;
        bytes.shrink_to_fit();
        Ok(EncodedPages { bytes: bytes.into(), ..self.chunk })
    }
}

fn compressed_body(page: &Page, compression: Compression) -> std::io::Result<Bytes> {
    let Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } = page else {
        return compress(page.buffer(), compression);
    };
    // In a version 2 page the levels stay uncompressed.
    let (levels, values) = buf.split_at((def_levels_byte_len + rep_levels_byte_len) as usize);
    Ok([levels, &compress(&buf.slice_ref(values), compression)?].concat().into())
}

fn compress(bytes: &Bytes, compression: Compression) -> std::io::Result<Bytes> {
    thread_local! {
        static ZSTD: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
    }
    let compressed = match compression {
        Compression::ZSTD(level) => ZSTD.with_borrow_mut(|zstd| {
            zstd.set_compression_level(level.compression_level()).and_then(|()| zstd.compress(bytes))
        })?,
        Compression::SNAPPY => snap::raw::Encoder::new().compress_vec(bytes)?,
        Compression::GZIP(level) => {
            let mut gzip =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(level.compression_level()));
            gzip.write_all(bytes).and_then(|()| gzip.finish())?
        }
        _ => return Ok(bytes.clone()),
    };
    Ok(compressed.into())
}
