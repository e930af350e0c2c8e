//! Quota that is kept for a blocked head until the round ends, and the work that may pass it.

use crate::engine::books::Charge;
use crate::engine::core::Core;
use crate::engine::planning::{self, Plan};
use crate::engine::quota::PoolId;
use crate::engine::trial::Trial;
use crate::engine::units::{Book, Sign, Time, WorkloadId};

/// An earmark may put a cohort in debt, which to a plan takes away even the quota that a member does not lend.
pub fn plan_on_unlent_quota(earmarks: &[Charge], core: &mut Core, queue: PoolId, id: WorkloadId) -> Option<Plan> {
    let tree = &core.books.ledger.tree;
    let near = earmarks.iter().filter(|it| tree.root(it.queue) == tree.root(queue));
    let mut slots = near.flat_map(|it| it.usage.iter().map(|(slot, _)| *slot));
    slots.find(|slot| tree.path(queue).any(|pool| tree.quota(pool, *slot).lending_limit.is_some()))?;
    post(earmarks, core, Sign::Remove);
    let plan = core.try_for(id, |it, books| planning::plan_apart_from(it, books, earmarks));
    post(earmarks, core, Sign::Add);
    plan
}

/// Other room that is free, or else its queue's own quota, which no earmark may keep from it.
pub fn plan_past(earmarks: &[Charge], core: &mut Core, queue: PoolId, id: WorkloadId) -> Option<Plan> {
    let free = core.try_for(id, |it, books| planning::plan(&it.without_evicting(), books));
    if matches!(free, Plan::Admit(_)) {
        return Some(free);
    }
    post(earmarks, core, Sign::Remove);
    let owned = core.try_for(id, planning::plan_as_owner);
    post(earmarks, core, Sign::Add);
    if owned.is_none() {
        let root = core.books.ledger.tree.root(queue);
        next_end_of_protection(core, root).inspect(|at| core.wakes.set_alarm(queue, *at));
    }
    owned
}

pub fn post(earmarks: &[Charge], core: &mut Core, sign: Sign) {
    earmarks.iter().for_each(|earmark| core.books.ledger.post(Book::Now, sign, earmark));
}

pub fn fits_beside(earmarks: &[Charge], core: &mut Core, charge: &Charge) -> bool {
    let mut books = Trial::new(&mut core.books);
    earmarks.iter().for_each(|earmark| books.charge(Sign::Add, earmark));
    books.ledger.fits_queue(Book::Settled, charge)
}

/// For a preemptor in any queue of this tree.
pub fn next_end_of_protection(Core { config, books, waiting, now, .. }: &Core, root: PoolId) -> Option<Time> {
    let ends = config.protective.iter().filter(|queue| books.ledger.tree.root(**queue) == root).flat_map(|queue| {
        let least = waiting.queues[queue].spec.tuning.min_runtime;
        let starts = books.running(*queue).filter_map(|work| work.run.started);
        starts.flat_map(move |start| [start + least, start + least.min(config.rules.max_borrowed_protection)])
    });
    ends.filter(|at| at > now).min()
}
