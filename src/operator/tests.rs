//! The operator without a server, for the orders of events that a real one cannot be made to produce.

mod hours;
mod jobs;
mod order;
mod sharing;

use std::time::Duration;

use serde_json::{Value, json};

use super::turn::Operator;
use super::turn::{Input, Output};
use super::watched::Tracked;
use super::watches::awaited;
use crate::api::Body;
use crate::api::builtin::Namespace;
use crate::api::kueue::{ClusterQueue, LocalQueue, ResourceFlavor, Workload};
use crate::api::meta::Key;
use crate::api::queue_policy::QueuePolicy;
use crate::cluster::client::Failure;
use crate::cluster::decoded::Decoded;
use crate::cluster::watch::Absence;
use crate::cluster::watch::Change;
use crate::cluster::work_queue::Urgency;
use crate::engine::units::Time;
use crate::reconcile::step::{Action, Step};
use crate::settings::Settings;
use crate::state::task::Task;

struct Bench {
    operator: Operator,
    now: Time,
    /// For the next turn.
    inputs: Vec<Input>,
    version: u32,
}

fn preempting(cpu: u32) -> Value {
    let quota = json!([{"name": "default", "resources": [{"name": "cpu", "nominalQuota": cpu}]}]);
    json!({"spec": {
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": ["cpu"], "flavors": quota}],
    }})
}

impl Bench {
    /// A queue of 4 CPU in which higher priority preempts lower.
    fn new() -> Self {
        let minute = Duration::from_secs(60);
        let settings = Settings {
            drain_margin: minute,
            max_drain: minute,
            pods_ready_timeout: minute,
            requeue_backoff: minute,
            max_schedule_timeout: minute,
            ..Settings::default()
        };
        let now = Time(1_000_000);
        let mut operator = Operator::new(settings, now);
        operator.model.unread.clear();
        let mut bench = Self { operator, now, inputs: Vec::new(), version: 0 };
        bench.see::<Namespace>("", "team", json!({}));
        bench.see::<ResourceFlavor>("", "default", json!({}));
        bench.open("main", 4);
        bench
    }

    /// A ClusterQueue, and a LocalQueue of the same name.
    fn open(&mut self, name: &str, cpu: u32) {
        self.see::<ClusterQueue>("", name, preempting(cpu));
        self.see::<LocalQueue>("team", name, json!({"spec": {"clusterQueue": name}}));
    }

    fn decode<T: Tracked>(&mut self, namespace: &str, name: &str, mut object: Value) -> Decoded<T> {
        self.version += 1;
        let metadata = json!({"namespace": namespace, "name": name, "uid": name, "generation": 1, "resourceVersion": self.version.to_string()});
        json_patch::merge(&mut object["metadata"], &metadata);
        serde_json::from_str(&object.to_string()).unwrap()
    }

    fn see<T: Tracked>(&mut self, namespace: &str, name: &str, object: Value) {
        let decoded = self.decode::<T>(namespace, name, object);
        self.inputs.push(T::watched(Ok(Change::Apply(decoded))).into());
    }

    fn workload(&mut self, name: &str, priority: i32, status: Value) {
        self.workload_in("main", name, priority, status);
    }

    fn workload_in(&mut self, queue: &str, name: &str, priority: i32, status: Value) {
        self.sized(queue, (name, priority, 4), status);
    }

    fn sized(&mut self, queue: &str, (name, priority, cpu): (&str, i32, u32), status: Value) {
        let template = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}});
        let spec = json!({"queueName": queue, "priority": priority, "podSets": [{"name": "main", "count": 1, "template": template}]});
        self.see::<Workload>("team", name, json!({"spec": spec, "status": status}));
    }

    fn steps(&mut self) -> Vec<(Task, Box<Step>)> {
        let outputs = self.operator.turn(self.now, self.inputs.drain(..)).into_iter();
        Vec::from_iter(
            outputs.filter_map(|it| if let Output::Perform(task, step) = it { Some((task, step)) } else { None }),
        )
    }

    /// The urgent writes to Workloads, each of which gets this outcome.
    fn writes(&mut self, outcome: Result<(), Failure>) -> Vec<(String, Value)> {
        let mut writes = Vec::new();
        for (task, step) in self.steps() {
            if let (Task::Workload(key), Urgency::Urgent, Action::Patch(patch) | Action::MemoThenStatus(_, patch)) =
                (&task, step.urgency, &step.action)
            {
                writes.push((key.name.to_string(), patch.body["status"].clone()));
            }
            self.inputs.push(Input::Performed(task, step, outcome.clone().map(|()| None)));
        }
        writes
    }

    #[track_caller]
    fn only_write(&mut self, name: &str) -> Value {
        let writes = self.writes(Ok(()));
        assert_eq!(writes.iter().map(|(name, _)| name).collect::<Vec<_>>(), [name]);
        writes[0].1.clone()
    }

    fn admit(&mut self, name: &str) {
        self.workload(name, 0, json!({}));
        let status = self.only_write(name);
        self.workload(name, 0, status);
    }
}

#[test]
fn an_admission_whose_answer_is_lost_keeps_its_room_and_is_sent_again() {
    let mut bench = Bench::new();
    bench.workload("first", 0, json!({}));
    let sent = bench.writes(Err(Failure::Unknown("timed out".into())));
    bench.workload("second", 0, json!({}));
    assert_eq!(bench.writes(Ok(())), []);
    bench.now = bench.now + Duration::from_millis(100);
    assert_eq!(bench.writes(Ok(())), sent);
    assert_eq!(sent[0].1["admission"]["clusterQueue"], "main");
}

#[test]
fn an_admission_that_is_refused_gives_its_room_to_the_next() {
    let mut bench = Bench::new();
    bench.workload("first", 0, json!({}));
    bench.workload("second", 0, json!({}));
    assert_eq!(bench.writes(Err(Failure::refused("a policy says no"))).len(), 1);
    bench.now = bench.now + Duration::from_millis(100);
    assert!(bench.only_write("second")["admission"].is_object());
}

#[test]
fn nothing_is_decided_before_the_server_has_answered_for_queue_policies() {
    let mut bench = Bench::new();
    assert!(awaited(Default::default()).contains(QueuePolicy::KIND));
    bench.operator.model.unread.insert(QueuePolicy::KIND);
    bench.workload("first", 0, json!({}));
    assert!(bench.steps().is_empty());
    bench.inputs.push(QueuePolicy::watched(Err(Absence::NotInstalled)).into());
    assert!(bench.only_write("first")["admission"].is_object());
}

#[test]
fn a_victim_is_evicted_only_once_the_claim_is_stored() {
    let mut bench = Bench::new();
    bench.admit("low");
    bench.workload("high", 1, json!({}));
    let claim = bench.only_write("high");
    assert!(claim.to_string().contains("ClusterQueue main; main: 1 pods, cpu=default"), "{claim}");
    bench.workload("high", 1, claim);
    let evicted = bench.only_write("low").to_string();
    assert!(evicted.contains("Preempted for a Workload of ClusterQueue main (UID: high)") && !evicted.contains("team"));
}

#[test]
fn an_eviction_is_called_off_if_a_new_list_lacks_its_preemptor() {
    let mut bench = Bench::new();
    bench.admit("low");
    bench.workload("high", 1, json!({}));
    let claim = bench.only_write("high");
    bench.workload("high", 1, claim);
    // The list has an unreadable version of the victim, which must stay charged as it was.
    let unreadable = bench.decode::<Workload>("team", "low", json!({"spec": {"podSets": "nonsense"}}));
    bench.inputs.push(Workload::watched(Ok(Change::List(vec![unreadable]))).into());
    bench.workload("next", 0, json!({}));
    assert_eq!(bench.writes(Ok(())), []);
    assert!(bench.operator.model.state.cache.workloads.get(&Key::new("team", "high")).is_none());
}

#[test]
fn an_admission_that_is_displaced_in_the_same_turn_is_never_written() {
    let mut bench = Bench::new();
    let mut queue = preempting(4);
    queue["spec"]["admissionScope"] = json!({"admissionMode": "UsageBasedAdmissionFairSharing"});
    bench.see::<ClusterQueue>("", "turns", queue);
    for (name, weight, priority) in [("first", 1, 0), ("last", 0, 1)] {
        bench.see::<LocalQueue>(
            "team",
            name,
            json!({"spec": {"clusterQueue": "turns", "fairSharing": {"weight": weight}}}),
        );
        bench.workload_in(name, name, priority, json!({}));
    }
    assert!(bench.only_write("last")["admission"].is_object());
}

#[test]
fn a_preemptor_is_admitted_even_if_better_work_arrived_while_its_victim_drained() {
    let mut bench = Bench::new();
    bench.admit("low");
    bench.workload("high", 1, json!({}));
    let claim = bench.only_write("high");
    bench.workload("high", 1, claim);
    bench.only_write("low");
    bench.workload("top", 2, json!({}));
    // Its runner gives up the quota, and lets it rest.
    bench.see::<Workload>("team", "low", json!({"spec": {"active": false, "podSets": []}}));
    let writes = bench.writes(Ok(()));
    assert!(writes.iter().any(|(name, status)| name == "high" && status["admission"].is_object()), "{writes:?}");
}

#[test]
fn a_preemptor_that_counts_on_anothers_victim_evicts_only_once_that_eviction_is_stored() {
    let mut bench = Bench::new();
    // `top` evicts `big`. `mid` may not, but can use the CPU that is left over if it evicts `small`.
    let [big, small, top, mid] = [("big", 5, 3), ("small", 1, 1), ("top", 9, 2), ("mid", 3, 2)];
    let [.., top_claim, mid_claim] = [big, small, top, mid].map(|work| {
        bench.sized("main", work, json!({}));
        let mut writes = bench.writes(Ok(())).into_iter();
        let (_, status) = writes.find(|(name, _)| name == work.0).unwrap();
        if status["admission"].is_object() {
            bench.sized("main", work, status.clone());
        }
        status
    });
    bench.sized("main", mid, mid_claim);
    bench.only_write("top");
    bench.sized("main", top, top_claim);
    let mut evicted = bench.only_write("big");
    let stored = &bench.operator.model.state.cache.workloads.get(&Key::new("team", "big")).unwrap().body.status;
    evicted["admission"] = json!(stored.admission);
    bench.sized("main", big, evicted);
    assert!(bench.only_write("small").to_string().contains("(UID: mid)"));
}

#[test]
fn a_preemptor_that_counted_on_an_eviction_that_is_called_off_chooses_its_victims_afresh() {
    let mut bench = Bench::new();
    bench.open("wide", 7);
    for work in [("pair", 2, 2), ("small", 1, 1), ("big", 0, 4)] {
        bench.sized("wide", work, json!({}));
        let status = bench.only_write(work.0);
        bench.sized("wide", work, status);
    }
    // `top` evicts `big`, which leaves one CPU over. With that and the one of `small`, `mid` fits.
    bench.sized("wide", ("top", 9, 3), json!({}));
    let top_claim = bench.writes(Ok(())).into_iter().find(|(name, _)| name == "top").unwrap().1;
    bench.sized("wide", ("mid", 3, 2), json!({}));
    let mid_claim = bench.writes(Ok(())).into_iter().find(|(name, _)| name == "mid").unwrap().1;
    assert!([&top_claim, &mid_claim].iter().all(|claim| claim.to_string().contains("QuotaClaimed")));
    bench.sized("wide", ("mid", 3, 2), mid_claim);

    // Without `top`, `mid` needs `big` gone, and then `small` can stay.
    bench.see::<Workload>("team", "top", json!({"spec": {"active": false, "podSets": []}}));
    let evicted = bench.writes(Ok(())).into_iter().filter(|(_, status)| status.to_string().contains("Preempted for"));
    assert_eq!(Vec::from_iter(evicted.map(|(name, _)| name)), ["big"]);
}

#[test]
fn the_first_decision_waits_for_the_probe_only_where_a_taint_is_named_after_a_resource() {
    let mut bench = Bench::new();
    bench.admit("first");
    let taints = json!([{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]);
    bench.see::<ResourceFlavor>("", "gpu", json!({"spec": {"nodeTaints": taints}}));
    bench.workload("second", 1, json!({}));
    assert!(bench.steps().is_empty());
    bench.inputs.push(Input::Probed(Some(false)));
    bench.only_write("second");
}
