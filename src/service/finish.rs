//! The two ways to end a migration: Complete makes the table an ordinary Iceberg table, and Delete removes it.

use iceberg::TableUpdate;
use serde::Serialize;

use super::{AuditedAction, CompletionService};
use crate::config::CatalogType;
use crate::error::{Error, ErrorKind, Result};
use crate::executor::{WriterFence, begin, gc_set_by};
use crate::model::text::{abbreviate_list, format_timestamp, pluralize, shell_word};
use crate::model::{FinalAction, RunState, SourceName, TableName, random_id};
use crate::provenance::{Migration, MigrationStatus};
use crate::store::location;
use crate::table::catalog::no_optimizers_error;
use crate::table::delete::DroppedFiles;
use crate::table::paths::TablePaths;
use crate::table::{ManagedMaintenance, NewSnapshot, Table};
use crate::verify::Verification;

/// The source's root folders are stored in a table property. Above this count, common parent folders replace them.
const MAX_RECORDED_ROOTS: usize = 16;

/// The results of the checks that run before Complete.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CompletionChecklist {
    pub passed: Vec<String>,
    /// These are shown to the operator, but do not prevent Complete.
    pub warnings: Vec<String>,
    /// These prevent Complete unless it is forced.
    pub blockers: Vec<String>,
    /// What maintains the table. It is set by Complete itself.
    pub maintenance: String,
    pub stray_objects: Vec<String>,
    pub skipped_objects: Vec<String>,
    /// Whether optimizers were asked for with a role, and could not be switched on.
    #[serde(skip)]
    pub optimizers_failed: bool,
    #[serde(skip)]
    source_roots: Vec<String>,
}

impl CompletionChecklist {
    /// Switches Glue's optimizers on. Without a `role`, those of the catalog are off if the files are in place: they would
    /// compact the source's objects, and then delete them.
    async fn start_maintenance(&mut self, table: &Table, is_in_place: bool, role: Option<&str>) {
        let name = shell_word(&table.name.to_string()).into_owned();
        let (switched, wanted) = match role {
            Some(role) => (table.start_optimizers(role).await, "on"),
            None => (table.set_optimizers(!is_in_place).await, if is_in_place { "off" } else { "on" }),
        };
        let in_glue = if table.catalog().kind() == "glue" {
            format!(", or hand it to Glue with `hiberg maintain {name} --optimizer-role ARN`")
        } else {
            String::new()
        };
        self.maintenance = format!("Nothing maintains the table. Run `hiberg maintain {name}` daily{in_glue}.");
        match switched {
            Ok(_) if table.capabilities().manages_files => self.maintenance = "S3 Tables maintains the table.".into(),
            Ok(names) if names.is_empty() => {}
            Ok(names) if wanted == "on" => {
                self.maintenance = format!("Glue's optimizers maintain the table: {}.", names.join(", "))
            }
            Ok(names) => self.passed.push(format!("Glue's optimizers are off: {}", names.join(", "))),
            Err(error) => {
                let failure = format!("Glue's optimizers could not be switched {wanted}: {}", error.message);
                self.maintenance = format!("{failure}. {}", self.maintenance);
                self.warnings.push(format!("{failure}. Use `aws glue update-table-optimizer`"));
                self.optimizers_failed = role.is_some();
            }
        }
    }

    pub fn ensure_no_blockers(&self, destination: &TableName) -> Result<()> {
        if self.blockers.is_empty() {
            return Ok(());
        }
        Err(Error::refused(format!("{destination} is not ready to complete: {}", self.blockers.join("; ")))
            .hint("Correct that and run `hiberg sync`, or complete it as it is with --force."))
    }
}

impl CompletionService<'_> {
    /// Loads a table and its migration. Fails if the table is not under migration, or has an unfinished run.
    pub async fn idle_migration(self, destination: &TableName) -> Result<(Table, Migration)> {
        begin::ensure_idle(self.session, destination)?;
        let table = self.session.table(destination).await?;
        Migration::open(&table).map(|migration| (table, migration))
    }

    /// Runs the checks for Complete, which includes listing the source.
    pub async fn checklist(self, table: &Table, migration: &Migration) -> Result<CompletionChecklist> {
        let mut list = CompletionChecklist::default();
        let recorded = table
            .summary()
            .and_then(|summary| std::sync::Arc::new(summary).to_run(&table.name))
            .filter(|run| run.state.has_ended());
        match recorded
            .into_iter()
            .chain(self.session.journal.latest(&table.name.to_string())?)
            .max_by_key(|run| run.created_at)
        {
            Some(run) if run.state == RunState::Failed => {
                list.blockers.push(format!("its last run, {}, failed", run.id))
            }
            Some(run) => list.passed.push(format!("its last run did not fail ({})", run.state)),
            None => list.warnings.push("the outcome of its last run is not known".into()),
        }
        let compared = async {
            let verifier = self.session.verifier(table, migration, Default::default()).await?;
            verifier.verify(None).await.map(|verification| (verifier, verification))
        };
        match compared.await {
            Ok((verifier, verification)) => {
                if verification.matches {
                    list.passed.push(format!(
                        "it holds the source as it is now: {}, {}",
                        pluralize(verification.source_objects, "object"),
                        pluralize(verification.table_rows, "row")
                    ))
                } else {
                    list.blockers
                        .push(format!("it differs from its source: {}", abbreviate_list(&verification.differences())))
                }
                list.blockers.extend(verifier.forbidden_strays(&verification));
                let columns = verifier.column_changes(table.metadata().current_schema());
                list.warnings
                    .extend(columns.certain.into_iter().chain(columns.possible).chain(verification.allowances()));
                list.source_roots = verification.source_roots;
                list.stray_objects = verification.stray_objects;
                list.skipped_objects = verification.skipped_objects.into_iter().map(|skipped| skipped.uri).collect();
            }
            Err(error) => list.blockers.push(format!("it cannot be compared with its source: {}", error.message)),
        }
        let verify = Verification::latest(&self.session.journal, table)?;
        match verify.and_then(|verify| Some((verify.values_matched_at?, verify.snapshot_id))) {
            Some((at, snapshot)) if Migration::has_latest_rows(table, snapshot.map(|id| id.0)) => {
                list.passed.push(format!("every value matched at {}", format_timestamp(at)))
            }
            Some((at, _)) => list
                .warnings
                .push(format!("it has changed since its values were compared, at {}", format_timestamp(at))),
            None => {
                list.warnings.push("its values have not all been compared: `hiberg verify --deep` does that".into())
            }
        }
        Ok(list)
    }

    /// Lists the source a last time, then commits an empty snapshot, with which any run planned earlier conflicts.
    pub async fn complete(
        self,
        destination: &TableName,
        force: bool,
        optimizer_role: Option<&str>,
    ) -> Result<CompletionChecklist> {
        let work = async {
            let catalog = self.session.config.catalog(&destination.catalog)?;
            if optimizer_role.is_some() && catalog.catalog_type != CatalogType::Glue {
                return Err(no_optimizers_error(destination));
            }
            let role = optimizer_role.map(String::from).or(catalog.optimizer_role.clone());
            let (table, mut migration) = self.idle_migration(destination).await?;
            let mut checklist = self.checklist(&table, &migration).await?;
            if !force {
                checklist.ensure_no_blockers(destination)?;
            }
            // The schedule's next sync would take the token, and make this fail.
            self.session.journal.end_schedule(destination)?;
            let current_snapshot = table.metadata().current_snapshot_id();
            let mut fence = WriterFence::acquire(table, &random_id(12), Vec::new(), current_snapshot).await?;
            // This is the last safe moment to remove orphan files: no run can commit while we hold the fencing token,
            // and after Complete another engine may have written files that it has not committed yet.
            if migration.foreign_write(&fence.table).is_none() {
                let cleaned = fence.clean_up(&migration.settings, true).await;
                checklist
                    .warnings
                    .extend(cleaned.err().map(|error| format!("orphan files of earlier runs may remain: {error}")));
            }
            let metadata = fence.table.metadata();
            migration.status = MigrationStatus::Complete;
            migration.schema_id = metadata.current_schema_id();
            migration.spec_id = metadata.default_partition_spec_id();
            migration.source_roots = location::covering(&checklist.source_roots, MAX_RECORDED_ROOTS);
            let also =
                vec![TableUpdate::SetProperties { updates: migration.properties()? }, WriterFence::release_update()];
            fence.commit_snapshot("complete", NewSnapshot::default(), also).await?;
            self.record_final_action(destination, FinalAction::Complete)?;
            // Enable compaction last, because a compaction before Complete's snapshot would count as another writer.
            let compaction = ManagedMaintenance {
                min_snapshots: None,
                max_snapshot_age_seconds: None,
                ..ManagedMaintenance::of(&migration.settings)
            };
            match fence.table.set_maintenance(compaction).await {
                Ok(()) if fence.table.capabilities().manages_files => checklist.passed.push("S3 Tables now compacts it".into()),
                Ok(()) => {}
                Err(error) => checklist.warnings.push(format!(
                    "its compaction is still off: {}. Switch it on with `aws s3tables put-table-maintenance-configuration`",
                    error.message
                )),
            }
            checklist.start_maintenance(&fence.table, migration.settings.in_place, role.as_deref()).await;
            Ok(checklist)
        };
        self.service
            .write(
                AuditedAction::on("complete", destination)
                    .flag("--force", force)
                    .option("--optimizer-role", optimizer_role)
                    .flag("--yes", true),
                work,
                |_| None,
            )
            .await
    }

    fn record_final_action(self, destination: &TableName, final_action: FinalAction) -> Result<()> {
        self.session.journal.end_schedule(destination)?;
        self.service.runs().close_latest_run(destination, final_action)
    }

    /// Refuses if dropping the table could delete source files. A catalog server chooses the table's folder, and some
    /// servers delete everything in that folder when the table is dropped.
    async fn ensure_drop_spares_source(self, table: &Table, migration: &Migration) -> Result<()> {
        if !table.capabilities().may_purge_on_drop {
            return Ok(());
        }
        let roots = async { self.session.source(&migration.source, &migration.settings, None).await?.discover().await };
        let roots = match (roots.await, &migration.source) {
            (Ok(found), _) => found.roots,
            (Err(_), SourceName::Folder(uri)) => vec![uri.clone()],
            (Err(error), _) if error.kind == ErrorKind::NotFound => Vec::new(),
            (Err(error), _) => {
                return Err(error.context(format!("cannot check whether {} overlaps its source", table.name)));
            }
        };
        let folder = location::normalize(table.metadata().location())?;
        match location::overlapped_root(&folder, &roots) {
            None => Ok(()),
            Some(root) => Err(Error::refused(format!("dropping {} could delete the source at {root}", table.name))
                .hint("Unregister it with the catalog's own tools, in a way that deletes no files.")),
        }
    }

    /// Describes what `delete` would do with the table's files, for the confirmation prompt.
    pub async fn describe_file_deletion(self, table: &Table, migration: &Migration) -> Result<String> {
        let location = table.metadata().location();
        Ok(match table.deleter(gc_set_by(&migration.settings)).await?.refusal {
            Some(reason) if !table.capabilities().manages_files => {
                format!("Its files stay in {location}, because {reason}.")
            }
            _ => format!("The files that hiberg wrote in {location} are deleted."),
        })
    }

    /// Drops the table and deletes the files that hiberg wrote. Files that another writer added stay, unless the
    /// catalog deletes them with the table.
    pub async fn delete(self, destination: &TableName) -> Result<DroppedFiles> {
        let work = async {
            let (table, migration) = self.idle_migration(destination).await?;
            self.ensure_drop_spares_source(&table, &migration).await?;
            // The fencing token stops a run or a Complete on another machine from committing between the check and the
            // drop.
            let current_snapshot = table.metadata().current_snapshot_id();
            let mut fence = WriterFence::acquire(table, &random_id(12), Vec::new(), current_snapshot).await?;
            // Skip the barrier commit after another writer's snapshot, which it would hide if the drop then failed.
            if !fence.table.capabilities().checks_properties && migration.foreign_write(&fence.table).is_none() {
                fence.commit_barrier(Vec::new()).await?;
            }
            let table = fence.table;
            let deleted = table.drop_with_files(gc_set_by(&migration.settings)).await?;
            self.record_final_action(destination, FinalAction::Delete)?;
            self.session.journal.uncache_all(&table.metadata().uuid().to_string())?;
            let paths = TablePaths::of(table.metadata());
            deleted.map_err(|error| {
                error.context(format!("{destination} is dropped, but not all its files are deleted")).hint(format!(
                    "Delete what begins with {} by hand, and its files in {}.",
                    paths.data_prefix(),
                    paths.metadata_folder()
                ))
            })
        };
        self.service.write(AuditedAction::on("delete", destination).flag("--yes", true), work, |_| None).await
    }
}
