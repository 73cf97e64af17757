//! Tags and rollback.

use iceberg::spec::{MAIN_BRANCH, SnapshotReference, SnapshotRetention};

use super::Fault;
use super::draft::{Draft, Edited};
use super::sql::quoted_name;

impl Draft<'_> {
    fn ensure_snapshot(&self, at: usize, id: i64) -> Edited {
        match self.base.and_then(|(base, _)| base.snapshot_by_id(id)) {
            Some(_) => Ok(()),
            None => Err(Fault::new(at, format!("the table has no snapshot {id}"))
                .hint("It may have expired. The table's history in the console lists those that are left.")),
        }
    }

    pub fn create_tag(&mut self, at: usize, name: &str, snapshot: Option<i64>, max_ref_age_ms: Option<i64>) -> Edited {
        if name == MAIN_BRANCH || self.refs.contains_key(name) {
            return Err(
                Fault::new(at, format!("the table has a tag or a branch {name} already")).hint("Choose another name.")
            );
        }
        let id = snapshot
            .or(self.head())
            .ok_or_else(|| Fault::new(at, "the table has no snapshot to tag").hint("Write to it first."))?;
        self.ensure_snapshot(at, id)?;
        self.refs.insert(name.into(), SnapshotReference::new(id, SnapshotRetention::Tag { max_ref_age_ms }));
        self.undone_by(format!("DROP TAG {}", quoted_name(name)));
        Ok(())
    }

    pub fn drop_tag(&mut self, at: usize, name: &str, if_exists: bool) -> Edited {
        match self.refs.get(name) {
            None if if_exists => Ok(()),
            None => Err(Fault::new(at, format!("the table has no tag {name}"))
                .hint("Check the name, or write DROP TAG IF EXISTS.")),
            Some(reference) if reference.is_branch() => Err(Fault::new(at, format!("{name} is a branch, not a tag"))),
            Some(_) => {
                // A snapshot's id means nothing in another environment, so no script could bring the tag back.
                self.undo = None;
                self.refs.remove(name);
                Ok(())
            }
        }
    }

    /// Any snapshot that is left will do, so that a rollback can itself be taken back.
    pub fn roll_back(&mut self, at: usize, snapshot_id: i64) -> Edited {
        self.ensure_snapshot(at, snapshot_id)?;
        if self.head() != Some(snapshot_id) {
            let fresh = SnapshotReference::new(snapshot_id, SnapshotRetention::branch(None, None, None));
            self.refs.entry(MAIN_BRANCH.into()).or_insert(fresh).snapshot_id = snapshot_id;
            self.undo = None;
        }
        Ok(())
    }
}
