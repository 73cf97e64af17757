//! The only maintenance of a table under migration: old snapshots expire, and dead runs' leftovers are swept.

use iceberg::TableUpdate;

use super::Claim;
use crate::error::{Error, Result};
use crate::model::Settings;
use crate::store::{Scope, location};
use crate::table::Table;
use crate::table::paths::{Paths, metadata_version};

impl Claim {
    /// `sweep` also deletes every file of ours that the table does not refer to.
    ///
    /// The files are listed first, and deleted only after a commit has shown that the claim is still ours. Whoever
    /// wrote a listed file had claimed the table before us, so can no longer commit it.
    pub async fn tidy(&mut self, settings: &Settings, sweep: bool) -> Result<()> {
        let expired = self.table.expirable(settings.into())?;
        if expired.is_empty() && !sweep {
            return Ok(());
        }
        let listed = if sweep { Self::files_of_ours(&self.table).await? } else { Vec::new() };
        let snapshot_ids = expired.iter().map(|snapshot| snapshot.snapshot_id()).collect();
        let removal = vec![TableUpdate::RemoveSnapshots { snapshot_ids }];
        if listed.is_empty() {
            self.commit(removal).await?
        } else {
            self.fence(removal).await?
        }
        if location::is_managed(self.table.metadata().location()) {
            return Ok(());
        }

        let (table, paths) = (&self.table, Paths::of(self.table.metadata()));
        let mut unreferenced = if sweep { unreferenced(table, listed).await? } else { table.freed_by(expired).await? };
        unreferenced.retain(|uri| paths.is_ours(uri));
        table.store().delete(unreferenced).await.map_err(Error::on_destination)?;
        if sweep {
            table.store().abort_uploads_if_allowed(&paths.data_prefix()).await.map_err(Error::on_destination)?;
        }
        Ok(())
    }

    /// Every file that hiberg has written for this table, whether the table refers to it or not. None in S3 Tables,
    /// which removes them itself.
    pub async fn files_of_ours(table: &Table) -> Result<Vec<String>> {
        let (paths, mut files) = (Paths::of(table.metadata()), Vec::new());
        for folder in
            [paths.data_folder(), paths.metadata_folder()].into_iter().filter(|uri| !location::is_managed(uri))
        {
            let listing = table.store().list(&folder, Scope::Tree).await.map_err(Error::on_destination)?;
            files.extend(listing.objects.into_iter().map(|object| object.uri).filter(|uri| paths.is_ours(uri)));
        }
        Ok(files)
    }
}

async fn unreferenced(table: &Table, mut listed: Vec<String>) -> Result<Vec<String>> {
    let (metadata, paths) = (table.metadata(), Paths::of(table.metadata()));
    let mut referenced = table.reachable_from(metadata.snapshots().cloned().collect()).await?;
    referenced.extend(
        metadata
            .metadata_log()
            .iter()
            .map(|entry| entry.metadata_file.clone())
            .chain([table.metadata_location().into()]),
    );
    // A later metadata file may be another run's, on its way to becoming the table.
    let is_later = |uri: &str| {
        paths.is_our_metadata_file(uri) && metadata_version(uri) > metadata_version(table.metadata_location())
    };
    listed.retain(|uri| !referenced.contains(uri) && !is_later(uri));
    Ok(listed)
}
