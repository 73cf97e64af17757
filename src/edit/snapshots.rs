//! Tags, branches and rollback.

use std::collections::HashMap;

use iceberg::spec::PrimitiveType::{Binary, Decimal, Fixed};
use iceberg::spec::{
    MAIN_BRANCH, NestedField, NestedFieldRef, Schema, SnapshotReference, SnapshotRetention, TableMetadata,
};

use super::SqlError;
use super::draft::{EditResult, TableDraft, iceberg_error};
use super::sql::{RefKind, SnapshotSelector, quoted_name};
use crate::model::text::{duration, suggestion};
use crate::schema::{children_of, columns_of, with_children};
use crate::table::property::MAX_REF_AGE;

impl TableDraft<'_> {
    pub fn select_snapshot(&self, at: usize, selector: &SnapshotSelector) -> Result<i64, SqlError> {
        let missing = |what: String| {
            SqlError::new(at, format!("the table has no {what}"))
                .hint("It may have expired. A short id is the last four digits. The table's history in the console lists the snapshots.")
        };
        let ids = || self.base.iter().flat_map(|(base, _)| base.snapshots()).map(|snapshot| snapshot.snapshot_id());
        let id = match *selector {
            SnapshotSelector::Id(id) => id,
            SnapshotSelector::ShortId(digits) => {
                match ids().filter(|id| id.unsigned_abs() % 10_000 == digits).collect::<Vec<_>>()[..] {
                    [] => return Err(missing(format!("snapshot {digits:04}"))),
                    [id] => id,
                    [one, other, ..] => {
                        return Err(SqlError::new(at, format!("{one} and {other} both end in {digits:04}"))
                            .hint("Write the whole id."));
                    }
                }
            }
            SnapshotSelector::Tag(ref name) => self.find_ref(at, RefKind::Tag, name)?.snapshot_id,
            SnapshotSelector::Timestamp(millis) => {
                let log = self.base.iter().flat_map(|(base, _)| base.history());
                log.take_while(|entry| entry.timestamp_ms <= millis)
                    .last()
                    .ok_or_else(|| missing("snapshot that was current at that time".into()))?
                    .snapshot_id
            }
        };
        ids().find(|&known| known == id).ok_or_else(|| missing(format!("snapshot {id}")))
    }

    fn find_ref(&self, at: usize, kind: RefKind, name: &str) -> Result<&SnapshotReference, SqlError> {
        match self.refs.get(name) {
            Some(reference) if RefKind::of(reference) == kind => Ok(reference),
            Some(reference) => {
                Err(SqlError::new(at, format!("{name} is a {}, not a {}", RefKind::of(reference).noun(), kind.noun())))
            }
            None => Err(SqlError::new(at, format!("the table has no {} {name}", kind.noun()))
                .hint(format!("{}Check the name.", suggestion(name, self.refs.keys().map(String::as_str))))),
        }
    }

    pub fn create_ref(
        &mut self,
        at: usize,
        kind: RefKind,
        name: &str,
        snapshot: Option<&SnapshotSelector>,
        max_ref_age_ms: Option<i64>,
    ) -> EditResult {
        if name == MAIN_BRANCH || self.refs.contains_key(name) {
            return Err(SqlError::new(at, format!("the table has a tag or a branch {name} already"))
                .hint("Choose another name."));
        }
        let id = snapshot
            .map(|selector| self.select_snapshot(at, selector))
            .transpose()?
            .or(self.current_snapshot_id())
            .ok_or_else(|| {
                SqlError::new(at, format!("the table has no snapshot to {}", kind.noun())).hint("Write to it first.")
            })?;
        let age_ms = self
            .base
            .and_then(|(base, _)| base.snapshot_by_id(id))
            .map_or(0, |snapshot| chrono::Utc::now().timestamp_millis() - snapshot.timestamp_ms());
        if max_ref_age_ms.or_else(|| self.properties.get(MAX_REF_AGE)?.parse().ok()).is_some_and(|limit| age_ms > limit)
        {
            let age = duration(age_ms.unsigned_abs() / 1000);
            return Err(SqlError::new(at, format!("the {} {name} would expire at once: its retention counts from the time of its snapshot, which is {age} old", kind.noun())).hint("Give a longer retention with RETAIN."));
        }
        let retention = match kind {
            RefKind::Tag => SnapshotRetention::Tag { max_ref_age_ms },
            RefKind::Branch => SnapshotRetention::branch(None, None, max_ref_age_ms),
        };
        self.refs.insert(name.into(), SnapshotReference::new(id, retention));
        self.push_undo(format!("DROP {} {}", kind.noun().to_uppercase(), quoted_name(name)));
        Ok(())
    }

    pub fn drop_ref(&mut self, at: usize, kind: RefKind, name: &str, if_exists: bool) -> EditResult {
        if if_exists && !self.refs.contains_key(name) {
            return Ok(());
        }
        self.find_ref(at, kind, name)?;
        if name == MAIN_BRANCH {
            return Err(SqlError::new(at, "main is the table itself, and cannot be dropped"));
        }
        // Snapshot ids differ between environments, so a downgrade script could not recreate it.
        self.undo = None;
        self.refs.remove(name);
        Ok(())
    }

    /// Accepts any unexpired snapshot, even one that is no ancestor, so that a rollback can itself be undone.
    pub fn roll_back(&mut self, at: usize, snapshot_id: i64) -> EditResult {
        if self.current_snapshot_id() != Some(snapshot_id) {
            let fresh = SnapshotReference::new(snapshot_id, SnapshotRetention::branch(None, None, None));
            self.refs.entry(MAIN_BRANCH.into()).or_insert(fresh).snapshot_id = snapshot_id;
            self.undo = None;
            self.restore_rewritten_columns(at, snapshot_id)?;
        }
        Ok(())
    }

    /// A load with `--allow-rewrite` gives a column a new field id. A rollback across that load must restore the id
    /// that the target snapshot's files use, or the column would read as null.
    fn restore_rewritten_columns(&mut self, at: usize, snapshot_id: i64) -> EditResult {
        let Some((table, _)) = self.base else { return Ok(()) };
        let Some(snapshot_schema) = table.snapshot_by_id(snapshot_id).and_then(|snapshot| snapshot.schema(table).ok())
        else {
            return Ok(());
        };
        let first_ids = first_ids_of_rewritten_columns(table);
        let first_id = |id: i32| first_ids.get(&id).copied().unwrap_or(id);
        let by_first_id = snapshot_schema
            .field_id_to_fields()
            .values()
            .map(|field| (first_id(field.id), field))
            .collect::<HashMap<_, _>>();
        fn restored(field: &NestedField, earlier: &impl Fn(i32) -> Option<NestedFieldRef>) -> NestedFieldRef {
            match earlier(field.id).filter(|earlier| earlier.id != field.id) {
                Some(earlier) => NestedField {
                    name: field.name.clone(),
                    doc: field.doc.clone(),
                    required: field.required && earlier.required,
                    ..(*earlier).clone()
                },
                None => {
                    with_children(field, children_of(field).into_iter().map(|child| restored(child, earlier)).collect())
                }
            }
            .into()
        }
        let earlier = |id: i32| by_first_id.get(&first_id(id)).map(|field| (*field).clone());
        let fields = columns_of(&self.schema).into_iter().map(|field| restored(field, &earlier)).collect::<Vec<_>>();
        if fields != self.schema.as_struct().fields() {
            let schema =
                Schema::builder().with_fields(fields).with_identifier_field_ids(self.schema.identifier_field_ids());
            self.schema = schema.build().map_err(|cause| iceberg_error(at, cause))?.into();
        }
        Ok(())
    }
}

/// Maps each field id that a rewrite assigned to the column's original id.
///
/// A rewrite is recognised by two consecutive schemas in which a decimal or fixed column keeps its name, but changes
/// its id and its type.
fn first_ids_of_rewritten_columns(table: &TableMetadata) -> HashMap<i32, i32> {
    let mut schemas = table.schemas_iter().collect::<Vec<_>>();
    schemas.sort_by_key(|schema| schema.schema_id());
    let mut first_ids = HashMap::new();
    for (position, after) in schemas.iter().enumerate() {
        let earlier = &schemas[..position];
        for (id, new) in after
            .field_id_to_fields()
            .iter()
            .filter(|(id, _)| earlier.iter().all(|schema| schema.field_by_id(**id).is_none()))
        {
            let old =
                earlier.last().zip(after.name_by_field_id(*id)).and_then(|(before, name)| before.field_by_name(name));
            let is_rewrite = |old: &&NestedFieldRef| {
                let types = old.field_type.as_primitive_type().zip(new.field_type.as_primitive_type());
                after.field_by_id(old.id).is_none()
                    && old.field_type != new.field_type
                    && matches!(types, Some((Decimal { .. }, Decimal { .. }) | (Fixed(_), Fixed(_) | Binary)))
            };
            if let Some(old) = old.filter(is_rewrite) {
                first_ids.insert(*id, first_ids.get(&old.id).copied().unwrap_or(old.id));
            }
        }
    }
    first_ids
}
