//! The command line.

use std::path::PathBuf;

use clap::{Parser, builder::RangedU64ValueParser};
use muster_e2e::contest::PeerOptions;

use crate::scenarios::Scenario;

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1_000_000)
}

/// Measures Muster, and a peer if one is given, on local control planes. Needs Linux.
#[derive(Parser)]
pub struct Options {
    /// What to run, in this order
    #[arg(default_values = ["drain", "hand-over", "churn", "jobs", "gangs", "fair", "evictions", "gated", "crowded", "groups", "scale", "site"])]
    pub scenarios: Vec<Scenario>,
    /// How many Workloads, instead of each scenario's own number
    #[arg(long, value_name = "N", value_parser = count())]
    pub workloads: Option<usize>,
    /// How many queues, instead of each scenario's own number
    #[arg(long, value_name = "N", value_parser = count())]
    pub queues: Option<usize>,
    /// How many hand-overs to time during start-up, and as many again at rest
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = count())]
    pub samples: usize,
    /// The numbers of writes in flight with which the bare client drains, each on its own control plane
    #[arg(long, value_name = "N,...", default_value = "4,16,64", value_delimiter = ',', value_parser = count())]
    pub bare: Vec<usize>,
    /// Leave out the bare client
    #[arg(long, conflicts_with = "bare")]
    pub no_bare: bool,
    /// Give each of Muster's queues a Budget that it cannot spend
    #[arg(long)]
    pub budgets: bool,
    /// One more flag for `muster run`; may be repeated
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    pub muster_flag: Vec<String>,
    #[command(flatten)]
    pub rival: PeerOptions,
    /// Run the peer in `scale` too
    #[arg(long, requires = "peer")]
    pub peer_at_scale: bool,
    /// The longest that one run may take
    #[arg(long, value_name = "SECONDS", default_value_t = 1800)]
    pub timeout_seconds: u32,
    /// Keep the logs of runs that pass, as those of runs that fail are
    #[arg(long)]
    pub keep_logs: bool,
    /// Write all figures to this file
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write an SVG chart of the main ratios to this file
    #[arg(long, value_name = "FILE", requires = "peer")]
    pub chart: Option<PathBuf>,
}
