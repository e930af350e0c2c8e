//! Who uses the quota that a waiting workload lacks, and what keeps each of them from being preempted for it.

use std::collections::BTreeSet;

use super::shortfall::Shortfall;
use crate::engine::attempt::Attempt;
use crate::engine::books::{Booked, Books};
use crate::engine::placement::Obstruction;
use crate::engine::planning;
use crate::engine::policy::Victims;
use crate::engine::preemption::Precedence;
use crate::engine::quota::{PoolId, Slot};
use crate::engine::reason::Reason;
use crate::engine::resource_quota::Meter;
use crate::engine::trial::Trial;
use crate::engine::units::{Amount, Book, Resources, Time, WorkloadId};
use crate::engine::workload::Stage;

pub struct Obstructor {
    pub id: WorkloadId,
    /// Of what is lacking.
    pub uses: Resources,
    pub why_spared: WhySpared,
}

/// From the most nearly preemptible to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum WhySpared {
    #[strum(to_string = "it is stopping already")]
    Stopping,
    #[strum(to_string = "it should have stopped and has not")]
    Overdue,
    #[strum(to_string = "its minRuntimeSeconds protects it until {0}")]
    Protected(Time),
    #[strum(to_string = "it may be preempted, but not yet")]
    NotYet,
    #[strum(to_string = "preempting it would not let this start")]
    NotEnough,
    #[strum(to_string = "fair shares spare it, or preempting it would not let this start")]
    Shares,
    #[strum(to_string = "both were preempted before, and it has the better right to its quota")]
    Precedes,
    #[strum(to_string = "withinClusterQueue is Never")]
    NeverWithinQueue,
    #[strum(to_string = "it borrows, but reclaimWithinCohort is Never")]
    NeverReclaims,
    #[strum(
        to_string = "work larger than its queue's nominalQuota may not preempt, even there, without borrowWithinCohort"
    )]
    AboveNominal,
    #[strum(to_string = "its priority is not lower")]
    Priority,
    #[strum(to_string = "it has the same priority, and is not newer")]
    Older,
    #[strum(to_string = "both borrow, and borrowWithinCohort does not cover it")]
    BothBorrow,
    #[strum(to_string = "it is within its own quota")]
    WithinQuota,
    #[strum(to_string = "it borrows, but only within its own cohort")]
    WithinCohort,
    #[strum(to_string = "a full ResourceQuota evicts nobody")]
    ResourceQuota,
    #[strum(to_string = "without a topology, full nodes evict nobody")]
    Nodes,
    #[strum(to_string = "its queue is in no cohort with this one")]
    Unrelated,
}

pub fn obstructors(attempt: &Attempt, books: &mut Trial, reason: &Reason, shortfalls: &[Shortfall]) -> Vec<Obstructor> {
    if let (Reason::ResourceQuota { quota, meter, .. }, []) = (reason, shortfalls) {
        return users_of(attempt, books, quota, meter);
    }
    if let (Reason::Nodes { .. }, []) = (reason, shortfalls) {
        return on_nodes(attempt, books, reason);
    }
    let (tree, home) = (&books.ledger.tree, attempt.home);
    let lacks = shortfalls.iter().filter_map(|row| row.lack.as_ref().ok()).filter(|lack| lack.need <= lack.most);
    // Only work under the limit that binds can make room.
    let mut scopes: Vec<(Slot, PoolId, Amount)> =
        lacks.map(|lack| (lack.slot, lack.caps.last().map_or(tree.root(home), |cap| cap.id), lack.need)).collect();
    // A claimant waits for stopping work alone.
    let claim = attempt.view.waiting.claims.get(&attempt.rank.id).map(|claim| &claim.charge.usage);
    let awaited = claim.into_iter().flat_map(|usage| usage.iter());
    let awaited = awaited.filter(|(slot, need)| *need > tree.available(Book::Now, home, **slot));
    scopes.extend(awaited.map(|(slot, need)| (*slot, tree.root(home), need)));
    let is_claimant = claim.is_some();

    let faces_running = !is_claimant && !scopes.is_empty();
    // The work that comes before it in the flavors that it would try.
    let ahead = (faces_running && attempt.shape.was_preempted).then(|| {
        let usage = planning::scan(attempt, books, &attempt.shape.min_counts(), &[]).usage;
        BTreeSet::from_iter(Precedence::of(attempt, books, &usage).ahead)
    });
    let (ahead, tree) = (ahead.unwrap_or_default(), &books.ledger.tree);
    let running = books.running_near(home).filter(|_| faces_running);
    let mut found = Vec::new();
    for work in running.chain(books.stopping()) {
        let queue = work.charge.queue;
        let is_under = |top: PoolId| tree.path(queue).any(|id| id == top);
        let contested =
            scopes.iter().filter(|(slot, top, _)| is_under(*top) && work.charge.usage.get(slot) > Amount::ZERO);
        let contested: Vec<(Slot, Amount)> = contested.map(|(slot, _, need)| (*slot, *need)).collect();
        if !contested.is_empty() {
            let uses = tree.by_resource(contested.iter().map(|(slot, _)| (*slot, work.charge.usage.get(slot))));
            let why_spared = why_spared(attempt, books, work, &contested, reason, &ahead);
            let obstructor = Obstructor { id: work.rank.id, uses, why_spared };
            found.push(((queue != home, why_spared, work.victim_order()), obstructor));
        }
    }
    found.sort_by_key(|(order, _)| *order);
    found.into_iter().map(|(_, obstructor)| obstructor).collect()
}

/// The least work whose going would leave it room on the nodes, whatever the policies say.
fn on_nodes(attempt: &Attempt, books: &mut Trial, reason: &Reason) -> Vec<Obstructor> {
    let scan = planning::scan(&attempt.without_evicting(), books, &attempt.shape.min_counts(), &[]);
    let (gang, nodes, tree) = (attempt.gang(&scan.assignment), &books.ledger.nodes, &books.ledger.tree);
    let mut running = Vec::from_iter(books.all().filter(|work| !matches!(work.stage, Stage::Draining { .. })));
    running.sort_by_key(|work| work.victim_order());
    let (mut chosen, mut needed) = (Vec::new(), gang.place(nodes, &[Book::Settled], &[]).unwrap_or_default());
    if needed.is_empty() && !gang.sets.is_empty() {
        let all =
            running.iter().map(|work| Obstruction { pods: work.on_nodes().cloned().collect(), cost: None, kind: 0 });
        gang.clearing(nodes, &Vec::from_iter(all)).propose(running.len(), &mut |gone, on_nodes| {
            (chosen, needed) = (gone.to_vec(), on_nodes.to_vec());
            Some(gone.to_vec())
        });
    }
    let is_there = |work: &&Booked| work.on_nodes().any(|own| needed.iter().any(|pods| pods.node == own.node));
    let draining = books.stopping().filter(|work| work.stage != Stage::Overdue).filter(is_there);
    let need = attempt.shape.least_need();
    let found = chosen.into_iter().map(|at| running[at]).chain(draining).map(|work| {
        let mut uses = Resources::default();
        work.on_nodes().for_each(|pods| uses.add(&pods.occupant.requests.times(pods.count)));
        let contested = Vec::from_iter(scan.usage.iter().map(|(slot, need)| (*slot, need)));
        let why_spared = match why_spared(attempt, books, work, &contested, reason, &BTreeSet::new()) {
            stopping @ (WhySpared::Stopping | WhySpared::Overdue) => stopping,
            _ if !gang.has_topology() && !attempt.queue.spec.tuning.any_limit => WhySpared::Nodes,
            _ if tree.root(work.charge.queue) != tree.root(attempt.home) => WhySpared::Unrelated,
            why => why,
        };
        Obstructor { id: work.rank.id, uses: uses.filter(|name| need.stated(name).is_some()), why_spared }
    });
    found.collect()
}

/// Pods that no Workload stands for count against a ResourceQuota too, and are not listed.
fn users_of(attempt: &Attempt, books: &Books, quota: &str, meter: &Meter) -> Vec<Obstructor> {
    let namespace = &attempt.shape.namespace;
    let limits = books.ledger.limits(namespace);
    let Some(quota) = limits.and_then(|it| it.quotas.iter().find(|it| it.name == quota)) else { return Vec::new() };
    let resource = match meter {
        Meter::Requests(resource) | Meter::Limits(resource) => resource.clone(),
        Meter::Pods | Meter::PodObjects => "pods".into(),
        Meter::VolumeClaims(key) => (&**key).into(),
    };
    let running = attempt.view.waiting.queues.keys().flat_map(|queue| books.running(*queue));
    let mut all = Vec::from_iter(running.chain(books.stopping()).filter(|it| it.charge.namespace == *namespace));
    all.sort_by_key(|work| work.victim_order());
    let found = all.into_iter().filter_map(|work| {
        let amount = quota.read(meter, &work.pods) + quota.read(meter, &work.charge.footprint);
        let why_spared = match work.stage {
            Stage::Running if attempt.queue.spec.tuning.any_limit => WhySpared::NotEnough,
            Stage::Running => WhySpared::ResourceQuota,
            Stage::Draining { .. } => WhySpared::Stopping,
            Stage::Overdue => WhySpared::Overdue,
        };
        let uses = Resources::from_iter([(resource.clone(), amount)]);
        (amount > Amount::ZERO).then_some(Obstructor { id: work.rank.id, uses, why_spared })
    });
    found.collect()
}

/// The first rule of `preemption::candidates` that spares it.
fn why_spared(
    attempt: &Attempt,
    books: &Books,
    work: &Booked,
    contested: &[(Slot, Amount)],
    reason: &Reason,
    ahead: &BTreeSet<WorkloadId>,
) -> WhySpared {
    let (tree, policy, queue) = (&books.ledger.tree, attempt.policy(), work.charge.queue);
    let (at_home, is_fair) = (queue == attempt.home, attempt.is_fair());
    let (own, other) = (attempt.rank.priority(), work.rank.priority());
    let is_shared = |id: PoolId| tree.ancestors(attempt.home).any(|above| above == id);
    let mut branch = tree.path(queue).take_while(|id| !is_shared(*id));
    let borrows = |id: PoolId| contested.iter().any(|(slot, _)| tree.unused(id, *slot) < Amount::ZERO);
    let is_lender = contested.iter().all(|(slot, need)| tree.reach(attempt.home, *slot, *need).may_reclaim);
    let is_above = contested.iter().any(|(slot, need)| {
        *need > tree.quota(attempt.home, *slot).nominal && !tree.reach(attempt.home, *slot, *need).may_reclaim
    });
    let contends = is_fair && policy.reclaim != Victims::None;
    let outranks = other < own && policy.while_borrowing.is_some_and(|most| other <= most);
    let safe_until = attempt.safe_until(work).filter(|until| *until > attempt.view.now);
    match (work.stage, if at_home { policy.within_queue } else { policy.reclaim }) {
        (Stage::Draining { .. }, _) => WhySpared::Stopping,
        (Stage::Overdue, _) => WhySpared::Overdue,
        _ if !at_home && !borrows(queue) => WhySpared::WithinQuota,
        _ if !at_home && !branch.all(borrows) => WhySpared::WithinCohort,
        (_, Victims::None) if at_home => WhySpared::NeverWithinQueue,
        (_, Victims::None) => WhySpared::NeverReclaims,
        _ if is_above && !contends && policy.while_borrowing.is_none() => WhySpared::AboveNominal,
        (_, Victims::LowerPriority) if other >= own => WhySpared::Priority,
        (_, Victims::LowerOrNewerEqualPriority) if other > own => WhySpared::Priority,
        (_, Victims::LowerOrNewerEqualPriority) if other == own && work.rank.since <= attempt.rank.since => {
            WhySpared::Older
        }
        _ if !at_home && !is_fair && !is_lender && !outranks => WhySpared::BothBorrow,
        _ if work.run.was_preempted && ahead.contains(&work.rank.id) => WhySpared::Precedes,
        _ => match (safe_until, reason) {
            (Some(until), _) => WhySpared::Protected(until),
            (None, Reason::Deferred { .. }) => WhySpared::NotYet,
            _ if is_fair && !at_home => WhySpared::Shares,
            _ => WhySpared::NotEnough,
        },
    }
}
