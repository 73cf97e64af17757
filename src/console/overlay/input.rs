//! One line of typed text, and the filter that is typed on the status line.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Position, Rect};
use ratatui::widgets::Clear;
use tui_textarea::TextArea;

use super::{Flow, Overlay};
use crate::console::action::Action;
use crate::console::canvas::{Canvas, after, line};
use crate::console::chrome::Hints;
use crate::console::context::{Context, Request, World};
use crate::console::text::cut_start;
use crate::console::theme::Tone;
use crate::model::text::printable;

const LONGEST_PASTE: usize = 4_096;

pub struct Input(TextArea<'static>);

impl Input {
    pub fn new(text: &str) -> Self {
        let mut area = TextArea::default();
        area.insert_str(printable(text));
        Self(area)
    }

    pub fn text(&self) -> &str {
        &self.0.lines()[0]
    }

    pub fn key(&mut self, key: KeyEvent) {
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Char('u'), true) => *self = Self::new(""),
            (KeyCode::Enter | KeyCode::Tab, _) | (KeyCode::Char('m'), true) => {}
            _ => drop(self.0.input(key)),
        }
    }

    pub fn paste(&mut self, text: &str) {
        self.0.insert_str(printable(text.trim()).chars().take(LONGEST_PASTE).collect::<String>());
    }

    pub fn draw(&self, canvas: &mut Canvas<'_>, area: Rect, focused: bool) {
        let at = self.text().char_indices().nth(self.0.cursor().1).map_or(self.text().len(), |(at, _)| at);
        let (before, behind) = self.text().split_at(at);
        let rest = canvas.put(area, &cut_start(before, usize::from(area.width).saturating_sub(1)), Tone::Strong);
        canvas.put(rest, behind, Tone::Strong);
        if focused && !rest.is_empty() {
            canvas.cursor = Some(Position::new(rest.x, rest.y));
        }
    }
}

pub struct FilterLine(Input);

impl FilterLine {
    pub fn new(filter: &str) -> Self {
        Self(Input::new(filter))
    }
}

impl Overlay for FilterLine {
    fn key(&mut self, key: KeyEvent, context: &mut Context<'_>) -> Flow {
        let request = match key.code {
            KeyCode::Enter => return Flow::Close,
            KeyCode::Esc => Request::Filter(String::new()),
            KeyCode::Up => Request::Act(Action::Up),
            KeyCode::Down => Request::Act(Action::Down),
            _ => {
                self.0.key(key);
                Request::Filter(self.0.text().into())
            }
        };
        context.requests.push(request);
        if key.code == KeyCode::Esc { Flow::Close } else { Flow::Stay }
    }

    fn paste(&mut self, text: &str, context: &mut Context<'_>) {
        self.0.paste(text);
        context.requests.push(Request::Filter(self.0.text().into()));
    }

    fn keys(&self) -> Hints {
        &[("Enter", "keep the filter"), ("Esc", "clear it")]
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, _: &World) {
        let place = line(area, usize::from(area.height).saturating_sub(1));
        canvas.widget(place, Clear);
        let rest = canvas.put(after(place, 1), "/", Tone::Key);
        self.0.draw(canvas, rest, true);
    }
}
