//! A destination schema that the operator wrote: Iceberg's JSON, or a Hive column list.

use std::collections::HashSet;

use iceberg::spec::{NestedField, NestedFieldRef, PrimitiveType, Schema, Type};
use serde_json::Value;

use super::hive_type::parse_columns;
use super::tree::borrowed;
use super::{
    HiveSchema, MAX_COLUMNS, MAX_NESTING, child_path, children_of, infer, normalize_name, quoted_name, type_name,
};
use crate::error::{Error, Result};
use crate::model::json;
use crate::model::text::{line_at, line_chars, printable, with_unusual_character};

/// Parses a `--schema`. The source's partition keys are appended to a column list that omits them, as in Hive's DDL.
pub fn parse_given(text: &str, source: &HiveSchema) -> Result<Schema> {
    let invalid = |cause: String| Error::refused(format!("the schema is not valid: {cause}")).hint("Correct it.");
    if text.trim_start().starts_with('{') {
        // The schema's own parser reports no position, so the JSON syntax is checked first.
        let document = json::parse::<Value>(text.as_bytes())
            .map_err(|cause| invalid(with_unusual_character(&cause.to_string(), line_chars(text, cause.line()))))?;
        let schema: Schema = json::parse(text.as_bytes()).map_err(|_| {
            let rule = "Each field needs a unique `id`, a `name`, `required` and an Iceberg `type`";
            let place = first_invalid_field("", &document).map(|mistake| format!(", as {mistake}")).unwrap_or_default();
            invalid(format!("it is not an Iceberg schema{place}. {rule}"))
        })?;
        check_fields(schema.as_struct().fields()).map_err(invalid)?;
        return Ok(schema);
    }
    let columns = parse_columns(text).map_err(|(cause, at)| {
        let line = line_at(text, text[..at].trim_end().len());
        let suspects = line_chars(text, line).filter(|c| !c.is_whitespace());
        invalid(format!("line {line}: {}", with_unusual_character(&cause, suspects)))
    })?;
    if columns.is_empty() {
        return Err(invalid("it has no columns".into()));
    }
    let listed = columns.iter().map(|column| normalize_name(&column.name)).collect::<HashSet<_>>();
    let keys = source.keys.iter().filter(|key| !listed.contains(&normalize_name(&key.name))).cloned().collect();
    let inferred = infer(&columns, &HiveSchema { keys, ..Default::default() }, &[], Default::default());
    if let Some((path, name)) = inferred.unsupported.first() {
        return Err(invalid(format!("{path} is {name}, which Iceberg has no type for")));
    }
    check_fields(&inferred.fields).map_err(invalid)?;
    Schema::builder().with_fields(inferred.fields).build().map_err(|cause| invalid(cause.message().into()))
}

/// Formats `schema` as a column list, or as Iceberg's JSON if the list would not parse back to the same schema.
pub fn schema_text(schema: &Schema, source: &HiveSchema) -> String {
    let column = |field: &iceberg::spec::NestedFieldRef| {
        let comment =
            field.doc.as_ref().map(|doc| format!(" COMMENT '{}'", doc.replace('\\', r"\\").replace('\'', "''")));
        let required = if field.required { " NOT NULL" } else { "" };
        format!(
            "{} {}{required}{}",
            quoted_name(&field.name),
            type_name(&field.field_type),
            comment.unwrap_or_default()
        )
    };
    let list = schema
        .as_struct()
        .fields()
        .iter()
        .map(|field| printable(&column(field)).into_owned())
        .collect::<Vec<_>>()
        .join("\n");
    // A new table's fields are numbered again anyway.
    let without_ids =
        |of: &Schema| Vec::from_iter(of.as_struct().fields().iter().map(|field| super::renumbered(field, &mut 0)));
    match parse_given(&list, source) {
        Ok(read) if without_ids(&read) == without_ids(schema) && schema.identifier_field_ids().len() == 0 => list,
        _ => serde_json::to_string_pretty(schema).unwrap_or(list),
    }
}

/// Describes the first field at or below `path` that Iceberg's parser rejects, since the parser's error does not name
/// it.
fn first_invalid_field(path: &str, given: &Value) -> Option<String> {
    if given.is_string() {
        let is_known = serde_json::from_value::<Type>(given.clone()).is_ok();
        return (!is_known).then(|| {
            format!("{path} has the type {given}, which is not an Iceberg type such as \"long\" or \"string\"")
        });
    }
    let in_field = |field: &Value| {
        let path = child_path(path, field.get("name")?.as_str()?);
        match ["id", "required", "type"].into_iter().find(|key| field.get(key).is_none()) {
            Some(key) => Some(format!("{path} has no `{key}`")),
            None => first_invalid_field(&path, &field["type"]),
        }
    };
    let in_part = |part| first_invalid_field(&child_path(path, part), given.get(part)?);
    let mut fields = given["fields"].as_array().into_iter().flatten();
    fields.find_map(in_field).or_else(|| ["element", "key", "value"].into_iter().find_map(in_part))
}

/// Refuses a schema that files cannot be mapped to or written with.
pub fn check_fields(fields: &[NestedFieldRef]) -> Result<(), String> {
    check("", borrowed(fields), 0, &mut 0)
}

fn check(parent: &str, fields: Vec<&NestedField>, depth: usize, seen: &mut usize) -> Result<(), String> {
    if fields.is_empty() {
        return Err(if parent.is_empty() { "it has no columns".into() } else { format!("{parent} has no fields") });
    }
    if depth > MAX_NESTING {
        return Err(format!("it is nested deeper than {MAX_NESTING} levels"));
    }
    let mut names = HashSet::new();
    for field in fields {
        let path = child_path(parent, &field.name);
        if !names.insert(normalize_name(&field.name)) {
            return Err(format!("{path} is there twice (names are compared ignoring letter case)"));
        }
        match &*field.field_type {
            Type::Variant(_) => return Err(format!("{path} is a variant, which hiberg does not write")),
            Type::Primitive(PrimitiveType::Decimal { precision, scale })
                if !(1..=38).contains(precision) || scale > precision =>
            {
                return Err(format!("{path} needs a precision of 1 to 38, and a scale within it"));
            }
            Type::Primitive(PrimitiveType::Fixed(0 | 65_537..)) => {
                return Err(format!("{path} needs a length of 1 to 65,536"));
            }
            Type::Primitive(_) => *seen += 1,
            _ => check(&path, children_of(field), depth + 1, seen)?,
        }
        if *seen > MAX_COLUMNS {
            return Err(format!("it has more than {MAX_COLUMNS} columns"));
        }
    }
    Ok(())
}
