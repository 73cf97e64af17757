//! Objects in S3 or on disk, addressed by URI.
//!
//! A [`Store`] lists, reads and deletes objects, and writes them through an [`ObjectUpload`]. It reaches S3 through the
//! [`AwsClients`] of one catalog, whose [`AwsSession`]s hold the credentials. [`classify`] turns a failed call into a
//! [`RequestError`], [`RequestRetrier`] sends it again, and a shared [`RateLimiter`] limits concurrency and bandwidth. [`location`] parses
//! and compares URIs.

mod aws;
mod backoff;
mod classify;
mod credential_cache;
pub mod credentials;
mod disk;
mod encryption;
mod glue;
mod headers;
mod iceberg_folders;
mod limiter;
pub mod location;
mod login;
pub mod mfa;
mod paging;
pub mod permissions;
mod retry;
mod s3;
mod s3_upload;
mod session;
mod signature;
mod stream;
mod tls;
mod upload;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

pub use aws::AwsClients;
pub use backoff::backoff;
use bytes::Bytes;
pub use classify::{REQUEST_ID_HEADERS, RequestError, classify, without_echoed_request};
pub use encryption::{KeyKind, KeyedObject};
use futures::{StreamExt, TryStreamExt};
pub use glue::LOCKED_METADATA_FILE;
pub(crate) use glue::call_glue;
pub use iceberg_folders::possible_table_locations;
pub use limiter::RateLimiter;
use location::ParsedUri;
pub use paging::{ResultPage, all_pages, each_page};
pub use retry::RequestRetrier;
pub use s3_upload::UnfinishedUpload;
pub use session::{AwsSession, service_endpoint};
pub use signature::set_secret_header;
pub use stream::ObjectStream;
pub use tls::read_certificates;
pub use upload::ObjectUpload;

use crate::config::SseMode;
use crate::error::{Error, ErrorKind, Result, none_if_kind};
use crate::model::ObjectMeta;

/// How much of a folder a listing covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ListScope {
    /// The objects directly in the folder, and the names of its subfolders.
    Level,
    /// The objects in the folder and in all its subfolders, except hidden subfolders.
    Tree,
    /// The objects in the folder and in all its subfolders, including hidden ones.
    Everything,
    /// As `Everything`, with the time at which each object was written.
    EverythingWithTimes,
}

/// The contents of a folder. Each list is sorted by URI.
#[derive(Debug, Default)]
pub struct Listing {
    pub objects: Vec<ObjectMeta>,
    /// URIs, with no slash at the end.
    pub folders: Vec<String>,
    /// The hidden subfolders that a listing of [`ListScope::Tree`] has left out.
    pub hidden_folders: Vec<String>,
    /// When the newest listed object or folder was written.
    pub last_modified: Option<SystemTime>,
    /// By URI. It is filled only for [`ListScope::EverythingWithTimes`].
    pub written_at: HashMap<String, SystemTime>,
}

/// Reads and writes objects in S3 or on disk. It does not use the network until it is given an `s3://` URI.
#[derive(Clone)]
pub struct Store {
    aws: Arc<AwsClients>,
    /// The first object encrypted with SSE-KMS or SSE-C that this store, or a clone of it, has read.
    first_keyed: Arc<OnceLock<KeyedObject>>,
}

impl Store {
    pub fn new(aws: Arc<AwsClients>) -> Self {
        Self { aws, first_keyed: Arc::default() }
    }

    /// The settings that another machine needs to reach the same buckets with its own credentials. They hold no secret.
    pub fn settings_for_workers(&self) -> crate::config::CatalogConfig {
        self.aws.settings_for_workers()
    }

    /// A folder that does not exist is empty, as it is in S3.
    pub async fn list(&self, folder: &str, scope: ListScope) -> Result<Listing> {
        self.list_at_least(folder, scope, usize::MAX).await
    }

    /// As [`Store::list`], but it may stop once it has found `enough` objects.
    pub async fn list_at_least(&self, folder: &str, scope: ListScope, enough: usize) -> Result<Listing> {
        let mut listing = match ParsedUri::of(folder)? {
            ParsedUri::Disk(path) => disk::list(path, scope, enough).await?,
            ParsedUri::S3 { bucket, key } => s3::list(&self.aws, bucket, key, scope, enough).await?,
        };
        listing.objects.sort_unstable_by(|a, b| a.uri.cmp(&b.uri));
        listing.folders.sort_unstable();
        listing.hidden_folders.sort_unstable();
        // A directory bucket lists its keys in no order.
        listing.hidden_folders.dedup();
        Ok(listing)
    }

    /// `None` if there is no object at `uri`.
    pub async fn head(&self, uri: &str) -> Result<Option<ObjectMeta>> {
        match ParsedUri::of(uri)? {
            ParsedUri::Disk(path) => disk::head(path).await,
            ParsedUri::S3 { key: "", .. } => Ok(None),
            ParsedUri::S3 { bucket, key } => s3::head(&self.aws, bucket, key).await,
        }
    }

    /// The sizes of those of `uris` that exist, keyed by [`location::canonical`] URI. The map may include other
    /// objects.
    ///
    /// One listing covers the URIs in `folder`. Another folder is listed if it has many of the URIs and listing is
    /// allowed. The remaining URIs take one HEAD request each.
    pub async fn sizes(&self, folder: &str, uris: Vec<String>) -> Result<HashMap<String, u64>> {
        const WORTH_A_LISTING: usize = 16;
        let mut by_folder = HashMap::<(String, ListScope), Vec<String>>::new();
        for uri in uris.iter().map(|uri| location::canonical(uri)) {
            let place = if location::contains(folder, &uri) {
                (folder.to_owned(), ListScope::Everything)
            } else {
                (location::parent(&uri).to_owned(), ListScope::Level)
            };
            by_folder.entry(place).or_default().push(uri);
        }
        let find = |((folder, scope), uris): ((String, ListScope), Vec<String>)| async move {
            let is_worth_listing = scope == ListScope::Everything || uris.len() >= WORTH_A_LISTING;
            if is_worth_listing
                && !location::is_managed(&folder)
                && let Some(listing) = none_if_kind(ErrorKind::Denied, self.list(&folder, scope).await)?
            {
                return Ok(listing.objects);
            }
            let heads =
                futures::stream::iter(uris).map(|uri| async move { self.head(&uri).await }).buffer_unordered(32);
            heads.try_filter_map(|found| std::future::ready(Ok(found))).try_collect::<Vec<_>>().await
        };
        let found = futures::stream::iter(by_folder).map(find).buffer_unordered(16).try_concat().await?;
        Ok(found.into_iter().map(|object| (object.uri, object.size)).collect())
    }

    pub fn limiter(&self) -> &RateLimiter {
        &self.aws.limiter
    }

    /// The default encryption of the bucket, if that is SSE-KMS. The inner `None` is the key that AWS manages.
    pub async fn default_kms_key(&self, bucket: &str) -> Result<Option<Option<String>>> {
        s3::default_kms_key(&self.aws, bucket).await
    }

    /// The first object encrypted with SSE-KMS or SSE-C that [`Store::read`] has read, if any.
    pub fn first_keyed_object(&self) -> Option<&KeyedObject> {
        self.first_keyed.get()
    }

    /// Whether objects that are written to `folder` are known to be encrypted with a KMS key or a customer's key.
    pub async fn writes_with_a_key(&self, folder: Option<&str>) -> Result<bool> {
        match (self.aws.settings.sse, folder.map(ParsedUri::of).transpose()?) {
            (_, Some(ParsedUri::Disk(_))) | (Some(SseMode::S3), _) | (None, None) => Ok(false),
            (Some(SseMode::Kms | SseMode::Customer), _) => Ok(true),
            (None, Some(ParsedUri::S3 { bucket, .. })) => {
                Ok(none_if_kind(ErrorKind::Denied, self.default_kms_key(bucket).await)?.flatten().is_some())
            }
        }
    }

    pub async fn lifecycle_rules(&self, bucket: &str) -> Result<Vec<aws_sdk_s3::types::LifecycleRule>> {
        s3::lifecycle(&self.aws, bucket).await
    }

    /// Tests that a multipart upload to `uri` is allowed, and leaves no object behind.
    pub async fn test_multipart_upload(&self, uri: &str) -> Result<()> {
        match ParsedUri::of(uri)? {
            ParsedUri::Disk(_) => Ok(()),
            ParsedUri::S3 { bucket, key } => {
                s3_upload::S3Upload::new(self.aws.clone(), bucket, key, 0).test_permissions().await
            }
        }
    }

    /// Reads part of exactly the version that was listed, or fails with [`ErrorKind::Changed`].
    pub async fn read(&self, object: &ObjectMeta, range: Range<u64>) -> Result<Bytes> {
        let length = range.end.saturating_sub(range.start);
        if length == 0 {
            return Ok(Bytes::new());
        }
        self.aws.limiter.wait_for_bandwidth(length).await;
        let read = match ParsedUri::of(&object.uri)? {
            ParsedUri::Disk(path) => disk::read(path, &object.etag, range).await,
            ParsedUri::S3 { bucket, key } => {
                s3::get(&self.aws, bucket, key, &object.etag, Some(range)).await.map(|(bytes, key)| {
                    if let Some(key) = key {
                        self.first_keyed.get_or_init(|| KeyedObject { uri: object.uri.clone(), key });
                    }
                    bytes
                })
            }
        };
        let bytes = read.map_err(|error| match error.kind {
            ErrorKind::NotFound | ErrorKind::Changed if !object.etag.is_empty() => Error {
                http_status: error.http_status,
                ..Error::new(
                    ErrorKind::Changed,
                    format!("{} was overwritten or deleted after it was listed", object.uri),
                )
                .hint("Run `hiberg sync` to copy what is there now.")
            },
            _ => error,
        })?;
        if bytes.len() as u64 != length {
            return Err(Error::new(
                ErrorKind::Corrupt,
                format!("{} is not the size that was recorded for it", object.uri),
            ));
        }
        self.aws.limiter.count_read(length);
        Ok(bytes)
    }

    pub async fn get(&self, uri: &str) -> Result<Bytes> {
        match ParsedUri::of(uri)? {
            ParsedUri::Disk(path) => {
                tokio::fs::read(path).await.map(Bytes::from).map_err(|cause| Error::io(path, cause))
            }
            ParsedUri::S3 { bucket, key } => Ok(s3::get(&self.aws, bucket, key, "", None).await?.0),
        }
    }

    /// Only `table::delete` may call this, since that module enforces the rules for deleting files.
    ///
    /// An object that is already gone counts as deleted. Objects of S3 Tables are skipped, since that service removes
    /// unreferenced files itself.
    pub async fn delete(&self, mut uris: Vec<String>) -> Result<()> {
        uris.retain(|uri| !location::is_managed(uri));
        let delete = |uri: String| async move {
            match ParsedUri::of(&uri)? {
                ParsedUri::Disk(path) => disk::delete(path).await,
                ParsedUri::S3 { bucket, key } => s3::delete(&self.aws, bucket, key).await,
            }
        };
        futures::stream::iter(uris).map(delete).buffer_unordered(32).try_collect().await
    }

    /// As [`Store::abort_uploads`], but ignores a 403. Vended credentials may not allow listing or aborting uploads,
    /// and an unfinished upload is not part of any table.
    pub async fn abort_uploads_if_allowed(&self, prefix: &str) -> Result<()> {
        match self.abort_uploads(prefix).await {
            Err(error) if error.kind == ErrorKind::Denied && error.http_status == Some(403) => Ok(()),
            other => other,
        }
    }

    /// Aborts the unfinished multipart uploads whose URIs begin with `prefix`.
    pub async fn abort_uploads(&self, prefix: &str) -> Result<()> {
        self.abort(&self.unfinished_uploads(prefix).await?).await
    }

    /// The unfinished multipart uploads whose URIs begin with `prefix`.
    pub async fn unfinished_uploads(&self, prefix: &str) -> Result<Vec<UnfinishedUpload>> {
        match ParsedUri::of(prefix)? {
            ParsedUri::S3 { bucket, key } if !location::is_managed(prefix) => {
                s3_upload::list_unfinished(&self.aws, bucket, key).await
            }
            _ => Ok(Vec::new()),
        }
    }

    pub async fn abort(&self, uploads: &[UnfinishedUpload]) -> Result<()> {
        for upload in uploads {
            let (bucket, key) = location::bucket_and_key(&upload.uri);
            s3_upload::abort(&self.aws, bucket, key, &upload.id).await?;
        }
        Ok(())
    }
}
