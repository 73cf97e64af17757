//! Adds up the lengths of a list or map column, which are run-length encoded integers.
//!
//! orc-rust allocates for as many elements as the lengths claim, and a failed allocation cannot be caught. Its own
//! decoder of these runs is private, so they are read here first.

use std::io::{self, BufRead, Read};

use crate::format::varint;

/// The sum and the maximum of some lengths. The arithmetic saturates.
#[derive(Debug, Default, PartialEq)]
pub struct LengthTotals {
    pub sum: u64,
    pub longest: u64,
}

impl LengthTotals {
    pub fn of(stream: impl Read, is_version_2: bool) -> io::Result<Self> {
        let mut runs = RunReader { input: io::BufReader::new(stream), totals: Self::default() };
        while !runs.input.fill_buf()?.is_empty() {
            if is_version_2 { runs.run_v2()? } else { runs.run_v1()? }
        }
        Ok(runs.totals)
    }

    fn add(&mut self, length: u64) {
        self.sum = self.sum.saturating_add(length);
        self.longest = self.longest.max(length);
    }
}

struct RunReader<R> {
    input: R,
    totals: LengthTotals,
}

/// The number of bits that a five-bit code stands for.
fn bit_width(code: u8) -> usize {
    match usize::from(code & 0x1f) {
        code @ ..24 => code + 1,
        code => [26, 28, 30, 32, 40, 48, 56, 64][code - 24],
    }
}

impl<R: Read> RunReader<R> {
    fn byte(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        self.input.read_exact(&mut byte).map(|()| byte[0])
    }

    fn varint(&mut self) -> io::Result<u64> {
        varint::read(|| self.byte())?.ok_or(io::ErrorKind::InvalidData.into())
    }

    /// `count` big-endian values of `width` bits, padded to a whole byte.
    fn packed(&mut self, count: usize, width: usize) -> io::Result<Vec<u64>> {
        let (mut bits, mut available) = (0u128, 0);
        let mut next = || {
            while available < width {
                bits = bits << 8 | u128::from(self.byte()?);
                available += 8;
            }
            available -= width;
            Ok((bits >> available & ((1 << width) - 1)) as u64)
        };
        (0..count).map(|_| next()).collect()
    }

    fn run_v1(&mut self) -> io::Result<()> {
        let header = self.byte()? as i8;
        if header < 0 {
            return (header..0).try_for_each(|_| self.varint().map(|length| self.totals.add(length)));
        }
        let (step, first) = (self.byte()? as i8, self.varint()?);
        (0..i64::from(header) + 3).for_each(|at| self.totals.add(first.wrapping_add_signed(at * i64::from(step))));
        Ok(())
    }

    fn run_v2(&mut self) -> io::Result<()> {
        const SHORT_REPEAT: u8 = 0;
        const DIRECT: u8 = 1;
        const PATCHED_BASE: u8 = 2;
        let header = self.byte()?;
        let lengths = if header >> 6 == SHORT_REPEAT {
            self.packed(1, 8 * (usize::from(header >> 3) + 1))?.repeat(usize::from(header & 7) + 3)
        } else {
            let count = (usize::from(header & 1) << 8 | usize::from(self.byte()?)) + 1;
            match header >> 6 {
                DIRECT => self.packed(count, bit_width(header >> 1))?,
                PATCHED_BASE => self.patched_base(count, bit_width(header >> 1))?,
                _ => self.delta(count, header >> 1 & 0x1f)?,
            }
        };
        lengths.into_iter().for_each(|length| self.totals.add(length));
        Ok(())
    }

    fn patched_base(&mut self, count: usize, width: usize) -> io::Result<Vec<u64>> {
        let (third, fourth) = (self.byte()?, self.byte()?);
        let (patch_width, gap_width) = (bit_width(third), usize::from(fourth >> 5) + 1);
        let entry_width = (0..32).map(bit_width).find(|&bits| bits >= patch_width + gap_width);
        let base = self.packed(1, 8 * (usize::from(third >> 5) + 1))?[0];
        let mut values = self.packed(count, width)?;
        let mut position = 0;
        for entry in self.packed(usize::from(fourth & 0x1f), entry_width.ok_or(io::ErrorKind::InvalidData)?)? {
            position += (entry >> patch_width) as usize;
            let patch =
                (entry & ((1 << patch_width) - 1)).saturating_mul(1u64.checked_shl(width as u32).unwrap_or(u64::MAX));
            *values.get_mut(position).ok_or(io::ErrorKind::InvalidData)? |= patch;
        }
        Ok(values.into_iter().map(|value| value.saturating_add(base)).collect())
    }

    fn delta(&mut self, count: usize, width_code: u8) -> io::Result<Vec<u64>> {
        let (first, zigzag) = (self.varint()?, self.varint()?);
        let (is_falling, first_step) = (zigzag & 1 == 1, zigzag.div_ceil(2));
        let steps = match width_code {
            0 => vec![first_step; count - 1],
            _ => [vec![first_step], self.packed(count.saturating_sub(2), bit_width(width_code))?].concat(),
        };
        let next = |value: &mut u64, step: u64| {
            *value = if is_falling { value.checked_sub(step).unwrap_or(u64::MAX) } else { value.saturating_add(step) };
            Some(*value)
        };
        Ok(std::iter::once(first).chain(steps.into_iter().scan(first, next)).collect())
    }
}

/// The runs are the examples of the ORC specification.
#[test]
fn each_kind_of_run_is_added_up() {
    let patched = [
        0x8e, 0x13, 0x2b, 0x21, 0x07, 0xd0, 0x1e, 0x00, 0x14, 0x70, 0x28, 0x32, 0x3c, 0x46, 0x50, 0x5a, 0x64, 0x6e,
        0x78, 0x82, 0x8c, 0x96, 0xa0, 0xaa, 0xb4, 0xbe, 0xfc, 0xe8,
    ];
    for (run, is_version_2, sum, longest) in [
        (&[0x61, 0xff, 0x64][..], false, 5050, 100),
        (&[0xfb, 2, 3, 6, 7, 11], false, 29, 11),
        (&[0x0a, 0x27, 0x10], true, 50_000, 10_000),
        (&[0x5e, 0x03, 0x5c, 0xa1, 0xab, 0x1e, 0xde, 0xad, 0xbe, 0xef], true, 173_403, 57_005),
        (&patched, true, 1_039_890, 1_000_000),
        (&[0xc6, 0x09, 0x02, 0x02, 0x22, 0x42, 0x42, 0x46], true, 129, 29),
    ] {
        assert_eq!(LengthTotals::of(run, is_version_2).unwrap(), LengthTotals { sum, longest });
    }
}
