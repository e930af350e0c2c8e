//! Members that crash, are drained, or are on a node that dies.

use muster_e2e::{kubelet, webhook::Verdict};

use super::in_common;
use crate::support::*;

#[test]
fn a_group_that_keeps_crashing_says_why_keeps_its_last_failed_pods_and_stops_at_its_limit() {
    let story = Story::begin().never_above(1, "cpu");
    let main = story.open(queue("main", 1));
    let crashing = pod(1).running_for(1).annotated(kubelet::EXIT_CODE, "42");
    let group = story.submit(gang("group", 1, crashing).spec(json!({"backoff": {"replacementLimit": 2}})));

    let failed = group.reaches("PodGroupScheduled=False/ReplacementLimitExceeded");
    assert_eq!((failed.phase(), group.pods_made()), ("Failed", 3));
    for version in group.versions().iter().filter(|version| version.shows("PodGroupScheduled=False/Replacing")) {
        assert_eq!(version.phase(), "Scheduling");
        assert_mentions(version.message("PodGroupScheduled"), "failed with exit code 42");
    }
    let left = story.all(POD).list("").unwrap();
    let last = left.iter().find(|pod| pod.text("/metadata/annotations/muster.dev~1round") == "2").unwrap();
    assert_mentions(failed.message("PodGroupScheduled"), last.name());
    assert!(left.len() < 3);
    main.reserves(0);
}

#[test]
fn a_failed_pod_stays_beside_its_replacement_unless_a_resource_quota_counts_it() {
    for (meter, left) in [("pods", 3), ("count/pods", 2)] {
        let story = Story::begin();
        story.resource_quota_of(json!({"hard": {meter: "2"}}));
        let group = story.submit(gang("group", 2, pod(1)).unlabelled());
        let before = group.runs(2);
        story.object(POD, before[0].name()).ends("Failed");
        assert_eq!(in_common(&before, &group.runs(2)), 1);
        group.until("runs again", |group| group.phase() == "Running" && group.number("/status/replacements") == 1);
        assert_eq!(story.all(POD).list("").unwrap().len(), left, "{meter}");
    }
}

#[test]
fn a_drained_member_that_exits_with_zero_is_replaced_although_that_is_refused_for_longer_than_a_start_may_take() {
    let story = Story::begin().never_above(2, "cpu");
    story.open(queue("main", 2));
    let group = story.submit(gang("group", 2, pod(1).annotated(kubelet::STOP_CODE, "0")));
    let before = group.runs(2);
    group.reaches_phase("Running");
    group.edit(json!({"scheduleTimeoutSeconds": 1}));
    let policy = story.judge_pod_creates(|_| Verdict::Forbid);

    story.object(POD, before[0].name()).delete(&DeleteParams::default());
    group.until("names the refusal", |group| group.message("PodGroupScheduled").contains("no more pods today"));
    story.let_pass(2);
    drop(policy);
    assert_eq!(in_common(&before, &group.runs(2)), 1);
    let status = group.reaches_phase("Running");
    assert_eq!([status.number("/status/replacements"), status.number("/status/rollbacks")], [1, 0]);
}

#[test]
fn a_member_that_never_stops_is_replaced_and_both_are_charged() {
    let story = Story::real().never_above(6, "cpu");
    let main = story.open(queue("main", 6));
    let groups = [story.submit(gang("made", 2, pod(1).stuck())), story.submit(gathering("gathered", 2))];
    story.create(replicated(DEPLOYMENT, "maker", 2, pod(1).stuck().member_of("gathered")));
    let before = groups.each_ref().map(|group| {
        group.reaches_phase("Running");
        let before = group.runs(2);
        story.object(POD, before[0].name()).delete(&DeleteParams::default());
        before
    });
    for group in &groups {
        group.once_showed("PodGroupScheduled=False/Replacing");
        group.reaches_phase("Running");
    }
    main.reserves(6);

    for (group, before) in groups.iter().zip(&before) {
        story.object(POD, before[0].name()).exits();
        assert_eq!(in_common(before, &group.runs(2)), 1);
    }
    main.reserves(4);
}

#[test]
fn a_pod_that_is_pinned_to_a_node_that_closes_is_made_again_and_the_others_stay() {
    let story = Story::begin();
    story.add_nodes_of(&[3, 2]);
    let slow = pod(2).on(&story).spec(json!({"schedulingGates": [{"name": "example.com/slow"}]}));
    let subsets = json!([{"name": "large", "template": pod(3).on(&story).0}, {"name": "small", "template": slow.0}]);
    let group = story.submit(manifest(POD_GROUP, "group").spec(json!({"subsets": subsets})));
    let small = |other_than: &str| {
        let find =
            || Ok(story.all(POD).list("muster.dev/subset=small")?.into_iter().find(|pod| pod.uid() != other_than));
        muster_e2e::wait::until("a small pod is made", find).unwrap()
    };
    let pinned = small("");
    assert_eq!(pinned["spec"]["nodeSelector"]["kubernetes.io/hostname"], story.global("n1"));

    story.add_nodes(&[story.node("late", 2)]);
    story.object(NODE, &story.global("n1")).edit(json!({"unschedulable": true}));
    story.object(POD, small(pinned.uid()).name()).edit(json!({"schedulingGates": null}));
    group.runs(2);
    assert_eq!((group.pods_made(), group.now().number("/status/rollbacks")), (3, 0));
}
