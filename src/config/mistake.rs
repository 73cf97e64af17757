//! Says where in `config.toml` a mistake is, and what may have been meant.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use crate::error::Error;
use crate::model::pasted;
use crate::model::text::line_at;

pub struct Document<'a> {
    pub path: &'a Path,
    pub text: &'a str,
}

type Keys<T> = BTreeMap<Spanned<String>, T>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline {
    catalogs: Keys<Keys<IgnoredAny>>,
}

fn find<'a, T>(keys: &'a Keys<T>, name: &str) -> Option<(&'a Spanned<String>, &'a T)> {
    keys.iter().find(|(key, _)| key.get_ref() == name)
}

pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |name: &str| strsim::jaro_winkler(&typed.to_lowercase().replace('_', "-"), &name.to_lowercase());
    let is_part = |name: &str| name.to_lowercase().contains(&typed.to_lowercase());
    let score = |name: &str| likeness(name).max(if is_part(name) { 0.8 } else { 0.0 });
    names.into_iter().max_by(|a, b| score(a).total_cmp(&score(b)))
}

impl Document<'_> {
    fn at(&self, offset: usize, cause: &str) -> Error {
        let line = line_at(self.text, offset);
        let cause = pasted::explained_by_line(cause, self.text, line);
        Error::refused(format!("{}, line {line}: {cause}", self.path.display())).hint("Correct that line.")
    }

    pub fn unreadable(&self, cause: &toml::de::Error) -> Error {
        let (offset, message) = (cause.span().map_or(0, |span| span.start), cause.message().trim());
        // Text in the wrong place may be a secret.
        if let Some((_, expected)) =
            message.strip_prefix("invalid type: string").and_then(|rest| rest.rsplit_once(", expected "))
        {
            return self.at(offset, &format!("invalid type: string, expected {expected}"));
        }
        // serde gives the valid names in its message and in no other way.
        let unknown =
            [("unknown field `", "key"), ("unknown variant `", "value")].into_iter().find_map(|(lead, what)| {
                let (typed, expected) = message.strip_prefix(lead)?.rsplit_once("`, expected ")?;
                Some((what, typed, expected.split('`').skip(1).step_by(2).collect::<Vec<_>>()))
            });
        let Some((what, typed, valid)) = unknown else { return self.at(offset, message) };
        let all = if what == "value" { format!(" The values are {}.", valid.join(", ")) } else { String::new() };
        let guess = nearest(typed, valid).unwrap_or_default();
        self.at(offset, &format!("unknown {what} `{typed}`")).hint(format!("Did you mean `{guess}`?{all}"))
    }

    pub fn about_key(&self, key: &str, cause: &str) -> Error {
        let keys = toml::from_str::<Keys<IgnoredAny>>(self.text).unwrap_or_default();
        self.at(find(&keys, key).map_or(0, |(key, _)| key.span().start), cause)
    }

    /// Points at the catalog's heading where the key is missing.
    pub fn about_catalog(&self, catalog: &str, key: &str, cause: &str) -> Error {
        let outline = toml::from_str::<Outline>(self.text).unwrap_or_default();
        let place = find(&outline.catalogs, catalog).map(|(name, keys)| find(keys, key).map_or(name, |(key, _)| key));
        self.at(place.map_or(0, |place| place.span().start), &format!("catalog {catalog}: {cause}"))
    }
}
