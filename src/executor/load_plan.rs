//! A load's planning: which files it takes, and which of their columns come from their paths.

use std::collections::HashSet;

use iceberg::spec::{TableMetadata, Transform};

use super::Execution;
use crate::error::{Error, Result};
use crate::hive::{Files, Source};
use crate::model::{Load, LoadMode, Run, TableName};
use crate::plan::{Base, Judgement, Survey, judge};
use crate::record::loaded;
use crate::schema::folded;
use crate::store::location;
use crate::table::{Site, Table};

/// The top-level columns that a folder's name could fill: those whose own values partition the table, and the others.
fn columns_by_identity(table: &TableMetadata) -> [Vec<String>; 2] {
    let spec = table.default_partition_spec().fields();
    let is_identity = |id| spec.iter().any(|field| field.transform == Transform::Identity && field.source_id == id);
    let columns =
        || table.current_schema().as_struct().fields().iter().filter(|column| column.field_type.is_primitive());
    [true, false].map(|wanted| {
        columns().filter(|column| is_identity(column.id) == wanted).map(|column| column.name.clone()).collect()
    })
}

impl Execution {
    pub(super) async fn plan_load(&self, run: &Run, name: &TableName, load: &Load) -> Result<(Survey, Judgement)> {
        let (catalog, settings) = (self.host.catalog(&name.catalog)?, &run.settings);
        let table = Table::load(catalog.clone(), name).await?;
        let (site, taken) = match &table {
            Some(table) if load.watching => {
                (Site::kept_by(catalog.keeper()), loaded::read(table, &self.host.journal).await?)
            }
            Some(_) => (Site::kept_by(catalog.keeper()), HashSet::new()),
            None if load.create => (Site::of(&*catalog, name).await?, HashSet::new()),
            None => return Err(Table::not_found(name)),
        };
        // Files in the table's location are not registered either, and the plan says so.
        let own = table.as_ref().map(|table| table.metadata().location()).filter(|_| !settings.in_place);
        let own = own.map(location::normalize).transpose()?;
        let own_folders = own.iter().flat_map(|root| ["data", "metadata"].map(|folder| format!("{root}/{folder}")));
        let store = self.host.source_store(&run.source)?;
        let files =
            Files::find(&store, load, &taken, &own_folders.collect::<Vec<_>>()).await.map_err(Error::on_source)?;
        let [mut keys, mut others] = match &table {
            Some(table) => columns_by_identity(table.metadata()).map(|columns| files.keys_among(columns)),
            None => [Vec::new(), files.keys_below.clone()],
        };
        let survey_with = async |keys: &[String]| {
            let source = Source::of_files(&run.source, store.clone(), &files, keys);
            self.inspector(run, source.into(), None)?.survey(None).await
        };
        // Only the footers tell whether the files have such a column themselves, and so with a type.
        let mut survey = survey_with(&keys).await?;
        let lacks = |key: &String, used: &crate::plan::SchemaUse| {
            used.schema.fields.iter().all(|field| folded(&field.name) != folded(key))
        };
        others.retain(|key| survey.schemas.iter().any(|used| lacks(key, used)));
        if let Some(key) = others.first() {
            if settings.in_place && (table.is_some() || !settings.partition_by.is_empty()) {
                return Err(Error::refused(format!(
                    "the files have {key} only in their paths, and readers take a value from there only for an identity partition"
                ))
                .hint("Load them without --register."));
            }
            keys.extend(others);
            survey = survey_with(&keys).await?;
        }
        let survey = Survey { base: table.as_ref().map(Base::of).transpose()?, site, ..survey };
        let judgement = judge(&survey, settings);
        if load.mode == LoadMode::Overwrite
            && table.is_some()
            && judgement.failure.is_none()
            && judgement.stats.rows_planned == 0
        {
            return Err(Error::refused(format!("the files have no rows, so this would empty {name}"))
                .hint("Check the path. The table is as it was."));
        }
        Ok((survey, judgement))
    }
}
