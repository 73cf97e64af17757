//! Reads a manifest that any engine wrote, and fills in what its entries inherit from the manifest list.

use apache_avro::types::Value as Avro;
use iceberg::spec::{ManifestFile, ManifestStatus};

use super::avro::{non_null, reader, single_value as bytes};
use super::manifest::{DATA, DataFileEntry, EQUALITY_DELETES, ORIGIN_FIELD};
use crate::model::damage::catch_panic;
use crate::model::{DataFile, DeleteFileInfo};

pub fn read(bytes: &[u8], manifest_file: &ManifestFile) -> Result<Vec<DataFileEntry>, String> {
    entries(bytes, manifest_file.clone())?.collect()
}

/// Decodes each entry only when it is asked for.
pub fn entries(
    bytes: impl std::io::Read,
    manifest_file: ManifestFile,
) -> Result<impl Iterator<Item = Result<DataFileEntry, String>>, String> {
    // apache-avro panics on some damaged files.
    let mut records = catch_panic(|| reader(bytes))??;
    let mut next_row_id = manifest_file.first_row_id.map(|id| id as i64);
    Ok(std::iter::from_fn(move || catch_panic(|| records.next()).transpose()).map(move |record| {
        let mut entry = entry(&record?.map_err(|cause| cause.to_string())?, &manifest_file)
            .ok_or("an entry lacks a required field")?;
        if entry.status != ManifestStatus::Deleted && entry.file.first_row_id.is_none() {
            entry.file.first_row_id = next_row_id;
            next_row_id = next_row_id.map(|id| id.saturating_add_unsigned(entry.file.rows));
        }
        Ok(entry)
    }))
}

fn entry(record: &Avro, manifest_file: &ManifestFile) -> Option<DataFileEntry> {
    let number = |record: &Avro, name: &str| field(record, name).and_then(long);
    let file = field(record, "data_file")?;
    let text = |name: &str| String::from_utf8(bytes(field(file, name)?)?).ok();
    let counts = |name: &str| by_column(file, name, long);
    let Avro::Record(partition) = field(file, "partition")? else { return None };
    let inherited = |name| number(record, name).unwrap_or(manifest_file.sequence_number);
    let content = number(file, "content").unwrap_or(DATA);
    let equality_ids = items(file, "equality_ids").iter().filter_map(long).map(|id| id as i32);
    let equality_ids = equality_ids.filter(|_| content == EQUALITY_DELETES).collect::<Vec<_>>();
    if content == EQUALITY_DELETES && equality_ids.is_empty() {
        return None;
    }
    let vector = number(file, "content_offset").zip(number(file, "content_size_in_bytes"));
    let deletes = (content != DATA).then(|| {
        Box::new(DeleteFileInfo {
            equality_ids,
            referenced_data_file: text("referenced_data_file"),
            vector: vector.map(|(offset, length)| offset as u64..offset.saturating_add(length) as u64),
        })
    });
    Some(DataFileEntry {
        status: ManifestStatus::try_from(number(record, "status")? as i32).ok()?,
        snapshot_id: number(record, "snapshot_id").unwrap_or(manifest_file.added_snapshot_id),
        sequence_numbers: Some((inherited("sequence_number"), inherited("file_sequence_number"))),
        file: DataFile {
            path: text("file_path")?,
            format: text("file_format")?,
            partition: partition
                .iter()
                .map(|(_, value)| non_null(value).map_or(Some(None), |value| bytes(value).map(Some)))
                .collect::<Option<_>>()?,
            rows: number(file, "record_count")?.try_into().ok()?,
            bytes: number(file, "file_size_in_bytes")?.try_into().ok()?,
            column_sizes: counts("column_sizes"),
            value_counts: counts("value_counts"),
            null_counts: counts("null_value_counts"),
            nan_counts: counts("nan_value_counts"),
            lower_bounds: by_column(file, "lower_bounds", bytes),
            upper_bounds: by_column(file, "upper_bounds", bytes),
            split_offsets: items(file, "split_offsets").iter().filter_map(long).collect(),
            sort_order_id: number(file, "sort_order_id"),
            first_row_id: number(file, "first_row_id"),
            deletes,
            origin: text(ORIGIN_FIELD).and_then(|json| serde_json::from_str(&json).ok()),
        },
    })
}

fn field<'a>(record: &'a Avro, name: &str) -> Option<&'a Avro> {
    let Avro::Record(fields) = record else { return None };
    non_null(&fields.iter().find(|(found, _)| found == name)?.1)
}

fn items<'a>(record: &'a Avro, name: &str) -> &'a [Avro] {
    match field(record, name) {
        Some(Avro::Array(items)) => items,
        _ => &[],
    }
}

fn by_column<T>(file: &Avro, name: &str, read: fn(&Avro) -> Option<T>) -> Vec<(i32, T)> {
    items(file, name)
        .iter()
        .filter_map(|pair| Some((long(field(pair, "key")?)? as i32, read(field(pair, "value")?)?)))
        .collect()
}

fn long(value: &Avro) -> Option<i64> {
    match value {
        Avro::Int(value) => Some((*value).into()),
        Avro::Long(value) => Some(*value),
        _ => None,
    }
}
