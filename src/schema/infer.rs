//! Infers a destination schema from what the catalog declares and what the files hold.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::spec::{ListType, MapType, NestedField, NestedFieldRef, PrimitiveType, StructType, Type};

use super::{
    FileSchema, HiveSchema, SourceField, SourcePrimitive, SourceType, TimeUnit, child_path, is_pandas_index,
    normalize_name, rules,
};
use crate::model::{ConversionClass, Settings, TimestampType};

/// The inferred fields, and the source fields that had to be left out.
#[derive(Default)]
pub struct InferredSchema {
    pub fields: Vec<NestedFieldRef>,
    /// The path and the type of each field that Iceberg has no type for.
    pub unsupported: Vec<(String, String)>,
}

/// The settings that choose among Iceberg's timestamp types.
#[derive(Clone, Copy, Default)]
pub struct TimestampOptions {
    keeps_nanos: bool,
    chosen: Option<TimestampType>,
}

impl From<&Settings> for TimestampOptions {
    fn from(settings: &Settings) -> Self {
        Self { keeps_nanos: settings.format_version >= 3, chosen: settings.timestamp_type }
    }
}

/// Infers a field for each of `columns`, then for each partition key. Field ids are unique but otherwise arbitrary.
pub fn infer(
    columns: &[SourceField],
    declared: &HiveSchema,
    files: &[&FileSchema],
    timestamps: TimestampOptions,
) -> InferredSchema {
    let mut inferrer = SchemaInferrer { next_id: 0, timestamps, unsupported: Vec::new() };
    let by_name = by_name(files.iter().map(|file| &file.fields[..]));
    let mut fields = Vec::new();
    for (position, column) in columns.iter().enumerate() {
        let stored = if declared.by_position {
            files.iter().filter_map(|file| file.fields.get(position)).collect()
        } else {
            by_name.get(&normalize_name(&column.name)).cloned().unwrap_or_default()
        };
        if !declared.keys.iter().any(|key| normalize_name(&key.name) == normalize_name(&column.name)) {
            fields.extend(inferrer.field("", column, &stored));
        }
    }
    fields.extend(declared.keys.iter().filter_map(|key| inferrer.field("", key, &[])));
    InferredSchema { fields, unsupported: inferrer.unsupported }
}

fn by_name<'a>(structs: impl Iterator<Item = &'a [SourceField]>) -> HashMap<String, Vec<&'a SourceField>> {
    let mut found = HashMap::<_, Vec<_>>::new();
    for field in structs.flatten() {
        found.entry(normalize_name(&field.name)).or_default().push(field);
    }
    found
}

fn members(field: &SourceField) -> Option<&[SourceField]> {
    match &field.source_type {
        SourceType::Struct(fields) => Some(fields),
        _ => None,
    }
}

struct SchemaInferrer {
    next_id: i32,
    timestamps: TimestampOptions,
    unsupported: Vec<(String, String)>,
}

impl SchemaInferrer {
    /// `stored` is this field as each file schema has it.
    fn field(&mut self, parent: &str, declared: &SourceField, stored: &[&SourceField]) -> Option<NestedFieldRef> {
        let path = child_path(parent, &declared.name);
        let mut child = |position: usize, declared: &SourceField| {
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
                let member = |field: &SourceField| {
                    self.field(&path, field, stored.get(&normalize_name(&field.name)).map_or(&[], Vec::as_slice))
                };
                let fields = fields.iter().filter_map(member).collect::<Vec<_>>();
                Type::Struct(StructType::new(Some(fields).filter(|fields| !fields.is_empty())?))
            }
            SourceType::Primitive(leaf) => {
                let primitive = natural_type(&self.resolve_timestamp(leaf, stored));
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

    /// Chooses the zone and the unit of Hive's `timestamp` from the types in the files. Other types are unchanged.
    fn resolve_timestamp(&self, declared: &SourcePrimitive, stored: &[&SourceField]) -> SourcePrimitive {
        if *declared != SourcePrimitive::HiveTimestamp {
            return declared.clone();
        }
        let stored = stored.iter().filter_map(|field| match field.leaf()? {
            SourcePrimitive::Timestamp { unit, zoned } => Some((*unit, *zoned)),
            SourcePrimitive::Int96 => Some((TimeUnit::Micros, true)),
            _ => None,
        });
        // Nanosecond timestamps span only 1677 to 2262, so that unit is chosen only if every file uses it.
        let nanos = self.timestamps.keeps_nanos && stored.clone().map(|(unit, _)| unit).min() == Some(TimeUnit::Nanos);
        SourcePrimitive::Timestamp {
            unit: if nanos { TimeUnit::Nanos } else { TimeUnit::Micros },
            zoned: self
                .timestamps
                .chosen
                .map_or_else(|| stored.clone().any(|(_, zoned)| zoned), |chosen| chosen == TimestampType::Timestamptz),
        }
    }
}

/// The narrowest Iceberg type that holds every value of `leaf`.
pub fn natural_type(leaf: &SourcePrimitive) -> Option<PrimitiveType> {
    Some(match *leaf {
        SourcePrimitive::Boolean => PrimitiveType::Boolean,
        SourcePrimitive::Int { bits: 64, signed: false } => PrimitiveType::Decimal { precision: 20, scale: 0 },
        SourcePrimitive::Int { bits: 64, .. } | SourcePrimitive::Int { bits: 32, signed: false } => PrimitiveType::Long,
        SourcePrimitive::Int { .. } => PrimitiveType::Int,
        SourcePrimitive::Half | SourcePrimitive::Float => PrimitiveType::Float,
        SourcePrimitive::Double => PrimitiveType::Double,
        SourcePrimitive::Decimal { precision, scale } => PrimitiveType::Decimal { precision, scale },
        SourcePrimitive::Date => PrimitiveType::Date,
        SourcePrimitive::Time(_) => PrimitiveType::Time,
        SourcePrimitive::Timestamp { unit: TimeUnit::Nanos, zoned: false } => PrimitiveType::TimestampNs,
        SourcePrimitive::Timestamp { unit: TimeUnit::Nanos, zoned: true } => PrimitiveType::TimestamptzNs,
        SourcePrimitive::Timestamp { zoned: false, .. } | SourcePrimitive::HiveTimestamp => PrimitiveType::Timestamp,
        SourcePrimitive::Timestamp { zoned: true, .. } | SourcePrimitive::Int96 => PrimitiveType::Timestamptz,
        SourcePrimitive::Null | SourcePrimitive::Text | SourcePrimitive::Char(_) | SourcePrimitive::Varchar(_) => {
            PrimitiveType::String
        }
        SourcePrimitive::Bytes => PrimitiveType::Binary,
        SourcePrimitive::Fixed(length) => PrimitiveType::Fixed(length.into()),
        SourcePrimitive::Uuid => PrimitiveType::Uuid,
        SourcePrimitive::Unsupported(_) => return None,
    })
}

/// Merges file schemas into the columns of a table that declares none. If two files disagree and neither type is wider,
/// the earlier file decides, so pass the most common schema first.
pub fn merge_files(files: &[&FileSchema]) -> Vec<SourceField> {
    let mut columns = merge_structs(files.iter().map(|file| &file.fields[..]).collect());
    columns.retain(|column| !is_pandas_index(&column.name));
    columns
}

fn merge_structs(structs: Vec<&[SourceField]>) -> Vec<SourceField> {
    let mut unmerged = by_name(structs.iter().copied());
    let in_order = structs.iter().copied().flatten();
    in_order.filter_map(|field| Some(merge(&field.name, &unmerged.remove(&normalize_name(&field.name))?))).collect()
}

fn merge(name: &str, versions: &[&SourceField]) -> SourceField {
    let first = versions.iter().find(|field| field.leaf() != Some(&SourcePrimitive::Null));
    let child = |position: usize, name: &str| {
        let alike = |field: &&&SourceField| {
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
        _ => SourceType::Primitive(
            match versions.iter().filter_map(|field| field.leaf()).fold(SourcePrimitive::Null, wider) {
                SourcePrimitive::Timestamp { .. } | SourcePrimitive::Int96 => SourcePrimitive::HiveTimestamp,
                other => other,
            },
        ),
    };
    SourceField::optional(name, merged)
}

fn wider(so_far: SourcePrimitive, next: &SourcePrimitive) -> SourcePrimitive {
    let holds = |from: &SourcePrimitive, to: &SourcePrimitive| {
        natural_type(to).is_some_and(|to| rules::rule_for(from, &to).class <= ConversionClass::Widened)
    };
    match (&so_far, next) {
        (_, SourcePrimitive::Null) => so_far,
        (SourcePrimitive::Decimal { precision, scale }, SourcePrimitive::Decimal { precision: p, scale: s }) => {
            let whole = (precision - scale).max(p - s);
            let fraction = *scale.max(s);
            if whole + fraction <= 38 { SourcePrimitive::decimal(whole + fraction, fraction) } else { so_far }
        }
        // pandas turns an integer column into doubles wherever it has a null.
        (SourcePrimitive::Int { bits: ..=32, .. }, SourcePrimitive::Double) => SourcePrimitive::Double,
        _ if so_far == SourcePrimitive::Null || holds(&so_far, next) && !holds(next, &so_far) => next.clone(),
        _ => so_far,
    }
}
