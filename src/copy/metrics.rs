//! Exact counts and bounds, measured on the decoded values. A copy never uses a source file's statistics for them.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::compute::{max, max_boolean, max_fixed_size_binary, min, min_boolean, min_fixed_size_binary};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use iceberg::spec::PrimitiveType;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::statistics::{Statistics, ValueStatistics};

use crate::format::parquet::layout::physical;
use crate::schema::{PhysicalType, StoredValue};

/// The maximum length of a bound in a manifest, in characters or bytes, regardless of the table's metrics mode.
const MAX_MANIFEST_BOUND: usize = 1024;
/// The maximum length of a bound in a Parquet footer, in characters or bytes.
const MAX_FOOTER_BOUND: usize = 64;
/// Enough bytes for one character more than the longest bound. A value truncated to this length therefore yields the
/// same bounds as the full value, and never equals one of them. Truncation also preserves the order of values.
const KEPT_BYTES: usize = 4 * (MAX_MANIFEST_BOUND + 1);

/// The counts and the minimum and maximum of one leaf column.
#[derive(Clone, Debug, Default)]
pub struct ColumnMetrics {
    /// The number of values that are not null.
    pub non_nulls: u64,
    pub nans: u64,
    /// The minimum and maximum other than NaN, in their in-memory types. Byte values are truncated to `KEPT_BYTES`.
    extremes: Option<(StoredValue, StoredValue)>,
}

/// Adds `values` to the metrics of its leaves, in order.
pub fn measure<'a>(values: &ArrayRef, leaves: &mut impl Iterator<Item = &'a mut ColumnMetrics>) {
    for_each_leaf(values, &mut |values| {
        if let Some(metrics) = leaves.next() {
            metrics.add(&ColumnMetrics::of_leaf(values));
        }
    });
}

pub fn for_each_leaf(values: &ArrayRef, visit: &mut impl FnMut(&ArrayRef)) {
    match values.data_type() {
        // Under a null struct the leaves are null too, and a null list is empty.
        DataType::Struct(_) => values.as_struct().columns().iter().for_each(|column| for_each_leaf(column, visit)),
        DataType::List(_) => {
            let list = values.as_list::<i32>();
            let offsets = list.value_offsets();
            for_each_leaf(
                &list.values().slice(offsets[0] as usize, (offsets[list.len()] - offsets[0]) as usize),
                visit,
            );
        }
        _ => visit(values),
    }
}

impl ColumnMetrics {
    /// Creates metrics with the given minimum and maximum, and with all counts at zero.
    pub fn with_extremes(extremes: (StoredValue, StoredValue)) -> Self {
        Self { extremes: Some(extremes), ..Default::default() }
    }

    pub fn of_leaf(values: &ArrayRef) -> Self {
        fn pair<T>(
            least: Option<T>,
            greatest: Option<T>,
            value: impl Fn(T) -> StoredValue,
        ) -> Option<(StoredValue, StoredValue)> {
            Some((value(least?), value(greatest?)))
        }
        let mut nans = 0;
        let mut floats = |values: &mut dyn Iterator<Item = f64>| {
            let numbers = values.filter(|value| {
                nans += u64::from(value.is_nan());
                !value.is_nan()
            });
            let widen = |(least, greatest): (f64, f64), (value, _)| {
                (std::cmp::min_by(least, value, f64::total_cmp), std::cmp::max_by(greatest, value, f64::total_cmp))
            };
            numbers.map(|value| (value, value)).reduce(widen).unzip()
        };
        let bytes = |bytes: &[u8]| StoredValue::Bytes(bytes[..bytes.len().min(KEPT_BYTES)].into());
        let extremes = match values.data_type() {
            DataType::Boolean => {
                pair(min_boolean(values.as_boolean()), max_boolean(values.as_boolean()), StoredValue::Boolean)
            }
            DataType::Int32 => {
                pair(min::<Int32Type>(values.as_primitive()), max::<Int32Type>(values.as_primitive()), StoredValue::Int)
            }
            DataType::Int64 => pair(
                min::<Int64Type>(values.as_primitive()),
                max::<Int64Type>(values.as_primitive()),
                StoredValue::Long,
            ),
            DataType::Decimal128(..) => pair(
                min::<Decimal128Type>(values.as_primitive()),
                max::<Decimal128Type>(values.as_primitive()),
                StoredValue::Decimal,
            ),
            DataType::Float32 => {
                let (least, greatest) =
                    floats(&mut values.as_primitive::<Float32Type>().iter().flatten().map(f64::from));
                pair(least, greatest, |value| StoredValue::Float(value as f32))
            }
            DataType::Float64 => {
                let (least, greatest) = floats(&mut values.as_primitive::<Float64Type>().iter().flatten());
                pair(least, greatest, StoredValue::Double)
            }
            DataType::BinaryView => {
                let (least, greatest) = min_max_bytes(values.as_binary_view()).unzip();
                pair(least, greatest, bytes)
            }
            _ => values
                .as_fixed_size_binary_opt()
                .and_then(|values| pair(min_fixed_size_binary(values), max_fixed_size_binary(values), bytes)),
        };
        Self { non_nulls: (values.len() - values.null_count()) as u64, nans, extremes }
    }

    pub fn add(&mut self, other: &Self) {
        self.non_nulls += other.non_nulls;
        self.nans += other.nans;
        let Some(theirs) = &other.extremes else { return };
        let ours = self.extremes.get_or_insert_with(|| theirs.clone());
        if theirs.0.total_cmp(&ours.0) == Ordering::Less {
            ours.0 = theirs.0.clone();
        }
        if theirs.1.total_cmp(&ours.1) == Ordering::Greater {
            ours.1 = theirs.1.clone();
        }
    }

    /// The lower and the upper bound for a manifest. Strings and binary values are cut to `length`.
    pub fn bounds(&self, of: &PrimitiveType, length: usize) -> [Option<Vec<u8>>; 2] {
        let bound = |value: StoredValue| match (value, of) {
            (StoredValue::Int(digits), PrimitiveType::Decimal { .. }) => StoredValue::Decimal(digits.into()).to_bytes(),
            (StoredValue::Long(digits), PrimitiveType::Decimal { .. }) => {
                StoredValue::Decimal(digits.into()).to_bytes()
            }
            (value, _) => value.to_bytes(),
        };
        // UUIDs get no bounds: Iceberg's Java library orders them as signed numbers, and other libraries as bytes.
        self.truncated_bounds(of, length.min(MAX_MANIFEST_BOUND))
            .map(|value| value.filter(|_| *of != PrimitiveType::Uuid).map(bound))
    }

    /// Statistics for a column chunk that has `levels` values, nulls included.
    pub fn statistics(&self, of: &PrimitiveType, levels: u64) -> Statistics {
        // Parquet readers assume that a NaN is within the bounds, so a chunk that contains one gets no bounds.
        let (least, greatest) = match self.truncated_bounds(of, MAX_FOOTER_BOUND) {
            [Some(least), Some(greatest)] if self.nans == 0 => (Some(least), Some(greatest)),
            _ => (None, None),
        };
        let exact = self
            .extremes
            .as_ref()
            .map_or([false; 2], |ours| [Some(&ours.0) == least.as_ref(), Some(&ours.1) == greatest.as_ref()]);
        macro_rules! typed {
            ($variant:ident, $($pattern:pat => $value:expr),+) => {{
                let typed = |value: Option<StoredValue>, zero: f32| match (value?, zero) {
                    $($pattern => Some($value),)+
                    _ => None,
                };
                let nulls = Some(levels.saturating_sub(self.non_nulls));
                let statistics = ValueStatistics::new(typed(least, -0.0), typed(greatest, 0.0), None, nulls, false);
                Statistics::$variant(statistics.with_min_is_exact(exact[0]).with_max_is_exact(exact[1]))
            }};
        }
        match physical(of) {
            PhysicalType::Boolean => typed!(Boolean, (StoredValue::Boolean(value), _) => value),
            PhysicalType::Int32 => typed!(Int32, (StoredValue::Int(value), _) => value),
            PhysicalType::Int64 | PhysicalType::Int96 => typed!(Int64, (StoredValue::Long(value), _) => value),
            // Parquet asks for -0.0 as a minimum and +0.0 as a maximum.
            PhysicalType::Float => {
                typed!(Float, (StoredValue::Float(value), zero) => if value == 0.0 { zero } else { value })
            }
            PhysicalType::Double => {
                typed!(Double, (StoredValue::Double(value), zero) => if value == 0.0 { zero.into() } else { value })
            }
            PhysicalType::Bytes => typed!(ByteArray, (StoredValue::Bytes(bytes), _) => ByteArray::from(bytes)),
            PhysicalType::Fixed(length) => typed!(
                FixedLenByteArray,
                (StoredValue::Bytes(bytes), _) => FixedLenByteArray::from(bytes),
                (StoredValue::Decimal(digits), _) => digits.to_be_bytes()[16 - length as usize..].to_vec().into()
            ),
        }
    }

    /// Truncates the bounds to `length` characters or bytes. A truncated upper bound is rounded up, or omitted if that
    /// is impossible.
    fn truncated_bounds(&self, of: &PrimitiveType, length: usize) -> [Option<StoredValue>; 2] {
        let (least, greatest) = match (&self.extremes, of) {
            (None, _) => return [None, None],
            (_, PrimitiveType::Fixed(size)) if *size > MAX_FOOTER_BOUND as u64 => return [None, None],
            (
                Some((StoredValue::Bytes(least), StoredValue::Bytes(greatest))),
                PrimitiveType::String | PrimitiveType::Binary,
            ) => (least, greatest),
            (Some((least, greatest)), _) => return [Some(least.clone()), Some(greatest.clone())],
        };
        let bounds = if *of == PrimitiveType::String {
            let chars = |bytes: &[u8]| {
                String::from_utf8_lossy(&bytes[..bytes.len().min(4 * length + 4)]).chars().collect::<Vec<_>>()
            };
            let next = |c: char| (u32::from(c) + 1..=u32::from(char::MAX)).find_map(char::from_u32);
            truncate_bounds(chars(least), chars(greatest), length, next)
                .map(|bound| Some(String::from_iter(bound?).into_bytes()))
        } else {
            truncate_bounds(least.clone(), greatest.clone(), length, |byte: u8| byte.checked_add(1))
        };
        bounds.map(|bound| bound.map(StoredValue::Bytes))
    }
}

/// Finds the minimum and maximum. A view contains its value's first four bytes, which decide nearly every comparison
/// without reading the page.
fn min_max_bytes(texts: &BinaryViewArray) -> Option<(&[u8], &[u8])> {
    let views = &texts.views()[..];
    let prefix = |view: u128| ((view >> 32) as u32).swap_bytes();
    let mut least = (0..views.len()).find(|&row| texts.is_valid(row))?;
    let mut greatest = least;
    let (mut low, mut high) = (views[least], views[least]);
    for (row, &view) in views.iter().enumerate() {
        // There is one branch, because repeated values would make a branch for each comparison unpredictable.
        let may_extend =
            (prefix(view) <= prefix(low)) & (view != low) | (prefix(view) >= prefix(high)) & (view != high);
        if may_extend && texts.is_valid(row) {
            if texts.value(row) < texts.value(least) {
                (least, low) = (row, view);
            } else if texts.value(row) > texts.value(greatest) {
                (greatest, high) = (row, view);
            }
        }
    }
    Some((texts.value(least), texts.value(greatest)))
}

fn truncate_bounds<T: Copy>(
    mut least: Vec<T>,
    mut greatest: Vec<T>,
    length: usize,
    next: impl Fn(T) -> Option<T>,
) -> [Option<Vec<T>>; 2] {
    least.truncate(length);
    if greatest.len() <= length {
        return [Some(least), Some(greatest)];
    }
    greatest.truncate(length);
    let raised = std::iter::from_fn(|| greatest.pop()).find_map(next);
    [Some(least), raised.map(|last| [greatest, vec![last]].concat())]
}

#[test]
fn a_long_value_is_not_kept_and_has_the_same_bounds() {
    let lengths =
        [MAX_FOOTER_BOUND, MAX_MANIFEST_BOUND, KEPT_BYTES / 3, KEPT_BYTES / 2, KEPT_BYTES].map(|n| n - 4..n + 4);
    let lengths = || lengths.iter().cloned().flatten();
    for (unit, length) in ["a", "é", "€", "\u{10ffff}"].into_iter().flat_map(|unit| lengths().map(move |n| (unit, n)))
    {
        let [least, greatest] = ["", "\u{10fffe}"].map(|lead| format!("{lead}{}", unit.repeat(length)).into_bytes());
        let (least, greatest) = (least.clone().min(greatest.clone()), least.max(greatest));
        let values: ArrayRef = std::sync::Arc::new(BinaryViewArray::from_iter_values([&least, &greatest]));
        let kept = ColumnMetrics::of_leaf(&values);
        let whole = ColumnMetrics {
            non_nulls: 2,
            ..ColumnMetrics::with_extremes((StoredValue::Bytes(least), StoredValue::Bytes(greatest)))
        };
        assert!(matches!(&kept.extremes, Some((_, StoredValue::Bytes(bytes))) if bytes.len() <= KEPT_BYTES));
        for of in [PrimitiveType::String, PrimitiveType::Binary] {
            assert_eq!(kept.bounds(&of, usize::MAX), whole.bounds(&of, usize::MAX));
            assert_eq!(kept.statistics(&of, 2), whole.statistics(&of, 2));
        }
    }
}

#[test]
fn the_extreme_texts_are_those_that_a_plain_search_finds() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let longest = rng.choice([2, 6, 20]).unwrap();
        let null_rate = rng.choice([0, 0, 5, 10]).unwrap();
        let text =
            |rng: &mut fastrand::Rng| (0..rng.usize(..=longest)).map(|_| [0, 0, 1, 255][rng.usize(..4)]).collect();
        let values = (0..rng.usize(1..300))
            .map(|_| (rng.u32(..10) >= null_rate).then(|| text(&mut rng)))
            .collect::<Vec<Option<Vec<u8>>>>();
        let texts = BinaryViewArray::from_iter(values.iter().map(Option::as_ref)).slice(1, values.len() - 1);
        let present = || values[1..].iter().flatten().map(Vec::as_slice);
        assert_eq!(min_max_bytes(&texts), present().min().zip(present().max()));
    }
}
