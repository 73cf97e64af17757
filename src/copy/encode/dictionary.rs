//! The dictionary of one column chunk, and the test of whether it makes the chunk smaller.

use std::hash::BuildHasher;

use arrow::array::{Array, BinaryViewArray, UInt32Array};
use hashbrown::{DefaultHashBuilder, HashTable};

use super::flat::PlainValues;

/// Nearly all of this many values being distinct shows that the dictionary would overflow.
const SAMPLE_ENTRIES: usize = 4000;
/// A column with this many values usually has thousands, and growing by doubling would rehash them often.
const ENTRIES_BEFORE_RESERVE: usize = 512;
const RECENT_VIEWS: usize = 1 << 8;
const RECENT_NUMBERS: usize = 1 << 10;

/// The place of `key` in a direct-mapped cache, whose size is a power of two.
fn cache_slot(key: u64, size: usize) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - size.ilog2())) as usize
}

/// Assigns an index to each distinct value, and collects the indices of the open page.
#[derive(Default)]
pub(super) struct DictionaryEncoder {
    /// The entries in the plain encoding, which is the body of the dictionary page.
    pub page: Vec<u8>,
    /// The bytes of each entry, or 0 until a number has been added.
    number_width: usize,
    /// Where each byte value ends in `page`.
    ends: Vec<u32>,
    /// The entries' indices. It holds no values, since every open partition has a dictionary for each column.
    table: HashTable<u32>,
    hasher: DefaultHashBuilder,
    /// A cache of `table`, which spares a column of few numbers most of its lookups.
    recent_numbers: Vec<u32>,
    pub indices: Vec<u32>,
    /// For a numeric column, how often a value differed from the one before it.
    runs: usize,
    /// The size of all the values in the plain encoding.
    pub plain_bytes: usize,
}

fn entry<'a>(page: &'a [u8], ends: &[u32], index: u32) -> &'a [u8] {
    let start = index.checked_sub(1).map_or(0, |before| ends[before as usize]);
    &page[start as usize..ends[index as usize] as usize]
}

impl DictionaryEncoder {
    pub fn entries(&self) -> usize {
        self.table.len()
    }

    pub fn index_width(&self) -> u32 {
        self.entries().next_power_of_two().ilog2().max(1)
    }

    /// The value of `index`, in the plain encoding.
    pub fn value(&self, index: u32) -> &[u8] {
        match self.number_width {
            0 => entry(&self.page, &self.ends, index),
            width => &self.page[index as usize * width..][..width],
        }
    }

    /// Compression removes the repetition in a run of one number, so runs count for less than scattered repeats.
    pub fn is_worthwhile(&self) -> bool {
        if self.number_width == 0 {
            self.entries() > 0 && 2 * self.page.len() <= self.plain_bytes
        } else {
            4 * self.entries() <= self.runs || 16 * self.page.len() <= self.plain_bytes
        }
    }

    /// Whether so few values have repeated that the rest of the chunk need not be tried.
    pub fn is_hopeless(&self) -> bool {
        let (distinct, all) =
            if self.number_width == 0 { (self.page.len(), self.plain_bytes) } else { (self.entries(), self.runs) };
        self.entries() >= SAMPLE_ENTRIES && 64 * distinct > 63 * all && !self.is_worthwhile()
    }

    /// Adds the values that are not null. Returns the positions of the rows that were hashed, which cover every distinct value.
    ///
    /// Within one array, equal views are equal values, so a view that was seen a moment ago needs no hashing.
    pub fn push_and_deduplicate(&mut self, values: &BinaryViewArray) -> UInt32Array {
        // No view has every bit set, since its length would exceed a buffer's.
        let mut recent = [(u128::MAX, 0); RECENT_VIEWS];
        let mut hashed = Vec::new();
        self.indices.reserve(values.len());
        for (row, &view) in values.views().iter().enumerate().filter(|(row, _)| values.is_valid(*row)) {
            let slot = &mut recent[cache_slot(view as u64 ^ ((view >> 64) as u64).rotate_left(7), RECENT_VIEWS)];
            if slot.0 == view {
                self.indices.push(slot.1);
                self.plain_bytes += 4 + view as u32 as usize;
            } else {
                self.push_bytes(values.value(row), true);
                *slot = (view, self.indices[self.indices.len() - 1]);
                hashed.push(row as u32);
            }
        }
        hashed.into()
    }

    pub fn memory_bytes(&self) -> usize {
        self.page.capacity()
            + 4 * (self.ends.capacity() + self.indices.capacity() + self.recent_numbers.capacity())
            + self.table.allocation_size()
    }
}

impl PlainValues for DictionaryEncoder {
    fn push_fixed<const WIDTH: usize>(&mut self, values: impl Iterator<Item = [u8; WIDTH]>) {
        self.number_width = WIDTH;
        self.recent_numbers.resize(RECENT_NUMBERS, 0);
        let Self { page, table, hasher, recent_numbers, indices, .. } = self;
        let recent = &mut recent_numbers[..RECENT_NUMBERS];
        let key = |value: &[u8; WIDTH]| {
            let mut key = [0; 8];
            key[..WIDTH].copy_from_slice(value);
            u64::from_le_bytes(key)
        };
        let first = indices.len();
        indices.extend(values.map(|value| {
            let slot = &mut recent[cache_slot(key(&value), RECENT_NUMBERS)];
            let (entries, _) = page.as_chunks::<WIDTH>();
            if entries.get(*slot as usize) != Some(&value) {
                let next = entries.len() as u32;
                let hash_of = |index: &u32| hasher.hash_one(key(&entries[*index as usize]));
                if entries.len() == ENTRIES_BEFORE_RESERVE {
                    table.reserve(SAMPLE_ENTRIES, hash_of);
                }
                let is_equal = |index: &u32| entries[*index as usize] == value;
                *slot = *table.entry(hasher.hash_one(key(&value)), is_equal, hash_of).or_insert(next).get();
                if *slot == next {
                    page.extend_from_slice(&value);
                }
            }
            *slot
        }));
        self.plain_bytes += WIDTH * (indices.len() - first);
        self.runs += indices[first.saturating_sub(1)..].windows(2).filter(|pair| pair[0] != pair[1]).count();
    }

    fn push_bytes(&mut self, value: &[u8], has_length: bool) {
        let Self { page, ends, table, hasher, .. } = self;
        let prefix = if has_length { 4 } else { 0 };
        let stored = |index: &u32| &entry(page, ends, *index)[prefix..];
        let next = ends.len() as u32;
        let index = *table
            .entry(hasher.hash_one(value), |index| stored(index) == value, |index| hasher.hash_one(stored(index)))
            .or_insert(next)
            .get();
        if index == next {
            page.push_bytes(value, has_length);
            ends.push(page.len() as u32);
        }
        self.indices.push(index);
        self.plain_bytes += prefix + value.len();
    }
}
