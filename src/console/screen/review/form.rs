//! The settings form of a review: a row for each setting, and the prompt that changes it.

use super::plan::{ReviewDraft, ReviewState};
use super::settings::{FIELDS, FormField, with_field_names};
use crate::console::context::ScreenContext;
use crate::console::list::{ListCell, ListColumn, ListItem, ListView};
use crate::console::overlay::PromptDialog;
use crate::console::text::note;
use crate::console::theme::Tone;
use crate::error::{Error, Result};
use crate::model::{SettingInput, SparkOptions};
use crate::plan::SourceScan;
use crate::schema::ColumnMapping;

/// An empty form. Each row's value is an index into [`FIELDS`].
pub fn list() -> ListView<ListItem<usize>> {
    ListView::new(vec![ListColumn::text("", 24).unsorted(), ListColumn::text("", 12).growing().unsorted()])
}

pub fn rows(plan: &ReviewState, field_count: usize) -> Vec<ListItem<usize>> {
    let location = plan.plan.as_ref().and_then(|migration_plan| migration_plan.location.as_ref());
    let item = |(position, setting): (usize, &FormField)| {
        let value = match (setting.display_value(&plan.draft), setting.name.as_str(), location) {
            (value, "Location", Some(location)) if value.is_empty() => Tone::Quiet.span(location),
            (value, ..) if value.is_empty() => Tone::Quiet.span("not set"),
            (value, ..) => Tone::Plain.span(value),
        };
        let mut notes = vec![note("", &setting.help)];
        let in_place = plan
            .plan
            .as_ref()
            .filter(|_| setting.is_for("in-place"))
            .and_then(|migration_plan| migration_plan.in_place_verdict());
        notes.extend(in_place.map(|verdict| note("", verdict)));
        notes.extend(
            matches!(setting.input(), Some(SettingInput::Text | SettingInput::Folder))
                .then(|| Tone::Quiet.note("", format!("Now: {}", value.text))),
        );
        ListItem {
            key: setting.name.clone(),
            cells: vec![setting.name.clone().into(), ListCell::ranked(value, 0)],
            notes,
            value: position,
        }
    };
    FIELDS[..field_count].iter().enumerate().map(item).collect()
}

/// Refuses invalid settings. For a plan-only run, which has no destination and cannot be scanned again from the
/// console, it also refuses a destination, an engine, limits and any setting that needs a new scan.
pub fn validate_draft(before: &ReviewDraft, after: &ReviewDraft, is_unpartitioned: bool) -> Result<()> {
    after
        .settings
        .check()
        .and_then(|()| ColumnMapping::of(&after.settings))
        .map_err(|error| Error::refused(with_field_names(&error.message)))?;
    if before.destination.is_none()
        && (after.destination.is_some()
            || after.spark.is_some()
            || after.limits != before.limits
            || SourceScan::is_outdated_by(&before.settings, &after.settings, is_unpartitioned))
    {
        Err(Error::refused("this is only a plan, and that setting needs a new plan").hint("Use `hiberg plan`."))
    } else {
        Ok(())
    }
}

pub fn edit(setting: &'static FormField, plan: &mut ReviewState, context: &mut ScreenContext<'_>) {
    let before = plan.draft.clone();
    let inbox = plan.inbox.clone();
    let is_unpartitioned = plan.run.planning_stats.partition_count == 0;
    match setting.input() {
        Some(SettingInput::Choice(_) | SettingInput::Switch) => {
            let mut draft = before.clone();
            let next = setting.next_choice(&before.settings).unwrap_or_default();
            match setting
                .set(&mut draft, &next, context.app)
                .and_then(|()| validate_draft(&before, &draft, is_unpartitioned))
            {
                Ok(()) => plan.change(draft, context),
                Err(error) => context.fail(error),
            }
        }
        Some(SettingInput::Text | SettingInput::Folder) => {
            let field = [(setting.name.as_str(), setting.display_value(&before))];
            context.show(PromptDialog::new(
                "Change a setting",
                vec![note("", &setting.help)],
                field,
                move |typed, context| {
                    let mut draft = before.clone();
                    setting.set(&mut draft, &typed[0], context.app)?;
                    validate_draft(&before, &draft, is_unpartitioned).map(|()| inbox.set(Some(draft)))
                },
            ));
        }
        Some(SettingInput::Schema) => super::editor::open(plan, context),
        None => {
            let (master, conf) =
                before.spark.clone().map(|spark| (spark.master, spark.conf.join(" "))).unwrap_or_default();
            let notes = vec![
                note("Master", "yarn, spark://HOST:PORT or k8s://https://HOST:PORT. Empty: this machine."),
                note("Conf", "Such as spark.executor.instances=20 spark.executor.cores=4"),
            ];
            context.show(PromptDialog::new(
                "Choose the engine",
                notes,
                [("Spark master", master), ("Spark conf", conf)],
                move |typed, _| {
                    let conf =
                        typed[1].replace(" spark.", "\nspark.").lines().map(|setting| setting.trim().into()).collect();
                    let spark = (!typed[0].is_empty()).then(|| SparkOptions::new(&typed[0], conf)).transpose()?;
                    let draft = ReviewDraft { spark, ..before.clone() };
                    validate_draft(&before, &draft, is_unpartitioned).map(|()| inbox.set(Some(draft)))
                },
            ));
        }
    }
}
