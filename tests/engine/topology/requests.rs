//! A request that cannot be met is told why, and holds up nobody.

use muster::engine::placement::{Domains, HOSTNAME};
use muster::engine::workload::{Assignment, Charged, Grant, Reassigns, Run};

use super::*;

/// The code and the words for a gang that must not start. Other work does.
#[track_caller]
fn refusal(cluster: &mut Cluster, gang: Job) -> (&'static str, String) {
    let name = gang.name.clone();
    assert_eq!(cluster.submit(gang), NOTHING);
    cluster.run([job("other", "q", 1).packed()]);
    cluster.finish("other");
    (cluster.wait(&name).reason.code(), cluster.why(&name))
}

#[test]
fn the_cause_is_named() {
    let cases = [
        (
            pods("g", 2, 1).in_one("row"),
            "NoMatchingFlavor",
            "the topology has no level row, only rack, kubernetes.io/hostname",
        ),
        (pods("g", 2, 1).in_one(HOSTNAME).sliced(2, RACK), "NoMatchingFlavor", "its slices' level rack is wider than"),
        (pods("g", 3, 4).in_one(RACK), "TopologyPlacementFailed", "At most 2 would fit if nothing else ran"),
        (pods("g", 2, 3).sliced(2, HOSTNAME), "TopologyPlacementFailed", "each 2 in one kubernetes.io/hostname"),
        (pods("g", 2, 4).in_one(RACK).and(4).pods(2).in_one(RACK), "WaitingForNodes", "not beside its other pod sets"),
    ];
    for (gang, code, words) in cases {
        let told = refusal(&mut Cluster::placing([queue("q", 99)], "a0 a1 b0", 4), gang);
        assert!(told.0 == code && told.1.contains(words), "{told:?}");
    }
    let (_, why) = refusal(&mut Cluster::on([queue("q", 99)], "a0", 4), pods("g", 1, 1).in_one(RACK));
    assert!(why.contains("there is no topology, and it asks for one"), "{why}");
}

#[test]
fn two_nodes_with_one_hostname_are_left_out_and_named() {
    let mut cluster = Cluster::placing([queue("q", 99)], "a0 a1", 4);
    cluster.set_node("twin", Some(racked("a1", 4)));
    let (_, why) = refusal(&mut cluster, pods("g", 2, 4).in_one(RACK));
    assert!(why.ends_with("The nodes a1 and twin are left out, because both have the hostname a1"), "{why}");
    cluster.set_node("twin", None);
    assert_eq!(cluster.decide(), ["start g"]);
}

#[test]
fn a_last_slice_that_is_not_full_is_placed_too() {
    let mut cluster = Cluster::placing([queue("q", 99)], "a0 a1 a2", 3);
    cluster.run([pods("g", 5, 1).sliced(2, HOSTNAME)]);
    assert_eq!(cluster.domains("g"), "a0 a0 a1 a1 a2");
}

#[test]
fn a_search_that_gives_up_says_so() {
    let mut cluster = Cluster::placing([queue("q", 9999)], "a00", 20);
    // No node takes three of its pods, and no two nodes are alike.
    for (at, name) in rack(30).split(' ').enumerate() {
        cluster.set_node(name, Some(racked(name, 270 + at as i64)));
    }
    let (_, why) = refusal(&mut cluster, pods("g", 30, 100).packed().and(101).pods(31).packed());
    assert!(why.ends_with("The search gave up at its limit of steps, so there may be a way"), "{why}");
}

#[test]
fn absurd_counts_and_sizes_overflow_nothing() {
    let plenty = queue_of("q", &[("default", "cpu=9223372036854775807")]);
    let (most, mut cluster) =
        (i32::MAX.cast_unsigned(), Cluster::placing([for_any_limit(plenty.preempting())], "a0 a1 b0", 4));
    cluster.run([job("low", "q", 1).priority(-1).packed()]);
    let gangs = [
        pods("many", most, 1).in_one(RACK),
        pods("weightless", most, 0).packed().and(0).pods(most).packed().and(0).pods(u32::MAX).sliced(most, RACK),
        pods("one-slice", most, 1).sliced(most, HOSTNAME),
        pods("heavy", 1, i64::MAX / 2).packed().and(i64::MAX / 4).in_one(RACK),
    ];
    for gang in gangs {
        assert_eq!(refusal(&mut cluster, gang).0, "TopologyPlacementFailed");
    }
    cluster.run([pods("elastic", most, 1).at_least(1).in_one(RACK)]);
    assert_eq!(cluster.holding("elastic").assignment.0[0].count, 8);
}

#[test]
fn nor_does_running_work_that_awaits_domains_for_them() {
    let mut cluster = Cluster::placing([queue("q", 4)], "a0", 4);
    cluster.arrive(pods("many", i32::MAX.cast_unsigned(), 0).packed());
    let Work { job, rank, .. } = &cluster.world.work[&cluster.id("many")];
    let (flavors, domains) = (vec![("cpu".into(), "default".into())], Some(Domains::default()));
    let grant = Grant { count: job.shape.pod_sets[0].count, flavors, domains, ..Grant::default() };
    let work = Charged::new(*rank, Some("q".into()), "team".into(), cluster.now, Default::default());
    let run = Run { reassigns: Reassigns::Freely, ..Run::default() };
    cluster.engine.charge(Charged { unbound: Some((job.shape.clone().into(), Assignment(vec![grant]))), run, ..work });
    assert_eq!(cluster.engine.decide(cluster.now), []);
    let reason = cluster.engine.lacking(rank.id).and_then(|it| it.reason.as_ref()).unwrap();
    assert_eq!(reason.code(), "TopologyPlacementFailed");
}
