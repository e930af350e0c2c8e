//! The two books, and the two directions of an entry in them.

use std::collections::BTreeSet;

use super::Tally;

/// The engine keeps two books of the same limits, and a workload starts only if it fits both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Book {
    /// What is taken at this instant: running and draining work, and free room that is kept for a claim.
    Now,
    /// What will be taken once draining work is gone: running work, overdue work and whole claims.
    Settled,
}

impl Book {
    pub const BOTH: [Self; 2] = [Self::Now, Self::Settled];
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Add,
    Remove,
}

impl Sign {
    pub fn opposite(self) -> Self {
        if self == Self::Add { Self::Remove } else { Self::Add }
    }

    pub fn of<T: std::ops::Neg<Output = T>>(self, amount: T) -> T {
        if self == Self::Add { amount } else { -amount }
    }

    pub fn list<T: Ord>(self, set: &mut BTreeSet<T>, item: T) {
        _ = if self == Self::Add { set.insert(item) } else { set.remove(&item) };
    }

    pub fn apply<K: Ord + Clone>(self, total: &mut Tally<K>, change: &Tally<K>) {
        if self == Self::Add { total.add(change) } else { total.subtract(change) }
    }
}
