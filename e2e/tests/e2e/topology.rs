//! A flavor with a topology has its pods placed by Muster.

use crate::support::*;

#[test]
fn a_job_waits_for_a_whole_rack_and_its_pods_are_sent_there() {
    let story = Story::begin();
    let node =
        |name, rack| story.node(name, 4).labelled("example.com/rack", rack).labelled("pool", &story.global("gpu"));
    story.add_nodes(&[node("a1", "a"), node("b1", "b"), node("b2", "b")]);
    let levels = json!([{"nodeLabel": "example.com/rack"}, {"nodeLabel": "kubernetes.io/hostname"}]);
    story.create(manifest(TOPOLOGY, &story.global("racks")).spec(json!({"levels": levels})));
    let spec = json!({"topologyName": story.global("racks"), "nodeLabels": {"pool": story.global("gpu")}});
    story.create(manifest(RESOURCE_FLAVOR, &story.global("gpu")).spec(spec));
    story.open(queue("main", 0).flavors(&[&story.global("gpu")], &[("cpu", "100")]));

    let in_a_rack = || pod(4).on(&story).annotated("kueue.x-k8s.io/podset-required-topology", "example.com/rack");
    let first = story.run(job("first", 2, in_a_rack()), 2);
    let second = story.submit(job("second", 2, in_a_rack()));
    assert!(second.is_held("WaitingForNodes").contains("The best, a, has room for 1"));
    first.finish();
    second.runs(2);
}
