//! Decodes a top-level primitive column a page at a time, for a caller that needs its values and not its rows.
//!
//! A dictionary's values are decoded once, and each index only marks its entry as used. That is several times faster than
//! building a row for each index. Only plainly valid pages are accepted: on anything else the caller reads the column
//! with a [`ColumnReader`](super::ColumnReader), which also reports any damage.

use std::sync::{Arc, Mutex};

use arrow::array::{
    ArrayData, ArrayRef, BinaryViewArray, BooleanArray, ByteView, MAX_INLINE_VIEW_LEN, make_array, make_view,
};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};

use super::pages::PageRecorder;
use super::{RecordedPage, hybrid};
use crate::model::locked;

/// A page is decoded whole, so a larger one would exceed the size of a batch.
const MAX_PAGE_BYTES: usize = 4 << 20;
/// The bits of an index into the largest dictionary: a full page of four-byte entries.
const MAX_INDEX_WIDTH: u32 = (MAX_PAGE_BYTES / 4).ilog2();

/// What one page holds, apart from nulls.
pub enum PageValues {
    /// The entries of the dictionary, some of which no row may use.
    Dictionary(ArrayRef),
    Plain(ArrayRef),
    /// This many indices into the dictionary.
    Indices(usize),
}

/// The pages of one column chunk.
pub struct PageDecoder {
    pages: Box<dyn PageReader>,
    recorder: Arc<Mutex<PageRecorder>>,
    data_type: DataType,
    is_optional: bool,
    dictionary_entries: usize,
    /// For each index that the pages' bit widths allow, whether a page has it.
    is_used: Vec<bool>,
}

impl PageDecoder {
    pub(super) fn new(
        pages: Box<dyn PageReader>,
        recorder: Arc<Mutex<PageRecorder>>,
        data_type: DataType,
        is_optional: bool,
    ) -> Self {
        Self { pages, recorder, data_type, is_optional, dictionary_entries: 0, is_used: Vec::new() }
    }

    /// Calls `consume` with each page. Returns which entries of the dictionary the rows use, or `None` if this decoder or
    /// `consume` does not accept a page.
    pub fn decode(mut self, mut consume: impl FnMut(RecordedPage, PageValues) -> Option<()>) -> Option<BooleanArray> {
        while self.pages.get_next_page().ok()?.is_some() {
            let recorded = locked(&self.recorder).pages.as_mut()?.pop()?;
            let values = self.values_of(&recorded.page)?;
            consume(recorded, values)?;
        }
        self.is_used.resize(self.is_used.len().max(self.dictionary_entries), false);
        let (entries, beyond) = self.is_used.split_at(self.dictionary_entries);
        (!beyond.contains(&true))
            .then(|| BooleanArray::new(BooleanBuffer::collect_bool(entries.len(), |index| entries[index]), None))
    }

    fn values_of(&mut self, page: &Page) -> Option<PageValues> {
        let rows = page.num_values() as usize;
        let (count, body) = match page {
            _ if page.buffer().len() > MAX_PAGE_BYTES => return None,
            Page::DictionaryPage { buf, encoding: Encoding::PLAIN | Encoding::PLAIN_DICTIONARY, .. } => {
                self.dictionary_entries = rows;
                return self.plain(buf, rows).map(PageValues::Dictionary);
            }
            Page::DataPage { buf, .. } if !self.is_optional => (rows, buf.clone()),
            Page::DataPage { buf, def_level_encoding: Encoding::RLE, .. } => {
                let (length, rest) = buf.split_first_chunk()?;
                let (levels, body) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
                (non_nulls(levels, rows)?, buf.slice_ref(body))
            }
            Page::DataPageV2 { buf, num_rows, num_nulls, def_levels_byte_len, rep_levels_byte_len: 0, .. } => {
                let (levels, body) = buf.split_at_checked(*def_levels_byte_len as usize)?;
                let count = if self.is_optional { non_nulls(levels, rows)? } else { rows };
                let header_agrees = *num_rows as usize == rows && *num_nulls as usize == rows - count;
                header_agrees.then(|| (count, buf.slice_ref(body)))?
            }
            _ => return None,
        };
        match page.encoding() {
            Encoding::PLAIN => self.plain(&body, count).map(PageValues::Plain),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY if self.dictionary_entries > 0 => {
                self.mark_used(&body, count).map(|()| PageValues::Indices(count))
            }
            _ => None,
        }
    }

    fn mark_used(&mut self, body: &[u8], count: usize) -> Option<()> {
        let (&width, indices) = body.split_first().filter(|(width, _)| u32::from(**width) <= MAX_INDEX_WIDTH)?;
        self.is_used.resize(self.is_used.len().max(1 << width), false);
        let is_used = &mut self.is_used[..];
        hybrid::for_each_run(indices, width.into(), count, move |index, _| is_used[index as usize] = true)
    }

    fn plain(&self, body: &Bytes, count: usize) -> Option<ArrayRef> {
        let width = match self.data_type {
            DataType::BinaryView => return byte_arrays(body, count),
            DataType::FixedSizeBinary(length @ 1..) => length as usize,
            ref other => other.primitive_width()?,
        };
        // The values follow the levels, so they are copied to align them.
        let values = (body.len() == count * width).then(|| Buffer::from_slice_ref(body))?;
        ArrayData::builder(self.data_type.clone()).len(count).add_buffer(values).build().ok().map(make_array)
    }
}

fn non_nulls(levels: &[u8], rows: usize) -> Option<usize> {
    let mut count = 0;
    hybrid::for_each_run(levels, 1, rows, |level, repeats| count += level as usize * repeats).map(|()| count)
}

/// Each value follows its length. The array points into the page.
fn byte_arrays(body: &Bytes, count: usize) -> Option<ArrayRef> {
    let mut views = Vec::with_capacity(count.min(body.len() / 4));
    let mut rest = &body[..];
    for _ in 0..count {
        let (length, tail) = rest.split_first_chunk()?;
        let offset = (body.len() - tail.len()) as u32;
        let value;
        (value, rest) = tail.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        views.push(match value.len() as u32 {
            ..=MAX_INLINE_VIEW_LEN => make_view(value, 0, offset),
            length => ByteView::new(length, &value[..4]).with_offset(offset).as_u128(),
        });
    }
    // SAFETY: each view was made from a slice of `body`, which is buffer 0.
    let views = unsafe { BinaryViewArray::new_unchecked(views.into(), vec![body.clone().into()], None) };
    rest.is_empty().then(|| Arc::new(views) as ArrayRef)
}
