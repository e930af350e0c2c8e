//! `make twin`: runs the same Job with and without a queue, and fails unless both go alike.
//!
//! Each seed gives a [`case`]: a Job's file, and a queue for it. A [`trial`] takes both [`side`]s through
//! the same [`step`]s. After each it waits until they are at [`rest`] and have the same [`likeness`].

mod case;
mod likeness;
mod report;
mod rest;
mod side;
mod stage;
mod step;
mod trial;

use std::{collections::BTreeSet, process::ExitCode, sync::Mutex, thread};

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::{case::Case, report::Report, stage::Stage, trial::Trial};

/// Compares queued Jobs with their unqueued twins, under the real Job controller.
#[derive(Parser)]
struct Options {
    /// How many cases to try
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u32).range(1..))]
    cases: u32,
    /// The seed of the first case; the others count up from it
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// How many cases run side by side. They mostly wait for the Job controller's backoff.
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u32).range(1..))]
    at_once: u32,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(report) => {
            print!("{report}");
            if report.is_clean() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<Report> {
    let stage = Stage::start()?;
    eprintln!("Trying {} cases on Kubernetes {}, from seed {}", options.cases, stage.version()?, options.seed);
    let drawn: BTreeSet<_> = (0..500).flat_map(|seed| Case::draw(seed).fields()).collect();
    let undrawn: Vec<_> = stage.job_spec_fields()?.into_iter().filter(|field| !drawn.contains(field)).collect();
    ensure!(undrawn.is_empty(), "no case draws these fields of a Job's spec: {}", undrawn.join(", "));

    let first = u64::from(options.seed);
    let seeds = Mutex::new(first..first + u64::from(options.cases));
    let next_seed = || seeds.lock().unwrap().next();
    let report = Mutex::new(Report::default());
    let work = || -> Result<()> {
        while let Some(seed) = next_seed() {
            // Every worker stops here once a program has died.
            stage.check()?;
            let mut trial = Trial::prepare(&stage, Case::draw(seed)).with_context(|| format!("seed {seed}"))?;
            let ending = trial.run().inspect_err(|difference| eprintln!("\nseed {seed}: {difference:#}\n{trial}"));
            report.lock().unwrap().record(seed, trial.steps(), ending.ok());
            trial.clear_away()?;
        }
        Ok(())
    };
    let worked = thread::scope(|scope| {
        let workers: Vec<_> = (0..options.at_once).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a trial panicked"))
    });
    stage.check().and(worked).with_context(|| stage.keep_logs())?;
    let report = report.into_inner()?;
    if !report.is_clean() {
        eprintln!("{}", stage.keep_logs());
    }
    Ok(report)
}
