//! `make placement`: holds Muster's answer to "does this gang fit?" against the real kube-scheduler.
//!
//! Each seed gives a [`scenario`]: a few nodes, some pods on them, and a gang at the edge of what
//! fits. A [`trial`] builds it on a shared control plane, and the [`report`] counts the outcomes.

mod generate;
mod manifests;
mod report;
mod scenario;
mod search;
mod trial;

use std::{process::ExitCode, sync::Mutex, thread};

use anyhow::{Context, Result};
use clap::Parser;
use muster_e2e::{Cluster, Operator, checkout};

use crate::report::Report;

/// Trials mostly wait, so many more of them than there are cores run at once.
const AT_ONCE: usize = 16;

/// Compares Muster with kube-scheduler on random small clusters.
#[derive(Parser)]
struct Options {
    /// How many clusters to try
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    clusters: u32,
    /// The seed of the first cluster; the others count up from it
    #[arg(long, default_value_t = 1)]
    seed: u32,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(report) => {
            print!("{report}");
            if report.meets_targets() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<Report> {
    eprintln!("Trying {} clusters, from seed {}", options.clusters, options.seed);
    let cluster = Cluster::start(Some(&checkout().join("crds")), &[])?;
    let operator = Operator::start(cluster.server(), &[])?;

    let first = u64::from(options.seed);
    let seeds = Mutex::new(first..first + u64::from(options.clusters));
    let next_seed = || seeds.lock().unwrap().next();
    let report = Mutex::new(Report::default());
    let work = || -> Result<()> {
        while let Some(seed) = next_seed() {
            let scenario = generate::scenario(seed);
            let outcome = trial::run(&cluster, seed, &scenario)
                .with_context(|| format!("seed {seed}"))
                // Leaves the other workers nothing more to begin.
                .inspect_err(|_| *seeds.lock().unwrap() = 0..0)?;
            if outcome.is_error() {
                eprintln!("seed {seed}: {outcome:?}\n{scenario}");
            }
            report.lock().unwrap().record(seed, outcome);
        }
        Ok(())
    };
    let worked = thread::scope(|scope| {
        let workers: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a trial panicked"))
    });
    // A program that died explains more than the wait that ran out because of it.
    operator.check().and(cluster.check()).and(worked).with_context(|| cluster.server().keep_logs())?;
    Ok(report.into_inner()?)
}
