//! The review of one plan.
//!
//! [`ReviewScreen`] shows the plan's findings, columns, objects and settings in tabs, and asks for approval. Its
//! [`ReviewState`] holds the operator's draft of the settings, rebuilds the plan after each change, and saves the draft
//! to the journal in the background. The settings form and the schema editor return their changes through a
//! `DraftInbox`. A [`FindingScreen`] shows one finding's values and fixes, and the Preview tab converts some rows.

mod column_rules;
mod editor;
mod finding;
mod findings;
mod form;
mod plan;
mod preview;
mod settings;

use std::sync::Arc;

use finding::{ChoiceInbox, FindingChoice, FindingScreen};
pub use findings::severity;
use findings::verdict;
pub use form::{list as setting_list, validate_draft};
pub use plan::ReviewDraft;
use plan::ReviewState;
use preview::{ConvertedView, ObjectRowsScreen};
use ratatui::layout::Rect;
pub use settings::{FIELDS, FieldTarget, FormField, with_field_names};

use super::progress::RunScreen;
use super::report::ReportView;
use super::report_row::ReportFilter;
use super::{Screen, columns, next_tab_index, placeholder, run, run_control, tab_actions};
use crate::console::action::{Action, AvailableAction};
use crate::console::available_actions::read_only_reason;
use crate::console::canvas::{Canvas, after, below, is_narrow, line, stacked, with_details};
use crate::console::context::{AppState, ScreenContext, ShellRequest};
use crate::console::list::{ListControl, ListItem, ListView};
use crate::console::text::{LabeledText, StyledText, bar, note};
use crate::console::theme::Tone;
use crate::model::text::{pluralize, size};
use crate::model::{Operation, Run, RunState};
use crate::plan::FixAction;
use crate::plan::report::ReportKind;
use crate::preview::FirstRow;
use crate::schema::ColumnMapping;

#[derive(Clone, Copy, PartialEq, Eq)]
enum ReviewTab {
    Findings,
    Columns,
    Preview,
    Objects,
    Settings,
}

const TABS: [ReviewTab; 5] =
    [ReviewTab::Findings, ReviewTab::Columns, ReviewTab::Preview, ReviewTab::Objects, ReviewTab::Settings];
const TAB_NAMES: [&str; 5] = ["Findings", "Columns", "Preview", "Objects", "Settings"];

/// Shows one run's plan, and lets the operator change its settings and approve it.
pub struct ReviewScreen {
    state: ReviewState,
    tab: ReviewTab,
    policies_focused: bool,
    /// Whether Approve was pressed while a change was still being saved. The action is repeated after the save.
    wants_approval: bool,
    policies: ListView<ListItem<usize>>,
    findings: ListView<findings::FindingItem>,
    columns: ListView<ListItem>,
    preview: ConvertedView,
    choice: ChoiceInbox,
    objects: ReportView,
    settings: ListView<ListItem<usize>>,
}

impl ReviewScreen {
    pub fn new(run: Arc<Run>) -> Self {
        Self {
            tab: ReviewTab::Findings,
            policies_focused: false,
            wants_approval: false,
            policies: form::list(),
            findings: ListView::new(findings::columns(&[])),
            columns: columns::schema_list(),
            preview: ConvertedView::default(),
            choice: ChoiceInbox::default(),
            objects: ReportView::new(run.clone(), ReportKind::Objects, ReportFilter::All),
            settings: form::list(),
            state: ReviewState::new(run),
        }
    }

    fn show_plan(&mut self) {
        let (Some(plan), Some(scan)) = (&self.state.plan, &self.state.scan) else { return };
        let schema = plan.context.as_ref().map(|target| &*target.schema);
        let all = plan.grouped_findings().into_iter().map(|(finding, _)| finding);
        let mapping = ColumnMapping::of(&plan.settings).unwrap_or_default();
        self.columns.set(columns::schema_rows(&plan.columns, &scan.declared.keys, schema, &mapping, all));
        self.preview.fetch.expire();
        let rows = findings::rows(plan);
        self.findings.set_columns(findings::columns(&rows));
        self.findings.set(rows);
        self.policies.set(form::rows(&self.state, settings::POLICY_COUNT));
        self.settings.set(form::rows(&self.state, settings::FIELDS.len()));
        self.objects.reload(self.state.drafted_run());
    }

    /// Why the settings cannot be changed, or `None` if they can.
    fn change_blocker(&self, app: &AppState) -> Option<String> {
        let read_only = read_only_reason(self, app).filter(|_| self.state.run.operation != Operation::Plan);
        self.state.fixed_reason().map(str::to_owned).or(read_only)
    }

    fn apply_choice(&mut self, choice: FindingChoice, context: &mut ScreenContext<'_>) {
        let field =
            |is_wanted: &dyn Fn(&FieldTarget) -> bool| settings::FIELDS.iter().find(|field| is_wanted(&field.target));
        let field = match choice {
            FindingChoice::CheckValues => return self.state.check_values(context.app),
            FindingChoice::Fix(FixAction::Apply(settings)) => {
                let draft = ReviewDraft { settings: *settings, ..self.state.draft.clone() };
                return match form::validate_draft(
                    &self.state.draft,
                    &draft,
                    self.state.run.planning_stats.partition_count == 0,
                ) {
                    Ok(()) => self.state.change(draft, context),
                    Err(error) => context.fail(error),
                };
            }
            FindingChoice::Fix(FixAction::AskFor(flag)) => {
                field(&|target| matches!(target, FieldTarget::Setting(spec) if spec.flag == flag))
            }
            FindingChoice::Fix(FixAction::AskForDestination) => {
                field(&|target| matches!(target, FieldTarget::Destination))
            }
        };
        if let Some(field) = field {
            form::edit(field, &mut self.state, context);
        }
    }

    fn open_selected(&mut self, context: &mut ScreenContext<'_>) {
        if self.tab == ReviewTab::Objects {
            if let Some((uri, plan)) = self.objects.selected_object().zip(self.state.plan.clone()) {
                context.open(ObjectRowsScreen::new(
                    self.state.drafted_run(),
                    plan.into(),
                    uri,
                    FirstRow::FirstOffending,
                ));
            }
        } else if let Some(item) = self.findings.selected()
            && let Some(screen) = FindingScreen::new(
                &self.state,
                item.value.clone(),
                self.choice.clone(),
                self.change_blocker(context.app),
            )
        {
            context.open(screen);
        }
    }

    /// The setting that has the focus.
    fn setting(&self) -> Option<&'static settings::FormField> {
        let list = match self.tab {
            ReviewTab::Findings if self.policies_focused => &self.policies,
            ReviewTab::Settings => &self.settings,
            _ => return None,
        };
        list.selected().map(|item| &settings::FIELDS[item.value])
    }

    fn approval_blocker(&self) -> Option<String> {
        let Some(plan) = &self.state.plan else { return Some("the plan is not ready yet".into()) };
        let blocker = plan.grouped_findings().into_iter().map(|(finding, _)| finding).find(|finding| finding.blocks());
        match (blocker, &plan.failure) {
            _ if self.state.run.operation == Operation::Plan => Some("this is only a plan, with no destination".into()),
            (Some(finding), _) => Some(format!("{} blocks the plan", finding.column.as_deref().unwrap_or("a finding"))),
            (None, failure) => failure.as_ref().map(|failure| failure.detail.clone()),
        }
    }

    /// The selected policy's help text, followed by the data that the plan would lose.
    fn policy_notes(&self) -> Vec<LabeledText> {
        [self.policies.notes(), self.state.plan.iter().flat_map(findings::loss_notes).collect()].concat()
    }

    fn draw_findings(&mut self, canvas: &mut Canvas<'_>, area: Rect, app: &AppState) {
        let (above, details) = with_details(area, 4);
        let (policies, findings) = match (is_narrow(area), self.policies_focused) {
            (false, _) => stacked(above, settings::POLICY_COUNT as u16 + 2),
            (true, true) => (above, Rect::default()),
            (true, false) => (Rect::default(), above),
        };
        let inside = canvas.pane(
            policies,
            if self.state.run.operation == Operation::Sync {
                "Policies (a change is an amendment)"
            } else {
                "Policies"
            },
            self.policies_focused,
        );
        self.policies.draw_rows(canvas, inside, self.policies_focused, |_| false);
        let none = [Tone::Good.note("", "None: every column keeps its type, and every object can be read.")];
        self.findings.draw_pane(canvas, findings, "Findings", !self.policies_focused, &none, |_| false);
        if self.policies_focused {
            canvas.details(
                details,
                "What it costs",
                &self.policy_notes(),
                &format!("{} shows all", app.key(Action::Details)),
            )
        } else {
            self.findings.draw_details(canvas, details, app)
        }
    }
}

impl Screen for ReviewScreen {
    fn heading(&self, app: &AppState) -> (String, StyledText) {
        let run = &self.state.run;
        let badge = match &self.state.plan {
            None => Tone::Focus.span("PLANNING"),
            Some(_) if run.state.has_executor() => {
                Tone::Focus.span(format!("CHECKING VALUES {}%", run.value_check_percent.unwrap_or(0)))
            }
            Some(plan) => verdict(plan),
        };
        (run::title(run, app), badge)
    }

    fn catalog(&self) -> Option<&str> {
        self.state.draft.destination.as_ref().map(|name| name.catalog.as_str())
    }

    fn identifiers(&self) -> Vec<String> {
        vec![format!("review {}", self.state.run.id)]
    }

    fn poll(&mut self, context: &mut ScreenContext<'_>) {
        if let Some(choice) = self.choice.take() {
            self.apply_choice(choice, context);
        }
        if self.state.poll(context) {
            self.show_plan();
        }
        if self.tab == ReviewTab::Objects && self.state.plan.is_some() {
            self.objects.poll(context);
        }
        if let (ReviewTab::Preview, Some(plan), Some(scan)) = (self.tab, &self.state.plan, &self.state.scan) {
            self.preview.poll(context, || {
                let (run, scan, plan) = (self.state.run.clone(), scan.clone(), plan.clone());
                Box::new(move |service| service.previews().sample(&run, &scan, &plan))
            });
        }
        if self.wants_approval && self.state.is_stored() {
            self.wants_approval = false;
            context.requests.push(ShellRequest::Act(Action::Approve));
        }
        // A plan-only run has already ended when its plan is ready, and so has a blocked sync. Both stay open.
        let run = &self.state.run;
        let stays_open = run.operation == Operation::Plan && run.revision > 0 || run::is_blocked_sync(run, context.app);
        if run.approved || run.state.has_ended() && !stays_open {
            context.back();
            if !run.approved && run.state == RunState::Succeeded {
                context.say(Tone::Good, format!("{} is in sync: there is nothing to copy.", run.subject()));
            } else if run.approved || run.state != RunState::Cancelled {
                context.open(RunScreen::new(run.clone()));
            }
        }
    }

    fn available_actions(&self, app: &AppState) -> Vec<AvailableAction> {
        let fixed = self.change_blocker(app);
        let mut offers = vec![Action::Approve.available().disabled_by(self.approval_blocker()).pinned()];
        offers.extend(match (self.setting(), self.tab) {
            (Some(_), _) => {
                vec![
                    Action::Choose.available().disabled_by(fixed.clone()),
                    Action::Open.available().disabled_by(fixed.clone()).hidden_from_footer(),
                ]
            }
            (None, ReviewTab::Findings) => {
                vec![
                    Action::Open
                        .available()
                        .label("values, fixes")
                        .disabled_if(self.findings.is_empty(), "there is no finding"),
                ]
            }
            (None, ReviewTab::Columns) => column_rules::available_actions(!self.columns.is_empty())
                .map(|action| action.disabled_by(fixed.clone()))
                .into(),
            (None, ReviewTab::Preview) => self.preview.grid.available_actions().into(),
            (None, ReviewTab::Objects) => vec![
                Action::Open.available().label("rows").disabled_if(self.objects.list.is_empty(), "there is no object"),
                Action::Export.available(),
            ],
            (None, _) => Vec::new(),
        });
        let pane = Action::NextPane.available().label(if self.policies_focused { "findings" } else { "policies" });
        offers.push(pane.disabled_if(
            self.tab != ReviewTab::Findings || self.state.plan.is_none(),
            "there is no other pane to go to",
        ));
        offers.push(Action::CheckValues.available().disabled_by(self.state.check_blocker()));
        let is_sync = self.state.run.operation == Operation::Sync;
        offers.push(
            Action::EditSchema
                .available()
                .disabled_by(fixed.clone())
                .disabled_if(is_sync, "the table exists, so only the Columns tab can change its columns"),
        );
        offers.extend(tab_actions());
        offers.push(
            Action::Undo.available().disabled_by(fixed).disabled_if(!self.state.can_undo(), "nothing has been changed"),
        );
        offers.extend(
            run_control::available_actions(Some(&self.state.run), app)
                .into_iter()
                .filter(|offer| offer.action == Action::Cancel),
        );
        offers.push(Action::ShowTable.available().hidden_from_footer());
        offers
    }

    fn act(&mut self, action: Action, context: &mut ScreenContext<'_>) {
        self.wants_approval = false;
        match (action, self.setting(), &self.state.plan) {
            (Action::NextTab | Action::PreviousTab, ..) => {
                self.tab = TABS[next_tab_index(self.tab as usize, TABS.len(), action)]
            }
            (Action::NextPane, ..) => self.policies_focused ^= true,
            (Action::Choose | Action::Open, Some(setting), _) => form::edit(setting, &mut self.state, context),
            (Action::Open, ..) => self.open_selected(context),
            (Action::CheckValues, ..) => self.state.check_values(context.app),
            (Action::ScrollLeft | Action::ScrollRight, ..) => self.preview.grid.scroll(action),
            (Action::RenameColumn | Action::DropColumn | Action::AddColumn, ..) => {
                let column = self.columns.selected().map(|item| item.key.clone()).unwrap_or_default();
                column_rules::act(action, &column, &self.state, context);
            }
            (Action::EditSchema, ..) => editor::open(&self.state, context),
            (Action::Undo, ..) => self.state.undo(context.app),
            (Action::Export, ..) => self.objects.export(context),
            (Action::Refresh, ..) => self.state.scan_fetch.expire(),
            (Action::Approve, _, Some(plan)) if self.state.is_stored() => {
                findings::ask_approval(self.state.run.clone(), plan, context)
            }
            (Action::Approve, ..) => self.wants_approval = true,
            _ => run::act(action, &self.state.run, context),
        }
    }

    fn list(&mut self) -> Option<&mut dyn ListControl> {
        self.state.plan.as_ref()?;
        Some(match self.tab {
            ReviewTab::Findings if self.policies_focused => &mut self.policies,
            ReviewTab::Findings => &mut self.findings,
            ReviewTab::Columns => &mut self.columns,
            ReviewTab::Preview => &mut self.preview.grid.list,
            ReviewTab::Objects => &mut self.objects.list,
            ReviewTab::Settings => &mut self.settings,
        })
    }

    fn details(&mut self, _: &AppState) -> Vec<LabeledText> {
        if self.tab == ReviewTab::Findings && self.policies_focused {
            self.policy_notes()
        } else {
            self.list().map(|list| list.notes()).unwrap_or_default()
        }
    }

    fn advice(&self, app: &AppState) -> StyledText {
        let key = |action| app.key(action);
        let Some(plan) = &self.state.plan else {
            return Tone::Plain.span("Planning goes on if you leave, and its plan waits under Runs.");
        };
        let is_idle = plan.stats.objects_planned + plan.stats.objects_removed == 0 && plan.schema_changes.is_empty();
        match self.approval_blocker() {
            _ if self.tab == ReviewTab::Preview => Tone::Plain.span(preview::LEGEND),
            _ if self.state.run.operation == Operation::Plan => {
                Tone::Plain.span("This is only a plan: policies can be tried, and nothing is stored.")
            }
            Some(reason) if self.tab == ReviewTab::Findings && !self.policies_focused => {
                Tone::Bad.span(format!("Not yet: {reason}. {} shows the fixes.", key(Action::Open)))
            }
            Some(reason) => Tone::Bad.span(format!("Not yet: {reason}.")),
            None if plan.has_unchecked_casts() => Tone::Warning.span(format!(
                "{} checks the values, and reads about {}. {} approves without that.",
                key(Action::CheckValues),
                size(plan.bytes_to_check),
                key(Action::Approve)
            )),
            None if is_idle && !plan.is_lossy() && self.state.run.operation == Operation::Sync => {
                Tone::Plain.span(format!("There is nothing to copy. {} drops this plan.", key(Action::Cancel)))
            }
            None => Tone::Plain
                .span(format!("Next: {} approves this plan. Nothing is written until then.", key(Action::Approve))),
        }
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, app: &AppState) {
        let Some(plan) = &self.state.plan else {
            let run = &self.state.run;
            let mut notes = vec![note(
                "",
                format!(
                    "Listing the source and reading every footer: {} so far.",
                    pluralize(run.planning_stats.objects_scanned, "object")
                ),
            )];
            if let Some(percent) = run.value_check_percent {
                notes =
                    vec![note("", format!("Checking the values: {} {percent}%", bar(f64::from(percent) / 100.0, 28)))];
            }
            notes.extend(run.waiting.iter().map(|reason| Tone::Warning.note("Waiting", reason)));
            let notes = if run.state.has_executor() {
                notes
            } else {
                placeholder(&self.state.scan_fetch, "Building the plan…")
            };
            return canvas.details(area, "Planning", &notes, "");
        };
        canvas.put(after(line(area, 0), 1), &findings::estimate(plan, &self.state.run.operation), Tone::Plain);
        canvas.tabs(line(area, 1), &TAB_NAMES, self.tab as usize);
        let body = below(area, 2);
        let title = TAB_NAMES[self.tab as usize];
        match self.tab {
            ReviewTab::Findings => self.draw_findings(canvas, body, app),
            ReviewTab::Columns => self.columns.draw(canvas, body, title, &[], app),
            ReviewTab::Preview => self.preview.draw(canvas, body, title, app),
            ReviewTab::Objects => self.objects.draw(canvas, body, app),
            ReviewTab::Settings => self.settings.draw(canvas, body, title, &[], app),
        }
    }
}
