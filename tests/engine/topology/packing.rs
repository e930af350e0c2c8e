//! Work goes where it leaves nodes and racks whole, and counts each node once.

use muster::engine::placement::NodeSpec;

use super::*;

fn two_flavors(cpu: &str) -> Queue {
    queue_of("q", &[("default", cpu), ("spot", cpu)])
}

fn pooled(name: &str, pool: &str, cpu: i64) -> Option<NodeSpec> {
    let mut node = racked(name, cpu);
    labels(pool).into_iter().for_each(|(key, value)| node.labels.insert(key, value));
    Some(node)
}

#[test]
fn forty_small_pods_leave_room_for_a_gang_of_whole_nodes() {
    let mut cluster = Cluster::placing([queue("q", 320)], &rack(40), 8);
    cluster.run((0..40).map(|at| job(&format!("small{at}"), "q", 1).packed()));
    cluster.run([pods("train", 35, 8).in_one(RACK)]);
}

#[test]
fn a_rack_that_is_begun_is_filled_before_a_whole_one() {
    let mut cluster = Cluster::placing([queue_of("q", &[("default", "example.com/gpu=99")])], "a0", 4);
    for name in ["a0", "a1", "b0", "b1", "b2"] {
        cluster.set_node(name, Some(NodeSpec { allocatable: amounts("example.com/gpu=8 pods=9"), ..racked(name, 0) }));
    }
    let gpus = |name, count: u32| job(name, "q", 0).asking(&format!("example.com/gpu={count}")).packed();
    cluster.run([gpus("first", 1).on("b1"), gpus("small", 3), gpus("large", 8)]);
    assert_eq!(["small", "large"].map(|name| cluster.domains(name)), ["b1", "b0"]);
}

#[test]
fn work_passes_over_a_flavor_whose_nodes_are_fragmented() {
    let mut cluster = Cluster::placing([two_flavors("cpu=99").preempting()], "a0 a1", 8);
    cluster.set_flavor("default", Some(in_racks("rack=a")));
    cluster.set_flavor("spot", Some(in_racks("rack=b")));
    cluster.set_node("b0", Some(racked("b0", 8)));
    cluster.run(["a0", "a1"].map(|host| job(host, "q", 1).on(host).packed()));
    cluster.run([job("large", "q", 8).priority(1).packed()]);
    assert_eq!(cluster.domains("large"), "b0");
}

#[test]
fn a_node_in_two_flavors_has_its_room_once() {
    let mut cluster = Cluster::placing([two_flavors("cpu=4")], "a0", 6);
    cluster.set_flavor("spot", Some(in_racks("rack=a")));
    cluster.run([job("first", "q", 4).packed()]);
    assert_eq!(cluster.submit(job("second", "q", 4).packed()), NOTHING);
    assert_eq!(cluster.wait("second").reason.code(), "WaitingForNodes");
}

#[test]
fn its_last_pod_slot_goes_to_one_pod_set() {
    let mut cluster = Cluster::placing([two_flavors("cpu=1")], "a0", 8);
    cluster.set_flavor("spot", Some(in_racks("rack=a")));
    cluster.set_node("a0", Some(NodeSpec { allocatable: amounts("cpu=8 pods=1"), ..racked("a0", 8) }));
    assert_eq!(cluster.submit(pods("pair", 1, 1).packed().and(1).packed()), NOTHING);
    cluster.set_node("a0", Some(NodeSpec { allocatable: amounts("cpu=8 pods=2"), ..racked("a0", 8) }));
    assert_eq!(cluster.decide(), ["start pair"]);
}

#[test]
fn a_pod_set_leaves_its_first_flavor_to_one_that_has_no_other() {
    let mut cluster = Cluster::placing([two_flavors("cpu=99")], "a0", 8);
    cluster.set_flavor("default", Some(in_racks("pool=large")));
    cluster.set_flavor("spot", Some(in_racks("pool=small")));
    cluster.set_node("a0", pooled("a0", "pool=large", 8));
    cluster.set_node("b0", pooled("b0", "pool=small", 2));
    cluster.run([pods("pair", 1, 2).packed().and(8).packed()]);
    assert_eq!(cluster.domains("pair"), "b0 a0");
}

#[test]
fn a_group_changes_its_flavor_together() {
    let mut cluster = Cluster::placing([two_flavors("cpu=99")], "a0 b0 b1 b2", 8);
    cluster.set_flavor("default", Some(in_racks("rack=a")));
    cluster.set_flavor("spot", Some(in_racks("rack=b")));
    let grouped = |job: Job| job.in_one(RACK).wishing(|request| request.group = Some("all".into()));
    cluster.run([grouped(grouped(pods("serve", 1, 1)).and(8).pods(2))]);
    assert_eq!(cluster.domains("serve"), "b2 b0 b1");
}

#[test]
fn an_elastic_gang_takes_what_its_best_rack_has() {
    let mut cluster = Cluster::placing([queue("q", 99)], "a0 a1 b0 b1 b2", 4);
    cluster.run([pods("train", 5, 4).at_least(2).in_one(RACK)]);
    assert_eq!(cluster.domains("train"), "b0 b1 b2");
}
