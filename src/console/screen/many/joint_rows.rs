//! The rows of a joint review: its tables, its findings by cause, and its policies.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::console::context::World;
use crate::console::list::{Cell, Column, Item, List};
use crate::console::screen::review::{in_own_words, severity};
use crate::console::screen::run;
use crate::console::text::{Span, capitalised, note};
use crate::console::theme::Tone;
use crate::model::text::{counted, duration};
use crate::model::{Finding, Run, RunType, State};
use crate::plan::judge;
use crate::service::Service;
use crate::service::assess::{Assessment, POLICIES, Policy, Speed, Verdict};

const MOST_NOTES: usize = 200;

/// What is kept of a plan's judgement.
pub struct Judged {
    /// As it was judged. An approval is for this revision.
    pub run: Arc<Run>,
    pub assessment: Assessment,
    /// Each with the number of its objects, if it is about objects.
    findings: Vec<(Finding, Option<u64>)>,
}

impl Judged {
    pub fn of(service: &Service, run: Arc<Run>, speed: Speed) -> Self {
        let Ok(survey) = service.survey(&run) else {
            return Self { assessment: service.assess(&run, "unknown", speed), run, findings: Vec::new() };
        };
        let judgement = judge(&survey, &run.settings);
        let findings = judgement.grouped_findings().into_iter();
        let findings = findings.map(|(finding, tally)| (finding.clone(), tally.map(|tally| tally.objects))).collect();
        Self { assessment: Assessment::of(&run, "Parquet", &survey, &judgement, speed), run, findings }
    }

    pub fn is_of(&self, run: &Run) -> bool {
        (self.run.revision, self.run.state, &self.run.settings) == (run.revision, run.state, &run.settings)
    }
}

/// A run, and its judgement once there is one.
#[derive(Clone)]
pub struct Member {
    pub run: Arc<Run>,
    pub judged: Option<Arc<Judged>>,
}

impl Member {
    /// Its judgement, while there is still something to decide.
    pub fn undecided(&self) -> Option<&Judged> {
        self.judged.as_deref().filter(|_| self.run.state == State::PendingReview || self.run.run_type == RunType::Plan)
    }

    pub fn is_lossless(&self) -> bool {
        self.run.state == State::PendingReview
            && self
                .undecided()
                .is_some_and(|judged| judged.assessment.verdict == Verdict::Ready && judged.run.review_reason.is_none())
    }

    /// Whether its settings can be changed, or at least tried.
    pub fn is_open(&self) -> bool {
        self.undecided().is_some() && self.run.run_type != RunType::Sync
    }

    fn verdict(&self) -> Span {
        match self.undecided().map(|judged| judged.assessment.verdict) {
            None => run::state(&self.run),
            Some(Verdict::Lossy) => Tone::Warning.span("ready, with loss"),
            Some(Verdict::Ready) if self.run.review_reason.is_some() => Tone::Warning.span("risk to accept"),
            Some(Verdict::Ready) => Tone::Good.span("ready: no loss"),
            Some(verdict) => Tone::Bad.span(format!("! {}", verdict.word())),
        }
    }
}

pub fn table_list() -> List<Item<usize>> {
    List::new(vec![
        Column::text("TABLE", 20).growing(),
        Column::ranked("PLAN", 16),
        Column::figure("OBJECTS", 9),
        Column::figure("SIZE", 10),
        Column::figure("TIME", 7),
        Column::figure("ROWS", 14).wide(),
        Column::text("IN PLACE", 8).wide(),
        Column::text("DESTINATION", 20).wide(),
    ])
}

/// Worst first. Each row's value is a position in `members`.
pub fn table_rows(members: &[Member], world: &World) -> Vec<Item<usize>> {
    let item = |(position, member): (usize, &Member)| {
        let (run, assessment) = (&member.run, member.judged.as_ref().map(|judged| &judged.assessment));
        let mut cells = vec![world.short(&run.source).into(), Cell::state(member.verdict())];
        if let Some((assessment, size)) = assessment.and_then(|assessment| Some((assessment, assessment.size?))) {
            let time = Cell::ranked(Tone::Plain.span(duration(size.estimated_seconds)), size.estimated_seconds as i64);
            let in_place = if assessment.safe_in_place == Some(true) { "safe" } else { "no" };
            cells.extend([
                Cell::count(size.objects),
                Cell::size(size.bytes),
                time,
                Cell::count(size.rows.unwrap_or(0)),
            ]);
            cells.extend([
                in_place.into(),
                run.destination.as_ref().map(|name| world.short(name)).unwrap_or_default().into(),
            ]);
        }
        let remark = |(label, line): (&str, String)| {
            let tone = match label {
                "blocks" => Tone::Bad,
                "loses" => Tone::Warning,
                _ => Tone::Plain,
            };
            tone.note(capitalised(label), in_own_words(&line))
        };
        let mut notes = match member.undecided() {
            Some(judged) => judged.assessment.remarks().into_iter().map(remark).collect(),
            None => run::notes(run, &[]),
        };
        notes.extend(run.destination.iter().map(|name| note("Becomes", name.to_string())));
        Item { key: world.short(&run.source), cells, notes, value: position }
    };
    let mut rows = members.iter().enumerate().map(item).collect::<Vec<_>>();
    rows.sort_by_key(|row| Reverse(row.cells[1].rank));
    rows
}

pub fn finding_list() -> List<Item> {
    List::new(vec![
        Column::ranked("", 5),
        Column::text("CAUSE", 26),
        Column::figure("TABLES", 6),
        Column::text("IN", 20).growing(),
    ])
}

/// `strayObject` as `stray object`.
fn cause_in_words(subcategory: &str) -> String {
    let spaced = |c: char| c.is_uppercase().then_some(' ').into_iter().chain(c.to_lowercase());
    match subcategory.strip_prefix("schemaTransformation.") {
        Some(class) => format!("{class} type"),
        None => subcategory.chars().flat_map(spaced).collect(),
    }
}

pub fn finding_rows(members: &[Member], world: &World) -> Vec<Item> {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for judged in members.iter().filter_map(Member::undecided) {
        for (finding, objects) in &judged.findings {
            let found = by_cause.entry((Reverse(finding.effect), &finding.subcategory)).or_default();
            found.push((world.short(&judged.run.source), finding, objects));
        }
    }
    let item = |found: Vec<(String, &Finding, &Option<u64>)>| {
        let (severity, cause) = (severity(found[0].1), cause_in_words(&found[0].1.subcategory));
        let tables = Vec::from_iter(found.iter().map(|(table, ..)| table.as_str()).collect::<BTreeSet<_>>());
        let line = |(table, finding, objects): &(String, &Finding, &Option<u64>)| {
            let objects = objects.map(|objects| format!(" [{}]", counted(objects, "object"))).unwrap_or_default();
            note(table, in_own_words(&Finding { remedy: None, ..(*finding).clone() }.sentence()) + &objects)
        };
        let mut notes = found.iter().take(MOST_NOTES).map(line).collect::<Vec<_>>();
        notes.extend((found.len() > MOST_NOTES).then(|| note("", format!("And {} more.", found.len() - MOST_NOTES))));
        notes.extend(found[0].1.remedy.iter().map(|remedy| note("", in_own_words(remedy))));
        let key = format!("{}: {cause}", severity.text);
        let cells =
            vec![Cell::state(severity), cause.into(), Cell::count(tables.len() as u64), tables.join(", ").into()];
        Item { key, cells, notes, value: () }
    };
    by_cause.into_values().map(item).collect()
}

pub fn policy_list() -> List<Item<usize>> {
    List::new(vec![
        Column::text("POLICY", 30).unsorted(),
        Column::text("CHOSEN FOR", 14).unsorted(),
        Column::text("WOULD CHANGE", 14).growing().unsorted(),
    ])
}

/// `open` are the tables that a choice is for. Each row's value is a position in [`POLICIES`].
pub fn policy_rows(open: &[&Member], world: &World) -> Vec<Item<usize>> {
    let item = |(position, policy): (usize, &Policy)| {
        let chosen = match open.iter().filter(|member| (policy.is_chosen)(&member.run.settings)).count() {
            0 => "[ ] none".to_owned(),
            all if all == open.len() => "[x] all".into(),
            some => format!("[-] {some} of {}", open.len()),
        };
        let (mut notes, mut tables) = (Vec::new(), 0);
        for judged in open.iter().filter_map(|member| member.undecided()) {
            let table = world.short(&judged.run.source);
            let losses = judged.assessment.losses.iter().filter(|_| (policy.is_chosen)(&judged.run.settings));
            notes.extend(losses.map(|loss| Tone::Warning.note(&table, format!("Its plan loses: {loss}"))));
            for cost in judged.assessment.policies.iter().filter(|cost| cost.flags == policy.flags) {
                notes.extend(cost.losses.iter().map(|loss| Tone::Warning.note(&table, format!("Would lose: {loss}"))));
                tables += 1;
            }
        }
        if notes.is_empty() {
            notes.push(note("", "No plan waits for this choice. It also holds for every later sync."));
        }
        let name = policy.name.to_owned();
        let changes = if tables == 0 { String::new() } else { counted(tables, "blocked table") };
        Item { key: name.clone(), cells: vec![name.into(), chosen.into(), changes.into()], notes, value: position }
    };
    POLICIES.iter().enumerate().map(item).collect()
}
