//! The review of a plan: its findings, its columns, its objects and its settings, and the way to approve it.

mod editor;
mod findings;
mod form;
mod plan;
mod settings;

use std::sync::Arc;

pub use findings::severity;
use plan::Plan;
use ratatui::layout::Rect;
pub use settings::in_own_words;

use super::progress::RunScreen;
use super::report::{ReportScreen, ReportView};
use super::report_row::Only;
use super::{Screen, columns, placeholder, run, steer, tab_offers, turned};
use crate::console::action::{Action, Offer};
use crate::console::canvas::{Canvas, after, below, is_narrow, line, stacked, with_details};
use crate::console::context::{Context, Request, World};
use crate::console::list::{Browse, Item, List};
use crate::console::offers::read_only_reason;
use crate::console::text::{Note, Span, note};
use crate::console::theme::Tone;
use crate::model::text::counted;
use crate::model::{Run, RunType, State};
use crate::plan::Judgement;
use crate::plan::report::Report;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tab {
    Findings,
    Columns,
    Objects,
    Settings,
}

const TABS: [Tab; 4] = [Tab::Findings, Tab::Columns, Tab::Objects, Tab::Settings];
const TAB_NAMES: [&str; 4] = ["Findings", "Columns", "Objects", "Settings"];

pub struct Review {
    plan: Plan,
    tab: Tab,
    on_policies: bool,
    /// Approve was asked for while a change was still being stored.
    wants_approval: bool,
    policies: List<Item<usize>>,
    findings: List<findings::FindingItem>,
    columns: List<Item>,
    objects: ReportView,
    settings: List<Item<usize>>,
}

fn verdict(judgement: &Judgement) -> Span {
    match judgement.grouped_findings().iter().filter(|(finding, _)| finding.blocks()).count() as u64 {
        _ if judgement.failure.is_none() && judgement.is_lossy() => Tone::Warning.span("READY, WITH LOSS"),
        _ if judgement.failure.is_none() => Tone::Good.span("READY: NO LOSS"),
        blockers => Tone::Bad.span(format!("BLOCKED: {}", counted(blockers.max(1), "cause"))),
    }
}

impl Review {
    pub fn new(run: Arc<Run>) -> Self {
        Self {
            tab: Tab::Findings,
            on_policies: false,
            wants_approval: false,
            policies: form::list(),
            findings: List::new(findings::columns(&[])),
            columns: columns::schema_list(),
            objects: ReportView::new(run.clone(), Report::Objects, Only::All),
            settings: form::list(),
            plan: Plan::new(run),
        }
    }

    fn show_judgement(&mut self, world: &World) {
        let (Some(judgement), Some(survey)) = (&self.plan.judgement, &self.plan.survey) else { return };
        let schema = judgement.target.as_ref().map(|target| &*target.schema);
        let all = judgement.grouped_findings().into_iter().map(|(finding, _)| finding);
        self.columns.set(columns::schema_rows(&judgement.columns, &survey.declared.keys, schema, all));
        let rows = findings::rows(judgement, world);
        self.findings.set_columns(findings::columns(&rows));
        self.findings.set(rows);
        self.policies.set(form::rows(&self.plan, settings::POLICIES));
        self.settings.set(form::rows(&self.plan, settings::SETTINGS.len()));
        self.objects.renew(self.plan.drafted_run());
    }

    /// The setting that has the focus.
    fn setting(&self) -> Option<&'static settings::Setting> {
        let list = match self.tab {
            Tab::Findings if self.on_policies => &self.policies,
            Tab::Settings => &self.settings,
            _ => return None,
        };
        list.selected().map(|item| &settings::SETTINGS[item.value])
    }

    fn unapprovable(&self) -> Option<String> {
        let Some(judgement) = &self.plan.judgement else { return Some("the plan is not ready yet".into()) };
        let blocker =
            judgement.grouped_findings().into_iter().map(|(finding, _)| finding).find(|finding| finding.blocks());
        match (blocker, &judgement.failure) {
            _ if self.plan.run.run_type == RunType::Plan => Some("this is only a plan, with no destination".into()),
            (Some(finding), _) => {
                Some(format!("{} blocks the plan", finding.column.as_ref().unwrap_or(&finding.subcategory)))
            }
            (None, failure) => failure.as_ref().map(|failure| failure.detail.clone()),
        }
    }

    /// What a policy means, and what the plan costs under it.
    fn policy_notes(&self) -> Vec<Note> {
        [self.policies.notes(), self.plan.judgement.iter().flat_map(findings::cost).collect()].concat()
    }

    fn draw_findings(&mut self, canvas: &mut Canvas<'_>, area: Rect, world: &World) {
        let (above, details) = with_details(area, 4);
        let (policies, findings) = match (is_narrow(area), self.on_policies) {
            (false, _) => stacked(above, settings::POLICIES as u16 + 2),
            (true, true) => (above, Rect::default()),
            (true, false) => (Rect::default(), above),
        };
        let inside = canvas.pane(
            policies,
            if self.plan.fixed().is_some() { "Policies (fixed)" } else { "Policies" },
            self.on_policies,
        );
        self.policies.draw_rows(canvas, inside, self.on_policies, |_| false);
        let none = [Tone::Good.note("", "None: every column keeps its type, and every object can be read.")];
        self.findings.draw_pane(canvas, findings, "Findings", !self.on_policies, &none, |_| false);
        match self.on_policies {
            true => canvas.details(
                details,
                "What it costs",
                &self.policy_notes(),
                &format!("{} shows all", world.key(Action::Details)),
            ),
            false => self.findings.draw_details(canvas, details, world),
        }
    }
}

impl Screen for Review {
    fn heading(&self, world: &World) -> (String, Span) {
        (run::title(&self.plan.run, world), self.plan.judgement.as_ref().map_or(Tone::Focus.span("PLANNING"), verdict))
    }

    fn catalog(&self) -> Option<&str> {
        self.plan.draft.destination.as_ref().map(|name| name.catalog.as_str())
    }

    fn places(&self) -> Vec<String> {
        vec![format!("review {}", self.plan.run.migration_id)]
    }

    fn poll(&mut self, context: &mut Context<'_>) {
        if self.plan.poll(context) {
            self.show_judgement(context.world);
        }
        if self.tab == Tab::Objects && self.plan.judgement.is_some() {
            self.objects.poll(context);
        }
        if self.wants_approval && self.plan.is_stored() {
            self.wants_approval = false;
            context.requests.push(Request::Act(Action::Approve));
        }
        // A mere plan has ended by the time that it can be looked at.
        let run = &self.plan.run;
        if run.approved || run.state.has_ended() && (run.run_type != RunType::Plan || run.revision == 0) {
            context.back();
            if run.approved || run.state != State::Cancelled {
                context.open(RunScreen::new(run.clone()));
            }
        }
    }

    fn offers(&self, world: &World) -> Vec<Offer> {
        let is_stored = self.plan.run.run_type != RunType::Plan;
        let read_only = read_only_reason(self, world).filter(|_| is_stored);
        let fixed = self.plan.fixed().map(str::to_owned).or(read_only.clone());
        let has_objects = self.findings.selected().is_some_and(|item| item.value.is_some());
        let mut offers = vec![Action::Approve.offer().blocked(self.unapprovable()).pinned()];
        offers.extend(match (self.setting(), self.tab) {
            (Some(setting), _) => {
                let fixed = if setting.is_of_the_run() { &read_only } else { &fixed };
                vec![Action::Choose.offer().blocked(fixed.clone()), Action::Open.offer().blocked(fixed.clone()).quiet()]
            }
            (None, Tab::Findings) => {
                vec![Action::Open.offer().label("objects").unless(!has_objects, "this finding is not about objects")]
            }
            (None, Tab::Objects) => vec![Action::Export.offer()],
            (None, _) => Vec::new(),
        });
        let pane = Action::NextPane.offer().label(if self.on_policies { "findings" } else { "policies" });
        offers.push(
            pane.unless(self.tab != Tab::Findings || self.plan.judgement.is_none(), "there is no other pane to go to"),
        );
        offers.push(Action::EditSchema.offer().blocked(fixed.clone()));
        offers.extend(tab_offers());
        offers.push(Action::Undo.offer().blocked(fixed).unless(!self.plan.can_undo(), "nothing has been changed"));
        offers.extend(
            steer::offers(Some(&self.plan.run), world).into_iter().filter(|offer| offer.action == Action::Cancel),
        );
        offers.push(Action::ShowTable.offer().quiet());
        offers
    }

    fn act(&mut self, action: Action, context: &mut Context<'_>) {
        self.wants_approval = false;
        match (action, self.setting(), &self.plan.judgement) {
            (Action::NextTab | Action::PreviousTab, ..) => {
                self.tab = TABS[turned(self.tab as usize, TABS.len(), action)]
            }
            (Action::NextPane, ..) => self.on_policies ^= true,
            (Action::Choose | Action::Open, Some(setting), _) => form::edit(setting, &mut self.plan, context),
            (Action::Open, ..) => {
                let finding = self.findings.selected().and_then(|item| item.value.clone());
                let view = finding.map(|finding| {
                    ReportView::new(self.plan.drafted_run(), Report::Objects, Only::With(finding.into()))
                });
                view.into_iter().for_each(|view| context.open(ReportScreen(view)));
            }
            (Action::EditSchema, ..) => editor::open(&self.plan, context),
            (Action::Undo, ..) => self.plan.undo(context.world),
            (Action::Export, ..) => self.objects.export(context),
            (Action::Refresh, ..) => self.plan.reading.expire(),
            (Action::Approve, _, Some(judgement)) if self.plan.is_stored() => {
                findings::ask_approval(self.plan.run.clone(), judgement, context)
            }
            (Action::Approve, ..) => self.wants_approval = true,
            _ => run::act(action, &self.plan.run, context),
        }
    }

    fn list(&mut self) -> Option<&mut dyn Browse> {
        self.plan.judgement.as_ref()?;
        Some(match self.tab {
            Tab::Findings if self.on_policies => &mut self.policies,
            Tab::Findings => &mut self.findings,
            Tab::Columns => &mut self.columns,
            Tab::Objects => &mut self.objects.list,
            Tab::Settings => &mut self.settings,
        })
    }

    fn details(&mut self, _: &World) -> Vec<Note> {
        match self.tab == Tab::Findings && self.on_policies {
            true => self.policy_notes(),
            false => self.list().map(|list| list.notes()).unwrap_or_default(),
        }
    }

    fn advice(&self, world: &World) -> Span {
        let key = |action| world.key(action);
        let Some(judgement) = &self.plan.judgement else {
            return Tone::Plain.span("Planning goes on if you leave, and its plan waits under Runs.");
        };
        let is_idle = judgement.stats.objects_planned + judgement.stats.objects_removed == 0
            && judgement.schema_changes.is_empty();
        match self.unapprovable() {
            _ if self.plan.run.run_type == RunType::Plan => {
                Tone::Plain.span("This is only a plan: policies can be tried, and nothing is stored.")
            }
            Some(obstacle) if self.plan.fixed().is_some() => Tone::Bad.span(format!("Cannot approve: {obstacle}.")),
            Some(obstacle) => {
                let policy = if self.setting().is_some() { key(Action::Choose) } else { key(Action::NextPane) };
                Tone::Bad.span(format!(
                    "Not yet: {obstacle}. Choose a policy ({policy}) or edit ({}).",
                    key(Action::EditSchema)
                ))
            }
            None if is_idle && !judgement.is_lossy() && self.plan.run.run_type == RunType::Sync => {
                Tone::Plain.span(format!("There is nothing to copy. {} drops this plan.", key(Action::Cancel)))
            }
            None => Tone::Plain
                .span(format!("Next: {} approves this plan. Nothing is written until then.", key(Action::Approve))),
        }
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, world: &World) {
        let Some(judgement) = &self.plan.judgement else {
            let run = &self.plan.run;
            let mut notes = vec![note(
                "",
                format!(
                    "Listing the source and reading every footer: {} so far.",
                    counted(run.planning_stats.objects_scanned, "object")
                ),
            )];
            notes.extend(run.waiting.iter().map(|reason| Tone::Warning.note("Waiting", reason)));
            let notes =
                if run.state.has_executor() { notes } else { placeholder(&self.plan.reading, "Judging the plan…") };
            return canvas.details(area, "Planning", &notes, "");
        };
        canvas.put(after(line(area, 0), 1), &findings::estimate(judgement), Tone::Plain);
        canvas.tabs(line(area, 1), &TAB_NAMES, self.tab as usize);
        let (body, title) = (below(area, 2), TAB_NAMES[self.tab as usize]);
        match self.tab {
            Tab::Findings => self.draw_findings(canvas, body, world),
            Tab::Columns => self.columns.draw(canvas, body, title, &[], world),
            Tab::Objects => self.objects.draw(canvas, body, world),
            Tab::Settings => self.settings.draw(canvas, body, title, &[], world),
        }
    }
}
