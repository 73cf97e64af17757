//! Applies a column mapping to the fields of a destination schema, and checks that its rules name real columns.

use std::collections::HashSet;

use iceberg::spec::{NestedField, NestedFieldRef, PrimitiveType, Schema, Type};

use super::column_mapping::DerivedColumn;
use super::infer::TimestampOptions;
use super::tree::borrowed;
use super::{
    ColumnMapping, ColumnRules, FileSchema, HiveSchema, SourceField, SourceType, child_path, children_of, infer,
    merge_files, normalize_name, with_children,
};
use crate::model::text::suggestion;

/// Every column that a rule may name: those that the source declares, its partition keys, and those that only its
/// files have.
#[derive(Default)]
pub struct SourceColumns {
    /// Each column once for each place that describes it.
    descriptions: Vec<SourceField>,
    /// The columns with the Iceberg types that they would get.
    pub inferred: Vec<NestedFieldRef>,
}

impl SourceColumns {
    pub fn new(declared: &HiveSchema, files: &[&FileSchema], timestamps: TimestampOptions) -> Self {
        let in_files = if declared.by_position { Vec::new() } else { merge_files(files) };
        let known = declared.columns.iter().map(|column| normalize_name(&column.name)).collect::<HashSet<_>>();
        let undeclared = in_files.iter().filter(|column| !known.contains(&normalize_name(&column.name)));
        let columns = declared.columns.iter().chain(undeclared).cloned().collect::<Vec<_>>();
        Self {
            inferred: infer(&columns, declared, files, timestamps).fields,
            descriptions: [declared.columns.clone(), declared.keys.clone(), in_files].concat(),
        }
    }

    /// The type of the values that `column` computes. The error is a sentence that names the column.
    pub fn type_of(&self, column: &DerivedColumn) -> Result<PrimitiveType, String> {
        let type_at = |path: &[String]| {
            let mut fields = borrowed(&self.inferred);
            let mut found = None;
            for name in path {
                let Some(&field) = fields.iter().find(|field| normalize_name(&field.name) == normalize_name(name))
                else {
                    let meant = suggestion(name, fields.iter().map(|field| field.name.as_str()));
                    return Err(format!("the source has no column {}. {meant}", path.join(".")));
                };
                fields = if field.field_type.is_struct() { children_of(field) } else { Vec::new() };
                found = field.field_type.as_primitive_type();
            }
            found.cloned().ok_or_else(|| format!("{} is nested, and functions take single values", path.join(".")))
        };
        let found = column.expression.result_type(&type_at);
        found.map_err(|cause| format!("--derive-column {}: {}", column.name, cause.trim_end()))
    }

    /// A sentence for each rule that names no source column, unless `accepted` has the same rule.
    pub fn unknown_paths(&self, rules: &ColumnRules, accepted: &ColumnRules) -> Vec<String> {
        let mut found = Vec::new();
        find_unknown("", self.descriptions.iter().collect(), rules, accepted, &mut found);
        found
    }
}

fn find_unknown(
    parent: &str,
    fields: Vec<&SourceField>,
    rules: &ColumnRules,
    accepted: &ColumnRules,
    found: &mut Vec<String>,
) {
    for (name, rule) in rules.members.iter().filter(|(name, rule)| *rule != accepted.member(name)) {
        let path = child_path(parent, name);
        let named = fields.iter().filter(|field| normalize_name(&field.name) == *name).collect::<Vec<_>>();
        if named.is_empty() {
            let meant = suggestion(name, fields.iter().map(|field| field.name.as_str()));
            found.push(format!("the source has no column {path} to rename or drop. {meant}").trim_end().into());
            continue;
        }
        let mut inner = named.into_iter().copied().collect::<Vec<_>>();
        let (mut rule, mut accepted) = (rule, accepted.member(name));
        while let Some((part, _)) = inner.first().and_then(|field| part_of(field)) {
            inner = inner.into_iter().filter_map(|field| Some(part_of(field)?.1)).collect();
            if !std::ptr::eq(rule, rule.part(part)) && rule.members.keys().any(|name| name != part) {
                found.push(format!("some rules for the fields of {path} have `{part}` in their path and some do not. Write them all one way"));
            }
            rule = rule.part(part);
            accepted = accepted.part(part);
        }
        find_unknown(&path, inner.into_iter().flat_map(SourceField::children).collect(), rule, accepted, found);
    }
}

/// A list's element or a map's value, with the name that a path gives it.
fn part_of(field: &SourceField) -> Option<(&'static str, &SourceField)> {
    match &field.source_type {
        SourceType::List(element) => Some(("element", element)),
        SourceType::Map(_, value) => Some(("value", value)),
        _ => None,
    }
}

impl ColumnMapping {
    /// Renames and drops among fields that were inferred from the source, and adds the computed columns. A derived
    /// column whose type is unknown is left out.
    pub fn apply_to_inferred(&self, fields: &[NestedFieldRef], source: &SourceColumns) -> Vec<NestedFieldRef> {
        let mut mapped = apply_rules(borrowed(fields), &self.rules, &|_, _| false);
        for field in self.computed_fields(fields, source) {
            let name = normalize_name(&field.name);
            let is_derived = self.derived_column(&name).is_some();
            match mapped.iter_mut().find(|column| is_derived && normalize_name(&column.name) == name) {
                Some(replaced) => *replaced = field,
                None => mapped.push(field),
            }
        }
        mapped
    }

    /// Like [`Self::apply_to_inferred`], for a schema that the operator gave. That schema may call a column by its
    /// source name or by its new name, and its type for a derived column is kept.
    pub fn apply_to_given(&self, schema: Schema, source: &SourceColumns) -> Result<Schema, String> {
        if self.is_empty() {
            return Ok(schema);
        }
        let given = schema.as_struct().fields();
        let has_final_name = |rules: &ColumnRules, name: &str| {
            rules.renamed_to(name).is_some() || std::ptr::eq(rules, &self.rules) && self.derived_column(name).is_some()
        };
        let mut fields = apply_rules(borrowed(given), &self.rules, &has_final_name);
        for field in self.computed_fields(given, source) {
            if fields.iter().all(|column| normalize_name(&column.name) != normalize_name(&field.name)) {
                fields.push(field);
            }
        }
        super::check_fields(&fields)
            .map_err(|cause| format!("the schema is not valid with the column mapping: {cause}"))?;
        let builder = Schema::builder().with_fields(fields).with_identifier_field_ids(schema.identifier_field_ids());
        builder.build().map_err(|cause| cause.message().into())
    }

    /// The derived columns and the rescue column, with ids that `others` do not have.
    fn computed_fields(&self, others: &[NestedFieldRef], source: &SourceColumns) -> Vec<NestedFieldRef> {
        fn highest_id(fields: Vec<&NestedField>) -> i32 {
            fields.into_iter().map(|field| field.id.max(highest_id(children_of(field)))).max().unwrap_or(0)
        }
        let derived = self.derived.iter().filter_map(|column| Some((&column.name, source.type_of(column).ok()?)));
        let columns = derived.chain(self.rescue.iter().map(|name| (name, PrimitiveType::String)));
        let ids = highest_id(borrowed(others)) + 1..;
        columns.zip(ids).map(|((name, of), id)| NestedField::optional(id, name, Type::Primitive(of)).into()).collect()
    }
}

type HasFinalName<'a> = &'a dyn Fn(&ColumnRules, &str) -> bool;

/// If a rename gives a field the name of another, the two become one field, as for a column that older files call by
/// another name.
fn apply_rules(fields: Vec<&NestedField>, rules: &ColumnRules, has_final_name: HasFinalName) -> Vec<NestedFieldRef> {
    let is_renamed = |field: &NestedField| {
        let new_name = rules.member(&field.name).new_name.as_deref();
        !has_final_name(rules, &field.name)
            && new_name.is_some_and(|new| normalize_name(new) != normalize_name(&field.name))
    };
    let stays = |field: &&&NestedField| {
        !is_renamed(field) && (has_final_name(rules, &field.name) || !rules.member(&field.name).is_dropped)
    };
    let mut taken = fields.iter().filter(stays).map(|field| normalize_name(&field.name)).collect::<HashSet<_>>();
    let mut mapped = Vec::new();
    for field in fields {
        let (name, rule) = if has_final_name(rules, &field.name) {
            (Some(field.name.as_str()), rules.member(rules.renamed_to(&field.name).unwrap_or(&field.name)))
        } else {
            (rules.member(&field.name).name_for(&field.name), rules.member(&field.name))
        };
        if let Some(name) = name.filter(|name| !is_renamed(field) || taken.insert(normalize_name(name))) {
            mapped.push(NestedField { name: name.into(), ..apply_inside(field, rule, has_final_name) }.into());
        }
    }
    mapped
}

fn apply_inside(field: &NestedField, rules: &ColumnRules, has_final_name: HasFinalName) -> NestedField {
    let children = children_of(field);
    if field.field_type.is_struct() {
        return with_children(field, apply_rules(children, rules, has_final_name));
    }
    let parts = children.into_iter().map(|part| apply_inside(part, rules.part(&part.name), has_final_name).into());
    with_children(field, parts.collect())
}
