//! Lists, reads and deletes in S3.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use aws_sdk_s3::Client;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::{EncodingType, ServerSideEncryption};
use bytes::Bytes;
use futures::TryFutureExt;

use super::encryption::{CustomerKey, KeyKind, keyed};
use super::location::{is_hidden_folder, is_managed_bucket};
use super::{AwsClients, ListScope, Listing, RequestError, RequestRetrier, classify};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{ObjectMeta, locked, partition_name};

/// The longest that the upload of one part may take. It shares the link with up to seven others.
const UPLOAD_DEADLINE: Duration = Duration::from_secs(300);

/// One S3 call: its IAM action, for error messages, and its bucket and key.
#[derive(Clone, Copy)]
pub(super) struct S3Call<'a> {
    pub aws: &'a AwsClients,
    pub action: &'static str,
    pub bucket: &'a str,
    pub key: &'a str,
}

impl<'a> S3Call<'a> {
    pub async fn send<T, E, F>(self, request: impl Fn(Client) -> F) -> Result<T>
    where
        E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    {
        self.with_retries(|| self.try_once(&request)).await
    }

    async fn with_retries<T, F: Future<Output = Result<T, RequestError>>>(
        self,
        request: impl FnMut() -> F,
    ) -> Result<T> {
        let session = &self.aws.s3_session;
        let retry = RequestRetrier {
            limiter: &self.aws.limiter,
            service: "S3",
            session: Some(session),
            has_own_deadline: true,
        };
        session.add_identity(retry.send(request).await).await
    }

    /// S3 rejects an SSE-C key for an object that is not encrypted with one, and one catalog can have both kinds of
    /// object, such as a plain source and its encrypted copy. So a read that is rejected with the key is tried without
    /// it, and vice versa.
    async fn read<T, F>(self, read: impl Fn(Option<&'a CustomerKey>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let Some(key) = &self.aws.encryption(self.bucket).await?.customer else {
            return read(None).await.map_err(|error| match error.http_status {
                Some(400) if error.kind == ErrorKind::Io => {
                    error.hint("If the object uses SSE-C, give the catalog sse = \"customer\" and its `sse-key`.")
                }
                _ => error,
            });
        };
        let was_unkeyed = locked(&self.aws.unkeyed).contains(self.bucket);
        let mut refusal = None;
        let mut tries = [!was_unkeyed, was_unkeyed].into_iter().peekable();
        while let Some(with_key) = tries.next() {
            match read(with_key.then_some(key)).await {
                Err(error) if error.http_status == Some(400) && error.kind == ErrorKind::Io => {
                    refusal = if with_key { Some(error) } else { refusal.or(Some(error)) };
                }
                Err(error) if with_key && error.http_status == Some(403) => {
                    return Err(
                        error.hint("Check that `sse-key` is the object's key, and that s3:GetObject is allowed.")
                    );
                }
                outcome => {
                    if tries.peek().is_none() {
                        let mut unkeyed = locked(&self.aws.unkeyed);
                        let _ = if with_key { unkeyed.remove(self.bucket) } else { unkeyed.insert(self.bucket.into()) };
                    }
                    return outcome;
                }
            }
        }
        let refusal = refusal.unwrap_or_else(|| Error::internal("a read was not tried"));
        Err(refusal.hint("Check that `sse-key` is the object's key."))
    }

    /// The IAM action to name in errors. S3 Tables has its own actions for the objects in its storage.
    fn iam_name(self) -> &'static str {
        match self.action {
            "s3:GetObject" if is_managed_bucket(self.bucket) => "s3tables:GetTableData",
            "s3:PutObject" | "s3:AbortMultipartUpload" if is_managed_bucket(self.bucket) => "s3tables:PutTableData",
            action => action,
        }
    }

    async fn try_once<T, E, F>(self, request: &impl Fn(Client) -> F) -> Result<T, RequestError>
    where
        E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    {
        let client = self.aws.s3(self.bucket).await?;
        // The SDK's futures are tens of kilobytes each. Boxing keeps them out of every caller's future.
        let sent = Box::pin(request(client.clone())).map_err(|failure| {
            let region = failure.raw_response().and_then(|reply| reply.headers().get("x-amz-bucket-region"));
            let moved = region.is_some_and(|region| self.aws.redirect(self.bucket, &client, region));
            match classify(self.iam_name(), &self.uri(), failure) {
                RequestError::Permanent(error) if moved => RequestError::Transient(error),
                other => other,
            }
        });
        let deadline =
            if self.action == "s3:PutObject" { UPLOAD_DEADLINE } else { self.aws.limiter.request_deadline() };
        super::retry::within(deadline, format!("{} on {}", self.iam_name(), self.uri()), sent).await
    }

    fn uri(self) -> String {
        format!("s3://{}/{}", self.bucket, self.key)
    }
}

pub async fn list(aws: &AwsClients, bucket: &str, folder: &str, scope: ListScope, enough: usize) -> Result<Listing> {
    // Without the slash, `p=1` would list `p=10` too.
    let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
    let call = S3Call { aws, action: "s3:ListBucket", bucket, key: &prefix };
    let mut listing = Listing::default();
    let mut token = None;
    loop {
        let request = |s3: Client| {
            s3.list_objects_v2()
                .bucket(bucket)
                .prefix(&prefix)
                .set_delimiter((scope == ListScope::Level).then(|| "/".into()))
                // XML cannot carry every character that a key can hold.
                .encoding_type(EncodingType::Url)
                .set_continuation_token(token.clone())
                .send()
        };
        let page = call.send(request).await?;
        let literal = |key: &str| match page.encoding_type() {
            Some(_) => partition_name::unescape(&key.replace('+', " ")),
            None => key.to_owned(),
        };
        for object in page.contents() {
            let key = literal(object.key().unwrap_or_default());
            let modified = object.last_modified().and_then(|at| SystemTime::try_from(*at).ok());
            listing.last_modified = listing.last_modified.max(modified);
            listing.written_at.extend(
                modified
                    .filter(|_| scope == ListScope::EverythingWithTimes)
                    .map(|at| (format!("s3://{bucket}/{key}"), at)),
            );
            match first_hidden_folder(&key, prefix.len()).filter(|_| scope == ListScope::Tree) {
                Some(hidden) => {
                    let hidden = format!("s3://{bucket}/{hidden}");
                    if listing.hidden_folders.last() != Some(&hidden) {
                        listing.hidden_folders.push(hidden);
                    }
                }
                None => listing.objects.push(object_at(bucket, &key, object.e_tag(), object.size())),
            }
        }
        for folder in page.common_prefixes().iter().filter_map(|folder| folder.prefix()).map(literal) {
            listing.folders.push(format!("s3://{bucket}/{}", folder.strip_suffix('/').unwrap_or(&folder)));
        }
        token = page.next_continuation_token().map(str::to_owned);
        match (page.is_truncated(), &token) {
            (Some(false), _) => return Ok(listing),
            _ if listing.objects.len() >= enough => return Ok(listing),
            (_, Some(_)) => {}
            // The objects that are missing from a partial listing would look deleted.
            _ => {
                return Err(Error::new(ErrorKind::Io, format!("the listing of {} was cut short", call.uri()))
                    .hint("Try again."));
            }
        }
    }
}

/// The outermost hidden folder in `key`, from the offset `start` on.
fn first_hidden_folder(key: &str, mut start: usize) -> Option<&str> {
    while let Some((segment, _)) = key.get(start..)?.split_once('/') {
        if is_hidden_folder(segment) {
            return Some(&key[..start + segment.len()]);
        }
        start += segment.len() + 1;
    }
    None
}

fn object_at(bucket: &str, key: &str, etag: Option<&str>, size: Option<i64>) -> ObjectMeta {
    ObjectMeta {
        uri: format!("s3://{bucket}/{key}"),
        etag: etag.unwrap_or_default().trim_matches('"').to_owned(),
        size: size.unwrap_or_default().unsigned_abs(),
    }
}

fn is_kms(algorithm: &ServerSideEncryption) -> bool {
    matches!(algorithm, ServerSideEncryption::AwsKms | ServerSideEncryption::AwsKmsDsse)
}

/// The bytes, and the kind of key that the object is encrypted with.
type Download = (Bytes, Option<KeyKind>);

pub async fn get(aws: &AwsClients, bucket: &str, key: &str, etag: &str, range: Option<Range<u64>>) -> Result<Download> {
    let call = S3Call { aws, action: "s3:GetObject", bucket, key };
    call.read(|customer| download(call, customer, etag, range.clone())).await
}

async fn download(
    call: S3Call<'_>,
    customer: Option<&CustomerKey>,
    etag: &str,
    range: Option<Range<u64>>,
) -> Result<Download> {
    let S3Call { bucket, key, .. } = call;
    let request = |s3: Client| {
        keyed!(s3.get_object(), customer)
            .bucket(bucket)
            .key(key)
            .set_if_match((!etag.is_empty()).then(|| format!("\"{etag}\"")))
            .set_range(range.as_ref().map(|range| format!("bytes={}-{}", range.start, range.end - 1)))
            .send()
    };
    let download = || async {
        let reply = call.try_once(&request).await?;
        let length = reply.content_length().unwrap_or_default().unsigned_abs() as usize;
        let kms = reply.server_side_encryption().is_some_and(is_kms).then_some(KeyKind::Kms);
        let key = kms.or(reply.sse_customer_algorithm().map(|_| KeyKind::Customer));
        read_body(reply.body, length, call.aws.limiter.request_deadline()).await.map(|bytes| (bytes, key)).map_err(
            |cause| {
                let error = Error::new(ErrorKind::Io, format!("the download of {} broke: {cause}", call.uri()));
                RequestError::Transient(error.hint("Check the network, then try again."))
            },
        )
    };
    call.with_retries(download).await
}

/// `None` if there is no such object.
pub async fn head(aws: &AwsClients, bucket: &str, key: &str) -> Result<Option<ObjectMeta>> {
    let call = S3Call { aws, action: "s3:GetObject", bucket, key };
    let head = |customer: Option<_>| {
        call.send(move |s3| {
            let customer: Option<&CustomerKey> = customer;
            keyed!(s3.head_object(), customer).bucket(bucket).key(key).send()
        })
    };
    match call.read(head).await {
        Err(Error { kind: ErrorKind::NotFound, .. }) => Ok(None),
        other => other.map(|reply| Some(object_at(bucket, key, reply.e_tag(), reply.content_length()))),
    }
}

pub async fn default_kms_key(aws: &AwsClients, bucket: &str) -> Result<Option<Option<String>>> {
    if is_managed_bucket(bucket) {
        return Ok(None);
    }
    let call = S3Call { aws, action: "s3:GetEncryptionConfiguration", bucket, key: "" };
    let configuration = match call.send(|s3| s3.get_bucket_encryption().bucket(bucket).send()).await {
        Err(Error { kind: ErrorKind::NotFound, .. }) => None,
        other => other?.server_side_encryption_configuration,
    };
    let rules = configuration.iter().flat_map(|configuration| configuration.rules());
    Ok(rules
        .filter_map(|rule| rule.apply_server_side_encryption_by_default())
        .find(|rule| is_kms(rule.sse_algorithm()))
        .map(|rule| rule.kms_master_key_id.clone()))
}

pub async fn lifecycle(aws: &AwsClients, bucket: &str) -> Result<Vec<aws_sdk_s3::types::LifecycleRule>> {
    let call = S3Call { aws, action: "s3:GetLifecycleConfiguration", bucket, key: "" };
    match call.send(|s3| s3.get_bucket_lifecycle_configuration().bucket(bucket).send()).await {
        Err(Error { kind: ErrorKind::NotFound, .. }) => Ok(Vec::new()),
        other => Ok(other?.rules.unwrap_or_default()),
    }
}

async fn read_body(mut body: ByteStream, length: usize, stall_timeout: Duration) -> Result<Bytes, String> {
    let mut bytes = Vec::with_capacity(length.min(1 << 30));
    while let Some(chunk) = tokio::time::timeout(stall_timeout, body.next()).await.map_err(|_| "it stalled")? {
        bytes.extend_from_slice(&chunk.map_err(|cause| cause.to_string())?);
    }
    if bytes.len() < length { Err("it ended early".into()) } else { Ok(bytes.into()) }
}

pub async fn delete(aws: &AwsClients, bucket: &str, key: &str) -> Result<()> {
    let call = S3Call { aws, action: "s3:DeleteObject", bucket, key };
    call.send(|s3| s3.delete_object().bucket(bucket).key(key).send()).await.map(drop)
}
