//! Writes a trace that a spreadsheet can open without running any of it.

use std::collections::BTreeSet;

use super::header::{self, FIELDS, FORMULA_STARTS, TOPOLOGY};
use super::topology;
use crate::api::Stamp;
use crate::engine::placement::Request;
use crate::engine::units::{ResourceName, Resources};

/// One job. Lengths of time are in seconds.
#[derive(Debug, Default, PartialEq)]
pub struct ExportedJob {
    pub name: String,
    pub queue: String,
    pub submit: Stamp,
    pub duration: u64,
    pub pods: u32,
    pub priority: i32,
    pub limit: Option<u32>,
    pub requests: Resources,
    pub topology: Request,
}

/// Another separator could begin a new cell, in a spreadsheet that is set up for it.
pub fn inert(text: &str) -> String {
    let guard = if text.trim_start_matches([' ', '"']).starts_with(FORMULA_STARTS) { "'" } else { "" };
    format!("{guard}{}", text.replace(|c: char| c == ';' || c.is_control(), "_"))
}

pub fn write(entries: &[ExportedJob]) -> Result<Vec<u8>, csv::Error> {
    let resources: BTreeSet<&ResourceName> =
        entries.iter().flat_map(|entry| entry.requests.iter().map(|(name, _)| name)).collect();
    let mut out = csv::Writer::from_writer(Vec::new());
    let is_placed = entries.iter().any(|entry| entry.topology.is_stated);
    let fields = FIELDS.into_iter().chain(is_placed.then_some(TOPOLOGY));
    out.write_record(fields.map(inert).chain(resources.iter().map(|name| inert(&header::title(name)))))?;
    for ExportedJob { name, queue, submit, duration, pods, priority, limit, requests, topology } in entries {
        let limit = limit.map(|seconds| seconds.to_string()).unwrap_or_default();
        let cells = [inert(name), inert(queue), submit.to_string(), duration.to_string()].into_iter();
        let amounts = resources.iter().map(|name| requests.get(name).spell(name));
        let cells = cells.chain([pods.to_string(), priority.to_string(), limit]);
        out.write_record(cells.chain(is_placed.then(|| inert(&topology::write(topology)))).chain(amounts))?;
    }
    out.into_inner().map_err(|error| error.into_error().into())
}
