//! Has units rewritten, by this process's threads or by workers, and passes each result on as it comes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::Meter;
use super::committer::{Finished, Swap};
use crate::cluster::{Remote, Waiting, weight};
use crate::error::Result;
use crate::model::{Object, Unit, UnitResult};
use crate::rewrite::Rewriter;
use crate::store::Store;

pub enum Hands {
    Here(Arc<Rewriter>),
    Remote {
        remote: Remote,
        /// Of all that there is to rewrite.
        total_weight: u64,
        table_store: Store,
    },
}

type Assignment = (Unit, Option<Arc<Swap>>);

pub struct Crew {
    hands: Hands,
    meter: Arc<Meter>,
    results: mpsc::Sender<Result<Finished>>,
    running: JoinSet<()>,
    waiting: Waiting<Assignment>,
}

/// A worker with another key, endpoint or disk writes files that only it can read. One file tells for its whole batch.
async fn readable(results: Vec<UnitResult>, store: &Store) -> Result<Vec<UnitResult>> {
    if let Some(file) = results.iter().find_map(|result| result.files.first()) {
        let object = Object { uri: file.path.clone(), etag: String::new(), size: file.bytes };
        store.read(&object, file.bytes.saturating_sub(1)..file.bytes).await.map_err(|error| {
            let error = error.about("a file that a worker wrote cannot be read from here, so it was not committed");
            error.hint("Give the workers the same store, and the same SSE-C key, as this machine.").on_destination()
        })?;
    }
    Ok(results)
}

impl Crew {
    pub fn new(hands: Hands, meter: Arc<Meter>, results: mpsc::Sender<Result<Finished>>) -> Self {
        Self { hands, meter, results, running: JoinSet::new(), waiting: Waiting::default() }
    }

    /// Waits until there is room for the unit.
    pub async fn take(&mut self, unit: Unit, swap: Option<Arc<Swap>>) -> Result<()> {
        match &self.hands {
            Hands::Here(rewriter) => {
                let (meter, read) = (self.meter.clone(), unit.bytes_to_read());
                let memory = rewriter.engine().admit_unit(read).await?;
                let (rewriter, results) = (rewriter.clone(), self.results.clone());
                self.running.spawn(async move {
                    let result = rewriter.rewrite(unit).await.inspect(|result| meter.count_unit(read, result));
                    let finished = result.map(|result| Finished { result: Some(result), swap });
                    let _ = results.send(finished).await;
                    drop(memory);
                });
            }
            Hands::Remote { remote, total_weight, .. } => {
                let weight = weight(unit.bytes_to_read(), (unit.objects.len() + unit.kept_inputs.len()) as u64);
                let batching = remote.cluster.batching(*total_weight).await?;
                for batch in self.waiting.add((unit, swap), weight, batching) {
                    self.send_batch(batch).await?;
                }
            }
        }
        Ok(std::iter::from_fn(|| self.running.try_join_next()).try_for_each(|joined| joined)?)
    }

    /// Returns once every result has been passed on.
    pub async fn finish(mut self) -> Result<()> {
        if let (Hands::Remote { remote, total_weight, .. }, false) = (&self.hands, self.waiting.is_empty()) {
            for batch in self.waiting.deal(remote.cluster.batching(*total_weight).await?) {
                self.send_batch(batch).await?;
            }
        }
        while self.running.join_next().await.transpose()?.is_some() {}
        Ok(())
    }

    async fn send_batch(&mut self, batch: Vec<Assignment>) -> Result<()> {
        let Hands::Remote { remote, table_store, .. } = &self.hands else { return Ok(()) };
        let room = remote.cluster.admit().await?;
        self.meter.pause.wait_until_lifted().await;
        let (remote, meter, results) = (remote.clone(), self.meter.clone(), self.results.clone());
        let source_rows = batch.iter().flat_map(|(unit, _)| &unit.objects).map(|(_, rows)| rows).sum();
        let (units, swaps): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let store = table_store.clone();
        self.running.spawn(async move {
            match async { readable(remote.run(units).await?, &store).await }.await {
                Err(error) => drop(results.send(Err(error)).await),
                Ok(rewritten) => {
                    meter.rows_rewritten.fetch_add(source_rows, Relaxed);
                    for (result, swap) in rewritten.into_iter().zip(swaps) {
                        let _ = results.send(Ok(Finished { result: Some(result), swap })).await;
                    }
                }
            }
            drop(room);
        });
        Ok(())
    }
}
