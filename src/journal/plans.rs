//! A run's plan: its survey, its partitions and its objects. The lists are read a page at a time.

use rusqlite::params;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Journal, decode, encode};
use crate::error::{Error, Result};
use crate::model::{Object, ObjectStatus};

/// Filed as the partition of objects that have none. No partition has this name.
pub const STRAYS: &str = "/";
/// The runs of each table whose plans, and so whose reports, are kept.
const PLANS_KEPT: i64 = 20;

/// What planning learnt about an object. Whether it is copied follows from this and the settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Inspection {
    /// `layout` is a position in the survey.
    Readable {
        layout: usize,
        rows: u64,
    },
    Unreadable(Error),
    /// With the reason why it cannot be included, if there is one.
    Stray(Option<String>),
}

/// What became of an object in the copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub status: ObjectStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    pub values_set_null: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost_columns: Vec<crate::model::LostColumn>,
}

#[derive(Clone, Debug)]
pub struct Scanned {
    pub partition: String,
    pub object: Object,
    pub inspection: Inspection,
    pub outcome: Option<Outcome>,
}

impl Journal {
    /// Forgets the plan of `run`, and the plans of the subject's older runs.
    pub fn clear_plans(&self, run: &str, subject: &str) -> Result<()> {
        self.write(|journal| {
            let query = "SELECT id FROM runs WHERE subject = ?1 ORDER BY number DESC LIMIT 100 OFFSET ?2";
            let mut runs = journal
                .prepare(query)?
                .query_map(params![subject, PLANS_KEPT], |row| row.get(0))?
                .collect::<Result<Vec<String>, _>>()?;
            runs.push(run.into());
            for table in ["surveys", "partitions", "objects"] {
                let mut delete = journal.prepare(&format!("DELETE FROM {table} WHERE run = ?1"))?;
                runs.iter().try_for_each(|run| delete.execute([run]).map(drop))?;
            }
            Ok(())
        })
    }

    pub fn save_survey(&self, run: &str, survey: &impl Serialize) -> Result<()> {
        let survey = encode(survey)?;
        self.write(|journal| {
            Ok(journal.execute("INSERT OR REPLACE INTO surveys VALUES (?1, ?2)", params![run, survey]).map(drop)?)
        })
    }

    pub fn survey<T: DeserializeOwned>(&self, run: &str) -> Result<Option<T>> {
        Ok(self.documents("SELECT survey FROM surveys WHERE run = ?1", [run])?.pop())
    }

    pub fn add_to_plan(&self, run: &str, partitions: &[(String, impl Serialize)], objects: &[Scanned]) -> Result<()> {
        self.write(|journal| {
            let mut insert = journal.prepare_cached("INSERT INTO partitions VALUES (?1, ?2, ?3)")?;
            for (name, plan) in partitions {
                insert.execute(params![run, name, encode(plan)?])?;
            }
            let mut insert = journal.prepare_cached("INSERT INTO objects VALUES (?1, ?2, ?3, ?4, ?5, ?6, NULL)")?;
            for Scanned { partition, object, inspection, .. } in objects {
                insert.execute(params![
                    run,
                    partition,
                    object.uri,
                    object.etag,
                    object.size as i64,
                    encode(inspection)?
                ])?;
            }
            Ok(())
        })
    }

    pub fn partition_plan<T: DeserializeOwned>(&self, run: &str, name: &str) -> Result<Option<T>> {
        Ok(self.documents("SELECT plan FROM partitions WHERE run = ?1 AND name = ?2", [run, name])?.pop())
    }

    /// The next `limit` objects after `after`, in order of partition and URI.
    pub fn objects(&self, run: &str, after: Option<&Scanned>, limit: usize) -> Result<Vec<Scanned>> {
        let (partition, uri) = after.map_or(("", ""), |last| (&last.partition, &last.object.uri));
        self.scanned(
            "(partition, uri) > (?2, ?3) ORDER BY partition, uri LIMIT ?4",
            params![run, partition, uri, limit as i64],
        )
    }

    pub fn objects_of_partition(&self, run: &str, partition: &str) -> Result<Vec<Scanned>> {
        self.scanned("partition = ?2 ORDER BY uri", [run, partition])
    }

    fn scanned(&self, condition: &str, parameters: impl rusqlite::Params) -> Result<Vec<Scanned>> {
        let connection = self.read();
        let query = format!(
            "SELECT partition, uri, etag, size, inspection, outcome FROM objects WHERE run = ?1 AND {condition}"
        );
        let scanned = |row: &rusqlite::Row<'_>| {
            Ok(Scanned {
                partition: row.get(0)?,
                object: Object { uri: row.get(1)?, etag: row.get(2)?, size: row.get::<_, i64>(3)? as u64 },
                inspection: decode(row, 4)?,
                outcome: row.get_ref(5)?.as_bytes().ok().map(|_| decode(row, 5)).transpose()?,
            })
        };
        connection.prepare_cached(&query)?.query_and_then(parameters, scanned)?.collect()
    }

    /// Each outcome comes with its object's partition and URI.
    pub fn set_outcomes<'a>(
        &self,
        run: &str,
        outcomes: impl IntoIterator<Item = (&'a str, &'a str, Outcome)>,
    ) -> Result<()> {
        self.write(|journal| {
            let mut update = journal
                .prepare_cached("UPDATE objects SET outcome = ?4 WHERE run = ?1 AND partition = ?2 AND uri = ?3")?;
            for (partition, uri, outcome) in outcomes {
                update.execute(params![run, partition, uri, encode(&outcome)?])?;
            }
            Ok(())
        })
    }
}
