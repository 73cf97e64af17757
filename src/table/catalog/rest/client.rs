//! Builds the URLs of a REST catalog, and sends requests to it with retries.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use reqwest::{Method, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::auth::{self, RestAuth};
use super::http;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{TableName, json, partition_name};
use crate::store::{AwsClients, RateLimiter, RequestError, RequestRetrier};

/// Configuration properties from a REST catalog's reply.
pub type RestProperties = HashMap<String, String>;

/// An authenticated HTTP client for one REST catalog. It fetches the server's configuration on first use.
pub struct RestClient {
    pub aws: Arc<AwsClients>,
    http: OnceCell<reqwest::Client>,
    auth: RestAuth,
    server_config: OnceCell<ServerConfig>,
}

/// The reply to `GET /v1/config`, merged with the local settings.
pub struct ServerConfig {
    root: Url,
    separator: String,
    pub properties: RestProperties,
}

#[derive(Deserialize)]
struct ConfigResponse {
    defaults: Option<RestProperties>,
    overrides: Option<RestProperties>,
}

pub fn parse<T: DeserializeOwned>(reply: &[u8]) -> Result<T> {
    // The parser's own message can quote the reply, which may hold credentials.
    json::parse(reply).map_err(|cause| {
        Error::new(
            ErrorKind::Io,
            format!("the reply is not valid for an Iceberg REST catalog, at column {}", cause.column()),
        )
        .hint("Check the catalog's `uri`.")
    })
}

fn versioned(uri: &str, rest: &str) -> Result<Url> {
    let url = Url::parse(format!("{}/v1/{}", uri.trim_end_matches('/'), rest.trim_matches('/')).trim_end_matches('/'));
    url.map_err(|cause| {
        Error::refused(format!("the catalog's address cannot be used: {cause}")).hint("Check its `uri`.")
    })
}

impl ServerConfig {
    pub fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.root.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.extend(segments);
        }
        url
    }

    pub fn encode_namespace(&self, namespace: &str) -> String {
        namespace.replace('.', &self.separator)
    }

    pub fn table(&self, name: &TableName) -> Url {
        self.url(&["namespaces", &self.encode_namespace(&name.namespace), "tables", &name.name])
    }
}

impl RestClient {
    pub fn new(aws: Arc<AwsClients>) -> Self {
        Self { aws, http: OnceCell::new(), auth: RestAuth::default(), server_config: OnceCell::new() }
    }

    pub async fn server_config(&self) -> Result<&ServerConfig> {
        let ask = async || {
            let settings = &self.aws.settings;
            let uri = self.aws.settings.uri.clone().unwrap_or_default();
            let mut url = versioned(&uri, "config")?;
            if let Some(warehouse) = &settings.warehouse {
                url.query_pairs_mut().append_pair("warehouse", warehouse);
            }
            // Callers would mistake a 404 from this request for a missing table.
            let as_io_error = |error: Error| {
                if error.kind == ErrorKind::NotFound { Error { kind: ErrorKind::Io, ..error } } else { error }
            };
            let response: ConfigResponse = parse(&self.send(Method::GET, &url, None).await.map_err(as_io_error)?)?;
            let mut properties = response.defaults.unwrap_or_default();
            properties.extend(settings.prefix.clone().map(|prefix| ("prefix".into(), prefix)));
            properties.insert("uri".into(), uri);
            properties.extend(response.overrides.unwrap_or_default());
            let get = |key| properties.get(key).map(String::as_str).filter(|value| !value.is_empty());
            let root = versioned(get("uri").unwrap_or_default(), get("prefix").unwrap_or_default())?;
            let separator = partition_name::unescape(get("namespace-separator").unwrap_or("%1F"));
            Ok(ServerConfig { root, separator, properties })
        };
        self.server_config.get_or_try_init(|| Box::pin(ask())).await
    }

    pub async fn identity(&self) -> String {
        match self.aws.settings.signing_name {
            Some(_) => self.aws.session.name().await.into(),
            None => auth::identity(&self.aws.settings),
        }
    }

    async fn send_authenticated(
        &self,
        method: &Method,
        url: &Url,
        body: Option<&Value>,
    ) -> Result<Vec<u8>, RequestError> {
        let settings = &self.aws.settings;
        let client = self.http.get_or_try_init(|| http::client(settings, self.aws.limiter.request_deadline())).await?;
        let mut request = client.request(method.clone(), url.clone());
        if settings.vended_credentials != Some(false) {
            request = request.header("x-iceberg-access-delegation", "vended-credentials");
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        let mut request = request.build().map_err(Error::internal)?;
        let mut auth_headers = self.auth.headers(settings, client).await?;
        auth_headers.apply(&mut request)?;
        if let Some(service) = &settings.signing_name {
            auth_headers.secrets.extend(auth::sign_v4(&self.aws, service, &mut request).await?);
        }
        http::exchange(client, request, &auth_headers.secrets).await
    }

    /// A request that failed authentication had no effect, so it is sent once more with a new token.
    async fn try_once(&self, method: &Method, url: &Url, body: Option<&Value>) -> Result<Vec<u8>, RequestError> {
        let mut tried = Box::pin(self.send_authenticated(method, url, body)).await;
        if let Err(RequestError::Permanent(Error { http_status: Some(401 | 419), .. })) = tried {
            self.auth.invalidate().await;
            tried = Box::pin(self.send_authenticated(method, url, body)).await;
        }
        match tried {
            Err(RequestError::Permanent(error @ Error { kind: ErrorKind::Denied, http_status: Some(_), .. })) => {
                Err(Error { message: format!("{} (as {})", error.message, Box::pin(self.identity()).await), ..error }
                    .into())
            }
            other => other,
        }
    }

    fn retry<'a>(&'a self, limiter: &'a RateLimiter) -> RequestRetrier<'a> {
        let session = self.aws.settings.signing_name.as_ref().map(|_| &*self.aws.session);
        RequestRetrier { limiter, service: "the catalog", session, has_own_deadline: true }
    }

    /// Sends a request that is safe to repeat, with retries.
    pub async fn send(&self, method: Method, url: &Url, body: Option<&Value>) -> Result<Vec<u8>> {
        self.retry(&self.aws.limiter).send(|| self.try_once(&method, url, body)).await
    }

    /// Bypasses the shared rate limiter, because the requests that hold its permits may all be waiting for this one.
    pub async fn get_bypassing_limiter(&self, url: &Url) -> Result<Vec<u8>> {
        self.retry(&RateLimiter::default()).send(|| self.try_once(&Method::GET, url, None)).await
    }

    /// Sends a request that must not be applied twice. An inner error means that it may have taken effect.
    pub async fn post_once(&self, url: &Url, body: &Value) -> Result<Result<Vec<u8>>> {
        self.retry(&self.aws.limiter).send_once(|| self.try_once(&Method::POST, url, Some(body))).await
    }

    /// The items under `key`, from every page.
    pub async fn list<T: DeserializeOwned>(&self, url: Url, key: &str) -> Result<Vec<T>> {
        // An empty token asks the server to page.
        let mut items = Vec::new();
        let mut token = String::new();
        let mut seen = HashSet::new();
        while seen.insert(token.clone()) {
            let mut url = url.clone();
            url.query_pairs_mut().append_pair("pageToken", &token);
            let page: Value = parse(&self.send(Method::GET, &url, None).await?)?;
            items.extend(parse::<Option<Vec<T>>>(page[key].to_string().as_bytes())?.unwrap_or_default());
            match page["next-page-token"].as_str() {
                None | Some("") => return Ok(items),
                Some(next) => token = next.into(),
            }
        }
        Err(Error::new(ErrorKind::Io, format!("the listing of {url} never ends: the server repeats a page token"))
            .hint("Check the catalog's server."))
    }
}
