//! The audit log: who did what, and when.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Journal, encode, execute};
use crate::error::Result;

/// One action in the audit log, whether it succeeded or not.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditEntry {
    pub at: DateTime<Utc>,
    pub user: String,
    pub action: String,
    pub table: String,
    /// The equivalent command line, even if the action was taken in the console.
    pub command: String,
    pub migration_id: Option<String>,
    /// Why the action was refused or failed.
    pub error: Option<String>,
}

impl Journal {
    pub fn audit(&self, entry: &AuditEntry) -> Result<()> {
        self.write(|journal| execute(journal, "INSERT INTO audit (entry) VALUES (?1)", [encode(entry)?]))
    }

    /// Newest first.
    pub fn audit_log(&self, limit: usize) -> Result<Vec<AuditEntry>> {
        self.query_json("SELECT entry FROM audit ORDER BY number DESC LIMIT ?1", [i64::try_from(limit).unwrap_or(-1)])
    }
}
