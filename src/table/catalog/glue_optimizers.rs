//! Glue's table optimizers: compaction, snapshot retention and orphan-file deletion.
//!
//! [`TableOptimizers`] reads and writes those of one table. [`CatalogOptimizers`] knows which ones the catalog starts on
//! every new table. During a migration, compaction would count as another writer, and orphan-file deletion could remove
//! files that are not committed yet.

use std::collections::HashMap;

use aws_sdk_glue::types::{
    IcebergRetentionConfiguration, RetentionConfiguration, TableOptimizerConfiguration, TableOptimizerType,
};
use tokio::sync::OnceCell;

use crate::error::{Error, ErrorKind, Result, none_if_kind};
use crate::model::TableName;
use crate::store::{AwsClients, RequestError, call_glue, classify, service_endpoint};

const OPTIMIZERS: [(TableOptimizerType, &str); 3] = [
    (TableOptimizerType::Compaction, "compaction"),
    (TableOptimizerType::Retention, "snapshot retention"),
    (TableOptimizerType::OrphanFileDeletion, "orphan-file deletion"),
];

async fn catalog_id(aws: &AwsClients) -> Result<String> {
    match aws.catalog_id() {
        Some(id) => Ok(id),
        // A network may reach Glue but not STS.
        None => {
            Ok(aws.session.caller().await.map_err(|error| Error { kind: ErrorKind::Unsupported, ..error })?.account)
        }
    }
}

/// Other servers that speak Glue's protocol answer the calls about optimizers with a server error, which is not retried.
async fn look_up<T, F: Future<Output = Result<T, RequestError>>>(aws: &AwsClients, send: impl Fn() -> F) -> Result<T> {
    let endpoint = aws.settings.glue_endpoint.clone().or(service_endpoint(aws.sdk_config().await?, "Glue"));
    if endpoint.is_some_and(|endpoint| !endpoint.contains(".amazonaws.com")) {
        aws.retry("Glue").send_once(send).await?.map_err(|error| Error { kind: ErrorKind::Unsupported, ..error })
    } else {
        aws.with_retries("Glue", send).await
    }
}

/// `None` if this identity may not look, or the server has no optimizers.
fn if_visible<T>(found: Result<T>) -> Result<Option<T>> {
    match found {
        Err(error) if matches!(error.kind, ErrorKind::Denied | ErrorKind::NotFound | ErrorKind::Unsupported) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// The optimizers of one Glue table.
pub struct TableOptimizers<'a> {
    aws: &'a AwsClients,
    catalog_id: String,
    table: &'a TableName,
}

macro_rules! request {
    ($optimizers:expr, $request:expr, $kind:expr) => {
        $request
            .catalog_id(&$optimizers.catalog_id)
            .database_name(&$optimizers.table.namespace)
            .table_name(&$optimizers.table.name)
            .r#type($kind.clone())
    };
}

/// Makes an optimizer leave the table's files in place. Compaction deletes none.
fn keep_files(kind: &TableOptimizerType, configuration: &mut TableOptimizerConfiguration) {
    match kind {
        TableOptimizerType::OrphanFileDeletion => configuration.enabled = Some(false),
        TableOptimizerType::Retention => {
            let retention =
                configuration.retention_configuration.get_or_insert_with(|| RetentionConfiguration::builder().build());
            retention
                .iceberg_configuration
                .get_or_insert_with(|| IcebergRetentionConfiguration::builder().build())
                .clean_expired_files = Some(false);
        }
        _ => {}
    }
}

impl<'a> TableOptimizers<'a> {
    pub async fn of(aws: &'a AwsClients, table: &'a TableName) -> Result<Self> {
        Ok(Self { aws, catalog_id: catalog_id(aws).await?, table })
    }

    fn resource(&self) -> String {
        format!("{}.{}", self.table.namespace, self.table.name)
    }

    async fn get(&self, kind: &TableOptimizerType) -> Result<Option<TableOptimizerConfiguration>> {
        let glue = self.aws.glue().await?;
        let send = || async {
            let sent = Box::pin(request!(self, glue.get_table_optimizer(), kind).send()).await;
            sent.map_err(|failure| classify("glue:GetTableOptimizer", &self.resource(), failure))
        };
        let reply = none_if_kind(ErrorKind::NotFound, look_up(self.aws, send).await)?;
        Ok(reply.and_then(|reply| reply.table_optimizer?.configuration))
    }

    async fn put(
        &self,
        kind: &TableOptimizerType,
        configuration: TableOptimizerConfiguration,
        exists: bool,
    ) -> Result<()> {
        if exists {
            call_glue!(self.aws, "glue:UpdateTableOptimizer", self.resource(), |glue| request!(
                self,
                glue.update_table_optimizer(),
                kind
            )
            .table_optimizer_configuration(configuration.clone()))
            .map(drop)
        } else {
            call_glue!(self.aws, "glue:CreateTableOptimizer", self.resource(), |glue| request!(
                self,
                glue.create_table_optimizer(),
                kind
            )
            .table_optimizer_configuration(configuration.clone()))
            .map(drop)
        }
    }

    /// Switches all three on, and returns the names of those that are on. Retention follows the table's own properties.
    pub async fn start(&self, role: &str, may_delete_files: bool) -> Result<Vec<&'static str>> {
        let mut names = Vec::new();
        for (kind, name) in &OPTIMIZERS {
            let existing = self.get(kind).await?;
            let mut configuration = existing.clone().unwrap_or_else(|| TableOptimizerConfiguration::builder().build());
            configuration.role_arn = Some(role.into());
            configuration.enabled = Some(true);
            if !may_delete_files {
                keep_files(kind, &mut configuration);
            }
            names.extend((configuration.enabled == Some(true)).then_some(*name));
            self.put(kind, configuration, existing.is_some()).await?;
        }
        Ok(names)
    }

    /// Stops the optimizers that a table has from deleting files.
    pub async fn stop_deleting_files(aws: &AwsClients, table: &TableName) -> Result<()> {
        let Some(optimizers) = if_visible(TableOptimizers::of(aws, table).await)? else { return Ok(()) };
        for (kind, _) in &OPTIMIZERS[1..] {
            if let Some(mut configuration) = if_visible(optimizers.get(kind).await)?.flatten() {
                keep_files(kind, &mut configuration);
                optimizers.put(kind, configuration, true).await?;
            }
        }
        Ok(())
    }

    /// Gives the entry `to` the optimizers of the entry `from`, and takes them from that. It can be repeated.
    pub async fn transfer(aws: &AwsClients, from: &TableName, to: &TableName) -> Result<()> {
        let Some(old) = if_visible(TableOptimizers::of(aws, from).await)? else { return Ok(()) };
        let new = TableOptimizers { aws, catalog_id: old.catalog_id.clone(), table: to };
        let transfer = async {
            for (kind, _) in &OPTIMIZERS {
                let Some(configuration) = if_visible(old.get(kind).await)?.flatten() else { continue };
                new.put(kind, configuration, new.get(kind).await?.is_some()).await?;
                let deleted = call_glue!(aws, "glue:DeleteTableOptimizer", old.resource(), |glue| request!(
                    old,
                    glue.delete_table_optimizer(),
                    kind
                ));
                none_if_kind(ErrorKind::NotFound, deleted)?;
            }
            Ok(())
        };
        transfer.await.map_err(|error: Error| {
            error
                .context(format!("the table is now {to}, but Glue's optimizers have not followed it"))
                .hint("Grant what `hiberg policy --optimizer-role` prints, and run the command again.")
        })
    }
}

struct CatalogDefaults {
    role: Option<String>,
    optimizers: Vec<(TableOptimizerType, &'static str)>,
}

/// Looks up the catalog's optimizers once, and overrides them for single tables.
#[derive(Default)]
pub struct CatalogOptimizers(OnceCell<Result<CatalogDefaults>>);

async fn catalog_defaults(aws: &AwsClients) -> Result<CatalogDefaults> {
    let (catalog_id, glue) = (catalog_id(aws).await?, aws.glue().await?);
    let send = || async {
        Box::pin(glue.get_catalog().catalog_id(&catalog_id).send())
            .await
            .map_err(|failure| classify("glue:GetCatalog", &catalog_id, failure))
    };
    let settings = look_up(aws, send)
        .await?
        .catalog
        .and_then(|catalog| catalog.catalog_properties?.iceberg_optimization_properties);
    let Some(settings) = settings else { return Ok(CatalogDefaults { role: None, optimizers: Vec::new() }) };
    let is_on = |of: &Option<HashMap<String, String>>| {
        of.as_ref().is_some_and(|of| of.get("enabled").is_none_or(|value| value != "false"))
    };
    let are_on = [&settings.compaction, &settings.retention, &settings.orphan_file_deletion].map(is_on);
    let optimizers =
        OPTIMIZERS.into_iter().zip(are_on).filter_map(|(optimizer, is_on)| is_on.then_some(optimizer)).collect();
    Ok(CatalogDefaults { role: settings.role_arn, optimizers })
}

impl CatalogOptimizers {
    async fn defaults(&self, aws: &AwsClients) -> Result<&CatalogDefaults> {
        self.0.get_or_init(|| Box::pin(catalog_defaults(aws))).await.as_ref().map_err(Error::clone)
    }

    pub async fn names(&self, aws: &AwsClients) -> Result<Vec<&'static str>> {
        Ok(self.defaults(aws).await?.optimizers.iter().map(|(_, name)| *name).collect())
    }

    pub async fn set_for_table(&self, aws: &AwsClients, table: &TableName, is_on: bool) -> Result<Vec<&'static str>> {
        let Some(defaults) = if_visible(self.defaults(aws).await)? else { return Ok(Vec::new()) };
        for (kind, _) in &defaults.optimizers {
            let optimizers = TableOptimizers::of(aws, table).await?;
            match optimizers.get(kind).await? {
                Some(configuration) if configuration.enabled == Some(is_on) => {}
                Some(mut configuration) => {
                    configuration.enabled = Some(is_on);
                    optimizers.put(kind, configuration, true).await?;
                }
                None if is_on => {}
                // A table's own setting takes precedence over the catalog's, which Glue may not have applied yet.
                None => {
                    let off = TableOptimizerConfiguration::builder().set_role_arn(defaults.role.clone()).enabled(false);
                    optimizers.put(kind, off.build(), false).await?;
                }
            }
        }
        self.names(aws).await
    }
}
