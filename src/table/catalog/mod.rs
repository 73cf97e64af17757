//! Iceberg catalogs. The iceberg crate's own catalogs cannot commit an overwrite, a rename or a type promotion.
//!
//! A [`Catalog`] loads a table as [`LoadedMetadata`], and answers a create or a commit with a [`CommitOutcome`].
//! [`GlueCatalog`], [`S3TablesCatalog`] and [`SqliteCatalog`] store a pointer to a metadata file that hiberg writes,
//! while the server of a [`RestCatalog`] writes that file itself. [`CatalogCapabilities`] describes such differences,
//! and [`CatalogListing`] lists namespaces and tables.

mod capabilities;
mod constraints;
mod glue;
mod glue_entry;
mod glue_index;
mod glue_optimizers;
mod glue_rename;
mod loaded_metadata;
mod rest;
mod s3tables;
mod sqlite;

use async_trait::async_trait;
pub use capabilities::CatalogCapabilities;
pub use constraints::CreateConstraints;
pub use glue::GlueCatalog;
pub use glue_optimizers::TableOptimizers;
use iceberg::spec::TableMetadata;
pub use loaded_metadata::LoadedMetadata;
pub use rest::RestCatalog;
pub use s3tables::S3TablesCatalog;
pub use sqlite::SqliteCatalog;

use super::{ManagedMaintenance, TableCommit};
use crate::error::{Error, ErrorKind, Result, none_if_kind};
use crate::model::TableName;
use crate::store::{AwsClients, RequestError, Store};

/// The result of one attempt to create a table or commit to it.
#[derive(Debug)]
pub enum CommitOutcome {
    Committed(Box<LoadedMetadata>),
    /// The table is not in the state that the change expected. An earlier attempt at the same change may be the reason.
    Conflict {
        tried: Option<String>,
    },
    /// The change may have landed, or may still land. `tried` is the metadata location that the table would then have.
    Unknown {
        tried: Option<String>,
        cause: Error,
    },
}

/// The operations that hiberg needs from an Iceberg catalog.
#[async_trait]
pub trait Catalog: Send + Sync {
    fn store(&self) -> &Store;

    /// The `type` of the catalog in config.toml, except that the embedded one is `sqlite` too.
    fn kind(&self) -> &'static str;

    fn is_same_name(&self, one: &TableName, other: &TableName) -> bool {
        one == other
    }

    /// The entries whose current metadata file is in `folder`, named as tables of `catalog`. The result is empty if the
    /// catalog's listings have no metadata locations, or if listing is denied.
    async fn entries_with_metadata_in(&self, _catalog: &str, _folder: &str) -> Result<Vec<TableName>> {
        Ok(Vec::new())
    }

    /// The catalog's Iceberg tables, named as tables of `catalog`, without those that this identity may not list.
    async fn entries(&self, catalog: &str) -> Result<Vec<TableName>> {
        let Some(listing) = self.listing() else { return Ok(Vec::new()) };
        let mut entries = Vec::new();
        for namespace in none_if_kind(ErrorKind::Denied, listing.namespaces().await)?.into_iter().flatten() {
            let tables = none_if_kind(ErrorKind::Denied, listing.tables(&namespace).await)?.into_iter().flatten();
            entries.extend(tables.map(|(name, _)| TableName {
                catalog: catalog.into(),
                namespace: namespace.clone(),
                name,
            }));
        }
        Ok(entries)
    }

    /// The store for a table that has been loaded or created, which may have credentials of its own.
    fn store_for(&self, _name: &TableName) -> Store {
        self.store().clone()
    }

    fn capabilities(&self) -> CatalogCapabilities {
        CatalogCapabilities::POINTER
    }

    /// Returns `None` for Glue, which callers list through its own API because that returns more than names.
    fn listing(&self) -> Option<&dyn CatalogListing> {
        None
    }

    /// Whether the catalog has an entry with this name, even one that is not an Iceberg table.
    async fn exists(&self, name: &TableName) -> Result<bool>;

    /// The default location of a new table, if its namespace determines one. Fails if the table could not be created
    /// there.
    async fn default_location(&self, name: &TableName) -> Result<Option<String>>;

    /// Creates the namespace of `name` if it is missing, with `location` as the folder of its tables. There is nothing
    /// to do in a catalog that makes a namespace along with its first table.
    async fn ensure_namespace(&self, _name: &TableName, _location: Option<&str>) -> Result<()> {
        Ok(())
    }

    async fn load(&self, name: &TableName) -> Result<Option<LoadedMetadata>>;

    async fn create(&self, name: &TableName, metadata: &TableMetadata) -> Result<CommitOutcome>;

    /// Applies `change` if the table is still at `base`. Each call sends the change at most once.
    async fn commit(&self, name: &TableName, base: &LoadedMetadata, change: &TableCommit) -> Result<CommitOutcome>;

    async fn drop_table(&self, name: &TableName) -> Result<()>;

    /// Gives a table another name in this catalog, which must be free.
    async fn rename_table(&self, from: &TableName, _to: &TableName) -> Result<()> {
        Err(Error::refused(format!("the catalog of {from} cannot rename a table")))
    }

    /// Whether a rename of this table was interrupted, so that only the same rename can be run on it.
    async fn is_being_renamed(&self, _name: &TableName) -> Result<bool> {
        Ok(false)
    }

    async fn maintenance(&self, _name: &TableName) -> Result<Option<ManagedMaintenance>> {
        Ok(None)
    }

    async fn set_maintenance(&self, _name: &TableName, _change: ManagedMaintenance) -> Result<()> {
        Ok(())
    }

    /// The names of the optimizers that the catalog starts on every Iceberg table.
    async fn optimizers(&self) -> Result<Vec<&'static str>> {
        Ok(Vec::new())
    }

    /// Switches those optimizers on or off for one table, and returns their names. It does nothing if this identity cannot look them up.
    async fn set_optimizers(&self, _name: &TableName, _is_on: bool) -> Result<Vec<&'static str>> {
        Ok(Vec::new())
    }

    /// Switches on all of a table's optimizers with `role`, and returns the names of those that are on.
    async fn start_optimizers(
        &self,
        name: &TableName,
        _role: &str,
        _may_delete_files: bool,
    ) -> Result<Vec<&'static str>> {
        Err(no_optimizers_error(name))
    }

    /// Stops the optimizers of a table from deleting files, as far as this identity can see them.
    async fn stop_optimizers_deleting_files(&self, _name: &TableName) -> Result<()> {
        Ok(())
    }

    /// Why some engine that uses this catalog would refuse the name, although the catalog accepts it.
    fn name_warning(&self, _name: &TableName) -> Option<String> {
        None
    }

    /// Whether Athena is a likely reader of the catalog's tables.
    fn is_read_by_athena(&self) -> bool {
        false
    }

    /// The number of days after which the service removes an unreferenced file. `None` if it never does.
    async fn unreferenced_file_days(&self) -> Result<Option<i32>> {
        Ok(None)
    }
}

/// Lists the namespaces and tables of a catalog. The levels of a namespace are joined with dots.
#[async_trait]
pub trait CatalogListing: Send + Sync {
    async fn has_namespace(&self, namespace: &str) -> Result<bool>;

    async fn namespaces(&self) -> Result<Vec<String>>;

    /// Returns each table's name and location. The location is empty if the listing does not include it.
    async fn tables(&self, namespace: &str) -> Result<Vec<(String, String)>>;
}

/// Points an AWS catalog's entry at `next`. Only a throttled request is retried, since it is known to have had no
/// effect.
async fn update_pointer<F>(
    aws: &AwsClients,
    service: &str,
    next: LoadedMetadata,
    send: impl Fn() -> F,
) -> Result<CommitOutcome>
where
    F: Future<Output = Result<(), RequestError>>,
{
    match aws.session.add_identity(aws.retry(service).send_once(send).await).await {
        Ok(Ok(())) => Ok(CommitOutcome::Committed(next.into())),
        Ok(Err(cause)) => Ok(CommitOutcome::Unknown { tried: Some(next.location), cause }),
        Err(error) if error.kind == ErrorKind::Conflict => Ok(CommitOutcome::Conflict { tried: Some(next.location) }),
        Err(error) => Err(error),
    }
}

pub fn no_optimizers_error(name: &TableName) -> Error {
    Error::refused(format!("{name} is not in Glue, and only Glue has optimizers")).hint("Leave out --optimizer-role.")
}

fn name_taken_error(name: &TableName) -> Error {
    Error::refused(format!("{name} already exists")).hint("Choose another name.")
}
