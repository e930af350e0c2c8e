//! The queues and the work of a run, and their manifests. Queue 3 is named `q3`, and Workload 7 `w7`.

use std::time::Duration;

use muster_e2e::{
    contest::{
        Size,
        objects::{self, object},
    },
    kinds,
    kubelet::RUN_SECONDS,
};
use serde_json::{Value, json};

use crate::api::{Call, KUEUE, NAMESPACE, WORKLOADS};

pub const FLAVOR: &str = "default";

pub struct Plan {
    pub queues: usize,
    /// The nominal CPUs of each queue.
    pub quota: usize,
    /// Queues in cohorts also preempt.
    pub cohorts: Option<Cohorts>,
    pub work: Vec<Work>,
    /// A Job gives back quota as its pods end, before its Workload shows that. So its pods are what is checked.
    pub has_pods: bool,
    /// Whether the flavor has a topology. Queues then have as many GPUs as CPUs.
    pub has_racks: bool,
    /// Whether queues share fairly. Each Workload then asks for other memory, and so has a shape of its own.
    pub shares_fairly: bool,
}

#[derive(Clone, Copy)]
pub struct Cohorts {
    pub queues_each: usize,
    pub borrowing_limit: usize,
}

#[derive(Clone, Copy)]
pub struct Work {
    pub queue: usize,
    pub cpus: usize,
    pub priority: i32,
}

impl Plan {
    /// Work of one size, dealt in turn to queues that share nothing.
    pub fn even(queues: usize, quota: usize, workloads: usize, cpus: usize) -> Self {
        let work = (0..workloads).map(|index| Work { queue: index % queues, cpus, priority: 0 }).collect();
        Self { queues, quota, cohorts: None, work, has_pods: false, has_racks: false, shares_fairly: false }
    }

    /// The queues that share their quota with this one, itself included.
    pub fn sharers(&self, queue: usize) -> std::ops::Range<usize> {
        let each = self.cohorts.map_or(1, |cohorts| cohorts.queues_each);
        let first = queue / each * each;
        first..self.queues.min(first + each)
    }

    pub fn queue_limit(&self) -> usize {
        self.quota + self.cohorts.map_or(0, |cohorts| cohorts.borrowing_limit)
    }

    pub fn create_budgets(&self) -> impl Iterator<Item = Call> {
        (0..self.queues).map(|queue| {
            let (name, limits) = (format!("q{queue}"), json!([{"resource": "cpu", "hours": "1G"}]));
            let spec =
                json!({"subject": {"kind": "ClusterQueue", "name": name}, "limits": limits, "period": "Monthly"});
            Call::post("/apis/muster.dev/v1alpha1/budgets", object(kinds::BUDGET, &name, spec).to_string())
        })
    }

    pub fn create_queues(&self) -> impl Iterator<Item = Call> {
        let create = |path: &str, object: Value| Call::post(&format!("{KUEUE}/{path}"), object.to_string());
        let queues = (0..self.queues).flat_map(move |queue| {
            let (mut spec, mut cpu) =
                (json!({"namespaceSelector": {}}), json!({"name": "cpu", "nominalQuota": self.quota}));
            if let Some(cohorts) = self.cohorts {
                cpu["borrowingLimit"] = cohorts.borrowing_limit.into();
                spec["cohortName"] = format!("c{}", queue / cohorts.queues_each).into();
                spec["preemption"] = json!({"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"});
            }
            spec["resourceGroups"] = if self.has_racks {
                objects::resource_groups(FLAVOR, Size { gpus: self.quota, cpus: self.quota })
            } else if self.shares_fairly {
                let resources = json!([cpu, {"name": "memory", "nominalQuota": "1Ei"}]);
                json!([{"coveredResources": ["cpu", "memory"], "flavors": [{"name": FLAVOR, "resources": resources}]}])
            } else {
                json!([{"coveredResources": ["cpu"], "flavors": [{"name": FLAVOR, "resources": [cpu]}]}])
            };
            let name = format!("q{queue}");
            let local = object(kinds::LOCAL_QUEUE, &name, json!({"clusterQueue": name}));
            [
                create("clusterqueues", object(kinds::CLUSTER_QUEUE, &name, spec)),
                create(&format!("namespaces/{NAMESPACE}/localqueues"), local),
            ]
        });
        let topology = self.has_racks.then(|| create("topologies", objects::topology()));
        let flavor =
            if self.has_racks { objects::flavor(FLAVOR) } else { object(kinds::RESOURCE_FLAVOR, FLAVOR, json!({})) };
        topology.into_iter().chain([create("resourceflavors", flavor)]).chain(queues)
    }
}

/// The grace period outlasts a burst, during which `evictions` keeps its victims.
fn pod(requests: &str) -> String {
    format!(
        r#"{{"restartPolicy":"Never","terminationGracePeriodSeconds":600,"containers":[{{"name":"main","image":"none",
        "resources":{{"requests":{{{requests}}}}}}}]}}"#
    )
}

impl Work {
    pub fn create_workload(self, index: usize) -> Call {
        Call::post(WORKLOADS, self.workload(index, ""))
    }

    /// `more` goes on the list of its requests.
    pub fn workload(self, index: usize, more: &str) -> String {
        let (Self { queue, priority, .. }, pod) = (self, pod(&format!(r#""cpu":"{}"{more}"#, self.cpus)));
        format!(
            r#"{{"apiVersion":"kueue.x-k8s.io/v1beta2","kind":"Workload","metadata":{{"name":"w{index}"}},
            "spec":{{"queueName":"q{queue}","priority":{priority},
            "podSets":[{{"name":"main","count":1,"template":{{"spec":{pod}}}}}]}}}}"#
        )
    }

    /// One pod for each CPU. No webhook runs, so the Job states what one would set.
    pub fn create_job(self, index: usize, runs_for: Duration) -> Call {
        let (Self { queue, cpus, .. }, pod, seconds) = (self, pod(r#""cpu":"1""#), runs_for.as_secs_f64());
        let body = format!(
            r#"{{"apiVersion":"batch/v1","kind":"Job",
            "metadata":{{"name":"w{index}","labels":{{"kueue.x-k8s.io/queue-name":"q{queue}"}}}},
            "spec":{{"suspend":true,"podReplacementPolicy":"Failed","parallelism":{cpus},"completions":{cpus},
            "template":{{"metadata":{{"annotations":{{"{RUN_SECONDS}":"{seconds}"}}}},"spec":{pod}}}}}}}"#
        );
        Call::post(&format!("/apis/batch/v1/namespaces/{NAMESPACE}/jobs"), body)
    }
}
