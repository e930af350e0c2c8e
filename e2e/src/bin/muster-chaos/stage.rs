//! The cluster of a run: its queues, and the work that stays from start to end.

use anyhow::Result;
use muster_e2e::{Client, Cluster, Operator, Tape, View, checkout, kinds::*, kubelet::Node, wait};
use serde_json::{Value, json};

use crate::piece::{Piece, Sort};

/// A ClusterQueue, and a namespace of the same name whose LocalQueue `main` leads to it.
pub struct Team {
    pub name: &'static str,
    cohort: Option<&'static str>,
    nominal: u32,
    borrowing: Option<u32>,
    pub resource_quota: Option<u32>,
}

pub const TEAMS: [Team; 5] = [
    Team { name: "ash", cohort: Some("north"), nominal: 16, borrowing: Some(8), resource_quota: None },
    Team { name: "birch", cohort: Some("north"), nominal: 16, borrowing: None, resource_quota: None },
    Team { name: "cedar", cohort: Some("north"), nominal: 8, borrowing: Some(16), resource_quota: None },
    Team { name: "elm", cohort: Some("south"), nominal: 12, borrowing: None, resource_quota: None },
    Team { name: "fir", cohort: Some("south"), nominal: 12, borrowing: Some(6), resource_quota: Some(8) },
];
/// Its queue is filled by one Job for the whole run.
const STILL: Team = Team { name: "still", cohort: None, nominal: 2, borrowing: None, resource_quota: None };

pub const PRIORITIES: [(&str, i32); 3] = [("low", 10), ("medium", 50), ("high", 100)];

pub fn build() -> Result<Cluster> {
    let nodes = ["one", "two"].map(Node::new);
    let cluster = Cluster::start_with(&[Tape::STORE_JSON], Some(&checkout().join("crds")), &nodes)?;
    Operator::register_webhook(cluster.server(), &[])?;
    let client = cluster.client();
    client.of(RESOURCE_FLAVOR, "").create(json!({"metadata": {"name": "default"}, "spec": {}}))?;
    for (name, value) in PRIORITIES {
        client.of(WORKLOAD_PRIORITY_CLASS, "").create(json!({"metadata": {"name": name}, "value": value}))?;
    }
    TEAMS.iter().chain([&STILL]).try_for_each(|team| team.create(client))?;
    Ok(cluster)
}

impl Team {
    fn create(&self, client: &Client) -> Result<()> {
        client.create_namespace(self.name)?;
        let cpu = json!({"name": "cpu", "nominalQuota": self.nominal, "borrowingLimit": self.borrowing});
        let reclaim = if self.cohort.is_some() { "Any" } else { "Never" };
        client.of(CLUSTER_QUEUE, "").create(json!({
            "metadata": {"name": self.name},
            "spec": {
                "cohortName": self.cohort,
                "namespaceSelector": {},
                "preemption": {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": reclaim},
                "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [{"name": "default", "resources": [cpu]}]}],
            },
        }))?;
        let door = json!({"metadata": {"name": "main"}, "spec": {"clusterQueue": self.name}});
        client.of(LOCAL_QUEUE, self.name).create(door)?;
        let Some(limit) = self.resource_quota else { return Ok(()) };
        let quotas = client.of(RESOURCE_QUOTA, self.name);
        quotas.create(json!({"metadata": {"name": "quota"}, "spec": {"hard": {"requests.cpu": limit.to_string()}}}))?;
        wait::until("the ResourceQuota is in force", || {
            Ok(quotas.get("quota")?.filter(|quota| quota.at("/status/used").is_object()).map(drop))
        })
    }
}

/// A Job that runs through every fault, work that waits behind it, and bad objects at the head of a busy queue.
pub fn residents() -> Vec<(Piece, Value)> {
    let resident = |name, sort, team| Piece { run_seconds: None, cpus: 2, priority: 2, ..Piece::new(name, sort, team) };
    let spoilt = |name, pointer, value: &str| {
        let piece = resident(name, Sort::Plain, TEAMS[0].name);
        let mut manifest = piece.manifest();
        *manifest.pointer_mut(pointer).expect(pointer) = value.into();
        (piece, manifest)
    };
    let sound = |piece: Piece| (piece.clone(), piece.manifest());
    let request = "/spec/podSets/0/template/spec/containers/0/resources/requests/cpu";
    vec![
        sound(resident("resident", Sort::Job, STILL.name)),
        sound(resident("job-behind", Sort::Job, STILL.name)),
        sound(resident("gang-behind", Sort::Gang, STILL.name)),
        spoilt("too-big", request, "1000"),
        spoilt("malformed", request, "banana"),
        spoilt("astray", "/spec/queueName", "missing"),
    ]
}
