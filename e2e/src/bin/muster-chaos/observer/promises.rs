//! What must hold at every change, for all promises but the third.
//!
//! Muster learns late that room has come free, but charges for it from the moment that it decides.
//! So whatever it knew, the true books must bear each admission at the revision where it is stored.

use muster_e2e::{View, kinds::*, quantity::millis};

use super::{Observer, Step, Verdict, Work, books::limits, require};
use crate::piece::BYSTANDER;

impl Step<'_> {
    pub fn admits(&self) -> bool {
        self.after.has_admission() && !self.before.has_admission()
    }

    pub fn evicts(&self) -> bool {
        self.after.is_evicted() && !self.before.is_evicted()
    }
}

impl Observer {
    pub(super) fn judge(&mut self, step: &Step) -> Verdict {
        if step.piece.starts_with(BYSTANDER) {
            return is_untouched(step);
        }
        if step.admits() {
            self.quota_is_real(step.after)?;
            self.gang_fits(step)?;
        }
        self.seen.pods += usize::from(step.after.live > step.before.live);
        self.seen.stragglers += step.after.stragglers.len() - step.before.stragglers.len();
        self.seen.rollbacks += usize::from(step.evicts() && !step.after.shows("Evicted=True/Preempted"));
        pods_are_covered(step)?;
        gang_ran_whole(step)?;
        admission_outlasts_pods(step)?;
        runs_undisturbed(step)?;
        self.waits_with_a_reason(step)
    }

    fn quota_is_real(&mut self, work: &Work) -> Verdict {
        let name = &work.queue;
        require(self.queues.contains_key(name), 1, || format!("there is no ClusterQueue {name}"))?;
        let ((nominal, most), usage) = (limits(&self.queues[name]), self.usage(name));
        self.seen.admissions += 1;
        self.seen.borrowing_admissions += usize::from(usage > nominal);
        let over = |what: &str, usage: i128, limit: i128| {
            let cohort: Vec<_> = self.cohort_of(name).map(View::name).collect();
            let charged = self.works.iter().filter(|(_, work)| work.charge() > 0 && cohort.contains(&&*work.queue));
            let charged: Vec<_> = charged.map(|(piece, work)| (piece, &work.queue, work.charge())).collect();
            format!("its admission takes {what} {name} to {usage}m, over {limit}m: {charged:?}")
        };
        require(most.is_none_or(|most| usage <= most), 1, || over("ClusterQueue", usage, most.unwrap_or(0)))?;
        let shared: i128 = self.cohort_of(name).map(|queue| limits(queue).0).sum();
        let usage: i128 = self.cohort_of(name).map(|queue| self.usage(queue.name())).sum();
        require(usage <= shared, 1, || over("the cohort of", usage, shared))
    }

    /// It is admitted with all of its pods, and they fit the ResourceQuota beside those that live or are due.
    fn gang_fits(&self, step: &Step) -> Verdict {
        let Some(size) = step.after.gang_size() else { return Ok(()) };
        let count = step.change.number("/status/admission/podSetAssignments/0/count");
        require(count >= size, 2, || format!("it is admitted with {count} of its {size} pods"))?;
        let Some(quota) = self.resource_quotas.get(&step.after.namespace) else { return Ok(()) };
        let due = |work: &Work| work.owner.is_some() && work.made == 0 && work.may_run();
        let neighbours = self.works.values().filter(|work| work.namespace == step.after.namespace);
        let taken: i128 = neighbours.map(|work| if due(work) { work.reserved } else { work.live }).sum();
        let hard = millis(&quota.at("/spec/hard")["requests.cpu"]);
        require(taken <= hard, 2, || format!("its admission takes the ResourceQuota to {taken}m, over {hard}m"))
    }

    fn waits_with_a_reason(&mut self, step: &Step) -> Verdict {
        let condition =
            step.change.condition(if step.change.kind == POD_GROUP { "PodGroupScheduled" } else { "QuotaReserved" });
        if condition["status"] != "False" {
            return Ok(());
        }
        self.seen.reasons += 1;
        let (reason, message) = (condition.text("/reason"), condition.text("/message"));
        let is_about_room = reason.starts_with("WaitingFor") || reason == "ExceedsMaxQuota";
        let explains = !message.is_empty() && (!is_about_room || message.contains(|c: char| c.is_ascii_digit()));
        require(explains, 5, || format!("it waits as {reason}, and says only {message:?}"))
    }
}

/// A pod that appears, or loses its gate, is within its Workload's reservation.
fn pods_are_covered(step: &Step) -> Verdict {
    let (live, reserved) = (step.after.live, step.after.reserved);
    let promise = if step.after.gang_size().is_some() && reserved == 0 { 2 } else { 1 };
    require(live <= step.before.live || live <= reserved, promise, || {
        format!("with pod {}, its pods request {live}m, and {reserved}m is reserved", step.change.name())
    })
}

fn gang_ran_whole(step: &Step) -> Verdict {
    let ended = step.change.kind == POD_GROUP && step.change.phase() == "Succeeded";
    let Some(size) = step.after.gang_size().filter(|_| ended) else { return Ok(()) };
    let succeeded = step.after.succeeded.len() as i64;
    let had_ended = step.before.owner.as_ref().is_some_and(|group| group.phase() == "Succeeded");
    require(had_ended || succeeded >= size, 2, || {
        format!("it has succeeded with {succeeded} of {size} pods in one start")
    })
}

fn admission_outlasts_pods(step: &Step) -> Verdict {
    let is_guarded =
        |work: &Work| work.workload.iter().any(|workload| !workload.items("/metadata/finalizers").is_empty());
    let lost = |has: &dyn Fn(&Work) -> bool| has(step.before) && !has(step.after);
    require(step.after.live == 0 || !(lost(&Work::has_admission) || lost(&is_guarded)), 4, || {
        format!("its Workload lost its admission or its finalizer while its pods request {}m", step.after.live)
    })
}

/// No fault is a reason to stop work: only a preemption is, or a start that the API server refused.
fn runs_undisturbed(step: &Step) -> Verdict {
    let Step { change, before, after, .. } = step;
    let rolled_back = before.owner.iter().any(|group| group.shows("PodGroupScheduled=False/CreateRefused"));
    let suspended = |work: &Work| work.owner.iter().any(|job| job.at("/spec/suspend") == true);
    let stopped = match change.kind {
        WORKLOAD if step.evicts() => !change.shows("Evicted=True/Preempted"),
        WORKLOAD => !(after.has_admission() || before.is_deleted() || (change.removed && before.owner.is_none())),
        JOB => suspended(after) && !suspended(before),
        // A bare pod's own tenant may delete it.
        POD if change.name() != step.piece => {
            let was_staying =
                before.pods.get(change.uid()).is_some_and(|pod| pod.is_live_pod() && !pod.is_terminating());
            was_staying && (change.is_terminating() || change.removed)
        }
        _ => false,
    };
    require(!stopped || !before.may_run() || rolled_back, 4, || "it was stopped for no reason".into())
}

fn is_untouched(step: &Step) -> Verdict {
    let change = step.change;
    let metadata = change.at("/metadata").to_string();
    let marked = metadata.contains("kueue.x-k8s.io/") || metadata.contains("\"muster.dev/");
    let held = change.kind == WORKLOAD || change.is_gated() || change.at("/spec/suspend") == true;
    require(!marked && !held, 6, || {
        format!("it has no queue, and {} {} is held or marked", change.kind.name, change.name())
    })
}
