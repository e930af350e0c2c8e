//! The cluster that all trials share, and the news of it that each one gets.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, Sender},
    },
    thread,
};

use anyhow::{Context, Result};
use kube::api::DeleteParams;
use muster_e2e::{
    Change, Cluster, Collection, Operator, Tape, View, WORK, checkout, kinds, kubelet::Node, runtime, wait,
};
use serde_json::{Value, json};

use crate::case::{Case, MORTAL, ZONE};

/// The namespaces of the two sides.
pub const PLAIN: &str = "plain";
pub const QUEUED: &str = "queued";
/// The label and the taint of the flavor's nodes. A queued pod runs only if its admission adds both.
pub const POOL: &str = "twin.muster.dev/pool";

type Listeners = Mutex<HashMap<String, Sender<Change>>>;

pub struct Stage {
    listeners: Arc<Listeners>,
    operator: Operator,
    pub cluster: Cluster,
}

impl Stage {
    pub fn start() -> Result<Self> {
        let nodes = [PLAIN, QUEUED].map(|side| node(side, side));
        let cluster = Cluster::start_with(&[Tape::STORE_JSON], Some(&checkout().join("crds")), &nodes)?;
        // Jobs and pods arrive in one order, so no trial sees a state that never was.
        let tape = Tape::start(cluster.server(), &[kinds::JOB, kinds::POD, kinds::WORKLOAD])?;
        let listeners = Arc::<Listeners>::default();
        thread::spawn({
            let listeners = Arc::clone(&listeners);
            move || hand_out(&tape, &listeners)
        });
        for side in [PLAIN, QUEUED] {
            cluster.client().create_namespace(side)?;
        }
        let toleration = json!({"key": POOL, "operator": "Equal", "value": QUEUED, "effect": "NoSchedule"});
        let flavor = json!({"nodeLabels": {POOL: QUEUED}, "tolerations": [toleration]});
        let flavors = cluster.client().of(kinds::RESOURCE_FLAVOR, "");
        flavors.create(json!({"metadata": {"name": QUEUED}, "spec": flavor}))?;
        // Work returns beside a lingering pod only once its drain is overdue.
        let operator = Operator::start(cluster.server(), &["--max-drain-seconds=5"])?;
        Operator::register_webhook(cluster.server(), &[])?;
        Ok(Self { listeners, operator, cluster })
    }

    pub fn all(&self, kind: kinds::Kind, namespace: &str) -> Collection {
        self.cluster.client().of(kind, namespace)
    }

    pub fn send(&self, request: http::Request<Vec<u8>>) -> kube::Result<Value> {
        runtime().block_on(self.cluster.client().kube().request(request))
    }

    fn get(&self, path: &str) -> Result<Value> {
        Ok(self.send(http::Request::get(path).body(Vec::new())?)?)
    }

    pub fn version(&self) -> Result<String> {
        Ok(self.get("/version")?.text("/gitVersion").into())
    }

    pub fn job_spec_fields(&self) -> Result<Vec<String>> {
        let api = self.get("/openapi/v3/apis/batch/v1")?;
        let fields = api.at("/components/schemas/io.k8s.api.batch.v1.JobSpec/properties").as_object();
        Ok(fields.context("the API server has no schema of a Job's spec")?.keys().cloned().collect())
    }

    /// Makes a case's queue and nodes. Returns the changes to its Jobs, pods and Workloads from now on.
    pub fn open(&self, case: &Case) -> Result<Receiver<Change>> {
        let (sender, changes) = mpsc::channel();
        self.listeners.lock().unwrap().insert(case.name.clone(), sender);
        let metadata = json!({"name": case.name});
        let spec = json!({
            "namespaceSelector": {},
            "queueingStrategy": "StrictFIFO",
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": resource_groups(case.quota),
        });
        self.all(kinds::CLUSTER_QUEUE, "").create(json!({"metadata": metadata, "spec": spec}))?;
        self.all(kinds::LOCAL_QUEUE, QUEUED)
            .create(json!({"metadata": metadata, "spec": {"clusterQueue": case.name}}))?;
        if case.has_mortal_node {
            self.cluster.add_nodes(&[PLAIN, QUEUED].map(|side| {
                let node = node(&mortal_node(&case.name, side), side).offering("pods", "1");
                node.labelled(MORTAL, &case.name).tainted(MORTAL, &case.name)
            }))?;
        }
        Ok(changes)
    }

    pub fn set_quota(&self, case: &Case) -> Result<()> {
        let patch = json!({"spec": {"resourceGroups": resource_groups(case.quota)}});
        self.all(kinds::CLUSTER_QUEUE, "").patch(&case.name, &patch).map(drop)
    }

    /// Creates a Workload that outranks the case's Job and takes the whole quota.
    pub fn send_rival(&self, case: &Case) -> Result<Value> {
        let container = json!({"name": "main", "image": "simulated", "resources": {"requests": {"cpu": "1"}}});
        let pods = json!({"name": "main", "count": case.quota, "template": {"spec": {"containers": [container]}}});
        let spec = json!({"queueName": case.name, "priority": 100, "podSets": [pods]});
        self.all(kinds::WORKLOAD, QUEUED).create(json!({"metadata": {"name": case.name}, "spec": spec}))
    }

    pub fn recall_rival(&self, case: &Case) -> Result<()> {
        self.all(kinds::WORKLOAD, QUEUED).delete(&case.name, &DeleteParams::default())
    }

    pub fn close(&self, case: &Case) -> Result<()> {
        self.listeners.lock().unwrap().remove(&case.name);
        let mut sides = [PLAIN, QUEUED].into_iter().filter(|_| case.has_mortal_node);
        sides.try_for_each(|side| self.cluster.remove_node(&mortal_node(&case.name, side)))
    }

    pub fn check(&self) -> Result<()> {
        self.operator.check().and(self.cluster.check())
    }

    pub fn keep_logs(&self) -> String {
        self.cluster.server().keep_logs()
    }
}

pub fn mortal_node(case: &str, side: &str) -> String {
    format!("{case}-{side}")
}

fn node(name: &str, side: &str) -> Node {
    let node = Node::new(name).labelled(ZONE.0, ZONE.1);
    if side == QUEUED { node.labelled(POOL, QUEUED).tainted(POOL, QUEUED) } else { node }
}

fn resource_groups(quota: i64) -> Value {
    let flavor = json!({"name": QUEUED, "resources": [{"name": "cpu", "nominalQuota": quota}]});
    json!([{"coveredResources": ["cpu"], "flavors": [flavor]}])
}

/// If the tape breaks, every trial finds its channel closed.
fn hand_out(tape: &Tape, listeners: &Listeners) {
    while let Ok(next) = tape.next(wait::PATIENCE) {
        let Some(change) = next else { continue };
        let case = if change.kind == kinds::WORKLOAD { change.text("/spec/queueName") } else { change.label(WORK) };
        if let Some(listener) = listeners.lock().unwrap().get(case) {
            drop(listener.send(change.clone()));
        }
    }
    listeners.lock().unwrap().clear();
}
