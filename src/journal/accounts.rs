//! Separates the runs and schedules of different AWS accounts and regions, in which one name means different tables.
//!
//! Each connection is told the account of each catalog that it knows. The views `own_runs` and `own_watches` then hide
//! the rows of other accounts. A row without an account is shown in all of them.

use std::collections::BTreeMap;

use rusqlite::{OptionalExtension, params};

use super::{Journal, execute};
use crate::error::Result;

/// An account and region, by the name of the catalog that is in them.
pub type CatalogAccounts = BTreeMap<String, String>;

pub(super) const VIEWS: &str = "
    PRAGMA temp_store = MEMORY;
    CREATE TEMP TABLE accounts (catalog TEXT PRIMARY KEY, account TEXT NOT NULL);
    CREATE TEMP VIEW own_runs AS SELECT * FROM runs WHERE account = '' OR NOT EXISTS (
        SELECT 1 FROM accounts a WHERE a.account <> runs.account AND instr(subject, a.catalog || ':') = 1);
    CREATE TEMP VIEW own_watches AS SELECT rowid AS number, * FROM watches WHERE account = '' OR NOT EXISTS (
        SELECT 1 FROM accounts a WHERE a.account <> watches.account AND instr(destination, a.catalog || ':') = 1);";

/// An SQL expression for the account of the table that parameter 1 names.
pub(super) const ACCOUNT_OF_TABLE: &str =
    "coalesce((SELECT account FROM accounts WHERE instr(?1, catalog || ':') = 1), '')";

impl Journal {
    /// From now on, this connection sees only the runs and schedules that `catalog` has in `account`.
    pub fn use_account(&self, catalog: &str, account: &str) -> Result<()> {
        self.lock_connection().execute("INSERT OR REPLACE INTO accounts VALUES (?1, ?2)", [catalog, account])?;
        Ok(())
    }

    pub fn accounts_in_use(&self) -> Result<CatalogAccounts> {
        Ok(self.query_json("SELECT json_group_object(catalog, account) FROM accounts", [])?.pop().unwrap_or_default())
    }

    /// The catalogs that have runs with an account.
    pub fn catalogs_with_accounts(&self) -> Result<Vec<String>> {
        let query =
            "SELECT DISTINCT json_quote(substr(subject, 1, instr(subject, ':') - 1)) FROM runs WHERE account <> ''";
        self.query_json(query, [])
    }

    /// Gives a run, and its table's schedule, the account in use, if that was not known when they were stored.
    pub fn assign_account(&self, run: &str, subject: &str) -> Result<()> {
        self.write(|journal| {
            let of_run = format!("UPDATE runs SET account = {ACCOUNT_OF_TABLE} WHERE id = ?2 AND account = ''");
            let of_schedule = format!(
                "UPDATE OR REPLACE watches SET account = {ACCOUNT_OF_TABLE} WHERE destination = ?1 AND account = ''"
            );
            execute(journal, &of_run, [subject, run])?;
            execute(journal, &of_schedule, [subject])
        })
    }

    /// The accounts in which `subject` has runs that this connection does not see.
    pub fn other_accounts_of(&self, subject: &str) -> Result<Vec<String>> {
        self.query_json(&format!("SELECT DISTINCT json_quote(account) FROM runs WHERE subject = ?1 AND account NOT IN ('', {ACCOUNT_OF_TABLE})"), [subject])
    }

    pub fn account_of_login(&self, login: &str) -> Result<Option<String>> {
        let query = "SELECT account FROM logins WHERE login = ?1";
        Ok(self.lock_connection().query_row(query, [login], |row| row.get(0)).optional()?)
    }

    pub fn set_account_of_login(&self, login: &str, account: &str) -> Result<()> {
        let insert = "INSERT OR REPLACE INTO logins VALUES (?1, ?2)";
        self.write(|journal| Ok(journal.execute(insert, params![login, account]).map(drop)?))
    }
}
