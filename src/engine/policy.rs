//! What administrators configure: queues, cohorts and their quota.

use std::time::Duration;

use super::placement::Selector;
use super::units::{Amount, CohortName, FlavorName, Priority, ResourceName};
use super::workload::Rank;

/// What applies to all queues.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rules {
    pub fair_sharing: Option<FairStrategies>,
    pub usage_half_life: Duration,
    /// The longest that a minimum runtime keeps borrowed quota from other queues.
    pub max_borrowed_protection: Duration,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            fair_sharing: None,
            usage_half_life: Duration::from_secs(3600),
            max_borrowed_protection: Duration::from_secs(900),
        }
    }
}

impl Rules {
    /// How long decayed usage takes to change enough to be worth another look.
    pub fn usage_refresh(&self) -> Duration {
        (self.usage_half_life / 12).clamp(Duration::from_secs(1), Duration::from_secs(300))
    }
}

/// When a borrower may evict another, by its own share with the new workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FairStrategies {
    /// If that is at most the other's share after the eviction.
    FinalShare,
    /// If that is below the other's share before the eviction.
    InitialShare,
    /// The first, and the second where that is not enough.
    Both,
}

/// What a share is divided by. It is finite and not negative.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weight(pub f64);

impl Default for Weight {
    fn default() -> Self {
        Self(1.0)
    }
}

/// A queue's QueuePolicy. The default changes no decision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tuning {
    /// How long its work waits before it evicts.
    pub wait: Duration,
    pub least_work_lost: bool,
    /// Whether its work evicts for full nodes or a full ResourceQuota, also without a topology.
    pub any_limit: bool,
    /// How long its work is safe after its start.
    pub min_runtime: Duration,
    /// Whether its work ends when it is preempted.
    pub terminate: bool,
    /// Whether its work may be started again elsewhere, to clear a domain.
    pub movable: bool,
    pub backfill: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueSpec {
    pub cohort: Option<CohortName>,
    pub groups: Vec<ResourceGroup>,
    pub strategy: Strategy,
    /// `None` admits no namespace.
    pub namespaces: Option<Selector>,
    pub fungibility: Fungibility,
    pub preemption: Preemption,
    pub weight: Weight,
    pub tuning: Tuning,
    /// The flavors on which an admission check finds nodes, so that gangs need not fit those that exist.
    pub provisioned: Vec<FlavorName>,
    /// Why the queue admits nothing, where that does not follow from flavors and cohorts.
    pub closed: Option<Inactive>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CohortSpec {
    pub parent: Option<CohortName>,
    pub groups: Vec<ResourceGroup>,
    pub weight: Weight,
    /// What is wrong with it. The queues below it admit nothing, since its limits are unknown.
    pub fault: Option<String>,
}

/// Resources that a pod set takes from one and the same flavor.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceGroup {
    pub resources: Vec<ResourceName>,
    /// In order of preference, each with one quota for each of `resources`.
    pub flavors: Vec<(FlavorName, Vec<Quota>)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quota {
    pub nominal: Amount,
    pub borrowing_limit: Option<Amount>,
    pub lending_limit: Option<Amount>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    /// Work that cannot start holds up all work behind it.
    Strict,
    /// Work that cannot start is passed.
    #[default]
    BestEffort,
}

/// When the search through a group's flavors ends, and which flavor wins if it does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fungibility {
    pub stop_at_borrowing: bool,
    pub stop_at_preempting: bool,
    pub rather_preempt_than_borrow: bool,
}

impl Default for Fungibility {
    fn default() -> Self {
        Self { stop_at_borrowing: true, stop_at_preempting: false, rather_preempt_than_borrow: false }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Preemption {
    pub within_queue: Victims,
    pub reclaim: Victims,
    /// Lets a borrower evict borrowers of lower priority, up to and including this priority.
    pub while_borrowing: Option<Priority>,
}

impl Preemption {
    pub fn is_enabled(&self) -> bool {
        self.within_queue != Victims::None || self.reclaim != Victims::None
    }
}

/// Whom a workload may evict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Victims {
    #[default]
    None,
    LowerPriority,
    LowerOrNewerEqualPriority,
    Any,
}

impl Victims {
    pub(super) fn exposes(self, victim: Rank, preemptor: Rank) -> bool {
        let is_lower = victim.priority() < preemptor.priority();
        match self {
            Self::None => false,
            Self::LowerPriority => is_lower,
            Self::LowerOrNewerEqualPriority => {
                is_lower || (victim.priority() == preemptor.priority() && victim.since > preemptor.since)
            }
            Self::Any => true,
        }
    }
}

/// Why a ClusterQueue admits nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Inactive {
    #[error("does not exist")]
    Missing,
    #[error("is stopped by its stopPolicy")]
    Stopped,
    #[error("is being deleted")]
    Terminating,
    #[error("names the ResourceFlavor {0}, which does not exist")]
    FlavorNotFound(FlavorName),
    #[error("names the ResourceFlavor {0}, whose Topology {1} does not exist")]
    TopologyNotFound(FlavorName, String),
    #[error("names the AdmissionCheck {0}, which does not exist")]
    CheckNotFound(String),
    #[error("names the AdmissionCheck {0}, which is not active")]
    CheckInactive(String),
    #[error("is under the cohort {0}, which is its own ancestor")]
    CohortCycle(CohortName),
    #[error("is misconfigured: {0}")]
    Misconfigured(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct DisruptionBudget {
    pub selector: Selector,
    /// How many more of its pods may go, as its status has it.
    pub allowed: u32,
    /// How many must stay.
    pub desired: u32,
}
