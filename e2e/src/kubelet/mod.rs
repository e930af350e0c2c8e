//! Simulated kubelets. They keep Nodes ready and take bound pods through their phases, and run
//! no containers.
//!
//! A pod's annotations say how it behaves, and may be changed while it runs. Without any, it runs
//! until it is deleted and then uses all of its grace period.

mod lifecycle;
mod nodes;
mod pods;

use std::{collections::HashMap, sync::Mutex};

use anyhow::Result;
use kube::api::DeleteParams;
pub use nodes::Node;
use tokio::task::JoinSet;

use crate::{Client, Collection, View, kinds, spawn};

/// The pod ends by itself after running for this many seconds.
pub const RUN_SECONDS: &str = "sim.muster.dev/run-seconds";
/// `Failed` makes a pod that ends by itself fail. Otherwise it succeeds.
pub const OUTCOME: &str = "sim.muster.dev/outcome";
/// The pod exits this many seconds after its deletion, whatever its grace period, or `never`.
pub const EXIT_SECONDS: &str = "sim.muster.dev/exit-seconds";

/// The kubelets of a cluster. Dropping them stops them.
pub(crate) struct Kubelets {
    client: Client,
    nodes: Collection,
    /// By node. Dropping a set ends its one task.
    heartbeats: Mutex<HashMap<String, JoinSet<()>>>,
    _pods: JoinSet<()>,
}

impl Kubelets {
    pub fn start(client: &Client) -> Self {
        Self {
            client: client.clone(),
            nodes: client.of(kinds::NODE, ""),
            heartbeats: Mutex::default(),
            _pods: spawn(pods::run(client.kube())),
        }
    }

    pub fn register(&self, nodes: &[Node]) -> Result<()> {
        for node in nodes {
            self.nodes.create(node.manifest())?;
            if node.switched_on {
                self.switch_on(&node.name);
            }
        }
        Ok(())
    }

    pub fn switch_on(&self, node: &str) {
        let heartbeat = spawn(nodes::heartbeat(self.client.kube(), node.into()));
        self.heartbeats.lock().unwrap().insert(node.into(), heartbeat);
    }

    pub fn remove(&self, node: &str) -> Result<()> {
        self.heartbeats.lock().unwrap().remove(node);
        self.nodes.delete(node, &DeleteParams::default())
    }

    /// Whether the node controller has lifted the taint that every new Node is given.
    pub fn take_pods(&self, nodes: &[Node]) -> bool {
        nodes.iter().filter(|node| node.switched_on).all(|node| {
            self.nodes.get(&node.name).ok().flatten().is_some_and(|node| {
                node.items("/spec/taints").iter().all(|taint| taint["key"] != "node.kubernetes.io/not-ready")
            })
        })
    }
}

/// Whether the API server is away or still starting. A kubelet tries again, and says nothing of that.
fn is_outage(error: &kube::Error) -> bool {
    !matches!(error, kube::Error::Api(status) if status.code < 429)
}
