//! Reads Thrift's compact protocol without allocating, and checks every length against the input.

use crate::error::{Error, Result};
use crate::format::{corrupt, varint};

const MAX_DEPTH: usize = 32;

// The protocol's types.
pub const TRUE: u8 = 1;
pub const FALSE: u8 = 2;
pub const BYTE: u8 = 3;
pub const I16: u8 = 4;
pub const I32: u8 = 5;
pub const I64: u8 = 6;
const DOUBLE: u8 = 7;
pub const BINARY: u8 = 8;
pub const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
pub const STRUCT: u8 = 12;

/// A cursor over bytes in Thrift's compact protocol.
pub struct ThriftReader<'a> {
    pub bytes: &'a [u8],
    pub offset: usize,
}

#[cold]
pub fn unreadable() -> Error {
    corrupt("its footer cannot be read")
}

impl ThriftReader<'_> {
    #[inline]
    fn byte(&mut self) -> Result<u8> {
        let byte = self.bytes.get(self.offset).copied().ok_or_else(unreadable)?;
        self.offset += 1;
        Ok(byte)
    }

    #[inline]
    fn varint(&mut self) -> Result<u64> {
        varint::read(|| self.byte())?.ok_or_else(unreadable)
    }

    #[inline]
    pub fn signed(&mut self) -> Result<i64> {
        self.varint().map(varint::from_zigzag)
    }

    /// Reads a count of items. Each takes at least one byte, so a count above the remaining input is an error.
    #[inline]
    fn count(&mut self) -> Result<usize> {
        let count = self.varint()?;
        if count <= (self.bytes.len() - self.offset) as u64 { Ok(count as usize) } else { Err(unreadable()) }
    }

    /// Reads the header of a struct's next field, updates `id`, and returns the field's type, or `None` at the end.
    #[inline]
    pub fn field(&mut self, id: &mut i64) -> Result<Option<u8>> {
        let header = self.byte()?;
        match (header >> 4, header & 0x0f) {
            (_, 0) => return Ok(None),
            (0, _) => *id = self.signed()?,
            (step, _) => *id = id.saturating_add(step.into()),
        }
        Ok(Some(header & 0x0f))
    }

    /// The number of a list's elements, and their type.
    #[inline]
    pub fn list(&mut self) -> Result<(usize, u8)> {
        let header = self.byte()?;
        Ok((if header >> 4 == 15 { self.count()? } else { usize::from(header >> 4) }, header & 0x0f))
    }

    pub fn skip(&mut self, kind: u8, depth: usize) -> Result<()> {
        // A boolean field is stored in its type code, but a boolean element of a collection takes a byte.
        let as_element = |kind: u8| if matches!(kind, TRUE | FALSE) { BYTE } else { kind };
        match kind {
            _ if depth > MAX_DEPTH => return Err(unreadable()),
            TRUE | FALSE => {}
            BYTE => self.byte().map(drop)?,
            I16..=I64 => self.varint().map(drop)?,
            DOUBLE => (0..8).try_for_each(|_| self.byte().map(drop))?,
            BINARY => self.offset += self.count()?,
            LIST | SET => {
                let (count, element) = self.list()?;
                (0..count).try_for_each(|_| self.skip(as_element(element), depth + 1))?;
            }
            MAP => {
                let count = self.count()?;
                let kinds = if count == 0 { 0 } else { self.byte()? };
                for kind in std::iter::repeat_n([kinds >> 4, kinds & 0x0f], count).flatten() {
                    self.skip(as_element(kind), depth + 1)?;
                }
            }
            STRUCT => {
                let mut id = 0;
                while let Some(kind) = self.field(&mut id)? {
                    self.skip(kind, depth + 1)?;
                }
            }
            _ => return Err(unreadable()),
        }
        Ok(())
    }
}

/// Writes the header of a struct's field. `id` is above `previous`, the id of the field before it, and below 64.
#[inline]
pub fn field_header(out: &mut Vec<u8>, id: i64, previous: i64, kind: u8) {
    match id - previous {
        step @ ..16 => out.push((step as u8) << 4 | kind),
        _ => out.extend([kind, 2 * id as u8]),
    }
}

/// The uncompressed size that the page header at the start of `thrift` claims.
pub fn page_size(thrift: &[u8]) -> Option<u64> {
    const UNCOMPRESSED_SIZE_FIELD: i64 = 2;
    let mut reader = ThriftReader { bytes: thrift, offset: 0 };
    let mut id = 0;
    loop {
        let kind = reader.field(&mut id).ok()??;
        if id == UNCOMPRESSED_SIZE_FIELD {
            return reader.signed().ok()?.try_into().ok();
        }
        reader.skip(kind, 0).ok()?;
    }
}
