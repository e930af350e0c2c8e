//! The children of each cohort that borrow, in the order of their shares, so that nobody has to visit them all.
//!
//! A charge only notes whose share it outdates, and `rank` works those out again.

use std::collections::BTreeSet;

use super::units::{PoolId, Share, Slot};
use crate::engine::units::{Amount, Sign, Tally};

#[derive(Debug, Default)]
struct Standing {
    is_outdated: bool,
    /// Counts the changes in its usage, those of trials too.
    version: u64,
    /// Its place among its parent's borrowers, and whether it is even: its share falls with any eviction.
    share: Option<(Share, bool)>,
    borrowers: BTreeSet<(Share, PoolId)>,
    /// Those of them that are not even, which are mostly few.
    uneven: BTreeSet<(Share, PoolId)>,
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
        let standing = self.of(id);
        standing.version += 1;
        if !std::mem::replace(&mut standing.is_outdated, true) {
            self.outdated.push(id);
        }
    }

    pub(super) fn reset(&mut self, all: impl Iterator<Item = PoolId>) {
        for id in all {
            let Standing { share, borrowers, uneven, .. } = self.of(id);
            (*share, *borrowers, *uneven) = Default::default();
            self.outdate(id);
        }
    }

    pub(super) fn take_outdated(&mut self) -> Option<PoolId> {
        self.outdated.pop().inspect(|id| self.of(*id).is_outdated = false)
    }

    /// One that borrows nothing has no share here.
    pub(super) fn set_share(&mut self, id: PoolId, parent: PoolId, after: Option<(Share, bool)>) {
        let before = std::mem::replace(&mut self.of(id).share, after);
        if before != after {
            let Standing { borrowers, uneven, .. } = self.of(parent);
            for (sign, place) in [(Sign::Remove, before), (Sign::Add, after)] {
                place.inspect(|(share, _)| sign.list(borrowers, (*share, id)));
                place.filter(|(_, is_even)| !is_even).inspect(|(share, _)| sign.list(uneven, (*share, id)));
            }
        }
    }

    pub(super) fn share(&self, id: PoolId) -> Option<(Share, bool)> {
        self.all[id.index()].share
    }

    pub fn version(&self, id: PoolId) -> u64 {
        self.all.get(id.index()).map_or(0, |standing| standing.version)
    }

    pub(super) fn uneven(&self, cohort: PoolId) -> impl Iterator<Item = (Share, PoolId)> {
        self.all[cohort.index()].uneven.iter().rev().copied()
    }

    /// The children of a cohort that borrow anything, the highest share first.
    pub fn borrowers(&self, cohort: PoolId) -> impl Iterator<Item = (Share, PoolId)> {
        debug_assert!(self.outdated.is_empty(), "the tree is ranked first");
        self.all[cohort.index()].borrowers.iter().rev().copied()
    }

    /// Notes that work with this usage has begun or ceased to run.
    pub fn count_running(&mut self, sign: Sign, queue: PoolId, usage: &Tally<Slot>) {
        let used = || usage.iter().map(|(slot, amount)| (*slot, amount > Amount::ZERO));
        self.outdate(queue);
        let mixes = &mut self.of(queue).mixes;
        match mixes.iter_mut().find(|(mix, _)| mix.iter().copied().eq(used())) {
            Some((_, count)) => *count += sign.of(1),
            None => mixes.push((used().collect(), 1)),
        }
        mixes.retain(|(_, count)| *count > 0);
    }

    /// Whether all its running work, or all that states one slot, has some of each of the others.
    pub(super) fn uses_together(
        &self,
        id: PoolId,
        slot: Option<Slot>,
        others: impl Iterator<Item = Slot> + Clone,
    ) -> bool {
        let mixes = self.all[id.index()].mixes.iter();
        let mut mixes = mixes.filter(|(mix, _)| slot.is_none_or(|slot| mix.iter().any(|(stated, _)| *stated == slot)));
        mixes.all(|(mix, _)| others.clone().all(|slot| mix.contains(&(slot, true))))
    }
}
