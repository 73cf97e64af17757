//! Shows rows, and reads as little as it can to find them.
//!
//! [`source_rows`] and [`table_rows`] answer a [`RowQuery`] with a [`RowPreview`]. They skip the partitions, files and
//! row groups whose values or bounds rule out the query's condition. [`converted_rows`] gives some rows of one source
//! object beside what a plan would make of them. All three block, so call them on a thread that may block.

mod converted;
mod file;
mod source;
mod table;

use arrow::array::ArrayRef;
pub use converted::{ConvertedCell, ConvertedRows, FirstRow, converted_rows};
use serde_json::Value as Json;
pub use source::source_rows;
pub use table::{TableVersion, table_rows};

use crate::copy::scalar_at;
use crate::schema::condition::ColumnRange;
use crate::schema::{SourceField, SourceValue};

pub const MAX_PREVIEW_ROWS: u32 = 100_000;
const BATCH_ROWS: u64 = 8192;
const BATCH_BYTES: u64 = 8 << 20;
/// A column is fetched page by page, so these threads mostly wait for the store.
const READING_THREADS: usize = 16;

/// Which rows to show.
#[derive(Clone)]
pub struct RowQuery {
    /// A SQL condition on top-level columns.
    pub condition: Option<String>,
    pub limit: usize,
}

/// The result of a [`RowQuery`]. Every row has a value for each column.
#[derive(Default)]
pub struct RowPreview {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Json>>,
}

impl RowQuery {
    fn batch_rows(&self) -> u64 {
        if self.condition.is_some() { BATCH_ROWS } else { BATCH_ROWS.min(self.limit as u64) }
    }
}

/// The value at `row` for a condition. A nested value can only be tested for null.
fn range_at<'a>(values: &'a ArrayRef, row: usize, field: &SourceField) -> ColumnRange<'a> {
    // Invalid UTF-8 stands in for a nested value, since no literal can be compared with it.
    let value = || field.leaf().map_or(Some(SourceValue::Bytes(&[0xff])), |of| scalar_at(values, row, of));
    ColumnRange::Exactly(values.is_valid(row).then(value).flatten())
}
