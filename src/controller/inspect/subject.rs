//! From the object that someone names to the work that stands for it.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use super::Snapshot;
use super::answers::Explanation;
use crate::api::builtin::Pod;
use crate::api::kueue::Workload;
use crate::api::meta::Key;
use crate::api::pod_group::PodGroup;
use crate::api::{Body, Kind, keys};
use crate::controller::owner;
use crate::controller::pods::{Link, PodRef};
use crate::controller::step::Task;

/// How long the forecast may take.
const PATIENCE: Duration = Duration::from_secs(3);

/// What is asked about.
pub enum Subject {
    /// An object as it is stored, and then its controller, that one's, and so on. One that could not be read has only
    /// its kind, namespace and name.
    Stored(Vec<Value>),
    Manifest(Value),
    /// Whatever work has this name, of any kind.
    Named(Key),
}

fn key_of(object: &Value) -> Key {
    let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
    Key::new(text("namespace"), text("name"))
}

impl Snapshot {
    /// Manifests count as submitted together, in their order.
    pub fn explain(mut self, subjects: &[Subject]) -> Result<Vec<Explanation>, String> {
        // An object whose Workload Muster has yet to make is asked about as its manifest would be.
        let unborn = subjects.iter().filter_map(|subject| match subject {
            Subject::Manifest(object) => Some(object),
            Subject::Stored(lineage) if self.sight.is_whole() => {
                let has_workload = self.tasks(subject).iter().any(|task| matches!(task, Task::Workload(_)));
                lineage.first().filter(|it| !has_workload && it["spec"].is_object() && it["spec"]["nodeName"].is_null())
            }
            _ => None,
        });
        let unborn: Vec<&Value> = unborn.collect();
        self.submit(&unborn)?;
        let mut found: Vec<(Task, bool)> = Vec::new();
        for subject in subjects {
            let tasks = self.tasks(subject);
            if tasks.is_empty() {
                return Err(self.why_not(subject));
            }
            let fresh: Vec<Task> =
                tasks.into_iter().filter(|task| found.iter().all(|(known, _)| known != task)).collect();
            found.extend(fresh.into_iter().map(|task| (task, !matches!(subject, Subject::Manifest(_)))));
        }
        let wanted: Vec<Task> = found.iter().map(|(task, _)| task.clone()).collect();
        let mut look = self.look_for(&wanted, PATIENCE);
        Ok(found.iter().filter_map(|(task, submitted)| look.explain(task, *submitted)).collect())
    }

    /// The first that wait in a namespace, or in all for the empty one, and how many more do.
    pub fn explain_waiting(self, namespace: &str, most: usize) -> (Vec<Explanation>, usize) {
        let mut look = self.look(PATIENCE);
        let rows = look.overview(namespace).waiting;
        let first = rows.iter().take(most);
        let first = first.filter_map(|row| look.explain_row(&row.namespace, row.workload.as_deref(), &row.name));
        (first.collect(), rows.len().saturating_sub(most))
    }

    fn tasks(&self, subject: &Subject) -> Vec<Task> {
        match subject {
            Subject::Stored(lineage) => {
                lineage.iter().map(|it| self.tasks_of(it)).find(|it| !it.is_empty()).unwrap_or_default()
            }
            Subject::Manifest(object) => self.tasks_of(object),
            Subject::Named(key) => {
                let is_named = |name: &str| name == &*key.name;
                let workloads = self.cache.workloads.within(&key.namespace).map(|workload| &workload.meta);
                let named =
                    workloads.filter(|it| is_named(&it.name) || it.controller.iter().any(|it| is_named(&it.name)));
                let tasks: Vec<Task> = named.map(|meta| Task::Workload(meta.key())).collect();
                if tasks.is_empty() { self.group(key).into_iter().collect() } else { tasks }
            }
        }
    }

    fn tasks_of(&self, object: &Value) -> Vec<Task> {
        let (key, uid) = (key_of(object), object["metadata"]["uid"].as_str());
        let kind = object["kind"].as_str().unwrap_or_default();
        let is = |known: &Kind| kind == known.name && object["apiVersion"] == known.api_version();
        if is(Workload::KIND) {
            return self.workload(&key).into_iter().collect();
        }
        let owned =
            self.cache.workloads.within(&key.namespace).map(|workload| &workload.meta).filter(|meta| match uid {
                Some(uid) => {
                    meta.controller.iter().any(|it| *it.uid == *uid) || meta.labels.get(keys::OWNER_UID) == Some(uid)
                }
                None => meta.controller.iter().any(|it| *it.kind == *kind && it.name == key.name),
            });
        let owned: Vec<Task> = owned.map(|meta| Task::Workload(meta.key())).collect();
        match owned.is_empty() {
            true if is(Pod::KIND) => self.of_pod(&key).into_iter().collect(),
            // That of coscheduling is mirrored under the same name.
            true if kind == PodGroup::KIND.name => self.group(&key).into_iter().collect(),
            // Its pods may be queued in its place.
            true => {
                let pods = uid.into_iter().flat_map(|uid| self.cache.pod_index.get(&Link::Work(key.sibling(uid))));
                let own = |pod: &PodRef| self.workload(&owner::workload_key(Pod::KIND, &pod.meta));
                let tasks = pods.filter_map(|pod| own(pod).or_else(|| self.of_pod(&pod.meta.key())));
                Vec::from_iter(tasks.collect::<BTreeSet<Task>>())
            }
            false => owned,
        }
    }

    fn workload(&self, key: &Key) -> Option<Task> {
        self.cache.workloads.get(key).map(|_| Task::Workload(key.clone()))
    }

    fn group(&self, key: &Key) -> Option<Task> {
        let workload = owner::workload_key(PodGroup::KIND, &self.cache.pod_groups.get(key)?.meta);
        self.workload(&workload).or(Some(Task::PodGroup(key.clone())))
    }

    fn of_pod(&self, key: &Key) -> Option<Task> {
        let pod = self.cache.pods.get(key)?;
        let together = match Link::group_of(pod) {
            Some(Link::Group(key)) => self.group(&key),
            Some(Link::Batch(key)) => self.workload(&key),
            _ => None,
        };
        together.or(pod.body.gated.is_some().then(|| Task::Pod(key.clone())))
    }

    fn why_not(&self, subject: &Subject) -> String {
        let object = match subject {
            Subject::Named(key) => return format!("no work in the namespace {} is named {}", key.namespace, key.name),
            Subject::Stored(lineage) => lineage.first().unwrap_or(&Value::Null),
            Subject::Manifest(object) => object,
        };
        let key = key_of(object);
        let name = format!("{}/{}", object["kind"].as_str().unwrap_or_default().to_lowercase(), key.name);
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
}
