//! `config.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize};

use crate::error::{Error, Kind, Result};
use crate::model::{Limits, text};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct Config {
    pub default_catalog: String,
    /// Runs that may copy at once on this machine. The others wait in `queued`.
    pub max_runs: std::num::NonZeroUsize,
    /// The longest that finished work waits to be committed.
    #[serde(rename = "commit-interval", deserialize_with = "seconds")]
    pub commit_interval_seconds: u64,
    pub threads: Option<std::num::NonZeroU16>,
    #[serde(deserialize_with = "size")]
    pub memory: Option<u64>,
    #[serde(deserialize_with = "size")]
    pub max_bandwidth: Option<u64>,
    /// A shell command that is given a run's JSON whenever the run needs a person.
    pub notify_command: Option<String>,
    pub catalogs: BTreeMap<String, CatalogConfig>,
    /// The console's keys, by action, where they differ from `assets/keys.toml`.
    pub keys: BTreeMap<String, KeyNames>,
    /// The console's styles, by tone, where they differ from `assets/theme.toml`.
    pub theme: BTreeMap<String, String>,
    /// By catalog. They are applied to `catalogs` already, and kept so that an executor can be told.
    #[serde(skip)]
    switches: BTreeMap<String, Switch>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a key such as \"x\", or a list of keys")]
pub enum KeyNames {
    One(String),
    Many(Vec<String>),
}

impl KeyNames {
    pub fn all(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}

/// A profile and a region that were chosen in the console, in place of a catalog's own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Switch {
    pub profile: Option<String>,
    pub region: Option<String>,
}

/// Carries the console's switches to the executors that it starts. `AWS_PROFILE` would lose to `config.toml`.
const SWITCHES_VARIABLE: &str = "HIBERG_SWITCHES";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CatalogType {
    #[default]
    Glue,
    #[serde(skip_deserializing)]
    Local,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct CatalogConfig {
    #[serde(rename = "type")]
    pub catalog_type: CatalogType,
    pub profile: Option<String>,
    pub region: Option<String>,
    pub endpoint: Option<String>,
    pub catalog_id: Option<String>,
    pub read_only: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            default_catalog: "glue".into(),
            max_runs: std::num::NonZeroUsize::MIN.saturating_add(1),
            commit_interval_seconds: 15,
            threads: None,
            memory: None,
            max_bandwidth: None,
            notify_command: None,
            catalogs: BTreeMap::new(),
            keys: BTreeMap::new(),
            theme: BTreeMap::new(),
            switches: BTreeMap::new(),
        }
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let text = match text::read_typed_file(path) {
            Err(error) if error.kind == Kind::NotFound => String::new(),
            other => other?,
        };
        let mut config: Self = toml::from_str(&text).map_err(|cause| {
            let line = cause.span().map_or(1, |span| text.bytes().take(span.start).filter(|&b| b == b'\n').count() + 1);
            Error::refused(format!("{}, line {line}: {}", path.display(), cause.message().trim()))
                .hint("Correct that line.")
        })?;
        if config.catalogs.contains_key("local") {
            return Err(Error::refused(format!("{}: `local` is the embedded catalog", path.display()))
                .hint("Give [catalogs.local] another name."));
        }
        config.catalogs.entry("glue".into()).or_default();
        config
            .catalogs
            .insert("local".into(), CatalogConfig { catalog_type: CatalogType::Local, ..Default::default() });
        if let Ok(inherited) = std::env::var(SWITCHES_VARIABLE) {
            let switches: BTreeMap<String, Switch> = serde_json::from_str(&inherited)
                .map_err(|cause| Error::refused(format!("{SWITCHES_VARIABLE}: {cause}")).hint("Unset it."))?;
            switches.into_iter().for_each(|(catalog, switch)| config.switch(&catalog, switch));
        }
        Ok(config)
    }

    pub fn switch(&mut self, catalog: &str, switch: Switch) {
        if let Some(settings) = self.catalogs.get_mut(catalog) {
            (settings.profile, settings.region) = (switch.profile.clone(), switch.region.clone());
            self.switches.insert(catalog.into(), switch);
        }
    }

    /// The environment variable with which another hiberg process makes the same switches.
    pub fn switches_variable(&self) -> Option<(&'static str, String)> {
        (!self.switches.is_empty()).then(|| (SWITCHES_VARIABLE, serde_json::json!(self.switches).to_string()))
    }

    pub fn catalog(&self, name: &str) -> Result<&CatalogConfig> {
        self.catalogs.get(name).ok_or_else(|| {
            let known = self.catalogs.keys().cloned().collect::<Vec<_>>().join(", ");
            Error::new(Kind::NotFound, format!("there is no catalog named `{name}`"))
                .hint(format!("Use one of {known}, or add it to config.toml."))
        })
    }

    pub fn limits(&self) -> Limits {
        Limits { threads: self.threads.map(u16::from), memory: self.memory, max_bandwidth: self.max_bandwidth }
    }
}

fn seconds<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    text::parse_seconds(&String::deserialize(input)?).map_err(serde::de::Error::custom)
}

fn size<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    text::parse_size(&String::deserialize(input)?).map(Some).map_err(serde::de::Error::custom)
}
