//! Writes manifests for format versions 2 and 3.

use iceberg::spec::{
    FieldSummary, FormatVersion, ManifestContentType, ManifestFile, ManifestStatus, PrimitiveType, TableMetadata,
    UNASSIGNED_SEQUENCE_NUMBER,
};
use serde_json::{Value as Json, json};

use super::avro::{self, AvroContainer, AvroEncoder, optional, record, required};
use super::manifest::{DATA, DataFileEntry, EQUALITY_DELETES, ORIGIN_FIELD, POSITION_DELETES};
use crate::error::{Error, Result};
use crate::schema::StoredValue;

/// The target size of a manifest, before compression.
const TARGET_BYTES: usize = 8 << 20;

/// Encodes the data manifests, or the delete manifests, of one partition spec.
pub struct ManifestWriter {
    spec_id: i32,
    partition_types: Vec<PrimitiveType>,
    has_row_ids: bool,
    has_origins: bool,
    has_deletes: bool,
    avro_schema: String,
    header: Vec<(&'static str, String)>,
}

impl ManifestWriter {
    /// `entries` are all those that it will be given.
    pub fn new(table: &TableMetadata, spec_id: i32, entries: &[DataFileEntry]) -> Result<Self> {
        let has_origins = entries.iter().any(|entry| entry.file.origin.is_some());
        let has_deletes = entries.iter().any(|entry| entry.file.deletes.is_some());
        let (spec, schema) = super::live_entries::spec_and_schema(table, spec_id)?;
        let mut partition_types = Vec::new();
        let mut partition_fields = Vec::new();
        for field in spec.partition_type(schema)?.fields() {
            let of =
                field.field_type.as_primitive_type().ok_or_else(|| Error::internal("a partition field is nested"))?;
            partition_fields.push(optional(
                &avro::sanitize_name(&field.name),
                field.id,
                avro::primitive(of, field.id)?,
            ));
            partition_types.push(of.clone());
        }
        let has_row_ids = table.format_version() >= FormatVersion::V3;
        let header = vec![
            ("schema", serde_json::to_string(schema)?),
            ("schema-id", schema.schema_id().to_string()),
            ("partition-spec", serde_json::to_string(spec.fields())?),
            ("partition-spec-id", spec_id.to_string()),
            ("format-version", (table.format_version() as u8).to_string()),
            ("content", if has_deletes { "deletes" } else { "data" }.into()),
        ];
        let avro_schema = entry_schema(partition_fields, has_row_ids, has_origins, has_deletes).to_string();
        Ok(Self { spec_id, partition_types, has_row_ids, has_origins, has_deletes, avro_schema, header })
    }

    /// Encodes as many of `entries` as fill one manifest. Returns their number, the file's bytes, and its entry for the
    /// manifest list.
    pub fn write(
        &self,
        entries: &[DataFileEntry],
        path: String,
        snapshot_id: i64,
    ) -> Result<(usize, Vec<u8>, ManifestFile)> {
        let mut records = AvroEncoder::default();
        let mut taken = 0;
        while taken < entries.len() && records.0.len() < TARGET_BYTES {
            self.encode(&mut records, &entries[taken])?;
            taken += 1;
        }
        let entries = &entries[..taken];
        let mut container = AvroContainer::new(&self.avro_schema, &self.header);
        container.push(taken, &records.0).map_err(Error::internal)?;
        let bytes = container.take();
        let with = |status| entries.iter().filter(move |entry| entry.status == status);
        let files = |status| Some(with(status).count() as u32);
        let rows = |status| Some(with(status).map(|entry| entry.file.rows).sum());
        let oldest =
            with(ManifestStatus::Existing).filter_map(|entry| entry.sequence_numbers).map(|(data, _)| data).min();
        let manifest_file = ManifestFile {
            manifest_path: path,
            manifest_length: bytes.len() as i64,
            partition_spec_id: self.spec_id,
            content: if self.has_deletes { ManifestContentType::Deletes } else { ManifestContentType::Data },
            sequence_number: UNASSIGNED_SEQUENCE_NUMBER,
            min_sequence_number: oldest.unwrap_or(UNASSIGNED_SEQUENCE_NUMBER),
            added_snapshot_id: snapshot_id,
            added_files_count: files(ManifestStatus::Added),
            existing_files_count: files(ManifestStatus::Existing),
            deleted_files_count: files(ManifestStatus::Deleted),
            added_rows_count: rows(ManifestStatus::Added),
            existing_rows_count: rows(ManifestStatus::Existing),
            deleted_rows_count: rows(ManifestStatus::Deleted),
            partitions: self.summaries(entries)?,
            key_metadata: None,
            first_row_id: None,
        };
        Ok((taken, bytes, manifest_file))
    }

    fn partition_value(&self, entry: &DataFileEntry, field: usize) -> Result<Option<StoredValue>> {
        let mismatch =
            || Error::internal(format!("the partition of {} does not fit the table's spec", entry.file.path));
        let stored = entry.file.partition.get(field).ok_or_else(mismatch)?;
        stored
            .as_ref()
            .map(|bytes| StoredValue::from_bytes(bytes, &self.partition_types[field]).ok_or_else(mismatch))
            .transpose()
    }

    /// Iceberg's Java library orders UUIDs as signed numbers and other readers as bytes, so no range of UUIDs suits
    /// them all. A summary without bounds would mean that every value is null, so such a manifest gets no summaries.
    fn summaries(&self, entries: &[DataFileEntry]) -> Result<Option<Vec<FieldSummary>>> {
        let fields = 0..self.partition_types.len();
        let summaries = fields.map(|field| self.summary(entries, field)).collect::<Result<Vec<_>>>()?;
        let has_uuid_range = summaries
            .iter()
            .zip(&self.partition_types)
            .any(|(summary, of)| *of == PrimitiveType::Uuid && summary.lower_bound != summary.upper_bound);
        Ok((!has_uuid_range).then_some(summaries))
    }

    fn summary(&self, entries: &[DataFileEntry], field: usize) -> Result<FieldSummary> {
        let values = entries.iter().map(|entry| self.partition_value(entry, field)).collect::<Result<Vec<_>>>()?;
        let is_nan = |value: &&StoredValue| value.partial_cmp(value).is_none();
        let ordered = || values.iter().flatten().filter(|value| !is_nan(value));
        let order = |a: &&StoredValue, b: &&StoredValue| a.total_cmp(b);
        Ok(FieldSummary {
            contains_null: values.contains(&None),
            contains_nan: Some(values.iter().flatten().any(|value| is_nan(&value))),
            lower_bound: ordered().min_by(order).map(|value| value.to_bytes().into()),
            upper_bound: ordered().max_by(order).map(|value| value.to_bytes().into()),
        })
    }

    /// Must write the fields in the order of [`entry_schema`].
    fn encode(&self, out: &mut AvroEncoder, entry: &DataFileEntry) -> Result<()> {
        let file = &entry.file;
        out.long(entry.status as i64);
        out.optional(Some(entry.snapshot_id), AvroEncoder::long);
        out.optional(entry.sequence_numbers.map(|(data, _)| data), AvroEncoder::long);
        out.optional(entry.sequence_numbers.map(|(_, file)| file), AvroEncoder::long);
        out.long(match &file.deletes {
            None => DATA,
            Some(deletes) if deletes.equality_ids.is_empty() => POSITION_DELETES,
            Some(_) => EQUALITY_DELETES,
        });
        out.bytes(file.path.as_bytes());
        out.bytes(file.format.as_bytes());
        for (field, of) in self.partition_types.iter().enumerate() {
            out.optional(self.partition_value(entry, field)?, |out, value| out.value(&value, of));
        }
        out.long(file.rows as i64);
        out.long(file.bytes as i64);
        for counts in [&file.column_sizes, &file.value_counts, &file.null_counts, &file.nan_counts] {
            out.optional(Some(counts), |out, counts| {
                out.array(counts, |out, &(id, count)| {
                    out.long(id.into());
                    out.long(count);
                })
            });
        }
        for bounds in [&file.lower_bounds, &file.upper_bounds] {
            let bound = |out: &mut AvroEncoder, (id, bytes): &(i32, Vec<u8>)| {
                out.long((*id).into());
                out.bytes(bytes);
            };
            out.optional(Some(bounds), |out, bounds| out.array(bounds, bound));
        }
        let offsets = Some(&file.split_offsets).filter(|offsets| !offsets.is_empty());
        out.optional(offsets, |out, offsets| out.array(offsets, |out, &offset| out.long(offset)));
        out.optional(file.sort_order_id, AvroEncoder::long);
        if self.has_row_ids {
            out.optional(file.first_row_id, AvroEncoder::long);
        }
        if let Some(deletes) = &file.deletes {
            let ids = Some(&deletes.equality_ids).filter(|ids| !ids.is_empty());
            out.optional(ids, |out, ids| out.array(ids, |out, &id| out.long(id.into())));
            out.optional(deletes.referenced_data_file.as_ref(), |out, path| out.bytes(path.as_bytes()));
            out.optional(deletes.vector.as_ref().map(|range| range.start as i64), AvroEncoder::long);
            out.optional(deletes.vector.as_ref().map(|range| (range.end - range.start) as i64), AvroEncoder::long);
        }
        if self.has_origins {
            out.optional(file.origin.as_ref().map(serde_json::to_vec).transpose()?, |out, json| out.bytes(&json));
        }
        Ok(())
    }
}

/// The field ids are from the section "Manifests" of the Iceberg specification.
fn entry_schema(partition_fields: Vec<Json>, has_row_ids: bool, has_origins: bool, has_deletes: bool) -> Json {
    let by_column = |name: &str, id: i32, key_id: i32, of: &str| {
        let pair = record(
            &format!("k{key_id}_v{}", key_id + 1),
            vec![required("key", key_id, "int"), required("value", key_id + 1, of)],
        );
        optional(name, id, json!({"type": "array", "items": pair, "logicalType": "map"}))
    };
    let mut file = vec![
        required("content", 134, "int"),
        required("file_path", 100, "string"),
        required("file_format", 101, "string"),
        required("partition", 102, record("r102", partition_fields)),
        required("record_count", 103, "long"),
        required("file_size_in_bytes", 104, "long"),
        by_column("column_sizes", 108, 117, "long"),
        by_column("value_counts", 109, 119, "long"),
        by_column("null_value_counts", 110, 121, "long"),
        by_column("nan_value_counts", 137, 138, "long"),
        by_column("lower_bounds", 125, 126, "bytes"),
        by_column("upper_bounds", 128, 129, "bytes"),
        optional("split_offsets", 132, json!({"type": "array", "items": "long", "element-id": 133})),
        optional("sort_order_id", 140, "int"),
    ];
    file.extend(has_row_ids.then(|| optional("first_row_id", 142, "long")));
    if has_deletes {
        file.extend([
            optional("equality_ids", 135, json!({"type": "array", "items": "int", "element-id": 136})),
            optional("referenced_data_file", 143, "string"),
            optional("content_offset", 144, "long"),
            optional("content_size_in_bytes", 145, "long"),
        ]);
    }
    // Readers skip a field whose id they do not know.
    file.extend(has_origins.then(|| optional(ORIGIN_FIELD, 2_000_000_001, "string")));
    let entry = vec![
        required("status", 0, "int"),
        optional("snapshot_id", 1, "long"),
        optional("sequence_number", 3, "long"),
        optional("file_sequence_number", 4, "long"),
        required("data_file", 2, record("r2", file)),
    ];
    record("manifest_entry", entry)
}
