//! Shows that the observer can fail: each test tells it a sound history, and then one change that breaks a promise.

use muster_e2e::{Change, kinds::*};
use serde_json::{Value, json};

use super::Observer;

/// Queue `a` has 4 CPUs and may borrow 2, `b` has 4, and `c` stands apart. Each has a namespace of its name.
struct Script {
    observer: Observer,
    revision: u64,
    failure: Option<String>,
}

fn condition(kind: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "message": message})
}

fn template(cpus: u32) -> Value {
    json!({"spec": {"containers": [{"resources": {"requests": {"cpu": cpus}}}]}})
}

/// A waiting Workload of so many pods of one CPU.
fn workload(queue: &str, name: &str, pods: u32, priority: u32) -> Value {
    json!({
        "metadata": {"namespace": queue, "name": name},
        "spec": {"queueName": "main", "priority": priority, "podSets": [{"count": pods, "template": template(1)}]},
    })
}

fn owned(kind: Kind, mut workload: Value) -> Value {
    workload["metadata"]["ownerReferences"] = json!([{"kind": kind.name, "name": workload["metadata"]["name"]}]);
    workload["metadata"]["finalizers"] = json!(["kueue.x-k8s.io/resource-in-use"]);
    workload
}

fn admitted(workload: &Value) -> Value {
    let (queue, count) = (&workload["metadata"]["namespace"], &workload["spec"]["podSets"][0]["count"]);
    let mut admitted = workload.clone();
    admitted["status"] = json!({"admission": {"clusterQueue": queue, "podSetAssignments": [{"count": count}]}});
    admitted
}

fn showing(workload: &Value, condition: Value) -> Value {
    let mut workload = workload.clone();
    workload["status"]["conditions"] = json!([condition]);
    workload
}

fn claiming(workload: &Value) -> Value {
    showing(workload, condition("muster.dev/QuotaClaimed", "True", "Preempting", ""))
}

fn preempted(workload: &Value, by: &str) -> Value {
    showing(&admitted(workload), condition("Evicted", "True", "Preempted", &format!("For (UID: Workload-{by})")))
}

fn pod(owner: &str, index: u32, phase: &str) -> Value {
    let labels = json!({"muster.dev/pod-group": owner, "muster.dev/index": index.to_string()});
    let metadata = json!({"namespace": "a", "name": format!("{owner}-{index}"), "labels": labels});
    json!({"metadata": metadata, "spec": template(1)["spec"], "status": {"phase": phase}})
}

fn group(name: &str, pods: u32, phase: &str) -> Value {
    let spec = json!({"subsets": [{"replicas": pods}]});
    json!({"metadata": {"namespace": "a", "name": name}, "spec": spec, "status": {"phase": phase}})
}

impl Script {
    fn new() -> Self {
        let mut script = Self { observer: Observer::default(), revision: 0, failure: None };
        for (name, cohort, borrowing) in [("a", "all", Some(2)), ("b", "all", None), ("c", "", None)] {
            let flavors = json!([{"resources": [{"nominalQuota": 4, "borrowingLimit": borrowing}]}]);
            let spec = json!({"cohortName": cohort, "resourceGroups": [{"flavors": flavors}]});
            let door = json!({"metadata": {"namespace": name, "name": "main"}, "spec": {"clusterQueue": name}});
            script =
                script.put(CLUSTER_QUEUE, &json!({"metadata": {"name": name}, "spec": spec})).put(LOCAL_QUEUE, &door);
        }
        script.leader("first")
    }

    /// With a gang `g` of two pods that runs in `a`. Also returns its Workload as it was while it waited.
    fn with_gang() -> (Self, Value) {
        let gang = owned(POD_GROUP, workload("a", "g", 2, 0));
        let script = Self::new().put(POD_GROUP, &group("g", 2, "Running")).admit(&gang);
        (script.put(POD, &pod("g", 0, "Running")).put(POD, &pod("g", 1, "Running")), gang)
    }

    #[track_caller]
    fn tell(mut self, kind: Kind, object: &Value, removed: bool) -> Self {
        assert_eq!(self.failure, None, "a false alarm");
        let mut object = object.clone();
        self.revision += 1;
        object["metadata"]["uid"] = format!("{}-{}", kind.name, object["metadata"]["name"].as_str().unwrap()).into();
        object["metadata"]["resourceVersion"] = self.revision.to_string().into();
        let mut change = Change::new(kind, object);
        change.removed = removed;
        self.failure = self.observer.see(&change).err().map(|error| error.to_string());
        self
    }

    #[track_caller]
    fn put(self, kind: Kind, object: &Value) -> Self {
        self.tell(kind, object, false)
    }

    #[track_caller]
    fn admit(self, workload: &Value) -> Self {
        self.put(WORKLOAD, &admitted(workload))
    }

    fn leader(self, name: &str) -> Self {
        self.put(LEASE, &json!({"metadata": {"name": "muster"}, "spec": {"holderIdentity": name}}))
    }

    #[track_caller]
    fn breaks(self, promise: u8, words: &str) {
        let failure = self.failure.expect("the observer saw nothing wrong");
        assert!(failure.starts_with(&format!("promise {promise} ")) && failure.contains(words), "{failure}");
        assert!(failure.contains("The story of"), "{failure}");
    }
}

#[test]
fn quota_is_overdrawn() {
    let full = || Script::new().admit(&workload("a", "x", 6, 0));
    full().admit(&workload("a", "y", 1, 0)).breaks(1, "ClusterQueue a to 7000m");
    full().admit(&workload("b", "y", 2, 0)).admit(&workload("b", "z", 1, 0)).breaks(1, "cohort of b to 9000m");
    Script::with_gang().0.put(POD, &pod("g", 2, "Pending")).breaks(1, "request 3000m");
}

#[test]
fn a_pod_beyond_a_jobs_own_size_is_not_musters_doing() {
    let running = |parallelism: u32| {
        let job = json!({"metadata": {"namespace": "a", "name": "j"}, "spec": {"parallelism": parallelism}});
        let script = Script::new().put(JOB, &job).admit(&owned(JOB, workload("a", "j", 1, 0)));
        script.put(POD, &pod("j", 0, "Running")).put(POD, &pod("j", 1, "Pending"))
    };
    assert_eq!(running(1).failure, None);
    running(2).breaks(1, "request 2000m");
}

#[test]
fn the_pods_of_finished_work_count_until_they_end() {
    let (script, gang) = Script::with_gang();
    let finished = showing(&admitted(&gang), condition("Finished", "True", "Failed", ""));
    let script = script.put(WORKLOAD, &finished).put(POD, &pod("g", 0, "Failed")).admit(&workload("a", "x", 5, 0));
    script.admit(&workload("a", "y", 1, 0)).breaks(1, "to 7000m");
}

#[test]
fn a_gang_is_not_whole() {
    let waiting = || Script::new().put(POD_GROUP, &group("g", 2, "Pending"));
    waiting().put(POD, &pod("g", 0, "Pending")).breaks(2, "0m is reserved");
    waiting().admit(&workload("a", "g", 1, 0)).breaks(2, "1 of its 2 pods");
    let half = Script::with_gang().0.put(POD, &pod("g", 0, "Succeeded"));
    half.put(POD_GROUP, &group("g", 2, "Succeeded")).breaks(2, "1 of 2 pods");

    let quota = json!({"metadata": {"namespace": "a", "name": "quota"}, "spec": {"hard": {"requests.cpu": 3}}});
    let script = Script::with_gang().0.put(RESOURCE_QUOTA, &quota).put(POD_GROUP, &group("h", 2, "Pending"));
    script.admit(&owned(POD_GROUP, workload("a", "h", 2, 0))).breaks(2, "ResourceQuota to 4000m");
}

#[test]
fn an_eviction_is_wasted() {
    let [small, large, peer, far] = [("a", "s", 1, 0), ("a", "l", 2, 0), ("a", "e", 1, 9), ("c", "f", 1, 0)]
        .map(|(q, name, n, p)| workload(q, name, n, p));
    let preemptor = workload("a", "p", 2, 9);
    let running = || Script::new().admit(&small).admit(&large).admit(&peer).admit(&far);
    let claimed = || running().put(WORKLOAD, &claiming(&preemptor));
    let evict = |script: Script, victim| script.put(WORKLOAD, &preempted(victim, "p"));

    evict(running(), &small).breaks(3, "for nobody");
    evict(claimed(), &peer).breaks(3, "neither a higher priority");
    evict(claimed(), &far).breaks(3, "nor a share");
    evict(evict(claimed(), &small), &large).breaks(3, "1000m could be spared");
    evict(evict(claimed(), &large).leader("second"), &small).breaks(3, "could be spared");
    evict(claimed(), &small).put(WORKLOAD, &preemptor).breaks(3, "lost its claim");
    evict(claimed(), &large).leader("second").put(WORKLOAD, &preemptor).breaks(3, "lost its claim");

    // The leader that decided may not know of the deletion yet, but the next one must.
    let deleted = || claimed().tell(WORKLOAD, &preemptor, true);
    assert_eq!(evict(deleted(), &small).failure, None);
    evict(deleted().leader("second"), &small).breaks(3, "deleted before this leader");
}

#[test]
fn state_is_forgotten() {
    let (script, gang) = Script::with_gang();
    script.put(WORKLOAD, &gang).breaks(4, "while its pods request 2000m");
    Script::with_gang().0.tell(WORKLOAD, &admitted(&gang), true).breaks(4, "its finalizer");
    Script::with_gang().0.tell(POD, &pod("g", 0, "Running"), true).breaks(4, "for no reason");
    let timed_out = showing(&admitted(&gang), condition("Evicted", "True", "PodsReadyTimeout", ""));
    Script::with_gang().0.put(WORKLOAD, &timed_out).breaks(4, "for no reason");

    let plain = workload("a", "x", 1, 0);
    Script::new().admit(&plain).put(WORKLOAD, &plain).breaks(4, "for no reason");
    let job = |suspend| json!({"metadata": {"namespace": "a", "name": "x"}, "spec": {"suspend": suspend}});
    let script = Script::new().put(JOB, &job(true)).admit(&owned(JOB, plain));
    script.put(JOB, &job(false)).put(JOB, &job(true)).breaks(4, "for no reason");
}

#[test]
fn a_reason_has_no_numbers() {
    let waits = |why| showing(&workload("a", "x", 1, 0), condition("QuotaReserved", "False", "WaitingForQuota", why));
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
fn leftovers_silence_and_wrong_totals_are_not_rest() {
    let unrest = |script: &Script, residents: &[&str]| script.observer.unrest(residents).unwrap_or_default();
    let plain = workload("a", "x", 1, 0);
    let script = Script::new().put(WORKLOAD, &plain);
    assert!(unrest(&script, &[]).starts_with(r#"objects are left of ["x"]"#));
    assert!(unrest(&script, &["x"]).starts_with("x neither runs nor says"));
    let script = script.put(WORKLOAD, &showing(&plain, condition("QuotaReserved", "False", "Misconfigured", "Why")));
    assert!(unrest(&script, &["x"]).starts_with("ClusterQueue a states [0, 0, 0, 0, 0]"));
    assert_eq!(unrest(&script.tell(WORKLOAD, &plain, true), &[]), "");
}
