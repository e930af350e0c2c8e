//! Creates the pods of a group's subsets that have templates.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::requests::{self, read_spec};
use super::services;
use crate::api::{Body, Object, Pod, PodPhase, keys};
use crate::cluster::client::Cause;
use crate::cluster::{Client, Failure, Outcome};
use crate::reconcile::orders::{OrderedPod, PodOrder};
use crate::reconcile::owners::pod_group::members::{ROUND, place_of, round_of};
use crate::reconcile::owners::shared::pins::PINNED_TO;

/// The webhook trusts what Muster creates, so a template must not bring these along.
const RECORDS: [&str; 8] = [
    keys::RENDEZVOUS,
    keys::MANAGED,
    keys::POD_SET,
    keys::LOCAL_QUEUE,
    keys::CLUSTER_QUEUE,
    keys::WORKLOAD,
    ROUND,
    PINNED_TO,
];
/// With the digest, a pod's name is a valid host name of 63 characters at most.
const LONGEST_STEM: usize = 55;

pub async fn create_pods(client: &Client, order: &PodOrder) -> Outcome {
    let namespace = &order.group.key.namespace;
    let group = read_spec(client, &order.group, order.generation).await?;
    let subset = |pod: &OrderedPod| &group["spec"]["subsets"][pod.subset];
    if order.roster.is_some() {
        services::ensure(client, &order.group).await?;
    }
    if let Some(patch) = &order.after_dry_run {
        for ordered in &order.pods {
            let mut pod = pod(order, subset(ordered), ordered);
            pod["metadata"]["generateName"] = stem(order, subset(ordered), ordered).into();
            match client.preview(Pod::KIND, namespace, &pod).await {
                // Whether there is room in a ResourceQuota is for the engine to say.
                Ok(_) | Err(Failure::Refused(Cause::OverQuota, _)) => {}
                Err(failure) => return Err(failure),
            }
        }
        return client.patch(patch).await;
    }
    // An earlier create may have landed unseen, and a second would be charged to ResourceQuotas.
    let existing = client.list::<Pod>(namespace, &format!("{}={}", keys::POD_GROUP_UID, order.group.uid)).await?;
    let holds_its_place = |pod: &&Object<Pod>| match pod.body.phase {
        PodPhase::Pending | PodPhase::Running => !order.stuck.contains(&pod.meta.uid),
        PodPhase::Succeeded => !pod.meta.is_deleting(),
        PodPhase::Failed => !pod.meta.is_deleting() && round_of(&pod.meta) >= order.replacements,
    };
    let filled: HashSet<_> = existing.iter().filter(holds_its_place).filter_map(|pod| place_of(&pod.meta)).collect();
    let is_missing = |pod: &&OrderedPod| {
        !filled.contains(&(order.attempt, subset(pod)["name"].as_str().unwrap_or_default(), pod.index))
    };
    let pods: Vec<&OrderedPod> = order.pods.iter().filter(is_missing).collect();
    // A template can be large, so each pod is spelled out only when its turn comes.
    let taken: HashSet<&str> = existing.iter().map(|pod| &*pod.meta.name).collect();
    let create = async |ordered| {
        let mut pod = pod(order, subset(ordered), ordered);
        pod["metadata"]["name"] = name(order, subset(ordered), ordered, &taken).into();
        if order.replacements == 0 {
            return client.create_strictly(Pod::KIND, namespace, &pod).await;
        }
        // A replacement is made as the pods that run were, whatever the server dropped from those.
        pod["metadata"]["annotations"][ROUND] = order.replacements.to_string().into();
        client.create(Pod::KIND, namespace, &pod).await
    };
    // The first goes alone, so that a template which the server refuses costs one request.
    let Some((first, rest)) = pods.split_first() else { return Err(Failure::Stale("the pods exist already".into())) };
    let written = create(*first).await?;
    Ok(requests::all(rest.iter().copied().map(create).collect()).await?.max(written))
}

fn stem(order: &PodOrder, subset: &Value, ordered: &OrderedPod) -> String {
    format!("{}-{}-{}-", order.group.key.name, subset["name"].as_str().unwrap_or_default(), ordered.index)
}

/// Every try to fill a place uses the same name, so that only one lands, however late the others reach the server.
fn name(order: &PodOrder, subset: &Value, ordered: &OrderedPod, taken: &HashSet<&str>) -> Option<String> {
    let stem = stem(order, subset, ordered);
    let nth = |n: usize| {
        let place = format!("{}\n{}\n{}\n{stem}\n{n}", order.group.uid, order.attempt, order.replacements);
        format!("{stem:.LONGEST_STEM$}{:.8}", sha1_smol::Sha1::from(place).digest().to_string())
    };
    (0..).map(nth).find(|name| !taken.contains(name.as_str()))
}

/// Of the template's metadata only labels and annotations are taken, so it cannot name a pod or give it owners.
fn pod(order: &PodOrder, subset: &Value, ordered: &OrderedPod) -> Value {
    let mut pod = ordered.marks.put_on(&subset["template"], &RECORDS);
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    pod["metadata"]["ownerReferences"] = json!([order.group.owner_reference()]);
    if let Some(roster) = &order.roster {
        roster.enrol(&mut pod, ordered.subset, ordered.index);
    }
    if let Some(spec) = pod["spec"].as_object_mut() {
        spec.entry("restartPolicy").or_insert(json!("Never"));
        if ordered.awaits_room {
            let mut gates = spec.get("schedulingGates").and_then(Value::as_array).cloned().unwrap_or_default();
            gates.push(json!({"name": keys::REPLACEMENT_GATE}));
            spec.insert("schedulingGates".into(), gates.into());
        }
    }
    pod
}
