//! Where hiberg keeps things on this machine, and what `config.toml` says.

mod catalog;
mod check;
mod file;
mod home;
mod machine;
mod mistake;
mod pyiceberg;
mod pyiceberg_file;
mod secret;

pub use catalog::{CatalogConfig, CatalogType, Login, Sse};
pub use file::*;
pub use home::{Home, expanded};
pub use machine::{Budget, locale_is_utf8, peak_memory, terminal_has_colour};
pub use secret::Secret;
