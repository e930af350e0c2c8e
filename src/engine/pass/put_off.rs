//! Keeps the searches of gangs that found no nodes from delaying decisions that do not depend on them.
//!
//! Every pod's end may give such a gang its room, and mostly does not. Once a call has spent its steps, a round takes
//! the gang to be blocked as before, and later calls make the search. No gang loses its turn by that: before anything
//! is decided that bears on it, the round is given up, and played again with all searches of its tree.

use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use super::crowding;
use crate::engine::books::Charge;
use crate::engine::core::Core;
use crate::engine::planning::{self, Plan};
use crate::engine::quota::PoolId;
use crate::engine::reason::{Reason, Wait};
use crate::engine::waiting::LineId;

/// The time between the calls that catch up.
const PAUSE: Duration = Duration::from_millis(5);
const MOST_GIVING_WAY: u8 = 8;

/// The last reason of a line, if its search is put off.
pub fn instead_of_a_search(core: &mut Core, home: PoolId, id: LineId) -> Option<Wait> {
    let (put_off, ledger) = (&mut core.wakes.put_off, &core.books.ledger);
    put_off.limit.filter(|limit| ledger.nodes.effort.so_far() >= *limit)?;
    let (queue, is_urgent) = (&core.waiting.queues[&home], put_off.urgent.contains(&ledger.tree.root(home)));
    // A reserved start has to be worked out afresh for the work behind it.
    let reserves = queue.spec.tuning.backfill && queue.reserved.is_none();
    let line = Some(queue.lines.get(id)).filter(|line| !is_urgent && !reserves && !line.has_prospects)?;
    let wait = line.wait.clone().filter(|wait| matches!(wait.reason, Reason::Nodes { .. }))?;
    put_off.lines.insert((home, id));
    put_off.due_at.get_or_insert(core.now + PAUSE);
    Some(wait)
}

/// Whether this room must not be taken until some searches are made. If so, their trees are woken for that.
pub fn precede(core: &mut Core, charge: &Charge) -> bool {
    let ledger = &core.books.ledger;
    let is_limited = ledger.limits(&charge.namespace).is_some();
    let rivals = core.wakes.put_off.lines.iter().filter(|(home, line)| {
        core.waiting.queues[home].lines.find(*line).is_some_and(|line| {
            !charge.on_nodes.is_empty()
                || ledger.tree.root(*home) == ledger.tree.root(charge.queue)
                || (is_limited && line.shape.namespace == charge.namespace)
        })
    });
    let queues = Vec::from_iter(rivals.map(|(home, _)| *home));
    queues.iter().for_each(|queue| hasten(core, *queue));
    !queues.is_empty()
}

/// Has the next round make all searches in the tree of this queue.
fn hasten(core: &mut Core, queue: PoolId) {
    let (put_off, tree) = (&mut core.wakes.put_off, &core.books.ledger.tree);
    let root = tree.root(queue);
    if put_off.urgent.insert(root) {
        put_off.lines.retain(|(home, _)| tree.root(*home) != root);
    }
    core.wakes.trees.insert(root);
}

/// If that is due, makes one search, and more while the call has steps left. Lines take turns.
pub fn catch_up(core: &mut Core) {
    if core.wakes.put_off.due_at.take_if(|at| *at <= core.now).is_none() {
        return;
    }
    // The caller sends nothing until its turn is over.
    if !core.decisions.is_empty() && core.wakes.put_off.gave_way < MOST_GIVING_WAY {
        core.wakes.put_off.gave_way += 1;
        core.wakes.put_off.due_at = Some(core.now + PAUSE);
        return;
    }
    core.wakes.put_off.gave_way = 0;
    while let Some((home, line)) = next_line(core) {
        search(core, home, line);
        if core.wakes.put_off.limit.is_some_and(|limit| core.books.ledger.nodes.effort.so_far() >= limit) {
            break;
        }
    }
    core.wakes.put_off.due_at = core.wakes.put_off.lines.first().map(|_| core.now + PAUSE);
}

fn next_line(core: &mut Core) -> Option<(PoolId, LineId)> {
    let put_off = &mut core.wakes.put_off;
    let later = put_off.last.and_then(|last| put_off.lines.range((Excluded(last), Unbounded)).next());
    let next = *later.or(put_off.lines.first())?;
    put_off.last = put_off.lines.take(&next);
    put_off.last
}

fn search(core: &mut Core, home: PoolId, line: LineId) {
    let Some(&rank) = core.waiting.queues[&home].lines.find(line).and_then(|line| line.members.first()) else { return };
    match core.try_for(rank.id, planning::plan) {
        Plan::Blocked(wait, None) if matches!(wait.reason, Reason::Nodes { .. }) => {
            crowding::watch(core, (home, line), rank.id, &wait);
            core.waiting.queues.entry(home).and_modify(|queue| queue.lines.block(rank, line, wait));
        }
        // Any other outcome has to take its turn.
        _ => hasten(core, home),
    }
}
