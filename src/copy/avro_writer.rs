//! One Avro data file, with Iceberg's field ids, written to the store a block at a time.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use iceberg::spec::{NestedField, NestedFieldRef, PrimitiveType, SchemaRef, Type};
use serde_json::{Value as Json, json};

use super::rows::RowBatch;
use crate::copy::leaf::{LeafColumn, LeafSummary};
use crate::copy::metrics::{ColumnMetrics, measure};
use crate::error::{Error, Result};
use crate::model::DataFile;
use crate::schema::{StoredValue, children_of, columns_of};
use crate::store::{ObjectUpload, Store};
use crate::table::avro::{self, AvroContainer, AvroEncoder};

const BLOCK_BYTES: usize = 256 << 10;

/// Encodes rows as one Avro data file, uploads it, and collects its column metrics.
pub struct AvroFileWriter {
    schema: SchemaRef,
    columns: Arc<[LeafColumn]>,
    container: AvroContainer,
    pub upload: ObjectUpload,
    file: DataFile,
    metrics: Vec<ColumnMetrics>,
}

impl AvroFileWriter {
    pub fn new(
        schema: SchemaRef,
        columns: Arc<[LeafColumn]>,
        store: &Store,
        uri: String,
        expected_size: u64,
    ) -> Result<Self> {
        let avro_schema = record_schema("table", columns_of(&schema))?;
        Ok(Self {
            container: AvroContainer::new(
                &avro_schema.to_string(),
                &[("iceberg.schema", serde_json::to_string(&schema)?)],
            ),
            upload: store.upload(&uri, expected_size)?,
            file: DataFile { path: uri, format: "AVRO".into(), ..Default::default() },
            metrics: vec![ColumnMetrics::default(); columns.len()],
            schema,
            columns,
        })
    }

    pub fn bytes(&self) -> u64 {
        self.file.bytes
    }

    pub async fn append(&mut self, batches: &[RowBatch]) -> Result<()> {
        let mut block = AvroEncoder::default();
        let mut count = 0;
        for batch in batches {
            let mut leaves = self.metrics.iter_mut();
            for values in batch {
                measure(values, &mut leaves);
            }
            for row in 0..batch[0].len() {
                write_fields(&mut block, batch, row, self.schema.as_struct().fields());
                count += 1;
                if block.0.len() >= BLOCK_BYTES {
                    self.container
                        .push(std::mem::take(&mut count), &std::mem::take(&mut block.0))
                        .map_err(Error::internal)?;
                }
            }
            self.file.rows += batch[0].len() as u64;
        }
        self.container.push(count, &block.0).map_err(Error::internal)?;
        let bytes = self.container.take();
        self.file.bytes += bytes.len() as u64;
        self.upload.write(bytes.into()).await.map_err(Error::on_destination)
    }

    pub fn finish(&mut self) -> DataFile {
        let mut file = std::mem::take(&mut self.file);
        for (column, metrics) in self.columns.iter().zip(&self.metrics) {
            let summary = LeafSummary::measured(metrics, file.rows, None);
            column.describe(&mut file, summary);
        }
        file
    }
}

fn record_schema(name: &str, fields: Vec<&NestedField>) -> Result<Json> {
    let member = |field: &NestedField| {
        let member = if field.required { avro::required } else { avro::optional };
        let mut member = member(&avro::sanitize_name(&field.name), field.id, type_of(field)?);
        member["iceberg-field-name"] = field.name.clone().into();
        Ok(member)
    };
    Ok(avro::record(name, fields.into_iter().map(member).collect::<Result<_>>()?))
}

/// Returns the field's Avro type. A map is written as an array of pairs, because that form allows keys of any type.
fn type_of(field: &NestedField) -> Result<Json> {
    Ok(match &*field.field_type {
        Type::Primitive(of) => avro::primitive(of, field.id)?,
        Type::Struct(_) => record_schema(&format!("r{}", field.id), children_of(field))?,
        Type::List(list) => {
            let element = &list.element_field;
            let of = type_of(&list.element_field)?;
            json!({"type": "array", "items": if element.required { of } else { json!(["null", of]) }, "element-id": element.id})
        }
        Type::Map(map) => {
            let pair = record_schema(&format!("k{}_v{}", map.key_field.id, map.value_field.id), children_of(field))?;
            json!({"type": "array", "items": pair, "logicalType": "map"})
        }
        Type::Variant(_) => return Err(Error::internal("a variant cannot be written")),
    })
}

fn write_fields(out: &mut AvroEncoder, columns: &[ArrayRef], row: usize, fields: &[NestedFieldRef]) {
    for (values, field) in columns.iter().zip(fields) {
        write_value(out, values, row, field);
    }
}

fn write_value(out: &mut AvroEncoder, values: &ArrayRef, row: usize, field: &NestedField) {
    if !field.required {
        out.long(values.is_valid(row).into());
        if values.is_null(row) {
            return;
        }
    }
    let elements = || {
        let list = values.as_list::<i32>();
        (
            list.values(),
            (list.value_offsets()[row] as usize..list.value_offsets()[row + 1] as usize).collect::<Vec<_>>(),
        )
    };
    match &*field.field_type {
        Type::Struct(fields) => write_fields(out, values.as_struct().columns(), row, fields.fields()),
        Type::List(list) => {
            let (values, rows) = elements();
            out.array(&rows, |out, &row| write_value(out, values, row, &list.element_field));
        }
        Type::Map(map) => {
            let (pairs, rows) = elements();
            let fields = [map.key_field.clone(), map.value_field.clone()];
            out.array(&rows, |out, &row| write_fields(out, pairs.as_struct().columns(), row, &fields));
        }
        Type::Primitive(PrimitiveType::String | PrimitiveType::Binary) => out.bytes(values.as_binary_view().value(row)),
        Type::Primitive(of) => out.value(&leaf_value(values, row, matches!(of, PrimitiveType::Decimal { .. })), of),
        Type::Variant(_) => {}
    }
}

fn leaf_value(values: &ArrayRef, row: usize, is_decimal: bool) -> StoredValue {
    match values.data_type() {
        DataType::Boolean => StoredValue::Boolean(values.as_boolean().value(row)),
        DataType::Int32 if is_decimal => StoredValue::Decimal(values.as_primitive::<Int32Type>().value(row).into()),
        DataType::Int64 if is_decimal => StoredValue::Decimal(values.as_primitive::<Int64Type>().value(row).into()),
        DataType::Int32 => StoredValue::Int(values.as_primitive::<Int32Type>().value(row)),
        DataType::Int64 => StoredValue::Long(values.as_primitive::<Int64Type>().value(row)),
        DataType::Float32 => StoredValue::Float(values.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => StoredValue::Double(values.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal128(..) => StoredValue::Decimal(values.as_primitive::<Decimal128Type>().value(row)),
        _ => StoredValue::Bytes(values.as_fixed_size_binary().value(row).into()),
    }
}
