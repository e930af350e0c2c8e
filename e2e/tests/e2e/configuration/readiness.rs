//! With `waitForPodsReady`, the timeout is for readiness.

use muster_e2e::kubelet;

use super::configure;
use crate::plain_pods::grouped;
use crate::support::*;

const TIMED_OUT: &str = "Evicted=True/PodsReadyTimeout";

fn unready() -> Template {
    pod(1).annotated(kubelet::STATE, "NotReady")
}

#[test]
fn work_that_runs_and_is_never_ready_is_requeued_up_to_the_limit() {
    let story = Story::alone();
    let strategy = "{backoffLimitCount: 2, backoffBaseSeconds: 2, backoffMaxSeconds: 2}";
    configure(&story, &format!("waitForPodsReady: {{timeout: 3s, requeuingStrategy: {strategy}}}"));
    story.open(queue("main", 2));
    let healthy = story.run(job("healthy", 1, pod(1)), 1);
    let sick = story.submit(job("sick", 1, unready())).workload();

    let second = sick.once("has timed out twice", |it| it.number("/status/requeueState/count") == 2);
    let pause = seconds_at(&second, "/status/requeueState/requeueAt")
        - seconds_at(second.condition("Evicted"), "/lastTransitionTime");
    assert!(pause <= 3, "the second pause is {pause} s");
    assert_mentions(second.message("Evicted"), "0 of its 1 pods were ready after 3 s");
    sick.reaches("Evicted=True/DeactivatedDueToRequeuingLimitExceeded");
    sick.waits_for("Deactivated");
    assert_eq!([sick.times(TIMED_OUT), healthy.workload().times("Evicted=True")], [2, 0]);
}

#[test]
fn a_group_of_pods_is_timed_by_readiness_too() {
    let story = Story::alone();
    configure(&story, "waitForPodsReady: {timeout: 3s}");
    story.open(queue("main", 2));
    story.create(grouped("ready", 2, pod(1)));
    story.create(grouped("unready", 2, unready()));
    let evicted = story.object(WORKLOAD, "group").once_showed(TIMED_OUT);
    assert_mentions(evicted.message("Evicted"), "1 of its 2 pods were ready after 3 s");
}

#[test]
fn work_that_has_been_ready_has_the_recovery_timeout_or_none() {
    for (recovery, is_evicted) in [("8s", true), ("0s", false)] {
        let story = Story::alone();
        story.open(queue("main", 2));
        let train = story.run(job("train", 1, pod(1)), 1);
        let single = story.create(bare("single", pod(1)).queue("main"));
        single.reaches_phase("Running");
        configure(&story, &format!("waitForPodsReady: {{timeout: 3s, recoveryTimeout: {recovery}}}"));
        let workloads = [train.workload(), single.own_workload()];
        workloads.iter().for_each(|workload| _ = workload.reaches("PodsReady=True"));

        for name in [train.runs(1)[0].name(), &single.name] {
            story.all(POD).patch_status(name, json!({"conditions": [{"type": "Ready", "status": "False"}]})).unwrap();
        }
        story.let_pass(12);
        for workload in workloads {
            let lapsed = workload.once_showed("PodsReady=False/WaitForRecovery");
            assert_eq!(workload.times(TIMED_OUT), usize::from(is_evicted));
            if is_evicted {
                let evicted = seconds_at(workload.once_showed(TIMED_OUT).condition("Evicted"), "/lastTransitionTime");
                assert!(evicted - seconds_at(lapsed.condition("PodsReady"), "/lastTransitionTime") >= 8);
            }
        }
    }
}

#[test]
fn work_that_timed_out_keeps_its_place_only_if_it_is_ranked_by_creation() {
    for (timestamp, goes_first) in [("Creation", true), ("Eviction", false)] {
        let story = Story::alone();
        let strategy = format!("{{timestamp: {timestamp}, backoffBaseSeconds: 2}}");
        configure(&story, &format!("waitForPodsReady: {{timeout: 3s, requeuingStrategy: {strategy}}}"));
        story.open(queue("main", 1));
        let old = story.submit(job("old", 1, unready())).workload();
        old.once_showed("Admitted=True");
        story.next_second();
        let between = story.submit(job("between", 1, pod(1)).priority("high"));
        let young = story.submit(job("young", 1, pod(1))).workload();
        between.runs(1);
        old.reaches("Requeued=True");

        between.finish();
        (if goes_first { &old } else { &young }).reaches("Admitted=True");
        assert_eq!(
            [old.times("Admitted=True"), young.times("Admitted=True")],
            if goes_first { [2, 0] } else { [1, 1] }
        );
    }
}
