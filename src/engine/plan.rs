//! Weighs one waiting workload against all limits: start it, evict for it, or let it wait.
//!
//! Planning changes nothing. `pass` and `claims` act on the plan.

use std::collections::HashMap;

use super::books::{Books, Charge};
use super::flavors::{Means, Offsets, Scan};
use super::placement::{Flavor, Labels};
use super::policy::Victims;
use super::preemption::{self, Preemptor, Victim};
use super::queue::Queue;
use super::quota::{Book, NodeId};
use super::reason::{PartialFit, Reason, Wait};
use super::units::{FlavorName, Namespace, Tally};
use super::workload::{Assignment, Rank, Shape, Start};

/// With many pod sets and flavors the combinations explode, and one workload must not stall the pass.
const MOST_SCANS: usize = 64;

pub(super) struct Planner<'a> {
    pub books: &'a mut Books,
    pub flavors: &'a HashMap<FlavorName, Flavor>,
    pub namespaces: &'a HashMap<Namespace, Labels>,
    pub node: NodeId,
    pub queue: &'a Queue,
    pub rank: Rank,
    pub shape: &'a Shape,
    /// Off while asking only what is free.
    pub may_evict: bool,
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
    /// Between queues, the plan that borrows least goes first.
    pub fn height(&self) -> u32 {
        match self {
            Self::Admit(room) | Self::Preempt(room, _) | Self::Await(room, _) | Self::Blocked(_, Some(room)) => {
                room.height
            }
            Self::Blocked(_, None) => 0,
        }
    }
}

impl Planner<'_> {
    pub fn plan(&mut self) -> Plan {
        if let Some(reason) = self.barred() {
            return Plan::Blocked(reason.into(), None);
        }
        let least = self.shape.min_counts();
        match self.plan_for(&least) {
            Plan::Admit(room) => Plan::Admit(self.grow(room, least)),
            Plan::Await(room, wait) => Plan::Await(room, self.count_what_fits(wait, &least)),
            Plan::Blocked(wait, room) => Plan::Blocked(self.count_what_fits(wait, &least), room),
            preempt @ Plan::Preempt(..) => preempt,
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

    /// A search that stopped at a flavor goes on behind it if the workload as a whole comes to nothing.
    fn plan_for(&mut self, counts: &[u32]) -> Plan {
        let mut scan = self.scan(counts, &[]);
        let mut tried: Vec<Offsets> = Vec::new();
        let mut resume = std::mem::take(&mut scan.resume);
        let first = self.judge(scan, counts);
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
        first
    }

    fn judge(&mut self, scan: Scan, counts: &[u32]) -> Plan {
        let Scan { assignment, usage, means, height, short, reason, .. } = scan;
        let (namespace, start) = (self.shape.namespace.clone(), self.shape.start);
        let footprint = self.shape.footprint(counts.iter().copied());
        let room = Room { assignment, charge: Charge { queue: self.node, usage, namespace, footprint }, height };
        let shortage = |books: &Books, book| books.ledger.namespace_shortage(book, &room.charge, start);
        let Some(reason) = reason else {
            return match shortage(self.books, Book::Settled).or_else(|| shortage(self.books, Book::Now)) {
                Some(reason) => Plan::Blocked(reason.into(), None),
                None => Plan::Admit(room),
            };
        };
        if means == Means::None {
            return Plan::Blocked(reason.into(), None);
        }
        let lasting = shortage(self.books, Book::Settled);
        if means == Means::Wait {
            return match lasting {
                Some(reason) => Plan::Blocked(reason.into(), None),
                None => Plan::Await(room, reason.into()),
            };
        }
        let policy = self.queue.spec.preemption;
        if self.may_evict {
            let preemptor = Preemptor { rank: self.rank, policy, start, charge: &room.charge, short: &short };
            let victims = preemption::choose(self.books, &preemptor);
            if !victims.is_empty() {
                return Plan::Preempt(room, victims);
            }
            if let Some(lasting) = lasting {
                // Name the ResourceQuota if it is all that stands in the way of preempting.
                let quota_only = Charge { footprint: Tally::default(), ..room.charge.clone() };
                let evictable =
                    !preemption::choose(self.books, &Preemptor { charge: &quota_only, ..preemptor }).is_empty();
                return Plan::Blocked(if evictable { lasting } else { reason }.into(), None);
            }
        }
        Plan::Blocked(reason.into(), (policy.reclaim != Victims::Any).then_some(room))
    }

    fn free_room(&mut self, counts: &[u32]) -> Option<Room> {
        let may_evict = std::mem::replace(&mut self.may_evict, false);
        let plan = self.plan_for(counts);
        self.may_evict = may_evict;
        let limits =
            self.books.ledger.namespaces.get(&self.shape.namespace).filter(|_| self.shape.start != Start::Elsewhere);
        let mut used = self.shape.pod_sets.iter().zip(counts).filter(|(_, count)| **count > 0);
        let refused = limits.is_some_and(|limits| used.any(|(set, _)| limits.refuses(&set.usage).is_some()));
        match plan {
            Plan::Admit(room) if !refused => Some(room),
            _ => None,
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
                match self.free_room(counts) {
                    Some(room) => (low, found) = (next, Some(room)),
                    None => high = next - 1,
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
        if self.shape.start == Start::Gang {
            let mut fits = vec![0; least.len()];
            self.fill(&mut fits, least);
            wait.partial = Some(PartialFit { fits, needed: least.iter().copied().map(u64::from).sum() });
        }
        wait
    }
}
