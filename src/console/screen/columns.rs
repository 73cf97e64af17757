//! Lists that several screens share: the Hive and Iceberg schemas side by side, and properties.

use std::collections::HashMap;

use iceberg::spec::Schema;

use crate::console::list::{ListCell, ListColumn, ListItem, ListView};
use crate::console::text::{StyledText, note, truncate_end};
use crate::console::theme::Tone;
use crate::model::{Finding, FindingEffect, FindingKind};
use crate::schema::{ColumnMapping, SourceField, normalize_name, type_name};
use crate::service::assess::loss_word;

/// Longer values are truncated, because a property of a footer or a table can be megabytes long.
const MAX_VALUE_WIDTH: usize = 4_000;

pub fn property_list() -> ListView<ListItem> {
    ListView::new(vec![ListColumn::text("NAME", 30), ListColumn::text("VALUE", 6).growing()])
}

pub fn property((name, value): (String, String)) -> ListItem {
    let value = truncate_end(&value, MAX_VALUE_WIDTH).into_owned();
    ListItem { cells: vec![(&name).into(), (&value).into()], notes: vec![note("", value)], key: name, value: () }
}

pub fn schema_list() -> ListView<ListItem> {
    ListView::new(vec![
        ListColumn::text("COLUMN", 12).growing(),
        ListColumn::text("HIVE", 12).growing(),
        ListColumn::text("ICEBERG", 10).growing(),
        ListColumn::ranked("CONVERSION", 13),
        ListColumn::text("COMMENT", 30).growing(),
    ])
}

/// A finding's effect on the data, in a word or two.
pub fn outcome(finding: &Finding) -> StyledText {
    match finding.effect {
        FindingEffect::Blocks => Tone::Bad.span("! blocks"),
        FindingEffect::None => Tone::Plain.span(match finding.kind {
            FindingKind::Conversion(class) => class.to_string(),
            _ => "see note".into(),
        }),
        _ if finding.rescued => Tone::Good.span("rescued"),
        effect => Tone::Warning.span(loss_word(effect)),
    }
}

/// Builds a row for each column that appears in the source, in the table or in a finding.
pub fn schema_rows<'a>(
    columns: &[SourceField],
    keys: &[SourceField],
    table: Option<&Schema>,
    mapping: &ColumnMapping,
    findings: impl Iterator<Item = &'a Finding>,
) -> Vec<ListItem> {
    #[derive(Default)]
    struct Pair<'a> {
        name: String,
        /// The name in the source, if the column is renamed.
        source_name: Option<String>,
        hive: Option<String>,
        iceberg: Option<String>,
        comment: Option<String>,
        findings: Vec<&'a Finding>,
    }
    let mut pairs = Vec::<Pair<'_>>::new();
    let mut positions = HashMap::new();
    fn position(name: &str, pairs: &mut Vec<Pair<'_>>, positions: &mut HashMap<String, usize>) -> usize {
        *positions.entry(normalize_name(name)).or_insert_with(|| {
            pairs.push(Pair { name: name.into(), ..Default::default() });
            pairs.len() - 1
        })
    }
    for (field, suffix) in columns.iter().map(|field| (field, "")).chain(keys.iter().map(|key| (key, " (key)"))) {
        let new_name = mapping.name_in_table(&field.name).filter(|name| *name != field.name);
        let at = position(new_name.unwrap_or(&field.name), &mut pairs, &mut positions);
        pairs[at].source_name = new_name.map(|_| field.name.clone());
        pairs[at].hive = Some(format!("{}{suffix}", field.source_type));
        pairs[at].comment = field.comment.clone();
    }
    for field in table.iter().flat_map(|schema| schema.as_struct().fields()) {
        let at = position(&field.name, &mut pairs, &mut positions);
        pairs[at].iceberg =
            Some(format!("{}{}", type_name(&field.field_type), if field.required { " not null" } else { "" }));
        pairs[at].comment = field.doc.clone().or(pairs[at].comment.take());
    }
    for (finding, path) in findings.filter_map(|finding| Some((finding, finding.column.as_deref()?))) {
        let parent = path
            .match_indices('.')
            .map(|(at, _)| &path[..at])
            .find(|name| positions.contains_key(&normalize_name(name)));
        let at = position(
            parent.filter(|_| !positions.contains_key(&normalize_name(path))).unwrap_or(path),
            &mut pairs,
            &mut positions,
        );
        if !pairs[at].findings.contains(&finding) {
            pairs[at].findings.push(finding);
        }
    }
    let item = |Pair { name, source_name, hive, iceberg, comment, findings }| {
        let conversion = match findings.iter().max_by_key(|finding| finding.effect) {
            Some(worst) => outcome(worst),
            None if hive.is_some() && iceberg.is_some() => Tone::Good.span("lossless"),
            None => StyledText::default(),
        };
        let [hive, iceberg] = [hive, iceberg].map(|name| name.unwrap_or("-".into()));
        let mut notes = vec![note("", format!("{hive} in Hive, {iceberg} in Iceberg"))];
        notes.extend(findings.iter().map(|finding| outcome(finding).tone.note("", finding.sentence())));
        notes.extend(comment.iter().map(|comment| Tone::Quiet.note("", comment)));
        let cells = vec![
            source_name.as_ref().map_or(name.clone(), |old| format!("{old} -> {name}")).into(),
            hive.into(),
            iceberg.into(),
            ListCell::state(conversion),
            comment.unwrap_or_default().into(),
        ];
        ListItem { key: source_name.unwrap_or(name), cells, notes, value: () }
    };
    pairs.into_iter().map(item).collect()
}
