//! Weighs one waiting workload against all limits: start it, evict for it, or let it wait.

use std::collections::BTreeSet;
use std::time::Duration;

use super::flavors::{Means, Offsets, Scan, scan};
use super::{moves, scavengers};
use crate::engine::attempt::Attempt;
use crate::engine::books::{Books, Charge, Ledger, Move, NamespaceQuota};
use crate::engine::decision::{Grounds, Victim};
use crate::engine::gang;
use crate::engine::placement::FEW_STEPS;
use crate::engine::policy::{ResourceGroup, Victims};
use crate::engine::preemption::{self, Preemptor};
use crate::engine::reason::{PartialFit, Reason, Wait};
use crate::engine::trial::Trial;
use crate::engine::units::{Amount, Book, FlavorName, Resources, Sign, Time, WorkloadId};
use crate::engine::workload::{Assignment, PodSet, Shape, Start};

/// With many pod sets and flavors the combinations explode, and one workload must not stall the pass.
const MOST_SCANS: usize = 64;
/// For how long after its start the pods of some work are expected to come to nodes any moment.
const LANDING: Duration = Duration::from_secs(10);

/// Room that a workload could take.
pub struct Room {
    pub assignment: Assignment,
    pub charge: Charge,
    /// How far up the tree it borrows.
    pub height: u32,
    /// Those of its victims that only move.
    pub moves: Vec<(WorkloadId, Move)>,
}

impl Room {
    pub fn new(assignment: Assignment, charge: Charge, height: u32) -> Self {
        Self { assignment, charge, height, moves: Vec::new() }
    }

    pub(super) fn with_domains(&self, attempt: &Attempt, books: &Books) -> Assignment {
        let mut assignment = self.assignment.clone();
        gang::name_nodes(
            attempt.view.config,
            &books.ledger.nodes,
            attempt.shape,
            &self.charge.on_nodes,
            &mut assignment,
        );
        assignment
    }
}

pub enum Plan {
    Admit(Room),
    Preempt(Room, Vec<Victim>),
    /// The room comes free without further evictions, once draining work is gone.
    Await(Room, Wait),
    /// With the room, if the queue has a right to it that it cannot enforce.
    Blocked(Wait, Option<Room>),
}

impl Plan {
    pub fn room(&self) -> Option<&Room> {
        match self {
            Self::Admit(room) | Self::Preempt(room, _) | Self::Await(room, _) => Some(room),
            Self::Blocked(_, room) => room.as_ref(),
        }
    }
}

impl From<Reason> for Plan {
    fn from(reason: Reason) -> Self {
        Self::Blocked(reason.into(), None)
    }
}

pub fn plan(attempt: &Attempt, books: &mut Trial) -> Plan {
    if let Some(reason) = barred(attempt, books) {
        return reason.into();
    }
    let mut least = attempt.shape.min_counts();
    let plan = plan_in_time(attempt, books, &least);
    let lacks_room = attempt.may_evict
        && match &plan {
            Plan::Blocked(Wait { reason: reason @ Reason::Quota { .. }, .. }, _) => reason.is_short_of_quota(),
            Plan::Blocked(..) | Plan::Preempt(..) => true,
            Plan::Admit(_) | Plan::Await(..) => false,
        };
    match lacks_room.then(|| plan_past_scavengers(attempt, books, &least)).flatten().unwrap_or(plan) {
        // Pods above the minimum take only room that is free: nobody is evicted for them.
        Plan::Admit(room) => match fill(attempt, books, &mut least, |set| set.count).unwrap_or(room) {
            room if could_take_claimed_nodes(attempt, books, &room) => {
                Plan::Await(room, Reason::NodesClaimed { need: attempt.shape.least_need() }.into())
            }
            room => Plan::Admit(room),
        },
        Plan::Await(room, wait) => Plan::Await(room, count_what_fits(attempt, books, wait, &least)),
        Plan::Blocked(wait, room) => Plan::Blocked(count_what_fits(attempt, books, wait, &least), room),
        preempt @ Plan::Preempt(..) => unless_pods_land(attempt, books, preempt),
    }
}

/// The plan that it would have if no work were scavenging, with those as victims that are in the way of that.
fn plan_past_scavengers(attempt: &Attempt, books: &mut Trial, counts: &[u32]) -> Option<Plan> {
    let all = Some(scavengers::near(attempt, books)).filter(|all| !all.is_empty())?;
    let mut books = books.scope();
    all.iter().for_each(|id| books.work(Sign::Remove, *id));
    let (mut room, mut victims) =
        match plan_in_time(&Attempt { horizon: &[Book::Settled], ..*attempt }, &mut books, counts) {
            Plan::Admit(room) => (room, Vec::new()),
            Plan::Preempt(room, victims) if room.moves.is_empty() => (room, victims),
            _ => return None,
        };
    let mut books = books.without(&victims);
    let needed = scavengers::needed(attempt, &mut books, &all, attempt.gang(&room.assignment), &mut room.charge);
    victims.extend(Some(needed).filter(|needed| !needed.is_empty())?);
    Some(Plan::Preempt(room, victims))
}

/// The least that it can start with, if the settled book has that free.
pub(super) fn settled_room(attempt: &Attempt, books: &mut Trial) -> Option<Room> {
    let usage = attempt.view.waiting.line_of(attempt.rank.id).and_then(|line| line.usage.as_ref());
    usage.is_none_or(|usage| books.ledger.has_free(Book::Settled, attempt.home, usage)).then_some(())?;
    let attempt = Attempt { horizon: &[Book::Settled], ..attempt.without_evicting() };
    if let Plan::Admit(room) = plan_for(&attempt, books, &attempt.shape.min_counts()) { Some(room) } else { None }
}

/// For work that backfill or an earmark keeps from borrowing.
pub fn plan_as_owner(attempt: &Attempt, books: &mut Trial) -> Option<Plan> {
    let is_ready = attempt.ready_at() <= attempt.view.now;
    let plan = is_ready.then(|| plan_within_nominal(attempt, books, &attempt.shape.min_counts()))??;
    let crowds = matches!(&plan, Plan::Admit(room) if could_take_claimed_nodes(attempt, books, room));
    (!crowds).then(|| unless_pods_land(attempt, books, plan))
}

/// A start on quota that these charges could not have, since it is not lent to them.
pub fn plan_apart_from(attempt: &Attempt, books: &mut Trial, others: &[Charge]) -> Option<Plan> {
    let Plan::Admit(room) = plan(&attempt.without_evicting(), books) else { return None };
    let unused = |Books { ledger: Ledger { tree, .. }, .. }: &Books| {
        let slots = others.iter().flat_map(|it| it.usage.iter().map(|(slot, _)| (it.queue, *slot)));
        Vec::from_iter(slots.flat_map(|(queue, slot)| tree.path(queue).map(move |pool| tree.unused(pool, slot))))
    };
    let before = unused(books);
    (unused(&books.with(attempt.home, &room.charge.usage)) == before).then_some(Plan::Admit(room))
}

/// What rules the workload out whatever else runs.
pub fn barred(Attempt { view, queue, shape, .. }: &Attempt, books: &Books) -> Option<Reason> {
    if let Some(name) = &queue.name {
        if let Some(why) = &queue.inactive {
            return Some(Reason::QueueInactive { queue: name.clone(), why: why.clone() });
        }
        let both = queue.spec.namespaces.as_ref().zip(view.config.namespaces.get(&shape.namespace));
        if !both.is_some_and(|(selector, labels)| selector.matches(labels)) {
            return Some(Reason::NamespaceNotSelected { queue: name.clone(), namespace: shape.namespace.clone() });
        }
    }
    refused(shape, books.ledger.limits(&shape.namespace)?)
}

/// Why these ResourceQuotas would not let it start even in an empty namespace.
pub fn refused(shape: &Shape, limits: &NamespaceQuota) -> Option<Reason> {
    let refused = || shape.pod_sets.iter().filter(|set| set.min_count > 0).find_map(|set| limits.refuses(&set.usage));
    match shape.start {
        Start::Elsewhere => None,
        Start::Waves => refused(),
        Start::Gang => limits.could_never_fit(&shape.footprint(shape.min_counts())).or_else(refused),
    }
}

/// A preemption may have to wait for the preemptor's own `waitSeconds`, or for its victims' `minRuntimeSeconds`.
/// Then the plan is blocked with the first instant at which it can be made.
fn plan_in_time(attempt: &Attempt, books: &mut Trial, counts: &[u32]) -> Plan {
    let (now, ready_at) = (attempt.view.now, attempt.ready_at());
    let is_timed = ready_at > now || !attempt.view.config.protective.is_empty();
    if !is_timed || !attempt.may_evict || !attempt.policy().is_enabled() {
        return plan_for(attempt, books, counts);
    }
    let plan = plan_for(&Attempt { may_evict: ready_at <= now, ..*attempt }, books, counts);
    if !matches!(plan, Plan::Blocked(..)) {
        return plan;
    }
    let (instants, mut found) = (instants(attempt, books), None);
    // The last instant is tried first, since mostly no eviction would ever help.
    let (mut low, mut high) = (0, instants.len());
    while low < high {
        let next = if found.is_some() { low.midpoint(high) } else { high - 1 };
        match plan_for(&Attempt { at: instants[next], ..*attempt }, books, counts) {
            Plan::Preempt(room, victims) => (high, found) = (next, Some((instants[next], room, victims))),
            _ => low = next + 1,
        }
    }
    let Some((at, mut room, victims)) = found else { return plan };
    let protected = at > ready_at;
    // What its victims will free need not be kept for it meanwhile.
    for work in victims
        .iter()
        .filter(|victim| protected && victim.grounds != Grounds::Moved)
        .filter_map(|victim| books.get(victim.id))
    {
        room.charge.usage = room.charge.usage.map(|slot, need| (need - work.charge.usage.get(slot)).or_zero());
    }
    let reason = Reason::Deferred { need: attempt.shape.least_need(), victims: victims.len(), at, protected };
    Plan::Blocked(reason.into(), Some(room))
}

/// The times to come at which it may evict more than before, in order.
pub(super) fn instants(attempt: &Attempt, books: &Books) -> Vec<Time> {
    let (view, tree, ready_at) = (attempt.view, &books.ledger.tree, attempt.ready_at());
    let near = view.config.protective.iter().filter(|queue| tree.root(**queue) == tree.root(attempt.home));
    let ends = near.flat_map(|queue| books.running(*queue)).filter_map(|work| attempt.safe_until(work));
    let mut instants = Vec::from_iter(ends.chain([ready_at]).filter(|at| *at > view.now && *at >= ready_at));
    instants.sort_unstable();
    instants.dedup();
    instants
}

/// Free nodes in a later flavor come before victims in an earlier one, unless the queue stops at preempting.
pub fn plan_for(attempt: &Attempt, books: &mut Trial, counts: &[u32]) -> Plan {
    let spec = &attempt.queue.spec;
    if !attempt.may_evict || !attempt.queue.evicts_beyond_quota() {
        return plan_on_nodes(attempt, books, counts);
    }
    let looks_on = !spec.fungibility.stop_at_preempting && spec.groups.iter().any(|group| group.flavors.len() > 1);
    let first = looks_on.then(|| plan_on_nodes(attempt, books, counts)).filter(|it| !matches!(it, Plan::Blocked(..)));
    first.unwrap_or_else(|| plan_on_nodes(&Attempt { beyond_quota: true, ..*attempt }, books, counts))
}

/// A pod set that finds no nodes in its flavor tries the next one, and so do those that may be in its way.
fn plan_on_nodes(attempt: &Attempt, books: &mut Trial, counts: &[u32]) -> Plan {
    let first = plan_on_quota(attempt, books, counts);
    let (mut open, mut tried) = (ways_on(attempt, &first), BTreeSet::new());
    while let Some(without_nodes) = open.pop().filter(|_| tried.len() < MOST_SCANS) {
        let steps = if tried.len() < counts.len() { attempt.steps } else { FEW_STEPS };
        let attempt = Attempt { without_nodes: &without_nodes, steps, ..*attempt };
        match tried.insert(without_nodes.clone()).then(|| plan_on_quota(&attempt, books, counts)) {
            Some(blocked @ Plan::Blocked(..)) => open.extend(ways_on(&attempt, &blocked)),
            Some(plan) => return plan,
            None => {}
        }
    }
    first
}

/// What `without_nodes` could be next, the most hopeful last.
fn ways_on(attempt: &Attempt, plan: &Plan) -> Vec<Vec<(String, FlavorName)>> {
    let Plan::Blocked(Wait { reason: Reason::Nodes { pod_set, count, at_most, misfit, .. }, .. }, _) = plan else {
        return Vec::new();
    };
    let is_crowded_out = at_most >= count && misfit.topology.is_some() && !misfit.gave_up;
    let others = attempt.shape.pod_sets.iter().filter(|set| is_crowded_out && set.name != *pod_set).filter_map(|set| {
        let groups = attempt.queue.spec.groups.iter();
        let mut used = groups.filter(|group| group.resources.iter().any(|name| set.need(name, 1).is_some()));
        Some((set.name.clone(), used.find_map(|group| choices(attempt, group, &set.name))?[0].clone()))
    });
    let with = |pair| Vec::from_iter(BTreeSet::from_iter(attempt.without_nodes.iter().cloned().chain([pair])));
    others.chain(flavor_to_pass_over(attempt, plan)).map(with).collect()
}

/// The flavors of a group that a pod set has not passed over, if there are several.
fn choices<'a>(attempt: &Attempt, group: &'a ResourceGroup, pod_set: &str) -> Option<Vec<&'a FlavorName>> {
    let untried = |name: &&FlavorName| !attempt.without_nodes.iter().any(|(set, it)| set == pod_set && it == *name);
    Some(Vec::from_iter(group.flavors.iter().map(|(name, _)| name).filter(untried))).filter(|left| left.len() > 1)
}

/// Of the flavors of the pod set that found no nodes, one for which its group has another.
fn flavor_to_pass_over(attempt: &Attempt, plan: &Plan) -> Option<(String, FlavorName)> {
    let Plan::Blocked(Wait { reason: Reason::Nodes { pod_set, flavors, .. }, .. }, _) = plan else { return None };
    let mut left = attempt.queue.spec.groups.iter().filter_map(|group| choices(attempt, group, pod_set));
    let flavor = left.find_map(|left| flavors.iter().find(|flavor| left.contains(flavor)));
    Some((pod_set.clone(), flavor?.clone()))
}

/// A search that stopped at a flavor goes on behind it if the workload as a whole comes to nothing.
fn plan_on_quota(attempt: &Attempt, books: &mut Trial, counts: &[u32]) -> Plan {
    let mut judge_from = |offsets: &[usize]| {
        let mut scan = scan(attempt, books, counts, offsets);
        (std::mem::take(&mut scan.resume), judge(attempt, books, scan, counts))
    };
    let (mut resume, first) = judge_from(&[]);
    if !matches!(first, Plan::Blocked(..)) || flavor_to_pass_over(attempt, &first).is_some() {
        return first;
    }
    let mut tried: Vec<Offsets> = Vec::new();
    while resume.iter().any(|at| *at > 0) && !tried.contains(&resume) && tried.len() < MOST_SCANS {
        match judge_from(&resume) {
            (next, Plan::Blocked(..)) => tried.push(std::mem::replace(&mut resume, next)),
            (_, plan) => return plan,
        }
    }
    match &first {
        Plan::Blocked(wait, _) if wait.reason.is_short_of_quota() && attempt.may_evict => {
            let within_nominal = plan_within_nominal(attempt, books, counts);
            within_nominal.or_else(|| borrow_after_all(attempt, books, counts)).unwrap_or(first)
        }
        _ => first,
    }
}

/// The last resort of work that fits its own queue's nominal quota: it evicts until it borrows nothing.
///
/// The usual search grades each resource by itself, and may settle on a flavor in which they cannot all be had. And a
/// queue that has used up its quota of one resource takes back no other, although it would free the first at home.
fn plan_within_nominal(attempt: &Attempt, books: &mut Trial, counts: &[u32]) -> Option<Plan> {
    let spec = &attempt.queue.spec;
    // Several pod sets with a choice of flavors keep the answer that Kueue gives.
    let is_plain = counts.len() == 1 || spec.groups.iter().all(|group| group.flavors.len() == 1);
    if !is_plain || spec.cohort.is_none() || spec.preemption.reclaim != Victims::Any {
        return None;
    }
    let attempt = Attempt { may_borrow: false, ..*attempt };
    let mut scan = scan(&attempt, books, counts, &[]);
    // To borrow nothing, it may have to evict at home for a resource that it could borrow.
    scan.short = scan.usage.iter().filter(|(_, need)| *need > Amount::ZERO).map(|(slot, _)| *slot).collect();
    let plan = matches!(scan.means, Means::EvictOwn | Means::Free).then(|| judge(&attempt, books, scan, counts));
    plan.filter(|plan| !matches!(plan, Plan::Blocked(..)))
}

/// A queue that would rather preempt may have picked a flavor without enough victims over one that is free.
fn borrow_after_all(attempt: &Attempt, books: &mut Trial, counts: &[u32]) -> Option<Plan> {
    let applies = attempt.queue.spec.fungibility.rather_preempt_than_borrow;
    applies.then(|| plan_on_quota(&attempt.without_evicting(), books, counts)).filter(|it| matches!(it, Plan::Admit(_)))
}

fn judge(attempt: &Attempt, books: &mut Trial, scan: Scan, counts: &[u32]) -> Plan {
    let Scan { assignment, usage, means, height, short: contested, reason, .. } = scan;
    let reason = match (means, reason) {
        (Means::None, Some(reason)) => return reason.into(),
        (_, reason) => reason,
    };
    let charge = Charge::of_pods(attempt.home, usage, attempt.shape, counts.iter().copied());
    let (gang, start) = (attempt.gang(&assignment), attempt.shape.start);
    // The other two limits, which are asked only once the queue's is met.
    let place = |ledger: &Ledger, horizon: &[Book]| {
        let shortage = horizon.iter().find_map(|book| ledger.namespace_shortage(*book, &charge, start));
        shortage.map_or_else(|| gang.place(&ledger.nodes, horizon, &[]), Err)
    };
    let room = |on_nodes| Room::new(assignment.clone(), Charge { on_nodes, ..charge.clone() }, height);

    let lacks_quota = reason.is_some() && means != Means::Wait;
    let horizon = if means == Means::Wait { &[Book::Settled] } else { attempt.horizon };
    let reason = match (reason, (!lacks_quota).then(|| place(&books.ledger, horizon))) {
        (None, Some(Ok(on_nodes))) => return Plan::Admit(room(on_nodes)),
        (Some(reason), Some(Ok(on_nodes))) => return Plan::Await(room(on_nodes), reason.into()),
        (_, Some(Err(reason))) if !attempt.beyond_quota || !attempt.may_evict => return reason.into(),
        (_, Some(Err(reason))) | (Some(reason), None) => reason,
        (None, None) => unreachable!("what lacks quota has a reason"),
    };

    let lacks_nodes = attempt.may_evict && gang.place(&books.ledger.nodes, &[Book::Settled], &[]).is_err();
    let lacks_namespace = books.ledger.namespace_shortage(Book::Settled, &charge, start).is_some();
    let any_limit = attempt.queue.spec.tuning.any_limit;
    let goes_beyond = attempt.beyond_quota
        && if any_limit {
            lacks_nodes || lacks_namespace
        } else {
            lacks_nodes && gang.has_topology() && !lacks_namespace
        };
    if !goes_beyond && !lacks_quota {
        return reason.into();
    }
    let short = if goes_beyond { preemption::all_slots(&charge) } else { contested.clone() };
    let preemptor = Preemptor { gang: lacks_nodes.then_some(&gang), ..Preemptor::new(attempt, &charge, &short) };
    if let Some(victims) = attempt.may_evict.then(|| preemption::choose(books, &preemptor)).flatten() {
        let placed = place(&books.without(&victims).ledger, &[Book::Settled]);
        return placed.map_or_else(Plan::from, |on_nodes| Plan::Preempt(room(on_nodes), victims));
    }
    if !lacks_quota {
        let may_move = means == Means::Free && gang.has_topology() && !lacks_namespace;
        let Some((on_nodes, moves)) = may_move.then(|| moves::plan(attempt, books, &gang)).flatten() else {
            return reason.after_search(gang.gave_up.get()).into();
        };
        let victims = moves.iter().map(|(id, _)| Victim { id: *id, grounds: Grounds::Moved }).collect();
        return Plan::Preempt(Room { moves, ..room(on_nodes) }, victims);
    }
    // If only other limits stand in the way of preempting, these victims bring out the one to name.
    let quota_only = Charge::of_quota(attempt.home, charge.usage.clone());
    let for_quota = Preemptor { charge: &quota_only, gang: None, short: &contested, ..preemptor };
    let has_other_limits = goes_beyond || lacks_nodes || books.ledger.limits(&charge.namespace).is_some();
    if let Some(victims) =
        (attempt.may_evict && has_other_limits).then(|| preemption::find(books, &for_quota)).flatten()
    {
        let placed = place(&books.without(&victims).ledger, &[Book::Settled]);
        return placed.map_or_else(Plan::from, |on_nodes| Plan::Preempt(room(on_nodes), victims));
    }
    let entitled = attempt.policy().reclaim != Victims::Any && !lacks_namespace;
    Plan::Blocked(reason.into(), entitled.then(|| room(Vec::new())))
}

/// The room that is free for these counts. If the nodes refuse pod set `index`, the error is the most of it that they might take.
fn free_room(attempt: &Attempt, books: &mut Trial, counts: &[u32], index: usize) -> Result<Room, Option<u32>> {
    let (shape, plan) =
        (attempt.shape, plan_for(&Attempt { steps: FEW_STEPS, ..attempt.without_evicting() }, books, counts));
    let limits = books.ledger.limits(&shape.namespace).filter(|_| shape.start != Start::Elsewhere);
    let mut used = shape.pod_sets.iter().zip(counts).filter(|(_, count)| **count > 0);
    let refused = limits.is_some_and(|limits| used.any(|(set, _)| limits.refuses(&set.usage).is_some()));
    // Another flavor may have had more nodes.
    let had_choice = flavor_to_pass_over(attempt, &plan).is_some();
    match plan {
        Plan::Admit(room) if !refused => Ok(room),
        Plan::Blocked(Wait { reason: Reason::Nodes { pod_set, at_most, .. }, .. }, _) if !had_choice => {
            Err((pod_set == shape.pod_sets[index].name).then_some(at_most))
        }
        _ => Err(None),
    }
}

/// Raises each count in turn towards `most`, as far as there is free room. Returns the last room found.
fn fill(attempt: &Attempt, books: &mut Trial, counts: &mut [u32], most: fn(&PodSet) -> u32) -> Option<Room> {
    let mut found = None;
    for (index, set) in attempt.shape.pod_sets.iter().enumerate() {
        let (mut low, mut high) = (counts[index], most(set));
        let mut next = high;
        while low < high {
            counts[index] = next;
            match free_room(attempt, books, counts, index) {
                Ok(room) => (low, found) = (next, Some(room)),
                // Each try walks all nodes, so their own figure is tried before any halving.
                Err(Some(at_most)) if at_most < next => {
                    (high, next) = (at_most, at_most);
                    continue;
                }
                Err(_) => high = next - 1,
            }
            next = low + (high - low).div_ceil(2);
        }
        counts[index] = low;
    }
    found
}

fn count_what_fits(attempt: &Attempt, books: &mut Trial, mut wait: Wait, least: &[u32]) -> Wait {
    if attempt.shape.start == Start::Gang && !attempt.shape.is_pooled && !attempt.view.config.unread {
        let mut fits = vec![0; least.len()];
        fill(attempt, books, &mut fits, |set| set.min_count);
        wait.partial = Some(PartialFit { fits, needed: least.iter().copied().map(u64::from).sum() });
    }
    wait
}

/// Whether it has pods that are not placed here, which the scheduler could put where a claim of its tree has its own.
///
/// Work that was preempted may not even come near: the gang would lose its nodes to its victim, and evict it again.
/// A gang that was preempted is pinned instead. Of two claimants only the later gives way, or each would wait for the other.
pub fn could_take_claimed_nodes(attempt: &Attempt, books: &Books, room: &Room) -> bool {
    let (Attempt { view, shape, home, .. }, Ledger { tree, nodes, .. }) = (attempt, &books.ledger);
    let claims = view.waiting.claims.iter().filter(|(_, it)| it.booked_now.is_some() && !it.charge.on_nodes.is_empty());
    claims.filter(|(_, claim)| tree.root(claim.charge.queue) == tree.root(*home)).any(|(id, claim)| {
        let assignment = room.with_domains(attempt, books);
        let (own, on_nodes) = (attempt.gang(&assignment), &claim.charge.on_nodes);
        let comes_near = |at: usize| {
            (shape.pod_sets[at].occupant.is_none() || assignment.0[at].domains.is_some())
                && on_nodes.iter().filter_map(|pods| nodes.spec(pods)).any(|node| own.could_land_on(at, node))
        };
        let claimant = view.attempt(*id);
        let goes_first = attempt.rank < claimant.rank && view.waiting.firm_claim(attempt.rank.id).is_some();
        let is_safe = || {
            let mut landing = Resources::default();
            books.landing_near(*home).for_each(|work| landing.add(&work.landing()));
            claimant.gang(&claim.assignment).keeps_place_beside(nodes, on_nodes, &own, &landing)
        };
        if shape.was_preempted {
            let is_held_up = claimant.queue.has_claimant_before(claimant.rank) || !room.charge.on_nodes.is_empty();
            !(goes_first && is_held_up) && own.roaming_sets().any(comes_near)
        } else {
            !(goes_first || own.roaming_sets().next().is_none() || is_safe())
        }
    })
}

/// Puts off evictions for a gang while work of its tree that was preempted has just started again. Those pods could
/// land on the nodes that it clears, and would do so anew each time that the gang's victims have evicted them.
fn unless_pods_land(attempt: &Attempt, books: &Books, plan: Plan) -> Plan {
    if !matches!(&plan, Plan::Preempt(room, _) if !room.charge.on_nodes.is_empty()) {
        return plan;
    }
    let landing = books.landing_near(attempt.home).filter(|work| work.run.was_preempted);
    match landing.filter_map(|work| work.run.started).max().map(|started| started + LANDING) {
        Some(until) if until > attempt.view.now => {
            Reason::PodsLanding { need: attempt.shape.least_need(), until }.into()
        }
        _ => plan,
    }
}
