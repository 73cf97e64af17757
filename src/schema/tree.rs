//! Walks, rebuilds and prints the fields of an Iceberg schema.

use iceberg::spec::{ListType, MapType, NestedField, NestedFieldRef, PrimitiveType, Schema, StructType, Type};

use super::{SourceField, SourcePrimitive, SourceType, TimeUnit, normalize_name};

pub fn columns_of(schema: &Schema) -> Vec<&NestedField> {
    borrowed(schema.as_struct().fields())
}

pub(super) fn borrowed(fields: &[NestedFieldRef]) -> Vec<&NestedField> {
    fields.iter().map(|field| &**field).collect()
}

pub fn children_of(field: &NestedField) -> Vec<&NestedField> {
    match &*field.field_type {
        Type::Struct(fields) => borrowed(fields.fields()),
        Type::List(list) => vec![&list.element_field],
        Type::Map(map) => vec![&map.key_field, &map.value_field],
        Type::Primitive(_) | Type::Variant(_) => Vec::new(),
    }
}

/// A copy of `field` with new `children`. A list needs exactly one child, and a map exactly two.
pub fn with_children(field: &NestedField, children: Vec<NestedFieldRef>) -> NestedField {
    let field_type = match (&*field.field_type, &children[..]) {
        (Type::List(_), [element]) => Type::List(ListType::new(element.clone())),
        (Type::Map(_), [key, value]) => Type::Map(MapType::new(key.clone(), value.clone())),
        (Type::Struct(_), _) => Type::Struct(StructType::new(children)),
        (other, _) => other.clone(),
    };
    NestedField { field_type: field_type.into(), ..field.clone() }
}

/// Assigns new ids, starting after `last_id`, to `field` and every field nested in it.
pub fn renumbered(field: &NestedField, last_id: &mut i32) -> NestedFieldRef {
    *last_id += 1;
    let id = *last_id;
    let children = children_of(field).into_iter().map(|child| renumbered(child, last_id)).collect();
    NestedField { id, ..with_children(field, children) }.into()
}

/// An Iceberg type as an operator would write it.
pub fn type_name(of: &Type) -> String {
    match of {
        Type::Struct(fields) => {
            let fields = fields.fields().iter().map(|field| format!("{}:{}", field.name, type_name(&field.field_type)));
            format!("struct<{}>", fields.collect::<Vec<_>>().join(","))
        }
        Type::List(list) => format!("list<{}>", type_name(&list.element_field.field_type)),
        Type::Map(map) => {
            format!("map<{},{}>", type_name(&map.key_field.field_type), type_name(&map.value_field.field_type))
        }
        other => other.to_string().replace(", ", ","),
    }
}

/// A name for a partition field: `usual`, or else the first of `usual_2`, `usual_3`, ... that neither a column nor
/// one of `other_fields` has, in any letter case.
pub fn free_partition_name(usual: &str, schema: &Schema, other_fields: &[&str]) -> String {
    let is_taken = |name: &str| {
        schema.field_by_name_case_insensitive(name).is_some()
            || other_fields.iter().any(|other| normalize_name(other) == normalize_name(name))
    };
    let mut name = usual.to_owned();
    let mut number = 1;
    while is_taken(&name) {
        number += 1;
        name = format!("{usual}_{number}");
    }
    name
}

/// Describes a field of a table as a source field, so that code for source values can read its arrays too.
pub fn source_field_of(field: &NestedField) -> SourceField {
    let mut children = children_of(field).into_iter().map(source_field_of);
    let source_type = match &*field.field_type {
        Type::Primitive(of) => SourceType::Primitive(source_primitive_of(of)),
        Type::Struct(_) => SourceType::Struct(children.collect()),
        _ => match (children.next(), children.next()) {
            (Some(key), Some(value)) => SourceType::Map(key.into(), value.into()),
            (Some(element), None) => SourceType::List(element.into()),
            _ => SourceType::Primitive(SourcePrimitive::Unsupported("variant".into())),
        },
    };
    SourceField::optional(&field.name, source_type)
}

fn source_primitive_of(of: &PrimitiveType) -> SourcePrimitive {
    match *of {
        PrimitiveType::Boolean => SourcePrimitive::Boolean,
        PrimitiveType::Int => SourcePrimitive::Int { bits: 32, signed: true },
        PrimitiveType::Long => SourcePrimitive::Int { bits: 64, signed: true },
        PrimitiveType::Float => SourcePrimitive::Float,
        PrimitiveType::Double => SourcePrimitive::Double,
        PrimitiveType::Decimal { precision, scale } => SourcePrimitive::Decimal { precision, scale },
        PrimitiveType::Date => SourcePrimitive::Date,
        PrimitiveType::Time => SourcePrimitive::Time(TimeUnit::Micros),
        PrimitiveType::Timestamp => SourcePrimitive::Timestamp { unit: TimeUnit::Micros, zoned: false },
        PrimitiveType::Timestamptz => SourcePrimitive::Timestamp { unit: TimeUnit::Micros, zoned: true },
        PrimitiveType::TimestampNs => SourcePrimitive::Timestamp { unit: TimeUnit::Nanos, zoned: false },
        PrimitiveType::TimestamptzNs => SourcePrimitive::Timestamp { unit: TimeUnit::Nanos, zoned: true },
        PrimitiveType::String => SourcePrimitive::Text,
        PrimitiveType::Uuid => SourcePrimitive::Uuid,
        PrimitiveType::Fixed(length) => SourcePrimitive::Fixed(length as u32),
        PrimitiveType::Binary => SourcePrimitive::Bytes,
    }
}
