//! Finds the snapshots that may expire, and the files that only they refer to.

use std::collections::HashSet;

use iceberg::spec::{MAIN_BRANCH, SnapshotRef, SnapshotRetention};

use super::property::MAX_REF_AGE;
use super::{SnapshotRefs, Table};
use crate::error::Result;

/// How many snapshots each branch keeps at least, and the age at which the others expire.
#[derive(Clone, Copy, Debug)]
pub struct RetentionPolicy {
    pub min_snapshots: usize,
    pub max_age_seconds: u64,
}

impl From<&crate::model::Settings> for RetentionPolicy {
    fn from(settings: &crate::model::Settings) -> Self {
        Self { min_snapshots: settings.min_snapshots as usize, max_age_seconds: settings.max_snapshot_age_seconds }
    }
}

impl Table {
    /// The current snapshot and its ancestors, newest first.
    pub fn lineage(&self) -> impl Iterator<Item = &SnapshotRef> {
        self.ancestors(self.metadata().current_snapshot_id())
    }

    pub fn ancestors(&self, of: Option<i64>) -> impl Iterator<Item = &SnapshotRef> {
        let metadata = self.metadata();
        let parent = |snapshot: &&SnapshotRef| metadata.snapshot_by_id(snapshot.parent_snapshot_id()?);
        std::iter::successors(of.and_then(|id| metadata.snapshot_by_id(id)), parent).take(metadata.snapshots().len())
    }

    /// The snapshots that are older than the maximum age, beyond the minimum count of each branch, and not tagged. A
    /// branch's own retention settings can keep more snapshots than `retention` does, but never fewer.
    pub fn expirable(&self, retention: RetentionPolicy) -> Result<Vec<SnapshotRef>> {
        self.expirable_without(retention, &SnapshotRefs::new())
    }

    /// The tags and branches, other than `main`, whose snapshot is older than their `max-ref-age-ms` or the table's.
    pub fn expired_refs(&self) -> Result<SnapshotRefs> {
        let (now, default) = (chrono::Utc::now().timestamp_millis(), self.property::<i64>(MAX_REF_AGE)?);
        let mut refs = self.refs()?;
        refs.retain(|name, reference| {
            let (SnapshotRetention::Tag { max_ref_age_ms } | SnapshotRetention::Branch { max_ref_age_ms, .. }) =
                reference.retention;
            let age = self
                .metadata()
                .snapshot_by_id(reference.snapshot_id)
                .map(|snapshot| now.saturating_sub(snapshot.timestamp_ms()));
            name != MAIN_BRANCH && max_ref_age_ms.or(default).is_some_and(|limit| age > Some(limit))
        });
        Ok(refs)
    }

    /// As [`Table::expirable`], once the tags and branches `removed` are gone.
    pub fn expirable_without(&self, retention: RetentionPolicy, removed: &SnapshotRefs) -> Result<Vec<SnapshotRef>> {
        let now = chrono::Utc::now().timestamp_millis();
        let is_old = |snapshot: &SnapshotRef, age_ms: i64| snapshot.timestamp_ms() <= now.saturating_sub(age_ms);
        let age_ms = i64::try_from(retention.max_age_seconds).unwrap_or(i64::MAX).saturating_mul(1000);
        let mut old =
            self.metadata().snapshots().filter(|snapshot| is_old(snapshot, age_ms)).cloned().collect::<Vec<_>>();
        if old.is_empty() {
            return Ok(old);
        }
        let mut kept = HashSet::new();
        for (_, reference) in self.refs()?.into_iter().filter(|(name, _)| !removed.contains_key(name)) {
            let (count, age_ms) = match reference.retention {
                SnapshotRetention::Tag { .. } => (1, None),
                SnapshotRetention::Branch { min_snapshots_to_keep: count, max_snapshot_age_ms, .. } => {
                    (retention.min_snapshots.max(count.unwrap_or(1).max(1) as usize), max_snapshot_age_ms)
                }
            };
            let stays = |(newer, snapshot): &(usize, &SnapshotRef)| {
                *newer < count || age_ms.is_some_and(|age| !is_old(snapshot, age))
            };
            let ancestors = self.ancestors(Some(reference.snapshot_id)).enumerate();
            kept.extend(ancestors.take_while(stays).map(|(_, snapshot)| snapshot.snapshot_id()));
        }
        old.retain(|snapshot| !kept.contains(&snapshot.snapshot_id()));
        Ok(old)
    }

    /// The snapshots that were the current one at some time in the last `seconds`.
    pub fn recently_current(&self, seconds: u64) -> HashSet<i64> {
        let age_ms = i64::try_from(seconds).unwrap_or(i64::MAX).saturating_mul(1000);
        let since = chrono::Utc::now().timestamp_millis().saturating_sub(age_ms);
        let changes = self.metadata().history().windows(2);
        changes.filter(|change| change[1].timestamp_ms > since).map(|change| change[0].snapshot_id).collect()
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

    /// Every file that the table needs: its metadata and statistics files, and those of all its snapshots.
    pub async fn needed_files(&self) -> Result<HashSet<String>> {
        let metadata = self.metadata();
        let mut needed = self.reachable_from(metadata.snapshots().cloned().collect()).await?;
        needed.insert(self.metadata_location().into());
        needed.extend(metadata.metadata_log().iter().map(|entry| entry.metadata_file.clone()));
        needed.extend(metadata.statistics_iter().map(|file| file.statistics_path.clone()));
        needed.extend(metadata.partition_statistics_iter().map(|file| file.statistics_path.clone()));
        Ok(needed)
    }

    /// The files that only the `expired` snapshots referred to. Those snapshots must already be removed from the table.
    ///
    /// This is correct only if a removed file is never added again, as in a migration. Then two snapshots share a file
    /// only if every snapshot between them has it, so it is enough to read the snapshots that border on expired ones.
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
