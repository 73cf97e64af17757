//! One AWS login: its credentials, which are renewed for as long as a run lasts, and its identity.

use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::identity::IdentityCache;
use aws_config::timeout::TimeoutConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_types::service_config::ServiceConfigKey;
use tokio::sync::OnceCell;

use super::credential_cache::CredentialCache;
use super::headers::ClockReader;
use super::login::LoginResolver;
use super::{RequestError, classify, credentials};
use crate::config::AwsLogin;
use crate::error::{Error, ErrorKind, Result};

pub(super) const CREDENTIALS_HINT: &str = "No valid AWS credentials were found: set AWS_PROFILE, run `aws sso login` or `aws login`, or export AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.";

/// This timeout is short because error messages wait for STS to name the identity.
const STS_TIMEOUT: Duration = Duration::from_secs(5);

/// The reply to `sts:GetCallerIdentity`.
#[derive(Clone, Debug)]
pub struct CallerIdentity {
    pub arn: String,
    pub account: String,
}

/// The SDK configuration and the credentials of one [`AwsLogin`], loaded on first use.
pub struct AwsSession {
    login: LoginResolver,
    cache: Arc<CredentialCache>,
    config: OnceCell<SdkConfig>,
    name: OnceCell<String>,

    clock: ClockReader,
}

/// The custom endpoint to which the SDK sends requests for `service_id`. It looks in the same places, in the same order,
/// because a client does not tell its endpoint.
pub fn service_endpoint(config: &SdkConfig, service_id: &str) -> Option<String> {
    let key = ServiceConfigKey::builder().service_id(service_id).env("AWS_ENDPOINT_URL").profile("endpoint_url");
    let ambient = config.service_config().filter(|_| !config.get_origin("endpoint_url").is_client_config());
    let of_service = ambient.zip(key.build().ok()).and_then(|(ambient, key)| ambient.load_config(key));
    of_service.or(config.endpoint_url().map(str::to_owned))
}

impl AwsSession {
    pub(super) fn new(login: AwsLogin, vended: Option<SharedCredentialsProvider>, is_known_to_sts: bool) -> Arc<Self> {
        let login = LoginResolver { settings: login, vended, is_known_to_sts };
        Arc::new(Self {
            cache: CredentialCache::new(login.clone()).into(),
            login,
            config: Default::default(),
            name: Default::default(),

            clock: Default::default(),
        })
    }

    pub async fn config(&self) -> Result<&SdkConfig> {
        self.config.get_or_try_init(|| Box::pin(self.load())).await
    }

    pub(super) fn loaded(&self) -> Option<&SdkConfig> {
        self.config.get()
    }

    async fn load(&self) -> Result<SdkConfig> {
        let config = self.login.load().await?;
        self.cache.use_first(config.credentials_provider());
        let cache = self.cache.clone();
        let cached = credentials::provider(move || {
            let cache = cache.clone();
            async move { cache.get().await.map_err(RequestError::into_error) }
        });
        Ok(config.into_builder().identity_cache(IdentityCache::no_cache()).credentials_provider(cached).build())
    }

    pub(super) async fn credentials(&self) -> Result<Credentials, RequestError> {
        self.config().await?;
        self.cache.get().await
    }

    /// Loads the credentials again, unless that has been done since `refused` were used. Returns whether they differ now.
    pub(super) async fn reload_credentials(&self, refused: &Credentials) -> bool {
        self.cache.reload(refused).await
    }

    /// Asks for the MFA code now, if the login needs one.
    pub async fn ask_for_mfa(&self) -> Result<()> {
        if self.login.mfa_roles().await.is_some() {
            self.credentials().await.map_err(RequestError::into_error)?;
        }
        Ok(())
    }

    /// A client for a request that no SDK sends, which trusts the same certificates as the SDK's.
    pub async fn http_client(&self) -> Result<reqwest::ClientBuilder> {
        super::tls::plain_client(self.login.ca_bundle().await?.as_deref())
    }

    /// Calls `sts:GetCallerIdentity`, which needs no permission.
    pub async fn caller(&self) -> Result<CallerIdentity> {
        self.credentials().await.map_err(RequestError::into_error)?;
        let config = aws_sdk_sts::config::Builder::from(self.config().await?).interceptor(self.clock.clone());
        let timeouts = TimeoutConfig::builder().operation_timeout(STS_TIMEOUT);
        let sts = aws_sdk_sts::Client::from_conf(config.timeout_config(timeouts.build()).build());
        match Box::pin(sts.get_caller_identity().send()).await {
            Ok(reply) => {
                Ok(CallerIdentity { arn: reply.arn.unwrap_or_default(), account: reply.account.unwrap_or_default() })
            }
            Err(failure) => Err(classify("sts:GetCallerIdentity", "these credentials", failure).into_error()),
        }
    }

    /// By how many seconds this machine's clock was ahead of AWS's when [`AwsSession::caller`] was answered.
    pub fn clock_skew(&self) -> Option<i64> {
        self.clock.skew()
    }

    /// The identity's ARN if it is known, or else a description of where the credentials come from.
    pub async fn name(&self) -> &str {
        let find = async {
            if self.login.vended.is_some() {
                return "the credentials that the catalog vended".into();
            }
            let asked = if self.login.is_known_to_sts { self.caller().await.ok() } else { None };
            match (
                asked.map(|caller| caller.arn).or(self.login.settings.role_arn.clone()),
                &self.login.settings.profile,
            ) {
                (Some(arn), _) => arn,
                _ if self.login.settings.access_key_id.is_some() => "the catalog's own access key".into(),
                (None, Some(profile)) => format!("the profile {profile}"),
                (None, None) => "the environment's AWS credentials".into(),
            }
        };
        self.name.get_or_init(|| find).await
    }

    /// Adds the caller's identity to an access-denied error.
    pub async fn add_identity<T>(&self, outcome: Result<T>) -> Result<T> {
        match outcome {
            Err(error) if error.kind == ErrorKind::Denied && error.http_status.is_some() => {
                let message = format!("{} (as {})", error.message.trim_end_matches('.'), Box::pin(self.name()).await);
                Err(Error { message, ..error })
            }
            other => other,
        }
    }
}
