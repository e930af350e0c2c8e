//! A node, reduced to what the scheduler filters on.

use serde::Deserialize;

use crate::api::meta::Labelled;
use crate::api::quantity::{ResourceList, checked};
use crate::api::scheduling::Taint;
use crate::api::{kind, shared};
use crate::engine::placement;
use crate::engine::placement::{NodeLabels, NodeSpec};

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "WireNode")]
pub struct Node(pub NodeSpec);

kind!(Node, "", "v1", "nodes");

#[derive(Deserialize)]
struct WireNode {
    metadata: Labelled<placement::Labels>,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: ResourceList,
    conditions: Vec<NodeCondition>,
}

#[derive(Deserialize)]
struct NodeCondition {
    r#type: String,
    status: String,
}

impl From<WireNode> for Node {
    /// The node controller adds the same taints, but a moment later.
    fn from(WireNode { metadata, spec, status }: WireNode) -> Self {
        let ready = status.conditions.iter().any(|condition| condition.r#type == "Ready" && condition.status == "True");
        let states =
            [("node.kubernetes.io/not-ready", !ready), ("node.kubernetes.io/unschedulable", spec.unschedulable)];
        let implied = states.into_iter().filter(|(_, holds)| *holds);
        let implied = implied.map(|(key, _)| placement::Taint {
            key: key.into(),
            value: String::new(),
            effect: "NoSchedule".into(),
        });
        Self(NodeSpec {
            labels: NodeLabels::new(metadata.labels, |label| shared::one(&label)),
            taints: spec.taints.iter().map(Into::into).chain(implied).collect(),
            allocatable: checked(&status.allocatable),
        })
    }
}
