//! Knows a section's marker that is misworded or missing, which would make the downgrade a part of the upgrade.

use std::collections::BTreeSet;

use super::sections::{Direction, Stage};
use crate::edit::nearest;
use crate::edit::sql::{Clause, Command, Path, Statement};
use crate::schema::folded;

/// What people and other tools put around the word that counts.
const FILLERS: &str = "above begin below change changes for goose here migrate migration of on part plan post pre \
    script section sql start starts statements step steps the this to";

fn telling_words(text: &str) -> impl Iterator<Item = &str> {
    let is_filler = |word: &str| FILLERS.split(' ').any(|filler| filler == word);
    text.split(|c: char| !c.is_alphabetic()).filter(move |word| !word.is_empty() && !is_filler(word))
}

/// The direction that `text` names, if it says nothing else.
pub fn named_by(text: &str) -> Option<Direction> {
    let text = text.trim().to_lowercase();
    match telling_words(&text).collect::<String>().as_str() {
        "up" if !text.starts_with("up to") => Some(Direction::Upgrade),
        "down" | "rollback" | "undo" | "revert" | "reverse" => Some(Direction::Downgrade),
        words => [Direction::Downgrade, Direction::Upgrade].into_iter().find(|&direction| {
            let names = Stage::ALL.map(|stage| stage.name(direction).replace('-', ""));
            nearest(words, names.iter().map(String::as_str)).is_some()
        }),
    }
}

/// Whether a comment is headed like a downgrade, whatever remark follows.
pub fn announces_a_downgrade(comment: &str) -> bool {
    let comment = comment.trim_start_matches(|c: char| !c.is_alphabetic()).to_lowercase();
    let remark = ["(", "[", ",", ".", ": ", " -", "–", "—", "\n"].iter().filter_map(|mark| comment.find(mark)).min();
    comment.split(|c: char| !c.is_alphabetic() && c != '_').find(|word| !["", "pre", "post"].contains(word))
        == Some("downgrade")
        || named_by(&comment[..remark.unwrap_or(comment.len())]) == Some(Direction::Downgrade)
}

/// The first statement that drops a table or a column which an earlier one made, or renames a column back.
pub fn first_reversal<'a>(mut statements: impl Iterator<Item = &'a Statement>) -> Option<&'a Statement> {
    let key = |path: &Path| folded(&path.to_string());
    let (mut tables, mut columns, mut renames) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    statements.find(|&statement| {
        let Statement { table, command, .. } = statement;
        match command {
            Command::Drop { .. } => return tables.contains(table),
            Command::Create(_) => tables.extend([table]),
            Command::Assert(_) => {}
            Command::Alter { clause, .. } => match clause {
                Clause::DropColumns { paths, .. } => {
                    return paths.iter().any(|path| columns.contains(&(table, key(path))));
                }
                Clause::AddColumns { columns: added, .. } => {
                    columns.extend(added.iter().map(|(column, _)| (table, key(&column.path))))
                }
                Clause::EnforceColumn { column, .. } => columns.extend([(table, key(&column.path))]),
                Clause::RenameColumn { from, to } | Clause::EnforceRename { from, to, .. } => {
                    let is_back = renames.contains(&(table, key(to), key(from)));
                    renames.insert((table, key(from), key(to)));
                    return is_back;
                }
                _ => {}
            },
        }
        false
    })
}
