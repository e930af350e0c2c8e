//! The flags that set the engine's rules for all queues.

use std::time::Duration;

use crate::engine::policy::{FairStrategies, Rules};

const BOTH: &str = "LessThanOrEqualToFinalShare,LessThanInitialShare";

#[derive(clap::Args)]
#[group(id = "rules")]
pub struct Options {
    /// Let weighted shares over the cohort tree decide who is admitted and who is preempted.
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value_t = false, default_missing_value = "true")]
    fair_sharing: bool,
    /// Under fair sharing, when a borrower may preempt another: either strategy, or both in this order.
    #[arg(long, value_name = "LIST", default_value = BOTH, value_parser = strategies)]
    fair_sharing_strategies: FairStrategies,
    /// Under usage-based fair sharing, how long past usage takes to count for half.
    #[arg(long, value_name = "SECONDS", default_value_t = Rules::default().usage_half_life.as_secs())]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=u32::MAX.into()))]
    usage_half_life_seconds: u64,
    /// The longest that a QueuePolicy's minRuntimeSeconds protects borrowed quota.
    #[arg(long, value_name = "SECONDS", default_value_t = Rules::default().max_borrowed_protection.as_secs())]
    max_borrowed_protection_seconds: u64,
}

fn strategies(list: &str) -> Result<FairStrategies, String> {
    match list {
        "LessThanOrEqualToFinalShare" => Ok(FairStrategies::FinalShare),
        "LessThanInitialShare" => Ok(FairStrategies::InitialShare),
        BOTH => Ok(FairStrategies::Both),
        _ => Err(format!("it must be {BOTH}, or one of those two")),
    }
}

impl Options {
    pub fn to_engine(&self) -> Rules {
        self.with_fair_sharing(None)
    }

    /// `on` overrides `--fair-sharing`.
    pub fn with_fair_sharing(&self, on: Option<bool>) -> Rules {
        Rules {
            fair_sharing: on.unwrap_or(self.fair_sharing).then_some(self.fair_sharing_strategies),
            usage_half_life: Duration::from_secs(self.usage_half_life_seconds),
            max_borrowed_protection: Duration::from_secs(self.max_borrowed_protection_seconds),
        }
    }
}
