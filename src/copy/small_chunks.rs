//! Decodes one column of consecutive small row groups as one array. Opening a decoder, and converting and encoding an
//! array, have fixed costs that exceed the cost of a few hundred values.

use std::ops::Range;
use std::sync::Arc;

use super::column::{ColumnBatch, MAX_BATCH_BYTES};
use super::convert::ArrayConverter;
use super::memory_size::memory_size;
use super::read_batch::{ReadBatch, RowGroupRef};
use super::stored_column::{BATCH_BYTES, BATCH_ROWS};
use crate::format::catch_decoder_panic;
use crate::format::parquet::{RowGroupColumn, read_chunks};
use crate::schema::ColumnSource;

/// Bounds the memory of chunks whose footers understate their size.
const MAX_CHUNKS: usize = 32;

/// The chunks of one destination column in consecutive Parquet row groups of the same schema, which fit in one batch.
pub(super) struct SmallChunks<'a> {
    batch: &'a ReadBatch,
    position: usize,
    first: &'a RowGroupRef,
    chunks: Vec<RowGroupColumn<'a>>,
    rows: u64,
}

impl<'a> SmallChunks<'a> {
    /// Takes as many of `row_groups` as it can, from the first on. Returns `None` if that is fewer than two.
    pub fn of(batch: &'a ReadBatch, position: usize, row_groups: Range<usize>) -> Option<Self> {
        let row_groups = &batch.row_groups[row_groups];
        let first = row_groups.first()?;
        let stored = first.projection.stored.get(&position)?;
        let (mut chunks, mut rows, mut bytes) = (Vec::new(), 0, 0u64);
        for row_group in row_groups.iter().take(MAX_CHUNKS) {
            let is_alike = Arc::ptr_eq(&row_group.projection, &first.projection) && row_group.selection().is_none();
            let Some(chunk) = row_group.parquet().filter(|_| is_alike).map(|group| group.column(stored)) else { break };
            bytes = bytes.saturating_add(chunk.decoded_bytes());
            if !chunk.is_flat() || rows + row_group.rows() > BATCH_ROWS || bytes > BATCH_BYTES {
                break;
            }
            rows += row_group.rows();
            chunks.push(chunk);
        }
        (chunks.len() > 1).then_some(Self { batch, position, first, chunks, rows })
    }

    pub fn count(&self) -> usize {
        self.chunks.len()
    }

    /// Returns `None` if the chunks must be read one by one, which ties each error and each loss to its object.
    pub fn read(&self) -> Option<ColumnBatch> {
        let (reader, projection) = (&self.batch.scan.reader, &self.first.projection);
        let ColumnSource::Column(_, conversion) = projection.mapping.sources.get(&self.position)? else { return None };
        let stored = read_chunks(&self.chunks, &projection.stored[&self.position].levels, self.rows).ok()?;
        let stored = stored.filter(|stored| memory_size(stored) <= MAX_BATCH_BYTES)?;
        let field = &reader.context.schema.as_struct().fields()[self.position];
        let data_type = reader.columns[self.position].data_type();
        let mut converter = ArrayConverter::new(reader.mapper(self.batch.side_of(self.first)));
        let values = catch_decoder_panic(|| converter.convert(conversion, &stored, None, field, data_type)).ok()?;
        (converter.losses.values_set_null == 0).then(|| ColumnBatch {
            values,
            changed: converter.changed,
            pages: Vec::new(),
        })
    }
}
