//! Topologies that are missing or in use, and requests that cannot be met. Each says why.

use super::{in_a_rack, subsets};
use crate::support::*;

#[test]
fn a_queue_waits_for_its_topology_which_then_stays_while_a_flavor_names_it() {
    let story = Story::begin();
    story.add_racked("a1");
    let flavor = story.create(story.placing_flavor("racks"));
    let main = story.declare(queue("main", 0).flavors(&[&flavor.name], &[("cpu", "4")]));
    assert_mentions(main.reaches("Active=False/TopologyNotFound").message("Active"), &flavor.name);
    let train = story.submit(job("train", 1, in_a_rack()));
    assert_mentions(&train.is_held("Suspended"), "Topology");

    let racks = story.create(topology(&flavor.name, &[RACK, HOST]));
    train.runs_on("a1");
    [&racks, &flavor].iter().for_each(|it| it.delete(&DeleteParams::default()));
    story.settle();
    assert!(racks.now().has_finalizer("kueue.x-k8s.io/resource-in-use"));
    train.finish();
    main.delete(&DeleteParams::default());
    racks.disappears();
}

#[test]
fn a_level_that_is_added_serves_work_that_waits_for_it() {
    let story = Story::begin();
    story.add_racked("a1 b1 b2");
    let name = story.arrange("hosts", &[HOST]);
    story.open(queue("main", 0).flavors(&[&name], &[("cpu", "100")]));
    let (old, train) = (story.run(job("old", 1, pod(4)), 1), story.submit(job("train", 2, in_a_rack())));
    assert_mentions(&train.is_held("NoMatchingFlavor"), "no level example.com/rack, only kubernetes.io/hostname");
    story.object(TOPOLOGY, &name).edit(topology("", &[RACK, HOST]).body["spec"].take());
    train.runs_on("b1 b2");
    assert_eq!((old.hosts(1), old.pods_made()), ("a1".into(), 1));
}

#[test]
fn a_malformed_request_names_its_fault() {
    let layers = |sizes: [u32; 2]| json!([{"topology": RACK, "size": sizes[0]}, {"topology": HOST, "size": sizes[1]}]);
    let layered = |text: &str| pod(1).asking("slice-required-topology-constraints", text);
    let cases = [
        (in_a_rack().asking("preferred-topology", BLOCK), "only one of"),
        (pod(1).asking("unconstrained-topology", "perhaps"), "true or false"),
        (pod(1).asking("slice-size", "2"), "must be set together"),
        (pod(1).sliced(2, RACK).asking("slice-size", "two"), "a whole number"),
        (pod(1).sliced(0, RACK), "a slice of 0 pods"),
        (pod(1).asking("group-name", "all"), "podset-group-name needs"),
        (layered("rack"), "a list such as"),
        (pod(1).asking("requierd-topology", RACK), "no annotation kueue.x-k8s.io/podset-requierd-topology"),
        (layered(&layers([4, 3]).to_string()), "do not divide"),
    ];
    let story = Story::begin();
    story.open(story.racks("a1"));
    for (n, (template, why)) in cases.into_iter().enumerate() {
        assert_mentions(
            &story.submit(job(&format!("bad-{n}"), 4, template)).workload().waits_for("Misconfigured"),
            why,
        );
    }
    let both = json!({"required": RACK, "preferred": RACK});
    let foreign = workload("foreign", 1, pod(1)).set("/spec/podSets/0/topologyRequest", both);
    assert_mentions(
        &story.all(WORKLOAD).dry_run(foreign.body).unwrap_err().to_string(),
        "topologyRequest: only one of",
    );
}

#[test]
fn a_request_that_cannot_be_met_names_its_cause_and_holds_up_no_other() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 b1"));
    let grouped = |level| pod(1).within(level).asking("group-name", "all");
    let cases = [
        (job("level", 1, pod(1).within("example.com/row")), "NoMatchingFlavor", "no level example.com/row"),
        (job("wide", 2, in_a_rack().sliced(2, BLOCK)), "NoMatchingFlavor", "is wider than example.com/rack"),
        (job("uneven", 3, pod(1).sliced(2, RACK)), "Misconfigured", "3 pods cannot be cut into slices of 2"),
        (job("slice", 2, pod(4).sliced(2, HOST)), "TopologyPlacementFailed", "each 2 in one kubernetes.io/hostname"),
        (job("large", 3, in_a_rack()), "TopologyPlacementFailed", "At most 2 would fit if nothing else ran"),
        (job("astray", 1, in_a_rack().at("z1")), "TopologyPlacementFailed", "ruled out by its selectors"),
        (job("nothing", 1, in_a_rack().resources(json!({}))), "NoMatchingFlavor", "requests nothing"),
        (subsets("group", &[("a", 1, grouped(RACK)), ("b", 1, grouped(BLOCK))]), "Misconfigured", "different levels"),
    ];
    for (manifest, reason, why) in cases {
        assert_mentions(&story.submit(manifest).workload().waits_for(reason), why);
    }
    story.submit(job("good", 2, in_a_rack())).runs_on("a1 a2");
}

#[test]
fn a_request_that_nothing_would_read_is_not_ignored() {
    let story = Story::begin();
    story.open(story.racks("a1"));
    let misplaced =
        story.submit(job("misplaced", 1, pod(1)).annotated("kueue.x-k8s.io/podset-required-topology", RACK));
    assert_mentions(&misplaced.is_held("Misconfigured"), "only from the annotations of a pod template");
    let unqueued = story.submit(gang("unqueued", 1, in_a_rack()).unlabelled());
    assert_mentions(&unqueued.is_held("Misconfigured"), "A topology request needs a queue");
}

#[test]
fn two_nodes_with_one_hostname_are_left_out_and_named() {
    let story = Story::begin();
    story.open(story.racks("a1"));
    story.add_nodes(&[story.racked("a2", 4).labelled(HOST, &story.global("a1"))]);
    story.settle();
    let train = story.submit(job("train", 1, in_a_rack()));
    let why = train.is_held("TopologyPlacementFailed");
    assert_mentions(&why, &format!("both have the hostname {}", story.global("a1")));
    story.all(NODE).patch(&story.global("a2"), &json!({"metadata": {"labels": {HOST: story.global("a2")}}})).unwrap();
    train.runs(1);
}
