//! Redoes the figures in the reasons of lines that rounds pass over without a plan.
//!
//! A round does it for all its lines if they are few. Otherwise a sweep does it a slice at a time, so that no decision
//! waits for it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::crowding;
use crate::engine::core::Core;
use crate::engine::planning::{self, Plan};
use crate::engine::quota::PoolId;
use crate::engine::reason::Reason;
use crate::engine::units::WorkloadId;
use crate::engine::waiting::Line;

/// The plans of one slice, and the time between slices.
const SLICE: usize = 200;
const PAUSE: Duration = Duration::from_millis(10);
/// A look at so many nodes takes as long as a plan.
const NODES_PER_PLAN: usize = 16;

fn cost(core: &Core, line: &Line) -> usize {
    1 + if line.shape.needs_nodes() { core.books.ledger.nodes.count() / NODES_PER_PLAN } else { 0 }
}

/// Whether a round may plan for every line of these queues. If not, they are left to the sweep.
pub fn fit_in_a_round(core: &mut Core, queues: &BTreeSet<PoolId>) -> bool {
    // Those of a StrictFIFO queue are told of its head, which every round plans for.
    let lines =
        |id: &PoolId| core.waiting.queues.get(id).filter(|queue| !queue.is_strict()).map(|queue| queue.lines.all());
    let mut all = queues.iter().filter_map(lines).flatten();
    let fit = all.try_fold(SLICE, |left, line| left.checked_sub(cost(core, line))).is_some();
    if !fit {
        let waiting = Vec::from_iter(queues.iter().filter(|id| lines(id).is_some_and(|mut all| all.next().is_some())));
        core.wakes.sweep.queues.extend(waiting);
        core.wakes.sweep.due_at.get_or_insert(core.now + PAUSE);
    }
    fit
}

/// Does a slice, if one is due.
pub fn sweep(core: &mut Core) {
    if core.wakes.sweep.due_at.take_if(|at| *at <= core.now).is_none() {
        return;
    }
    let mut spent = 0;
    while spent < SLICE {
        let Some(id) = next_head(core) else { return };
        spent += reword(core, id).unwrap_or(1);
    }
    core.wakes.sweep.due_at = Some(core.now + PAUSE);
}

/// Queues take turns, however often the first ones are outdated again.
fn next_head(core: &mut Core) -> Option<WorkloadId> {
    let sweep = &mut core.wakes.sweep;
    while sweep.heads.is_empty() {
        let later = sweep.queue.and_then(|last| sweep.queues.range(last..).find(|id| **id != last));
        let id = *later.or(sweep.queues.first())?;
        sweep.queue = sweep.queues.take(&id);
        sweep
            .heads
            .extend(core.waiting.queues[&id].lines.all().filter_map(|line| line.members.first()).map(|it| it.id));
        sweep.heads.sort_unstable_by(|a, b| b.cmp(a));
    }
    sweep.heads.pop()
}

/// Returns the cost, if there was a plan to make.
fn reword(core: &mut Core, id: WorkloadId) -> Option<usize> {
    let waiter = core.waiting.waiters.get(&id)?;
    let (home, rank, line_id) = (waiter.queue, waiter.rank, waiter.line?);
    let line = core.waiting.queues[&home].lines.get(line_id);
    let (was_crowded, cost) = (line.crowding.is_some(), cost(core, line));
    line.wait.as_ref().filter(|wait| was_crowded || wait.reason.is_short_of_quota())?;
    // The last round has found that it has no victims. Any other outcome would have to take its turn in a round.
    let wait = match core.try_for(id, |it, books| planning::plan(&it.without_evicting(), books)) {
        Plan::Blocked(wait, _) if wait.reason.needs_an_edit() => Some(wait),
        Plan::Blocked(wait, _) if was_crowded => Some(wait).filter(|it| matches!(it.reason, Reason::Nodes { .. })),
        Plan::Blocked(wait, _) => Some(wait).filter(|it| it.reason.is_short_of_quota()),
        _ => None,
    };
    let crowding = wait.as_ref().and_then(|wait| crowding::note(core, id, wait));
    core.wakes.listen(&core.books.ledger, &core.waiting.waiters[&id].shape, home);
    core.wakes.outlooks.forget(home);
    let lines = &mut core.waiting.queues.get_mut(&home)?.lines;
    lines.get_mut(line_id).crowding = crowding;
    match wait {
        Some(wait) => lines.block(rank, line_id, wait),
        None => core.wakes.outdated.extend(was_crowded.then_some(home)),
    }
    Some(cost)
}
