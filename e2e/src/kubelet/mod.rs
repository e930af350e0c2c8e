//! Simulated kubelets. They keep Nodes ready and take bound pods through their phases, and run
//! no containers.
//!
//! A pod's annotations say how it behaves, and may be changed while it runs. Without any, it runs
//! until it is deleted and then uses all of its grace period.

mod lifecycle;
mod nodes;
mod pods;

use anyhow::Result;
pub use nodes::Node;
use tokio::task::JoinSet;

use crate::{Client, Collection, View, kinds, runtime};

/// The pod ends by itself after running for this many seconds.
pub const RUN_SECONDS: &str = "sim.muster.dev/run-seconds";
/// `Failed` makes a pod that ends by itself fail. Otherwise it succeeds.
pub const OUTCOME: &str = "sim.muster.dev/outcome";
/// The pod exits this many seconds after its deletion, whatever its grace period, or `never`.
pub const EXIT_SECONDS: &str = "sim.muster.dev/exit-seconds";

/// The kubelets of a cluster. Dropping them stops them.
pub(crate) struct Kubelets {
    nodes: Collection,
    _tasks: JoinSet<()>,
}

impl Kubelets {
    pub fn start(client: &Client, nodes: &[Node]) -> Result<Self> {
        let registered = client.of(kinds::NODE, "");
        let mut tasks = JoinSet::new();
        for node in nodes {
            registered.create(node.manifest())?;
            tasks.spawn_on(nodes::heartbeat(client.kube(), node.name.clone()), runtime().handle());
        }
        tasks.spawn_on(pods::run(client.kube()), runtime().handle());
        Ok(Self { nodes: registered, _tasks: tasks })
    }

    /// Whether the node controller has lifted the taint that every new Node is given.
    pub fn take_pods(&self) -> bool {
        self.nodes.list("").is_ok_and(|nodes| {
            let mut taints = nodes.iter().flat_map(|node| node.items("/spec/taints"));
            taints.all(|taint| taint["key"] != "node.kubernetes.io/not-ready")
        })
    }
}
