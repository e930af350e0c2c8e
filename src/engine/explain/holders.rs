//! Who holds the quota that a waiting workload lacks, and what keeps each of them from being preempted for it.

use std::collections::BTreeSet;

use super::Shortfall;
use crate::engine::Engine;
use crate::engine::books::{Charge, Held};
use crate::engine::plan::Planner;
use crate::engine::policy::Victims;
use crate::engine::preemption::Place;
use crate::engine::quota::{Book, NodeId, Slot};
use crate::engine::reason::Reason;
use crate::engine::resource_quota::Meter;
use crate::engine::units::{Amount, Namespace, Resources, Time, WorkloadId};
use crate::engine::workload::Stage;

pub struct Obstructor {
    pub id: WorkloadId,
    /// Of what is lacking.
    pub uses: Resources,
    pub why_spared: WhySpared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WhySpared {
    Stopping,
    Overdue,
    /// Its minimum runtime lasts until then.
    Protected(Time),
    /// It will be preempted once the waiting workload has waited long enough.
    NotYet,
    /// It could be preempted, but all who could would not make room.
    NotEnough,
    /// The same, or the shares of the two sides do not allow it.
    Shares,
    /// Both were preempted before, and it comes earlier in the order that ends rings of evictions.
    Precedes,
    NeverWithinQueue,
    NeverReclaims,
    /// The waiting workload needs more than its queue owns, and may not preempt to borrow.
    AboveNominal,
    Priority,
    /// It has the same priority, and came first.
    Older,
    /// The waiting workload would borrow too, and may not preempt while it does.
    BothBorrow,
    WithinQuota,
    WithinCohort,
    /// It holds a ResourceQuota of the namespace, and nothing else that is lacking.
    ResourceQuota,
}

impl Engine {
    /// Those in its own queue first, and those most nearly preemptible before the others.
    pub fn obstructors(&mut self, id: WorkloadId, shortfalls: &[Shortfall]) -> Vec<Obstructor> {
        let Some(home) = self.waiters.get(&id).map(|waiter| waiter.queue) else { return Vec::new() };
        let reason = self.wait_in_full(id).map(|wait| wait.reason);
        if let (Some(Reason::ResourceQuota { quota, meter, .. }), []) = (&reason, shortfalls) {
            return self.holders_of(&self.waiters[&id].shape.namespace, quota, meter);
        }
        let tree = &self.books.ledger.tree;
        let lacks = shortfalls.iter().filter_map(|row| row.lack.as_ref().ok()).filter(|lack| lack.need <= lack.most);
        // Only work under the limit that binds can make room.
        let mut scopes: Vec<(Slot, NodeId, Amount)> = lacks
            .map(|lack| (lack.slot, lack.caps.last().map_or(tree.root(home), |cap| cap.node), lack.need))
            .collect();
        // A claimant waits for stopping work alone.
        let claim = self.claims.get(&id).map(|claim| &claim.charge.usage);
        let awaited = claim.into_iter().flat_map(|usage| usage.iter());
        let awaited = awaited.filter(|(slot, need)| *need > tree.available(Book::Now, home, **slot));
        scopes.extend(awaited.map(|(slot, need)| (*slot, tree.root(home), need)));
        let is_claimant = claim.is_some();

        let mut planner = self.planner(id);
        let ahead = if is_claimant || scopes.is_empty() { BTreeSet::new() } else { planner.ahead() };
        let (books, tree) = (&*planner.books, &planner.books.ledger.tree);
        let queues = tree.queues_under(tree.root(home), |_| !is_claimant && !scopes.is_empty());
        let running = queues.into_iter().flat_map(|queue| books.running(queue));
        let mut found = Vec::new();
        for held in running.chain(books.stopping()) {
            let queue = held.charge.queue;
            let is_under = |top: NodeId| queue == top || tree.ancestors(queue).any(|node| node == top);
            let contested =
                scopes.iter().filter(|(slot, top, _)| is_under(*top) && held.charge.usage.get(slot) > Amount::ZERO);
            let contested: Vec<(Slot, Amount)> = contested.map(|(slot, _, need)| (*slot, *need)).collect();
            if !contested.is_empty() {
                let uses = tree.by_resource(contested.iter().map(|(slot, _)| (*slot, held.charge.usage.get(slot))));
                let why_spared = planner.why_spared(held, &contested, reason.as_ref(), &ahead);
                found.push((
                    (queue != home, why_spared, held.victim_order()),
                    Obstructor { id: held.rank.id, uses, why_spared },
                ));
            }
        }
        found.sort_by_key(|(order, _)| *order);
        found.into_iter().map(|(_, obstructor)| obstructor).collect()
    }

    /// Pods that no Workload stands for count against a ResourceQuota too, and are not listed.
    fn holders_of(&self, namespace: &Namespace, quota: &str, meter: &Meter) -> Vec<Obstructor> {
        let limits = self.books.ledger.namespaces.get(namespace);
        let Some(quota) = limits.and_then(|it| it.quotas.iter().find(|it| it.name == quota)) else { return Vec::new() };
        let resource = match meter {
            Meter::Requests(resource) | Meter::Limits(resource) => resource.clone(),
            Meter::Pods | Meter::PodObjects => "pods".into(),
            Meter::VolumeClaims(key) => (&**key).into(),
        };
        let running = self.queues.keys().flat_map(|queue| self.books.running(*queue));
        let mut all =
            Vec::from_iter(running.chain(self.books.stopping()).filter(|it| it.charge.namespace == *namespace));
        all.sort_by_key(|held| held.victim_order());
        let found = all.into_iter().filter_map(|held| {
            let amount = quota.read(meter, &held.pods) + quota.read(meter, &held.charge.footprint);
            let why_spared = match held.stage {
                Stage::Running => WhySpared::ResourceQuota,
                Stage::Draining { .. } => WhySpared::Stopping,
                Stage::Overdue => WhySpared::Overdue,
            };
            let uses = Resources::from_iter([(resource.clone(), amount)]);
            (amount > Amount::ZERO).then_some(Obstructor { id: held.rank.id, uses, why_spared })
        });
        found.collect()
    }
}

impl Planner<'_> {
    /// The work that comes before it in the flavors that it would try, if it was preempted before.
    fn ahead(&mut self) -> BTreeSet<WorkloadId> {
        if !self.setting.was_preempted {
            return BTreeSet::new();
        }
        let charge = Charge::of_quota(self.node, self.scan(&self.shape.min_counts(), &[]).usage);
        Place::of(self.books, &self.setting, self.rank, &charge).ahead
    }

    /// The first rule of `preemption::candidates` that spares it.
    fn why_spared(
        &self,
        held: &Held,
        contested: &[(Slot, Amount)],
        reason: Option<&Reason>,
        ahead: &BTreeSet<WorkloadId>,
    ) -> WhySpared {
        let (tree, policy, queue) = (&self.books.ledger.tree, self.queue.spec.preemption, held.charge.queue);
        let (at_home, is_fair) = (queue == self.node, self.setting.rules.fair_sharing.is_some());
        let (own, other) = (self.rank.priority(), held.rank.priority());
        let is_shared = |node: NodeId| tree.ancestors(self.node).any(|above| above == node);
        let mut branch = std::iter::once(queue).chain(tree.ancestors(queue)).take_while(|node| !is_shared(*node));
        let borrows = |node: NodeId| contested.iter().any(|(slot, _)| tree.unused(node, *slot) < Amount::ZERO);
        let is_lender = contested.iter().all(|(slot, need)| tree.reach(self.node, *slot, *need).may_reclaim);
        let is_above = contested.iter().any(|(slot, need)| {
            *need > tree.quota(self.node, *slot).nominal && !tree.reach(self.node, *slot, *need).may_reclaim
        });
        let contends = is_fair && policy.reclaim != Victims::None;
        let outranks = other < own && policy.while_borrowing.is_some_and(|most| other <= most);
        let safe_until = self.setting.safe_until(held, self.node).filter(|until| *until > self.setting.now);
        match (held.stage, if at_home { policy.within_queue } else { policy.reclaim }) {
            (Stage::Draining { .. }, _) => WhySpared::Stopping,
            (Stage::Overdue, _) => WhySpared::Overdue,
            _ if !at_home && !borrows(queue) => WhySpared::WithinQuota,
            _ if !at_home && !branch.all(borrows) => WhySpared::WithinCohort,
            (_, Victims::None) if at_home => WhySpared::NeverWithinQueue,
            (_, Victims::None) => WhySpared::NeverReclaims,
            _ if is_above && !contends && policy.while_borrowing.is_none() => WhySpared::AboveNominal,
            (_, Victims::LowerPriority) if other >= own => WhySpared::Priority,
            (_, Victims::LowerOrNewerEqualPriority) if other > own => WhySpared::Priority,
            (_, Victims::LowerOrNewerEqualPriority) if other == own && held.rank.since <= self.rank.since => {
                WhySpared::Older
            }
            _ if !at_home && !is_fair && !is_lender && !outranks => WhySpared::BothBorrow,
            _ if held.run.was_preempted && ahead.contains(&held.rank.id) => WhySpared::Precedes,
            _ => match (safe_until, reason) {
                (Some(until), _) => WhySpared::Protected(until),
                (None, Some(Reason::Deferred { .. })) => WhySpared::NotYet,
                _ if is_fair && !at_home => WhySpared::Shares,
                _ => WhySpared::NotEnough,
            },
        }
    }
}

impl std::fmt::Display for WhySpared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Stopping => "it is stopping already",
            Self::Overdue => "it should have stopped and has not",
            Self::Protected(until) => return write!(f, "its minRuntimeSeconds protects it until {until}"),
            Self::NotYet => "it may be preempted, but not yet",
            Self::NotEnough => "preempting it would not let this start",
            Self::Shares => "fair shares spare it, or preempting it would not let this start",
            Self::Precedes => "both were preempted before, and it has the better right to its quota",
            Self::NeverWithinQueue => "withinClusterQueue is Never",
            Self::NeverReclaims => "it borrows, but reclaimWithinCohort is Never",
            Self::AboveNominal => "work larger than its queue's nominalQuota may not preempt",
            Self::Priority => "its priority is not lower",
            Self::Older => "it has the same priority, and is not newer",
            Self::BothBorrow => "both borrow, and borrowWithinCohort does not cover it",
            Self::ResourceQuota => "a full ResourceQuota evicts nobody",
            Self::WithinQuota => "it is within its own quota",
            Self::WithinCohort => "it borrows, but only within its own cohort",
        })
    }
}
