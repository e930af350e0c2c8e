//! A scenario as Kubernetes objects. `corner` names its namespace and labels its nodes.

use muster_e2e::kubelet::Node;
use serde_json::{Value, json};

use super::scenario::{Host, Scenario, Shape, Zones};

/// The label that tells apart the sets of pods of one trial.
pub const ROLE: &str = "role";
/// The name of the PodGroup, and the role of its pods.
pub const GANG: &str = "gang";

pub fn node_name(corner: &str, index: usize) -> String {
    format!("{corner}-node-{index}")
}

pub fn node(corner: &str, index: usize, host: &Host) -> Node {
    let node = Node::new(&node_name(corner, index))
        .offering("cpu", &host.cpus.to_string())
        .offering("memory", &format!("{}Gi", host.gibibytes))
        .offering("pods", &host.slots.to_string())
        .labelled("corner", corner)
        .labelled("zone", &host.zone.to_string());
    let node = if host.tainted { node.tainted("reserved", "true") } else { node };
    if host.cordoned { node.cordoned() } else { node }
}

pub fn pod_group(corner: &str, scenario: &Scenario) -> Value {
    let subsets: Vec<_> = (scenario.subsets.iter().enumerate())
        .map(|(n, subset)| {
            let template = template(corner, GANG, &subset.shape);
            json!({"name": format!("subset-{n}"), "replicas": subset.replicas, "template": template})
        })
        .collect();
    json!({"metadata": {"name": GANG}, "spec": {"subsets": subsets}})
}

pub fn pod(corner: &str, role: &str, shape: &Shape) -> Value {
    let mut pod = template(corner, role, shape);
    pod["metadata"]["generateName"] = format!("{role}-").into();
    pod
}

fn template(corner: &str, role: &str, shape: &Shape) -> Value {
    let requests = json!({"cpu": shape.cpus.to_string(), "memory": format!("{}Gi", shape.gibibytes)});
    let mut spec = json!({
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": false,
        "nodeSelector": {"corner": corner},
        "containers": [{"name": "main", "image": "simulated", "resources": {"requests": requests}}],
    });
    if shape.tolerant {
        spec["tolerations"] = json!([{"key": "reserved", "operator": "Exists"}]);
    }
    if let Some(port) = shape.host_port {
        spec["containers"][0]["ports"] = json!([{"containerPort": port, "hostPort": port}]);
    }
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    if let Some(app) = shape.avoids {
        let selector = json!({"matchLabels": {"app": app.to_string()}});
        spec["affinity"]["podAntiAffinity"][REQUIRED] =
            json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}]);
    }
    let term = |operator: &str, zone: u8| {
        let expression = json!({"key": "zone", "operator": operator, "values": [zone.to_string()]});
        json!({"matchExpressions": [expression]})
    };
    let terms = match shape.zones {
        Zones::Any => Vec::new(),
        Zones::Only(zone) => {
            spec["nodeSelector"]["zone"] = zone.to_string().into();
            Vec::new()
        }
        Zones::Either(one, other) => vec![term("In", one), term("In", other)],
        Zones::Not(zone) => vec![term("NotIn", zone)],
    };
    if !terms.is_empty() {
        spec["affinity"]["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": terms});
    }
    json!({"metadata": {"labels": {ROLE: role, "app": shape.app.to_string()}}, "spec": spec})
}
