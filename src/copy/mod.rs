//! Rewrites a unit's input files as Iceberg data files. It streams, uses all cores and keeps to one memory budget.
//!
//! [`UnitRewriter`] rewrites one unit. Its [`CopyReader`] splits the unit's [`FileScanTask`]s into [`ReadBatch`]es of
//! row groups, which are processed with the threads and memory of a [`CopyPool`]. For a format other than Parquet,
//! `decode` makes those row groups from chunks of its rows. `RowGroupEncoder` decodes, converts
//! and measures each column of a batch, and picks a `ChunkStrategy` for it: copy, recompress or encode the pages.
//! `RollingWriter` appends the resulting row groups to data files. Rows that must be sorted or repartitioned go through
//! [`rows`] instead, and `FileImporter` describes files that are added to the table without being copied.
//! [`SourceRows`] computes derived columns and the rescue column, and a [`ValueCheckTask`] counts offending values.

mod column;
mod computed;
mod constant;
mod convert;
mod decode;
mod defaults;
mod losses;
mod value_check;
pub mod value_json;

mod avro_writer;
mod chunk_strategy;
mod encode;
mod page_reuse;
mod parquet_writer;
mod pool;
mod rolling_writer;

mod leaf;
mod metrics;

mod clustered;
mod memory_size;
mod pause;
mod probe;
mod read_batch;
mod reader;
mod register;
mod row_group;
pub mod rows;
mod scan;
mod size_limit;
mod small_chunks;
mod spill;
mod stored_column;
#[cfg(test)]
mod tests;
mod unit;
mod values;

pub use computed::SourceRows;
pub use pause::PauseSwitch;
pub use pool::{CopyPool, STACK_BYTES};
pub use probe::PartitionProbe;
pub use read_batch::{FileError, FileScanTask, ReadBatch};
pub use reader::CopyReader;
pub use unit::UnitRewriter;
pub use value_check::ValueCheckTask;
pub use values::scalar_at;
