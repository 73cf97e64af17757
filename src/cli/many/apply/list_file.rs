//! Reads the TOML list of `hiberg apply`. A setting's key is its flag's name, and is parsed as that flag is.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::{Args, FromArgMatches};
use serde::Deserialize;
use toml::{Spanned, Value};

use crate::cli::settings::SettingFlags;
use crate::error::{Error, Kind, Result};
use crate::model::{Settings, text};

const FORMAT_VERSION: u32 = 1;
const PATH_KEYS: [&str; 3] = ["schema", "location", "reports"];

type Section = BTreeMap<Spanned<String>, Value>;
/// By key, the arguments that it stands for.
type Flags = BTreeMap<String, Vec<String>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: Option<u32>,
    destination: Option<String>,
    #[serde(default)]
    defaults: Section,
    #[serde(default)]
    tables: Vec<Spanned<Section>>,
}

#[derive(Default)]
pub struct Entry {
    pub line: usize,
    pub source: String,
    pub destination: Option<String>,
    pub skip: Option<bool>,
    flags: Flags,
}

impl Entry {
    pub fn is_pattern(&self) -> bool {
        crate::model::Pattern::is_one(&self.source)
    }

    pub fn sets(&self, key: &str) -> bool {
        self.flags.contains_key(key)
    }
}

pub struct ListFile {
    path: PathBuf,
    pub destination: Option<String>,
    defaults: Flags,
    pub entries: Vec<Entry>,
}

fn parser() -> clap::Command {
    SettingFlags::augment_args(clap::Command::new("").no_binary_name(true).disable_help_flag(true))
}

/// Clap's cause, without its advice about the command line.
fn cause_of(error: &clap::Error) -> String {
    let text = error.render().to_string();
    let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    cause.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl ListFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = text::read_typed_file(path)?;
        let breaks = text.match_indices('\n').map(|(at, _)| at).collect::<Vec<_>>();
        let line_at = |at: usize| breaks.partition_point(|&end| end < at) + 1;
        let mut list = Self { path: path.into(), destination: None, defaults: Flags::new(), entries: Vec::new() };
        let unreadable = |cause: toml::de::Error| {
            list.wrong(cause.span().map_or(1, |span| line_at(span.start)), cause.message().trim().into())
        };
        // A newer list may have keys that this one would refuse first.
        let version =
            toml::from_str::<toml::Table>(&text).map_err(unreadable)?.get("version").and_then(Value::as_integer);
        if let Some(newer) = version.filter(|version| *version > FORMAT_VERSION.into()) {
            return Err(Error::newer_format(path.display(), newer.try_into().unwrap_or(u32::MAX), FORMAT_VERSION));
        }
        let document: Document = toml::from_str(&text).map_err(unreadable)?;
        list.destination = document.destination;
        list.defaults = list.entry(document.defaults, false, &line_at)?.flags;
        for section in document.tables {
            let line = line_at(section.span().start);
            let entry = Entry { line, ..list.entry(section.into_inner(), true, &line_at)? };
            if entry.source.is_empty() {
                return Err(list.wrong(line, "this entry has no `source`".into()));
            }
            list.entries.push(entry);
        }
        if list.entries.is_empty() {
            return Err(Error::refused(format!("{} lists no table", path.display()))
                .hint("Add a [[tables]] entry with a `source`, such as \"glue:sales.*\"."));
        }
        Ok(list)
    }

    fn entry(&self, section: Section, is_table: bool, line_at: &impl Fn(usize) -> usize) -> Result<Entry> {
        let (mut entry, mut seen) = (Entry::default(), std::collections::HashSet::new());
        for (key, value) in section {
            let (line, key) = (line_at(key.span().start), key.get_ref().trim().to_lowercase().replace('_', "-"));
            let wrong = |cause: String| self.wrong(line, cause);
            match (key.as_str(), value) {
                _ if !seen.insert(key.clone()) => return Err(wrong(format!("`{key}` is given twice"))),
                ("source" | "destination" | "skip", _) if !is_table => {
                    return Err(wrong(format!("`{key}` is no setting, and does not belong under [defaults]")));
                }
                ("source", Value::String(source)) => entry.source = source.trim().into(),
                ("destination", Value::String(name)) => entry.destination = Some(name.trim().into()),
                ("skip", Value::Boolean(skip)) => entry.skip = Some(skip),
                ("source" | "destination", _) => return Err(wrong(format!("`{key}` takes a name in quotes"))),
                ("skip", _) => return Err(wrong("`skip` takes true or false".into())),
                (_, value) => drop(entry.flags.insert(key.clone(), self.arguments(&key, value).map_err(wrong)?)),
            }
        }
        Ok(entry)
    }

    fn arguments(&self, key: &str, value: Value) -> Result<Vec<String>, String> {
        let parser = parser();
        let known = parser
            .get_arguments()
            .filter_map(clap::Arg::get_long)
            .chain(["source", "destination", "skip"])
            .collect::<Vec<_>>();
        if !known.contains(&key) {
            let nearest = known.iter().min_by_key(|known| strsim::levenshtein(known, key)).unwrap_or(&"");
            return Err(format!("there is no setting `{key}`; the nearest is `{nearest}`"));
        }
        let is_off = value == Value::Boolean(false);
        let argument = |value: Value| match value {
            Value::Boolean(_) => Ok(format!("--{key}")),
            Value::String(path) if PATH_KEYS.contains(&key) && !path.contains("://") => {
                Ok(format!("--{key}={}", self.beside(&path)))
            }
            Value::String(text) => Ok(format!("--{key}={}", text.trim())),
            Value::Integer(number) => Ok(format!("--{key}={number}")),
            other => Err(format!("`{key}` takes no {}", other.type_str())),
        };
        let values = if let Value::Array(values) = value { values } else { vec![value] };
        let arguments = values.into_iter().map(argument).collect::<Result<Vec<_>, _>>()?;
        match parser.try_get_matches_from(&arguments) {
            // What a flag requires may be set elsewhere in the list.
            Err(error) if error.kind() != clap::error::ErrorKind::MissingRequiredArgument => Err(cause_of(&error)),
            _ => Ok(if is_off { Vec::new() } else { arguments }),
        }
    }

    /// The defaults, under what each of `entries` sets in turn.
    pub fn settings(&self, entries: &[&Entry]) -> Result<Settings> {
        let mut flags = self.defaults.clone();
        for entry in entries {
            if entry.sets("codec") {
                flags.remove("codec-level");
            }
            flags.extend(entry.flags.clone());
        }
        let parsed = parser()
            .try_get_matches_from(flags.into_values().flatten())
            .and_then(|found| SettingFlags::from_arg_matches(&found));
        let settings = parsed.map_err(|error| Error::refused(cause_of(&error)))?.over(Settings::default())?;
        settings.check().map(|()| settings)
    }

    fn beside(&self, path: &str) -> String {
        self.path.parent().unwrap_or(Path::new("")).join(path).to_string_lossy().into_owned()
    }

    /// A source that is a folder on disk counts from the list's own folder.
    pub fn resolved(&self, source: &str) -> String {
        if source.contains('/') && !source.contains("://") { self.beside(source) } else { source.into() }
    }

    /// The fault is the file's, and not the command line's.
    pub fn at(&self, line: usize, error: Error) -> Error {
        let kind = if error.kind == Kind::Usage { Kind::Refused } else { error.kind };
        Error { kind, ..error.about(format!("{}, line {line}", self.path.display())) }
    }

    pub fn wrong(&self, line: usize, cause: String) -> Error {
        self.at(line, Error::refused(cause).hint("Correct that line. No table was begun."))
    }
}
