//! One of a run's three reports, filterable and exportable, however long it is.

use std::path::PathBuf;
use std::sync::Arc;

use ratatui::layout::Rect;

use super::report_row::{Only, ReportRow};
use super::{Screen, placeholder, run};
use crate::console::action::{Action, Offer};
use crate::console::canvas::Canvas;
use crate::console::context::{Context, World, then};
use crate::console::fetch::Fetch;
use crate::console::list::{Browse, Column, List, Packed};
use crate::console::overlay::Prompt;
use crate::console::text::{Span, note};
use crate::console::theme::Tone;
use crate::error::Error;
use crate::model::Run;
use crate::plan::report::{Format, Report};

/// A report as a pane.
pub struct ReportView {
    /// The report is that of this run's settings, which in a review may not be stored yet.
    run: Arc<Run>,
    report: Report,
    only: Only,
    fetch: Fetch<Packed>,
    pub list: List<ReportRow>,
}

impl ReportView {
    pub fn new(run: Arc<Run>, report: Report, only: Only) -> Self {
        let list = List::new(match report {
            Report::Table => vec![
                Column::path("COLUMN", 14),
                Column::ranked("TYPE", 13),
                Column::text("FINDING", 20),
                Column::text("DETAILS", 20).growing(),
            ],
            // Sorting millions of texts would take more memory than the report does.
            _ => vec![
                Column::path("OBJECT", 26).unsorted(),
                Column::ranked("STATUS", 8),
                Column::text("FINDING", 20).unsorted(),
                Column::text("DETAILS", 40).growing().unsorted(),
            ],
        });
        Self { run, report, only, fetch: Fetch::default(), list }
    }

    pub fn renew(&mut self, run: Arc<Run>) {
        self.run = run;
        self.fetch.expire();
    }

    pub fn poll(&mut self, context: &mut Context<'_>) {
        if self.fetch.is_due() {
            let (journal, run, report, only) =
                (context.world.service.host.journal.clone(), self.run.clone(), self.report, self.only.clone());
            self.fetch.compute(&context.world.jobs, move |mut reporter| {
                let (mut rows, mut seen) = (Packed::default(), 0_u64);
                report.each_row(&journal, &run, |cells| {
                    ReportRow::of(report, &cells, &only)?.iter().try_for_each(|row| rows.push(row))?;
                    seen += 1;
                    if seen.is_multiple_of(1_000) {
                        reporter.so_far(|| rows.clone());
                    }
                    if reporter.is_abandoned() { Err(Error::refused("the report is no longer wanted")) } else { Ok(()) }
                })?;
                Ok(rows)
            });
        }
        if let Some(rows) = context.receive(&mut self.fetch) {
            self.list.set(rows);
        }
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, world: &World) {
        let title = match (&self.only, self.report) {
            (Only::With(finding), _) => {
                format!("Objects with the finding on {}", finding.column.as_ref().unwrap_or(&finding.subcategory))
            }
            (Only::Failures, _) => "Failed, blocked and skipped objects".into(),
            (Only::All, report) => report_name(report).into(),
        };
        let title = if self.fetch.is_settled() { title } else { format!("{title} (loading…)") };
        self.list.draw(canvas, area, &title, &placeholder(&self.fetch, "It has no rows."), world);
    }

    pub fn export(&self, context: &mut Context<'_>) {
        let (run, report) = (self.run.clone(), self.report);
        let notes = vec![note(
            "",
            "A new file on this machine, with every row whatever the filter. It is JSON if its name ends in .json, and otherwise CSV.",
        )];
        let name = format!("hiberg-{}-{}.csv", run.migration_id, report.name());
        context.show(Prompt::new("Export the report", notes, [("File", name)], move |typed, context| {
            let (run, path) = (run.clone(), PathBuf::from(&typed[0]));
            context.change("Exporting the report", |service| async move {
                let written = tokio::task::spawn_blocking(move || {
                    let failed = |cause| {
                        Error::io(path.display(), cause).hint("Choose a name that is free, in a folder that exists.")
                    };
                    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
                    let mut file = std::io::BufWriter::new(std::fs::File::create_new(&path).map_err(failed)?);
                    report.write(
                        &service.host.journal,
                        &run,
                        if is_json { Format::Json } else { Format::Csv },
                        &mut file,
                    )?;
                    std::io::Write::flush(&mut file).and(std::path::absolute(&path)).map_err(failed)
                });
                let path = written.await??;
                then(move |context| context.say(Tone::Good, format!("Exported to {}", path.display())))
            });
            Ok(())
        }));
    }
}

pub fn report_name(report: Report) -> &'static str {
    match report {
        Report::Table => "Table compatibility",
        Report::Objects => "Object compatibility",
        Report::Migration => "Object migration",
    }
}

pub struct ReportScreen(pub ReportView);

impl ReportScreen {
    pub fn of_failures(run: Arc<Run>) -> Self {
        let report = if run.approved { Report::Migration } else { Report::Objects };
        Self(ReportView::new(run, report, Only::Failures))
    }
}

impl Screen for ReportScreen {
    fn heading(&self, world: &World) -> (String, Span) {
        (format!("{} > report", run::title(&self.0.run, world)), Tone::Quiet.span(self.0.fetch.age()))
    }

    fn catalog(&self) -> Option<&str> {
        self.0.run.destination.as_ref().map(|name| name.catalog.as_str())
    }

    fn poll(&mut self, context: &mut Context<'_>) {
        self.0.poll(context);
    }

    fn offers(&self, _: &World) -> Vec<Offer> {
        vec![Action::Export.offer(), Action::Details.offer()]
    }

    fn act(&mut self, action: Action, context: &mut Context<'_>) {
        match action {
            Action::Export => self.0.export(context),
            _ => self.0.fetch.expire(),
        }
    }

    fn list(&mut self) -> Option<&mut dyn Browse> {
        Some(&mut self.0.list)
    }

    fn advice(&self, _: &World) -> Span {
        Tone::Plain.span(format!(
            "The same from a script: hiberg report {} {}",
            self.0.run.migration_id,
            self.0.report.name()
        ))
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, world: &World) {
        self.0.draw(canvas, area, world);
    }
}
