//! Quota that follows the nodes, and maintenance windows.

use std::time::Duration;

use muster_e2e::wait;

use crate::support::*;

const FOLLOWS: &str = "muster.dev/FollowsNodes";

fn plan_maintenance(story: &Story, node: &str, window: Value) {
    let patch = json!({"metadata": {"annotations": {"muster.dev/maintenance": window}}});
    story.all(NODE).patch(&story.global(node), &patch).unwrap();
}

#[test]
fn shares_follow_the_usable_nodes_and_no_spec_is_rewritten() {
    let story = Story::begin();
    let add = |name: &str| story.add_nodes(&[story.node(name, 8).offering("example.com/fpga", "4")]);
    ["n1", "n2"].into_iter().for_each(add);
    let flavor = story.placing_flavor("own").spec(json!({"topologyName": null}));
    let flavor = story.create(flavor.annotated("muster.dev/follow-nodes", "example.com/fpga"));
    let [main, _] = [("main", "3"), ("other", "1")]
        .map(|(name, share)| story.open(queue(name, 0).flavors(&[&flavor.name], &[("example.com/fpga", share)])));
    let has = |words: &str| {
        main.until(words, |it| it.shows(&format!("{FOLLOWS}=True")) && it.message(FOLLOWS).contains(words))
    };
    has("its share is 6 example.com/fpga, of the 8");
    story.switch_off("n2");
    has("its share is 3 example.com/fpga, of the 4");

    let train = story.submit(job("train", 2, pod(0).resources(json!({"limits": {"example.com/fpga": "2"}}))));
    train.workload().reaches("QuotaReserved=False");
    add("n3");
    train.runs(2);
    assert_eq!(main.now().number("/metadata/generation"), 1);

    story
        .all(RESOURCE_FLAVOR)
        .patch(&flavor.name, &json!({"metadata": {"annotations": {"muster.dev/follow-nodes": "fpga"}}}))
        .unwrap();
    assert_mentions(main.reaches(&format!("{FOLLOWS}=False/Refused")).message(FOLLOWS), "no queue has quota for fpga");
}

#[test]
fn a_node_is_empty_when_its_maintenance_starts_and_no_job_fails() {
    let story = Story::real();
    story.open(story.racks("a1"));
    let train = story.run(job("train", 1, pod(2).grace(1)).spec(json!({"backoffLimit": 0})), 1);
    let start = now() + Duration::from_secs(14);
    plan_maintenance(&story, "a1", json!(start.to_string()));
    let evicted = train.workload().once_showed("Evicted=True/NodeMaintenance");
    assert!(seconds_at(evicted.condition("Evicted"), "/lastTransitionTime") < start.as_second());
    assert_mentions(&train.workload().waits_for("WaitingForNodes"), "maintenance");
    train.runs(0);

    plan_maintenance(&story, "a1", json!((now() + Duration::from_secs(3600)).to_string()));
    story.run(job("short", 1, pod(2)).label("max-exec-time-seconds", "600"), 1);
    assert_eq!(train.pods_made(), 1);
    plan_maintenance(&story, "a1", Value::Null);
    train.runs(1);
    train.finish();
    train.reaches("Complete=True");
}

#[test]
fn a_window_that_has_no_effect_says_so_on_its_node() {
    let story = Story::begin();
    story.add_nodes_of(&[1, 1]);
    story.settle();
    for (node, window, reason) in
        [("n0", "tomorrow", "InvalidMaintenance"), ("n1", "2099-01-01T00:00:00Z", "MaintenanceNotEnforced")]
    {
        plan_maintenance(&story, node, json!(window));
        let is_it = |it: &Value| it.text("/reason") == reason && it.text("/involvedObject/name") == story.global(node);
        wait::until(reason, || Ok(story.client().of(EVENT, "default").list("")?.into_iter().find(is_it))).unwrap();
        plan_maintenance(&story, node, Value::Null);
    }
}
