//! Preemption: `candidates` says who may be evicted, and `victims` picks no more of them than needed.
//!
//! `fair` takes the place of both under fair sharing, and `least_loss` improves on their choice.
//! All read the settled book, so work that is already leaving is never chosen twice.

mod candidates;
mod fair;
mod least_loss;
mod victims;

pub use candidates::Grounds;
pub use victims::Victim;
pub(super) use victims::choose;

use std::collections::BTreeSet;

use super::books::Charge;
use super::policy::{Preemption, Rules};
use super::queue::Queue;
use super::quota::{NodeId, Slot};
use super::seating::Gang;
use super::units::{IdMap, Time, WorkloadId};
use super::workload::{Comeback, Rank, Start};

/// What bears on a preemption beside the books.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub rules: &'a Rules,
    pub queues: &'a IdMap<NodeId, Queue>,
    /// The queues whose work has a minimum runtime.
    pub protective: &'a BTreeSet<NodeId>,
    pub comeback: Comeback,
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
}
