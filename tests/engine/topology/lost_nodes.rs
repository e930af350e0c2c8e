//! Running work gets other nodes for the pods that have lost theirs.

use muster::engine::placement::{Bound, HOSTNAME, HostPort, NodeSpec, Occupant, Placeable, Taint};
use muster::engine::policy::Victims;

use super::*;

fn failed(cluster: &Cluster, name: &str) -> Option<String> {
    Some(cluster.engine.lacking(cluster.id(name))?.failed.concat().join(" "))
}

fn not_ready(name: &str) -> Option<NodeSpec> {
    let taint = Taint { key: "node.kubernetes.io/not-ready".into(), value: String::new(), effect: "NoSchedule".into() };
    Some(NodeSpec { taints: vec![taint], ..racked(name, 4) })
}

#[test]
fn a_gang_of_sixteen_evicts_one_borrower_for_the_node_that_it_lost() {
    let queues = [queue("q", 72).reclaiming(Victims::Any), queue("other", 0)].map(|it| it.under("all"));
    let mut cluster = Cluster::placing(queues, &rack(18), 4);
    cluster.run([
        pods("train", 16, 4).in_one(RACK),
        job("early", "other", 4).packed(),
        job("late", "other", 4).packed(),
    ]);
    let after = cluster.domains("train").replace("a03", "a17");
    cluster.set_node("a03", None);
    assert_eq!(cluster.decide(), [format!("train goes on in {after}, and train evicts late")]);
    cluster.restart();
    assert_eq!([cluster.decide(), cluster.pass(60)].concat(), NOTHING);
    assert_eq!(cluster.holding("train").seats.len(), 16);
}

#[test]
fn a_node_that_is_not_ready_is_kept_while_its_pods_live_and_replaced_before_they_come() {
    let mut cluster = Cluster::placing([queue("q", 99)], "a0 a1 a2 a3", 4);
    cluster.run([pods("running", 1, 4).packed()]);
    cluster.slow_pods = true;
    cluster.run([pods("gated", 2, 4).in_one(RACK)]);
    ["a0", "a1"].into_iter().for_each(|name| cluster.set_node(name, not_ready(name)));
    assert_eq!([cluster.decide(), cluster.pass(30)].concat(), ["gated goes on in a3 a2"]);
    assert_eq!(failed(&cluster, "running"), None);
}

#[test]
fn with_no_node_in_its_rack_it_waits_and_gets_the_next_before_waiting_work() {
    let mut cluster = Cluster::placing([queue("q", 99)], "a0 a1 b0", 4);
    cluster.run([pods("train", 2, 4).in_one(RACK)]);
    cluster.set_node("a0", None);
    assert_eq!(cluster.decide(), NOTHING);
    assert_eq!(failed(&cluster, "train").unwrap(), "a0");
    // A forecast follows the alarms, and would never get past its tries.
    assert_eq!((cluster.engine.next_decision().is_some(), cluster.engine.next_alarm()), (true, None));
    assert_eq!(cluster.submit(pods("next", 2, 4).packed()), NOTHING);
    cluster.set_node("a2", Some(racked("a2", 4)));
    assert_eq!(cluster.decide(), ["train goes on in a2 a1"]);
    assert_eq!(failed(&cluster, "train"), None);
}

#[test]
fn work_that_is_no_gang_takes_what_there_is_but_never_leaves_its_rack_in_part() {
    for (wish, decided) in [(None, &["job goes on in b0 a1"][..]), (Some(RACK), &[])] {
        let mut cluster = Cluster::placing([queue("q", 99)], "a0 a1", 4);
        let job = job("job", "q", 4).pods(2).packed();
        cluster.run([wish.into_iter().fold(job, Job::in_one)]);
        cluster.set_node("b0", Some(racked("b0", 4)));
        ["a0", "a1"].into_iter().for_each(|name| cluster.set_node(name, None));
        assert_eq!(cluster.decide(), decided);
    }
}

#[test]
fn a_place_whose_room_or_host_port_another_pod_has_taken_is_replaced() {
    let ports = vec![HostPort { port: 80, protocol: "TCP".into(), address: None }];
    let strangers = [
        Occupant { requests: amounts("cpu=3"), ..Occupant::default() },
        Occupant { ports: ports.clone(), ..Occupant::default() },
    ];
    for stranger in strangers {
        let (mut cluster, mut web) = (Cluster::placing([queue("q", 99)], "a0 a1", 4), job("web", "q", 2));
        let occupant = Occupant { ports: ports.clone(), ..web.occupant(&web.shape.pod_sets[0]) }.into();
        web.shape.pod_sets[0].topology =
            Some(Placeable { request: Default::default(), occupant, is_marked: false }.into());
        cluster.slow_pods = true;
        cluster.run([web]);
        cluster.engine.replace_bound(None, Some(&Bound { node: "a0".into(), occupant: stranger.into() }));
        assert_eq!(cluster.decide(), ["web goes on in a1"]);
    }
}

#[test]
fn so_is_one_whose_node_has_another_hostname_now() {
    let mut cluster = Cluster::placing([queue("q", 99)], "a0", 4);
    cluster.slow_pods = true;
    cluster.run([job("job", "q", 2).in_one(HOSTNAME)]);
    cluster.set_node("a0", Some(racked("a9", 4)));
    assert_eq!(cluster.decide(), ["job goes on in a9"]);
}

#[test]
fn pods_keep_to_their_rack_when_its_nodes_leave_the_flavor_or_the_flavor_is_gone() {
    for flavor in [Some(in_racks("rack=b")), None] {
        let mut cluster = Cluster::placing([queue("q", 99)], "a0 a1 b0 b1 b2", 4);
        cluster.run([pods("train", 2, 4).in_one(RACK)]);
        cluster.set_flavor("default", flavor);
        cluster.set_node("a1", None);
        assert_eq!(cluster.decide(), NOTHING);
        assert_eq!(failed(&cluster, "train").unwrap(), "a1");
    }
}

#[test]
fn a_node_is_closed_by_each_taint_of_its_state_although_pods_tolerate_those_for_a_while() {
    for state in ["unschedulable", "not-ready", "unreachable"] {
        let taint =
            Taint { key: format!("node.kubernetes.io/{state}"), value: String::new(), effect: "NoExecute".into() };
        assert!(!NodeSpec { taints: vec![taint], ..racked("a0", 4) }.is_usable(), "{state}");
    }
}

#[test]
fn the_room_of_another_works_victim_is_taken_only_once_its_eviction_is_stored() {
    let queues = [queue("q", 16).reclaiming(Victims::Any), queue("other", 0)].map(|it| it.under("all"));
    let mut cluster = Cluster::placing(queues, "a0 a1 a2 a3", 4);
    cluster.run([pods("one", 1, 4).packed(), pods("two", 1, 4).packed(), job("guest", "other", 4).pods(2).packed()]);
    ["a0", "a1"].into_iter().for_each(|name| cluster.set_node(name, None));
    let decisions = cluster.engine.propose(cluster.now);
    let lines = Vec::from_iter(decisions.into_iter().map(|decision| cluster.carry_out(decision)));
    assert_eq!(lines, ["one goes on in a2, and one evicts guest"]);
    assert_eq!(cluster.pass(1), ["1s: two goes on in a3"]);
}
