//! What a takeover would change for work that runs or waits. It asks the reconcilers what they would write first.

use super::finding::{Finding, Outcome};
use crate::api::kueue::conditions::{EVICTED, FINISHED, QUOTA_RESERVED};
use crate::api::quantity::checked;
use crate::api::{Key, Object, Workload, keys};
use crate::cluster::work_queue::WorkQueue;
use crate::engine::units::Resources;
use crate::inspect::answers::WorkState;
use crate::inspect::view::View;
use crate::inspect::work::row;
use crate::reconcile::owners::plain_group::group;
use crate::reconcile::owners::replicated::maker::Maker;
use crate::reconcile::owners::shared::Owner;
use crate::reconcile::owners::{described, job, pod};
use crate::reconcile::{self, Action, Step};
use crate::state::naming::{origin, task_of};
use crate::state::{Parked, State, Task};

type Verdict = Option<(Outcome, String)>;

pub fn all(view: &View, external: &[String]) -> Vec<Finding> {
    let state = &view.state;
    let live = state.cache.workloads.all().filter(|it| !it.body.status.is_finished() && !it.meta.is_deleting());
    let found = live.filter(|object| !is_spare_slice(state, object)).flat_map(|object| {
        let verdicts = match (foreign(state, object, external), object.body.status.reservation()) {
            _ if would_be_taken(state, object) => [faulty(state, object).map(|why| (Outcome::Refused, why)), None],
            (Some(verdict), _) => [Some(verdict), None],
            (None, Some(_)) => [stopped(state, object), refused_next_time(view, object)],
            (None, None) => [waiting(view, object), costed(view, object)],
        };
        let name = Workload::work_name(&object.meta);
        verdicts.into_iter().flatten().map(move |(outcome, why)| outcome.about(&object.meta.namespace, &name, why))
    });
    found.chain(newly_queued(state)).collect()
}

fn first_step(state: &State, task: &Task) -> Option<Step> {
    reconcile::decide(state, &WorkQueue::default(), task).step
}

/// Of the Workloads of elastic work Muster keeps one, and asks anew for what the others are for.
fn is_spare_slice(state: &State, object: &Object<Workload>) -> bool {
    object.meta.is_elastic() && owner(state, object).is_some_and(|it| it.is_elastic && it.workload != object.meta.key())
}

/// Until Muster has marked it as its own, it counts as someone else's, so only its owner can be judged.
fn would_be_taken(state: &State, object: &Object<Workload>) -> bool {
    let key = object.meta.key();
    origin(state.cache.kinds, object).is_none()
        && (Maker::of(&state.cache, &key).is_some() || owner(state, object).is_some_and(|it| it.workload == key))
}

fn faulty(state: &State, object: &Object<Workload>) -> Option<String> {
    owner(state, object)?.fault(&state.cache, object.body.spec.priority_class_ref.as_ref())
}

/// A Workload that Kueue made for an owner that Muster does not know, or knows by other Workloads.
fn foreign(state: &State, object: &Object<Workload>, external: &[String]) -> Verdict {
    let (meta, kind) = (&object.meta, object.meta.controller.as_ref().map(|owner| &*owner.kind));
    let is_kueues =
        meta.labels.get(keys::OWNER_UID).is_some() && kind.is_none_or(|kind| !external.iter().any(|it| it == kind));
    let effect = match object.body.status.reservation() {
        Some(_) => "it would stay charged after its end, and could not be preempted",
        None => "it would be given quota and never start",
    };
    (is_kueues && origin(state.cache.kinds, object).is_none())
        .then(|| (Outcome::Refused, format!("Muster would not run the owner of Workload {}, so {effect}", meta.name)))
}

fn stopped(state: &State, object: &Object<Workload>) -> Verdict {
    let record = state.records.of_workload(&object.meta).filter(|_| !object.body.status.is_evicted())?;
    if let Some(eviction) = state.engine.eviction(record.id) {
        let preemptor = match state.records.task(eviction.preemptor)? {
            Task::Workload(key) => {
                format!("{} in {}", Workload::work_name(&state.cache.workloads.get(key)?.meta), key.namespace)
            }
            _ => "other work".into(),
        };
        return Some((Outcome::Stopped, format!("It would be preempted by {preemptor}, {}", eviction.grounds)));
    }
    let tasks = [Some(Task::Workload(object.meta.key())), task_of(state.cache.kinds, object)];
    let why = tasks.iter().flatten().find_map(|task| {
        let Step { action, events, .. } = first_step(state, task)?;
        let told = || events.first().map_or("Its pods would be stopped".into(), |event| event.message.to_string());
        let stops =
            matches!(action, Action::Delete(_) | Action::StopPods(_)) || events.iter().any(|it| it.reason == "Stopped");
        ending(&action).or_else(|| stops.then(told))
    })?;
    Some((Outcome::Stopped, why))
}

/// The message of a write that takes a Workload's reservation away.
fn ending(action: &Action) -> Option<String> {
    let patch = match action {
        Action::Fenced(_, action) => return ending(action),
        Action::Patch(patch) | Action::MemoThenStatus(_, patch) => patch,
        _ => return None,
    };
    if patch.body["spec"]["active"] == false {
        return Some("It would be deactivated".into());
    }
    let ends = [(EVICTED, "True"), (FINISHED, "True"), (QUOTA_RESERVED, "False")];
    let mut conditions = patch.body["status"]["conditions"].as_array()?.iter();
    let condition =
        conditions.find(|it| ends.iter().any(|(kind, truth)| it["type"] == *kind && it["status"] == *truth))?;
    // Kueue is about to write the same.
    let has_ended = condition["reason"] == "Succeeded" || condition["reason"] == "Failed";
    condition["message"].as_str().filter(|_| !has_ended).map(String::from)
}

/// Of the kinds that Kueue queues too.
fn owner<'a>(state: &'a State, object: &Object<Workload>) -> Option<Owner<'a>> {
    let cache = &state.cache;
    match task_of(cache.kinds, object)? {
        Task::Job(key) => Some(job::owner(state, cache.jobs.get(&key)?)),
        Task::Described(kind, key) => Some(described::owner(state, cache.described(kind, &key)?)),
        Task::Pod(key) => Some(pod::owner(state, cache.pods.get(&key)?)),
        Task::PlainGroup(key) => group::owner(state, &key),
        _ => None,
    }
}

fn refused_next_time(view: &View, object: &Object<Workload>) -> Verdict {
    let of_spec = object.body.spec.unsupported().map(|field| format!("Muster does not support {field}"));
    let of_pods = || match reconcile::workload::facts::demand(&view.state, object) {
        Err(Parked::Invalid(why)) => Some(why),
        _ => None,
    };
    let of_owner = || faulty(&view.state, object);
    let why = of_spec
        .or_else(of_owner)
        .or_else(|| keys::unsupported(|key| object.meta.label_or_annotation(key)))
        .or_else(of_pods)?;
    Some((Outcome::Refused, format!("Once evicted or submitted anew, it would not start. {why}")))
}

fn waiting(view: &View, object: &Object<Workload>) -> Verdict {
    let (state, task) = (&view.state, Task::Workload(object.meta.key()));
    let work = row(view, &task)?;
    let kueues = object.body.status.conditions.get(QUOTA_RESERVED);
    let differs = |what: &str| Some((Outcome::Differs, format!("{what}. {}", work.message)));
    match (&state.records.get(&task)?.parked, work.state, &*work.reason) {
        // Both wait for the same controller.
        (Some(Parked::Gated(_)), ..) if kueues.is_some_and(|it| it.reason == work.reason) => None,
        (Some(Parked::Invalid(why) | Parked::Gated(why)), ..) => Some((Outcome::Refused, why.clone())),
        (Some(Parked::Syncing), ..) => {
            Some((Outcome::Note, "Its Workload would be written anew, and judged then".into()))
        }
        (Some(_), ..) => None,
        (None, WorkState::Starting, _) => differs("It would start at once"),
        (None, WorkState::Preempting, _) => differs("It would preempt other work"),
        (None, _, "WaitingForResourceQuota" | "WaitingForNodes") => differs("It would wait for more than quota"),
        _ => None,
    }
}

/// Kueue states what it has worked out for work that waits.
fn costed(view: &View, object: &Object<Workload>) -> Verdict {
    let stated = Some(&object.body.status.resource_requests).filter(|stated| !stated.is_empty())?;
    let (shape, mut own, mut kueues) = (view.demand(object).ok()?, Resources::default(), Resources::default());
    stated.iter().for_each(|set| kueues.add(&checked(&set.resources)));
    shape.pod_sets.iter().for_each(|set| own.add(&set.requests.times(set.count)));
    let (name, _) = own.iter().chain(kueues.iter()).find(|(name, _)| own.get(name) != kueues.get(name))?;
    let [own, kueues] = [&own, &kueues].map(|all| all.get(name).spell(name));
    Some((Outcome::Differs, format!("It would need {own} {name}, and Kueue asks {kueues} for it")))
}

/// Work that names a queue, and that Kueue has left alone.
fn newly_queued(state: &State) -> impl Iterator<Item = Finding> {
    let cache = &state.cache;
    let keys = |task: fn(Key) -> Task, keys: Vec<Key>| keys.into_iter().map(task);
    let jobs = keys(Task::Job, cache.jobs.all().map(|job| job.meta.key()).collect());
    let queued = cache.pods.all().filter(|pod| pod.meta.labels.get(keys::QUEUE_NAME).is_some());
    let pods = keys(Task::Pod, queued.map(|pod| pod.meta.key()).collect());
    let described =
        cache.described.iter().flat_map(|(kind, all)| all.all().map(|it| Task::Described(kind, it.meta.key())));
    jobs.chain(pods).chain(described).filter_map(|task| {
        let Action::PutWorkload(order) = first_step(state, &task)?.action else { return None };
        let message = "It has no Workload, and would get one. If it runs, it would be charged, even past the quota";
        order.existing.is_none().then(|| Outcome::Differs.of(order.owner.kind, &order.owner.key, message))
    })
}
