//! The protocol with the launcher, `assets/spark/launcher.py`, which receives batches and sends back their answers.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::submit::{SparkSubmitProcess, failure};
use super::{ClusterEvent, ClusterObserver};
use crate::error::{Error, Result};
use crate::model::{SparkApplication, SparkOptions, locked};

/// YARN may keep an application waiting in its queue.
const START_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// More batches are sent than can run, so that no slot waits for hiberg and dynamic allocation sees a backlog.
const BATCHES_IN_FLIGHT_PER_SLOT: u64 = 2;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum LauncherMessage {
    Started(SparkApplication),
    Slots(u64),
    Answer { batch: u64, output: String },
    Failed(String),
}

/// A running Spark driver, and the socket to its launcher.
pub struct SparkDriver {
    /// The process, and the task that writes to its socket. Dropping the task closes the socket. `None` once stopped.
    process: Mutex<Option<(SparkSubmitProcess, AbortOnDropHandle<()>)>>,
    outbox: mpsc::UnboundedSender<String>,
    batches_sent: AtomicU64,
    state: Arc<DriverState>,
    _reader: AbortOnDropHandle<()>,
}

struct DriverState {
    /// The channel for the answer to each pending batch, or the reason why no more answers will come.
    waiting: Mutex<Result<HashMap<u64, oneshot::Sender<String>>>>,
    permits: Arc<Semaphore>,
    /// The highest number of task slots that the application has had.
    slots: AtomicU64,
}

struct LauncherOutput {
    lines: Lines<BufReader<OwnedReadHalf>>,
    log: PathBuf,
}

impl LauncherOutput {
    async fn next(&mut self) -> Result<LauncherMessage> {
        let line = self.lines.next_line().await.ok().flatten();
        match line.and_then(|line| serde_json::from_str(&line).ok()) {
            Some(LauncherMessage::Failed(cause)) => Err(failure(cause, &self.log)),
            Some(message) => Ok(message),
            None => Err(failure("its driver has stopped", &self.log)),
        }
    }
}

impl SparkDriver {
    pub async fn start(spark: &SparkOptions, name: &str, log: &Path, observer: ClusterObserver) -> Result<Self> {
        observer(ClusterEvent::Waiting(Some(format!("starting a Spark application on {}", spark.master))));
        let start = async {
            let (process, socket) = SparkSubmitProcess::start(spark, name, log).await?;
            let (reading, writing) = socket.into_split();
            let mut inbox = LauncherOutput { lines: BufReader::new(reading).lines(), log: log.into() };
            match (inbox.next().await?, inbox.next().await?) {
                (LauncherMessage::Started(application), LauncherMessage::Slots(slots)) => {
                    Ok((process, inbox, writing, application, slots))
                }
                _ => Err(Error::internal("Spark's launcher did not say that it had started")),
            }
        };
        let too_slow =
            |_| failure(format!("no application had started after {} minutes", START_TIMEOUT.as_secs() / 60), log);
        let (process, inbox, writing, application, slots) =
            tokio::time::timeout(START_TIMEOUT, start).await.map_err(too_slow)??;
        observer(ClusterEvent::Started(application));
        observer(ClusterEvent::Waiting(Some(
            "Spark has run no task yet: it begins once the cluster gives it an executor".into(),
        )));

        let state = Arc::new(DriverState {
            waiting: Mutex::new(Ok(HashMap::new())),
            permits: Semaphore::new(0).into(),
            slots: 0.into(),
        });
        state.update_slots(slots);
        let (outbox, outgoing) = mpsc::unbounded_channel();
        Ok(Self {
            process: Mutex::new(Some((process, AbortOnDropHandle::new(tokio::spawn(write_all(outgoing, writing)))))),
            outbox,
            batches_sent: 0.into(),
            _reader: AbortOnDropHandle::new(tokio::spawn(state.clone().listen(inbox, observer))),
            state,
        })
    }

    pub fn slots(&self) -> u64 {
        self.state.slots.load(Relaxed)
    }

    pub async fn admit(&self) -> Result<OwnedSemaphorePermit> {
        self.state.permits.clone().acquire_owned().await.map_err(|_| self.state.stop_reason())
    }

    /// Runs a worker with `input` as its standard input, and returns its standard output.
    pub async fn run(&self, input: String) -> Result<String> {
        let batch = self.batches_sent.fetch_add(1, Relaxed);
        let (sender, answer) = oneshot::channel();
        locked(&self.state.waiting).as_mut().map_err(|error| error.clone())?.insert(batch, sender);
        // If the socket has closed, the reader task notices too, and reports the cause.
        let _ = self.outbox.send(format!("{{\"batch\":{batch},\"input\":{}}}\n", serde_json::to_string(&input)?));
        answer.await.map_err(|_| self.state.stop_reason())
    }

    pub async fn stop(&self) {
        let Some((process, writer)) = locked(&self.process).take() else { return };
        drop(writer);
        process.wait().await;
    }
}

async fn write_all(mut lines: mpsc::UnboundedReceiver<String>, mut socket: OwnedWriteHalf) {
    while let Some(line) = lines.recv().await
        && socket.write_all(line.as_bytes()).await.is_ok()
    {}
}

impl DriverState {
    fn update_slots(&self, slots: u64) {
        let more = slots.max(1).saturating_sub(self.slots.fetch_max(slots.max(1), Relaxed));
        self.permits.add_permits((more * BATCHES_IN_FLIGHT_PER_SLOT) as usize);
    }

    fn stop_reason(&self) -> Error {
        locked(&self.waiting).as_ref().err().cloned().unwrap_or_else(|| Error::internal("Spark has been stopped"))
    }

    async fn listen(self: Arc<Self>, mut inbox: LauncherOutput, observer: ClusterObserver) {
        let cause = loop {
            match inbox.next().await {
                Ok(LauncherMessage::Slots(slots)) => self.update_slots(slots),
                Ok(LauncherMessage::Answer { batch, output }) => {
                    observer(ClusterEvent::Waiting(None));
                    if let Some(sender) = locked(&self.waiting).as_mut().ok().and_then(|all| all.remove(&batch)) {
                        let _ = sender.send(output);
                    }
                }
                Ok(_) => {}
                Err(cause) => break cause,
            }
        };
        // Store the cause before dropping the senders, so that the tasks which this wakes can read it.
        let waiting = std::mem::replace(&mut *locked(&self.waiting), Err(cause));
        drop(waiting);
        self.permits.close();
    }
}
