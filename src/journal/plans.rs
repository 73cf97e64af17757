//! Stores a run's source scan, and its plan for each partition that loses rows.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Journal, encode_compressed, execute};
use crate::error::Result;

/// How many of each table's latest runs keep their plans, from which their reports are built.
const PLANS_KEPT: i64 = 20;

impl Journal {
    /// Deletes the plan of `run`, and the plans of the subject's runs beyond the latest [`PLANS_KEPT`].
    pub fn clear_plans(&self, run: &str, subject: &str) -> Result<()> {
        self.write(|journal| {
            let query = "SELECT id FROM own_runs WHERE subject = ?1 AND NOT is_check_or_maintenance
                ORDER BY number DESC LIMIT 100 OFFSET ?2";
            let mut runs = journal
                .prepare_cached(query)?
                .query_map(params![subject, PLANS_KEPT], |row| row.get(0))?
                .collect::<Result<Vec<String>, _>>()?;
            runs.push(run.into());
            for table in ["surveys", "partitions", "objects", "outcomes"] {
                let mut delete = journal.prepare_cached(&format!("DELETE FROM {table} WHERE run = ?1"))?;
                runs.iter().try_for_each(|run| delete.execute([run]).map(drop))?;
            }
            Ok(())
        })
    }

    pub fn save_scan(&self, run: &str, scan: &impl Serialize) -> Result<()> {
        let scan = encode_compressed(scan)?;
        self.write(|journal| execute(journal, "INSERT OR REPLACE INTO surveys VALUES (?1, ?2)", params![run, scan]))
    }

    pub fn scan<T: DeserializeOwned>(&self, run: &str) -> Result<Option<T>> {
        Ok(self.query_json("SELECT survey FROM surveys WHERE run = ?1", [run])?.pop())
    }

    pub fn add_partition_plans(&self, run: &str, plans: &[(String, impl Serialize)]) -> Result<()> {
        self.write(|journal| {
            let mut insert = journal.prepare_cached("INSERT INTO partitions VALUES (?1, ?2, ?3)")?;
            plans.iter().try_for_each(|(name, plan)| {
                Ok(insert.execute(params![run, name, encode_compressed(plan)?]).map(drop)?)
            })
        })
    }

    pub fn partition_plan<T: DeserializeOwned>(&self, run: &str, name: &str) -> Result<Option<T>> {
        Ok(self.query_json("SELECT plan FROM partitions WHERE run = ?1 AND name = ?2", [run, name])?.pop())
    }
}
