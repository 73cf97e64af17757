//! Finds some of the rows that only the source or only the table has, in bounded memory.
//!
//! Rows are compared by their hashes, in three passes over both sides. The first sums the hashes in buckets. The second
//! counts each hash in a few of the buckets that differ. The third reads the values of the rows whose counts differ.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::digest::row_hashes;
use super::{PartitionDiff, Verification, Verifier};
use crate::copy::value_json::to_json;
use crate::copy::{CopyReader, FileScanTask, ReadBatch};
use crate::error::{ErrorKind, Result};
use crate::model::{CopyMode, KeptRows, UnitInput, UnitObject, locked};
use crate::provenance::LiveUnit;
use crate::schema::{ColumnRules, source_field_of};

const MAX_DIFFERING_ROWS: usize = 100;
const BUCKETS: u64 = 1 << 16;
/// The second pass takes no more buckets than are expected to hold this many rows.
const MAX_COUNTED_ROWS: u64 = 1 << 20;

/// A row that one side has more often than the other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DifferingRow {
    pub side: RowSide,
    /// The source partition's name. Of several that differ and share data files, it is the first.
    pub partition: String,
    /// By the table's column names. A source row has the values that a copy would write.
    pub values: Map<String, Json>,
}

/// The side that has a [`DifferingRow`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RowSide {
    Source,
    Table,
}

impl DifferingRow {
    pub fn sentence(&self) -> String {
        let side = if self.side == RowSide::Source { "source" } else { "table" };
        format!("only in the {side}: {}", Json::Object(self.values.clone()))
    }
}

/// The files of both sides that should have the same rows.
#[derive(Default)]
struct RowComparison {
    source: Vec<FileScanTask>,
    table: Vec<FileScanTask>,
}

impl Verifier<'_> {
    /// `read` says which units the deep comparison found damaged, by the URI of their last file.
    pub(super) async fn name_differing_rows(
        &self,
        reader: &Arc<CopyReader>,
        read: &HashMap<String, bool>,
        verification: &mut Verification,
    ) -> Result<()> {
        let by_name = verification
            .partitions
            .iter()
            .map(|partition| (partition.name.as_str(), partition))
            .collect::<HashMap<_, _>>();
        let differing = by_name
            .iter()
            .filter(|(name, partition)| partition.differs() && reader.context.partition_values(name).is_ok());
        for group in self.migrated.connected(differing.map(|(name, _)| *name).collect()) {
            let partition = by_name[group[0]];
            let wanted = MAX_DIFFERING_ROWS - verification.differing_rows.len();
            if wanted == 0 {
                break;
            }
            let comparison = self.files_to_compare(&group, &by_name, read, reader.context.mode).await?;
            match comparison.differing_rows(reader, &partition.name, wanted).await {
                Ok(rows) => verification.differing_rows.extend(rows.into_iter().map(|(side, values)| DifferingRow {
                    side,
                    partition: partition.name.clone(),
                    values,
                })),
                // The partition is reported already, and a file that cannot be read has no rows to name.
                Err(error) if error.concerns_one_object() || error.kind == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn files_to_compare(
        &self,
        group: &[&str],
        partitions: &HashMap<&str, &PartitionDiff>,
        read: &HashMap<String, bool>,
        mode: CopyMode,
    ) -> Result<RowComparison> {
        let mut comparison = RowComparison::default();
        for partition in group.iter().map(|name| partitions[name]) {
            let fresh = partition.fresh.iter().map(|(object, rows)| UnitObject {
                object: object.clone(),
                rows: *rows,
                partition: partition.name.clone(),
            });
            comparison.source.extend(fresh.map(FileScanTask::of_object));
        }
        let kept = group.iter().flat_map(|name| &partitions[name].kept).collect::<HashSet<_>>();
        let is_leaving = |input: &UnitInput| {
            input
                .partition
                .as_deref()
                .and_then(|name| partitions.get(name))
                .is_some_and(|partition| partition.leaving.contains(&input.object.uri))
        };
        let mut seen = HashSet::new();
        let units = group
            .iter()
            .flat_map(|name| self.migrated.units_of(name))
            .filter(|unit| seen.insert(&unit.last_file().path))
            .collect::<Vec<_>>();
        // In place, the table's files are the source's, so the old rows of an overwritten object are gone.
        for unit in units.into_iter().filter(|_| mode != CopyMode::InPlace) {
            let is_damaged = read.get(&unit.last_file().path) == Some(&true);
            let mut inputs = self.migrated.all_inputs(unit).await?;
            if !is_damaged && !inputs.iter().any(is_leaving) {
                continue;
            }
            // With a new layout rows cannot be traced to their inputs, so only a whole unit can be compared.
            let is_whole = mode == CopyMode::NewLayout;
            inputs.retain(|input| !kept.contains(&input.object.uri) && (is_whole || is_damaged || is_leaving(input)));
            if is_whole && inputs.len() as u64 != unit.whole().objects {
                continue;
            }
            let rows = if is_whole { all_rows(unit) } else { unit.rows_of(&inputs) };
            comparison.table.extend(rows.into_iter().map(FileScanTask::of_table));
            let unchanged = inputs.into_iter().filter(|input| !is_leaving(input));
            comparison.source.extend(unchanged.map(FileScanTask::of_input));
        }
        Ok(comparison)
    }
}

pub(super) fn all_rows(unit: &LiveUnit) -> Vec<KeptRows> {
    unit.files
        .iter()
        .map(|file| KeptRows { file: file.object(), ranges: std::iter::once(0..file.rows).collect() })
        .collect()
}

impl RowComparison {
    async fn differing_rows(
        mut self,
        reader: &Arc<CopyReader>,
        partition: &str,
        wanted: usize,
    ) -> Result<Vec<(RowSide, Map<String, Json>)>> {
        // If only one side has files, any of its rows will do.
        if self.source.is_empty() || self.table.is_empty() {
            for tasks in [&mut self.source, &mut self.table] {
                let mut rows = 0;
                tasks.retain(|task| {
                    rows += task.rows;
                    rows - task.rows < wanted as u64
                });
            }
        }
        let sign = |side| if side == RowSide::Source { 1 } else { -1 };
        let sums = self.fold(reader, partition, vec![0_u64; BUCKETS as usize], move |sums, side, _, _, hash| {
            let sum = &mut sums[(hash % BUCKETS) as usize];
            *sum = sum.wrapping_add(hash.wrapping_mul(sign(side) as u64));
        });
        let rows_per_bucket =
            self.source.iter().chain(&self.table).map(|task| task.rows).sum::<u64>().div_ceil(BUCKETS).max(1);
        let differing = (0..BUCKETS).zip(sums.await?).filter(|(_, sum)| *sum != 0).map(|(bucket, _)| bucket);
        let buckets =
            differing.take(wanted.min((MAX_COUNTED_ROWS / rows_per_bucket).max(1) as usize)).collect::<HashSet<_>>();
        if buckets.is_empty() {
            return Ok(Vec::new());
        }
        let surplus = self.fold(reader, partition, HashMap::<u64, i64>::new(), move |surplus, side, _, _, hash| {
            if buckets.contains(&(hash % BUCKETS)) {
                *surplus.entry(hash).or_default() += sign(side);
            }
        });
        let fields =
            reader.context.schema.as_struct().fields().iter().map(|field| source_field_of(field)).collect::<Vec<_>>();
        let found = self.fold(
            reader,
            partition,
            (surplus.await?, Vec::new()),
            move |(surplus, found), side, columns, row, hash| {
                if let Some(count) =
                    surplus.get_mut(&hash).filter(|count| count.signum() == sign(side) && found.len() < wanted)
                {
                    *count -= sign(side);
                    let values = fields
                        .iter()
                        .zip(columns)
                        .map(|(field, values)| (field.name.clone(), to_json(values, row, field, ColumnRules::none())));
                    found.push((side, values.collect()));
                }
            },
        );
        Ok(found.await?.1)
    }

    /// Calls `visit` with the state, and with each row's side, columns, position in those columns and hash.
    async fn fold<S: Default + Send + 'static>(
        &self,
        reader: &Arc<CopyReader>,
        partition: &str,
        state: S,
        visit: impl Fn(&mut S, RowSide, &[ArrayRef], usize, u64) + Send + Sync + 'static,
    ) -> Result<S> {
        let shared = Arc::new((Mutex::new(state), visit));
        for (side, tasks) in [(RowSide::Source, &self.source), (RowSide::Table, &self.table)] {
            let shared = shared.clone();
            let work = move |batch: &ReadBatch| {
                batch.read_rows(|columns| {
                    let hashes = row_hashes(&columns);
                    let mut state = locked(&shared.0);
                    for (row, hash) in hashes.into_iter().enumerate() {
                        shared.1(&mut state, side, &columns, row, hash);
                    }
                    Ok(())
                })
            };
            let mut scan = reader.scan(tasks.clone(), partition, work);
            while scan.next().await.map_err(|failure| failure.error)?.is_some() {}
        }
        Ok(std::mem::take(&mut *locked(&shared.0)))
    }
}
