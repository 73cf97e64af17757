//! One HTTP exchange with a REST catalog, and what its status means.

use std::time::Duration;

use serde_json::Value;

use crate::config::{CatalogConfig, expanded};
use crate::error::{Error, Kind, Result};
use crate::model::text::{decode_typed, read_typed_file};
use crate::store::Attempt;

const MAX_REPLY_BYTES: usize = 256 << 20;
const SHOWN_CHARACTERS: usize = 400;
const PEM_HINT: &str = "Give a PEM file. `openssl x509 -inform der -in FILE` makes one of a certificate in DER.";
const NETWORK_HINT: &str = "Check the network and the catalog's `uri`, then try again.";

pub async fn client(settings: &CatalogConfig) -> Result<reqwest::Client> {
    let unusable = |cause: reqwest::Error| {
        Error::refused(format!("the catalog's TLS settings cannot be used: {}", deepest(&cause)))
            .hint("`ca-bundle`, `client-certificate` and `client-key` are PEM files.")
    };
    let mut client = reqwest::Client::builder()
        .user_agent(concat!("hiberg/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .read_timeout(Duration::from_secs(120))
        // A redirect would take the secrets along, and would turn a commit into a GET.
        .redirect(reqwest::redirect::Policy::none());
    if let Some(path) = &settings.ca_bundle {
        let bundle = certificates("ca-bundle", path)?;
        let authorities = reqwest::Certificate::from_pem_bundle(bundle.as_bytes()).map_err(unusable)?;
        client = authorities.into_iter().fold(client, reqwest::ClientBuilder::add_root_certificate);
    }
    if let Some(path) = &settings.client_certificate {
        let mut pem = certificates("client-certificate", path)?;
        if let Some(key) = &settings.client_key {
            let key = decode_typed(&key.bytes("client-key").await?);
            pem = [pem, key.map_err(|error| error.about("client-key").hint("Give the key in PEM."))?].join("\n");
        }
        client = client.identity(reqwest::Identity::from_pem(pem.as_bytes()).map_err(unusable)?);
    }
    client.build().map_err(unusable)
}

/// The text of a PEM file. Its parser passes over whatever it does not know, even if that is everything.
fn certificates(setting: &str, path: &str) -> Result<String> {
    match read_typed_file(&expanded(path)) {
        Ok(pem) if pem.lines().any(|line| line.starts_with("-----BEGIN CERTIFICATE-----")) => Ok(pem),
        Ok(_) => Err(Error::refused(format!("{setting}: {path} holds no certificate")).hint(PEM_HINT)),
        Err(error) if error.kind == Kind::Refused => Err(error.about(setting).hint(PEM_HINT)),
        Err(error) => Err(error.about(setting)),
    }
}

fn deepest(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}

/// The body of a good reply. `secrets` are taken out of whatever a bad one says.
pub async fn exchange(
    client: &reqwest::Client,
    request: reqwest::Request,
    secrets: &[String],
) -> Result<Vec<u8>, Attempt> {
    let what = format!("{} {}", request.method(), request.url().as_str().split('?').next().unwrap_or_default());
    let error = |kind, cause: &str, hint: &str| Error::new(kind, format!("{what} failed: {cause}")).hint(hint);
    let broken = |cause: reqwest::Error| Attempt::Broken(error(Kind::Io, &deepest(&cause), NETWORK_HINT));
    let (mut reply, mut body) = (client.execute(request).await.map_err(broken)?, Vec::new());
    while let Some(piece) = reply.chunk().await.map_err(broken)? {
        body.extend_from_slice(&piece);
        if body.len() > MAX_REPLY_BYTES {
            return Err(
                error(Kind::Unsupported, "the reply is over 256 MiB", "Expire some of the table's snapshots.").into()
            );
        }
    }
    let status = reply.status().as_u16();
    let failed = |kind, hint| {
        let said = secrets.iter().fold(complaint(&body), |said, secret| said.replace(secret, "[secret]"));
        let cause = format!("HTTP {status} {}", said.chars().take(SHOWN_CHARACTERS).collect::<String>());
        Error { http_status: Some(status), ..error(kind, cause.trim_end(), hint) }
    };
    Err(match status {
        200..=299 => return Ok(body),
        300..=399 => failed(Kind::Io, "Give the catalog the `uri` that this one redirects to.").into(),
        401 | 419 => failed(Kind::Denied, "Check the catalog's token or credentials.").into(),
        403 => failed(Kind::Denied, "Allow that for this identity, in the catalog.").into(),
        404 => failed(Kind::NotFound, "Check the name, and the catalog's `uri`, `warehouse` and `prefix`.").into(),
        409 => failed(Kind::Conflict, "Someone else changed it at the same time.").into(),
        429 => Attempt::Throttled(failed(Kind::Io, "The catalog kept throttling. Try again when it is less busy.")),
        408 | 500.. => Attempt::Broken(failed(Kind::Io, NETWORK_HINT)),
        _ => failed(Kind::Refused, "Correct the cause, then try again.").into(),
    })
}

/// Iceberg's errors, OAuth2's and those of AWS's gateways each have a shape of their own.
fn complaint(body: &[u8]) -> String {
    let reply = serde_json::from_slice::<Value>(body).unwrap_or_default();
    let places = ["/error/type", "/error/message", "/error", "/error_description", "/message", "/Message"];
    places.iter().filter_map(|place| reply.pointer(place)?.as_str()).collect::<Vec<_>>().join(": ")
}
