//! Stands in for kube-scheduler: binds each pod to the emptiest node that takes it. It preempts nothing.

use std::{cmp::Reverse, sync::Arc};

use serde_json::Value;

use super::{
    edit::{fields, set_condition},
    quota::demand,
    selector::{has_all, selects},
    store::{Object, Store},
};
use crate::{
    View,
    kinds::{NODE, POD},
    quantity::millis,
};

pub async fn run(store: Arc<Store>) {
    let mut seen = 0;
    loop {
        store.changed(&[POD, NODE], &mut seen).await;
        let live = store.list(POD, "").into_iter().filter(|pod| !pod.has_ended());
        let (mut waiting, mut bound): (Vec<_>, Vec<_>) = live.partition(|pod| pod.text("/spec/nodeName").is_empty());
        waiting.retain(|pod| {
            pod.text("/spec/schedulerName") == "default-scheduler"
                && pod.items("/spec/schedulingGates").is_empty()
                && !pod.is_terminating()
        });
        waiting.sort_by_key(|pod| (Reverse(pod.number("/spec/priority")), pod.revision()));
        for pod in waiting {
            let nodes = store.list(NODE, "").into_iter().filter(|node| accepts(node, &pod));
            let best =
                nodes.filter_map(|node| Some((room_left(&node, &bound, &pod)?, node))).max_by_key(|(room, _)| *room);
            let mut next = pod.value.clone();
            if let Some((_, node)) = best {
                next["spec"]["nodeName"] = node.name().into();
                set_condition(&mut next["status"], "PodScheduled", true, "", "");
                bound.push(store.put(POD, next));
            } else if !pod.shows("PodScheduled=False/Unschedulable") {
                set_condition(&mut next["status"], "PodScheduled", false, "Unschedulable", "no node is available");
                store.put(POD, next);
            }
        }
    }
}

fn accepts(node: &Object, pod: &Object) -> bool {
    let labels = node.at("/metadata/labels");
    let terms =
        pod.items("/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms");
    let is_tolerated = |taint: &Value| pod.items("/spec/tolerations").iter().any(|it| tolerates(it, taint));
    node.shows("Ready=True")
        && node.at("/spec/unschedulable") != true
        && has_all(pod.at("/spec/nodeSelector"), labels)
        && (terms.is_empty() || terms.iter().any(|term| selects(term, labels)))
        && node.items("/spec/taints").iter().all(is_tolerated)
}

fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let covers = |field| ["", taint.text(field)].contains(&toleration.text(field));
    covers("/key")
        && covers("/effect")
        && (toleration["operator"] == "Exists" || toleration.text("/value") == taint.text("/value"))
}

/// The thousandths of its CPUs that a node would have free with the pod, if that fits.
fn room_left(node: &Object, bound: &[Object], pod: &Object) -> Option<i128> {
    let pods = Vec::from_iter(bound.iter().filter(|other| other.text("/spec/nodeName") == node.name()).chain([pod]));
    let offered = |resource: &str| millis(&node.at("/status/allocatable")[resource]);
    let free =
        |resource: &str| offered(resource) - pods.iter().map(|pod| demand(*pod, "requests", resource)).sum::<i128>();
    let containers = pod.items("/spec/containers").iter().chain(pod.items("/spec/initContainers"));
    let mut requests = containers.flat_map(|container| fields(&container["resources"]["requests"]));
    let fits = offered("pods") >= 1000 * pods.len() as i128
        && requests.all(|(resource, amount)| millis(amount) == 0 || free(resource) >= 0);
    fits.then(|| 1000 * free("cpu") / offered("cpu").max(1))
}
