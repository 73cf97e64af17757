use crate::error::Result;
use crate::service::Service;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self, _service: &Service) -> Result<std::process::ExitCode> {
        match self {}
    }
}
