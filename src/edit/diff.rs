//! Describes the differences between two drafts of a table for the operator. Columns are matched by field id.

use std::collections::{BTreeSet, HashMap, HashSet};

use iceberg::spec::{MAIN_BRANCH, NestedField, Schema, Transform};
use serde::Serialize;

use super::draft::TableDraft;
use super::sql::{RefKind, quoted_name, quoted_text};
use crate::schema::{child_path, children_of, columns_of, type_name};

/// Whether a line of a diff adds, removes or changes something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum DiffKind {
    Added,
    Removed,
    Changed,
}

/// One difference between a table and its edited version.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DiffLine {
    pub sign: DiffKind,
    pub text: String,
    /// Whether data that readers see now would be hidden from them.
    pub loses_data: bool,
}

impl DiffLine {
    pub fn new(sign: DiffKind, text: String) -> Self {
        Self { sign, text, loses_data: false }
    }

    pub fn lossy(sign: DiffKind, text: String) -> Self {
        Self { sign, text, loses_data: true }
    }
}

impl std::fmt::Display for DiffLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", ['+', '-', '~'][self.sign as usize], self.text)
    }
}

pub fn between(before: &TableDraft, after: &TableDraft) -> Vec<DiffLine> {
    let mut lines = between_schemas(&before.schema, &after.schema);
    let mut note = |sign, text| lines.push(DiffLine::new(sign, text));
    for (sign, one, other) in [(DiffKind::Removed, before, after), (DiffKind::Added, after, before)] {
        for field in one.partitioning.iter().filter(|field| field.transform != Transform::Void) {
            let meaning = (field.source_id, field.transform, &field.name);
            if !other
                .partitioning
                .iter()
                .any(|candidate| (candidate.source_id, candidate.transform, &candidate.name) == meaning)
            {
                note(
                    sign,
                    format!("partition field {}: {}", field.name, one.term_text(field.source_id, field.transform)),
                );
            }
        }
    }
    if after.order != before.order {
        let order = |draft: &TableDraft| Some(draft.order_text()).filter(|text| !text.is_empty());
        lines.push(setting_change("sort order".into(), order(before), order(after)));
    }
    if after.format_version != before.format_version {
        let version = |draft: &TableDraft| Some((draft.format_version as u8).to_string());
        lines.push(setting_change("format version".into(), version(before), version(after)));
    }
    for key in before.properties.keys().chain(after.properties.keys()).collect::<BTreeSet<_>>() {
        let [from, to] = [before, after].map(|draft| draft.properties.get(key).map(|value| quoted_text(value)));
        lines.extend((from != to).then(|| setting_change(format!("property {key}"), from, to)));
    }
    for name in before.refs.keys().chain(after.refs.keys()).collect::<BTreeSet<_>>() {
        if before.refs.get(name) != after.refs.get(name) {
            let [from, to] = [before, after].map(|draft| draft.refs.get(name).map(|to| to.snapshot_id.to_string()));
            lines.push(match name.as_str() {
                MAIN_BRANCH => {
                    DiffLine { loses_data: true, ..setting_change("rollback of the current snapshot".into(), from, to) }
                }
                _ => {
                    let kind = after.refs.get(name).or(before.refs.get(name)).map_or(RefKind::Tag, RefKind::of);
                    let loses_data = from.is_some() && before.refs[name].is_branch();
                    DiffLine { loses_data, ..setting_change(format!("{} {name}", kind.noun()), from, to) }
                }
            });
        }
    }
    if lines.is_empty() && after.partitioning_differs(before) {
        lines.push(DiffLine::new(DiffKind::Changed, "the order of the partition fields".into()));
    }
    lines.extend(after.service_differences(before));
    lines.extend(
        after
            .warnings
            .iter()
            .filter(|_| before.schema != after.schema)
            .map(|warning| DiffLine::new(DiffKind::Changed, format!("WARNING: {warning}"))),
    );
    lines
}

/// The differences between two schemas of a table.
pub fn between_schemas(before: &Schema, after: &Schema) -> Vec<DiffLine> {
    let mut lines = Vec::new();
    diff_columns("", columns_of(before), columns_of(after), &mut lines);
    lines
}

fn setting_change(what: String, from: Option<String>, to: Option<String>) -> DiffLine {
    match (from, to) {
        (Some(from), Some(to)) => DiffLine::new(DiffKind::Changed, format!("{what}: {from} -> {to}")),
        (Some(from), None) => DiffLine::new(DiffKind::Removed, format!("{what}: {from}")),
        (None, to) => DiffLine::new(DiffKind::Added, format!("{what}: {}", to.unwrap_or_default())),
    }
}

fn diff_columns(parent: &str, before: Vec<&NestedField>, after: Vec<&NestedField>, lines: &mut Vec<DiffLine>) {
    let path = |field: &NestedField| child_path(parent, &quoted_name(&field.name));
    let describe = |field: &NestedField| {
        let comment = field.doc.as_ref().map(|doc| format!(" COMMENT {}", quoted_text(doc))).unwrap_or_default();
        let required = if field.required { " NOT NULL" } else { "" };
        format!("{} {}{required}{comment}", path(field), type_name(&field.field_type))
    };
    let old = before.iter().map(|field| (field.id, *field)).collect::<HashMap<_, _>>();
    let kept = after.iter().map(|field| field.id).filter(|id| old.contains_key(id)).collect::<Vec<_>>();
    let stays = kept.iter().collect::<HashSet<_>>();
    let (survivors, dropped): (Vec<_>, Vec<_>) = before.into_iter().partition(|field| stays.contains(&field.id));
    lines.extend(dropped.into_iter().map(|field| DiffLine::lossy(DiffKind::Removed, describe(field))));
    for field in &after {
        let Some(old) = old.get(&field.id) else {
            lines.push(DiffLine::new(DiffKind::Added, describe(field)));
            continue;
        };
        let mut changed = |text: String| lines.push(DiffLine::new(DiffKind::Changed, text));
        if old.name != field.name {
            changed(format!("{} -> {}", path(old), path(field)));
        }
        if field.field_type.is_primitive() && old.field_type != field.field_type {
            changed(format!("{}: {} -> {}", path(field), type_name(&old.field_type), type_name(&field.field_type)));
        }
        if old.required != field.required {
            changed(format!(
                "{}: {}",
                path(field),
                if old.required { "required -> optional" } else { "optional -> required" }
            ));
        }
        if old.doc != field.doc {
            changed(format!("{}: comment {}", path(field), field.doc.as_deref().map_or("removed".into(), quoted_text)));
        }
        diff_columns(&path(field), children_of(old), children_of(field), lines);
    }
    if !survivors.iter().map(|field| field.id).eq(kept.iter().copied()) {
        let names = after.iter().map(|field| path(field)).collect::<Vec<_>>();
        lines.push(DiffLine::new(DiffKind::Changed, format!("column order: {}", names.join(", "))));
    }
}
