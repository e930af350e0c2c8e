//! The objects of a cluster that a simulation reads: which are kept, and what of each is written.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use crate::api::budget::Budget;
use crate::api::builtin::{Namespace, Node, window};
use crate::api::kueue::{ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology};
use crate::api::queue_policy::QueuePolicy;
use crate::api::{Body, Key, Kind, keys};

/// The objects of each of `KINDS`, as the API server lists them.
pub type Objects = BTreeMap<&'static Kind, Vec<Value>>;

pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

pub fn all<T: Body>(objects: &Objects) -> impl Iterator<Item = &Value> {
    objects.get(T::KIND).into_iter().flatten()
}

pub fn keep<T: Body>(objects: &mut Objects, pointer: &str, wanted: &BTreeSet<String>) {
    objects.entry(T::KIND).or_default().retain(|object| wanted.contains(text(object, pointer)));
}

/// Drops the queues, cohorts, flavors and topologies of the trees that no LocalQueue leads into.
pub fn keep_reachable(objects: &mut Objects) {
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

/// An object as someone would write it, without what the server and controllers have added.
pub fn written(kind: &Kind, object: &Value) -> Value {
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
