//! From the object that someone names to the work that stands for it.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use serde_json::Value;

use super::answers::{Explanation, Work, WorkState};
use super::detail::{self, explain_gone, explain_row};
use super::filter::Filter;
use super::makers;
use super::overview::overview;
use super::remedies::rollout;
use super::shell::Named;
use super::submit::submit;
use super::view::{Snapshot, View};
use super::work::row;
use crate::api::manifests::title;
use crate::api::{Body, Key, Kind, Pod, PodGroup, Workload, keys};
use crate::state::naming::workload_key;
use crate::state::{IndexKey, PodRef, Task};

/// How long the forecast may take.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// Among more answers than this, each lists so many holders at most. They would be the same for most.
const MANY: usize = 20;

/// What is asked about.
pub enum Subject {
    /// An object as it is stored, and then its controller, that one's, and so on. One that could not be read has only
    /// its kind, namespace and name.
    Stored(Vec<Value>),
    Manifest(Value),
    /// Whatever work has this name, of any kind.
    Named(Key),
    /// No such object exists, of the kind with this name.
    Gone(String, Key),
}

fn key_of(object: &Value) -> Key {
    let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
    Key::new(text("namespace"), text("name"))
}

/// Manifests count as submitted together, in their order.
pub fn explain(mut snapshot: Snapshot, subjects: &[Subject]) -> Result<Vec<Explanation>, String> {
    // An object whose Workload Muster has yet to make is asked about as its manifest would be.
    let unborn = subjects.iter().filter_map(|subject| match subject {
        Subject::Manifest(object) => Some(object),
        Subject::Stored(lineage) if snapshot.access.is_whole() => {
            let has_workload = find(&snapshot, subject).iter().any(|task| matches!(task, Task::Workload(_)));
            lineage.first().filter(|it| !has_workload && it["spec"].is_object() && it["spec"]["nodeName"].is_null())
        }
        _ => None,
    });
    let unborn: Vec<&Value> = unborn.collect();
    submit(&mut snapshot, &unborn)?;
    let mut seen = HashSet::new();
    let found = Vec::from_iter(subjects.iter().map(|subject| find(&snapshot, subject)));
    let wanted = found.concat();
    snapshot.reader.most_holders = (wanted.len() > MANY).then_some(MANY);
    let (mut view, mut answers) = (snapshot.view(&wanted, LONGEST_WAIT), Vec::new());
    for (subject, tasks) in subjects.iter().zip(found) {
        if let Some(maker) = maker_of(subject).filter(|maker| !tasks.is_empty() || makers::is_queued(maker)) {
            answers.extend(explain_maker(&mut view, maker, &tasks));
        } else if tasks.is_empty() {
            answers.push(explain_deleted(&view, subject).ok_or_else(|| why_not(subject))?);
        } else {
            let (fresh, submitted) =
                (tasks.into_iter().filter(|it| seen.insert(it.clone())), !matches!(subject, Subject::Manifest(_)));
            answers.extend(fresh.filter_map(|task| detail::explain(&mut view, &task, submitted)));
        }
    }
    Ok(answers)
}

/// The name, if it was given without a kind and no Workload or PodGroup has it.
pub fn unknown_name<'a>(snapshot: &Snapshot, subject: &'a Subject) -> Option<&'a str> {
    let Subject::Named(key) = subject else { return None };
    find(snapshot, subject).is_empty().then_some(&key.name)
}

/// Leaves out the remedies that the objects which were named have in force already.
pub fn drop_what_is_done(subjects: &[Subject], answers: &mut [Explanation]) {
    for subject in subjects {
        if let Subject::Stored(lineage) = subject {
            lineage.iter().for_each(|object| rollout::heed_strategy(object, answers));
        }
    }
}

fn maker_of(subject: &Subject) -> Option<&Value> {
    let Subject::Stored(lineage) = subject else { return None };
    lineage.first().filter(|object| makers::kind_of(object).is_some())
}

/// How it stands as a whole, and in depth the piece of its work that is worst off.
fn explain_maker(view: &mut View, maker: &Value, tasks: &[Task]) -> Option<Explanation> {
    let (tasks, rows): (Vec<&Task>, Vec<Work>) = tasks.iter().filter_map(|task| Some((task, row(view, task)?))).unzip();
    let (key, name) = (key_of(maker), title(maker));
    let mut answer = match tasks.iter().zip(&rows).min_by_key(|(_, work)| makers::urgency(work)) {
        Some((task, _)) => detail::explain(view, task, true)?,
        None => {
            let work = Work {
                namespace: key.namespace.to_string(),
                name: name.clone(),
                state: WorkState::Idle,
                ..Work::default()
            };
            Explanation { work, submitted: true, outage: view.outage.clone(), ..Explanation::default() }
        }
    };
    if let Some(kind) = makers::kind_of(maker).filter(|_| maker["spec"]["suspend"] == true) {
        let resume = view.reader.shell.muster("resume", &Named { kind, key: key.clone() }, &[]);
        answer.offer_first(makers::RESUME, resume);
    }
    answer.summary = Some(format!("{name} in {} {}", key.namespace, makers::summary(maker, &rows)));
    Some(answer)
}

fn explain_deleted(view: &View, subject: &Subject) -> Option<Explanation> {
    let (kind, key) = match subject {
        Subject::Named(key) => (None, key),
        Subject::Gone(kind, key) => (Some(&**kind), key),
        _ => return None,
    };
    explain_gone(view, |record| {
        let is_named = |(own, name): (&str, &str)| name == &*key.name && kind.is_none_or(|kind| kind == own);
        let names = record.name.split_once('/').into_iter().chain([("workload", &*record.workload)]);
        record.namespace == *key.namespace && names.into_iter().any(is_named)
    })
}

/// The first that wait in a namespace, or in all for the empty one, and how many more do.
pub fn explain_waiting(snapshot: Snapshot, namespace: &str, most: usize) -> (Vec<Explanation>, usize) {
    let mut view = snapshot.view(&[], LONGEST_WAIT);
    let rows = overview(&view, &Filter::of(namespace)).waiting;
    let first = rows.iter().take(most);
    let first = first.filter_map(|row| explain_row(&mut view, &row.namespace, row.workload.as_deref(), &row.name));
    (first.collect(), rows.len().saturating_sub(most))
}

fn find(snapshot: &Snapshot, subject: &Subject) -> Vec<Task> {
    match subject {
        Subject::Gone(..) => Vec::new(),
        Subject::Stored(lineage) => {
            // A pod or Job of its own is not its maker's other work.
            let own = lineage.iter().enumerate().filter(|(at, it)| *at == 0 || makers::kind_of(it).is_none());
            own.map(|(_, it)| tasks_of(snapshot, it)).find(|it| !it.is_empty()).unwrap_or_default()
        }
        Subject::Manifest(object) => tasks_of(snapshot, object),
        Subject::Named(key) => {
            let is_named = |name: &str| name == &*key.name;
            let workloads = snapshot.cache.workloads.within(&key.namespace).map(|workload| &workload.meta);
            let named = workloads.filter(|it| is_named(&it.name) || it.controller.iter().any(|it| is_named(&it.name)));
            let tasks: Vec<Task> = named.map(|meta| Task::Workload(meta.key())).collect();
            if tasks.is_empty() { group(snapshot, key).into_iter().collect() } else { tasks }
        }
    }
}

fn tasks_of(snapshot: &Snapshot, object: &Value) -> Vec<Task> {
    let (key, uid) = (key_of(object), object["metadata"]["uid"].as_str());
    let kind = object["kind"].as_str().unwrap_or_default();
    let is = |known: &Kind| known.is_kind_of(object);
    if let Some(maker) = makers::kind_of(object) {
        return makers::work_of(&snapshot.cache, maker, &key);
    }
    if is(Workload::KIND) {
        return workload_task(snapshot, &key).into_iter().collect();
    }
    let owned =
        snapshot.cache.workloads.within(&key.namespace).map(|workload| &workload.meta).filter(|meta| match uid {
            Some(uid) => {
                meta.controller.iter().any(|it| *it.uid == *uid) || meta.labels.get(keys::OWNER_UID) == Some(uid)
            }
            None => meta.controller.iter().any(|it| *it.kind == *kind && it.name == key.name),
        });
    let owned: Vec<Task> = owned.map(|meta| Task::Workload(meta.key())).collect();
    match owned.is_empty() {
        true if is(Pod::KIND) => of_pod(snapshot, &key).into_iter().collect(),
        // That of coscheduling is mirrored under the same name.
        true if kind == PodGroup::KIND.name => group(snapshot, &key).into_iter().collect(),
        // Its pods may be queued in its place.
        true => {
            let pods = uid.into_iter().flat_map(|uid| snapshot.cache.pod_index.get(&IndexKey::Work(key.sibling(uid))));
            let own = |pod: &PodRef| workload_task(snapshot, &workload_key(Pod::KIND, &pod.meta));
            let tasks = pods.filter_map(|pod| own(pod).or_else(|| of_pod(snapshot, &pod.meta.key())));
            Vec::from_iter(tasks.collect::<BTreeSet<Task>>())
        }
        false => owned,
    }
}

fn workload_task(snapshot: &Snapshot, key: &Key) -> Option<Task> {
    snapshot.cache.workloads.get(key).map(|_| Task::Workload(key.clone()))
}

fn group(snapshot: &Snapshot, key: &Key) -> Option<Task> {
    let workload = workload_key(PodGroup::KIND, &snapshot.cache.pod_groups.get(key)?.meta);
    workload_task(snapshot, &workload).or(Some(Task::PodGroup(key.clone())))
}

fn of_pod(snapshot: &Snapshot, key: &Key) -> Option<Task> {
    let pod = snapshot.cache.pods.get(key)?;
    let together = match IndexKey::group_of(pod) {
        Some(IndexKey::Group(key)) => group(snapshot, &key),
        Some(IndexKey::PlainGroup(key)) => workload_task(snapshot, &key),
        _ => None,
    };
    together.or(pod.body.gated.is_some().then(|| Task::Pod(key.clone())))
}

fn why_not(subject: &Subject) -> String {
    let object = match subject {
        Subject::Named(key) => {
            return format!(
                "no work in the namespace {} is named {name}; try TYPE/{name}",
                key.namespace,
                name = key.name
            );
        }
        Subject::Gone(kind, key) => {
            return format!("{kind}/{} is not found in the namespace {}", key.name, key.namespace);
        }
        Subject::Stored(lineage) => lineage.first().unwrap_or(&Value::Null),
        Subject::Manifest(object) => object,
    };
    let (key, name) = (key_of(object), title(object));
    match (object["metadata"]["labels"][keys::QUEUE_NAME].is_string(), object["metadata"]["uid"].is_string()) {
        (_, false) if object["kind"] == Workload::KIND.name => {
            format!("{name} is not found in the namespace {}", key.namespace)
        }
        (_, false) => {
            format!("you may not read {name}, and no Workload in the namespace {} belongs to it", key.namespace)
        }
        (true, _) if matches!(subject, Subject::Manifest(_)) => {
            format!(
                "Muster would not queue {name} as a whole: its kind is not turned on, or it is not Muster's to start"
            )
        }
        (true, _) => format!("{name} names a queue, but has no Workload; if it has pods, ask about one of them"),
        (false, _) => format!("Muster does not queue {name}, which has no label {}", keys::QUEUE_NAME),
    }
}
