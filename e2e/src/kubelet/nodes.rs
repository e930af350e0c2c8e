//! Simulated Nodes: what they offer, and the heartbeat that keeps them ready.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{
    api::{coordination::v1::Lease, core},
    apimachinery::pkg::apis::meta::v1::{MicroTime, Time},
};
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::clock;

const HEARTBEAT: Duration = Duration::from_secs(10);
const LIFTED_WHEN_READY: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

#[derive(Clone, Debug)]
pub struct Node {
    pub(super) name: String,
    capacity: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
    taints: Vec<Value>,
    cordoned: bool,
    pub(super) switched_on: bool,
}

impl Node {
    /// A node so large that quota, not the node, is what limits work.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            capacity: BTreeMap::new(),
            labels: BTreeMap::from([("kubernetes.io/hostname".into(), name.into())]),
            taints: Vec::new(),
            cordoned: false,
            switched_on: true,
        }
        .offering("cpu", "1000")
        .offering("memory", "4Ti")
        .offering("pods", "1000")
    }

    pub fn offering(mut self, resource: &str, amount: &str) -> Self {
        self.capacity.insert(resource.into(), amount.into());
        self
    }

    pub fn labelled(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Adds a `NoSchedule` taint.
    pub fn tainted(mut self, key: &str, value: &str) -> Self {
        self.taints.push(json!({"key": key, "value": value, "effect": "NoSchedule"}));
        self
    }

    pub fn cordoned(self) -> Self {
        Self { cordoned: true, ..self }
    }

    /// It is registered, but not ready until [`Cluster::switch_on`](crate::Cluster::switch_on).
    pub fn switched_off(self) -> Self {
        Self { switched_on: false, ..self }
    }

    pub(super) fn manifest(&self) -> Value {
        let not_ready = json!({"type": "Ready", "status": "False", "reason": "KubeletNotReady"});
        json!({
            "metadata": {"name": self.name, "labels": self.labels},
            "spec": {"taints": self.taints, "unschedulable": self.cordoned},
            "status": {
                "capacity": self.capacity,
                "allocatable": self.capacity,
                "conditions": [if self.switched_on { ready() } else { not_ready }],
            },
        })
    }
}

fn ready() -> Value {
    json!({"type": "Ready", "status": "True", "reason": "KubeletReady"})
}

/// Beats for ever. Without it the node controller taints the node and evicts its pods.
pub(super) async fn heartbeat(client: kube::Client, node: String) {
    for count in 0.. {
        if let Err(error) = beat(&client, &node, count == 0).await
            && !super::is_outage(&error)
        {
            eprintln!("the kubelet of {node} missed a heartbeat: {error}");
        }
        tokio::time::sleep(HEARTBEAT).await;
    }
}

async fn beat(client: &kube::Client, node: &str, is_first: bool) -> kube::Result<()> {
    let lease = Patch::Apply(json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": node},
        "spec": {
            "holderIdentity": node,
            "leaseDurationSeconds": 4 * HEARTBEAT.as_secs(),
            "renewTime": MicroTime(clock::now()),
        },
    }));
    let leases = Api::<Lease>::namespaced(client.clone(), "kube-node-lease");
    leases.patch(node, &PatchParams::apply("kubelet"), &lease).await?;

    // A lease alone does not bring back a node that was given up on, as when a laptop has slept.
    let (nodes, params) = (Api::<core::v1::Node>::all(client.clone()), PatchParams::default());
    let status = |condition: Value| Patch::Strategic(json!({"status": {"conditions": [condition]}}));
    let taints = nodes.patch_status(node, &params, &status(ready())).await?.spec.and_then(|spec| spec.taints);

    // If the node controller fails to lift a taint, it tries again only once the Node changes.
    if !is_first && taints.iter().flatten().any(|taint| LIFTED_WHEN_READY.contains(&&*taint.key)) {
        let heard = json!({"type": "Ready", "lastHeartbeatTime": Time(clock::now())});
        nodes.patch_status(node, &params, &status(heard)).await?;
    }
    Ok(())
}

/// Writes at once what the node controller would after most of a minute without a heartbeat.
pub(super) async fn give_up_on(client: &kube::Client, node: &str) -> kube::Result<()> {
    let ready = |status: &str, reason: &str| {
        let condition =
            json!({"type": "Ready", "status": status, "reason": reason, "lastTransitionTime": Time(clock::now())});
        Patch::Strategic(json!({"status": {"conditions": [condition]}}))
    };
    let params = PatchParams::default();
    let nodes = Api::<core::v1::Node>::all(client.clone());
    nodes.patch_status(node, &params, &ready("Unknown", "NodeStatusUnknown")).await?;

    let running_there = ListParams::default().fields(&format!("spec.nodeName={node},status.phase=Running"));
    for pod in Api::<core::v1::Pod>::all(client.clone()).list(&running_there).await? {
        let pods = Api::<core::v1::Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
        match pods.patch_status(&pod.name_any(), &params, &ready("False", "")).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => {}
            written => drop(written?),
        }
    }
    Ok(())
}
