//! Who did what, and when.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Journal, encode};
use crate::error::Result;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditEntry {
    pub at: DateTime<Utc>,
    pub user: String,
    pub action: String,
    pub table: String,
    /// The command that does the same, whether it was done on the command line or in the console.
    pub command: String,
    pub migration_id: Option<String>,
    /// Why it was refused or failed.
    pub error: Option<String>,
}

impl Journal {
    pub fn audit(&self, entry: &AuditEntry) -> Result<()> {
        self.write(|journal| {
            Ok(journal.execute("INSERT INTO audit (entry) VALUES (?1)", [encode(entry)?]).map(drop)?)
        })
    }

    /// Newest first.
    pub fn audit_log(&self, limit: usize) -> Result<Vec<AuditEntry>> {
        self.documents("SELECT entry FROM audit ORDER BY number DESC LIMIT ?1", [i64::try_from(limit).unwrap_or(-1)])
    }
}
