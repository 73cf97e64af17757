//! `verify` and `complete` with a pattern.

use std::process::ExitCode;

use serde_json::json;

use super::{as_json, ensure_some, note_exceptions};
use crate::cli::{exit_code, finish, output, verify};
use crate::error::Result;
use crate::model::text::counted;
use crate::model::{Limits, Pattern, Spark};
use crate::service::Service;
use crate::service::many::Each;

pub async fn verify(
    service: &Service,
    pattern: &Pattern,
    deep: bool,
    limits: Limits,
    spark: Option<Spark>,
    json: bool,
) -> Result<ExitCode> {
    let all = service.verify_all(service.destinations_matching(pattern).await?, deep, limits, spark.as_ref()).await;
    ensure_some(&all, pattern, "verify")?;
    let verified = || all.iter().filter_map(Each::done);
    let differing = verified().filter(|verification| !verification.matches).count();
    if json {
        output::json(&as_json(&all, |verification| Ok(json!(verification)))?)?;
    } else {
        for verification in verified() {
            output::line(verify::verdict(verification));
            let details = verification.differences().into_iter().chain(verification.allowances());
            details.for_each(|line| output::line(format!("  {line}")));
        }
        output::line(format!(
            "{} verified, of which {differing} with differences",
            counted(verified().count() as u64, "table")
        ));
    }
    Ok(exit_code(note_exceptions(&all) || differing > 0))
}

pub async fn complete(service: &Service, pattern: &Pattern, force: bool, yes: bool, json: bool) -> Result<ExitCode> {
    let (mut names, mut unconfirmed) = (service.destinations_matching(pattern).await?, Vec::new());
    if !yes {
        output::ensure_can_ask("complete")?;
        let checked = service.checklists(names, force).await;
        ensure_some(&checked, pattern, "complete")?;
        names = Vec::new();
        for (name, checklist) in checked.iter().filter_map(Each::done) {
            output::note(name.to_string());
            finish::lines(checklist).for_each(output::note);
            names.push(name.clone());
        }
        if !names.is_empty() {
            checked.iter().filter_map(Each::remark).for_each(|remark| output::note(format!("left out: {remark}")));
            let tables = counted(names.len() as u64, "table");
            output::confirm(&format!("This ends the migration of {tables}. That cannot be undone."), &tables)?;
        }
        unconfirmed.extend(checked.into_iter().filter_map(Each::unless_done));
    }
    let mut all = service.complete_all(names, force).await;
    all.extend(unconfirmed);
    ensure_some(&all, pattern, "complete")?;
    if json {
        output::json(&as_json(&all, |checklist| Ok(json!({"state": "complete", "checklist": checklist})))?)?;
    } else {
        for (each, checklist) in all.iter().filter_map(|each| Some((each, each.done()?))) {
            output::line(format!("{} is complete", each.name()));
            finish::lines(checklist).filter(|_| yes).for_each(output::line);
        }
    }
    Ok(exit_code(note_exceptions(&all)))
}
