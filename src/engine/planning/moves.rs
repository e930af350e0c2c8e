//! Clears nodes by moving work whose queue allows that. It keeps its quota, and the plan has a place for it elsewhere.

use std::cmp::Reverse;
use std::time::Duration;

use crate::engine::attempt::Attempt;
use crate::engine::books::{Booked, Books, Move};
use crate::engine::config::Config;
use crate::engine::gang::{self, Gang};
use crate::engine::placement::{Obstruction, PodsOnNode};
use crate::engine::preemption::Budgets;
use crate::engine::trial::Trial;
use crate::engine::units::{Book, Resources, Sign, Time, WorkloadId};
use crate::engine::waiting::Waiting;

/// A move throws away what was not saved, so no work is moved more often.
const GAP: Duration = Duration::from_secs(3600);

/// Work is not moved in the turn of its admission.
const SOONEST: Duration = Duration::from_secs(1);

/// Its new domains are stored in an annotation.
const MOST_PODS: u32 = 512;

type Moves = Vec<(WorkloadId, Move)>;

/// The running work that can be moved, and from when.
pub fn movable<'a>(
    config: &'a Config,
    waiting: &'a Waiting,
    books: &'a Books,
) -> impl Iterator<Item = (Time, &'a Booked)> {
    config.movable.iter().flat_map(|queue| books.running(*queue)).filter_map(|work| {
        let (spec, (_, assignment)) = (&waiting.queues[&work.charge.queue].spec, work.unbound.as_ref()?);
        let pods: Option<u32> = assignment.0.iter().map(|grant| Some(grant.domains.as_ref()?.count())).sum();
        let is_provisioned = assignment.0.iter().any(|grant| grant.has_any(&spec.provisioned));
        let at = work.run.started? + spec.tuning.min_runtime.max(SOONEST);
        (work.run.survives_eviction && pods? <= MOST_PODS && !is_provisioned)
            .then(|| (work.run.moved_at.map_or(at, |moved| at.max(moved + GAP)), work))
    })
}

/// Whether moves could make room for these pods, each given by its requests and its count. They free nothing in sum.
pub fn could_move_for<'a>(config: &Config, books: &Books, pods: impl Iterator<Item = (&'a Resources, u32)>) -> bool {
    config.movable.iter().any(|queue| books.running(*queue).next().is_some()) && {
        let mut all = Resources::default();
        pods.for_each(|(each, count)| all.add(&each.times(count)));
        all.iter().all(|(name, need)| need <= books.ledger.nodes.all_free(name))
    }
}

/// The nodes for the gang, and who moves where.
pub fn plan(attempt: &Attempt, books: &mut Trial, gang: &Gang) -> Option<(Vec<PodsOnNode>, Moves)> {
    let view = attempt.view;
    could_move_for(view.config, books, gang.sets.iter().map(|set| (&set.occupant.requests, set.count))).then_some(())?;
    let ready = movable(view.config, view.waiting, books).filter(|(at, _)| *at <= view.now);
    let mut all = Vec::from_iter(ready.map(|(_, work)| work).filter(|_| attempt.ready_at() <= attempt.at));
    // Nobody has a right to a move, so a disruption budget forbids one.
    let budgets = Budgets::over(books, all.iter().map(|work| work.rank.id));
    all.retain(|work| budgets.excess([work.rank.id]) == 0);
    all.sort_by_key(|work| work.victim_order());
    let ids = Vec::from_iter(all.iter().map(|work| work.rank.id));
    let obstruction =
        |(kind, work): (usize, &&Booked)| Obstruction { pods: work.on_nodes().cloned().collect(), cost: None, kind };
    let all = Some(Vec::from_iter(all.iter().enumerate().map(obstruction))).filter(|all| !all.is_empty())?;
    let (mut clearing, mut best) = (gang.clearing(&books.ledger.nodes, &all), None);
    clearing.propose(all.len(), &mut |chosen, on_nodes| {
        (budgets.excess(chosen.iter().map(|at| ids[*at])) == 0).then_some(())?;
        let mut books = books.scope();
        chosen.iter().for_each(|at| books.pods(Sign::Remove, &all[*at].pods));
        books.pods(Sign::Add, on_nodes);
        let mut order = chosen.to_vec();
        order.sort_by_cached_key(|at| Reverse(all[*at].pods.iter().map(|pods| &pods.occupant.requests).max()));
        let mut seats = Vec::new();
        let moves = order.into_iter().map(|at| Some((ids[at], elsewhere(view.config, &books, ids[at], &mut seats)?)));
        best = Some((on_nodes.to_vec(), moves.collect::<Option<Vec<_>>>()?));
        Some(chosen.to_vec())
    });
    gang.gave_up.set(gang.gave_up.get() || (best.is_none() && clearing.gave_up));
    best
}

/// Takes room for all pods that some work still needs, beside the seats of those that move with it.
fn elsewhere(config: &Config, books: &Books, id: WorkloadId, seats: &mut Vec<PodsOnNode>) -> Option<Move> {
    let (shape, mut to) = books.get(id)?.unbound.clone()?;
    for (set, grant) in shape.pod_sets.iter().zip(&mut to.0) {
        grant.count = grant.domains.take()?.count().min(set.count);
    }
    let mut gang = Gang::new(config, &[], &shape, &to);
    gang.beside.clone_from(seats);
    let on_nodes = gang.place(&books.ledger.nodes, &Book::BOTH, &[]).ok()?;
    gang::name_nodes(config, &books.ledger.nodes, &shape, &on_nodes, &mut to);
    seats.extend_from_slice(&on_nodes);
    Some(Move { to, on_nodes })
}
