//! Makes the two inputs of a simulation from the objects of a live cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::trace::ExportedJob;
use crate::api::budget::Budget;
use crate::api::builtin::window;
use crate::api::builtin::{Namespace, Node, ResourceQuota};
use crate::api::history::{RecordedSet, RunRecord};
use crate::api::kueue::conditions::{ADMITTED, EVICTED, FINISHED};
use crate::api::kueue::{ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology};
use crate::api::published_settings::PublishedSettings;
use crate::api::quantity::checked;
use crate::api::queue_policy::QueuePolicy;
use crate::api::{Body, Job, Key, Kind, Object, Uid, Workload, keys};
use crate::engine::placement::Request;
use crate::engine::units::{Resources, Time};
use crate::settings::charges::Charges;
use crate::settings::choices::Choices;
use crate::state::runs::evidence;

pub use super::manifests::{KINDS, is_namespaced};

/// The objects of each of `KINDS`, as the API server lists them.
pub type Objects = BTreeMap<&'static Kind, Vec<Value>>;

#[derive(Default)]
pub struct Export {
    objects: Objects,
    queues: BTreeSet<Key>,
    charges: &'static Charges,
    /// The `activeDeadlineSeconds` of Jobs.
    deadlines: BTreeMap<Uid, u32>,
    recorded: BTreeMap<Uid, RunRecord>,
    pub entries: Vec<ExportedJob>,
    /// How many Workloads each remark is true of.
    pub remarks: BTreeMap<&'static str, usize>,
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

fn all<T: Body>(objects: &Objects) -> impl Iterator<Item = &Value> {
    objects.get(T::KIND).into_iter().flatten()
}

fn keep<T: Body>(objects: &mut Objects, pointer: &str, wanted: &BTreeSet<String>) {
    objects.entry(T::KIND).or_default().retain(|object| wanted.contains(text(object, pointer)));
}

/// Drops the queues, cohorts, flavors and topologies of the trees that no LocalQueue leads into.
fn keep_reachable(objects: &mut Objects) {
    let parents: BTreeMap<&str, &str> =
        all::<Cohort>(objects).map(|it| (name(it), text(it, "/spec/parentName"))).collect();
    let root = |cohort: &str| {
        let line = std::iter::successors(Some(cohort), |it| parents.get(it).copied().filter(|up| !up.is_empty()));
        line.take(parents.len() + 1).last().filter(|root| !root.is_empty()).map(str::to_owned)
    };
    let mut queues: BTreeSet<String> =
        all::<LocalQueue>(objects).map(|it| text(it, "/spec/clusterQueue").into()).collect();
    let tree_of = |queue: &Value| root(text(queue, "/spec/cohortName"));
    let roots: BTreeSet<String> =
        all::<ClusterQueue>(objects).filter(|it| queues.contains(name(it))).filter_map(tree_of).collect();
    let is_near = |root: Option<String>| root.is_some_and(|root| roots.contains(&root));
    queues.extend(all::<ClusterQueue>(objects).filter(|it| is_near(tree_of(it))).map(|it| name(it).into()));
    let cohorts: BTreeSet<String> = parents.keys().filter(|it| is_near(root(it))).map(|it| it.to_string()).collect();
    keep::<ClusterQueue>(objects, "/metadata/name", &queues);
    keep::<QueuePolicy>(objects, "/metadata/name", &queues);
    keep::<Cohort>(objects, "/metadata/name", &cohorts);
    let local_queues =
        BTreeSet::from_iter(all::<LocalQueue>(objects).map(|it| Key::new(text(it, "/metadata/namespace"), name(it))));
    objects.entry(Budget::KIND).or_default().retain(|budget| {
        let [kind, namespace, name] =
            ["kind", "namespace", "name"].map(|field| text(&budget["spec"]["subject"], &format!("/{field}")));
        match kind {
            "ClusterQueue" => queues.contains(name),
            "Cohort" => cohorts.contains(name) || roots.contains(name),
            _ => local_queues.contains(&Key::new(namespace, name)),
        }
    });
    let owners = all::<ClusterQueue>(objects).chain(all::<Cohort>(objects));
    let groups = owners.filter_map(|it| it["spec"]["resourceGroups"].as_array()).flatten();
    let flavors = groups.filter_map(|group| group["flavors"].as_array()).flatten().map(|it| text(it, "/name").into());
    let flavors = flavors.collect();
    keep::<ResourceFlavor>(objects, "/metadata/name", &flavors);
    let topologies = all::<ResourceFlavor>(objects).map(|it| text(it, "/spec/topologyName").into()).collect();
    keep::<Topology>(objects, "/metadata/name", &topologies);
}

impl Export {
    /// If the objects are those of `one_namespace`, only what its work can reach is kept.
    pub fn new(mut objects: Objects, one_namespace: bool) -> Self {
        if one_namespace {
            keep_reachable(&mut objects);
        }
        let namespaces =
            all::<LocalQueue>(&objects).map(|local_queue| text(local_queue, "/metadata/namespace").into()).collect();
        keep::<Namespace>(&mut objects, "/metadata/name", &namespaces);
        keep::<ResourceQuota>(&mut objects, "/metadata/namespace", &namespaces);
        let queues = all::<LocalQueue>(&objects).chain(all::<ClusterQueue>(&objects));
        let queues = queues.map(|it| Key::new(text(it, "/metadata/namespace"), name(it))).collect();
        let published = all::<PublishedSettings>(&objects).find(|it| name(it) == keys::MUSTER);
        // What cannot be read here stops the simulation, with the reason.
        let settings = published.and_then(|it| Choices::deserialize(&it["spec"]).ok()?.settings().ok());
        Self { objects, queues, charges: settings.unwrap_or_default().charges, ..Self::default() }
    }

    pub fn cluster_queues(&self) -> usize {
        all::<ClusterQueue>(&self.objects).count()
    }

    pub fn yaml(&self) -> Result<String, Box<dyn std::error::Error + Send + Sync>> {
        let each =
            KINDS.iter().flat_map(|kind| self.objects.get(kind).into_iter().flatten().map(|it| written(kind, it)));
        each.map(|manifest| Ok(format!("---\n{}", serde_saphyr::to_string(&manifest)?))).collect()
    }

    pub fn remark(&mut self, remark: &'static str) {
        *self.remarks.entry(remark).or_default() += 1;
    }

    /// Before its Workload is added.
    pub fn add_job(&mut self, job: &Object<Job>) {
        let seconds = job.body.spec.active_deadline_seconds.and_then(|seconds| seconds.try_into().ok());
        self.deadlines.extend(seconds.map(|seconds| (job.meta.uid.clone(), seconds)));
    }

    pub fn add(&mut self, object: &Object<Workload>, now: Time) {
        let Workload { spec, status } = &object.body;
        self.recorded.remove(&object.meta.uid);
        let Some(duration) = run_time(&object.body, now) else {
            return self.remark("are left out, as they have never run and so have no duration");
        };
        let deadline = object.meta.controller.as_ref().and_then(|owner| self.deadlines.get(&owner.uid).copied());
        let job = ExportedJob {
            name: object.meta.key().to_string(),
            submit: object.meta.creation_timestamp,
            priority: spec.priority.unwrap_or(0),
            limit: spec.maximum_execution_time_seconds.into_iter().chain(deadline).min(),
            duration,
            ..ExportedJob::default()
        };
        let admitted_in = status.admission.as_ref().map(|admission| Key::cluster(&admission.cluster_queue));
        let named = [object.meta.key().sibling(&spec.queue_name)].into_iter().chain(admitted_in);
        if !self.push(job, named, &evidence::pod_sets(&object.body, self.charges)) {
            return;
        }
        if status.admission.is_none() && spec.pod_sets.iter().any(|set| !set.template.claims().is_empty()) {
            self.remark("hold no quota, and are written without the devices that they claim");
        }
        if !status.is_finished() {
            self.remark("have not finished, and are written with the time that they have run so far");
        }
    }

    /// Before any Workload is added. The last run of each stands for it, unless it still exists.
    pub fn add_recorded(&mut self, record: RunRecord) {
        if self.recorded.get(&record.uid).is_none_or(|known| known.run.id() < record.run.id()) {
            self.recorded.insert(record.uid.clone(), record);
        }
    }

    /// After all Workloads are added.
    pub fn add_deleted(&mut self) {
        for record in std::mem::take(&mut self.recorded).into_values() {
            let job = ExportedJob {
                name: Key::new(&record.namespace, &record.workload).to_string(),
                submit: record.submitted,
                priority: record.priority,
                limit: record.time_limit_seconds,
                duration: record.run.ended.time().since(record.run.started.time()).as_secs(),
                ..ExportedJob::default()
            };
            let named = [Key::new(&record.namespace, &record.local_queue), Key::cluster(&record.run.cluster_queue)];
            if self.push(job, named.into_iter(), &record.pod_sets) {
                self.remark("are deleted, and are written from the record of their last run");
            }
        }
    }

    /// Fills in its queue and its pods, and says whether it has both.
    fn push(&mut self, job: ExportedJob, mut queues: impl Iterator<Item = Key>, sets: &[RecordedSet]) -> bool {
        let Some(queue) = queues.find(|queue| self.queues.contains(queue)) else {
            self.remark("are left out, as their queue is gone");
            return false;
        };
        let sizes = Vec::from_iter(sets.iter().map(|set| (set.count, checked(&set.requests))));
        let (pods, requests) = match sizes.as_slice() {
            [] => {
                self.remark("are left out, as they have no pods");
                return false;
            }
            [(_, each), rest @ ..] if rest.iter().all(|(_, other)| other == each) => {
                (sizes.iter().map(|(count, _)| *count).fold(0, u32::saturating_add).min(i32::MAX as u32), each.clone())
            }
            _ => {
                self.remark("have pods of several sizes, and are written as one pod that asks for their sum");
                let mut sum = Resources::default();
                sizes.iter().for_each(|(count, each)| sum.add(&each.times(*count)));
                (1, sum)
            }
        };
        let asked = sets.iter().map(|set| set.topology_request.as_ref()?.to_engine().ok());
        let asked = Vec::from_iter(asked.map(Option::unwrap_or_default));
        // A row has one request for all its pods, which several pod sets have only as a group.
        let is_one =
            |first: &&Request| asked.len() == 1 || (first.group.is_some() && asked.iter().all(|it| it == *first));
        let topology = asked.first().filter(is_one).cloned().unwrap_or_default();
        if asked.iter().any(|it| !it.slices.is_empty() || it.level != topology.level) {
            self.remark("ask for slices, or for a level for each pod set, and are written without that");
        }
        self.entries.push(ExportedJob { queue: queue.to_string(), pods, requests, topology, ..job });
        true
    }
}

/// The seconds of its last admission. Once it has been evicted, only the sum of all is known.
fn run_time(Workload { spec, status }: &Workload, now: Time) -> Option<u64> {
    let conditions = &status.conditions;
    if let Some(admitted) = conditions.if_true(ADMITTED) {
        let end = conditions.if_true(FINISHED).map_or(now, |finished| finished.last_transition_time.time());
        return Some(end.since(admitted.last_transition_time.time()).as_secs());
    }
    let timed_out = conditions.if_true(EVICTED).is_some_and(|it| it.reason.ends_with("MaximumExecutionTimeExceeded"));
    let beyond_limit = spec.maximum_execution_time_seconds.filter(|_| timed_out).map(|limit| u64::from(limit) + 1);
    beyond_limit.or(status.accumulated_past_execution_time_seconds.map(u64::from))
}

/// An object as someone would write it, without what the server and controllers have added.
fn written(kind: &Kind, object: &Value) -> Value {
    let pick = |from: &Value, wanted: &dyn Fn(&str) -> bool| -> Map<String, Value> {
        let fields = from.as_object().into_iter().flatten();
        fields.filter(|(key, _)| wanted(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    let mut metadata = pick(&object["metadata"], &|key| matches!(key, "name" | "namespace" | "labels"));
    let mut annotations = pick(&object["metadata"]["annotations"], &keys::is_relevant);
    // It has no effect in the cluster, and a simulation would refuse it.
    annotations.retain(|key, value| key != keys::MAINTENANCE || value.as_str().is_some_and(|it| window(it).is_ok()));
    metadata.extend((!annotations.is_empty()).then(|| ("annotations".into(), annotations.into())));
    let mut manifest = json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata});
    if kind == Node::KIND {
        let ready = object["status"]["conditions"].as_array().into_iter().flatten().filter(|it| it["type"] == "Ready");
        let conditions: Vec<Value> = ready.map(|it| json!({"type": "Ready", "status": it["status"]})).collect();
        let allocatable = pick(&object["status"]["allocatable"], &|_| true);
        manifest["spec"] = pick(&object["spec"], &|key| matches!(key, "taints" | "unschedulable")).into();
        manifest["status"] = json!({"allocatable": allocatable, "conditions": conditions});
    } else if let Some(spec) = object.get("spec").filter(|_| kind != Namespace::KIND) {
        manifest["spec"] = spec.clone();
    }
    manifest
}
