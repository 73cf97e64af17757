//! Holds one unit's values against its source's, by their digests. It needs no journal, so a worker can do it.
//!
//! The record only says which objects to hold against which files. Were it wrong, the digests would differ.
//! The source is read through the policies, so what they dropped or nulled is not taken for damage.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::Progress;
use super::digest::Digest;
use crate::error::{Error, Kind, Result};
use crate::model::{Input, KeptRows, text};
use crate::record::LiveUnit;
use crate::rewrite::{Fault, Item, Reader};
use crate::schema::Value;

#[derive(Serialize, Deserialize)]
pub struct Comparison {
    pub unit: LiveUnit,
    /// Those of its inputs that the source still has.
    pub inputs: Vec<Input>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Compared {
    Equal {
        rows: u64,
    },
    TableDamaged {
        rows: u64,
        cause: String,
    },
    /// The table may hold the only good copy, so no sync must replace it.
    SourceDamaged(String),
    /// An object was overwritten or deleted while it was being compared.
    Behind,
}

impl Comparison {
    pub async fn run(self, reader: Arc<Reader>, progress: Arc<Progress>) -> Result<Compared> {
        let Self { unit, mut inputs } = self;
        let damaged = |cause: String| Ok(Compared::TableDamaged { rows: unit.summary.rows, cause });
        let partition = reader.target.partition_values(&unit.summary.partition);
        let partition = partition.map_err(|finding| Error::refused(finding.sentence()))?;
        let mut probed = false;
        let source = loop {
            let items = inputs.iter().map(|input| Item::of_source(input.object.clone(), input.rows)).collect();
            match digest(&reader, items, &partition, &progress).await {
                Ok(digest) => break digest,
                Err(Fault { error, .. }) if error.kind == Kind::Archived && !probed => {
                    inputs = reader.without_archived(inputs).await?;
                    probed = true;
                }
                Err(Fault { error, .. }) if error.kind.is_bad_object() || error.kind == Kind::BadValue => {
                    return Ok(Compared::SourceDamaged(error.message));
                }
                Err(Fault { error, .. }) if error.kind == Kind::Changed => return Ok(Compared::Behind),
                Err(Fault { error, .. }) => return Err(error),
            }
        };
        let (settings, is_whole) = (&reader.target.settings, inputs.len() as u64 == unit.summary.objects);
        // In place the table's files are the objects that have just been read. Reshaped rows cannot be found again one by one.
        if settings.in_place || settings.reshapes() && !is_whole {
            return Ok(Compared::Equal { rows: if settings.in_place { source.rows } else { 0 } });
        }
        let whole = |file: &crate::table::LiveFile| KeptRows {
            file: file.object(),
            ranges: std::iter::once(0..file.rows).collect(),
        };
        let rows = if is_whole { unit.files.iter().map(whole).collect() } else { unit.rows_of(&inputs) };
        let table = match digest(&reader, rows.into_iter().map(Item::of_table).collect(), &[], &progress).await {
            Err(Fault { error, .. }) if error.concerns_one_object() && error.kind != Kind::Denied => {
                return damaged(error.message);
            }
            other => other.map_err(|fault| fault.error)?,
        };
        if (source.rows, source.whole_rows) == (table.rows, table.whole_rows) {
            return Ok(Compared::Equal { rows: source.rows });
        }
        let fields = reader.target.schema.as_struct().fields().iter().zip(source.columns.iter().zip(&table.columns));
        let columns =
            fields.filter(|(_, (source, table))| source != table).map(|(field, _)| &field.name).collect::<Vec<_>>();
        let what = if columns.is_empty() { "rows".into() } else { format!("values of {}", text::some_of(&columns)) };
        let file = unit.files.first().map_or("the unit", |file| &file.path);
        damaged(format!("the {what} in {file} are not those of the source"))
    }
}

async fn digest(
    reader: &Arc<Reader>,
    items: Vec<Item>,
    partition: &[Option<Value>],
    progress: &Progress,
) -> Result<Digest, Fault> {
    let (mut scan, mut digest) = (reader.scan(items, partition.to_vec(), Digest::of), Digest::default());
    while let Some((piece, _memory)) = scan.next().await? {
        progress.done.fetch_add(piece.rows, Relaxed);
        digest.add(&piece);
    }
    Ok(digest)
}
