//! Follows a recipe's steps: from the arrays that a file stores to those of the destination.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{max, min, nullif};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use iceberg::spec::{NestedField, PrimitiveType as To, Schema};

use super::Losses;
use super::layout::memory_type;
use crate::error::{Error, Kind, Result};
use crate::footer::corrupt;
use crate::schema::{Leaf, Scalar, Step, TimeUnit, Value, calendar, children_of, rules, type_name};

pub struct Converter<'a> {
    schema: &'a Schema,
    set_null: bool,
    pub losses: Losses,
    /// Whether any value has been stored in another form than the file has it in.
    pub changed: bool,
}

impl<'a> Converter<'a> {
    pub fn new(schema: &'a Schema, set_null: bool) -> Self {
        Self { schema, set_null, losses: Losses::default(), changed: false }
    }

    fn path(&self, field: &'a NestedField) -> &'a str {
        self.schema.name_by_field_id(field.id).unwrap_or(&field.name)
    }

    fn set_to_null(&mut self, field: &'a NestedField, values: usize) {
        self.losses.values_set_null += values as u64;
        self.losses.columns.insert(self.path(field).into());
    }

    /// `absent` marks the rows in which an enclosing struct is null.
    pub fn convert(
        &mut self,
        step: &Step,
        stored: &ArrayRef,
        absent: Option<&NullBuffer>,
        to: &'a NestedField,
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        let nulls = NullBuffer::union(absent, stored.nulls());
        let present = stored.len() - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let children = children_of(to);
        let converted: ArrayRef = match (step, data_type, to.field_type.as_primitive_type()) {
            (Step::AllNull, ..) if present > 0 => {
                return Err(corrupt(format!("column {} has values, and its statistics count none", self.path(to))));
            }
            (Step::AllNull | Step::SetNull, ..) => {
                if present > 0 {
                    self.set_to_null(to, present);
                }
                new_null_array(data_type, stored.len())
            }
            (Step::Leaf { .. }, _, Some(primitive)) => match absent {
                // Under a null struct, a required leaf holds a filler that is not marked as null.
                Some(absent) => {
                    self.leaf(step, &nullif(stored, &BooleanArray::new(!absent.inner(), None))?, to, primitive)?
                }
                None => self.leaf(step, stored, to, primitive)?,
            },
            (Step::Struct(steps), DataType::Struct(fields), _) => {
                let mut child = |step: &Option<(usize, Step)>,
                                 field: &arrow::datatypes::FieldRef,
                                 to: &'a NestedField| {
                    match step {
                        Some((position, step)) => self.convert(
                            step,
                            stored.as_struct().column(*position),
                            nulls.as_ref(),
                            to,
                            field.data_type(),
                        ),
                        None => Ok(new_null_array(field.data_type(), stored.len())),
                    }
                };
                let columns = steps
                    .iter()
                    .zip(fields)
                    .zip(children)
                    .map(|((step, field), to)| child(step, field, to))
                    .collect::<Result<_>>()?;
                Arc::new(StructArray::try_new(fields.clone(), columns, nulls)?)
            }
            (Step::List(step), DataType::List(element), _) => {
                let (offsets, elements) = elements_of(stored.as_list());
                let values = self.convert(step, &elements, None, children[0], element.data_type())?;
                Arc::new(ListArray::try_new(element.clone(), offsets, values, nulls)?)
            }
            (Step::Map(key, value), DataType::List(entry), _) => {
                let ((offsets, pairs), DataType::Struct(fields)) = (elements_of(stored.as_list()), entry.data_type())
                else {
                    return Err(misfit());
                };
                let mut part = |at: usize, step| {
                    self.convert(step, pairs.as_struct().column(at), None, children[at], fields[at].data_type())
                };
                let entries = StructArray::try_new(fields.clone(), vec![part(0, key)?, part(1, value)?], None)?;
                Arc::new(ListArray::try_new(entry.clone(), offsets, Arc::new(entries), nulls)?)
            }
            _ => return Err(misfit()),
        };
        if to.required && converted.null_count() > absent.map_or(0, NullBuffer::null_count) {
            return Err(Error::new(Kind::BadValue, format!("{} is required, and holds a null", self.path(to)))
                .hint("Correct the object, or start again with a schema in which the column is optional."));
        }
        Ok(converted)
    }

    fn leaf(&mut self, step: &Step, stored: &ArrayRef, field: &'a NestedField, to: &To) -> Result<ArrayRef> {
        let &Step::Leaf { ref from, trim, julian, checked } = step else { return Err(misfit()) };
        let to_micros = *from == Leaf::Int96 && matches!(to, To::Timestamp | To::Timestamptz);
        let micros = to_micros.then(|| int96_as_micros(stored.as_fixed_size_binary())).flatten();
        let stored = micros.as_ref().unwrap_or(stored);
        let rebase = julian && has_julian_days(stored, from);
        if let Some((converted, changed)) = (!trim && !rebase).then(|| whole_array(stored, from, to)).flatten() {
            self.changed |= changed;
            return Ok(converted);
        }
        self.changed = true;
        let mut values = Vec::with_capacity(stored.len());
        for row in 0..stored.len() {
            if stored.is_null(row) {
                values.push(None);
                continue;
            }
            let scalar = scalar_at(stored, row, from).map(|scalar| match scalar {
                Scalar::Bytes(text) if trim => {
                    Scalar::Bytes(&text[..text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)])
                }
                Scalar::Date(days) if rebase => Scalar::Date(calendar::rebase_days(days)),
                Scalar::Instant(nanos) if rebase => Scalar::Instant(calendar::rebase_nanos(nanos)),
                other => other,
            });
            let value = scalar.and_then(|scalar| scalar.cast(to, checked));
            if value.is_none() && (!self.set_null || field.required) {
                // The value itself stays out of the message, which ends up in logs and reports.
                let cause = if *to == To::String {
                    "is not valid UTF-8".into()
                } else {
                    format!("does not fit {}", type_name(&field.field_type))
                };
                return Err(Error::new(Kind::BadValue, format!("a value of {} ({from}) {cause}", self.path(field)))
                    .hint("Correct the object, or start again with another type for the column or with --incompatible-values setNull."));
            } else if value.is_none() {
                self.set_to_null(field, 1);
            }
            values.push(value);
        }
        array_of(values.iter().map(Option::as_ref), to)
    }
}

/// Only the elements of these rows, where the list is a slice of a longer one.
fn elements_of(list: &ListArray) -> (OffsetBuffer<i32>, ArrayRef) {
    let (first, end) = (list.offsets()[0] as usize, list.offsets()[list.len()] as usize);
    let offsets =
        if first == 0 { list.offsets().clone() } else { OffsetBuffer::from_lengths(list.offsets().lengths()) };
    (offsets, list.values().slice(first, end - first))
}

fn misfit() -> Error {
    Error::internal("a recipe does not fit its column")
}

/// Nanoseconds since 1970, from those of the day and the Julian day.
fn int96_as_nanos(bytes: &[u8]) -> Option<i128> {
    const NANOS_PER_DAY: i128 = 86_400_000_000_000;
    let (nanos, day) = bytes.split_first_chunk()?;
    let julian =
        i128::from(i32::from_le_bytes(day.try_into().ok()?)) * NANOS_PER_DAY + i128::from(i64::from_le_bytes(*nanos));
    let nanos = julian - 2_440_588 * NANOS_PER_DAY;
    // Spark counts microseconds from Julian day 0 in 64 bits, so its very last years wrap round to the very first.
    let least = i128::from(i64::MIN) * 1000;
    Some(if nanos < least && julian >= least { nanos - 2 * least } else { nanos })
}

/// `None` if a value overflows.
fn int96_as_micros(stored: &FixedSizeBinaryArray) -> Option<ArrayRef> {
    let micros = |row| match stored.is_valid(row) {
        true => i64::try_from(int96_as_nanos(stored.value(row))?.div_euclid(1000)).ok(),
        false => Some(0),
    };
    let micros = (0..stored.len()).map(micros).collect::<Option<Vec<_>>>()?;
    Some(Arc::new(Int64Array::new(micros.into(), stored.nulls().cloned())))
}

fn has_julian_days(stored: &ArrayRef, from: &Leaf) -> bool {
    let earliest = match stored.as_primitive_opt::<Int32Type>() {
        Some(days) => min(days).map(i64::from),
        None => stored
            .as_primitive_opt::<Int64Type>()
            .and_then(min)
            .map(|ticks| ticks.div_euclid(86_400_000_000_000 / unit_of(from).nanos())),
    };
    earliest.is_none_or(|day| day < calendar::FIRST_GREGORIAN_DAY)
}

fn unit_of(from: &Leaf) -> TimeUnit {
    match from {
        Leaf::Timestamp { unit, .. } | Leaf::Time(unit) => *unit,
        _ => TimeUnit::Micros,
    }
}

/// The common conversions, a whole array at a time, and whether the stored form changed.
/// `None` leaves the array to be converted value by value, which also finds any bad one.
fn whole_array(stored: &ArrayRef, from: &Leaf, to: &To) -> Option<(ArrayRef, bool)> {
    let same = || Some((stored.clone(), false));
    let other = |array: ArrayRef| Some((array, true));
    let (ints, longs) = (stored.as_primitive_opt::<Int32Type>(), stored.as_primitive_opt::<Int64Type>());
    match (from, to) {
        (Leaf::Text | Leaf::Bytes, To::String) => is_utf8(stored.as_binary_view()).then(same)?,
        (Leaf::Text | Leaf::Bytes, To::Binary) | (Leaf::Int { bits: ..=16, .. }, To::Int) => same(),
        (Leaf::Int { bits: ..=32, signed: true }, To::Long) => other(Arc::new(ints?.unary::<_, Int64Type>(i64::from))),
        (Leaf::Float, To::Double) => {
            other(Arc::new(stored.as_primitive::<Float32Type>().unary::<_, Float64Type>(f64::from)))
        }
        (Leaf::Decimal { scale, .. }, To::Decimal { precision, scale: kept }) if scale == kept => {
            decimals(stored, *precision, to)
        }
        (Leaf::Timestamp { .. } | Leaf::Int96, _) => match (unit_of(from).nanos(), rules::instant(to)?.0.nanos()) {
            (from, to) if from == to => longs.and(same()),
            (from, to) if from < to => {
                other(Arc::new(longs?.unary::<_, Int64Type>(|ticks| ticks.div_euclid(to / from))))
            }
            (from, to) => other(Arc::new(
                longs?.try_unary::<_, Int64Type, ()>(|ticks| ticks.checked_mul(from / to).ok_or(())).ok()?,
            )),
        },
        _ => rules::is_same(from, to).then(same)?,
    }
}

/// A writer can store more digits than its type declares, so the range is checked.
fn decimals(stored: &ArrayRef, precision: u32, to: &To) -> Option<(ArrayRef, bool)> {
    let fits = |extremes: [Option<i128>; 2]| {
        extremes.into_iter().flatten().all(|digits| digits.unsigned_abs() < 10u128.pow(precision))
    };
    let wide: Decimal128Array = match (stored.data_type(), memory_type(to)) {
        (DataType::Int32, DataType::Int32) => {
            let digits = stored.as_primitive::<Int32Type>();
            return fits([min(digits), max(digits)].map(|digits| digits.map(i128::from)))
                .then(|| (stored.clone(), false));
        }
        (DataType::Int64, DataType::Int64) => {
            let digits = stored.as_primitive::<Int64Type>();
            return fits([min(digits), max(digits)].map(|digits| digits.map(i128::from)))
                .then(|| (stored.clone(), false));
        }
        (DataType::Int32, _) => stored.as_primitive::<Int32Type>().unary(i128::from),
        (DataType::Int64, _) => stored.as_primitive::<Int64Type>().unary(i128::from),
        (DataType::FixedSizeBinary(..=16), _) => {
            Decimal128Array::from_unary(stored.as_fixed_size_binary(), |bytes| Value::unscaled(bytes).unwrap_or(0))
        }
        _ => return None,
    };
    let narrowed: ArrayRef = match memory_type(to) {
        _ if !fits([min(&wide), max(&wide)]) => return None,
        DataType::Int32 => Arc::new(wide.unary::<_, Int32Type>(|digits| digits as i32)),
        DataType::Int64 => Arc::new(wide.unary::<_, Int64Type>(|digits| digits as i64)),
        data_type => Arc::new(wide.with_data_type(data_type)),
    };
    // The digits are the same. Whether they are stored in the same width is the layout's to say.
    Some((narrowed, false))
}

fn is_utf8(texts: &BinaryViewArray) -> bool {
    const HIGH_BITS_OF_INLINE_TEXT: u128 = 0x8080_8080_8080_8080_8080_8080 << 32;
    const MOST_BYTES_PER_TEXT: usize = 256;
    let inline = texts.views().iter().fold(0, |bits, &view| bits | if view as u32 <= 12 { view } else { 0 });
    // Whole pages are checked far faster than their values are, unless this batch is a small part of them.
    let pages = texts.data_buffers();
    let worth_it = pages.iter().map(|page| page.len()).sum::<usize>() <= texts.len() * MOST_BYTES_PER_TEXT;
    inline & HIGH_BITS_OF_INLINE_TEXT == 0 && worth_it && pages.iter().all(|page| page.is_ascii())
        || texts.iter().flatten().all(|text| text.is_ascii() || str::from_utf8(text).is_ok())
}

/// `None` if the stored value is no value of its type.
fn scalar_at<'a>(stored: &'a ArrayRef, row: usize, from: &Leaf) -> Option<Scalar<'a>> {
    let number = |number: i128| match from {
        Leaf::Decimal { scale, .. } => Scalar::Exact(number, *scale),
        Leaf::Date => Scalar::Date(number as i64),
        Leaf::Time(unit) => Scalar::Time(number * i128::from(unit.nanos())),
        Leaf::Timestamp { .. } | Leaf::Int96 => Scalar::Instant(number * i128::from(unit_of(from).nanos())),
        _ => Scalar::Exact(number, 0),
    };
    let unsigned = matches!(from, Leaf::Int { signed: false, .. });
    let bytes = match stored.data_type() {
        DataType::Boolean => return Some(Scalar::Boolean(stored.as_boolean().value(row))),
        DataType::Float32 => return Some(Scalar::Float(stored.as_primitive::<Float32Type>().value(row))),
        DataType::Float64 => return Some(Scalar::Double(stored.as_primitive::<Float64Type>().value(row))),
        DataType::Int32 => {
            let bits = stored.as_primitive::<Int32Type>().value(row);
            return Some(number(if unsigned { (bits as u32).into() } else { bits.into() }));
        }
        DataType::Int64 => {
            let bits = stored.as_primitive::<Int64Type>().value(row);
            return Some(number(if unsigned { (bits as u64).into() } else { bits.into() }));
        }
        DataType::BinaryView => stored.as_binary_view().value(row),
        _ => stored.as_fixed_size_binary_opt()?.value(row),
    };
    Some(match from {
        Leaf::Decimal { .. } => number(Value::unscaled(bytes)?),
        Leaf::Int96 => Scalar::Instant(int96_as_nanos(bytes)?),
        Leaf::Half => Scalar::Float(half::f16::from_le_bytes(bytes.try_into().ok()?).to_f32()),
        Leaf::Uuid => Scalar::Uuid(bytes),
        _ => Scalar::Bytes(bytes),
    })
}

/// `values` are of type `of`.
pub fn array_of<'a>(values: impl Iterator<Item = Option<&'a Value>>, of: &To) -> Result<ArrayRef> {
    let number = |value: Option<&Value>| match *value? {
        Value::Boolean(value) => Some(value.into()),
        Value::Int(value) => Some(value.into()),
        Value::Long(value) => Some(value.into()),
        Value::Float(value) => Some(value.to_bits().into()),
        Value::Double(value) => Some(value.to_bits().into()),
        Value::Decimal(value) => Some(value),
        Value::Bytes(_) => None,
    };
    let bytes = |value: Option<&'a Value>| match value? {
        Value::Bytes(bytes) => Some(bytes),
        _ => None,
    };
    Ok(match memory_type(of) {
        DataType::Boolean => Arc::new(values.map(|value| Some(number(value)? != 0)).collect::<BooleanArray>()),
        DataType::Int32 => Arc::new(values.map(|value| Some(number(value)? as i32)).collect::<Int32Array>()),
        DataType::Int64 => Arc::new(values.map(|value| Some(number(value)? as i64)).collect::<Int64Array>()),
        DataType::Float32 => {
            Arc::new(values.map(|value| Some(f32::from_bits(number(value)? as u32))).collect::<Float32Array>())
        }
        DataType::Float64 => {
            Arc::new(values.map(|value| Some(f64::from_bits(number(value)? as u64))).collect::<Float64Array>())
        }
        DataType::BinaryView => Arc::new(values.map(bytes).collect::<BinaryViewArray>()),
        DataType::FixedSizeBinary(length) => {
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values.map(bytes), length)?)
        }
        decimal => Arc::new(values.map(number).collect::<PrimitiveArray<Decimal128Type>>().with_data_type(decimal)),
    })
}
