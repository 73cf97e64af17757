//! Runs the cases in `tests/cases` against the real executable, installing their Python tools on first use.
//!
//! `HIBERG_CASES` holds pytest's arguments, to run only some:
//! `HIBERG_CASES='test_sync.py -k merged' cargo test --test end_to_end`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

const REQUIREMENTS: &str = include_str!("requirements.txt");
const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

#[test]
fn cases() -> Result<(), String> {
    let chosen = std::env::var("HIBERG_CASES").unwrap_or_default();
    let mut pytest = python(&installed_tools()?);
    pytest.args(["-m", "pytest"]).current_dir(format!("{TESTS}/cases"));
    pytest.env("HIBERG_BINARY", env!("CARGO_BIN_EXE_hiberg"));
    if chosen.trim().is_empty() {
        pytest.args(["--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]);
    }
    run(pytest.args(chosen.split_whitespace()), "pytest failed: see its output above")
}

/// The interpreter of a virtual environment that holds exactly `requirements.txt`.
fn installed_tools() -> Result<PathBuf, String> {
    let venv = Path::new(SCRATCH).join("venv");
    let (interpreter, receipt) = (venv.join("bin/python"), venv.join("installed.txt"));
    let unwritable = |cause| format!("cannot write in {SCRATCH}: {cause}");
    let lock = fs::create_dir_all(SCRATCH).and_then(|()| File::create(venv.with_extension("lock")));
    let lock = lock.map_err(unwritable)?;
    lock.lock().map_err(unwritable)?;
    if interpreter.exists() && fs::read_to_string(&receipt).is_ok_and(|installed| installed == REQUIREMENTS) {
        return Ok(interpreter);
    }
    let system = || python(Path::new("python3"));
    run(
        system().args(["-c", "import sys; sys.exit(sys.version_info < (3, 11))"]),
        "the tests need Python 3.11 or later, as `python3` on PATH",
    )?;
    run(
        system().args(["-m", "venv", "--clear"]).arg(&venv),
        "the tests need Python's venv module (on Debian and Ubuntu, the package python3-venv)",
    )?;
    let install = ["-m", "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check", "--requirement"];
    run(
        python(&interpreter).args(install).arg(format!("{TESTS}/requirements.txt")),
        "pip could not install tests/requirements.txt: see its output above",
    )?;
    fs::write(receipt, REQUIREMENTS).map_err(unwritable)?;
    Ok(interpreter)
}

fn python(interpreter: &Path) -> Command {
    let mut command = Command::new(interpreter);
    command.env_remove("PYTHONPATH").env_remove("PYTHONHOME");
    command
}

fn run(command: &mut Command, failure: &str) -> Result<(), String> {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{failure} ({status})")),
        Err(cause) => Err(format!("{failure} ({cause})")),
    }
}
