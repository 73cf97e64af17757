//! The request headers for S3's server-side encryption.

use aws_sdk_s3::types::ServerSideEncryption;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};

use crate::config::{CatalogConfig, SecretRef, SseMode};
use crate::error::{Error, ErrorKind, Result};

const KEY_BYTES: usize = 32;

/// The values of a request's encryption headers. It is not `Debug`, because it can hold a key.
#[derive(Default)]
pub struct SseHeaders {
    pub algorithm: Option<ServerSideEncryption>,
    pub kms_key: Option<String>,
    pub context: Option<String>,
    pub customer: Option<CustomerKey>,
}

/// Encryption that a reader needs a key for, beyond the permission to read the bucket.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum KeyKind {
    Kms,
    Customer,
}

/// An object that is encrypted with SSE-KMS or SSE-C.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyedObject {
    pub uri: String,
    pub key: KeyKind,
}

/// An SSE-C key and its MD5 digest, both in base64.
pub struct CustomerKey {
    pub key: String,
    pub digest: String,
}

pub static NONE: SseHeaders = SseHeaders { algorithm: None, kms_key: None, context: None, customer: None };

impl SseHeaders {
    /// `endpoint` is the custom S3 endpoint, if there is one.
    pub async fn of(settings: &CatalogConfig, endpoint: Option<&str>) -> Result<Self> {
        Ok(match settings.sse {
            None => Self::default(),
            Some(SseMode::S3) => Self { algorithm: Some(ServerSideEncryption::Aes256), ..Default::default() },
            Some(SseMode::Kms) => Self {
                algorithm: Some(ServerSideEncryption::AwsKms),
                kms_key: settings.sse_key.clone(),
                context: (!settings.sse_context.is_empty())
                    .then(|| BASE64_STANDARD.encode(serde_json::json!(settings.sse_context).to_string())),
                customer: None,
            },
            Some(SseMode::Customer) => {
                if let Some(endpoint) = endpoint.filter(|endpoint| is_in_the_clear(endpoint)) {
                    return Err(Error::refused(format!(
                        "an SSE-C key would cross the network in the clear to {endpoint}"
                    ))
                    .hint("Use an https:// endpoint."));
                }
                let reference = settings.sse_key.as_deref().and_then(SecretRef::parse);
                let reference =
                    reference.ok_or_else(|| Error::refused(SecretRef::NOT_A_REFERENCE).context("sse-key"))?;
                Self {
                    customer: Some(CustomerKey::of(&reference, &reference.bytes("sse-key").await?)?),
                    ..Default::default()
                }
            }
        })
    }
}

/// Whether requests to `endpoint` cross a network without TLS.
pub(super) fn is_in_the_clear(endpoint: &str) -> bool {
    let is_this_machine = |host: &str| {
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    };
    reqwest::Url::parse(endpoint)
        .is_ok_and(|url| url.scheme() == "http" && !url.host_str().is_some_and(is_this_machine))
}

impl CustomerKey {
    fn of(reference: &SecretRef, secret: &[u8]) -> Result<Self> {
        let text = reference.decode(secret).unwrap_or_default();
        let readings =
            [secret.to_vec(), text.as_str().into(), BASE64_STANDARD.decode(text.as_str()).unwrap_or_default()];
        let key = readings.into_iter().find(|key| key.len() == KEY_BYTES).ok_or_else(|| {
            Error::new(ErrorKind::Denied, "the secret for `sse-key` is not 32 bytes, either raw or in base64")
                .hint("`openssl rand -base64 32` makes such a key.")
        })?;
        Ok(Self { digest: BASE64_STANDARD.encode(Md5::digest(&key)), key: BASE64_STANDARD.encode(key) })
    }
}

/// Adds an SSE-C key to a request. The SDK's builders share these setters, but no trait.
macro_rules! keyed {
    ($request:expr, $key:expr) => {
        match $key {
            Some(key) => {
                $request.sse_customer_algorithm("AES256").sse_customer_key(&key.key).sse_customer_key_md5(&key.digest)
            }
            None => $request,
        }
    };
}

/// Adds all the [`SseHeaders`] to a request that creates an object.
macro_rules! encrypted {
    ($request:expr, $encryption:expr) => {
        $crate::store::encryption::keyed!($request, &$encryption.customer)
            .set_server_side_encryption($encryption.algorithm.clone())
            .set_ssekms_key_id($encryption.kms_key.clone())
            .set_ssekms_encryption_context($encryption.context.clone())
    };
}

pub(super) use encrypted;
pub(super) use keyed;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_reads_the_same_however_it_was_saved() {
        let file = SecretRef::File("key".into());
        let raw = "0123456789abcdef0123456789abcdef";
        let encoded = BASE64_STANDARD.encode(raw);
        for saved in [raw.into(), format!("{raw}\n"), encoded.clone(), format!("\u{feff}{encoded}\r\n")] {
            assert_eq!(CustomerKey::of(&file, saved.as_bytes()).ok().map(|key| key.key), Some(encoded.clone()));
        }
        assert!(CustomerKey::of(&file, b"short").is_err());
    }

    #[test]
    fn a_key_may_go_over_http_only_within_the_machine() {
        assert!(is_in_the_clear("http://store.example:9000"));
        assert!(!["https://store.example", "http://127.0.0.1:9000", "http://[::1]"].into_iter().any(is_in_the_clear));
    }
}
