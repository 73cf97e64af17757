//! Computes the values that a sort field compares, by applying its transform to its source column.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Date32Array, Decimal128Array};
use arrow::compute::{cast, max, min, take};
use arrow::datatypes::{DataType, Date32Type, Int32Type, Int64Type, TimeUnit};
use iceberg::spec::{NestedFieldRef, PrimitiveType, Schema, SortField, Transform, Type};
use iceberg::transform::create_transform_function;

use super::RowBatch;
use crate::error::{Error, Result};
use crate::schema::rules;

/// A source column and the transform to apply to it, for one sort field or partition field.
pub struct SortKey {
    /// The position of the top-level column, then of the field in each struct.
    positions: Vec<usize>,
    source_type: PrimitiveType,
    transform: Transform,
}

fn locate(fields: &[NestedFieldRef], id: i32) -> Option<(Vec<usize>, PrimitiveType)> {
    fields.iter().enumerate().find_map(|(position, field)| {
        let (below, of) = match &*field.field_type {
            Type::Primitive(of) if field.id == id => (Vec::new(), of.clone()),
            Type::Struct(fields) => locate(fields.fields(), id)?,
            _ => return None,
        };
        Some(([vec![position], below].concat(), of))
    })
}

/// The iceberg crate accepts any width, and then divides by it as a signed number, so the width is checked here.
fn is_supported(transform: Transform) -> bool {
    match transform {
        Transform::Bucket(width) | Transform::Truncate(width) => (1..=i32::MAX as u32).contains(&width),
        other => other != Transform::Unknown,
    }
}

impl SortKey {
    pub fn new(schema: &Schema, field: &SortField) -> Result<Self> {
        let found = locate(schema.as_struct().fields(), field.source_id).filter(|_| is_supported(field.transform));
        let (positions, of) = found.ok_or_else(|| {
            Error::refused("the table's sort order has a column or a transform that hiberg cannot sort by")
                .hint("Set another sort order with ALTER TABLE … WRITE ORDERED BY.")
        })?;
        Ok(Self { positions, source_type: of, transform: field.transform })
    }

    /// The position of the top-level column.
    pub fn column(&self) -> usize {
        self.positions[0]
    }

    pub fn values(&self, batch: &RowBatch) -> Result<ArrayRef> {
        let stored =
            self.positions[1..].iter().fold(&batch[self.positions[0]], |values, &at| values.as_struct().column(at));
        let ticks_per_hour =
            rules::timestamp_unit_and_zone(&self.source_type).map(|(unit, _)| 3_600_000_000_000 / unit.nanos());
        let floor =
            |ticks: i64| stored.as_primitive::<Int64Type>().unary::<_, Int64Type>(|value| value.div_euclid(ticks));
        // The iceberg crate's `day` is off by one just before 1970.
        let logical: ArrayRef = match (self.transform, &self.source_type, ticks_per_hour) {
            (Transform::Identity, ..) | (Transform::Day, _, None) => return Ok(stored.clone()),
            (Transform::Hour, _, Some(hour)) => return Ok(Arc::new(floor(hour))),
            (Transform::Day, _, Some(hour)) => return Ok(Arc::new(floor(24 * hour))),
            // Java's result wraps around for the lowest values, which a null's slot may hold too. The iceberg crate's would overflow.
            (Transform::Truncate(width), PrimitiveType::Int, _) => {
                return Ok(Arc::new(
                    stored
                        .as_primitive::<Int32Type>()
                        .unary::<_, Int32Type>(|value| value.wrapping_sub(value.rem_euclid(width as i32))),
                ));
            }
            (Transform::Truncate(width), PrimitiveType::Long, _) => {
                return Ok(Arc::new(
                    stored
                        .as_primitive::<Int64Type>()
                        .unary::<_, Int64Type>(|value| value.wrapping_sub(value.rem_euclid(width.into()))),
                ));
            }
            (Transform::Year | Transform::Month, _, Some(hour)) => {
                cast(&floor(24 * hour).unary::<_, Int32Type>(|days| days as i32), &DataType::Date32)?
            }
            (_, PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs, _) => {
                cast(stored, &DataType::Timestamp(TimeUnit::Nanosecond, None))?
            }
            (_, PrimitiveType::Date, _) => cast(stored, &DataType::Date32)?,
            (_, PrimitiveType::String, _) => cast(&cast(stored, &DataType::Binary)?, &DataType::Utf8)?,
            (_, PrimitiveType::Binary, _) => cast(stored, &DataType::Binary)?,
            (_, PrimitiveType::Decimal { precision: ..=18, .. }, _) => {
                let unscaled: Decimal128Array =
                    cast(stored, &DataType::Int64)?.as_primitive::<Int64Type>().unary(i128::from);
                Arc::new(unscaled)
            }
            _ => stored.clone(),
        };
        let function = create_transform_function(&self.transform)?;
        // A batch usually spans fewer days than it has rows, and the calendar is slow, so each day is converted once.
        if let Some(days) = logical.as_primitive_opt::<Date32Type>()
            && let Some((first, last)) = min(days).zip(max(days))
            && (last.abs_diff(first) as usize) < days.len() / 2
        {
            let by_day = function.transform(Arc::new(Date32Array::from_iter_values(first..=last)))?;
            return Ok(take(&by_day, &days.unary::<_, Int32Type>(|day| day.wrapping_sub(first)), None)?);
        }
        Ok(function.transform(logical)?)
    }
}
