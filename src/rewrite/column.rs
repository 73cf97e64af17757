//! Decodes one destination column of a piece, in batches. Every value that is kept passes through here.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, BooleanArray, new_null_array};
use arrow::compute::filter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::column::page::Page;

use super::convert::{self, Converter};
use super::pages::{Column, Tap};
use super::scan::{Fault, Piece, Slice};
use crate::error::{Error, Result};
use crate::footer::{contained, corrupt};
use crate::model::{IncompatibleValues, locked};
use crate::schema::Origin;

const BATCH_ROWS: u64 = 8192;
const BATCH_BYTES: u64 = 2 << 20;

/// What the policies took from one item.
#[derive(Clone, Debug, Default)]
pub struct Losses {
    pub values_set_null: u64,
    pub columns: BTreeSet<String>,
}

impl Losses {
    /// Adds `more` to `all`. Both are by the item's position.
    pub fn gather(all: &mut BTreeMap<usize, Self>, more: BTreeMap<usize, Self>) {
        for (item, more) in more {
            let losses = all.entry(item).or_default();
            losses.values_set_null += more.values_set_null;
            losses.columns.extend(more.columns);
        }
    }
}

pub struct Batch {
    pub values: ArrayRef,
    /// Whether a value so far has been stored in another form than the file has it in.
    pub changed: bool,
    /// The pages decoded since the last batch, if they were asked for.
    pub pages: Vec<(usize, Page)>,
}

impl Piece {
    pub fn rows(&self) -> u64 {
        self.slices.iter().map(Slice::rows).sum()
    }

    pub fn column_count(&self) -> usize {
        self.job.reader.columns.len()
    }

    /// The columns that are lost whatever their values.
    pub fn planned_losses(&self) -> BTreeMap<usize, Losses> {
        let lossy = self.slices.iter().filter(|slice| !slice.reading.lost_columns.is_empty());
        lossy
            .map(|slice| {
                (
                    slice.item,
                    Losses { values_set_null: 0, columns: slice.reading.lost_columns.iter().cloned().collect() },
                )
            })
            .collect()
    }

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
            // An error of the taker's is not the object's fault.
            let mut failure = None;
            let mut take = |batch| take(batch).inspect_err(|error| failure = Some(error.clone()));
            let read = self.read_slice(slice, position, with_pages, &mut take);
            let losses =
                read.map_err(|error| failure.map_or_else(|| self.job.fault(slice.item, error), Fault::from))?;
            if losses.values_set_null > 0 {
                Losses::gather(&mut all, [(slice.item, losses)].into());
            }
        }
        Ok(all)
    }

    fn read_slice(
        &self,
        slice: &Slice,
        position: usize,
        with_pages: bool,
        take: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<Losses> {
        let target = &self.job.reader.target;
        let (to, data_type) =
            (&target.schema.as_struct().fields()[position], self.job.reader.columns[position].data_type());
        let (Origin::Column(_, step), Some(stored)) =
            (&slice.reading.recipe[position], &slice.reading.stored[position])
        else {
            let rows = slice.rows().min(BATCH_ROWS) as usize;
            let constant = match (&slice.reading.recipe[position], to.field_type.as_primitive_type()) {
                (Origin::Partition(key), Some(of)) => {
                    convert::array_of(std::iter::repeat_n(self.job.partition[*key].as_ref(), rows), of)?
                }
                _ => new_null_array(data_type, rows),
            };
            for start in (0..slice.rows()).step_by(rows) {
                take(Batch {
                    values: constant.slice(0, rows.min((slice.rows() - start) as usize)),
                    changed: true,
                    pages: Vec::new(),
                })?;
            }
            return Ok(Losses::default());
        };

        let group = slice.footer.metadata.row_group(slice.group);
        let rows = group.num_rows() as u64;
        // Levels and views take room too, however well a page packs them.
        let chunks = group.columns()[stored.leaves.clone()].iter();
        let bytes = chunks
            .map(|chunk| chunk.uncompressed_size().max(chunk.num_values().saturating_mul(16)) as u64)
            .fold(1, u64::saturating_add);
        let batch_rows = (BATCH_BYTES * rows / bytes).clamp(1, BATCH_ROWS.min(rows));
        let tap = Arc::new(Mutex::new(Tap { pages: with_pages.then(Vec::new), failure: None }));
        let column = Column {
            footer: &slice.footer,
            group: slice.group,
            first_leaf: stored.leaves.start,
            data: &slice.data,
            tap: tap.clone(),
        };
        let blame = |cause: &dyn std::fmt::Display| {
            locked(&tap).failure.take().unwrap_or_else(|| corrupt(format!("column {}: {cause}", to.name)))
        };
        let open = || {
            ParquetRecordBatchReader::try_new_with_row_groups(&stored.levels, &column, batch_rows as usize, None)
                .map_err(|cause| blame(&cause))
        };
        let mut batches = contained(open)?;
        let mut converter =
            Converter::new(&target.schema, target.settings.incompatible_values == IncompatibleValues::SetNull);
        let mut decoded = 0;
        while let Some(batch) = contained(|| batches.next().transpose().map_err(|cause| blame(&cause)))? {
            let span = decoded..decoded + batch.num_rows() as u64;
            decoded = span.end;
            if decoded > rows {
                break;
            }
            let values = wanted(batch.column(0), span, slice.wanted.as_deref())?;
            let values = contained(|| converter.convert(step, &values, None, to, data_type))?;
            let pages = locked(&tap).pages.as_mut().map(std::mem::take).unwrap_or_default();
            take(Batch { values, changed: converter.changed, pages })?;
        }
        if decoded != rows {
            return Err(blame(&format!("it does not hold the {rows} rows of its row group")));
        }
        Ok(converter.losses)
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
