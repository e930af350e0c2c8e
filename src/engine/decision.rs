//! What the engine decides.

use super::reason::Reason;
use super::units::{BudgetName, NodeName, Time, WorkloadId};
use super::workload::Assignment;

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// `in_waves` names the ResourceQuota that could never take all its pods at once.
    Admit { id: WorkloadId, assignment: Assignment, in_waves: Option<Reason> },
    /// The workload now has a claim, and the victims count as draining.
    Preempt { id: WorkloadId, claim: Assignment, victims: Vec<Victim> },
    /// It has the claim of `from` now, for which the same victims go on draining. `from` is back in line.
    TakeOver { id: WorkloadId, claim: Assignment, from: WorkloadId },
    /// It is a victim of the preemption that follows, keeps its quota, and is to start again in these domains.
    Move { id: WorkloadId, to: Assignment },
    /// It runs, and some of its pods that are not on nodes have new domains. The victims count as draining.
    Reassign { id: WorkloadId, assignment: Assignment, victims: Vec<Victim> },
    /// Its claim can no longer be met, so it is back in line.
    Unclaim { id: WorkloadId },
    /// It has been draining for too long.
    Overdue { id: WorkloadId },
    /// Its eviction is called off before it was stored, and it runs on.
    Spare { id: WorkloadId },
    /// It is a victim in the turn of its admission, which is not to be sent. It is to be stated as waiting again.
    Withdraw { id: WorkloadId },
    /// It is to be evicted for nobody's sake, and to queue again. `Engine::stop` says why, for as long as that holds.
    Stop { id: WorkloadId },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    #[error("Budget {0} is spent, and drains its work")]
    BudgetSpent(BudgetName),
    #[error("Node {node} is due for maintenance at {start}")]
    Maintenance { node: NodeName, start: Time },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Victim {
    pub id: WorkloadId,
    pub grounds: Grounds,
}

impl From<&Victim> for WorkloadId {
    fn from(victim: &Victim) -> Self {
        victim.id
    }
}

/// The reason of a victim's `Preempted` condition, and what its message says of the preemptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, thiserror::Error)]
pub enum Grounds {
    #[error("which goes before it in its ClusterQueue")]
    InClusterQueue,
    #[error("which takes back quota that was lent")]
    InCohortReclamation,
    #[error("whose queue has less than its fair share")]
    InCohortFairSharing,
    #[error("which borrows with a higher priority")]
    InCohortReclaimWhileBorrowing,
    #[error("which needs its nodes")]
    Moved,
    #[error("which goes before work whose Budget is spent")]
    Scavenged,
}

impl Grounds {
    pub fn code(self) -> &'static str {
        self.into()
    }
}
