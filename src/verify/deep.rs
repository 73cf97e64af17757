//! Reads both sides in full, and compares their digests unit by unit.
//!
//! The record only says which objects to hold against which files. Were it wrong, the digests would differ.
//! The source is read through the policies, so what they dropped or nulled is not taken for damage.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::{StreamExt, TryStreamExt};
use tokio_util::task::AbortOnDropHandle;

use super::digest::Digest;
use super::{Progress, Verification, Verifier};
use crate::error::{Error, Kind, Result};
use crate::model::{KeptRows, text};
use crate::record::{LiveUnit, Record};
use crate::rewrite::{Engine, Fault, Item, Reader};
use crate::schema::{Target, Value};

struct Comparer {
    reader: Arc<Reader>,
    record: Arc<Record>,
    progress: Arc<Progress>,
}

enum Compared {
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

impl Verifier<'_> {
    pub(super) fn target(&self) -> Target {
        let schema = self.table.metadata().current_schema().clone();
        Target { schema, declared: self.source.declared.clone(), settings: self.migration.settings.clone() }
    }

    /// Partitions that are known to differ already are not read.
    /// Returns, by its last file, whether each unit that was read is damaged.
    pub(super) async fn compare_values(
        &self,
        engine: Arc<Engine>,
        verification: &mut Verification,
    ) -> Result<HashMap<String, bool>> {
        let reader = Reader::new(engine, self.target().into(), self.source.store.clone(), self.table.store().clone())?;
        let comparer =
            Arc::new(Comparer { reader: reader.into(), record: self.record.clone(), progress: self.progress.clone() });
        let mut units = Vec::new();
        for (position, partition) in
            verification.partitions.iter().enumerate().filter(|(_, partition)| !partition.differs())
        {
            let gone = Arc::new(partition.kept.iter().cloned().collect::<HashSet<_>>());
            units.extend(
                self.record.units_of(&partition.name).iter().map(|unit| (position, unit.clone(), gone.clone())),
            );
        }
        let rows = units.iter().map(|(_, unit, _)| unit.summary.rows).sum::<u64>();
        self.progress.done.store(0, Relaxed);
        self.progress.total.store(2 * rows, Relaxed);
        let compare = move |(position, unit, gone): (usize, LiveUnit, Arc<HashSet<String>>)| {
            let comparer = comparer.clone();
            AbortOnDropHandle::new(tokio::spawn(async move {
                Ok::<_, Error>((
                    position,
                    unit.last_file().path.clone(),
                    unit.summary.rows,
                    comparer.compare(&unit, &gone).await?,
                ))
            }))
        };
        let mut compared = futures::stream::iter(units).map(compare).buffer_unordered(32).map(|joined| joined?).boxed();
        let mut read = HashMap::new();
        while let Some((position, file, all_rows, compared)) = compared.try_next().await? {
            let (rows, damage) = match compared {
                Compared::Equal { rows } => (rows, None),
                Compared::TableDamaged { rows, cause } => (rows, Some(cause)),
                Compared::Behind => {
                    verification.partitions[position].overwritten_objects += 1;
                    continue;
                }
                Compared::SourceDamaged(cause) => {
                    verification.partitions[position].damage.push(format!("in the source, {cause}"));
                    continue;
                }
            };
            if damage.is_some() || rows == all_rows {
                read.insert(file, damage.is_some());
            }
            verification.rows_compared += rows;
            verification.partitions[position].damage.extend(damage);
        }
        (verification.deep, verification.rows_not_compared) = (true, rows - verification.rows_compared);
        Ok(read)
    }
}

impl Comparer {
    async fn compare(&self, unit: &LiveUnit, gone: &HashSet<String>) -> Result<Compared> {
        let damaged = |cause: String| Ok(Compared::TableDamaged { rows: unit.summary.rows, cause });
        let partition = self
            .reader
            .target
            .partition_values(&unit.summary.partition)
            .map_err(|finding| Error::refused(finding.sentence()))?;
        let mut inputs = self.record.inputs(unit).await?;
        inputs.retain(|input| !gone.contains(&input.object.uri));
        let mut probed = false;
        let source = loop {
            let items = inputs.iter().map(|input| Item::of_source(input.object.clone(), input.rows)).collect();
            match self.digest(items, &partition).await {
                Ok(digest) => break digest,
                Err(Fault { error, .. }) if error.kind == Kind::Archived && !probed => {
                    inputs = self.reader.without_archived(inputs).await?;
                    probed = true;
                }
                Err(Fault { error, .. }) if error.kind.is_bad_object() || error.kind == Kind::BadValue => {
                    return Ok(Compared::SourceDamaged(error.message));
                }
                Err(Fault { error, .. }) if error.kind == Kind::Changed => return Ok(Compared::Behind),
                Err(Fault { error, .. }) => return Err(error),
            }
        };
        let settings = &self.reader.target.settings;
        // In place the table's files are the objects that have just been read. Reshaped rows cannot be found again one by one.
        if settings.in_place || settings.reshapes() && inputs.len() as u64 != unit.summary.objects {
            return Ok(Compared::Equal { rows: if settings.in_place { source.rows } else { 0 } });
        }
        let whole = |file: &crate::table::LiveFile| KeptRows {
            file: file.object(),
            ranges: std::iter::once(0..file.rows).collect(),
        };
        let rows = if inputs.len() as u64 == unit.summary.objects {
            unit.files.iter().map(whole).collect()
        } else {
            unit.rows_of(&inputs)
        };
        let table = match self.digest(rows.into_iter().map(Item::of_table).collect(), &[]).await {
            Err(Fault { error, .. }) if error.concerns_one_object() && error.kind != Kind::Denied => {
                return damaged(error.message);
            }
            other => other.map_err(|fault| fault.error)?,
        };
        if (source.rows, source.whole_rows) == (table.rows, table.whole_rows) {
            return Ok(Compared::Equal { rows: source.rows });
        }
        let fields =
            self.reader.target.schema.as_struct().fields().iter().zip(source.columns.iter().zip(&table.columns));
        let columns =
            fields.filter(|(_, (source, table))| source != table).map(|(field, _)| &field.name).collect::<Vec<_>>();
        let what = if columns.is_empty() { "rows".into() } else { format!("values of {}", text::some_of(&columns)) };
        damaged(format!("the {what} in {} are not those of the source", unit.files[0].path))
    }

    async fn digest(&self, items: Vec<Item>, partition: &[Option<Value>]) -> Result<Digest, Fault> {
        let (mut scan, mut digest) = (self.reader.scan(items, partition.to_vec(), Digest::of), Digest::default());
        while let Some((piece, _memory)) = scan.next().await? {
            self.progress.done.fetch_add(piece.rows, Relaxed);
            digest.add(&piece);
        }
        Ok(digest)
    }
}
