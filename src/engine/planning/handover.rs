//! Under fair sharing, a claim passes to new work whose side has the lower share.
//!
//! Shares count claims, but only running work can be evicted. Without this, the queue whose burst came first would keep
//! all that it had claimed, and a later one would have to take its part from a queue that has too little already.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::plan::{Room, barred, settled_room};
use crate::engine::attempt::Attempt;
use crate::engine::books::Books;
use crate::engine::policy::Victims;
use crate::engine::quota;
use crate::engine::trial::Trial;
use crate::engine::units::{Sign, WorkloadId};
use crate::engine::waiting::Queue;
use crate::engine::workload::Rank;

/// The claimant whose claim this workload may have, and the room that it would take for it.
pub fn take_over(attempt: &Attempt, books: &mut Trial) -> Option<(WorkloadId, Room)> {
    let (waiting, home, tree) = (attempt.view.waiting, attempt.home, &books.ledger.tree);
    // Each workload does so once at most, or claims could pass from hand to hand for ever.
    if !attempt.is_fair()
        || attempt.shape.was_preempted
        || waiting.waiters[&attempt.rank.id].has_taken_over
        || attempt.policy().reclaim == Victims::None
        || attempt.ready_at() > attempt.view.now
        || books.stopping().next().is_none()
        || barred(attempt, books).is_some()
    {
        return None;
    }
    let claiming = waiting.claims.values().filter(|claim| claim.is_firm()).map(|claim| claim.charge.queue);
    let others = BTreeSet::from_iter(claiming.filter(|other| *other != home && tree.root(*other) == tree.root(home)));
    let lasts = others.into_iter().filter_map(|other| {
        let last = waiting.queues[&other].claimants.iter().rfind(|claimant| is_exposed(attempt, books, **claimant))?;
        let [own, theirs] = quota::shares_between(tree, home, other);
        (own < theirs).then(|| (theirs, quota::share(tree, other), *last, other))
    });
    let mut lasts: Vec<_> = lasts.collect();
    lasts.sort_unstable_by_key(|last| Reverse(*last));
    // The room must use all of the claim, so that no eviction is wasted, and must leave the loser no lower share.
    lasts.into_iter().find_map(|(before, _, claimant, other)| {
        let (claimed, mut books) = (&waiting.claims[&claimant.id].charge, books.scope());
        books.charge(Sign::Remove, claimed);
        let room = settled_room(attempt, &mut books)?;
        let [own, after] = quota::shares_between(&books.with(home, &room.charge.usage).ledger.tree, home, other);
        (room.charge.usage.covers(&claimed.usage) && own <= after && own < before).then_some((claimant.id, room))
    })
}

/// Whether the policy of a waiter's queue covers a claimant, or else those that it has evicted.
fn is_exposed(attempt: &Attempt, books: &Books, claimant: Rank) -> bool {
    let exposes = |rank: Rank| attempt.policy().reclaim.exposes(rank, attempt.rank);
    let victims = || books.draining_for(claimant.id);
    // Victims that were chosen for their nodes would be of no use to other work.
    let queue = attempt.view.waiting.queue_of(claimant.id);
    attempt.view.waiting.firm_claim(claimant.id).is_some()
        && !queue.is_some_and(Queue::evicts_beyond_quota)
        && (exposes(claimant) || (victims().next().is_some() && victims().all(|victim| exposes(victim.rank))))
}
