//! The commands that open the console.

use std::process::ExitCode;

use clap::Subcommand;

use crate::error::{Error, Kind, Result};
use crate::service::Service;

#[derive(Subcommand)]
pub enum Command {}

/// `None` is `hiberg` with no command.
pub async fn run(_command: Option<Command>, _service: &Service) -> Result<ExitCode> {
    Err(Error::new(Kind::Usage, "a command is needed").hint("See `hiberg --help`."))
}
