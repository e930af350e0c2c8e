//! Runs a Job while its Workload is admitted, and keeps it suspended otherwise.
//!
//! Stopping takes three writes, because a template is immutable until the Job is suspended and has
//! no start time: suspend, clear, restore. Each is decided from the Job alone, so any can be resumed.

use std::time::Duration;

use serde_json::json;

use super::demand::Pods;
use super::owner::{self, Marks, OwnedSet, Owner};
use super::step::Step;
use super::world::World;
use crate::api::builtin::Job;
use crate::api::kueue::Workload;
use crate::api::kueue::conditions::EVICTED;
use crate::api::meta::Object;
use crate::api::pod_template::PodTemplate;
use crate::api::{Body, keys};
use crate::cluster::events::Notice;
use crate::cluster::patch::{Patch, Target};
use crate::engine::units::Time;
use crate::engine::workload::Start;

const POD_SET: &str = "main";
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
    let rests_at = match world.cache.suspensions.get(&job.meta.uid) {
        _ if !spec.suspend || spec.template.0.as_ref().is_ok_and(|template| template.placed) => Time::NEVER,
        Some(suspension) if suspension.report_is_old || !job.body.reports_suspended() => suspension.settled_at,
        _ => Time::default(),
    };
    let pods = Pods { name: POD_SET, template: &spec.template, count, min_count: count };
    Owner {
        target: Target::of(job),
        meta: &job.meta,
        arrival: job.arrival,
        start: if job.meta.annotations.get(keys::GANG).and_then(keys::truth) == Some(true) {
            Start::Gang
        } else {
            Start::Waves
        },
        sets: vec![OwnedSet { pods, least: needed, most: needed, pointer: "/spec/template".into() }],
        outcome: job.body.outcome(),
        rests_at,
        backoff: None,
    }
}

pub fn decide(world: &World, job: &Object<Job>) -> Option<Step> {
    let owner = owner(world, job);
    let workload = owner::workload_of(&world.cache, Job::KIND, &job.meta).map(|workload| &**workload);
    if job.meta.is_deleting() || owner.outcome.is_some() || (owner.queue().is_none() && workload.is_none()) {
        return None;
    }
    let template = job.body.spec.template.0.as_deref().ok();
    let placed = template.filter(|template| template.placed);
    let sync = || owner::sync(&world.cache, &owner, workload);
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
    let eviction = workload.and_then(|workload| workload.body.status.conditions.holding(EVICTED));
    let why = eviction.map_or("It is not admitted", |eviction| &eviction.message);
    Step::urgent(Patch::merge(Target::of(job), json!({"spec": {"suspend": true}}))).noting(Notice::normal(
        Target::of(job),
        "Stopped",
        why,
    ))
}

/// The Workload has the template as it was before the start.
fn restore(job: &Object<Job>, template: &PodTemplate, workload: Option<&Object<Workload>>) -> Step {
    let original = workload
        .and_then(|workload| workload.body.spec.pod_sets.first()?.template.0.as_deref().ok())
        .unwrap_or(template);
    let change = Marks::on_started(template.steering.clone()).change_to(&Marks::only(original.steering.clone()));
    Step::urgent(Patch::merge(Target::of(job), json!({"spec": {"template": change}})))
}

fn start(world: &World, job: &Object<Job>, template: &PodTemplate, workload: &Object<Workload>) -> Option<Step> {
    let mut old_pods = world.cache.pod_index.get(&job.meta.key().sibling(&job.meta.uid));
    if !world.may_start(workload) || old_pods.any(|pod| pod.body.is_live()) {
        return None;
    }
    let marks = owner::placement(&world.cache, workload, POD_SET, &template.steering)?;
    let change = Marks::only(template.steering.clone()).change_to(&marks);
    // Under any other policy the Job replaces a pod that is still terminating, and exceeds its reservation.
    let spec = json!({"suspend": false, "podReplacementPolicy": "Failed", "template": change});
    let queue = &workload.body.status.reservation()?.cluster_queue;
    let notice = Notice::normal(Target::of(job), "Started", format!("Admitted by ClusterQueue {queue}"));
    Some(Step::urgent(Patch::merge(Target::of(job), json!({"spec": spec}))).noting(notice))
}
