//! Creates or rewrites a Workload, with templates that are read from its owner.

use serde_json::{Value, json};

use super::requests::{change, read_spec};
use crate::api::replicated::add_volumes;
use crate::api::{Body, Key, Pod, Workload, keys};
use crate::cluster::{Client, Failure, Outcome, Patch};
use crate::reconcile::orders::WorkloadOrder;

/// An object's annotations share 256 KiB, and Muster's own need most of that.
const MOST_COPIED_BYTES: usize = 32 << 10;

pub async fn put_workload(client: &Client, order: &WorkloadOrder) -> Outcome {
    let owner = read_spec(client, &order.owner, order.generation).await?;
    let mut workload = order.workload.clone();
    let annotations = owner["metadata"]["annotations"].as_object().into_iter().flatten();
    let mut room = MOST_COPIED_BYTES;
    for (key, value) in annotations.filter(|(key, _)| key.starts_with(keys::PROVISIONING_PARAMETER)) {
        if let Some(left) = room.checked_sub(key.len() + value.as_str().map_or(0, str::len)) {
            (room, workload["metadata"]["annotations"][key]) = (left, value.clone());
        }
    }
    for key in order.copied_labels {
        if let Some(value) =
            owner["metadata"]["labels"].get(key).filter(|_| workload["metadata"]["labels"][key].is_null())
        {
            workload["metadata"]["labels"][key] = value.clone();
        }
    }
    for set in workload["spec"]["podSets"].as_array_mut().into_iter().flatten() {
        let source = set["template"].take();
        set["template"] = match source["pod"].as_str() {
            Some(name) => pod_template(client, &order.owner.key.sibling(name)).await?,
            None => own_template(&owner, &source),
        };
    }
    let Some(existing) = &order.existing else {
        return client.create(Workload::KIND, &order.owner.key.namespace, &workload).await;
    };
    let spec = workload["spec"].as_object().into_iter().flatten();
    let fields = spec.map(|(field, value)| (format!("/spec/{field}"), value.clone()));
    change(client, &Patch::replace(existing.clone(), fields)).await
}

/// The template that the `source` of an `OwnedSet` points to in its owner, or brings along.
pub fn own_template(owner: &Value, source: &Value) -> Value {
    let pointed = || owner.pointer(source["pointer"].as_str()?);
    let mut template =
        source.get("whole").filter(|whole| !whole.is_null()).or_else(pointed).cloned().unwrap_or_default();
    if let Some(Value::Array(containers)) = template.pointer_mut("/spec/containers") {
        containers.extend(source["added"].as_array().into_iter().flatten().cloned());
    }
    add_volumes(&mut template, &source["volumes"]);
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
