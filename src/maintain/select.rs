//! Selects the data files to compact, and groups them.

use std::collections::{BTreeMap, HashSet};

use iceberg::spec::TableMetadata;

use crate::model::DeleteFileId;
use crate::table::{DeleteFileIndex, LiveEntry};

/// A group has at most this many times the target size, which bounds what a sort spills.
const MAX_TARGET_FILES_PER_GROUP: u64 = 32;
const MIN_GROUP_BYTES: u64 = 1 << 30;

/// The files to compact, and counts of the files that cannot be compacted.
#[derive(Default)]
pub struct CompactionSelection {
    /// The files of each group belong to one partition.
    pub groups: Vec<Vec<LiveEntry>>,
    pub with_deletes: u64,
    pub in_other_format: u64,
}

/// As in Iceberg's own compaction, a file is the wrong size below 75% of the target and above 180%.
pub fn select(
    files: &[LiveEntry],
    table: &TableMetadata,
    target: u64,
    is_in_scope: impl Fn(&LiveEntry) -> bool,
) -> CompactionSelection {
    let deletes = DeleteFileIndex::new(files, table);
    let order = Some(table.default_sort_order_id()).filter(|_| !table.default_sort_order().is_unsorted());
    let is_small = |file: &LiveEntry| file.file.bytes < target / 4 * 3;
    let needs_rewrite_alone = |file: &LiveEntry| {
        file.file.rows > 1 && file.file.bytes > target / 5 * 9
            || order.is_some() && file.file.sort_order_id != order
            || deletes.for_data_file(file).next().is_some()
    };
    let is_readable = |delete: &LiveEntry| delete.file.is_parquet_or_avro() || delete.file.deletion_vector().is_some();
    let mut selection = CompactionSelection::default();
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for file in files
        .iter()
        .filter(|file| !file.is_delete_file && is_in_scope(file) && (is_small(file) || needs_rewrite_alone(file)))
    {
        if !file.file.is_parquet_or_avro() {
            selection.in_other_format += 1;
        } else if !deletes.for_data_file(file).all(is_readable) {
            selection.with_deletes += 1;
        } else {
            partitions.entry(file.partition_key()).or_default().push(file.clone());
        }
    }
    let max_bytes = target.saturating_mul(MAX_TARGET_FILES_PER_GROUP).max(MIN_GROUP_BYTES);
    for files in partitions.into_values() {
        let mut groups = Vec::<Vec<LiveEntry>>::new();
        let mut bytes = 0_u64;
        for file in files {
            bytes = bytes.saturating_add(file.file.bytes);
            match groups.last_mut().filter(|_| bytes <= max_bytes) {
                Some(group) => group.push(file),
                None => {
                    bytes = file.file.bytes;
                    groups.push(vec![file]);
                }
            }
        }
        selection.groups.extend(groups);
    }
    selection.groups.retain(|group| {
        let files_after = group.iter().map(|file| file.file.bytes).sum::<u64>().div_ceil(target).max(1);
        files_after < group.len() as u64 || group.iter().any(needs_rewrite_alone)
    });
    selection
}

/// The delete files among `files` that apply to no data file, once those at the paths `removed` are gone.
pub fn dead_delete_files(
    files: &[LiveEntry],
    table: &TableMetadata,
    removed: &HashSet<String>,
) -> HashSet<DeleteFileId> {
    let index = DeleteFileIndex::new(files, table);
    let remaining = files.iter().filter(|file| !file.is_delete_file && !removed.contains(&file.file.path));
    let needed = remaining.flat_map(|file| index.for_data_file(file)).map(std::ptr::from_ref).collect::<HashSet<_>>();
    let dead = files.iter().filter(|file| file.is_delete_file && !needed.contains(&std::ptr::from_ref(*file)));
    dead.map(|file| file.file.delete_file_id()).collect()
}
