//! The review of several plans together.

use std::collections::HashMap;
use std::sync::Arc;

use ratatui::layout::Rect;

use super::joint_decide;
use super::joint_rows::{self, Judged, Member};
use crate::console::action::{Action, Offer};
use crate::console::canvas::{Canvas, below, line};
use crate::console::context::{Context, Request, World};
use crate::console::fetch::Fetch;
use crate::console::list::{Browse, Item, List};
use crate::console::offers::read_only_reason;
use crate::console::screen::{Screen, run, tab_offers, turned};
use crate::console::text::Span;
use crate::console::theme::Tone;
use crate::model::text::counted;
use crate::model::{Run, RunType, Settings, State};
use crate::service::assess::POLICIES;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tab {
    Tables,
    Findings,
    Policies,
}

const TABS: [Tab; 3] = [Tab::Tables, Tab::Findings, Tab::Policies];
const TAB_NAMES: [&str; 3] = ["Tables", "Findings", "Policies"];

pub struct Joint {
    ids: Vec<String>,
    members: Vec<Member>,
    judged: HashMap<String, Arc<Judged>>,
    judging: Fetch<Vec<Judged>>,
    /// By run, the settings that a mere plan is tried under.
    tried: HashMap<String, Settings>,
    /// The edition of the board that the rows show. `None` once they are out of date.
    edition: Option<u64>,
    tab: Tab,
    tables: List<Item<usize>>,
    findings: List<Item>,
    policies: List<Item<usize>>,
}

impl Joint {
    pub fn new(ids: Vec<String>) -> Self {
        let (members, judged, judging, tried, edition) = Default::default();
        let (tables, findings, policies) =
            (joint_rows::table_list(), joint_rows::finding_list(), joint_rows::policy_list());
        Self { ids, members, judged, judging, tried, edition, tab: Tab::Tables, tables, findings, policies }
    }

    fn count(&self, condition: impl Fn(&Member) -> bool) -> usize {
        self.members.iter().filter(|member| condition(member)).count()
    }

    fn planning(&self) -> usize {
        self.count(|member| !member.run.approved && member.judged.is_none() && member.run.state != State::Cancelled)
    }

    fn waiting(&self) -> usize {
        self.count(|member| member.run.state == State::PendingReview)
    }

    /// The marked tables, or all if none is marked.
    fn chosen(&self, world: &World) -> impl Iterator<Item = &Member> {
        self.members
            .iter()
            .filter(|member| !self.tables.has_marks() || self.tables.is_marked(&world.short(&member.run.source)))
    }

    fn renew(&mut self, world: &World) {
        let runs = world.board.runs.iter().map(|run| (&run.migration_id, run)).collect::<HashMap<_, _>>();
        let member = |id: &String| {
            let run = *runs.get(id)?;
            let run = self
                .tried
                .get(id)
                .map_or(run.clone(), |tried| Run { settings: tried.clone(), ..(**run).clone() }.into());
            Some(Member {
                judged: self.judged.get(id).filter(|judged| run.approved || judged.is_of(&run)).cloned(),
                run,
            })
        };
        self.members = self.ids.iter().filter_map(member).collect();
        self.tables.set(joint_rows::table_rows(&self.members, world));
        self.findings.set(joint_rows::finding_rows(&self.members, world));
        let open = self.chosen(world).filter(|member| member.is_open()).collect::<Vec<_>>();
        let rows = joint_rows::policy_rows(&open, world);
        self.policies.set(rows);

        let is_due = |member: &&Member| member.judged.is_none() && !member.run.state.has_executor();
        let due = self.members.iter().filter(is_due).map(|member| member.run.clone()).collect::<Vec<_>>();
        if !due.is_empty() && !self.judging.is_pending() {
            let service = world.service.clone();
            self.judging.compute(&world.jobs, move |_| {
                let speed = service.speed(Default::default());
                Ok(due.into_iter().map(|run| Judged::of(&service, run, speed)).collect())
            });
        }
    }

    fn choose(&mut self, context: &mut Context<'_>) {
        let Some(policy) = self.policies.selected().map(|item| &POLICIES[item.value]) else { return };
        let open = self.chosen(context.world).filter(|member| member.is_open()).map(|member| (*member.run).clone());
        let open = open.collect::<Vec<_>>();
        let on = !open.iter().all(|run| (policy.is_chosen)(&run.settings));
        if open.iter().any(|run| run.run_type != RunType::Plan) {
            return joint_decide::revise(open, policy, on, context);
        }
        for Run { migration_id, mut settings, .. } in open {
            (policy.choose)(&mut settings, on);
            self.tried.insert(migration_id, settings);
        }
        self.edition = None;
    }
}

impl Screen for Joint {
    fn heading(&self, _: &World) -> (String, Span) {
        let (lossless, waiting) = (self.count(Member::is_lossless), self.waiting());
        let badge = match self.planning() {
            0 if waiting == 0 => Span::default(),
            0 if lossless == waiting => Tone::Good.span(format!("{lossless} READY: NO LOSS")),
            0 => Tone::Warning.span(format!("{lossless} LOSSLESS, {} TO DECIDE", waiting - lossless)),
            planning => Tone::Focus.span(format!("PLANNING {planning}")),
        };
        (format!("Review of {}", counted(self.ids.len() as u64, "table")), badge)
    }

    fn catalog(&self) -> Option<&str> {
        self.members.first()?.run.destination.as_ref().map(|name| name.catalog.as_str())
    }

    fn places(&self) -> Vec<String> {
        vec![format!("{} {}", super::JOINT_PLACE, self.ids.join(" "))]
    }

    fn poll(&mut self, context: &mut Context<'_>) {
        if let Some(judged) = context.receive(&mut self.judging) {
            self.judged.extend(judged.into_iter().map(|judged| (judged.run.migration_id.clone(), judged.into())));
            self.edition = None;
        }
        let edition = Some(context.world.board.edition);
        if std::mem::replace(&mut self.edition, edition) != edition {
            self.renew(context.world);
        }
    }

    fn offers(&self, world: &World) -> Vec<Offer> {
        let (is_planning, is_mere) =
            (self.planning() > 0, self.count(|member| member.run.run_type == RunType::Plan) > 0);
        let approve = Action::Approve
            .offer()
            .label("approve lossless")
            .unless(is_mere, "these are only plans, with no destination");
        let approve = approve.unless(!self.chosen(world).any(Member::is_lossless), "no waiting plan is free of loss");
        let read_only = read_only_reason(self, world).filter(|_| !is_mere);
        let of_tab = match self.tab {
            Tab::Tables => Action::Open.offer().label("review one"),
            Tab::Findings => {
                Action::Open.offer().label("all of it").unless(self.findings.is_empty(), "there is no finding")
            }
            Tab::Policies => (Action::Choose.offer().blocked(read_only))
                .unless(is_planning, "not all plans are ready yet")
                .unless(!self.chosen(world).any(Member::is_open), "the settings of these plans are fixed"),
        };
        let mut offers = vec![approve.pinned(), of_tab];
        offers.extend(tab_offers());
        offers.extend([
            Action::Board.offer(),
            Action::Export.offer().unless(is_planning, "not all plans are ready yet"),
            Action::Cancel.offer().label("drop plans").unless(self.waiting() == 0, "no plan waits for review"),
        ]);
        offers
    }

    fn act(&mut self, action: Action, context: &mut Context<'_>) {
        let world = context.world;
        match (action, self.tab) {
            (Action::NextTab | Action::PreviousTab, tab) => {
                // The marks may have changed, and the policies are for the marked tables.
                (self.tab, self.edition) = (TABS[turned(tab as usize, TABS.len(), action)], None);
            }
            (Action::Open, Tab::Tables) => {
                let selected = self.tables.selected().and_then(|item| self.members.get(item.value));
                selected.into_iter().for_each(|member| run::open(&member.run, context));
            }
            (Action::Open, _) => context.requests.push(Request::Act(Action::Details)),
            (Action::Choose, _) => self.choose(context),
            (Action::Approve, _) => {
                let lossless = self.chosen(world).filter(|member| member.is_lossless()).filter_map(Member::undecided);
                let lossless = lossless.map(|judged| (*judged.run).clone()).collect::<Vec<_>>();
                let others =
                    self.count(|member| !member.run.approved && !member.run.state.has_ended()) - lossless.len();
                joint_decide::ask_approval(lossless, others, context);
            }
            (Action::Cancel, _) => {
                let waiting = self.chosen(world).filter(|member| member.run.state == State::PendingReview);
                joint_decide::ask_to_drop(waiting.map(|member| (*member.run).clone()).collect(), context);
            }
            (Action::Export, _) => {
                let judged = self.members.iter().filter_map(|member| member.judged.as_ref());
                joint_decide::export(judged.map(|judged| judged.assessment.clone()).collect(), context);
            }
            _ => {}
        }
    }

    fn list(&mut self) -> Option<&mut dyn Browse> {
        Some(match self.tab {
            Tab::Tables => &mut self.tables,
            Tab::Findings => &mut self.findings,
            Tab::Policies => &mut self.policies,
        })
    }

    fn advice(&self, world: &World) -> Span {
        let key = |action| world.key(action);
        let whom = if self.tables.has_marks() { "the marked tables" } else { "all tables, unless some are marked" };
        Tone::Plain.span(match self.count(Member::is_lossless) {
            _ if self.planning() > 0 => "Planning goes on if you leave, and its plans wait on the board.".into(),
            _ if self.tab == Tab::Policies => format!("{} chooses a policy for {whom}.", key(Action::Choose)),
            _ if self.waiting() == 0 && world.service.is_read_only() => {
                "These are only plans: policies can be tried, and nothing is stored.".into()
            }
            _ if self.waiting() == 0 => {
                format!("Nothing is left to decide. Next: {} shows the board.", key(Action::Board))
            }
            0 => format!("Next: {} on a table opens its own review, where a loss is approved.", key(Action::Open)),
            _ => format!(
                "Next: {} approves the plans that lose nothing. Nothing is written until then.",
                key(Action::Approve)
            ),
        })
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, world: &World) {
        canvas.tabs(line(area, 0), &TAB_NAMES, self.tab as usize);
        let (body, title) = (below(area, 1), TAB_NAMES[self.tab as usize]);
        let none = [Tone::Quiet.note("", "None in the plans that wait.")];
        match self.tab {
            Tab::Tables => self.tables.draw(canvas, body, title, &[], world),
            Tab::Findings => self.findings.draw(canvas, body, title, &none, world),
            Tab::Policies => self.policies.draw(canvas, body, title, &[], world),
        }
    }
}
