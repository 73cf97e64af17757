//! The three reports of a run, as rows.

use serde_json::{Value as Json, json};

use super::objects::error_finding;
use super::{Judgement, Survey, Verdicts, judge};
use crate::error::{Error, Result};
use crate::journal::{Inspection, Journal, Scanned};
use crate::model::{Category, Class, Effect, FailureCode, Finding, ObjectStatus, Run};
use crate::schema::{folded, type_name};
use crate::store::location::bucket_and_key;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Report {
    /// A row for each column, and for each finding about the table
    Table,
    /// A row for each scanned object, with its worst finding
    Objects,
    /// A row for each object that the copy attempted or skipped
    Migration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Csv,
    Json,
}

impl Report {
    pub const ALL: [Self; 3] = [Self::Table, Self::Objects, Self::Migration];

    pub fn name(self) -> &'static str {
        ["table", "objects", "migration"][self as usize]
    }

    pub fn columns(self) -> &'static [&'static str] {
        match self {
            Self::Table => &["finding_type", "finding_category", "finding_subcategory", "details"],
            Self::Objects => &[
                "bucket",
                "key",
                "version_id",
                "status",
                "finding_type",
                "finding_category",
                "finding_subcategory",
                "result_message",
            ],
            Self::Migration => {
                &["bucket", "key", "version_id", "status", "http_status_code", "error_code", "result_message"]
            }
        }
    }

    /// Hands `row` the cells of each row in turn. The last cell of a row is JSON.
    pub fn each_row(self, journal: &Journal, run: &Run, mut row: impl FnMut(Vec<String>) -> Result<()>) -> Result<()> {
        let Some(survey) = journal.survey::<Survey>(&run.migration_id)? else {
            return planning_failure(run).filter(|_| self == Self::Table).map_or(Ok(()), row);
        };
        let judgement = judge(&survey, &run.settings);
        if self == Self::Table {
            return table_rows(&survey, &judgement).into_iter().try_for_each(row);
        }
        let mut verdicts = Verdicts::new(&survey, &judgement);
        journal.each_object(&run.migration_id, |scanned| {
            let findings = verdicts.findings(&scanned);
            let cells = match self {
                Self::Objects => Some(object_row(&scanned, &findings)),
                _ => migration_row(run, &scanned, &findings),
            };
            cells.map_or(Ok(()), &mut row)
        })
    }

    pub fn write(self, journal: &Journal, run: &Run, format: Format, out: &mut dyn std::io::Write) -> Result<()> {
        let unwritten = |cause: std::io::Error| Error::io("the report", cause);
        if format == Format::Json {
            let mut separator = "";
            out.write_all(b"[").map_err(unwritten)?;
            self.each_row(journal, run, |cells| {
                let pairs =
                    self.columns().iter().zip(cells).map(|(column, cell)| format!("\"{column}\": {}", json!(cell)));
                let object = crate::model::json::for_terminal(&pairs.collect::<Vec<_>>().join(", ")).into_owned();
                write!(out, "{}\n  {{{object}}}", std::mem::replace(&mut separator, ",")).map_err(unwritten)
            })?;
            return out.write_all(b"\n]\n").map_err(unwritten);
        }
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(self.columns()).map_err(|cause| unwritten(cause.into()))?;
        self.each_row(journal, run, |cells| {
            csv.write_record(cells.iter().map(|cell| inert(cell))).map_err(|cause| unwritten(cause.into()))
        })?;
        csv.flush().map_err(unwritten)
    }
}

/// A cell that neither a spreadsheet nor a terminal acts on.
pub fn inert(cell: &str) -> String {
    let is_formula = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{}", if is_formula { "'" } else { "" }, crate::model::text::printable(cell))
}

/// `finding_type`, `finding_category` and `finding_subcategory`.
fn finding_cells(finding: Option<&Finding>) -> [String; 3] {
    finding.map_or_else(Default::default, |finding| {
        let finding_type = if finding.blocks() { "invalid" } else { "informational" };
        [finding_type.into(), finding.category.to_string(), finding.subcategory.clone()]
    })
}

fn table_row(finding: &Finding, details: Json) -> Vec<String> {
    finding_cells(Some(finding)).into_iter().chain([details.to_string()]).collect()
}

fn planning_failure(run: &Run) -> Option<Vec<String>> {
    let failure = run.failure_reason.as_ref()?;
    let category = match failure.code {
        FailureCode::SourcePermissions | FailureCode::DestinationPermissions => Category::Access,
        FailureCode::Interrupted | FailureCode::InternalError => Category::Internal,
        _ => Category::Metadata,
    };
    let finding = Finding::new(Effect::Blocks, failure.code.to_string(), &failure.detail).category(category);
    Some(table_row(&finding, json!({"findings": [finding]})))
}

fn table_rows(survey: &Survey, judgement: &Judgement) -> Vec<Vec<String>> {
    use std::collections::HashMap;
    let is_key = |name: &str| survey.declared.keys.iter().any(|key| folded(&key.name) == folded(name));
    let sources = judgement.columns.iter().filter(|column| !is_key(&column.name)).chain(&survey.declared.keys);
    let mut columns =
        sources.map(|column| (column.name.as_str(), Some(column.source_type.to_string()), None)).collect::<Vec<_>>();
    let mut positions =
        columns.iter().enumerate().map(|(position, column)| (folded(column.0), position)).collect::<HashMap<_, _>>();
    for field in judgement.target.iter().flat_map(|target| target.schema.as_struct().fields()) {
        let position = *positions.entry(folded(&field.name)).or_insert(columns.len());
        if position == columns.len() {
            columns.push((&field.name, None, None));
        }
        columns[position].2 = Some(type_name(&field.field_type));
    }
    let column_of = |finding: &Finding| {
        let path = folded(finding.column.as_ref()?);
        path.match_indices('.')
            .map(|(at, _)| &path[..at])
            .chain([&path[..]])
            .rev()
            .find_map(|name| positions.get(name).copied())
    };
    let (mut rows, mut of_columns) = (Vec::new(), vec![Vec::new(); columns.len()]);
    for finding in &judgement.findings {
        match column_of(finding) {
            Some(position) => of_columns[position].push((finding, None)),
            None => rows.push(table_row(finding, json!({"findings": [finding]}))),
        }
    }
    for cause in &judgement.causes {
        column_of(&cause.finding)
            .into_iter()
            .for_each(|position| of_columns[position].push((&cause.finding, Some(cause.tally.objects))));
    }
    let change = |change: &crate::schema::SchemaChange| {
        Finding::new(Effect::None, "schemaEvolution", &change.description).column(&change.path)
    };
    rows.extend(
        judgement.schema_changes.iter().map(change).map(|finding| table_row(&finding, json!({"findings": [finding]}))),
    );
    for ((name, source_type, destination_type), findings) in columns.into_iter().zip(of_columns) {
        // What blocks only some objects is theirs to report, and does not make the column invalid.
        let own = findings
            .iter()
            .filter(|(finding, objects)| objects.is_none() || !finding.blocks())
            .map(|(finding, _)| *finding);
        let classes = [Class::Widened, Class::Converted, Class::Incompatible, Class::Unsupported]
            .map(|class| format!("schemaTransformation.{class}"));
        let worst =
            own.max_by_key(|finding| (finding.effect, classes.iter().position(|class| *class == finding.subcategory)));
        let lossless = Finding::of_class(Effect::None, Class::Lossless, "");
        let listed = findings.iter().map(|(finding, objects)| {
            let mut listed = json!(finding);
            listed["objects"] = json!(objects);
            listed
        });
        let details = json!({"column": name, "sourceType": source_type, "destinationType": destination_type, "findings": listed.collect::<Vec<_>>()});
        rows.push(table_row(worst.unwrap_or(&lossless), details));
    }
    rows
}

fn object_cells(scanned: &Scanned, status: ObjectStatus) -> [String; 4] {
    let (bucket, key) = bucket_and_key(&scanned.object.uri);
    // Objects are pinned by their ETag, which unlike a version needs no versioned bucket.
    [bucket.into(), key.into(), String::new(), status.to_string()]
}

fn result_message(scanned: &Scanned, findings: &[Finding]) -> Json {
    let columns = |effect| {
        findings
            .iter()
            .filter(|finding| finding.effect == effect)
            .filter_map(|finding| finding.column.as_ref())
            .collect::<Vec<_>>()
    };
    let rows = match scanned.inspection {
        Inspection::Readable { rows, .. } => Some(rows),
        _ => None,
    };
    json!({
        "partition": Some(&scanned.partition).filter(|name| *name != crate::journal::STRAYS),
        "etag": scanned.object.etag,
        "rows": rows,
        "findings": findings,
        "columnsDropped": columns(Effect::Dropped),
        "columnsSetNull": columns(Effect::SetNull),
    })
}

fn object_row(scanned: &Scanned, findings: &[Finding]) -> Vec<String> {
    let cells = object_cells(scanned, Verdicts::status(findings)).into_iter().chain(finding_cells(findings.first()));
    cells.chain([result_message(scanned, findings).to_string()]).collect()
}

fn migration_row(run: &Run, scanned: &Scanned, findings: &[Finding]) -> Option<Vec<String>> {
    let (status, error) = match (&scanned.outcome, &scanned.inspection) {
        (Some(outcome), _) => (outcome.status, outcome.error.as_ref()),
        _ if !run.approved || Verdicts::status(findings) != ObjectStatus::Skipped => return None,
        (None, Inspection::Unreadable(error)) => (ObjectStatus::Skipped, Some(error)),
        (None, _) => (ObjectStatus::Skipped, None),
    };
    let late = scanned
        .outcome
        .as_ref()
        .and_then(|outcome| outcome.error.as_ref())
        .map(|error| error_finding(error, &run.settings));
    let findings = late.into_iter().chain(findings.iter().cloned()).collect::<Vec<_>>();
    let mut message = result_message(scanned, &findings);
    if let Some(outcome) = scanned.outcome.as_ref().filter(|outcome| outcome.status == ObjectStatus::Migrated) {
        let nulled = outcome.lost_columns.iter().filter(|lost| lost.destination_type.is_some()).map(|lost| &lost.path);
        (message["columnsSetNull"], message["valuesSetNull"]) =
            (json!(nulled.collect::<Vec<_>>()), json!(outcome.values_set_null));
    }
    let (http_status, code) = match status {
        ObjectStatus::Migrated => (Some(200), None),
        _ => (error.and_then(|error| error.http_status), findings.first().map(|worst| worst.subcategory.clone())),
    };
    let rest = [
        http_status.map(|status| status.to_string()).unwrap_or_default(),
        code.unwrap_or_default(),
        message.to_string(),
    ];
    Some(object_cells(scanned, status).into_iter().chain(rest).collect())
}
