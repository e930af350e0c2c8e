//! What a waiting workload could do if some running work were gone, whatever the policies say.

use super::raise::{MOST_RIVALS, fit, settled};
use crate::engine::attempt::Attempt;
use crate::engine::planning::{self, Plan};
use crate::engine::reason::Reason;
use crate::engine::trial::Trial;
use crate::engine::units::{Book, Sign, WorkloadId};
use crate::engine::workload::Stage;

/// Whether the nodes would lack room for it even after all queued work has ended.
pub fn outgrows_nodes(attempt: &Attempt, books: &mut Trial) -> bool {
    let staying = books.all().filter(|work| !matches!(work.stage, Stage::Draining { .. }));
    for id in Vec::from_iter(staying.map(|work| work.rank.id)) {
        books.work(Sign::Remove, id);
    }
    match planning::plan(&settled(*attempt), books) {
        Plan::Blocked(wait, _) => match wait.reason {
            Reason::Nodes { misfit, .. } => !misfit.gave_up,
            reason => matches!(reason, Reason::MinResources { .. }),
        },
        _ => false,
    }
}

/// Whether it starts in the place of any one of `old`, and there is quota for its like in the place of all. No other
/// waiting work but its `peers` may fit in such a place, since that could take it first.
pub fn can_replace(attempt: &Attempt, books: &mut Trial, old: &[WorkloadId], peers: &[WorkloadId]) -> bool {
    let (own, tree) = (&settled(*attempt), &books.ledger.tree);
    let queues = own.view.waiting.queues.iter().filter(|(id, _)| tree.root(**id) == tree.root(own.home));
    let rivals = queues.flat_map(|(_, queue)| queue.lines.members()).map(|rank| rank.id);
    let rivals = Vec::from_iter(rivals.filter(|id| *id != own.rank.id && !peers.contains(id)).take(MOST_RIVALS + 1));
    let is_held_up = own.queue.blocker.is_some_and(|blocker| blocker < own.rank && !peers.contains(&blocker.id));
    let old = Vec::from_iter(old.iter().filter(|id| books.get(**id).is_some_and(|it| it.stage == Stage::Running)));
    let Some((first, rest)) = old.split_first().filter(|_| !is_held_up && rivals.len() <= MOST_RIVALS) else {
        return false;
    };
    books.work(Sign::Remove, **first);
    let Plan::Admit(room) = planning::plan(own, books) else { return false };
    // Room is kept for the head of another StrictFIFO queue, whether or not it fits.
    let goes_first = |rival: Attempt| {
        let is_head = rival.home != own.home && rival.queue.blocker == Some(rival.rank);
        is_head || fit(&rival, books).is_some()
    };
    if rivals.into_iter().map(|id| settled(own.view.attempt(id))).any(goes_first) {
        return false;
    }
    rest.iter().all(|id| {
        books.quota(Sign::Add, own.home, &room.charge.usage);
        books.work(Sign::Remove, **id);
        books.ledger.has_free(Book::Settled, own.home, &room.charge.usage)
    })
}
