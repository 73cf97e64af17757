//! What each side has that the other lacks, since Complete.

use aws_sdk_glue::types;
use iceberg::spec::{Operation, SnapshotRef};

use crate::model::text::{count, counted, moment, some_of};
use crate::record::Migration;
use crate::schema::folded;
use crate::table::Table;
use crate::verify::Verification;

/// `now` compares the source with the table as it was at `fence`.
pub fn source_changes(table: &Table, fence: &SnapshotRef, source: &types::Table, now: &Verification) -> Vec<String> {
    let behind = now.partitions.iter().filter(|partition| partition.is_behind()).map(|partition| partition.sentence());
    let schema = fence.schema(table.metadata()).unwrap_or_else(|_| table.metadata().current_schema().clone());
    let known = schema.as_struct().fields().iter().map(|field| &field.name).chain(&now.columns_dropped);
    let known = known.map(|name| folded(name)).collect::<std::collections::HashSet<_>>();
    let is_redefined = source.update_time().is_some_and(|at| at.secs() >= fence.timestamp_ms() / 1000);
    let declared = crate::hive::Entry::from(source).declared().map(|declared| declared.columns).unwrap_or_default();
    let added = declared.into_iter().filter(|column| is_redefined && !known.contains(&folded(&column.name)));
    added
        .map(|column| format!("the source declares the column {}, which the table lacks", column.name))
        .chain(behind)
        .collect()
}

/// What has been done to the table that readers of the Hive table would not see.
pub fn unseen_by_hive(table: &Table, migration: &Migration) -> Vec<String> {
    let fence = Migration::fence(table).map(|fence| fence.snapshot_id());
    let since = table.lineage().take_while(|snapshot| Some(snapshot.snapshot_id()) != fence);
    // A compaction changes no row.
    let writes = since.filter(|snapshot| snapshot.summary().operation != Operation::Replace).collect::<Vec<_>>();
    let mut lines = Vec::new();
    if fence.is_none() {
        lines.push(
            "the snapshot of Complete has expired or been rolled back, so not all changes since are known".into(),
        );
    }
    if let (Some(last), Some(first)) = (writes.first(), writes.last()) {
        let sum = |keys: &[&str]| {
            let figures = writes
                .iter()
                .flat_map(|write| keys.iter().filter_map(|key| write.summary().additional_properties.get(*key)));
            figures.filter_map(|figure| figure.parse::<u64>().ok()).fold(0, u64::saturating_add)
        };
        let [first, last] = [first, last].map(|snapshot| snapshot.timestamp().map(moment).unwrap_or_default());
        let when = if first == last { format!("at {last}") } else { format!("from {first} to {last}") };
        let removed = count(sum(&["deleted-records", "added-position-deletes", "added-equality-deletes"]));
        let (snapshots, added) = (counted(writes.len() as u64, "snapshot"), counted(sum(&["added-records"]), "row"));
        lines.push(format!("{snapshots} {when}: {added} added, {removed} removed"));
    }
    let metadata = table.metadata();
    if metadata.current_schema_id() != migration.schema_id {
        let then = metadata.schema_by_id(migration.schema_id);
        let fields = metadata.current_schema().as_struct().fields().iter();
        let changed = fields.filter(|field| then.is_none_or(|then| then.field_by_id(field.id) != Some(field)));
        lines.push(match &changed.map(|field| &field.name).collect::<Vec<_>>()[..] {
            [] => "columns were dropped or moved".into(),
            names => format!("columns were added or changed: {}", some_of(names)),
        });
    }
    lines
}
