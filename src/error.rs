//! The one error type: a kind for code to match on, a cause and a next step for the operator.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The names are public: reports give them as an object's `finding_subcategory` and `error_code`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    /// The command line is wrong.
    Usage,
    /// The request is well formed, but not allowed now or with this input.
    Refused,
    NotFound,
    /// Permission was denied, or credentials are missing or have expired.
    Denied,
    /// An object is no longer the one that was listed.
    Changed,
    /// Someone else changed the destination table.
    Conflict,
    Archived,
    NotParquet,
    Corrupt,
    Encrypted,
    /// Valid input that hiberg cannot read, or that passes one of its limits.
    Unsupported,
    /// A value cannot be stored in its destination column.
    BadValue,
    /// A disk, the network or a service failed.
    Io,
    Internal,
}

impl Kind {
    /// Whether `--bad-objects` decides about an object that fails in this way.
    pub fn is_bad_object(self) -> bool {
        matches!(self, Self::Archived | Self::NotParquet | Self::Corrupt | Self::Encrypted | Self::Unsupported)
    }
}

/// Which end of a migration an error came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Side {
    Source,
    Destination,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub hint: Option<String>,
    pub side: Option<Side>,
    pub http_status: Option<u16>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, side: None, http_status: None }
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(Kind::Refused, message)
    }

    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(Kind::Internal, message.to_string())
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Names what the error is about, in front of its cause.
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    pub fn on_source(mut self) -> Self {
        self.side.get_or_insert(Side::Source);
        self
    }

    pub fn on_destination(mut self) -> Self {
        self.side.get_or_insert(Side::Destination);
        self
    }

    pub fn io(subject: impl fmt::Display, cause: std::io::Error) -> Self {
        use std::io::ErrorKind::*;
        let (kind, hint) = match cause.kind() {
            NotFound => (Kind::NotFound, "Check the path."),
            PermissionDenied | ReadOnlyFilesystem => (Kind::Denied, "Check the permissions of the path."),
            StorageFull | QuotaExceeded | FileTooLarge => (Kind::Io, "Free some disk space, then try again."),
            _ => (Kind::Io, "Check the path and its disk, then try again."),
        };
        Self::new(kind, format!("{subject}: {cause}")).hint(hint)
    }

    /// Whether the error is about one object, so that work on other objects can go on.
    pub fn concerns_one_object(&self) -> bool {
        let forbidden = self.kind == Kind::Denied && self.http_status == Some(403);
        self.kind.is_bad_object() || matches!(self.kind, Kind::Changed | Kind::BadValue) || forbidden
    }

    /// A stored format that a later release wrote.
    pub fn newer_format(what: impl fmt::Display, found: u32, known: u32) -> Self {
        Self::refused(format!("{what} has format version {found}, and this hiberg reads up to version {known}"))
            .hint("Upgrade hiberg.")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hint {
            Some(hint) => write!(f, "{}. {hint}", self.message.trim_end_matches('.')),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

macro_rules! internal_errors {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(cause: $source) -> Self {
                Self::internal(cause)
            }
        }
    )*};
}

internal_errors!(
    iceberg::Error,
    serde_json::Error,
    tokio::task::JoinError,
    tokio::sync::AcquireError,
    arrow::error::ArrowError,
    parquet::errors::ParquetError
);

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        Self::new(Kind::Io, format!("SQLite: {cause}")).hint("Check that hiberg's folders have free disk space.")
    }
}

/// `None` in place of an error of this kind.
pub fn unless<T>(kind: Kind, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind == kind => Ok(None),
        other => other.map(Some),
    }
}
