//! The schema, the partitioning and the sort order of the table that a plan would write.

use std::collections::HashSet;

use iceberg::spec::Schema;

use super::source_scan::SourceScan;
use super::table_layout::{TableLayout, format_version};
use crate::model::{
    ConversionClass, ConversionOptions, Finding, FindingEffect, FindingKind, Operation, Settings, partition_name,
};
use crate::schema::{
    self, ColumnMapping, ColumnRules, EvolutionRules, FileSchema, SchemaChange, SchemaOverrides, SourceColumns,
    SourceField, child_path, normalize_name,
};

/// The proposed destination schema and table layout, with the findings about them.
pub struct SchemaProposal {
    /// `None` if there is no valid schema, in which case `findings` says why.
    pub schema: Option<Schema>,
    /// The source's columns: as declared, or else as its files have them.
    pub columns: Vec<SourceField>,
    pub changes: Vec<SchemaChange>,
    pub overrides: SchemaOverrides,
    pub layout: Option<TableLayout>,
    pub findings: Vec<Finding>,
}

pub fn propose_schema(scan: &SourceScan, settings: &Settings, mapping: &ColumnMapping) -> SchemaProposal {
    let mut objects = vec![0; scan.schemas.len()];
    for schema_group in scan.schema_groups.iter().filter(|schema_group| schema_group.counts.rows > 0) {
        objects[schema_group.schema] += schema_group.counts.objects;
    }
    let mut used = (0..objects.len()).collect::<Vec<_>>();
    // Files with no rows affect the schema only if the table is new and no file has rows.
    used.retain(|&schema| objects[schema] > 0 || scan.base.is_none() && objects.iter().all(|&count| count == 0));
    used.sort_by_key(|&schema| std::cmp::Reverse(objects[schema]));
    let files = used.iter().map(|&schema| &scan.schemas[schema].schema).collect::<Vec<&FileSchema>>();
    let columns =
        if scan.declared.columns.is_empty() { schema::merge_files(&files) } else { scan.declared.columns.clone() };
    let required = scan.base.is_none() && scan.operation.load().is_some_and(|load| load.required);
    let columns = columns.into_iter().map(|column| SourceField { required, ..column }).collect::<Vec<_>>();
    let mut inferred = schema::infer(&columns, &scan.declared, &files, settings.into());
    let mut changes = Vec::new();
    let mut findings = Vec::new();
    let source = if mapping.is_empty() {
        SourceColumns::default()
    } else {
        SourceColumns::new(&scan.declared, &files, settings.into())
    };
    if !mapping.is_empty() {
        inferred.fields = mapping.apply_to_inferred(&inferred.fields, &source);
        inferred.unsupported.retain(|(path, _)| mapping.path_in_table(path).is_some());
        // A sync scans only some objects, and the source may have lost a column since its rule was accepted.
        if scan.operation != Operation::Sync && !columns.is_empty() {
            let untyped = mapping.derived.iter().filter_map(|column| source.type_of(column).err());
            let mistakes = source.unknown_paths(&mapping.rules, ColumnRules::none()).into_iter().chain(untyped);
            findings.extend(mistakes.map(mapping_blocker));
        }
    }
    let schema = match (&scan.base, &settings.schema) {
        (Some(base), _) => {
            let never_null = never_null(scan, &used, &base.schema, mapping);
            let rules = EvolutionRules {
                mode: settings.schema_evolution,
                overrides: &base.overrides,
                never_null: &never_null,
                last_column_id: base.last_column_id,
                may_rewrite: scan.operation.is_load(),
                defaults: schema::DefaultKind::for_source(&ConversionOptions::new(settings, &scan.operation)),
            };
            let evolved = schema::evolve(&base.schema, &inferred.fields, rules).map_err(|error| error.message);
            evolved.map(|(schema, made)| {
                changes = made;
                schema
            })
        }
        (None, Some(text)) => schema::parse_given(text, &scan.declared)
            .map_err(|error| error.message)
            .and_then(|given| mapping.apply_to_given(given, &source)),
        (None, None) if columns.is_empty() => {
            Err("the source declares no columns, and has no readable object to take them from".into())
        }
        (None, None) => {
            findings.extend(inferred.unsupported.iter().map(|(path, name)| {
                let finding = Finding::of_class(
                    FindingEffect::Blocks,
                    ConversionClass::Unsupported,
                    format!("Iceberg has no type for {name}"),
                );
                finding.column(path).remedy("Leave it out with --drop-column.")
            }));
            let built = Schema::builder()
                .with_fields(inferred.fields.clone())
                .build()
                .map_err(|cause| cause.message().to_owned());
            schema::check_fields(&inferred.fields)
                .and(built)
                .map_err(|cause| format!("the source's schema cannot be used: {cause}"))
        }
    };
    let version = format_version(settings);
    let schema = schema.and_then(|schema| match schema.check_format_compatibility(version) {
        Ok(()) => Ok(schema),
        Err(_) => Err("the schema has nanosecond timestamps or default values, which need --format-version 3".into()),
    });
    let schema = schema
        .inspect_err(|cause| {
            findings
                .push(Finding::new(FindingEffect::Blocks, FindingKind::Schema, cause).remedy("Give a valid --schema."))
        })
        .ok();
    let with_layout = schema.map(|schema| propose_layout(scan, settings, mapping, schema, &changes));
    let with_layout = with_layout.transpose().unwrap_or_else(|finding| {
        findings.push(*finding);
        None
    });
    let (schema, table_layout) = with_layout.unzip();
    let overrides = match (&scan.base, &schema) {
        (Some(base), _) => base.overrides.clone(),
        (None, Some(schema)) => schema::find_overrides(&inferred.fields, schema),
        (None, None) => SchemaOverrides::new(),
    };
    SchemaProposal { schema, columns, changes, overrides, layout: table_layout, findings }
}

pub(super) fn mapping_blocker(cause: String) -> Finding {
    Finding::new(FindingEffect::Blocks, FindingKind::ColumnMapping, cause).remedy("Correct the rule.")
}

/// Chooses the partition spec and sort order. For a new table, the returned schema has the table's final field ids.
fn propose_layout(
    scan: &SourceScan,
    settings: &Settings,
    mapping: &ColumnMapping,
    schema: Schema,
    changes: &[SchemaChange],
) -> Result<(Schema, TableLayout), Box<Finding>> {
    let blocker = |cause: String, remedy: &str| {
        Box::new(Finding::new(FindingEffect::Blocks, FindingKind::Layout, cause).remedy(remedy))
    };
    let chosen = || {
        let keys = scan
            .declared
            .keys
            .iter()
            .filter_map(|key| mapping.name_in_table(&key.name))
            .map(String::from)
            .collect::<Vec<_>>();
        TableLayout::of_settings(&schema, &keys, settings).map_err(|cause| blocker(cause, "Correct it."))
    };
    let Some(base) = &scan.base else {
        let draft = chosen()?.first_metadata(&schema, "draft".into(), settings, Default::default());
        let draft = draft.map_err(|error| blocker(error.message, "Give a valid --schema."))?;
        return Ok(((**draft.current_schema()).clone(), TableLayout::of_table(&draft)));
    };
    if let Some(load) = scan.operation.load() {
        let given = chosen()?;
        let table_layout = &base.layout;
        if !settings.partition_by.is_empty() && !given.has_same_partitioning(table_layout)
            || !settings.sort_by.is_empty() && given.order.fields != table_layout.order.fields
        {
            return Err(blocker(
                "the table exists, and is partitioned or sorted differently from what was given".into(),
                "Leave out --partition-by and --sort-by, or change the table with `hiberg sql`.",
            ));
        }
        if let Some(change) = changes.iter().find(|change| change.rewrites && !load.allow_rewrite) {
            let cause = format!(
                "Iceberg cannot change this type in metadata alone: the load would have to {}",
                change.description
            );
            return Err(blocker(
                cause,
                "--allow-rewrite rewrites the table's files under the new type, in the same commit.",
            ));
        }
        let mut used =
            base.partition_sources.iter().copied().chain(table_layout.order.fields.iter().map(|field| field.source_id));
        if let Some(id) = used.find(|&id| base.schema.field_by_id(id).is_some() && schema.field_by_id(id).is_none()) {
            let cause = format!(
                "{} would be rewritten with a new field id, but it sorts the table or has partitioned it",
                base.schema.name_by_field_id(id).unwrap_or_default()
            );
            return Err(blocker(cause, "Load into a new table."));
        }
    }
    Ok((schema, base.layout.clone()))
}

/// The normalized paths of the table's fields that are never null in any new object.
fn never_null(scan: &SourceScan, used: &[usize], table: &Schema, mapping: &ColumnMapping) -> HashSet<String> {
    fn walk(
        parent: &str,
        fields: Vec<&SourceField>,
        leaf: &mut u32,
        has_nulls: &dyn Fn(u32) -> bool,
        found: &mut HashSet<String>,
    ) {
        for field in fields {
            let path = child_path(parent, &normalize_name(&field.name));
            let first = *leaf;
            *leaf += u32::from(field.leaf().is_some());
            walk(&path, field.children(), leaf, has_nulls, found);
            if field.required || !(first..*leaf).all(has_nulls) {
                found.insert(path);
            }
        }
    }
    let names = table.field_id_to_fields().keys().filter_map(|id| table.name_by_field_id(*id));
    let mut paths = names.map(normalize_name).collect::<HashSet<_>>();
    let keys = scan.declared.key_names().iter().map(|key| normalize_name(key)).collect::<Vec<_>>();
    for schema in used.iter().map(|&schema| &scan.schemas[schema]) {
        let mut found = keys.iter().cloned().collect();
        walk(
            "",
            schema.schema.fields.iter().collect(),
            &mut 0,
            &|leaf| schema.leaves_with_nulls.contains(&leaf),
            &mut found,
        );
        let in_table = found.iter().filter_map(|path| mapping.path_in_table(path));
        let found =
            in_table.chain(mapping.computed_names().cloned()).map(|path| normalize_name(&path)).collect::<HashSet<_>>();
        paths.retain(|path| found.contains(path));
    }
    for values in scan.partitions.iter().map(|partition| partition_name::values(&partition.name)) {
        let null_keys = keys.iter().zip(values).filter(|(_, value)| value == partition_name::NULL_VALUE);
        for (key, _) in null_keys {
            paths.remove(&normalize_name(mapping.name_in_table(key).unwrap_or_default()));
        }
    }
    paths
}
