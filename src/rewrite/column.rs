//! Decodes one destination column of a piece, in batches. Every value that is kept passes through here.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, BooleanArray, new_null_array};
use arrow::compute::filter;
use arrow::datatypes::DataType;
use iceberg::spec::NestedField;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::column::page::Page;

use super::convert::Converter;
use super::pages::{Column, Tap};
use super::piece::{Fault, Losses, Piece, Slice};
use super::values::array_of;
use super::weight::{decoded_bytes, parts};
use crate::error::{Error, Result};
use crate::footer::{contained, corrupt};
use crate::model::locked;
use crate::schema::{Origin, Step};

const BATCH_ROWS: u64 = 8192;
const BATCH_BYTES: u64 = 2 << 20;
/// A footer does not show how long the values of a dictionary are, so a batch that turns out larger is cut up.
const LARGEST_BATCH_BYTES: u64 = 8 << 20;

pub struct Batch {
    pub values: ArrayRef,
    /// Whether a value so far has been stored in another form than the file has it in.
    pub changed: bool,
    /// The pages decoded since the last batch, if they were asked for.
    pub pages: Vec<(usize, Page)>,
}

impl Piece {
    /// Hands `take` the values of the destination's column at `position`, in order.
    pub fn read_column(
        &self,
        position: usize,
        mut take: impl FnMut(ArrayRef) -> Result<()>,
    ) -> Result<BTreeMap<usize, Losses>, Fault> {
        self.read_batches(position, false, |batch| take(batch.values))
    }

    pub(super) fn read_batches(
        &self,
        position: usize,
        with_pages: bool,
        mut take: impl FnMut(Batch) -> Result<()>,
    ) -> Result<BTreeMap<usize, Losses>, Fault> {
        let mut all = BTreeMap::new();
        for slice in &self.slices {
            let blame = |error| self.job.fault(slice.item, error);
            let mut decoder =
                Decoder::open(self, slice, position, batch_rows(slice, position..position + 1), with_pages)
                    .map_err(blame)?;
            while let Some(stored) = decoder.next().map_err(blame)? {
                for (part, _) in parts(&[stored], LARGEST_BATCH_BYTES) {
                    let values = decoder.convert(&part[0]).map_err(blame)?;
                    let pages = locked(&decoder.tap).pages.as_mut().map(std::mem::take).unwrap_or_default();
                    take(Batch { values, changed: decoder.converter.changed, pages })?;
                }
            }
            decoder.add_losses_to(&mut all);
        }
        Ok(all)
    }

    /// Hands `take` whole rows, as an array for each of the destination's columns.
    pub(super) fn read_rows(
        &self,
        mut take: impl FnMut(Vec<ArrayRef>) -> Result<()>,
    ) -> Result<BTreeMap<usize, Losses>, Fault> {
        let mut all = BTreeMap::new();
        for slice in &self.slices {
            let (blame, rows) = (|error| self.job.fault(slice.item, error), batch_rows(slice, 0..self.column_count()));
            let decoders = (0..self.column_count()).map(|position| Decoder::open(self, slice, position, rows, false));
            let mut decoders = decoders.collect::<Result<Vec<_>>>().map_err(blame)?;
            loop {
                let batches = decoders.iter_mut().map(Decoder::next).collect::<Result<Vec<_>>>().map_err(blame)?;
                let Some(stored) = batches.into_iter().collect::<Option<Vec<_>>>() else { break };
                for (part, _) in parts(&stored, LARGEST_BATCH_BYTES) {
                    let columns = decoders.iter_mut().zip(&part).map(|(decoder, stored)| decoder.convert(stored));
                    take(columns.collect::<Result<_>>().map_err(blame)?)?;
                }
            }
            decoders.into_iter().for_each(|decoder| decoder.add_losses_to(&mut all));
        }
        Ok(all)
    }
}

/// The rows that make a batch of these columns about [`BATCH_BYTES`].
fn batch_rows(slice: &Slice, columns: Range<usize>) -> u64 {
    let group = slice.footer.metadata.row_group(slice.group);
    let chunks =
        slice.reading.stored[columns].iter().flatten().flat_map(|stored| &group.columns()[stored.leaves.clone()]);
    let rows = group.num_rows() as u64;
    (BATCH_BYTES * rows / decoded_bytes(chunks)).clamp(1, BATCH_ROWS.min(rows))
}

/// One destination column of one slice. Every batch but the last covers the same number of the row group's rows.
struct Decoder<'a> {
    slice: &'a Slice,
    to: &'a NestedField,
    data_type: &'a DataType,
    supply: Supply<'a>,
    tap: Arc<Mutex<Tap>>,
    converter: Converter<'a>,
    batch_rows: u64,
    decoded: u64,
}

enum Supply<'a> {
    Constant(ArrayRef),
    Stored(ParquetRecordBatchReader, &'a Step),
}

fn blame(tap: &Mutex<Tap>, column: &NestedField, cause: &dyn std::fmt::Display) -> Error {
    locked(tap).failure.take().unwrap_or_else(|| corrupt(format!("column {}: {cause}", column.name)))
}

impl<'a> Decoder<'a> {
    fn open(piece: &'a Piece, slice: &'a Slice, position: usize, batch_rows: u64, with_pages: bool) -> Result<Self> {
        let (job, target) = (&piece.job, &piece.job.reader.target);
        let (to, data_type) = (&target.schema.as_struct().fields()[position], job.reader.columns[position].data_type());
        let tap = Arc::new(Mutex::new(Tap { pages: with_pages.then(Vec::new), failure: None }));
        let supply =
            match (&slice.reading.recipe[position], &slice.reading.stored[position], to.field_type.as_primitive_type())
            {
                (Origin::Column(_, step), Some(stored), _) => {
                    let column = Column {
                        footer: &slice.footer,
                        group: slice.group,
                        first_leaf: stored.leaves.start,
                        data: &slice.data,
                        tap: tap.clone(),
                    };
                    let open = || {
                        ParquetRecordBatchReader::try_new_with_row_groups(
                            &stored.levels,
                            &column,
                            batch_rows as usize,
                            None,
                        )
                        .map_err(|cause| blame(&tap, to, &cause))
                    };
                    Supply::Stored(contained(open)?, step)
                }
                (Origin::Partition(key), _, Some(of)) => Supply::Constant(array_of(
                    std::iter::repeat_n(job.partition[*key].as_ref(), batch_rows as usize),
                    of,
                )?),
                _ => Supply::Constant(new_null_array(data_type, batch_rows as usize)),
            };
        let converter = Converter::new(&target.schema, target.settings.incompatible_values);
        Ok(Self { slice, to, data_type, supply, tap, converter, batch_rows, decoded: 0 })
    }

    /// The wanted rows of the next batch, as they are stored.
    fn next(&mut self) -> Result<Option<ArrayRef>> {
        let rows = self.slice.footer.metadata.row_group(self.slice.group).num_rows() as u64;
        let span = self.decoded..rows.min(self.decoded + self.batch_rows);
        let count = (span.end - span.start) as usize;
        self.decoded = span.end;
        let stored = match &mut self.supply {
            Supply::Constant(values) => (count > 0).then(|| values.slice(0, count)),
            Supply::Stored(reader, _) => {
                let batch = contained(|| reader.next().transpose().map_err(|cause| blame(&self.tap, self.to, &cause)))?;
                batch.map(|batch| batch.column(0).clone())
            }
        };
        if stored.as_ref().map_or(0, |stored| stored.len()) != count {
            return Err(blame(&self.tap, self.to, &format!("it does not hold the {rows} rows of its row group")));
        }
        stored.map(|stored| wanted(&stored, span, self.slice.wanted.as_deref())).transpose()
    }

    fn convert(&mut self, stored: &ArrayRef) -> Result<ArrayRef> {
        match self.supply {
            Supply::Constant(_) => Ok(stored.clone()),
            Supply::Stored(_, step) => {
                contained(|| self.converter.convert(step, stored, None, self.to, self.data_type))
            }
        }
    }

    fn add_losses_to(self, all: &mut BTreeMap<usize, Losses>) {
        if self.converter.losses.values_set_null > 0 {
            Losses::gather(all, [(self.slice.item, self.converter.losses)].into());
        }
    }
}

/// The part of `values`, which are the rows `span`, that lies in `ranges`.
fn wanted(values: &ArrayRef, span: Range<u64>, ranges: Option<&[Range<u64>]>) -> Result<ArrayRef> {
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
