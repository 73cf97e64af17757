//! Asks for a few lines of text. It stays open, with the cause, until they are accepted.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;

use super::input::Input;
use super::{Flow, Overlay};
use crate::console::canvas::{Canvas, below, line};
use crate::console::chrome::Hints;
use crate::console::context::{Context, World};
use crate::console::text::{Note, lay_out};
use crate::console::theme::Tone;
use crate::error::{Error, Result};

/// Is given the text of each field, trimmed.
type Accept = Box<dyn Fn(&[String], &mut Context<'_>) -> Result<()>>;

pub struct Prompt {
    title: String,
    notes: Vec<Note>,
    fields: Vec<(&'static str, Input)>,
    focused: usize,
    error: Option<Error>,
    accept: Accept,
}

impl Prompt {
    /// `fields` are labels, each with the text that it begins with. There is at least one.
    pub fn new(
        title: impl Into<String>,
        notes: Vec<Note>,
        fields: impl IntoIterator<Item = (&'static str, String)>,
        accept: impl Fn(&[String], &mut Context<'_>) -> Result<()> + 'static,
    ) -> Self {
        let fields = fields.into_iter().map(|(label, text)| (label, Input::new(&text))).collect();
        Self { title: title.into(), notes, fields, focused: 0, error: None, accept: Box::new(accept) }
    }

    /// For a prompt that opens again because what was typed turned out to be wrong.
    pub fn after(self, error: Option<Error>) -> Self {
        Self { error, ..self }
    }
}

impl Overlay for Prompt {
    fn key(&mut self, key: KeyEvent, context: &mut Context<'_>) -> Flow {
        let fields = self.fields.len();
        match key.code {
            KeyCode::Esc => return Flow::Close,
            KeyCode::Tab | KeyCode::Down => self.focused = (self.focused + 1) % fields,
            KeyCode::BackTab | KeyCode::Up => self.focused = (self.focused + fields - 1) % fields,
            KeyCode::Enter => {
                let typed = self.fields.iter().map(|(_, input)| input.text().trim().to_owned()).collect::<Vec<_>>();
                match (self.accept)(&typed, context) {
                    Ok(()) => return Flow::Close,
                    Err(error) => self.error = Some(error),
                }
            }
            _ => self.fields[self.focused].1.key(key),
        }
        Flow::Stay
    }

    fn paste(&mut self, text: &str, _: &mut Context<'_>) {
        self.fields[self.focused].1.paste(text);
    }

    fn keys(&self) -> Hints {
        match self.fields.len() {
            1 => &[("Enter", "accept"), ("Ctrl-u", "clear"), ("Esc", "back")],
            _ => &[("Enter", "accept"), ("Tab", "next field"), ("Ctrl-u", "clear"), ("Esc", "back")],
        }
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, _: &World) {
        let error = self.error.iter().map(|error| Tone::Bad.note("", error.to_string()));
        let notes = error.chain(self.notes.iter().cloned()).collect::<Vec<_>>();
        let lines = self.fields.len() + 1 + lay_out(&notes, Canvas::dialog_room(area)).len();
        let inside = canvas.dialog(area, &self.title, lines);
        let margin = self.fields.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
        for (number, (label, input)) in self.fields.iter().enumerate() {
            let (sign, tone) = if number == self.focused { ('>', Tone::Key) } else { (' ', Tone::Plain) };
            let rest = canvas.put(line(inside, number), &format!("{label:margin$} {sign} "), tone);
            input.draw(canvas, rest, number == self.focused);
        }
        canvas.notes(below(inside, self.fields.len() as u16 + 1), &notes, 0);
    }
}
