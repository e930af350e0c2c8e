//! Simulated kubelets. They keep Nodes ready and take bound pods through their phases, and run
//! no containers.
//!
//! A pod's annotations say how it behaves, and may be changed while it runs. Without any, it runs
//! until it is deleted and then uses all of its grace period.

mod lifecycle;
mod nodes;
mod pods;
mod status;

use std::{
    collections::{HashMap, HashSet},
    sync::Mutex,
};

use anyhow::Result;
use kube::api::DeleteParams;
pub use nodes::Node;
use tokio::{sync::watch, task::JoinSet};

use crate::{Client, Collection, View, clock, kinds, spawn, wait};

/// The pod ends by itself after running for this many seconds.
pub const RUN_SECONDS: &str = "sim.muster.dev/run-seconds";
/// `Failed` makes a pod that ends by itself fail. Otherwise it succeeds.
pub const OUTCOME: &str = "sim.muster.dev/outcome";
/// The pod exits this many seconds after its deletion, whatever its grace period, or `never`.
pub const EXIT_SECONDS: &str = "sim.muster.dev/exit-seconds";
/// The code with which a pod ends by itself, whatever [`OUTCOME`] says.
pub const EXIT_CODE: &str = "sim.muster.dev/exit-code";
/// The code with which a deleted pod exits, in place of 137. With 0 it succeeds.
pub const STOP_CODE: &str = "sim.muster.dev/stop-code";
/// What the pod does in place of being ready. It stays Pending as `ImagePullBackOff`, or as `Initializing`
/// with its first init container running. It runs as `NotReady`, `CrashLoopBackOff` or `FirstContainerDone`.
pub const STATE: &str = "sim.muster.dev/state";
/// How often the pod's first container has been restarted in place.
pub const RESTARTS: &str = "sim.muster.dev/restarts";

/// The kubelets of a cluster. Dropping them stops them.
pub(crate) struct Kubelets {
    client: Client,
    nodes: Collection,
    /// By node. Dropping a set ends its one task.
    heartbeats: Mutex<HashMap<String, JoinSet<()>>>,
    dead: watch::Sender<HashSet<String>>,
    _pods: JoinSet<()>,
}

impl Kubelets {
    pub fn start(client: &Client) -> Self {
        let dead = watch::Sender::default();
        Self {
            client: client.clone(),
            nodes: client.of(kinds::NODE, ""),
            heartbeats: Mutex::default(),
            _pods: spawn(pods::run(client.kube(), dead.subscribe())),
            dead,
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

    /// Registers nodes, and returns once those that are switched on are ready.
    pub fn add(&self, nodes: &[Node]) -> Result<()> {
        self.register(nodes)?;
        wait::until("the new nodes are ready", || Ok(self.take_pods(nodes).then_some(())))
    }

    pub fn switch_on(&self, node: &str) {
        let heartbeat = spawn(nodes::heartbeat(self.client.kube(), node.into()));
        self.heartbeats.lock().unwrap().insert(node.into(), heartbeat);
        self.dead.send_if_modified(|dead| dead.remove(node));
    }

    pub fn switch_off(&self, node: &str) -> Result<()> {
        self.dead.send_if_modified(|dead| dead.insert(node.into()));
        let heartbeat = self.heartbeats.lock().unwrap().remove(node);
        clock::block_on(async {
            heartbeat.unwrap_or_default().shutdown().await;
            Ok(nodes::give_up_on(&self.client.kube(), node).await?)
        })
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
