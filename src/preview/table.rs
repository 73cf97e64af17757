//! The rows of an Iceberg table at one of its snapshots.

use std::path::PathBuf;

use iceberg::spec::{ManifestContentType, SchemaRef, SnapshotRef, SnapshotRetention};
use tokio::runtime::Handle;

use super::{READING_THREADS, RowPreview, RowQuery, range_at};
use crate::config::ResourceBudget;
use crate::copy::rows::DataFileIo;
use crate::copy::value_json::to_json;
use crate::error::{Error, ErrorKind, Result};
use crate::model::text::suggestion;
use crate::schema::{ColumnRules, source_field_of};
use crate::table::filter::FileFilter;
use crate::table::{DeleteFileIndex, Table};

/// Which snapshot of a table is read.
#[derive(Clone, Default, PartialEq)]
pub enum TableVersion {
    #[default]
    Current,
    Snapshot(i64),
    /// A tag or a branch.
    Ref(String),
}

/// As in Spark, a snapshot or a tag is read with the schema that it had, and a branch with the table's current one.
fn resolve(table: &Table, version: &TableVersion) -> Result<(Option<SnapshotRef>, SchemaRef)> {
    let metadata = table.metadata();
    let (id, is_branch) = match version {
        TableVersion::Current => return Ok((metadata.current_snapshot().cloned(), metadata.current_schema().clone())),
        TableVersion::Snapshot(id) => (*id, false),
        TableVersion::Ref(name) => {
            let refs = table.refs()?;
            let found = refs.get(name).ok_or_else(|| {
                Error::new(ErrorKind::NotFound, format!("{} has no tag or branch {name}", table.name))
                    .hint(format!("{}Check the name.", suggestion(name, refs.keys().map(String::as_str))))
            })?;
            (found.snapshot_id, matches!(found.retention, SnapshotRetention::Branch { .. }))
        }
    };
    let snapshot = metadata.snapshot_by_id(id).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("{} has no snapshot {id}", table.name))
            .hint("Check the id. The snapshot may have expired.")
    })?;
    Ok((Some(snapshot.clone()), if is_branch { metadata.current_schema().clone() } else { snapshot.schema(metadata)? }))
}

pub fn table_rows(
    table: &Table,
    version: &TableVersion,
    query: &RowQuery,
    runtime: &Handle,
    is_wanted: &dyn Fn() -> bool,
) -> Result<RowPreview> {
    let (snapshot, schema) = resolve(table, version)?;
    let columns = schema.as_struct().fields();
    let fields = columns.iter().map(|column| source_field_of(column)).collect::<Vec<_>>();
    let filter = FileFilter::new(table.metadata(), &schema, query.condition.as_deref())?;
    let condition = &filter.condition;
    let mut preview = RowPreview { columns: fields.iter().map(|field| field.name.clone()).collect(), rows: Vec::new() };
    let Some(snapshot) = snapshot else { return Ok(preview) };
    let mut manifests = runtime.block_on(table.manifest_list(&snapshot))?;
    manifests.retain(|manifest| {
        (manifest.has_added_files() || manifest.has_existing_files()) && filter.may_match_manifest(manifest)
    });
    let of_deletes = manifests.extract_if(.., |manifest| manifest.content == ManifestContentType::Deletes).collect();
    let delete_files = runtime.block_on(table.live_entries_in(of_deletes))?;
    let deletes = DeleteFileIndex::new(&delete_files, table.metadata());
    let budget = ResourceBudget { threads: READING_THREADS, ..ResourceBudget::new(Default::default()) };
    let io = DataFileIo::of_schema(table, schema.clone(), None, budget, PathBuf::new())?;
    for manifest in &manifests {
        for entry in runtime.block_on(table.scan_manifest(manifest))? {
            let entry = entry?;
            if !is_wanted() {
                return Ok(preview);
            }
            if !filter.may_match_file(&entry) {
                continue;
            }
            let file = io.with_deletes_applied(table.metadata(), &[entry], &deletes)?.remove(0);
            let add_context = |error: Error| error.context(&file.object.uri);
            for batch in io.read_lazily(&file, query.batch_rows()).map_err(add_context)? {
                let batch = batch.map_err(add_context)?;
                for row in (0..batch[0].len())
                    .filter(|&row| condition.may_match(&|column| range_at(&batch[column], row, &fields[column])))
                {
                    preview.rows.push(
                        fields
                            .iter()
                            .zip(&batch)
                            .map(|(field, values)| to_json(values, row, field, ColumnRules::none()))
                            .collect(),
                    );
                    if preview.rows.len() >= query.limit {
                        return Ok(preview);
                    }
                }
            }
        }
    }
    Ok(preview)
}
