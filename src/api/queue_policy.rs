//! QueuePolicy: how one ClusterQueue preempts, is preempted and fills gaps.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::Conditions;
use super::keys::MUSTER_GROUP;
use super::kind;
use super::schema::{Column, CustomResource};
use crate::engine::policy::Tuning;

// The conditions that policies put on Workloads.
pub const START_RESERVED: &str = "muster.dev/StartReserved";
pub const TIME_LIMIT: &str = "muster.dev/TimeLimit";
pub const TERMINATED: &str = "muster.dev/Terminated";

/// Tunes the ClusterQueue of the same name. With no field set, that queue decides as it does without one.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct QueuePolicy {
    pub spec: QueuePolicySpec,
    pub status: QueuePolicyStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct QueuePolicyStatus {
    pub conditions: Conditions,
}

kind!(QueuePolicy, MUSTER_GROUP, "v1alpha1", "queuepolicies");

impl CustomResource for QueuePolicy {
    const SHORT_NAMES: &[&str] = &["qp"];
    const COLUMNS: &[Column] = &[
        Column::number("Wait", ".spec.asPreemptor.waitSeconds"),
        Column::text("Victim Order", ".spec.asPreemptor.victimOrder"),
        Column::number("Min Runtime", ".spec.asVictim.minRuntimeSeconds"),
        Column::text("On Preempt", ".spec.asVictim.onPreempt"),
        Column::text("Backfill", ".spec.backfill"),
        Column::text("Gangs", ".spec.gangs"),
        Column::text("On Time Limit", ".spec.onTimeLimit").wide(),
        Column::text("State", ".status.conditions[?(@.type=='Valid')].reason"),
    ];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct QueuePolicySpec {
    pub as_preemptor: AsPreemptor,
    pub as_victim: AsVictim,
    pub backfill: Backfill,
    pub gangs: Gangs,
    pub on_time_limit: OnTimeLimit,
}

/// When this queue's work evicts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AsPreemptor {
    /// It first waits so long. Under StrictFIFO the clock is that of the longest-waiting workload.
    pub wait_seconds: u32,
    pub victim_order: VictimOrder,
    pub evict_for: EvictFor,
}

/// Under AnyLimit, full nodes or a full ResourceQuota alone are a cause too. With a topology, full nodes always are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(extend("x-default" = "Quota"))]
pub enum EvictFor {
    #[default]
    Quota,
    AnyLimit,
}

/// Among victims of equal priority, Newest takes the last to start, and LeastWorkLost the set that loses least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(extend("x-default" = "Newest"))]
pub enum VictimOrder {
    #[default]
    Newest,
    LeastWorkLost,
}

/// When this queue's work is evicted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AsVictim {
    /// It is safe from preemption for so long after admission. Against other queues, the operator caps this.
    pub min_runtime_seconds: u32,
    pub on_preempt: OnPreempt,
    /// Its work in a topology may be stopped and started again on other nodes to clear a domain, once an hour at most.
    pub movable: bool,
}

/// Requeue puts preempted work back in line. Terminate ends it for good.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(extend("x-default" = "Requeue"))]
pub enum OnPreempt {
    #[default]
    Requeue,
    Terminate,
}

/// Reserve gives the first blocked workload a start time, and lets later work pass only if it cannot delay that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(extend("x-default" = "None"))]
pub enum Backfill {
    #[default]
    None,
    Reserve,
}

/// Which Jobs start as gangs: those with the annotation muster.dev/gang, or all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(extend("x-default" = "Annotated"))]
pub enum Gangs {
    #[default]
    Annotated,
    AllJobs,
}

/// What becomes of work that has used up its time limit. Deactivate stops it until it is activated again. Fail ends it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(extend("x-default" = "Deactivate"))]
pub enum OnTimeLimit {
    #[default]
    Deactivate,
    Fail,
}

impl QueuePolicySpec {
    pub fn to_engine(self) -> Tuning {
        Tuning {
            wait: Duration::from_secs(self.as_preemptor.wait_seconds.into()),
            least_work_lost: self.as_preemptor.victim_order == VictimOrder::LeastWorkLost,
            min_runtime: Duration::from_secs(self.as_victim.min_runtime_seconds.into()),
            terminate: self.as_victim.on_preempt == OnPreempt::Terminate,
            any_limit: self.as_preemptor.evict_for == EvictFor::AnyLimit,
            movable: self.as_victim.movable,
            backfill: self.backfill == Backfill::Reserve,
        }
    }
}
