//! A flavor with a topology has its pods placed by Muster. Nodes have four CPUs, and the letter of a name is the rack.

mod delayed;
mod from_kueue;
mod kinds;
mod lost_nodes;
mod moves;
mod ranks;
mod refusals;
mod templates;
mod unbound;
mod victims;

use crate::support::*;

/// A pod that fills a node, in the same rack as the others of its set.
fn in_a_rack() -> Template {
    pod(4).within(RACK)
}

/// A gated pod of the Workload `foreign`, as the controller that runs that would make it.
#[track_caller]
fn foreign_pod<'s>(story: &'s Story, name: &str, rank: &str) -> Object<'s> {
    let template = in_a_rack().on(story).labelled("rank", rank).labelled("kueue.x-k8s.io/podset", "main");
    let template = template.annotated("kueue.x-k8s.io/workload", "foreign");
    story.create(bare(name, template.spec(json!({"schedulingGates": [{"name": TOPOLOGY_GATE}]}))))
}

/// Waits until these pods run, and returns their nodes.
#[track_caller]
fn hosts(pods: &[Object]) -> String {
    let host =
        |pod: &Object| pod.reaches_phase("Running").text("/spec/nodeName").rsplit('-').next().unwrap().to_owned();
    Vec::from_iter(pods.iter().map(host)).join(" ")
}

fn subsets(name: &str, all: &[(&str, u32, Template)]) -> Manifest {
    let all = all.iter().map(|(name, pods, template)| json!({"name": name, "replicas": pods, "template": template.0}));
    gang(name, 1, pod(0)).spec(json!({"subsets": Value::from_iter(all)}))
}

#[test]
fn a_job_waits_for_a_whole_rack_and_its_pods_are_sent_there() {
    let story = Story::begin();
    story.open(story.racks("a1 b1 b2 c1"));
    let first = story.submit(job("first", 2, in_a_rack()));
    first.runs_on("b1 b2");
    assert_eq!(first.workload().domains(), "b1 b2");
    let stored = first.workload().now();
    assert_eq!(stored.at("/spec/podSets/0/topologyRequest/required"), RACK);
    assert_eq!(stored.at("/status/admission/podSetAssignments/0/topologyAssignment/levels"), &json!([HOST]));

    let second = story.submit(job("second", 2, in_a_rack()));
    assert_mentions(&second.is_held("WaitingForNodes"), "The best, east/a, has room for 1");
    first.finish();
    second.runs_on("b1 b2");
}

#[test]
fn a_preferred_level_gives_way_to_the_next_wider_one_and_then_to_any_nodes() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 a3 b1 c1 d1 d2 e1"));
    let preferring = |name, pods| story.submit(job(name, pods, pod(4).asking("preferred-topology", RACK)));
    preferring("in-a-rack", 3).runs_on("a1 a2 a3");
    let in_a_block = preferring("in-a-block", 4);
    in_a_block.runs_on("c1 d1 d2 e1");
    in_a_block.finish();
    preferring("anywhere", 5).runs_on("b1 c1 d1 d2 e1");
}

#[test]
fn work_that_asks_for_no_level_is_packed_so_that_a_rack_stays_whole() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 b1 b2"));
    let templates = [pod(1), pod(1).asking("unconstrained-topology", "true")];
    let small = (0..6).map(|n| story.submit(job(&format!("small-{n}"), 1, templates[n % 2].clone())).hosts(1));
    assert_eq!(Vec::from_iter(small).join(" "), "a1 a1 a1 a1 a2 a2");
    story.submit(job("wide", 2, in_a_rack())).runs_on("b1 b2");
}

#[test]
fn among_flavors_with_and_without_a_topology_work_takes_the_sort_that_it_asks_for() {
    let story = Story::begin();
    let (main, racks) = (story.racks("a1"), story.global("racks"));
    story.open(main.flavors(&[&racks, "default"], &[("cpu", "4")]));
    story.open(queue("reversed", 0).flavors(&["default", &racks], &[("cpu", "4")]));
    for queue in ["main", "reversed"] {
        let plain = story.submit(job(&format!("{queue}-plain"), 1, pod(1)).queue(queue));
        assert_eq!((plain.hosts(1), plain.workload().domains()), ("steady".into(), String::new()));
        story.submit(job(&format!("{queue}-placed"), 1, pod(1).within(RACK)).queue(queue)).runs_on("a1");
    }
}

#[test]
fn a_queue_that_gains_a_topology_places_what_waits_and_leaves_what_runs() {
    let story = Story::begin();
    story.add_racked("a1 a2");
    let flavor = story.create(story.placing_flavor("racks").spec(json!({"topologyName": null})));
    story.open(queue("main", 0).flavors(&[&flavor.name], &[("cpu", "8")]));
    let old = story.run(job("old", 1, pod(4).at("a1")), 1);
    let new = story.submit(job("new", 1, in_a_rack()));
    assert_mentions(&new.is_held("NoMatchingFlavor"), "there is no topology");
    flavor.edit(json!({"topologyName": story.create(topology(&flavor.name, &[RACK, HOST])).name}));
    new.runs_on("a2");
    assert_eq!((old.pods_made(), old.workload().times("Evicted=True")), (1, 0));
}

#[test]
fn each_slice_shares_a_domain() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 a3 b1 c1 c2"));
    let pairs = |name, pods| job(name, pods, pod(4).sliced(2, RACK)).indexed();
    assert_mentions(
        &story.submit(pairs("three", 6)).is_held("TopologyPlacementFailed"),
        "each 2 in one example.com/rack",
    );
    story.submit(pairs("two", 4)).runs_on("a1 a2 c1 c2");
}

#[test]
fn slices_nest_in_layers() {
    let story = Story::begin();
    story.open(story.racks("a1 b1 c1 d1"));
    story.add_nodes(&[story.racked("a0", 2), story.racked("c0", 2)]);
    let layers = json!([{"topology": BLOCK, "size": 4}, {"topology": HOST, "size": 2}]).to_string();
    let template = pod(2).asking("slice-required-topology-constraints", &layers);
    story.submit(job("train", 8, template).indexed()).runs_on("a1 a1 b1 b1 c1 c1 d1 d1");
}

#[test]
fn a_job_that_starts_smaller_has_whole_slices() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 a3 b1 b2 c1"));
    let flexible = job("flexible", 8, pod(4).sliced(2, RACK)).indexed();
    story.submit(flexible.annotated("kueue.x-k8s.io/job-min-parallelism", "1")).runs_on("a1 a2 b1 b2");
}

#[test]
fn the_pod_sets_of_a_group_share_one_domain() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 b1 c1 c2 c3"));
    let grouped = in_a_rack().asking("group-name", "all");
    let train = story.submit(subsets("train", &[("leader", 1, grouped.clone()), ("worker", 2, grouped)]));
    assert_eq!(train.hosts(3).matches('c').count(), 3);
    let apart = story.submit(subsets("apart", &[("leader", 1, in_a_rack()), ("worker", 2, in_a_rack())]));
    apart.runs_on("b1 a1 a2");
}

#[test]
fn without_hosts_a_pod_is_sent_to_a_rack_that_has_a_node_for_it() {
    let story = Story::begin();
    story.add_nodes(
        &[("a1", 3), ("a2", 3), ("a3", 3), ("b1", 4), ("b2", 4)].map(|(name, cpus)| story.racked(name, cpus)),
    );
    story.open(queue("main", 0).flavors(&[&story.arrange("racks", &[BLOCK, RACK])], &[("cpu", "100")]));
    let train = story.submit(job("train", 2, in_a_rack()));
    train.runs_on("b1 b2");
    assert_eq!(train.workload().domains(), "b b");
    for pod in train.runs(2) {
        let selector = pod.at("/spec/nodeSelector");
        assert_eq!([&selector[BLOCK], &selector[RACK], &selector[HOST]], [&json!("east"), &json!("b"), &Value::Null]);
    }
    story.add_racked("b3");
    story.lose(&["b1"]);
    train.runs_on("b2 b3");
    assert_eq!(train.workload().times("Evicted=True"), 0);
}

#[test]
fn a_job_with_more_completions_than_parallelism_keeps_its_nodes_until_it_needs_fewer() {
    for mode in ["Indexed", "NonIndexed"] {
        let story = Story::begin();
        story.open(story.racks("a1 a2"));
        let waves = story.run(job("waves", 2, in_a_rack()).spec(json!({"completions": 5, "completionMode": mode})), 2);
        let next = story.submit(job("next", 1, pod(4)));
        for made in [2, 4] {
            waves.until("has its next wave", |_| waves.pods_made() == made);
            assert_eq!(waves.runs(2).len(), 2);
            next.is_held("WaitingForNodes");
            waves.finish();
        }
        let taken = next.hosts(1);
        waves.until("has its last pod", |_| waves.pods_made() == 5);
        assert_ne!(waves.hosts(1), taken);
        waves.finish();
        waves.workload().reaches("Finished=True/Succeeded");
        assert_eq!((waves.pods_made(), waves.workload().times("Evicted=True")), (5, 0));
    }
}

#[test]
fn a_node_in_two_flavors_has_its_room_counted_once() {
    let story = Story::begin();
    story.open(story.racks("a1"));
    story.open(queue("other", 0).flavors(&[&story.arrange("hosts", &[HOST])], &[("cpu", "100")]));
    // Its pod is never bound, so only its assignment tells of it.
    let first = story.submit(job("first", 1, pod(3).never_scheduled()));
    first.workload().reaches("Admitted=True");
    let second = story.submit(job("second", 1, pod(3)).queue("other"));
    second.is_held("WaitingForNodes");
    first.delete(&DeleteParams::background());
    second.runs_on("a1");
}

#[test]
fn the_last_pod_slot_of_a_node_goes_to_one_pod_set() {
    let story = Story::begin();
    story.open(story.racks(""));
    story.add_nodes(&[story.racked("a1", 4).offering("pods", "1")]);
    let pair = story.submit(subsets("pair", &[("one", 1, pod(1)), ("two", 1, pod(2))]));
    pair.is_held("WaitingForNodes");
    story.add_nodes(&[story.racked("a2", 1)]);
    pair.runs_on("a2 a1");
}

#[test]
fn pods_that_muster_does_not_manage_take_room_too() {
    let story = Story::begin();
    story.open(story.racks("a1 a2"));
    let filler = story.occupy("a1", pod(1).on(&story));
    let train = story.submit(job("train", 2, in_a_rack()));
    train.is_held("WaitingForNodes");
    filler.ends("Succeeded");
    train.runs_on("a1 a2");
}

#[test]
fn a_job_that_names_its_node_is_counted_there() {
    let story = Story::begin();
    story.open(story.racks("a1 a2"));
    let bound = story.submit(job("bound", 1, pod(4).spec(json!({"nodeName": story.global("a2")}))));
    assert_eq!((bound.hosts(1), bound.workload().domains()), ("a2".into(), "a2".into()));
    story.submit(job("next", 1, pod(4))).runs_on("a1");
}

#[test]
fn a_job_that_is_made_smaller_frees_nodes_and_one_that_grows_is_placed_anew() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 a3 b1 b2 b3 b4"));
    let train = story.submit(job("train", 3, in_a_rack()).indexed());
    train.runs_on("a1 a2 a3");
    let next = story.submit(job("next", 1, pod(4).at("a3")));
    train.edit(json!({"parallelism": 2, "completions": 2}));
    next.runs_on("a3");
    assert_eq!((train.hosts(2), train.pods_made()), ("a1 a2".into(), 3));

    train.edit(json!({"parallelism": 4, "completions": 4}));
    train.runs_on("b1 b2 b3 b4");
}

#[test]
fn only_the_pod_sets_whose_flavor_has_a_topology_are_placed() {
    let story = Story::begin();
    story.add_nodes(&["a1", "b1", "b2"].map(|name| story.racked(name, 4).offering(GPU, "8")));
    let group = |resource: &str, flavor: &str| json!({"coveredResources": [resource], "flavors": [{"name": flavor, "resources": [{"name": resource, "nominalQuota": 100}]}]});
    let groups = [group("cpu", "default"), group(GPU, &story.arrange("racks", &[RACK, HOST]))];
    story.open(queue("main", 0).spec(json!({"resourceGroups": groups})));
    let worker = in_a_rack().resources(json!({"limits": {"cpu": "1", GPU: "8"}}));
    let train = story.submit(subsets("train", &[("launcher", 1, pod(1)), ("worker", 2, worker)]));
    assert_eq!((train.hosts(3), train.workload().domains()), ("steady b1 b2".into(), "b1 b2".into()));
}
