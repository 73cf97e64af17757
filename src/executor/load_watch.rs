//! Selects the files of a load, by comparing them with the files that the table already has.

use std::collections::HashSet;

use super::Execution;
use crate::error::{Error, ErrorKind, Result, none_if_kind};
use crate::hive::{FoundFile, LoadFiles, has_temporary_name};
use crate::model::text::{abbreviate_list, pluralize};
use crate::model::{Finding, FindingCategory, FindingEffect, FindingKind, LoadMode, LoadOptions, SourceName};
use crate::provenance::loaded::{EarlierFiles, FileFingerprint, FileFingerprints, FileIndex, FileStatus, LoadedFiles};
use crate::provenance::{MigratedFiles, Migration, mark};
use crate::store::location;
use crate::table::{Table, TableCommit};

/// The warnings from selecting a load's files, and the files that turned out to be in the table already.
#[derive(Default)]
pub(super) struct FileSelection {
    pub findings: Vec<Finding>,
    pub earlier: Option<EarlierFiles>,
}

impl FileSelection {
    fn warn(&mut self, kind: FindingKind, uris: &[String], what: &str, remedy: &str) {
        if !uris.is_empty() {
            let message = format!("{} {what}: {}", pluralize(uris.len() as u64, "file"), abbreviate_list(uris));
            self.findings
                .push(Finding::new(FindingEffect::None, kind, message).category(FindingCategory::Data).remedy(remedy));
        }
    }
}

impl Execution {
    /// Removes from `files` those that must not be loaded. A watch keeps only new files. A plain load drops only files
    /// with temporary names, unless the user named them explicitly.
    pub(super) async fn select_files(
        &self,
        table: Option<&Table>,
        load: &LoadOptions,
        files: &mut LoadFiles,
    ) -> Result<FileSelection> {
        let mut selection = FileSelection::default();
        let mut index = FileIndex::default();
        if let Some(table) = table {
            let loaded = LoadedFiles::read(table, &self.session.journal).await?;
            index = loaded.index();
            if load.watching {
                loaded.ensure_readable()?;
                let paths = load.paths.iter().filter(|path| !loaded.has_checked(path)).cloned().collect::<Vec<_>>();
                if !paths.is_empty() || has_foreign_commit_since_last_load(table) {
                    let found = self.earlier_files(table, &index, &files.files).await?;
                    index.extend(found.iter().copied());
                    if !paths.is_empty() {
                        self.ensure_source_files_are_known(table, &index, &files.files).await?;
                    }
                    selection.earlier = Some(EarlierFiles { paths, files: FileFingerprints(found) });
                }
            } else if load.mode == LoadMode::Append {
                self.refuse_migrated_files(table, &index, &files.files).await?;
            }
        }
        let status = |file: &FoundFile| index.status(&file.real_uri, &file.object);
        let uris_where = |files: &LoadFiles, is_wanted: &dyn Fn(&FoundFile) -> bool| {
            files.files.iter().filter(|file| is_wanted(file)).map(|file| file.object.uri.clone()).collect::<Vec<_>>()
        };
        if load.watching {
            selection.warn(
                FindingKind::OverwrittenFile,
                &uris_where(files, &|file| status(file) == FileStatus::Overwritten),
                "changed after being loaded, and not loaded again because the table has the earlier rows",
                "If all its rows are new, name the file in a `hiberg load` without --every.",
            );
            files.files.retain(|file| status(file) == FileStatus::New);
        }
        let is_unfinished =
            |file: &FoundFile| has_temporary_name(&file.object.uri) && (load.watching || !file.is_named);
        selection.warn(
            FindingKind::TemporaryName,
            &uris_where(files, &is_unfinished),
            "left out, because a temporary name suggests that a file is still being written",
            if load.watching {
                "Each is loaded once it has been renamed."
            } else {
                "Load it once it has been renamed, or give its exact path."
            },
        );
        files.files.retain(|file| !is_unfinished(file));
        if !load.watching && load.mode == LoadMode::Append {
            selection.warn(
                FindingKind::LoadedBefore,
                &uris_where(files, &|file| status(file) == FileStatus::Loaded),
                "loaded before, and now added again",
                "If that was a mistake, undo it with ALTER TABLE … ROLLBACK TO SNAPSHOT.",
            );
        }
        Ok(selection)
    }

    /// Finds the `files` that are missing from `recorded` although the table has their rows, from its migration or from
    /// an unrecorded load.
    async fn earlier_files(
        &self,
        table: &Table,
        recorded: &FileIndex,
        files: &[FoundFile],
    ) -> Result<Vec<FileFingerprint>> {
        let unknown = files
            .iter()
            .filter(|file| recorded.status(&file.real_uri, &file.object) == FileStatus::New)
            .collect::<Vec<_>>();
        if unknown.is_empty() {
            return Ok(Vec::new());
        }
        let wanted = unknown.iter().map(|file| file.real_uri.as_str()).collect::<HashSet<_>>();
        let completion = Migration::completion_snapshot(table);
        let current = table.metadata().current_snapshot().filter(|current| Some(*current) != completion);
        let mut found = Vec::new();
        // Compaction drops the unit records, so Complete's snapshot is read as well as the current one.
        for snapshot in completion.into_iter().chain(current) {
            let migrated = MigratedFiles::load(table, Some(snapshot), self.session.journal.clone()).await?;
            for unit in migrated.units.values().flatten() {
                for input in migrated.inputs(unit).await? {
                    let real_uri = location::real_uri(&input.object.uri);
                    found.extend(
                        wanted.contains(real_uri.as_str()).then(|| FileFingerprint::of(&real_uri, &input.object)),
                    );
                }
            }
            let registered =
                migrated.foreign_files.iter().map(|file| location::real_uri(&location::canonical(&file.path)));
            found.extend(
                registered.filter(|uri| wanted.contains(uri.as_str())).map(|uri| FileFingerprint::of_any_version(&uri)),
            );
        }
        Ok(found)
    }

    /// Returns the `files` that are inside the source from which `table` was migrated.
    async fn in_migrated_source<'f>(&self, table: &Table, files: &'f [FoundFile]) -> Result<Vec<&'f FoundFile>> {
        let Some(migration) = Migration::of(table)? else { return Ok(Vec::new()) };
        let roots = self.source_roots(&migration).await;
        let is_in_source = |file: &&FoundFile| {
            roots
                .iter()
                .any(|root| location::contains(root, &file.object.uri) || location::contains(root, &file.real_uri))
        };
        Ok(files.iter().filter(is_in_source).collect())
    }

    /// Fails if Complete's snapshot has expired and a file in the migration's source is not in `known`. There is then
    /// no way to tell whether the migration copied that file.
    async fn ensure_source_files_are_known(&self, table: &Table, known: &FileIndex, files: &[FoundFile]) -> Result<()> {
        if Migration::completion_snapshot(table).is_some() {
            return Ok(());
        }
        let in_source = self.in_migrated_source(table, files).await?;
        match in_source.iter().find(|file| known.status(&file.real_uri, &file.object) == FileStatus::New) {
            None => Ok(()),
            Some(file) => Err(Error::refused(format!(
                "{} lies in the source that {} was migrated from. The snapshot of Complete has expired, so it is not known whether the migration copied it",
                file.object.uri, table.name
            ))
            .hint("Use a folder that holds only new files, or name the new files in a load without --every.")),
        }
    }

    /// Fails if a folder or a pattern in the migration's source matches a file whose rows the table already has.
    async fn refuse_migrated_files(&self, table: &Table, recorded: &FileIndex, files: &[FoundFile]) -> Result<()> {
        let matched = self.in_migrated_source(table, files).await?.into_iter().filter(|file| !file.is_named);
        let matched = matched.cloned().collect::<Vec<_>>();
        let mut migrated = FileIndex::default();
        migrated.extend(self.earlier_files(table, recorded, &matched).await?);
        let is_in_table = |file: &&FoundFile| {
            [&migrated, recorded].iter().any(|index| index.status(&file.real_uri, &file.object) != FileStatus::New)
        };
        if let Some(file) = matched.iter().find(is_in_table) {
            return Err(Error::refused(format!(
                "{} has the rows of {} already, from its migration or a later load",
                table.name, file.object.uri
            ))
            .hint("Name the new files, or add --every, which loads only those."));
        }
        self.ensure_source_files_are_known(table, recorded, &matched).await
    }

    /// Stores the `earlier` files that a watch found in a round that loads nothing. They are known only from snapshots,
    /// which will expire.
    pub(super) async fn record_earlier_files(&self, mut table: Table, earlier: &EarlierFiles) -> Result<()> {
        if earlier.files.0.is_empty() && (earlier.paths.is_empty() || Migration::of(&table)?.is_none()) {
            return Ok(());
        }
        let loaded = LoadedFiles::read(&table, &self.session.journal).await?.with_earlier(earlier);
        let change = TableCommit { updates: loaded.into_updates(&table).await?, ..TableCommit::on(table.metadata()) };
        // After a conflict the next round tries again.
        none_if_kind(ErrorKind::Conflict, table.commit_if_unchanged(&change).await).map(drop)
    }

    /// The folders of the migration's source. hiberg 0.1.0 did not record them at Complete, so for its migrations they
    /// are looked up from the source table or its backup.
    async fn source_roots(&self, migration: &Migration) -> Vec<String> {
        if !migration.source_roots.is_empty() {
            return migration.source_roots.clone();
        }
        let mut names = vec![migration.source.clone()];
        if let SourceName::Table(source) = &migration.source {
            names.push(SourceName::Table(source.default_backup()));
        }
        for name in names {
            if let Ok(source) = self.session.source(&name, &migration.settings, None).await {
                return vec![source.location.clone()];
            }
        }
        Vec::new()
    }
}

/// Whether the current snapshot is not from a load. Such a commit may have registered some of the watched files.
fn has_foreign_commit_since_last_load(table: &Table) -> bool {
    let current = table.metadata().current_snapshot();
    current.is_some_and(|current| !current.summary().additional_properties.contains_key(mark::LOAD))
}
