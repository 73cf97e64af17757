//! Compares each partition's objects and rows in the source with those in the table, without reading values.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

use super::{Verification, Verifier};
use crate::error::{Error, ErrorKind, Result};
use crate::format::{FileFormat, FileInfo, SourceDecoders};
use crate::hive::SourceTable;
use crate::journal::{CacheKind, IgnoredFile, Journal};
use crate::model::json::SnapshotId;
use crate::model::text::{count, pluralize};
use crate::model::{BadObjects, ObjectMeta, UnitInput, partition_name};
use crate::provenance::{ComparedPartition, LiveUnit, MigratedFiles, compare_all};
use crate::table::paths::TablePaths;
use crate::table::{LiveFile, promoted};

/// One partition's counts in the source and in the table, and the differences between them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PartitionDiff {
    pub name: String,
    pub source_objects: u64,
    pub source_bytes: u64,
    /// The rows of the source objects that can be read.
    pub source_rows: u64,
    /// Whether `source_rows` includes an estimate for objects that the table lacks and that have no row count.
    #[serde(default)]
    pub rows_are_estimated: bool,
    /// A file that has rows of several partitions counts for each, and its bytes are divided by their rows.
    pub table_files: u64,
    pub table_bytes: u64,
    pub table_rows: u64,
    pub new_objects: u64,
    pub overwritten_objects: u64,
    pub deleted_objects: u64,
    /// The size of the new and the overwritten objects.
    pub bytes_behind: u64,
    /// Descriptions of the differences that a pending sync does not explain.
    pub damage: Vec<String>,
    /// The number of bad objects that the policy skips.
    #[serde(skip)]
    pub skipped_objects: u64,
    /// The snapshots that added its files.
    #[serde(skip)]
    pub snapshots: BTreeSet<i64>,
    /// The inputs whose objects were deleted, but whose rows stay because of `--source-deletes keep`.
    #[serde(skip)]
    pub kept: Vec<String>,
    #[serde(skip)]
    pub kept_rows: u64,
    /// The staging folders of jobs in its locations.
    #[serde(skip)]
    pub staging_folders: Vec<String>,
    /// The staging folder of a job that is replacing its objects.
    #[serde(skip)]
    pub being_replaced_by: Option<String>,
    /// For a deep verify: the readable objects that the table lacks, each with its row count.
    #[serde(skip)]
    pub fresh: Vec<(ObjectMeta, u64)>,
    /// For a deep verify: the URIs of the inputs whose objects were overwritten or deleted.
    #[serde(skip)]
    pub leaving: BTreeSet<String>,
}

/// A bad source object that `--bad-objects skip` leaves out of the table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SkippedObject {
    pub uri: String,
    pub reason: String,
}

impl PartitionDiff {
    pub fn is_behind(&self) -> bool {
        self.new_objects + self.overwritten_objects + self.deleted_objects > 0
    }

    pub fn differs(&self) -> bool {
        self.is_behind() || !self.damage.is_empty()
    }

    /// Describes the changes that a sync would find, such as "2 new objects, 1 deleted object".
    pub fn changes(&self) -> String {
        let changes = [
            (self.new_objects, "new object"),
            (self.overwritten_objects, "overwritten object"),
            (self.deleted_objects, "deleted object"),
        ];
        let changes = changes.iter().filter(|(number, _)| *number > 0).map(|(number, what)| pluralize(*number, what));
        changes.collect::<Vec<_>>().join(", ")
    }

    pub fn sentence(&self) -> String {
        let source =
            format!("{}{}", if self.rows_are_estimated { "about " } else { "" }, pluralize(self.source_rows, "row"));
        let table = count(self.table_rows);
        let behind = self
            .is_behind()
            .then(|| format!("behind by {} ({source} in the source, {table} in the table)", self.changes()));
        let job = self
            .being_replaced_by
            .as_ref()
            .map(|folder| format!("a job is replacing its objects, with the staging folder {folder}"));
        let parts = behind.into_iter().chain(job).chain(self.damage.iter().map(|damage| format!("DAMAGED: {damage}")));
        format!("{}: {}", partition_name::shown(&self.name), parts.collect::<Vec<_>>().join("; "))
    }
}

struct PartitionCounter {
    source: Arc<SourceTable>,
    migrated: Arc<MigratedFiles>,
    journal: Arc<Journal>,
    decoders: SourceDecoders,
    skips_bad_objects: bool,
    keeps_changes: bool,
}

impl Verifier<'_> {
    /// Lists the source, and reads the footers of only those objects that the table lacks. The result includes every
    /// partition, even those that match.
    pub async fn compare_counts(&self) -> Result<Verification> {
        self.count_partitions(false).await
    }

    /// With `keeps_changes`, each partition also lists the objects that make it behind.
    pub(super) async fn count_partitions(&self, keeps_changes: bool) -> Result<Verification> {
        let settings = &self.migration.settings;
        let listing = self.source.discover().await?;
        self.progress.total.store(listing.partitions.len() as u64, Relaxed);
        let units = || self.migrated.units.values().flatten().map(|unit| &unit.summary);
        let lost = |dropped: bool| {
            let lost =
                units().flat_map(|unit| &unit.lost_columns).filter(|lost| lost.destination_type.is_none() == dropped);
            lost.map(|lost| lost.path.clone()).collect::<BTreeSet<_>>().into_iter().collect()
        };
        let foreign_files = self.migrated.foreign_files.first().map(|file| {
            format!(
                "the table has {} that no migrated unit accounts for, such as {}",
                pluralize(self.migrated.foreign_files.len() as u64, "file"),
                file.path
            )
        });
        let mut verification = Verification {
            source: self.migration.source.clone(),
            destination: self.table.name.clone(),
            snapshot_id: self.table.metadata().current_snapshot_id().map(SnapshotId),
            at: chrono::Utc::now(),
            deep: false,
            matches: false,
            partition_count: 0,
            source_objects: 0,
            table_rows: self.migrated.rows(),
            rows_compared: 0,
            rows_not_compared: 0,
            values_set_null: units().map(|unit| unit.values_set_null).sum(),
            damaged_units: Default::default(),
            columns_dropped: lost(true),
            rescue_column: self.migration.settings.rescue_column.clone(),
            columns_set_null: lost(false),
            skipped_objects: Vec::new(),
            stray_objects: listing.strays.into_iter().map(|stray| stray.object.uri).collect(),
            staging_folders: listing.staging_folders.clone(),
            source_roots: listing.roots,
            table_differences: self.migration.foreign_write(self.table).into_iter().chain(foreign_files).collect(),
            partitions: Vec::new(),
            objects_to_copy_again: self.migration.outdated.as_ref().map_or(0, |outdated| outdated.objects),
            differing_rows: Vec::new(),
        };
        let counter = Arc::new(PartitionCounter {
            source: self.source.clone(),
            migrated: self.migrated.clone(),
            journal: self.journal.clone(),
            decoders: self.source.decoders(Default::default()),
            skips_bad_objects: settings.bad_objects == BadObjects::Skip,
            keeps_changes,
        });
        let spawn_count = move |compared| {
            let task = AbortOnDropHandle::new(tokio::spawn(counter.clone().count_partition(compared)));
            async { task.await? }
        };
        let compared = compare_all(
            self.source.clone(),
            listing.partitions,
            listing.staging_folders,
            Some(self.migrated.clone()),
            settings.source_deletes,
            None,
        );
        let mut counted = compared.map_ok(spawn_count).try_buffered(16).boxed();
        while let Some((partition, skipped)) = counted.try_next().await? {
            self.progress.done.fetch_add(1, Relaxed);
            verification.partition_count += 1;
            verification.source_objects += partition.source_objects;
            verification.skipped_objects.extend(skipped);
            verification.staging_folders.extend(partition.staging_folders.iter().cloned());
            verification.partitions.push(partition);
        }
        verification.matches = verification.differences().is_empty();
        Ok(verification)
    }

    /// Checks that each data file exists, and that its manifest entry has the right size and partition values. Returns
    /// the last file of each damaged unit.
    pub(super) async fn check_files(&self, verification: &mut Verification) -> Result<Vec<String>> {
        let settings = &self.migration.settings;
        // In place, the files are the source's, and have just been compared with its listing.
        if settings.in_place {
            return Ok(Vec::new());
        }
        let folder = TablePaths::of(self.table.metadata()).data_folder();
        let files = self
            .migrated
            .units
            .values()
            .flatten()
            .filter(|unit| unit.is_first_share())
            .flat_map(|unit| unit.files.iter())
            .map(|file| file.path.clone());
        let sizes = self.table.store().sizes(&folder, files.collect()).await.map_err(Error::on_destination)?;
        let context = self.conversion_context()?;
        let mut damaged = Vec::new();
        // When a partition column is widened, existing files keep their partition values in the old type.
        let partition_of = |file: &LiveFile| promoted(&file.partition, self.table.metadata().default_partition_type());
        for partition in &mut verification.partitions {
            let values = context.partition_values(&partition.name).map(|values| context.partition_tuple(&values));
            for (unit, file) in self
                .migrated
                .units_of(&partition.name)
                .iter()
                .filter(|unit| unit.is_first_share())
                .flat_map(|unit| unit.files.iter().map(move |file| (unit, file)))
            {
                let problem = match sizes.get(file.path.as_str()) {
                    None => "is missing",
                    Some(&size) if size != file.bytes => "is not the size that the manifest says",
                    _ if settings.partition_by.is_empty() && values.as_ref().ok() != Some(&partition_of(file)) => {
                        "has the wrong partition values in its manifest entry"
                    }
                    _ => continue,
                };
                partition.damage.push(format!("{} {problem}", file.path));
                damaged.push(unit.last_file().path.clone());
            }
        }
        Ok(damaged)
    }
}

impl PartitionCounter {
    async fn count_partition(
        self: Arc<Self>,
        compared: ComparedPartition,
    ) -> Result<(PartitionDiff, Vec<SkippedObject>)> {
        let ComparedPartition {
            name, listed_objects, listed_bytes, changes, staging_folders, being_replaced_by, ..
        } = compared;
        let files = || self.migrated.units_of(&name).iter().flat_map(|unit| unit.files.iter());
        let rows = |inputs: &[UnitInput]| inputs.iter().map(|input| input.rows).sum::<u64>();
        let units = self.migrated.units_of(&name);
        let table_rows = units.iter().map(|unit| unit.summary.rows).sum::<u64>();
        let share_bytes = |unit: &LiveUnit| {
            (u128::from(unit.bytes()) * u128::from(unit.summary.rows) / u128::from(unit.whole().rows.max(1))) as u64
        };
        let mut diff = PartitionDiff {
            source_objects: listed_objects,
            source_bytes: listed_bytes,
            source_rows: table_rows - rows(&changes.overwritten) - rows(&changes.deleted) - rows(&changes.kept),
            table_files: files().count() as u64,
            table_bytes: units.iter().map(share_bytes).sum(),
            table_rows,
            overwritten_objects: changes.overwritten.len() as u64,
            deleted_objects: changes.deleted.len() as u64,
            snapshots: files().map(|file| file.snapshot_id).collect(),
            kept_rows: rows(&changes.kept),
            staging_folders,
            being_replaced_by,
            kept: changes.kept.into_iter().map(|input| input.object.uri).collect(),
            name: name.clone(),
            ..Default::default()
        };
        if self.keeps_changes {
            diff.leaving
                .extend(changes.overwritten.iter().chain(&changes.deleted).map(|input| input.object.uri.clone()));
        }
        let overwritten = changes.overwritten.iter().map(|input| &input.object.uri).collect::<BTreeSet<_>>();
        let format = self.decoders.get(&self.source.format_of(&name))?;
        let mut counts =
            futures::stream::iter(changes.fresh).map(|object| self.count_rows(&*format, object)).buffered(32).boxed();
        let mut skipped = Vec::new();
        while let Some((object, info)) = counts.try_next().await? {
            diff.rows_are_estimated |= info.as_ref().is_ok_and(|info| info.layout.read_options.rows_are_estimated);
            match info.map(|info| info.rows) {
                Ok(0) => self.journal.cache(
                    &self.migrated.owner,
                    CacheKind::Ignored,
                    [(&object.uri, IgnoredFile { etag: object.etag.clone(), damage: None })],
                )?,
                Err(error) if self.skips_bad_objects && error.kind.is_bad_object() => {
                    skipped.push(SkippedObject { uri: object.uri, reason: error.message })
                }
                rows => {
                    diff.fresh
                        .extend(rows.as_ref().ok().filter(|_| self.keeps_changes).map(|rows| (object.clone(), *rows)));
                    diff.source_rows += rows.unwrap_or(0);
                    diff.bytes_behind += object.size;
                    diff.new_objects += u64::from(!overwritten.contains(&object.uri));
                }
            }
        }
        diff.skipped_objects = skipped.len() as u64;
        Ok((diff, skipped))
    }

    async fn count_rows(&self, format: &dyn FileFormat, object: ObjectMeta) -> Result<(ObjectMeta, Result<FileInfo>)> {
        // Damage inside a page does not show in the footer.
        let rows = match self.journal.ignored_file(&self.migrated.owner, &object)?.and_then(|known| known.damage) {
            Some(damage) => Err(damage),
            None => format.inspect(&self.source.store, &object).await,
        };
        match rows {
            Err(error) if !error.concerns_one_object() || error.kind == ErrorKind::Denied => Err(error.on_source()),
            rows => Ok((object, rows)),
        }
    }
}
