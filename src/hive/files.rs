//! The files that a load names, as a source like any other.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};

use glob::{MatchOptions, Pattern};

use super::discover::is_data;
use super::{Layout, Source, folder};
use crate::error::{Error, Kind, Result};
use crate::model::{Load, Object, SourceName, partition_name};
use crate::schema::{Declared, Field, Leaf, SourceType, folded};
use crate::store::{Listing, Scope, Store, location};

const WILDCARDS: [char; 3] = ['*', '?', '['];

impl Source {
    /// `identity_columns` partition the table. A file that lacks one takes its value from a `key=value` folder on its path.
    pub async fn of_files(
        name: &SourceName,
        store: Store,
        load: &Load,
        loaded: &HashSet<String>,
        identity_columns: &[String],
    ) -> Result<Self> {
        let mut objects = matching(&store, load).await.map_err(Error::on_source)?;
        objects.retain(|uri, _| !loaded.contains(uri));
        let keys = identity_columns
            .iter()
            .filter(|key| objects.keys().any(|uri| value_on_path(uri, key).is_some()))
            .collect::<Vec<_>>();
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for (uri, object) in objects {
            let values = keys.iter().map(|key| value_on_path(&uri, key).unwrap_or(partition_name::NULL_VALUE.into()));
            partitions.entry(partition_name::join(&keys, &values.collect::<Vec<_>>())).or_default().push(object);
        }
        let keys = keys.into_iter().map(|key| Field::optional(key, SourceType::Leaf(Leaf::Text))).collect();
        Ok(Self {
            name: name.clone(),
            store,
            location: name.to_string(),
            declared: Declared { keys, files_outrank_keys: true, ..Default::default() },
            findings: Vec::new(),
            governed: false,
            layout: Layout::Files(partitions),
            filter: None,
            include_strays: false,
        })
    }
}

fn value_on_path(uri: &str, key: &str) -> Option<String> {
    let mut pairs = uri.rsplit('/').skip(1).filter_map(folder::key_and_value);
    pairs.find(|(found, _)| folded(found) == folded(key)).map(|(_, value)| value)
}

/// By URI, so that a file which is named twice comes once.
async fn matching(store: &Store, load: &Load) -> Result<BTreeMap<String, Object>> {
    let (mut lister, mut found) = (Lister { store, listings: HashMap::new() }, BTreeMap::new());
    for path in &load.paths {
        let mut matched = lister.named(path).await?;
        if matched.is_empty() && path.contains(WILDCARDS) {
            matched = lister.globbed(path).await?;
        }
        // A watched path is empty until its first file arrives.
        if matched.is_empty() && !load.watching {
            return Err(Error::new(Kind::NotFound, format!("no file matches {path}"))
                .hint("Check the path. The table is as it was."));
        }
        found.extend(matched.into_iter().map(|object| (object.uri.clone(), object)));
    }
    Ok(found)
}

/// Lists each folder once, however many paths lead into it.
struct Lister<'a> {
    store: &'a Store,
    listings: HashMap<(String, bool), Listing>,
}

impl Lister<'_> {
    async fn list(&mut self, folder: &str, deep: bool) -> Result<&Listing> {
        Ok(match self.listings.entry((folder.into(), deep)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(self.store.list(folder, if deep { Scope::Tree } else { Scope::Level }).await?)
            }
        })
    }

    /// The file of exactly this name, or the data in the folder of this name.
    async fn named(&mut self, path: &str) -> Result<Vec<Object>> {
        if let Some(parent) = location::ancestors(path).next().filter(|parent| *parent != "file://") {
            let objects = &self.list(parent, false).await?.objects;
            if let Ok(at) = objects.binary_search_by(|object| object.uri.as_str().cmp(path)) {
                return Ok(vec![objects[at].clone()]);
            }
        }
        Ok(self.list(path, true).await?.objects.iter().filter(|object| is_data(object)).cloned().collect())
    }

    async fn globbed(&mut self, path: &str) -> Result<Vec<Object>> {
        let wrong = |cause: &str| Error::refused(format!("{path} is not a valid pattern: {cause}")).hint("Correct it.");
        let root = location::ancestors(path).find(|folder| !folder.contains(WILDCARDS) && *folder != "file://");
        let root = root.ok_or_else(|| wrong("its bucket or its first folder has a wildcard"))?;
        let rest = location::below(root, path).unwrap_or_default();
        let pattern = Pattern::new(rest).map_err(|cause| wrong(cause.msg))?;
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let matches = |uri: &str| location::below(root, uri).is_some_and(|path| pattern.matches_with(path, options));
        let listing = self.list(root, rest.contains('/') || rest.contains("**")).await?;
        Ok(listing.objects.iter().filter(|object| is_data(object) && matches(&object.uri)).cloned().collect())
    }
}
