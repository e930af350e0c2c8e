//! A preemptor's claim and a victim's preemptor, as they are stored and as people are told of them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::api::{Stamp, Uid};
use crate::engine::Grounds;
use crate::engine::units::{NodeName, QueueName};
use crate::engine::workload::{Assignment, Grant, Shape};

/// What the nodes of a claim may take of the 256 KiB that an object's annotations have together. Pods whose nodes are left
/// out are placed anew after a restart.
const MOST_NODE_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredClaim {
    pub cluster_queue: String,
    pub pod_sets: Vec<ClaimedSet>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClaimedSet {
    pub name: String,
    pub count: u32,
    /// Each resource, with its flavor.
    pub flavors: Vec<(String, String)>,
    /// Each node, with how many of its pods are to go there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<(String, u32)>,
}

impl StoredClaim {
    pub fn new(queue: &QueueName, shape: &Shape, assignment: &Assignment) -> Self {
        let mut bytes = 0;
        let mut fits = |(node, count): &(NodeName, u32)| {
            bytes += node.as_str().len() + r#"["",4294967295],"#.len();
            (bytes <= MOST_NODE_BYTES).then(|| (node.to_string(), *count))
        };
        let sets = shape.pod_sets.iter().zip(&assignment.0).map(|(set, grant)| ClaimedSet {
            name: set.name.clone(),
            count: grant.count,
            nodes: grant.nodes.iter().map_while(&mut fits).collect(),
            flavors: grant
                .flavors
                .iter()
                .map(|(resource, flavor)| (resource.to_string(), flavor.to_string()))
                .collect(),
        });
        Self { cluster_queue: queue.to_string(), pod_sets: sets.collect() }
    }

    /// `None` unless it is for this queue and gives this shape all that it needs.
    pub fn assignment(&self, queue: &QueueName, shape: &Shape) -> Option<Assignment> {
        let mut pairs = shape.pod_sets.iter().zip(&self.pod_sets);
        let is_whole = self.pod_sets.len() == shape.pod_sets.len()
            && pairs.all(|(set, own)| set.name == own.name && (set.min_count..=set.count).contains(&own.count));
        let grant = |set: &ClaimedSet| Grant {
            domains: None,
            count: set.count,
            nodes: set.nodes.iter().map(|(node, count)| (node.as_str().into(), *count)).collect(),
            flavors: set
                .flavors
                .iter()
                .map(|(resource, flavor)| (resource.as_str().into(), flavor.as_str().into()))
                .collect(),
        };
        (is_whole && self.cluster_queue == queue.as_str())
            .then(|| Assignment(self.pod_sets.iter().map(grant).collect()))
    }
}

/// For example `ClusterQueue team-a; main: 4 pods, cpu=spot, memory=spot`.
impl fmt::Display for StoredClaim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ClusterQueue {}", self.cluster_queue)?;
        self.pod_sets.iter().try_for_each(|set| {
            write!(f, "; {}: {} pods", set.name, set.count)?;
            set.flavors.iter().try_for_each(|(resource, flavor)| write!(f, ", {resource}={flavor}"))
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PreemptedBy {
    pub uid: Uid,
    #[serde(with = "StoredGrounds")]
    pub grounds: Grounds,
    /// The conditions lose this once the victim runs again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Stamp>,
    /// Set if it is of the victim's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Grounds")]
enum StoredGrounds {
    InClusterQueue,
    InCohortReclamation,
    InCohortFairSharing,
    InCohortReclaimWhileBorrowing,
    Moved,
    Scavenged,
}

impl PreemptedBy {
    /// The victim's tenant reads this, and so learns neither the preemptor's namespace nor its name.
    pub fn message(&self, queue: &str) -> String {
        let what = if self.grounds == Grounds::Moved { "Moved" } else { "Preempted" };
        format!("{what} for a Workload of ClusterQueue {queue} (UID: {}), {}", self.uid, self.grounds)
    }
}
