//! Feeds a row group's pages to the decoder, from memory or, for a huge row group, a window at a time.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use parquet::arrow::arrow_reader::RowGroups;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};

use super::{ParquetFooter, chunk_range, page_size};
use crate::error::{Error, ErrorKind};
use crate::model::{ObjectMeta, locked, text};
use crate::store::Store;

/// The maximum size of one decompressed page.
const MAX_PAGE_BYTES: u64 = 512 << 20;

/// The bytes that are read for a page header. A header can contain statistics with long values.
const HEADER_BYTES: u64 = 256 << 10;

/// Where the decoder gets a file's bytes.
pub enum FileBytes {
    /// Byte ranges of the object that are in memory, each with its offset, sorted by offset.
    Fetched(Vec<(u64, Bytes)>),
    /// A file on this machine, which is read a page at a time.
    Disk(Arc<File>),
    /// An object that is fetched while it is decoded, at least `window_bytes` of a column chunk at a time.
    Remote { store: Store, object: ObjectMeta, runtime: tokio::runtime::Handle, window_bytes: u64 },
}

impl FileBytes {
    pub fn remote(store: &Store, object: &ObjectMeta, window_bytes: u64) -> Self {
        Self::Remote {
            store: store.clone(),
            object: object.clone(),
            runtime: tokio::runtime::Handle::current(),
            window_bytes,
        }
    }

    pub fn fetched(&self, range: &Range<u64>) -> Option<Bytes> {
        let Self::Fetched(ranges) = self else { return None };
        let (start, bytes) = &ranges[ranges.partition_point(|(start, _)| *start <= range.start).checked_sub(1)?];
        (range.end - start <= bytes.len() as u64)
            .then(|| bytes.slice((range.start - start) as usize..(range.end - start) as usize))
    }
}

/// A page that the decoder has read, after decompression.
pub struct RecordedPage {
    /// The position of its leaf in the column.
    pub leaf: usize,
    pub page: Page,
    /// Its body as the file stores it, before decompression.
    pub stored: Bytes,
}

/// The state that the decoder's page readers share with their caller.
#[derive(Default)]
pub struct PageRecorder {
    /// The decompressed pages read so far.
    pub pages: Option<Vec<RecordedPage>>,
    /// The stored body of the page that is being read.
    pub(super) stored: Bytes,
    /// A failed download or an exceeded limit. The decoder would report either as damage.
    pub failure: Option<Error>,
}

/// The pages of one top-level column of one row group.
pub struct ColumnPages<'a> {
    pub footer: &'a ParquetFooter,
    pub group: usize,
    pub first_leaf: usize,
    pub data: &'a Arc<FileBytes>,
    pub recorder: Arc<Mutex<PageRecorder>>,
}

impl ColumnPages<'_> {
    fn row_group(&self) -> &RowGroupMetaData {
        self.footer.metadata.row_group(self.group)
    }

    pub fn of_leaf(&self, leaf: usize) -> ParquetResult<Box<dyn PageReader>> {
        let chunk = self.row_group().column(self.first_leaf + leaf);
        let rows = self.row_group().num_rows() as usize;
        let range = chunk_range(chunk);
        let source = Arc::new(ChunkBytes {
            window: Mutex::new((range.start, self.data.fetched(&range).unwrap_or_default())),
            end: range.end,
            header_was_read: Mutex::new(false),
            // Some writers understate the chunk's size, so a page of ordinary size is always accepted.
            max_page_bytes: (chunk.uncompressed_size() as u64).max(16 << 20),
            data: self.data.clone(),
            recorder: self.recorder.clone(),
        });
        let pages = match chunk.dictionary_page_offset() {
            Some(offset) if offset as u64 != range.start => SerializedPageReader::new(
                source,
                &chunk.clone().into_builder().set_dictionary_page_offset(None).build()?,
                rows,
                None,
            ),
            _ => SerializedPageReader::new(source, chunk, rows, None),
        };
        let values_left = chunk.num_values().max(0) as u64;
        Ok(Box::new(RecordingPageReader { pages: pages?, leaf, values_left, recorder: self.recorder.clone() }))
    }
}

/// Supplies the decoder with one column's pages from one or more row groups, which may be in different files.
pub struct ColumnChunks<'a>(pub Vec<ColumnPages<'a>>);

impl RowGroups for ColumnChunks<'_> {
    fn num_rows(&self) -> usize {
        self.row_groups().map(|group| group.num_rows() as usize).sum()
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let chunks = self.0.iter().map(|pages| pages.of_leaf(leaf)).collect::<ParquetResult<Vec<_>>>()?;
        Ok(Box::new(ChunkIterator(chunks.into_iter())))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.0.iter().map(ColumnPages::row_group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.0[0].footer.metadata
    }
}

struct ChunkIterator(std::vec::IntoIter<Box<dyn PageReader>>);

impl Iterator for ChunkIterator {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(Ok)
    }
}

impl PageIterator for ChunkIterator {}

struct RecordingPageReader {
    pages: SerializedPageReader<ChunkBytes>,
    leaf: usize,
    /// The chunk's value count according to the footer, minus the values of the pages read so far.
    values_left: u64,
    recorder: Arc<Mutex<PageRecorder>>,
}

impl Iterator for RecordingPageReader {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for RecordingPageReader {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        let Some(page) = self.pages.get_next_page()? else { return Ok(None) };
        // The decoder allocates for as many values as a dictionary claims.
        if page.is_dictionary_page() && page.num_values() as usize > page.buffer().len() * 8 {
            return Err(ParquetError::General("a dictionary claims more values than it has bits".into()));
        }
        // It also allocates for every value of a row, and a few bytes of levels can claim billions of values.
        let values = if page.is_data_page() { page.num_values().into() } else { 0 };
        self.values_left = self
            .values_left
            .checked_sub(values)
            .ok_or_else(|| ParquetError::General("its pages claim more values than its footer".into()))?;
        let recorder = &mut *locked(&self.recorder);
        let stored = std::mem::take(&mut recorder.stored);
        if let Some(pages) = &mut recorder.pages {
            pages.push(RecordedPage { leaf: self.leaf, page: page.clone(), stored });
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.get_next_page().map(drop)
    }
}

/// The bytes of one column chunk, addressed by their offsets in the object.
struct ChunkBytes {
    window: Mutex<(u64, Bytes)>,
    end: u64,
    max_page_bytes: u64,
    /// After peeking at a header, the page reader calls `get_read` again at the page's body, which is not a header.
    header_was_read: Mutex<bool>,
    data: Arc<FileBytes>,
    recorder: Arc<Mutex<PageRecorder>>,
}

impl ChunkBytes {
    /// Returns at least `length` bytes, beginning at `start`.
    fn read_at(&self, start: u64, length: u64) -> ParquetResult<Bytes> {
        let mut window = locked(&self.window);
        let outside = || ParquetError::EOF("a page lies outside its column".into());
        if start < window.0 || start + length > self.end {
            return Err(outside());
        }
        if start + length > window.0 + window.1.len() as u64 {
            let bytes = match &*self.data {
                FileBytes::Fetched(_) => return Err(outside()),
                FileBytes::Disk(file) => {
                    let mut bytes = vec![0; length as usize];
                    let read = file.read_exact_at(&mut bytes, start);
                    read.map(|()| bytes.into()).map_err(|cause| Error::io("reading a page", cause))
                }
                FileBytes::Remote { store, object, runtime, window_bytes } => {
                    runtime.block_on(store.read(object, start..(start + length.max(*window_bytes)).min(self.end)))
                }
            };
            *window = (
                start,
                bytes
                    .map_err(|error| locked(&self.recorder).failure.insert(error).to_string())
                    .map_err(ParquetError::General)?,
            );
        }
        Ok(window.1.slice((start - window.0) as usize..))
    }
}

impl Length for ChunkBytes {
    fn len(&self) -> u64 {
        self.end
    }
}

impl ChunkReader for ChunkBytes {
    type T = bytes::buf::Reader<Bytes>;

    /// The page reader calls this at each page, and then allocates whatever size the page's header claims.
    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        let bytes = self.read_at(start, HEADER_BYTES.min(self.end.saturating_sub(start)))?;
        let mut header_was_read = locked(&self.header_was_read);
        if std::mem::replace(&mut *header_was_read, true) {
            return Ok(bytes.reader());
        }
        let size = page_size(&bytes).filter(|&size| size <= self.max_page_bytes).ok_or_else(|| {
            ParquetError::General("a page's header is unreadable, or claims more bytes than its column has".into())
        })?;
        if size > MAX_PAGE_BYTES {
            let cause =
                format!("a page has {} bytes, and the limit is {}", text::count(size), text::size(MAX_PAGE_BYTES));
            locked(&self.recorder).failure = Some(Error::new(ErrorKind::Unsupported, &cause));
            return Err(ParquetError::General(cause));
        }
        Ok(bytes.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        *locked(&self.header_was_read) = false;
        let body = self.read_at(start, length as u64)?.slice(..length);
        locked(&self.recorder).stored = body.clone();
        Ok(body)
    }
}
