//! Finds in a manifest what the API server would refuse: by the schema and rules of its CRD, and by Muster's webhook.

mod walk;

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use super::spelling::{hint, quoted};
use crate::api::builtin::{Namespace, Node, ResourceQuota};
use crate::api::devices::{DeviceClass, ResourceSlice};
use crate::api::meta::names;
use crate::api::{Body, Kind, crd};
use crate::engine::resource_quota::Meter;
use crate::webhook::validation;
use walk::{QUANTITY, Walker};

const METADATA: &str = "name generateName uid resourceVersion generation selfLink \
    creationTimestamp deletionTimestamp deletionGracePeriodSeconds finalizers ownerReferences managedFields";
/// What a ResourceQuota can limit beside pods, under a name without a slash.
const OTHER_LIMITS: &str = "configmaps persistentvolumeclaims replicationcontrollers requests.storage \
    resourcequotas secrets services services.loadbalancers services.nodeports";

/// The schemas of our CRDs, and as much of Kubernetes' own as it takes to tell a slip in what a simulation reads.
static SCHEMAS: LazyLock<HashMap<&'static Kind, Value>> = LazyLock::new(|| {
    let ours = crd::all().into_iter().map(|mut definition| {
        (definition.kind, definition.manifest["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take())
    });
    let amounts = json!({"type": "object", "additionalProperties": {QUANTITY: true}});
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
    let texts = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let metadata = object(METADATA, json!({"namespace": {"type": "string"}, "labels": texts, "annotations": texts}));
    all.values_mut().for_each(|schema| schema["properties"]["metadata"] = metadata.clone());
    all
});

/// The schema of an object with the fields of `checked`, and these others that may contain anything.
fn object(others: &str, mut checked: Value) -> Value {
    others.split_whitespace().for_each(|name| checked[name] = json!({}));
    json!({"type": "object", "properties": checked})
}

/// Whether Muster has a CRD for it.
pub fn is_ours(kind: &str) -> bool {
    SCHEMAS.keys().any(|known| known.name == kind)
}

#[derive(Default)]
pub struct Checker(Walker);

impl Checker {
    /// Adds the defaults that the server would.
    pub fn check(&mut self, kind: &'static Kind, manifest: &mut Value) -> Result<(), String> {
        self.0.walk(&SCHEMAS[kind], manifest, "")?;
        check_metadata(kind, &manifest["metadata"])?;
        check_limits(manifest)?;
        validation::check(&Value::Null, manifest).map_err(|denial| denial.to_string())
    }
}

fn check_metadata(kind: &Kind, metadata: &Value) -> Result<(), String> {
    let spaces = [("name", kind == Namespace::KIND), ("namespace", true)].into_iter().filter(|(_, is_one)| *is_one);
    let mut spaces =
        spaces.filter_map(|(field, _)| Some((field, metadata[field].as_str().filter(|it| !it.is_empty())?)));
    if let Some((field, name)) = spaces.find(|(_, name)| !names::is_dns_label(name)) {
        return Err(format!("metadata.{field} is {}, and may have up to 63 of a to z, digits and -", quoted(name)));
    }
    let entries = |field: &str| metadata[field].as_object().into_iter().flatten();
    entries("annotations").try_for_each(|(key, _)| names::key("metadata.annotations", &key.to_lowercase()))?;
    entries("labels").try_for_each(|(key, value)| {
        names::key("metadata.labels", key).and(names::value("metadata.labels", value.as_str().unwrap_or_default()))
    })
}

fn check_limits(manifest: &Value) -> Result<(), String> {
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
