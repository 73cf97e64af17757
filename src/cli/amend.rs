//! `hiberg amend`.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::confirm_flags::ConfirmFlags;
use super::output;
use crate::error::{Error, ErrorKind, Result};
use crate::model::SettingOverrides;
use crate::model::text::shell_word;
use crate::service::{Service, describe_amendment};

/// Change the settings of a migration. The next sync copies again only the objects whose rows would differ
#[derive(Args)]
#[command(
    after_help = "Column rules are added to those that the migration has. An empty value, as in --drop-column '', clears a \
setting.\n\nExample:\n  hiberg amend glue:lake.orders --schema-evolution additive"
)]
pub struct AmendArgs {
    /// The table under migration
    #[arg(value_name = "DEST")]
    destination: String,
    #[command(flatten)]
    confirm: ConfirmFlags,
    #[command(flatten)]
    settings: SettingOverrides,
}

impl AmendArgs {
    pub async fn run(self, service: &Service) -> Result<ExitCode> {
        let destination = service.table_name(&self.destination)?;
        if !self.confirm.dry_run {
            service.ensure_writable(&destination)?;
        }
        if self.settings.is_empty() {
            return Err(Error::new(ErrorKind::Usage, "no setting was given").hint("`hiberg amend --help` lists them."));
        }
        let flags = self.settings.resolve_paths()?;
        let plan = service.amendments().plan(&destination, |settings| flags.apply_to_chosen(settings)).await?;
        let is_unchanged = plan.setting_changes.is_empty();
        let (rows_added, rows_removed) = plan.next_sync.rows_added_and_removed();
        let result = json!({
            "destination": destination,
            "amended": !self.confirm.dry_run && !is_unchanged,
            "settingChanges": plan.setting_changes,
            "columnChanges": plan.column_changes(),
            "objectsToCopyAgain": plan.recopies.objects + plan.recopies.unreadable,
            "rowsToAdd": rows_added,
            "rowsToRemove": rows_removed,
            "blocker": plan.blocker,
        });
        let print = |line: String| if self.confirm.json { output::note(line) } else { output::line(line) };
        if is_unchanged {
            print(format!("{destination} has these settings already"));
        } else {
            for (label, line) in describe_amendment(&plan) {
                print(format!("  {:8} {line}", label.to_lowercase()));
            }
        }
        if !self.confirm.dry_run && !is_unchanged {
            if !self.confirm.yes {
                output::ensure_can_ask("amend")?;
                output::confirm(
                    &format!("Amend {destination}?"),
                    if plan.loses_data() { &destination.name } else { "yes" },
                )?;
            }
            service.amendments().apply(plan).await?;
            print(format!("{destination} is amended"));
            output::note(format!(
                "Next: `hiberg sync {}` copies under the new settings.",
                shell_word(&destination.to_string())
            ));
        }
        if self.confirm.json {
            output::json(&result)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
