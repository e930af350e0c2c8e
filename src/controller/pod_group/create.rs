//! Creates a group's pods.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::members::place_of;
use crate::api::builtin::Pod;
use crate::api::meta::Uid;
use crate::api::{Body, keys};
use crate::cluster::client::{Client, Echo, Failure};
use crate::cluster::patch::Target;
use crate::controller::act;
use crate::controller::owner::Marks;

#[derive(Debug)]
pub struct PodOrder {
    pub group: Target,
    pub generation: i64,
    pub attempt: u32,
    /// Whether these pods are part of the start, which a refusal undoes, or replace lost ones.
    pub is_start: bool,
    /// For each subset of the spec, what to add to its template and the indexes to fill.
    pub subsets: Vec<(Marks, Vec<u32>)>,
    /// The pods that are known to be lost. Any other pod in a place means that the place is filled.
    pub lost: HashSet<Uid>,
}

/// Looks first, because an earlier create may have landed unseen, and a second would be charged to ResourceQuotas.
pub async fn create_pods(client: &Client, order: &PodOrder) -> Result<Echo, Failure> {
    let namespace = &order.group.key.namespace;
    let group = act::read_spec(client, &order.group, order.generation).await?;
    let existing = client.list::<Pod>(namespace, &format!("{}={}", keys::POD_GROUP_UID, order.group.uid)).await?;
    let filled: HashSet<_> = existing
        .iter()
        .filter(|pod| !order.lost.contains(&pod.meta.uid))
        .filter_map(|pod| place_of(&pod.meta))
        .collect();
    let mut pods = Vec::new();
    for (subset, (marks, indexes)) in group["spec"]["subsets"].as_array().into_iter().flatten().zip(&order.subsets) {
        let name = subset["name"].as_str().unwrap_or_default();
        let missing = indexes.iter().filter(|index| !filled.contains(&(order.attempt, name, **index)));
        pods.extend(missing.map(|index| pod(order, name, &subset["template"], marks, *index)));
    }
    // The first goes alone, so that a template which the server refuses costs one request.
    let Some((first, rest)) = pods.split_first() else { return Err(Failure::Stale("the pods exist already".into())) };
    let echo = client.create(Pod::KIND, namespace, first).await?;
    Ok(act::all(rest.iter().map(|pod| client.create(Pod::KIND, namespace, pod)).collect()).await?.max(echo))
}

/// Of the template's metadata only labels and annotations are taken, so it cannot name a pod or give it owners.
fn pod(order: &PodOrder, subset: &str, template: &Value, marks: &Marks, index: u32) -> Value {
    let group = &order.group;
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": format!("{}-{subset}-{index}-", group.key.name),
            "labels": template["metadata"]["labels"],
            "annotations": template["metadata"]["annotations"],
            "ownerReferences": [group.owner_reference()],
        },
        "spec": template["spec"],
    });
    let own = [
        (keys::POD_GROUP, group.key.name.to_string()),
        (keys::POD_GROUP_UID, group.uid.to_string()),
        (keys::SUBSET, subset.into()),
        (keys::INDEX, index.to_string()),
        (keys::ATTEMPT, order.attempt.to_string()),
    ];
    for (key, value) in own
        .iter()
        .map(|(key, value)| (*key, value))
        .chain(marks.labels.iter().map(|(key, value)| (key.as_str(), value)))
    {
        pod["metadata"]["labels"][key] = json!(value);
    }
    for (key, value) in &marks.annotations {
        pod["metadata"]["annotations"][key] = json!(value);
    }
    if let Some(spec) = pod["spec"].as_object_mut() {
        spec.entry("restartPolicy").or_insert(json!("Never"));
        spec.insert("nodeSelector".into(), json!(marks.steering.node_selector));
        spec.insert("tolerations".into(), json!(marks.steering.tolerations));
    }
    pod
}
