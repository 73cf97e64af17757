//! Filters a footer down to the fields that hiberg reads, and drops any field whose Thrift type is not the standard
//! one.
//!
//! The parquet crate reads a field as the type that it expects, regardless of the actual type, so a writer's private
//! field can break parsing. It also allocates whatever length a list claims, and recurses as deep as a schema nests.
//! Either can abort the process, which cannot be caught. A sanitized footer causes none of these problems.

use std::ops::Range;

use super::thrift::{BINARY, BYTE, FALSE, I16, I64, LIST, STRUCT, TRUE, ThriftReader, field_header, unreadable};
use crate::error::{Error, ErrorKind, Result};
use crate::format::corrupt;
use crate::model::text;
use crate::schema::{MAX_COLUMNS, MAX_NESTING};

/// The expected type of a Thrift value. The field ids in the constants below are those of parquet.thrift.
enum ThriftShape {
    Boolean,
    Byte,
    Integer,
    /// An integer that is left out if it is negative, which the parquet crate would refuse.
    Count,
    Bytes,
    /// Bytes that are kept only where bounds are asked for.
    Bound,
    List(&'static ThriftShape),
    Struct(&'static [(i64, ThriftShape)]),
    /// Kept as it is.
    Opaque,
}

use ThriftShape::*;

const EMPTY: ThriftShape = Struct(&[]);
const TIME: ThriftShape = Struct(&[(1, Boolean), (2, Struct(&[(1, EMPTY), (2, EMPTY), (3, EMPTY)]))]);
const LOGICAL_TYPE: &[(i64, ThriftShape)] =
    &[(5, Struct(&[(1, Integer), (2, Integer)])), (7, TIME), (8, TIME), (10, Struct(&[(1, Byte), (2, Boolean)]))];
const CHILD_COUNT_FIELD: i64 = 5;
const SCHEMA_ELEMENT: ThriftShape = Struct(&[
    (1, Integer),
    (2, Integer),
    (3, Integer),
    (4, Bytes),
    (CHILD_COUNT_FIELD, Integer),
    (6, Integer),
    (7, Integer),
    (8, Integer),
    (9, Integer),
    (10, Struct(LOGICAL_TYPE)),
]);
/// The statistics omit the deprecated `min` and `max`, which old writers computed with the wrong sort order.
const COLUMN: ThriftShape = Struct(&[
    (1, Integer),
    (2, List(&Integer)),
    (3, List(&Bytes)),
    (4, Integer),
    (5, Integer),
    (6, Integer),
    (7, Integer),
    (9, Integer),
    (11, Integer),
    (12, Struct(&[(3, Count), (5, Bound), (6, Bound)])),
]);
const ROW_GROUP: ThriftShape =
    Struct(&[(1, List(&Struct(&[(1, Bytes), (2, Integer), (3, COLUMN), (8, Opaque)]))), (2, Integer), (3, Integer)]);
pub const SCHEMA_FIELD: i64 = 2;
const FILE: &[(i64, ThriftShape)] = &[
    (1, Integer),
    (SCHEMA_FIELD, List(&SCHEMA_ELEMENT)),
    (3, Integer),
    (4, List(&ROW_GROUP)),
    (5, List(&Struct(&[(1, Bytes), (2, Bytes)]))),
    (6, Bytes),
];

impl ThriftShape {
    fn accepts(&self, kind: u8) -> bool {
        matches!(
            (self, kind),
            (Boolean, TRUE | FALSE)
                | (Byte, BYTE)
                | (Integer | Count, I16..=I64)
                | (Bytes | Bound, BINARY)
                | (List(_), LIST)
                | (Struct(_) | Opaque, STRUCT)
        )
    }
}

/// Returns the sanitized footer, and the byte range of the schema in it.
pub fn sanitize_footer(thrift: &[u8], with_bounds: bool) -> Result<(Vec<u8>, Range<usize>)> {
    let mut sanitizer = FooterSanitizer {
        reader: ThriftReader { bytes: thrift, offset: 0 },
        kept: Vec::with_capacity(thrift.len()),
        schema: None,
        with_bounds,
    };
    sanitizer.fields(FILE, 0)?;
    let schema = sanitizer.schema.ok_or_else(|| corrupt("its footer has no schema"))?;
    check_limits(ThriftReader { bytes: &sanitizer.kept[schema.clone()], offset: 0 })?;
    Ok((sanitizer.kept, schema))
}

struct FooterSanitizer<'a> {
    reader: ThriftReader<'a>,
    kept: Vec<u8>,
    with_bounds: bool,
    schema: Option<Range<usize>>,
}

impl FooterSanitizer<'_> {
    fn fields(&mut self, known: &'static [(i64, ThriftShape)], depth: usize) -> Result<()> {
        // A logical type is a union, whose variant must stay even if it has no fields or is newer than this list.
        let is_union = known.first().is_some_and(|(id, _)| *id == LOGICAL_TYPE[0].0);
        let mut id = 0;
        let mut last_kept = 0;
        while let Some(kind) = self.reader.field(&mut id)? {
            let shape = known.iter().find(|(known, _)| *known == id).map(|(_, shape)| shape);
            let shape = shape
                .filter(|shape| self.with_bounds || !matches!(shape, Bound))
                .or((is_union && id < 64).then_some(&EMPTY));
            let is_negative = || ThriftReader { ..self.reader }.signed().is_ok_and(|count| count < 0);
            let shape = shape.filter(|shape| !(matches!(shape, Count) && is_negative()));
            let Some(shape) = shape.filter(|shape| shape.accepts(kind) && id > last_kept) else {
                self.reader.skip(kind, depth)?;
                continue;
            };
            field_header(&mut self.kept, id, std::mem::replace(&mut last_kept, id), kind);
            let start = self.kept.len();
            self.value(shape, kind, depth + 1)?;
            if (depth, id) == (0, SCHEMA_FIELD) {
                self.schema = Some(start..self.kept.len());
            }
        }
        self.kept.push(0);
        Ok(())
    }

    fn value(&mut self, shape: &ThriftShape, kind: u8, depth: usize) -> Result<()> {
        let start = self.reader.offset;
        match shape {
            Struct(known) => self.fields(known, depth),
            List(element) => {
                let (count, kind) = self.reader.list()?;
                self.kept.extend(&self.reader.bytes[start..self.reader.offset]);
                for _ in 0..count {
                    let before = self.kept.len();
                    if element.accepts(kind) {
                        self.value(element, kind, depth + 1)?;
                    }
                    // The crate allocates hundreds of bytes for each element, so a long list of empty ones is refused.
                    if self.kept.len() - before < if kind == STRUCT { 3 } else { 1 } {
                        return Err(unreadable());
                    }
                }
                Ok(())
            }
            _ => {
                self.reader.skip(kind, depth).map(|()| self.kept.extend(&self.reader.bytes[start..self.reader.offset]))
            }
        }
    }
}

/// The schema is a tree flattened depth first, in which each node gives its number of children.
fn check_limits(mut schema: ThriftReader<'_>) -> Result<()> {
    let too_big = |what: String| Err(Error::new(ErrorKind::Unsupported, what));
    let (nodes, _) = schema.list()?;
    let mut unread_children = Vec::<i64>::new();
    let mut leaves = 0;
    for _ in 0..nodes {
        let mut id = 0;
        let mut children = 0;
        while let Some(kind) = schema.field(&mut id)? {
            match id {
                CHILD_COUNT_FIELD => children = schema.signed()?,
                _ => schema.skip(kind, 1)?,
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
            return too_big(format!("the schema has more than {} columns", text::count(MAX_COLUMNS as u64)));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A footer with one node of schema and one column chunk, whose metadata has `column_fields`.
    fn footer(column_fields: &[u8]) -> Vec<u8> {
        [b"\x15\x02\x19\x1c\x48\x01r\x00\x16\x00\x19\x1c\x19\x1c\x26\x00\x1c", column_fields, b"\0\0\0\0"].concat()
    }

    #[test]
    fn a_private_field_that_reuses_a_standard_id_is_left_out() {
        let standard = b"\x15\x02";
        let list_as_field_11 = b"\xa9\x25\x02\x04";
        assert_eq!(
            sanitize_footer(&footer(&[&standard[..], list_as_field_11].concat()), false).unwrap().0,
            footer(standard)
        );
    }

    #[test]
    fn a_list_that_claims_more_than_the_footer_holds_is_refused() {
        assert_eq!(
            sanitize_footer(b"\x15\x02\x19\xfc\xff\xff\xff\xff\x07\x00", false).unwrap_err().kind,
            ErrorKind::Corrupt
        );
    }
}

#[test]
fn fuzzed_footers() {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};

    let columns: [(&str, ArrayRef); 2] =
        [("id", Arc::new(Int64Array::from(vec![1, 2]))), ("s", Arc::new(StringArray::from(vec!["a", "b"])))];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let file = writer.into_inner().unwrap();
    let length = super::check::footer_length(&file, file.len() as u64).unwrap();
    crate::mutation::check_damaged_bytes(&file[file.len() - 8 - length..file.len() - 8], |footer| {
        let Ok((sanitized, _)) = sanitize_footer(footer, true) else { return false };
        assert!(sanitize_footer(&sanitized, true).is_ok(), "a sanitized footer is refused");
        true
    });
}
