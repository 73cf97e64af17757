//! Tab completion in the SQL editor: of the start of a statement, a clause, a column, a type, a snapshot or a keyword.

use std::collections::BTreeSet;

use iceberg::spec::MAIN_BRANCH;

use super::columns::ColumnItem;
use crate::edit::EditTarget;
use crate::edit::sql::{KEYWORDS, TYPES, TokenKind, lex_leniently, quoted_name};

const CLAUSES: &str = "ADD COLUMN,ADD PARTITION FIELD,ALTER COLUMN,CLUSTER BY,CREATE BRANCH,CREATE TAG,DROP BRANCH,\
    DROP COLUMN,DROP PARTITION FIELD,DROP TAG,ENFORCE COLUMN,ENFORCE RENAME,RENAME COLUMN,RENAME TO,RESTORE COLUMN,\
    ROLLBACK TO SNAPSHOT,ROLLBACK TO TAG,ROLLBACK TO TIMESTAMP,SET SNAPSHOT RETENTION,SET TARGET FILE SIZE,\
    SET TBLPROPERTIES,UNSET TBLPROPERTIES,WRITE ORDERED BY,WRITE UNORDERED";

/// The names in one table that a word can be completed to, as SQL writes them.
#[derive(Default)]
pub struct TableNames {
    pub columns: Vec<String>,
    dropped_columns: Vec<String>,
    /// Newest first.
    snapshots: Vec<String>,
    tags: Vec<String>,
    branches: Vec<String>,
}

impl TableNames {
    pub fn new(columns: Vec<String>, target: Option<&EditTarget>) -> Self {
        let mut names = Self { columns, ..Default::default() };
        let Some((target, table)) = target.and_then(|target| Some((target, target.metadata.as_ref()?))) else {
            return names;
        };
        let earlier = table.schemas_iter().flat_map(|schema| super::columns::items(schema));
        let is_dropped = |item: &ColumnItem| {
            item.value.as_ref().is_some_and(|(_, field)| table.current_schema().field_by_id(field.id).is_none())
        };
        names.dropped_columns =
            earlier.filter(is_dropped).map(|item| item.key).collect::<BTreeSet<_>>().into_iter().collect();
        let mut snapshots = table.snapshots().collect::<Vec<_>>();
        snapshots.sort_by_key(|snapshot| std::cmp::Reverse(snapshot.timestamp_ms()));
        names.snapshots = snapshots.iter().map(|snapshot| snapshot.snapshot_id().to_string()).collect();
        for (name, reference) in target.refs.iter().filter(|(name, _)| *name != MAIN_BRANCH) {
            if reference.is_branch() { &mut names.branches } else { &mut names.tags }.push(quoted_name(name));
        }
        names
    }
}

/// Returns the unfinished word at the end of `before`, and its completions. `table` is quoted already.
pub fn candidates<'a>(before: &'a str, table: &str, names: &TableNames) -> (&'a str, Vec<String>) {
    let columns = &names.columns;
    let stem = before.trim_end_matches(|c: char| c.is_alphanumeric() || "_.`".contains(c));
    let word = &before[stem.len()..];
    let (tokens, open_quote) = lex_leniently(stem);
    let statement =
        tokens.rsplit(|token| token.kind == TokenKind::Symbol && token.value == ";").next().unwrap_or_default();
    let words = statement
        .iter()
        .filter(|token| token.kind != TokenKind::Comment)
        .map(|token| token.value.to_uppercase())
        .collect::<Vec<_>>();
    let mut words = words.iter().map(String::as_str).collect::<Vec<_>>();
    // A dotted name counts as one word.
    while let Some(dot) = words.iter().position(|&word| word == ".") {
        words.drain(dot..words.len().min(dot + 2));
    }
    let list = |words: &str, separator| words.split(separator).map(str::to_owned).collect::<Vec<_>>();
    let all = match words[..] {
        _ if open_quote.is_some() => Vec::new(),
        [] => vec![format!("ALTER TABLE {table} "), format!("ASSERT TABLE {table} HAS (")],
        [_, "TABLE"] => vec![format!("{table} ")],
        ["ALTER", "TABLE", _] => CLAUSES.split(',').map(|clause| format!("{clause} ")).collect(),
        [.., "TO", "SNAPSHOT"] | [.., "OF", "VERSION"] => names.snapshots.clone(),
        [.., "TO" | "DROP", "TAG"] => names.tags.clone(),
        [.., "DROP", "BRANCH"] => names.branches.clone(),
        [.., "RESTORE", "COLUMN"] => names.dropped_columns.clone(),
        [.., "ADD" | "ENFORCE", "COLUMN", _] | [.., "TYPE" | "<" | ":"] | ["ASSERT", .., "(" | ",", _] => {
            list(TYPES, ' ')
        }
        [.., "COLUMN" | "RENAME" | "AFTER" | "BY" | "FIELD" | "(" | ","] if word.contains('.') || words.len() > 4 => {
            columns.to_vec()
        }
        _ if word.is_empty() => Vec::new(),
        _ => list(KEYWORDS, ' ')
            .into_iter()
            .map(|keyword| keyword + " ")
            .chain(columns.to_vec())
            .chain(list(TYPES, ' '))
            .collect(),
    };
    let plain = |text: &str| text.replace('`', "").to_lowercase();
    let typed = plain(word);
    (word, all.into_iter().filter(|candidate| plain(candidate).starts_with(&typed)).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn completions_depend_on_the_position_in_the_statement() {
        let columns = ["id", "s", "s.bits", "`two words`"].map(String::from);
        for (before, expected) in [
            ("al", &["ALTER TABLE t "][..]),
            ("ALTER TABLE t DROP COLUMN id; ALTER TABLE dev.t ren", &["RENAME COLUMN ", "RENAME TO "]),
            ("ALTER TABLE t DROP COLUMN s.b", &["s.bits"]),
            ("ALTER TABLE t ALTER COLUMN t", &["`two words`"]),
            ("ALTER TABLE t ADD COLUMN s.n bi", &["bigint", "binary"]),
            ("ALTER TABLE t ALTER COLUMN id COMMENT 'an i", &[]),
        ] {
            assert_eq!(
                super::candidates(before, "t", &super::TableNames { columns: columns.to_vec(), ..Default::default() })
                    .1,
                expected,
                "{before}"
            );
        }
    }
}
