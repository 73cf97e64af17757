//! Looks for another catalog entry of the same table, such as `register_table` makes.
//!
//! Two entries share their files but not their history, so a file that one no longer needs may be part of the other.
//! No catalog records this. There are three signs: the catalog lists another entry in the table's folder, the table
//! was created under another entry, or the folder holds commits that this entry did not make.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt};

use super::Table;
use super::catalog::{Catalog, LoadedMetadata};
use super::paths::{TablePaths, metadata_version};
use super::property::{CREATED_IN, DATA_PATH};
use crate::error::{ErrorKind, Result, none_if_kind};
use crate::model::TableName;
use crate::store::{ListScope, location};

/// At most this many of the metadata files that are not in the table's log are read, newest first.
const MAX_METADATA_FILES_READ: usize = 16;
const MAX_CONCURRENT_LOADS: usize = 16;
/// The property, and the two older ones that Iceberg's Java library still follows.
const DATA_PATH_KEYS: [&str; 3] = [DATA_PATH, "write.object-storage.path", "write.folder-storage.path"];

/// Identifies a catalog entry by the catalog's kind and not its configured name, so the result is the same on every
/// machine.
pub(super) fn entry_name(catalog: &dyn Catalog, name: &TableName) -> String {
    format!("{}:{}.{}", catalog.kind(), name.namespace, name.name)
}

impl Table {
    /// Describes the evidence for a second catalog entry, if there is any.
    pub(super) async fn second_entry(&self) -> Result<Option<String>> {
        let created_in = self.metadata().properties().get(CREATED_IN).and_then(|entry| entry.split_once(':'));
        let folder = location::canonical(location::parent(self.metadata_location()));
        let mut candidates = self.catalog.entries_with_metadata_in(&self.name.catalog, &folder).await?;
        if let Some((_, name)) = created_in.filter(|(kind, _)| *kind == self.catalog.kind()) {
            candidates.extend(TableName::parse(name, &self.name.catalog));
        }
        for name in candidates.iter().filter(|name| !self.catalog.is_same_name(name, &self.name)) {
            if self.is_also_named(name).await {
                return Ok(Some(format!("{name} is another catalog entry for the same table")));
            }
        }
        // The other two signs remain after the second entry is dropped, so the owner can override them with
        // `gc.enabled=true`.
        if self.gc_enabled() == Some(true) {
            return Ok(None);
        }
        let evidence = match created_in.filter(|(kind, _)| *kind != self.catalog.kind()) {
            Some((kind, name)) => Some(format!("it was created as {name} in a {kind} catalog")),
            None => {
                self.foreign_commit().await?.map(|file| format!("{file} may have been committed through another entry"))
            }
        };
        Ok(evidence.map(|evidence| format!("{evidence}, which may still use its files (if not, set gc.enabled=true)")))
    }

    /// The folders in this table's location that the catalog's other tables write their data files to.
    pub async fn data_folders_of_other_tables(&self) -> Result<Vec<String>> {
        let root = location::canonical(self.metadata().location());
        let load = |name: TableName| async move {
            match self.catalog.load(&name).await {
                Err(error)
                    if matches!(
                        error.kind,
                        ErrorKind::Refused | ErrorKind::NotFound | ErrorKind::Denied | ErrorKind::Corrupt
                    ) =>
                {
                    Ok(Vec::new())
                }
                Err(error) => Err(error.context(name)),
                Ok(other) => {
                    let other = other.filter(|other| other.metadata.uuid() != self.metadata().uuid());
                    let paths = other.iter().flat_map(|other| {
                        DATA_PATH_KEYS.iter().filter_map(|key| other.metadata.properties().get(*key))
                    });
                    Ok(paths.map(|path| location::canonical(path.trim())).collect())
                }
            }
        };
        let entries = futures::stream::iter(self.catalog.entries(&self.name.catalog).await?);
        let mut folders = entries.map(load).buffer_unordered(MAX_CONCURRENT_LOADS).try_concat().await?;
        folders.retain(|folder| location::contains(&root, folder));
        Ok(folders)
    }

    /// Whether the entry `name` refers to this table. An entry that cannot be read is assumed to.
    async fn is_also_named(&self, name: &TableName) -> bool {
        match self.catalog.load(name).await {
            Ok(other) => other.is_some_and(|other| other.metadata.uuid() == self.metadata().uuid()),
            // It is not an Iceberg table, or its metadata is gone.
            Err(error) => !matches!(error.kind, ErrorKind::Refused | ErrorKind::NotFound),
        }
    }

    /// Finds a metadata file of this table that was committed through another catalog entry.
    ///
    /// A failed commit also leaves a file that is not in the metadata log. hiberg leaves such files itself, so a file
    /// that hiberg wrote counts only if its parent is not in the log either. Any other writer's file counts, since
    /// nothing tells the two cases apart.
    async fn foreign_commit(&self) -> Result<Option<String>> {
        let paths = TablePaths::of(self.metadata());
        let folder = paths.metadata_folder();
        if location::is_managed(&folder) {
            return Ok(None);
        }
        let Some(listing) = none_if_kind(ErrorKind::Denied, self.store().list(&folder, ListScope::Level).await)? else {
            return Ok(None);
        };
        // Load the table after the listing, so that its log has every listed file that was committed through this
        // entry.
        let now = self.catalog.load(&self.name).await?;
        let mut history = HashSet::new();
        for loaded in now.iter().chain([&self.loaded]) {
            let logged = loaded.metadata.metadata_log().iter().map(|entry| &entry.metadata_file);
            history.extend(logged.chain([&loaded.location]).map(|uri| location::canonical(uri)));
        }
        let oldest = history.iter().filter_map(|uri| metadata_version(uri)).min();
        let is_outside =
            |uri: &String| uri.ends_with(".metadata.json") && metadata_version(uri) >= oldest && !history.contains(uri);
        let outside = listing.objects.into_iter().map(|object| object.uri).filter(is_outside).collect::<Vec<_>>();
        for uri in outside.iter().rev().take(MAX_METADATA_FILES_READ) {
            let Ok(LoadedMetadata { metadata, .. }) = LoadedMetadata::read(self.store(), uri).await else {
                continue;
            };
            let parent = metadata.metadata_log().last().map(|entry| location::canonical(&entry.metadata_file));
            let is_foreign = !self.capabilities().assigns_location && !paths.is_our_metadata_file(uri);
            if metadata.uuid() == self.metadata().uuid() && (is_foreign || parent.as_ref().is_some_and(is_outside)) {
                return Ok(Some(uri.clone()));
            }
        }
        Ok(None)
    }
}
