//! Beginning a load. The caller hands it to an executor.

use super::{Action, Scheduled, Service};
use crate::error::Result;
use crate::executor::begin;
use crate::model::{Limits, Load, Settings, TableName};

impl Service {
    /// With `every_seconds`, it is repeated with that pause until it is cancelled.
    pub async fn load(
        &self,
        destination: TableName,
        load: Load,
        settings: Settings,
        limits: Limits,
        every_seconds: Option<u64>,
    ) -> Result<Scheduled> {
        let mut action = Action::on("load", &destination);
        let flags =
            settings.flags().into_iter().map(|flag| if flag == "--in-place" { "--register".into() } else { flag });
        action.arguments.extend(load.paths.iter().cloned().chain(load.flags()).chain(flags));
        action.arguments.extend(every_seconds.map(|seconds| format!("--every={seconds}s")));
        let paths = load.paths.clone();
        let settings = Settings { load: Some(Load { watching: every_seconds.is_some(), ..load }), ..settings };
        let work = self.repeating(
            &destination,
            every_seconds,
            paths,
            begin::load(&self.host, destination.clone(), settings, limits),
        );
        self.write(action.flag("--yes", true), work, |scheduled| Some(&scheduled.begun.run)).await
    }
}
