//! The clauses of ALTER TABLE.

use iceberg::spec::{NullOrder, SortDirection};

use super::cursor::{ParseResult, TokenCursor};
use super::{AlterClause, ColumnPosition, PropertyAssignment, RefKind, SnapshotSelector, SortTerm, TokenKind};
use crate::edit::SqlError;
use crate::model::text::parse_size;
use crate::schema::parse_instant;
use crate::table::property;

pub fn clause(cursor: &mut TokenCursor) -> ParseResult<AlterClause> {
    let verbs = [
        "ADD",
        "DROP",
        "RENAME COLUMN",
        "ALTER",
        "ENFORCE",
        "WRITE",
        "CLUSTER BY",
        "SET",
        "UNSET TBLPROPERTIES",
        "CREATE",
        "ROLLBACK TO",
        "RESTORE COLUMN",
    ];
    Ok(match cursor.one_of(&verbs)? {
        "ADD" => add(cursor)?,
        "DROP" => drop(cursor)?,
        "RENAME COLUMN" => {
            AlterClause::RenameColumn { from: cursor.path()?, to: cursor.expect("TO").and_then(|()| cursor.path())? }
        }
        "ALTER" => alter_column(cursor)?,
        "ENFORCE" => match cursor.one_of(&["COLUMN", "RENAME"])? {
            "COLUMN" => {
                AlterClause::EnforceColumn { column: cursor.column()?, archive: cursor.consume("ARCHIVE LEGACY") }
            }
            _ => AlterClause::EnforceRename {
                from: cursor.path()?,
                to: cursor.expect("TO").and_then(|()| cursor.path())?,
                comment: cursor.comment()?,
            },
        },
        "WRITE" => match cursor.one_of(&["ORDERED BY", "UNORDERED"])? {
            "ORDERED BY" => AlterClause::OrderBy(cursor.maybe_enclosed(sort_key)?),
            _ => AlterClause::OrderBy(Vec::new()),
        },
        "CLUSTER BY" if cursor.consume("NONE") => AlterClause::OrderBy(Vec::new()),
        "CLUSTER BY" => {
            let terms = cursor.enclosed(TokenCursor::term)?;
            let (direction, nulls) = direction(cursor)?;
            AlterClause::OrderBy(terms.into_iter().map(|term| SortTerm { term, direction, nulls }).collect())
        }
        "SET" if cursor.is_next("SNAPSHOT") => AlterClause::SetRetention(set(cursor)?),
        "SET" => AlterClause::SetProperties(set(cursor)?),
        "UNSET TBLPROPERTIES" => {
            cursor.consume("IF EXISTS");
            AlterClause::UnsetProperties(cursor.enclosed(|cursor| Ok((cursor.at(), cursor.property_key()?)))?)
        }
        "CREATE" => AlterClause::CreateRef {
            kind: if cursor.one_of(&["TAG", "BRANCH"])? == "TAG" { RefKind::Tag } else { RefKind::Branch },
            if_not_exists: cursor.consume("IF NOT EXISTS"),
            name: cursor.name("a name")?,
            snapshot: cursor.consume("AS OF VERSION").then(|| snapshot_id(cursor)).transpose()?,
            retain_ms: cursor.consume("RETAIN").then(|| milliseconds(cursor)).transpose()?,
        },
        "RESTORE COLUMN" => AlterClause::RestoreColumn(cursor.path()?),
        _ => AlterClause::Rollback(match cursor.one_of(&["SNAPSHOT", "TAG", "TIMESTAMP"])? {
            "SNAPSHOT" => snapshot_id(cursor)?,
            "TAG" => SnapshotSelector::Tag(cursor.name("a tag")?),
            _ => timestamp(cursor)?,
        }),
    })
}

fn add(cursor: &mut TokenCursor) -> ParseResult<AlterClause> {
    if cursor.one_of(&["COLUMN", "COLUMNS", "PARTITION FIELD"])? == "PARTITION FIELD" {
        let (term, name) = partition_field(cursor)?;
        return Ok(AlterClause::AddPartitionField { term, name });
    }
    let if_not_exists = cursor.consume("IF NOT EXISTS");
    let columns = cursor.maybe_enclosed(|cursor| Ok((cursor.column()?, column_position(cursor)?)))?;
    Ok(AlterClause::AddColumns { columns, if_not_exists })
}

/// Parses a transform and its optional `AS name`.
pub fn partition_field(cursor: &mut TokenCursor) -> ParseResult<(super::TransformTerm, Option<String>)> {
    Ok((cursor.term()?, cursor.consume("AS").then(|| cursor.name("a name")).transpose()?))
}

fn drop(cursor: &mut TokenCursor) -> ParseResult<AlterClause> {
    Ok(match cursor.one_of(&["COLUMN", "COLUMNS", "PARTITION FIELD", "TAG", "BRANCH"])? {
        "PARTITION FIELD" => AlterClause::DropPartitionField(cursor.term()?),
        "BRANCH" => AlterClause::DropRef {
            kind: RefKind::Branch,
            if_exists: cursor.consume("IF EXISTS"),
            name: cursor.name("a branch")?,
        },
        "TAG" => AlterClause::DropRef {
            kind: RefKind::Tag,
            if_exists: cursor.consume("IF EXISTS"),
            name: cursor.name("a tag")?,
        },
        _ => AlterClause::DropColumns {
            if_exists: cursor.consume("IF EXISTS"),
            paths: cursor.maybe_enclosed(TokenCursor::path)?,
        },
    })
}

fn alter_column(cursor: &mut TokenCursor) -> ParseResult<AlterClause> {
    cursor.consume("COLUMN");
    let path = cursor.path()?;
    if cursor.is_next("SET NOT NULL") {
        let error = SqlError::new(cursor.at(), format!("{path} cannot become required: its files may hold nulls"));
        return Err(error.hint("Create a table in which it is required, and copy the rows."));
    }
    Ok(match cursor.one_of(&["TYPE", "DROP NOT NULL", "COMMENT", "FIRST", "AFTER"])? {
        "TYPE" => AlterClause::Retype(cursor.column_type(path)?),
        "DROP NOT NULL" => AlterClause::MakeOptional(path),
        "COMMENT" => AlterClause::Comment(path, cursor.text()?),
        "FIRST" => AlterClause::Move(path, ColumnPosition::First),
        _ => AlterClause::Move(path, ColumnPosition::After(cursor.path()?)),
    })
}

fn column_position(cursor: &mut TokenCursor) -> ParseResult<Option<ColumnPosition>> {
    if cursor.consume("FIRST") {
        return Ok(Some(ColumnPosition::First));
    }
    cursor.consume("AFTER").then(|| cursor.path().map(ColumnPosition::After)).transpose()
}

pub(super) fn sort_key(cursor: &mut TokenCursor) -> ParseResult<SortTerm> {
    let term = cursor.term()?;
    let (direction, nulls) = direction(cursor)?;
    Ok(SortTerm { term, direction, nulls })
}

/// As in Spark, nulls sort as the smallest values unless the statement says otherwise.
fn direction(cursor: &mut TokenCursor) -> ParseResult<(SortDirection, NullOrder)> {
    let descending = !cursor.consume("ASC") && cursor.consume("DESC");
    let nulls_last = if cursor.consume("NULLS") { cursor.one_of(&["FIRST", "LAST"])? == "LAST" } else { descending };
    Ok((
        if descending { SortDirection::Descending } else { SortDirection::Ascending },
        if nulls_last { NullOrder::Last } else { NullOrder::First },
    ))
}

/// `SET TARGET FILE SIZE` and `SET SNAPSHOT RETENTION` are shorthand for table properties.
fn set(cursor: &mut TokenCursor) -> ParseResult<Vec<PropertyAssignment>> {
    let what = cursor.one_of(&["TBLPROPERTIES", "TARGET FILE SIZE", "SNAPSHOT RETENTION"])?;
    let at = cursor.at();
    let set = |key: &str, value: String| PropertyAssignment { at, key: key.into(), value };
    match what {
        "TBLPROPERTIES" => cursor.properties(),
        "TARGET FILE SIZE" => {
            let amount = cursor.value(&[TokenKind::Number], "a size such as 256 MB")?;
            let unit = cursor.value(&[TokenKind::Word], "a unit such as MB")?;
            let bytes = parse_size(&format!("{amount} {unit}")).map_err(|cause| SqlError::new(at, cause))?;
            Ok(vec![set(property::TARGET_FILE_SIZE, bytes.to_string())])
        }
        _ => {
            let mut properties = Vec::new();
            while properties.is_empty() || cursor.is_next("MIN") || cursor.is_next("MAX") {
                properties.push(match cursor.one_of(&["MIN", "MAX AGE"])? {
                    "MIN" => {
                        set(property::MIN_SNAPSHOTS, cursor.integer("the count", 1..=i32::MAX.into())?.to_string())
                    }
                    _ => set(property::MAX_SNAPSHOT_AGE, milliseconds(cursor)?.to_string()),
                });
            }
            Ok(properties)
        }
    }
}

fn snapshot_id(cursor: &mut TokenCursor) -> ParseResult<SnapshotSelector> {
    match cursor.short_id() {
        Some(digits) => Ok(SnapshotSelector::ShortId(digits)),
        None => cursor.integer("a snapshot's id", i64::MIN..=i64::MAX).map(SnapshotSelector::Id),
    }
}

fn timestamp(cursor: &mut TokenCursor) -> ParseResult<SnapshotSelector> {
    let at = cursor.at();
    let text = cursor.text()?;
    let millis = parse_instant(text.trim_end_matches("UTC").trim())
        .and_then(|nanos| nanos.div_euclid(1_000_000).try_into().ok());
    millis.map(SnapshotSelector::Timestamp).ok_or_else(|| {
        SqlError::new(at, "this is not a timestamp")
            .hint("Write '2024-01-31 09:30:00', which is in UTC, or add an offset.")
    })
}

fn milliseconds(cursor: &mut TokenCursor) -> ParseResult<i64> {
    let amount = cursor.integer("the age", 1..=i32::MAX.into())?;
    let units = [("MINUTE", 60_000), ("HOUR", 3_600_000), ("DAY", 86_400_000)];
    let unit = units.into_iter().find(|(unit, _)| cursor.consume(unit) || cursor.consume(&format!("{unit}S")));
    unit.map(|(_, length)| amount * length).ok_or_else(|| cursor.expected("MINUTES, HOURS or DAYS"))
}
