//! Encodes the chunk of a top-level primitive column, with a dictionary only where that makes it smaller.
//!
//! The first pages are held as dictionary indices. Once enough values have been seen they are written, either as they
//! are or as plain values. A dictionary that later overflows is followed by plain pages, as in other writers.

use arrow::array::{Array, ArrayRef, AsArray, NullBufferBuilder, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use iceberg::spec::PrimitiveType;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnIndexBuilder;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnDescriptor;

use super::dictionary::DictionaryEncoder;
use super::{LeafStatistics, hybrid};
use crate::copy::chunk_strategy::{EncodedPages, PageCopier, data_page};
use crate::copy::memory_size::split_by_size;
use crate::copy::metrics::ColumnMetrics;
use crate::error::{Error, Result};

/// The encoding is chosen after this many rows at the latest, which bounds the memory of the held pages.
const ROWS_BEFORE_CHOICE: usize = 1 << 17;
/// The dictionary is checked after each such number of rows.
const STEP_ROWS: usize = 4096;

/// Takes the values of a leaf that are not null, in the form that Parquet stores.
pub(super) trait PlainValues {
    /// Numbers of up to 8 bytes.
    fn push_fixed<const WIDTH: usize>(&mut self, values: impl Iterator<Item = [u8; WIDTH]>);

    /// `has_length` is false for a fixed-length type.
    fn push_bytes(&mut self, value: &[u8], has_length: bool);
}

impl PlainValues for Vec<u8> {
    fn push_fixed<const WIDTH: usize>(&mut self, values: impl Iterator<Item = [u8; WIDTH]>) {
        self.extend(values.flatten());
    }

    #[inline]
    fn push_bytes(&mut self, value: &[u8], has_length: bool) {
        if has_length {
            self.extend_from_slice(&(value.len() as u32).to_le_bytes());
        }
        self.extend_from_slice(value);
    }
}

/// `type_length` is the stored length of a wide decimal. Booleans are left out: they have no dictionary or bloom filter.
pub(super) fn for_each_value(values: &ArrayRef, type_length: usize, sink: &mut impl PlainValues) {
    fn numbers<T: ArrowPrimitiveType, const WIDTH: usize>(
        array: &PrimitiveArray<T>,
        bytes: impl Fn(T::Native) -> [u8; WIDTH],
        sink: &mut impl PlainValues,
    ) {
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => sink.push_fixed(nulls.valid_indices().map(|row| bytes(array.value(row)))),
            None => sink.push_fixed(array.values().iter().copied().map(bytes)),
        }
    }
    match values.data_type() {
        DataType::Int32 => numbers(values.as_primitive::<Int32Type>(), i32::to_le_bytes, sink),
        DataType::Int64 => numbers(values.as_primitive::<Int64Type>(), i64::to_le_bytes, sink),
        DataType::Float32 => numbers(values.as_primitive::<Float32Type>(), f32::to_le_bytes, sink),
        DataType::Float64 => numbers(values.as_primitive::<Float64Type>(), f64::to_le_bytes, sink),
        DataType::BinaryView => values.as_binary_view().iter().flatten().for_each(|value| sink.push_bytes(value, true)),
        DataType::Decimal128(..) => {
            for digits in values.as_primitive::<Decimal128Type>().iter().flatten() {
                sink.push_bytes(&digits.to_be_bytes()[16 - type_length..], false);
            }
        }
        DataType::FixedSizeBinary(_) => {
            values.as_fixed_size_binary().iter().flatten().for_each(|value| sink.push_bytes(value, false))
        }
        _ => {}
    }
}

/// A page whose values have all arrived.
struct ClosedPage {
    rows: usize,
    nulls: Option<NullBuffer>,
    indices: Vec<u32>,
}

/// Writes one column chunk, with its column index.
pub(super) struct FlatEncoder {
    of: PrimitiveType,
    type_length: usize,
    is_optional: bool,
    compression: Compression,
    max_page_rows: usize,
    max_page_bytes: usize,
    max_dictionary_bytes: usize,
    /// `None` once the values are written plain.
    dictionary: Option<DictionaryEncoder>,
    /// The pages that wait for the choice of encoding. `None` once it is made.
    held: Option<Vec<ClosedPage>>,
    /// The size of the held pages in the plain encoding.
    held_plain_bytes: usize,
    /// The chunk's dictionary page, once no entry can be added to it.
    dictionary_page: Option<PageCopier>,
    data_pages: PageCopier,
    column_index: ColumnIndexBuilder,
    rows: usize,
    page_nulls: NullBufferBuilder,
    page_metrics: ColumnMetrics,
    page_values: Vec<u8>,
}

impl FlatEncoder {
    pub fn new(of: &PrimitiveType, column: &ColumnDescriptor, properties: &WriterProperties) -> Self {
        let compression = properties.compression(column.path());
        let may_use_dictionary = properties.dictionary_enabled(column.path());
        Self {
            of: of.clone(),
            type_length: column.type_length().max(0) as usize,
            is_optional: column.max_def_level() > 0,
            compression,
            max_page_rows: properties.data_page_row_count_limit(),
            max_page_bytes: properties.data_page_size_limit(),
            max_dictionary_bytes: properties.dictionary_page_size_limit(),
            dictionary: may_use_dictionary.then(DictionaryEncoder::default),
            held: may_use_dictionary.then(Vec::new),
            held_plain_bytes: 0,
            dictionary_page: None,
            data_pages: PageCopier::compressing(compression),
            column_index: ColumnIndexBuilder::new(column.physical_type()),
            rows: 0,
            page_nulls: NullBufferBuilder::new(0),
            page_metrics: ColumnMetrics::default(),
            page_values: Vec::new(),
        }
    }

    pub fn write(&mut self, values: &ArrayRef, statistics: &mut LeafStatistics) -> Result<()> {
        if !self.is_optional && values.null_count() > 0 {
            return Err(Error::internal("a required column has a null"));
        }
        // The limits are checked between parts, so a dictionary exceeds its limit by a quarter at most.
        let part_bytes = self.max_page_bytes.min(self.max_dictionary_bytes) / 4;
        // Measuring strings takes a pass over them. A dictionary grows by no more than the buffers that they are in.
        if self.dictionary.is_some() && values.get_buffer_memory_size() <= part_bytes {
            return self.write_in_steps(values, statistics);
        }
        split_by_size(std::slice::from_ref(values), part_bytes as u64)
            .try_for_each(|(part, _)| self.write_in_steps(&part[0], statistics))
    }

    fn write_in_steps(&mut self, values: &ArrayRef, statistics: &mut LeafStatistics) -> Result<()> {
        let mut done = 0;
        while done < values.len() {
            let rows = (values.len() - done).min(STEP_ROWS).min(self.max_page_rows - self.page_nulls.len());
            self.append(&values.slice(done, rows), statistics)?;
            done += rows;
        }
        Ok(())
    }

    fn append(&mut self, values: &ArrayRef, statistics: &mut LeafStatistics) -> Result<()> {
        self.rows += values.len();
        match values.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => self.page_nulls.append_buffer(nulls),
            None => self.page_nulls.append_n_non_nulls(values.len()),
        }
        if let Some(dictionary) = &mut self.dictionary {
            let metrics = match values.as_binary_view_opt() {
                // Repeated strings change no bound, and comparing them again is most of the cost of measuring them.
                Some(views) => statistics.observe_repeated(
                    &take(views, &dictionary.push_and_deduplicate(views), None)?,
                    views.len() - views.null_count(),
                ),
                None => {
                    for_each_value(values, self.type_length, dictionary);
                    statistics.observe(values)
                }
            };
            self.page_metrics.add(&metrics);
            let is_full = dictionary.page.len() >= self.max_dictionary_bytes;
            if self.held.is_some() && (is_full || self.rows >= ROWS_BEFORE_CHOICE || dictionary.is_hopeless()) {
                self.choose_encoding()?;
            }
            if is_full {
                self.end_dictionary()?;
            }
        } else {
            for_each_value(values, self.type_length, &mut self.page_values);
            self.page_metrics.add(&statistics.observe(values));
        }
        // One more part could take the page past its limit, and double its buffer.
        if self.page_nulls.len() >= self.max_page_rows || self.plain_page_bytes() > self.max_page_bytes / 4 * 3 {
            self.close_page()?;
        }
        Ok(())
    }

    /// A held page may yet be written plain, so it is measured as if it were.
    fn plain_page_bytes(&self) -> usize {
        match (&self.held, &self.dictionary) {
            (Some(_), Some(dictionary)) => dictionary.plain_bytes - self.held_plain_bytes,
            _ => self.page_values.len(),
        }
    }

    fn choose_encoding(&mut self) -> Result<()> {
        let held = self.held.take().unwrap_or_default();
        let Some(rejected) = self.dictionary.take_if(|dictionary| !dictionary.is_worthwhile()) else {
            return held.iter().try_for_each(|page| self.write_page(page));
        };
        let expand = |indices: &[u32], plain: &mut Vec<u8>| {
            indices.iter().for_each(|&index| plain.extend_from_slice(rejected.value(index)))
        };
        for page in held {
            expand(&page.indices, &mut self.page_values);
            self.write_page(&page)?;
        }
        expand(&rejected.indices, &mut self.page_values);
        Ok(())
    }

    fn end_dictionary(&mut self) -> Result<()> {
        if self.dictionary.is_some() {
            self.close_page()?;
        }
        let Some(dictionary) = self.dictionary.take() else { return Ok(()) };
        let num_values = dictionary.entries() as u32;
        let page = Page::DictionaryPage {
            buf: dictionary.page.into(),
            num_values,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        self.dictionary_page.insert(PageCopier::compressing(self.compression)).compress_page(page, 0)
    }

    fn close_page(&mut self) -> Result<()> {
        let rows = self.page_nulls.len();
        if rows == 0 {
            return Ok(());
        }
        let metrics = std::mem::take(&mut self.page_metrics);
        let nulls = (rows as u64 - metrics.non_nulls) as i64;
        let bounds = metrics.statistics(&self.of, rows as u64);
        match bounds.min_bytes_opt().zip(bounds.max_bytes_opt()) {
            Some((least, greatest)) => self.column_index.append(false, least.into(), greatest.into(), nulls),
            None if metrics.non_nulls == 0 => self.column_index.append(true, Vec::new(), Vec::new(), nulls),
            None => self.column_index.to_invalid(),
        }
        let mut page = ClosedPage { rows, nulls: self.page_nulls.finish(), indices: Vec::new() };
        self.swap_indices(&mut page);
        match &mut self.held {
            Some(held) => {
                held.push(page);
                self.held_plain_bytes += self.plain_page_bytes();
            }
            None => {
                self.write_page(&page)?;
                // The next page reuses the buffer.
                page.indices.clear();
                self.swap_indices(&mut page);
            }
        }
        Ok(())
    }

    fn swap_indices(&mut self, page: &mut ClosedPage) {
        if let Some(dictionary) = &mut self.dictionary {
            std::mem::swap(&mut dictionary.indices, &mut page.indices);
        }
    }

    /// Without a dictionary, the page's values are those in `page_values`.
    fn write_page(&mut self, page: &ClosedPage) -> Result<()> {
        let mut levels = Vec::new();
        match &page.nulls {
            Some(nulls) => hybrid::encode(&nulls.iter().map(u32::from).collect::<Vec<_>>(), 1, &mut levels),
            None => hybrid::encode_run(1, page.rows as u32, 1, &mut levels),
        }
        let mut encoding = Encoding::PLAIN;
        if let Some(dictionary) = &self.dictionary {
            encoding = Encoding::RLE_DICTIONARY;
            self.page_values.push(dictionary.index_width() as u8);
            hybrid::encode(&page.indices, dictionary.index_width(), &mut self.page_values);
        }
        let encoded = data_page(self.is_optional.then_some(&levels), &self.page_values, page.rows as u32, encoding);
        self.page_values.clear();
        self.data_pages.compress_page(encoded, page.rows as u64)
    }

    fn held_indices(&self) -> usize {
        self.held.iter().flatten().map(|page| page.indices.len()).sum()
    }

    pub fn encoded_bytes(&self) -> u64 {
        let of_dictionary = self.dictionary.as_ref().map_or(0, |dictionary| {
            dictionary.page.len()
                + (self.held_indices() + dictionary.indices.len()) * dictionary.index_width() as usize / 8
        });
        self.written_bytes() + (of_dictionary + self.page_values.len()) as u64
    }

    pub fn memory_bytes(&self) -> u64 {
        let of_dictionary = self.dictionary.as_ref().map_or(0, DictionaryEncoder::memory_bytes);
        self.written_bytes() + (of_dictionary + 4 * self.held_indices() + self.page_values.capacity()) as u64
    }

    fn written_bytes(&self) -> u64 {
        self.dictionary_page.iter().chain([&self.data_pages]).map(PageCopier::written_bytes).sum()
    }

    pub fn finish(mut self) -> Result<EncodedPages> {
        if self.held.is_some() {
            self.choose_encoding()?;
        }
        self.close_page()?;
        self.end_dictionary()?;
        let mut chunk = self.data_pages.into_pages()?;
        if let Some(dictionary) = self.dictionary_page.map(PageCopier::into_pages).transpose()? {
            chunk.bytes = [dictionary.bytes, chunk.bytes].concat().into();
            chunk.dictionary_bytes = dictionary.dictionary_bytes;
            chunk.uncompressed_bytes += dictionary.uncompressed_bytes;
            chunk.encodings.splice(..0, dictionary.encodings);
        }
        chunk.column_index = self.column_index.valid().then(|| self.column_index.build()).transpose()?;
        Ok(chunk)
    }
}
