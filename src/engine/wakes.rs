//! What has changed since the last pass, and so which queues are worth another look.

use std::collections::BTreeSet;

use super::books::{Charge, Ledger};
use super::outlook::Outlooks;
use super::quota::PoolId;
use super::units::{IdMap, Namespace, Time, WorkloadId};
use super::waiting::LineId;
use super::workload::Shape;

#[derive(Debug, Default)]
pub struct Wakes {
    /// Nodes, or the pods on them, may have changed.
    pub nodes: bool,
    /// Queues in whose tree room may have come free.
    pub trees: BTreeSet<PoolId>,
    /// The queues whose blocked head kept room from others in its last round.
    pub earmarking: BTreeSet<PoolId>,
    /// Queues in whose tree room was taken, which outdates the numbers in reasons, and when to redo those.
    pub outdated: BTreeSet<PoolId>,
    pub refresh_at: Option<Time>,
    /// When some work must next begin to stop, to be gone before maintenance.
    pub stop_at: Option<Time>,
    /// The running work that has changed, or whose nodes have.
    pub may_stop: BTreeSet<WorkloadId>,
    pub sweep: Sweep,
    pub put_off: PutOff,
    pub outlooks: Outlooks,
    /// When a queue's waiting work may do more than now, although nothing has happened. Each has one at most.
    alarms: BTreeSet<(Time, PoolId)>,
    alarm_of: IdMap<PoolId, Time>,
    /// The queues with work that waits under a namespace's ResourceQuotas.
    listeners: IdMap<Namespace, BTreeSet<PoolId>>,
    /// The queues with gangs that wait.
    node_listeners: BTreeSet<PoolId>,
}

/// The reasons that are still to be redone, where there were too many for one round.
#[derive(Debug, Default)]
pub struct Sweep {
    pub due_at: Option<Time>,
    pub queues: BTreeSet<PoolId>,
    /// The queue whose turn it is, and the heads of its lines that are left.
    pub queue: Option<PoolId>,
    pub heads: Vec<WorkloadId>,
}

/// The searches for nodes that calls had no steps left for.
#[derive(Debug, Default)]
pub struct PutOff {
    pub due_at: Option<Time>,
    pub lines: BTreeSet<(PoolId, LineId)>,
    /// How often in a row they were due, and gave way to a decision.
    pub gave_way: u8,
    /// The one that was made last.
    pub last: Option<(PoolId, LineId)>,
    /// The effort from which this call puts searches off, if it does.
    pub limit: Option<u64>,
    /// The roots under which it does not, because a decision there depends on them.
    pub urgent: BTreeSet<PoolId>,
}

impl Wakes {
    pub fn freed(&mut self, charge: &Charge) {
        self.trees.insert(charge.queue);
        self.namespace(&charge.namespace);
        self.nodes_freed();
    }

    pub fn nodes_freed(&mut self) {
        self.nodes = true;
        self.trees.append(&mut self.node_listeners);
    }

    pub fn nodes_taken(&mut self) {
        self.nodes = true;
        self.outdated.extend(&self.node_listeners);
    }

    pub fn namespace(&mut self, namespace: &Namespace) {
        self.trees.extend(self.listeners.remove(namespace).into_iter().flatten());
    }

    pub fn taken(&mut self, charge: &Charge) {
        self.outdated.insert(charge.queue);
        self.outdated.extend(self.listeners.get(&charge.namespace).into_iter().flatten());
    }

    pub fn listen(&mut self, ledger: &Ledger, shape: &Shape, queue: PoolId) {
        let namespace = &shape.namespace;
        if shape.needs_nodes() {
            self.node_listeners.insert(queue);
        }
        if ledger.limits(namespace).is_some() {
            self.listeners.entry(namespace.clone()).or_default().insert(queue);
        }
    }

    /// The earlier alarm stands. The round that it causes sets the later one again.
    pub fn set_alarm(&mut self, queue: PoolId, at: Time) {
        let known = self.alarm_of.entry(queue).or_insert(at);
        self.alarms.remove(&(*known, queue));
        *known = at.min(*known);
        self.alarms.insert((*known, queue));
    }

    pub fn next_alarm(&self) -> Option<Time> {
        self.alarms.first().map(|(at, _)| *at)
    }

    pub fn ring(&mut self, now: Time) {
        while self.next_alarm().is_some_and(|at| at <= now)
            && let Some((_, queue)) = self.alarms.pop_first()
        {
            self.alarm_of.remove(&queue);
            self.trees.insert(queue);
        }
    }
}
