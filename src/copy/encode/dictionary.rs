//! The dictionary of one column chunk, and the test of whether it makes the chunk smaller.

use hashbrown::{HashMap, HashTable};
use xxhash_rust::xxh3::xxh3_64;

use super::flat::PlainValues;
use arrow::array::{Array, BinaryViewArray, UInt32Array};

/// Nearly all of this many values being distinct shows that the dictionary would overflow.
const SAMPLE_ENTRIES: usize = 4000;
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
    /// Where each entry ends in `page`.
    ends: Vec<u32>,
    numbers: HashMap<u64, u32>,
    /// A cache of `numbers`, which is several times faster for a column of few values.
    recent_numbers: Vec<u32>,
    others: HashTable<u32>,
    pub indices: Vec<u32>,
    values: usize,
    /// For a numeric column, how often a value differed from the one before it.
    runs: usize,
    /// The size of all the byte values in the plain encoding.
    plain_bytes: usize,
}

fn entry<'a>(page: &'a [u8], ends: &[u32], index: u32) -> &'a [u8] {
    let start = index.checked_sub(1).map_or(0, |before| ends[before as usize]);
    &page[start as usize..ends[index as usize] as usize]
}

impl DictionaryEncoder {
    pub fn entries(&self) -> usize {
        self.ends.len()
    }

    pub fn index_width(&self) -> u32 {
        self.entries().next_power_of_two().ilog2().max(1)
    }

    /// The value of `index`, in the plain encoding.
    pub fn value(&self, index: u32) -> &[u8] {
        entry(&self.page, &self.ends, index)
    }

    /// Compression removes the repetition in a run of one number, so runs count for less than scattered repeats.
    pub fn is_worthwhile(&self) -> bool {
        if self.numbers.is_empty() {
            self.entries() > 0 && 2 * self.page.len() <= self.plain_bytes
        } else {
            4 * self.entries() <= self.runs || 16 * self.entries() <= self.values
        }
    }

    /// Whether so few values have repeated that the rest of the chunk need not be tried.
    pub fn is_hopeless(&self) -> bool {
        let (distinct, all) =
            if self.numbers.is_empty() { (self.page.len(), self.plain_bytes) } else { (self.entries(), self.runs) };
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
            + self.numbers.allocation_size()
            + self.others.allocation_size()
    }
}

impl PlainValues for DictionaryEncoder {
    fn push_fixed<const WIDTH: usize>(&mut self, values: impl Iterator<Item = [u8; WIDTH]>) {
        self.recent_numbers.resize(RECENT_NUMBERS, 0);
        let Self { page, ends, numbers, recent_numbers, indices, .. } = self;
        let recent = &mut recent_numbers[..RECENT_NUMBERS];
        let first = indices.len();
        indices.extend(values.map(|value| {
            let mut key = [0; 8];
            key[..WIDTH].copy_from_slice(&value);
            let key = u64::from_le_bytes(key);
            let slot = &mut recent[cache_slot(key, RECENT_NUMBERS)];
            if page.as_chunks().0.get(*slot as usize) != Some(&value) {
                *slot = *numbers.entry(key).or_insert_with(|| {
                    page.extend_from_slice(&value);
                    ends.push(page.len() as u32);
                    ends.len() as u32 - 1
                });
                // A column with this many values usually has thousands, and growing by doubling would rehash them often.
                if ends.len() == RECENT_NUMBERS / 2 && numbers.capacity() < SAMPLE_ENTRIES {
                    numbers.reserve(SAMPLE_ENTRIES);
                }
            }
            *slot
        }));
        self.values += indices.len() - first;
        self.runs += indices[first.saturating_sub(1)..].windows(2).filter(|pair| pair[0] != pair[1]).count();
    }

    fn push_bytes(&mut self, value: &[u8], has_length: bool) {
        let Self { page, ends, others, .. } = self;
        let prefix = if has_length { 4 } else { 0 };
        let stored = |index: &u32| &entry(page, ends, *index)[prefix..];
        let next = ends.len() as u32;
        let index = *others
            .entry(xxh3_64(value), |index| stored(index) == value, |index| xxh3_64(stored(index)))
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
