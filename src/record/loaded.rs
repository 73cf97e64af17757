//! The files that watching loads have taken, so that each is loaded once.
//!
//! The list is a file beside the table's metadata. A table property names it, and changes in the commit that adds the rows.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Kind, Result};
use crate::journal::{Cached, Journal};
use crate::model::random_id;
use crate::table::Table;
use crate::table::paths::Paths;

pub const PROPERTY: &str = "hiberg.loaded-files";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(default)]
    uris: HashSet<String>,
}

pub fn location(table: &Table) -> Option<&String> {
    table.metadata().properties().get(PROPERTY)
}

/// The journal keeps a copy, since no snapshot refers to the file, and a service may remove it as an orphan.
pub async fn read(table: &Table, journal: &Journal) -> Result<HashSet<String>> {
    let Some(uri) = location(table) else { return Ok(HashSet::new()) };
    let owner = table.metadata().uuid().to_string();
    let copy = journal.cached::<(String, HashSet<String>)>(&owner, Cached::Loaded, PROPERTY)?;
    if let Some((_, uris)) = copy.filter(|(of, _)| of == uri) {
        return Ok(uris);
    }
    let hint =
        format!("Restore it. Unsetting the property {PROPERTY} instead loads every file that the paths match again.");
    let blame = |error: Error| error.about("the list of files already loaded").hint(&hint).on_destination();
    let json = zstd::decode_all(&table.store().get(uri).await.map_err(blame)?[..]).ok();
    let stored = json.and_then(|json| serde_json::from_slice::<Stored>(&json).ok());
    match stored.ok_or_else(|| blame(Error::new(Kind::Corrupt, format!("{uri} is damaged"))))? {
        Stored { version: newer, .. } if newer > VERSION => Err(Error::newer_format(uri, newer, VERSION)),
        Stored { uris, .. } => journal.cache(&owner, Cached::Loaded, [(PROPERTY, (uri, &uris))]).map(|()| uris),
    }
}

/// Returns the value for [`PROPERTY`].
pub async fn write(table: &Table, uris: HashSet<String>) -> Result<String> {
    let uri = format!("{}/loaded-{}.json.zst", Paths::of(table.metadata()).metadata_folder(), random_id(16));
    let bytes =
        zstd::encode_all(&serde_json::to_vec(&Stored { version: VERSION, uris })?[..], 3).map_err(Error::internal)?;
    table.store().put(&uri, bytes.into()).await.map(|()| uri).map_err(Error::on_destination)
}
