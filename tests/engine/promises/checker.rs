//! Recomputes the books from scratch, in plain integers, and judges decisions by them.
//!
//! It reads the engine's input and output types but calls none of its arithmetic. Where the engine
//! works out what is available from the top down, this adds usage up and looks for a broken limit.

use std::collections::BTreeMap;

use muster::engine::placement::Test;
use muster::engine::policy::{QueueSpec, Quota, Strategy, Victims};
use muster::engine::reason::Reason;
use muster::engine::resource_quota::{Meter, ResourceQuota, Scope};
use muster::engine::units::{FlavorName, WorkloadId};
use muster::engine::workload::{Assignment, Grant, PodSet, Stage, Start};
use muster::engine::{Decision, Engine};

use crate::support::{Holding, Work, World};

/// A flavor and a resource.
type Slot<'a> = (&'a str, &'a str);

/// Room that one workload takes.
#[derive(Clone, Copy)]
struct Entry<'a> {
    work: &'a Work,
    assignment: &'a Assignment,
    counts_in_namespace: bool,
}

impl<'a> Entry<'a> {
    fn new(work: &'a Work, assignment: &'a Assignment) -> Self {
        Self { work, assignment, counts_in_namespace: work.job.shape.start != Start::Elsewhere }
    }

    fn sets(self) -> impl Iterator<Item = (&'a PodSet, &'a Grant)> {
        self.work.job.shape.pod_sets.iter().zip(&self.assignment.0)
    }

    fn usage(self) -> impl Iterator<Item = (Slot<'a>, i128)> {
        self.sets().flat_map(|(set, grant)| {
            let flavors = grant.flavors.iter().map(|(resource, flavor)| (flavor.as_str(), resource.as_str()));
            flavors.map(|slot| (slot, each(set, slot.1) * i128::from(grant.count))).filter(|(_, amount)| *amount > 0)
        })
    }

    fn metered(self, quota: &ResourceQuota, meter: &Meter) -> i128 {
        let resource = if let Meter::Requests(name) = meter { name.as_str() } else { "pods" };
        let in_scope = |set: &PodSet| match quota.scopes[..] {
            [] => true,
            [Scope::PriorityClass(Test::Exists)] => set.usage.class.priority_class.is_some(),
            _ => panic!("the checker does not know these scopes"),
        };
        let counted = self.sets().filter(|(set, _)| self.counts_in_namespace && in_scope(set));
        counted.map(|(set, grant)| each(set, resource) * i128::from(grant.count)).sum()
    }
}

fn each(set: &PodSet, resource: &str) -> i128 {
    let stated = set.requests.iter().find(|(name, _)| name.as_str() == resource);
    if resource == "pods" { 1000 } else { stated.map_or(0, |(_, amount)| amount.millis()) }
}

fn holders(world: &World, keep: impl Fn(&Work, &Holding) -> bool) -> Vec<Entry<'_>> {
    let holding = world.work.values().filter_map(|work| Some((work, work.holding.as_ref()?)));
    let entries = holding.filter(|(work, holding)| keep(work, holding)).map(|(work, holding)| {
        let mut entry = Entry::new(work, &holding.assignment);
        entry.counts_in_namespace &= holding.has_pods || holding.stage == Stage::Running;
        entry
    });
    entries.collect()
}

fn claims_but(world: &World, id: WorkloadId) -> impl Iterator<Item = Entry<'_>> {
    world.claims.iter().filter(move |(other, _)| **other != id).map(|(id, claim)| Entry::new(&world.work[id], claim))
}

fn is_draining(holding: &Holding) -> bool {
    matches!(holding.stage, Stage::Draining { .. })
}

/// Queues and cohorts have distinct names here.
fn parent<'a>(world: &'a World, node: &str) -> Option<&'a str> {
    let named = world.queues.get(node).map_or_else(|| &world.cohorts[node].parent, |queue| &queue.cohort);
    named.as_ref().map(|name| name.as_str())
}

fn root<'a>(world: &'a World, work: &'a Work) -> Option<&'a str> {
    std::iter::successors(work.job.queue.as_deref(), |node| parent(world, node)).last()
}

fn quota(world: &World, node: &str, (flavor, resource): Slot) -> Quota {
    let groups = world.queues.get(node).map_or_else(|| &world.cohorts[node].groups, |queue| &queue.groups);
    let found = groups.iter().find_map(|group| {
        let at = group.resources.iter().position(|name| name.as_str() == resource)?;
        Some(group.flavors.iter().find(|(name, _)| name.as_str() == flavor)?.1[at])
    });
    found.unwrap_or_default()
}

/// What a node has left over, or with a negative sign what it borrows.
fn balance(world: &World, entries: &[Entry], node: &str, slot: Slot) -> i128 {
    let own = entries.iter().filter(|entry| entry.work.job.queue.as_deref() == Some(node));
    let used: i128 = own.flat_map(|entry| entry.usage()).filter(|(at, _)| *at == slot).map(|(_, used)| used).sum();
    let children = world.queues.keys().chain(world.cohorts.keys()).filter(|child| parent(world, child) == Some(node));
    let lent: i128 = children.map(|child| offered(world, entries, child, slot)).sum();
    quota(world, node, slot).nominal.millis() + lent - used
}

fn offered(world: &World, entries: &[Entry], node: &str, slot: Slot) -> i128 {
    let limit = quota(world, node, slot).lending_limit.map_or(i128::MAX, |limit| limit.millis());
    balance(world, entries, node, slot).min(limit)
}

/// The limit that `new` would break on top of `before`. A debt that it does not add to is not its fault.
fn broken_limit(world: &World, before: &[Entry], new: Entry) -> Option<String> {
    limit_exceeded(world, before, new, true)
}

/// Where an edit left a cohort in debt, even quota that a queue never lends may go to cover it.
fn plainly_fits(world: &World, before: &[Entry], new: Entry) -> bool {
    limit_exceeded(world, before, new, false).is_none()
}

fn limit_exceeded(world: &World, before: &[Entry], new: Entry, forgive_old_debt: bool) -> Option<String> {
    let (job, after) = (&new.work.job, [before, &[new]].concat());
    for (slot, _) in new.usage() {
        for node in std::iter::successors(job.queue.as_deref(), |node| parent(world, node)) {
            let limit = quota(world, node, slot).borrowing_limit.map_or(i128::MAX, |limit| limit.millis());
            let limit = if parent(world, node).is_some() { limit } else { 0 };
            let left = balance(world, &after, node, slot);
            if -left > limit && !(forgive_old_debt && left == balance(world, before, node, slot)) {
                return Some(format!("{slot:?} of {node}"));
            }
        }
    }
    beyond_namespace(world, before, new)
}

fn beyond_namespace(world: &World, before: &[Entry], new: Entry) -> Option<String> {
    let job = &new.work.job;
    for quota in world.resource_quotas.get(job.shape.namespace.as_str()).into_iter().flatten() {
        let one_pod = |at: usize| {
            let counts = (0..new.assignment.0.len()).map(|set| u32::from(set == at).min(new.assignment.0[set].count));
            let assignment = Assignment(counts.map(|count| Grant { count, ..Grant::default() }).collect());
            quota
                .hard
                .iter()
                .any(|(meter, hard)| Entry::new(new.work, &assignment).metered(quota, meter) > hard.millis())
        };
        let too_big = quota.hard.iter().any(|(meter, hard)| new.metered(quota, meter) > hard.millis());
        if too_big && (0..new.assignment.0.len()).any(one_pod) {
            return Some(format!("the ResourceQuota in {}, by a single pod", job.shape.namespace));
        }
        // Work that can only ever run in waves needs room for one pod of its mean size.
        let in_waves = too_big && job.shape.start == Start::Waves;
        let waves = if in_waves { new.metered(quota, &Meter::Pods) / 1000 } else { 1 };
        for (meter, hard) in quota.hard.iter().filter(|(meter, _)| new.metered(quota, meter) > 0) {
            let neighbours = before.iter().filter(|entry| entry.work.job.shape.namespace == job.shape.namespace);
            let free = hard.millis() - neighbours.map(|entry| entry.metered(quota, meter)).sum::<i128>();
            if new.metered(quota, meter) > free * waves {
                return Some(format!("{meter} of the ResourceQuota in {}", job.shape.namespace));
            }
        }
    }
    None
}

/// Whether work that is leaving bears on this workload's limits.
fn is_in_flux(world: &World, work: &Work) -> bool {
    let limited = world.resource_quotas.get(work.job.shape.namespace.as_str()).is_some_and(|all| !all.is_empty());
    let moving = |other: &Work| other.holding.as_ref().is_some_and(is_draining);
    world
        .work
        .values()
        .any(|other| moving(other) && (limited || needs_nodes(work) || root(world, other) == root(world, work)))
}

pub fn needs_nodes(work: &Work) -> bool {
    work.job.shape.pod_sets.iter().any(|set| set.occupant.is_some() || set.topology.is_some())
}

/// The gangs that were released and whose pods are not on nodes yet.
fn arriving(world: &World) -> impl Iterator<Item = (&Work, &Holding)> {
    let holding = world.work.values().filter_map(|work| Some((work, work.holding.as_ref()?)));
    holding.filter(|(work, holding)| holding.is_arriving() && needs_nodes(work))
}

/// Whether room on nodes is kept for pods to come. Only the engine's memory says on which.
pub fn keeps_nodes(world: &World) -> bool {
    let has_vacancies =
        |it: &Holding| it.is_placed() && (it.moves_to.is_some() || it.to_come().counts().any(|pods| pods > 0));
    arriving(world).next().is_some()
        || world.claims.keys().any(|id| needs_nodes(&world.work[id]))
        || world.work.values().flat_map(|work| &work.holding).any(has_vacancies)
}

/// Where a queue has flavors with and without a topology, a pod set takes the sort that it asks for.
fn suits(world: &World, spec: Option<&QueueSpec>, (set, grant): (&PodSet, &Grant)) -> bool {
    let has_topology = |name: &FlavorName| world.flavors[name.as_str()].topology.is_some();
    let is_placed = grant.flavors.iter().any(|(_, name)| has_topology(name));
    match set.topology.as_ref().is_some_and(|it| it.request.is_stated) {
        true => is_placed,
        false => !is_placed || spec.iter().flat_map(|spec| &spec.groups[0].flavors).all(|(name, _)| has_topology(name)),
    }
}

fn is_active(world: &World, spec: &QueueSpec) -> bool {
    let mut flavors = spec.groups.iter().flat_map(|group| &group.flavors);
    spec.closed.is_none() && flavors.all(|(name, _)| world.flavors.contains_key(name.as_str()))
}

/// Its fewest pods, all in one flavor, for each flavor.
fn least_assignments(work: &Work, spec: Option<&QueueSpec>) -> Vec<Assignment> {
    let choices: Vec<Vec<_>> = spec.map_or(vec![Vec::new()], |spec| {
        let group = &spec.groups[0];
        let all_in = |flavor| group.resources.iter().cloned().zip(std::iter::repeat(flavor)).collect();
        group.flavors.iter().map(|(flavor, _)| all_in(flavor.clone())).collect()
    });
    let grants = |flavors: Vec<_>| {
        work.job
            .shape
            .pod_sets
            .iter()
            .map(|set| Grant { domains: None, count: set.min_count, flavors: flavors.clone(), nodes: Vec::new() })
            .collect()
    };
    choices.into_iter().map(grants).map(Assignment).collect()
}

pub fn quota_is_real(world: &World, decision: &Decision) -> bool {
    let Decision::Admit { id, assignment, .. } = decision else { return false };
    let new = Entry::new(&world.work[id], assignment);
    for (set, grant) in new.sets().filter(|_| new.work.job.queue.is_some()) {
        let charged = |name| grant.flavors.iter().any(|(resource, _)| resource == name);
        assert!(set.requests.iter().all(|(name, _)| charged(name)), "{} gets something for free", new.work.job.name);
    }
    assert_eq!(broken_limit(world, &holders(world, |_, _| true), new), None, "{} starts", new.work.job.name);
    true
}

pub fn gang_is_whole(world: &World, decision: &Decision) -> bool {
    let Decision::Admit { id, assignment, .. } = decision else { return false };
    let job = &world.work[id].job;
    assert_eq!(assignment.0.len(), job.shape.pod_sets.len());
    for (set, grant) in job.shape.pod_sets.iter().zip(&assignment.0) {
        assert!((set.min_count..=set.count).contains(&grant.count), "{} starts with {}", job.name, grant.count);
    }
    let undisturbed = arriving(world).filter(|(_, holding)| holding.upsets == world.upsets);
    let mut gangs: Vec<_> = undisturbed.map(|(work, holding)| (work, &holding.assignment)).collect();
    gangs.push((&world.work[id], assignment));
    assert!(world.can_seat(&gangs, |_| true), "{} starts without nodes for all its pods", job.name);
    needs_nodes(&world.work[id])
}

/// Waiters may count on draining room without a claim to show for it, so victims can be proved
/// needless only while nothing drains.
pub fn victims_are_needed(world: &World, decision: &Decision) -> bool {
    let Decision::Preempt { id, claim, victims } = decision else { return false };
    let (new, victims) = (Entry::new(&world.work[id], claim), victims.iter().map(|victim| victim.id));
    let (job, victims) = (&new.work.job, victims.collect::<Vec<_>>());
    for victim in &victims {
        assert_eq!(world.work[victim].holding.as_ref().map(|holding| holding.stage), Some(Stage::Running));
    }
    let outcome = |spared: Option<WorkloadId>| {
        let evicted = |id| victims.contains(&id) && Some(id) != spared;
        let mut left = holders(world, |work, holding| !is_draining(holding) && !evicted(work.rank.id));
        let (broken, fits) = (broken_limit(world, &left, new), plainly_fits(world, &left, new));
        let stays = |work: &Work| !evicted(work.rank.id) && !work.holding.as_ref().is_some_and(is_draining);
        let mut anywhere = claim.clone();
        anywhere.0.iter_mut().filter(|_| spared.is_some()).for_each(|grant| grant.domains = None);
        let coming = world.work.values().filter(|work| spared.is_some() && stays(work));
        let coming =
            coming.filter_map(|work| Some((work, work.holding.as_ref().filter(|it| it.is_placed())?.to_come())));
        let coming = Vec::from_iter(coming);
        let gangs = coming.iter().map(|(work, pods)| (*work, pods)).chain([(new.work, &anywhere)]);
        let seated = world.can_seat(&Vec::from_iter(gangs), stays);
        let (broken, fits) = (broken.or((!seated).then(|| "nodes".into())), fits && seated);
        left.push(new);
        (broken, fits, new.usage().any(|(slot, _)| balance(world, &left, job.queue.as_ref().unwrap(), slot) < 0))
    };
    let (broken, _, borrows) = outcome(None);
    assert_eq!(broken, None, "the victims of {} are not enough", job.name);
    // Pods that are expected on named hosts are counted above.
    let has_hosts =
        |holding: &Holding| world.levels.len() > 1 && holding.assignment.0.iter().all(|it| it.domains.is_some());
    let is_unsure =
        keeps_nodes(world) && (world.levels.len() == 1 || !arriving(world).all(|(_, holding)| has_hosts(holding)));
    if is_in_flux(world, new.work) || !world.claims.is_empty() || (needs_nodes(new.work) && is_unsure) {
        return false;
    }
    for victim in &victims {
        let (_, fits, would_borrow) = outcome(Some(*victim));
        let needed = !fits || (would_borrow && !borrows);
        assert!(needed, "{} could spare {}", job.name, world.work[victim].job.name);
    }
    true
}

/// Returns how many victims had a minimum runtime.
pub fn protection_is_kept(world: &World, decision: &Decision) -> usize {
    let Decision::Preempt { id, victims, .. } = decision else { return 0 };
    let protected = victims.iter().map(|victim| &world.work[&victim.id]).filter(|Work { job, holding, .. }| {
        let least = world.queues[job.queue.as_ref().unwrap()].tuning.min_runtime;
        let cap = if job.queue == world.work[id].job.queue { least } else { world.rules.max_borrowed_protection };
        let ran = world.now.since(holding.as_ref().unwrap().reserved_at);
        assert!(ran >= least.min(cap), "{} is evicted after {ran:?}", job.name);
        !least.is_zero()
    });
    protected.count()
}

/// An admission leaves room for every claim that had room before it, and that outlives the step.
pub fn claims_are_respected(world: &World, decision: &Decision, kept: &BTreeMap<WorkloadId, Assignment>) {
    let Decision::Admit { id, assignment, .. } = decision else { return };
    let staying = holders(world, |_, holding| !is_draining(holding));
    let new = Entry::new(&world.work[id], assignment);
    // Work that runs in waves is let past its ResourceQuota by design.
    let in_waves = matches!(decision, Decision::Admit { in_waves: Some(_), .. });
    let is_kept = |claim: &Entry| {
        let later = kept.get(&claim.work.rank.id).map(|later| Entry::new(claim.work, later));
        later.is_some_and(|later| later.usage().eq(claim.usage()))
    };
    for claim in claims_but(world, *id).filter(is_kept) {
        if broken_limit(world, &staying, claim).is_none() && !in_waves {
            let broken = broken_limit(world, &[&staying[..], &[new]].concat(), claim);
            assert_eq!(broken, None, "{} takes from {}", new.work.job.name, claim.work.job.name);
        }
    }
}

/// Whether a claim lacks its room in a ResourceQuota, which it may wait a moment for.
pub fn is_crowded(world: &World, id: WorkloadId) -> bool {
    if world.resource_quotas.values().all(Vec::is_empty) {
        return false;
    }
    let taken = Vec::from_iter(holders(world, |_, it| !is_draining(it)).into_iter().chain(claims_but(world, id)));
    world
        .claims
        .get(&id)
        .is_some_and(|claim| beyond_namespace(world, &taken, Entry::new(&world.work[&id], claim)).is_some())
}

/// With nothing left to wait for, every preemptor has started. Until things are at rest, one may wait for pods to leave
/// its nodes or its ResourceQuota.
pub fn claims_are_redeemed(world: &World, at_rest: bool) {
    let may_wait = || world.claims.keys().any(|id| needs_nodes(&world.work[id]) || is_crowded(world, *id));
    if !world.work.values().any(|work| work.holding.as_ref().is_some_and(is_draining)) && (at_rest || !may_wait()) {
        let waiting: Vec<_> = world.claims.keys().map(|id| &world.work[id].job.name).collect();
        assert!(waiting.is_empty(), "{waiting:?} wait for victims that are gone");
    }
}

/// Returns how many waiters were proved not to fit in any one flavor.
pub fn waiting_has_a_reason(world: &World, engine: &Engine) -> usize {
    let waiters = world.work.values().filter(|work| work.holding.is_none()).map(|work| {
        let wait = engine.wait(work.rank.id).unwrap_or_else(|| panic!("{} waits without a reason", work.job.name));
        (work, root(world, work), work.job.queue.as_ref().map(|name| &world.queues[name]), wait)
    });
    let (waiters, mut proved) = (Vec::from_iter(waiters), 0);
    let (has_gang, keeps_nodes) = (world.claims.keys().any(|id| needs_nodes(&world.work[id])), keeps_nodes(world));
    for (work, tree, spec, wait) in &waiters {
        let (job, id) = (&work.job, work.rank.id);
        let held_up = waiters.iter().filter(|(_, root, ..)| root == tree).any(|(other, _, spec, wait)| {
            // The head of a StrictFIFO queue holds up its own queue, and keeps quota from the rest of its tree.
            let strict = spec.is_some_and(|spec| spec.strategy == Strategy::Strict);
            // So does work with a reservation, or whose victims are still protected.
            let keeps = wait.reserved.is_some() || matches!(wait.reason, Reason::Deferred { protected: true, .. });
            // And work that lets a gang have its nodes first keeps its quota meanwhile.
            let gives_way = has_gang && matches!(wait.reason, Reason::NodesClaimed { .. });
            (strict && (other.job.queue != job.queue || other.rank < work.rank))
                || (keeps && other.rank != work.rank)
                || gives_way
        });
        let is_open = spec.is_none_or(|spec| is_active(world, spec));
        let awaits_nodes = (has_gang && world.claims.contains_key(&id)) || (needs_nodes(work) && keeps_nodes);
        if held_up || awaits_nodes || !is_open || is_in_flux(world, work) {
            continue;
        }
        let taken: Vec<_> = holders(world, |_, _| true).into_iter().chain(claims_but(world, id)).collect();
        for least in least_assignments(work, spec.map(|spec| &**spec)) {
            let new = Entry::new(work, &least);
            let fits = new.sets().all(|set| suits(world, spec.map(|spec| &**spec), set))
                && plainly_fits(world, &taken, new)
                && world.can_seat(&[(work, &least)], |_| true);
            assert!(!fits, "{} fits {least:?}, but is told: {wait}", job.name);
        }
        proved += 1;
    }
    proved
}

/// To be asked at rest. No work waits that fits its queue's nominal quota beside the work there that it may not evict,
/// if the queue takes back all that it lends. Returns how many waiters were proved not to fit so.
pub fn quota_is_owned(world: &World) -> usize {
    let holds_others_up = |spec: &QueueSpec| spec.strategy == Strategy::Strict || spec.tuning.backfill;
    let is_stuck = |work: &Work| work.holding.as_ref().is_some_and(|holding| holding.stage != Stage::Running);
    if world.work.values().any(is_stuck) {
        return 0;
    }
    let mut proved = 0;
    for work in world.work.values().filter(|work| work.holding.is_none() && !needs_nodes(work)) {
        let Some((name, spec)) = work.job.queue.as_ref().map(|name| (name, &world.queues[name])) else { continue };
        let limited = world.resource_quotas.get(work.job.shape.namespace.as_str()).is_some_and(|all| !all.is_empty());
        if limited || spec.preemption.reclaim != Victims::Any || holds_others_up(spec) || !is_active(world, spec) {
            continue;
        }
        if work.job.shape.pod_sets.len() > 1 && spec.groups[0].flavors.len() > 1 {
            continue;
        }
        let staying = holders(world, |other, _| {
            let yields = spec.preemption.within_queue != Victims::None && other.rank.priority() < work.rank.priority();
            other.job.queue == work.job.queue && !yields
        });
        for least in least_assignments(work, Some(spec)) {
            let new = Entry::new(work, &least);
            let all = [&staying[..], &[new]].concat();
            let is_owned = new.usage().all(|(slot, _)| balance(world, &all, name, slot) >= 0);
            assert!(!is_owned, "{} waits for its own quota: {least:?}", work.job.name);
        }
        proved += 1;
    }
    proved
}
