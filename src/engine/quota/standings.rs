//! The children of each cohort that borrow, in the order of their shares, so that nobody has to visit them all.
//!
//! A charge only notes whose share it outdates, and `rank` works those out again.

use std::collections::BTreeSet;

use super::units::{PoolId, Share, Slot};
use crate::engine::units::{Amount, Sign, Tally};

#[derive(Debug, Default)]
struct Standing {
    is_outdated: bool,
    /// Its place among its parent's borrowers.
    share: Option<Share>,
    borrowers: BTreeSet<(Share, PoolId)>,
    /// For a queue, each set of slots that running work states, with whether that is above zero, and how much work does.
    mixes: Vec<(Vec<(Slot, bool)>, i64)>,
}

#[derive(Debug, Default)]
pub struct Standings {
    /// By member.
    all: Vec<Standing>,
    outdated: Vec<PoolId>,
}

impl Standings {
    fn of(&mut self, id: PoolId) -> &mut Standing {
        if self.all.len() <= id.index() {
            self.all.resize_with(id.index() + 1, Standing::default);
        }
        &mut self.all[id.index()]
    }

    pub(super) fn outdate(&mut self, id: PoolId) {
        if !std::mem::replace(&mut self.of(id).is_outdated, true) {
            self.outdated.push(id);
        }
    }

    pub(super) fn reset(&mut self, all: impl Iterator<Item = PoolId>) {
        for id in all {
            (self.of(id).share, self.of(id).borrowers) = Default::default();
            self.outdate(id);
        }
    }

    pub(super) fn take_outdated(&mut self) -> Option<PoolId> {
        self.outdated.pop().inspect(|id| self.of(*id).is_outdated = false)
    }

    /// One that borrows nothing has no share here.
    pub(super) fn set_share(&mut self, id: PoolId, parent: PoolId, after: Option<Share>) {
        let before = std::mem::replace(&mut self.of(id).share, after);
        if before != after {
            let borrowers = &mut self.of(parent).borrowers;
            before.inspect(|share| _ = borrowers.remove(&(*share, id)));
            borrowers.extend(after.map(|share| (share, id)));
        }
    }

    /// The children of a cohort that borrow anything, the highest share first.
    pub fn borrowers(&self, cohort: PoolId) -> impl Iterator<Item = (Share, PoolId)> {
        debug_assert!(self.outdated.is_empty(), "the tree is ranked first");
        self.all[cohort.index()].borrowers.iter().rev().copied()
    }

    /// Notes that work with this usage has begun or ceased to run.
    pub fn count_running(&mut self, sign: Sign, queue: PoolId, usage: &Tally<Slot>) {
        let used = || usage.iter().map(|(slot, amount)| (*slot, amount > Amount::ZERO));
        let mixes = &mut self.of(queue).mixes;
        match mixes.iter_mut().find(|(mix, _)| mix.iter().copied().eq(used())) {
            Some((_, count)) => *count += sign.of(1),
            None => mixes.push((used().collect(), 1)),
        }
        mixes.retain(|(_, count)| *count > 0);
    }

    /// Whether it has a share above zero, and all its running work that states one slot has some of each of the others.
    pub(super) fn uses_together(&self, id: PoolId, slot: Slot, others: impl Iterator<Item = Slot> + Clone) -> bool {
        let Standing { share, mixes, .. } = &self.all[id.index()];
        let mut mixes = mixes.iter().filter(|(mix, _)| mix.iter().any(|(stated, _)| *stated == slot));
        share.is_some_and(|share| share.value() > 0.0)
            && mixes.all(|(mix, _)| others.clone().all(|slot| mix.contains(&(slot, true))))
    }
}
