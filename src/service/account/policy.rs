//! Finds the Glue tables, the folders and the roles that a migration's IAM policies must name.

use super::OptionalGrants;
use crate::access::policy::{AccessRequirements, GlueResource, IamPolicy, PolicyEndpoint, principal_of};
use crate::config::{CatalogType, SseMode};
use crate::error::{Error, Result};
use crate::hive::GlueTable;
use crate::model::{Settings, SourceName, TableName};
use crate::service::AccessService;
use crate::store::{AwsClients, Store, location};
use crate::table::first_existing_file;

/// The IAM policies for one migration.
pub struct PolicySet {
    pub policies: Vec<IamPolicy>,
    /// Notes for the operator on permissions that the policies omit, or that could not be determined.
    pub notes: Vec<String>,
}

async fn region_of(aws: &AwsClients) -> Result<String> {
    Ok(aws.sdk_config().await?.region().map(ToString::to_string).unwrap_or_default())
}

/// Writing to a bucket whose default is a KMS key needs the same permissions as naming that key.
async fn add_default_key(destination: &mut PolicyEndpoint, store: &Store, notes: &mut Vec<String>) {
    let bucket = destination.folders.first().map_or("", |folder| location::bucket_and_key(folder).0);
    if bucket.is_empty() || destination.settings.sse.is_some() {
        return;
    }
    match store.default_kms_key(bucket).await {
        Ok(Some(Some(key))) => {
            destination.settings.sse = Some(SseMode::Kms);
            destination.settings.sse_key = Some(key);
        }
        Ok(_) => {}
        Err(error) => notes.push(format!(
            "if {bucket} encrypts with a KMS key by default, allow kms:GenerateDataKey and kms:Decrypt on that key: {}",
            error.message
        )),
    }
}

async fn glue_resource(aws: &AwsClients, database: &str, table: &str) -> Result<GlueResource> {
    let account = match aws.catalog_id() {
        Some(id) => id,
        None => aws.session.caller().await.map_err(|error| error.context("the account is not known"))?.account,
    };
    Ok(GlueResource { region: region_of(aws).await?, account, database: database.into(), table: table.into() })
}

impl AccessService<'_> {
    /// Builds the policies without writing anything. The caller must be allowed to read the source's definition and its
    /// partitions.
    pub async fn policies(
        self,
        source: &SourceName,
        destination: &TableName,
        location: Option<String>,
        extras: OptionalGrants,
    ) -> Result<PolicySet> {
        let mut notes = Vec::new();
        let source = self.source_endpoint(source, &mut notes).await?;
        let mut endpoint = self.endpoint(&destination.catalog).await?;
        let aws = self.session.aws(&destination.catalog)?;
        let catalog_type = self.catalog_type(&destination.catalog)?;
        if extras.cutover && (source.glue.is_empty() || catalog_type != CatalogType::Glue) {
            return Err(Error::refused("a cut-over is between two tables in Glue").hint("Leave out --cutover."));
        }
        if catalog_type == CatalogType::Glue {
            endpoint.glue.push(glue_resource(&aws, &destination.namespace, &destination.name).await?);
        }
        if catalog_type != CatalogType::S3Tables {
            let is_given = location.is_some();
            let (table, constraints, folder) = self.locate(destination, location).await?;
            if let Some(folder) =
                folder.as_ref().filter(|_| table.is_none() && !is_given && !constraints.capabilities.assigns_location)
            {
                // Errors are ignored, because the person who generates the policies may not be allowed to list the
                // destination.
                let occupant =
                    first_existing_file(&*self.session.catalog(&destination.catalog)?, destination, folder).await;
                if let Ok(Some(file)) = occupant {
                    return Err(Error::refused(format!(
                        "the default location of {destination} holds {file}, so the table would get a new folder"
                    ))
                    .hint("Choose an empty one, and give it as --location to both `policy` and `start`."));
                }
            }
            if constraints.capabilities.writes_metadata {
                notes.push(
                    "privileges in a REST catalog are granted there, and credentials that it vends need no policy"
                        .into(),
                );
            }
            match folder {
                Some(folder) => endpoint.folders.extend((!location::is_managed(&folder)).then_some(folder)),
                None if constraints.capabilities.writes_metadata => {
                    notes.push("the table's location is not known yet: --location grants one".into())
                }
                None => return Err(Error::refused(format!("{destination} has no location")).hint("Give --location.")),
            }
        }
        endpoint.has_optimizers =
            self.session.catalog(&destination.catalog)?.optimizers().await.is_ok_and(|names| !names.is_empty());
        notes.extend(endpoint.has_optimizers.then(|| {
            "switching the catalog's optimizers off for the table also needs iam:PassRole on their role".into()
        }));
        add_default_key(&mut endpoint, &Store::new(aws.clone()), &mut notes).await;
        if extras.source_keys.is_empty() && source.folders.iter().any(|folder| folder.starts_with("s3:")) {
            notes.push("if the source's objects are under a KMS key, name it with --source-key".into());
        }
        if catalog_type == CatalogType::S3Tables && endpoint.settings.sse == Some(SseMode::Kms) {
            notes.push("the key's own policy must let maintenance.s3tables.amazonaws.com use it".into());
        }
        let is_in_aws = matches!(catalog_type, CatalogType::Glue | CatalogType::S3Tables);
        let writer = match endpoint.settings.role_arn.clone() {
            _ if !is_in_aws => None,
            Some(role) => Some(role),
            None => Some(principal_of(&aws.session.caller().await?.arn)),
        };
        notes.extend(writer.as_ref().map(|writer| format!("the `fence` policy lets only {writer} write")));
        let requirements =
            AccessRequirements { source, destination: endpoint, table: destination.clone(), writer, extras };
        Ok(PolicySet { policies: requirements.policies(), notes })
    }

    pub(super) fn catalog_type(self, catalog: &str) -> Result<CatalogType> {
        Ok(self.session.config.catalog(catalog)?.catalog_type)
    }

    async fn endpoint(self, catalog: &str) -> Result<PolicyEndpoint> {
        let aws = self.session.aws(catalog)?;
        // A missing region is ignored here: a catalog on disk needs none, and one in AWS fails on its first request.
        let region = region_of(&aws).await.unwrap_or("*".into());
        Ok(PolicyEndpoint {
            settings: aws.settings.clone(),
            region,
            glue: Vec::new(),
            folders: Vec::new(),
            has_optimizers: false,
        })
    }

    async fn source_endpoint(self, name: &SourceName, notes: &mut Vec<String>) -> Result<PolicyEndpoint> {
        let table = match name {
            SourceName::Folder(uri) => {
                return Ok(PolicyEndpoint { folders: vec![uri.clone()], ..self.endpoint("local").await? });
            }
            SourceName::Table(table) => table,
        };
        let source = self.session.source(name, &Settings::default(), None).await?;
        let mut endpoint = self.endpoint(&table.catalog).await?;
        if self.catalog_type(&table.catalog)? == CatalogType::Glue {
            let named = GlueTable {
                aws: self.session.aws(&table.catalog)?,
                database: table.namespace.clone(),
                name: table.name.clone(),
            };
            for table in [named.clone(), named.resolve().await?.1] {
                endpoint.glue.push(glue_resource(&table.aws, &table.database, &table.name).await?);
            }
        }
        if source.governed {
            notes.push("Lake Formation governs the source: grant DESCRIBE and SELECT on it there too".into());
        }
        endpoint.folders = source.discover().await.map(|found| found.roots).unwrap_or_else(|error| {
            notes.push(format!("partitions outside the table's location are left out: {}", error.message));
            vec![source.location.clone()]
        });
        Ok(endpoint)
    }
}
