//! Athena's partition projection. A projection can name far more partitions than exist, and an injected key
//! names none, so the objects are listed and matched against the template instead of the other way round.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use chrono::{Datelike, Months, NaiveDateTime, TimeDelta, Utc};
use regex::Regex;

use super::Entry;
use super::date_pattern::DatePattern;
use super::discover::is_data;
use crate::error::{Error, Kind, Result};
use crate::schema::{Field, Leaf, folded};
use crate::store::{Scope, Store, location};

pub struct Projection {
    /// The folder that holds every projected location.
    root: String,
    location: Regex,
    /// For each of the regex's groups, the position of its key.
    groups: Vec<usize>,
    keys: Vec<Key>,
}

enum Key {
    Enum(Vec<String>),
    Integer { range: RangeInclusive<i64>, interval: i64, digits: usize },
    Date { pattern: DatePattern, range: RangeInclusive<NaiveDateTime>, interval: i64, unit: Unit, typed: bool },
    Injected,
}

#[derive(Clone, Copy)]
enum Unit {
    Months(i64),
    Seconds(i64),
}

impl Projection {
    pub fn new(entry: &Entry, keys: &[Field], table_location: &str) -> Result<Self> {
        Self::parse(entry, keys, table_location).map_err(|cause| {
            Error::new(Kind::Unsupported, format!("its partition projection cannot be followed: {cause}"))
                .hint("Correct the table's projection.* properties.")
        })
    }

    fn parse(entry: &Entry, fields: &[Field], table_location: &str) -> Result<Self, String> {
        let key =
            |field: &Field| Key::parse(entry, field).map_err(|cause| format!("projection.{}: {cause}", field.name));
        let keys = fields.iter().map(key).collect::<Result<Vec<_>, _>>()?;
        let template = match entry.parameter("storage.location.template") {
            Some(template) => location::normalize(template).map_err(|error| error.message)?,
            None => fields.iter().fold(table_location.to_owned(), |path, key| format!("{path}/{0}=${{{0}}}", key.name)),
        };
        let mut pieces = template.split("${");
        let fixed = pieces.next().unwrap_or_default();
        let root =
            location::ancestors(fixed).next().ok_or("storage.location.template has a key in its bucket's name")?;
        let (mut regex, mut groups) = (format!("^{}", regex::escape(fixed)), Vec::new());
        for piece in pieces {
            let (name, literal) =
                piece.split_once('}').ok_or("storage.location.template has a `${` that is never closed")?;
            let position = fields.iter().position(|field| folded(&field.name) == folded(name));
            let position =
                position.ok_or(format!("storage.location.template names {name}, which is no partition key"))?;
            regex += &format!("({}){}", keys[position].regex(), regex::escape(literal));
            groups.push(position);
        }
        if let Some(missing) = (0..keys.len()).find(|position| !groups.contains(position)) {
            return Err(format!("storage.location.template leaves out the key {}", fields[missing].name));
        }
        let location = Regex::new(&(regex + "/")).map_err(|_| "it has too many values")?;
        Ok(Self { root: root.into(), location, groups, keys })
    }

    pub async fn partitions(&self, store: &Store) -> Result<Vec<(Vec<String>, String)>> {
        let listing = store.list(&self.root, Scope::Everything).await?;
        let folders = listing
            .objects
            .iter()
            .filter(|object| is_data(object))
            .filter_map(|object| self.location.find(&object.uri));
        let folders = folders.map(|found| found.as_str()).collect::<BTreeSet<_>>();
        Ok(folders
            .into_iter()
            .filter_map(|folder| Some((self.values(folder)?, folder.strip_suffix('/')?.into())))
            .collect())
    }

    pub(super) fn values(&self, folder: &str) -> Option<Vec<String>> {
        let mut values = vec![None; self.keys.len()];
        for (text, &position) in self.location.captures(folder)?.iter().skip(1).zip(&self.groups) {
            let value = self.keys[position].value(text?.as_str())?;
            if *values[position].get_or_insert_with(|| value.clone()) != value {
                return None;
            }
        }
        values.into_iter().collect()
    }
}

impl Key {
    fn parse(entry: &Entry, field: &Field) -> Result<Self, String> {
        let optional = |name: &str| entry.parameter(&format!("projection.{}.{name}", field.name));
        let required = |name: &str| optional(name).ok_or(format!("`{name}` is missing"));
        let number = |text: &str| text.trim().parse::<i64>().map_err(|_| format!("`{text}` is not a whole number"));
        let range = || required("range")?.split_once(',').ok_or("`range` needs two values".to_owned());
        let interval = optional("interval").map_or(Ok(1), number)?.max(1);
        Ok(match required("type")?.to_lowercase().as_str() {
            "injected" => Self::Injected,
            "enum" => Self::Enum(required("values")?.split(',').map(|value| value.trim().to_owned()).collect()),
            "integer" => {
                let digits = optional("digits").map_or(Ok(0), number)?.clamp(0, 64) as usize;
                Self::Integer { range: number(range()?.0)?..=number(range()?.1)?, interval, digits }
            }
            "date" => {
                let pattern = DatePattern::parse(required("format")?)?;
                let unit = optional("interval.unit").unwrap_or(pattern.finest_unit);
                let unit = Unit::parse(unit).ok_or(format!("`{unit}` is not a unit of time"))?;
                let bound = |text: &str| {
                    bound(text.trim(), &pattern).ok_or(format!("`{text}` is neither in the format nor relative to NOW"))
                };
                let range = bound(range()?.0)?..=bound(range()?.1)?;
                let typed = matches!(field.leaf(), Some(Leaf::Date | Leaf::HiveTimestamp));
                Self::Date { pattern, range, interval, unit, typed }
            }
            other => return Err(format!("`{other}` is not enum, integer, date or injected")),
        })
    }

    fn regex(&self) -> String {
        match self {
            Self::Enum(values) => values.iter().map(|value| regex::escape(value)).collect::<Vec<_>>().join("|"),
            Self::Integer { digits, .. } => format!("-?[0-9]{{{},}}?", (*digits).max(1)),
            Self::Date { pattern, .. } => pattern.regex.clone(),
            Self::Injected => "[^/]+".into(),
        }
    }

    /// The partition's value, if the projection has one that is written as `text`.
    fn value(&self, text: &str) -> Option<String> {
        match self {
            Self::Enum(_) | Self::Injected => Some(text.into()),
            Self::Integer { range, interval, digits } => {
                let number = text.parse::<i64>().ok().filter(|number| range.contains(number))?;
                let on_step = number.abs_diff(*range.start()).is_multiple_of(interval.unsigned_abs());
                (on_step && format!("{number:0digits$}") == text).then(|| text.into())
            }
            Self::Date { pattern, range, interval, unit, typed } => {
                let moment = pattern.read(text).filter(|moment| range.contains(moment))?;
                // A step can be finer than the format, so that the first one to be written as `text` falls after `moment`.
                let steps = unit.between(*range.start(), moment) / interval;
                let lands = |steps: i64| {
                    unit.add(*range.start(), steps.saturating_mul(*interval))
                        .is_some_and(|at| pattern.format(at) == text)
                };
                (lands(steps) || lands(steps + 1))
                    .then(|| if *typed { moment.to_string().replace(" 00:00:00", "") } else { text.into() })
            }
        }
    }
}

/// A date in the pattern, or `NOW`, `NOW-3YEARS`, `NOW + 1 DAY`.
fn bound(text: &str, pattern: &DatePattern) -> Option<NaiveDateTime> {
    let compact = text.replace(' ', "").to_lowercase();
    let now = Utc::now().naive_utc();
    let moment = match compact.strip_prefix("now") {
        None => return pattern.read(text),
        Some("") => now,
        Some(offset) => {
            let (count, unit) = offset.split_at(offset.find(char::is_alphabetic)?);
            Unit::parse(unit)?.add(now, count.parse().ok()?)?
        }
    };
    pattern.read(&pattern.format(moment))
}

impl Unit {
    fn parse(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().trim_end_matches('s') {
            "year" => Self::Months(12),
            "month" => Self::Months(1),
            "week" => Self::Seconds(7 * 86_400),
            "day" => Self::Seconds(86_400),
            "hour" => Self::Seconds(3600),
            "minute" => Self::Seconds(60),
            "second" => Self::Seconds(1),
            _ => return None,
        })
    }

    fn add(self, moment: NaiveDateTime, count: i64) -> Option<NaiveDateTime> {
        match self {
            Self::Seconds(each) => moment.checked_add_signed(TimeDelta::try_seconds(count.checked_mul(each)?)?),
            Self::Months(each) => {
                let months = Months::new(count.checked_mul(each)?.unsigned_abs().try_into().ok()?);
                if count < 0 { moment.checked_sub_months(months) } else { moment.checked_add_months(months) }
            }
        }
    }

    fn between(self, from: NaiveDateTime, to: NaiveDateTime) -> i64 {
        let month = |moment: NaiveDateTime| i64::from(moment.year()) * 12 + i64::from(moment.month());
        match self {
            Self::Seconds(each) => (to - from).num_seconds() / each,
            Self::Months(each) => (month(to) - month(from)) / each,
        }
    }
}
