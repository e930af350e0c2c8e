//! What a Workload alone tells of its runs.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use crate::api::history::{Outcome, Preemptor, RecordedSet, Run, RunId, RunRecord, Used};
use crate::api::kueue::conditions::{ADMITTED, EVICTED, FINISHED, MOVED, PREEMPTED};
use crate::api::kueue::{PodSet, WorkloadStatus};
use crate::api::quantity::{self, Quantity, checked};
use crate::api::{Body, Job, Object, Stamp, Workload, keys};
use crate::engine::units::{Hours, Resources, Time};
use crate::engine::workload::Usage;
use crate::settings::charges::Charges;
use crate::state::admission::reserved_count;
use crate::state::cache::Cache;
use crate::state::memo::Memo;

/// A change of charge is noted once a run has gone on for so long since the last note. After a restart, that is the
/// most that can count at the wrong charge.
pub const NOTE_GAP: Duration = Duration::from_secs(60);
/// Whoever runs a Workload can write any reason.
const LONGEST_REASON: usize = 64;
/// Of a pod set's node affinity, and of its tolerations. A tenant's long list must not push others' runs out of the record.
const MOST_CONSTRAINT_BYTES: usize = 4 << 10;

/// The API drops fractions of a second, so this is the guess that errs to neither side.
pub fn middle(stamp: Stamp) -> Time {
    stamp.time().shifted(500)
}

/// The admission that a status has.
pub fn run_id(status: &WorkloadStatus) -> Option<RunId> {
    let admitted = status.conditions.if_true(ADMITTED).filter(|_| status.reservation().is_some())?;
    let evictions = status.times_evicted();
    Some((evictions.saturating_sub(status.is_evicted().into()), admitted.last_transition_time))
}

/// What its admission holds, without the pods that are reclaimable.
pub fn reserved(workload: &Workload) -> Usage {
    granted(workload, |set| Some(reserved_count(workload, set)))
}

/// The same for so many pods of each set, or else for all.
fn granted(workload: &Workload, kept: impl Fn(&PodSet) -> Option<u32>) -> Usage {
    let sets =
        workload.spec.pod_sets.iter().filter_map(|set| Some((set, workload.status.reservation()?.pod_set(&set.name)?)));
    let each = sets.flat_map(|(set, admitted)| {
        let (kept, all) = (kept(set), admitted.count.unwrap_or(set.count));
        admitted.flavors.iter().filter_map(move |(resource, flavor)| {
            let amount = admitted.resource_usage.get(resource)?.limit().ok()?.share(kept.unwrap_or(all), all);
            (amount.millis() > 0).then(|| ((flavor.as_str().into(), resource.as_str().into()), amount))
        })
    });
    each.collect()
}

/// The run that its status has, with nothing used yet, and with the outcome that it has if it ends as it stands.
pub fn outline(object: &Object<Workload>, ended: Stamp) -> Option<Run> {
    let ((earlier_evictions, started), status) = (run_id(&object.body.status)?, &object.body.status);
    let [finished, evicted] = [FINISHED, EVICTED].map(|kind| status.conditions.if_true(kind).map(|it| &*it.reason));
    let (outcome, reason) = match (finished, evicted) {
        (Some("Succeeded"), _) => (Outcome::Succeeded, ""),
        (_, Some(PREEMPTED)) => (Outcome::Preempted, status.conditions.get(PREEMPTED).map_or("", |it| &it.reason)),
        (_, Some(MOVED)) => (Outcome::Moved, ""),
        (_, Some(reason)) if reason.ends_with("MaximumExecutionTimeExceeded") => (Outcome::TimedOut, ""),
        (_, Some(reason)) => (Outcome::Evicted, reason),
        (Some("Failed"), _) => (Outcome::Failed, ""),
        (Some("OwnerNotFound"), _) => (Outcome::Deleted, ""),
        (Some(reason), _) => (Outcome::Finished, reason),
        (None, None) if object.meta.is_deleting() => (Outcome::Deleted, ""),
        (None, None) => (Outcome::Running, ""),
    };
    let preemptor =
        matches!(outcome, Outcome::Preempted | Outcome::Moved).then(|| Memo::of(object).preemptor).flatten();
    Some(Run {
        earlier_evictions,
        cluster_queue: status.reservation()?.cluster_queue.clone(),
        started,
        ended,
        outcome,
        reason: reason[..reason.floor_char_boundary(LONGEST_REASON)].into(),
        preemptor_uid: preemptor.map(|by| by.uid),
        checkpoint: None,
        used: Vec::new(),
    })
}

fn noted(object: &Object<Workload>) -> Vec<Run> {
    object.meta.annotations.get(keys::MEMO).map(|_| Memo::of(object).runs).unwrap_or_default()
}

/// How far its present run had come when that was last noted.
pub fn progress(object: &Object<Workload>) -> Option<Run> {
    let id = run_id(&object.body.status)?;
    noted(object).into_iter().find(|run| run.id() == id)
}

/// Whether it is being deleted, and the end of its run is noted. That write is what frees its quota.
pub fn is_noted_as_over(object: &Object<Workload>) -> bool {
    object.meta.is_deleting() && progress(object).is_some_and(|run| run.outcome != Outcome::Running)
}

/// Its present run up to some time. Since its progress was noted, it is taken to have had what it has now.
///
/// Pods that end before the first note is due leave no trace of when, and mostly end late in so short a run.
pub fn estimate(object: &Object<Workload>, until: Time) -> Option<Run> {
    let (mut run, noted, now) = (outline(object, until.into())?, progress(object), reserved(&object.body));
    let start = middle(noted.as_ref().map_or(run.started, |noted| noted.ended));
    let (first, rest) = match noted {
        Some(_) => (Usage::default(), start),
        None => (granted(&object.body, |_| None), (start + NOTE_GAP).min(until).max(start)),
    };
    run.used = noted.map(|noted| noted.used).unwrap_or_default();
    for (usage, span) in [(first, rest.since(start)), (now, until.since(rest))] {
        for ((flavor, resource), amount) in usage.iter() {
            let is_it = |it: &Used| (&*it.flavor, &*it.resource) == (flavor.as_str(), resource.as_str());
            let earlier = run.used.extract_if(.., |it| is_it(it)).next();
            let (before, borrowed) = earlier.map(|it| (it.total, it.borrowed)).unwrap_or_default();
            let (total, amount) = (before + Hours::of(amount, span), Quantity::of(resource, amount));
            run.used.push(Used { flavor: flavor.to_string(), resource: resource.to_string(), amount, total, borrowed });
        }
    }
    Some(run)
}

/// When a run was charged, and how much towards its end. A short one has its mean, so that its hours come out whole.
pub fn charged(run: &Run, ended: Time) -> (Usage, Range<Time>) {
    let start = middle(run.started).min(ended.shifted(-1));
    let length = ended.since(start);
    let each = run.used.iter().map(|it| {
        let amount = if length <= NOTE_GAP { it.total.over(length) } else { it.amount.limit().unwrap_or_default() };
        ((it.flavor.as_str().into(), it.resource.as_str().into()), amount)
    });
    (each.collect(), start..ended)
}

/// The runs that it shows to have ended. The present one is among them only if it is not charged any more.
pub fn ended(object: &Object<Workload>, is_charged: bool) -> Vec<Run> {
    let (mut runs, status) = (noted(object), &object.body.status);
    let present = run_id(status);
    let is_over = !is_charged && is_noted_as_over(object);
    runs.retain(|run| run.outcome != Outcome::Running && (Some(run.id()) != present || is_over));
    let finished = status.conditions.if_true(FINISHED).filter(|_| !is_charged && !is_over);
    runs.extend(finished.and_then(|finished| estimate(object, middle(finished.last_transition_time))));
    runs
}

/// The `activeDeadlineSeconds` of its Job.
pub fn deadline(cache: &Cache, object: &Object<Workload>) -> Option<u32> {
    let owner = object.meta.controller.as_ref().filter(|owner| owner.is(Job::KIND))?;
    cache.jobs.get(&object.meta.key().sibling(&owner.name))?.body.spec.active_deadline_seconds?.try_into().ok()
}

pub fn preemptor(cache: &Cache, run: &Run) -> Option<Preemptor> {
    let by = cache.workload_with(run.preemptor_uid.as_ref()?)?;
    let (namespace, name) = (by.meta.namespace.to_string(), Workload::work_name(&by.meta));
    Some(Preemptor { namespace, name, cluster_queue: cache.cluster_queue_of(by).unwrap_or_default().into() })
}

/// It has no preemptor yet.
pub fn record(object: &Object<Workload>, run: Run, deadline: Option<u32>, charges: &Charges) -> RunRecord {
    let (meta, spec) = (&object.meta, &object.body.spec);
    RunRecord {
        namespace: meta.namespace.to_string(),
        name: Workload::work_name(meta),
        workload: meta.name.to_string(),
        uid: meta.uid.clone(),
        local_queue: spec.queue_name.clone(),
        priority: spec.priority.unwrap_or(0),
        submitted: meta.creation_timestamp,
        time_limit_seconds: spec.maximum_execution_time_seconds.into_iter().chain(deadline).min(),
        pod_sets: pod_sets(&object.body, charges),
        run,
        preemptor: None,
    }
}

/// Those that have pods.
pub fn pod_sets(workload: &Workload, charges: &Charges) -> Vec<RecordedSet> {
    let each = workload.spec.pod_sets.iter().filter_map(|set| {
        let (count, requests) = pods(workload, set, charges).filter(|(count, _)| *count > 0)?;
        let template = set.template.get();
        let terms = template.iter().flat_map(|it| &it.needs.affinity);
        let affinity = Vec::from_iter(terms.map(|term| term.0.iter().map(Into::into).collect()));
        let tolerations = template.map(|it| it.scheduling.tolerations.clone()).unwrap_or_default();
        Some(RecordedSet {
            name: set.name.clone(),
            count,
            requests: quantity::list(&requests),
            node_selector: template.map(|it| it.scheduling.node_selector.clone()).unwrap_or_default(),
            node_affinity: if_small(affinity),
            tolerations: if_small(tolerations),
            grace_seconds: template.map(|it| it.needs.grace.as_secs()),
            topology_request: set.topology_request.as_ref().map(Arc::clone),
        })
    });
    each.collect()
}

fn if_small<T: Serialize>(all: Vec<T>) -> Vec<T> {
    let is_small = all.is_empty() || serde_json::to_vec(&all).is_ok_and(|json| json.len() <= MOST_CONSTRAINT_BYTES);
    if is_small { all } else { Vec::new() }
}

/// Their count, and the requests of one. An admission has the namespace's defaults and the devices in it, but also the
/// transformations, which a simulation would apply again.
fn pods(workload: &Workload, set: &PodSet, charges: &Charges) -> Option<(u32, Resources)> {
    let stated = set.template.get().map(|template| {
        let mut pod = template.needs.resources.clone();
        pod.apply_defaults(&[]);
        pod.requests()
    });
    let Some(admitted) = workload.status.admission.as_ref().and_then(|admission| admission.pod_set(&set.name)) else {
        return stated.map(|stated| (set.count, stated));
    };
    let (count, all) = (admitted.count.unwrap_or(set.count), checked(&admitted.resource_usage));
    let all = all.filter(|name| name.as_str() != "pods" && !charges.alters(name));
    let mut each = all.map(|name, all| match all.share(1, count) {
        each if name.as_str() == "cpu" => each,
        each => each.ceil_to_unit(),
    });
    each.fill_from(&stated.unwrap_or_default().filter(|name| charges.alters(name)));
    Some((count, each))
}
