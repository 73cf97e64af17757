//! Iceberg tables in Glue, where a table's entry points at its metadata file.

use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_glue::types::{self, TableInput};
use iceberg::spec::TableMetadata;

use super::glue_entry::{shrink, table_input};
use super::glue_index::EntryIndex;
use super::glue_optimizers::CatalogOptimizers;
use super::glue_rename::RenameMark;
use super::{Catalog, CommitOutcome, LoadedMetadata, TableCommit, TableOptimizers, update_pointer};
use crate::error::{Error, ErrorKind, Result, none_if_kind};
use crate::model::TableName;
use crate::store::{AwsClients, LOCKED_METADATA_FILE, RequestError, Store, call_glue, classify, location};

pub(super) const METADATA_LOCATION: &str = "metadata_location";

/// The Iceberg tables of an AWS Glue Data Catalog.
pub struct GlueCatalog {
    pub(super) aws: Arc<AwsClients>,
    store: Store,
    index: EntryIndex,
    optimizers: CatalogOptimizers,
}

impl GlueCatalog {
    pub fn new(aws: Arc<AwsClients>) -> Self {
        Self {
            store: Store::new(aws.clone()),
            aws,
            index: EntryIndex::default(),
            optimizers: CatalogOptimizers::default(),
        }
    }

    /// Sends `input`, and a smaller one if Glue refuses its size.
    async fn write_entry<F>(
        &self,
        next: LoadedMetadata,
        mut input: TableInput,
        send: impl Fn(TableInput) -> F,
    ) -> Result<CommitOutcome>
    where
        F: Future<Output = Result<(), RequestError>>,
    {
        loop {
            match update_pointer(&self.aws, "Glue", next.clone(), || send(input.clone())).await {
                Err(error) if is_about_size(&error) && shrink(&mut input) => {}
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn entry(&self, name: &TableName) -> Result<Option<types::Table>> {
        none_if_kind(ErrorKind::NotFound, self.aws.get_table(&name.namespace, &name.name).await)
    }
}

fn is_about_size(error: &Error) -> bool {
    let message = error.message.to_lowercase();
    error.http_status == Some(413)
        || error.http_status == Some(400)
            && ["size", "too large", "exceed", "length"].iter().any(|word| message.contains(word))
            && error.kind == ErrorKind::Io
}

pub(super) fn resource(name: &TableName) -> String {
    format!("{}.{}", name.namespace, name.name)
}

pub(super) fn version_of(entry: &types::Table) -> Result<&str> {
    entry.version_id().ok_or_else(|| {
        Error::refused("Glue returned no version id for the table, so a commit could overwrite another")
            .hint("Check the endpoint.")
    })
}

pub(super) fn metadata_location(entry: &types::Table) -> Option<&String> {
    let parameters = entry.parameters()?;
    parameters
        .get(METADATA_LOCATION)
        .filter(|file| !file.ends_with(LOCKED_METADATA_FILE))
        .filter(|_| parameters.get("table_type").is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg")))
}

#[async_trait]
impl Catalog for GlueCatalog {
    fn store(&self) -> &Store {
        &self.store
    }

    fn kind(&self) -> &'static str {
        "glue"
    }

    fn is_read_by_athena(&self) -> bool {
        true
    }

    fn name_warning(&self, name: &TableName) -> Option<String> {
        let is_valid = |part: &&String| part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let part = [&name.namespace, &name.name].into_iter().find(|part| !is_valid(part))?;
        Some(format!(
            "Spark, Flink and other users of Iceberg's Java library refuse the name {part}, unless glue.skip-name-validation is set"
        ))
    }

    async fn optimizers(&self) -> Result<Vec<&'static str>> {
        self.optimizers.names(&self.aws).await
    }

    async fn set_optimizers(&self, name: &TableName, is_on: bool) -> Result<Vec<&'static str>> {
        self.optimizers.set_for_table(&self.aws, name, is_on).await
    }

    async fn start_optimizers(
        &self,
        name: &TableName,
        role: &str,
        may_delete_files: bool,
    ) -> Result<Vec<&'static str>> {
        TableOptimizers::of(&self.aws, name).await?.start(role, may_delete_files).await
    }

    async fn stop_optimizers_deleting_files(&self, name: &TableName) -> Result<()> {
        TableOptimizers::stop_deleting_files(&self.aws, name).await
    }

    async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<()> {
        self.rename(from, to).await
    }

    async fn is_being_renamed(&self, name: &TableName) -> Result<bool> {
        Ok(self.entry(name).await?.map(|entry| RenameMark::of(&entry)).transpose()?.flatten().is_some())
    }

    /// Glue stores names in lower case.
    fn is_same_name(&self, one: &TableName, other: &TableName) -> bool {
        resource(one).to_lowercase() == resource(other).to_lowercase()
    }

    async fn entries(&self, catalog: &str) -> Result<Vec<TableName>> {
        self.index.entries(&self.aws, catalog, None).await
    }

    async fn entries_with_metadata_in(&self, catalog: &str, folder: &str) -> Result<Vec<TableName>> {
        self.index.entries(&self.aws, catalog, Some(folder)).await
    }

    async fn exists(&self, name: &TableName) -> Result<bool> {
        Ok(self.entry(name).await?.is_some())
    }

    async fn default_location(&self, name: &TableName) -> Result<Option<String>> {
        let reply = call_glue!(self.aws, "glue:GetDatabase", &name.namespace, |glue| glue
            .get_database()
            .set_catalog_id(self.aws.catalog_id())
            .name(&name.namespace));
        let database = reply.map_err(|error| match error.kind {
            ErrorKind::NotFound => error.hint("Create the database first, or check its name."),
            _ => error,
        })?;
        let folder = database.database.and_then(|database| database.location_uri).filter(|uri| !uri.is_empty());
        let warehouse = self.aws.settings.warehouse.as_deref().map(|root| root.trim_end_matches('/'));
        let folder = folder.or(warehouse.map(|root| format!("{root}/{}.db", name.namespace)));
        Ok(folder.and_then(|folder| location::normalize(&folder).ok()).map(|folder| format!("{folder}/{}", name.name)))
    }

    async fn ensure_namespace(&self, name: &TableName, location: Option<&str>) -> Result<()> {
        // Check for the database first, so that a role that may create tables needs no permission to create databases.
        match self.default_location(name).await {
            Err(error) if error.kind == ErrorKind::NotFound => {}
            other => return other.map(drop),
        }
        let input = types::DatabaseInput::builder().name(&name.namespace).set_location_uri(location.map(Into::into));
        let input = input.build().map_err(Error::internal)?;
        let reply = call_glue!(self.aws, "glue:CreateDatabase", &name.namespace, |glue| glue
            .create_database()
            .set_catalog_id(self.aws.catalog_id())
            .database_input(input.clone()));
        none_if_kind(ErrorKind::Conflict, reply).map(drop)
    }

    async fn load(&self, name: &TableName) -> Result<Option<LoadedMetadata>> {
        let Some(entry) = self.entry(name).await? else { return Ok(None) };
        if let Some(mark) = RenameMark::of(&entry)? {
            return Err(mark.interrupted_error(name));
        }
        let says_iceberg = entry
            .parameters()
            .and_then(|all| all.get("table_type"))
            .is_some_and(|of| of.eq_ignore_ascii_case("iceberg"));
        let location = metadata_location(&entry).ok_or_else(|| {
            if says_iceberg {
                Error::refused("its Glue entry points at no metadata file, as happens during a cut-over")
                    .hint("If `hiberg cutover` or its --undo was interrupted, run that again.")
            } else {
                Error::refused("it is not an Iceberg table").hint("Name the migration's destination, not its source.")
            }
        })?;
        LoadedMetadata::read(&self.store, location).await.map(Some)
    }

    async fn create(&self, name: &TableName, metadata: &TableMetadata) -> Result<CommitOutcome> {
        let first = LoadedMetadata::write(&self.store, metadata.clone(), None).await?;
        let glue = self.aws.glue().await?;
        let input = table_input(name, &first, None)?;
        let send = |input: TableInput| async move {
            let request = glue
                .create_table()
                .set_catalog_id(self.aws.catalog_id())
                .database_name(&name.namespace)
                .table_input(input);
            Box::pin(request.send())
                .await
                .map(drop)
                .map_err(|failure| classify("glue:CreateTable", &resource(name), failure))
        };
        self.write_entry(first, input, send).await
    }

    async fn commit(&self, name: &TableName, base: &LoadedMetadata, change: &TableCommit) -> Result<CommitOutcome> {
        let next = base.write_next(&self.store, change).await?;
        // The pointer is compared here. The version id makes Glue reject the update if the entry changes after that.
        let Some(entry) = self.entry(name).await?.filter(|entry| metadata_location(entry) == Some(&base.location))
        else {
            return Ok(CommitOutcome::Conflict { tried: None });
        };
        let version = version_of(&entry)?;
        let glue = self.aws.glue().await?;
        let input = table_input(name, &next, Some((&entry, base.metadata.current_schema())))?;
        let send = |input: TableInput| async move {
            let request = glue.update_table().set_catalog_id(self.aws.catalog_id()).database_name(&name.namespace);
            // Glue caps a table's archived versions, and Iceberg keeps its own history.
            let request = request.table_input(input).version_id(version).skip_archive(true);
            Box::pin(request.send())
                .await
                .map(drop)
                .map_err(|failure| classify("glue:UpdateTable", &resource(name), failure))
        };
        self.write_entry(next, input, send).await
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        let reply = call_glue!(self.aws, "glue:DeleteTable", resource(name), |glue| glue
            .delete_table()
            .set_catalog_id(self.aws.catalog_id())
            .database_name(&name.namespace)
            .name(&name.name));
        none_if_kind(ErrorKind::NotFound, reply).map(drop)
    }
}
