//! Shows that the observer can fail: each test tells it a sound history, and then one change that breaks a promise.

mod admissions;
mod claims;
mod placement;
mod stops;

use std::time::Duration;

use muster_e2e::{Change, View, kinds::*};
use serde_json::{Value, json};

use super::Observer;

/// In the flavor `f`, queue `a` has 4 CPUs and may borrow 2, `b` has 4, and `c` stands apart. Each has a namespace of
/// its name. The flavor has two nodes of 4 CPUs.
struct Script {
    observer: Observer,
    revision: u64,
    now: Duration,
    failure: Option<String>,
}

/// A copy with one value set, at a JSON pointer through objects and existing list items.
fn with(object: &Value, pointer: &str, value: impl Into<Value>) -> Value {
    let mut object = object.clone();
    let place = pointer.split('/').skip(1).fold(&mut object, |place, step| match step.parse::<usize>() {
        Ok(index) => &mut place[index],
        Err(_) => &mut place[step.replace("~1", "/")],
    });
    *place = value.into();
    object
}

fn showing(object: &Value, pattern: &str, message: &str) -> Value {
    let (kind, state) = pattern.split_once('=').unwrap();
    let (status, reason) = state.split_once('/').unwrap_or((state, ""));
    let others = object.items("/status/conditions").iter().filter(|other| other["type"] != kind).cloned();
    let condition = json!({"type": kind, "status": status, "reason": reason, "message": message});
    with(object, "/status/conditions", others.chain([condition]).collect::<Value>())
}

/// A ClusterQueue or a Cohort, with these fields for its CPUs.
fn member(name: &str, parent: &str, cpu: Value) -> Value {
    let flavors = json!([{"name": "f", "resources": [with(&cpu, "/name", "cpu")]}]);
    let spec = json!({"cohortName": parent, "resourceGroups": [{"flavors": flavors}]});
    json!({"metadata": {"name": name, "generation": 1}, "spec": spec})
}

fn queue(name: &str, cohort: &str, cpus: u32) -> Value {
    member(name, cohort, json!({"nominalQuota": cpus}))
}

fn local_queue(namespace: &str) -> Value {
    json!({"metadata": {"namespace": namespace, "name": "main", "generation": 1}, "spec": {"clusterQueue": namespace}})
}

fn acknowledged(queue: &Value) -> Value {
    with(queue, "/status/conditions", json!([{"type": "Active", "observedGeneration": 1}]))
}

fn node(name: &str) -> Value {
    let node = json!({"metadata": {"name": name, "labels": {"pool": "f"}}, "status": {"allocatable": {"cpu": 4}}});
    showing(&node, "Ready=True", "")
}

fn template() -> Value {
    json!({"spec": {"nodeSelector": {"pool": "f"}, "containers": [{"resources": {"requests": {"cpu": 1}}}]}})
}

/// A waiting Workload of so many pods of one CPU.
fn workload(queue: &str, name: &str, pods: u32, priority: u32) -> Value {
    let set = json!({"name": "main", "count": pods, "template": template()});
    json!({
        "metadata": {"namespace": queue, "name": name},
        "spec": {"queueName": "main", "priority": priority, "podSets": [set]},
    })
}

fn owned(kind: Kind, mut workload: Value) -> Value {
    workload["metadata"]["ownerReferences"] = json!([{"kind": kind.name, "name": workload["metadata"]["name"]}]);
    workload["metadata"]["finalizers"] = json!(["kueue.x-k8s.io/resource-in-use"]);
    workload
}

fn reserved(workload: &Value) -> Value {
    let set = json!({"name": "main", "count": workload.at("/spec/podSets/0/count"), "flavors": {"cpu": "f"}});
    let admission = json!({"clusterQueue": workload.at("/metadata/namespace"), "podSetAssignments": [set]});
    with(workload, "/status/admission", admission)
}

fn admitted(workload: &Value) -> Value {
    showing(&reserved(workload), "Admitted=True", "")
}

fn evicted(workload: &Value, reason: &str) -> Value {
    showing(&admitted(workload), &format!("Evicted=True/{reason}"), "")
}

fn pod(owner: &str, index: u32, phase: &str) -> Value {
    let labels = json!({"muster.dev/pod-group": owner, "muster.dev/index": index.to_string()});
    let annotations = json!({"batch.kubernetes.io/job-completion-index": index.to_string()});
    let name = format!("{owner}-{index}");
    let metadata = json!({"namespace": "a", "name": name, "labels": labels, "annotations": annotations});
    json!({"metadata": metadata, "spec": template()["spec"], "status": {"phase": phase}})
}

fn gated(pod: &Value) -> Value {
    with(pod, "/spec/schedulingGates", json!([{"name": "gate"}]))
}

fn terminating(object: &Value) -> Value {
    with(object, "/metadata/deletionTimestamp", "soon")
}

fn group(name: &str, pods: u32, phase: &str) -> Value {
    let spec = json!({"subsets": [{"replicas": pods, "template": template()}]});
    json!({"metadata": {"namespace": "a", "name": name}, "spec": spec, "status": {"phase": phase}})
}

fn job(parallelism: u32, completions: u32) -> Value {
    let spec = json!({"parallelism": parallelism, "completions": completions, "completionMode": "Indexed"});
    json!({"metadata": {"namespace": "a", "name": "j"}, "spec": spec})
}

impl Script {
    fn new() -> Self {
        let script = Self { observer: Observer::default(), revision: 0, now: Duration::ZERO, failure: None };
        let limited = member("a", "all", json!({"nominalQuota": 4, "borrowingLimit": 2}));
        let script = [limited, queue("b", "all", 4), queue("c", "", 4)].iter().fold(script, |script, queue| {
            script.put(CLUSTER_QUEUE, queue).put(LOCAL_QUEUE, &local_queue(queue.name()))
        });
        script.put(NODE, &node("one")).put(NODE, &node("two")).leader("first")
    }

    /// With a gang `g` of two pods that runs in `a`. Also returns its Workload as it was while it waited.
    fn with_gang() -> (Self, Value) {
        let gang = owned(POD_GROUP, workload("a", "g", 2, 0));
        let script = Self::new().put(POD_GROUP, &group("g", 2, "Running")).admit(&gang);
        (script.put(POD, &pod("g", 0, "Running")).put(POD, &pod("g", 1, "Running")), gang)
    }

    /// The same for a Job `j` of two completions, of which the first runs.
    fn with_job() -> (Self, Value) {
        let workload = owned(JOB, workload("a", "j", 1, 0));
        (Self::new().put(JOB, &job(1, 2)).admit(&workload).put(POD, &pod("j", 0, "Running")), workload)
    }

    #[track_caller]
    fn tell(mut self, kind: Kind, object: &Value, removed: bool) -> Self {
        assert_eq!(self.failure, None, "a false alarm");
        self.revision += 1;
        let object = with(object, "/metadata/uid", format!("{}-{}", kind.name, object.name()));
        let mut change = Change::new(kind, with(&object, "/metadata/resourceVersion", self.revision.to_string()));
        change.removed = removed;
        self.failure = self.observer.see(&change, self.now).err().map(|error| error.to_string());
        self
    }

    #[track_caller]
    fn put(self, kind: Kind, object: &Value) -> Self {
        self.tell(kind, object, false)
    }

    #[track_caller]
    fn remove(self, kind: Kind, object: &Value) -> Self {
        self.tell(kind, object, true)
    }

    #[track_caller]
    fn admit(self, workload: &Value) -> Self {
        self.put(WORKLOAD, &admitted(workload))
    }

    /// Evicts a pod as a node's drain does.
    #[track_caller]
    fn drain(self, pod: &Value) -> Self {
        let pod = showing(pod, "DisruptionTarget=True/EvictionByEvictionAPI", "");
        self.put(POD, &pod).put(POD, &terminating(&pod))
    }

    fn leader(self, name: &str) -> Self {
        self.put(LEASE, &json!({"metadata": {"name": "muster"}, "spec": {"holderIdentity": name}}))
    }

    #[track_caller]
    fn holds(self) {
        assert_eq!(self.failure, None, "a false alarm");
    }

    #[track_caller]
    fn breaks(self, promise: u8, words: &str) {
        let failure = self.failure.expect("the observer saw nothing wrong");
        assert!(failure.starts_with(&format!("promise {promise} ")) && failure.contains(words), "{failure}");
        assert!(failure.contains("The story of"), "{failure}");
    }
}

#[test]
fn a_reason_has_no_numbers() {
    let waits = |why| showing(&workload("a", "x", 1, 0), "QuotaReserved=False/WaitingForQuota", why);
    Script::new().put(WORKLOAD, &waits("It needs 1 cpu")).put(WORKLOAD, &waits("No room")).breaks(5, "No room");
}

#[test]
fn a_bystander_is_touched() {
    let job =
        |labels, suspend| json!({"metadata": {"name": "bystander-1", "labels": labels}, "spec": {"suspend": suspend}});
    let running = || Script::new().put(JOB, &job(json!({}), false));
    running().put(JOB, &job(json!({}), true)).breaks(6, "is held");
    running().put(JOB, &job(json!({"muster.dev/attempt": "1"}), false)).breaks(6, "or marked");
}

#[test]
fn leftovers_silence_old_priorities_and_wrong_totals_are_not_rest() {
    let unrest = |script: &Script, residents: &[&str]| script.observer.unrest(residents).unwrap_or_default();
    let plain = with(&workload("a", "x", 1, 0), "/spec/priorityClassRef/name", "high");
    let script = Script::new().put(WORKLOAD, &plain);
    assert!(unrest(&script, &[]).starts_with(r#"objects are left of ["x"]"#));
    assert!(unrest(&script, &["x"]).starts_with("x neither runs nor says"));
    let script = script.put(WORKLOAD, &showing(&plain, "QuotaReserved=False/Misconfigured", "Why"));
    assert!(unrest(&script, &["x"]).starts_with("ClusterQueue a states ([0, 0, 0]"));
    let script = script.put(WORKLOAD_PRIORITY_CLASS, &json!({"metadata": {"name": "high"}, "value": 7}));
    assert!(unrest(&script, &["x"]).starts_with("x lacks the priority 7"));
    let script = script.remove(WORKLOAD, &plain);
    assert_eq!(unrest(&script, &[]), "");
    let script = script.put(CLUSTER_QUEUE, &showing(&queue("c", "", 4), "Active=False/FlavorNotFound", "Why"));
    assert_eq!(unrest(&script, &[]), "ClusterQueue c is not active: Why");
}
