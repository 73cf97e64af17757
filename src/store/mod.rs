//! Bytes in S3 or on disk, addressed by URI.

mod aws;
pub mod credentials;
mod disk;
mod encryption;
mod glue;
mod headers;
pub mod location;
mod paging;
mod retry;
mod s3;
mod s3_upload;
mod session;
mod signature;
mod stream;
mod traffic;
mod upload;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

pub use aws::Aws;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
pub(crate) use glue::call_glue;
use location::Place;
pub use paging::{Page, all_pages, each_page};
pub use retry::{Attempt, classify};
pub use session::Session;
pub use signature::set_secret_header;
pub use traffic::Traffic;
pub use upload::Upload;

use crate::error::{Error, Kind, Result};
use crate::model::Object;

/// How much of a folder a listing covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// What lies directly in it, and the names of its subfolders.
    Level,
    /// Its subfolders too, but for hidden ones.
    Tree,
    /// Hidden subfolders too.
    Everything,
}

/// In order of URI.
#[derive(Debug, Default)]
pub struct Listing {
    pub objects: Vec<Object>,
    /// URIs, with no slash at the end.
    pub folders: Vec<String>,
}

/// Nothing reaches the network until an `s3://` URI is used.
#[derive(Clone)]
pub struct Store {
    aws: Arc<Aws>,
}

impl Store {
    pub fn new(aws: Arc<Aws>) -> Self {
        Self { aws }
    }

    /// What another machine needs to reach the same buckets with credentials of its own. It holds no secret.
    pub fn settings_for_workers(&self) -> crate::config::CatalogConfig {
        self.aws.settings_for_workers()
    }

    /// A folder that does not exist is empty, as it is in S3.
    pub async fn list(&self, folder: &str, scope: Scope) -> Result<Listing> {
        let mut listing = match Place::of(folder)? {
            Place::Disk(path) => disk::list(path, scope).await?,
            Place::S3 { bucket, key } => s3::list(&self.aws, bucket, key, scope).await?,
        };
        listing.objects.sort_unstable_by(|a, b| a.uri.cmp(&b.uri));
        listing.folders.sort_unstable();
        Ok(listing)
    }

    /// The sizes of those of `uris` that exist in `folder`, and maybe of others. One listing, where that is allowed.
    pub async fn sizes(&self, folder: &str, uris: Vec<String>) -> Result<HashMap<String, u64>> {
        if !location::is_managed(folder) {
            let listing = self.list(folder, Scope::Tree).await?;
            return Ok(listing.objects.into_iter().map(|object| (object.uri, object.size)).collect());
        }
        let ask = |uri: String| async move {
            let (bucket, key) = location::bucket_and_key(&uri);
            Ok(s3::size(&self.aws, bucket, key).await?.map(|size| (uri, size)))
        };
        let sizes = futures::stream::iter(uris).map(ask).buffer_unordered(32);
        sizes.try_filter_map(|found| std::future::ready(Ok(found))).try_collect().await
    }

    pub async fn lifecycle_rules(&self, bucket: &str) -> Result<Vec<aws_sdk_s3::types::LifecycleRule>> {
        s3::lifecycle(&self.aws, bucket).await
    }

    /// Tries a write in parts, and leaves no object.
    pub async fn rehearse_upload(&self, uri: &str) -> Result<()> {
        match Place::of(uri)? {
            Place::Disk(_) => Ok(()),
            Place::S3 { bucket, key } => s3_upload::Upload::new(self.aws.clone(), bucket, key, 0).rehearse().await,
        }
    }

    /// Reads part of exactly the version that was listed, or fails with [`Kind::Changed`].
    pub async fn read(&self, object: &Object, range: Range<u64>) -> Result<Bytes> {
        let length = range.end.saturating_sub(range.start);
        if length == 0 {
            return Ok(Bytes::new());
        }
        self.aws.traffic.pace(length).await;
        let read = match Place::of(&object.uri)? {
            Place::Disk(path) => disk::read(path, &object.etag, range).await,
            Place::S3 { bucket, key } => s3::get(&self.aws, bucket, key, &object.etag, Some(range)).await,
        };
        let bytes = read.map_err(|error| match error.kind {
            Kind::NotFound | Kind::Changed if !object.etag.is_empty() => Error {
                http_status: error.http_status,
                ..Error::new(Kind::Changed, format!("{} was overwritten or deleted after it was listed", object.uri))
                    .hint("Run `hiberg sync` to copy what is there now.")
            },
            _ => error,
        })?;
        if bytes.len() as u64 != length {
            return Err(Error::new(Kind::Corrupt, format!("{} is not the size that was recorded for it", object.uri)));
        }
        self.aws.traffic.count_read(length);
        Ok(bytes)
    }

    pub async fn get(&self, uri: &str) -> Result<Bytes> {
        match Place::of(uri)? {
            Place::Disk(path) => tokio::fs::read(path).await.map(Bytes::from).map_err(|cause| Error::io(path, cause)),
            Place::S3 { bucket, key } => s3::get(&self.aws, bucket, key, "", None).await,
        }
    }

    /// An object that is already gone counts as deleted. So does one of S3 Tables, which removes what no table needs.
    pub async fn delete(&self, mut uris: Vec<String>) -> Result<()> {
        uris.retain(|uri| !location::is_managed(uri));
        let delete = |uri: String| async move {
            match Place::of(&uri)? {
                Place::Disk(path) => disk::delete(path).await,
                Place::S3 { bucket, key } => s3::delete(&self.aws, bucket, key).await,
            }
        };
        futures::stream::iter(uris).map(delete).buffer_unordered(32).try_collect().await
    }

    /// Credentials that a catalog vends may allow neither finding nor aborting them. They are no part of any table.
    pub async fn abort_uploads_if_allowed(&self, prefix: &str) -> Result<()> {
        match self.abort_uploads(prefix).await {
            Err(error) if error.kind == Kind::Denied && error.http_status == Some(403) => Ok(()),
            other => other,
        }
    }

    /// Aborts the unfinished multipart uploads whose URIs begin with `prefix`.
    pub async fn abort_uploads(&self, prefix: &str) -> Result<()> {
        match Place::of(prefix)? {
            Place::S3 { bucket, key } if !location::is_managed(prefix) => {
                s3_upload::abort_all(&self.aws, bucket, key).await
            }
            _ => Ok(()),
        }
    }
}
