//! Tells, without a search of the nodes, that a line which found no room on them still finds none.
//!
//! Every pod that ends wakes all work that waits for nodes. Only the nodes that have lost pods since its last plan can
//! have more room, so a look at those will do, as long as its quota is as it was and it has nobody to evict.

use crate::engine::books::Books;
use crate::engine::config::Config;
use crate::engine::core::Core;
use crate::engine::planning::{could_move_for, movable};
use crate::engine::policy::Victims;
use crate::engine::quota::{self, PoolId, Slot};
use crate::engine::reason::{Reason, Wait};
use crate::engine::units::{Amount, Book, Resources, WorkloadId};
use crate::engine::waiting::{Crowding, LineId, Queue};
use crate::engine::workload::{PodSet, Rank};

/// With fewer nodes a plan is cheap, and keeps the figures in its reason up to date.
const MANY_NODES: usize = 128;

/// For a head that has just been planned for, notes what could give it nodes.
pub fn watch(core: &mut Core, (home, line): (PoolId, LineId), id: WorkloadId, wait: &Wait) {
    if matches!(wait.reason, Reason::Nodes { .. }) {
        let ready = movable(&core.config, &core.waiting, &core.books).map(|(at, _)| at);
        ready.filter(|at| *at > core.now).min().inspect(|at| core.wakes.set_alarm(home, *at));
    }
    let crowding = note(core, id, wait);
    if let Some(line) = core.waiting.queues.get_mut(&home).map(|queue| queue.lines.get_mut(line)) {
        (line.crowding, line.has_prospects) = (crowding, false);
    }
}

pub fn note(core: &mut Core, id: WorkloadId, wait: &Wait) -> Option<Crowding> {
    let Reason::Nodes { pod_set, count, at_most, .. } = &wait.reason else { return None };
    quota::rank(&mut core.books.ledger.tree);
    let (waiter, Core { config, books, .. }) = (&core.waiting.waiters[&id], &*core);
    let (queue, sets) = (&core.waiting.queues[&waiter.queue], &waiter.shape.pod_sets);
    let mut quota = Vec::new();
    for (group, flavors) in queue.spec.groups.iter().zip(&queue.slots) {
        for (resource, slot) in flavors.iter().flat_map(|slots| group.resources.iter().zip(slots)) {
            let need: Amount = sets.iter().filter_map(|set| set.need(resource, set.min_count)).sum();
            quota.push((*slot, need, free(books, waiter.queue, *slot, need)?));
        }
    }
    // In another flavor it may lack less, and one pod's room may complete a slice.
    let has_choice = queue.spec.groups.iter().any(|group| group.flavors.len() > 1);
    let is_plain = |set: &PodSet| set.name == *pod_set && set.topology.iter().all(|it| it.request.slices.is_empty());
    let set = sets.iter().position(is_plain).filter(|_| !has_choice && at_most < count);
    let missing = if set.is_some() { count - at_most } else { 1 };
    let crowding = Crowding { seen: books.ledger.nodes.freed.mark(), set, missing, quota };
    let pays = config.unread || books.ledger.nodes.count() >= MANY_NODES;
    (pays && goes_by_free_nodes(config, books, (waiter.queue, queue), waiter.rank, sets, &crowding)).then_some(crowding)
}

/// Whether a head's note still holds. One that does not is dropped.
pub fn lasts(config: &Config, books: &Books, (home, queue): (PoolId, &mut Queue), rank: Rank, line: LineId) -> bool {
    let Some(mut crowding) = queue.lines.get_mut(line).crowding.take() else { return false };
    let (nodes, all) = (&books.ledger.nodes, &queue.lines.get(line).shape.pod_sets);
    let Some(freed) = nodes.freed.since(crowding.seen) else { return false };
    let sets = crowding.set.map_or(&all[..], |set| &all[set..=set]);
    let pods = || sets.iter().flat_map(|set| set.occupant.iter().chain(set.topology.as_ref().map(|it| &it.occupant)));
    let room = |node| pods().map(|pod| nodes.get(node).room(&[Book::Now], pod, &Resources::default())).max();
    crowding.missing = freed.filter_map(room).fold(crowding.missing, u32::saturating_sub);
    crowding.seen = nodes.freed.mark();
    let lasts = crowding.missing > 0
        && crowding.quota.iter().all(|(slot, need, had)| free(books, home, *slot, *need) == Some(*had))
        && goes_by_free_nodes(config, books, (home, queue), rank, all, &crowding);
    let line = queue.lines.get_mut(line);
    line.has_prospects = crowding.missing == 0 && crowding.set.is_some();
    line.crowding = lasts.then_some(crowding);
    lasts
}

/// How much of a need is free. `None` if draining work or a claim makes a difference to that.
fn free(books: &Books, home: PoolId, slot: Slot, need: Amount) -> Option<Amount> {
    let [now, settled] = Book::BOTH.map(|book| books.ledger.tree.available(book, home, slot).min(need));
    (now == settled).then_some(now)
}

/// Whether no eviction or move is open to it.
fn goes_by_free_nodes(
    config: &Config,
    books: &Books,
    (home, queue): (PoolId, &Queue),
    rank: Rank,
    sets: &[PodSet],
    it: &Crowding,
) -> bool {
    let (tree, policy) = (&books.ledger.tree, queue.spec.preemption);
    let has_victims = || {
        let has_rivals = |(side, cohort)| tree.standings.borrowers(cohort).any(|(_, other)| other != side);
        books.exposed(home, policy.within_queue, rank).next().is_some()
            || (policy.reclaim != Victims::None && tree.path(home).zip(tree.ancestors(home)).any(has_rivals))
    };
    let has_quota = it.quota.iter().all(|(_, need, had)| need == had);
    let pods = it.set.iter().map(|set| (sets[*set].node_requests(), sets[*set].min_count));
    ((has_quota && !queue.evicts_beyond_quota()) || !has_victims()) && !could_move_for(config, books, pods)
}
