//! Shows a detached executor's log while a command with `--verbose` follows its run.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::time::Duration;

use super::output;
use crate::service::Service;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Copies the lines that an executor adds to its log to standard error.
pub struct LogRelay(Option<BufReader<File>>);

impl LogRelay {
    /// Call this before the executor of the run or batch `id` is started. It does nothing unless this process logs at `info`.
    pub fn open(service: &Service, id: &str) -> Self {
        let open = || {
            let path = service.executors().log_file(id).ok()?;
            let mut file = crate::executor::open_log(&path).ok()?;
            file.seek(SeekFrom::End(0)).ok().map(|_| BufReader::new(file))
        };
        Self(tracing::enabled!(target: "hiberg::executor", tracing::Level::INFO).then(open).flatten())
    }

    /// Relays the log until `following` ends.
    pub async fn during<T>(mut self, following: impl Future<Output = T>) -> T {
        let mut following = std::pin::pin!(following);
        loop {
            let result = tokio::time::timeout(POLL_INTERVAL, &mut following).await;
            if let Some(log) = &mut self.0 {
                for line in log.lines().map_while(Result::ok) {
                    output::note(line);
                }
            }
            if let Ok(result) = result {
                return result;
            }
        }
    }
}
