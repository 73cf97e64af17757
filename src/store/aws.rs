//! One catalog's AWS credentials and clients, set up on first use.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};
use aws_sdk_s3::config::{RequestChecksumCalculation, ResponseChecksumValidation, StalledStreamProtectionConfig};
use tokio::sync::OnceCell;

use super::Traffic;
use crate::config::CatalogConfig;
use crate::error::{Error, Kind, Result};
use crate::model::locked;

pub(super) const CREDENTIALS_HINT: &str = "No valid AWS credentials were found: set AWS_PROFILE, run `aws sso login`, or export AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.";

pub struct Aws {
    pub settings: CatalogConfig,
    pub traffic: Arc<Traffic>,
    shared: OnceCell<SdkConfig>,
    glue: OnceCell<aws_sdk_glue::Client>,
    buckets: Mutex<HashMap<String, aws_sdk_s3::Client>>,
}

impl Aws {
    pub fn new(settings: CatalogConfig, traffic: Arc<Traffic>) -> Self {
        Self { settings, traffic, shared: OnceCell::new(), glue: OnceCell::new(), buckets: Mutex::default() }
    }

    pub async fn sdk_config(&self) -> Result<&SdkConfig> {
        self.shared.get_or_try_init(|| Box::pin(self.load())).await
    }

    async fn load(&self) -> Result<SdkConfig> {
        let timeouts =
            TimeoutConfig::builder().connect_timeout(Duration::from_secs(10)).read_timeout(Duration::from_secs(300));
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .timeout_config(timeouts.build())
            // A busy or paced host reads slowly without anything being wrong. Downloads have their own time-out.
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
        if let Some(profile) = &self.settings.profile {
            // The default chains look at the environment first, which would give every catalog one identity.
            let region =
                aws_config::meta::region::RegionProviderChain::first_try(self.settings.region.clone().map(Region::new))
                    .or_else(ProfileFileRegionProvider::builder().profile_name(profile).build())
                    .or_default_provider()
                    .region()
                    .await;
            let for_sts = ProviderConfig::without_region().with_region(region.clone());
            let credentials = ProfileFileCredentialsProvider::builder().configure(&for_sts).profile_name(profile);
            loader = loader.profile_name(profile).region(region).credentials_provider(credentials.build());
        }
        if let Some(region) = &self.settings.region {
            loader = loader.region(Region::new(region.clone()));
        }
        if let Some(endpoint) = &self.settings.endpoint {
            loader = loader.endpoint_url(endpoint);
        }
        let config = loader.load().await;
        if config.region().is_none() {
            return Err(Error::new(Kind::Denied, "no AWS region is set")
                .hint("Set AWS_REGION, choose a profile that has one with AWS_PROFILE, or give the catalog a `region` in config.toml."));
        }
        Ok(config.into_builder().retry_config(RetryConfig::disabled()).build())
    }

    pub async fn glue(&self) -> Result<&aws_sdk_glue::Client> {
        let config = self.sdk_config().await?;
        Ok(self.glue.get_or_init(|| async { aws_sdk_glue::Client::new(config) }).await)
    }

    pub async fn get_table(&self, database: &str, name: &str) -> Result<aws_sdk_glue::types::Table> {
        let (glue, resource) = (self.glue().await?, format!("{database}.{name}"));
        let request = || async {
            let request =
                glue.get_table().set_catalog_id(self.settings.catalog_id.clone()).database_name(database).name(name);
            Box::pin(request.send()).await.map_err(|failure| super::classify("glue:GetTable", &resource, failure))
        };
        let reply = self.traffic.persist("Glue", request).await?;
        reply.table.ok_or_else(|| {
            Error::new(Kind::Io, format!("Glue's reply for {resource} holds no table")).hint("Check the endpoint.")
        })
    }

    /// The same identity in another account's catalog or another region, as a resource link asks for.
    pub fn elsewhere(&self, catalog_id: Option<&str>, region: Option<&str>) -> Self {
        let mut settings = self.settings.clone();
        settings.catalog_id = catalog_id.map(str::to_owned).or(settings.catalog_id);
        settings.region = region.map(str::to_owned).or(settings.region);
        Self::new(settings, self.traffic.clone())
    }

    /// The region and the endpoint are those that this machine's environment and profile gave, if S3 has been used.
    pub(super) fn settings_for_workers(&self) -> CatalogConfig {
        let loaded = self.shared.get();
        CatalogConfig {
            region: loaded.and_then(SdkConfig::region).map(Region::to_string).or(self.settings.region.clone()),
            endpoint: loaded.and_then(SdkConfig::endpoint_url).map(str::to_owned).or(self.settings.endpoint.clone()),
            ..Default::default()
        }
    }

    /// Stand-ins for S3 are addressed by path, and many refuse the checksums that S3 itself takes.
    pub(super) async fn has_custom_s3(&self) -> Result<bool> {
        Ok(self.sdk_config().await?.endpoint_url().is_some() || std::env::var_os("AWS_ENDPOINT_URL_S3").is_some())
    }

    pub(super) async fn s3(&self, bucket: &str) -> Result<aws_sdk_s3::Client> {
        if let Some(client) = locked(&self.buckets).get(bucket) {
            return Ok(client.clone());
        }
        let mut config = aws_sdk_s3::config::Builder::from(self.sdk_config().await?);
        if self.has_custom_s3().await? {
            config = config
                .force_path_style(true)
                .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
                .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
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
