//! The next write to a Workload.
//!
//! Two orders matter. A preemptor's claim is written before its victims are evicted, so a restart
//! never finds an eviction that nobody asked for. And quota is given up last, after the pods.

use std::time::Duration;

use serde_json::json;

use super::checks::{self, follow_checks, foresee_checks};
use super::eviction::Eviction;
use super::observed::Observed;
use super::readiness::{self, report_readiness};
use super::terms::{out_of_time_at, pin_admitted_limit, pin_running_limit};
use super::transitions::StatusEdit;
use super::{reservation, retention, stranded};
use crate::api::kueue::conditions::{ADMITTED, DRAIN_OVERDUE, QUOTA_CLAIMED, QUOTA_RESERVED, REQUEUED};
use crate::api::queue_policy::START_RESERVED;
use crate::api::{Object, Workload, keys, kueue};
use crate::cluster::work_queue::WorkQueue;
use crate::cluster::{Event, Patch, Target, Urgency};
use crate::engine;
use crate::reconcile::owners::described::unseen;
use crate::reconcile::owners::shared::sync::{FAILED_TO_START, is_out_of_step, outgrown};
use crate::reconcile::owners::shared::terminate;
use crate::reconcile::{Action, Next, Step, finalizers, marks};
use crate::state::admission::{is_adopting, reserved_count};
use crate::state::memo::{Claim, Preemptor};
use crate::state::naming::task_of;
use crate::state::records::{Admit, Refusal};
use crate::state::stranded::REASON;
use crate::state::{Hold, Memo, Record, State, Task};

struct Case<'a> {
    state: &'a State,
    observed: Observed<'a>,
    record: &'a Record,
    /// Whether its quota can go, as far as this process can tell.
    drained: bool,
}

pub fn decide(state: &State, work_queue: &WorkQueue<Task>, object: &Object<Workload>) -> Next {
    if let Some(step) = unseen::let_go(&state.cache, object) {
        return step.into();
    }
    let observed = Observed::new(state, object);
    let Some(record) = state.records.get(&observed.task()) else { return Next::default() };
    let owner_is_writing = task_of(state.cache.kinds, object).is_some_and(|owner| work_queue.is_unsettled(&owner));
    let mut deadlines = vec![out_of_time_at(object), record.refusal_hold(state.now).map(|(until, _)| until)];
    deadlines.push(observed.owner.as_ref().map(|owner| owner.rests_at));
    deadlines.push(readiness::timeout(state, &observed).map(|(at, _)| at));
    deadlines.push(retention::ends_at(state, &observed));
    deadlines.push(unseen::look_again_at(&state.cache, object, state.now));
    deadlines.push(object.body.status.requeue_at());
    if let Some(Hold::Backoff(until)) = &record.hold {
        deadlines.push(Some(until.time()));
    }
    let drained = observed.is_drained(state) && !owner_is_writing;
    let step = Case { state, observed, record, drained }.step();
    deadlines.into_iter().fold(step.into(), |next: Next, at| next.or_at(at, state.now))
}

impl Case<'_> {
    fn object(&self) -> &Object<Workload> {
        self.observed.object
    }

    fn target(&self) -> Target {
        Target::of(self.object())
    }

    /// The writes for an edit of the status, unless it changes nothing.
    fn edit(&self, change: impl FnOnce(&mut StatusEdit)) -> Option<Action> {
        let (status, memo) = (&self.object().body.status, Memo::of(self.object()));
        let at = self.state.moment(&self.object().meta);
        let mut edit = StatusEdit { status: status.clone(), memo: memo.clone(), at };
        change(&mut edit);
        let first = (edit.memo != memo).then(|| Patch::merge(self.target(), edit.memo.into_patch()));
        match (first, Patch::status(self.target(), status, &edit.status)) {
            (Some(first), Some(second)) => Some(Action::PatchInTurn(first, second)),
            (first, second) => first.or(second).map(Action::Patch),
        }
    }

    fn fenced(&self, action: impl Into<Action>) -> Option<Step> {
        Some(Step::urgent(Action::Fenced(self.observed.fence()?, Box::new(action.into()))))
    }

    fn step(&self) -> Option<Step> {
        let (meta, status) = (&self.object().meta, &self.object().body.status);
        if self.observed.is_over() {
            return self.wind_up().or_else(|| retention::expire(self.state, &self.observed));
        }
        if let Some(admit) = &self.record.admit {
            return self.admit(admit);
        }
        if self.observed.is_ours() && !meta.is_guarded() {
            return Some(Step::urgent(finalizers::set(self.object(), true)));
        }
        if terminate::why(self.object()).is_some() && self.object().body.spec.is_active() {
            return Some(self.deactivate());
        }
        if let Some(priority) = self.record.new_priority {
            let mut patch = json!({"spec": {"priority": priority}});
            if self.observed.is_ours() {
                patch["metadata"]["annotations"][keys::CLASS_VALUE] = priority.to_string().into();
            }
            return Some(Step::urgent(Patch::merge(self.target(), patch)));
        }
        if let Some(patch) = stranded::clear(&self.observed) {
            return Some(Step::urgent(patch));
        }
        match (status.reservation(), status.is_evicted()) {
            (None, _) => self.follow_rejection().or_else(|| self.wait()),
            (Some(_), false) if self.observed.is_ending() => self.report_overdue().or_else(|| self.report_success()),
            (Some(_), false) => self.run(),
            (Some(_), true) if self.observed.is_ours() && self.drained => self.fenced(self.edit(|edit| {
                edit.release(self.object().body.spec.is_active());
                edit.report_stranded(&[&self.observed.stranded[..], &self.observed.live].concat());
            })?),
            (Some(_), true) => self.report_overdue().or_else(|| {
                self.state.is_overdue(self.record).filter(|is_overdue| *is_overdue)?;
                stranded::strand(self.state, &self.observed).map(Step::urgent)
            }),
        }
    }

    /// Pods that end at once can all have succeeded before any was seen ready.
    fn report_success(&self) -> Option<Step> {
        self.observed.owner.as_ref()?.progress.filter(|progress| progress.ready >= progress.of)?;
        Some(Step::new(Urgency::Status, self.edit(|edit| report_readiness(edit, &self.observed))?))
    }

    fn deactivate(&self) -> Step {
        Step::urgent(Patch::merge(self.target(), json!({"spec": {"active": false}})))
    }

    fn follow_rejection(&self) -> Option<Step> {
        let Workload { spec, status } = &self.object().body;
        let check = checks::in_state(status, kueue::CheckState::Rejected).filter(|_| spec.is_active())?;
        Some(self.deactivate().with_event(Event::warning(
            self.target(),
            "AdmissionCheckRejected",
            checks::describe(check),
        )))
    }

    fn wind_up(&self) -> Option<Step> {
        let (meta, status) = (&self.object().meta, &self.object().body.status);
        let open = !status.is_finished() && !meta.is_deleting();
        let outcome = self.observed.owner.as_ref().and_then(|owner| owner.outcome);
        if let Some((succeeded, message)) = outcome.filter(|_| open) {
            return self
                .edit(|edit| edit.finish(if succeeded { "Succeeded" } else { "Failed" }, message))
                .map(Step::urgent);
        }
        if self.observed.is_charged(self.state) && !(self.observed.is_ours() && self.drained) {
            return self.report_overdue();
        }
        if let Some(patch) = self.edit(|edit| edit.report_stranded(&self.observed.stranded)) {
            return Some(Step::urgent(patch));
        }
        if !self.observed.stranded.is_empty() {
            return None;
        }
        if open {
            return self.fenced(
                self.edit(|edit| edit.finish("OwnerNotFound", "Its owner was deleted, and its pods are gone"))?,
            );
        }
        let unguard = (self.observed.is_ours() && meta.is_guarded()).then(|| finalizers::set(self.object(), false))?;
        // An owner reports its end only after its last pod was made, so then the cache is proof enough.
        if status.reservation().is_some() && outcome.is_none() {
            self.fenced(unguard)
        } else {
            Some(Step::urgent(unguard))
        }
    }

    fn admit(&self, admit: &Admit) -> Option<Step> {
        let patch = self.edit(|edit| {
            edit.reserve(admit);
            if checks::in_state(&edit.status, kueue::CheckState::Retry).is_some() {
                edit.reset_checks();
            }
            pin_admitted_limit(edit, &self.object().body, &admit.shape);
            if is_adopting(self.object()) {
                edit.status.admission_checks.clear();
                edit.set(ADMITTED, true, ADMITTED, "Its pods were running already");
            }
            // What a check has said already may not fit the pods, which `run` looks into.
            follow_checks(edit, &self.state.cache, edit.status.admission_checks.is_empty());
            report_readiness(edit, &self.observed);
            edit.reclaim(&self.observed);
        })?;
        let in_waves = admit.in_waves.as_ref().zip(self.observed.owner.as_ref()).map(|(why, owner)| {
            Event::warning(
                owner.target.clone(),
                "RunsInWaves",
                format!("{why}, so its pods will not all run at the same time"),
            )
        });
        Some(Step::urgent(patch).with_event(in_waves))
    }

    fn run(&self) -> Option<Step> {
        let workload = &self.object().body;
        if let Some(eviction) = self.eviction() {
            let event = Event::normal(self.target(), eviction.reason(), eviction.message());
            let preemptor = self.preemptor().filter(|_| matches!(eviction, Eviction::Preempted { .. }));
            let told = preemptor.filter(|(due, ..)| due.is_last).map(|(_, by, _)| {
                Event::normal(Target::of(by), "PreemptedWorkload", "Other work is evicted to make room for it")
            });
            return Some(Step::urgent(self.edit(|edit| edit.evict(&eviction))?).with_event(event).with_event(told));
        }
        if let Some(step) = self.follow_rejection().or_else(|| self.is_out_of_time().then(|| self.deactivate())) {
            return Some(step);
        }
        if let Some(step) = self.call_off_start() {
            return Some(step);
        }
        let in_step =
            self.observed.owner.as_ref().is_some_and(|owner| !is_out_of_step(&self.state.cache, owner, self.object()));
        let mut sets = workload.spec.pod_sets.iter().enumerate();
        let needs_fewer =
            in_step && sets.any(|(index, set)| self.observed.most(index, set) < reserved_count(workload, set));
        let patch = self.edit(|edit| {
            follow_checks(edit, &self.state.cache, true);
            pin_running_limit(edit, self.state, &self.observed);
            if in_step {
                edit.shrink(workload);
            }
            if needs_fewer {
                edit.reclaim(&self.observed);
            }
        });
        let report = |edit: &mut StatusEdit| {
            report_readiness(edit, &self.observed);
            edit.report_stranded(&self.observed.stranded);
        };
        patch.map(Step::urgent).or_else(|| self.edit(report).map(|patch| Step::new(Urgency::Status, patch)))
    }

    /// For work that holds quota and is not admitted yet.
    fn call_off_start(&self) -> Option<Step> {
        let workload = Some(&self.object().body).filter(|workload| !workload.status.conditions.holds(ADMITTED))?;
        if let Some((reason, message)) = reservation::fault(self.state, &self.observed) {
            return Some(Step::urgent(self.edit(|edit| {
                edit.unreserve();
                edit.set(QUOTA_RESERVED, false, reason, &message);
            })?));
        }
        let owner = self.observed.owner.as_ref()?;
        let conflict =
            workload.spec.pod_sets.iter().find_map(|set| marks::conflict(&self.state.cache, workload, set))?;
        let message = format!("{conflict}. Delete this Workload to queue it again");
        let event = Event::warning(owner.target.clone(), FAILED_TO_START, &message);
        Some(Step::urgent(self.edit(|edit| edit.finish(FAILED_TO_START, &message))?).with_event(event))
    }

    /// The engine's eviction of it, if that is due, and whom it is for.
    fn preemptor(&self) -> Option<(&engine::Eviction, &Object<Workload>, &Record)> {
        let due = self.state.engine.eviction(self.record.id).filter(|eviction| eviction.is_due)?;
        let task @ Task::Workload(key) = self.state.records.task(due.preemptor)? else { return None };
        Some((due, self.state.cache.workloads.get(key)?, self.state.records.get(task)?))
    }

    fn is_out_of_time(&self) -> bool {
        out_of_time_at(self.object()).is_some_and(|at| at <= self.state.now)
    }

    fn eviction(&self) -> Option<Eviction> {
        let (cache, Workload { spec, status }) = (&self.state.cache, &self.object().body);
        if !spec.is_active() {
            let rejected = checks::in_state(status, kueue::CheckState::Rejected)
                .map(|check| Eviction::Rejected { message: checks::describe(check) });
            return rejected.or(Some(if self.is_out_of_time() { Eviction::OutOfTime } else { Eviction::Deactivated }));
        }
        if self.observed.is_paused() {
            return Some(Eviction::Paused);
        }
        let retries = || status.admission_checks.iter().filter(|check| check.state == kueue::CheckState::Retry);
        if let Some(check) = retries()
            .max_by_key(|check| check.requeue_after_seconds)
            .filter(|_| checks::in_state(status, kueue::CheckState::Rejected).is_none())
        {
            let until = check
                .requeue_after_seconds
                .map(|seconds| (self.state.now + Duration::from_secs(seconds.into())).ceil_second());
            return Some(Eviction::Retry { until, message: checks::describe(check) });
        }
        let local = cache.local_queue_of(self.object());
        if local.is_some_and(|queue| queue.body.spec.stop_policy.drains()) {
            return Some(Eviction::LocalQueueStopped);
        }
        if cache
            .cluster_queues
            .named(&status.reservation()?.cluster_queue)
            .is_some_and(|queue| queue.body.spec.stop_policy.drains())
        {
            return Some(Eviction::ClusterQueueStopped);
        }
        if let Some((_, why)) = self.observed.owner.as_ref().and_then(|owner| owner.backoff) {
            return Some(Eviction::RolledBack { until: None, message: why.into() });
        }
        if let Some(why) = self.observed.owner.as_ref().and_then(|owner| outgrown(cache, owner, self.object())) {
            return Some(Eviction::Outgrown(why));
        }
        let failure = match &self.record.refusal {
            Some(Refusal::Start { why }) => Some(format!("The API server refused to start it: {why}")),
            _ => readiness::timeout(self.state, &self.observed)
                .filter(|(at, _)| *at <= self.state.now)
                .map(|(_, why)| why),
        };
        if let Some(message) = failure {
            return Some(readiness::give_up(self.state, &self.observed, message));
        }
        let (due, preemptor, record) = self.preemptor()?;
        let by = Preemptor { uid: preemptor.meta.uid.clone(), grounds: due.grounds };
        Some(Eviction::Preempted {
            terminal: cache.policy(&status.reservation()?.cluster_queue).to_engine().terminate,
            message: by.message(&record.entry.as_ref()?.cluster_queue.as_ref()?.name),
            by,
        })
    }

    fn report_overdue(&self) -> Option<Step> {
        let reported = self.object().body.status.conditions.holding(DRAIN_OVERDUE);
        self.state
            .is_overdue(self.record)
            .filter(|is_overdue| *is_overdue && reported.is_none_or(|it| it.reason == REASON))?;
        let cause = match self.observed.live.first() {
            Some(pod) => format!(
                "{} of its pods should have stopped and have not, such as {}",
                self.observed.live.len(),
                pod.meta.name
            ),
            None => "Whoever runs it has not given up its quota".into(),
        };
        let message = format!("{cause}. It stays charged, and nothing counts on its quota any more");
        let patch = self.edit(|edit| edit.set(DRAIN_OVERDUE, true, "DrainOverdue", &message))?;
        Some(Step::new(Urgency::Status, patch).with_event(Event::warning(self.target(), "DrainOverdue", message)))
    }

    fn wait(&self) -> Option<Step> {
        let why = self.state.explain(&self.observed.task())?;
        let line = self.record.line.as_ref();
        let claim = line.zip(self.state.engine.claim_of(self.record.id));
        let claim = claim.and_then(|((queue, shape), assignment)| Some(Claim::new(queue.as_ref()?, shape, assignment)));
        let patch = self.edit(|edit| {
            edit.unreserve();
            edit.set(QUOTA_RESERVED, false, why.code, &why.message);
            edit.report_stranded(&self.observed.stranded);
            match &claim {
                Some(claim) => {
                    edit.set(QUOTA_CLAIMED, true, "Preempting", &claim.to_string());
                    edit.memo.claim = Some(claim.clone());
                }
                None => edit.status.conditions.remove(QUOTA_CLAIMED),
            }
            match self.state.engine.reserved_start(self.record.id) {
                Some(at) => {
                    edit.set(START_RESERVED, true, "Backfill", &at.to_string());
                    edit.memo.reserved_start = Some(at.into());
                }
                None => edit.status.conditions.remove(START_RESERVED),
            }
            let counted_in = self.record.entry.as_ref().and_then(|entry| entry.cluster_queue.as_ref());
            if let Some(queue) = counted_in.and_then(|key| self.state.cache.cluster_queues.get(key)) {
                foresee_checks(edit, &queue.body.spec);
            }
            if let Some((Some(queue), shape)) = line {
                edit.list_requests(shape);
                edit.reclaim(&self.observed);
                if self.state.engine.inactive(queue).is_none() {
                    edit.requeue();
                }
            }
            if matches!(self.record.hold, Some(Hold::Members { .. }))
                && edit.status.requeue_at().is_some_and(|at| at <= self.state.now)
            {
                edit.requeue();
            }
            if self.record.hold == Some(Hold::Deactivated) {
                edit.status.requeue_state = None;
                edit.reset_checks();
                if !edit.status.is_evicted() {
                    edit.evict(&Eviction::Deactivated);
                    edit.set(REQUEUED, false, Eviction::Deactivated.reason(), Eviction::Deactivated.message());
                }
            }
        })?;
        let old = &self.object().body.status.conditions;
        let urgency = if claim != old.holding(QUOTA_CLAIMED).and_then(|_| Memo::of(self.object()).claim) {
            Urgency::Urgent
        } else if old.get(QUOTA_RESERVED).is_some_and(|old| old.reason == why.code) {
            Urgency::Refresh
        } else {
            Urgency::Reason
        };
        let is_news = old.get(QUOTA_RESERVED).is_none_or(|old| old.message != why.message);
        let classless =
            self.observed.owner.as_ref().filter(|owner| is_news && owner.priority(&self.state.cache).1.is_none());
        let event =
            classless.map(|owner| Event::warning(owner.target.clone(), "WorkloadPriorityClassNotFound", why.message));
        Some(Step::new(urgency, patch).with_event(event))
    }
}
