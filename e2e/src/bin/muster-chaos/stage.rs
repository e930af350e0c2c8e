//! The cluster of a run: its nodes and queues, and the work that stays from start to end.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use muster_e2e::{Client, Cluster, Operator, Tape, View, checkout, kinds::*, kubelet::Node, wait};
use serde_json::{Value, json};

use crate::piece::{Piece, Sort, Wish};

/// The node label whose value is a flavor's name.
pub const POOL: &str = "pool";
pub const GPU: &str = "nvidia.com/gpu";
/// Work whose Workload Muster makes asks for a MiB of this with each CPU, so Budgets count it apart. It is never short.
pub const TRACER: &str = "memory";
/// The devices that pods claim: their quota, their DeviceClass, and the template for one in each namespace. As a node
/// label, how many its ResourceSlice lists.
pub const CARDS: &str = "cards";
const CARDS_ON_NODE: u32 = 2;
const DRIVER: &str = "cards.example.com";
pub const RESERVED: &str = "reserved";
/// Its nodes are tainted, and it brings the toleration.
pub const SPOT: &str = "spot";
/// A queue, a flavor and a large node that no edit touches. One Job fills the queue for the whole run.
pub const STILL: &str = "still";
pub const NODES: [&str; 6] = ["reserved-1", "reserved-2", "reserved-3", "spot-1", "spot-2", "spot-3"];
const NODE_CPUS: u32 = 6;

/// The flavor with a topology, and the name of that. Its queues have more quota than its nodes hold.
pub const RACKED: &str = "racked";
pub const RACK: &str = "rack";
pub const MAINTENANCE: &str = "muster.dev/maintenance";
pub const HOST: &str = "kubernetes.io/hostname";
const RACKS: [&str; 3] = ["a", "b", "c"];
pub const HOSTS_IN_RACK: u32 = 2;
pub const HOST_CPUS: u32 = 4;
pub const QUEUE_POLICY: Kind = Kind { api_version: "muster.dev/v1alpha1", name: "QueuePolicy", namespaced: false };
/// The queue whose work may be moved.
pub const MOVABLE: &str = "pine";
/// The queues with a QueuePolicy. Work that is past its time limit fails in these, and is deactivated in the others.
pub const TUNED: [&str; 5] = ["ash", "cedar", "fir", "oak", MOVABLE];

pub const PRIORITIES: [(&str, i32); 3] = [("low", 10), ("medium", 50), ("high", 100)];
/// Each admission check, the queue that names it, and the flavors that it is for.
pub const CHECKS: [(&str, &str, &[&str]); 3] =
    [("budget", "elm", &[]), ("capacity", "birch", &[SPOT]), ("audit", "yew", &[])];
/// Short enough for the pods of a dead node to outlast it.
pub const DRAIN_MARGIN: Duration = Duration::from_secs(10);

/// In each namespace, one of these stands for the controller of gathered pods.
pub const CONFIG_MAP: Kind = Kind { api_version: "v1", name: "ConfigMap", namespaced: true };
pub const CONTROLLER: &str = "controller";

/// CPUs in one flavor: the nominal quota, the borrowing limit and the lending limit.
type Quota = (&'static str, u32, Option<u32>, Option<u32>);

/// A ClusterQueue, and a namespace of the same name whose LocalQueue `main` leads to it.
pub struct Team {
    pub name: &'static str,
    pub cohort: Option<&'static str>,
    quotas: &'static [Quota],
    pub resource_quota: Option<u32>,
}

const fn team(name: &'static str, cohort: &'static str, quotas: &'static [Quota]) -> Team {
    Team { name, cohort: Some(cohort), quotas, resource_quota: None }
}

pub const TEAMS: [Team; 8] = [
    team("ash", "grove", &[(RESERVED, 7, Some(4), None), (SPOT, 6, Some(4), None)]),
    team("birch", "grove", &[(RESERVED, 8, None, Some(4)), (SPOT, 6, None, None)]),
    team("cedar", "north", &[(SPOT, 4, Some(8), None), (RESERVED, 4, None, Some(2))]),
    team("elm", "south", &[(SPOT, 6, None, Some(3)), (RESERVED, 6, None, None)]),
    Team { resource_quota: Some(8), ..team("fir", "south", &[(RESERVED, 7, Some(3), None), (SPOT, 5, None, None)]) },
    team("oak", "hall", &[(RACKED, 14, None, None)]),
    team("yew", "hall", &[(RACKED, 8, None, None)]),
    Team { cohort: None, ..team(MOVABLE, "", &[(RACKED, 14, None, None)]) },
];
const STILL_TEAM: Team = Team { cohort: None, ..team(STILL, "", &[(STILL, 2, None, None)]) };

pub fn build() -> Result<Cluster> {
    let mut nodes = NODES.map(node).to_vec();
    nodes.push(Node::new(STILL).labelled(POOL, STILL));
    let hosts =
        Vec::from_iter(RACKS.iter().flat_map(|rack| (1..=HOSTS_IN_RACK).map(move |it| (format!("{rack}{it}"), rack))));
    nodes.extend(hosts.iter().map(|(name, rack)| host(name, rack)));
    let cluster = Cluster::start_with(&[Tape::STORE_JSON], Some(&checkout().join("crds")), &nodes)?;
    let client = cluster.client();
    // A Lease that is missing would be waited out.
    client.of(LEASE, "default").create(json!({"metadata": {"name": "muster"}}))?;
    let selectors = json!([{"cel": {"expression": format!("device.driver == '{DRIVER}'")}}]);
    client.of(DEVICE_CLASS, "").create(json!({"metadata": {"name": CARDS}, "spec": {"selectors": selectors}}))?;
    for name in NODES.into_iter().chain(hosts.iter().map(|(name, _)| name.as_str())) {
        client.of(RESOURCE_SLICE, "").create(slice(name))?;
    }
    let levels = [RACK, HOST].map(|label| json!({"nodeLabel": label}));
    client.of(TOPOLOGY, "").create(json!({"metadata": {"name": RACKED}, "spec": {"levels": levels}}))?;
    for policy in policies() {
        client.of(QUEUE_POLICY, "").create(policy)?;
    }
    for name in [RESERVED, SPOT, RACKED, STILL] {
        client.of(RESOURCE_FLAVOR, "").create(flavor(name))?;
    }
    for (name, value) in PRIORITIES {
        client.of(WORKLOAD_PRIORITY_CLASS, "").create(class(name, value))?;
    }
    for (name, ..) in CHECKS {
        client.of(ADMISSION_CHECK, "").create(check(name))?;
        client.of(ADMISSION_CHECK, "").patch_status(name, check_status(true))?;
    }
    for cohort in cohorts() {
        client.of(COHORT, "").create(cohort)?;
    }
    TEAMS.iter().chain([&STILL_TEAM]).try_for_each(|team| team.create(client))?;
    for (piece, manifest) in bad_workloads() {
        client.of(WORKLOAD, piece.namespace).create(manifest)?;
    }
    Operator::register_webhook(cluster.server(), &[])?;
    Ok(cluster)
}

pub fn configuration() -> Value {
    let resources = json!({"deviceClassMappings": [{"name": CARDS, "deviceClassNames": [CARDS]}]});
    json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "resources": resources})
}

pub fn slice(node: &str) -> Value {
    let devices = Value::from_iter((0..CARDS_ON_NODE).map(|at| json!({"name": format!("card-{at}")})));
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    json!({"metadata": {"name": node}, "spec": {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices}})
}

pub fn node(name: &str) -> Node {
    let pool = if name.starts_with(SPOT) { SPOT } else { RESERVED };
    let node = Node::new(name).labelled(POOL, pool).labelled("zone", "one").labelled(CARDS, &CARDS_ON_NODE.to_string());
    let node = node.offering("cpu", &NODE_CPUS.to_string()).offering(GPU, "2");
    if pool == SPOT { node.tainted(SPOT, "true") } else { node }
}

pub fn host(name: &str, rack: &str) -> Node {
    Node::new(name)
        .labelled(POOL, RACKED)
        .labelled(RACK, rack)
        .labelled(CARDS, &CARDS_ON_NODE.to_string())
        .offering("cpu", &HOST_CPUS.to_string())
        .offering(GPU, "2")
}

pub fn flavor(name: &str) -> Value {
    let tolerations = (name == SPOT).then(|| json!([{"key": SPOT, "operator": "Exists"}]));
    let topology = (name == RACKED).then_some(RACKED);
    let spec = json!({"nodeLabels": {POOL: name}, "tolerations": tolerations, "topologyName": topology});
    json!({"metadata": {"name": name}, "spec": spec})
}

fn policies() -> [Value; TUNED.len()] {
    TUNED.map(|name| {
        let mut spec = match name {
            MOVABLE => json!({"asVictim": {"movable": true, "minRuntimeSeconds": 2}}),
            "ash" | "fir" => json!({"asPreemptor": {"evictFor": "AnyLimit"}}),
            _ => json!({}),
        };
        spec["onTimeLimit"] = "Fail".into();
        json!({"metadata": {"name": name}, "spec": spec})
    })
}

pub fn class(name: &str, value: i32) -> Value {
    json!({"metadata": {"name": name}, "value": value})
}

pub fn check(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"controllerName": "e2e.muster.dev/chaos"}})
}

pub fn check_status(active: bool) -> Value {
    json!({"conditions": [{
        "type": "Active", "status": if active { "True" } else { "False" }, "reason": "Stated",
        "message": "Set by its controller", "lastTransitionTime": Timestamp::now().to_string(),
    }]})
}

/// `grove` is a branch of `north`, which has quota of its own. `south` and `hall` have no object.
pub fn cohorts() -> [Value; 2] {
    [
        json!({"metadata": {"name": "grove"}, "spec": {
            "parentName": "north", "resourceGroups": groups(&[(RESERVED, 0, Some(2), Some(6))], 0),
        }}),
        json!({"metadata": {"name": "north"}, "spec": {"resourceGroups": groups(&[(RESERVED, 2, None, None)], 1)}}),
    ]
}

fn groups(quotas: &[Quota], gpus: u32) -> Value {
    let flavors = quotas.iter().map(|(flavor, nominal, borrowing, lending)| {
        let cpu = json!({"name": "cpu", "nominalQuota": nominal, "borrowingLimit": borrowing, "lendingLimit": lending});
        let [gpu, cards] = [GPU, CARDS].map(|name| json!({"name": name, "nominalQuota": gpus}));
        json!({"name": flavor, "resources": [cpu, gpu, cards, {"name": TRACER, "nominalQuota": "1Ti"}]})
    });
    json!([{"coveredResources": ["cpu", GPU, CARDS, TRACER], "flavors": flavors.collect::<Value>()}])
}

impl Team {
    pub fn is_racked(&self) -> bool {
        self.quotas.iter().all(|quota| quota.0 == RACKED)
    }

    pub fn cluster_queue(&self) -> Value {
        self.cluster_queue_with(|quota| Some(*quota), |_| true)
    }

    /// With some quotas changed or left out, and only some of its checks.
    pub fn cluster_queue_with(&self, quota: impl Fn(&Quota) -> Option<Quota>, keeps: impl Fn(&str) -> bool) -> Value {
        let checks = CHECKS.iter().filter(|(name, queue, _)| *queue == self.name && keeps(name));
        let checks: Vec<_> = checks.map(|(name, _, flavors)| json!({"name": name, "onFlavors": flavors})).collect();
        let reclaim = if self.cohort.is_some() { "Any" } else { "Never" };
        json!({
            "metadata": {"name": self.name},
            "spec": {
                "cohortName": self.cohort,
                "namespaceSelector": {},
                "stopPolicy": "None",
                "preemption": {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": reclaim},
                "admissionChecksStrategy": (!checks.is_empty()).then(|| json!({"admissionChecks": checks})),
                "resourceGroups": groups(&Vec::from_iter(self.quotas.iter().filter_map(quota)), if self.is_racked() { 4 } else { 1 }),
            },
        })
    }

    pub fn local_queue(&self) -> Value {
        json!({"metadata": {"name": "main"}, "spec": {"clusterQueue": self.name, "stopPolicy": "None"}})
    }

    /// It has more hours than a run can spend.
    pub fn budget(&self) -> Value {
        let (subject, limits) =
            (json!({"kind": "ClusterQueue", "name": self.name}), json!([{"resource": "cpu", "hours": "1M"}]));
        json!({"metadata": {"name": self.name}, "spec": {"subject": subject, "limits": limits, "whenSpent": "Hold"}})
    }

    fn create(&self, client: &Client) -> Result<()> {
        client.create_namespace(self.name)?;
        client.of(CLUSTER_QUEUE, "").create(self.cluster_queue())?;
        client.of(LOCAL_QUEUE, self.name).create(self.local_queue())?;
        client.of(BUDGET, "").create(self.budget())?;
        client.of(CONFIG_MAP, self.name).create(json!({"metadata": {"name": CONTROLLER}}))?;
        let requests = json!([{"name": "card", "exactly": {"deviceClassName": CARDS}}]);
        let template = json!({"metadata": {"name": CARDS}, "spec": {"spec": {"devices": {"requests": requests}}}});
        client.of(RESOURCE_CLAIM_TEMPLATE, self.name).create(template)?;
        let Some(limit) = self.resource_quota else { return Ok(()) };
        let quotas = client.of(RESOURCE_QUOTA, self.name);
        quotas.create(json!({"metadata": {"name": "quota"}, "spec": {"hard": {"requests.cpu": limit.to_string()}}}))?;
        wait::until("the ResourceQuota is in force", || {
            Ok(quotas.get("quota")?.filter(|quota| quota.at("/status/used").is_object()).map(drop))
        })
    }
}

fn resident(name: &str, sort: Sort, team: &'static str) -> Piece {
    Piece { run_seconds: None, cpus: 2, priority: 2, ..Piece::new(name, sort, team) }
}

/// A Job that runs through every fault, work that waits behind it, gangs at the heads of busy queues, and one that keeps
/// losing its hosts.
pub fn residents() -> [Piece; 6] {
    let in_a_rack =
        |name, pods, cpus, team| Piece { pods, cpus, wish: Some(Wish::Rack), ..resident(name, Sort::Gang, team) };
    [
        resident("resident", Sort::Job, STILL),
        resident("job-behind", Sort::Job, STILL),
        resident("gang-behind", Sort::Gang, STILL),
        Piece { cpus: NODE_CPUS + 1, ..resident("fits-no-node", Sort::Gang, TEAMS[1].name) },
        in_a_rack("fits-no-rack", HOSTS_IN_RACK + 1, HOST_CPUS - 1, TEAMS[5].name),
        in_a_rack("survivor", 2, 1, MOVABLE),
    ]
}

/// They stand at the head of a busy queue. They are stored before the webhook is there to refuse one.
pub fn bad_workloads() -> [(Piece, Value); 3] {
    let request = "/spec/podSets/0/template/spec/containers/0/resources/requests/cpu";
    let faults =
        [("too-big", request, "1000"), ("malformed", request, "banana"), ("astray", "/spec/queueName", "missing")];
    faults.map(|(name, pointer, value)| {
        let piece = resident(name, Sort::Plain, TEAMS[0].name);
        let mut manifest = piece.manifest();
        *manifest.pointer_mut(pointer).expect(pointer) = value.into();
        (piece, manifest)
    })
}
