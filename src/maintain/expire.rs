//! Expires snapshots, and then deletes the files that only they referred to.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use iceberg::spec::SnapshotRef;
use iceberg::{TableRequirement, TableUpdate};
use serde::Serialize;

use crate::error::Result;
use crate::model::json::SnapshotId;
use crate::model::text::{abbreviate_list, count, duration, pluralize};
use crate::provenance::loaded::record_rollbacks;
use crate::store::location::canonical;
use crate::table::delete::{FileDeleter, GcSetBy};
use crate::table::{RetentionPolicy, Table, TableCommit};

/// The snapshots to expire and the files to delete. It is both the plan and, after `run`, the result.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotExpiry {
    pub min_snapshots: usize,
    pub max_age_seconds: u64,
    pub expired_snapshots: Vec<SnapshotId>,
    /// The tags and branches that are past their retention.
    pub expired_refs: Vec<String>,
    pub snapshots_kept: u64,
    /// The number of kept snapshots that are old enough to expire, but were current within the maximum age.
    pub recently_current: u64,
    pub files_deleted: u64,
    /// The number of files that become unreferenced, but that hiberg may not delete.
    pub files_left: u64,
    /// Why no file is deleted, if none is.
    pub files_left_because: Option<String>,
    #[serde(skip)]
    unreferenced: Vec<String>,
    /// `None` if no file becomes unreferenced.
    #[serde(skip)]
    deleter: Option<Arc<FileDeleter>>,
}

async fn referenced_files(table: &Table, snapshots: Vec<SnapshotRef>) -> Result<HashSet<String>> {
    let metadata = table.metadata();
    let ids = snapshots.iter().map(|snapshot| snapshot.snapshot_id());
    let statistics = ids.flat_map(|id| {
        let of_columns = metadata.statistics_for_snapshot(id).map(|file| file.statistics_path.clone());
        of_columns
            .into_iter()
            .chain(metadata.partition_statistics_for_snapshot(id).map(|file| file.statistics_path.clone()))
    });
    let statistics = statistics.collect::<Vec<_>>();
    Ok(table.reachable_from(snapshots).await?.iter().chain(&statistics).map(|uri| canonical(uri)).collect())
}

impl SnapshotExpiry {
    /// A limit that is not given comes from the table's managed maintenance (in S3 Tables), or else from its properties.
    pub async fn plan(table: &Table, max_age_seconds: Option<u64>, min_snapshots: Option<usize>) -> Result<Self> {
        let retention = match (min_snapshots, max_age_seconds) {
            (Some(min_snapshots), Some(max_age_seconds)) => RetentionPolicy { min_snapshots, max_age_seconds },
            _ => {
                let own = table.retention()?;
                let managed = table.maintenance().await?.unwrap_or_default();
                let kept = managed.min_snapshots.map(|count| count as usize);
                RetentionPolicy {
                    min_snapshots: min_snapshots.or(kept).unwrap_or(own.min_snapshots),
                    max_age_seconds: max_age_seconds
                        .or(managed.max_snapshot_age_seconds)
                        .unwrap_or(own.max_age_seconds),
                }
            }
        };
        let expired_refs = table.expired_refs()?;
        let mut expired = table.expirable_without(retention, &expired_refs)?;
        let old_snapshots = expired.len();
        // On a quiet table, a mistake would otherwise become final as soon as a commit replaced the old snapshot.
        if max_age_seconds.is_none() {
            let recent = table.recently_current(retention.max_age_seconds);
            expired.retain(|snapshot| !recent.contains(&snapshot.snapshot_id()));
        }
        let recently_current = (old_snapshots - expired.len()) as u64;
        let ids = expired.iter().map(|snapshot| snapshot.snapshot_id()).collect::<BTreeSet<_>>();
        let kept = table
            .metadata()
            .snapshots()
            .filter(|snapshot| !ids.contains(&snapshot.snapshot_id()))
            .cloned()
            .collect::<Vec<_>>();
        let snapshots_kept = kept.len() as u64;
        let mut freed = referenced_files(table, expired).await?;
        if !freed.is_empty() {
            // Every kept snapshot is read, because after a rollback or a cherry-pick any of them may refer to an old
            // file.
            let needed = referenced_files(table, kept).await?;
            freed.retain(|uri| !needed.contains(uri));
        }
        let deleter =
            if freed.is_empty() { None } else { Some(Arc::new(table.deleter(GcSetBy::OwnerOrCatalog).await?)) };
        let deletable =
            freed.iter().filter(|uri| deleter.as_ref().is_some_and(|deleter| deleter.may_delete(uri))).count();
        Ok(Self {
            min_snapshots: retention.min_snapshots,
            max_age_seconds: retention.max_age_seconds,
            expired_snapshots: ids.into_iter().map(SnapshotId).collect(),
            expired_refs: expired_refs.into_keys().collect(),
            snapshots_kept,
            recently_current,
            files_deleted: deletable as u64,
            files_left: (freed.len() - deletable) as u64,
            files_left_because: deleter.as_ref().and_then(|deleter| deleter.refusal.clone()),
            unreferenced: freed.into_iter().collect(),
            deleter,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.expired_snapshots.is_empty() && self.expired_refs.is_empty()
    }

    pub fn summary(&self, is_done: bool) -> String {
        let refs = match (abbreviate_list(&self.expired_refs), is_done) {
            _ if self.expired_refs.is_empty() => String::new(),
            (names, true) => format!(". It removed the expired tags and branches {names}"),
            (names, false) => format!(". It removes the expired tags and branches {names}"),
        };
        let rule =
            format!("older than {} and beyond the newest {}", duration(self.max_age_seconds), self.min_snapshots);
        let [expire, delete, keep] =
            if is_done { ["expired", "deleted", "kept"] } else { ["expires", "deletes", "keeps"] };
        match self.expired_snapshots.len() as u64 {
            0 if self.is_empty() && self.recently_current > 0 => "nothing to expire yet".into(),
            0 if self.is_empty() => format!("nothing to expire: no untagged snapshot is {rule}"),
            expired => format!(
                "{expire} {} {rule}, {keep} {}, and {delete} {}{refs}",
                pluralize(expired, "snapshot"),
                count(self.snapshots_kept),
                pluralize(self.files_deleted, "file")
            ),
        }
    }

    pub fn notes(&self) -> Vec<String> {
        let reason = self
            .files_left_because
            .as_deref()
            .unwrap_or("they lie outside the table's location, or its catalog manages them");
        let files =
            (self.files_left > 0).then(|| format!("{} left in place: {reason}", pluralize(self.files_left, "file")));
        let recent = (self.recently_current > 0).then(|| {
            format!(
                "{} kept for a rollback: current less than {} ago",
                pluralize(self.recently_current, "old snapshot"),
                duration(self.max_age_seconds)
            )
        });
        files.into_iter().chain(recent).collect()
    }

    /// `table` must be the table that was planned on. The commit fails if it has changed, because any change, such as a
    /// new tag, could need one of the files.
    pub async fn run(mut self, mut table: Table) -> Result<Self> {
        if self.is_empty() {
            return Ok(self);
        }
        let metadata = table.metadata();
        let mut change = TableCommit::on(table.metadata());
        for (name, reference) in table.refs()?.into_iter().filter(|(name, _)| self.expired_refs.contains(name)) {
            // The iceberg crate does not see the refs of format version 1, and would fail the requirement.
            if metadata.snapshot_for_ref(&name).is_some() {
                change.requirements.push(TableRequirement::RefSnapshotIdMatch {
                    r#ref: name.clone(),
                    snapshot_id: Some(reference.snapshot_id),
                });
            }
            change.updates.push(TableUpdate::RemoveSnapshotRef { ref_name: name });
        }
        let snapshot_ids = self.expired_snapshots.iter().map(|id| id.0).collect::<Vec<_>>();
        for &snapshot_id in &snapshot_ids {
            let columns =
                metadata.statistics_for_snapshot(snapshot_id).map(|_| TableUpdate::RemoveStatistics { snapshot_id });
            let partitions = metadata
                .partition_statistics_for_snapshot(snapshot_id)
                .map(|_| TableUpdate::RemovePartitionStatistics { snapshot_id });
            change.updates.extend(columns.into_iter().chain(partitions));
        }
        change.updates.extend(record_rollbacks(&table)?);
        change.updates.push(TableUpdate::RemoveSnapshots { snapshot_ids });
        let mut kept = table.metadata().snapshots().map(|snapshot| snapshot.snapshot_id()).collect::<HashSet<_>>();
        kept.retain(|id| self.expired_snapshots.binary_search(&SnapshotId(*id)).is_err());
        table.commit_if_unchanged(&change).await?;
        // A REST catalog checks only the main branch, so another writer may have added a tag or a branch before this
        // commit.
        let unforeseen = table.metadata().snapshots().filter(|snapshot| !kept.contains(&snapshot.snapshot_id()));
        let needed = referenced_files(&table, unforeseen.cloned().collect()).await?;

        self.unreferenced.retain(|uri| !needed.contains(uri));
        let Some(deleter) = &self.deleter else { return Ok(self) };
        self.files_deleted = self.unreferenced.iter().filter(|uri| deleter.may_delete(uri)).count() as u64;
        deleter.delete(self.unreferenced.clone()).await.map_err(|error| {
            error.context(format!("the snapshots of {} are expired, but not all their files are deleted", table.name))
        })?;
        Ok(self)
    }
}
