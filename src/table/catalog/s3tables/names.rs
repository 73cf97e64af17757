//! The namespaces and tables of a table bucket.

use async_trait::async_trait;

use super::S3TablesCatalog;
use crate::error::{Kind, Result, unless};
use crate::table::catalog::Directory;

#[async_trait]
impl Directory for S3TablesCatalog {
    async fn has_namespace(&self, namespace: &str) -> Result<bool> {
        let request = self.client().await?.get_namespace().table_bucket_arn(&self.bucket).namespace(namespace);
        Ok(unless(Kind::NotFound, call!(self, "s3tables:GetNamespace", namespace, request))?.is_some())
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        let (mut names, mut token) = (Vec::new(), None);
        loop {
            let request = self.client().await?.list_namespaces().table_bucket_arn(&self.bucket);
            let page = call!(self, "s3tables:ListNamespaces", "", request.set_continuation_token(token))?;
            names.extend(page.namespaces.iter().map(|listed| listed.namespace.join(".")));
            token = page.continuation_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(names);
            }
        }
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<(String, String)>> {
        let (mut names, mut token) = (Vec::new(), None);
        loop {
            let request = self.client().await?.list_tables().table_bucket_arn(&self.bucket).namespace(namespace);
            let page = call!(self, "s3tables:ListTables", namespace, request.set_continuation_token(token))?;
            names.extend(page.tables.into_iter().map(|listed| (listed.name, String::new())));
            token = page.continuation_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(names);
            }
        }
    }
}
