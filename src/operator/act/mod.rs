//! Carries out the steps that reconcilers decide on. Nothing is retried here: the reconciler is asked again.

pub mod members;
pub mod provisioning;
pub mod requests;
pub mod services;
pub mod workloads;

use serde_json::{Value, json};

use crate::api::history::{self, BatchSpec, RunBatch};
use crate::api::{Body, Object, Pod, PodGroup, keys};
use crate::cluster::decoded::Envelope;
use crate::cluster::{Client, Failure, Outcome, Patch, Target};
use crate::reconcile::Action;
use crate::reconcile::orders::{Fence, Stop};
use crate::state::pods::is_gathered;
use crate::state::runs::log::Draft;
use members::create_pods;
use requests::{all, change};
use workloads::put_workload;

pub async fn perform(client: &Client, action: &Action) -> Outcome {
    match action {
        Action::Patch(patch) => change(client, patch).await,
        Action::MemoThenStatus(first, second) => {
            let version = match change(client, first).await {
                // Otherwise work could keep itself from being evicted, by leaving its annotations no room.
                Err(Failure::Refused(_, why)) => {
                    tracing::warn!(workload = %first.target.key, why, "a status is written without its memo");
                    first.target.version
                }
                written => written?.map_or(first.target.version, |(_, version)| version),
            };
            change(client, &Patch::merge(Target { version, ..second.target.clone() }, second.body.clone())).await
        }
        Action::PatchAll(patches) => all(patches.iter().map(|patch| change(client, patch)).collect()).await,
        Action::Amend(target, merges) => amend(client, target, merges).await,
        Action::Fenced(fence, action) => {
            confirm(client, fence).await?;
            Box::pin(perform(client, action)).await
        }
        Action::Delete(targets) => all(targets.iter().map(|target| client.delete(target)).collect()).await,
        Action::PutWorkload(order) => put_workload(client, order).await,
        Action::Serve(patch) => {
            services::ensure(client, &patch.target).await?;
            change(client, patch).await
        }
        Action::CreatePods(order) => create_pods(client, order).await,
        Action::StopPods(stops) => all(stops.iter().map(|pod| stop(client, pod)).collect()).await,
        Action::Provision(order) => provisioning::file(client, order).await,
        Action::CreateMirror(of, mirror) => client.create(PodGroup::KIND, &of.key.namespace, mirror).await,
        Action::Record(draft, old) => record(client, draft, old.as_ref()).await,
    }
}

async fn record(client: &Client, draft: &Draft, old: Option<&Target>) -> Outcome {
    let (kind, runs) = (RunBatch::KIND, history::pack(&draft.lines));
    let spec = BatchSpec { bytes: runs.len().try_into().unwrap_or(u32::MAX), ..draft.spec.clone() };
    let metadata = json!({"name": draft.key.name, "resourceVersion": old.map(|old| old.version)});
    let batch =
        json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata, "spec": spec, "runs": runs});
    client.store(kind, &draft.key, &batch).await
}

async fn amend(client: &Client, target: &Target, merges: &[(String, Value)]) -> Outcome {
    let stale = || Failure::Stale(format!("{} has changed", target.key));
    let old: Option<Value> = client.get(target.kind, &target.key).await?;
    let old = old.filter(|old| old["metadata"]["resourceVersion"] == json!(target.version)).ok_or_else(stale)?;
    let mut new = old.clone();
    for (pointer, merge) in merges {
        json_patch::merge(new.pointer_mut(pointer).ok_or_else(stale)?, merge);
    }
    change(client, &Patch::between(target.clone(), &old, &new)).await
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
    let may_stay = |Object { meta, body, .. }: &Object<Pod>| {
        let is_gated = body.lacks_domain() || body.awaits_room.is_some();
        fence.stranded.contains(&meta.uid) || (is_gated && fence.shut_out.contains(&meta.uid))
    };
    match pods.iter().filter(owned).find(|pod| pod.body.is_live() && !may_stay(pod)) {
        Some(pod) => Err(Failure::Stale(format!("pod {} is still there", pod.meta.key()))),
        None => Ok(()),
    }
}

/// No refusal of the writes that come first keeps the pod from going.
pub async fn stop(client: &Client, stop: &Stop) -> Outcome {
    for patch in &stop.before {
        match client.patch(patch).await {
            Err(Failure::Refused(_, why)) => tracing::warn!(pod = %stop.pod.key, why, "a pod is deleted unprepared"),
            outcome => drop(outcome?),
        }
    }
    if stop.is_tentative { client.delete_unchanged(&stop.pod).await } else { client.delete(&stop.pod).await }
}
