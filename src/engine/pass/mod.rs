//! One pass: goes over the claims, and then admits in order everything that the changes since the last one let in.

mod claims;
mod precheck;
mod round;
mod tournament;

use std::collections::BTreeSet;
use std::time::Duration;

use super::books::Booked;
use super::decision::Decision;
use super::gang::Gang;
use super::quota::PoolId;
use super::state::State;
use super::units::Time;

/// How long the numbers in a reason may lag behind admissions.
const REASON_LAG: Duration = Duration::from_secs(1);

pub fn decide(state: &mut State, now: Time) -> Vec<Decision> {
    state.now = now;
    state.books.accounts.settle(now, &state.config.rules);
    state.wakes.ring(now);
    state.mark_overdue();
    if std::mem::take(&mut state.wakes.nodes) || state.config.is_edited {
        review_nodes(state);
    }
    let is_refresh = state.wakes.refresh_at.take_if(|at| *at <= now).is_some();
    let is_thorough = (is_refresh && !state.wakes.unread) || state.config.is_edited;
    if is_refresh {
        state.wakes.trees.append(&mut state.wakes.outdated);
    }
    // An eviction can free more than its preemptor needs, which calls for a further round.
    while state.config.is_edited || !state.wakes.trees.is_empty() || !state.waiting.arrivals.is_empty() {
        state.apply_config();
        let (only_arrivals, queues) = wake_queues(state);
        round::play(state, queues, is_thorough);
        // An arrival that counts on draining room may leave others short of quota, and so free to evict.
        let passing = state.waiting.claims.values().filter(|claim| !claim.is_firm());
        let roots = passing.map(|claim| state.books.ledger.tree.root(claim.charge.queue));
        state.wakes.trees.extend(roots.filter(|root| only_arrivals.contains(root)));
    }
    if !state.wakes.outdated.is_empty() {
        state.wakes.refresh_at.get_or_insert(now + REASON_LAG);
    }
    state.books.accounts.settle(now, &state.config.rules);
    std::mem::take(&mut state.decisions)
}

/// Released gangs that lack nodes, or whose nodes have been filled, cordoned or deleted, choose before all that waits.
fn review_nodes(state: &mut State) {
    for id in Vec::from_iter(state.books.arriving().map(|work| work.rank.id)) {
        let is_placed = |work: &Booked| {
            let gang = Gang::of(&state.config, &state.waiting, work);
            gang.is_none_or(|gang| gang.still_fits(&state.books.ledger.nodes, &work.charge.on_nodes))
        };
        if !state.books.get(id).is_none_or(is_placed)
            && let Some(mut work) = state.books.remove(id)
        {
            state.place(&mut work);
            state.books.insert(work);
        }
    }
    state.books.ledger.nodes.forget_missing();
}

/// Returns the roots under which only arrivals are looked at, and the queues for a round.
fn wake_queues(state: &mut State) -> (BTreeSet<PoolId>, BTreeSet<PoolId>) {
    let tree = &state.books.ledger.tree;
    let mut roots: BTreeSet<PoolId> = std::mem::take(&mut state.wakes.trees).iter().map(|id| tree.root(*id)).collect();
    // An arrival competes with passing claims and with earmarks, and both last for one round only.
    let mut contested: BTreeSet<PoolId> = state.waiting.arrivals.iter().map(|id| tree.root(*id)).collect();
    let passing = state.waiting.claims.values().filter(|claim| !claim.is_firm());
    let rivals = passing.map(|claim| claim.charge.queue).chain(state.wakes.earmarking.iter().copied());
    roots.extend(rivals.map(|id| tree.root(id)).filter(|root| contested.contains(root)));

    let mut queues: BTreeSet<PoolId> = roots.iter().flat_map(|root| tree.queues_near(*root)).collect();
    claims::review(state, &roots);
    for id in &queues {
        state.waiting.queues.entry(*id).and_modify(|queue| queue.lines.wake());
        state.wakes.earmarking.remove(id);
    }
    queues.append(&mut state.waiting.arrivals);
    contested.retain(|root| !roots.contains(root));
    (contested, queues)
}
