//! Preemptions that must wait: for the preemptor's own `waitSeconds`, or for its victims' `minRuntimeSeconds`.

use super::books::Held;
use super::least_need;
use super::plan::{Plan, Planner};
use super::preemption::Setting;
use super::quota::NodeId;
use super::reason::Reason;
use super::units::Time;

impl Setting<'_> {
    /// Until when running work is safe from a preemptor in the queue `home`, if it ever was.
    pub(super) fn safe_until(&self, held: &Held, home: NodeId) -> Option<Time> {
        let queue = held.charge.queue;
        let least = self.protective.contains(&queue).then(|| self.queues[&queue].spec.tuning.min_runtime)?;
        // Another queue can only ever evict it for quota that it borrows.
        Some(held.run.started? + if queue == home { least } else { least.min(self.rules.max_borrowed_protection) })
    }
}

impl Planner<'_> {
    /// Where it could evict later but not now, the plan is blocked with the first instant at which it can.
    pub(super) fn plan_in_time(&mut self, counts: &[u32]) -> Plan {
        let (now, ready_at) = (self.setting.now, self.ready_at);
        let is_timed = ready_at > now || !self.setting.protective.is_empty();
        if !is_timed || !self.may_evict || !self.queue.spec.preemption.is_enabled() {
            return self.plan_for(counts);
        }
        self.may_evict = ready_at <= now;
        let plan = self.plan_for(counts);
        self.may_evict = true;
        if !matches!(plan, Plan::Blocked(..)) {
            return plan;
        }
        let (instants, mut found) = (self.instants(), None);
        // The last instant is tried first, since mostly no eviction would ever help.
        let (mut low, mut high) = (0, instants.len());
        while low < high {
            let next = if found.is_some() { low.midpoint(high) } else { high - 1 };
            self.setting.at = instants[next];
            match self.plan_for(counts) {
                Plan::Preempt(room, victims) => (high, found) = (next, Some((instants[next], room, victims))),
                _ => low = next + 1,
            }
        }
        self.setting.at = now;
        let Some((at, mut room, victims)) = found else { return plan };
        let protected = at > ready_at;
        // What its victims will free need not be kept for it meanwhile.
        for held in victims.iter().filter(|_| protected).filter_map(|victim| self.books.get(victim.id)) {
            room.charge.usage = room.charge.usage.map(|slot, need| (need - held.charge.usage.get(slot)).or_zero());
        }
        let reason = Reason::Deferred { need: least_need(self.shape), victims: victims.len(), at, protected };
        Plan::Blocked(reason.into(), Some(room))
    }

    /// The times to come at which it may evict more than before, in order.
    pub(super) fn instants(&self) -> Vec<Time> {
        let (setting, tree) = (&self.setting, &self.books.ledger.tree);
        let near = setting.protective.iter().filter(|queue| tree.root(**queue) == tree.root(self.node));
        let ends =
            near.flat_map(|queue| self.books.running(*queue)).filter_map(|held| setting.safe_until(held, self.node));
        let mut instants: Vec<Time> =
            ends.chain([self.ready_at]).filter(|at| *at > setting.now && *at >= self.ready_at).collect();
        instants.sort_unstable();
        instants.dedup();
        instants
    }
}
