//! The embedded catalog: SQLite, in the layout of PyIceberg's `SqlCatalog`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use iceberg::spec::TableMetadata;
use rusqlite::{Connection, OptionalExtension, params};

use super::{Catalog, Change, Outcome, Stored};
use crate::error::{Error, Result};
use crate::model::TableName;
use crate::store::{Store, location};

/// Kept in SQLite's `user_version`. A file that PyIceberg made has 0, and the same layout.
const FORMAT_VERSION: u32 = 1;
const CATALOG_NAME: &str = "local";
const THE_TABLE: &str = "catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3";

const LAYOUT: &str = "
    CREATE TABLE IF NOT EXISTS iceberg_tables (
        catalog_name VARCHAR(255) NOT NULL,
        table_namespace VARCHAR(255) NOT NULL,
        table_name VARCHAR(255) NOT NULL,
        metadata_location VARCHAR(1000),
        previous_metadata_location VARCHAR(1000),
        iceberg_type VARCHAR(5) DEFAULT 'TABLE',
        PRIMARY KEY (catalog_name, table_namespace, table_name));
    CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
        catalog_name VARCHAR(255) NOT NULL,
        namespace VARCHAR(255) NOT NULL,
        property_key VARCHAR(255) NOT NULL,
        property_value VARCHAR(1000) NOT NULL,
        PRIMARY KEY (catalog_name, namespace, property_key));";

pub struct SqliteCatalog {
    lake: PathBuf,
    store: Store,
}

impl SqliteCatalog {
    pub fn new(lake: &Path, store: Store) -> Self {
        Self { lake: lake.into(), store }
    }

    fn file(&self) -> PathBuf {
        self.lake.join("catalog.db")
    }

    fn connect(&self) -> Result<Connection> {
        std::fs::create_dir_all(&self.lake).map_err(|cause| Error::io(self.lake.display(), cause))?;
        let connection = Connection::open(self.file())?;
        connection.busy_timeout(Duration::from_secs(30))?;
        match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => connection
                .execute_batch(&format!("BEGIN IMMEDIATE; {LAYOUT} PRAGMA user_version = {FORMAT_VERSION}; COMMIT"))?,
            FORMAT_VERSION => {}
            newer => {
                return Err(Error::newer_format(
                    format!("the local lake {}", self.file().display()),
                    newer,
                    FORMAT_VERSION,
                ));
            }
        }
        Ok(connection)
    }

    fn metadata_location(&self, name: &TableName) -> Result<Option<String>> {
        if !self.file().exists() {
            return Ok(None);
        }
        let query = format!("SELECT metadata_location FROM iceberg_tables WHERE {THE_TABLE}");
        Ok(self
            .connect()?
            .query_row(&query, [CATALOG_NAME, &name.namespace, &name.name], |row| row.get(0))
            .optional()?)
    }
}

#[async_trait]
impl Catalog for SqliteCatalog {
    fn store(&self) -> &Store {
        &self.store
    }

    async fn exists(&self, name: &TableName) -> Result<bool> {
        Ok(self.metadata_location(name)?.is_some())
    }

    async fn default_location(&self, name: &TableName) -> Result<Option<String>> {
        location::of_path(&self.lake.join("iceberg").join(&name.namespace).join(&name.name)).map(Some)
    }

    async fn load(&self, name: &TableName) -> Result<Option<Stored>> {
        match self.metadata_location(name)? {
            Some(location) => Stored::read(&self.store, &location).await.map(Some),
            None => Ok(None),
        }
    }

    async fn create(&self, name: &TableName, metadata: &TableMetadata) -> Result<Outcome> {
        let first = Stored::write(&self.store, metadata.clone(), None).await?;
        let mut connection = self.connect()?;
        let transaction = connection.transaction()?;
        transaction.execute(
            "INSERT OR IGNORE INTO iceberg_namespace_properties VALUES (?1, ?2, 'exists', 'true')",
            [CATALOG_NAME, &name.namespace],
        )?;
        let inserted = transaction.execute(
            "INSERT OR IGNORE INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location) VALUES (?1, ?2, ?3, ?4)",
            [CATALOG_NAME, &name.namespace, &name.name, &first.location],
        )?;
        transaction.commit()?;
        Ok(if inserted == 1 {
            Outcome::Committed(first.into())
        } else {
            Outcome::Conflict { tried: Some(first.location) }
        })
    }

    async fn commit(&self, name: &TableName, base: &Stored, change: &Change) -> Result<Outcome> {
        let next = base.write_next(&self.store, change).await?;
        let swapped = self.connect()?.execute(
            &format!("UPDATE iceberg_tables SET metadata_location = ?5, previous_metadata_location = ?4 WHERE {THE_TABLE} AND metadata_location = ?4"),
            params![CATALOG_NAME, name.namespace, name.name, base.location, next.location],
        )?;
        Ok(if swapped == 1 {
            Outcome::Committed(next.into())
        } else {
            Outcome::Conflict { tried: Some(next.location) }
        })
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        self.connect()?.execute(
            &format!("DELETE FROM iceberg_tables WHERE {THE_TABLE}"),
            [CATALOG_NAME, &name.namespace, &name.name],
        )?;
        Ok(())
    }
}
