//! What opens over a screen and takes every key until it closes.

mod confirm;
mod input;
mod pager;
mod palette;
mod prompt;

pub use confirm::{Confirm, Question};
use crossterm::event::KeyEvent;
pub use input::FilterLine;
pub use pager::Pager;
pub use palette::{Directory, Palette};
pub use prompt::Prompt;
use ratatui::layout::Rect;

use super::canvas::Canvas;
use super::chrome::Hints;
use super::context::{Context, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Stay,
    Close,
}

pub trait Overlay {
    fn key(&mut self, key: KeyEvent, context: &mut Context<'_>) -> Flow;

    /// Pasted text is only ever text.
    fn paste(&mut self, _text: &str, _context: &mut Context<'_>) {}

    fn poll(&mut self, _context: &mut Context<'_>) -> Flow {
        Flow::Stay
    }

    /// For the footer.
    fn keys(&self) -> Hints;

    /// `area` reaches from the heading to the status line.
    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, world: &World);
}
