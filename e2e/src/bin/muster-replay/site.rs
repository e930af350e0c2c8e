//! The cluster of the run: `h100` nodes in racks with a Topology, tainted `a100` nodes without, and three teams in a cohort.

use muster_e2e::kinds::{self, Kind};
use muster_e2e::kubelet::Node;
use serde_json::{Value, json};

pub const GPU: &str = "example.com/gpu";
pub const MODEL: &str = "example.com/model";
pub const RACK: &str = "example.com/rack";
pub const SPOT: &str = "example.com/spot";
/// Each with its GPUs of `h100` and of `a100`.
pub const TEAMS: [(&str, [u32; 2]); 3] = [("vision", [32, 16]), ("speech", [16, 32]), ("robots", [16, 16])];
pub const PRIORITIES: [(&str, i32); 2] = [("low", 0), ("high", 100)];

pub fn nodes() -> Vec<Node> {
    let node = |model: &str, at: u32| Node::new(&format!("{model}-{at}")).offering(GPU, "8").labelled(MODEL, model);
    let racked = (0..8).map(|at| node("h100", at).labelled(RACK, &format!("rack-{}", at / 2)));
    // These are never what is short, as no pod of theirs is placed by Muster.
    let loose = (0..2).map(|at| node("a100", at).offering(GPU, "64").tainted(SPOT, "true"));
    racked.chain(loose).collect()
}

fn object(kind: Kind, name: &str, namespace: &str, mut body: Value) -> (Kind, String, Value) {
    body["metadata"] = json!({"name": name});
    (kind, namespace.into(), body)
}

/// Each with its namespace.
pub fn objects() -> Vec<(Kind, String, Value)> {
    let levels = [RACK, "kubernetes.io/hostname"].map(|label| json!({"nodeLabel": label}));
    let taints = json!([{"key": SPOT, "value": "true", "effect": "NoSchedule"}]);
    let mut all = vec![
        object(kinds::TOPOLOGY, "racks", "", json!({"spec": {"levels": levels}})),
        object(
            kinds::RESOURCE_FLAVOR,
            "h100",
            "",
            json!({"spec": {"nodeLabels": {MODEL: "h100"}, "topologyName": "racks"}}),
        ),
        object(
            kinds::RESOURCE_FLAVOR,
            "a100",
            "",
            json!({"spec": {"nodeLabels": {MODEL: "a100"}, "nodeTaints": taints}}),
        ),
    ];
    all.extend(
        PRIORITIES.map(|(name, value)| object(kinds::WORKLOAD_PRIORITY_CLASS, name, "", json!({"value": value}))),
    );
    for (team, quotas) in TEAMS {
        let flavor = |(name, gpus)| json!({"name": name, "resources": [{"name": GPU, "nominalQuota": gpus}]});
        let flavors = Value::from_iter(["h100", "a100"].into_iter().zip(quotas).map(flavor));
        let spec = json!({
            "cohortName": "lab",
            "namespaceSelector": {},
            "preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"},
            "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}],
        });
        all.push(object(kinds::CLUSTER_QUEUE, team, "", json!({"spec": spec})));
        all.push(object(kinds::LOCAL_QUEUE, "main", team, json!({"spec": {"clusterQueue": team}})));
    }
    all
}
