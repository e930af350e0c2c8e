//! `make placement`: holds Muster's placements against judges that share no code with it.
//!
//! [`scheduler`] asks the real kube-scheduler whether gangs fit. The [`studies`] set Muster, and any
//! peer, seeded cases in racks whose best answer is known.

mod scheduler;
mod studies;
mod workers;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum, value_parser};
use muster_e2e::contest::{Contender, PeerOptions};

use crate::studies::{Clearing, Packing, Study, Tight};

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Whether the gangs that Muster releases are those that kube-scheduler can bind
    Scheduler,
    /// Gangs of several pod sizes that only just fit their racks
    Tight,
    /// What is evicted to clear a rack
    Clearing,
    /// How many racks come free while small work comes and goes
    Packing,
}

/// Judges Muster's placements, and those of a peer if one is given, on local control planes.
#[derive(Parser)]
struct Options {
    /// What to run, in this order
    #[arg(default_values = ["scheduler", "tight", "clearing", "packing"])]
    parts: Vec<Part>,
    /// How many clusters each part tries, instead of its own number
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    clusters: Option<u32>,
    /// The seed of the first cluster; the others count up from it
    #[arg(long, default_value_t = 1)]
    seed: u32,
    #[command(flatten)]
    rival: PeerOptions,
}

impl Options {
    fn seeds(&self, usual: u32) -> Vec<u64> {
        (self.seed.into()..).take(self.clusters.unwrap_or(usual) as usize).collect()
    }

    fn study<S: Study>(&self) -> Result<bool> {
        let contenders = Vec::from_iter([Contender::muster(&[])?].into_iter().chain(Contender::peer(&self.rival)?));
        studies::run::<S>(&contenders, &self.seeds(S::CLUSTERS))
    }
}

fn main() -> ExitCode {
    let (options, mut code) = (Options::parse(), ExitCode::SUCCESS);
    for part in &options.parts {
        let meets_targets = match part {
            Part::Scheduler => scheduler::run(&options.seeds(scheduler::CLUSTERS)),
            Part::Tight => options.study::<Tight>(),
            Part::Clearing => options.study::<Clearing>(),
            Part::Packing => options.study::<Packing>(),
        };
        if !meets_targets.inspect_err(|error| eprintln!("error: {error:#}")).unwrap_or(false) {
            code = ExitCode::FAILURE;
        }
    }
    code
}
