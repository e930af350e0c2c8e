//! Runs a Job while its Workload is admitted, and keeps it suspended otherwise.
//!
//! Stopping takes three writes, because a template is immutable until the Job is suspended and has
//! no start time: suspend, clear, restore. Each is decided from the Job alone, so any can be resumed.

use std::time::Duration;

use serde_json::{Value, json};

use super::demand::Pods;
use super::owner::{self, MAIN, Marks, OwnedSet, Owner, Progress};
use super::pods::Link;
use super::step::Step;
use super::terminate;
use super::workload::reserved_count;
use super::world::World;
use crate::api::builtin::Job;
use crate::api::keys;
use crate::api::kueue::Workload;
use crate::api::meta::Object;
use crate::api::pod_template::PodTemplate;
use crate::api::queue_policy::Gangs;
use crate::cluster::events::Notice;
use crate::cluster::patch::{Patch, Target};
use crate::engine::units::Time;
use crate::engine::workload::Start;

/// How long the Job controller is given to notice a suspension when it cannot be seen to have.
const SETTLING: Duration = Duration::from_secs(2);

/// The Job controller may still be creating pods when a Job is suspended, until it reports the suspension.
#[derive(Clone, Copy, Debug)]
pub struct Suspension {
    settled_at: Time,
    /// Whether its report was left over from before the start, and so says nothing.
    report_is_old: bool,
}

impl Suspension {
    pub fn after(running: &Job, now: Time) -> Self {
        Self { settled_at: now + SETTLING, report_is_old: running.reports_suspended() }
    }
}

pub fn owner<'a>(world: &World, job: &'a Object<Job>) -> Owner<'a> {
    let (spec, count, needed) = (&job.body.spec, job.body.pod_count(), job.body.pods_needed());
    let plain = Owner::new(job);
    let placed = placed(world, job, world.cache.workloads.get(&plain.workload).map(|workload| &**workload)).is_some();
    let rests_at = match world.cache.suspensions.get(&job.meta.uid) {
        _ if !spec.suspend || placed => Time::NEVER,
        Some(suspension) if suspension.report_is_old || !job.body.reports_suspended() => suspension.settled_at,
        _ => Time::default(),
    };
    let annotations = &job.meta.annotations;
    let min_count = min_parallelism(job).map_or(count, |min| min.min(count));
    let pods = Pods { name: MAIN.into(), template: &spec.template, count, min_count, exist: false };
    let least = if placed { needed } else { min_count.min(needed) };
    let gang = annotations.get(keys::GANG).and_then(keys::truth) == Some(true)
        || world.cache.policy_behind(&job.meta.namespace, owner::queue_label(&job.meta)).gangs == Gangs::AllJobs;
    let timeout =
        owner::number(annotations, keys::SCHEDULE_TIMEOUT).unwrap_or_default().unwrap_or(owner::SCHEDULE_TIMEOUT);
    let ready = job.body.status.ready.saturating_add(job.body.status.succeeded);
    Owner {
        start: if gang { Start::Gang } else { Start::Waves },
        sets: vec![OwnedSet { pods, least, most: needed, source: json!({"pointer": "/spec/template"}) }],
        outcome: job.body.outcome(),
        rests_at,
        progress: Some(Progress {
            ready: if job.body.status.ready >= needed { count } else { ready },
            of: count,
            bind_within: gang.then(|| Duration::from_secs(timeout.into())),
        }),
        deadline_seconds: spec.active_deadline_seconds.and_then(|seconds| seconds.try_into().ok()),
        nearly_done: job.body.is_nearly_done(),
        ..plain
    }
}

/// Its template, if that carries an admission.
fn placed<'a>(world: &World, job: &'a Object<Job>, workload: Option<&Object<Workload>>) -> Option<&'a PodTemplate> {
    let template = job.body.spec.template.0.as_deref().ok()?;
    let unmarked = |workload: &Object<Workload>| {
        workload.body.spec.pod_sets.first().is_some_and(|set| {
            let differs = || set.template.0.as_ref().is_ok_and(|own| own.steering != template.steering);
            (!job.body.spec.suspend || differs()) && owner::is_steered(&world.cache, workload, set, &template.steering)
        })
    };
    (template.placed || workload.is_some_and(unmarked)).then_some(template)
}

/// Whether it runs on a Workload that Muster does not run, such as that of its JobSet or a prebuilt one.
fn runs_for_another(world: &World, job: &Object<Job>) -> bool {
    let name = job.body.spec.template.0.as_ref().ok().and_then(|template| template.workload.as_ref());
    let workload = name.and_then(|name| world.cache.workloads.get(&job.meta.key().sibling(name)));
    workload.filter(|_| !job.body.spec.suspend).is_some_and(|workload| {
        let mut kin = job.meta.controller.iter().map(|parent| &parent.uid).chain([&job.meta.uid]);
        workload.meta.controller.as_ref().is_some_and(|runner| kin.any(|uid| *uid == runner.uid))
            && owner::origin(workload).is_none()
            && World::may_run(workload)
    })
}

fn min_parallelism(job: &Object<Job>) -> Option<u32> {
    owner::number(&job.meta.annotations, keys::MIN_PARALLELISM).unwrap_or_default()
}

/// Sets the size of a Job that may be admitted in part.
fn resize(job: &Object<Job>, spec: &mut Value, count: u32) {
    if min_parallelism(job).is_some() && count != job.body.pod_count() {
        spec["parallelism"] = json!(count);
        if job.meta.annotations.get(keys::COMPLETIONS_FOLLOW).and_then(keys::truth) == Some(true) {
            spec["completions"] = json!(count);
        }
    }
}

pub fn decide(world: &World, job: &Object<Job>) -> Option<Step> {
    let owner = owner(world, job);
    let workload = owner::workload_of(&world.cache, &owner);
    let sync = || owner::sync(&world.cache, &owner, workload);
    // A Job that is ending stops its pods by itself, and could not finish if it lost its start time.
    let is_over = job.meta.is_deleting() || owner.outcome.is_some() || job.body.is_ending();
    if is_over || (workload.is_none() && runs_for_another(world, job)) {
        return None;
    }
    if let Some(why) = workload.and_then(terminate::why) {
        return Some(terminate::job(world, job, why));
    }
    if owner.queue.is_none() && workload.is_none_or(|workload| workload.body.status.reservation().is_none()) {
        return sync();
    }
    let template = job.body.spec.template.0.as_deref().ok();
    let placed = placed(world, job, workload);
    if !job.body.spec.suspend {
        return if placed.is_some() && workload.is_some_and(World::may_run) {
            sync()
        } else {
            Some(suspend(job, workload))
        };
    }
    if job.body.status.start_time.is_some() {
        return Some(Step::urgent(Patch::merge(Target::of(job), json!({"status": {"startTime": null}}))));
    }
    match placed {
        Some(template) => Some(restore(job, template, workload)),
        None => sync().or_else(|| start(world, job, template?, workload?)),
    }
}

fn suspend(job: &Object<Job>, workload: Option<&Object<Workload>>) -> Step {
    let why = owner::why_stopped(workload);
    Step::urgent(Patch::merge(Target::of(job), json!({"spec": {"suspend": true}}))).noting(Notice::normal(
        Target::of(job),
        "Stopped",
        why,
    ))
}

/// The Workload has the template as it was before the start.
pub(super) fn restore(job: &Object<Job>, template: &PodTemplate, workload: Option<&Object<Workload>>) -> Step {
    let set = workload.and_then(|workload| workload.body.spec.pod_sets.first());
    let original = set.and_then(|set| set.template.0.as_deref().ok()).unwrap_or(template);
    let started = Marks::on_started(template.steering.clone(), workload.map(|workload| &workload.body));
    let mut spec = json!({"template": started.change_to(&Marks::only(original.steering.clone()))});
    // A size other than the admitted one is its user's edit.
    let admitted = workload.and_then(|workload| workload.body.status.admission.as_ref()?.pod_set(MAIN)?.count);
    if let Some(set) = set.filter(|_| admitted == Some(job.body.pod_count())) {
        resize(job, &mut spec, set.count);
    }
    Step::urgent(Patch::merge(Target::of(job), json!({"spec": spec})))
}

fn start(world: &World, job: &Object<Job>, template: &PodTemplate, workload: &Object<Workload>) -> Option<Step> {
    let mut old_pods = world.cache.pod_index.get(&Link::Work(job.meta.key().sibling(&job.meta.uid)));
    if !world.may_start(workload) || old_pods.any(|pod| pod.body.is_live()) {
        return None;
    }
    let marks = owner::placement(&world.cache, workload, MAIN, &template.steering)?;
    let change = Marks::only(template.steering.clone()).change_to(&marks);
    // Under any other policy the Job replaces a pod that is still terminating, and exceeds its reservation.
    let mut spec = json!({"suspend": false, "podReplacementPolicy": "Failed", "template": change});
    let reserved = reserved_count(&workload.body, workload.body.spec.pod_sets.first()?);
    if reserved < job.body.pods_needed() {
        resize(job, &mut spec, reserved);
    }
    let queue = &workload.body.status.reservation()?.cluster_queue;
    let notice = Notice::normal(Target::of(job), "Started", format!("Admitted by ClusterQueue {queue}"));
    Some(Step::urgent(Patch::merge(Target::of(job), json!({"spec": spec}))).noting(notice))
}
