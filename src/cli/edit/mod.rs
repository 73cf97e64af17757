//! The commands that edit and maintain tables.

use std::process::ExitCode;

use clap::Subcommand;

use crate::error::Result;
use crate::service::Service;

#[derive(Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self, _service: &Service) -> Result<ExitCode> {
        match self {}
    }
}
