//! Sorts the failures of AWS calls, and repeats the calls that are worth repeating.
//!
//! The SDK's own retries are off. They do not cover a body that breaks midway, they cannot say why a run
//! waits, and they would send a commit again without first looking whether it landed.

use std::time::Duration;

use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

use super::Traffic;
use super::session::CREDENTIALS_HINT;
use crate::error::{Error, Kind, Result};

const THROTTLED_TRIES: u32 = 16;
const BROKEN_TRIES: u32 = 7;
const NETWORK_HINT: &str = "Check the network and the endpoint, then try again.";

/// How one try at a request failed.
#[derive(Debug)]
pub enum Attempt {
    /// The service asked for a slower pace, and did nothing.
    Throttled(Error),
    /// No good reply came, so the request may or may not have taken effect.
    Broken(Error),
    Final(Error),
}

impl From<Error> for Attempt {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

/// `action` is the IAM name of the call, such as `s3:GetObject`.
pub fn classify<E>(action: &str, resource: &str, failure: SdkError<E, HttpResponse>) -> Attempt
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    if let Some(error) = super::credentials::own_error(&failure) {
        return Attempt::Final(error);
    }
    let status = failure.raw_response().map(|reply| reply.status().as_u16());
    let code = failure.code().unwrap_or_default();
    let causes = || std::iter::successors(Some(&failure as &dyn std::error::Error), |error| error.source());
    let cause = match (code, failure.message()) {
        ("", _) => match status {
            Some(status @ 300..) => format!("HTTP {status}"),
            _ => causes().last().map(ToString::to_string).unwrap_or_default(),
        },
        (code, Some(message)) if message != code => format!("{code}: {message}"),
        (code, _) => code.to_owned(),
    };
    let error = |kind, hint: &str| Error {
        http_status: status,
        ..Error::new(kind, format!("{action} on {resource} failed: {cause}")).hint(hint)
    };
    if causes().any(|cause| cause.is::<aws_credential_types::provider::error::CredentialsError>()) {
        return Attempt::Final(error(Kind::Denied, CREDENTIALS_HINT));
    }
    if matches!(failure, SdkError::ResponseError(_)) {
        return Attempt::Broken(error(Kind::Io, NETWORK_HINT));
    }
    match (code, status) {
        (
            "SlowDown" | "Throttling" | "ThrottlingException" | "TooManyRequestsException" | "RequestLimitExceeded",
            _,
        )
        | (_, Some(429)) => {
            Attempt::Throttled(error(Kind::Io, "The service kept throttling. Try again when it is less busy."))
        }
        ("ExpiredToken" | "ExpiredTokenException" | "TokenRefreshRequired", _) => {
            Attempt::Final(error(Kind::Denied, "The credentials have expired: log in again, then resume."))
        }
        ("RequestTimeTooSkewed" | "RequestExpired", _) => {
            Attempt::Final(error(Kind::Io, "Set this machine's clock, then try again."))
        }
        (
            "InvalidAccessKeyId"
            | "InvalidClientTokenId"
            | "SignatureDoesNotMatch"
            | "InvalidToken"
            | "UnrecognizedClientException"
            | "InvalidSignatureException",
            _,
        ) => Attempt::Final(error(Kind::Denied, CREDENTIALS_HINT)),
        ("InvalidObjectState", _) => Attempt::Final(error(Kind::Archived, "The object is archived: restore it.")),
        ("AccessDenied" | "AccessDeniedException", _) | (_, Some(401 | 403)) => {
            // What is missing may be something that the call needs in turn, such as kms:Decrypt.
            let named = cause.split_once("to perform: ").and_then(|(_, rest)| rest.split_whitespace().next());
            let hint = match named.filter(|named| *named != action) {
                Some(other) => format!("Allow {other} for this identity."),
                None => format!("Allow {action} on it for this identity."),
            };
            Attempt::Final(error(Kind::Denied, &hint))
        }
        ("EntityNotFoundException", _) | (_, Some(404)) => {
            Attempt::Final(error(Kind::NotFound, "Check the name, the account and the region."))
        }
        (_, Some(412 | 416)) => Attempt::Final(error(Kind::Changed, "Try again.")),
        (
            "ConcurrentModificationException"
            | "AlreadyExistsException"
            | "VersionMismatchException"
            | "ConflictException",
            _,
        ) => Attempt::Final(error(Kind::Conflict, "Someone else changed it at the same time.")),
        ("RequestTimeout" | "InternalServiceException" | "OperationTimeoutException" | "BadDigest", _)
        | (_, Some(200..300 | 500..) | None)
            if !matches!(failure, SdkError::ConstructionFailure(_)) =>
        {
            Attempt::Broken(error(Kind::Io, NETWORK_HINT))
        }
        _ => Attempt::Final(error(Kind::Io, "Correct the cause, then try again.")),
    }
}

impl Attempt {
    /// For a write that must not be sent twice: a broken try ends the tries, with its cause as the inner error.
    pub fn at_most_once<T>(tried: Result<T, Self>) -> Result<Result<T>, Self> {
        match tried {
            Err(Self::Broken(cause)) => Ok(Err(cause)),
            other => other.map(Ok),
        }
    }
}

impl Traffic {
    /// Sends a request to `service` until it succeeds, fails for good, or has been tried often enough.
    pub async fn persist<T, F>(&self, service: &str, mut request: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Attempt>>,
    {
        let (mut throttled, mut broken) = (0, 0);
        loop {
            let permit = self.admit().await?;
            let outcome = request().await;
            self.settle(permit, matches!(outcome, Err(Attempt::Throttled(_))));
            let reason = match outcome {
                Ok(reply) => return Ok(reply),
                Err(Attempt::Throttled(_)) if throttled + 1 < THROTTLED_TRIES => {
                    throttled += 1;
                    format!("throttled by {service}")
                }
                Err(Attempt::Broken(_)) if broken + 1 < BROKEN_TRIES => {
                    broken += 1;
                    format!("no good reply from {service}")
                }
                Err(Attempt::Throttled(error) | Attempt::Broken(error) | Attempt::Final(error)) => return Err(error),
            };
            let longest = Duration::from_millis(50 << (throttled + broken).min(9));
            self.wait(reason, longest.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }
}
