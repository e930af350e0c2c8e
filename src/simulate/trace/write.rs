//! Writes a trace that a spreadsheet can open without running any of it.

use std::collections::BTreeSet;

use super::header::{self, DETAILS, FIELDS, TOPOLOGY};
use super::jobs::Pods;
use super::sheet::FORMULA_STARTS;
use super::topology;
use crate::api::Stamp;
use crate::engine::units::ResourceName;

/// One job. Lengths of time are in seconds.
#[derive(Debug, Default, PartialEq)]
pub struct ExportedJob {
    pub name: String,
    pub queue: String,
    pub submit: Stamp,
    pub duration: u64,
    pub priority: i32,
    pub limit: Option<u32>,
    pub grace: Option<u64>,
    pub waited: Option<u64>,
    pub evicted: Option<u32>,
    pub sets: Vec<Pods>,
}

/// Another separator could begin a new cell, in a spreadsheet that is set up for it.
pub fn inert(text: &str) -> String {
    let guard = if text.trim_start_matches([' ', '"']).starts_with(FORMULA_STARTS) { "'" } else { "" };
    format!("{guard}{}", text.replace(|c: char| c == ';' || c.is_control(), "_"))
}

fn stated(number: Option<impl ToString>) -> String {
    number.map(|it| it.to_string()).unwrap_or_default()
}

/// In the order of `DETAILS`.
fn details(job: &ExportedJob, pods: &Pods) -> [String; 5] {
    [inert(&pods.name), inert(&pods.flavors.join(" ")), stated(job.grace), stated(job.waited), stated(job.evicted)]
}

/// Beyond the first seven, a column is left out if all its cells are empty.
pub fn write(jobs: &[ExportedJob]) -> Result<Vec<u8>, csv::Error> {
    let rows = || jobs.iter().flat_map(|job| job.sets.iter().map(move |pods| (job, pods)));
    let resources: BTreeSet<&ResourceName> =
        rows().flat_map(|(_, pods)| pods.requests.iter().map(|(name, _)| name)).collect();
    let is_placed = rows().any(|(_, pods)| pods.topology.is_stated);
    let mut is_filled = [false; DETAILS.len()];
    for cells in rows().map(|(job, pods)| details(job, pods)) {
        is_filled.iter_mut().zip(cells).for_each(|(is_filled, cell)| *is_filled |= !cell.is_empty());
    }
    let filled = |cells: [String; 5]| cells.into_iter().zip(is_filled).filter_map(|(cell, is)| is.then_some(cell));
    let mut out = csv::Writer::from_writer(Vec::new());
    let fields = FIELDS.into_iter().chain(is_placed.then_some(TOPOLOGY)).map(inert);
    let titles = resources.iter().map(|name| inert(&header::title(name)));
    out.write_record(fields.chain(titles).chain(filled(DETAILS.map(inert))))?;
    for (job @ ExportedJob { name, queue, submit, duration, priority, limit, .. }, pods) in rows() {
        let cells = [inert(name), inert(queue), submit.to_string(), duration.to_string()].into_iter();
        let cells = cells.chain([pods.count.to_string(), priority.to_string(), stated(*limit)]);
        let cells = cells.chain(is_placed.then(|| inert(&topology::write(&pods.topology))));
        let amounts = resources.iter().map(|name| pods.requests.get(name).spell(name));
        out.write_record(cells.chain(amounts).chain(filled(details(job, pods))))?;
    }
    out.into_inner().map_err(|error| error.into_error().into())
}
