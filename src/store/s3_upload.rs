//! Writes to S3: a small object in one request, a large one in parallel parts.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use aws_sdk_s3::config::RequestChecksumCalculation;
use aws_sdk_s3::types::{ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart};
use bytes::{Bytes, BytesMut};
use tokio::task::JoinSet;

use super::AwsClients;
use super::encryption::{encrypted, keyed};
use super::s3::{self, S3Call};
use crate::error::{Error, ErrorKind, Result};

const MIN_PART_BYTES: u64 = 8 << 20;
/// S3 allows 10,000 parts. The other half leaves room for a file that exceeds its expected size.
const PLANNED_PARTS: u64 = 5_000;

struct S3Key {
    aws: Arc<AwsClients>,
    bucket: String,
    key: String,
}

impl S3Key {
    fn call(&self, action: &'static str) -> S3Call<'_> {
        S3Call { aws: &self.aws, action, bucket: &self.bucket, key: &self.key }
    }

    /// Sends a write with a checksum, which Object Lock requires. If a store other than S3 refuses it and accepts it without one, later writes have none.
    async fn with_checksum<T, F: Future<Output = Result<T>>>(
        &self,
        write: impl Fn(Option<ChecksumAlgorithm>) -> F,
    ) -> Result<T> {
        if self.aws.refuses_checksums.load(Relaxed) {
            return write(None).await;
        }
        match write(Some(ChecksumAlgorithm::Crc32)).await {
            Err(error)
                if matches!(error.http_status, Some(400 | 501))
                    && !error.message.contains("BadDigest")
                    && self.aws.has_custom_s3().await? =>
            {
                let written = write(None).await.map_err(|_| error)?;
                self.aws.refuses_checksums.store(true, Relaxed);
                Ok(written)
            }
            other => other,
        }
    }
}

/// The SDK goes by its configuration, whatever algorithm a request names.
fn checksum_config(checksum: &Option<ChecksumAlgorithm>) -> aws_sdk_s3::config::Builder {
    let when = if checksum.is_some() {
        RequestChecksumCalculation::WhenSupported
    } else {
        RequestChecksumCalculation::WhenRequired
    };
    aws_sdk_s3::config::Builder::new().request_checksum_calculation(when)
}

/// An S3 object that is being written. It becomes a multipart upload once it exceeds one part.
pub struct S3Upload {
    target: Arc<S3Key>,
    part_size: usize,
    unsent: BytesMut,
    upload_id: Option<String>,
    parts: JoinSet<Result<CompletedPart>>,
    size: u64,
}

impl S3Upload {
    pub fn new(aws: Arc<AwsClients>, bucket: &str, key: &str, expected_size: u64) -> Self {
        Self {
            target: Arc::new(S3Key { aws, bucket: bucket.into(), key: key.into() }),
            part_size: MIN_PART_BYTES.max(expected_size / PLANNED_PARTS) as usize,
            unsent: BytesMut::new(),
            upload_id: None,
            parts: JoinSet::new(),
            size: 0,
        }
    }

    pub async fn send(&mut self, mut bytes: Bytes, last: bool) -> Result<()> {
        self.size += bytes.len() as u64;
        while self.unsent.len() + bytes.len() > self.part_size {
            self.unsent.reserve(self.part_size - self.unsent.len());
            // Copy the bytes, so that a part in flight does not keep a whole row group in memory.
            self.unsent.extend_from_slice(&bytes.split_to(self.part_size - self.unsent.len()));
            self.send_part().await?;
        }
        if !last {
            self.unsent.reserve(self.part_size - self.unsent.len());
        }
        self.unsent.extend_from_slice(&bytes);
        drop(bytes);
        match (last, &self.upload_id) {
            (false, _) => Ok(()),
            (true, None) => self.put_whole().await,
            (true, Some(_)) => self.complete().await,
        }
    }

    async fn put_whole(&mut self) -> Result<()> {
        let target = &self.target;
        let body = std::mem::take(&mut self.unsent).freeze();
        let encryption = target.aws.encryption(&target.bucket).await?;
        let body = &body;
        let put = |checksum: Option<ChecksumAlgorithm>| {
            target.call("s3:PutObject").send(move |s3| {
                encrypted!(s3.put_object(), encryption)
                    .bucket(&target.bucket)
                    .key(&target.key)
                    .set_checksum_algorithm(checksum.clone())
                    .body(body.clone().into())
                    .customize()
                    .config_override(checksum_config(&checksum))
                    .send()
            })
        };
        target.with_checksum(put).await.map(drop)
    }

    /// Uploads one part and aborts the upload. That needs every permission that writing a large object needs.
    pub async fn test_permissions(mut self) -> Result<()> {
        self.unsent.extend_from_slice(b"trial");
        let sent = async {
            self.send_part().await?;
            self.parts.join_next().await.transpose()?.transpose().map(drop)
        };
        let sent = sent.await;
        let Some(id) = &self.upload_id else { return sent };
        sent.and(abort(&self.target.aws, &self.target.bucket, &self.target.key, id).await)
    }

    async fn send_part(&mut self) -> Result<()> {
        let target = self.target.clone();

        if self.upload_id.is_none() {
            let encryption = target.aws.encryption(&target.bucket).await?;
            let target = &*target;
            let create = |checksum: Option<ChecksumAlgorithm>| {
                target.call("s3:PutObject").send(move |s3| {
                    encrypted!(s3.create_multipart_upload(), encryption)
                        .bucket(&target.bucket)
                        .key(&target.key)
                        .set_checksum_algorithm(checksum.clone())
                        .send()
                })
            };
            self.upload_id = target.with_checksum(create).await?.upload_id;
        }
        let permit = target.aws.limiter.parts.clone().acquire_owned().await?;
        let id = self.upload_id.clone();
        let number = self.parts.len() as i32 + 1;
        let body = std::mem::take(&mut self.unsent).freeze();
        self.parts.spawn(async move {
            let (target, id, body) = (&*target, &id, &body);
            let customer = &target.aws.encryption(&target.bucket).await?.customer;
            let is_in_the_clear = target.aws.is_s3_in_the_clear().await?;
            let upload = |checksum: Option<ChecksumAlgorithm>| {
                target.call("s3:PutObject").send(move |s3| {
                    let part = keyed!(s3.upload_part(), customer).bucket(&target.bucket).key(&target.key);
                    let part = part.set_upload_id(id.clone()).part_number(number);
                    let part = part
                        .set_checksum_algorithm(checksum.clone())
                        .body(body.clone().into())
                        .customize()
                        .config_override(checksum_config(&checksum));
                    // Signing the body takes a SHA-256 of it. That adds nothing to a checksum where nobody can alter the request:
                    // over TLS, or within this machine.
                    if checksum.is_none() || is_in_the_clear { part } else { part.disable_payload_signing() }.send()
                })
            };
            let reply = target.with_checksum(upload).await?;
            drop(permit);
            let part = CompletedPart::builder().part_number(number).set_e_tag(reply.e_tag);
            Ok(part.set_checksum_crc32(reply.checksum_crc32).build())
        });
        Ok(())
    }

    async fn complete(&mut self) -> Result<()> {
        self.send_part().await?;
        let mut parts = Vec::new();
        while let Some(part) = self.parts.join_next().await {
            parts.push(part??);
        }
        parts.sort_by_key(CompletedPart::part_number);
        let target = &self.target;
        let parts = CompletedMultipartUpload::builder().set_parts(Some(parts)).build();
        let customer = &target.aws.encryption(&target.bucket).await?.customer;
        let complete = |s3: aws_sdk_s3::Client| {
            let request = keyed!(s3.complete_multipart_upload(), customer).bucket(&target.bucket).key(&target.key);
            request.set_upload_id(self.upload_id.clone()).multipart_upload(parts.clone()).send()
        };
        match target.call("s3:PutObject").send(complete).await {
            // If the reply to an earlier try was lost, the upload is gone because it is complete.
            Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Io) => {
                let stored = s3::head(&target.aws, &target.bucket, &target.key).await.ok().flatten();
                if stored.is_some_and(|object| object.size == self.size) { Ok(()) } else { Err(error) }
            }
            other => other.map(drop),
        }
    }

    pub async fn abort(mut self) {
        self.parts.shutdown().await;
        if let Some(id) = &self.upload_id {
            let _ = abort(&self.target.aws, &self.target.bucket, &self.target.key, id).await;
        }
    }
}

pub async fn abort(aws: &AwsClients, bucket: &str, key: &str, id: &str) -> Result<()> {
    let call = S3Call { aws, action: "s3:AbortMultipartUpload", bucket, key };
    match call.send(|s3| s3.abort_multipart_upload().bucket(bucket).key(key).upload_id(id).send()).await {
        Err(Error { kind: ErrorKind::NotFound, .. }) => Ok(()),
        other => other.map(drop),
    }
}

/// A multipart upload that was neither completed nor aborted.
#[derive(Clone)]
pub struct UnfinishedUpload {
    pub uri: String,
    pub(super) id: String,
    pub begun_at: Option<SystemTime>,
}

pub async fn list_unfinished(aws: &AwsClients, bucket: &str, prefix: &str) -> Result<Vec<UnfinishedUpload>> {
    let mut found = Vec::new();
    let call = S3Call { aws, action: "s3:ListBucketMultipartUploads", bucket, key: prefix };
    // A directory bucket accepts only a prefix that ends with a slash.
    let folder = &prefix[..prefix.rfind('/').map_or(0, |at| at + 1)];
    let mut after_key = None;
    let mut after_id = None;
    loop {
        let list = |s3: aws_sdk_s3::Client| {
            let request = s3.list_multipart_uploads().bucket(bucket).prefix(folder);
            request.set_key_marker(after_key.clone()).set_upload_id_marker(after_id.clone()).send()
        };
        let page = call.send(list).await?;
        found.extend(page.uploads().iter().filter_map(|upload| {
            Some(UnfinishedUpload {
                uri: format!("s3://{bucket}/{}", upload.key().filter(|key| key.starts_with(prefix))?),
                id: upload.upload_id()?.into(),
                begun_at: upload.initiated().and_then(|at| SystemTime::try_from(*at).ok()),
            })
        }));
        if page.is_truncated != Some(true) || page.next_key_marker.is_none() {
            return Ok(found);
        }
        after_key = page.next_key_marker;
        after_id = page.next_upload_id_marker;
    }
}
