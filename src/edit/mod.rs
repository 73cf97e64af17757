//! Table edits: one engine for the console's editor, `hiberg sql` and versioned scripts.
//!
//! ```text
//! text ─> statements ─> a draft of each table ─> its diff, its commit, and the statements that undo it
//! ```
//!
//! [`plan`] is pure, so the editor runs it on every key. Only the scripts' folder and history are read here.

mod columns;
mod diff;
mod draft;
mod enforce;
mod layout;
mod managed;
mod name_mapping;
mod plan;
mod properties;
pub mod scripts;
mod snapshots;
pub mod sql;
#[cfg(test)]
pub mod tests;
mod tree;

pub use diff::{Difference, Sign};
pub use plan::{Plan, Subject, Subjects, TablePlan, plan};

use crate::error::Error;
use crate::model::pasted;

/// An error, and the byte of the text that it is about.
#[derive(Clone, Debug)]
pub struct Fault {
    pub at: usize,
    pub error: Error,
}

impl Fault {
    fn new(at: usize, cause: impl Into<String>) -> Self {
        Self { at, error: Error::refused(cause) }
    }

    fn hint(self, hint: impl Into<String>) -> Self {
        Self { error: self.error.hint(hint), ..self }
    }

    /// The line and the column, in characters, both counted from 1.
    pub fn position(&self, text: &str) -> (usize, usize) {
        let before = &text[..text.floor_char_boundary(self.at)];
        (before.matches('\n').count() + 1, before.chars().rev().take_while(|&c| c != '\n').count() + 1)
    }

    pub fn located(self, text: &str) -> Error {
        let (line, column) = self.position(text);
        // Any space separates words, and the rest of the line may be a comment or a string.
        let suspect = text[text.floor_char_boundary(self.at)..].chars().next().filter(|c| !c.is_whitespace());
        Error { message: pasted::explained(&self.error.message, suspect), ..self.error }
            .about(format!("line {line}, column {column}"))
    }
}

/// The candidate that `typed` is most likely a slip for.
fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let alike = candidates.into_iter().filter(|candidate| candidate.len().abs_diff(typed.len()) <= 2);
    let distances = alike.map(|candidate| (strsim::osa_distance(&typed, &candidate.to_lowercase()), candidate));
    distances.filter(|&(distance, _)| distance <= 2 && distance < typed.len()).min().map(|(_, candidate)| candidate)
}
