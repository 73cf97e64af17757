//! The table of conversions. The first rule that applies decides, and docs/types.md is generated from it.

use iceberg::spec::PrimitiveType as To;

use super::{Leaf, TimeUnit};
use crate::model::Class;

pub struct Rule {
    pub class: Class,
    pub from: &'static str,
    pub to: &'static str,
    /// What it means for the data.
    pub effect: &'static str,
    applies: fn(&Leaf, &To) -> bool,
}

const fn rule(
    class: Class,
    from: &'static str,
    to: &'static str,
    effect: &'static str,
    applies: fn(&Leaf, &To) -> bool,
) -> Rule {
    Rule { class, from, to, effect, applies }
}

const KEPT: &str = "every value is kept";

pub const RULES: &[Rule] = &[
    rule(
        Class::Unsupported,
        "uniontype, void, interval, decimal over 38 digits",
        "any type",
        "Iceberg has no such type",
        |from, _| matches!(from, Leaf::Unsupported(_)),
    ),
    rule(Class::Lossless, "any type", "the same type", KEPT, is_same),
    rule(Class::Lossless, "a column of nothing but nulls", "any type", KEPT, |from, _| *from == Leaf::Null),
    rule(
        Class::Lossless,
        "text stored without its annotation",
        "string",
        "invalid UTF-8 is an incompatible value",
        |from, to| matches!((from, to), (Leaf::Bytes, To::String)),
    ),
    rule(Class::Widened, "a signed or unsigned integer", "int or long that holds its range", KEPT, |from, to| {
        matches!((magnitude_bits(from), to), (Some(..=31), To::Int) | (Some(..=63), To::Long))
    }),
    rule(Class::Widened, "an unsigned integer", "a decimal that holds its range", KEPT, |from, to| {
        matches!(from, Leaf::Int { signed: false, .. }) && holds_integer(from, to)
    }),
    rule(Class::Widened, "float16, float", "a wider floating-point type", KEPT, |from, to| {
        matches!((from, to), (Leaf::Half, To::Float) | (Leaf::Half | Leaf::Float, To::Double))
    }),
    rule(Class::Widened, "decimal", "a decimal with room for all digits on both sides", KEPT, |from, to| {
        match (from, to) {
            (Leaf::Decimal { precision, scale }, To::Decimal { precision: wider, scale: finer }) => {
                finer >= scale && wider.saturating_sub(*finer) >= precision - scale
            }
            _ => false,
        }
    }),
    rule(Class::Widened, "varchar(n)", "string", KEPT, |from, to| matches!((from, to), (Leaf::Varchar(_), To::String))),
    rule(Class::Widened, "time or timestamp", "the same in a finer unit", KEPT, |from, to| match (from, instant(to)) {
        (Leaf::Timestamp { unit, zoned }, Some((finer, same))) => *unit < finer && *zoned == same,
        _ => matches!((from, to), (Leaf::Time(TimeUnit::Millis), To::Time)),
    }),
    rule(Class::Converted, "char(n)", "string", "the padding is dropped", |from, to| {
        matches!((from, to), (Leaf::Char(_), To::String))
    }),
    rule(
        Class::Converted,
        "INT96",
        "timestamp, timestamptz",
        "values are taken as UTC and rounded down to microseconds",
        |from, to| *from == Leaf::Int96 && instant(to).is_some(),
    ),
    rule(
        Class::Converted,
        "timestamp without a zone",
        "timestamptz",
        "values are taken as UTC, and rounded down if the unit is finer",
        |from, to| matches!((from, instant(to)), (Leaf::Timestamp { zoned: false, .. }, Some((_, true)))),
    ),
    rule(
        Class::Converted,
        "timestamp with a zone",
        "timestamp",
        "values become the time in UTC, rounded down if the unit is finer",
        |from, to| matches!((from, instant(to)), (Leaf::Timestamp { zoned: true, .. }, Some((_, false)))),
    ),
    rule(Class::Converted, "nanoseconds", "microseconds", "values are rounded down", |from, to| {
        matches!((from, to), (Leaf::Time(_), To::Time))
            || matches!(from, Leaf::Timestamp { .. }) && instant(to).is_some()
    }),
    rule(Class::Converted, "an integer", "a float, double or decimal that holds its range", KEPT, |from, to| {
        matches!((magnitude_bits(from), to), (Some(..=24), To::Float) | (Some(..=53), To::Double))
            || holds_integer(from, to)
    }),
    rule(Class::Converted, "decimal(p,0)", "int or long that holds its range", KEPT, |from, to| {
        matches!(
            (from, to),
            (Leaf::Decimal { precision: ..=9, scale: 0 }, To::Int)
                | (Leaf::Decimal { precision: ..=18, scale: 0 }, To::Long)
        )
    }),
    rule(
        Class::Converted,
        "a number, boolean, date or uuid",
        "string",
        "values are written as Hive prints them",
        |from, to| *to == To::String && (is_number(from) || matches!(from, Leaf::Boolean | Leaf::Date | Leaf::Uuid)),
    ),
    rule(Class::Converted, "string, fixed bytes, uuid", "binary", "the bytes are kept", |from, to| {
        *to == To::Binary && (is_text(from) || matches!(from, Leaf::Fixed(_) | Leaf::Uuid))
    }),
    rule(
        Class::Incompatible,
        "anything else: narrowing, text parsing, timestamp to date",
        "another scalar type",
        "not every value would survive",
        |_, _| true,
    ),
];

pub fn rule_for(from: &Leaf, to: &To) -> &'static Rule {
    RULES.iter().find(|rule| (rule.applies)(from, to)).unwrap_or(&RULES[0])
}

/// Whether `--checked-casts` has a way to try an incompatible pair value by value.
pub fn can_try(from: &Leaf, to: &To) -> bool {
    let to_number = matches!(to, To::Boolean | To::Int | To::Long | To::Float | To::Double | To::Decimal { .. });
    match from {
        Leaf::Fixed(_) => *to == To::String,
        Leaf::Date => instant(to).is_some(),
        Leaf::Timestamp { .. } | Leaf::Int96 | Leaf::HiveTimestamp => matches!(to, To::Date | To::String),
        _ => is_text(from) || *from == Leaf::Bytes || to_number && (is_number(from) || *from == Leaf::Boolean),
    }
}

/// The unit of a timestamp type, and whether it has a zone.
pub fn instant(of: &To) -> Option<(TimeUnit, bool)> {
    match of {
        To::Timestamp => Some((TimeUnit::Micros, false)),
        To::Timestamptz => Some((TimeUnit::Micros, true)),
        To::TimestampNs => Some((TimeUnit::Nanos, false)),
        To::TimestamptzNs => Some((TimeUnit::Nanos, true)),
        _ => None,
    }
}

/// Whether the values mean the same in both types, so that their stored form can be carried over.
pub fn is_same(from: &Leaf, to: &To) -> bool {
    match (from, to) {
        (Leaf::Decimal { precision, scale }, To::Decimal { precision: p, scale: s }) => (precision, scale) == (p, s),
        (Leaf::Timestamp { unit, zoned }, _) => instant(to) == Some((*unit, *zoned)),
        (Leaf::HiveTimestamp, _) => instant(to).is_some(),
        (Leaf::Fixed(length), To::Fixed(same)) => u64::from(*length) == *same,
        _ => matches!(
            (from, to),
            (Leaf::Boolean, To::Boolean)
                | (Leaf::Int { bits: 32, signed: true }, To::Int)
                | (Leaf::Int { bits: 64, signed: true }, To::Long)
                | (Leaf::Float, To::Float)
                | (Leaf::Double, To::Double)
                | (Leaf::Date, To::Date)
                | (Leaf::Time(TimeUnit::Micros), To::Time)
                | (Leaf::Text, To::String)
                | (Leaf::Bytes, To::Binary)
                | (Leaf::Uuid | Leaf::Fixed(16), To::Uuid)
                | (Leaf::Uuid, To::Fixed(16))
        ),
    }
}

/// The type changes that Iceberg allows without rewriting a file.
pub fn is_promotion(from: &To, to: &To) -> bool {
    match (from, to) {
        (To::Decimal { precision, scale }, To::Decimal { precision: wider, scale: same }) => {
            wider > precision && scale == same
        }
        _ => matches!((from, to), (To::Int, To::Long) | (To::Float, To::Double)),
    }
}

fn magnitude_bits(of: &Leaf) -> Option<u32> {
    match of {
        Leaf::Int { bits, signed } => Some(u32::from(*bits) - u32::from(*signed)),
        _ => None,
    }
}

fn holds_integer(from: &Leaf, to: &To) -> bool {
    match (magnitude_bits(from), to) {
        (Some(bits), To::Decimal { precision, scale }) => (1u128 << bits).ilog10() < precision.saturating_sub(*scale),
        _ => false,
    }
}

fn is_number(leaf: &Leaf) -> bool {
    matches!(leaf, Leaf::Int { .. } | Leaf::Half | Leaf::Float | Leaf::Double | Leaf::Decimal { .. })
}

fn is_text(leaf: &Leaf) -> bool {
    matches!(leaf, Leaf::Text | Leaf::Char(_) | Leaf::Varchar(_))
}
