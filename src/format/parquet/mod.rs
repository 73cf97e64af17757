//! Reads Parquet files, and trusts no length or count in them.
//!
//! [`FooterReader`] fetches and checks a [`ParquetFooter`]. [`RowGroupColumn`] opens one top-level column of one row
//! group as a [`ColumnReader`] of its rows, or as a [`PageDecoder`] for a copy that reuses its pages. [`ParquetFormat`]
//! builds the [`FileFormat`](super::FileFormat) on `FooterReader` and `ColumnReader`.

mod annotation;
mod check;
mod column;
mod created_by;
mod decoded_size;
mod delta;
mod footer;
pub mod hybrid;
pub mod layout;
mod page_decoder;
mod pages;
mod read_options;
mod reader;
mod sanitize;
mod schema;
mod thrift;

pub use check::chunk_range;
pub use column::{ColumnReader, RowGroupColumn, batch_rows, read_chunks};
pub use created_by::CreatedBy;
pub use decoded_size::max_decoded_bytes;
pub use footer::{FooterReader, ParquetFooter, SMALL_OBJECT_BYTES};
pub use page_decoder::{PageDecoder, PageValues};
pub use pages::{FileBytes, RecordedPage};
pub(super) use read_options::is_julian_spark;
pub use reader::{ParquetFileReader, ParquetFormat};
use thrift::page_size;
