//! What planning keeps of a footer, whether this process reads it or a worker does.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

use crate::error::{Error, Result};
use crate::footer::{Footer, Footers};
use crate::model::Object;
use crate::schema::{FileSchema, Quirks};
use crate::store::Store;

pub const FOOTERS_AT_ONCE: usize = 192;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Seen {
    /// Equal for files whose schemas are the same to the byte.
    pub schema_id: uuid::Uuid,
    /// A worker sends each schema once, beside its objects.
    #[serde(skip)]
    pub schema: Arc<FileSchema>,
    pub quirks: Quirks,
    pub leaves_with_nulls: Vec<u32>,
    pub rows: u64,
}

impl Seen {
    /// The inner error is the object's own. The outer one would meet every other object too.
    pub async fn read(store: &Store, footers: &Footers, object: &Object) -> Result<Result<Self>> {
        let seen = |footer: Footer| Self {
            leaves_with_nulls: footer.leaves_with_nulls().collect(),
            schema_id: uuid::Uuid::from_u128(footer.schema_id),
            schema: footer.schema,
            quirks: footer.quirks,
            rows: footer.rows,
        };
        match footers.inspect(store, object).await.map(seen) {
            Err(error) if !error.concerns_one_object() => Err(error.on_source()),
            outcome => Ok(outcome),
        }
    }
}

/// A worker's result for a list of objects.
#[derive(Serialize, Deserialize)]
pub struct Inspected {
    schemas: BTreeMap<uuid::Uuid, Arc<FileSchema>>,
    objects: Vec<Result<Seen>>,
}

impl Inspected {
    pub async fn read(store: Store, footers: Arc<Footers>, objects: Vec<Object>) -> Result<Self> {
        let read = move |object: Object| {
            let (store, footers) = (store.clone(), footers.clone());
            AbortOnDropHandle::new(tokio::spawn(async move { Seen::read(&store, &footers, &object).await }))
        };
        let read = futures::stream::iter(objects).map(read).buffered(FOOTERS_AT_ONCE).map(|joined| joined?);
        let objects: Vec<Result<Seen>> = read.try_collect().await?;
        Ok(Self {
            schemas: objects.iter().flatten().map(|seen| (seen.schema_id, seen.schema.clone())).collect(),
            objects,
        })
    }

    /// In the order of the objects, each with its schema again.
    pub fn into_seen(mut self) -> Result<Vec<Result<Seen>>> {
        for seen in self.objects.iter_mut().flatten() {
            let schema = self.schemas.get(&seen.schema_id);
            seen.schema = schema.ok_or_else(|| Error::internal("a worker left out the schema of an object"))?.clone();
        }
        Ok(self.objects)
    }
}
