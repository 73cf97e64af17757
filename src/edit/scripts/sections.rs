//! Cuts a script into its sections, and parses each.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::edit::sql::{Lexeme, Scope, Statement, TokenKind, lex, parse_part};
use crate::edit::{Fault, nearest};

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
pub type Sections = BTreeMap<Section, Vec<Statement>>;

/// The section that a comment on a line of its own opens.
fn opened_by(text: &str, comment: &Lexeme) -> Result<Option<Section>, Fault> {
    let before = text[..comment.range.start].trim_end_matches(|c: char| c.is_whitespace() && c != '\n');
    let is_alone = (before.is_empty() || before.ends_with('\n')) && text[comment.range.clone()].starts_with("--");
    if comment.kind != TokenKind::Comment || !is_alone {
        return Ok(None);
    }
    let word = comment.value.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase().replace(['_', ' '], "-");
    let sections = [Direction::Upgrade, Direction::Downgrade]
        .into_iter()
        .flat_map(|direction| Stage::ALL.map(|stage| (direction, stage)));
    let sections =
        sections.map(|(direction, stage)| (stage.name(direction), (direction, stage))).collect::<BTreeMap<_, _>>();
    // Taken for a plain comment, a slip here would run the downgrade as a part of the upgrade.
    let meant = match word.as_str() {
        "up" => Some("upgrade"),
        "down" | "rollback" | "undo" => Some("downgrade"),
        _ => nearest(&word, sections.keys().map(String::as_str)),
    };
    match (sections.get(&word), meant) {
        (None, Some(meant)) => Err(Fault::new(comment.range.start, format!("there is no section `{word}`"))
            .hint(format!("Write `-- {meant}`, or reword the comment."))),
        (section, _) => Ok(section.copied()),
    }
}

pub fn parse(text: &str, scope: &Scope) -> Result<Sections, Fault> {
    let (mut parts, mut open) = (BTreeMap::<Section, Vec<Lexeme>>::new(), None);
    for lexeme in lex(text)? {
        if let Some(section @ (direction, stage)) = opened_by(text, &lexeme)? {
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
    parts.into_iter().map(|(section, lexemes)| Ok((section, parse_part(text, &lexemes, scope)?))).collect()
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
