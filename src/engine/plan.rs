//! Weighs one waiting workload against all limits: start it, evict for it, or let it wait.
//!
//! Planning changes nothing. `pass` and `claims` act on the plan.

use super::books::{Books, Charge, Ledger};
use super::flavors::{Means, Offsets, Scan};
use super::least_need;
use super::placement::{Flavor, Labels};
use super::policy::Victims;
use super::preemption::{self, Preemptor, Setting, Victim};
use super::queue::Queue;
use super::quota::{Book, NodeId};
use super::reason::{PartialFit, Reason, Wait};
use super::seating::Gang;
use super::units::{FlavorName, IdMap, Namespace, Time};
use super::workload::{Assignment, Rank, Shape, Start};

/// With many pod sets and flavors the combinations explode, and one workload must not stall the pass.
const MOST_SCANS: usize = 64;

pub(super) struct Planner<'a> {
    pub books: &'a mut Books,
    pub flavors: &'a IdMap<FlavorName, Flavor>,
    pub namespaces: &'a IdMap<Namespace, Labels>,
    pub node: NodeId,
    pub queue: &'a Queue,
    pub rank: Rank,
    pub shape: &'a Shape,
    pub setting: Setting<'a>,
    /// From when it may evict.
    pub ready_at: Time,
    /// The books in which room must be free.
    pub horizon: &'static [Book],
    /// Off while asking only what is free.
    pub may_evict: bool,
    /// Off while looking for room within its queue's nominal quota alone.
    pub may_borrow: bool,
    /// Off while asking only whether there are victims.
    pub seeks_best: bool,
    /// Pod sets and the flavors in which they found no nodes.
    pub without_nodes: Vec<(String, FlavorName)>,
}

/// Room that a workload could take.
pub(super) struct Room {
    pub assignment: Assignment,
    pub charge: Charge,
    /// How far up the tree it borrows.
    pub height: u32,
}

pub(super) enum Plan {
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

impl Planner<'_> {
    pub fn plan(&mut self) -> Plan {
        if let Some(reason) = self.barred() {
            return Plan::Blocked(reason.into(), None);
        }
        let least = self.shape.min_counts();
        match self.plan_in_time(&least) {
            Plan::Admit(room) => match self.grow(room, least) {
                room if self.could_take_claimed_nodes(&room.assignment) => {
                    Plan::Await(room, Reason::NodesClaimed { need: least_need(self.shape) }.into())
                }
                room => Plan::Admit(room),
            },
            Plan::Await(room, wait) => Plan::Await(room, self.count_what_fits(wait, &least)),
            Plan::Blocked(wait, room) => Plan::Blocked(self.count_what_fits(wait, &least), room),
            preempt @ Plan::Preempt(..) => self.unless_pods_land(preempt),
        }
    }

    pub fn plan_without_evicting(&mut self) -> Plan {
        self.may_evict = false;
        self.plan()
    }

    /// The least that it can start with, if the settled book has that free.
    pub fn settled_room(&mut self) -> Option<Room> {
        (self.may_evict, self.horizon) = (false, &[Book::Settled]);
        match self.plan_for(&self.shape.min_counts()) {
            Plan::Admit(room) => Some(room),
            _ => None,
        }
    }

    /// What rules the workload out whatever else runs.
    pub fn barred(&self) -> Option<Reason> {
        let namespace = &self.shape.namespace;
        if let Some(queue) = &self.queue.name {
            if let Some(why) = &self.queue.inactive {
                return Some(Reason::QueueInactive { queue: queue.clone(), why: why.clone() });
            }
            let both = self.queue.spec.namespaces.as_ref().zip(self.namespaces.get(namespace));
            if !both.is_some_and(|(selector, labels)| selector.matches(labels)) {
                return Some(Reason::NamespaceNotSelected { queue: queue.clone(), namespace: namespace.clone() });
            }
        }
        let limits = self.books.ledger.namespaces.get(namespace).filter(|limits| !limits.quotas.is_empty())?;
        let refused =
            || self.shape.pod_sets.iter().filter(|set| set.min_count > 0).find_map(|set| limits.refuses(&set.usage));
        match self.shape.start {
            Start::Elsewhere => None,
            Start::Waves => refused(),
            Start::Gang => limits.could_never_hold(&self.shape.footprint(self.shape.min_counts())).or_else(refused),
        }
    }

    /// A pod set that finds no nodes in its flavor tries the next one.
    pub fn plan_for(&mut self, counts: &[u32]) -> Plan {
        self.without_nodes.clear();
        let first = self.plan_on_quota(counts);
        let mut next = self.flavor_to_pass_over(&first);
        while let Some(pair) = next.filter(|_| self.without_nodes.len() < MOST_SCANS) {
            self.without_nodes.push(pair);
            match self.plan_on_quota(counts) {
                blocked @ Plan::Blocked(..) => next = self.flavor_to_pass_over(&blocked),
                plan => return plan,
            }
        }
        first
    }

    /// Of the flavors of the pod set that found no nodes, one for which its group has another.
    fn flavor_to_pass_over(&self, plan: &Plan) -> Option<(String, FlavorName)> {
        let Plan::Blocked(Wait { reason: Reason::Nodes { pod_set, flavors, .. }, .. }, _) = plan else { return None };
        let untried =
            |name: &&FlavorName| !self.without_nodes.iter().any(|(set, tried)| set == pod_set && tried == *name);
        let flavor = self.queue.spec.groups.iter().find_map(|group| {
            let left: Vec<&FlavorName> = group.flavors.iter().map(|(name, _)| name).filter(untried).collect();
            flavors.iter().find(|flavor| left.len() > 1 && left.contains(flavor))
        });
        Some((pod_set.clone(), flavor?.clone()))
    }

    /// A search that stopped at a flavor goes on behind it if the workload as a whole comes to nothing.
    fn plan_on_quota(&mut self, counts: &[u32]) -> Plan {
        let mut scan = self.scan(counts, &[]);
        let mut tried: Vec<Offsets> = Vec::new();
        let mut resume = std::mem::take(&mut scan.resume);
        let first = self.judge(scan, counts);
        if self.flavor_to_pass_over(&first).is_some() {
            return first;
        }
        while matches!(first, Plan::Blocked(..))
            && resume.iter().any(|at| *at > 0)
            && !tried.contains(&resume)
            && tried.len() < MOST_SCANS
        {
            let mut scan = self.scan(counts, &resume);
            tried.push(std::mem::replace(&mut resume, std::mem::take(&mut scan.resume)));
            match self.judge(scan, counts) {
                Plan::Blocked(..) => {}
                plan => return plan,
            }
        }
        match &first {
            Plan::Blocked(wait, _) if wait.reason.is_short_of_quota() => {
                self.plan_within_nominal(counts).or_else(|| self.borrow_after_all(counts)).unwrap_or(first)
            }
            _ => first,
        }
    }

    /// A queue that would rather preempt may have picked a flavor without enough victims over one that is free.
    fn borrow_after_all(&mut self, counts: &[u32]) -> Option<Plan> {
        if !self.may_evict || !self.queue.spec.fungibility.rather_preempt_than_borrow {
            return None;
        }
        self.may_evict = false;
        let plan = self.plan_on_quota(counts);
        self.may_evict = true;
        matches!(plan, Plan::Admit(_)).then_some(plan)
    }

    pub fn judge(&mut self, scan: Scan, counts: &[u32]) -> Plan {
        let Scan { assignment, usage, means, height, short, reason, .. } = scan;
        let (namespace, footprint) = (self.shape.namespace.clone(), self.shape.footprint(counts.iter().copied()));
        let mut charge = Charge { namespace, footprint, ..Charge::of_quota(self.node, usage) };
        let gang = Gang::new(self.flavors, Some(&self.queue.spec), self.shape, &assignment);
        let (start, policy) = (self.shape.start, self.queue.spec.preemption);
        // The other two limits, which are asked only once the queue's is met.
        let seat = |ledger: &Ledger, books: &[Book]| {
            let shortage = books.iter().find_map(|book| ledger.namespace_shortage(*book, &charge, start));
            shortage.map_or_else(|| gang.seat(&ledger.nodes, books, &[]), Err)
        };
        let (victims, seated) = match (means, &reason) {
            (Means::None, Some(reason)) => return Plan::Blocked(reason.clone().into(), None),
            (Means::Wait, _) => (Vec::new(), seat(&self.books.ledger, &[Book::Settled])),
            (_, None) => (Vec::new(), seat(&self.books.ledger, self.horizon)),
            (_, Some(reason)) => {
                let preemptor = Preemptor {
                    rank: self.rank,
                    policy,
                    start,
                    charge: &charge,
                    short: &short,
                    gang: Some(&gang),
                    setting: self.setting,
                    least_loss: self.queue.spec.tuning.least_work_lost,
                    seeks_best: self.seeks_best,
                    may_borrow: self.may_borrow,
                };
                let quota_only = Charge::of_quota(self.node, charge.usage.clone());
                let mut choose = |preemptor: &Preemptor| {
                    Some(preemption::choose(self.books, preemptor)).filter(|victims| !victims.is_empty())
                };
                // If only other limits stand in the way of preempting, these victims bring out the one to name.
                let choice = || {
                    choose(&preemptor).or_else(|| {
                        choose(&Preemptor { charge: &quota_only, gang: None, seeks_best: false, ..preemptor })
                    })
                };
                let Some(victims) = self.may_evict.then(choice).flatten() else {
                    let entitled = policy.reclaim != Victims::Any
                        && self.books.ledger.namespace_shortage(Book::Settled, &charge, start).is_none();
                    return Plan::Blocked(
                        reason.clone().into(),
                        entitled.then_some(Room { assignment, charge, height }),
                    );
                };
                let seated = self.books.without(&victims, |ledger| seat(ledger, &[Book::Settled]));
                (victims, seated)
            }
        };
        charge.berths = match seated {
            Ok(berths) => berths,
            Err(reason) => return Plan::Blocked(reason.into(), None),
        };
        let room = Room { assignment, charge, height };
        match reason {
            None => Plan::Admit(room),
            Some(reason) if victims.is_empty() => Plan::Await(room, reason.into()),
            Some(_) => Plan::Preempt(room, victims),
        }
    }

    /// The room that is free for these counts. If the nodes refuse pod set `index`, the error is the most of it that they might take.
    fn free_room(&mut self, counts: &[u32], index: usize) -> Result<Room, Option<u32>> {
        let may_evict = std::mem::replace(&mut self.may_evict, false);
        let plan = self.plan_for(counts);
        self.may_evict = may_evict;
        let limits =
            self.books.ledger.namespaces.get(&self.shape.namespace).filter(|_| self.shape.start != Start::Elsewhere);
        let mut used = self.shape.pod_sets.iter().zip(counts).filter(|(_, count)| **count > 0);
        let refused = limits.is_some_and(|limits| used.any(|(set, _)| limits.refuses(&set.usage).is_some()));
        match plan {
            Plan::Admit(room) if !refused => Ok(room),
            // Another flavor may have had more nodes.
            Plan::Blocked(Wait { reason: Reason::Nodes { pod_set, at_most, .. }, .. }, _)
                if self.without_nodes.is_empty() =>
            {
                Err((pod_set == self.shape.pod_sets[index].name).then_some(at_most))
            }
            _ => Err(None),
        }
    }

    /// Raises each count in turn towards `most`, as far as there is free room. Returns the last room found.
    fn fill(&mut self, counts: &mut [u32], most: &[u32]) -> Option<Room> {
        let mut found = None;
        for (index, most) in most.iter().enumerate() {
            let (mut low, mut high) = (counts[index], *most);
            let mut next = high;
            while low < high {
                counts[index] = next;
                match self.free_room(counts, index) {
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

    /// Pods above the minimum take only room that is free: nobody is evicted for them.
    fn grow(&mut self, room: Room, mut counts: Vec<u32>) -> Room {
        self.fill(&mut counts, &self.shape.counts()).unwrap_or(room)
    }

    fn count_what_fits(&mut self, mut wait: Wait, least: &[u32]) -> Wait {
        if self.shape.start == Start::Gang && !self.shape.is_pooled {
            let mut fits = vec![0; least.len()];
            self.fill(&mut fits, least);
            wait.partial = Some(PartialFit { fits, needed: least.iter().copied().map(u64::from).sum() });
        }
        wait
    }
}
