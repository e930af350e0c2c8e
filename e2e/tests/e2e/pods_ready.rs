//! A Job whose pods do not come up gives its quota back, and tries again later.

use muster_e2e::kubelet;

use crate::support::*;

const TIMED_OUT: &str = "Evicted=True/PodsReadyTimeout";

#[test]
fn pods_ready_follows_a_job_through_its_start_and_a_recovery() {
    let story = Story::begin();
    story.open(queue("main", 2));
    let train = story.submit(job("train", 2, pod(1).on(&story)));
    let workload = train.workload();
    workload.reaches("Admitted=True");
    workload.reaches("PodsReady=False/WaitForStart");

    story.add_nodes_of(&[2]);
    let pods = train.runs(2);
    workload.reaches("PodsReady=True/Started");
    for (ready, pattern) in [("False", "PodsReady=False/WaitForRecovery"), ("True", "PodsReady=True/Recovered")] {
        let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
        story.all(POD).patch_status(pods[0].name(), status).unwrap();
        workload.reaches(pattern);
    }
    assert_eq!(workload.times("Evicted=True"), 0);
}

#[test]
fn the_timeout_requeues_with_a_doubling_backoff_and_spares_what_has_started_or_reports_nothing() {
    let story = Story::alone().never_above(2, "cpu");
    story.open(queue("main", 4));
    let foreign = story.create(workload("foreign", 1, pod(1)));
    foreign.reaches("Admitted=True");
    let healthy = story.run(job("healthy", 1, pod(1)), 1);
    healthy.workload().reaches("PodsReady=True");
    let slow = ["Initializing", "NotReady", "FirstContainerDone"].map(|state| {
        let containers = |names: [&str; 2]| names.map(|name| container(name, json!({})));
        let template =
            pod(0).spec(json!({"initContainers": containers(["i", "j"]), "containers": containers(["a", "b"])}));
        let work = story.submit(job(&state.to_lowercase(), 1, template.annotated(kubelet::STATE, state)));
        work.until("has a pod", |job| job.number("/status/active") == 1);
        work
    });
    let reporting = story.create(workload("reporting", 1, pod(1)));
    reporting.reaches("Admitted=True");
    let unready = json!({"type": "PodsReady", "status": "False", "reason": "WaitForStart", "message": "", "lastTransitionTime": "2024-01-01T00:00:00Z"});
    story.all(WORKLOAD).apply_status(&reporting.name, "runner", json!({"conditions": [unready]})).unwrap();
    story.kill_muster();
    story.start_muster(&["--pods-ready-timeout-seconds=4", "--requeue-backoff-seconds=3"]);
    let stuck = story.submit(job("stuck", 1, pod(1).never_scheduled())).workload();
    let imageless = story.submit(job("imageless", 1, pod(0).annotated(kubelet::STATE, "ImagePullBackOff")));

    let [first_retry, _] = [(1, 3), (2, 6)].map(|(count, backoff)| {
        let evicted = stuck.once(&format!("has timed out {count} times"), |workload| {
            workload.shows(TIMED_OUT) && workload.number("/status/requeueState/count") == count
        });
        let retry = seconds_at(&evicted, "/status/requeueState/requeueAt");
        // Both timestamps are cut to whole seconds.
        let wait = retry - seconds_at(evicted.condition("Evicted"), "/lastTransitionTime");
        assert!(wait >= backoff - 1, "backoff {count} is {wait} s");
        retry
    });
    let requeued = stuck.once_showed("Requeued=True/BackoffFinished");
    assert!(seconds_at(requeued.condition("Requeued"), "/lastTransitionTime") >= first_retry);
    imageless.workload().once_showed(TIMED_OUT);
    reporting.once_showed(TIMED_OUT);
    assert_eq!([foreign.times("Evicted=True"), healthy.workload().times("Evicted=True")], [0, 0]);
    assert_eq!(slow.map(|work| work.workload().times("Evicted=True")), [0; 3]);
}

#[test]
fn a_gang_job_that_is_not_bound_in_time_gives_its_quota_to_the_next() {
    let story = Story::begin().never_above(2, "cpu");
    story.open(queue("main", 2));
    let stuck = job("stuck", 2, pod(1).never_scheduled()).whole();
    let stuck = story.submit(stuck.annotated("muster.dev/schedule-timeout-seconds", "2"));
    stuck.workload().once_showed("Admitted=True");
    let next = story.submit(job("next", 2, pod(1)));

    stuck.workload().once_showed(TIMED_OUT);
    next.runs_after(2, &stuck);
    assert_eq!(stuck.now().at("/spec/suspend"), true);
    assert_eq!(stuck.workload().now().number("/status/requeueState/count"), 1);
}
