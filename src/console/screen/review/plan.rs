//! A plan under review: the operator's draft of it, judged at once, and stored behind their back.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use crate::console::context::{Context, World};
use crate::console::fetch::Fetch;
use crate::console::theme::Tone;
use crate::model::{Run, RunType, Settings, Spark, State, TableName, locked};
use crate::plan::{Judgement, Survey, judge};
use crate::service::Revision;

/// What a review can change.
#[derive(Clone, PartialEq)]
pub struct Draft {
    /// `None` for a mere plan.
    pub destination: Option<TableName>,
    pub settings: Settings,
    pub spark: Option<Spark>,
}

/// Where a prompt or the editor leaves a changed draft for the plan to take.
pub type Inbox = Rc<Cell<Option<Draft>>>;

impl Draft {
    fn of(run: &Run) -> Self {
        Self { destination: run.destination.clone(), settings: run.settings.clone(), spark: run.spark.clone() }
    }
}

/// A survey's judgement under some settings. A large one is judged off the event loop.
#[derive(Default)]
pub struct Judging {
    fetch: Fetch<Judgement>,
    ready: Option<Judgement>,
}

impl Judging {
    pub fn start(&mut self, survey: &Arc<Survey>, settings: &Settings, world: &World) {
        let fields = survey.layouts.iter().map(|layout| survey.schemas[layout.schema].schema.physical.len());
        if survey.partitions.len() + fields.sum::<usize>() + survey.declared.columns.len() <= 2_000 {
            (self.fetch, self.ready) = (Fetch::default(), Some(judge(survey, settings)));
        } else {
            let (survey, settings) = (survey.clone(), settings.clone());
            self.fetch.compute(&world.jobs, move |_| Ok(judge(&survey, &settings)));
        }
    }

    pub fn take(&mut self, context: &mut Context<'_>) -> Option<Judgement> {
        self.ready.take().or_else(|| context.receive(&mut self.fetch))
    }
}

pub struct Plan {
    /// As the journal has it. An approval is for this revision.
    pub run: Arc<Run>,
    pub draft: Draft,
    /// The draft again, for a save to catch up with even if the review has been left meanwhile.
    wanted: Arc<Mutex<Draft>>,
    earlier: Vec<Draft>,
    pub inbox: Inbox,
    pub reading: Fetch<Arc<Survey>>,
    pub survey: Option<Arc<Survey>>,
    judging: Judging,
    pub judgement: Option<Judgement>,
    saving: Fetch<Run>,
}

impl Plan {
    pub fn new(run: Arc<Run>) -> Self {
        let (earlier, inbox, reading, survey, judging, judgement, saving) = Default::default();
        Self {
            draft: Draft::of(&run),
            wanted: Arc::new(Draft::of(&run).into()),
            run,
            earlier,
            inbox,
            reading,
            survey,
            judging,
            judgement,
            saving,
        }
    }

    /// The run with the draft's settings.
    pub fn drafted_run(&self) -> Arc<Run> {
        let Draft { destination, settings, spark } = self.draft.clone();
        Arc::new(Run { destination, settings, spark, ..(*self.run).clone() })
    }

    /// Why its settings cannot be changed.
    pub fn fixed(&self) -> Option<&'static str> {
        match self.run.run_type {
            _ if self.judgement.is_none() => Some("the plan is not ready yet"),
            RunType::Sync => Some("a migration's settings are fixed once its first plan is approved"),
            _ => None,
        }
    }

    /// Whether the journal holds just what the screen shows.
    pub fn is_stored(&self) -> bool {
        let is_judged = self.judgement.as_ref().is_some_and(|judgement| judgement.settings == self.draft.settings);
        is_judged
            && self.reading.is_settled()
            && self.reading.error.is_none()
            && !self.saving.is_pending()
            && self.draft == Draft::of(&self.run)
    }

    pub fn can_undo(&self) -> bool {
        !self.earlier.is_empty()
    }

    pub fn change(&mut self, draft: Draft, world: &World) {
        if draft != self.draft {
            self.earlier.push(std::mem::replace(&mut self.draft, draft));
            self.judge(world);
        }
    }

    pub fn undo(&mut self, world: &World) {
        if let Some(draft) = self.earlier.pop() {
            self.draft = draft;
            self.judge(world);
        }
    }

    fn judge(&mut self, world: &World) {
        *locked(&self.wanted) = self.draft.clone();
        self.survey.iter().for_each(|survey| self.judging.start(survey, &self.draft.settings, world));
    }

    /// Returns whether there is a new judgement.
    pub fn poll(&mut self, context: &mut Context<'_>) -> bool {
        let world = context.world;
        if let Some(draft) = self.inbox.take() {
            self.change(draft, world);
        }
        self.follow_journal(context);
        let is_storable = self.run.state == State::PendingReview && self.run.run_type != RunType::Plan;
        if is_storable && !self.saving.is_pending() && self.draft != Draft::of(&self.run) {
            self.save(world);
        }
        if self.run.state.has_executor() {
            (self.survey, self.judgement, self.judging) = Default::default();
            self.reading.expire();
        } else if self.reading.is_due() {
            let (service, run) = (world.service.clone(), self.run.clone());
            self.reading.compute(&world.jobs, move |_| service.survey(&run).map(Arc::new));
        }
        if let Some(survey) = self.reading.take() {
            self.survey = Some(survey);
            self.judge(world);
        }
        self.judging.take(context).map(|judgement| self.judgement = Some(judgement)).is_some()
    }

    fn follow_journal(&mut self, context: &mut Context<'_>) {
        let world = context.world;
        if let Some(saved) = context.receive(&mut self.saving) {
            // Another destination has another default location, which the survey holds.
            if saved.destination != self.run.destination {
                self.reading.expire();
            }
            self.run = saved.into();
        }
        if self.saving.error.take().is_some() {
            self.draft = Draft::of(&self.run);
            self.earlier.pop_if(|earlier| *earlier == self.draft);
            self.judge(world);
        }
        let newer = world.board.run(&self.run.migration_id).filter(|run| run.revision >= self.run.revision);
        let Some(run) = newer.filter(|run| !self.saving.is_pending() && ***run != *self.run) else { return };
        if run.revision != self.run.revision {
            if self.run.state == State::PendingReview {
                context.say(Tone::Warning, "Someone else has changed this plan. This is how it is now.");
            }
            (self.draft, self.judgement) = (Draft::of(run), None);
            self.reading.expire();
        }
        self.run = run.clone();
    }

    fn save(&mut self, world: &World) {
        let (service, launch) = (world.service.clone(), world.launcher.run);
        let (mut saved, wanted) = ((*self.run).clone(), self.wanted.clone());
        *locked(&wanted) = self.draft.clone();
        self.saving.start_unstoppable(&world.jobs, async move {
            let unsaved = |saved: &Run| {
                Some(locked(&wanted).clone())
                    .filter(|wanted| *wanted != Draft::of(saved) && saved.state == State::PendingReview)
            };
            while let Some(Draft { destination: Some(destination), settings, spark }) = unsaved(&saved) {
                if spark != saved.spark {
                    saved = service.choose_engine(&saved, spark).await?;
                    continue;
                }
                saved = match service.revise(&saved, destination, settings).await? {
                    Revision::Judged(run) => *run,
                    Revision::Replan(begun) => {
                        let run = begun.run.clone();
                        launch(&service.host, *begun).map(|()| run)?
                    }
                };
            }
            Ok(saved)
        });
    }
}
