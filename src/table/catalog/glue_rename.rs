//! Renames a table in Glue, which has no call for that.
//!
//! The old entry is locked first, so the table never has two writable entries. Then the new entry is created, and the
//! old one deleted. The lock records the rename, so the same statement finishes it after a kill.

use aws_sdk_glue::types::{Table, TableInput};
use serde::{Deserialize, Serialize};

use super::glue::{METADATA_LOCATION, metadata_location, resource, version_of};
use super::{Catalog, GlueCatalog, TableOptimizers, name_taken_error};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{TableName, random_id};
use crate::store::{LOCKED_METADATA_FILE, call_glue, location};

const RENAME_MARK: &str = "hiberg.rename";
/// The parameter of the new entry that holds the ids of the table's latest renames.
const RENAME_ID: &str = "hiberg.rename-ids";
const MAX_RENAME_IDS: usize = 20;
const FORMAT_VERSION: u32 = 1;

/// The value of the parameter `hiberg.rename` of a locked entry.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RenameMark {
    version: u32,
    id: String,
    to: String,
    metadata_location: String,
}

impl RenameMark {
    pub fn of(entry: &Table) -> Result<Option<Self>> {
        let Some(text) = entry.parameters().and_then(|parameters| parameters.get(RENAME_MARK)) else { return Ok(None) };
        let what = format!("the parameter {RENAME_MARK} of {}", entry.name());
        match serde_json::from_str::<Self>(text) {
            Ok(mark) if mark.version > FORMAT_VERSION => Err(Error::newer_format(what, mark.version, FORMAT_VERSION)),
            Ok(mark) => Ok(Some(mark)),
            Err(cause) => {
                Err(Error::refused(format!("{what} cannot be read: {cause}")).hint("Set it back to its earlier value."))
            }
        }
    }

    pub fn interrupted_error(&self, name: &TableName) -> Error {
        Error::refused(format!("its rename to {} is under way, or was interrupted", self.to))
            .hint(format!("To finish it, run ALTER TABLE {name} RENAME TO {} again.", self.to))
    }

    fn has_created(&self, entry: &Table) -> bool {
        rename_ids(entry).any(|id| id == self.id)
    }
}

fn rename_ids(entry: &Table) -> impl Iterator<Item = &str> {
    entry.parameters().and_then(|parameters| parameters.get(RENAME_ID)).into_iter().flat_map(|ids| ids.split(' '))
}

/// `entry` under `name`, pointing at `metadata`, with no mark but the parameter `added`.
fn input(entry: &Table, name: &TableName, metadata: &str, added: Option<(&str, String)>) -> Result<TableInput> {
    let mut parameters = entry.parameters.clone().unwrap_or_default();
    parameters.remove(RENAME_MARK);
    parameters.insert(METADATA_LOCATION.into(), metadata.into());
    parameters.extend(added.map(|(key, value)| (key.into(), value)));
    let input = TableInput::builder()
        .name(&name.name)
        .set_description(entry.description.clone())
        .set_owner(entry.owner.clone())
        .retention(entry.retention)
        .set_storage_descriptor(entry.storage_descriptor.clone())
        .set_partition_keys(entry.partition_keys.clone())
        .set_table_type(entry.table_type.clone());
    input.set_parameters(Some(parameters)).build().map_err(Error::internal)
}

impl GlueCatalog {
    pub(super) async fn rename(&self, from: &TableName, to: &TableName) -> Result<()> {
        let (locked, mark) = self.lock_for_rename(from, to).await?;
        if self.has_renamed_entry(from, to, &mark).await? {
            return self.drop_locked_entry(from, &mark).await;
        }
        let ids = format!("{} {}", mark.id, rename_ids(&locked).take(MAX_RENAME_IDS - 1).collect::<Vec<_>>().join(" "));
        let input_to = input(&locked, to, &mark.metadata_location, Some((RENAME_ID, ids.trim_end().into())))?;
        let created = call_glue!(self.aws, "glue:CreateTable", resource(to), |glue| glue
            .create_table()
            .set_catalog_id(self.aws.catalog_id())
            .database_name(&to.namespace)
            .table_input(input_to.clone()));
        if let Err(error) = created
            && !self.entry(to).await?.is_some_and(|entry| mark.has_created(&entry))
        {
            // After any other error the request may still succeed, so the lock must stay.
            if !matches!(error.kind, ErrorKind::Denied | ErrorKind::NotFound | ErrorKind::Conflict) {
                return Err(Error { hint: mark.interrupted_error(from).hint, ..error });
            }
            self.update_entry(from, &locked, input(&locked, from, &mark.metadata_location, None)?).await?;
            return Err(error.context(format!("{from} keeps its name")));
        }
        TableOptimizers::transfer(&self.aws, from, to).await?;
        self.drop_locked_entry(from, &mark).await
    }

    /// Another attempt may have finished the rename, and a new table may have the old name by now.
    async fn drop_locked_entry(&self, name: &TableName, mark: &RenameMark) -> Result<()> {
        let current = self.entry(name).await?.map(|entry| RenameMark::of(&entry)).transpose()?.flatten();
        if current.is_some_and(|current| current.id == mark.id) { self.drop_table(name).await } else { Ok(()) }
    }

    /// Whether an interrupted attempt created the new entry, which has been renamed again since.
    async fn has_renamed_entry(&self, from: &TableName, to: &TableName, mark: &RenameMark) -> Result<bool> {
        let folder = location::canonical(location::parent(&mark.metadata_location));
        for other in self.entries_with_metadata_in(&from.catalog, &folder).await? {
            if !self.is_same_name(&other, to) && self.entry(&other).await?.is_some_and(|entry| mark.has_created(&entry))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the locked entry and its mark. The entry may be locked for this rename already.
    async fn lock_for_rename(&self, from: &TableName, to: &TableName) -> Result<(Table, RenameMark)> {
        let read = async || self.entry(from).await?.ok_or_else(|| crate::table::Table::not_found(from));
        let mut entry = read().await?;
        let mut outcome = Ok(());
        if let Some(metadata) = metadata_location(&entry) {
            if self.exists(to).await? {
                return Err(name_taken_error(to));
            }
            let mark = RenameMark {
                version: FORMAT_VERSION,
                id: random_id(12),
                to: resource(to).to_lowercase(),
                metadata_location: metadata.clone(),
            };
            let missing_file = format!("{}{LOCKED_METADATA_FILE}", location::parent(metadata));
            let locked = input(&entry, from, &missing_file, Some((RENAME_MARK, serde_json::to_string(&mark)?)))?;
            outcome = self.update_entry(from, &entry, locked).await;
            entry = read().await?;
        }
        match RenameMark::of(&entry)? {
            Some(mark) if mark.to == resource(to).to_lowercase() => Ok((entry, mark)),
            Some(mark) => Err(mark.interrupted_error(from)),
            None => outcome.and(Err(Error::new(ErrorKind::Conflict, format!("someone else has just changed {from}"))
                .hint("Run the statement again."))),
        }
    }

    async fn update_entry(&self, name: &TableName, seen: &Table, input: TableInput) -> Result<()> {
        let version = version_of(seen)?;
        call_glue!(self.aws, "glue:UpdateTable", resource(name), |glue| glue
            .update_table()
            .set_catalog_id(self.aws.catalog_id())
            .database_name(&name.namespace)
            .table_input(input.clone())
            .version_id(version)
            .skip_archive(true))
        .map(drop)
    }
}
