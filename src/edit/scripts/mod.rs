//! Versioned scripts: a folder of `NNNN_description.sql` files, set against the history of a namespace.

mod folder;
mod history;
mod marker;
mod sections;
mod status;

pub use folder::{Script, create, read_folder};
pub use history::{Event, History, Outcome};
pub use sections::{Direction, Stage};
pub use status::{Allowances, Problem, Standing, Status};

/// Below the working directory.
pub const DEFAULT_FOLDER: &str = "migrations";
