//! What the names in a table's folder say: which objects hold rows, and whether it is a Hive table at all.

use super::entry::refusal_of;
use crate::error::Result;
use crate::model::Object;
use crate::store::Listing;
use crate::store::location::{is_hidden, last_segment};

/// Markers and hidden files hold no rows.
pub fn is_data(object: &Object) -> bool {
    let name = last_segment(&object.uri);
    object.size > 0 && !name.is_empty() && !is_hidden(name) && !name.ends_with("_$folder$")
}

/// A catalog entry can call a table plain Parquet when its folder shows that it is not.
pub fn refuse_table_formats(top: &Listing) -> Result<()> {
    let format = top.folders.iter().find_map(|folder| match last_segment(folder) {
        "_delta_log" => Some("Delta"),
        ".hoodie" => Some("Hudi"),
        _ => None,
    });
    format.map_or(Ok(()), |format| Err(refusal_of(format)))
}

/// Hive's transactional tables keep their files in folders such as `delta_0000001_0000001_0000` and `base_0000005`.
fn is_acid_folder(name: &str) -> bool {
    let ids = ["base_", "delta_", "delete_delta_"].iter().find_map(|prefix| name.strip_prefix(prefix));
    ids.is_some_and(|ids| {
        ids.split('_').next().is_some_and(|id| id.len() == 7 && id.bytes().all(|byte| byte.is_ascii_digit()))
    })
}

pub fn refuse_by_path(path_below_location: &str) -> Result<()> {
    match path_below_location.split_once('/') {
        Some((folder, _)) if is_acid_folder(folder) => Err(refusal_of("ACID")),
        Some(("metadata", name)) if name.ends_with(".metadata.json") => Err(refusal_of("Iceberg")),
        _ => Ok(()),
    }
}
