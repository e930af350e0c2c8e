//! The classes that a pod template names.

use serde::Deserialize;

use crate::api::kind;
use crate::api::quantity::ResourceList;
use crate::api::scheduling::Toleration;
use crate::engine::placement::Labels;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PriorityClass {
    pub value: i32,
    pub global_default: bool,
}

kind!(PriorityClass, "scheduling.k8s.io", "v1", "priorityclasses");

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RuntimeClass {
    pub overhead: Overhead,
    pub scheduling: Scheduling,
}

kind!(RuntimeClass, "node.k8s.io", "v1", "runtimeclasses");

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Overhead {
    pub pod_fixed: ResourceList,
}

/// What the API server adds to every pod of a RuntimeClass.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Scheduling {
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
}
