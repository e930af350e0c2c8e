//! Preemption: `candidates` says who may be evicted, and `victims` picks no more of them than needed.
//!
//! Both read the settled book, so work that is already leaving is never chosen twice.

mod candidates;
mod victims;

pub use candidates::Grounds;
pub use victims::Victim;
pub(super) use victims::choose;

use super::books::Charge;
use super::policy::Preemption;
use super::quota::Slot;
use super::seating::Gang;
use super::workload::{Rank, Start};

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
}
