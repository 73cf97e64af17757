//! Credentials that the SDK's chain does not find: keys given as secrets, an assumed role, and those a catalog vends.

use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::credential_fn::provide_credentials_fn;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_credential_types::provider::error::CredentialsError;
use futures::TryFutureExt;

use super::{RequestError, classify};
use crate::config::AwsLogin;
use crate::error::{Error, ErrorKind, Result};

pub(super) const STS_DEADLINE: Duration = Duration::from_secs(15);
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);

/// The time to fetch credentials again: well before they expire, so that they do not expire during a request.
pub fn renewal_time(expiry: Option<SystemTime>) -> SystemTime {
    let now = SystemTime::now();
    let left = expiry.map_or(2 * RENEWAL_MARGIN, |expiry| expiry.duration_since(now).unwrap_or_default());
    now + left - RENEWAL_MARGIN.min(left / 2)
}

pub fn keys(id: String, secret: String, token: Option<String>, expiry: Option<SystemTime>) -> Credentials {
    Credentials::new(id, secret, token, expiry, "hiberg")
}

pub fn provider<F>(fetch: impl Fn() -> F + Send + Sync + 'static) -> SharedCredentialsProvider
where
    F: Future<Output = Result<Credentials>> + Send + 'static,
{
    SharedCredentialsProvider::new(provide_credentials_fn(move || {
        let fetched = fetch();
        // Drop the HTTP status, so that the error is not mistaken for S3's response about the object being read.
        async { fetched.await.map_err(|error| CredentialsError::provider_error(Error { http_status: None, ..error })) }
    }))
}

/// Extracts the error of a [`provider`] from the SDK error that wraps it.
pub(super) fn provider_error(failure: &(dyn std::error::Error + 'static)) -> Option<Error> {
    std::iter::successors(Some(failure), |error| error.source()).find_map(|error| error.downcast_ref()).cloned()
}

pub(super) fn from_secrets(login: &AwsLogin) -> Option<SharedCredentialsProvider> {
    let references = (login.access_key_id.clone()?, login.secret_access_key.clone()?, login.session_token.clone());
    Some(provider(move || {
        let (id, secret, token) = references.clone();
        async move {
            let token = match token {
                Some(token) => Some(token.text("session-token").await?),
                None => None,
            };
            Ok(keys(id.text("access-key-id").await?, secret.text("secret-access-key").await?, token, None))
        }
    }))
}

/// `base`, with the credentials of the login's role, if it has one. The identity of `base` assumes that role.
pub(super) fn with_role(login: &AwsLogin, base: SdkConfig) -> SdkConfig {
    let Some(role) = login.role_arn.clone() else { return base };
    let sts = aws_sdk_sts::Client::new(&base);
    let session = login.session_name.clone().unwrap_or("hiberg".into());
    let request =
        sts.assume_role().role_arn(&role).role_session_name(session).set_external_id(login.external_id.clone());
    let provider = provider(move || {
        let role = role.clone();
        let sts = sts.clone();
        let request = request.clone();
        async move {
            // The caller retries an I/O error, so no permanent failure may have that kind.
            let sent = Box::pin(request.send()).map_err(|failure| classify("sts:AssumeRole", &role, failure));
            let sent = super::retry::within(STS_DEADLINE, "STS", sent).await.map_err(|failure| match failure {
                RequestError::Permanent(error) => Error { kind: ErrorKind::Denied, ..error },
                other => other.into_error(),
            });
            let reply = match sent {
                Err(error) if error.kind == ErrorKind::Denied && error.http_status.is_some() => {
                    let caller = Box::pin(sts.get_caller_identity().send()).await.ok().and_then(|reply| reply.arn);
                    let message =
                        format!("{} (as {})", error.message, caller.as_deref().unwrap_or("an unknown identity"));
                    let hint =
                        "Allow sts:AssumeRole for that identity, and check the role's trust policy and `external-id`.";
                    return Err(Error { message, ..error }.hint(hint));
                }
                other => other?,
            };
            let given = reply.credentials.ok_or_else(|| {
                Error::new(ErrorKind::Denied, format!("STS gave no credentials for {role}")).hint("Check the endpoint.")
            })?;
            let expiry = SystemTime::try_from(given.expiration).ok();
            Ok(keys(given.access_key_id, given.secret_access_key, Some(given.session_token), expiry))
        }
    });
    base.into_builder().credentials_provider(provider).build()
}
