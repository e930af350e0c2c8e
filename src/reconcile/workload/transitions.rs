//! The changes that a Workload's status goes through, each as one edit.

use std::sync::Arc;

use super::eviction::{EvictionCause, NODE_FAILURES, ON_REQUEST, OUT_OF_SYNC, OUT_OF_TIME};
use super::observed::Observed;
use crate::api::Workload;
use crate::api::condition::{Moment, Truth};
use crate::api::kueue::conditions::{
    ADMITTED, BUDGET_SPENT, DRAIN_OVERDUE, EVICTED, FINISHED, MOVED, NODE_MAINTENANCE, PODS_READY, PREEMPTED,
    QUOTA_CLAIMED, QUOTA_RESERVED, REQUEUED,
};
use crate::api::kueue::{
    Admission, AdmissionCheckState, CheckState, Delay, EvictionCount, PodCount, PodSetAssignment, PodSetRequest,
    TopologyAssignment, WorkloadStatus,
};
use crate::api::quantity::{self, Quantity};
use crate::api::queue_policy::{START_RESERVED, TERMINATED, TIME_LIMIT};
use crate::engine::units::Time;
use crate::engine::workload::{PodSet, Shape};
use crate::state::Cache;
use crate::state::claims::Shared;
use crate::state::records::Admit;
use crate::state::stranded::REASON;
use crate::state::{Memo, PodRef};

pub const WAIT_FOR_START: &str = "WaitForStart";

pub struct StatusEdit {
    pub status: WorkloadStatus,
    pub memo: Memo,
    pub at: Moment,
}

impl StatusEdit {
    pub fn set(&mut self, kind: &str, is_true: bool, reason: &str, message: &str) {
        self.status.conditions.set(self.at, kind, is_true, reason, message);
    }

    pub fn reserve(&mut self, admit: &Admit) {
        let queue = admit.queue.clone().unwrap_or_default();
        let sets = admit.shape.pod_sets.iter().zip(&admit.assignment.0).map(|(set, grant)| PodSetAssignment {
            name: set.name.clone(),
            flavors: grant
                .flavors
                .iter()
                .map(|(resource, flavor)| (resource.to_string(), flavor.to_string()))
                .collect(),
            resource_usage: (grant.flavors.iter())
                .map(|(resource, _)| {
                    (resource.to_string(), Quantity::of(resource, set.need(resource, grant.count).unwrap_or_default()))
                })
                .collect(),
            count: Some(grant.count),
            topology_assignment: grant.domains.as_ref().and_then(TopologyAssignment::of),
            delayed_topology_request: grant.domains.as_ref().filter(|it| it.entries.is_empty()).map(|_| Delay::Pending),
        });
        self.take(Admission { cluster_queue: queue.to_string(), pod_set_assignments: sets.collect() }.into());
    }

    /// Starts anew on the quota that it has, in other domains.
    pub fn move_in(&mut self, workload: &Workload, domains: Vec<Option<TopologyAssignment>>) {
        self.assign(workload, domains);
        self.status.admission.clone().into_iter().for_each(|admission| self.take(admission));
    }

    /// Takes the domains of each pod set, where there are any.
    pub fn assign(&mut self, workload: &Workload, domains: Vec<Option<TopologyAssignment>>) {
        let Some(admission) = self.status.admission.as_mut().map(Arc::make_mut) else { return };
        for (set, new) in workload.spec.pod_sets.iter().zip(domains).filter(|(_, new)| new.is_some()) {
            if let Some(admitted) = admission.pod_set_assignments.iter_mut().find(|it| it.name == set.name) {
                admitted.topology_assignment = new;
                admitted.delayed_topology_request = admitted.delayed_topology_request.and(Some(Delay::Ready));
            }
        }
    }

    fn take(&mut self, admission: Arc<Admission>) {
        let queue = admission.cluster_queue.clone();
        self.unreserve();
        self.requeue();
        self.status.admission = Some(admission);
        self.set(QUOTA_RESERVED, true, QUOTA_RESERVED, &format!("Quota is reserved in ClusterQueue {queue}"));
        for kind in [EVICTED, PREEMPTED] {
            self.status.conditions.retract(self.at, kind, QUOTA_RESERVED, "It holds quota again");
        }
        self.status.conditions.remove(QUOTA_CLAIMED);
        self.status.conditions.remove(START_RESERVED);
    }

    pub fn evict(&mut self, eviction: &EvictionCause) {
        self.set(EVICTED, true, eviction.reason(), eviction.message());
        let (reason, cause) = eviction.reason().split_once("DueTo").unwrap_or((eviction.reason(), ""));
        let counts = &mut self.status.scheduling_stats.get_or_insert_default().evictions;
        match counts.iter_mut().find(|known| known.reason == reason && known.underlying_cause == cause) {
            Some(known) => known.count = known.count.saturating_add(1),
            None => counts.push(EvictionCount { reason: reason.into(), underlying_cause: cause.into(), count: 1 }),
        }
        match eviction {
            EvictionCause::Preempted { by, message, terminal } => {
                self.memo.preemptor = Some(by.clone());
                self.set(PREEMPTED, true, by.grounds.code(), message);
                if *terminal {
                    let why =
                        format!("{message}. It will not run again, since its QueuePolicy has onPreempt: Terminate");
                    self.set(TERMINATED, true, PREEMPTED, &why);
                }
            }
            EvictionCause::RolledBack { until, .. } | EvictionCause::Retry { until, .. } => {
                let state = self.status.requeue_state.get_or_insert_default();
                (state.count, state.requeue_at) =
                    (Some(state.count.unwrap_or(0).saturating_add(1)), until.map(Into::into));
            }
            EvictionCause::Moved { by, to, .. } => {
                (self.memo.preemptor, self.memo.moves_to) = (Some(by.clone()), Some(to.clone()));
                self.memo.moved_at = Some(self.at.now.ceil_second().into());
            }
            EvictionCause::OutOfTime { terminal } => {
                (self.status.requeue_state, self.status.accumulated_past_execution_time_seconds) = (None, None);
                if *terminal {
                    let why = "It has used up its time limit, and its QueuePolicy has onTimeLimit: Fail";
                    self.set(TERMINATED, true, "TimeLimitExceeded", why);
                }
            }
            EvictionCause::Deactivated
            | EvictionCause::OutOfTries
            | EvictionCause::Paused
            | EvictionCause::Requeued
            | EvictionCause::Rejected { .. } => self.status.requeue_state = None,
            EvictionCause::ClusterQueueStopped
            | EvictionCause::LocalQueueStopped
            | EvictionCause::NodeFailures { .. }
            | EvictionCause::Stopped { .. }
            | EvictionCause::Outgrown(_) => {}
        }
    }

    /// Gives up the quota of an evicted Workload.
    pub fn release(&mut self, is_active: bool) {
        self.unreserve();
        self.set(
            QUOTA_RESERVED,
            false,
            if is_active { "PendingEvaluation" } else { "Deactivated" },
            "It holds no quota",
        );
        if let Some(evicted) = self.status.conditions.if_true(EVICTED).cloned() {
            let returns = [PREEMPTED, ON_REQUEST, OUT_OF_SYNC, MOVED, NODE_FAILURES, BUDGET_SPENT, NODE_MAINTENANCE]
                .contains(&&*evicted.reason)
                && !self.status.conditions.is_true(TERMINATED);
            self.set(REQUEUED, returns, &evicted.reason, &evicted.message);
        }
    }

    /// Clears whatever is left of an admission, and adds its length to the execution time.
    pub fn unreserve(&mut self) {
        let conditions = &self.status.conditions;
        let evicted = conditions.if_true(EVICTED);
        if let Some(admitted) =
            conditions.if_true(ADMITTED).filter(|_| evicted.is_none_or(|evicted| evicted.reason != OUT_OF_TIME))
        {
            let ran = evicted
                .map_or(self.at.now, |evicted| evicted.last_transition_time.time())
                .since(admitted.last_transition_time.time());
            let total = self.status.accumulated_past_execution_time_seconds.get_or_insert(0);
            *total = total.saturating_add(ran.as_secs().try_into().unwrap_or(0));
        }
        let admitted = self.status.conditions.get(ADMITTED);
        if self.status.admission.is_some() || admitted.is_some_and(|admitted| admitted.reason != "NoReservation") {
            self.reset_checks();
        }
        if self.status.conditions.get(ADMITTED).is_none_or(|admitted| admitted.reason != "NoReservation") {
            self.set(ADMITTED, false, "NoReservation", "It holds no quota");
        }
        if self.status.conditions.get(PODS_READY).is_some_and(|ready| ready.reason != WAIT_FOR_START) {
            self.await_start();
        }
        if self.status.conditions.get(DRAIN_OVERDUE).is_some_and(|overdue| overdue.reason != REASON) {
            self.status.conditions.remove(DRAIN_OVERDUE);
        }
        self.status.conditions.remove(TIME_LIMIT);
        self.status.admission = None;
        self.status.unhealthy_nodes.clear();
    }

    /// Keeps `DrainOverdue` true for as long as there are such pods, and no longer.
    pub fn report_stranded(&mut self, pods: &[&PodRef]) {
        let Some(pod) = pods.first() else { return self.status.conditions.remove(DRAIN_OVERDUE) };
        let message = format!(
            "{} pods of an earlier admission are still terminating, such as {}. They stay charged, apart from it",
            pods.len(),
            pod.meta.name
        );
        self.set(DRAIN_OVERDUE, true, REASON, &message);
    }

    /// Says that whatever kept it out of its queue after an eviction is over.
    pub fn requeue(&mut self) {
        if let Some(state) = &mut self.status.requeue_state {
            state.requeue_at = None;
        }
        let Some(held) = self.status.conditions.get(REQUEUED).filter(|requeued| requeued.status == Truth::False) else {
            return;
        };
        let (reason, message) = match held.reason.as_str() {
            "ClusterQueueStopped" => ("ClusterQueueRestarted", "Its ClusterQueue admits work again"),
            "LocalQueueStopped" => ("LocalQueueRestarted", "Its LocalQueue admits work again"),
            other if other.starts_with("Deactivated") || other == "Paused" => ("Reactivated", "It was activated again"),
            _ => ("BackoffFinished", "Its backoff is over"),
        };
        self.set(REQUEUED, true, reason, message);
    }

    pub fn finish(&mut self, reason: &str, message: &str) {
        self.set(FINISHED, true, reason, message);
        self.status.conditions.remove(QUOTA_CLAIMED);
        self.status.conditions.remove(START_RESERVED);
    }

    /// Lists as reclaimable the pods that its owner has no more use for.
    pub fn reclaim(&mut self, observed: &Observed) {
        if observed.is_ours() {
            let sets = observed.object.body.spec.pod_sets.iter().enumerate();
            let unused = sets
                .map(|(index, set)| PodCount { name: set.name.clone(), count: set.count - observed.most(index, set) });
            self.status.reclaimable_pods = unused.filter(|pods| pods.count > 0).collect();
        }
    }

    /// Cuts the admission down to pod sets that have become smaller.
    pub fn shrink(&mut self, cache: &Cache, namespace: &str, workload: &Workload) {
        let mut shared = Shared::default();
        for admitted in
            self.status.admission.iter_mut().flat_map(|admission| &mut Arc::make_mut(admission).pod_set_assignments)
        {
            let set = workload.spec.pod_sets.iter().find(|set| set.name == admitted.name);
            let shared = shared.cost(cache, namespace, set.map_or(&[][..], |set| set.template.claims()));
            if let Some((set, all)) = set.zip(admitted.count).filter(|(set, all)| set.count < *all) {
                admitted.resource_usage =
                    quantity::list(&quantity::checked(&admitted.resource_usage).map(|name, amount| {
                        let once = shared.get(name).min(amount);
                        (amount - once).share(set.count, all) + once * set.count.min(1)
                    }));
                admitted.count = Some(set.count);
            }
        }
    }

    pub fn list_requests(&mut self, shape: &Shape) {
        let total = |set: &PodSet| PodSetRequest {
            name: set.name.clone(),
            resources: quantity::list(&set.requests.map(|name, each| each * set.count + set.shared.get(name))),
        };
        self.status.resource_requests = Arc::new(shape.pod_sets.iter().map(total).collect());
    }

    /// A check's state holds for one reservation only.
    pub fn reset_checks(&mut self) {
        let reset = |check: &AdmissionCheckState| match check.state {
            CheckState::Pending => check.clone(),
            CheckState::Retry => {
                pending_check(&check.name, Some(check.retry_count.unwrap_or(0).saturating_add(1)), self.at.now)
            }
            CheckState::Ready | CheckState::Rejected => pending_check(&check.name, None, self.at.now),
        };
        self.status.admission_checks = self.status.admission_checks.iter().map(reset).collect();
    }

    pub fn await_start(&mut self) {
        self.set(PODS_READY, false, WAIT_FOR_START, "Not all its pods are ready");
    }
}

pub fn pending_check(name: &str, retry_count: Option<u32>, now: Time) -> AdmissionCheckState {
    AdmissionCheckState {
        name: name.into(),
        state: CheckState::Pending,
        message: String::new(),
        last_transition_time: now.into(),
        requeue_after_seconds: None,
        retry_count,
        pod_set_updates: Vec::new(),
    }
}
