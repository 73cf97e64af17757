//! Background work for the event loop. Each screen owns its fetches, so closing it discards their results.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use crate::error::{Error, Result};
use crate::model::locked;

/// The shortest time between two updates of progress.
pub const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);

/// Spawns and counts background jobs, and wakes the event loop when one has a result.
#[derive(Clone)]
pub struct BackgroundJobs {
    pub runtime: Handle,
    wake: Arc<dyn Fn() + Send + Sync>,
    running: Arc<AtomicUsize>,
    writing: Arc<AtomicUsize>,
}

impl BackgroundJobs {
    pub fn new(runtime: Handle, wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { runtime, wake: Arc::new(wake), running: Arc::default(), writing: Arc::default() }
    }

    pub fn wake(&self) {
        (self.wake)();
    }

    pub fn are_writing(&self) -> bool {
        self.writing.load(SeqCst) > 0
    }

    /// Counts a job until the guard is dropped.
    fn count(&self, counter: &Arc<AtomicUsize>) -> JobGuard {
        counter.fetch_add(1, SeqCst);
        JobGuard(counter.clone(), self.clone())
    }

    pub fn are_running(&self) -> bool {
        self.running.load(SeqCst) > 0
    }
}

struct JobGuard(Arc<AtomicUsize>, BackgroundJobs);

impl Drop for JobGuard {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
        self.1.wake();
    }
}

struct FetchInbox<T> {
    value: Option<T>,
    outcome: Option<Result<()>>,
}

/// Sends a job's partial results to its [`Fetch`].
pub struct FetchSender<T> {
    inbox: Weak<Mutex<FetchInbox<T>>>,
    jobs: BackgroundJobs,
    last_sent: Option<Instant>,
}

impl<T> FetchSender<T> {
    /// Sends a partial result, unless one was sent within the last [`PROGRESS_INTERVAL`].
    pub fn send_throttled(&mut self, value: impl FnOnce() -> T) {
        if self.last_sent.is_none_or(|at| at.elapsed() >= PROGRESS_INTERVAL) {
            self.send(value());
        }
    }

    pub fn send(&mut self, value: T) {
        if let Some(inbox) = self.inbox.upgrade() {
            locked(&inbox).value = Some(value);
        }
        self.last_sent = Some(Instant::now());
        self.jobs.wake();
    }

    /// Whether the result is no longer wanted. Work on a blocking thread cannot be aborted, so it must check this.
    pub fn is_abandoned(&self) -> bool {
        self.inbox.strong_count() == 0
    }
}

/// The inbox for a job's results, and its abort handle if it may be aborted.
type PendingFetch<T> = (Arc<Mutex<FetchInbox<T>>>, Option<AbortHandle>);

/// A value that a background job computes. The event loop polls for it with [`Fetch::take`], and never waits.
pub struct Fetch<T> {
    pending: Option<PendingFetch<T>>,
    is_due: bool,
    /// The error of the latest attempt, if it failed.
    pub error: Option<Error>,
    /// When the latest successful attempt ended.
    succeeded_at: Option<Instant>,
}

impl<T> Default for Fetch<T> {
    fn default() -> Self {
        Self { pending: None, is_due: true, error: None, succeeded_at: None }
    }
}

impl<T> Drop for Fetch<T> {
    fn drop(&mut self) {
        self.stop();
    }
}

impl<T> Fetch<T> {
    fn stop(&mut self) {
        if let Some((_, Some(task))) = self.pending.take() {
            task.abort();
        }
    }

    /// Whether the fetch needs to be started: it never has been, or it has expired since.
    pub fn is_due(&self) -> bool {
        self.is_due
    }

    pub fn expire(&mut self) {
        self.stop();
        self.is_due = true;
    }

    pub fn is_pending(&self) -> bool {
        self.pending.is_some()
    }

    /// Whether the latest attempt has ended, in success or failure.
    pub fn is_finished(&self) -> bool {
        !self.is_due && !self.is_pending()
    }

    /// Returns the latest value, partial or final, that has arrived since the last call.
    pub fn take(&mut self) -> Option<T> {
        let (value, outcome) = {
            let mut inbox = locked(&self.pending.as_ref()?.0);
            (inbox.value.take(), inbox.outcome.take())
        };
        if let Some(outcome) = outcome {
            self.succeeded_at = if outcome.is_ok() { Some(Instant::now()) } else { self.succeeded_at };
            self.pending = None;
            self.error = outcome.err();
        }
        value
    }

    /// Describes the age of the value for display, or says that it is loading.
    pub fn age(&self) -> String {
        match self.succeeded_at.map(|at| at.elapsed().as_secs() / 60) {
            _ if !self.is_finished() => "loading…".into(),
            None => "not read".into(),
            Some(0) => "read just now".into(),
            Some(minutes @ ..60) => format!("read {minutes} min ago"),
            Some(minutes) => format!("read {} h ago", minutes / 60),
        }
    }
}

impl<T: Send + 'static> Fetch<T> {
    /// Starts `work` in place of any earlier attempt. Dropping the fetch aborts the work.
    pub fn start(&mut self, jobs: &BackgroundJobs, work: impl Future<Output = Result<T>> + Send + 'static) {
        self.stream(jobs, |_| work);
    }

    /// Like [`Self::start`], for a write, which runs to its end even if the fetch is dropped.
    pub fn start_uncancellable(
        &mut self,
        jobs: &BackgroundJobs,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) {
        let writing = jobs.count(&jobs.writing);
        self.start(jobs, work.inspect(move |_| drop(writing)));
        if let Some((_, task)) = &mut self.pending {
            *task = None;
        }
    }

    /// Like [`Self::start`], for work that sends partial results.
    pub fn stream<F>(&mut self, jobs: &BackgroundJobs, work: impl FnOnce(FetchSender<T>) -> F)
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.stop();
        let inbox = Arc::new(Mutex::new(FetchInbox { value: None, outcome: None }));
        let reply_to = Arc::downgrade(&inbox);
        let work = Box::pin(work(FetchSender { inbox: reply_to.clone(), jobs: jobs.clone(), last_sent: None }));
        let running = jobs.count(&jobs.running);
        let task = jobs.runtime.spawn(async move {
            let _running = running;
            let outcome = AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
                let cause =
                    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
                Err(Error::internal(format!("internal error in hiberg: {}", cause.unwrap_or("a panic")))
                    .hint("This is a bug. Please report it."))
            });
            if let Some(inbox) = reply_to.upgrade() {
                let mut inbox = locked(&inbox);
                inbox.outcome = Some(outcome.map(|value| inbox.value = Some(value)));
            }
        });
        self.pending = Some((inbox, Some(task.abort_handle())));
        self.is_due = false;
    }

    /// Like [`Self::stream`], on a blocking thread, for work that blocks or computes for a long time.
    pub fn compute(&mut self, jobs: &BackgroundJobs, work: impl FnOnce(FetchSender<T>) -> Result<T> + Send + 'static) {
        self.stream(jobs, |sender| async { tokio::task::spawn_blocking(|| work(sender)).await? });
    }
}
