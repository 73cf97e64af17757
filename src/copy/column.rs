//! Decodes one destination column of a [`ReadBatch`] as a series of arrays.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::filter;
use arrow::datatypes::DataType;
use iceberg::spec::{NestedField, PrimitiveType};

use super::SourceRows;
use super::convert::ArrayConverter;
use super::defaults::missing_field;
use super::memory_size::{concatenated, split_by_size};
use super::read_batch::{FileError, InputStats, ReadBatch, RowGroupRef};
use super::small_chunks::SmallChunks;
use super::stored_column::{BATCH_ROWS, StoredColumnReader};
use super::values::array_of;
use crate::error::{Error, ErrorKind, ErrorSide, Result};
use crate::format::parquet::{RecordedPage, max_decoded_bytes};
use crate::format::{VALUE_BYTES, catch_decoder_panic};
use crate::model::{IncompatibleValues, Nanoseconds, ValueRisk};
use crate::schema::{ColumnSource, Conversion};

/// A footer does not show how long a dictionary's values are, so a decoded batch that exceeds this size is split.
pub(super) const MAX_BATCH_BYTES: u64 = 8 << 20;

/// Consecutive values of one destination column, after conversion.
pub struct ColumnBatch {
    pub values: ArrayRef,
    /// Whether conversion has changed the stored representation of any value so far.
    pub changed: bool,
    /// The pages decoded since the last batch, if they were asked for.
    pub pages: Vec<RecordedPage>,
}

impl ReadBatch {
    /// Calls `consume` with the values of the destination column at `position`, in order.
    pub fn read_column(
        &self,
        position: usize,
        mut consume: impl FnMut(ArrayRef) -> Result<()>,
    ) -> Result<BTreeMap<usize, InputStats>, FileError> {
        self.read_batches(position, 0..self.row_groups.len(), false, |batch| consume(batch.values))
    }

    pub(super) fn read_batches(
        &self,
        position: usize,
        row_groups: Range<usize>,
        with_pages: bool,
        mut consume: impl FnMut(ColumnBatch) -> Result<()>,
    ) -> Result<BTreeMap<usize, InputStats>, FileError> {
        let mut all = BTreeMap::new();
        let mut next = row_groups.start;
        while let Some(&first) = self.groups_with_column(position, next..row_groups.end).first() {
            self.fill_missing(position, next..first, &mut consume)?;
            let small = SmallChunks::of(self, position, first..row_groups.end);
            next = first + small.as_ref().map_or(1, SmallChunks::count);
            if let Some(batch) = small.and_then(|small| small.read()) {
                consume(batch)?;
                continue;
            }
            for row_group in &self.row_groups[first..next] {
                self.read_chunk(row_group, position, with_pages, &mut consume)?.add_losses_to(&mut all);
            }
        }
        self.fill_missing(position, next..row_groups.end, &mut consume)?;
        Ok(all)
    }

    /// Returns the exhausted decoder.
    fn read_chunk<'a>(
        &'a self,
        row_group: &'a RowGroupRef,
        position: usize,
        with_pages: bool,
        consume: &mut impl FnMut(ColumnBatch) -> Result<()>,
    ) -> Result<ColumnDecoder<'a>, FileError> {
        let add_context = |error| self.scan.file_error(row_group.task_index, error);
        let rows = self.batch_rows(row_group, position..position + 1).map_err(add_context)?;
        let mut decoder = ColumnDecoder::open(self, row_group, position, rows, with_pages).map_err(add_context)?;
        while let Some(stored) = decoder.next().map_err(add_context)? {
            for (part, _) in split_by_size(&[stored], MAX_BATCH_BYTES) {
                let values = decoder.convert(&part[0]).map_err(add_context)?;
                let pages = decoder.take_pages();
                consume(ColumnBatch { values, changed: decoder.converter.changed, pages })?;
            }
        }
        Ok(decoder)
    }

    /// Calls `consume` with the default values of a column that all the given row groups lack. One array can span many
    /// row groups, so a column that few files have adds no per-file cost for the other files.
    fn fill_missing(
        &self,
        position: usize,
        row_groups: Range<usize>,
        consume: &mut impl FnMut(ColumnBatch) -> Result<()>,
    ) -> Result<()> {
        // Row groups from the table's data files precede those from source objects, and the two use different defaults.
        let own = self.row_groups[row_groups.clone()]
            .partition_point(|row_group| self.side_of(row_group) == ErrorSide::Destination);
        let first_source = row_groups.start + own;
        for (side, row_groups) in [
            (ErrorSide::Destination, row_groups.start..first_source),
            (ErrorSide::Source, first_source..row_groups.end),
        ] {
            let rows = self.rows_of(row_groups);
            for first in (0..rows).step_by(BATCH_ROWS as usize) {
                let values = self.missing_values(position, side, BATCH_ROWS.min(rows - first))?;
                consume(ColumnBatch { values, changed: true, pages: Vec::new() })?;
            }
        }
        Ok(())
    }

    fn missing_values(&self, position: usize, side: ErrorSide, rows: u64) -> Result<ArrayRef> {
        let reader = &self.scan.reader;
        let field = &reader.context.schema.as_struct().fields()[position];
        let data_type = reader.columns[position].data_type();
        missing_field(field, data_type, reader.mapper(side).defaults, rows as usize, None)
    }

    /// Calls `consume` with batches of whole rows. A batch has one array for each destination column.
    pub fn read_rows(
        &self,
        mut consume: impl FnMut(Vec<ArrayRef>) -> Result<()>,
    ) -> Result<BTreeMap<usize, InputStats>, FileError> {
        let mut all = BTreeMap::new();
        let mut next = 0;
        while next < self.row_groups.len() {
            let count = self.row_groups_in_one_batch(next);
            if count > 1 {
                consume(self.read_together(next..next + count, &mut all)?)?;
            } else {
                self.read_row_group(&self.row_groups[next], &mut all, &mut consume)?;
            }
            next += count.max(1);
        }
        Ok(all)
    }

    /// The number of row groups, starting at `first`, that are certain to fit in one batch of rows.
    fn row_groups_in_one_batch(&self, first: usize) -> usize {
        let mut bytes = 0u64;
        let fits = |row_group: &&RowGroupRef| {
            let cells = row_group.rows() * self.column_count() as u64;
            bytes = bytes
                .saturating_add(
                    row_group.decoded().map_or_else(|| max_decoded_bytes(row_group.chunks()), |decoded| decoded.bytes),
                )
                .saturating_add(cells * VALUE_BYTES);
            bytes <= MAX_BATCH_BYTES
        };
        self.row_groups[first..].iter().take_while(fits).count()
    }

    /// Reads all rows of the given row groups into one batch, a column at a time.
    fn read_together(
        &self,
        row_groups: Range<usize>,
        losses: &mut BTreeMap<usize, InputStats>,
    ) -> Result<Vec<ArrayRef>, FileError> {
        let column = |position| {
            let mut arrays = Vec::new();
            let keep = |batch: ColumnBatch| {
                arrays.push(batch.values);
                Ok(())
            };
            InputStats::merge(losses, self.read_batches(position, row_groups.clone(), false, keep)?);
            Ok(concatenated(&arrays)?)
        };
        (0..self.column_count()).map(column).collect()
    }

    fn read_row_group(
        &self,
        row_group: &RowGroupRef,
        losses: &mut BTreeMap<usize, InputStats>,
        consume: &mut impl FnMut(Vec<ArrayRef>) -> Result<()>,
    ) -> Result<(), FileError> {
        let add_context = |error| self.scan.file_error(row_group.task_index, error);
        let rows = self.batch_rows(row_group, 0..self.column_count()).map_err(add_context)?;
        let decoders =
            (0..self.column_count()).map(|position| ColumnDecoder::open(self, row_group, position, rows, false));
        let mut decoders = decoders.collect::<Result<Vec<_>>>().map_err(add_context)?;
        loop {
            let batches =
                decoders.iter_mut().map(ColumnDecoder::next).collect::<Result<Vec<_>>>().map_err(add_context)?;
            let Some(stored) = batches.into_iter().collect::<Option<Vec<_>>>() else { break };
            for (part, _) in split_by_size(&stored, MAX_BATCH_BYTES) {
                let columns = decoders.iter_mut().zip(&part).map(|(decoder, stored)| decoder.convert(stored));
                consume(columns.collect::<Result<_>>().map_err(add_context)?)?;
            }
        }
        for decoder in decoders {
            decoder.add_losses_to(losses);
        }
        Ok(())
    }

    fn batch_rows(&self, row_group: &RowGroupRef, columns: Range<usize>) -> Result<u64> {
        let stored = row_group.projection.stored.range(columns.clone()).map(|(_, stored)| stored).collect::<Vec<_>>();
        let constants = (columns.len() - stored.len()) as u64;
        let inputs = columns.flat_map(|position| self.inputs_of(row_group, position)).collect::<BTreeSet<_>>();
        let inputs = inputs.iter().map(|position| &row_group.projection.inputs[position]);
        row_group.batch_rows(stored.into_iter().chain(inputs), constants)
    }

    /// The positions of the file's columns from which the destination column at `position` is computed.
    fn inputs_of(&self, row_group: &RowGroupRef, position: usize) -> BTreeSet<usize> {
        let mapping = &row_group.projection.mapping;
        let policy = self.scan.reader.context.conversion.incompatible_values;
        mapping.sources.get(&position).map(|source| mapping.inputs_of(source, policy)).unwrap_or_default()
    }

    fn source_rows_of<'a>(
        &'a self,
        row_group: &'a RowGroupRef,
        columns: BTreeMap<usize, ArrayRef>,
        rows: Range<u64>,
    ) -> SourceRows<'a> {
        // A part of a chunk is only searched for the value that has failed, and that is then named by its row.
        let text = row_group.decoded().and_then(|decoded| decoded.text.as_ref()).filter(|_| rows.start == 0);
        self.scan.source_rows(
            row_group.task_index,
            &row_group.projection,
            columns,
            (rows.end - rows.start) as usize,
            text,
            row_group.first_row + rows.start,
        )
    }
}

/// Decodes some of the [`inputs`](super::reader::FileProjection::inputs) of one row group together.
pub(super) struct InputReader<'a> {
    batch: &'a ReadBatch,
    row_group: &'a RowGroupRef,
    readers: Vec<(usize, StoredColumnReader)>,
    batch_rows: u64,
    rows_left: u64,
}

impl<'a> InputReader<'a> {
    pub fn open(
        batch: &'a ReadBatch,
        row_group: &'a RowGroupRef,
        positions: &BTreeSet<usize>,
        batch_rows: u64,
    ) -> Result<Self> {
        let mut readers = Vec::new();
        for &position in positions {
            let column = row_group
                .projection
                .inputs
                .get(&position)
                .or_else(|| row_group.projection.stored.values().find(|stored| stored.position == position));
            let column = column.ok_or_else(|| Error::internal("an input of a computed column is not projected"))?;
            readers.push((position, row_group.open_column(column, batch_rows, false)?));
        }
        Ok(Self { batch, row_group, readers, batch_rows, rows_left: row_group.stored_rows() })
    }

    pub fn next(&mut self) -> Result<Option<SourceRows<'a>>> {
        let rows = self.rows_left.min(self.batch_rows);
        let first = self.row_group.stored_rows() - self.rows_left;
        self.rows_left -= rows;
        let mut columns = BTreeMap::new();
        for (position, reader) in &mut self.readers {
            columns.extend(reader.next_batch()?.map(|values| (*position, values)));
        }
        Ok((rows > 0).then(|| self.batch.source_rows_of(self.row_group, columns, first..first + rows)))
    }
}

/// Decodes one destination column of one row group. Every batch but the last spans the same number of input rows.
struct ColumnDecoder<'a> {
    batch: &'a ReadBatch,
    position: usize,
    row_group: &'a RowGroupRef,
    to: &'a NestedField,
    data_type: &'a DataType,
    input: ColumnInput<'a>,
    converter: ArrayConverter<'a>,
    batch_rows: u64,
    decoded: u64,
    /// The number of rows that have been converted.
    converted: u64,
}

enum ColumnInput<'a> {
    Constant(ArrayRef),
    Stored(StoredColumnReader, usize, &'a Conversion),
    Computed(InputReader<'a>, &'a ColumnSource),
}

impl<'a> ColumnDecoder<'a> {
    fn open(
        batch: &'a ReadBatch,
        row_group: &'a RowGroupRef,
        position: usize,
        batch_rows: u64,
        with_pages: bool,
    ) -> Result<Self> {
        let scan = &batch.scan;
        let context = &batch.scan.reader.context;
        let to = &context.schema.as_struct().fields()[position];
        let data_type = scan.reader.columns[position].data_type();

        let projection = &row_group.projection;
        let side = batch.side_of(row_group);
        let input = match (
            projection.mapping.sources.get(&position),
            projection.stored.get(&position),
            to.field_type.as_primitive_type(),
        ) {
            (Some(source @ (ColumnSource::Derived(_) | ColumnSource::Rescue)), ..) => ColumnInput::Computed(
                InputReader::open(batch, row_group, &batch.inputs_of(row_group, position), batch_rows)?,
                source,
            ),
            // Such a column may keep the text of the values that could not be parsed.
            (Some(source @ ColumnSource::Column(file_position, _)), _, Some(PrimitiveType::String))
                if row_group
                    .decoded()
                    .and_then(|decoded| decoded.text.as_ref())
                    .is_some_and(|text| text.losses.iter().any(|lost| lost.column == Some(*file_position))) =>
            {
                ColumnInput::Computed(
                    InputReader::open(batch, row_group, &[*file_position].into(), batch_rows)?,
                    source,
                )
            }
            (Some(ColumnSource::Column(file_position, conversion)), Some(stored), _) => {
                ColumnInput::Stored(row_group.open_column(stored, batch_rows, with_pages)?, *file_position, conversion)
            }
            (Some(ColumnSource::Partition(key)), _, Some(of)) => ColumnInput::Constant(array_of(
                std::iter::repeat_n(batch.partition_of(row_group)[*key].as_ref(), batch_rows as usize),
                of,
            )?),
            _ => ColumnInput::Constant(batch.missing_values(position, side, batch_rows)?),
        };
        let converter = ArrayConverter::new(scan.reader.mapper(side));
        Ok(Self { batch, position, row_group, to, data_type, input, converter, batch_rows, decoded: 0, converted: 0 })
    }

    /// Returns the selected rows of the next batch, before conversion.
    fn next(&mut self) -> Result<Option<ArrayRef>> {
        let rows = self.row_group.stored_rows();
        let span = self.decoded..rows.min(self.decoded + self.batch_rows);
        let count = (span.end - span.start) as usize;
        self.decoded = span.end;
        let stored = match &mut self.input {
            ColumnInput::Constant(values) => (count > 0).then(|| values.slice(0, count)),
            ColumnInput::Stored(reader, ..) => reader.next_batch()?,
            ColumnInput::Computed(reader, source) => {
                let source = *source;
                let Some(rows) = reader.next()? else { return Ok(None) };
                let values = catch_decoder_panic(|| rows.convert(self.position, source, &mut self.converter));
                Some(values.map_err(|error| self.locate_value(error, &rows))?)
            }
        };
        stored.map(|stored| select_rows(&stored, span, self.row_group.selection())).transpose()
    }

    fn convert(&mut self, stored: &ArrayRef) -> Result<ArrayRef> {
        match self.input {
            ColumnInput::Constant(_) | ColumnInput::Computed(..) => Ok(stored.clone()),
            ColumnInput::Stored(_, file_position, conversion) => {
                let first_row = self.converted;
                self.converted += stored.len() as u64;
                catch_decoder_panic(|| self.converter.convert(conversion, stored, None, self.to, self.data_type))
                    .map_err(|error| {
                        let rows = self.batch.source_rows_of(
                            self.row_group,
                            [(file_position, stored.clone())].into(),
                            first_row..self.converted,
                        );
                        self.locate_value(error, &rows)
                    })
            }
        }
    }

    /// Adds the value and its row to the error of converting `rows`.
    fn locate_value(&self, mut error: Error, rows: &SourceRows) -> Error {
        if error.kind != ErrorKind::BadValue || self.batch.side_of(self.row_group) != ErrorSide::Source {
            return error;
        }
        let context = &rows.mapper.context;
        let is_derived =
            matches!(self.input, ColumnInput::Computed(_, ColumnSource::Derived(_) | ColumnSource::Rescue));
        let fails = |path: &str, risk| match risk {
            ValueRisk::Derived => is_derived && path == self.to.name,
            _ if is_derived => false,
            ValueRisk::Cast => {
                context.conversion.incompatible_values == IncompatibleValues::Fail
                    || context.schema.field_by_name(path).is_some_and(|field| field.required)
            }
            ValueRisk::Nanoseconds => context.conversion.nanoseconds == Nanoseconds::Fail,
            ValueRisk::Required => true,
            ValueRisk::Unmatched | ValueRisk::Text => false,
        };
        if let Ok(Some(mut value)) = catch_decoder_panic(|| rows.first_offending(fails)) {
            value.uri = self.batch.scan.tasks[self.row_group.task_index].object.uri.clone();
            error.message =
                format!("{}, in {} {}", error.message, if rows.text.is_some() { "line" } else { "row" }, value.row);
            error.value = Some(value.into());
        }
        error
    }

    fn take_pages(&self) -> Vec<RecordedPage> {
        match &self.input {
            ColumnInput::Stored(StoredColumnReader::Parquet(reader), ..) => reader.take_pages(),
            _ => Vec::new(),
        }
    }

    fn add_losses_to(self, all: &mut BTreeMap<usize, InputStats>) {
        if self.converter.losses.values_set_null > 0 {
            InputStats::merge(all, [(self.row_group.task_index, self.converter.losses)].into());
        }
    }
}

/// Keeps the rows of `values` that fall in `ranges`. `span` gives the row numbers of `values` in the row group.
fn select_rows(values: &ArrayRef, span: Range<u64>, ranges: Option<&[Range<u64>]>) -> Result<ArrayRef> {
    let Some(ranges) = ranges else { return Ok(values.clone()) };
    let mut keep = vec![false; values.len()];
    for range in ranges[ranges.partition_point(|range| range.end <= span.start)..]
        .iter()
        .take_while(|range| range.start < span.end)
    {
        keep[(range.start.max(span.start) - span.start) as usize..(range.end.min(span.end) - span.start) as usize]
            .fill(true);
    }
    filter(values, &BooleanArray::from(keep)).map_err(Error::from)
}
