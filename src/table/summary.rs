//! Reads and writes the properties that summarise a migration for other machines.
//!
//! Nothing that changes a table depends on them, so a property that cannot be read counts as absent.

use std::collections::HashMap;

use iceberg::spec::{Snapshot, TableMetadata};
use iceberg::{TableRequirement, TableUpdate};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::property::{LAST_RUN, LAST_VERIFY, MIGRATION};
use super::{Table, TableCommit};
use crate::error::Result;
use crate::model::json::SnapshotId;
use crate::model::{MigrationSummary, Settings, SourceName, VerifySummary};

/// The parameter of a Glue entry that repeats the summary, so that a listing of tables needs no metadata file.
const GLUE_PARAMETER: &str = "hiberg.summary";
const GLUE_PARAMETER_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct GlueParameter {
    version: u32,
    /// The metadata file that it summarises. Other engines keep the parameter when they commit a new one.
    metadata_location: String,
    summary: MigrationSummary,
}

#[derive(Deserialize)]
struct MigrationFields {
    status: String,
    source: SourceName,
    settings: Settings,
}

fn parsed<T: DeserializeOwned>(properties: &HashMap<String, String>, key: &str) -> Option<T> {
    serde_json::from_str(properties.get(key)?).ok()
}

/// Sets `is_outdated`. Snapshots that add and remove no file, such as Complete's, do not outdate a verify.
fn with_outdated_flag(metadata: &TableMetadata, verify: VerifySummary) -> VerifySummary {
    let is_empty = |snapshot: &Snapshot| {
        super::is_by_hiberg(snapshot)
            && ["added-data-files", "deleted-data-files"]
                .iter()
                .all(|key| !snapshot.summary().additional_properties.contains_key(*key))
    };
    let parent = |id: &Option<i64>| {
        Some(metadata.snapshot_by_id((*id)?).filter(|snapshot| is_empty(snapshot))?.parent_snapshot_id())
    };
    let mut with_same_rows =
        std::iter::successors(Some(metadata.current_snapshot_id()), parent).take(metadata.snapshots().len() + 1);
    VerifySummary { is_outdated: !with_same_rows.any(|id| id.map(SnapshotId) == verify.snapshot_id), ..verify }
}

fn summary_of(metadata: &TableMetadata) -> Option<MigrationSummary> {
    let properties = metadata.properties();
    let MigrationFields { status, source, settings } = parsed(properties, MIGRATION)?;
    let total = |key| parsed(&metadata.current_snapshot()?.summary().additional_properties, key);
    Some(MigrationSummary {
        source,
        is_complete: status == "complete",
        settings,
        snapshot_id: metadata.current_snapshot_id().map(SnapshotId),
        bytes: total("total-files-size").unwrap_or(0),
        files: total("total-data-files").unwrap_or(0),
        last_run: parsed(properties, LAST_RUN),
        last_verify: parsed(properties, LAST_VERIFY).map(|verify| with_outdated_flag(metadata, verify)),
    })
}

pub fn summary_in_glue(parameters: &HashMap<String, String>) -> Option<MigrationSummary> {
    let mut stored: GlueParameter = parsed(parameters, GLUE_PARAMETER)?;
    if parameters.get("metadata_location") != Some(&stored.metadata_location) {
        stored.summary.snapshot_id = None;
        stored.summary.last_verify.iter_mut().for_each(|verify| verify.is_outdated = true);
    }
    (stored.version <= GLUE_PARAMETER_VERSION).then_some(stored.summary)
}

pub(super) fn set_summary_in_glue(
    parameters: &mut HashMap<String, String>,
    metadata: &TableMetadata,
    location: &str,
) -> Result<()> {
    parameters.remove(GLUE_PARAMETER);
    if let Some(summary) = summary_of(metadata) {
        let stored = GlueParameter { version: GLUE_PARAMETER_VERSION, metadata_location: location.into(), summary };
        parameters.insert(GLUE_PARAMETER.into(), serde_json::to_string(&stored)?);
    }
    Ok(())
}

impl Table {
    /// `None` for a table that no migration created.
    pub fn summary(&self) -> Option<MigrationSummary> {
        summary_of(self.metadata())
    }

    pub fn with_outdated_flag(&self, verify: VerifySummary) -> VerifySummary {
        with_outdated_flag(self.metadata(), verify)
    }

    /// Sets one property in a commit of its own, unless someone else has set it meanwhile. A run that is under way can still commit afterwards.
    pub async fn set_summary(&mut self, key: &str, value: &impl Serialize) -> Result<()> {
        let change = TableCommit {
            requirements: vec![TableRequirement::UuidMatch { uuid: self.metadata().uuid() }],
            required_properties: vec![(key.into(), self.metadata().properties().get(key).cloned())],
            updates: vec![TableUpdate::SetProperties { updates: [(key.into(), serde_json::to_string(value)?)].into() }],
        };
        self.commit(&change).await
    }
}
