//! Creates a request and its PodTemplates.

use serde_json::{Value, json};

use super::requests::{all, read_spec};
use crate::api::autoscaling::{PodTemplate, ProvisioningRequest};
use crate::api::{Body, Job, Kind, PodGroup, keys, quantity};
use crate::cluster::client::FIELD_MANAGER;
use crate::cluster::decoded::Envelope;
use crate::cluster::{Client, Failure, Outcome, Target};
use crate::engine::units::ResourceName;
use crate::reconcile::checks::requests;
use crate::reconcile::orders::{FINGERPRINT, PlannedSet, RequestOrder};

/// A PodTemplate must name images, although nothing pulls them.
const NO_IMAGE: &str = "registry.k8s.io/pause";

pub async fn file(client: &Client, order: &RequestOrder) -> Outcome {
    let outcome = create_all(client, order).await;
    if let Err(Failure::Refused(_, why)) = &outcome
        && let Some(patch) = requests::after_refusal(order, why)
    {
        client.patch(&patch).await?;
    }
    outcome
}

/// The templates go first: an autoscaler fails a request whose templates it cannot find.
async fn create_all(client: &Client, order: &RequestOrder) -> Outcome {
    let RequestOrder { workload, plan, config, .. } = order;
    let whole = read_spec(client, &Target::of(workload), workload.meta.generation).await?;
    let (mut parameters, owner) = (json!(config.parameters), read_owner(client, order).await?);
    // What was copied from the owner must not hide a later edit of the owner.
    let own = annotations(&whole).filter(|(key, _)| owner.is_null() || !is_copy(&whole, key));
    for (key, value) in annotations(&owner).chain(own) {
        if let Some(name) = key.strip_prefix(keys::PROVISIONING_PARAMETER) {
            parameters[name] = value.clone();
        }
    }
    let templates = plan.sets.iter().map(|set| {
        let body = json!({"template": template(&whole["spec"]["podSets"][set.index]["template"], set)});
        ensure(client, order, PodTemplate::KIND, &set.template, body)
    });
    all(templates.collect()).await?;
    let sets = plan.sets.iter().map(|set| json!({"podTemplateRef": {"name": set.template}, "count": set.count}));
    let spec = json!({
        "provisioningClassName": config.provisioning_class_name,
        "parameters": parameters,
        "podSets": sets.collect::<Value>(),
    });
    ensure(client, order, ProvisioningRequest::KIND, &plan.request, json!({"spec": spec})).await
}

fn annotations(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object["metadata"]["annotations"].as_object().into_iter().flatten()
}

/// Whether Muster was the last to write an annotation.
fn is_copy(workload: &Value, key: &str) -> bool {
    workload["metadata"]["managedFields"].as_array().into_iter().flatten().any(|entry| {
        entry["manager"] == FIELD_MANAGER
            && entry["fieldsV1"]["f:metadata"]["f:annotations"][format!("f:{key}")].is_object()
    })
}

/// The Job, PodGroup or described object that a Workload was made for, or null.
async fn read_owner(client: &Client, order: &RequestOrder) -> Result<Value, Failure> {
    let RequestOrder { workload, described_owner, .. } = order;
    let Some(owner) = &workload.meta.controller else { return Ok(Value::Null) };
    let own = [Job::KIND, PodGroup::KIND].into_iter().find(|kind| owner.is(kind));
    let Some(kind) = own.or(*described_owner) else { return Ok(Value::Null) };
    let found: Option<Value> = client.get(kind, &workload.meta.key().sibling(&owner.name)).await?;
    Ok(found.filter(|found| found["metadata"]["uid"] == *owner.uid).unwrap_or_default())
}

/// Looks first, because an earlier create may have landed unseen, or a tenant may have taken the name.
async fn ensure(client: &Client, order: &RequestOrder, kind: &'static Kind, name: &str, mut object: Value) -> Outcome {
    let workload = Target::of(&order.workload);
    let Some(Envelope { metadata: found }) = client.get(kind, &workload.key.sibling(name)).await? else {
        object["apiVersion"] = json!(kind.api_version());
        object["kind"] = json!(kind.name);
        object["metadata"] = json!({
            "name": name,
            "labels": {keys::MANAGED: "true"},
            "annotations": {FINGERPRINT: order.plan.fingerprint},
            "ownerReferences": [workload.owner_reference()],
        });
        return client.create(kind, &workload.key.namespace, &object).await;
    };
    if found.controller.as_ref().is_none_or(|owner| owner.uid != workload.uid) {
        Err(Failure::refused(format!("{} {name} exists, and belongs to something else", kind.name)))
    } else if found.is_deleting() || !order.plan.made(&found) {
        Err(Failure::Stale(format!("an outdated {} {name} is still there", kind.name)))
    } else {
        Ok(Some((kind, found.resource_version)))
    }
}

/// The pods as they will be once they start, which is what the autoscaler must make room for.
fn template(own: &Value, set: &PlannedSet) -> Value {
    let mut template = set.marks.put_on(own, &[]);
    let Some(spec) = template["spec"].as_object_mut() else { return template };
    let volumes = own["spec"]["volumes"].as_array().map_or(&[][..], Vec::as_slice);
    let mut defaulted = set.containers.iter().map(|container| &container.resources);
    for list in ["initContainers", "containers"] {
        let containers = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for (container, resources) in containers.filter_map(Value::as_object_mut).zip(&mut defaulted) {
            let mut limits = resources.limits.clone();
            limits.fill_from(&resources.requests.filter(needs_limit));
            let (requests, limits) = (quantity::list(&resources.requests), quantity::list(&limits));
            container.insert("resources".into(), json!({"requests": requests, "limits": limits}));
            if container.get("image").and_then(Value::as_str).is_none_or(str::is_empty) {
                container.insert("image".into(), NO_IMAGE.into());
            }
            // A framework adds some volumes only as it makes the pods.
            if let Some(Value::Array(mounts)) = container.get_mut("volumeMounts") {
                mounts.retain(|mount| volumes.iter().any(|volume| volume["name"] == mount["name"]));
            }
        }
    }
    template
}

/// Whether the API server takes a request for it only beside a limit.
fn needs_limit(resource: &ResourceName) -> bool {
    resource.as_str().contains('/') || resource.is_huge_pages()
}
