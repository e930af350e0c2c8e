//! Runs a Job while its Workload is admitted, and keeps it suspended otherwise.
//!
//! Stopping takes three writes, because a template is immutable until the Job is suspended and has
//! no start time: suspend, clear, restore.

use std::time::Duration;

use serde_json::{Value, json};

use super::shared::cycle::{Holdable, cycle};
use super::shared::owner::{self, Ending, MAIN, queue_label};
use super::shared::{OwnedSet, Owner, Pods, Progress, growth, prebuilt, slices, terminate};
use crate::api::queue_policy::Gangs;
use crate::api::{Body, Job, Meta, Object, PodTemplate, Workload, keys};
use crate::cluster::{Patch, Target};
use crate::engine::units::Time;
use crate::engine::workload::Start;
use crate::reconcile::checks::boot::SCHEDULE_TIMEOUT;
use crate::reconcile::{Action, Marks, Next, Step, marks};
use crate::state::admission::{self, reserved_count};
use crate::state::family::{self, owned_by};
use crate::state::naming::origin;
use crate::state::{self, Cache, PodRef, State, pods};

pub fn owner<'a>(state: &State, job: &'a Object<Job>) -> Owner<'a> {
    let (spec, count, needed) = (&job.body.spec, job.body.pod_count(), job.body.pods_needed());
    let plain = Owner { workload: state::slices::current(&state.cache, Job::KIND, &job.meta), ..Owner::new(job) };
    let workload = state.cache.workloads.get(&plain.workload).map(|workload| &**workload);
    let placed = Writes { cache: &state.cache, job, workload }.has_marks();
    let rests_at = match state.cache.suspensions.get(&job.meta.uid) {
        _ if !spec.suspend || placed || job.body.status.active > 0 => Time::NEVER,
        Some(suspension) if suspension.report_is_old || !job.body.reports_suspended() => suspension.settled_at,
        _ => Time::default(),
    };
    let min_count = min_parallelism(job).map_or(count, |min| min.min(count));
    let pods = Pods { name: MAIN.into(), template: &spec.template, count, min_count, exist: false };
    let admitted = workload.filter(|workload| workload.body.status.reservation().is_some());
    let was_raised = admitted.and_then(|it| it.body.spec.pod_sets.first()).is_some_and(|set| count > set.count);
    let least = if !spec.suspend || placed || was_raised { needed } else { min_count.min(needed) };
    let gang = is_gang(&state.cache, &job.meta);
    let ready = job.body.status.ready.saturating_add(job.body.status.successes());
    let own = owned_by(&state.cache, &job.meta);
    let live = pods::count(own.iter().filter(|pod| pod.body.is_live()));
    let is_gated = spec.suspend || spec.template.get().is_some_and(|it| it.scheduling.has_gate(keys::ELASTIC_GATE));
    let owner = Owner {
        is_elastic: job.meta.is_elastic() && is_gated && !plain.is_prebuilt && min_parallelism(job).is_none(),
        start: if gang { Start::Gang } else { Start::Waves },
        sets: vec![OwnedSet { pods, least, most: needed, source: json!({"pointer": "/spec/template"}) }],
        outcome: job.body.outcome(),
        ending: ending(&job.body, &own, live),
        outruns_old_pods: true,
        survives_eviction: true,
        rests_at,
        progress: Some(Progress {
            ready: if job.body.status.ready >= needed { count } else { ready },
            of: count,
            absent: needed.saturating_sub(live),
            bind_within: gang.then(|| schedule_timeout(&job.meta)),
        }),
        deadline_seconds: spec.active_deadline_seconds.and_then(|seconds| seconds.try_into().ok()),
        nearly_done: job.body.is_nearly_done(),
        ..plain
    };
    owner.without_growth(workload)
}

/// The Job controller takes a second or more to report the success of the last pods.
fn ending(job: &Job, pods: &[&PodRef], live: u32) -> Option<Ending> {
    let is_uncounted =
        |pod: &&&PodRef| pods::has_succeeded(pod) && pod.meta.finalizers.iter().any(|name| name == keys::JOB_TRACKING);
    let is_done = || {
        let uncounted = pods::count(pods.iter().filter(is_uncounted));
        live == 0 && job.is_done_with(uncounted.max(job.status.successes() - job.status.succeeded))
    };
    job.ending_since().map(|_| Ending::Settled).or_else(|| is_done().then_some(Ending::Expected))
}

/// Whether a Job or a described object asks to start whole, or its queue has all do so.
pub fn is_gang(cache: &Cache, meta: &Meta) -> bool {
    meta.annotations.truth(keys::GANG) == Some(true)
        || cache.policy_behind(&meta.namespace, queue_label(meta)).gangs == Gangs::AllJobs
}

pub fn schedule_timeout(meta: &Meta) -> Duration {
    let stated = owner::number(&meta.annotations, keys::SCHEDULE_TIMEOUT).unwrap_or_default();
    Duration::from_secs(stated.unwrap_or(SCHEDULE_TIMEOUT).into())
}

/// Whether it runs on a Workload that Muster does not run, such as its parent's.
fn runs_for_another(state: &State, job: &Object<Job>) -> bool {
    let name = job.body.spec.template.get().and_then(|template| template.workload.as_ref());
    let workload = name.and_then(|name| state.cache.workloads.get(&job.meta.key().sibling(name)));
    workload.filter(|_| !job.body.spec.suspend).is_some_and(|workload| {
        let mut kin = job.meta.controller.iter().map(|parent| &parent.uid).chain([&job.meta.uid]);
        workload.meta.controller.as_ref().is_some_and(|runner| kin.any(|uid| *uid == runner.uid))
            && origin(state.cache.kinds, workload).is_none()
            && admission::may_run(workload)
    })
}

fn min_parallelism(job: &Object<Job>) -> Option<u32> {
    owner::number(&job.meta.annotations, keys::MIN_PARALLELISM).unwrap_or_default()
}

/// Sets the size of a Job that may be admitted in part.
fn resize(job: &Object<Job>, spec: &mut Value, count: u32) {
    if min_parallelism(job).is_some() && count != job.body.pod_count() {
        spec["parallelism"] = json!(count);
        let follows = job.meta.annotations.truth(keys::COMPLETIONS_FOLLOW) == Some(true);
        if follows && job.body.can_resize_completions(count) {
            spec["completions"] = json!(count);
        }
    }
}

pub fn decide(state: &State, job: &Object<Job>) -> Next {
    let owner = owner(state, job);
    let workload = owner::workload_of(&state.cache, &owner);
    let is_part = workload.is_none() && family::is_part_of_another(&state.cache, &job.meta);
    if job.meta.is_deleting() || owner.outcome.is_some() || is_part {
        return Next::default();
    }
    let step = prebuilt::step(state, &owner).or_else(|| slices::step(&state.cache, &owner));
    let step =
        step.or_else(|| growth::step(state, &owner, workload)).or_else(|| start_or_stop(state, job, &owner, workload));
    Next::from(step).or_at(prebuilt::look_again_at(state, &owner), state.now)
}

fn start_or_stop(state: &State, job: &Object<Job>, owner: &Owner, workload: Option<&Object<Workload>>) -> Option<Step> {
    if workload.is_none() && runs_for_another(state, job) {
        return None;
    }
    // It stops its pods by itself. But the API server lets no Job finish without a start time, which an eviction clears.
    if let Some(since) = job.body.ending_since() {
        let is_stuck = job.body.spec.suspend && job.body.status.start_time.is_none();
        return is_stuck.then(|| Step::merge(job, json!({"status": {"startTime": since}})));
    }
    match workload.and_then(terminate::why) {
        Some(why) => Some(terminate::job(state, job, why)),
        None => cycle(state, owner, workload, &Writes { cache: &state.cache, job, workload }),
    }
}

/// Whether the API server may refuse a change to a Job's template only for now. From 1.36 on, it takes none until the
/// Job controller has acted on the suspension.
pub fn is_settling(cache: &Cache, patched: &Target) -> bool {
    cache.jobs.get(&patched.key).filter(|_| patched.kind == Job::KIND).is_some_and(|job| {
        job.meta.resource_version != patched.version || !job.body.reports_suspended() || job.body.status.active > 0
    })
}

pub struct Writes<'a> {
    pub cache: &'a Cache,
    pub job: &'a Object<Job>,
    pub workload: Option<&'a Object<Workload>>,
}

impl Writes<'_> {
    fn merge(&self, patch: Value) -> Action {
        Patch::merge(Target::of(self.job), patch).into()
    }

    fn template(&self) -> Option<&PodTemplate> {
        self.job.body.spec.template.get()
    }
}

impl Holdable for Writes<'_> {
    fn is_held(&self) -> bool {
        self.job.body.spec.suspend
    }

    fn has_marks(&self) -> bool {
        self.template().is_some_and(|own| marks::has_marks(self.cache, self.workload, MAIN, own, self.is_held()))
    }

    fn stop(&self, _: &str) -> Action {
        self.merge(json!({"spec": {"suspend": true}}))
    }

    fn restore(&self) -> Option<Action> {
        let Self { job, workload, .. } = *self;
        if job.body.status.start_time.is_some() {
            return Some(self.merge(json!({"status": {"startTime": null}})));
        }
        let mut spec =
            json!({"template": marks::unmark(workload, MAIN, self.template().filter(|_| self.has_marks())?)});
        // A size other than the admitted one is its user's edit.
        let admitted = workload.and_then(|workload| workload.body.status.admission.as_ref()?.pod_set(MAIN)?.count);
        let set = workload.and_then(|workload| workload.body.spec.pod_sets.first());
        if let Some(set) = set.filter(|_| admitted == Some(job.body.pod_count())) {
            resize(job, &mut spec, set.count);
        }
        Some(self.merge(json!({"spec": spec})))
    }

    fn start(&self, workload: &Object<Workload>) -> Option<Action> {
        let own = &self.template()?.scheduling;
        let change = Marks::only(own.clone())
            .change_to(&marks::of_admission(self.cache, workload, MAIN, own)?.gated(workload, MAIN));
        let mut spec = json!({"suspend": false, "template": change});
        let reserved = reserved_count(&workload.body, workload.body.spec.pod_sets.first()?);
        if reserved < self.job.body.pods_needed() {
            resize(self.job, &mut spec, reserved);
        }
        Some(self.merge(json!({"spec": spec})))
    }
}
