//! Compares a listing of the source with the migrated files, one partition at a time.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{BoxStream, StreamExt};
use tokio_util::task::AbortOnDropHandle;

use super::{LiveUnit, MigratedFiles};
use crate::error::{Error, Result};
use crate::format::is_read_alike;
use crate::hive::{MAX_CONCURRENT_LISTINGS, SourcePartition, SourceTable};
use crate::model::{ObjectMeta, SourceDeletes, UnitInput};
use crate::schema::{ConversionContext, SourceField, SourceFormat};
use crate::store::{ListScope, location};

/// A job that has written nothing to its staging folder for this long is assumed to be dead.
const STAGING_MAX_IDLE: Duration = Duration::from_secs(24 * 3600);

/// How one partition's listing differs from the inputs that the table holds.
#[derive(Debug, Default)]
pub struct PartitionChanges {
    /// Listed objects that the table lacks, or holds in another version.
    pub fresh: Vec<ObjectMeta>,
    /// Inputs whose object has been overwritten, or is read differently now.
    pub overwritten: Vec<UnitInput>,
    /// Inputs whose object was deleted, and whose rows must be removed.
    pub deleted: Vec<UnitInput>,
    /// Inputs whose object was deleted, but whose rows stay because of `--source-deletes keep`.
    pub kept: Vec<UnitInput>,
    /// The rows among `deleted` that `--source-deletes keep` would have kept, had their partition not moved.
    pub displaced_rows: u64,
    /// Unchanged inputs to copy again, because their copy is damaged or lost values that the schema can now hold.
    pub recoverable: Vec<UnitInput>,
    /// The other unchanged inputs that were copied before an amendment which waits for a sync.
    pub outdated: Vec<UnitInput>,
}

/// The totals of one partition's listing, and its changes.
#[derive(Debug)]
pub struct ComparedPartition {
    pub name: String,
    pub listed_objects: u64,
    pub listed_bytes: u64,
    /// [`ObjectMeta::digest`] of the listing.
    pub digest: u64,
    pub changes: PartitionChanges,
    /// The staging folders of jobs in the partition's own locations.
    pub staging_folders: Vec<String>,
    /// The staging folder of a job that seems to be replacing the partition's objects right now.
    pub being_replaced_by: Option<String>,
}

/// Lists and compares `partitions`, and also the partitions that only `migrated` still has, in order of name.
///
/// `shared_staging_folders` are outside the partitions' own locations. With a `context`, the comparison also finds the
/// inputs that are worth copying again under its schema.
pub fn compare_all(
    source: Arc<SourceTable>,
    mut partitions: Vec<SourcePartition>,
    shared_staging_folders: Vec<String>,
    migrated: Option<Arc<MigratedFiles>>,
    deletes: SourceDeletes,
    context: Option<Arc<ConversionContext>>,
) -> BoxStream<'static, Result<ComparedPartition>> {
    let recorded = migrated.iter().flat_map(|migrated| migrated.units.keys());
    let gone = recorded.filter(|name| partitions.binary_search_by(|partition| partition.name.cmp(name)).is_err());
    partitions.extend(gone.cloned().map(SourcePartition::gone).collect::<Vec<_>>());
    partitions.sort_by(|a, b| a.name.cmp(&b.name));
    let locations = partitions.iter().flat_map(|partition| partition.locations.iter().cloned());
    let locations = Arc::new(locations.filter(|_| deletes == SourceDeletes::Keep).collect::<HashSet<_>>());
    let shared_staging = Arc::new(shared_staging_folders);
    let compare = move |mut partition: SourcePartition| {
        let shared_staging = shared_staging.clone();
        let source = source.clone();
        let migrated = migrated.clone();
        let context = context.clone();
        let locations = locations.clone();
        // Spawned, so that a listing never holds a request slot while the stream's consumer is busy.
        AbortOnDropHandle::new(tokio::spawn(async move {
            let objects = source.objects(&mut partition).await?;
            let listed_objects = objects.len() as u64;
            let digest = ObjectMeta::digest(&objects);
            let listed_bytes = objects.iter().map(|object| object.size).sum();
            let mut changes = match migrated {
                Some(migrated) => {
                    migrated
                        .compare(
                            &partition,
                            (&source.format_of(&partition.name), source.declared.file_columns()),
                            objects,
                            digest,
                            deletes,
                            context.as_deref(),
                        )
                        .await?
                }
                None => PartitionChanges { fresh: objects, ..Default::default() },
            };
            if partition.locations.is_empty() {
                changes.drop_renamed(&source, &locations).await?;
            }
            let SourcePartition { name, staging_folders, .. } = partition;
            let being_replaced_by = changes.active_staging_folder(&source, &staging_folders, &shared_staging).await?;
            Ok(ComparedPartition {
                name,
                listed_objects,
                listed_bytes,
                digest,
                changes,
                staging_folders,
                being_replaced_by,
            })
        }))
    };
    futures::stream::iter(partitions).map(compare).buffered(MAX_CONCURRENT_LISTINGS).map(|joined| joined?).boxed()
}

impl PartitionChanges {
    /// Finds the staging folder of a job that may be overwriting this partition. An overwrite deletes the old objects
    /// before it moves the new ones in, and the table must not follow a listing made between the two steps.
    async fn active_staging_folder(
        &self,
        source: &SourceTable,
        own: &[String],
        shared: &[String],
    ) -> Result<Option<String>> {
        let leaving = || self.deleted.iter().chain(&self.overwritten);
        let own = own.iter().filter(|_| leaving().next().is_some());
        let covers_a_leaving_object =
            |folder: &&String| leaving().any(|input| location::contains(location::parent(folder), &input.object.uri));
        for folder in own.chain(shared.iter().filter(covers_a_leaving_object)) {
            let written =
                source.store.list(folder, ListScope::Everything).await.map_err(Error::on_source)?.last_modified;
            // If the folder has disappeared since the listing, its job has only just committed.
            if written.and_then(|at| at.elapsed().ok()).is_none_or(|idle| idle < STAGING_MAX_IDLE) {
                return Ok(Some(folder.clone()));
            }
        }
        Ok(None)
    }

    /// Moves from `kept` to `deleted` the objects that another partition now lists. They have not left the source, so
    /// keeping their rows here too would duplicate them.
    async fn drop_renamed(&mut self, source: &SourceTable, locations: &HashSet<String>) -> Result<()> {
        let folders = self.kept.iter().flat_map(|input| location::ancestors(&input.object.uri));
        let mut elsewhere = SourcePartition::default();
        elsewhere.locations.extend(folders.filter_map(|folder| locations.get(folder).cloned()).collect::<HashSet<_>>());
        let listed = source.objects(&mut elsewhere).await?;
        let is_listed =
            |input: &mut UnitInput| listed.binary_search_by(|object| object.uri.cmp(&input.object.uri)).is_ok();
        self.deleted.extend(self.kept.extract_if(.., is_listed));
        Ok(())
    }
}

impl MigratedFiles {
    pub(super) async fn compare(
        &self,
        partition: &SourcePartition,
        (format, columns): (&SourceFormat, &[SourceField]),
        objects: Vec<ObjectMeta>,
        digest: u64,
        deletes: SourceDeletes,
        context: Option<&ConversionContext>,
    ) -> Result<PartitionChanges> {
        let units = self.units_of(&partition.name);
        let summaries = || units.iter().map(|unit| &unit.summary);
        let signatures = summaries()
            .flat_map(|unit| unit.read_as.iter().copied().map(Some).chain(unit.read_as.is_empty().then_some(None)));
        let mut outdated_signatures = signatures.collect::<BTreeSet<_>>();
        outdated_signatures.retain(|&then| !is_read_alike(then, format, columns));
        let unchanged = outdated_signatures.is_empty()
            && summaries().map(|unit| unit.objects).sum::<u64>() == objects.len() as u64
            && summaries().map(|unit| unit.digest).fold(0, u64::wrapping_add) == digest;
        let mut changes = PartitionChanges::default();
        let may_be_copied_again = |unit: &LiveUnit| {
            context.is_some_and(|context| {
                unit.is_worth_copying_again(context) || unit.summary.oldest_revision < self.outdated_below
            })
        };
        if unchanged && !units.iter().any(may_be_copied_again) {
            return Ok(changes);
        }
        // A partition whose location has changed has new contents. Keeping the old rows too would duplicate them.
        let has_moved = |input: &UnitInput| {
            let uri = location::with_single_slashes(&input.object.uri);
            !partition.locations.is_empty()
                && !partition
                    .locations
                    .iter()
                    .any(|folder| location::contains(&location::with_single_slashes(folder), &uri))
        };
        let positions = objects
            .iter()
            .enumerate()
            .map(|(position, object)| (object.uri.as_str(), position))
            .collect::<HashMap<_, _>>();
        let mut is_migrated = vec![false; objects.len()];
        for unit in units {
            for input in self.inputs(unit).await? {
                match positions.get(input.object.uri.as_str()) {
                    Some(&position)
                        if objects[position] == input.object && !outdated_signatures.contains(&input.read_as) =>
                    {
                        is_migrated[position] = true;
                        if context.is_some_and(|context| {
                            unit.damaged || input.lost_columns.iter().any(|lost| context.could_recover(lost))
                        }) {
                            changes.recoverable.push(input);
                        } else if context.is_some() && input.revision < self.outdated_below {
                            changes.outdated.push(input);
                        }
                    }
                    Some(_) => changes.overwritten.push(input),
                    None if deletes == SourceDeletes::Mirror => changes.deleted.push(input),
                    None if has_moved(&input) => {
                        changes.displaced_rows += input.rows;
                        changes.deleted.push(input);
                    }
                    None => changes.kept.push(input),
                }
            }
        }
        for (object, _) in objects.into_iter().zip(is_migrated).filter(|(_, is_migrated)| !is_migrated) {
            // Whether a text object has rows depends on the table's header and footer lines.
            if matches!(format, SourceFormat::Text(_))
                || self.journal.ignored_file(&self.owner, &object)?.is_none_or(|known| known.damage.is_some())
            {
                changes.fresh.push(object);
            }
        }
        Ok(changes)
    }
}
