//! Lake Formation's `ListPermissions`, as a plain signed request: it is the only call to that service.

use std::time::Duration;

use serde_json::{Value as Json, json};

use super::entries::GlueEntries;
use crate::error::{Error, ErrorKind, Result};
use crate::model::TableName;
use crate::store::service_endpoint;

const SERVICE: &str = "lakeformation";
const TIMEOUT: Duration = Duration::from_secs(20);

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, format!("lakeformation:ListPermissions failed: {cause}"))
}

impl GlueEntries {
    /// Lists the grants on `table`, each formatted like `SELECT, INSERT to PRINCIPAL`.
    pub(super) async fn grants(&self, table: &TableName) -> Result<Vec<String>> {
        let mut request = json!({"Resource": {"Table": {"DatabaseName": table.namespace, "Name": table.name}}});
        if let Some(catalog) = self.aws.catalog_id() {
            request["CatalogId"] = json!(catalog);
            request["Resource"]["Table"]["CatalogId"] = json!(catalog);
        }
        let client = self.aws.session.http_client().await?.timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
        let client = client.build().map_err(failed)?;
        let mut grants = Vec::new();
        loop {
            let reply = self.list_permissions(&client, request.to_string()).await?;
            for grant in reply["PrincipalResourcePermissions"].as_array().into_iter().flatten() {
                let permissions = grant["Permissions"].as_array().into_iter().flatten().filter_map(Json::as_str);
                let principal =
                    grant["Principal"]["DataLakePrincipalIdentifier"].as_str().unwrap_or("an unnamed principal");
                grants.push(format!("{} to {principal}", permissions.collect::<Vec<_>>().join(", ")));
            }
            match reply["NextToken"].as_str() {
                None | Some("") => return Ok(grants),
                Some(token) => request["NextToken"] = token.into(),
            }
        }
    }

    async fn list_permissions(&self, client: &reqwest::Client, body: String) -> Result<Json> {
        let config = self.aws.sdk_config().await?;
        let region = config.region().map(ToString::to_string).unwrap_or_default();
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let endpoint =
            service_endpoint(config, "LakeFormation").unwrap_or_else(|| format!("https://{SERVICE}.{region}.{domain}"));
        let url = format!("{}/ListPermissions", endpoint.trim_end_matches('/'));
        let request = client.post(url).header("content-type", "application/json").body(body);
        let mut request = request.build().map_err(|cause| failed(cause.without_url()))?;
        self.aws.session.sign(SERVICE, &mut request, &["content-type"]).await.map_err(|error| failed(error.message))?;
        let reply = client.execute(request).await.map_err(|cause| failed(cause.without_url()))?;
        let status = reply.status();
        match reply.json::<Json>().await {
            Ok(reply) if status.is_success() => Ok(reply),
            // Only the first line is kept, because the reply to a bad signature then quotes the request with its
            // session token.
            Ok(reply) => {
                let message =
                    reply["Message"].as_str().or(reply["message"].as_str()).and_then(|text| text.lines().next());
                Err(failed(format!("HTTP {} {}", status.as_u16(), message.unwrap_or_default())))
            }
            Err(_) => Err(failed(format!("HTTP {} with no JSON", status.as_u16()))),
        }
    }
}
