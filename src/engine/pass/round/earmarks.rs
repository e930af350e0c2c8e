//! Quota that is kept for a blocked head until the round ends, and the work that may pass it.

use super::{Round, next_end_of_protection};
use crate::engine::books::Charge;
use crate::engine::core::Core;
use crate::engine::planning::{self, Plan};
use crate::engine::quota::PoolId;
use crate::engine::trial::Trial;
use crate::engine::units::{Book, Sign, WorkloadId};

impl Round {
    /// An earmark may put a cohort in debt, which to a plan takes away even the quota that a member does not lend.
    pub(super) fn plan_on_unlent_quota(&self, core: &mut Core, queue: PoolId, id: WorkloadId) -> Option<Plan> {
        let tree = &core.books.ledger.tree;
        let near = self.earmarks.iter().filter(|it| tree.root(it.queue) == tree.root(queue));
        let mut slots = near.flat_map(|it| it.usage.iter().map(|(slot, _)| *slot));
        slots.find(|slot| tree.path(queue).any(|pool| tree.quota(pool, *slot).lending_limit.is_some()))?;
        self.post_earmarks(core, Sign::Remove);
        let plan = core.try_for(id, |it, books| planning::plan_apart_from(it, books, &self.earmarks));
        self.post_earmarks(core, Sign::Add);
        plan
    }

    /// Other room that is free, or else its queue's own quota, which no earmark may keep from it.
    pub(super) fn plan_past_earmarks(&self, core: &mut Core, queue: PoolId, id: WorkloadId) -> Option<Plan> {
        let free = core.try_for(id, |it, books| planning::plan(&it.without_evicting(), books));
        if matches!(free, Plan::Admit(_)) {
            return Some(free);
        }
        self.post_earmarks(core, Sign::Remove);
        let owned = core.try_for(id, planning::plan_as_owner);
        self.post_earmarks(core, Sign::Add);
        if owned.is_none() {
            let root = core.books.ledger.tree.root(queue);
            next_end_of_protection(core, root).inspect(|at| core.wakes.set_alarm(queue, *at));
        }
        owned
    }

    pub(super) fn post_earmarks(&self, core: &mut Core, sign: Sign) {
        self.earmarks.iter().for_each(|earmark| core.books.ledger.post(Book::Now, sign, earmark));
    }

    pub(super) fn fits_beside_earmarks(&self, core: &mut Core, charge: &Charge) -> bool {
        let mut books = Trial::new(&mut core.books);
        self.earmarks.iter().for_each(|earmark| books.charge(Sign::Add, earmark));
        books.ledger.fits_queue(Book::Settled, charge)
    }
}
