//! Topology: the node labels that make a tree of blocks, racks and hosts.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::api::keys::KUEUE_GROUP;
use crate::api::kind;
use crate::api::schema::{Column, CustomResource, LABEL_KEY};

/// How nodes are grouped. Muster places the pods of each ResourceFlavor that names it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Topology {
    pub spec: TopologySpec,
}
kind!(Topology, KUEUE_GROUP, "v1beta2", "topologies");

impl CustomResource for Topology {
    const SHORT_NAMES: &[&str] = &["topo"];
    const COLUMNS: &[Column] = &[Column::text("Widest level", ".spec.levels[0].nodeLabel")];
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct TopologySpec {
    /// Widest first.
    #[schemars(length(min = 1, max = 16), extend("x-kubernetes-list-type" = "atomic", "x-rules" = [
        ["self.all(a, self.exists_one(b, a.nodeLabel == b.nodeLabel))", "no label may be two levels"],
        ["self.all(a, a.nodeLabel != 'kubernetes.io/hostname') || self[size(self) - 1].nodeLabel == 'kubernetes.io/hostname'", "kubernetes.io/hostname must be the last level"],
        ["self == oldSelf || [self, oldSelf].all(all, all[size(all) - 1].nodeLabel == 'kubernetes.io/hostname')", "levels can be changed only if both the old and the new ones end in kubernetes.io/hostname"],
    ]))]
    pub levels: Vec<Level>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Level {
    /// The label whose value names a node's domain at this level. A node without it is not used.
    #[schemars(length(min = 1, max = 316), regex(pattern = LABEL_KEY))]
    pub node_label: String,
}

impl TopologySpec {
    pub fn to_engine(&self) -> Vec<String> {
        self.levels.iter().map(|level| level.node_label.clone()).collect()
    }
}
