//! Preemption: `candidates` says who may be evicted, and `victims` picks no more of them than needed.
//!
//! `fair` takes the place of both under fair sharing. `disruption` and `least_loss` improve on their choice, and
//! `precedence` keeps evictions from going round in a ring.
//! All read the settled book, so work that is already leaving is never chosen twice.

mod candidates;
mod disruption;
mod fair;
mod least_loss;
mod precedence;
mod victims;

pub use candidates::Grounds;
pub use disruption::DisruptionBudget;
pub(super) use precedence::Place;
pub use victims::Victim;
pub(super) use victims::choose;

use std::collections::{BTreeMap, BTreeSet};

use super::books::Charge;
use super::claims::Claim;
use super::policy::{Preemption, Rules};
use super::queue::Queue;
use super::quota::{NodeId, Slot};
use super::seating::Gang;
use super::units::{IdMap, Time, WorkloadId};
use super::workload::{Rank, Start};

/// What bears on a preemption beside the books.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub rules: &'a Rules,
    pub queues: &'a IdMap<NodeId, Queue>,
    /// The queues whose work has a minimum runtime.
    pub protective: &'a BTreeSet<NodeId>,
    pub claims: &'a BTreeMap<WorkloadId, Claim>,
    /// Whether the preemptor itself has been preempted.
    pub was_preempted: bool,
    /// Whom the preemptor itself was last preempted for.
    pub evicted_for: Option<WorkloadId>,
    pub now: Time,
    /// When the eviction would be.
    pub at: Time,
}

/// A workload that looks for victims.
pub(super) struct Preemptor<'a> {
    pub rank: Rank,
    pub policy: Preemption,
    pub start: Start,
    /// All that it needs.
    pub charge: &'a Charge,
    /// The slots in which that is not to be had without evicting.
    pub short: &'a [Slot],
    /// Its pods, if they must also find room on nodes.
    pub gang: Option<&'a Gang<'a>>,
    pub setting: Setting<'a>,
    /// Whether to look for the victims that lose least, and not just for some.
    pub least_loss: bool,
    /// Off while asking only whether there are victims.
    pub seeks_best: bool,
    /// Without it, no share has a say, and the victims must leave its queue within its nominal quota.
    pub may_borrow: bool,
}
