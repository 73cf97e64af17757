//! Beginning runs, and steering those that are under way. The caller hands each [`Begun`] run to an executor.

use super::{Action, Service};
use crate::error::{Error, Kind, Result};
use crate::executor::Begun;
use crate::executor::begin::{self, Options};
use crate::journal::Watch;
use crate::model::{Limits, Run, Settings, SourceName, Spark, State, TableName, random_id, text};

/// A run that may be the first of a series.
pub struct Scheduled {
    pub begun: Begun,
    /// The id of the standing order that its executor is to keep, if the run is to be repeated.
    pub watch: Option<String>,
}

pub fn standing_order(every_seconds: u64) -> Result<Watch> {
    match every_seconds {
        0 => Err(Error::new(Kind::Usage, "--every is at least 1s")),
        _ => Ok(Watch { id: format!("watch-{}", random_id(12)), every_seconds, paths: Vec::new() }),
    }
}

impl Service {
    /// Writes to no catalog and no bucket, so it is allowed in read-only mode.
    pub fn plan(&self, source: SourceName, settings: Settings, limits: Limits) -> Result<Begun> {
        begin::plan(&self.host, source, settings, limits)
    }

    pub async fn start(
        &self,
        source: SourceName,
        destination: TableName,
        settings: Settings,
        options: Options,
    ) -> Result<Begun> {
        let mut action = Action::on("start", &destination).flag("--review", options.review);
        action.arguments.insert(0, source.to_string());
        action.arguments.extend(settings.flags().into_iter().chain(options.spark.iter().flat_map(Spark::flags)));
        self.write(action, begin::start(&self.host, source, destination.clone(), settings, options), |begun| {
            Some(&begun.run)
        })
        .await
    }

    /// With `every_seconds`, it is repeated with that pause until it is cancelled.
    pub async fn sync(
        &self,
        destination: TableName,
        options: Options,
        every_seconds: Option<u64>,
    ) -> Result<Scheduled> {
        let mut action = Action::on("sync", &destination)
            .flag("--review", options.review)
            .flag("--discard-foreign", options.discard_foreign);
        action.arguments.extend(every_seconds.map(|seconds| format!("--every={seconds}s")));
        action.arguments.extend(options.spark.iter().flat_map(Spark::flags));
        let work = self.repeating(
            &destination,
            every_seconds,
            Vec::new(),
            begin::sync(&self.host, destination.clone(), options),
        );
        self.write(action, work, |scheduled| Some(&scheduled.begun.run)).await
    }

    /// Begins a run and, with `every_seconds`, gives the standing order to repeat it.
    pub(super) async fn repeating(
        &self,
        destination: &TableName,
        every_seconds: Option<u64>,
        paths: Vec<String>,
        begin: impl Future<Output = Result<Begun>>,
    ) -> Result<Scheduled> {
        let watch = every_seconds.map(standing_order).transpose()?.map(|watch| Watch { paths, ..watch });
        // The new order takes the place of the old one.
        if let Some((new, old)) = watch.as_ref().zip(self.host.journal.live_watch(destination)?)
            && let Some(path) = old.paths.iter().find(|path| !new.paths.contains(path))
        {
            return Err(Error::refused(format!("a load into {destination} is watching {path} already"))
                .hint("A table has one watch. Name that path too, or end it with `hiberg cancel`."));
        }
        let begun = begin.await?;
        watch.iter().try_for_each(|watch| self.host.journal.set_watch(destination, watch))?;
        Ok(Scheduled { begun, watch: watch.map(|watch| watch.id) })
    }

    /// Ends a review, stops a run and ends repeated syncs, whichever there are. Returns the latest run.
    pub async fn cancel(&self, destination: &TableName) -> Result<Run> {
        let work = async {
            let was_watched = self.host.journal.end_watch(destination)?;
            self.host.journal.update(&self.latest_run(destination)?.migration_id, |run| {
                match run.state {
                    State::PendingReview => run.end(State::Cancelled, None),
                    // Its turn in its batch has not come, and may be hours away.
                    _ if run.batch_id.is_some() && run.executor_pid.is_none() => run.end(State::Cancelled, None),
                    state if state.has_executor() => (run.state, run.paused) = (State::Cancelling, false),
                    _ if was_watched => {}
                    state => {
                        return Err(Error::refused(format!(
                            "{destination} has no run to cancel: its latest has ended ({state})"
                        ))
                        .hint("`hiberg sync` begins another."));
                    }
                }
                Ok(())
            })
        };
        self.write(Action::on("cancel", destination), work, |run| Some(run)).await
    }

    /// A paused run keeps its process, commits what is finished, and begins no new work.
    pub async fn set_paused(&self, destination: &TableName, paused: bool) -> Result<Run> {
        let work = async {
            self.host.journal.update(&self.latest_run(destination)?.migration_id, |run| {
                if !run.state.has_executor() || run.state == State::Cancelling {
                    let hint = format!(
                        "Only a running copy is paused and resumed. `hiberg sync {}` carries on a stopped one.",
                        text::shell_word(&run.subject())
                    );
                    return Err(Error::refused(format!(
                        "the latest run of {destination} is not copying ({})",
                        run.state
                    ))
                    .hint(hint));
                }
                if std::mem::replace(&mut run.paused, paused) && !paused {
                    run.note("resumed");
                }
                Ok(())
            })
        };
        self.write(Action::on(if paused { "pause" } else { "resume" }, destination), work, |run| Some(run)).await
    }
}
