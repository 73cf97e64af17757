//! The IAM policies of one migration: what each of its identities needs, and what keeps other writers out.

use serde::Serialize;
use serde_json::{Value, json};

pub use super::statement::GlueName;
use super::statement::{Folders, Statement, literal, partition_of};
use crate::config::{CatalogConfig, Login, Sse};
use crate::model::TableName;

/// What is granted only when it is asked for.
#[derive(Clone, Debug, Default)]
pub struct Extras {
    pub reports: Option<String>,
    /// The KMS keys that the source's objects are under.
    pub source_keys: Vec<String>,
    pub in_place: bool,
    pub cutover: bool,
    pub browse: bool,
}

/// The source or the destination.
pub struct End {
    pub settings: CatalogConfig,
    pub region: String,
    /// A resource link comes before its target. Empty outside Glue.
    pub glue: Vec<GlueName>,
    pub folders: Vec<String>,
}

pub struct Needs {
    pub source: End,
    pub destination: End,
    pub table: TableName,
    /// The role or user that writes the destination, as `aws:PrincipalArn` would match it.
    pub writer: Option<String>,
    pub extras: Extras,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub name: String,
    pub attach_to: String,
    pub document: Value,
}

fn policy(name: &str, attach_to: String, mut statements: Vec<Statement>) -> Option<Policy> {
    statements.retain(|statement| !statement.is_empty());
    let document = json!({"Version": "2012-10-17", "Statement": statements});
    (!statements.is_empty()).then(|| Policy { name: name.into(), attach_to, document })
}

fn holder(login: &Login) -> String {
    match (&login.role_arn, &login.profile) {
        (Some(role), _) => role.clone(),
        _ if login.access_key_id.is_some() => "the owner of the catalog's access key".into(),
        (None, Some(profile)) => format!("the identity of the profile {profile}"),
        (None, None) => "the identity that runs hiberg".into(),
    }
}

impl Needs {
    /// One for each identity, and then the fence.
    pub fn policies(&self) -> Vec<Policy> {
        let (from, to) = (&self.source.settings, &self.destination.settings);
        let mut parts = vec![
            ("source", from.login(), self.source_catalog()),
            ("source-storage", from.s3_login(), self.source_storage()),
            ("destination", to.login(), [self.destination_in_glue(), self.destination_in_s3_tables()].concat()),
            ("destination-storage", to.s3_login(), self.destination_storage()),
        ];
        parts.retain(|(.., statements)| statements.iter().any(|statement| !statement.is_empty()));
        let mut roles = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (_, login, _) in &parts {
            roles.entry(holder(&Login { role_arn: None, ..login.clone() })).or_default().extend(login.role_arn.clone());
        }
        let assuming = roles.into_iter().zip(["assume-role", "assume-role-2", "assume-role-3", "assume-role-4"]);
        let assuming = assuming.map(|((base, roles), name)| {
            (name, base, vec![Statement::allow("AssumeRoles", &["sts:AssumeRole"], roles)])
        });
        let mut holders = Vec::<(&str, String, Vec<Statement>)>::new();
        for (name, holder, statements) in
            parts.into_iter().map(|(name, login, all)| (name, holder(&login), all)).chain(assuming)
        {
            match holders.iter_mut().find(|(_, known, _)| *known == holder) {
                Some((.., held)) => held.extend(statements),
                None => holders.push((name, holder, statements)),
            }
        }
        let mut policies =
            Vec::from_iter(holders.into_iter().filter_map(|(name, holder, all)| policy(name, holder, all)));
        if let [only] = &mut policies[..] {
            only.name = "migration".into();
        }
        policies.extend(policy("fence", "every other role, or the organization, until Complete".into(), self.fence()));
        policies
    }

    fn source_catalog(&self) -> Vec<Statement> {
        let (names, extras) = (&self.source.glue, &self.extras);
        let mut statements = vec![Statement::allow(
            "ReadSourceTable",
            &["glue:GetTable", "glue:GetPartitions"],
            names.iter().flat_map(GlueName::with_parents),
        )];
        statements.extend(extras.browse.then(|| browse("BrowseSource", names)));
        statements.extend(extras.cutover.then(|| cut_over("Source", names)).into_iter().flatten());
        statements
    }

    fn source_storage(&self) -> Vec<Statement> {
        let folders = Folders::new(&self.source.region, &self.source.folders);
        let rest = vec![
            Statement::allow("ReadSourceObjects", &["s3:GetObject"], folders.objects()),
            Statement::allow("DecryptSource", &["kms:Decrypt"], self.extras.source_keys.clone()),
            Statement::allow("DoctorReadsSourceRules", &["s3:GetLifecycleConfiguration"], folders.buckets()),
        ];
        [folders.listing("ListSource"), rest].concat()
    }

    fn destination_in_glue(&self) -> Vec<Statement> {
        let Some(name) = self.destination.glue.first() else { return Vec::new() };
        let trial = GlueName { table: super::trial::name_beside(&self.table).name, ..name.clone() };
        let actions = ["glue:GetTable", "glue:CreateTable", "glue:UpdateTable", "glue:DeleteTable"];
        let mut statements = vec![
            Statement::allow("FindDestinationDatabase", &["glue:GetDatabase"], name.parents()),
            Statement::allow("WriteDestinationTable", &actions, name.with_parents()),
            Statement::allow("DoctorTriesWrites", &actions, trial.with_parents()),
        ];
        let names = &self.destination.glue;
        statements.extend(self.extras.browse.then(|| browse("BrowseDestination", names)));
        statements.extend(self.extras.cutover.then(|| cut_over("Destination", names)).into_iter().flatten());
        statements
    }

    /// A table's ARN holds an id that exists only once the table does, so it is picked out by its names.
    fn in_table_bucket(&self, sid: &str, actions: &[&'static str], tables: Vec<&str>) -> Statement {
        let bucket = self.destination.settings.table_bucket().map(|bucket| format!("{}/table/*", bucket.arn));
        Statement::allow(sid, actions, bucket)
            .when("StringEquals", "s3tables:namespace", self.table.namespace.as_str())
            .when("StringEquals", "s3tables:tableName", tables)
    }

    fn destination_in_s3_tables(&self) -> Vec<Statement> {
        let settings = &self.destination.settings;
        let Some(bucket) = settings.table_bucket().map(|bucket| bucket.arn.to_owned()) else { return Vec::new() };
        let trial = super::trial::name_beside(&self.table).name;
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
            Statement::allow(sid, actions, resources).when(
                "StringEquals",
                "s3tables:namespace",
                self.table.namespace.as_str(),
            )
        };
        let mut statements = vec![
            Statement::allow("UseTableBucket", &of_bucket, [bucket.clone()]),
            in_namespace("CreateDestinationTable", &["s3tables:CreateTable"], vec![bucket.clone()]),
            self.in_table_bucket("WriteDestinationTable", &of_table, vec![&self.table.name, &trial]),
        ];
        let encryption = ["s3tables:PutTableEncryption", "s3tables:GetTableEncryption"];
        let anywhere = vec![format!("{bucket}/table/*"), bucket];
        statements.extend(settings.sse.map(|_| in_namespace("EncryptDestinationTable", &encryption, anywhere)));
        statements
    }

    fn destination_storage(&self) -> Vec<Statement> {
        let End { settings, region, folders, .. } = &self.destination;
        let (table, reports) = (Folders::new(region, folders), Folders::new(region, &self.extras.reports));
        let registered = Folders::new(region, self.source.folders.iter().filter(|_| self.extras.in_place));
        let on_objects = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"];
        let mut statements = table.listing("ListDestination");
        statements.extend([
            Statement::allow("WriteDestinationObjects", &on_objects, table.objects()),
            Statement::allow("FindUnfinishedUploads", &["s3:ListBucketMultipartUploads"], table.buckets()),
            Statement::allow("DoctorReadsDestinationRules", &["s3:GetLifecycleConfiguration"], table.buckets()),
            Statement::allow("WriteReports", &["s3:PutObject"], reports.objects()),
            Statement::allow("ReadRegisteredObjects", &["s3:GetObject"], registered.objects()),
        ]);
        let key = settings.sse_key.as_deref().filter(|_| settings.sse == Some(Sse::Kms));
        statements.extend(key.map(|key| use_key(key, region)));
        statements
    }

    fn fence(&self) -> Vec<Statement> {
        let Some(writer) = &self.writer else { return Vec::new() };
        let End { region, glue, folders, settings } = &self.destination;
        let writers = [writer.clone()].into_iter().chain(settings.s3.role_arn.clone()).collect::<Vec<_>>();
        let in_glue = ["glue:UpdateTable", "glue:DeleteTable", "glue:BatchDeleteTable", "glue:CreateTableOptimizer"];
        let in_s3_tables = [
            "s3tables:UpdateTableMetadataLocation",
            "s3tables:PutTableData",
            "s3tables:PutTableMaintenanceConfiguration",
            "s3tables:RenameTable",
            "s3tables:DeleteTable",
        ];
        let statements = [
            Statement::allow("OnlyHibergCommits", &in_glue, glue.iter().map(GlueName::table_arn)),
            Statement::allow(
                "OnlyHibergWrites",
                &["s3:PutObject", "s3:DeleteObject"],
                Folders::new(region, folders).objects(),
            ),
            self.in_table_bucket("OnlyHibergChangesTheTable", &in_s3_tables, vec![&self.table.name]),
        ];
        statements.map(|statement| statement.denying().when("ArnNotLike", "aws:PrincipalArn", writers.clone())).into()
    }
}

fn browse(sid: &str, names: &[GlueName]) -> Statement {
    Statement::allow(sid, &["glue:GetDatabases", "glue:GetTables"], names.iter().flat_map(GlueName::whole_catalog))
}

/// Deleting is not among these: the only entry that is ever deleted is the destination's, which is granted already.
fn cut_over(end: &str, names: &[GlueName]) -> [Statement; 2] {
    let actions = [
        "glue:GetTable",
        "glue:GetTables",
        "glue:GetPartitions",
        "glue:CreateTable",
        "glue:UpdateTable",
        "glue:BatchCreatePartition",
        "glue:BatchDeletePartition",
    ];
    // These two take no resource.
    let everywhere = names.first().map(|_| "*".to_owned());
    [
        Statement::allow(&format!("CutOver{end}"), &actions, names.iter().flat_map(GlueName::whole_database)),
        Statement::allow(
            &format!("CutOverChecks{end}"),
            &["glue:GetCrawlers", "lakeformation:ListPermissions"],
            everywhere,
        ),
    ]
}

/// An alias is no resource for these actions, so the key is picked out by it instead.
fn use_key(key: &str, region: &str) -> Statement {
    let grant = |resource| Statement::allow("EncryptDestination", &["kms:GenerateDataKey", "kms:Decrypt"], [resource]);
    let keys = format!("arn:{}:kms:{region}:*:key/", partition_of(region));
    match key.find("alias/") {
        Some(at) => grant(format!("{keys}*")).when("ForAnyValue:StringEquals", "kms:ResourceAliases", &key[at..]),
        None if key.starts_with("arn:") => grant(key.into()),
        None => grant(format!("{keys}{}", literal(key))),
    }
}

/// STS names a session, and leaves out its role's path. `aws:PrincipalArn` is the role, with its path.
pub fn principal_of(caller: &str) -> String {
    match caller.split_once(":assumed-role/") {
        Some((account, session)) => {
            format!("{}:role*/{}", account.replacen(":sts:", ":iam:", 1), session.split('/').next().unwrap_or_default())
        }
        None => caller.into(),
    }
}
