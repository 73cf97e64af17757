//! Computes the partition of each row from a table's partition spec.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_null_array};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use arrow::row::RowConverter;
use iceberg::spec::{NullOrder, PartitionSpec, PrimitiveType, Schema, SortDirection, SortField, Transform};

use super::RowBatch;
use super::sort_key::SortKey;
use crate::error::{Error, ErrorKind, Result};
use crate::schema::StoredValue;

/// A partition's values, as a manifest holds them.
pub type PartitionTuple = Vec<Option<Vec<u8>>>;

/// The rows of a batch, grouped by partition.
pub struct PartitionedRows {
    /// The rows' positions in the batch, with those of a partition together and in order. `None` if no row moves.
    pub order: Option<UInt32Array>,
    /// Each partition's part of `order`.
    pub partitions: Vec<(PartitionTuple, Range<usize>)>,
}

/// Splits batches of rows by partition.
#[derive(Default)]
pub struct PartitionSplitter {
    /// Each partition field's transform and result type. The transform is `None` for a void field, which is always
    /// null.
    fields: Vec<(Option<SortKey>, PrimitiveType)>,
}

impl PartitionSplitter {
    pub fn new(schema: &Schema, spec: &PartitionSpec) -> Result<Self> {
        let mut fields = Vec::new();
        for (field, result) in spec.fields().iter().zip(spec.partition_type(schema)?.fields()) {
            let term = SortField {
                source_id: field.source_id,
                transform: field.transform,
                direction: SortDirection::Ascending,
                null_order: NullOrder::First,
            };
            let key = (field.transform != Transform::Void).then(|| SortKey::new(schema, &term)).transpose().map_err(
                |_| {
                    Error::refused(format!("hiberg cannot compute the partition field {}", field.name))
                        .hint("Use the engine that added it.")
                },
            )?;
            fields.push((key, result.field_type.as_primitive_type().cloned().unwrap_or(PrimitiveType::Int)));
        }
        Ok(Self { fields })
    }

    pub fn field_count(&self) -> usize {
        self.fields.len()
    }

    /// The position of the top-level column from which a field's values come.
    pub fn column_of(&self, field: usize) -> usize {
        self.fields[field].0.as_ref().map_or(0, SortKey::column)
    }

    fn values(&self, field: usize, batch: &RowBatch) -> Result<ArrayRef> {
        self.fields[field]
            .0
            .as_ref()
            .map_or_else(|| Ok(new_null_array(&DataType::Int32, batch[0].len())), |key| key.values(batch))
    }

    /// The runs of neighbouring rows that share a partition.
    pub fn runs(&self, batch: &RowBatch) -> Result<Vec<(Range<usize>, PartitionTuple)>> {
        let values = (0..self.field_count()).map(|field| self.values(field, batch)).collect::<Result<Vec<_>>>()?;
        let runs = if values.is_empty() {
            Vec::from_iter((!batch[0].is_empty()).then_some(0..batch[0].len()))
        } else {
            arrow::compute::partition(&values)?.ranges()
        };
        runs.into_iter().map(|run| Ok((run.clone(), self.tuple(&values, run.start)?))).collect()
    }

    fn tuple(&self, values: &[ArrayRef], row: usize) -> Result<PartitionTuple> {
        values.iter().zip(&self.fields).map(|(values, (_, of))| partition_value(values, row, of)).collect()
    }

    pub fn group(&self, batch: &RowBatch) -> Result<PartitionedRows> {
        fn by_key<K: std::hash::Hash + Eq>(keys: impl Iterator<Item = K>) -> Vec<Vec<u32>> {
            let (mut positions, mut groups) = (hashbrown::HashMap::new(), Vec::<Vec<u32>>::new());
            for (key, row) in keys.zip(0..) {
                let position = *positions.entry(key).or_insert(groups.len());
                if position == groups.len() {
                    groups.push(Vec::new());
                }
                groups[position].push(row);
            }
            groups
        }
        let values = (0..self.field_count()).map(|field| self.values(field, batch)).collect::<Result<Vec<_>>>()?;
        let groups = match &values[..] {
            [] => by_key((0..batch[0].len()).map(drop)),
            [one] if let Some(numbers) = one.as_primitive_opt::<Int32Type>() => by_key(numbers.iter()),
            [one] if let Some(numbers) = one.as_primitive_opt::<Int64Type>() => by_key(numbers.iter()),
            _ => {
                let format = RowConverter::new(
                    values.iter().map(|values| arrow::row::SortField::new(values.data_type().clone())).collect(),
                )?;
                by_key(format.convert_columns(&values)?.iter())
            }
        };
        let mut partitions = Vec::new();
        let mut end = 0;
        for rows in &groups {
            partitions.push((self.tuple(&values, rows[0] as usize)?, end..end + rows.len()));
            end += rows.len();
        }
        let order = groups.concat();
        Ok(PartitionedRows { order: (!order.is_sorted()).then(|| order.into()), partitions })
    }

    /// Returns the field's values for the batch's first two runs, which is enough to tell whether it has only one
    /// value.
    pub fn first_two_values(&self, field: usize, batch: &RowBatch) -> Result<PartitionTuple> {
        let values = self.values(field, batch)?;
        let runs = arrow::compute::partition(std::slice::from_ref(&values))?.ranges();
        runs.iter().take(2).map(|run| partition_value(&values, run.start, &self.fields[field].1)).collect()
    }
}

fn partition_value(values: &ArrayRef, row: usize, of: &PrimitiveType) -> Result<Option<Vec<u8>>> {
    let number = match values.data_type() {
        _ if values.is_null(row) => return Ok(None),
        DataType::Int32 => values.as_primitive::<Int32Type>().value(row).into(),
        DataType::Date32 => values.as_primitive::<Date32Type>().value(row).into(),
        DataType::Int64 => values.as_primitive::<Int64Type>().value(row).into(),
        DataType::Decimal128(..) => values.as_primitive::<Decimal128Type>().value(row),
        other => {
            return Ok(Some(match other {
                DataType::Boolean => StoredValue::Boolean(values.as_boolean().value(row)).to_bytes(),
                DataType::Float32 => StoredValue::Float(values.as_primitive::<Float32Type>().value(row)).to_bytes(),
                DataType::Float64 => StoredValue::Double(values.as_primitive::<Float64Type>().value(row)).to_bytes(),
                DataType::Utf8 => values.as_string::<i32>().value(row).into(),
                DataType::Binary => values.as_binary::<i32>().value(row).into(),
                DataType::BinaryView => values.as_binary_view().value(row).into(),
                DataType::FixedSizeBinary(_) => values.as_fixed_size_binary().value(row).into(),
                _ => return Err(Error::internal(format!("a partition transform gave {other}"))),
            }));
        }
    };
    let value = match *of {
        PrimitiveType::Decimal { precision, .. } => {
            (number.unsigned_abs() < 10u128.pow(precision)).then_some(StoredValue::Decimal(number))
        }
        PrimitiveType::Int | PrimitiveType::Date => number.try_into().ok().map(StoredValue::Int),
        _ => number.try_into().ok().map(StoredValue::Long),
    };
    let overflow = || {
        Error::new(ErrorKind::BadValue, format!("a partition's value does not fit {of}"))
            .hint("Partition by another transform.")
    };
    value.map(|value| Some(value.to_bytes())).ok_or_else(overflow)
}

#[cfg(test)]
mod tests {
    use iceberg::spec::{NestedField, Type};

    use super::*;
    use crate::copy::values::array_of;
    use crate::schema::SourceValue;

    fn routed(transform: Transform, of: PrimitiveType, text: &str) -> String {
        let schema = Schema::builder()
            .with_fields([NestedField::optional(1, "c", Type::Primitive(of.clone())).into()])
            .build()
            .unwrap();
        let spec =
            PartitionSpec::builder(schema.clone()).add_partition_field("c", "p", transform).unwrap().build().unwrap();
        let splitter = PartitionSplitter::new(&schema, &spec).unwrap();
        let value = SourceValue::Bytes(text.as_bytes()).cast(&of, true).unwrap();
        let runs = splitter.runs(&vec![array_of([Some(&value), None].into_iter(), &of).unwrap()]).unwrap();
        assert_eq!(runs[1], (1..2, vec![None]));
        StoredValue::from_bytes(runs[0].1[0].as_ref().unwrap(), &splitter.fields[0].1)
            .unwrap()
            .display(&splitter.fields[0].1)
    }

    /// The hashes are those of the Iceberg specification's "32-bit Hash Requirements".
    #[test]
    fn buckets_follow_the_specification() {
        use PrimitiveType::*;
        let cases = [
            (Int, "34", 2017239379),
            (Long, "34", 2017239379),
            (Decimal { precision: 9, scale: 2 }, "14.20", -500754589),
            (Decimal { precision: 30, scale: 2 }, "14.20", -500754589),
            (Date, "2017-11-16", -653330422),
            (Time, "22:31:08", -662762989),
            (Timestamp, "2017-11-16T22:31:08", -2047944441),
            (Timestamp, "2017-11-16T22:31:08.000001", -1207196810),
            (Timestamptz, "2017-11-16T14:31:08-08:00", -2047944441),
            (TimestampNs, "2017-11-16T22:31:08.000001001", -1207196810),
            (String, "iceberg", 1210000089),
            (Uuid, "f79c3e09-677c-4bbd-a479-3f349cb785e7", 1488055340),
            (Fixed(4), "\0\x01\x02\x03", -188683207),
            (Binary, "\0\x01\x02\x03", -188683207),
        ];
        for (of, text, hash) in cases {
            assert_eq!(
                routed(Transform::Bucket(i32::MAX as u32), of.clone(), text),
                (hash & i32::MAX).to_string(),
                "{of}"
            );
        }
    }

    #[test]
    fn truncation_and_time_round_down() {
        use PrimitiveType::*;
        let before_1970 = "1969-12-30 23:59:59.5";
        let cases = [
            (Transform::Truncate(10), Int, "-1", "-10"),
            (Transform::Truncate(10), Int, "-2147483648", "2147483646"),
            (Transform::Truncate(10), Long, "1", "0"),
            (Transform::Truncate(50), Decimal { precision: 9, scale: 2 }, "10.65", "10.50"),
            (Transform::Truncate(3), String, "iceberg", "ice"),
            (Transform::Truncate(3), Binary, "\x01\x02\x03\x04\x05", "010203"),
            (Transform::Year, Timestamp, before_1970, "-1"),
            (Transform::Month, Timestamptz, before_1970, "-1"),
            (Transform::Month, Date, "2024-02-29", "649"),
            (Transform::Day, Timestamp, before_1970, "1969-12-30"),
            (Transform::Hour, TimestampNs, before_1970, "-25"),
        ];
        for (transform, of, text, expected) in cases {
            assert_eq!(routed(transform, of, text), expected, "{transform}");
        }
    }
}
