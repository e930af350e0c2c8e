//! One piece of work: how it is drawn from the seed, and its manifest.

use std::time::Duration;

use fastrand::Rng;
use kube::api::PropagationPolicy;
use muster_e2e::{
    kinds::{self, Kind},
    kubelet,
};
use serde_json::{Value, json};

use crate::stage::{PRIORITIES, TEAMS};

/// Work without a queue has this in its name, as do its pods.
pub const BYSTANDER: &str = "bystander";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sort {
    /// A Workload that its tenant runs.
    Plain,
    Job,
    /// A PodGroup whose pods Muster creates.
    Gang,
    /// A pod that the webhook gates.
    Pod,
    /// A Job without a queue.
    Bystander,
}

#[derive(Clone, Debug)]
pub struct Piece {
    pub name: String,
    pub sort: Sort,
    pub namespace: &'static str,
    pub pods: u32,
    /// For each pod.
    pub cpus: u32,
    /// An index into [`PRIORITIES`].
    pub priority: usize,
    /// Without any, it runs until it is stopped.
    pub run_seconds: Option<f64>,
    pub grace_seconds: u64,
    /// How long after its creation it is deleted, and how, if it has not ended by then.
    pub deletion: Option<(Duration, PropagationPolicy)>,
}

/// One of `choices`, each as often as its weight says.
pub fn weighted<T: Clone>(rng: &mut Rng, choices: &[(T, u32)]) -> T {
    let tickets = choices.iter().flat_map(|(choice, weight)| (0..*weight).map(move |_| choice));
    rng.choice(tickets.collect::<Vec<_>>()).expect("there is a choice").clone()
}

impl Piece {
    pub fn new(name: &str, sort: Sort, namespace: &'static str) -> Self {
        let (name, run_seconds) = (name.into(), Some(0.2));
        Self { name, sort, namespace, pods: 1, cpus: 1, priority: 0, run_seconds, grace_seconds: 1, deletion: None }
    }

    pub fn bystander(name: &str) -> Self {
        Self::new(&format!("{BYSTANDER}-{name}"), Sort::Bystander, "default")
    }

    pub fn draw(rng: &mut Rng, number: u32, plain_percent: u32) -> Self {
        let with_pods = weighted(rng, &[(Sort::Job, 10), (Sort::Gang, 10), (Sort::Pod, 4), (Sort::Bystander, 1)]);
        let sort = if rng.u32(..100) < plain_percent { Sort::Plain } else { with_pods };
        if sort == Sort::Bystander {
            return Self::bystander(&number.to_string());
        }
        // A ResourceQuota would refuse a pod outright, before Muster could hold it.
        let teams = TEAMS.iter().filter(|team| sort != Sort::Pod || team.resource_quota.is_none());
        let team = rng.choice(teams.collect::<Vec<_>>()).expect("there is a team");
        let orphaning = u32::from(sort == Sort::Job);
        let ways = [
            (PropagationPolicy::Background, 1),
            (PropagationPolicy::Foreground, 1),
            (PropagationPolicy::Orphan, orphaning),
        ];
        Self {
            pods: match sort {
                Sort::Gang => rng.u32(2..=3),
                Sort::Pod => 1,
                _ => rng.u32(1..=2),
            },
            cpus: rng.u32(1..=2),
            priority: weighted(rng, &[(0, 7), (1, 2), (2, 1)]),
            run_seconds: Some(f64::from(rng.u32(2..=15)) / 10.0),
            grace_seconds: weighted(rng, &[(0, 3), (1, 6), (3, 1)]),
            deletion: (rng.u32(..100) < 12).then(|| (Duration::from_millis(rng.u64(..3000)), weighted(rng, &ways))),
            ..Self::new(&format!("{sort:?}-{number}").to_lowercase(), sort, team.name)
        }
    }

    pub fn kind(&self) -> Kind {
        match self.sort {
            Sort::Plain => kinds::WORKLOAD,
            Sort::Job | Sort::Bystander => kinds::JOB,
            Sort::Gang => kinds::POD_GROUP,
            Sort::Pod => kinds::POD,
        }
    }

    pub fn manifest(&self) -> Value {
        let requests = json!({"cpu": self.cpus.to_string()});
        let mut template = json!({"spec": {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": self.grace_seconds,
            "containers": [{"name": "main", "image": "simulated", "resources": {"requests": requests}}],
        }});
        if let Some(seconds) = self.run_seconds {
            template["metadata"]["annotations"][kubelet::RUN_SECONDS] = seconds.to_string().into();
        }
        let (class, priority) = PRIORITIES[self.priority];
        let mut manifest = match self.sort {
            Sort::Plain => json!({"spec": {
                "queueName": "main",
                "priority": priority,
                "podSets": [{"name": "main", "count": self.pods, "template": template}],
            }}),
            // The webhook suspends it.
            Sort::Job | Sort::Bystander => {
                json!({"spec": {"parallelism": self.pods, "completions": self.pods, "template": template}})
            }
            Sort::Gang => json!({"spec": {
                "backoff": {"initialSeconds": 1, "maxSeconds": 30},
                "subsets": [{"name": "worker", "replicas": self.pods, "template": template}],
            }}),
            Sort::Pod => template,
        };
        manifest["metadata"]["name"] = self.name.as_str().into();
        if !matches!(self.sort, Sort::Plain | Sort::Bystander) {
            manifest["metadata"]["labels"] =
                json!({"kueue.x-k8s.io/queue-name": "main", "kueue.x-k8s.io/priority-class": class});
        }
        manifest
    }
}
