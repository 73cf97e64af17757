//! The context of a conversion. It also converts partition values, and describes columns that lost values.

use iceberg::spec::{PrimitiveType, SchemaRef};
use serde::{Deserialize, Serialize};

use super::{ColumnMapping, HiveSchema, SourceField, StoredValue, normalize_name, type_name};
use crate::error::Result;
use crate::model::{
    ConversionOptions, CopyMode, Finding, FindingEffect, FindingKind, IncompatibleValues, LostColumn, Operation,
    ParquetOptions, Settings, UnmatchedSourceFields, WriteOptions, partition_name,
};

/// Separates the name from the position in the path of a column that is unmatched when files are read by position.
const BY_POSITION: &str = " (column ";

/// The path of a field that lies past the declared columns. It matches no column's name.
pub fn path_by_position(name: &str, position: usize) -> String {
    format!("{name}{BY_POSITION}{})", position + 1)
}

/// The destination schema, the Hive schema and the options under which every object of a run is converted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConversionContext {
    pub schema: SchemaRef,
    pub declared: HiveSchema,
    #[serde(default)]
    pub conversion: ConversionOptions,
    #[serde(default)]
    pub write: WriteOptions,
    #[serde(default)]
    pub parquet: ParquetOptions,
    #[serde(default)]
    pub mode: CopyMode,
    #[serde(default)]
    pub columns: ColumnMapping,
    /// The number of amendments that the migration has had.
    #[serde(default)]
    pub revision: u32,
}

impl ConversionContext {
    pub fn new(schema: SchemaRef, declared: HiveSchema, settings: &Settings, operation: &Operation) -> Result<Self> {
        Ok(Self {
            schema,
            declared,
            conversion: ConversionOptions::new(settings, operation),
            write: WriteOptions::of(settings),
            parquet: ParquetOptions::default(),
            mode: CopyMode::new(settings, operation),
            columns: ColumnMapping::of(settings)?,
            revision: 0,
        })
    }

    /// The size, after compression, that a row group should not exceed.
    pub fn max_row_group_bytes(&self) -> u64 {
        self.write.target_file_size.min(self.parquet.row_group_bytes.unwrap_or(u64::MAX))
    }

    /// The same context with the policies that convert the most values, and refuse none.
    pub fn for_value_check(&self) -> Self {
        let conversion = ConversionOptions {
            checked_casts: true,
            incompatible_values: IncompatibleValues::SetNull,
            unmatched_source_fields: UnmatchedSourceFields::Drop,
            ..self.conversion
        };
        Self { conversion, ..self.clone() }
    }

    /// The type in which [`Self::partition_values`] gives each key's value: its column's type, or else a string.
    pub fn key_types(&self) -> Vec<PrimitiveType> {
        let type_at =
            |position: usize| self.schema.as_struct().fields()[position].field_type.as_primitive_type().cloned();
        self.key_columns().into_iter().map(|column| column.and_then(type_at).unwrap_or(PrimitiveType::String)).collect()
    }

    /// The position in the schema of the column that holds each partition key, if one does.
    pub fn key_columns(&self) -> Vec<Option<usize>> {
        let columns = self.schema.as_struct().fields();
        let position = |key: &SourceField| {
            let name = normalize_name(self.columns.name_in_table(&key.name)?);
            columns.iter().position(|column| normalize_name(&column.name) == name)
        };
        self.declared.keys.iter().map(position).collect()
    }

    /// The context for reading the table's own files, whose values have already been converted.
    pub fn for_table_files(&self) -> Self {
        // A file may have a column that an amendment has dropped since.
        let conversion =
            ConversionOptions { unmatched_source_fields: UnmatchedSourceFields::Drop, ..Default::default() };
        Self {
            schema: self.schema.clone(),
            declared: HiveSchema::default(),
            conversion,
            write: self.write,
            parquet: self.parquet.clone(),
            mode: CopyMode::default(),
            columns: ColumnMapping::default(),
            revision: self.revision,
        }
    }

    /// Describes the loss of values in the column at `path`, with the type that this schema gives the column.
    pub fn lost_column(&self, path: &str) -> LostColumn {
        let field = self.schema.field_by_name_case_insensitive(path);
        LostColumn { path: path.into(), destination_type: field.map(|field| type_name(&field.field_type)) }
    }

    /// Whether the schema has changed so that values lost earlier might be kept now.
    pub fn could_recover(&self, lost: &LostColumn) -> bool {
        let position =
            lost.path.strip_suffix(')').and_then(|path| path.rsplit_once(BY_POSITION)?.1.parse::<usize>().ok());
        let declared = position.and_then(|position| self.declared.columns.get(position.checked_sub(1)?));
        let now = self.lost_column(declared.map_or(&lost.path, |column| &column.name)).destination_type;
        now.is_some() && now != lost.destination_type
    }

    /// The value of each partition key in the source partition `name`: `None` for null.
    pub fn partition_values(&self, name: &str) -> Result<Vec<Option<StoredValue>>, Box<Finding>> {
        let value = |((key, column), text): ((&SourceField, Option<usize>), String)| {
            let Some(column) = column.map(|position| &self.schema.as_struct().fields()[position]) else {
                let parsed = StoredValue::of_partition(&text, key, &PrimitiveType::String);
                return Ok(parsed.unwrap_or_else(|| Some(StoredValue::Bytes(text.into_bytes()))));
            };
            let cause =
                match column.field_type.as_primitive_type().and_then(|to| StoredValue::of_partition(&text, key, to)) {
                    Some(None) if column.required => "is null, and the column is required".into(),
                    Some(value) => return Ok(value),
                    None => format!("`{text}` is not a {}", type_name(&column.field_type)),
                };
            let finding = Finding::new(
                FindingEffect::Blocks,
                FindingKind::PartitionValue,
                format!("the value in partition {name} {cause}"),
            );
            let remedy = "Correct the partition, leave it out with --partitions, or make the column an optional string with --schema.";
            Err(finding.column(&key.name).remedy(remedy).into())
        };
        self.declared.keys.iter().zip(self.key_columns()).zip(partition_name::values(name)).map(value).collect()
    }

    /// The partition tuple in the manifest entry of a file whose partition keys have `values`.
    pub fn partition_tuple(&self, values: &[Option<StoredValue>]) -> Vec<Option<Vec<u8>>> {
        let stored = values.iter().zip(self.key_columns()).filter(|(_, column)| column.is_some());
        stored.map(|(value, _)| value.as_ref().map(StoredValue::to_bytes)).collect()
    }
}
