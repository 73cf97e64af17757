//! One table: its Hive end, its Iceberg end, or a migration between the two.

mod data;
mod data_rows;
mod subject;
mod tabs;

use data::Data;
use ratatui::layout::Rect;
use subject::{Named, Subject};

use super::migration::Facts;
use super::report::{ReportScreen, ReportView};
use super::report_row::Only;
use super::{Screen, columns, placeholder, run, tab_offers, turned};
use crate::console::action::{Action, Offer};
use crate::console::canvas::{Canvas, after, below, line};
use crate::console::context::{Context, World};
use crate::console::editor;
use crate::console::list::{Browse, Item, List};
use crate::console::text::Span;
use crate::console::theme::Tone;
use crate::model::text::{counted, size};
use crate::model::{Run, RunType, SourceName, State};
use crate::service::browse::{Listed, Stand};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tab {
    Data,
    Schema,
    Reports,
    History,
    Properties,
}

const TABS: [Tab; 5] = [Tab::Data, Tab::Schema, Tab::Reports, Tab::History, Tab::Properties];
const TAB_NAMES: [&str; 5] = ["Data", "Schema", "Reports", "History", "Properties"];

/// What comes next in a migration.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Plan,
    Review,
    Copy,
    Sync,
    Verify,
    Complete,
    Nothing,
}

const STEPS: [(Step, &str); 6] = [
    (Step::Plan, "Plan"),
    (Step::Review, "Review"),
    (Step::Copy, "Copy"),
    (Step::Sync, "Sync"),
    (Step::Verify, "Verify"),
    (Step::Complete, "Complete"),
];

pub struct TableScreen {
    subject: Subject,
    tab: Tab,
    /// The board's edition when the lists of runs were made.
    edition: u64,
    data: Data,
    schema: List<Item>,
    reports: List<tabs::ReportItem>,
    history: List<tabs::HistoryItem>,
    properties: List<Item>,
}

impl TableScreen {
    fn new(named: Named) -> Self {
        Self {
            subject: Subject::new(named),
            tab: Tab::Data,
            edition: 0,
            data: Data::new(),
            schema: columns::schema_list(),
            reports: tabs::report_list(),
            history: tabs::history_list(),
            properties: columns::property_list(),
        }
    }

    pub fn of_listed(listed: &Listed) -> Self {
        let name = listed.name.clone();
        Self::new(if listed.is_iceberg() {
            Named::Destination(name, None)
        } else {
            Named::Source(SourceName::Table(name))
        })
    }

    pub fn of_run(run: &Run) -> Self {
        let source = run.source.clone();
        Self::new(
            run.destination
                .clone()
                .map_or(Named::Source(source.clone()), |name| Named::Destination(name, Some(source))),
        )
    }

    /// For a name that was typed.
    pub fn of_unknown(name: SourceName) -> Self {
        Self::new(if let SourceName::Table(name) = name { Named::Unknown(name) } else { Named::Source(name) })
    }

    fn is_verified(&self) -> bool {
        self.subject.destination().and_then(|end| end.verification.as_ref()).is_some_and(|done| done.matches)
    }

    /// `None` where there is no migration to speak of, or it is not known yet.
    fn step(&self, facts: &Facts) -> Option<Step> {
        let stopped = |run: &&Run| !run.state.has_ended() || facts.has_failed();
        Some(match (facts.run.as_deref().filter(stopped), facts.known_stand()) {
            (Some(run), _) if run.run_type == RunType::Sync => Step::Sync,
            (Some(run), _) if run.approved => Step::Copy,
            (Some(run), _) if run.state == State::PendingReview => Step::Review,
            (Some(_), _) => Step::Plan,
            (None, Some(Stand::Absent)) if facts.source.is_some() && facts.refusal.is_none() => Step::Plan,
            (None, Some(Stand::Behind { .. } | Stand::Disturbed)) => Step::Sync,
            (None, Some(Stand::InSync)) if self.is_verified() => Step::Complete,
            (None, Some(Stand::InSync)) => Step::Verify,
            (None, Some(Stand::Complete)) => Step::Nothing,
            (None, _) => return None,
        })
    }

    fn draw_steps(&self, canvas: &mut Canvas<'_>, area: Rect) {
        let Some(current) = self.step(&self.subject.facts()) else { return };
        let mut rest = after(area, 1);
        for (step, name) in STEPS {
            rest = canvas.put(rest, if step > Step::Plan { " > " } else { "" }, Tone::Quiet);
            // A migration can be completed without a verify.
            let is_done = step < current && (step != Step::Verify || current != Step::Nothing || self.is_verified());
            rest = match step == current {
                true => canvas.put(rest, &format!("[{name}]"), Tone::Strong),
                false if is_done => canvas.put(rest, &format!("{name} ok"), Tone::Good),
                false => canvas.put(rest, name, Tone::Quiet),
            };
        }
    }
}

impl Screen for TableScreen {
    fn heading(&self, world: &World) -> (String, Span) {
        let facts = self.subject.facts();
        let destination = facts.destination.as_ref().filter(|_| !facts.is_unmigrated() || facts.source.is_none());
        let names = facts.source.iter().map(|name| world.short(name)).chain(destination.map(|name| world.short(name)));
        let state = facts.state();
        let badge = match facts.known_stand() {
            Some(Stand::Behind { partitions, bytes }) if facts.unfinished_run().is_none() && !facts.has_failed() => {
                format!("BEHIND: {}, {}", counted(partitions, "partition"), size(bytes))
            }
            _ => state.text.to_uppercase(),
        };
        (names.collect::<Vec<_>>().join(" -> "), state.tone.span(badge))
    }

    fn catalog(&self) -> Option<&str> {
        self.subject.catalog()
    }

    fn places(&self) -> Vec<String> {
        let destination = self.subject.destination_name.iter().map(|name| format!("Iceberg table {name}"));
        destination.chain(self.subject.source_name().map(|name| format!("Hive table {name}"))).collect()
    }

    fn poll(&mut self, context: &mut Context<'_>) {
        let (world, is_new) = (context.world, self.subject.poll_ends(context));
        if is_new {
            self.data.show_snapshots(&self.subject);
            self.schema.set(tabs::schema(&self.subject));
            self.properties.set(tabs::properties(&self.subject));
        }
        if std::mem::replace(&mut self.edition, world.board.edition) != world.board.edition || is_new {
            self.reports.set(tabs::reports(&self.subject, world));
            self.history.set(tabs::history(&self.subject, world));
        }
        if let Some(partitions) = self.subject.poll_partitions(context) {
            self.data.show_partitions(partitions);
        }
    }

    fn offers(&self, world: &World) -> Vec<Offer> {
        let (label, can_open) = match self.tab {
            Tab::Data => ("files", self.data.has_selection()),
            Tab::Reports => ("report", !self.reports.is_empty()),
            Tab::History => ("run", self.history.selected().is_some_and(|item| item.value.is_some())),
            Tab::Schema | Tab::Properties => ("open", false),
        };
        let mut offers = self.subject.facts().offers(world);
        offers.extend(editor::offers(self.subject.destination().map(|end| &**end)));
        offers.push(Action::Open.offer().label(label).unless(!can_open, "there is nothing to open here"));
        offers.extend(tab_offers());
        let has_two_panes = self.tab == Tab::Data && self.subject.destination().is_some();
        offers.push(Action::NextPane.offer().unless(!has_two_panes, "there is no other pane to go to"));
        offers
    }

    fn act(&mut self, action: Action, context: &mut Context<'_>) {
        if self.subject.destination().is_some_and(|end| editor::act(action, &end.table.name, context)) {
            return;
        }
        match (action, self.tab) {
            (Action::NextTab | Action::PreviousTab, tab) => self.tab = TABS[turned(tab as usize, TABS.len(), action)],
            (Action::NextPane, _) => self.data.on_snapshots ^= true,
            (Action::Refresh, _) => self.subject.expire(),
            (Action::Open, Tab::Data) => self.data.open(&self.subject, context),
            (Action::Open, Tab::Reports) => {
                let chosen = self.reports.selected().map(|item| item.value.clone());
                chosen
                    .into_iter()
                    .for_each(|(run, report)| context.open(ReportScreen(ReportView::new(run, report, Only::All))));
            }
            (Action::Open, _) => {
                self.history.selected().iter().flat_map(|item| &item.value).for_each(|run| run::open(run, context))
            }
            _ => {
                self.subject.facts().act(action, context);
                // What the verify finds is read on the way back from it.
                if matches!(action, Action::Verify | Action::VerifyDeep) {
                    self.subject.expire();
                }
            }
        }
    }

    fn list(&mut self) -> Option<&mut dyn Browse> {
        Some(match self.tab {
            Tab::Data => self.data.list(),
            Tab::Schema => &mut self.schema,
            Tab::Reports => &mut self.reports,
            Tab::History => &mut self.history,
            Tab::Properties => &mut self.properties,
        })
    }

    fn advice(&self, world: &World) -> Span {
        let facts = self.subject.facts();
        match self.step(&facts) {
            Some(Step::Complete) if !world.service.is_read_only() => Tone::Plain.span(format!(
                "Verified. Next: stop the source's writers, then {} completes it.",
                world.key(Action::Complete)
            )),
            _ => facts.advice(world),
        }
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, world: &World) {
        self.draw_steps(canvas, line(area, 0));
        let rest = canvas.tabs(line(area, 1), &TAB_NAMES, self.tab as usize);
        let age =
            if self.subject.reading.error.is_some() { self.subject.reading.age() } else { self.subject.listing.age() };
        if usize::from(rest.width) > age.len() {
            canvas.right(rest, &[Tone::Quiet.span(age + " ")]);
        }
        let (body, title) = (below(area, 2), TAB_NAMES[self.tab as usize]);
        let empty = |nothing| placeholder(&self.subject.reading, nothing);
        match self.tab {
            Tab::Data => self.data.draw(canvas, body, &self.subject, world),
            Tab::Schema => self.schema.draw(
                canvas,
                body,
                title,
                &empty("No columns are declared. A plan reads them from the files."),
                world,
            ),
            Tab::Reports => self.reports.draw(
                canvas,
                body,
                title,
                &empty("This machine has no run of this table, and so no reports."),
                world,
            ),
            Tab::History => self.history.draw(canvas, body, title, &empty("Nothing has happened yet."), world),
            Tab::Properties => self.properties.draw(canvas, body, title, &empty("There are none."), world),
        }
    }
}
