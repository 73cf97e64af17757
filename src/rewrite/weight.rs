//! How much memory decoded values take, so that batches of them stay within a size.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use parquet::file::metadata::ColumnChunkMetaData;

/// About what `chunks` take once they are decoded. Never 0, so that it can be divided by.
pub fn decoded_bytes<'a>(chunks: impl IntoIterator<Item = &'a ColumnChunkMetaData>) -> u64 {
    // Levels and views take room too, however well a page packs them.
    let bytes = |chunk: &ColumnChunkMetaData| chunk.uncompressed_size().max(chunk.num_values().saturating_mul(16));
    chunks.into_iter().map(|chunk| bytes(chunk) as u64).fold(1, u64::saturating_add)
}

/// What the values take by themselves. Arrow's own count has the whole of every page that a view points into.
fn weight(values: &ArrayRef) -> u64 {
    let rows = values.len() as u64;
    match values.data_type() {
        DataType::Struct(_) => values.as_struct().columns().iter().map(weight).sum(),
        DataType::List(_) => {
            let (list, offsets) = (values.as_list::<i32>(), values.as_list::<i32>().value_offsets());
            4 * rows + weight(&list.values().slice(offsets[0] as usize, (offsets[list.len()] - offsets[0]) as usize))
        }
        DataType::BinaryView => 16 * rows + values.as_binary_view().total_buffer_bytes_used() as u64,
        DataType::FixedSizeBinary(length) => *length as u64 * rows,
        other => other.primitive_width().unwrap_or(1) as u64 * rows,
    }
}

/// Cuts a batch into parts of about `bytes` at most, each with its weight.
pub fn parts(batch: &[ArrayRef], bytes: u64) -> impl Iterator<Item = (Vec<ArrayRef>, u64)> {
    let (rows, total) = (batch[0].len(), batch.iter().map(weight).sum::<u64>());
    let step = rows.div_ceil(total.div_ceil(bytes.max(1)).max(1) as usize).max(1);
    (0..rows).step_by(step).map(move |start| {
        let length = step.min(rows - start);
        (batch.iter().map(|values| values.slice(start, length)).collect(), total * length as u64 / rows as u64)
    })
}
