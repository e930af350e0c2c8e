use super::*;
use crate::{piece::OUT_OF_TIME, stage::QUEUE_POLICY};

#[test]
fn state_is_forgotten() {
    let (script, gang) = Script::with_gang();
    script.put(WORKLOAD, &gang).breaks(4, "while 2 of its pods live");
    Script::with_gang()
        .0
        .put(WORKLOAD, &with(&admitted(&gang), "/metadata/finalizers", json!([])))
        .breaks(4, "finalizer");
}

#[test]
fn a_stranded_pod_is_listed_and_stays_charged() {
    let (_, waiting) = Script::with_job();
    let listing = with(&waiting, "/metadata/annotations/muster.dev~1stranded-pods", "j-0");
    let stuck = || Script::with_job().0.drain(&pod("j", 0, "Running"));
    let paused = |script: Script| script.put(WORKLOAD, &with(&evicted(&waiting, "Deactivated"), "/spec/active", false));
    paused(stuck()).put(WORKLOAD, &waiting).breaks(4, "while 1 of its pods live");
    paused(Script::with_job().0).put(WORKLOAD, &listing).breaks(4, "while 1 of its pods live");
    let again = paused(stuck()).put(WORKLOAD, &listing).admit(&listing).admit(&workload("a", "x", 4, 0));
    again.admit(&workload("a", "y", 1, 0)).breaks(1, "to 7000m");
}

#[test]
fn an_eviction_states_a_cause_that_is_not_there() {
    let (_, gang) = Script::with_gang();
    let evict = |script: Script, reason| script.put(WORKLOAD, &evicted(&gang, reason));
    for reason in [
        "PodsReadyTimeout",
        "ClusterQueueStopped",
        "LocalQueueStopped",
        "AdmissionCheck",
        "Deactivated",
        "RequeueRequested",
    ] {
        evict(Script::with_gang().0, reason).breaks(8, "no such cause");
    }
    let stopped = |kind, queue: Value, how| Script::with_gang().0.put(kind, &with(&queue, "/spec/stopPolicy", how));
    evict(stopped(CLUSTER_QUEUE, queue("a", "all", 4), "HoldAndDrain"), "ClusterQueueStopped").holds();
    evict(stopped(CLUSTER_QUEUE, queue("a", "all", 4), "Hold"), "ClusterQueueStopped").breaks(8, "no such cause");
    evict(stopped(LOCAL_QUEUE, local_queue("a"), "HoldAndDrain"), "LocalQueueStopped").holds();
    let retry = with(&admitted(&gang), "/status/admissionChecks", json!([{"state": "Retry"}]));
    evict(Script::with_gang().0.put(WORKLOAD, &retry), "AdmissionCheck").holds();
    let refused = showing(&group("g", 2, "Pending"), "PodGroupScheduled=False/CreateRefused", "Why");
    evict(Script::with_gang().0.put(POD_GROUP, &refused), "PodsReadyTimeout").holds();
}

#[test]
fn work_is_stopped_without_a_cause() {
    let plain = workload("a", "x", 1, 0);
    Script::new().admit(&plain).put(WORKLOAD, &plain).breaks(8, "lost its admission without a cause");
    let (script, workload) = Script::with_job();
    script.put(JOB, &with(&job(1, 2), "/spec/suspend", true)).breaks(8, "suspended without a cause");
    let deactivated = Script::with_job().0.put(WORKLOAD, &with(&admitted(&workload), "/spec/active", false));
    deactivated.put(JOB, &with(&job(1, 2), "/spec/suspend", true)).holds();
    let finished = showing(&admitted(&workload), "Finished=True/Failed", "");
    Script::with_job().0.put(WORKLOAD, &finished).breaks(8, "has not ended");
}

#[test]
fn a_healthy_pod_is_deleted() {
    let running = pod("g", 0, "Running");
    Script::with_gang().0.remove(POD, &running).breaks(8, "healthy pod g-0");
    Script::with_gang().0.drain(&running).put(POD, &terminating(&pod("g", 1, "Running"))).breaks(8, "healthy pod g-1");
    Script::with_gang().0.put(POD, &pod("g", 0, "Failed")).remove(POD, &pod("g", 0, "Failed")).holds();
    let mut withdrawn = Script::with_gang().0;
    withdrawn.observer.withdraw("g");
    withdrawn.remove(POD, &running).holds();

    let pinned = with(&pod("g", 0, "Pending"), "/spec/nodeSelector/kubernetes.io~1hostname", "one");
    let unbound = || Script::with_gang().0.put(POD, &pinned);
    unbound().remove(NODE, &node("one")).remove(POD, &pinned).holds();
    unbound().remove(NODE, &node("two")).remove(POD, &pinned).breaks(8, "healthy pod g-0");

    let waiting = gated(&pod("n", 0, "Pending"));
    Script::new().put(POD, &waiting).remove(POD, &waiting).breaks(8, "healthy pod n-0");
}

#[test]
fn a_part_of_the_work_never_ran() {
    let first_done = || Script::with_job().0.put(POD, &pod("j", 0, "Succeeded"));
    let complete = |job: Value| showing(&job, "Complete=True", "");
    first_done().put(POD, &pod("j", 1, "Succeeded")).put(JOB, &complete(job(1, 2))).holds();
    first_done().put(POD, &pod("j", 1, "Failed")).put(JOB, &complete(job(1, 2))).breaks(8, "indexes [1] never");
    first_done().put(JOB, &job(1, 1)).put(JOB, &complete(job(1, 1))).breaks(8, "indexes [1] never");
    first_done().put(JOB, &complete(with(&job(1, 2), "/spec/completionMode", "NonIndexed"))).breaks(8, "1 of 2 pods");

    let member = with(&pod("n", 0, "Succeeded"), "/metadata/annotations/kueue.x-k8s.io~1pod-group-total-count", "2");
    let named = workload("a", "n", 2, 0);
    let script = Script::new().admit(&named).put(POD, &member);
    script.put(WORKLOAD, &showing(&admitted(&named), "Finished=True/Succeeded", "")).breaks(8, "1 of 2 pods");
}

#[test]
fn a_time_limit_ends_work_too_soon_or_against_the_policy() {
    let stop = |policy: &str, used: u32, ends: &str| {
        let (script, gang) = Script::with_gang();
        let gang = with(&with(&gang, "/spec/maximumExecutionTimeSeconds", 3), "/spec/active", false);
        let gang = with(&gang, "/status/accumulatedPastExecutionTimeSeconds", used);
        let stopped =
            showing(&showing(&admitted(&gang), OUT_OF_TIME, ""), &format!("muster.dev/Terminated={ends}"), "");
        let policy = json!({"metadata": {"name": "a"}, "spec": {"onTimeLimit": policy}});
        script.put(QUEUE_POLICY, &policy).admit(&gang).put(WORKLOAD, &stopped)
    };
    stop("Fail", 3, "True").holds();
    stop("Deactivate", 3, "False").holds();
    stop("Fail", 2, "True").breaks(8, "after 2 s");
    stop("Fail", 3, "False").breaks(8, "not what the policy");
    stop("Deactivate", 3, "True").breaks(8, "not what the policy");
}
