//! Reads the TOML file of `hiberg load --job`. A key is a flag's name, and is parsed as that flag is.

use std::path::{Path, PathBuf};

use clap::Parser;

use super::{One, Request};
use crate::cli::settings::SettingFlags;
use crate::error::{Error, Result};
use crate::model::text;
use crate::service::Service;

/// One load of a job file, whose keys are the flags' names.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Entry {
    #[arg(long, hide = true)]
    job: Option<PathBuf>,
    #[command(flatten)]
    one: One,
    #[command(flatten)]
    settings: SettingFlags,
}

/// All of it is checked before anything is loaded.
pub(super) fn read(service: &Service, path: &Path) -> Result<Vec<Request>> {
    let text = text::read_typed_file(path)?;
    let wrong = |cause: String| {
        Error::refused(format!("{}: {cause}", path.display()))
            .hint("Each [[load]] has a `table`, its `files`, and any of load's flags as keys. Keys above the first apply to all.")
    };
    let mut defaults = text.parse::<toml::Table>().map_err(|cause| {
        let line =
            cause.span().map_or(1, |span| text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1);
        wrong(format!("line {line}: {}", cause.message().trim()))
    })?;
    let loads = defaults
        .remove("load")
        .and_then(|loads| loads.try_into::<Vec<toml::Table>>().ok())
        .filter(|loads| !loads.is_empty());
    let folder = path.parent().unwrap_or(Path::new("."));
    let request = |(position, own): (usize, toml::Table)| {
        let about = |cause: String| wrong(format!("[[load]] number {}: {cause}", position + 1));
        let arguments = arguments(defaults.clone().into_iter().chain(own).collect(), folder).map_err(about)?;
        let entry = Entry::try_parse_from(arguments).map_err(|error| about(cause_of(&error)))?;
        Request::new(service, entry.one, entry.settings).map_err(|error| about(error.message))
    };
    loads.ok_or_else(|| wrong("it has no [[load]]".into()))?.into_iter().enumerate().map(request).collect()
}

/// Clap's cause, about keys instead of flags, and without its advice about the command line.
fn cause_of(error: &clap::Error) -> String {
    let said = error.to_string();
    let lines = said
        .lines()
        .take_while(|line| !line.starts_with("Usage") && !line.starts_with("For more"))
        .filter(|line| !line.contains("as a value"));
    let cause = lines.map(str::trim).collect::<Vec<_>>().join(" ");
    cause.replace("error: ", "").replace("argument", "key").replace("'--", "'").trim().into()
}

/// A path on disk is relative to the job file's `folder`.
fn arguments(entry: toml::Table, folder: &Path) -> Result<Vec<String>, String> {
    let (mut flags, mut table, mut files) = (Vec::new(), None, Vec::new());
    for (key, value) in entry {
        let values = value.as_array().cloned().unwrap_or_else(|| vec![value]);
        for value in values {
            let is_path = matches!(key.as_str(), "files" | "schema" | "location" | "reports");
            match (key.as_str(), value) {
                ("job", _) => return Err("a job cannot name another".into()),
                (_, toml::Value::Boolean(on)) => flags.extend(on.then(|| format!("--{key}"))),
                (_, toml::Value::Integer(number)) => flags.push(format!("--{key}={number}")),
                (_, toml::Value::String(text)) => {
                    let text = if is_path && !text.contains("://") {
                        folder.join(text).to_string_lossy().into_owned()
                    } else {
                        text
                    };
                    match key.as_str() {
                        "table" => table = Some(text),
                        "files" => files.push(text),
                        _ => flags.push(format!("--{key}={text}")),
                    }
                }
                (_, other) => return Err(format!("`{key}` cannot be a {}", other.type_str())),
            }
        }
    }
    let table = table.filter(|_| !files.is_empty()).ok_or("it needs `table` and `files`")?;
    Ok([flags, vec!["--".into(), table], files].concat())
}
