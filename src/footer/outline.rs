//! Walks a footer's Thrift without building anything.
//!
//! The parquet crate allocates for whatever length a list claims, and recurses as deep as a schema nests. Either
//! can abort the process, which no error handling contains, so both are checked here first.

use std::ops::Range;

use super::corrupt;
use crate::error::{Error, Kind, Result};
use crate::schema::{MAX_COLUMNS, MAX_NESTING};

const SCHEMA_FIELD: i64 = 2;
const CHILD_COUNT_FIELD: i64 = 5;
const MAX_THRIFT_DEPTH: usize = 32;

const I32: u8 = 5;
const LIST: u8 = 9;

/// Returns where the schema lies.
pub fn check(thrift: &[u8]) -> Result<Range<usize>> {
    let mut reader = Reader { bytes: thrift, at: 0 };
    let (mut schema, mut id) = (None, 0);
    while let Some(kind) = reader.field(&mut id)? {
        let start = reader.at;
        if id == SCHEMA_FIELD && kind == LIST {
            reader.schema()?;
            schema = Some(start..reader.at);
        } else {
            reader.skip(kind, 0)?;
        }
    }
    schema.ok_or_else(|| corrupt("its footer has no schema"))
}

/// The uncompressed size that the page header at the start of `thrift` claims.
pub fn page_size(thrift: &[u8]) -> Option<u64> {
    const UNCOMPRESSED_SIZE_FIELD: i64 = 2;
    let (mut reader, mut id) = (Reader { bytes: thrift, at: 0 }, 0);
    loop {
        let kind = reader.field(&mut id).ok()??;
        if id == UNCOMPRESSED_SIZE_FIELD {
            return reader.signed().ok()?.try_into().ok();
        }
        reader.skip(kind, 0).ok()?;
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
}

fn unreadable() -> Error {
    corrupt("its footer cannot be read")
}

impl Reader<'_> {
    fn byte(&mut self) -> Result<u8> {
        self.at += 1;
        self.bytes.get(self.at - 1).copied().ok_or_else(unreadable)
    }

    fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(unreadable())
    }

    fn signed(&mut self) -> Result<i64> {
        self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// A count of things that each take at least a byte of what is left.
    fn count(&mut self) -> Result<usize> {
        let count = self.varint()?;
        if count <= (self.bytes.len() - self.at) as u64 { Ok(count as usize) } else { Err(unreadable()) }
    }

    /// The type of a struct's next field, whose id goes to `id`.
    fn field(&mut self, id: &mut i64) -> Result<Option<u8>> {
        let header = self.byte()?;
        match (header >> 4, header & 0x0f) {
            (_, 0) => return Ok(None),
            (0, _) => *id = self.signed()?,
            (step, _) => *id = id.saturating_add(step.into()),
        }
        Ok(Some(header & 0x0f))
    }

    fn list(&mut self) -> Result<(usize, u8)> {
        let header = self.byte()?;
        Ok((if header >> 4 == 15 { self.count()? } else { usize::from(header >> 4) }, header & 0x0f))
    }

    fn skip(&mut self, kind: u8, depth: usize) -> Result<()> {
        match kind {
            _ if depth > MAX_THRIFT_DEPTH => return Err(unreadable()),
            // A field's boolean is its type.
            1 | 2 => {}
            3 => drop(self.byte()?),
            4..=6 => drop(self.varint()?),
            7 => (0..8).try_for_each(|_| self.byte().map(drop))?,
            8 => self.at += self.count()?,
            9 | 10 => {
                let (count, element) = self.list()?;
                // An element's boolean takes a byte.
                let element = if matches!(element, 1 | 2) { 3 } else { element };
                (0..count).try_for_each(|_| self.skip(element, depth + 1))?;
            }
            12 => {
                let mut id = 0;
                while let Some(kind) = self.field(&mut id)? {
                    self.skip(kind, depth + 1)?;
                }
            }
            _ => return Err(unreadable()),
        }
        Ok(())
    }

    /// The schema is a tree flattened depth first, in which each node gives its number of children.
    fn schema(&mut self) -> Result<()> {
        let too_big = |what: String| Err(Error::new(Kind::Unsupported, what));
        let (nodes, _) = self.list()?;
        let (mut unread_children, mut leaves) = (Vec::<i64>::new(), 0);
        for _ in 0..nodes {
            let (mut id, mut children) = (0, 0);
            while let Some(kind) = self.field(&mut id)? {
                if (id, kind) == (CHILD_COUNT_FIELD, I32) {
                    children = self.signed()?;
                } else {
                    self.skip(kind, 1)?;
                }
            }
            if !(0..nodes as i64).contains(&children) {
                return Err(unreadable());
            }
            while unread_children.pop_if(|unread| *unread == 0).is_some() {}
            if let Some(unread) = unread_children.last_mut() {
                *unread -= 1;
            }
            unread_children.push(children);
            leaves += usize::from(children == 0);
            // A list or a map takes two of Parquet's levels, and the root and the leaf one each.
            if unread_children.len() > 2 * MAX_NESTING + 2 {
                return too_big(format!("the schema is nested deeper than {MAX_NESTING} levels"));
            }
            if leaves > MAX_COLUMNS {
                return too_big(format!(
                    "the schema has more than {} columns",
                    crate::model::text::count(MAX_COLUMNS as u64)
                ));
            }
        }
        Ok(())
    }
}
