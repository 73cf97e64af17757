//! The history of a namespace's scripts: an Iceberg table in that namespace, with a row for each event.
//!
//! The table also serves as a lock. A script begins by committing a `started` row, and that commit fails if the table
//! has changed since it was read. So only one of two concurrent runs can begin.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray, Int64Array};
use arrow::datatypes::Int64Type;
use chrono::{DateTime, Utc};
use iceberg::spec::{
    FormatVersion, NestedField, PartitionSpec, PrimitiveType, Schema, SortOrder, TableMetadata, TableMetadataBuilder,
    Type,
};
use serde::Serialize;

use super::ScriptDirection;
use crate::config::ResourceBudget;
use crate::copy::rows::{DataFileIo, RowBatch, TableFile};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{TableName, random_id};
use crate::table::paths::TablePaths;
use crate::table::{NewSnapshot, Table, TableCommit};

const TABLE: &str = "hiberg_schema_history";
const FORMAT_VERSION: u32 = 1;
const VERSION_KEY: &str = "hiberg.history-version";
/// The columns that follow `number` and `recorded_at`.
const TEXT_COLUMNS: [&str; 7] = ["version", "description", "checksum", "direction", "outcome", "user", "detail"];

/// The kind of a [`ScriptEvent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ScriptOutcome {
    Started,
    Succeeded,
    Failed,
    /// An operator accepted an edit to an applied script. Nothing was run.
    Accepted,
}

impl ScriptOutcome {
    const ALL: [Self; 4] = [Self::Started, Self::Succeeded, Self::Failed, Self::Accepted];

    pub fn name(self) -> &'static str {
        ["started", "succeeded", "failed", "accepted"][self as usize]
    }
}

/// One row of the history table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScriptEvent {
    pub version: String,
    pub description: String,
    pub checksum: String,
    pub direction: ScriptDirection,
    pub outcome: ScriptOutcome,
    pub user: String,
    pub at: DateTime<Utc>,
    /// Why it failed, or the warning with which it succeeded.
    pub detail: String,
}

/// A namespace's history table, with its rows in memory.
pub struct ScriptHistory {
    table: Table,
    file_io: Arc<DataFileIo>,
    last_number: i64,
    /// Oldest first.
    pub events: Vec<ScriptEvent>,
}

impl ScriptHistory {
    pub fn name(catalog: &str, namespace: &str) -> Result<TableName> {
        TableName::parse(&format!("{catalog}:{namespace}.{TABLE}"), "")
    }

    fn schema() -> Result<Schema> {
        let columns = [("number", PrimitiveType::Long), ("recorded_at", PrimitiveType::Timestamptz)];
        let columns = columns.into_iter().chain(TEXT_COLUMNS.map(|name| (name, PrimitiveType::String)));
        let fields =
            columns.zip(1..).map(|((name, of), id)| NestedField::required(id, name, Type::Primitive(of)).into());
        Ok(Schema::builder().with_fields(fields).build()?)
    }

    pub fn first_metadata(location: String) -> Result<TableMetadata> {
        let properties = [(VERSION_KEY.into(), FORMAT_VERSION.to_string())].into();
        let spec = PartitionSpec::unpartition_spec();
        let order = SortOrder::unsorted_order();
        Ok(TableMetadataBuilder::new(Self::schema()?, spec, order, location, FormatVersion::V2, properties)?
            .build()?
            .metadata)
    }

    pub async fn read(table: Table, spill_folder: PathBuf) -> Result<Self> {
        let metadata = table.metadata();
        let name = table.name.clone();
        let unreadable = |cause: &str| {
            Error::new(ErrorKind::Corrupt, format!("{name} is not a history of scripts that hiberg can read: {cause}"))
                .hint("Undo the change that another writer made to it.")
        };
        match metadata.properties().get(VERSION_KEY).and_then(|version| version.parse().ok()) {
            Some(newer) if newer > FORMAT_VERSION => return Err(Error::newer_format(&name, newer, FORMAT_VERSION)),
            _ if metadata.current_schema().as_struct() != Self::schema()?.as_struct() => {
                return Err(unreadable("it has other columns"));
            }
            _ if metadata.format_version() != FormatVersion::V2 => {
                return Err(unreadable("it has another format version"));
            }
            _ => {}
        }
        let files = table.live_entries().await?;
        if files.iter().any(|file| file.is_delete_file) {
            return Err(unreadable("it has delete files"));
        }
        let files =
            files.iter().map(|file| TableFile::of_entry(file, metadata, metadata.current_schema())).collect::<Vec<_>>();
        let rows = DataFileIo::of(&table, None, ResourceBudget { threads: 1, memory: 32 << 20 }, spill_folder)?;
        let reader = rows.clone();
        let read = move || {
            let mut events = Vec::new();
            reader.read(&files, |batch| {
                events.extend((0..batch[0].len()).map(|row| decode(&batch, row)));
                Ok(())
            })?;
            Ok::<_, Error>(events)
        };
        let events = tokio::task::spawn_blocking(read).await??.into_iter().collect::<Option<Vec<_>>>();
        let mut events = events.ok_or_else(|| unreadable("a row has an unknown version, direction or outcome"))?;
        events.sort_by_key(|(number, _)| *number);
        let last_number = events.last().map_or(0, |(number, _)| *number);
        Ok(Self { table, file_io: rows, last_number, events: events.into_iter().map(|(_, event)| event).collect() })
    }

    /// Fails with [`ErrorKind::Conflict`] if the table has changed since it was read.
    pub async fn record(&mut self, event: ScriptEvent) -> Result<()> {
        let run = random_id(12);
        let rows = self.file_io.clone();
        let batch = encode(self.last_number + 1, &event);
        let folder = TablePaths::of(self.table.metadata()).run_folder(&run);
        let added = tokio::task::spawn_blocking(move || rows.write(&folder, |writer| writer.push(batch))).await??;
        let (_, updates) = self.table.stage(&run, NewSnapshot { added, ..Default::default() }).await?;
        self.table.commit_if_unchanged(&TableCommit { updates, ..TableCommit::on(self.table.metadata()) }).await?;
        self.last_number += 1;
        self.events.push(event);
        Ok(())
    }
}

fn encode(number: i64, event: &ScriptEvent) -> RowBatch {
    let ScriptEvent { version, description, checksum, direction, outcome, user, at, detail } = event;
    let numbers = [number, at.timestamp_micros()].map(|value| Arc::new(Int64Array::from(vec![value])) as ArrayRef);
    let texts = [version, description, checksum, direction.name(), outcome.name(), user, detail];
    numbers
        .into_iter()
        .chain(texts.map(|text: &str| Arc::new(BinaryViewArray::from_iter_values([text])) as ArrayRef))
        .collect()
}

fn decode(batch: &RowBatch, row: usize) -> Option<(i64, ScriptEvent)> {
    let [number, at] = [0, 1].map(|column| batch[column].as_primitive::<Int64Type>().value(row));
    let [version, description, checksum, direction, outcome, user, detail] = std::array::from_fn(|column| {
        String::from_utf8_lossy(batch[2 + column].as_binary_view().value(row)).into_owned()
    });
    version.parse::<u64>().ok()?;
    let direction =
        [ScriptDirection::Upgrade, ScriptDirection::Downgrade].into_iter().find(|known| known.name() == direction)?;
    let outcome = ScriptOutcome::ALL.into_iter().find(|known| known.name() == outcome)?;
    let at = DateTime::from_timestamp_micros(at)?;
    Some((number, ScriptEvent { version, description, checksum, direction, outcome, user, at, detail }))
}
