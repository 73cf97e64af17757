//! Starts a detached executor: the same binary in its own Unix session, so that it survives a dropped SSH connection.

use std::fs::{File, OpenOptions};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use super::{LockedRun, RunBatch, Session};
use crate::config::HomeDirs;
use crate::error::{Error, Result};
use crate::journal::FileLock;
use crate::store::mfa;

pub fn log_file(home: &HomeDirs, run: &str) -> Result<PathBuf> {
    Ok(home.private_folder("logs")?.join(format!("{run}.log")))
}

/// Opens a log for appending and reading. A new log is accessible only to its owner.
pub fn open_log(path: &std::path::Path) -> std::io::Result<File> {
    OpenOptions::new().create(true).read(true).append(true).mode(0o600).open(path)
}

pub fn detach(session: &Session, locked_run: LockedRun, schedule_id: Option<&str>) -> Result<()> {
    spawn(session, &locked_run.run.id, locked_run.lock, schedule_id)
}

pub fn detach_batch(session: &Session, batch: RunBatch, schedule_id: Option<&str>) -> Result<()> {
    spawn(session, &batch.id, batch.lock, schedule_id)
}

/// Passes the lock to the child as its standard input, so that the lock is held without a gap.
fn spawn(session: &Session, id: &str, lock: FileLock, schedule_id: Option<&str>) -> Result<()> {
    let log = log_file(&session.home, id)?;
    let spawn = || {
        let log = open_log(&log)?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["executor", id]).args(schedule_id.map(|schedule_id| format!("--watch={schedule_id}")));
        command.envs(session.home.root.as_ref().map(|root| (HomeDirs::VARIABLE, root)));
        command.envs(session.config.profile_overrides_variable());
        command.envs(mfa::sessions_for_executor().map(|sessions| (mfa::SESSIONS_VARIABLE, sessions)));
        command.stdin(lock.0).stdout(log.try_clone()?).stderr(log);
        // SAFETY: setsid is async-signal-safe, and the closure touches no memory.
        unsafe { command.pre_exec(|| if libc::setsid() < 0 { Err(std::io::Error::last_os_error()) } else { Ok(()) }) };
        command.spawn()
    };
    let mut child =
        spawn().map_err(|cause| Error::io("the executor could not be started", cause).hint("Try --foreground."))?;
    // Reap the child: a console can outlive many executors, and each would otherwise remain a zombie.
    std::thread::spawn(move || child.wait());
    Ok(())
}

/// Takes over the lock that [`detach`] passed as standard input, and points standard input at `/dev/null`.
pub fn adopt_lock() -> Result<FileLock> {
    let adopt = || {
        let lock = std::io::stdin().as_fd().try_clone_to_owned()?;
        let nothing = File::open("/dev/null")?;
        // SAFETY: both descriptors are open, and nothing reads standard input in an executor.
        unsafe { libc::dup2(std::os::fd::AsRawFd::as_raw_fd(&nothing), libc::STDIN_FILENO) };
        Ok(FileLock(lock.into()))
    };
    adopt().map_err(|cause| Error::io("the run's lock", cause))
}
