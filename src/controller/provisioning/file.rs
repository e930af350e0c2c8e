//! Creates a request and its PodTemplates.

use std::sync::Arc;

use serde_json::{Value, json};

use super::answer::Answer;
use super::plan::{Plan, PlannedSet};
use super::{FINGERPRINT, MANAGED};
use crate::api::autoscaling::{PodTemplate, ProvisioningRequest};
use crate::api::builtin::Job;
use crate::api::kueue::{ProvisioningConfigSpec, Verdict, Workload};
use crate::api::meta::Object;
use crate::api::pod_group::PodGroup;
use crate::api::{Body, Kind, adapter, quantity};
use crate::cluster::client::{Client, Echo, Failure};
use crate::cluster::patch::{Patch, Target};
use crate::cluster::watch::Envelope;
use crate::controller::act;
use crate::engine::units::Time;

const PARAMETER_PREFIX: &str = "provreq.kueue.x-k8s.io/";

#[derive(Debug)]
pub struct Order {
    pub workload: Arc<Object<Workload>>,
    /// The check's place in the Workload's status.
    pub check: usize,
    pub plan: Plan,
    pub config: ProvisioningConfigSpec,
    pub now: Time,
}

/// A refusal becomes the check's message, since the Workload holds quota and must say what it waits for.
pub async fn file(client: &Client, order: &Order) -> Result<Echo, Failure> {
    let outcome = create_all(client, order).await;
    if let Err(Failure::Refused(why)) = &outcome {
        let old = &order.workload.body.status;
        let mut status = old.clone();
        let message = format!("ProvisioningRequest {} cannot be filed: {why}", order.plan.request);
        Answer::new(Verdict::Pending, message).record(&mut status.admission_checks[order.check], order.now, Vec::new);
        if let Some(patch) = Patch::status(Target::of(&order.workload), old, &status) {
            client.patch(&patch).await?;
        }
    }
    outcome
}

/// The templates go first: an autoscaler fails a request whose templates it cannot find.
async fn create_all(client: &Client, order: &Order) -> Result<Echo, Failure> {
    let Order { workload, plan, config, .. } = order;
    let whole = act::read_spec(client, &Target::of(workload), workload.meta.generation).await?;
    let mut parameters = json!(config.parameters);
    for source in [&read_owner(client, workload).await?, &whole] {
        for (key, value) in source["metadata"]["annotations"].as_object().into_iter().flatten() {
            if let Some(name) = key.strip_prefix(PARAMETER_PREFIX) {
                parameters[name] = value.clone();
            }
        }
    }
    let templates = plan.sets.iter().map(|set| {
        let body = json!({"template": template(&whole["spec"]["podSets"][set.index]["template"], set)});
        ensure(client, order, PodTemplate::KIND, &set.template, body)
    });
    act::all(templates.collect()).await?;
    let sets = plan.sets.iter().map(|set| json!({"podTemplateRef": {"name": set.template}, "count": set.count}));
    let spec = json!({
        "provisioningClassName": config.provisioning_class_name,
        "parameters": parameters,
        "podSets": sets.collect::<Value>(),
    });
    ensure(client, order, ProvisioningRequest::KIND, &plan.request, json!({"spec": spec})).await
}

/// The Job, PodGroup or adapted object that a Workload was made for, or null.
async fn read_owner(client: &Client, workload: &Object<Workload>) -> Result<Value, Failure> {
    let Some(owner) = &workload.meta.controller else { return Ok(Value::Null) };
    let own = [Job::KIND, PodGroup::KIND].into_iter().find(|kind| owner.is(kind));
    let Some(kind) = own.or_else(|| Some(&adapter::of_owner(owner)?.kind)) else { return Ok(Value::Null) };
    let found: Option<Value> = client.get(kind, &workload.meta.key().sibling(&owner.name)).await?;
    Ok(found.filter(|found| found["metadata"]["uid"] == *owner.uid).unwrap_or_default())
}

/// Looks first, because an earlier create may have landed unseen, or a tenant may have taken the name.
async fn ensure(
    client: &Client,
    order: &Order,
    kind: &'static Kind,
    name: &str,
    mut object: Value,
) -> Result<Echo, Failure> {
    let workload = Target::of(&order.workload);
    let Some(Envelope { metadata: found }) = client.get(kind, &workload.key.sibling(name)).await? else {
        object["apiVersion"] = json!(kind.api_version());
        object["kind"] = json!(kind.name);
        object["metadata"] = json!({
            "name": name,
            "labels": {MANAGED: "true"},
            "annotations": {FINGERPRINT: order.plan.fingerprint},
            "ownerReferences": [workload.owner_reference()],
        });
        return client.create(kind, &workload.key.namespace, &object).await;
    };
    if found.controller.as_ref().is_none_or(|owner| owner.uid != workload.uid) {
        Err(Failure::Refused(format!("{} {name} exists, and belongs to something else", kind.name)))
    } else if found.is_deleting() || !order.plan.made(&found) {
        Err(Failure::Stale(format!("an outdated {} {name} is still there", kind.name)))
    } else {
        Ok(Some((kind, found.resource_version)))
    }
}

/// The pods as they will be once they start, which is what the autoscaler must make room for.
fn template(own: &Value, set: &PlannedSet) -> Value {
    let mut template = json!({"metadata": {}, "spec": own["spec"]});
    for (field, added) in [("labels", &set.marks.labels), ("annotations", &set.marks.annotations)] {
        let mut all = own["metadata"][field].as_object().cloned().unwrap_or_default();
        all.extend(added.iter().map(|(key, value)| (key.clone(), json!(value))));
        template["metadata"][field] = all.into();
    }
    let Some(spec) = template["spec"].as_object_mut() else { return template };
    spec.insert("nodeSelector".into(), json!(set.marks.steering.node_selector));
    spec.insert("tolerations".into(), json!(set.marks.steering.tolerations));
    let mut defaulted = set.containers.iter().map(|container| &container.resources);
    for list in ["initContainers", "containers"] {
        let containers = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for (container, resources) in containers.filter_map(Value::as_object_mut).zip(&mut defaulted) {
            let (requests, limits) = (quantity::list(&resources.requests), quantity::list(&resources.limits));
            container.insert("resources".into(), json!({"requests": requests, "limits": limits}));
        }
    }
    template
}
