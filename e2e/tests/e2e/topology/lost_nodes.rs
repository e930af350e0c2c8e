//! Only the pods of a failed node are placed again. Eviction is the last resort.

use muster_e2e::WORK;

use super::in_a_rack;
use crate::{
    adapted::three_pods,
    plain_pods::grouped,
    support::{frameworks::*, *},
};

#[track_caller]
fn assert_never_evicted(work: &Work) {
    assert_eq!(work.workload().times("Evicted=True"), 0, "{}", work.name);
}

#[test]
fn several_nodes_lost_at_once_are_replaced_in_the_rack_and_the_other_ranks_stay() {
    for manifest in [job("train", 4, in_a_rack()).indexed(), gang("train", 4, in_a_rack())] {
        let story = Story::begin();
        story.open(story.racks("a1 b1 b2 b3 b4 b5 b6"));
        let train = story.submit(manifest);
        train.runs_on("b1 b2 b3 b4");
        story.lose(&["b1", "b3"]);
        train.runs_on("b5 b2 b6 b4");
        assert_eq!((train.workload().domains(), train.pods_made()), ("b5 b2 b6 b4".into(), 6));
        train.workload().lists_unhealthy(&[]);
        assert_never_evicted(&train);
    }
}

#[test]
fn a_described_kind_and_a_plain_group_replace_a_node_too() {
    let story = Story::begin();
    let _controller = story.stand_in_for(&[JAX_JOB]);
    story.open(story.racks("a1 a2 a3 b1 b2"));
    let train = story.run(three_pods(JAX_JOB, "train", in_a_rack()), 3);
    for member in ["one", "two"].map(|name| story.create(grouped(name, 2, in_a_rack()))) {
        member.is_released();
    }
    story.add_racked("a4 b3");
    story.lose(&["a2", "b1"]);
    train.runs_on("a1 a4 a3");
    let new = story.create(grouped("three", 2, in_a_rack()));
    assert_eq!(new.reaches_phase("Running").text("/spec/nodeName"), story.global("b3"));
}

#[test]
fn a_replacement_stays_in_the_domain_of_its_slice() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 b1 b2"));
    let train = story.run(job("train", 4, pod(4).sliced(2, RACK)).indexed(), 4);
    story.add_racked("a3");
    story.lose(&["b1"]);
    train.workload().lists_unhealthy(&["b1"]);
    story.add_racked("b3");
    train.runs_on("a1 a2 b3 b2");
}

#[test]
fn a_replacement_preempts_where_the_policies_allow() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 a3 b1").preempting());
    let [near, far] = ["a3", "b1"].map(|node| story.run(job(node, 1, pod(4).at(node)).priority("low"), 1));
    let train = story.run(job("train", 2, in_a_rack()).indexed().priority("high"), 2);
    story.lose(&["a1"]);
    train.runs_on("a3 a2");
    near.workload().once_showed("Evicted=True/Preempted");
    [far, train].iter().for_each(assert_never_evicted);
}

#[test]
fn with_no_spare_node_a_replacement_stays_gated_and_the_others_run_on() {
    let story = Story::alone();
    story.open(story.racks("a1 a2 b1"));
    let train = story.run(job("train", 2, in_a_rack()).indexed(), 2);
    story.lose(&["a2"]);
    let workload = train.workload();
    workload.lists_unhealthy(&["a2"]);
    workload.until("says why", |it| it.message("PodsReady").contains("It has lost"));
    let waiting = story.object(POD, train.has_gated(1)[0].name());
    story.kill_muster();
    story.start_muster(&[]);
    story.settle();
    assert!(waiting.versions().iter().all(|pod| pod.is_gated()));
    story.add_racked("a3");
    train.runs_on("a1 a3");
    workload.lists_unhealthy(&[]);
    assert_never_evicted(&train);
}

#[test]
fn a_gang_with_no_spare_node_is_evicted_after_its_schedule_timeout_and_takes_another_rack() {
    let whole = job("train", 2, in_a_rack()).whole().annotated("muster.dev/schedule-timeout-seconds", "15");
    let group = gang("train", 2, in_a_rack()).spec(json!({"scheduleTimeoutSeconds": 15}));
    for manifest in [whole, group] {
        let story = Story::begin();
        story.open(story.racks("a1 a2 b1 b2"));
        let train = story.submit(manifest);
        train.runs_on("a1 a2");
        // A loss before this would count as a start that failed.
        train.until("has started", |it| it.phase() == "Running" || it.number("/status/ready") == 2);
        let lost_at = now().as_second();
        story.lose(&["a2"]);
        let evicted = train.workload().once_showed("Evicted=True/NodeFailures");
        assert_mentions(evicted.message("Evicted"), &story.global("a2"));
        assert!(seconds_at(evicted.condition("Evicted"), "/lastTransitionTime") - lost_at >= 15);
        train.runs_on("b1 b2");
        train.workload().lists_unhealthy(&[]);
    }
}

#[test]
fn work_that_loses_its_whole_rack_takes_another_or_else_gives_its_quota_back() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 b1 b2"));
    let train = story.run(job("train", 2, in_a_rack()).spec(json!({"backoffLimit": 20})).whole(), 2);
    story.lose(&["a1", "a2"]);
    train.runs_on("b1 b2");
    story.lose(&["b1", "b2"]);
    train.workload().once_showed("Evicted=True/NodeFailures");
    train.workload().waits_for("TopologyPlacementFailed");
}

#[test]
fn a_node_that_is_not_ready_for_a_while_keeps_its_assignment_while_its_pods_survive() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 a3"));
    let train = story.run(job("train", 2, in_a_rack()).whole(), 2);
    story.switch_off("a1");
    story.cordon("a2");
    story.let_pass(31);
    story.switch_on("a1");
    assert_eq!((train.workload().domains(), train.hosts(2), train.pods_made()), ("a1 a2".into(), "a1 a2".into(), 2));
    assert!(train.workload().versions().iter().all(|it| it.items("/status/unhealthyNodes").is_empty()));
}

#[test]
fn a_node_whose_name_is_not_its_hostname_is_read_as_healthy_and_then_as_failed() {
    let story = Story::begin();
    story.open(story.racks(""));
    story.add_nodes(
        &[("a1", "x"), ("a2", "y")].map(|(name, host)| story.racked(name, 4).labelled(HOST, &story.global(host))),
    );
    let train = story.run(job("train", 2, in_a_rack()), 2);
    story.settle();
    assert_eq!(train.workload().domains(), "x y");
    train.workload().lists_unhealthy(&[]);
    story.lose(&["a2"]);
    train.workload().lists_unhealthy(&["y"]);
    story.add_nodes(&[story.racked("a3", 4).labelled(HOST, &story.global("z"))]);
    train.runs_on("a1 a3");
}

#[test]
fn a_drained_node_is_replaced_while_its_pod_still_stops() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 a3"));
    let train = story.submit(job("train", 2, in_a_rack().lingering()).indexed());
    let first = story.object(POD, train.ranks(2)[0].name());
    story.cordon("a1");
    first.delete(&DeleteParams::default());
    train.until("has three live pods that run", |_| {
        story.history().live_pods("train").iter().filter(|pod| pod.phase() == "Running").count() == 3
    });
    first.exits();
    assert_eq!(train.hosts(2), "a3 a2");
}

#[test]
fn a_pod_group_that_still_has_its_minimum_runs_on() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 a3"));
    let train = story.run(gang("train", 3, in_a_rack()).needing(2).spec(json!({"scheduleTimeoutSeconds": 15})), 3);
    train.reaches_phase("Running");
    story.lose(&["a2"]);
    story.let_pass(20);
    assert_eq!((train.hosts(2), train.pods_made()), ("a1 a3".into(), 3));
    assert_never_evicted(&train);
}

#[test]
fn a_node_whose_pod_has_finished_is_no_loss() {
    for manifest in [job("train", 3, in_a_rack()).indexed().whole(), gang("train", 3, in_a_rack())] {
        let story = Story::begin();
        story.open(story.racks("a1 a2 a3"));
        let train = story.submit(manifest);
        let pods = train.ranks(3);
        story.object(POD, pods[0].name()).ends("Succeeded");
        train.workload().until("needs fewer", |it| !it.items("/status/reclaimablePods").is_empty());
        story.object(POD, pods[0].name()).delete(&DeleteParams::default());
        story.switch_off("a1");
        story.object(POD, pods[2].name()).ends("Failed");
        assert_eq!(train.hosts(2), "a2 a3");
        assert!(train.workload().versions().iter().all(|it| it.items("/status/unhealthyNodes").is_empty()));
        assert_never_evicted(&train);
    }
}

#[test]
fn the_loss_of_a_node_while_muster_is_down_is_made_good() {
    for manifest in [job("train", 2, in_a_rack()).indexed(), gang("train", 2, in_a_rack())] {
        let story = Story::alone();
        story.open(story.racks("a1 a2 a3"));
        let train = story.run(manifest, 2);
        let next = story.submit(job("next", 2, in_a_rack()));
        next.is_held("WaitingForNodes");
        story.kill_muster();
        story.lose(&["a1"]);
        story.start_muster(&[]);
        train.runs_on("a3 a2");
        assert_never_evicted(&train);
    }
}

#[test]
fn a_replacement_that_waits_for_quota_gets_its_domain_afterwards() {
    let story = Story::begin().never_above(8, "cpu");
    story.open(story.racks("a1 a2 a3").flavors(&[&story.global("racks")], &[("cpu", "8")]));
    let train = story.submit(job("train", 2, in_a_rack().lingering()).indexed());
    let first = story.object(POD, train.ranks(2)[0].name());
    story.cordon("a1");
    first.delete(&DeleteParams::default());
    train.has_gated(1);
    story.submit(job("next", 1, pod(4))).is_held("WaitingForQuota");
    first.exits();
    train.runs_on("a3 a2");
}

#[test]
fn an_edit_of_its_flavor_leaves_a_started_job_the_nodes_that_its_template_selects() {
    let story = Story::begin();
    story.open(story.racks("a1 a2"));
    let train = story.run(job("train", 1, pod(4)), 1);
    train.runs_on("a1");
    story.add_nodes(&[story.racked("b1", 4).labelled("generation", "new")]);
    story
        .object(RESOURCE_FLAVOR, &story.global("racks"))
        .edit(json!({"nodeLabels": {"generation": "new"}, "tolerations": null}));
    story.submit(job("next", 1, pod(4).on(&story))).runs_on("b1");
    story.lose(&["a1"]);
    train.runs_on("a2");
    assert_never_evicted(&train);
}

#[test]
fn a_pod_of_another_controllers_workload_need_not_name_its_pod_set_to_fill_its_place() {
    let story = Story::begin();
    story.open(story.racks("a1 a2"));
    let foreign = story.create(workload("foreign", 1, pod(4)));
    foreign.reaches("Admitted=True");
    let template = in_a_rack().on(&story).at("a1").labelled(WORK, "foreign");
    story.create(bare("own", template.annotated("kueue.x-k8s.io/workload", "foreign"))).reaches_phase("Running");
    story.cordon("a1");
    story.settle();
    assert_eq!(foreign.domains(), "a1");
}

#[test]
fn a_job_that_is_between_two_waves_goes_on_with_the_nodes_that_it_has_left() {
    let story = Story::begin();
    story.open(story.racks("a1 a2"));
    let train = story.submit(job("train", 2, in_a_rack()).spec(json!({"completions": 4})));
    let first = train.ranks(2);
    story.cordon("a1");
    first.iter().for_each(|pod| story.object(POD, pod.name()).ends("Succeeded"));
    train.has_gated(1);
    train.until("has its next pod on a2", |_| {
        story.history().live_pods("train").iter().any(|pod| pod.text("/spec/nodeName") == story.global("a2"))
    });
    story.settle();
    assert_never_evicted(&train);
}

#[test]
fn nobody_is_evicted_for_a_job_that_fails_with_its_node() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 a3").preempting());
    let low = story.run(job("low", 1, pod(4).at("a3")).priority("low"), 1);
    let policy = json!({"backoffLimit": 0, "podReplacementPolicy": "Failed"});
    let train = story.submit(job("train", 2, in_a_rack().lingering()).indexed().priority("high").spec(policy));
    let first = story.object(POD, train.ranks(2)[0].name());
    story.cordon("a1");
    first.delete(&DeleteParams::default());
    train.workload().lists_unhealthy(&["a1"]);
    first.ends("Failed");
    story.settle();
    assert_never_evicted(&low);
}

#[test]
fn a_level_that_no_node_has_a_label_for_yet_takes_no_place_away() {
    let story = Story::begin();
    story.open(story.racks("a1 a2"));
    let train = story.submit(job("train", 2, in_a_rack()).spec(json!({"completions": 3})));
    let first = train.ranks(2);
    let levels = topology("", &[BLOCK, "example.com/row", RACK, HOST]).body["spec"].take();
    story.object(TOPOLOGY, &story.global("racks")).edit(levels);
    let late = story.submit(job("late", 1, pod(1)));
    assert_mentions(&late.is_held("TopologyPlacementFailed"), "has the label example.com/row");
    story.object(POD, first[0].name()).ends("Succeeded");
    train.runs_on("a1 a2");
    assert_never_evicted(&train);
}

#[test]
fn a_node_that_comes_back_under_a_stopping_pod_does_not_free_the_one_that_replaced_it() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 a3"));
    let policy = json!({"podReplacementPolicy": "Failed"});
    let train = story.submit(job("train", 2, in_a_rack().lingering()).indexed().spec(policy));
    let first = story.object(POD, train.ranks(2)[0].name());
    story.cordon("a1");
    first.delete(&DeleteParams::default());
    train.workload().until("has another node", |_| train.workload().domains() == "a3 a2");
    story.object(NODE, &story.global("a1")).edit(json!({"unschedulable": false}));
    story.settle();
    story.submit(job("other", 1, pod(4).at("a3"))).is_held("WaitingForNodes");
    first.exits();
    train.runs_on("a3 a2");
}

#[test]
fn a_starting_group_keeps_its_members_while_a_new_one_waits_for_its_domain() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 a3"));
    let group = story.submit(gathering("group", 3));
    let members = story.members("group", 0..2, &in_a_rack());
    story.members("group", 2..3, &in_a_rack().never_scheduled());
    let host = super::hosts(&members[..1]);
    members[1].reaches_phase("Running");
    story.lose(&[&host]);
    members[0].disappears();
    let new = story.members("group", 3..4, &in_a_rack());
    story.keeps_gated(&new);
    assert_eq!(group.now().phase(), "Scheduling");

    story.add_racked("a4");
    assert_eq!(super::hosts(&new), "a4");
    assert!(!members[1].now().is_terminating());
}
