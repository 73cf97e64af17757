//! Packs one partition's changes into units of about the target file size.

use std::collections::BTreeSet;

use crate::error::{Error, Kind, Result};
use crate::model::{Input, Object, Settings, Unit};
use crate::record::{LiveUnit, Record};

/// Bounds the record that a data file carries, and the work that one late failure undoes.
const MOST_INPUTS: usize = 20_000;
/// A partition's small units are merged when a sync would leave it with this many.
const MERGE_AT: usize = 8;

#[derive(Debug, Default)]
pub struct Packed {
    pub units: Vec<Unit>,
    /// The URIs of the files that the units take the place of.
    pub replaced: Vec<String>,
}

/// `objects` come with their numbers of rows. `leaving` names the inputs whose rows must go.
pub async fn pack(
    record: &Record,
    partition: &str,
    objects: Vec<(Object, u64)>,
    leaving: &BTreeSet<String>,
    settings: &Settings,
) -> Result<Packed> {
    let target_size = settings.target_file_size;
    let live = record.units_of(partition);
    let new_bytes = if settings.in_place { 0 } else { objects.iter().map(|(object, _)| object.size).sum() };
    let merged = to_merge(live, new_bytes, target_size);
    let mut packer = Packer { partition, target_size, packed: Packed::default(), filled: 0 };
    for (position, unit) in
        live.iter().enumerate().filter(|(position, _)| !leaving.is_empty() || merged.contains(position))
    {
        let mut inputs = record.inputs(unit).await?;
        inputs.retain(|input| !leaving.contains(&input.object.uri));
        if merged.contains(&position) || inputs.len() as u64 != unit.summary.objects {
            if let Some(input) = inputs.first().filter(|_| unit.damaged) {
                let message = format!(
                    "{} is damaged, and its rows from {} cannot be copied again",
                    unit.last_file().path,
                    input.object.uri
                );
                return Err(Error::new(Kind::Corrupt, message)
                    .hint("Restore that object, or restore the file and run `hiberg verify --deep`. `hiberg complete --force` keeps the table as it is.")
                    .on_destination());
            }
            packer.rebuild(unit, inputs, settings.reshapes());
        }
    }
    for (object, rows) in objects {
        packer.room_for(object.size, 1).objects.push((object, rows));
    }
    Ok(packer.packed)
}

/// The positions of the small units to merge. One that dwarfs all the smaller ones together is left out,
/// so that no row is rewritten more than a few times however often the table is synced.
fn to_merge(live: &[LiveUnit], new_bytes: u64, target_size: u64) -> BTreeSet<usize> {
    let is_small = |unit: &LiveUnit| {
        !unit.damaged && unit.bytes() < target_size / 4 && (unit.summary.objects as usize) < MOST_INPUTS / 4
    };
    let mut small = (0..live.len()).filter(|&position| new_bytes > 0 && is_small(&live[position])).collect::<Vec<_>>();
    small.sort_by_key(|&position| live[position].bytes());
    let (mut smaller, mut take) = (new_bytes, 0);
    for (rank, &position) in small.iter().enumerate() {
        take = if live[position].bytes() <= 2 * smaller { rank + 1 } else { take };
        smaller += live[position].bytes();
    }
    small.into_iter().take(if take + 1 >= MERGE_AT { take } else { 0 }).collect()
}

struct Packer<'a> {
    partition: &'a str,
    target_size: u64,
    packed: Packed,
    /// The bytes in the last unit.
    filled: u64,
}

impl Packer<'_> {
    fn room_for(&mut self, bytes: u64, inputs: usize) -> &mut Unit {
        let units = &mut self.packed.units;
        let fits = |unit: &Unit| {
            self.filled + bytes <= self.target_size
                && unit.objects.len() + unit.kept_inputs.len() + inputs <= MOST_INPUTS
        };
        if !units.last().is_some_and(fits) {
            units.push(Unit { partition: self.partition.into(), ..Default::default() });
            self.filled = 0;
        }
        self.filled += bytes;
        let last = units.len() - 1;
        &mut units[last]
    }

    /// The rows of `kept` come from the unit's own files, since their source objects may be archived or gone.
    /// Only where those are `reshaped`, and some of their rows must go, is the source read again.
    fn rebuild(&mut self, old: &LiveUnit, kept: Vec<Input>, reshaped: bool) {
        self.packed.replaced.extend(old.files.iter().map(|file| file.path.clone()));
        if !kept.is_empty() {
            let share = kept.iter().map(|input| input.rows).sum::<u64>() as f64 / old.summary.rows as f64;
            let unit = self.room_for((old.bytes() as f64 * share) as u64, kept.len());
            if reshaped && kept.len() as u64 != old.summary.objects {
                unit.reread.extend(kept.iter().map(|input| (input.object.clone(), input.rows)));
            } else {
                unit.kept_rows.extend(old.rows_of(&kept));
            }
            unit.kept_inputs.extend(kept);
        }
    }
}
