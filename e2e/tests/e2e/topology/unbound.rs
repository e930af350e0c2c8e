//! Nodes that fail or are filled before the pods that are meant for them arrive.

use std::time::Duration;

use muster_e2e::{
    WORK, clock,
    proxy::{Call, Fault},
    wait,
};

use super::in_a_rack;
use crate::{
    adapted::three_pods,
    plain_pods::grouped,
    support::{frameworks::*, *},
};

#[test]
fn a_node_that_fails_between_the_assignment_and_the_ungating_is_replaced() {
    let story = Story::alone();
    story.install_crds("frameworks");
    story.open(story.racks("a1 a2 a3 a4"));
    let train = story.submit(three_pods(JAX_JOB, "train", in_a_rack()));
    train.until("has started", |it| it.at("/spec/runPolicy/suspend") == false);
    assert_eq!(train.workload().domains(), "a1 a2 a3");
    story.kill_muster();
    let _controller = story.stand_in_for(&[JAX_JOB]);
    train.has_gated(3);
    story.object(NODE, &story.global("a2")).delete(&DeleteParams::default());
    story.start_muster(&[]);
    assert_eq!((train.hosts(3), train.pods_made()), ("a1 a4 a3".into(), 3));
}

#[test]
fn a_released_pod_whose_node_closes_before_it_is_bound_is_made_again_or_failed() {
    let story = Story::begin();
    story.open(story.racks("a1 a2"));
    let train = story.submit(job("train", 1, pod(2).never_scheduled()).spec(json!({"backoffLimit": 0})));
    let member = story.create(grouped("member", 1, pod(2).never_scheduled().labelled(WORK, "group")));
    let is_sent_to = |work: &str, node: &str| {
        let pods = story.history().live_pods(work);
        pods.len() == 1 && pods[0].at("/spec/nodeSelector")[HOST] == story.global(node)
    };
    train.until("is sent to a1", |_| is_sent_to("train", "a1") && is_sent_to("group", "a1"));
    story.cordon("a1");
    train.until("is sent to a2", |_| is_sent_to("train", "a2"));
    assert!(member.reaches_phase("Failed").shows("TerminatedByKueue=True/UnschedulableOnAssignedNode"));
}

#[test]
fn a_place_that_a_stranger_has_filled_is_given_up_for_another() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 a3"));
    let train = story.submit(job("train", 2, in_a_rack().never_scheduled()).indexed().spec(json!({"backoffLimit": 0})));
    train.workload().reaches("Admitted=True");
    story.occupy("a2", pod(1).on(&story));
    train.workload().until("has another node", |_| train.workload().domains() == "a1 a3");
    train.until("has a pod for it", |_| {
        let pods = story.history().live_pods("train");
        pods.iter().any(|pod| pod.at("/spec/nodeSelector")[HOST] == story.global("a3"))
    });
}

#[test]
fn a_pod_that_is_bound_while_it_is_being_recalled_runs_on() {
    let story = Story::alone();
    let (proxy, began) = (story.proxy(), clock::instant());
    story.open(story.racks("a1 a2"));
    let (slow, creates) = (Fault::Slow(Duration::from_secs(6)), |call: &Call| call.creates("pods"));
    let recalls = |call: &Call| call.resource == "pods" && call.method == http::Method::DELETE;
    proxy.inject(slow, 1, creates);
    proxy.inject(slow, 1, recalls);
    let train = story.submit(gang("train", 1, in_a_rack()));
    proxy.calls("its pod is on its way", began, creates).unwrap();
    let stranger = story.create(bare("stranger", pod(1).on(&story).spec(json!({"nodeName": story.global("a1")}))));
    let recall = proxy.calls("its pod is recalled", began, recalls).unwrap();
    stranger.ends("Succeeded");
    wait::until("the recall has arrived", || Ok(recall.is_answered().then_some(()))).unwrap();
    story.submit(job("next", 1, pod(4))).runs_on("a2");
    assert_eq!((train.hosts(1), train.pods_made()), ("a1".into(), 1));
}

#[test]
fn a_single_pod_waits_for_its_node_to_come_back_and_then_fails() {
    let story = Story::begin();
    let main = story.open(story.racks("a1 a2"));
    let plain = bare("plain", pod(4).never_scheduled()).queue("main");
    let plain = story.create(plain.annotated("muster.dev/schedule-timeout-seconds", "15"));
    plain.until("is sent to a1", |pod| pod.at("/spec/nodeSelector")[HOST] == story.global("a1"));
    let lost_at = now().as_second();
    story.object(NODE, &story.global("a1")).delete(&DeleteParams::default());
    plain.own_workload().lists_unhealthy(&["a1"]);
    let failed = plain.reaches("TerminatedByKueue=True/UnschedulableOnAssignedNode");
    assert!(seconds_at(failed.condition("TerminatedByKueue"), "/lastTransitionTime") - lost_at >= 15);
    assert_eq!(failed.phase(), "Failed");
    main.reserves(0);
}

#[test]
fn the_last_pod_of_a_job_keeps_its_node_although_the_jobs_status_comes_late() {
    let story = Story::alone();
    let proxy = story.proxy();
    story.open(story.racks("a1 a2"));
    let waves = story.run(job("waves", 4, pod(2).within(RACK)).spec(json!({"completions": 5})), 4);
    let next = story.submit(job("next", 1, pod(4).never_scheduled()));
    next.is_held("WaitingForNodes");
    proxy.stall_watches("jobs", Duration::from_secs(5));
    waves.finish();
    next.workload().reaches("Admitted=True");
    let taken = next.workload().domains();
    waves.until("has its last pod", |_| waves.pods_made() == 5);
    assert_ne!(waves.hosts(1), taken);
}

#[test]
fn an_orphan_that_has_no_domain_yet_holds_no_quota() {
    let story = Story::alone();
    let main = story.open(story.racks("a1"));
    let train = story.run(job("train", 1, pod(4)).spec(json!({"completions": 2})), 1);
    let workload = train.workload();
    story.kill_muster();
    train.finish();
    train.has_gated(1);
    train.delete(&DeleteParams::orphan());
    train.disappears();
    story.start_muster(&[]);
    workload.reaches("Finished=True/OwnerNotFound");
    main.reserves(0);
    story.submit(job("next", 1, pod(4))).runs_on("a1");
    train.has_gated(1);
}
