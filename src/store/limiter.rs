//! Limits a process's concurrent requests and bandwidth, and records why a request is waiting.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::Result;
use crate::model::locked;

const MIN_REQUESTS: usize = 4;
const INITIAL_REQUESTS: usize = 64;
const MAX_REQUESTS: usize = 192;
/// The most multipart upload parts, of 8 MiB or more each, that are in flight across all uploads.
const PARTS_IN_FLIGHT: usize = 8;
const REQUEST_DEADLINE_SECONDS: u64 = 60;
const SHORT_REQUEST_DEADLINE_SECONDS: u64 = 8;

/// Limits concurrent requests and bandwidth, and counts the bytes read and written.
pub struct RateLimiter {
    requests: Semaphore,
    window: Mutex<ConcurrencyWindow>,
    pub(super) parts: std::sync::Arc<Semaphore>,
    bytes_per_second: AtomicU64,
    /// The time at which the bandwidth limit will have allowed all the bytes reserved so far.
    paced_until: Mutex<Instant>,
    waiting: Mutex<Option<(String, Instant)>>,
    read: AtomicU64,
    written: AtomicU64,
    request_deadline_seconds: AtomicU64,
    /// For each run that waits out outages, the token that ends its waiting, and the longest outage.
    outage_timeouts: Mutex<Vec<(CancellationToken, Duration)>>,
    answered_services: Mutex<Vec<String>>,
}

/// The number of requests allowed at once: it grows by one per round of successes, and halves under throttling.
struct ConcurrencyWindow {
    limit: usize,
    /// Permits to withhold as their requests end, after the limit has shrunk.
    permits_to_withhold: usize,
    successes: usize,
    last_shrunk: Option<Instant>,
}

impl Default for RateLimiter {
    fn default() -> Self {
        Self {
            requests: Semaphore::new(INITIAL_REQUESTS),
            window: Mutex::new(ConcurrencyWindow {
                limit: INITIAL_REQUESTS,
                permits_to_withhold: 0,
                successes: 0,
                last_shrunk: None,
            }),
            parts: Semaphore::new(PARTS_IN_FLIGHT).into(),
            bytes_per_second: AtomicU64::new(0),
            paced_until: Mutex::new(Instant::now()),
            waiting: Mutex::new(None),
            read: AtomicU64::new(0),
            written: AtomicU64::new(0),
            request_deadline_seconds: AtomicU64::new(REQUEST_DEADLINE_SECONDS),
            outage_timeouts: Mutex::default(),
            answered_services: Mutex::default(),
        }
    }
}

impl RateLimiter {
    pub fn limit_bandwidth(&self, bytes_per_second: Option<u64>) {
        self.bytes_per_second.store(bytes_per_second.unwrap_or(0), Relaxed);
    }

    /// The longest that a request may take, or a transfer may go without progress.
    pub fn request_deadline(&self) -> Duration {
        Duration::from_secs(self.request_deadline_seconds.load(Relaxed))
    }

    /// For a command whose requests are all small, and whose operator waits for it.
    pub fn shorten_request_deadline(&self) {
        self.request_deadline_seconds.store(SHORT_REQUEST_DEADLINE_SECONDS, Relaxed);
    }

    /// Makes requests wait out an outage of up to `timeout`, until `run` is cancelled or the guard is dropped.
    pub fn tolerate_outages(&self, timeout: Duration, run: &CancellationToken) -> DropGuard {
        let token = run.child_token();
        let mut timeouts = locked(&self.outage_timeouts);
        timeouts.retain(|(token, _)| !token.is_cancelled());
        timeouts.push((token.clone(), timeout));
        token.drop_guard()
    }

    pub fn outage_timeout(&self) -> Duration {
        locked(&self.outage_timeouts)
            .iter()
            .filter(|(token, _)| !token.is_cancelled())
            .map(|(_, timeout)| *timeout)
            .max()
            .unwrap_or_default()
    }

    pub(super) fn has_answered(&self, service: &str) -> bool {
        locked(&self.answered_services).iter().any(|known| known == service)
    }

    pub(super) fn record_answer(&self, service: &str) {
        if !self.has_answered(service) {
            locked(&self.answered_services).push(service.into());
        }
    }

    /// Bytes read and written so far.
    pub fn totals(&self) -> (u64, u64) {
        (self.read.load(Relaxed), self.written.load(Relaxed))
    }

    /// The reason why a request is waiting to be retried, if one is waiting or was within the last second.
    pub fn waiting(&self) -> Option<String> {
        let (reason, until) = locked(&self.waiting).clone()?;
        let now = Instant::now();
        let left = until.saturating_duration_since(now).as_secs_f64().ceil().max(1.0);
        (now < until + Duration::from_secs(1)).then(|| format!("{reason}, retry in {left} s"))
    }

    pub(super) fn count_read(&self, bytes: u64) {
        self.read.fetch_add(bytes, Relaxed);
    }

    pub(super) fn count_written(&self, bytes: u64) {
        self.written.fetch_add(bytes, Relaxed);
    }

    /// Reserves `bytes` of bandwidth, and returns the time at which the limit allows them. `None` if there is no limit.
    pub(super) fn reserve_bandwidth(&self, bytes: u64) -> Option<Instant> {
        let rate = Some(self.bytes_per_second.load(Relaxed)).filter(|&rate| rate > 0)?;
        let mut until = locked(&self.paced_until);
        *until = (*until).max(Instant::now()) + Duration::from_secs_f64(bytes as f64 / rate as f64);
        Some(*until)
    }

    pub(super) async fn wait_for_bandwidth(&self, bytes: u64) {
        if let Some(allowed_at) = self.reserve_bandwidth(bytes) {
            tokio::time::sleep_until(allowed_at.into()).await;
        }
    }

    pub(super) async fn wait(&self, reason: String, pause: Duration) {
        *locked(&self.waiting) = Some((reason, Instant::now() + pause));
        tokio::time::sleep(pause).await;
    }

    pub(super) async fn acquire(&self) -> Result<SemaphorePermit<'_>> {
        Ok(self.requests.acquire().await?)
    }

    pub(super) fn release(&self, permit: SemaphorePermit<'_>, throttled: bool) {
        let mut window = locked(&self.window);
        if throttled {
            // The requests already in flight report the same overload: count it once.
            if window.last_shrunk.is_none_or(|at| at.elapsed() > Duration::from_millis(500)) {
                let cut = window.limit - (window.limit / 2).max(MIN_REQUESTS);
                window.permits_to_withhold += cut - self.requests.forget_permits(cut);
                window.limit -= cut;
                window.successes = 0;
                window.last_shrunk = Some(Instant::now());
            }
        } else {
            window.successes += 1;
            if window.successes >= window.limit.min(16) && window.limit < MAX_REQUESTS {
                window.limit += 1;
                window.successes = 0;
                self.requests.add_permits(1);
            }
        }
        if window.permits_to_withhold > 0 {
            window.permits_to_withhold -= 1;
            permit.forget();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_window_halves_under_throttling_and_grows_back() {
        let limiter = RateLimiter::default();
        for _ in 0..3 {
            limiter.release(limiter.acquire().await.unwrap(), true);
        }
        assert_eq!(limiter.requests.available_permits(), INITIAL_REQUESTS / 2);
        for _ in 0..10_000 {
            limiter.release(limiter.acquire().await.unwrap(), false);
        }
        assert_eq!(limiter.requests.available_permits(), MAX_REQUESTS);
    }
}
