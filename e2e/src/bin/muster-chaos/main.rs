//! `make chaos`: runs seeded work through two replicas of Muster while things go wrong, and holds them to the promises.
//!
//! The [`stage`] has the nodes and queues. Each [`piece`] of work is seen through by a [`tenant`], while the [`faults`]
//! strike and an administrator makes [`edits`]. The [`observer`] judges from the stored history alone, and [`run`] ties
//! them together.

mod checks;
mod edits;
mod faults;
mod observer;
mod piece;
mod report;
mod run;
mod stage;
mod tenant;
mod user;

use std::{env, process::ExitCode};

use clap::{Parser, value_parser};

/// Runs work through two replicas of Muster under faults, while an observer checks the promises.
#[derive(Parser)]
pub struct Options {
    /// How many Jobs, gangs, pods and plain Workloads to run
    #[arg(long, default_value_t = 5000, value_parser = value_parser!(u32).range(1..))]
    workloads: u32,
    /// The share of plain Workloads. Work with pods costs the control plane several times as much
    #[arg(long, default_value_t = 88, value_parser = value_parser!(u32).range(0..=100))]
    plain_percent: u32,
    /// The share of work with pods that goes to the queues with a topology. That of plain Workloads is a fifth of it
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u32).range(0..=100))]
    racked_percent: u32,
    /// How many faults to spread over them. The first 16 are one of each kind
    #[arg(long, default_value_t = 200)]
    faults: u32,
    /// How many edits of nodes, queues and other objects in use to spread over them. The first 27 are one of each kind
    #[arg(long, default_value_t = 200)]
    edits: u32,
    /// How far the Budgets may be from the observer's count. A short run spends too much of its time in failovers for 1
    #[arg(long, default_value_t = 1.0)]
    hours_percent: f64,
    /// Fixes the work, the faults and the edits, though not their timing
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The length of the leader's lease
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u64).range(2..=60))]
    lease_seconds: u64,
}

fn main() -> ExitCode {
    let options = Options::parse();
    match run::run(&options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            eprintln!("FAILED with seed {}: {}", options.seed, env::args().collect::<Vec<_>>().join(" "));
            ExitCode::FAILURE
        }
    }
}
