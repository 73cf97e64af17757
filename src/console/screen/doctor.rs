//! The checks of `hiberg doctor`. Opening it only reads, and the trial of writes asks first.

use ratatui::layout::Rect;

use super::{Screen, placeholder};
use crate::console::action::{Action, Offer};
use crate::console::canvas::Canvas;
use crate::console::context::{Context, World};
use crate::console::fetch::Fetch;
use crate::console::list::{Browse, Cell, Column, Item, List};
use crate::console::overlay::{Confirm, Question};
use crate::console::text::{Span, capitalised, note};
use crate::console::theme::Tone;
use crate::model::text::counted;
use crate::model::{SourceName, TableName};
use crate::service::account::{Check, Status};

pub struct Doctor {
    source: Option<SourceName>,
    destination: Option<TableName>,
    /// One confirmation is good for one trial.
    may_write: bool,
    fetch: Fetch<Vec<Check>>,
    /// `None` until the checks are in.
    failed: Option<u64>,
    list: List<Item>,
}

impl Doctor {
    pub fn new(source: Option<SourceName>, destination: Option<TableName>) -> Self {
        let list = List::new(vec![Column::ranked("", 7), Column::text("CHECK", 24), Column::text("", 10).growing()]);
        Self { source, destination, may_write: false, fetch: Fetch::default(), failed: None, list }
    }

    fn ask_to_write(&self, table: TableName, context: &mut Context<'_>) {
        let trial = Self { may_write: true, ..Self::new(self.source.clone(), Some(table.clone())) };
        let then = format!("An empty table, {}_hiberg_trial, is made, written to and dropped.", table.name);
        let notes = vec![note("Then", then), note("", "The source is only read.")];
        context.show(Confirm::new(Question::new("Try the writes", table, notes, |context| {
            context.back();
            context.open(trial);
        })));
    }
}

fn item(Check { check, status, detail, next_step }: Check) -> Item {
    let tone = match status {
        Status::Ok => Tone::Good,
        Status::Warning => Tone::Warning,
        Status::Failed => Tone::Bad,
        Status::Skipped => Tone::Quiet,
    };
    let notes = [note("", capitalised(&detail))].into_iter().chain(next_step.map(|step| note("Next", step))).collect();
    let cells = vec![Cell::state(tone.span(status.to_string())), (&check).into(), detail.into()];
    Item { key: check, cells, notes, value: () }
}

impl Screen for Doctor {
    fn heading(&self, world: &World) -> (String, Span) {
        let badge = match self.failed {
            None => Tone::Focus.span("CHECKING"),
            Some(0) => Tone::Good.span("NOTHING FAILED"),
            Some(failed) => Tone::Bad.span(format!("{} failed", counted(failed, "check")).to_uppercase()),
        };
        let ends = self
            .source
            .iter()
            .map(|name| world.short(name))
            .chain(self.destination.iter().map(|name| world.short(name)));
        let ends = ends.collect::<Vec<_>>().join(" -> ");
        (if ends.is_empty() { "Doctor".into() } else { format!("{ends} > doctor") }, badge)
    }

    fn catalog(&self) -> Option<&str> {
        self.destination.as_ref().map(|name| name.catalog.as_str())
    }

    fn poll(&mut self, context: &mut Context<'_>) {
        if self.fetch.is_due() {
            let (world, writes) = (context.world, std::mem::take(&mut self.may_write));
            let service = if writes { world.service.clone() } else { world.service.without_writes() };
            let (source, destination) = (self.source.clone(), self.destination.clone());
            let offer = (!world.service.is_read_only() && !writes)
                .then(|| format!("{} tries them.", world.key(Action::TryWrites)));
            let examine = async move {
                let mut checks = service.doctor(source.as_ref(), destination.as_ref(), None).await;
                let untried = checks.iter_mut().find(|check| check.check == "destination: writes");
                if let Some((check, offer)) = untried.zip(offer) {
                    (check.detail, check.next_step) = ("not tried yet".into(), Some(offer));
                }
                Ok(checks)
            };
            self.failed = None;
            self.list.set(Vec::new());
            // A trial that was cut short would leave its table behind.
            if writes {
                self.fetch.start_unstoppable(&world.jobs, examine)
            } else {
                self.fetch.start(&world.jobs, examine)
            }
        }
        if let Some(mut checks) = context.receive(&mut self.fetch) {
            self.failed = Some(checks.iter().filter(|check| check.status == Status::Failed).count() as u64);
            checks.sort_by_key(|check| (check.status != Status::Failed, check.status != Status::Warning));
            self.list.set(checks.into_iter().map(item).collect::<Vec<_>>());
        }
    }

    fn offers(&self, _: &World) -> Vec<Offer> {
        let offer = Action::TryWrites.offer().unless(self.failed.is_none(), "the checks are still running");
        vec![offer.unless(self.destination.is_none(), "open the doctor on a table to try its destination")]
    }

    fn act(&mut self, action: Action, context: &mut Context<'_>) {
        match (action, self.destination.clone()) {
            (Action::TryWrites, Some(table)) => self.ask_to_write(table, context),
            _ if self.failed.is_some() => self.fetch.expire(),
            _ => {}
        }
    }

    fn list(&mut self) -> Option<&mut dyn Browse> {
        Some(&mut self.list)
    }

    fn advice(&self, world: &World) -> Span {
        Tone::Plain.span(match self.failed {
            Some(1..) => format!("Mend what failed, and {} checks again.", world.key(Action::Refresh)),
            Some(0) if self.source.is_none() => {
                format!("On a table, {} also checks what its migration needs.", world.key(Action::Doctor))
            }
            _ => String::new(),
        })
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, world: &World) {
        self.list.draw(canvas, area, "Checks", &placeholder(&self.fetch, ""), world);
    }
}
