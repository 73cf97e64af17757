//! The editor's text input, with completion and a history of drafts.

use crossterm::event::KeyEvent;
use tui_textarea::{CursorMove, TextArea};

use super::complete::{TableNames, candidates};
use crate::edit::sql::{TokenKind, lex_leniently};
use crate::model::text::printable;

/// The draft that is being typed.
#[derive(Default)]
pub struct SqlInput {
    area: TextArea<'static>,
    /// The candidates that Tab cycles through, and the index of the one that is in the text.
    pub completions: Option<(Vec<String>, usize)>,
    /// Earlier drafts, oldest first.
    pub history: Vec<String>,
    /// While an earlier draft is shown: its index in `history`, and the text that it replaced.
    recalled: Option<(usize, String)>,
}

impl SqlInput {
    pub fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    /// Returns the cursor's byte offset in the text.
    pub fn cursor(&self) -> usize {
        let (row, column) = self.area.cursor();
        let lines = self.area.lines();
        lines[..row].iter().map(|line| line.len() + 1).sum::<usize>()
            + lines[row].chars().take(column).map(char::len_utf8).sum::<usize>()
    }

    pub fn key(&mut self, key: KeyEvent) {
        self.completions = None;
        if self.area.input(key) {
            self.recalled = None;
        }
    }

    pub fn insert(&mut self, text: &str) {
        self.completions = None;
        self.recalled = None;
        self.area
            .insert_str(text.replace("\r\n", "\n").split(['\r', '\n']).map(printable).collect::<Vec<_>>().join("\n"));
    }

    /// Replaces the whole text, in a way that undo can reverse.
    pub fn replace(&mut self, text: &str) {
        self.area.select_all();
        self.area.cut();
        self.area.cancel_selection();
        self.insert(text.trim_end());
    }

    /// Adds a statement on a line of its own, with the cursor between its two halves.
    pub fn add_statement(&mut self, before_cursor: &str, after_cursor: &str) {
        let text = self.text();
        let last = lex_leniently(&text).0.into_iter().rfind(|token| token.kind != TokenKind::Comment);
        if let Some(unended) = last.filter(|last| last.kind != TokenKind::Symbol || last.value != ";") {
            self.replace(&format!("{};{}", &text[..unended.range.end], &text[unended.range.end..]));
        }
        self.area.cancel_selection();
        self.area.move_cursor(CursorMove::Bottom);
        self.area.move_cursor(CursorMove::End);
        let line_end = if self.area.cursor().1 > 0 { "\n" } else { "" };
        self.insert(&format!("{line_end}{before_cursor}{after_cursor}"));
        after_cursor.chars().for_each(|_| self.area.move_cursor(CursorMove::Back));
    }

    /// Completes the word at the cursor, or moves to the next candidate. Returns false if there is no candidate.
    pub fn complete(&mut self, table: &str, names: &TableNames) -> bool {
        let (replaced, all, position) = match self.completions.take() {
            Some((all, position)) => (all[position].clone(), all.clone(), (position + 1) % all.len()),
            None => {
                let text = self.text();
                let (word, all) = candidates(&text[..self.cursor()], table, names);
                (word.to_owned(), all, 0)
            }
        };
        let Some(chosen) = all.get(position) else { return false };
        self.area.cancel_selection();
        replaced.chars().for_each(|_| self.area.move_cursor(CursorMove::Back));
        self.area.delete_str(replaced.chars().count());
        self.insert(&printable(chosen));
        self.completions = (all.len() > 1).then_some((all, position));
        true
    }

    /// Shows the previous or the next draft in the history. Returns false if there is none.
    pub fn recall(&mut self, is_earlier: bool) -> bool {
        let (now, current_text) = self.recalled.clone().unwrap_or_else(|| (self.history.len(), self.text()));
        let next =
            if is_earlier { now.checked_sub(1) } else { Some(now + 1).filter(|&next| next <= self.history.len()) };
        let Some(next) = next else { return false };
        self.replace(&self.history.get(next).unwrap_or(&current_text).clone());
        self.recalled = Some((next, current_text));
        true
    }

    /// Adds `text` to the history, and clears the input if it still holds that text.
    pub fn move_to_history(&mut self, text: &str) {
        self.history.retain(|earlier| earlier != text.trim());
        self.history.push(text.trim().into());
        if self.text() == text {
            self.replace("");
        }
    }
}
