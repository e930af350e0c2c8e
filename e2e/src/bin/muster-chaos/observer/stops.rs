//! The fourth and eighth promises: work stops only for a cause that the history shows, stays charged until its pods are
//! gone, and is not said to have succeeded with a part undone.

use muster_e2e::{Change, View, kinds::*};

use super::{
    Observer, Step, Verdict, Work,
    books::{is_extra, seconds_until_eviction},
    places::sent_to,
    require,
    settings::Stop,
};
use crate::piece::{OUT_OF_TIME, REQUEUE, running_turn};
use crate::stage::QUEUE_POLICY;

impl Observer {
    pub(super) fn judge_stop(&mut self, step: &Step) -> Verdict {
        self.admission_outlasts_pods(step)?;
        self.all_of_it_ran(step)?;
        self.has_had_its_time(step)?;
        let Step { change, before, after } = step;
        if step.evicts() {
            *self.seen.evictions.entry(change.condition("Evicted").text("/reason").into()).or_default() += 1;
        }
        if self.withdrawn.contains(&after.name) || self.withdrawn.contains(change.made_for()) {
            return Ok(());
        }
        let suspended = |work: &Work| work.owner.iter().any(|job| job.at("/spec/suspend") == true);
        match change.kind {
            POD => self.deletion_has_a_cause(step),
            _ if !before.may_run() => Ok(()),
            JOB => require(suspended(before) || !suspended(after), 8, || "it was suspended without a cause".into()),
            WORKLOAD if step.evicts() => {
                let reason = change.condition("Evicted").text("/reason");
                require(self.is_true(reason, step) || self.may_cancel(before), 8, || {
                    format!("it was evicted as {reason}, and the history shows no such cause")
                })
            }
            WORKLOAD if before.is_growth() => Ok(()),
            WORKLOAD if !after.has_admission() => {
                require(self.may_cancel(before), 8, || "it lost its admission without a cause".into())
            }
            WORKLOAD => {
                require(after.is_plain() || after.is_for_gated_member() || !change.shows("Finished=True"), 8, || {
                    "its Workload is finished, and its work has not ended".into()
                })
            }
            _ => Ok(()),
        }
    }

    /// No fault is a reason to stop work, and nor is an edit that does not ask for that.
    pub(super) fn is_true(&self, reason: &str, Step { change, before, .. }: &Step) -> bool {
        let (settings, since) = (&self.settings, before.undecided_at);
        let drains = |stop: Option<Stop>| stop == Some(Stop::HoldAndDrain);
        match reason {
            // The claims and the moves judge these.
            "Preempted" | "Moved" => true,
            "ClusterQueueStopped" => {
                settings.queues.knowable(since).any(|it| drains(it.get(&before.queue).map(|it| it.stop)))
            }
            "LocalQueueStopped" => {
                settings.local_queues.knowable(since).any(|it| drains(it.get(&before.namespace).map(|it| it.stop)))
            }
            "AdmissionCheck" => {
                let checks = before.workload.iter().flat_map(|workload| workload.items("/status/admissionChecks"));
                checks.map(|check| &check["state"]).any(|state| state == "Retry")
            }
            "Deactivated" => change.at("/spec/active") == false,
            "RequeueRequested" => (before.owner.iter().zip(&before.workload))
                .any(|(owner, workload)| owner.at("/metadata/annotations")[REQUEUE] == running_turn(workload)),
            "PodsReadyTimeout" => before.was_refused,
            "NodeFailures" => self.cannot_go_on(before),
            "NodeMaintenance" => self.has_lost_a_host(before),
            "BudgetSpent" => settings.may_lack_hours(&before.queue, since),
            _ => false,
        }
    }

    /// A time limit stops work only once it is used up, and ends it only where the policy says so.
    fn has_had_its_time(&self, step: &Step) -> Verdict {
        let Step { change, before, after } = step;
        let Some(old) = before.workload.as_ref().filter(|_| step.evicts() && after.shows(OUT_OF_TIME)) else {
            return Ok(());
        };
        let used = old.number("/status/accumulatedPastExecutionTimeSeconds") + seconds_until_eviction(change);
        let limit = change.at("/spec/maximumExecutionTimeSeconds").as_i64();
        require(limit.is_some_and(|limit| used >= limit), 8, || {
            format!("it is out of time after {used} s of {limit:?}")
        })?;
        let fails =
            self.settings.get(QUEUE_POLICY, "", &after.queue).is_some_and(|it| it.at("/spec/onTimeLimit") == "Fail");
        require(after.shows("muster.dev/Terminated=True") == fails, 8, || {
            format!("its end at its time limit is not what the policy of {} says", after.queue)
        })
    }

    /// It has a place on a failed node. Unless it is a gang, it goes on with the pods that it has on others.
    fn cannot_go_on(&self, work: &Work) -> bool {
        let (settings, since) = (&self.settings, work.reserved_at);
        let seen = settings.pod_watch.by(work.workload.as_ref().map_or(since, View::revision).max(self.term));
        let runs = |(pod, at): (&Change, u64)| {
            at <= seen && !pod.is_terminating() && !settings.may_have_failed(pod.text("/spec/nodeName"), since)
        };
        self.has_lost_a_host(work) && (work.is_gang() || !work.bound().any(runs))
    }

    /// A reservation on which nothing has run yet may go when its ground shifts.
    fn may_cancel(&self, work: &Work) -> bool {
        work.is_for_gated_member()
            || (!work.has_started() && self.settings.have_shifted(&work.namespace, &work.queue, work.undecided_at))
    }

    fn deletion_has_a_cause(&mut self, Step { change, before, .. }: &Step) -> Verdict {
        let is_healthy = |pod: &&Change| pod.is_live_pod() && !pod.is_terminating();
        let Some(pod) = before.pod(change).filter(is_healthy) else { return Ok(()) };
        if !(change.is_terminating() || change.removed) || is_extra(change, &before.name) {
            return Ok(());
        }
        self.seen.deleted_pods += 1;
        // Every way to lose the right to run is judged by itself, but a gated pod may never have had it.
        let is_stopped = !before.may_run() && (!pod.is_gated() || before.was_stopped || before.has_ended());
        let group = self.work(pod.made_for()).filter(|group| group.name != before.name);
        let pin = Some(sent_to(pod)).filter(|node| !node.is_empty() && pod.at("/spec/nodeName").is_null());
        let is_closed = |node| {
            self.settings.may_have_failed(node, before.undecided_at)
                || before.former_places.iter().any(|(former, _)| former.on(node) > before.places.on(node))
        };
        let has_a_cause = is_stopped
            || pin.is_some_and(is_closed)
            || before.was_refused
            || before.was_shrunk
            || group.is_some_and(|group| group.was_stopped)
            || pod.shows("DisruptionTarget=True/EvictionByEvictionAPI")
            // The Job controller takes back a pod that it made twice, or any other in its place.
            || before.stragglers > 0;
        require(has_a_cause, 8, || format!("its healthy pod {} was deleted without a cause", pod.name()))
    }

    /// Only pods that terminate, and that the Workload lists as stranded, may outlast its admission.
    fn admission_outlasts_pods(&mut self, Step { before, after, .. }: &Step) -> Verdict {
        let is_guarded =
            |work: &Work| work.workload.iter().any(|workload| !workload.items("/metadata/finalizers").is_empty());
        let lost = |has: &dyn Fn(&Work) -> bool| has(before) && !has(after);
        let (live, stranded) = (after.live(), after.stranded_pods().count());
        self.seen.stranded_pods += stranded.saturating_sub(before.stranded_pods().count());
        require(live == 0 || !lost(&Work::has_admission), 4, || {
            format!("its Workload lost its admission while {live} of its pods live")
        })?;
        require(live + stranded == 0 || !lost(&is_guarded), 4, || {
            format!("its Workload lost its finalizer while {} of its pods live", live + stranded)
        })
    }

    fn all_of_it_ran(&mut self, Step { before, after, .. }: &Step) -> Verdict {
        let has_succeeded = |work: &Work| match &work.owner {
            Some(owner) => owner.phase() == "Succeeded" || owner.shows("Complete=True"),
            None => work.shows("Finished=True/Succeeded"),
        };
        if has_succeeded(before) || !has_succeeded(after) {
            return Ok(());
        }
        let (done, size) = (&after.succeeded, after.size);
        self.seen.completed_jobs += usize::from(after.is_job());
        if after.owner.iter().any(|job| job.text("/spec/completionMode") == "Indexed") {
            let missing: Vec<_> = (0..size).filter(|index| !done.contains(&index.to_string())).collect();
            return require(missing.is_empty(), 8, || {
                format!("it is complete, and its indexes {missing:?} never succeeded")
            });
        }
        require(done.len() as i64 >= size, if after.has_templates() { 2 } else { 8 }, || {
            format!("it has succeeded with {} of {size} pods", done.len())
        })
    }
}
