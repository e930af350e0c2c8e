//! Deployments and CronJobs, which are not queued themselves, and make work that is.

use serde_json::Value;

use super::answers::{Work, WorkState};
use super::shell::Named;
use crate::api::builtin::kinds::{CRON_JOB, DEPLOYMENT, REPLICA_SET};
use crate::api::manifests::items;
use crate::api::{Body, Job, Key, Kind, Meta, Pod};
use crate::engine::explain::counted;
use crate::state::naming::workload_key;
use crate::state::{Cache, PodRef, Task};

/// The remedy for one that is suspended.
pub const RESUME: &str = "Let it make Jobs by its schedule, and its held Jobs queue again";

pub fn kind_of(object: &Value) -> Option<&'static Kind> {
    [DEPLOYMENT, CRON_JOB].into_iter().find(|kind| kind.is_kind_of(object))
}

/// A Deployment names each ReplicaSet after itself and a hash, which the pods have as a label.
fn deployment_of(pod: &PodRef) -> Option<&str> {
    let set = pod.meta.controller.as_ref().filter(|owner| owner.is(REPLICA_SET))?;
    set.name.strip_suffix(pod.body.occupant.labels.get("pod-template-hash")?.as_str())?.strip_suffix('-')
}

fn pod_of<'a>(cache: &'a Cache, workload: &Meta) -> Option<&'a PodRef> {
    let owner = workload.controller.as_ref().filter(|owner| owner.is(Pod::KIND))?;
    cache.pods.get(&workload.key().sibling(&owner.name))
}

pub fn of(cache: &Cache, workload: &Meta) -> Option<Named> {
    let sibling = |name: &str| workload.key().sibling(name);
    if let Some(pod) = pod_of(cache, workload) {
        return Some(Named { kind: DEPLOYMENT, key: sibling(deployment_of(pod)?) });
    }
    let job = cache.jobs.get(&sibling(&workload.controller.as_ref().filter(|owner| owner.is(Job::KIND))?.name))?;
    let maker = job.meta.controller.as_ref().filter(|owner| owner.is(CRON_JOB))?;
    Some(Named { kind: CRON_JOB, key: sibling(&maker.name) })
}

/// The work that it has made and that still exists.
pub fn work_of(cache: &Cache, kind: &'static Kind, key: &Key) -> Vec<Task> {
    let maker = Some(Named { kind, key: key.clone() });
    let own = cache.workloads.within(&key.namespace).filter(|it| of(cache, &it.meta) == maker);
    own.map(|it| Task::Workload(it.meta.key())).collect()
}

/// The Workloads of the other replicas of a pod's Deployment that hold quota in one ClusterQueue.
pub struct Siblings {
    pub all: Vec<Key>,
    /// Those of an earlier version.
    pub older: Vec<Key>,
}

pub fn siblings(cache: &Cache, workload: &Meta, queue: Option<&str>) -> Option<Siblings> {
    let pod = pod_of(cache, workload)?;
    let (deployment, set) = (deployment_of(pod)?, &pod.meta.controller.as_ref()?.uid);
    let others = cache.pods.beginning_with(pod.meta.key().sibling(deployment.get(..deployment.len().min(40))?));
    let others = others.filter(|it| deployment_of(it) == Some(deployment) && it.body.gated.is_none());
    let key = |it: &&PodRef| workload_key(Pod::KIND, &it.meta);
    let shares = |it: &&PodRef| cache.workloads.get(&key(it)).is_some_and(|it| cache.cluster_queue_of(it) == queue);
    let others = Vec::from_iter(others.filter(|it| it.body.is_live() && !it.meta.is_deleting()).filter(shares));
    let is_older = |it: &&&PodRef| it.meta.controller.iter().any(|own| own.uid != *set) && it.arrival < pod.arrival;
    Some(Siblings { all: others.iter().map(key).collect(), older: others.iter().filter(is_older).map(key).collect() })
}

/// The lowest is the work that its maker's user most needs to hear of.
pub fn urgency(work: &Work) -> (u8, i64) {
    match work.state {
        WorkState::Finished => (4, -work.since.time().0),
        state if state.is_pending() => (0, work.since.time().0),
        WorkState::Running => (if work.is_short() { 1 } else { 3 }, work.since.time().0),
        _ => (2, work.since.time().0),
    }
}

pub fn summary(maker: &Value, all: &[Work]) -> String {
    let counts = ["waiting", "starting or failing", "stopping", "running", "ended"].into_iter().zip(0..);
    let counts = counts.map(|(word, class)| (all.iter().filter(|it| urgency(it).0 == class).count(), word));
    let counts = Vec::from_iter(counts.filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")));
    let (spec, is_cron) = (&maker["spec"], kind_of(maker) == Some(CRON_JOB));
    let noun = if is_cron { "Job" } else { "pod" };
    let mut words = match all.is_empty() {
        true => format!("has no {noun} just now"),
        false => format!("has {}: {}", counted(all.len(), noun), counts.join(", ")),
    };
    if spec["suspend"] == true {
        words += ". It is suspended, and makes no more";
    } else if spec["concurrencyPolicy"] == "Forbid" && all.iter().any(|it| it.state != WorkState::Finished) {
        words += ". Its concurrencyPolicy is Forbid, so it makes no other before this one has ended";
    } else if let Some(schedule) = spec["schedule"].as_str().filter(|_| all.is_empty()) {
        words += &format!(". Its schedule is {schedule}");
    } else if spec["replicas"] == 0 {
        words += ". It is scaled to 0";
    } else if spec["paused"] == true {
        words += ". Its rollout is paused";
    }
    let mut failures = items(&maker["status"]["conditions"]).filter(|it| it["type"] == "ReplicaFailure");
    if let Some(why) = failures.find(|it| it["status"] == "True").and_then(|it| it["message"].as_str()) {
        words += &format!(". Its ReplicaSet says: {}", why.trim_end_matches('.'));
    }
    words
}

/// Whether what it makes names a queue.
pub fn is_queued(maker: &Value) -> bool {
    let places = ["", "/spec/template", "/spec/jobTemplate", "/spec/jobTemplate/spec/template"];
    let mut all = places.into_iter().filter_map(|place| maker.pointer(place));
    all.any(|it| it["metadata"]["labels"][crate::api::keys::QUEUE_NAME].is_string())
}

pub fn name(Named { kind, key }: &Named) -> String {
    format!("{}/{}", kind.name.to_lowercase(), key.name)
}
