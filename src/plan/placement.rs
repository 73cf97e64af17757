//! Where a plan would put the table and the reports, and whether that is clear of the source.

use super::survey::Survey;
use crate::model::{Effect, Finding, RunType, Settings};
use crate::store::location;
use crate::table::Keeper;

/// Files that a load only reads may lie anywhere, but for a new table of a server's: a failed load drops that again,
/// and some servers then delete its whole folder.
pub fn guarded_roots<'a>(survey: &'a Survey, settings: &Settings) -> &'a [String] {
    let may_be_dropped = survey.base.is_none() && survey.site.keeper == Keeper::Server;
    if settings.load.is_none() || settings.in_place || may_be_dropped { &survey.roots } else { &[] }
}

/// The table's location, and what is wrong with it or with the place for the reports.
pub fn propose_location(survey: &Survey, settings: &Settings) -> (Option<String>, Vec<Finding>) {
    let of_base = survey.base.as_ref().map(|base| base.location.clone());
    let (given, is_ours_to_place) = (of_base.or(settings.location.clone()), survey.site.keeper == Keeper::Client);
    let table = given.clone().or(survey.site.default_location.clone());
    let blocker = |message: String, remedy: &str| Finding::new(Effect::Blocks, "location", message).remedy(remedy);
    let mut findings = Vec::new();
    match &table {
        None if survey.run_type != RunType::Plan && is_ours_to_place => {
            findings.push(blocker(
                "the destination's database has no location".into(),
                "Give --location, or set the database's LocationUri.",
            ));
        }
        Some(table) if table.contains(['#', '?']) => {
            findings.push(blocker(
                format!("{table} holds `#` or `?`, at which Iceberg's readers cut a path"),
                "Give another --location.",
            ));
        }
        _ => {}
    }
    if let Some(table) = &table
        && let Some(root) = location::overlapped_root(table, guarded_roots(survey, settings))
    {
        findings.push(blocker(
            format!("the destination {table} overlaps the source at {root}"),
            if survey.base.is_some() {
                "Move the files out of the table's location."
            } else {
                "Give a --location outside the source."
            },
        ));
    }
    if let Some(reports) =
        settings.reports.as_ref().filter(|reports| survey.roots.iter().any(|root| location::contains(root, reports)))
    {
        findings.push(blocker(
            format!("the reports would go to {reports}, inside the source"),
            "Give --reports a place outside the source.",
        ));
    }
    (if is_ours_to_place { table } else { given }, findings)
}
