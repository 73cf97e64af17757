//! Infers a destination schema from what the catalog declares and what the files hold.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::spec::{ListType, MapType, NestedField, NestedFieldRef, PrimitiveType, StructType, Type};

use super::{Declared, Field, FileSchema, Leaf, SourceType, TimeUnit, child_path, folded, is_pandas_index, rules};
use crate::model::Class;

/// A schema's fields, and what could not be part of it.
#[derive(Default)]
pub struct Inferred {
    pub fields: Vec<NestedFieldRef>,
    /// The path and the type of each field that Iceberg has no type for.
    pub unsupported: Vec<(String, String)>,
}

/// `columns`, then the partition keys. Field ids are unique and otherwise meaningless.
pub fn infer(columns: &[Field], declared: &Declared, files: &[&FileSchema], keep_nanos: bool) -> Inferred {
    let mut walk = Walk { next_id: 0, keep_nanos, unsupported: Vec::new() };
    let by_name = by_name(files.iter().map(|file| &file.fields[..]));
    let mut fields = Vec::new();
    for (position, column) in columns.iter().enumerate() {
        let stored = match declared.by_position {
            true => files.iter().filter_map(|file| file.fields.get(position)).collect(),
            false => by_name.get(&folded(&column.name)).cloned().unwrap_or_default(),
        };
        if !declared.keys.iter().any(|key| folded(&key.name) == folded(&column.name)) {
            fields.extend(walk.field("", column, &stored));
        }
    }
    fields.extend(declared.keys.iter().filter_map(|key| walk.field("", key, &[])));
    Inferred { fields, unsupported: walk.unsupported }
}

fn by_name<'a>(structs: impl Iterator<Item = &'a [Field]>) -> HashMap<String, Vec<&'a Field>> {
    let mut found = HashMap::<_, Vec<_>>::new();
    for field in structs.flatten() {
        found.entry(folded(&field.name)).or_default().push(field);
    }
    found
}

fn members(field: &Field) -> Option<&[Field]> {
    match &field.source_type {
        SourceType::Struct(fields) => Some(fields),
        _ => None,
    }
}

struct Walk {
    next_id: i32,
    keep_nanos: bool,
    unsupported: Vec<(String, String)>,
}

impl Walk {
    /// `stored` is this field as each file schema has it.
    fn field(&mut self, parent: &str, declared: &Field, stored: &[&Field]) -> Option<NestedFieldRef> {
        let path = child_path(parent, &declared.name);
        let mut child = |position: usize, declared: &Field| {
            let stored = stored.iter().filter_map(|field| field.children().get(position).copied()).collect::<Vec<_>>();
            self.field(&path, declared, &stored)
        };
        let field_type = match &declared.source_type {
            SourceType::List(element) => Type::List(ListType::new(child(0, element)?)),
            SourceType::Map(key, value) => {
                let key = NestedField { required: true, ..Arc::unwrap_or_clone(child(0, key)?) };
                Type::Map(MapType::new(key.into(), child(1, value)?))
            }
            SourceType::Struct(fields) => {
                let stored = by_name(stored.iter().filter_map(|field| members(field)));
                let member = |field: &Field| {
                    self.field(&path, field, stored.get(&folded(&field.name)).map_or(&[], Vec::as_slice))
                };
                let fields = fields.iter().filter_map(member).collect::<Vec<_>>();
                Type::Struct(StructType::new(Some(fields).filter(|fields| !fields.is_empty())?))
            }
            SourceType::Leaf(leaf) => {
                let primitive = natural(&self.settled(leaf, stored));
                if primitive.is_none() {
                    self.unsupported.push((path, leaf.to_string()));
                }
                Type::Primitive(primitive?)
            }
        };
        self.next_id += 1;
        let field = NestedField::new(self.next_id, &declared.name, field_type, declared.required);
        Some(NestedField { doc: declared.comment.clone().filter(|comment| !comment.is_empty()), ..field }.into())
    }

    /// Gives Hive's `timestamp` the zone and the unit that its files call for.
    fn settled(&self, declared: &Leaf, stored: &[&Field]) -> Leaf {
        if *declared != Leaf::HiveTimestamp {
            return declared.clone();
        }
        let stored = stored.iter().filter_map(|field| match field.leaf()? {
            Leaf::Timestamp { unit, zoned } => Some((*unit, *zoned)),
            Leaf::Int96 => Some((TimeUnit::Micros, true)),
            _ => None,
        });
        // Nanoseconds reach only from 1677 to 2262, so they are kept only where no file can hold more.
        let nanos = self.keep_nanos && stored.clone().map(|(unit, _)| unit).min() == Some(TimeUnit::Nanos);
        Leaf::Timestamp {
            unit: if nanos { TimeUnit::Nanos } else { TimeUnit::Micros },
            zoned: stored.clone().any(|(_, zoned)| zoned),
        }
    }
}

/// The narrowest Iceberg type that holds every value of `leaf`.
pub fn natural(leaf: &Leaf) -> Option<PrimitiveType> {
    Some(match *leaf {
        Leaf::Boolean => PrimitiveType::Boolean,
        Leaf::Int { bits: 64, signed: false } => PrimitiveType::Decimal { precision: 20, scale: 0 },
        Leaf::Int { bits: 64, .. } | Leaf::Int { bits: 32, signed: false } => PrimitiveType::Long,
        Leaf::Int { .. } => PrimitiveType::Int,
        Leaf::Half | Leaf::Float => PrimitiveType::Float,
        Leaf::Double => PrimitiveType::Double,
        Leaf::Decimal { precision, scale } => PrimitiveType::Decimal { precision, scale },
        Leaf::Date => PrimitiveType::Date,
        Leaf::Time(_) => PrimitiveType::Time,
        Leaf::Timestamp { unit: TimeUnit::Nanos, zoned: false } => PrimitiveType::TimestampNs,
        Leaf::Timestamp { unit: TimeUnit::Nanos, zoned: true } => PrimitiveType::TimestamptzNs,
        Leaf::Timestamp { zoned: false, .. } | Leaf::HiveTimestamp => PrimitiveType::Timestamp,
        Leaf::Timestamp { zoned: true, .. } | Leaf::Int96 => PrimitiveType::Timestamptz,
        Leaf::Null | Leaf::Text | Leaf::Char(_) | Leaf::Varchar(_) => PrimitiveType::String,
        Leaf::Bytes => PrimitiveType::Binary,
        Leaf::Fixed(length) => PrimitiveType::Fixed(length.into()),
        Leaf::Uuid => PrimitiveType::Uuid,
        Leaf::Unsupported(_) => return None,
    })
}

/// The columns of a table that only its files describe. Where files disagree and neither type holds the other,
/// the earlier file decides, so pass the most common schema first.
pub fn merge_files(files: &[&FileSchema]) -> Vec<Field> {
    let mut columns = merge_structs(files.iter().map(|file| &file.fields[..]).collect());
    columns.retain(|column| !is_pandas_index(&column.name));
    columns
}

fn merge_structs(structs: Vec<&[Field]>) -> Vec<Field> {
    let mut unmerged = by_name(structs.iter().copied());
    let in_order = structs.iter().copied().flatten();
    in_order.filter_map(|field| Some(merge(&field.name, &unmerged.remove(&folded(&field.name))?))).collect()
}

fn merge(name: &str, versions: &[&Field]) -> Field {
    let first = versions.iter().find(|field| field.leaf() != Some(&Leaf::Null));
    let child = |position: usize, name: &str| {
        let alike = |field: &&&Field| {
            first.map(|first| std::mem::discriminant(&first.source_type))
                == Some(std::mem::discriminant(&field.source_type))
        };
        Box::new(merge(
            name,
            &versions.iter().filter(alike).map(|field| field.children()[position]).collect::<Vec<_>>(),
        ))
    };
    let merged = match first.map(|field| &field.source_type) {
        Some(SourceType::Struct(_)) => {
            SourceType::Struct(merge_structs(versions.iter().filter_map(|field| members(field)).collect()))
        }
        Some(SourceType::List(_)) => SourceType::List(child(0, "element")),
        Some(SourceType::Map(..)) => SourceType::Map(child(0, "key"), child(1, "value")),
        _ => SourceType::Leaf(match versions.iter().filter_map(|field| field.leaf()).fold(Leaf::Null, wider) {
            Leaf::Timestamp { .. } | Leaf::Int96 => Leaf::HiveTimestamp,
            other => other,
        }),
    };
    Field::optional(name, merged)
}

fn wider(so_far: Leaf, next: &Leaf) -> Leaf {
    let holds =
        |from: &Leaf, to: &Leaf| natural(to).is_some_and(|to| rules::rule_for(from, &to).class <= Class::Widened);
    match (&so_far, next) {
        (_, Leaf::Null) => so_far,
        (Leaf::Decimal { precision, scale }, Leaf::Decimal { precision: p, scale: s }) => {
            let (whole, fraction) = ((precision - scale).max(p - s), *scale.max(s));
            if whole + fraction <= 38 { Leaf::decimal(whole + fraction, fraction) } else { so_far }
        }
        // pandas turns an integer column into doubles wherever it has a null.
        (Leaf::Int { bits: ..=32, .. }, Leaf::Double) => Leaf::Double,
        _ if so_far == Leaf::Null || holds(&so_far, next) && !holds(next, &so_far) => next.clone(),
        _ => so_far,
    }
}
