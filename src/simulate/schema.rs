//! Finds in a manifest what the API server would refuse and decoding would pass over, such as a mistyped field.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use super::spelling::hint;
use crate::api::builtin::{Namespace, Node, ResourceQuota};
use crate::api::devices::{DeviceClass, ResourceSlice};
use crate::api::quantity::Quantity;
use crate::api::{Body, Kind, crd};
use crate::engine::resource_quota::Meter;

const METADATA: &str = "name generateName namespace labels annotations uid resourceVersion generation selfLink \
    creationTimestamp deletionTimestamp deletionGracePeriodSeconds finalizers ownerReferences managedFields";
/// What a ResourceQuota can limit beside pods, under a name without a slash.
const OTHER_LIMITS: &str = "configmaps persistentvolumeclaims replicationcontrollers requests.storage \
    resourcequotas secrets services services.loadbalancers services.nodeports";

/// The schemas of our CRDs, and as much of Kubernetes' own as it takes to tell a slip in what a simulation reads.
static SCHEMAS: LazyLock<HashMap<&'static Kind, Value>> = LazyLock::new(|| {
    let ours = crd::all().into_iter().map(|mut definition| {
        (definition.kind, definition.manifest["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take())
    });
    let amounts = json!({"additionalProperties": {"x-kubernetes-int-or-string": true}});
    let effect = json!({"enum": ["NoSchedule", "PreferNoSchedule", "NoExecute"]});
    let taints = json!({"items": object("key value timeAdded", json!({"effect": effect}))});
    let scope = json!({"enum": [
        "Terminating", "NotTerminating", "BestEffort", "NotBestEffort", "PriorityClass", "CrossNamespacePodAffinity",
        "VolumeAttributesClass",
    ]});
    let operator = json!({"enum": ["In", "NotIn", "Exists", "DoesNotExist"]});
    let tests = json!({"items": object("values", json!({"scopeName": scope, "operator": operator}))});
    let selector = object("", json!({"matchExpressions": tests}));
    let quota = object("", json!({"hard": amounts, "scopes": {"items": scope}, "scopeSelector": selector}));
    let node = json!({
        "spec": object("configSource externalID podCIDR podCIDRs providerID unschedulable", json!({"taints": taints})),
        "status": object(
            "addresses conditions config daemonEndpoints declaredFeatures features images nodeInfo phase \
             runtimeHandlers volumesAttached volumesInUse",
            json!({"allocatable": amounts, "capacity": amounts}),
        ),
    });
    let theirs = [
        (Namespace::KIND, json!({"spec": object("finalizers", json!({}))})),
        (Node::KIND, node),
        (DeviceClass::KIND, json!({"spec": {}})),
        (ResourceSlice::KIND, json!({"spec": {}})),
        (ResourceQuota::KIND, json!({"spec": quota})),
    ];
    let mut all: HashMap<_, _> = ours.chain(theirs.map(|(kind, it)| (kind, object("apiVersion kind", it)))).collect();
    all.values_mut().for_each(|schema| schema["properties"]["metadata"] = object(METADATA, json!({})));
    all
});

/// The schema of an object with the fields of `checked`, and these others that may contain anything.
fn object(others: &str, mut checked: Value) -> Value {
    others.split_whitespace().for_each(|name| checked[name] = json!({}));
    json!({"properties": checked})
}

/// Whether Muster has a CRD for it.
pub fn is_ours(kind: &str) -> bool {
    SCHEMAS.keys().any(|known| known.name == kind)
}

pub fn check(kind: &'static Kind, manifest: &Value) -> Result<(), String> {
    walk(&SCHEMAS[kind], manifest, "")?;
    let limits = manifest["spec"]["hard"].as_object().into_iter().flat_map(Map::keys);
    let is_known =
        |key: &str| key.contains('/') || Meter::parse(key).is_some() || OTHER_LIMITS.split(' ').any(|it| it == key);
    match limits.into_iter().find(|key| !is_known(key)) {
        Some(key) => {
            let known = ["pods", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"];
            Err(format!("spec.hard.{key} is nothing that a ResourceQuota limits{}", hint(key, known)))
        }
        None => Ok(()),
    }
}

fn walk(schema: &Value, value: &Value, path: &str) -> Result<(), String> {
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value)) {
        let choices: Vec<&str> = choices.iter().filter_map(Value::as_str).collect();
        return Err(format!("{path} is {value}, and must be one of {}", choices.join(", ")));
    }
    if schema["x-kubernetes-int-or-string"] == true {
        return Quantity::from(value.clone()).limit().map(drop).map_err(|fault| format!("{path}: {fault}"));
    }
    let known = schema["properties"].as_object().filter(|_| schema["x-kubernetes-preserve-unknown-fields"] != true);
    match value {
        // A derived decoder would take a list for the fields in their order.
        Value::Array(_) if known.is_some() => Err(format!("{path} is a list, and must be a map")),
        Value::Array(items) => {
            (0..).zip(items).try_for_each(|(at, item): (u32, _)| walk(&schema["items"], item, &format!("{path}[{at}]")))
        }
        Value::Object(fields) => fields.iter().try_for_each(|(name, field)| {
            let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            let Some(known) = known else { return walk(&schema["additionalProperties"], field, &path) };
            let unknown = || format!("unknown field {path}{}", hint(name, known.keys().map(String::as_str)));
            walk(known.get(name).ok_or_else(unknown)?, field, &path)
        }),
        _ => Ok(()),
    }
}
