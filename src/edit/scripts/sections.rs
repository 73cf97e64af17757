//! Cuts a script into its sections, and parses each.

use std::collections::BTreeMap;

use serde::Serialize;

use super::marker;
use crate::edit::Fault;
use crate::edit::sql::{Lexeme, Scope, Statement, TokenKind, lex, parse_part};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Direction {
    Upgrade,
    Downgrade,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Pre,
    Main,
    Post,
}

impl Direction {
    pub fn name(self) -> &'static str {
        ["upgrade", "downgrade"][self as usize]
    }
}

impl Stage {
    pub const ALL: [Self; 3] = [Self::Pre, Self::Main, Self::Post];

    pub fn name(self, direction: Direction) -> String {
        format!("{}{}", ["pre-", "", "post-"][self as usize], direction.name())
    }
}

type Section = (Direction, Stage);
const UPGRADE: Section = (Direction::Upgrade, Stage::Main);
pub type Sections = BTreeMap<Section, Vec<Statement>>;

/// The section that a comment opens. `open` is the one that it stands in.
fn opened_by(text: &str, comment: &Lexeme, open: Option<Section>) -> Result<Option<Section>, Fault> {
    let before = text[..comment.range.start].trim_end_matches(|c: char| c.is_whitespace() && c != '\n');
    let is_alone = before.is_empty() || before.ends_with('\n');
    if comment.kind != TokenKind::Comment || !(is_alone || before.ends_with(';')) {
        return Ok(None);
    }
    let name = comment.value.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase().replace(['_', ' '], "-");
    let section = [Direction::Upgrade, Direction::Downgrade]
        .into_iter()
        .flat_map(|direction| Stage::ALL.map(|stage| (direction, stage)))
        .find(|&(direction, stage)| stage.name(direction) == name);
    if section.is_some() && is_alone && text[comment.range.clone()].starts_with("--") {
        return Ok(section);
    }
    let ends_upgrade = matches!(open, Some((Direction::Upgrade, _))) && marker::announces_a_downgrade(&comment.value);
    let Some(direction) = marker::named_by(&comment.value).or(ends_upgrade.then_some(Direction::Downgrade)) else {
        return Ok(None);
    };
    let stage = [("pre", Stage::Pre), ("post", Stage::Post)].into_iter().find(|(prefix, _)| name.starts_with(prefix));
    let stage = stage.map_or(Stage::Main, |(_, stage)| stage);
    // Such as `-- upgrade to v2`, where it could change nothing.
    let is_title = name.contains(|c: char| c.is_ascii_digit()) && open.is_none_or(|open| open == UPGRADE);
    if (direction, stage) == UPGRADE && is_title {
        return Ok(None);
    }
    let meant = stage.name(direction);
    Err(Fault::new(comment.range.start, "this comment looks like a section's marker, but is not one")
        .hint(format!("Write `-- {meant}` alone on its line, or reword the comment.")))
}

pub fn parse(text: &str, scope: &Scope) -> Result<Sections, Fault> {
    let (mut parts, mut open) = (BTreeMap::<Section, Vec<Lexeme>>::new(), None);
    for lexeme in lex(text)? {
        if let Some(section @ (direction, stage)) = opened_by(text, &lexeme, open)? {
            if parts.insert(section, Vec::new()).is_some() {
                return Err(Fault::new(
                    lexeme.range.start,
                    format!("the section {} is there twice", stage.name(direction)),
                )
                .hint("Join the two."));
            }
            open = Some(section);
        } else if let Some(section) = open {
            parts.entry(section).or_default().push(lexeme);
        } else if lexeme.kind != TokenKind::Comment {
            return Err(Fault::new(lexeme.range.start, "this statement is in no section")
                .hint("Put the line `-- upgrade` above it."));
        }
    }
    let parsed = parts.into_iter().map(|(section, lexemes)| Ok((section, parse_part(text, &lexemes, scope)?)));
    let sections = parsed.collect::<Result<Sections, Fault>>()?;
    if !sections.contains_key(&(Direction::Downgrade, Stage::Main))
        && let Some(statement) = marker::first_reversal(sections.values().flatten())
    {
        return Err(Fault::new(statement.at, "this takes back what the script has just done, as a downgrade would")
            .hint("Put the line `-- downgrade` above the downgrade, or at the end if there is none."));
    }
    Ok(sections)
}

#[test]
fn fuzzed_scripts() {
    let valid = "/* why */\n-- pre-upgrade\nASSERT TABLE t HAS (a int NOT NULL);\n-- upgrade\nCREATE TABLE u (id bigint COMMENT 'k');\n\
        ALTER TABLE t RENAME COLUMN a TO b; -- note\n-- downgrade\nDROP TABLE IF EXISTS u;\n";
    let scope = Scope::of(&crate::edit::tests::name());
    crate::fuzz::survives(&[valid], |text| {
        parse(text, &scope).inspect_err(|fault| assert!(text.is_char_boundary(fault.at))).is_ok()
    });
}
