//! Packs the changes of one or several source partitions into units of about the target file size.

use std::collections::{BTreeSet, HashMap};

use crate::error::{Error, ErrorKind, Result};
use crate::model::{Settings, UnitInput, UnitObject, WorkUnit};
use crate::provenance::{LiveUnit, MigratedFiles};

/// The most inputs in a unit. This limits the size of the unit's record, and the work that a late failure wastes.
pub const MAX_INPUTS: usize = 20_000;
/// Small units are merged when a sync would leave this many beside each other.
const MERGE_AT: usize = 8;

/// The units to write, and the data files that they replace.
#[derive(Debug, Default)]
pub struct PackedUnits {
    pub units: Vec<WorkUnit>,
    /// The URIs of the data files that the units replace.
    pub replaced: Vec<String>,
}

/// A new source object, with what planning knows or estimates about it.
pub struct PlannedObject {
    pub source: UnitObject,
    pub output_bytes: u64,
}

/// Packs the new `objects`, and rebuilds those of the `live` units that are merged or lose an input. `live` must list
/// no unit twice. `leaving` has, by partition, the URIs of the inputs whose rows must be removed.
pub async fn pack(
    migrated: &MigratedFiles,
    live: &[&LiveUnit],
    objects: Vec<PlannedObject>,
    leaving: &HashMap<&str, &BTreeSet<String>>,
    settings: &Settings,
) -> Result<PackedUnits> {
    let target_size = settings.target_file_size;
    let new_bytes = if settings.in_place { 0 } else { objects.iter().map(|planned| planned.output_bytes).sum() };
    let merged = to_merge(live, new_bytes, target_size);
    let mut packer = UnitPacker { target_size, packed: PackedUnits::default(), filled: 0 };
    let is_leaving = |input: &UnitInput| {
        input
            .partition
            .as_deref()
            .and_then(|name| leaving.get(name))
            .is_some_and(|uris| uris.contains(&input.object.uri))
    };
    for (position, unit) in
        live.iter().enumerate().filter(|(position, _)| !leaving.is_empty() || merged.contains(position))
    {
        let mut inputs = migrated.all_inputs(unit).await?;
        inputs.retain(|input| !is_leaving(input));
        if merged.contains(&position) || inputs.len() as u64 != unit.whole().objects {
            if let Some(input) = inputs.first().filter(|_| unit.damaged) {
                let message = format!(
                    "{} is damaged, and its rows from {} cannot be copied again",
                    unit.last_file().path,
                    input.object.uri
                );
                return Err(Error::new(ErrorKind::Corrupt, message)
                    .hint("Restore that object, or restore the file and run `hiberg verify --deep`. `hiberg complete --force` keeps the table as it is.")
                    .on_destination());
            }
            packer.rebuild(unit, inputs, settings.changes_layout());
        }
    }
    for PlannedObject { source, output_bytes } in objects {
        packer.reserve(&source.partition, output_bytes, 1).objects.push(source);
    }
    Ok(packer.packed)
}

/// The positions of the small units to merge. A unit that is more than twice the size of all smaller ones and the new
/// data together is left out, so that no row is rewritten more than a few times however often the table is synced.
fn to_merge(live: &[&LiveUnit], new_bytes: u64, target_size: u64) -> BTreeSet<usize> {
    let is_small = |unit: &LiveUnit| {
        !unit.damaged && unit.bytes() < target_size / 4 && (unit.whole().objects as usize) < MAX_INPUTS / 4
    };
    let mut small = (0..live.len()).filter(|&position| new_bytes > 0 && is_small(live[position])).collect::<Vec<_>>();
    small.sort_by_key(|&position| live[position].bytes());
    let mut smaller = new_bytes;
    let mut take = 0;
    for (rank, &position) in small.iter().enumerate() {
        take = if live[position].bytes() <= 2 * smaller { rank + 1 } else { take };
        smaller += live[position].bytes();
    }
    small.into_iter().take(if take + 1 >= MERGE_AT { take } else { 0 }).collect()
}

struct UnitPacker {
    target_size: u64,
    packed: PackedUnits,
    /// The bytes in the last unit.
    filled: u64,
}

impl UnitPacker {
    /// Reserves space for `bytes` and `inputs` in the last unit, or in a new one if they do not fit, and returns that
    /// unit.
    fn reserve(&mut self, partition: &str, bytes: u64, inputs: usize) -> &mut WorkUnit {
        let units = &mut self.packed.units;
        let fits = |unit: &WorkUnit| {
            self.filled + bytes <= self.target_size
                && unit.objects.len() + unit.kept_inputs.len() + inputs <= MAX_INPUTS
        };
        if !units.last().is_some_and(fits) {
            units.push(WorkUnit { partition: partition.into(), ..Default::default() });
            self.filled = 0;
        }
        self.filled += bytes;
        let last = units.len() - 1;
        &mut units[last]
    }

    /// Replaces the unit `old` with one that has only the inputs `kept`. Their rows are read from the unit's own files,
    /// since the source objects may be archived or deleted. The source is read again only if some inputs are removed
    /// and the files are `clustered` (sorted or repartitioned), so that an input's rows are no longer a known range.
    fn rebuild(&mut self, old: &LiveUnit, kept: Vec<UnitInput>, clustered: bool) {
        self.packed.replaced.extend(old.files.iter().map(|file| file.path.clone()));
        if let Some(first) = kept.first() {
            let partition_of = |input: &UnitInput| input.partition.clone().unwrap_or_default();
            let share = kept.iter().map(|input| input.rows).sum::<u64>() as f64 / old.whole().rows as f64;
            let unit = self.reserve(&partition_of(first), (old.bytes() as f64 * share) as u64, kept.len());
            if clustered && kept.len() as u64 != old.whole().objects {
                unit.reread.extend(kept.iter().map(|input| UnitObject {
                    object: input.object.clone(),
                    rows: input.rows,
                    partition: partition_of(input),
                }));
            } else {
                unit.kept_rows.extend(old.rows_of(&kept));
            }
            unit.kept_inputs.extend(kept);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ObjectMeta;
    use crate::table::LiveFile;

    fn live_unit(bytes: u64, rows: u64, objects: u64) -> LiveUnit {
        let summary = serde_json::json!({
            "partition": "", "files": 1, "objects": objects, "rows": rows, "digest": 0, "lostColumns": [], "valuesSetNull": 0
        });
        let file = LiveFile {
            path: "old".into(),
            partition: Vec::new(),
            rows,
            bytes,
            snapshot_id: 1,
            is_delete_file: false,
            origin: None,
        };
        LiveUnit {
            summary: serde_json::from_value(summary).unwrap(),
            files: [file].into(),
            shared: None,
            damaged: false,
        }
    }

    fn packer() -> UnitPacker {
        UnitPacker { target_size: 100, packed: PackedUnits::default(), filled: 0 }
    }

    fn object(size: u64) -> ObjectMeta {
        ObjectMeta { uri: String::new(), etag: String::new(), size }
    }

    #[test]
    fn objects_fill_units_up_to_the_target_size_and_a_larger_one_stands_alone() {
        let mut packer = packer();
        for size in [60, 40, 1, 500, 1] {
            packer.reserve("", size, 1).objects.push(UnitObject {
                object: object(size),
                rows: 1,
                partition: String::new(),
            });
        }
        assert_eq!(packer.packed.units.iter().map(WorkUnit::bytes_to_read).collect::<Vec<_>>(), [100, 1, 500, 1]);
    }

    #[test]
    fn small_units_are_merged_once_there_are_enough_but_a_far_larger_one_is_left() {
        let mut live = vec![live_unit(10, 1, 1); MERGE_AT - 2];
        live.push(live_unit(1_000, 1, 1));
        assert!(to_merge(&Vec::from_iter(&live), 10, 1 << 20).is_empty());
        live.insert(0, live_unit(10, 1, 1));
        assert_eq!(to_merge(&Vec::from_iter(&live), 10, 1 << 20), (0..MERGE_AT - 1).collect());
        assert!(to_merge(&Vec::from_iter(&live), 0, 1 << 20).is_empty());
    }

    #[test]
    fn kept_rows_come_from_the_table_unless_they_were_reordered() {
        let kept = vec![UnitInput { first_row: 4, ..UnitInput::whole(object(5), 6) }];
        for is_clustered in [false, true] {
            let mut packer = packer();
            packer.rebuild(&live_unit(10, 10, 2), kept.clone(), is_clustered);
            let unit = &packer.packed.units[0];
            let ranges =
                unit.kept_rows.iter().flat_map(|kept| kept.ranges.clone()).map(|range| (range.start, range.end));
            let expected = if is_clustered { (vec![], 1) } else { (vec![(4, 10)], 0) };
            assert_eq!((ranges.collect::<Vec<_>>(), unit.reread.len()), expected);
            assert_eq!(packer.packed.replaced, ["old"]);
        }
    }
}
