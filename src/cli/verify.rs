//! `hiberg verify`.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use clap::Args;

use super::engine::EngineFlags;
use super::{exit_code, follow, many, output};
use crate::error::{Error, Kind, Result};
use crate::model::Limits;
use crate::model::text::counted;
use crate::service::Service;
use crate::verify::{Progress, Verification};

/// Compare a table with its source as it is now. Exits 1, naming each partition, if they differ
#[derive(Args)]
#[command(after_help = "Example:\n  hiberg verify glue:lake.orders --deep")]
pub struct Verify {
    /// The migrated table, or a pattern such as 'glue:lake.*'
    #[arg(value_name = "DEST")]
    destination: String,
    /// Read both sides in full, and compare every value
    #[arg(long)]
    deep: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    engine: EngineFlags,
}

pub fn verdict(verification: &Verification) -> String {
    let verdict = if verification.matches { "matches" } else { "differs from" };
    let compared = if verification.deep {
        format!(", every value of {} compared", counted(verification.rows_compared, "row"))
    } else {
        String::new()
    };
    let (objects, rows) = (counted(verification.source_objects, "object"), counted(verification.table_rows, "row"));
    format!("{} {verdict} its source: {objects} there, {rows} here{compared}", verification.destination)
}

impl Verify {
    pub async fn run(self, service: &Service) -> Result<ExitCode> {
        let spark = self.engine.over(None)?;
        if spark.is_some() && !self.deep {
            return Err(Error::new(Kind::Usage, "only a deep verify has work for Spark").hint("Add --deep."));
        }
        if let Some(pattern) = service.pattern(&self.destination)? {
            return many::finish::verify(service, &pattern, self.deep, self.limits, spark, self.json).await;
        }
        let (destination, progress) = (service.table_name(&self.destination)?, Arc::new(Progress::default()));
        let bar = follow::progress_bar().with_prefix("verifying");
        let draw = async {
            loop {
                tokio::time::sleep(Duration::from_millis(250)).await;
                let news = std::mem::take(&mut *crate::model::locked(&progress.news));
                news.iter().for_each(|line| bar.suspend(|| output::note(line)));
                bar.set_position(progress.done.load(Relaxed) * 1000 / progress.total.load(Relaxed).max(1));
            }
        };
        let verification = tokio::select! {
            verification = service.verify(&destination, self.deep, self.limits, spark, progress.clone()) => verification,
            never = draw => never,
        };
        bar.finish_and_clear();
        let verification = verification?;
        if self.json {
            output::json(&verification)?;
        } else {
            verification.differences().iter().for_each(output::line);
            output::line(verdict(&verification));
            verification.allowances().iter().for_each(|allowance| output::line(format!("  {allowance}")));
        }
        if !verification.partitions.is_empty() && !self.json {
            output::note("Next: `hiberg sync` copies what is behind, and copies again what is damaged in the table.");
        }
        Ok(exit_code(!verification.matches))
    }
}
