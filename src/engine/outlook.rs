//! What is kept of a queue from one round to the next under fair sharing, for as long as its work stays the same.

use super::quota::{PoolId, Share, Slot};
use super::units::{Amount, Tally};
use super::workload::Rank;

/// Whether it borrows what the workload asks for, its share with the workload, and the workload.
pub type Seed = (bool, Share, Rank);

/// For a queue whose lines all lack the same slot, and have nobody to evict at home.
#[derive(Debug)]
pub struct Outlook {
    /// That of the queue's standing.
    pub version: u64,
    pub slot: Slot,
    /// What its borrowing limits leave it.
    pub caps: Tally<Slot>,
    /// The heads that need less of the slot than all before them. With any amount free, one of these is the first to fit.
    pub steps: Vec<Step>,
}

#[derive(Debug)]
pub struct Step {
    pub need: Amount,
    /// The queue's share with that much more, unless its own quota covers it.
    pub share: Option<Share>,
    pub usage: Tally<Slot>,
    pub seed: Seed,
}

/// By queue.
#[derive(Debug, Default)]
pub struct Outlooks(Vec<Option<Outlook>>);

impl Outlooks {
    pub fn get(&self, queue: PoolId) -> Option<&Outlook> {
        self.0.get(queue.index())?.as_ref()
    }

    pub fn set(&mut self, queue: PoolId, outlook: Option<Outlook>) {
        if self.0.len() <= queue.index() {
            self.0.resize_with(queue.index() + 1, || None);
        }
        self.0[queue.index()] = outlook;
    }

    /// For a change in its lines or their reasons.
    pub fn forget(&mut self, queue: PoolId) {
        self.0.get_mut(queue.index()).map(Option::take);
    }
}
