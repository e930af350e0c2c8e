//! Carries out the steps that reconcilers decide on. Nothing is retried here: the reconciler is asked again.

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::pod_group;
use super::pods::is_gathered;
use super::step::{Action, Fence, WorkloadOrder};
use crate::api::builtin::Pod;
use crate::api::kueue::Workload;
use crate::api::meta::{Key, Object};
use crate::api::{Body, keys};
use crate::cluster::client::{Client, Echo, Failure};
use crate::cluster::patch::{Patch, Target};
use crate::cluster::watch::Envelope;

/// How many requests of one step are under way at once.
const FAN_OUT: usize = 8;

pub async fn perform(client: &Client, action: &Action) -> Result<Echo, Failure> {
    match action {
        Action::Patch(patch) => change(client, patch).await,
        Action::PatchAll(patches) => all(patches.iter().map(|patch| change(client, patch)).collect()).await,
        Action::Amend(target, merges) => amend(client, target, merges).await,
        Action::Fenced(fence, patch) => {
            confirm(client, fence).await?;
            client.patch(patch).await
        }
        Action::Delete(targets) => all(targets.iter().map(|target| client.delete(target)).collect()).await,
        Action::PutWorkload(order) => put_workload(client, order).await,
        Action::CreatePods(order) => pod_group::create_pods(client, order).await,
        Action::StopPods(stops) => all(stops.iter().map(|stop| super::gathered::stop(client, stop)).collect()).await,
        Action::Provision(order) => super::provisioning::file(client, order).await,
        Action::CreateMirror(of, mirror) => super::coscheduling::create(client, of, mirror).await,
    }
}

/// A patch that leaves the object as it was would be decided on again at once, so it counts as refused.
/// Taking off the last finalizer looks the same, because that deletes the object.
async fn change(client: &Client, patch: &Patch) -> Result<Echo, Failure> {
    match client.patch(patch).await? {
        Some((_, version)) if version == patch.target.version && patch.body["metadata"]["finalizers"].is_null() => {
            Err(Failure::Refused("the server dropped the change".into()))
        }
        echo => Ok(echo),
    }
}

async fn amend(client: &Client, target: &Target, merges: &[(String, Value)]) -> Result<Echo, Failure> {
    let stale = || Failure::Stale(format!("{} has changed", target.key));
    let old: Option<Value> = client.get(target.kind, &target.key).await?;
    let old = old.filter(|old| old["metadata"]["resourceVersion"] == json!(target.version)).ok_or_else(stale)?;
    let mut new = old.clone();
    for (pointer, merge) in merges {
        json_patch::merge(new.pointer_mut(pointer).ok_or_else(stale)?, merge);
    }
    change(client, &Patch::between(target.clone(), &old, &new)).await
}

/// Sends writes side by side, and starts no more once one is refused or in doubt. Every write that was sent is waited
/// for. After a 429 the rest go on, since the client then sends fewer at once, or fails them unsent.
pub async fn all(writes: Vec<impl Future<Output = Result<Echo, Failure>>>) -> Result<Echo, Failure> {
    let mut waiting = writes.into_iter();
    let mut running: stream::FuturesUnordered<_> = waiting.by_ref().take(FAN_OUT).collect();
    let mut outcome = Ok(None);
    while let Some(result) = running.next().await {
        outcome = match (outcome, result) {
            (Err(before), Err(failure)) => Err(std::cmp::max_by_key(before, failure, gravity)),
            (Err(failure), Ok(_)) | (Ok(_), Err(failure)) => Err(failure),
            (Ok(before), Ok(echo)) => Ok(echo.max(before)),
        };
        if matches!(outcome, Ok(_) | Err(Failure::Stale(_) | Failure::Busy(_))) {
            running.extend(waiting.next());
        }
    }
    outcome
}

fn gravity(failure: &Failure) -> u8 {
    match failure {
        Failure::Stale(_) => 0,
        Failure::Busy(_) => 1,
        Failure::Unknown(_) => 2,
        Failure::Refused(_) => 3,
    }
}

/// The whole of an object, provided that its spec is still the one that was decided on.
pub async fn read_spec(client: &Client, target: &Target, generation: i64) -> Result<Value, Failure> {
    let object: Option<Value> = client.get(target.kind, &target.key).await?;
    let unchanged = |meta: &Value| {
        meta["uid"] == *target.uid
            && meta["generation"].as_i64().unwrap_or(0) == generation
            && meta["deletionTimestamp"].is_null()
    };
    object
        .filter(|object| unchanged(&object["metadata"]))
        .ok_or_else(|| Failure::Stale(format!("{} has changed", target.key)))
}

/// The owner is read first: once it is known to make no more pods, an empty list stays empty.
async fn confirm(client: &Client, fence: &Fence) -> Result<(), Failure> {
    if let Some(key) = &fence.owner {
        let found = client.get::<Envelope>(fence.kind, key).await?.map(|envelope| envelope.metadata);
        let present = found.filter(|meta| meta.uid == fence.uid && !meta.is_deleting());
        if present.is_some_and(|meta| Some(meta.resource_version) != fence.version) {
            return Err(Failure::Stale(format!("{key} has changed")));
        }
    }
    let Some(selector) = &fence.pod_selector else { return Ok(()) };
    let pods = client.list::<Pod>(&fence.namespace, selector).await?;
    let owned = |pod: &&Object<Pod>| {
        is_gathered(pod)
            || pod.meta.labels.get(keys::WORK_UID) == Some(&fence.uid)
            || pod.meta.controller.as_ref().is_none_or(|owner| owner.uid == fence.uid)
    };
    match pods.iter().filter(owned).find(|pod| pod.body.is_live() && !fence.stranded.contains(&pod.meta.uid)) {
        Some(pod) => Err(Failure::Stale(format!("pod {} is still there", pod.meta.key()))),
        None => Ok(()),
    }
}

async fn put_workload(client: &Client, order: &WorkloadOrder) -> Result<Echo, Failure> {
    let owner = read_spec(client, &order.owner, order.generation).await?;
    let mut workload = order.workload.clone();
    let annotations = owner["metadata"]["annotations"].as_object().into_iter().flatten();
    for (key, value) in annotations.filter(|(key, _)| key.starts_with(keys::PROVISIONING_PARAMETER)) {
        workload["metadata"]["annotations"][key] = value.clone();
    }
    for set in workload["spec"]["podSets"].as_array_mut().into_iter().flatten() {
        let source = set["template"].take();
        set["template"] = match source["pod"].as_str() {
            Some(name) => pod_template(client, &order.owner.key.sibling(name)).await?,
            None => own_template(&owner, &source),
        };
    }
    match &order.existing {
        Some(existing) => {
            let fields = workload["spec"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(field, value)| (format!("/spec/{field}"), value.clone()));
            change(client, &Patch::replace(existing.clone(), fields)).await
        }
        None => client.create(Workload::KIND, &order.owner.key.namespace, &workload).await,
    }
}

/// The template that the `source` of an `OwnedSet` points to in its owner, or brings along.
pub fn own_template(owner: &Value, source: &Value) -> Value {
    let pointed = || owner.pointer(source["pointer"].as_str()?);
    let mut template =
        source.get("whole").filter(|whole| !whole.is_null()).or_else(pointed).cloned().unwrap_or_default();
    if let (Some(Value::Array(containers)), Some(added)) =
        (template.pointer_mut("/spec/containers"), source["added"].as_array())
    {
        containers.extend(added.clone());
    }
    template
}

async fn pod_template(client: &Client, pod: &Key) -> Result<Value, Failure> {
    client.get(Pod::KIND, pod).await?.map(template_of).ok_or_else(|| Failure::Stale(format!("pod {pod} is gone")))
}

pub fn template_of(mut pod: Value) -> Value {
    if let Some(spec) = pod["spec"].as_object_mut() {
        spec.retain(|field, _| !matches!(field.as_str(), "schedulingGates" | "nodeName"));
    }
    json!({"metadata": {"labels": pod["metadata"]["labels"], "annotations": pod["metadata"]["annotations"]}, "spec": pod["spec"]})
}
