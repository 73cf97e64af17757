//! Which source files a table holds, as recorded in the table itself.
//!
//! [`MigratedFiles`] groups the live files of a snapshot into [`LiveUnit`]s. Each file names its unit, and the unit's
//! last file lists the unit's inputs ([`mod@format`]). [`compare_all`] compares those inputs with a listing of the
//! source, and gives a [`ComparedPartition`] for each partition. [`Migration`] holds the migration's settings and
//! status, from the table's properties. Loads keep a separate list of their files, [`loaded::LoadedFiles`].

mod compare;
mod damage;
pub mod format;
pub mod loaded;
mod loaded_archive;
mod migration;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};

pub use compare::{ComparedPartition, compare_all};
pub use damage::{DamagedUnits, record_damage};
use futures::{StreamExt, TryStreamExt};
use iceberg::spec::SnapshotRef;
pub use migration::{EarlierSettings, Migration, MigrationStatus, OutdatedRows, SettingsAmendment, mark};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::format::parquet::FooterReader;
use crate::journal::{CacheKind, Journal};
use crate::model::{KeptRows, LostColumn, ObjectMeta, ReadSignature, UnitInput, UnitRecord, UnitResult, locked};
use crate::schema::ConversionContext;
use crate::store::Store;
use crate::table::paths::TablePaths;
use crate::table::{LiveFile, Table};

/// The totals of a unit's record, or of one source partition's share in it. Its list of inputs stays in the journal's cache until it is needed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UnitSummary {
    pub partition: String,
    pub files: u32,
    pub objects: u64,
    pub rows: u64,
    /// [`ObjectMeta::digest`] of its inputs.
    pub digest: u64,
    pub lost_columns: BTreeSet<LostColumn>,
    pub values_set_null: u64,
    /// The lowest [`UnitInput::revision`] of its inputs.
    #[serde(default)]
    pub oldest_revision: u32,
    /// The distinct [`UnitInput::read_as`] of its inputs. It is empty for Parquet.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub read_as: BTreeSet<ReadSignature>,
    /// For a unit with inputs from several partitions, the totals of each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shares: Vec<UnitSummary>,
}

impl UnitSummary {
    fn of(record: &UnitRecord) -> Self {
        let mut by_partition = BTreeMap::<_, Vec<_>>::new();
        record.inputs.iter().for_each(|input| by_partition.entry(record.partition_of(input)).or_default().push(input));
        let first = by_partition.keys().next().copied().unwrap_or(&record.partition);
        let shares = by_partition
            .iter()
            .filter(|_| by_partition.len() > 1)
            .map(|(name, inputs)| Self::of_inputs(name, record.files, inputs));
        Self { shares: shares.collect(), ..Self::of_inputs(first, record.files, &Vec::from_iter(&record.inputs)) }
    }

    fn of_inputs(partition: &str, files: u32, all: &[&UnitInput]) -> Self {
        let inputs = || all.iter();
        Self {
            partition: partition.into(),
            files,
            shares: Vec::new(),
            objects: all.len() as u64,
            rows: inputs().map(|input| input.rows).sum(),
            digest: ObjectMeta::digest(inputs().map(|input| &input.object)),
            lost_columns: inputs().flat_map(|input| input.lost_columns.iter().cloned()).collect(),
            values_set_null: inputs().map(|input| input.values_set_null).sum(),
            read_as: inputs().filter_map(|input| input.read_as).collect(),
            oldest_revision: inputs().map(|input| input.revision).min().unwrap_or(0),
        }
    }
}

/// A unit whose data files are all live in a snapshot, as one of its source partitions sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LiveUnit {
    /// The totals of that partition's inputs.
    pub summary: UnitSummary,
    /// The totals of all its inputs, if other partitions share the unit.
    #[serde(skip)]
    pub shared: Option<Arc<UnitSummary>>,
    /// In the order of their rows. Never empty.
    pub files: Arc<[LiveFile]>,
    /// Whether a verify has found it damaged. A sync then copies its inputs again, and never reads its
    /// files.
    pub damaged: bool,
}

impl LiveUnit {
    pub fn whole(&self) -> &UnitSummary {
        self.shared.as_deref().unwrap_or(&self.summary)
    }

    /// The source partitions that have inputs in the unit, in order.
    pub fn partitions(&self) -> impl Iterator<Item = &str> {
        let shares = self.shared.as_ref().map_or(std::slice::from_ref(&self.summary), |shared| &shared.shares);
        shares.iter().map(|share| share.partition.as_str())
    }

    /// It is true for exactly one of a unit's partitions.
    pub fn is_first_share(&self) -> bool {
        self.summary.partition == self.whole().partition
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }

    pub fn is_worth_copying_again(&self, target: &ConversionContext) -> bool {
        self.damaged || self.summary.lost_columns.iter().any(|lost| target.could_recover(lost))
    }

    /// The row ranges of `inputs` in the unit's files. `inputs` must be in the order of the unit's record.
    pub fn rows_of(&self, inputs: &[UnitInput]) -> Vec<KeptRows> {
        let mut start = 0;
        let of_file = |file: &LiveFile| {
            let first = start;
            let end = start + file.rows;
            start = end;
            let mut ranges = Vec::<std::ops::Range<u64>>::new();
            for input in inputs.iter().filter(|input| input.first_row < end && input.first_row + input.rows > first) {
                let range = input.first_row.max(first) - first..(input.first_row + input.rows).min(end) - first;
                match ranges.last_mut() {
                    Some(last) if last.end == range.start => last.end = range.end,
                    _ => ranges.push(range),
                }
            }
            (!ranges.is_empty()).then(|| KeptRows { file: file.object(), ranges })
        };
        self.files.iter().filter_map(of_file).collect()
    }

    pub fn last_file(&self) -> &LiveFile {
        &self.files[self.files.len() - 1]
    }
}

/// The partition and the input of a file that was migrated in place. Such a file is a unit by itself, and its manifest
/// entry serves as the unit's record.
fn in_place_input(file: &LiveFile) -> Option<(String, UnitInput)> {
    let origin = file.origin.as_ref()?;
    Some((
        origin.partition.clone(),
        UnitInput::whole(ObjectMeta { etag: origin.etag.clone(), ..file.object() }, file.rows),
    ))
}

/// The units that one snapshot of a table holds, and so the source files that have been migrated.
pub struct MigratedFiles {
    /// The table's UUID, which is the key of its entries in the journal's cache.
    pub owner: String,
    /// By source partition. A unit is listed under each of its partitions.
    pub units: BTreeMap<String, Vec<LiveUnit>>,
    /// Live files that are not part of any complete unit. Only another writer can cause these.
    pub foreign_files: Vec<LiveFile>,
    /// While an amendment waits for a sync: the inputs of lower revisions than this may be outdated. Otherwise 0.
    pub outdated_below: u32,
    pub damaged: DamagedUnits,
    store: Store,
    journal: Arc<Journal>,
    /// The records of the shared units that were read last, since each of their partitions asks for them.
    recent_records: Mutex<VecDeque<(String, Arc<UnitRecord>)>>,
}

impl MigratedFiles {
    pub fn empty(table: &Table, journal: Arc<Journal>) -> Self {
        let owner = table.metadata().uuid().to_string();
        Self {
            owner,
            units: BTreeMap::new(),
            foreign_files: Vec::new(),
            outdated_below: 0,
            damaged: DamagedUnits::new(),
            store: table.store().clone(),
            journal,
            recent_records: Mutex::default(),
        }
    }

    pub async fn load(table: &Table, snapshot: Option<&SnapshotRef>, journal: Arc<Journal>) -> Result<Self> {
        let mut record = Self::empty(table, journal);
        let Some(snapshot) = snapshot else { return Ok(record) };
        let paths = TablePaths::of(table.metadata());
        let manifests = record.live_files(table, snapshot).await?;
        // Each file that hiberg wrote, with its unit and its position in that unit.
        let mut placed = Vec::new();
        for file in manifests.iter().flat_map(|files| files.iter()) {
            if let Some((partition, input)) = in_place_input(file) {
                let summary =
                    UnitSummary::of(&UnitRecord { files: 1, partition, inputs: vec![input], ..Default::default() });
                record.add(summary, [file.clone()].into(), false);
                continue;
            }
            match format::unit_and_position(&file.path).filter(|_| paths.is_our_data_file(&file.path)) {
                Some(place) => placed.push((place, file)),
                None => record.foreign_files.push(file.clone()),
            }
        }
        placed.sort_unstable_by_key(|&(place, _)| place);
        placed.dedup_by(|(place, file), (before, _)| {
            record.foreign_files.extend((place == before).then(|| file.clone()));
            place == before
        });
        let units = placed.chunk_by(|((a, _), _), ((b, _), _)| a == b);
        let units =
            units.map(|files| files.iter().map(|&(_, file)| file.clone()).collect::<Vec<_>>()).collect::<Vec<_>>();
        drop(placed);
        let mut summaries = record.summaries(units.iter().filter_map(|files| files.last()).collect()).await?;
        record.damaged =
            damage::known(table, &record.journal, units.iter().filter_map(|files| Some(&files.last()?.path)))?;
        for files in units {
            let rows = files.iter().map(|file| file.rows).sum::<u64>();
            match files.last().and_then(|last| summaries.remove(&last.path)) {
                Some(summary) if summary.files as usize == files.len() && summary.rows == rows => {
                    let damaged = files.iter().any(|file| record.damaged.contains_key(&file.path));
                    record.add(summary, files.into(), damaged);
                }
                _ => record.foreign_files.extend(files),
            }
        }
        for units in record.units.values_mut() {
            units.sort_by(|a, b| a.files[0].path.cmp(&b.files[0].path));
        }
        let stale = summaries.keys().collect::<Vec<_>>();
        record.journal.uncache(&record.owner, CacheKind::UnitSummary, &stale)?;
        record.journal.uncache(&record.owner, CacheKind::UnitRecord, &stale)?;
        Ok(record)
    }

    fn add(&mut self, summary: UnitSummary, files: Arc<[LiveFile]>, damaged: bool) {
        let (shares, shared) = if summary.shares.is_empty() {
            (vec![summary], None)
        } else {
            (summary.shares.clone(), Some(Arc::new(summary)))
        };
        for summary in shares {
            // Most partitions have one unit, and an empty `Vec` would grow to a capacity of four.
            let units = self.units.entry(summary.partition.clone()).or_insert_with(|| Vec::with_capacity(1));
            units.push(LiveUnit { summary, shared: shared.clone(), files: files.clone(), damaged });
        }
    }

    async fn live_files(&self, table: &Table, snapshot: &SnapshotRef) -> Result<Vec<Arc<[LiveFile]>>> {
        let manifests = table.manifest_list(snapshot).await?;
        let mut cached = self.journal.all_cached::<Arc<[LiveFile]>>(&self.owner, CacheKind::Manifest)?;
        let mut is_new = Vec::new();
        for path in manifests.iter().map(|manifest| &manifest.manifest_path) {
            is_new.push(cached.remove(path).map(|files| table.cache_manifest(path, files)).is_none());
        }
        let files = table.live_files(&manifests).await?;
        let new = manifests.iter().zip(&files).zip(is_new).filter(|(_, is_new)| *is_new);
        self.journal.cache(
            &self.owner,
            CacheKind::Manifest,
            new.map(|((manifest, files), _)| (&manifest.manifest_path, files)),
        )?;
        self.journal.uncache(&self.owner, CacheKind::Manifest, &cached.keys().collect::<Vec<_>>())?;
        Ok(files)
    }

    /// Returns the summaries by the URI of each unit's last file, including cached ones of units that are no longer
    /// live.
    async fn summaries(&self, last_files: Vec<&LiveFile>) -> Result<HashMap<String, UnitSummary>> {
        let mut summaries = self.journal.all_cached(&self.owner, CacheKind::UnitSummary)?;
        let unknown = last_files
            .into_iter()
            .filter(|file| !summaries.contains_key(&file.path))
            .map(LiveFile::object)
            .collect::<Vec<_>>();
        let footers = &FooterReader::default();
        let read = |file: ObjectMeta| async move {
            Ok::<_, Error>(format::read(&self.store, footers, &file).await?.map(|record| (file.uri, record)))
        };
        let mut batches = futures::stream::iter(unknown).map(read).buffer_unordered(32).try_ready_chunks(32);
        while let Some(batch) = batches.try_next().await.map_err(|failure| failure.1)? {
            let records = batch.iter().flatten().map(|(uri, record)| (uri.as_str(), record)).collect::<Vec<_>>();
            self.cache_records(&records)?;
            summaries.extend(records.into_iter().map(|(uri, record)| (uri.to_owned(), UnitSummary::of(record))));
        }
        Ok(summaries)
    }

    fn cache_records(&self, records: &[(&str, &UnitRecord)]) -> Result<()> {
        self.journal.cache(&self.owner, CacheKind::UnitRecord, records.iter().copied())?;
        self.journal.cache(
            &self.owner,
            CacheKind::UnitSummary,
            records.iter().map(|&(uri, record)| (uri, UnitSummary::of(record))),
        )
    }

    /// Caches the records of new units, so that the next run need not read them from the files.
    pub fn cache_written<'a>(&self, results: impl Iterator<Item = &'a UnitResult>) -> Result<()> {
        self.cache_records(
            &results
                .filter_map(|result| {
                    Some((result.files.last().filter(|file| file.origin.is_none())?.path.as_str(), &result.record))
                })
                .collect::<Vec<_>>(),
        )
    }

    pub fn units_of(&self, partition: &str) -> &[LiveUnit] {
        self.units.get(partition).map_or(&[], Vec::as_slice)
    }

    pub fn rows(&self) -> u64 {
        self.units.values().flatten().map(|unit| unit.summary.rows).sum()
    }

    /// Splits `partitions` into the smallest groups such that no unit has inputs from two groups.
    pub fn connected<'a>(&self, mut partitions: BTreeSet<&'a str>) -> Vec<Vec<&'a str>> {
        let mut groups = Vec::new();
        let mut visited = HashSet::new();
        while let Some(first) = partitions.pop_first() {
            let mut group = vec![first];
            let mut next = 0;
            while let Some(&name) = group.get(next) {
                let units = self
                    .units_of(name)
                    .iter()
                    .filter(|unit| unit.shared.is_some() && visited.insert(&unit.last_file().path));
                group.extend(units.flat_map(LiveUnit::partitions).filter_map(|other| partitions.take(other)));
                next += 1;
            }
            groups.push(group);
        }
        groups
    }

    /// The inputs from the partition under which `unit` is listed.
    pub async fn inputs(&self, unit: &LiveUnit) -> Result<Vec<UnitInput>> {
        let record = self.record_of(unit).await?;
        Ok(record.inputs.iter().filter(|input| record.partition_of(input) == unit.summary.partition).cloned().collect())
    }

    /// The inputs from all partitions. Each names its own.
    pub async fn all_inputs(&self, unit: &LiveUnit) -> Result<Vec<UnitInput>> {
        let record = self.record_of(unit).await?;
        Ok(record
            .inputs
            .iter()
            .map(|input| UnitInput { partition: Some(record.partition_of(input).into()), ..input.clone() })
            .collect())
    }

    async fn record_of(&self, unit: &LiveUnit) -> Result<Arc<UnitRecord>> {
        const MAX_RECENT_RECORDS: usize = 8;
        let last = unit.last_file();
        if let Some((partition, input)) = in_place_input(last) {
            return Ok(UnitRecord { partition, inputs: vec![input], ..Default::default() }.into());
        } else if let Some((_, record)) = locked(&self.recent_records).iter().find(|(path, _)| *path == last.path) {
            return Ok(record.clone());
        }
        let record = match self.journal.cached::<UnitRecord>(&self.owner, CacheKind::UnitRecord, &last.path)? {
            Some(record) => Some(record),
            None => format::read(&self.store, &FooterReader::default(), &last.object()).await?,
        };
        let record = Arc::new(
            record.ok_or_else(|| Error::internal(format!("{} no longer holds its unit's record", last.path)))?,
        );
        if unit.shared.is_some() {
            let mut recent = locked(&self.recent_records);
            recent.push_front((last.path.clone(), record.clone()));
            recent.truncate(MAX_RECENT_RECORDS);
        }
        Ok(record)
    }
}
