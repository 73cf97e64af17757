//! Which snapshots may go, and which files go with them.

use std::collections::HashSet;

use iceberg::spec::{SnapshotRef, TableMetadata};

use super::Table;
use crate::error::Result;

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub min_snapshots: usize,
    pub max_age_seconds: u64,
}

impl From<&crate::model::Settings> for Retention {
    fn from(settings: &crate::model::Settings) -> Self {
        Self { min_snapshots: settings.min_snapshots as usize, max_age_seconds: settings.max_snapshot_age_seconds }
    }
}

impl Table {
    /// The current snapshot and its ancestors, newest first.
    pub fn lineage(&self) -> impl Iterator<Item = &SnapshotRef> {
        let metadata = self.metadata();
        let parent = |snapshot: &&SnapshotRef| metadata.snapshot_by_id(snapshot.parent_snapshot_id()?);
        std::iter::successors(metadata.current_snapshot(), parent).take(metadata.snapshots().len())
    }

    /// The snapshots that are both too old and beyond the count to keep, and that no tag or branch names.
    pub fn expirable(&self, retention: Retention) -> Result<Vec<SnapshotRef>> {
        let age_ms = i64::try_from(retention.max_age_seconds).unwrap_or(i64::MAX).saturating_mul(1000);
        let cutoff = chrono::Utc::now().timestamp_millis().saturating_sub(age_ms);
        let newest = self
            .lineage()
            .take(retention.min_snapshots.max(1))
            .map(|snapshot| snapshot.snapshot_id())
            .collect::<HashSet<_>>();
        let old = self
            .metadata()
            .snapshots()
            .filter(|snapshot| snapshot.timestamp_ms() <= cutoff && !newest.contains(&snapshot.snapshot_id()));
        let mut old = old.cloned().collect::<Vec<_>>();
        if !old.is_empty() {
            let named = named_snapshots(self.metadata())?;
            old.retain(|snapshot| !named.contains(&snapshot.snapshot_id()));
        }
        Ok(old)
    }

    /// The manifest lists, manifests and live files of `snapshots`.
    pub async fn reachable_from(&self, snapshots: Vec<SnapshotRef>) -> Result<HashSet<String>> {
        let mut reachable = HashSet::new();
        for snapshot in snapshots {
            reachable.insert(snapshot.manifest_list().to_owned());
            let mut manifests = self.manifest_list(&snapshot).await?;
            manifests.retain(|manifest| reachable.insert(manifest.manifest_path.clone()));
            for files in self.live_files(&manifests).await? {
                reachable.extend(files.iter().map(|file| file.path.clone()));
            }
        }
        Ok(reachable)
    }

    /// What only `expired` snapshots referred to, once they have left the table.
    ///
    /// Holds only for a table in which a removed file never comes back, as in a migration. There a snapshot has
    /// nothing from an expired one that its parent lacks, so most snapshots need not be read.
    pub async fn freed_by(&self, expired: Vec<SnapshotRef>) -> Result<Vec<String>> {
        let metadata = self.metadata();
        let ids = expired.iter().map(|snapshot| snapshot.snapshot_id()).collect::<HashSet<_>>();
        let parents = expired.iter().filter_map(|snapshot| snapshot.parent_snapshot_id()).collect::<HashSet<_>>();
        let borders = metadata.snapshots().filter(|snapshot| {
            let parent = snapshot.parent_snapshot_id();
            parents.contains(&snapshot.snapshot_id())
                || parent.is_none_or(|parent| ids.contains(&parent) || metadata.snapshot_by_id(parent).is_none())
                || metadata.current_snapshot_id() == Some(snapshot.snapshot_id())
        });
        let kept = self.reachable_from(borders.cloned().collect()).await?;
        Ok(self.reachable_from(expired).await?.into_iter().filter(|uri| !kept.contains(uri)).collect())
    }
}

/// The iceberg crate looks a reference up by its name, but does not list them.
fn named_snapshots(metadata: &TableMetadata) -> Result<HashSet<i64>> {
    let json = serde_json::to_value(metadata)?;
    let references = json["refs"].as_object().into_iter().flat_map(|references| references.values());
    Ok(references.filter_map(|reference| reference["snapshot-id"].as_i64()).collect())
}
