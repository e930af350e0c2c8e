//! One pass: goes over the claims, and then admits in order everything that the changes since the last one let in.

mod claims;
mod crowding;
mod earmarks;
mod latecomers;
mod precheck;
mod put_off;
mod reasons;
mod released;
mod round;
mod scavenging;
mod standstill;
mod stops;
mod tournament;

use std::collections::BTreeSet;
use std::time::Duration;

pub use self::stops::outstays;

use self::latecomers::Latecomers;
use super::core::Core;
use super::decision::Decision;
use super::quota::PoolId;
use super::units::Time;

/// How long the numbers in a reason may lag behind admissions.
const REASON_LAG: Duration = Duration::from_secs(1);

/// With `steps`, it puts off what it can of the searches beyond those, and of the reasons that an edit outdates.
pub fn decide(core: &mut Core, now: Time, steps: Option<u64>) -> Vec<Decision> {
    core.now = now;
    core.wakes.put_off.limit = steps.map(|steps| core.books.ledger.nodes.effort.so_far().saturating_add(steps));
    core.wakes.put_off.urgent.clear();
    core.books.accounts.settle(now, &core.config.rules);
    core.wakes.ring(now);
    core.mark_overdue();
    core.follow_the_clock();

    let is_refresh = core.wakes.refresh_at.take_if(|at| *at <= now).is_some();
    let is_edited = core.config.is_edited;
    let have_nodes_changed = std::mem::take(&mut core.wakes.nodes) || core.config.is_edited;
    if have_nodes_changed || core.next_retry().is_some_and(|at| at <= now) {
        released::review(core, have_nodes_changed);
    }
    if is_refresh {
        core.wakes.trees.append(&mut core.wakes.outdated);
    }
    play_rounds(core, is_edited, is_refresh);
    put_off::catch_up(core);
    play_rounds(core, false, false);
    reasons::sweep(core);
    if !core.wakes.outdated.is_empty() {
        core.wakes.refresh_at.get_or_insert(now + REASON_LAG);
    }
    core.books.accounts.settle(now, &core.config.rules);
    core.books.meters.settle(now);
    stops::review(core);
    std::mem::take(&mut core.decisions)
}

/// An eviction can free more than its preemptor needs, which calls for a further round.
fn play_rounds(core: &mut Core, is_edited: bool, is_refresh: bool) {
    let mut scavenging = BTreeSet::new();
    while core.config.is_edited || !core.wakes.trees.is_empty() || !core.waiting.arrivals.is_empty() {
        core.apply_config();
        let (only_arrivals, queues, latecomers) = wake_queues(core, !is_edited && (!is_refresh || core.config.unread));
        scavenging.extend(queues.iter().filter(|id| scavenging::is_near(core, **id)));
        round::play(core, queues, latecomers, is_edited, is_refresh);
        // An arrival that counts on draining room may leave others short of quota, and so free to evict.
        let passing = core.waiting.claims.values().filter(|claim| !claim.is_firm());
        let roots = passing.map(|claim| core.books.ledger.tree.root(claim.charge.queue));
        core.wakes.trees.extend(roots.filter(|root| only_arrivals.contains(root)));
    }
    scavenging::admit(core, &scavenging);
}

/// Returns the roots under which only arrivals are looked at, the queues for a round, and those that may join it.
fn wake_queues(core: &mut Core, may_sit_out: bool) -> (BTreeSet<PoolId>, BTreeSet<PoolId>, Vec<Latecomers>) {
    let tree = &core.books.ledger.tree;
    let mut roots: BTreeSet<PoolId> = std::mem::take(&mut core.wakes.trees).iter().map(|id| tree.root(*id)).collect();
    // An arrival competes with passing claims and with earmarks, and both last for one round only.
    let mut contested: BTreeSet<PoolId> = core.waiting.arrivals.iter().map(|id| tree.root(*id)).collect();
    let passing = core.waiting.claims.values().filter(|claim| !claim.is_firm());
    let rivals = passing.map(|claim| claim.charge.queue).chain(core.wakes.earmarking.iter().copied());
    roots.extend(rivals.map(|id| tree.root(id)).filter(|root| contested.contains(root)));

    claims::review(core, &roots);
    let (mut queues, mut latecomers) = (Vec::new(), Vec::new());
    for root in &roots {
        let mut own = core.books.ledger.tree.queues_near(*root);
        let may_sit_out = may_sit_out && !scavenging::is_near(core, *root);
        latecomers.extend(may_sit_out.then(|| Latecomers::among(core, *root, &mut own)).flatten());
        queues.append(&mut own);
    }
    queues.retain(|id| {
        core.wakes.earmarking.remove(id);
        core.waiting.queues.get_mut(id).is_some_and(|queue| {
            queue.lines.wake();
            !queue.lines.is_empty() || queue.blocker.is_some() || queue.reserved.is_some()
        })
    });
    let mut queues = BTreeSet::from_iter(queues);
    queues.append(&mut core.waiting.arrivals);
    contested.retain(|root| !roots.contains(root));
    (contested, queues, latecomers)
}
