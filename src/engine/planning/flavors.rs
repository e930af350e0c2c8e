//! Chooses a flavor for each resource group of each pod set.
//!
//! Pod sets are taken in order, and each is judged on top of the choices before it.

use std::cmp::Reverse;

use super::funds::overdraft;
use crate::engine::attempt::Attempt;
use crate::engine::books::Charge;
use crate::engine::decision::Grounds;
use crate::engine::gang;
use crate::engine::placement::Mismatch;
use crate::engine::policy::{Fungibility, ResourceGroup, Victims};
use crate::engine::preemption::{self, Preemptor};
use crate::engine::quota::Slot;
use crate::engine::reason::{Obstacle, Reason, Severity};
use crate::engine::trial::Trial;
use crate::engine::units::{Amount, Book, FlavorName, ResourceName, Tally};
use crate::engine::workload::{Assignment, Grant, PodSet};

/// What it takes to get some quota, from worst to best.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Means {
    None,
    /// The queue has a right to it, but nobody may be evicted.
    NoVictims,
    EvictOwn,
    EvictOthers,
    /// Work that is already stopping frees enough.
    Wait,
    #[default]
    Free,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Grade {
    means: Means,
    /// How far up the tree it borrows.
    height: u32,
}

impl Grade {
    const BEST: Self = Self { means: Means::Free, height: 0 };
    const WORST: Self = Self { means: Means::None, height: 0 };

    /// Greater is better.
    fn merit(self, policy: Fungibility) -> impl Ord {
        let first = if policy.rather_preempt_than_borrow && self.means != Means::None { self.height } else { 0 };
        (self.means.min(Means::EvictOwn), Reverse(first), self.means, Reverse(self.height))
    }

    fn ends_search(self, policy: Fungibility) -> bool {
        let means_will_do = self.means == Means::Free || (self.means >= Means::EvictOwn && policy.stop_at_preempting);
        means_will_do && (self.height == 0 || policy.stop_at_borrowing)
    }
}

/// Where the search starts, for each pod set and resource group.
pub type Offsets = Vec<usize>;

/// The outcome of one pass over all pod sets.
#[derive(Default)]
pub struct Scan {
    pub assignment: Assignment,
    pub usage: Tally<Slot>,
    /// The worst that any resource takes.
    pub means: Means,
    pub height: u32,
    /// The slots that are not to be had without evicting.
    pub short: Vec<Slot>,
    /// Set unless `means` is `Free`.
    pub reason: Option<Reason>,
    /// Where to go on if this choice comes to nothing: after each flavor that ended a search early.
    pub resume: Offsets,
}

/// One flavor, graded for one pod set.
struct Offer {
    flavor: usize,
    grade: Grade,
    parts: Vec<Grade>,
}

/// A resource of a group, by its index there, and how much of it a pod set needs.
type Need<'a> = (usize, &'a ResourceName, Amount);

pub fn scan(attempt: &Attempt, books: &mut Trial, counts: &[u32], offsets: &[usize]) -> Scan {
    let (queue, shape) = (attempt.queue, attempt.shape);
    let groups = &queue.spec.groups;
    let mut scan = Scan { resume: vec![0; counts.len() * groups.len()], ..Scan::default() };
    for (index, (set, &count)) in shape.pod_sets.iter().zip(counts).enumerate() {
        let mut grant = Grant { count, ..Grant::default() };
        let resume = index * groups.len()..(index + 1) * groups.len();
        if let Some(reason) = uncovered(attempt, set, count) {
            scan.worsen(Means::None, reason);
        }
        for (group, at) in resume.clone().enumerate() {
            let from = offsets.get(at).copied().unwrap_or(0);
            scan.resume[at] = choose(attempt, books, &mut scan, &mut grant, set, group, from);
        }
        scan.assignment.0.push(grant);
        if scan.means == Means::None {
            // A flavor that clashes with one chosen before it is worth another search. A lack of quota is not.
            if scan.reason.as_ref().is_none_or(|reason| reason.severity() != Severity::Mismatch) {
                scan.resume[resume].fill(0);
            }
            break;
        }
    }
    let is_lost = |(at, set): &(usize, &PodSet)| {
        set.topology.as_ref().is_some_and(|it| it.request.is_stated)
            && counts[*at] > 0
            && gang::site(attempt.view.config, shape, &scan.assignment, *at).is_none()
    };
    if scan.means != Means::None
        && let Some((_, set)) = shape.pod_sets.iter().enumerate().find(is_lost)
    {
        scan.worsen(Means::None, Reason::NoTopology { queue: queue.label(), pod_set: set.name.clone() });
    }
    scan
}

fn uncovered(attempt: &Attempt, set: &PodSet, count: u32) -> Option<Reason> {
    let queue = attempt.queue.name.as_ref()?;
    let covered = |name| attempt.queue.spec.groups.iter().any(|group| group.resources.contains(name));
    let missing = set.requests.iter().filter(|(name, _)| !covered(*name));
    let mut needs = missing.map(|(name, each)| (name, each * count + set.shared.get(name) * count.min(1)));
    let (resource, need) = needs.find(|(_, need)| *need > Amount::ZERO)?;
    Some(Reason::Uncovered { queue: queue.clone(), resource: resource.clone(), need })
}

/// Picks the flavor of one group for one pod set. Returns where a later search would go on.
fn choose(
    attempt: &Attempt,
    books: &mut Trial,
    scan: &mut Scan,
    grant: &mut Grant,
    set: &PodSet,
    group: usize,
    from: usize,
) -> usize {
    let queue = attempt.queue;
    let (spec, policy) = (&queue.spec.groups[group], queue.spec.fungibility);
    let stated = spec.resources.iter().enumerate();
    let needs: Vec<Need> = stated.filter_map(|(at, name)| Some((at, name, set.need(name, grant.count)?))).collect();
    if needs.is_empty() {
        return 0;
    }
    let mut best = Offer { flavor: 0, grade: Grade::WORST, parts: Vec::new() };
    let mut obstacles = Vec::new();
    let mut resume = 0;
    let rules_out = |name: &FlavorName| {
        let topology = || topology_mismatch(attempt, spec, name, set, grant, &scan.assignment).map(Obstacle::Topology);
        not_kept(attempt, spec, name, set).or_else(|| mismatch(attempt, name, set, grant)).or_else(topology)
    };
    // No pods fit anywhere, but those that are added later will be held to this flavor.
    let is_empty = attempt.shape.is_elastic && grant.count == 0;
    let holds_a_pod = |books: &Trial, flavor: usize| {
        let mut slots = spec.resources.iter().zip(&queue.slots[group][flavor]);
        slots.all(|(name, slot)| set.need(name, 1) <= Some(books.ledger.tree.capacity(attempt.home, *slot)))
    };
    let flavors = || spec.flavors.iter().enumerate().skip(from);
    let is_choosy = is_empty && flavors().any(|(at, (name, _))| holds_a_pod(books, at) && rules_out(name).is_none());
    for (flavor, (name, _)) in flavors() {
        if let Some(obstacle) = rules_out(name) {
            obstacles.push((name.clone(), obstacle));
            continue;
        } else if is_choosy && !holds_a_pod(books, flavor) {
            continue;
        }
        let own = needs.iter().map(|(at, _, need)| (queue.slots[group][flavor][*at], *need));
        let usage = || scan.usage.iter().map(|(slot, amount)| (*slot, amount)).chain(own).collect();
        if let Some(overdraft) = overdraft(attempt, books, usage) {
            obstacles.push((name.clone(), Obstacle::Budget(overdraft.into())));
            continue;
        }
        let (offer, obstacle) = offer(attempt, books, scan, group, flavor, &needs);
        obstacles.extend(obstacle.map(|obstacle| (name.clone(), obstacle)));
        if offer.grade.ends_search(policy) {
            (best, resume) = (offer, (flavor + 1) % spec.flavors.len());
            break;
        }
        if offer.grade.merit(policy) > best.grade.merit(policy) {
            best = offer;
        }
    }
    let means = best.parts.iter().map(|part| part.means).min().unwrap_or(Means::None);
    if means != Means::Free {
        scan.worsen(means, Reason::Quota { queue: queue.label(), pod_set: set.name.clone(), flavors: obstacles });
    }
    for ((at, resource, need), part) in needs.into_iter().zip(best.parts) {
        let slot = queue.slots[group][best.flavor][at];
        scan.usage.add_to(&slot, need);
        scan.height = scan.height.max(part.height);
        if part.means < Means::Wait {
            scan.short.push(slot);
        }
        grant.flavors.push((resource.clone(), spec.flavors[best.flavor].0.clone()));
    }
    resume
}

fn not_kept(attempt: &Attempt, group: &ResourceGroup, name: &FlavorName, set: &PodSet) -> Option<Obstacle> {
    let mut kept = attempt.shape.kept_flavors.iter();
    kept.find(|(pod_set, resource, flavor)| {
        *pod_set == set.name && flavor != name && group.resources.contains(resource)
    })
    .map(|(.., flavor)| Obstacle::Kept(flavor.clone()))
}

fn mismatch(attempt: &Attempt, name: &FlavorName, set: &PodSet, grant: &Grant) -> Option<Obstacle> {
    let flavor = attempt.view.config.flavors.get(name)?;
    let mut chosen = grant.flavors.iter().filter_map(|(_, other)| attempt.view.config.flavors.get(other));
    if attempt.without_nodes.iter().any(|(pod_set, flavor)| *pod_set == set.name && flavor == name) {
        return Some(Obstacle::Labels);
    }
    let compatible = flavor.is_selectable_by(&set.placement)
        && !set.placement.barred.contains(name)
        && chosen.all(|other| flavor.agrees_with(&other.node_labels));
    flavor.repels(&set.placement).cloned().map(Obstacle::Taint).or((!compatible).then_some(Obstacle::Labels))
}

/// Where a resource group has flavors with and without a topology, a pod set takes the sort that it asks for.
fn topology_mismatch(
    Attempt { view, queue, shape, .. }: &Attempt,
    group: &ResourceGroup,
    name: &FlavorName,
    set: &PodSet,
    grant: &Grant,
    earlier: &Assignment,
) -> Option<Mismatch> {
    let levels = |name: &FlavorName| view.config.levels(view.config.flavors.get(name)?);
    let request = set.topology.as_ref().map(|it| &it.request).filter(|it| it.is_stated);
    let has_others = |with: bool| group.flavors.iter().any(|(other, _)| levels(other).is_some() == with);
    let Some(own) = queue.has_topology.then(|| levels(name)).flatten() else {
        return (request.is_some() && (!queue.has_topology || has_others(true))).then_some(Mismatch::NoTopology);
    };
    let has_another = |grant: &Grant| grant.flavors.iter().any(|(_, other)| other != name && levels(other).is_some());
    let mut partners = shape.pod_sets.iter().zip(&earlier.0).filter(|(other, _)| other.group() == set.group());
    match request {
        _ if has_another(grant) => Some(Mismatch::SecondTopology),
        None => has_others(false).then_some(Mismatch::NoRequest),
        Some(_) if set.group().is_some() && partners.any(|(_, grant)| has_another(grant)) => Some(Mismatch::Group),
        Some(request) => request.mismatch(own),
    }
}

/// A flavor is as good as its worst resource.
fn offer(
    attempt: &Attempt,
    books: &mut Trial,
    scan: &Scan,
    group: usize,
    flavor: usize,
    needs: &[Need],
) -> (Offer, Option<Obstacle>) {
    let policy = attempt.queue.spec.fungibility;
    let mut offer = Offer { flavor, grade: Grade::BEST, parts: Vec::with_capacity(needs.len()) };
    let mut obstacles = Vec::new();
    for (at, resource, need) in needs {
        let slot = attempt.queue.slots[group][flavor][*at];
        let need = scan.usage.get(&slot) + *need;
        let part = grade(attempt, books, slot, need);
        if part.means != Means::Free {
            obstacles.push(obstacle(attempt, books, slot, resource, need));
        }
        offer.grade = std::cmp::min_by_key(offer.grade, part, |grade| grade.merit(policy));
        offer.parts.push(part);
    }
    (offer, obstacles.into_iter().min_by_key(|obstacle| Reverse(obstacle.severity())))
}

fn grade(attempt: &Attempt, books: &mut Trial, slot: Slot, need: Amount) -> Grade {
    if !attempt.may_borrow {
        return Grade { means: means_within_nominal(attempt, books, slot, need), height: 0 };
    }
    let (tree, policy) = (&books.ledger.tree, attempt.policy());
    let reach = tree.reach(attempt.home, slot, need);
    let graded = |means| Grade { means, height: reach.height };
    if need <= tree.available(Book::Settled, attempt.home, slot) {
        if !attempt.horizon.contains(&Book::Now) || need <= tree.available(Book::Now, attempt.home, slot) {
            return graded(Means::Free);
        } else if policy.is_enabled() && attempt.may_evict {
            return graded(Means::Wait);
        }
    }
    let contends = attempt.is_fair() && policy.reclaim != Victims::None;
    let entitled = need <= tree.quota(attempt.home, slot).nominal
        || reach.may_reclaim
        || policy.while_borrowing.is_some()
        || contends;
    if !entitled || need > tree.capacity(attempt.home, slot) {
        return Grade::WORST;
    }
    if !policy.is_enabled() || !attempt.may_evict || !grades_matter(attempt) {
        return graded(Means::NoVictims);
    }
    let charge = Charge::of_quota(attempt.home, [(slot, need)].into_iter().collect());
    let short = [slot];
    let preemptor = Preemptor { least_loss: false, ..Preemptor::new(attempt, &charge, &short) };
    let Some(victims) = preemption::find(books, &preemptor) else { return graded(Means::NoVictims) };
    let height = books.without(&victims).ledger.tree.reach(attempt.home, slot, need).height;
    let own = victims.iter().any(|victim| victim.grounds == Grounds::InClusterQueue);
    Grade { means: if own { Means::EvictOwn } else { Means::EvictOthers }, height }
}

/// Whether anything depends on who would go for one resource alone. It chooses a flavor and the reason to give, and
/// says how far up the work borrows, which under fair sharing only StrictFIFO and backfill ask.
fn grades_matter(attempt: &Attempt) -> bool {
    let has_one_way = matches!(&attempt.queue.spec.groups[..], [group] if group.flavors.len() == 1);
    !(has_one_way && attempt.shape.pod_sets.len() == 1 && attempt.is_fair())
        || attempt.queue.is_strict()
        || attempt.view.config.backfills
}

fn means_within_nominal(attempt: &Attempt, books: &Trial, slot: Slot, need: Amount) -> Means {
    let tree = &books.ledger.tree;
    let mut room = tree.unused(attempt.home, slot);
    if need == Amount::ZERO || need <= room.min(tree.available(Book::Settled, attempt.home, slot)) {
        let is_free = attempt.horizon.iter().all(|book| need <= tree.available(*book, attempt.home, slot));
        return if is_free { Means::Free } else { Means::Wait };
    }
    if need <= tree.quota(attempt.home, slot).nominal {
        let exposed = books.exposed(attempt.home, attempt.policy().within_queue, attempt.rank);
        room = room + exposed.map(|work| work.charge.usage.get(&slot)).sum::<Amount>();
    }
    if need <= room { Means::EvictOwn } else { Means::None }
}

fn obstacle(attempt: &Attempt, books: &Trial, slot: Slot, resource: &ResourceName, need: Amount) -> Obstacle {
    let (tree, resource) = (&books.ledger.tree, resource.clone());
    let most = tree.capacity(attempt.home, slot);
    if need > most {
        return Obstacle::TooBig { resource, need, most };
    }
    let [now, settled] = Book::BOTH.map(|book| tree.available(book, attempt.home, slot));
    Obstacle::Short { resource, need, free: now.min(settled), draining: (settled - now).or_zero() }
}

impl Scan {
    fn worsen(&mut self, means: Means, reason: Reason) {
        let known = self.reason.as_ref().map(|known| (known.severity(), Reverse(self.means)));
        if Some((reason.severity(), Reverse(means))) > known {
            self.reason = Some(reason);
        }
        self.means = self.means.min(means);
    }
}
