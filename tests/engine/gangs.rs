//! Gangs start whole or not at all, and as large as there is free room for.

use crate::support::*;

fn size(cluster: &Cluster, name: &str) -> Vec<u32> {
    cluster.holding(name).assignment.counts().collect()
}

#[test]
fn of_two_gangs_that_each_fill_a_resource_quota_one_starts_and_one_waits() {
    let mut cluster = Cluster::new([]);
    cluster.slow_pods = true;
    cluster.limit("team", [resource_quota("requests.example.com/gpu=4")]);
    ["first", "second"].into_iter().for_each(|name| cluster.arrive(gang(name, 4).asking("example.com/gpu=1")));
    assert_eq!(cluster.decide(), ["start first"]);
    assert_eq!(size(&cluster, "first"), [4]);
    assert_eq!(cluster.finish("first"), ["start second"]);
}

#[test]
fn a_waiting_gang_says_how_many_of_its_pods_fit_and_reserves_none() {
    let mut cluster = Cluster::new([queue("q", 6)]);
    cluster.run([job("running", "q", 2)]);
    assert_eq!(cluster.submit(gang("train", 1).and(1).pods(4).queued_in("q")), NOTHING);
    assert_eq!(cluster.wait("train").partial.unwrap().fits, [1, 3]);
    assert!(cluster.why("train").starts_with("4 of 5 pods fit. "));
    assert_eq!(cluster.submit(job("small", "q", 4)), ["start small"]);
}

#[test]
fn an_elastic_gang_grows_to_the_tighter_limit_and_is_charged_for_all() {
    for (queue_cpu, hard, expected) in [(100, "cpu=5", 5), (4, "cpu=5", 4), (8, "cpu=100", 8)] {
        let mut cluster = Cluster::new([queue("q", queue_cpu)]);
        cluster.limit("team", [resource_quota(hard)]);
        cluster.run([gang("elastic", 8).at_least(3).queued_in("q")]);
        assert_eq!(size(&cluster, "elastic"), [expected]);
        assert_eq!(cluster.submit(job("next", "q", 1)), NOTHING);
    }
}

#[test]
fn every_subset_gets_its_minimum_and_the_rest_goes_in_order() {
    let mut cluster = Cluster::new([queue("q", 7)]);
    cluster.run([gang("pair", 4).at_least(1).and(1).pods(8).at_least(2).queued_in("q")]);
    assert_eq!(size(&cluster, "pair"), [4, 3]);
}

#[test]
fn nobody_is_evicted_for_pods_above_the_minimum() {
    let mut cluster = Cluster::new([queue("q", 6).preempting()]);
    cluster.run([job("spared", "q", 3), job("evicted", "q", 3)]);
    assert_eq!(cluster.submit(gang("elastic", 6).at_least(2).queued_in("q").priority(1)), ["elastic evicts evicted"]);
    assert_eq!(cluster.pass(10), ["10s: start elastic"]);
    assert_eq!(size(&cluster, "elastic"), [3]);
}
