//! Looking around: what the catalogs hold, where a table stands, and what is in its files. Nothing here writes to a table.

mod catalogs;
mod files;
mod peek;
mod peek_avro;
mod tables;

pub use catalogs::{Database, Identity, Listed};
pub use files::{ObjectState, SourceObject, TableFile};
pub use peek::Peek;
pub(super) use tables::Weight;
pub use tables::{Basis, Destination, Partitions, Stand};
