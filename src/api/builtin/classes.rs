//! The classes that a pod template names.

use serde::Deserialize;

use crate::api::kind;
use crate::api::quantity::ResourceList;
use crate::api::scheduling::Scheduling;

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
    /// What the API server adds to every pod of the class.
    pub scheduling: Scheduling,
}

kind!(RuntimeClass, "node.k8s.io", "v1", "runtimeclasses");

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Overhead {
    pub pod_fixed: ResourceList,
}
