//! The commands that open the console.

use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::output;
use crate::config::CatalogType;
use crate::console::{self, UiConfig};
use crate::demo::DemoLake;
use crate::error::{Error, Result};
use crate::service::Service;

/// The subcommands that open the console.
#[derive(Subcommand)]
pub enum ConsoleCommand {
    Demo(DemoArgs),
}

/// Make a sample lake, with no AWS account and no network, and open the console on it
#[derive(Args)]
#[command(after_help = "Example:\n  hiberg demo --reset")]
pub struct DemoArgs {
    /// Discard the sample lake, including its migrated tables, and make it again
    #[arg(long)]
    reset: bool,
    /// Only make the lake, and print its folder. Set HIBERG_HOME to that folder to run any command on it
    #[arg(long)]
    no_console: bool,
    /// Add a day to sales.orders and overwrite one of its files, so that a sync has work. Opens no console
    #[arg(long)]
    change_source: bool,
}

/// Opens the console or the demo. `command` is `None` when `hiberg` is run without a command.
pub async fn run(command: Option<ConsoleCommand>, service: &Service) -> Result<ExitCode> {
    let Some(ConsoleCommand::Demo(flags)) = command else {
        let is_at_aws = |name: &&str| {
            service.config().catalog(name).is_ok_and(|settings| {
                matches!(settings.catalog_type, CatalogType::Glue | CatalogType::S3Tables)
                    || settings.signing_name.is_some()
            })
        };
        super::mfa::ask_ahead(
            service,
            service.config().catalogs.keys().map(String::as_str).filter(is_at_aws).collect(),
        )
        .await;
        return open(service.clone(), UiConfig::of(service.config())?);
    };
    if service.is_read_only() && (flags.reset || flags.change_source) {
        return Err(
            Error::refused("the demo cannot be changed in read-only mode").hint("Run hiberg without --read-only.")
        );
    }
    let demo = DemoLake::beside(service.home());
    demo.make(flags.reset).await?;
    if flags.change_source {
        output::line(demo.change_source()?);
    } else if flags.no_console {
        if let Some(root) = &demo.home.root {
            output::line(root.to_string_lossy());
        }
        print_demo_usage(&demo);
    } else {
        // The operator's own key bindings and theme apply in the demo too.
        let ui = UiConfig::of(service.config())?;
        if !console::has_terminal() {
            output::note("There is no terminal to open the console on.");
            print_demo_usage(&demo);
            return Ok(ExitCode::SUCCESS);
        }
        return open(Service::open(demo.home, service.is_read_only())?, ui);
    }
    Ok(ExitCode::SUCCESS)
}

fn open(service: Service, ui: UiConfig) -> Result<ExitCode> {
    crate::store::mfa::set_prompt(None);
    let exit_info = console::run(service, ui)?;
    exit_info.notes.iter().for_each(output::note);
    if let Some(demo) = &exit_info.demo {
        print_demo_usage(demo);
    }
    Ok(exit_info.signal.map_or(ExitCode::SUCCESS, |signal| ExitCode::from(128 + signal)))
}

fn print_demo_usage(demo: &DemoLake) {
    output::note("Commands work on the sample lake too, as in:");
    output::note(format!("  {} plan sales.returns", demo.command_prefix()));
}
