//! `config.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Deserializer};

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
    pub catalogs: BTreeMap<String, CatalogConfig>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CatalogType {
    #[default]
    Glue,
    #[serde(skip_deserializing)]
    Local,
}

#[derive(Clone, Debug, Default, Deserialize)]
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
            catalogs: BTreeMap::new(),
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
        Ok(config)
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
