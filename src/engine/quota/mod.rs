//! Quota over a tree of cohorts: `tree` keeps its structure, and `borrowing` and `shares` do the arithmetic.

mod borrowing;
mod shares;
mod tree;

pub(super) use shares::{Score, Share};
pub(super) use tree::{NodeId, QuotaTree, Slot};

/// The engine keeps two books of the same limits, and a workload starts only if it fits both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Book {
    /// What is taken at this instant: running and draining work, and free room that is held for a claim.
    Now,
    /// What will be taken once draining work is gone: running work, overdue work and whole claims.
    Settled,
}

impl Book {
    pub const BOTH: [Self; 2] = [Self::Now, Self::Settled];
}
