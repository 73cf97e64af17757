//! One catalog's AWS clients, set up on first use.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use aws_config::{Region, SdkConfig};
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_sdk_s3::config::ResponseChecksumValidation;
use tokio::sync::OnceCell;

use super::encryption::{self, SseHeaders};
use super::headers::RequesterPays;
use super::{AwsSession, RateLimiter, RequestError, RequestRetrier, location, service_endpoint};
use crate::config::{AwsLogin, CatalogConfig};
use crate::error::Result;
use crate::model::locked;

/// The Glue and S3 clients of one catalog, with its settings, its sessions and the shared rate limiter.
pub struct AwsClients {
    pub settings: CatalogConfig,
    pub limiter: Arc<RateLimiter>,
    /// The session for calls to the catalog. Usually `s3_session` is the same one.
    pub session: Arc<AwsSession>,
    pub(super) s3_session: Arc<AwsSession>,
    glue: OnceCell<aws_sdk_glue::Client>,
    buckets: Mutex<HashMap<String, aws_sdk_s3::Client>>,
    encryption: OnceCell<SseHeaders>,
    /// The buckets in which the most recently read object was not encrypted with the SSE-C key.
    pub(super) unkeyed: Mutex<HashSet<String>>,
    /// Whether the S3-compatible store has accepted an upload only without its checksum.
    pub(super) refuses_checksums: AtomicBool,
}

impl AwsClients {
    pub fn new(settings: CatalogConfig, limiter: Arc<RateLimiter>) -> Self {
        Self::with_vended_credentials(settings, limiter, None)
    }

    /// If `vended` is given, S3 is called with those credentials.
    pub fn with_vended_credentials(
        settings: CatalogConfig,
        limiter: Arc<RateLimiter>,
        vended: Option<SharedCredentialsProvider>,
    ) -> Self {
        let session = AwsSession::new(settings.login(), None, true);
        let is_at_aws = settings.s3.endpoint.is_none() && vended.is_none();
        let s3_session = match settings.s3_login() {
            login if login == settings.login() && is_at_aws => session.clone(),
            login => AwsSession::new(login, vended, is_at_aws),
        };

        Self {
            settings,
            limiter,
            session,
            s3_session,
            glue: Default::default(),
            buckets: Default::default(),
            encryption: Default::default(),
            unkeyed: Default::default(),
            refuses_checksums: Default::default(),
        }
    }

    /// Asks now for any MFA code that a later request would need.
    pub async fn ask_for_mfa(&self) -> Result<()> {
        self.session.ask_for_mfa().await?;
        self.s3_session.ask_for_mfa().await
    }

    pub async fn sdk_config(&self) -> Result<&SdkConfig> {
        self.session.config().await
    }

    pub fn retry<'a>(&'a self, service: &'a str) -> RequestRetrier<'a> {
        RequestRetrier { limiter: &self.limiter, service, session: Some(&self.session), has_own_deadline: false }
    }

    /// As [`RequestRetrier::send`], and adds the caller's identity to an access-denied error.
    pub async fn with_retries<T, F>(&self, service: &str, request: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, RequestError>>,
    {
        self.session.add_identity(self.retry(service).send(request).await).await
    }

    pub async fn glue(&self) -> Result<&aws_sdk_glue::Client> {
        let config = self.sdk_config().await?;
        let client = || async {
            let mut config = aws_sdk_glue::config::Builder::from(config);
            if let Some(endpoint) = &self.settings.glue_endpoint {
                config = config.endpoint_url(endpoint);
            }
            aws_sdk_glue::Client::from_conf(config.build())
        };
        Ok(self.glue.get_or_init(client).await)
    }

    /// Clients with the same identity for another account's catalog or another region, such as a resource link's
    /// target.
    pub fn for_account(&self, catalog_id: Option<&str>, region: Option<&str>) -> Self {
        let mut settings = self.settings.clone();
        settings.catalog_id = catalog_id.map(str::to_owned).or(settings.catalog_id);
        settings.region = region.map(str::to_owned).or(settings.region);
        Self::new(settings, self.limiter.clone())
    }

    /// The result has no profile and no access key. If S3 has been used, it has the region and endpoint that were
    /// resolved here.
    pub(super) fn settings_for_workers(&self) -> CatalogConfig {
        let login = self.settings.s3_login();
        let loaded = self.s3_session.loaded();
        let own = self.settings.clone();
        // An endpoint for all services is passed as `endpoint`, so that a worker uses it for STS too.
        let of_s3_alone = match loaded {
            Some(config) => {
                service_endpoint(config, "S3").filter(|endpoint| Some(&**endpoint) != config.endpoint_url())
            }
            None => std::env::var("AWS_ENDPOINT_URL_S3").ok(),
        };
        let s3_endpoint = own.s3.endpoint.or(own.endpoint).or(of_s3_alone);
        CatalogConfig {
            region: loaded.and_then(SdkConfig::region).map(Region::to_string).or(login.region),
            endpoint: loaded.and_then(SdkConfig::endpoint_url).map(str::to_owned).or(login.endpoint),
            role_arn: login.role_arn,
            external_id: login.external_id,
            session_name: login.session_name,
            s3: AwsLogin { endpoint: s3_endpoint, ..Default::default() },
            requester_pays: own.requester_pays,
            sse: own.sse,
            sse_key: own.sse_key,
            sse_context: own.sse_context,
            ..Default::default()
        }
    }

    async fn s3_endpoint(&self) -> Result<Option<String>> {
        let config = self.s3_session.config().await?;
        Ok(self.settings.s3.endpoint.clone().or_else(|| service_endpoint(config, "S3")))
    }

    /// Whether a custom S3 endpoint is set. S3-compatible stores need path-style addressing, and some reject
    /// checksums, or return the whole object's checksum with a part of it.
    pub(super) async fn has_custom_s3(&self) -> Result<bool> {
        Ok(self.s3_endpoint().await?.is_some())
    }

    pub(super) async fn is_s3_in_the_clear(&self) -> Result<bool> {
        Ok(self.s3_endpoint().await?.is_some_and(|endpoint| encryption::is_in_the_clear(&endpoint)))
    }

    pub(super) async fn encryption(&self, bucket: &str) -> Result<&SseHeaders> {
        // In S3 Tables, encryption is a setting of the table, chosen when the table is created.
        if location::is_managed_bucket(bucket) || self.settings.sse.is_none() {
            return Ok(&encryption::NONE);
        }
        let load = || async { SseHeaders::of(&self.settings, self.s3_endpoint().await?.as_deref()).await };
        self.encryption.get_or_try_init(|| Box::pin(load())).await
    }

    pub(super) async fn s3(&self, bucket: &str) -> Result<aws_sdk_s3::Client> {
        if let Some(client) = locked(&self.buckets).get(bucket) {
            return Ok(client.clone());
        }
        let mut config = aws_sdk_s3::config::Builder::from(self.s3_session.config().await?);
        if let Some(endpoint) = &self.settings.s3.endpoint {
            config = config.endpoint_url(endpoint);
        }
        if self.has_custom_s3().await? {
            config =
                config.force_path_style(true).response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        }
        if self.settings.requester_pays {
            config = config.interceptor(RequesterPays);
        }
        let mut buckets = locked(&self.buckets);
        Ok(buckets.entry(bucket.to_owned()).or_insert_with(|| aws_sdk_s3::Client::from_conf(config.build())).clone())
    }

    /// Sends later requests for `bucket` to `region`. False if `client` was sending them there already.
    pub(super) fn redirect(&self, bucket: &str, client: &aws_sdk_s3::Client, region: &str) -> bool {
        if client.config().region().is_some_and(|current| current.as_ref() == region) {
            return false;
        }
        let config = client.config().to_builder().region(Region::new(region.to_owned())).build();
        locked(&self.buckets).insert(bucket.to_owned(), aws_sdk_s3::Client::from_conf(config));
        true
    }
}
