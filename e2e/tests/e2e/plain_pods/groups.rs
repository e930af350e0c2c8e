//! A pod group's Workload, as its pods succeed, fail and are evicted.

use muster_e2e::kubelet;

use super::grouped;
use crate::support::*;

const SUCCEEDED: &str = "/metadata/annotations/muster.dev~1succeeded-pods";

#[test]
fn pods_that_succeed_and_are_cleaned_up_still_count_and_only_a_failure_runs_into_the_pods_ready_timeout() {
    let story = Story::alone();
    let restart = || {
        story.kill_muster();
        story.start_muster(&["--pods-ready-timeout-seconds=10", "--max-schedule-timeout-seconds=8"]);
    };
    let main = story.open(queue("main", 6));
    let pods = ["a", "b", "c", "d"].map(|name| story.create(grouped(name, 4, pod(1))));
    let frail = ["x", "y"].map(|name| story.create(grouped(name, 2, pod(1)).label("pod-group-name", "frail")));
    let [workload, of_frail] = ["group", "frail"].map(|name| story.object(WORKLOAD, name));
    workload.reaches("PodsReady=True");
    of_frail.reaches("PodsReady=True");

    pods[0].ends("Succeeded");
    pods[0].delete(&DeleteParams::default());
    workload.until("records the success", |workload| workload.text(SUCCEEDED).ends_with(":1}"));
    pods[1].ends("Succeeded");
    main.reserves(4);
    story.kill_muster();
    pods[1].delete(&DeleteParams::default());
    story.start_muster(&[]);
    workload.until("records both", |workload| workload.text(SUCCEEDED).ends_with(":2}"));
    restart();

    frail[0].ends("Failed");
    let lapsed = of_frail.once_showed("PodsReady=False/WaitForRecovery");
    let evicted = of_frail.once_showed("Evicted=True/PodsReadyTimeout");
    let since = |version: &muster_e2e::Change, kind| seconds_at(version.condition(kind), "/lastTransitionTime");
    assert!(since(&evicted, "Evicted") - since(&lapsed, "PodsReady") >= 10);
    story.has_pods(2, 0);
    pods[2..].iter().for_each(|pod| pod.ends("Succeeded"));
    workload.reaches("Finished=True/Succeeded");
    assert_eq!(workload.times("Evicted=True"), 0);
}

#[test]
fn an_evicted_group_keeps_its_workload_with_its_deactivation_and_its_successes() {
    let story = Story::begin();
    let main = story.open(queue("main", 3));
    let obliging = || pod(1).annotated(kubelet::STOP_CODE, "0");
    let pods = ["a", "b", "c"].map(|name| story.create(grouped(name, 3, obliging())));
    let workload = story.object(WORKLOAD, "group");
    let first = workload.reaches("PodsReady=True");
    pods[0].ends("Succeeded");
    main.reserves(2);
    pods[0].delete(&DeleteParams::default());

    workload.edit(json!({"active": false}));
    pods.iter().for_each(Object::disappears);
    workload.reaches("WaitingForReplacementPods=True/Deactivated");
    main.reserves(0);
    let again = ["d", "e"].map(|name| story.create(grouped(name, 3, obliging())));
    workload.reaches("WaitingForReplacementPods=False/PodsReady");
    story.keeps_gated(&again);

    workload.edit(json!({"active": true}));
    story.has_pods(2, 0);
    main.reserves(2);
    again[0].ends("Succeeded");
    main.reserves(1);
    again[1].ends("Succeeded");
    assert_eq!(workload.reaches("Finished=True/Succeeded").uid(), first.uid());
    again.iter().for_each(|pod| pod.delete(&DeleteParams::default()));
    workload.disappears();
}

#[test]
fn a_lone_replacement_runs_in_a_group_that_has_wholly_failed_and_larger_ones_queue_again() {
    let story = Story::begin();
    let main = story.open(queue("main", 4));
    let pods = ["a", "b"].map(|name| story.create(grouped(name, 2, pod(1))));
    story.has_pods(2, 0);
    pods.iter().for_each(|pod| pod.ends("Failed"));
    story.object(WORKLOAD, "group").reaches("WaitingForReplacementPods=True/PodsFailed");
    let lone = story.create(grouped("lone", 2, pod(1)));
    lone.is_released();

    lone.ends("Failed");
    for name in ["c", "d"] {
        story.create(grouped(name, 2, pod(2)));
    }
    story.has_pods(2, 0);
    main.reserves(4);
}

#[test]
fn a_serving_group_never_finishes() {
    let story = Story::begin();
    let main = story.open(queue("main", 2));
    let serving = |name| story.create(grouped(name, 2, pod(1)).annotated("kueue.x-k8s.io/pod-group-serving", "true"));
    let pods = ["a", "b"].map(serving);
    story.has_pods(2, 0);
    pods.iter().for_each(|pod| pod.ends("Succeeded"));
    let workload = story.object(WORKLOAD, "group");
    workload.reaches("WaitingForReplacementPods=True");

    let _again = ["c", "d"].map(serving);
    story.has_pods(2, 0);
    main.reserves(2);
    assert_eq!([workload.times("Finished=True"), workload.times("Admitted=True")], [0, 1]);
}

#[test]
fn a_pod_that_never_stops_is_replaced_once_there_is_room_for_both() {
    let story = Story::begin();
    let main = story.open(queue("main", 3));
    let pods = ["a", "b"].map(|name| story.create(grouped(name, 2, pod(1).stuck())));
    story.has_pods(2, 0);
    let filler = story.run(job("filler", 1, pod(1)), 1);
    pods[0].delete(&DeleteParams::default());
    let replacement = story.create(grouped("replacement", 2, pod(1)));
    story
        .object(WORKLOAD, "group")
        .until("says what its pod waits for", |it| it.message("PodsReady").contains("room for both"));
    story.keeps_gated(std::slice::from_ref(&replacement));

    filler.finish();
    replacement.is_released();
    main.reserves(3);
    pods[0].exits();
    main.reserves(2);
    assert!(!pods[1].now().is_terminating());
}

#[test]
fn a_group_that_is_made_again_whole_after_an_eviction_forgets_its_successes() {
    let story = Story::begin();
    let main = story.open(queue("main", 3).preempting());
    let apply = || ["a", "b", "c"].map(|name| story.create(grouped(name, 3, pod(1))));
    let pods = apply();
    story.has_pods(3, 0);
    pods[0].ends("Succeeded");
    main.reserves(2);
    let urgent = story.run(job("urgent", 1, pod(3)).priority("high"), 1);
    pods[0].delete(&DeleteParams::default());
    pods.iter().for_each(Object::disappears);
    urgent.finish();
    main.reserves(0);

    apply();
    story.has_pods(3, 0);
    main.reserves(3);
}
