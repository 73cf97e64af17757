//! Edits to Iceberg tables.
