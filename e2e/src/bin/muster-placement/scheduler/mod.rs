//! Holds Muster's answer to "does this gang fit?" against the real kube-scheduler.
//!
//! Each seed gives a [`scenario`]: a few nodes, some pods on them, and a gang at the edge of what
//! fits. A [`trial`] builds it on a shared control plane, and the [`report`] counts the outcomes.

mod generate;
mod manifests;
mod report;
mod scenario;
mod search;
mod trial;

use anyhow::{Context, Result};
use muster_e2e::{Cluster, Operator, checkout};

use self::report::Report;
use crate::workers;

pub const CLUSTERS: u32 = 200;

/// Prints the report, and returns whether it meets the targets.
pub fn run(seeds: &[u64]) -> Result<bool> {
    eprintln!("scheduler: trying {} clusters", seeds.len());
    let cluster = Cluster::start(Some(&checkout().join("crds")), &[])?;
    let operator = Operator::start(cluster.server(), &[])?;
    let outcomes = workers::each(seeds, |&seed| {
        let scenario = generate::scenario(seed);
        let outcome = trial::run(&cluster, seed, &scenario).with_context(|| format!("seed {seed}"))?;
        if outcome.is_error() {
            eprintln!("seed {seed}: {outcome:?}\n{scenario}");
        }
        Ok((seed, outcome))
    });
    // A program that died explains more than the wait that ran out because of it.
    let outcomes = operator.check().and(cluster.check()).and(outcomes).with_context(|| cluster.server().keep_logs())?;
    let report = Report(outcomes.into_iter().collect());
    println!("{report}");
    Ok(report.meets_targets())
}
