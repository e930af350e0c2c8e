//! The flags that make up the `Settings`. Each command has those that bear on it, and the defaults for the rest.

use std::time::Duration;

use clap::builder::RangedU64ValueParser;

use super::process::Result;
use crate::api::described::Kinds;
use crate::engine::policy::{FairStrategies, Rules};
use crate::settings::Settings;

const BOTH: &str = "LessThanOrEqualToFinalShare,LessThanInitialShare";

#[derive(clap::Args)]
pub struct OperatorFlags {
    /// How long a stopping pod may outlive its grace period before preemptors stop counting on its room.
    #[arg(long, value_name = "SECONDS", default_value_t = Settings::default().drain_margin.as_secs(), value_parser = positive())]
    drain_margin_seconds: u64,
    /// The longest that a preemptor waits for a victim, whatever its grace period.
    #[arg(long, value_name = "SECONDS", default_value_t = Settings::default().max_drain.as_secs(), value_parser = positive())]
    max_drain_seconds: u64,
    /// How long admitted work may have a pod that should exist and cannot start, before it is evicted.
    #[arg(long, value_name = "SECONDS", default_value_t = Settings::default().pods_ready_timeout.as_secs(), value_parser = positive())]
    pods_ready_timeout_seconds: u64,
    /// The first pause after such an eviction. It doubles each time, up to an hour.
    #[arg(long, value_name = "SECONDS", default_value_t = Settings::default().requeue_backoff.as_secs(), value_parser = positive())]
    requeue_backoff_seconds: u64,
    /// The cap on a PodGroup's scheduleTimeoutSeconds.
    #[arg(long, value_name = "SECONDS", default_value_t = Settings::default().max_schedule_timeout.as_secs(), value_parser = positive())]
    max_schedule_timeout_seconds: u64,
    /// Also start the PodGroups of scheduling.x-k8s.io as gangs.
    #[arg(long)]
    coscheduling: bool,
    /// Delete a Workload so long after it finished [default: it goes with its owner]
    #[arg(long, value_name = "SECONDS")]
    finished_workload_retention_seconds: Option<u32>,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    kinds: KindFlags,
}

#[derive(clap::Args)]
pub struct RuleFlags {
    /// Let weighted shares over the cohort tree decide who is admitted and who is preempted.
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value_t = false, default_missing_value = "true")]
    fair_sharing: bool,
    /// Under fair sharing, when a borrower may preempt another: either strategy, or both in this order.
    #[arg(long, value_name = "LIST", default_value = BOTH, value_parser = strategies)]
    fair_sharing_strategies: FairStrategies,
    /// Under usage-based fair sharing, how long past usage takes to count for half.
    #[arg(long, value_name = "SECONDS", default_value_t = Rules::default().usage_half_life.as_secs())]
    #[arg(value_parser = positive())]
    usage_half_life_seconds: u64,
    /// The longest that a QueuePolicy's minRuntimeSeconds protects borrowed quota.
    #[arg(long, value_name = "SECONDS", default_value_t = Rules::default().max_borrowed_protection.as_secs())]
    max_borrowed_protection_seconds: u64,
}

#[derive(clap::Args)]
pub struct KindFlags {
    /// Turns kinds on or off, or describes new ones, as in '{TaskRun: true, RayJob: false}'
    /// [default: JobSet and the kinds of Ray and Kubeflow are on]
    #[arg(long, env = "MUSTER_KINDS", value_name = "YAML")]
    #[arg(default_value = "", hide_default_value = true, hide_env_values = true)]
    kinds: String,
}

fn positive() -> RangedU64ValueParser {
    clap::value_parser!(u64).range(1..=u32::MAX.into())
}

fn strategies(list: &str) -> Result<FairStrategies> {
    match list {
        "LessThanOrEqualToFinalShare" => Ok(FairStrategies::FinalShare),
        "LessThanInitialShare" => Ok(FairStrategies::InitialShare),
        BOTH => Ok(FairStrategies::Both),
        _ => Err(format!("it must be {BOTH}, or one of those two").into()),
    }
}

impl OperatorFlags {
    pub fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            drain_margin: Duration::from_secs(self.drain_margin_seconds),
            max_drain: Duration::from_secs(self.max_drain_seconds),
            pods_ready_timeout: Duration::from_secs(self.pods_ready_timeout_seconds),
            requeue_backoff: Duration::from_secs(self.requeue_backoff_seconds),
            max_schedule_timeout: Duration::from_secs(self.max_schedule_timeout_seconds),
            coscheduling: self.coscheduling,
            retention: self.finished_workload_retention_seconds.map(|seconds| Duration::from_secs(seconds.into())),
            rules: self.rules.rules(None),
            kinds: self.kinds.kinds()?,
        })
    }
}

impl RuleFlags {
    /// `fair_sharing` overrides the flag.
    pub fn rules(&self, fair_sharing: Option<bool>) -> Rules {
        Rules {
            fair_sharing: fair_sharing.unwrap_or(self.fair_sharing).then_some(self.fair_sharing_strategies),
            usage_half_life: Duration::from_secs(self.usage_half_life_seconds),
            max_borrowed_protection: Duration::from_secs(self.max_borrowed_protection_seconds),
        }
    }
}

impl KindFlags {
    pub fn kinds(&self) -> Result<&'static Kinds> {
        Ok(Kinds::choose(&self.kinds).map_err(|fault| format!("in --kinds, {fault}"))?)
    }

    /// For commands that only look, to which a kind that the operator leaves alone does no harm.
    pub fn kinds_with_optional(&self) -> Result<&'static Kinds> {
        Ok(Kinds::choose_from_all(&self.kinds).map_err(|fault| format!("in --kinds, {fault}"))?)
    }
}
