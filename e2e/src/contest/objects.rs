//! Floors and gangs as objects of the API. A floor's `name` is that of its flavor, and begins those of its nodes.

use std::iter::repeat_n;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    floor::{Floor, Seats},
    gang::{Gang, Level, PodSet, Request, Size},
};
use crate::{
    View,
    kinds::{self, Kind},
};

const GPU: &str = "example.com/gpu";
const HOSTNAME: &str = "kubernetes.io/hostname";
const FLOOR: &str = "example.com/floor";
const TOPOLOGY: &str = "racks";

fn label(level: Level) -> &'static str {
    match level {
        Level::Block => "example.com/block",
        Level::Rack => "example.com/rack",
    }
}

fn amounts(size: Size) -> Value {
    let amounts = [("cpu", size.cpus), (GPU, size.gpus)].into_iter().filter(|(_, amount)| *amount > 0);
    amounts.map(|(name, amount)| (name, amount.to_string())).collect()
}

pub fn object(kind: Kind, name: &str, spec: Value) -> Value {
    json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}, "spec": spec})
}

/// The one Topology of all floors.
pub fn topology() -> Value {
    let levels = [label(Level::Block), label(Level::Rack), HOSTNAME].map(|key| json!({"nodeLabel": key}));
    object(kinds::TOPOLOGY, TOPOLOGY, json!({"levels": levels}))
}

pub fn flavor(name: &str) -> Value {
    object(kinds::RESOURCE_FLAVOR, name, json!({"nodeLabels": {FLOOR: name}, "topologyName": TOPOLOGY}))
}

pub fn resource_groups(name: &str, quota: Size) -> Value {
    let resources = json!([{"name": "cpu", "nominalQuota": quota.cpus}, {"name": GPU, "nominalQuota": quota.gpus}]);
    json!([{"coveredResources": ["cpu", GPU], "flavors": [{"name": name, "resources": resources}]}])
}

pub fn hostname(name: &str, host: usize) -> String {
    format!("{name}-{host:04}")
}

pub fn nodes(name: &str, floor: &Floor) -> impl Iterator<Item = Value> {
    floor.0.iter().enumerate().map(move |(at, host)| {
        let (mut node, mut offered) = (object(kinds::NODE, &hostname(name, at), json!({})), amounts(host.size));
        node["metadata"]["labels"] = json!({FLOOR: name, HOSTNAME: hostname(name, at)});
        for level in [Level::Block, Level::Rack] {
            node["metadata"]["labels"][label(level)] = format!("{:03}", host.domain(level)).into();
        }
        (offered["memory"], offered["pods"]) = ("1Ti".into(), "110".into());
        let ready = json!({"type": "Ready", "status": "True", "reason": "KubeletReady"});
        node["status"] = json!({"capacity": offered, "allocatable": offered, "conditions": [ready]});
        node
    })
}

/// A Workload without an owner.
pub fn workload(name: &str, queue: &str, priority: i32, gang: &Gang) -> Value {
    let pod_set = |(at, set): (usize, &PodSet)| {
        let rack = label(Level::Rack);
        let request = match set.request {
            Request::Unconstrained => json!({"unconstrained": true}),
            Request::Preferred(level) => json!({"preferred": label(level)}),
            Request::Required(level) => json!({"required": label(level)}),
            Request::Slices(size) => {
                json!({"required": label(Level::Block), "podSetSliceRequiredTopology": rack, "podSetSliceSize": size})
            }
            Request::Grouped => json!({"required": rack, "podSetGroupName": "all"}),
        };
        let container = json!({"name": "main", "image": "none", "resources": {"requests": amounts(set.size)}});
        let template = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
        json!({"name": format!("set-{at}"), "count": set.count, "topologyRequest": request, "template": template})
    };
    let pod_sets: Value = gang.0.iter().enumerate().map(pod_set).collect();
    object(kinds::WORKLOAD, name, json!({"queueName": queue, "priority": priority, "podSets": pod_sets}))
}

/// The `status.admission` of a gang in these seats, by a queue that has the floor's name.
pub fn admission(name: &str, gang: &Gang, seats: &Seats) -> Value {
    let assignment = |(at, (set, hosts)): (usize, (&PodSet, &Vec<usize>))| {
        let slice = |pods: &[usize]| {
            let values = json!([{"universal": hostname(name, pods[0])}]);
            json!({"domainCount": 1, "valuesPerLevel": values, "podCounts": {"universal": pods.len()}})
        };
        json!({
            "name": format!("set-{at}"),
            "count": set.count,
            "flavors": {"cpu": name, GPU: name},
            "resourceUsage": amounts(set.size.times(set.count)),
            "topologyAssignment": {"levels": [HOSTNAME], "slices": hosts.chunk_by(PartialEq::eq).map(slice).collect::<Value>()},
        })
    };
    json!({"clusterQueue": name, "podSetAssignments": gang.0.iter().zip(seats).enumerate().map(assignment).collect::<Value>()})
}

/// Where a Workload's admission puts its pods.
pub fn seats(name: &str, workload: &impl View) -> Result<Seats> {
    let assignments = workload.items("/status/admission/podSetAssignments");
    let hosts = |set: usize| {
        let own = assignments.iter().find(|it| it.text("/name") == format!("set-{set}"));
        let own = own.with_context(|| format!("set-{set} has no assignment"))?.at("/topologyAssignment");
        ensure!(own.items("/levels") == [HOSTNAME], "set-{set} is not assigned to hosts: {own}");
        let mut hosts = Vec::new();
        for slice in own.items("/slices") {
            let part = |path: &str| slice.text(&format!("/valuesPerLevel/0/{path}"));
            for at in 0..slice.number("/domainCount") {
                let parts = ["universal", "individual/prefix", &format!("individual/roots/{at}"), "individual/suffix"];
                let value = parts.map(part).concat();
                let host = value.rsplit('-').next().and_then(|number| number.parse().ok());
                let host = host.filter(|host| hostname(name, *host) == value);
                let pods = slice.number("/podCounts/universal") + slice.number(&format!("/podCounts/individual/{at}"));
                hosts.extend(repeat_n(host.with_context(|| format!("{value} is not in {name}"))?, pods.try_into()?));
            }
        }
        Ok(hosts)
    };
    (0..assignments.len()).map(hosts).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_forms_of_values_and_of_counts() {
        let (gang, written) = (Gang::of(6, 1, Request::Unconstrained), vec![vec![3, 3, 5, 7, 7, 7]]);
        let mut workload = json!({"status": {"admission": admission("a", &gang, &written)}});
        assert_eq!(seats("a", &workload).unwrap(), written);

        workload["status"]["admission"]["podSetAssignments"][0]["topologyAssignment"]["slices"] = json!([{
            "domainCount": 3,
            "valuesPerLevel": [{"individual": {"prefix": "a-000", "roots": ["3", "5", "7"]}}],
            "podCounts": {"individual": [2, 1, 3]},
        }]);
        assert_eq!(seats("a", &workload).unwrap(), written);
        assert_eq!(seats("b", &workload).unwrap_err().to_string(), "a-0003 is not in b");
    }
}
