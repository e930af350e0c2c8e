//! Reads the YAML that one would apply into the operator's own types.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use serde_path_to_error::deserialize;

use super::schema::{self, Checker};
use super::spelling;
use crate::api::budget::Budget;
use crate::api::builtin::{Namespace, Node, ResourceQuota};
use crate::api::devices::{DeviceClass, ResourceSlice};
use crate::api::keys::{KUEUE_GROUP, MUSTER_GROUP};
use crate::api::kueue::{AdmissionCheck, ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology};
use crate::api::meta::names::is_object_name;
use crate::api::published_settings::PublishedSettings;
use crate::api::queue_policy::QueuePolicy;
use crate::api::{self, Body, Key, Kind, Meta, Object};
use crate::engine::placement::HOSTNAME;

/// The kubelet's default.
const PODS_PER_NODE: u32 = 110;

pub type Store<T> = BTreeMap<Key, Object<T>>;

macro_rules! manifests {
    ($($store:ident: $kind:ident,)*) => {
        #[derive(Default)]
        pub struct Manifests {
            $(pub $store: Store<$kind>,)*
            /// How many objects of each other kind there were.
            pub ignored: BTreeMap<String, usize>,
        }

        /// What a simulation reads, in an order in which it can be applied.
        pub const KINDS: &[&Kind] = &[$($kind::KIND),*];

        impl Manifests {
            fn store(&mut self, kind: &Kind, manifest: &Value) -> Result<(), String> {
                $(if kind == $kind::KIND {
                    insert(&mut self.$store, manifest)?;
                })*
                Ok(())
            }
        }
    };
}

manifests! {
    settings: PublishedSettings,
    namespaces: Namespace,
    topologies: Topology,
    flavors: ResourceFlavor,
    checks: AdmissionCheck,
    cohorts: Cohort,
    cluster_queues: ClusterQueue,
    policies: QueuePolicy,
    local_queues: LocalQueue,
    budgets: Budget,
    resource_quotas: ResourceQuota,
    nodes: Node,
    device_classes: DeviceClass,
    slices: ResourceSlice,
}

pub fn is_namespaced(kind: &Kind) -> bool {
    [LocalQueue::KIND, ResourceQuota::KIND].contains(&kind)
}

impl Manifests {
    /// An error names the object and its field.
    pub fn read(yaml: &str) -> Result<Self, String> {
        let (mut manifests, mut checker) = (Self::default(), Checker::default());
        for (place, mut manifest) in api::manifests::read(yaml)? {
            drop_nulls(&mut manifest);
            manifests.add(manifest, &place, &mut checker)?;
        }
        Ok(manifests)
    }

    fn add(&mut self, mut manifest: Value, place: &str, checker: &mut Checker) -> Result<(), String> {
        let text = |pointer: &str| manifest.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
        let name = text("/kind").ok_or_else(|| format!("{place} is not a Kubernetes object, as it has no kind"))?;
        let (version, object_name) = (text("/apiVersion").unwrap_or_default(), text("/metadata/name"));
        let group = version.split_once('/').map_or("", |(group, _)| group);
        let Some(kind) = KINDS.iter().copied().find(|kind| kind.name == name) else {
            let hint = spelling::hint(&name, KINDS.iter().map(|kind| kind.name));
            if !hint.is_empty() || ([KUEUE_GROUP, MUSTER_GROUP].contains(&group) && !schema::is_ours(&name)) {
                return Err(format!("{place}: Muster has no kind {name}{hint}"));
            }
            *self.ignored.entry(name).or_default() += 1;
            return Ok(());
        };
        let object_name = object_name.filter(|name| !name.is_empty());
        let object_name = object_name.ok_or_else(|| format!("{place}: the {name} has no text in metadata.name"))?;
        if !is_object_name(&object_name) {
            return Err(format!(
                "{place}: the {name}'s name {object_name:?} may have only a to z, digits, and - or . between them"
            ));
        }
        let stored = if version == kind.api_version() {
            prepare(kind, &mut manifest, checker).and_then(|()| self.store(kind, &manifest))
        } else {
            let remedy = if group == KUEUE_GROUP { "; muster convert -f rewrites it" } else { "" };
            Err(format!("its apiVersion is {version:?}, and must be {}{remedy}", kind.api_version()))
        };
        stored.map_err(|fault| format!("{name} {object_name}: {fault}"))
    }
}

/// To the API server, a field without a value is absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Checks an object, and makes it what it would be in an idle cluster.
fn prepare(kind: &'static Kind, manifest: &mut Value, checker: &mut Checker) -> Result<(), String> {
    if kind != Node::KIND {
        manifest.as_object_mut().and_then(|fields| fields.remove("status"));
    }
    checker.check(kind, manifest)?;
    let namespace = manifest["metadata"].get("namespace").cloned().unwrap_or("default".into());
    manifest["metadata"]["namespace"] = if is_namespaced(kind) { namespace } else { "".into() };
    if kind == Node::KIND {
        // A node that someone wrote by hand lacks what its kubelet would report.
        let status = &manifest["status"];
        let mut offered = status.get("allocatable").or(status.get("capacity")).cloned().unwrap_or_default();
        let amounts = offered.as_object_mut().ok_or("it offers nothing; give it status.allocatable")?;
        amounts.entry("pods").or_insert(PODS_PER_NODE.into());
        let conditions = status.get("conditions").cloned().unwrap_or(json!([{"type": "Ready", "status": "True"}]));
        manifest["status"] = json!({"allocatable": offered, "conditions": conditions});
        let name = manifest["metadata"]["name"].clone();
        let labels = &mut manifest["metadata"]["labels"];
        if (labels.is_object() || labels.is_null()) && labels[HOSTNAME].is_null() {
            labels[HOSTNAME] = name;
        }
    }
    Ok(())
}

fn insert<T: Body>(store: &mut Store<T>, manifest: &Value) -> Result<(), String> {
    let meta: Meta = deserialize(&manifest["metadata"]).map_err(|fault| format!("metadata.{fault}"))?;
    let object = Object { body: deserialize(manifest).map_err(|fault| fault.to_string())?, meta, arrival: 0 };
    store.insert(object.meta.key(), object).map_or(Ok(()), |_| Err("it is defined twice".into()))
}
