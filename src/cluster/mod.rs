//! Has batches of tasks done by `hiberg worker` on Spark's executors. It knows nothing of what the tasks are.
//!
//! Spark may run a batch more than once. Only the first answer to each is passed on.

mod batching;
mod driver;
mod submit;
pub mod wire;

use std::path::PathBuf;
use std::sync::Arc;

pub use batching::{Batching, Waiting, weight};
use driver::Driver;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{OnceCell, OwnedSemaphorePermit};
use wire::{Reply, Task};

use crate::error::{Error, Kind, Result};
use crate::model::{Spark, SparkApplication, json};

/// For streams that [`Cluster::admit`] bounds already.
pub const MOST_BATCHES: usize = 1 << 16;

pub enum Notice {
    Waiting(Option<String>),
    Started(SparkApplication),
    /// Bytes that a worker has read and written.
    Moved(u64, u64),
}

type Observer = Arc<dyn Fn(Notice) + Send + Sync>;

/// One Spark application, which starts when it is first needed.
pub struct Cluster {
    spark: Spark,
    /// What Spark lists the application as.
    name: String,
    log: PathBuf,
    observer: Observer,
    driver: OnceCell<Result<Driver>>,
}

/// A cluster, and the job that its workers are to do tasks of.
#[derive(Clone)]
pub struct Remote {
    pub cluster: Arc<Cluster>,
    job: Arc<str>,
}

impl Cluster {
    pub fn new(
        spark: Spark,
        name: String,
        log: PathBuf,
        observer: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { spark, name, log, observer: Arc::new(observer), driver: OnceCell::new() })
    }

    async fn driver(&self) -> Result<&Driver> {
        let start = || Driver::start(&self.spark, &self.name, &self.log, self.observer.clone());
        self.driver.get_or_init(start).await.as_ref().map_err(Error::clone)
    }

    /// Waits until the cluster has room for one more batch, to be held until its answer has been dealt with.
    pub async fn admit(&self) -> Result<OwnedSemaphorePermit> {
        self.driver().await?.admit().await
    }

    /// How to batch tasks that together weigh about `total`.
    pub async fn batching(&self, total: u64) -> Result<Batching> {
        let slots = self.driver().await?.slots();
        Ok(self.spark.batch_size()?.map_or_else(|| Batching::fitting(total, slots), Batching::of_size))
    }

    /// Returns once the application has ended, and its tasks with it.
    pub async fn stop(&self) {
        if let Some(Ok(driver)) = self.driver.get() {
            driver.stop().await;
        }
    }

    pub fn for_job(self: &Arc<Self>, job: &impl Serialize) -> Result<Remote> {
        Ok(Remote { cluster: self.clone(), job: serde_json::to_string(job)?.into() })
    }
}

/// Its own hint is for the operator's machine.
fn of_a_worker(error: Error) -> Error {
    match error.about("on a Spark worker") {
        error if error.kind == Kind::Denied => {
            error.hint("Workers need credentials of their own: no profile, key or vended credential is sent to them.")
        }
        error => error,
    }
}

impl Remote {
    /// Gives one worker the job and `tasks`. The results are in their order.
    pub async fn run<T: Serialize, R: DeserializeOwned>(&self, tasks: Vec<T>) -> Result<Vec<R>> {
        let (mut input, count) = (format!("{}\n", self.job), tasks.len());
        for (id, task) in (0..).zip(tasks) {
            input.extend([serde_json::to_string(&Task { id, task })?, "\n".into()]);
        }
        let output = self.cluster.driver().await?.run(input).await?;
        let garbled = |cause: &dyn std::fmt::Display| {
            Error::internal(format!("a worker's answer cannot be used: {cause}"))
                .hint("Check that nothing but hiberg writes to the standard output of spark.hiberg.worker.")
        };
        let replies = output.lines().map(|line| json::parse(line.as_bytes())).collect::<Result<Vec<Reply<R>>, _>>();
        let mut replies = replies.map_err(|cause| garbled(&cause))?;
        replies.sort_by_key(|reply| reply.id);
        if !replies.iter().map(|reply| reply.id).eq(0..count as u64) {
            return Err(garbled(&"it does not have one line for each task"));
        }
        let result = |reply: Reply<R>| {
            (self.cluster.observer)(Notice::Moved(reply.bytes_read, reply.bytes_written));
            reply.result.ok_or_else(|| reply.error.map_or_else(|| garbled(&"a line has no result"), of_a_worker))
        };
        replies.into_iter().map(result).collect()
    }
}
