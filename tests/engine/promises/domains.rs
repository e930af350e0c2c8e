//! Judges what is decided about work in a topology: its domains, new ones for its lost pods, and its moves.

use std::collections::BTreeSet;
use std::time::Duration;

use muster::engine::workload::{Assignment, Stage};
use muster::engine::{Decision, Grounds};

use crate::support::*;

/// A pod set shares the domain that it must, and one that gets new domains keeps every pod that is on a node.
pub fn are_kept(world: &World, decision: &Decision) -> bool {
    let (Decision::Admit { id, assignment, .. }
    | Decision::Preempt { id, claim: assignment, .. }
    | Decision::Move { id, to: assignment }
    | Decision::Reassign { id, assignment, .. }) = decision
    else {
        return false;
    };
    let Work { job, holding, .. } = &world.work[id];
    for (at, (set, grant)) in job.shape.pod_sets.iter().zip(&assignment.0).enumerate() {
        let flavors = grant.flavors.iter().filter_map(|(_, name)| world.flavors.get(name.as_str()));
        let is_placed = flavors.clone().any(|flavor| flavor.topology.is_some());
        assert!(grant.domains.is_some() || !is_placed, "{} has no domains", job.name);
        let mut all = by_rank(&Assignment(vec![grant.clone()]));
        if let Some(request) = set.topology.as_ref().map(|it| &it.request).filter(|it| it.is_required) {
            let shared = all.iter().map(|name| if request.level.as_deref() == Some(RACK) { &name[..1] } else { name });
            assert_eq!(BTreeSet::from_iter(shared).len(), 1, "{} is in {all:?}", job.name);
        }
        let before = holding.as_ref().map_or(grant.count, |holding| holding.assignment.0[at].count);
        assert!(grant.domains.is_none() || all.len() == before as usize, "{} is in {all:?}", job.name);
        let seats = holding.iter().filter(|_| matches!(decision, Decision::Reassign { .. })).flat_map(|it| &it.seats);
        for seat in seats.filter(|seat| seat.pod_set == at) {
            let place = all.iter().position(|domain| *domain == seat.domain.join("/"));
            all.swap_remove(place.unwrap_or_else(|| panic!("a pod of {} loses {:?}", job.name, seat.domain)));
        }
    }
    true
}

/// Only movable work moves, once an hour, and to seats that are free beside the gang.
pub fn moves_are_allowed(world: &World, decision: &Decision) {
    if let Decision::Move { id, .. } = decision {
        let Work { job, holding: Some(holding), .. } = &world.work[id] else { panic!("waiting work moves") };
        let tuning = world.queues[job.queue.as_ref().unwrap()].tuning;
        assert!(tuning.movable && holding.stage == Stage::Running, "{} moves", job.name);
        assert!(world.now.since(holding.reserved_at) >= tuning.min_runtime, "{} moves too soon", job.name);
        assert!(holding.run.moved_at.is_none_or(|at| world.now.since(at) >= Duration::from_secs(3600)));
    }
    let Decision::Preempt { id, claim, victims } = decision else { return };
    let movers = victims.iter().filter(|it| it.grounds == Grounds::Moved).map(|it| &world.work[&it.id]);
    let mut all = Vec::from_iter(movers.map(|work| (work, work.holding.as_ref().unwrap().moves_to.as_ref().unwrap())));
    if !all.is_empty() {
        all.push((&world.work[id], claim));
        let drains = |work: &Work| work.holding.iter().any(|it| matches!(it.stage, Stage::Draining { .. }));
        let stays = |work: &Work| !drains(work) && victims.iter().all(|victim| victim.id != work.rank.id);
        assert!(world.can_seat(&all, stays), "those that move for {} have no seats", world.work[id].job.name);
    }
}
