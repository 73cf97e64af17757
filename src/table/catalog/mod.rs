//! What hiberg needs of an Iceberg catalog. The iceberg crate's catalogs cannot carry overwrites or schema changes.

mod glue;
mod sqlite;

use async_trait::async_trait;
pub use glue::GlueCatalog;
use iceberg::spec::{FormatVersion, TableMetadata};
pub use sqlite::SqliteCatalog;

use super::paths::Paths;
use super::{Change, Refs, refs};
use crate::error::{Error, Result};
use crate::model::{TableName, json};
use crate::store::Store;

#[derive(Clone, Debug)]
pub struct Stored {
    pub metadata: TableMetadata,
    pub location: String,
    /// The tags and branches of a table of format version 1, which the iceberg crate neither reads nor writes.
    pub v1_refs: Refs,
}

#[derive(Debug)]
pub enum Outcome {
    Committed(Box<Stored>),
    /// The table is not as the change expected. An earlier try of the same change may be the reason.
    Conflict {
        tried: Option<String>,
    },
    /// The change may have landed, or may yet. `tried` is the metadata location that it would leave.
    Unknown {
        tried: Option<String>,
        cause: Error,
    },
}

#[async_trait]
pub trait Catalog: Send + Sync {
    fn store(&self) -> &Store;

    /// Whether anything has this name, be it an Iceberg table or not.
    async fn exists(&self, name: &TableName) -> Result<bool>;

    /// Where a new table goes unless told otherwise, if its namespace says. Fails if the table could not be created there.
    async fn default_location(&self, name: &TableName) -> Result<Option<String>>;

    /// Creates the namespace of `name` if it is missing, with `location` as the folder of its tables. There is nothing
    /// to do in a catalog that makes a namespace along with its first table.
    async fn ensure_namespace(&self, _name: &TableName, _location: Option<&str>) -> Result<()> {
        Ok(())
    }

    async fn load(&self, name: &TableName) -> Result<Option<Stored>>;

    async fn create(&self, name: &TableName, metadata: &TableMetadata) -> Result<Outcome>;

    /// Applies `change` if the table is still at `base`. Each call sends the change at most once.
    async fn commit(&self, name: &TableName, base: &Stored, change: &Change) -> Result<Outcome>;

    async fn drop_table(&self, name: &TableName) -> Result<()>;
}

/// The metadata files of catalogs that keep only a pointer to them.
impl Stored {
    async fn read(store: &Store, location: &str) -> Result<Self> {
        let mut bytes = store.get(location).await?.to_vec();
        if bytes.starts_with(&[0x1f, 0x8b]) {
            let packed = std::mem::take(&mut bytes);
            std::io::copy(&mut flate2::read::GzDecoder::new(&packed[..]), &mut bytes)
                .map_err(|cause| super::damaged(location, cause))?;
        }
        Self::parse(&bytes, location.into())
    }

    fn parse(bytes: &[u8], location: String) -> Result<Self> {
        let damaged = |cause| super::damaged(&location, cause);
        let metadata: TableMetadata = json::parse(bytes).map_err(damaged)?;
        let is_v1 = metadata.format_version() == FormatVersion::V1;
        let v1_refs = if is_v1 { refs::in_json(bytes).map_err(damaged)? } else { Refs::new() };
        Ok(Self { metadata, location, v1_refs })
    }

    async fn write(store: &Store, metadata: TableMetadata, previous: Option<&str>) -> Result<Self> {
        let location = Paths::of(&metadata).new_metadata_file(previous);
        store.put(&location, serde_json::to_vec(&metadata)?.into()).await?;
        Ok(Self { metadata, location, v1_refs: Refs::new() })
    }

    async fn write_next(&self, store: &Store, change: &Change) -> Result<Self> {
        let next = change.applied_to(&self.metadata, Some(self.location.clone()))?;
        if self.metadata.format_version() > FormatVersion::V1 {
            return Self::write(store, next, Some(&self.location)).await;
        }
        let mut json = serde_json::to_value(&next)?;
        json["refs"] = serde_json::to_value(refs::after(self.refs()?, change))?;
        let bytes = serde_json::to_vec(&json)?;
        let stored = Self::parse(&bytes, Paths::of(&next).new_metadata_file(Some(&self.location)))?;
        store.put(&stored.location, bytes.into()).await.map(|()| stored)
    }
}
