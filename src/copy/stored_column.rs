//! Reads one column of a row group as its file stores it, from Parquet's pages or from rows that are decoded already.

use arrow::array::ArrayRef;

use super::read_batch::{ParquetRowGroup, RowGroupRef, RowGroupSource};
use super::reader::ProjectedColumn;
use crate::error::Result;
use crate::format::parquet::{self as parquet_format, ColumnReader, RowGroupColumn};

pub const BATCH_ROWS: u64 = 8192;
pub const BATCH_BYTES: u64 = 2 << 20;

pub enum StoredColumnReader {
    Parquet(ColumnReader),
    /// Decoded rows are few enough to be one batch.
    Decoded(Option<ArrayRef>),
}

impl StoredColumnReader {
    pub fn next_batch(&mut self) -> Result<Option<ArrayRef>> {
        match self {
            Self::Parquet(reader) => reader.next_batch(),
            Self::Decoded(values) => Ok(values.take()),
        }
    }
}

impl RowGroupRef {
    /// The number of rows at which a batch of `columns`, and of as many `added_columns`, takes about [`BATCH_BYTES`].
    pub(super) fn batch_rows<'a>(
        &self,
        columns: impl Iterator<Item = &'a ProjectedColumn>,
        added_columns: u64,
    ) -> Result<u64> {
        let Some(group) = self.parquet() else { return Ok(self.stored_rows()) };
        let columns = columns.map(|column| group.column(column)).collect::<Vec<_>>();
        parquet_format::batch_rows(&columns, added_columns, self.stored_rows(), BATCH_ROWS, BATCH_BYTES)
    }

    /// `batch_rows` must come from [`Self::batch_rows`].
    pub(super) fn open_column(
        &self,
        column: &ProjectedColumn,
        batch_rows: u64,
        with_pages: bool,
    ) -> Result<StoredColumnReader> {
        Ok(match &self.source {
            RowGroupSource::Parquet(group) => {
                StoredColumnReader::Parquet(group.column(column).open(&column.levels, batch_rows, with_pages)?)
            }
            RowGroupSource::Decoded(decoded) => {
                StoredColumnReader::Decoded(decoded.columns.get(&column.position).cloned())
            }
        })
    }
}

impl ParquetRowGroup {
    pub(super) fn column(&self, column: &ProjectedColumn) -> RowGroupColumn<'_> {
        let name = &self.footer.schema.fields[column.position].name;
        RowGroupColumn {
            footer: &self.footer,
            bytes: &self.data,
            row_group: self.group,
            leaves: column.leaves.clone(),
            name,
        }
    }
}
