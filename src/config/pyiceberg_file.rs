//! Reads `.pyiceberg.yaml` and `PYICEBERG_CATALOG__*` into flat properties, from where PyIceberg would.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_yaml_ng::Value;

use crate::error::{Error, Result};
use crate::model::pasted;
use crate::model::text::read_typed_file;

/// Keys are in lower case, and those of nested maps are joined with dots.
pub type Properties = BTreeMap<String, String>;

#[derive(Default)]
pub struct Definitions {
    pub file: Option<PathBuf>,
    pub catalogs: BTreeMap<String, Properties>,
}

impl Definitions {
    pub fn read() -> Result<Self> {
        let mut definitions = Self::from_first_file()?;
        for (variable, value) in std::env::vars_os() {
            let variable = variable.to_string_lossy().to_lowercase();
            let parts = variable.strip_prefix("pyiceberg_catalog__").and_then(|rest| rest.split_once("__"));
            if let Some((catalog, key)) = parts {
                let [catalog, key] = [catalog, key].map(|part| part.replace("__", ".").replace('_', "-"));
                definitions.catalogs.entry(catalog).or_default().insert(key, value.to_string_lossy().into());
            }
        }
        for properties in definitions.catalogs.values_mut() {
            properties.retain(|_, value| !value.is_empty());
            if let Some(credential) = properties.remove("credential") {
                let (id, secret) = credential.split_once(':').unwrap_or(("", &credential));
                properties.extend((!id.is_empty()).then(|| ("credential.id".into(), id.into())));
                properties.insert("credential.secret".into(), secret.into());
            }
        }
        Ok(definitions)
    }

    fn from_first_file() -> Result<Self> {
        let folders =
            [std::env::var_os("PYICEBERG_HOME").map(PathBuf::from), std::env::home_dir(), std::env::current_dir().ok()];
        let files = folders.into_iter().flatten().map(|folder| folder.join(".pyiceberg.yaml"));
        for file in files.filter(|file| file.is_file()) {
            let values = checked_scalars(&read_typed_file(&file)?).map_err(|cause| {
                Error::refused(format!("{}: {cause}", file.display()))
                    .hint("Correct it: hiberg takes catalogs from this file too.")
            })?;
            if values.is_empty() {
                continue;
            }
            let mut catalogs = BTreeMap::<_, Properties>::new();
            for (path, value) in values {
                if let [section, catalog, key @ ..] = &path[..]
                    && section == "catalog"
                {
                    catalogs.entry(catalog.clone()).or_default().insert(key.join("."), value);
                }
            }
            return Ok(Self { file: Some(file), catalogs });
        }
        Ok(Self::default())
    }
}

type Scalars = Vec<(Vec<String>, String)>;

fn checked_scalars(text: &str) -> Result<Scalars, String> {
    // To YAML a no-break space or a curly quote is a letter, so it would silently become part of a key or a value.
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim_start().starts_with('#')) {
        // With a space in it, what stands before a colon is prose: a comment, or a line of a long value.
        let is_key = |(key, _): &(&str, &str)| !key.trim_matches([' ', '-']).contains(' ');
        let Some((key, value)) = line.split_once(':').filter(is_key) else { continue };
        let mut before_value =
            key.chars().chain(value.chars().take_while(|c| !c.is_ascii_graphic() && !c.is_alphanumeric()));
        if let Some(found) = before_value.find_map(pasted::described) {
            return Err(format!("line {number} holds {found}"));
        }
    }
    scalars(text).map_err(|cause| {
        pasted::explained_by_line(&cause.to_string(), text, cause.location().map_or(0, |location| location.line()))
    })
}

/// Each scalar exactly as it is written, with the keys that lead to it. To PyIceberg `1e5` and `0x1F` are text, so the
/// document is read twice: once for its shape, and once asking for text wherever there is a scalar.
fn scalars(text: &str) -> Result<Scalars, serde_yaml_ng::Error> {
    let (shape, mut found) = (serde_yaml_ng::from_str::<Value>(text)?, Vec::new());
    if !shape.is_null() && !shape.is_mapping() {
        return Err(serde::de::Error::custom("it is not a YAML map of keys and values"));
    }
    Node { shape: &shape, path: Vec::new(), found: &mut found }
        .deserialize(serde_yaml_ng::Deserializer::from_str(text))?;
    Ok(found)
}

struct Node<'a> {
    shape: &'a Value,
    path: Vec<String>,
    found: &'a mut Scalars,
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        match self.shape {
            Value::Mapping(_) => input.deserialize_map(self),
            Value::Null | Value::Sequence(_) | Value::Tagged(_) => IgnoredAny::deserialize(input).map(drop),
            _ => String::deserialize(input).map(|text| self.found.push((self.path, text))),
        }
    }
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        for shape in self.shape.as_mapping().into_iter().flat_map(|shapes| shapes.values()) {
            let Some(key) = map.next_key::<String>()? else { break };
            let path = [&self.path[..], &[key.to_lowercase()]].concat();
            map.next_value_seed(Node { shape, path, found: self.found })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scalars_keep_their_spelling() {
        let found = scalars("A:\n  id: 012345678901\n  b: {c: 1e5, d: 0x1F}\n  e: 1.10\n  f: True\n  g:\n").unwrap();
        let found = found.iter().map(|(path, value)| format!("{}={value}", path.join("."))).collect::<Vec<_>>();
        assert_eq!(found, ["a.id=012345678901", "a.b.c=1e5", "a.b.d=0x1F", "a.e=1.10", "a.f=True"]);
        assert!(scalars("# nothing yet\n").unwrap().is_empty());
    }
}
