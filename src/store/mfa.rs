//! Profiles whose role needs an MFA code.
//!
//! The front end exchanges one code for a session of the profile's user, and the role is assumed from that session
//! whenever its credentials are due. The session is never stored: an executor inherits it in its environment.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::SystemTime;

use aws_config::SdkConfig;
use aws_config::profile::ProfileSet;
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use futures::TryFutureExt;
use serde::{Deserialize, Serialize};

use super::credentials;
use crate::config::AwsLogin;
use crate::error::{Error, ErrorKind, Result};
use crate::model::locked;

pub const SESSIONS_VARIABLE: &str = "HIBERG_MFA_SESSIONS";
/// The longest that STS allows.
const SESSION_SECONDS: i32 = 36 * 3600;
const MAX_CHAINED_ROLES: usize = 16;

/// Asks the operator for the code of the MFA device with the given serial number.
pub type MfaPrompt = fn(&str) -> Result<String>;

static PROMPT: Mutex<Option<MfaPrompt>> = Mutex::new(None);
/// By the serial number of the MFA device.
static SESSIONS: Mutex<BTreeMap<String, MfaSession>> = Mutex::new(BTreeMap::new());
/// Makes logins that share a device wait for one prompt.
static ASKING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// Not `Debug`, because it holds secrets.
#[derive(Clone, Serialize, Deserialize)]
struct MfaSession {
    id: String,
    secret: String,
    token: String,
    expiry: SystemTime,
}

/// Takes the sessions out of the environment, so that no program which this process starts inherits them.
///
/// # Safety
///
/// No other thread may be running.
pub unsafe fn take_inherited_sessions() {
    let inherited = std::env::var(SESSIONS_VARIABLE).ok().and_then(|text| serde_json::from_str(&text).ok());
    *locked(&SESSIONS) = inherited.unwrap_or_default();
    // SAFETY: the caller guarantees that nothing else reads the environment.
    unsafe { std::env::remove_var(SESSIONS_VARIABLE) };
}

/// Without a prompt, a login that needs a new code fails.
pub fn set_prompt(prompt: Option<MfaPrompt>) {
    *locked(&PROMPT) = prompt;
}

/// The value of [`SESSIONS_VARIABLE`] for an executor.
pub fn sessions_for_executor() -> Option<String> {
    let sessions = locked(&SESSIONS);
    serde_json::to_string(&*sessions).ok().filter(|_| !sessions.is_empty())
}

/// A profile's chain of roles, of which at least one has an `mfa_serial`.
pub(super) struct MfaRoles {
    serial: String,
    /// The profile of the user, at the start of the chain.
    user: String,
    /// The user's keys, if the profile has them itself. It may also be the one with the role.
    keys: Option<Credentials>,
    /// In the order in which they are assumed.
    roles: Vec<AwsLogin>,
}

impl MfaRoles {
    pub fn of(profiles: &ProfileSet) -> Option<Self> {
        let mut profile = profiles.get_profile(profiles.selected_profile())?;
        let (mut roles, mut serial) = (Vec::new(), None);
        while roles.len() < MAX_CHAINED_ROLES
            && profile.get("role_arn").is_some()
            && (roles.is_empty() || profile.get("aws_access_key_id").is_none())
        {
            let value = |key| profile.get(key).map(str::to_owned);
            roles.insert(
                0,
                AwsLogin {
                    role_arn: value("role_arn"),
                    external_id: value("external_id"),
                    session_name: value("role_session_name"),
                    ..Default::default()
                },
            );
            serial = value("mfa_serial").or(serial);
            profile = profiles.get_profile(profile.get("source_profile")?)?;
        }
        let keys = profile.get("aws_access_key_id").zip(profile.get("aws_secret_access_key"));
        let keys = keys.map(|(id, secret)| credentials::keys(id.into(), secret.into(), None, None));
        Some(Self { serial: serial?, user: profile.name().into(), keys, roles })
    }

    /// `config`, with the credentials of the last role.
    pub fn assume(self, config: SdkConfig, of_profile: impl Fn(&str) -> SharedCredentialsProvider) -> SdkConfig {
        let Self { serial, user, keys, roles } = self;
        let user = keys.map_or_else(|| of_profile(&user), SharedCredentialsProvider::new);
        let sts = aws_sdk_sts::Client::new(&config.to_builder().credentials_provider(user).build());
        let session = credentials::provider(move || session(sts.clone(), serial.clone()));
        roles.iter().fold(config.into_builder().credentials_provider(session).build(), |config, role| {
            credentials::with_role(role, config)
        })
    }
}

async fn session(sts: aws_sdk_sts::Client, serial: String) -> Result<Credentials> {
    let _asking = ASKING.lock().await;
    let known = locked(&SESSIONS).get(&serial).filter(|session| session.expiry > SystemTime::now()).cloned();
    let session = match known {
        Some(session) => session,
        None => new_session(&sts, &serial).await?,
    };
    locked(&SESSIONS).insert(serial, session.clone());
    Ok(credentials::keys(session.id, session.secret, Some(session.token), Some(session.expiry)))
}

async fn new_session(sts: &aws_sdk_sts::Client, serial: &str) -> Result<MfaSession> {
    let prompt = locked(&PROMPT).ok_or_else(|| {
        Error::new(ErrorKind::Denied, format!("the profile needs a new MFA code from {serial}, and hiberg cannot ask for one here"))
            .hint("Run the command in a terminal, or start the console again with that profile. Unattended, use a role that needs no MFA.")
    })?;
    let code = tokio::task::block_in_place(|| prompt(serial))?;
    let request = sts.get_session_token().serial_number(serial).token_code(code).duration_seconds(SESSION_SECONDS);
    let sent = Box::pin(request.send()).map_err(|failure| super::classify("sts:GetSessionToken", serial, failure));
    let reply = super::retry::within(credentials::STS_DEADLINE, "STS", sent).await.map_err(|failure| {
        Error { kind: ErrorKind::Denied, ..failure.into_error() }.hint("Try again with a new MFA code.")
    })?;
    let given = reply.credentials.ok_or_else(|| {
        Error::new(ErrorKind::Denied, "STS gave no session for the MFA code").hint("Check the endpoint.")
    })?;
    let expiry = SystemTime::try_from(given.expiration).map_err(Error::internal)?;
    Ok(MfaSession { id: given.access_key_id, secret: given.secret_access_key, token: given.session_token, expiry })
}
