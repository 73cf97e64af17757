//! The statements of a migration's policies.

use std::collections::BTreeSet;

use super::policy::{AccessRequirements, PolicyEndpoint};
use super::statement::{GlueResource, IamStatement, S3Prefixes, literal, partition_of};
use crate::config::SseMode;

impl AccessRequirements {
    pub(super) fn source_catalog(&self) -> Vec<IamStatement> {
        let names = &self.source.glue;
        let extras = &self.extras;
        let mut statements = vec![IamStatement::allow(
            "ReadSourceTable",
            &["glue:GetTable", "glue:GetPartitions"],
            names.iter().flat_map(GlueResource::with_parents),
        )];
        statements.extend(extras.browse.then(|| browse("BrowseSource", names)));
        statements.extend(extras.cutover.then(|| cut_over(names)).into_iter().flatten());
        statements
    }

    pub(super) fn source_storage(&self) -> Vec<IamStatement> {
        let folders = S3Prefixes::new(&self.source.region, &self.source.folders);
        let rest = vec![
            IamStatement::allow("ReadSourceObjects", &["s3:GetObject"], folders.objects()),
            folders.sessions("OpenSourceDirectoryBucket"),
            IamStatement::allow("DecryptSource", &["kms:Decrypt"], self.extras.source_keys.clone()),
            IamStatement::allow("DoctorReadsSourceRules", &["s3:GetLifecycleConfiguration"], folders.buckets()),
        ];
        [folders.listing("ListSource"), rest].concat()
    }

    pub(super) fn destination_in_glue(&self) -> Vec<IamStatement> {
        let Some(name) = self.destination.glue.first() else { return Vec::new() };
        let trial = GlueResource { table: super::trial::table_name(&self.table).name, ..name.clone() };
        let actions = ["glue:GetTable", "glue:CreateTable", "glue:UpdateTable", "glue:DeleteTable"];
        let mut statements = vec![
            IamStatement::allow("FindDestinationDatabase", &["glue:GetDatabase"], name.parents()),
            IamStatement::allow("WriteDestinationTable", &actions, name.with_parents()),
            IamStatement::allow("DoctorTriesWrites", &actions, trial.with_parents()),
            IamStatement::allow("FindOptimizers", &["glue:GetCatalog"], name.parents()),
        ];
        if self.destination.has_optimizers {
            let actions = ["glue:GetTableOptimizer", "glue:CreateTableOptimizer", "glue:UpdateTableOptimizer"];
            statements.push(IamStatement::allow("SwitchOptimizers", &actions, name.with_parents()));
        }
        if self.extras.cutover || self.extras.optimizer_role.is_some() {
            let entries = [name].into_iter().chain(self.source.glue.iter().filter(|_| self.extras.cutover));
            let actions = [
                "glue:GetTableOptimizer",
                "glue:CreateTableOptimizer",
                "glue:UpdateTableOptimizer",
                "glue:DeleteTableOptimizer",
            ];
            let needed = if self.extras.optimizer_role.is_some() || self.destination.has_optimizers {
                &actions[..]
            } else {
                &actions[..1]
            };
            statements.push(IamStatement::allow(
                "ManageOptimizers",
                needed,
                entries.flat_map(GlueResource::with_parents).collect::<BTreeSet<_>>(),
            ));
        }
        statements.push(
            IamStatement::allow("PassOptimizerRole", &["iam:PassRole"], self.extras.optimizer_role.clone()).when(
                "StringEquals",
                "iam:PassedToService",
                "glue.amazonaws.com",
            ),
        );
        let names = &self.destination.glue;
        // Before it deletes a file, hiberg looks through the catalog for a second entry of the table.
        statements.push(browse("ListDestinationCatalog", names));
        statements
    }

    /// A table's ARN contains an id that is unknown until the table is created, so conditions select it by namespace
    /// and name.
    fn in_table_bucket(&self, sid: &str, actions: &[&'static str], tables: Vec<&str>) -> IamStatement {
        let bucket = self.destination.settings.table_bucket().map(|bucket| format!("{}/table/*", bucket.arn));
        IamStatement::allow(sid, actions, bucket)
            .when("StringEquals", "s3tables:namespace", self.table.namespace.as_str())
            .when("StringEquals", "s3tables:tableName", tables)
    }

    pub(super) fn destination_in_s3_tables(&self) -> Vec<IamStatement> {
        let settings = &self.destination.settings;
        let Some(bucket) = settings.table_bucket().map(|bucket| bucket.arn.to_owned()) else { return Vec::new() };
        let trial = super::trial::table_name(&self.table).name;
        let mut of_bucket = vec![
            "s3tables:GetTableBucket",
            "s3tables:GetTableBucketMaintenanceConfiguration",
            "s3tables:GetNamespace",
            "s3tables:CreateNamespace",
        ];
        of_bucket.extend(["s3tables:ListNamespaces", "s3tables:ListTables"].iter().filter(|_| self.extras.browse));
        let of_table = [
            "s3tables:GetTableMetadataLocation",
            "s3tables:UpdateTableMetadataLocation",
            "s3tables:GetTableData",
            "s3tables:PutTableData",
            "s3tables:GetTableMaintenanceConfiguration",
            "s3tables:PutTableMaintenanceConfiguration",
            "s3tables:DeleteTable",
        ];
        let in_namespace = |sid, actions: &[&'static str], resources: Vec<String>| {
            IamStatement::allow(sid, actions, resources).when(
                "StringEquals",
                "s3tables:namespace",
                self.table.namespace.as_str(),
            )
        };
        let mut statements = vec![
            IamStatement::allow("UseTableBucket", &of_bucket, [bucket.clone()]),
            in_namespace("CreateDestinationTable", &["s3tables:CreateTable"], vec![bucket.clone()]),
            self.in_table_bucket("WriteDestinationTable", &of_table, vec![&self.table.name, &trial]),
        ];
        let encryption = ["s3tables:PutTableEncryption", "s3tables:GetTableEncryption"];
        let anywhere = vec![format!("{bucket}/table/*"), bucket];
        statements.extend(settings.sse.map(|_| in_namespace("EncryptDestinationTable", &encryption, anywhere)));
        statements
    }

    pub(super) fn destination_storage(&self) -> Vec<IamStatement> {
        let PolicyEndpoint { settings, region, folders, .. } = &self.destination;
        let table = S3Prefixes::new(region, folders);
        let reports = S3Prefixes::new(region, &self.extras.reports);
        let registered = S3Prefixes::new(region, self.source.folders.iter().filter(|_| self.extras.in_place));
        let on_objects = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"];
        let buckets_of_keyed_copy = if self.extras.source_keys.is_empty() { Vec::new() } else { table.buckets() };
        let mut statements = table.listing("ListDestination");
        statements.extend([
            IamStatement::allow("WriteDestinationObjects", &on_objects, table.objects()),
            table.sessions("OpenDestinationDirectoryBucket"),
            IamStatement::allow("FindUnfinishedUploads", &["s3:ListBucketMultipartUploads"], table.buckets()),
            IamStatement::allow("ReadDestinationEncryption", &["s3:GetEncryptionConfiguration"], buckets_of_keyed_copy),
            IamStatement::allow("DoctorReadsDestinationRules", &["s3:GetLifecycleConfiguration"], table.buckets()),
            IamStatement::allow("WriteReports", &["s3:PutObject"], reports.objects()),
            IamStatement::allow("ReadRegisteredObjects", &["s3:GetObject"], registered.objects()),
        ]);
        let key = settings.sse_key.as_deref().filter(|_| settings.sse == Some(SseMode::Kms));
        statements.extend(key.map(|key| use_key(key, region)));
        statements
    }

    /// The permissions to write the table's files, but not to commit them. Spark's workers need these.
    pub(super) fn destination_data(&self) -> Vec<IamStatement> {
        let actions = ["s3tables:GetTableData", "s3tables:PutTableData"];
        let table = vec![self.table.name.as_str()];
        [self.destination_storage(), vec![self.in_table_bucket("WriteTableData", &actions, table)]].concat()
    }

    /// What Glue's optimizers need to maintain the table, under its own name and after a cut-over.
    pub(super) fn optimizer_work(&self) -> Vec<IamStatement> {
        let PolicyEndpoint { region, glue, .. } = &self.destination;
        let entries = glue.iter().chain(self.source.glue.iter().filter(|_| self.extras.cutover));
        let logs = format!("arn:{}:logs:{region}:*:log-group:/aws-glue/iceberg-*", partition_of(region));
        let own = vec![
            IamStatement::allow(
                "CommitToTable",
                &["glue:GetTable", "glue:UpdateTable"],
                entries.flat_map(GlueResource::with_parents).collect::<BTreeSet<_>>(),
            ),
            IamStatement::allow(
                "WriteLogs",
                &["logs:CreateLogGroup", "logs:CreateLogStream", "logs:PutLogEvents"],
                [logs],
            ),
        ];
        [own, self.destination_storage()].concat()
    }

    /// Denies writes to the destination to every identity except those of the migration.
    pub(super) fn deny_other_writers(&self) -> Vec<IamStatement> {
        let Some(writer) = &self.writer else { return Vec::new() };
        let PolicyEndpoint { region, glue, folders, settings, .. } = &self.destination;
        let writers = [writer.clone()]
            .into_iter()
            .chain(settings.s3.role_arn.clone())
            .chain(self.extras.worker_role.clone())
            .collect::<Vec<_>>();
        let in_glue = ["glue:UpdateTable", "glue:DeleteTable", "glue:BatchDeleteTable", "glue:CreateTableOptimizer"];
        let in_s3_tables = [
            "s3tables:UpdateTableMetadataLocation",
            "s3tables:PutTableData",
            "s3tables:PutTableMaintenanceConfiguration",
            "s3tables:RenameTable",
            "s3tables:DeleteTable",
        ];
        let statements = [
            IamStatement::allow("OnlyHibergCommits", &in_glue, glue.iter().map(GlueResource::table_arn)),
            IamStatement::allow(
                "OnlyHibergWrites",
                &["s3:PutObject", "s3:DeleteObject"],
                S3Prefixes::new(region, folders).objects(),
            ),
            self.in_table_bucket("OnlyHibergChangesTheTable", &in_s3_tables, vec![&self.table.name]),
        ];
        statements.map(|statement| statement.denying().when("ArnNotLike", "aws:PrincipalArn", writers.clone())).into()
    }
}

fn browse(sid: &str, names: &[GlueResource]) -> IamStatement {
    IamStatement::allow(
        sid,
        &["glue:GetDatabases", "glue:GetTables"],
        names.iter().flat_map(GlueResource::whole_catalog),
    )
}

/// The extra permissions of a cut-over. Those on the destination's entry are granted already. The backup may have any
/// name in the source's database.
fn cut_over(names: &[GlueResource]) -> [IamStatement; 4] {
    let of_backup = ["glue:GetTable", "glue:GetPartitions", "glue:CreateTable", "glue:BatchCreatePartition"];
    let of_source = ["glue:UpdateTable", "glue:GetPartitionIndexes"];
    // These two actions cannot be restricted to a resource.
    let checks = ["glue:GetCrawlers", "lakeformation:ListPermissions"];
    let everywhere = names.first().map(|_| "*".to_owned());
    [
        IamStatement::allow("CutOverBacksUp", &of_backup, names.iter().flat_map(GlueResource::whole_database)),
        IamStatement::allow("CutOverReplacesSource", &of_source, names.iter().flat_map(GlueResource::with_parents)),
        browse("CutOverFindsViews", names),
        IamStatement::allow("CutOverChecks", &checks, everywhere),
    ]
}

/// These actions do not accept an alias as their resource, so a condition selects the key by its alias.
fn use_key(key: &str, region: &str) -> IamStatement {
    let grant =
        |resource| IamStatement::allow("EncryptDestination", &["kms:GenerateDataKey", "kms:Decrypt"], [resource]);
    let keys = format!("arn:{}:kms:{region}:*:key/", partition_of(region));
    match key.find("alias/") {
        Some(at) => grant(format!("{keys}*")).when("ForAnyValue:StringEquals", "kms:ResourceAliases", &key[at..]),
        None if key.starts_with("arn:") => grant(key.into()),
        None => grant(format!("{keys}{}", literal(key))),
    }
}
