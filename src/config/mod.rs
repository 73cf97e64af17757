//! Where hiberg keeps things on this machine, and what `config.toml` says.

mod file;
mod home;
mod machine;

pub use file::*;
pub use home::Home;
pub use machine::{Budget, peak_memory};
