//! `--every`: syncs or loads again and again, until it is cancelled or the migration is no longer open.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Begun, Host, begin, execute};
use crate::error::{Error, Kind, Result};
use crate::model::Run;
use crate::record::Migration;

/// Executes `first`, and then a sync each time the standing order `watch` falls due. `report` hears of each.
pub async fn keep_syncing(
    host: &Arc<Host>,
    first: Begun,
    watch: &str,
    mut report: impl FnMut(Result<&Run, &Error>),
) -> Result<Run> {
    let _alive = host.journal.lock(watch)?;
    let mut last = execute(host, first).await?;
    report(Ok(&last));
    let Some(destination) = last.destination.clone() else { return Ok(last) };
    let mut ended = Instant::now();
    while let Some(order) = host.journal.watch(&destination)?.filter(|order| order.id == watch) {
        if ended.elapsed() < Duration::from_secs(order.every_seconds) {
            tokio::time::sleep(Duration::from_millis(250)).await;
            continue;
        }
        // Opened anew each time, so that it picks up fresh credentials.
        let host = Arc::new(Host::open(host.home.clone())?);
        let begun = match last.settings.load {
            Some(_) => begin::load(&host, destination.clone(), last.settings.clone(), last.limits).await,
            None => {
                let options = begin::Options { limits: last.limits, spark: last.spark.clone(), ..Default::default() };
                begin::sync(&host, destination.clone(), options).await
            }
        };
        match begun {
            Ok(begun) => {
                last = execute(&host, begun).await?;
                report(Ok(&last));
            }
            Err(error) => {
                report(Err(&error));
                let open = host.table(&destination).await.and_then(|table| Migration::open(&table));
                if last.settings.load.is_none()
                    && open.is_err_and(|error| matches!(error.kind, Kind::Refused | Kind::NotFound))
                {
                    host.journal.end_watch(&destination)?;
                }
            }
        }
        ended = Instant::now();
    }
    Ok(last)
}
