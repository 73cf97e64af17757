//! `plan` with a pattern, `--quick` or `--format`: a line for each table.

use std::process::ExitCode;

use clap::ValueEnum;
use serde_json::{Value as Json, json};

use super::{ensure_some, runs};
use crate::cli::follow::Launch;
use crate::cli::{exit_code, output};
use crate::error::Result;
use crate::executor::Batch;
use crate::model::{Failure, Limits, Run, Settings};
use crate::service::Service;
use crate::service::assess::{self, Assessment};
use crate::service::many::{Candidate, Each, Outcome};

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Csv,
    Json,
    Html,
}

pub struct Assess {
    pub typed: String,
    pub quick: bool,
    pub format: Format,
    pub settings: Settings,
    pub limits: Limits,
}

impl Assess {
    pub async fn run(self, service: &Service) -> Result<ExitCode> {
        let (subject, sources) = match service.pattern(&self.typed)? {
            Some(pattern) => {
                self.settings.check_for_many()?;
                let sources =
                    service.tables_matching(&pattern).await?.iter().map(|table| table.as_source()).collect::<Vec<_>>();
                ensure_some(&sources, &pattern, "migrate")?;
                (pattern.to_string(), sources)
            }
            None => {
                self.settings.check()?;
                let source = service.source_name(&self.typed)?;
                let format = service.format_of(&source).await;
                let candidate = Candidate { source: source.clone(), format };
                (source.to_string(), vec![Each::from_source(&source, Ok(Outcome::Done(candidate)))])
            }
        };
        let speed = service.speed(self.limits);
        let readable = sources.iter().filter_map(Each::done).cloned().collect::<Vec<_>>();
        let mut assessed = match self.quick {
            true => Vec::from_iter(
                service.assess_quickly(readable, &self.settings, speed).await.into_iter().map(|table| (table, None)),
            ),
            false => self.plan(service, readable, speed).await?,
        };
        let mut caveats = Vec::from_iter(self.quick.then(|| assess::UNKNOWN_WITHOUT_FOOTERS.to_owned()));
        caveats.push(speed.assumption());
        for each in &sources {
            match &each.outcome {
                Outcome::Refused(error) => assessed.push((unplanned(each.name(), "unknown", error), None)),
                _ => caveats.extend(each.remark().map(|remark| format!("Passed over {remark}."))),
            }
        }
        let tables = assessed.iter().map(|(table, _)| table.clone()).collect::<Vec<_>>();
        match self.format {
            Format::Text => print(&tables),
            Format::Csv => output::document(&assess::as_csv(&tables)?)?,
            Format::Html => output::document(assess::as_page(&subject, &tables, &caveats).as_bytes())?,
            Format::Json => {
                output::json(&assessed.iter().map(|table| record(service, table)).collect::<Result<Vec<_>>>()?)?
            }
        }
        caveats.iter().for_each(output::note);
        Ok(exit_code(tables.iter().any(|table| !table.verdict.can_start())))
    }

    async fn plan(
        &self,
        service: &Service,
        sources: Vec<Candidate>,
        speed: assess::Speed,
    ) -> Result<Vec<(Assessment, Option<Run>)>> {
        let batch = Batch::new(&service.host)?;
        let mut planned =
            service.plan_all(sources.iter().map(|candidate| &candidate.source), &self.settings, self.limits, &batch);
        runs::hand_over(service, batch, &mut planned, &Launch::in_foreground(false), None).await?;
        let assessed = |(each, Candidate { source, format }): (Each<Run>, Candidate)| match each.outcome {
            Outcome::Done(run) => Some((service.assess(&run, format, speed), Some(run))),
            Outcome::Refused(error) => Some((unplanned(&source.to_string(), format, &error), None)),
            Outcome::PassedOver(_) => None,
        };
        Ok(planned.into_iter().zip(sources).filter_map(assessed).collect())
    }
}

fn unplanned(table: &str, format: &'static str, error: &crate::error::Error) -> Assessment {
    let Failure { code, detail } = error.clone().on_source().into();
    Assessment::stopped(&table, format, code, detail)
}

fn record(service: &Service, (table, run): &(Assessment, Option<Run>)) -> Result<Json> {
    let mut record = match run {
        Some(run) => service.record(run)?,
        None => json!({"source": table.table, "destination": null}),
    };
    record["assessment"] = json!(table);
    Ok(record)
}

fn print(tables: &[Assessment]) {
    let headings = tables.first().into_iter().flat_map(assess::as_row).map(|(heading, _)| heading.to_uppercase());
    let headings = headings.collect::<Vec<_>>();
    let rows = tables.iter().map(|table| assess::as_row(table).map(|(_, cell)| cell).to_vec());
    output::table(&headings.iter().map(String::as_str).collect::<Vec<_>>(), rows.collect());
    for (table, remarks) in
        tables.iter().map(|table| (table, table.remarks())).filter(|(_, remarks)| !remarks.is_empty())
    {
        output::line("");
        output::line(&table.table);
        remarks.iter().for_each(|(label, line)| output::line(format!("  {label:7} {line}")));
    }
    output::line("");
    output::line(assess::totals(tables));
}
