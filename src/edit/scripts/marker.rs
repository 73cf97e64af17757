//! Knows a comment that was meant to open a section. As a plain comment, it would make the downgrade a part of the upgrade.

use super::sections::{Direction, Stage};
use crate::edit::nearest;

/// What people and other tools put around the word that counts.
const FILLERS: [&str; 21] = [
    "begin",
    "below",
    "for",
    "goose",
    "here",
    "migrate",
    "migration",
    "of",
    "on",
    "part",
    "post",
    "pre",
    "script",
    "section",
    "sql",
    "start",
    "starts",
    "statements",
    "steps",
    "the",
    "to",
];

fn telling_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty() && !FILLERS.contains(word))
}

/// The direction that `text` names, if it says nothing else.
pub fn named_by(text: &str) -> Option<Direction> {
    let text = text.trim().to_lowercase();
    match telling_words(&text).collect::<String>().as_str() {
        "up" if !text.starts_with("up to") => Some(Direction::Upgrade),
        "down" | "rollback" | "undo" | "revert" => Some(Direction::Downgrade),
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
    comment.split(|c: char| !c.is_alphabetic()).find(|word| !["", "pre", "post"].contains(word)) == Some("downgrade")
        || named_by(&comment[..remark.unwrap_or(comment.len())]) == Some(Direction::Downgrade)
}
