//! Produces every snapshot that hiberg commits. A snapshot adds files, removes files, or both.

use std::collections::{BTreeMap, HashMap, HashSet};

use iceberg::TableUpdate;
use iceberg::io::FileIO;
use iceberg::spec::{
    FormatVersion, MAIN_BRANCH, ManifestContentType, ManifestFile, ManifestListWriter, ManifestStatus, Operation,
    Snapshot, SnapshotReference, SnapshotRetention, Summary,
};

use super::Table;
use super::manifest::{self, DataFileEntry};
use super::manifest_write::ManifestWriter;
use super::paths::TablePaths;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{DataFile, DeleteFileId, locked};

/// Small manifests are merged once there are this many. Larger ones are left alone, which bounds a commit's cost.
const MIN_MANIFESTS_TO_MERGE: usize = 16;
const SMALL_MANIFEST_BYTES: i64 = 256 << 10;

const ENGINE_KEY: &str = "engine-name";
const ENGINE: &str = "hiberg";

/// Whether hiberg committed `snapshot`. That includes loads and compactions, which belong to no migration.
pub fn is_by_hiberg(snapshot: &Snapshot) -> bool {
    snapshot.summary().additional_properties.get(ENGINE_KEY).is_some_and(|engine| engine == ENGINE)
}

fn is_small(manifest: &ManifestFile) -> bool {
    manifest.content == ManifestContentType::Data && manifest.manifest_length < SMALL_MANIFEST_BYTES
}

/// By how many manifests a merge would shorten the list.
pub fn mergeable_manifests(manifests: &[ManifestFile]) -> u64 {
    let small = manifests.iter().filter(|manifest| is_small(manifest));
    (small.clone().count() - small.map(|manifest| manifest.partition_spec_id).collect::<HashSet<_>>().len()) as u64
}

/// The entries of new manifests, by their partition spec and by whether they are delete files.
type EntriesByManifest = BTreeMap<(i32, bool), Vec<DataFileEntry>>;

/// The contents of a snapshot to stage: the data files to add, and the paths of those to remove.
#[derive(Default)]
pub struct NewSnapshot {
    /// For [`Table::stage`], these files must be in the table's current partition spec.
    pub added: Vec<DataFile>,
    pub removed: HashSet<String>,
    /// Delete files that apply to no data file any more.
    pub removed_deletes: HashSet<DeleteFileId>,
    /// Whether to merge the small manifests, however few they are.
    pub merges_manifests: bool,
    /// Whether the same rows only move to other files, which makes the operation `replace`.
    pub same_rows: bool,
    /// Extra properties for the snapshot's summary.
    pub summary_properties: HashMap<String, String>,
}

impl Table {
    /// Writes the snapshot's manifests, with `run` in their names. Returns the snapshot's id and the updates that make
    /// it current.
    pub async fn stage(&self, run: &str, new: NewSnapshot) -> Result<(i64, Vec<TableUpdate>)> {
        let specs = vec![self.metadata().default_partition_spec_id(); new.added.len()];
        self.stage_in_specs(run, new, specs).await
    }

    /// As [`Table::stage`], with the id of the partition spec of each added file.
    pub async fn stage_in_specs(
        &self,
        run: &str,
        new: NewSnapshot,
        specs: Vec<i32>,
    ) -> Result<(i64, Vec<TableUpdate>)> {
        self.ensure_not_removed(&new.added).await?;
        let metadata = self.metadata();
        let parent = metadata.current_snapshot();
        let id = (uuid::Uuid::new_v4().as_u64_pair().1 as i64 ^ fastrand::i64(..)) & i64::MAX;
        let mut manifests = match parent {
            Some(parent) => self.manifest_list(parent).await?,
            None => Vec::new(),
        };
        manifests.retain(|manifest| manifest.has_added_files() || manifest.has_existing_files());
        let (mut manifests, mut entries) = self.split_manifests(manifests, &new, id).await?;
        let deleted =
            entries.values().flatten().filter(|entry| entry.status == ManifestStatus::Deleted).map(|entry| &entry.file);
        let deleted = SnapshotTotals::of(deleted);
        let added = SnapshotTotals::of(&new.added);
        if deleted.files != new.removed.len() as u64 || deleted.delete_files < new.removed_deletes.len() as u64 {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("{}: a file to be replaced is no longer in the table", self.name),
            ));
        }
        let entry =
            |file| DataFileEntry { status: ManifestStatus::Added, snapshot_id: id, sequence_numbers: None, file };
        for (file, spec_id) in new.added.into_iter().zip(specs) {
            entries.entry((spec_id, false)).or_default().push(entry(file));
        }
        for ((spec_id, _), entries) in entries {
            manifests.extend(self.write_manifests(run, id, spec_id, &entries).await?);
        }
        let listed = manifests.iter().map(|manifest| manifest.manifest_path.as_str()).collect::<HashSet<_>>();
        locked(&self.manifests).retain(|path, _| listed.contains(path.as_str()));

        let (list, row_range) = self.write_manifest_list(run, id, manifests).await?;
        let mut summary = summary(parent.map(|parent| parent.summary()), added, deleted, new.same_rows);
        summary.additional_properties.extend(new.summary_properties);
        let snapshot = Snapshot::builder()
            .with_snapshot_id(id)
            .with_parent_snapshot_id(parent.map(|parent| parent.snapshot_id()))
            .with_sequence_number(metadata.next_sequence_number())
            // Readers reject a table whose timestamps decrease, as they could after a commit by a writer with a fast
            // clock.
            .with_timestamp_ms(chrono::Utc::now().timestamp_millis().max(metadata.last_updated_ms()))
            .with_manifest_list(list)
            .with_summary(summary)
            .with_schema_id(metadata.current_schema_id());
        let snapshot = match row_range {
            Some((first, count)) => snapshot.with_row_range(first, count).build(),
            None => snapshot.build(),
        };
        Ok((id, vec![TableUpdate::AddSnapshot { snapshot }, Self::set_current_snapshot(id)]))
    }

    pub fn set_current_snapshot(snapshot_id: i64) -> TableUpdate {
        let reference = SnapshotReference::new(snapshot_id, SnapshotRetention::branch(None, None, None));
        TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.into(), reference }
    }

    /// Returns the manifests that can be kept as they are, and the entries of the others by partition spec. A manifest
    /// is rewritten if it holds a removed file or is due to be merged.
    async fn split_manifests(
        &self,
        manifests: Vec<ManifestFile>,
        new: &NewSnapshot,
        snapshot_id: i64,
    ) -> Result<(Vec<ManifestFile>, EntriesByManifest)> {
        let NewSnapshot { removed, removed_deletes, .. } = new;
        let is_removed = |file: &DataFile| match file.deletes {
            Some(_) => removed_deletes.contains(&file.delete_file_id()),
            None => removed.contains(&file.path),
        };
        let merging = new.merges_manifests
            || manifests.iter().filter(|manifest| is_small(manifest)).count() >= MIN_MANIFESTS_TO_MERGE;
        let files = if removed.is_empty() { Vec::new() } else { self.live_files(&manifests).await? };
        let mut kept = Vec::new();
        let mut entries = BTreeMap::<_, Vec<_>>::new();
        for (position, manifest) in manifests.into_iter().enumerate() {
            let loses_a_file =
                files.get(position).is_some_and(|files| files.iter().any(|file| removed.contains(&file.path)));
            let has_deletes = manifest.content == ManifestContentType::Deletes;
            let is_rewritten =
                if has_deletes { !removed_deletes.is_empty() } else { loses_a_file || merging && is_small(&manifest) };
            if !is_rewritten {
                kept.push(manifest);
                continue;
            }
            let live =
                self.entries(&manifest).await?.into_iter().filter(|entry| entry.status != ManifestStatus::Deleted);
            entries.entry((manifest.partition_spec_id, has_deletes)).or_default().extend(live.map(|entry| {
                if is_removed(&entry.file) {
                    DataFileEntry { status: ManifestStatus::Deleted, snapshot_id, ..entry }
                } else {
                    DataFileEntry { status: ManifestStatus::Existing, ..entry }
                }
            }));
        }
        Ok((kept, entries))
    }

    async fn write_manifests(
        &self,
        run: &str,
        snapshot_id: i64,
        spec_id: i32,
        mut entries: &[DataFileEntry],
    ) -> Result<Vec<ManifestFile>> {
        let writer = ManifestWriter::new(self.metadata(), spec_id, entries)?;
        let paths = TablePaths::of(self.metadata());
        let mut manifests = Vec::new();
        while !entries.is_empty() {
            let (taken, bytes, manifest) = writer.write(entries, paths.new_manifest(run), snapshot_id)?;
            self.store().put(&manifest.manifest_path, bytes.into()).await.map_err(Error::on_destination)?;
            self.cache_manifest(&manifest.manifest_path, manifest::live_files(&entries[..taken], manifest.content));
            manifests.push(manifest);
            entries = &entries[taken..];
        }
        Ok(manifests)
    }

    /// Returns the manifest list's URI and, from format version 3, the first row id and the number of row ids that it
    /// assigned.
    async fn write_manifest_list(
        &self,
        run: &str,
        id: i64,
        manifests: Vec<ManifestFile>,
    ) -> Result<(String, Option<(u64, u64)>)> {
        let metadata = self.metadata();
        let parent = metadata.current_snapshot_id();
        let sequence = metadata.next_sequence_number();
        let first_row_id = metadata.next_row_id();
        // Write to memory first, so that all I/O goes through `Store` and none through the iceberg crate.
        let buffer = FileIO::new_with_memory().new_output("memory://list")?;
        let mut writer = match metadata.format_version() {
            FormatVersion::V1 => {
                return Err(
                    Error::refused(format!("{} has format version 1", self.name)).hint("Upgrade it to version 2.")
                );
            }
            FormatVersion::V2 => ManifestListWriter::v2(buffer.writer().await?, id, parent, sequence),
            FormatVersion::V3 => {
                ManifestListWriter::v3(buffer.writer().await?, id, parent, sequence, Some(first_row_id))
            }
        };
        writer.add_manifests(manifests.into_iter())?;
        let row_range = writer.next_row_id().map(|next| (first_row_id, next - first_row_id));
        writer.close().await?;
        let uri = TablePaths::of(metadata).new_manifest_list(run);
        self.store().put(&uri, buffer.to_input_file().read().await?).await.map_err(Error::on_destination)?;
        Ok((uri, row_range))
    }
}

#[derive(Clone, Copy, Default)]
struct SnapshotTotals {
    files: u64,
    rows: u64,
    bytes: u64,
    delete_files: u64,
    position_deletes: u64,
    equality_deletes: u64,
}

impl SnapshotTotals {
    fn of<'a>(files: impl IntoIterator<Item = &'a DataFile>) -> Self {
        let mut sum = Self::default();
        for file in files {
            let (files, rows) = match &file.deletes {
                None => (&mut sum.files, &mut sum.rows),
                Some(deletes) if deletes.equality_ids.is_empty() => (&mut sum.delete_files, &mut sum.position_deletes),
                Some(_) => (&mut sum.delete_files, &mut sum.equality_deletes),
            };
            *files += 1;
            *rows += file.rows;
            sum.bytes += file.deletion_vector().map_or(file.bytes, |range| range.end.saturating_sub(range.start));
        }
        sum
    }
}

fn summary(parent: Option<&Summary>, added: SnapshotTotals, deleted: SnapshotTotals, same_rows: bool) -> Summary {
    let figures = [
        ("added-data-files", added.files, "deleted-data-files", deleted.files, "total-data-files"),
        ("added-records", added.rows, "deleted-records", deleted.rows, "total-records"),
        ("added-files-size", added.bytes, "removed-files-size", deleted.bytes, "total-files-size"),
        ("", 0, "removed-delete-files", deleted.delete_files, "total-delete-files"),
        ("", 0, "removed-position-deletes", deleted.position_deletes, "total-position-deletes"),
        ("", 0, "removed-equality-deletes", deleted.equality_deletes, "total-equality-deletes"),
    ];
    let mut properties = HashMap::from([(ENGINE_KEY.to_owned(), ENGINE.to_owned())]);
    for (added_key, added, deleted_key, deleted, total_key) in figures {
        let changes = [(added_key, added), (deleted_key, deleted)].into_iter().filter(|&(_, figure)| figure > 0);
        // A total that the parent lacks is left out, not guessed.
        let before = parent.map_or(Some(0), |parent| parent.additional_properties.get(total_key)?.parse::<u64>().ok());
        let total = before.and_then(|before| (before + added).checked_sub(deleted)).map(|total| (total_key, total));
        properties.extend(changes.chain(total).map(|(key, figure)| (key.to_owned(), figure.to_string())));
    }
    let operation = match (added.files, deleted.files) {
        _ if same_rows => Operation::Replace,
        (_, 0) => Operation::Append,
        (0, _) => Operation::Delete,
        _ => Operation::Overwrite,
    };
    Summary { operation, additional_properties: properties }
}
