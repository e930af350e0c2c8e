//! The flags that make up the `Settings`. Each command has those that bear on it, and the defaults for the rest.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::builder::RangedI64ValueParser;
use serde_json::Value;

use super::files;
use super::process::Result;
use crate::api::described::Kinds;
use crate::api::manifests;
use crate::settings::choices::{Choices, Flags};
use crate::settings::configuration;

/// A ConfigMap holds no more.
const MOST_MIB: u64 = 1;

#[derive(clap::Args)]
pub struct OperatorFlags {
    /// How long a stopping pod may outlive its grace period before preemptors stop counting on its room [default: 20]
    #[arg(long, value_name = "SECONDS", value_parser = positive())]
    drain_margin_seconds: Option<u32>,
    /// The longest that a preemptor waits for a victim, whatever its grace period [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = positive())]
    max_drain_seconds: Option<u32>,
    /// How long admitted work may have a pod that should exist and cannot start, before it is evicted [default: 1800]
    #[arg(long, value_name = "SECONDS", value_parser = positive())]
    pods_ready_timeout_seconds: Option<u32>,
    /// The first pause after such an eviction. It doubles each time, up to an hour [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = positive())]
    requeue_backoff_seconds: Option<u32>,
    /// The cap on a PodGroup's scheduleTimeoutSeconds [default: 1800]
    #[arg(long, value_name = "SECONDS", value_parser = positive())]
    max_schedule_timeout_seconds: Option<u32>,
    /// Also start the PodGroups of scheduling.x-k8s.io as gangs.
    #[arg(long)]
    coscheduling: bool,
    /// Delete a Workload so long after it finished [default: it goes with its owner]
    #[arg(long, value_name = "SECONDS")]
    finished_workload_retention_seconds: Option<u32>,
    /// How long the record of a run is kept. With 0 none is, and those that exist are deleted [default: 7776000, or 90 days]
    #[arg(long, value_name = "SECONDS")]
    history_retention_seconds: Option<u32>,
    /// The most that the record of runs takes in etcd. The oldest make way [default: 64]
    #[arg(long, value_name = "MIB", value_parser = positive())]
    history_mebibytes: Option<u32>,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    kinds: KindFlags,
}

#[derive(clap::Args)]
pub struct RuleFlags {
    /// Let weighted shares over the cohort tree decide who is admitted and who is preempted [default: false]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    fair_sharing: Option<bool>,
    /// Under fair sharing, when a borrower may preempt another: either strategy, or both in this order
    /// [default: LessThanOrEqualToFinalShare,LessThanInitialShare]
    #[arg(long, value_name = "LIST", value_parser = |list: &str| configuration::strategies(list).map(|_| list.to_owned()))]
    fair_sharing_strategies: Option<String>,
    /// Under usage-based fair sharing, how long past usage takes to count for half [default: 3600]
    #[arg(long, value_name = "SECONDS", value_parser = positive())]
    usage_half_life_seconds: Option<u32>,
    /// The longest that a QueuePolicy's minRuntimeSeconds protects borrowed quota [default: 900]
    #[arg(long, value_name = "SECONDS")]
    max_borrowed_protection_seconds: Option<u32>,
}

#[derive(clap::Args)]
pub struct KindFlags {
    /// Turns kinds on or off, or describes new ones, as in '{TaskRun: true, RayJob: false}'
    /// [default: all that are shipped are on, except Tekton's]
    #[arg(long, env = "MUSTER_KINDS", value_name = "YAML")]
    #[arg(default_value = "", hide_default_value = true, hide_env_values = true)]
    kinds: String,
    #[command(flatten)]
    config: ConfigFlag,
}

#[derive(clap::Args)]
pub struct ConfigFlag {
    /// Kueue's Configuration, or the ConfigMap that holds it. The other flags win over it.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// What the command line chooses, and the notes on its file.
#[derive(Default)]
pub struct Given {
    pub choices: Choices,
    pub notes: Vec<String>,
}

impl Given {
    pub fn with(mut self, flags: Flags) -> Self {
        self.choices.flags = flags.over(self.choices.flags);
        self
    }
}

/// Reads the value of `--kinds`.
pub fn wishes(kinds: &str) -> Result<BTreeMap<String, Value>> {
    let wishes: Option<_> =
        serde_saphyr::from_str(kinds).map_err(|error| format!("in --kinds, {}", manifests::fault(&error)))?;
    Ok(wishes.unwrap_or_default())
}

fn positive() -> RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..)
}

impl OperatorFlags {
    pub fn given(&self) -> Result<Given> {
        Ok(self.kinds.given()?.with(Flags {
            drain_margin_seconds: self.drain_margin_seconds,
            max_drain_seconds: self.max_drain_seconds,
            pods_ready_timeout_seconds: self.pods_ready_timeout_seconds,
            requeue_backoff_seconds: self.requeue_backoff_seconds,
            max_schedule_timeout_seconds: self.max_schedule_timeout_seconds,
            finished_workload_retention_seconds: self.finished_workload_retention_seconds,
            history_retention_seconds: self.history_retention_seconds,
            history_mebibytes: self.history_mebibytes,
            coscheduling: self.coscheduling.then_some(true),
            ..self.rules.flags()
        }))
    }
}

impl RuleFlags {
    pub fn flags(&self) -> Flags {
        Flags {
            fair_sharing: self.fair_sharing,
            fair_sharing_strategies: self.fair_sharing_strategies.clone(),
            usage_half_life_seconds: self.usage_half_life_seconds,
            max_borrowed_protection_seconds: self.max_borrowed_protection_seconds,
            ..Flags::default()
        }
    }
}

impl KindFlags {
    pub fn given(&self) -> Result<Given> {
        Ok(self.config.given()?.with(Flags { kinds: wishes(&self.kinds)?, ..Flags::default() }))
    }

    pub fn kinds(&self) -> Result<&'static Kinds> {
        Ok(self.given()?.choices.settings()?.kinds)
    }

    /// For commands that only look, to which a kind that the operator leaves alone does no harm.
    pub fn kinds_with_optional(&self) -> Result<&'static Kinds> {
        Ok(Kinds::choose_from_all(&self.kinds).map_err(|fault| format!("in --kinds, {fault}"))?)
    }
}

impl ConfigFlag {
    pub fn given(&self) -> Result<Given> {
        let Some(file) = &self.config else { return Ok(Given::default()) };
        let reading = configuration::read(&files::read(file, MOST_MIB)?);
        reading.verdict().map_err(|refusals| format!("{} is refused. {refusals}", file.display()))?;
        let notes = reading.notes().map(|note| format!("{}: {note}", file.display())).collect();
        Ok(Given { choices: Choices { configuration: Some(reading.document), flags: Flags::default() }, notes })
    }
}
