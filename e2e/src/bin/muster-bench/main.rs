//! `make bench`: measures Muster, and any peer that serves the same API, on local control planes.
//!
//! Each of the [`scenarios`] lays out a [`plan`] on a fresh [`stage`] and starts a [`run`] of one
//! [`Contender`]. A [`watch`] feeds the [`ledger`], which times and checks what the controller does.
//! The [`report`] sets the figures side by side.
//!
//! This program shares the cores with what it measures and is built without optimisation, so
//! whatever happens once for each Workload handles text and never a JSON tree.

mod api;
mod audit;
mod backlog;
mod chart;
mod figures;
mod ledger;
mod neighbour;
mod options;
mod plan;
mod procfs;
mod report;
mod run;
mod scenarios;
mod stage;
mod statuses;
mod watch;

use std::{fs, process::ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use muster_e2e::contest::Contender;

use crate::{options::Options, report::Comparison};

fn main() -> ExitCode {
    match measure(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn measure(options: &Options) -> Result<()> {
    let (muster, peer) = (Contender::muster(&options.muster_flag)?, Contender::peer(&options.rival)?);
    let mut comparisons = Vec::new();
    // A path that cannot be written is found before the first run, and not after it.
    save(options, &comparisons)?;
    let mut failures = Vec::new();
    for &scenario in &options.scenarios {
        let peer = peer.as_ref().filter(|_| scenario.has_peer(options));
        let mut comparison = Comparison::new(scenario, scenario.size(options));
        for contender in [&muster].into_iter().chain(peer) {
            match scenario.run(contender, options) {
                Ok(figures) if contender.is_muster() => comparison.muster = figures,
                Ok(figures) => comparison.peer = Some((contender.name.clone(), figures)),
                Err(error) => {
                    eprintln!("error: {scenario}, {}: {error:#}", contender.name);
                    failures.push(format!("{scenario} with {}", contender.name));
                }
            }
        }
        println!("\n{comparison}");
        comparisons.push(comparison);
        save(options, &comparisons)?;
    }
    ensure!(failures.is_empty(), "these runs failed: {}", failures.join(", "));
    Ok(())
}

fn save(options: &Options, comparisons: &[Comparison]) -> Result<()> {
    for (path, text) in [(&options.json, report::json(comparisons)), (&options.chart, chart::svg(comparisons))] {
        if let Some(path) = path {
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    Ok(())
}
