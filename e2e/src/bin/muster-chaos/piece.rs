//! One piece of work: how it is drawn from the seed, and its manifests.

use std::time::Duration;

use fastrand::Rng;
use kube::api::PropagationPolicy;
use muster_e2e::{
    View, WORK,
    kinds::{self, Kind},
    kubelet,
};
use serde_json::{Value, json};

use crate::stage::{CARDS, GPU, HOST, HOST_CPUS, MOVABLE, POOL, PRIORITIES, RACK, STILL, TEAMS, TRACER};

/// Work without a queue has this in its name, as do its pods.
pub const BYSTANDER: &str = "bystander";
pub const REQUEUE: &str = "muster.dev/requeue";
pub const OUT_OF_TIME: &str = "Evicted=True/DeactivatedDueToMaximumExecutionTimeExceeded";

/// How [`REQUEUE`] names the present run of a Workload.
pub fn running_turn(workload: &impl View) -> String {
    let evictions: i64 = workload.items("/status/schedulingStats/evictions").iter().map(|it| it.number("/count")).sum();
    format!("{}/{evictions}/runs", workload.uid())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sort {
    /// A Workload that its tenant runs.
    Plain,
    Job,
    /// A PodGroup whose pods Muster creates. Those with even numbers have a rendezvous.
    Gang,
    /// A PodGroup whose pods its tenant creates.
    Gathered,
    /// Pods that name their group in Kueue's way, and have no object.
    Named,
    /// A pod that the webhook gates.
    Pod,
    /// A StatefulSet that is queued whole, and that its tenant deletes once it has served.
    Stateful,
    /// A Job without a queue.
    Bystander,
}

/// What sets a piece apart from the others of its sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trait {
    /// A Job that counts its completions without indexes.
    Unindexed,
    /// A Job that starts whole.
    Whole,
    /// A Job that may start with one pod.
    Partial,
    /// A Job that starts with one pod, grows to all, and shrinks again.
    Elastic,
    /// A gang with a further, smaller pod.
    Launcher,
    /// Its Workload is deactivated once while it runs, and activated again.
    Paused,
    /// Its tenant asks once, while it runs, that it queues again.
    Requeued,
    /// Only its time limit ends it.
    Endless,
}

/// What a piece asks of the topology.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wish {
    Rack,
    Host,
    RatherRack,
    Anywhere,
    /// Each two pods share a host.
    Pairs,
    PairsInRack,
}

impl Wish {
    /// Each part as a field of a Workload, as an annotation, and with its value.
    fn parts(self, is_grouped: bool) -> Vec<(&'static str, &'static str, Value)> {
        let required = |level: &str| ("required", "required-topology", level.into());
        let pairs = [
            ("podSetSliceRequiredTopology", "slice-required-topology", HOST.into()),
            ("podSetSliceSize", "slice-size", 2.into()),
        ];
        let mut parts = match self {
            Self::Rack => vec![required(RACK)],
            Self::Host => vec![required(HOST)],
            Self::RatherRack => vec![("preferred", "preferred-topology", RACK.into())],
            Self::Anywhere => vec![("unconstrained", "unconstrained-topology", true.into())],
            Self::Pairs => pairs.into(),
            Self::PairsInRack => pairs.into_iter().chain([required(RACK)]).collect(),
        };
        parts.extend(is_grouped.then(|| ("podSetGroupName", "group-name", "all".into())));
        parts
    }
}

#[derive(Clone, Debug)]
pub struct Piece {
    pub name: String,
    pub sort: Sort,
    pub special: Option<Trait>,
    /// Without one, work in a queue with a topology is placed all the same.
    pub wish: Option<Wish>,
    pub namespace: &'static str,
    /// How many run at once.
    pub pods: u32,
    /// How many more a Job runs after those.
    pub further: u32,
    /// For each pod.
    pub cpus: u32,
    pub has_gpu: bool,
    /// Whether it gets that by a claim, as one of the [`CARDS`].
    pub claims: bool,
    /// An index into [`PRIORITIES`].
    pub priority: usize,
    /// Without any, it runs until it is stopped.
    pub run_seconds: Option<f64>,
    pub grace_seconds: u64,
    /// Whether a Job's file says `suspend: true`, and is applied again at each turn of its life.
    pub is_synced: bool,
    /// Whether it is deactivated for a moment when a node's loss first takes one of its pods.
    pub restarts_on_loss: bool,
    /// How long after its creation it is deleted, and how, if it has not ended by then.
    pub deletion: Option<(Duration, PropagationPolicy)>,
}

/// One of `choices`, each as often as its weight says.
pub fn weighted<T: Clone>(rng: &mut Rng, choices: &[(T, u32)]) -> T {
    let tickets = choices.iter().flat_map(|(choice, weight)| (0..*weight).map(move |_| choice));
    rng.choice(tickets.collect::<Vec<_>>()).expect("there is a choice").clone()
}

impl Sort {
    /// Whether its tenant creates its pods, and replaces those that are lost.
    pub fn has_members(self) -> bool {
        matches!(self, Self::Gathered | Self::Named)
    }
}

impl Piece {
    pub fn new(name: &str, sort: Sort, namespace: &'static str) -> Self {
        Self {
            name: name.into(),
            sort,
            special: None,
            wish: None,
            namespace,
            pods: 1,
            further: 0,
            cpus: 1,
            has_gpu: false,
            claims: false,
            priority: 0,
            run_seconds: Some(0.2),
            grace_seconds: 1,
            is_synced: false,
            restarts_on_loss: false,
            deletion: None,
        }
    }

    pub fn bystander(name: &str) -> Self {
        Self::new(&format!("{BYSTANDER}-{name}"), Sort::Bystander, "default")
    }

    pub fn draw(rng: &mut Rng, number: u32, plain_percent: u32, racked_percent: u32) -> Self {
        use Sort::*;
        let with_pods =
            weighted(rng, &[(Job, 11), (Gang, 5), (Gathered, 3), (Named, 3), (Pod, 3), (Stateful, 2), (Bystander, 1)]);
        let sort = if rng.u32(..100) < plain_percent { Plain } else { with_pods };
        if sort == Bystander {
            return Self::bystander(&number.to_string());
        }
        // A ResourceQuota would refuse a pod outright, before Muster could hold it.
        let teams = TEAMS.iter().filter(|team| matches!(sort, Plain | Job | Gang) || team.resource_quota.is_none());
        let is_racked =
            sort != Stateful && rng.u32(..100) < if sort == Plain { racked_percent / 5 } else { racked_percent };
        let teams = teams.filter(|team| team.is_racked() == is_racked);
        let team = rng.choice(teams.collect::<Vec<_>>()).expect("there is a team");
        let ways = [
            (PropagationPolicy::Background, 1),
            (PropagationPolicy::Foreground, 1),
            (PropagationPolicy::Orphan, u32::from(sort == Job)),
        ];
        let traits: &[_] = match sort {
            Job => &[
                (Trait::Unindexed, 4),
                (Trait::Whole, 3),
                (Trait::Partial, 3),
                (Trait::Paused, 2),
                (Trait::Requeued, 2),
                (Trait::Endless, 4),
            ],
            Gang => &[(Trait::Launcher, 6), (Trait::Paused, 2), (Trait::Requeued, 2), (Trait::Endless, 3)],
            Plain => &[(Trait::Paused, 1)],
            _ => &[],
        };
        let mut traits: Vec<_> = traits.iter().map(|(special, weight)| (Some(*special), *weight)).collect();
        traits.extend((sort == Job && !is_racked).then_some((Some(Trait::Elastic), 10)));
        traits.push((None, if sort == Plain { 50 } else { 10 }));
        let pods = match sort {
            Gang | Gathered | Named => rng.u32(2..=3),
            Pod => 1,
            Stateful => 2,
            _ => rng.u32(1..=2),
        };
        let piece = Self {
            special: weighted(rng, &traits),
            pods,
            further: weighted(rng, &[(0, 2), (1, 1)]),
            cpus: rng.u32(1..=2),
            // The smallest cohort has two in each flavor.
            has_gpu: pods <= 2 && rng.u32(..100) < 30,
            claims: rng.bool(),
            priority: weighted(rng, &[(0, 7), (1, 2), (2, 1)]),
            run_seconds: Some(if sort != Plain && rng.u32(..100) < 15 {
                4.0
            } else {
                f64::from(rng.u32(2..=15)) / 10.0
            }),
            grace_seconds: weighted(rng, &[(0, 3), (1, 6), (3, 1)]),
            is_synced: sort == Job && rng.bool(),
            restarts_on_loss: sort != Pod && rng.u32(..100) < 40,
            deletion: (rng.u32(..100) < 12).then(|| (Duration::from_millis(rng.u64(..3000)), weighted(rng, &ways))),
            ..Self::new(&format!("{sort:?}-{number}").to_lowercase(), sort, team.name)
        };
        match piece.special {
            Some(Trait::Elastic) => {
                let pods = if piece.has_gpu { 2 } else { piece.pods + 1 };
                Self { pods, further: 2, run_seconds: Some(2.0), is_synced: false, ..piece }
            }
            Some(Trait::Endless) => {
                let piece = if is_racked { piece.for_racks(rng) } else { piece };
                // No time limit ends an orphan.
                let deletion = piece.deletion.clone().filter(|(_, how)| *how != PropagationPolicy::Orphan);
                Self { run_seconds: None, restarts_on_loss: false, deletion, ..piece }
            }
            _ if is_racked => piece.for_racks(rng),
            _ => piece,
        }
    }

    /// Large and lasting enough to contend for racks, and small enough to fit an empty one. What may be moved is small.
    fn for_racks(self, rng: &mut Rng) -> Self {
        use Wish::*;
        let is_movable = self.namespace == MOVABLE;
        let wishes = [(Rack, 8), (Host, 2), (RatherRack, 3), (Anywhere, 1), (Pairs, 2), (PairsInRack, 2)];
        let wish = Some(weighted(rng, &wishes)).filter(|_| rng.u32(..100) < 80);
        let further = if is_movable { 0 } else { rng.u32(0..=2) };
        let (wish, pods) = match (wish, self.special) {
            _ if self.sort == Sort::Pod => (wish.filter(|it| !matches!(it, Pairs | PairsInRack)), 1),
            (Some(_), Some(Trait::Launcher)) => (Some(Rack), self.pods),
            (Some(Pairs | PairsInRack), Some(Trait::Partial)) => (Some(Rack), self.pods + further),
            (Some(Pairs | PairsInRack), _) => (wish, 2 + further.min(1) * 2),
            (Some(Host), _) => (wish, (self.pods + further).min(HOST_CPUS / self.cpus)),
            _ => (wish, (self.pods + further).min(4)),
        };
        let tenths = if is_movable && self.sort != Sort::Plain { rng.u32(40..=80) } else { rng.u32(5..=30) };
        Self { wish, pods, has_gpu: self.has_gpu && pods <= 2, run_seconds: Some(f64::from(tenths) / 10.0), ..self }
    }

    /// That of its [manifest](Self::manifest).
    pub fn kind(&self) -> Kind {
        match self.sort {
            Sort::Plain => kinds::WORKLOAD,
            Sort::Job | Sort::Bystander => kinds::JOB,
            Sort::Gang | Sort::Gathered => kinds::POD_GROUP,
            Sort::Pod | Sort::Named => kinds::POD,
            Sort::Stateful => kinds::STATEFUL_SET,
        }
    }

    /// For a named group, what all its members have in common.
    pub fn manifest(&self) -> Value {
        let template = self.template(self.cpus, self.has_gpu);
        let (class, priority) = PRIORITIES[self.priority];
        let backoff = json!({"initialSeconds": 1, "maxSeconds": 30});
        let mut manifest = match self.sort {
            Sort::Plain => {
                let mut set = json!({"name": "main", "count": self.pods, "template": template});
                self.wishes().for_each(|(field, _, value)| set["topologyRequest"][field] = value);
                json!({"spec": {"queueName": "main", "priority": priority, "podSets": [set]}})
            }
            Sort::Job | Sort::Bystander => self.job(template),
            Sort::Gang => {
                let mut subsets = vec![json!({"name": "worker", "replicas": self.pods, "template": template})];
                if self.special == Some(Trait::Launcher) {
                    subsets.push(json!({"name": "launcher", "replicas": 1, "template": self.template(1, false)}));
                }
                let mut group = json!({"spec": {"backoff": backoff, "subsets": subsets}});
                if self.name.ends_with(['0', '2', '4', '6', '8']) {
                    group["spec"]["rendezvous"] = json!({});
                }
                group
            }
            Sort::Gathered => json!({"spec": {"backoff": backoff, "minMember": self.pods}}),
            Sort::Pod | Sort::Named => template,
            Sort::Stateful => self.stateful_set(template),
        };
        let metadata = &mut manifest["metadata"];
        metadata["name"] = self.name.as_str().into();
        if !matches!(self.sort, Sort::Plain | Sort::Bystander) {
            metadata["labels"] = json!({"kueue.x-k8s.io/queue-name": "main", "kueue.x-k8s.io/priority-class": class});
        }
        if self.special == Some(Trait::Endless) {
            metadata["labels"]["kueue.x-k8s.io/max-exec-time-seconds"] = "3".into();
        }
        if self.sort == Sort::Pod {
            // For so long one waits for a host that was lost after it was sent there.
            metadata["annotations"]["muster.dev/schedule-timeout-seconds"] = "20".into();
        }
        if self.sort == Sort::Named {
            metadata["labels"]["kueue.x-k8s.io/pod-group-name"] = self.name.as_str().into();
            metadata["annotations"]["kueue.x-k8s.io/pod-group-total-count"] = self.pods.to_string().into();
        }
        manifest
    }

    /// A pod that its tenant creates. `controller` is an owner reference, without which a PodGroup could not be requeued.
    pub fn member(&self, number: usize, controller: &Value) -> Value {
        let mut pod = self.manifest();
        if self.sort == Sort::Gathered {
            pod = self.template(self.cpus, self.has_gpu);
            pod["metadata"]["labels"]["muster.dev/pod-group"] = self.name.as_str().into();
            pod["metadata"]["ownerReferences"] = json!([controller]);
        }
        pod["metadata"]["name"] = self.member_name(number).into();
        pod["metadata"]["labels"][WORK] = self.name.as_str().into();
        pod
    }

    pub fn member_name(&self, number: usize) -> String {
        format!("{}-{number}", self.name)
    }

    /// The webhook suspends one that does not say so itself.
    fn job(&self, template: Value) -> Value {
        let mode = if self.special == Some(Trait::Unindexed) { "NonIndexed" } else { "Indexed" };
        let mut job = json!({"spec": {
            "parallelism": self.pods,
            "completions": self.pods + self.further,
            "completionMode": mode,
            "backoffLimit": 20,
            "template": template,
        }});
        if self.is_synced {
            job["spec"]["suspend"] = true.into();
            job["spec"]["template"]["spec"]["tolerations"] = json!([{"key": "own", "operator": "Exists"}]);
        }
        match self.special {
            Some(Trait::Whole) => job["metadata"]["annotations"]["muster.dev/gang"] = "true".into(),
            Some(Trait::Partial) if self.pods > 1 => {
                job["metadata"]["annotations"]["kueue.x-k8s.io/job-min-parallelism"] = "1".into();
            }
            Some(Trait::Elastic) => {
                job["metadata"]["annotations"]["kueue.x-k8s.io/elastic-job"] = "true".into();
                job["spec"]["parallelism"] = 1.into();
            }
            _ => {}
        }
        job
    }

    fn stateful_set(&self, mut template: Value) -> Value {
        template["metadata"] = json!({"labels": {WORK: self.name}});
        template["spec"]["restartPolicy"] = "Always".into();
        json!({"metadata": {"annotations": {"muster.dev/gang": "true"}}, "spec": {
            "replicas": self.pods,
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": {WORK: self.name}},
            "template": template,
        }})
    }

    fn wishes(&self) -> impl Iterator<Item = (&'static str, &'static str, Value)> {
        self.wish.into_iter().flat_map(|wish| wish.parts(self.special == Some(Trait::Launcher)))
    }

    fn template(&self, cpus: u32, has_gpu: bool) -> Value {
        let mut resources = json!({"requests": {"cpu": cpus.to_string()}});
        if self.sort != Sort::Plain {
            resources["requests"][TRACER] = format!("{cpus}Mi").into();
        }
        if has_gpu && !self.claims {
            (resources["requests"][GPU], resources["limits"][GPU]) = ("1".into(), "1".into());
        }
        let mut template = json!({"spec": {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": self.grace_seconds,
            "containers": [{"name": "main", "image": "simulated", "resources": resources}],
        }});
        if has_gpu && self.claims {
            template["spec"]["resourceClaims"] = json!([{"name": CARDS, "resourceClaimTemplateName": CARDS}]);
        }
        if let Some(seconds) = self.run_seconds {
            template["metadata"]["annotations"][kubelet::RUN_SECONDS] = seconds.to_string().into();
        }
        for (_, name, value) in self.wishes().filter(|_| self.sort != Sort::Plain) {
            let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
            template["metadata"]["annotations"][format!("kueue.x-k8s.io/podset-{name}")] = text.into();
        }
        if self.sort == Sort::Bystander {
            template["spec"]["nodeSelector"][POOL] = STILL.into();
        }
        template
    }
}
