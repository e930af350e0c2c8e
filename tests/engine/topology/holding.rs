//! Claims and reserved starts hold named nodes, also against pods that go wherever the scheduler puts them.

use muster::engine::units::Time;

use super::*;

#[test]
fn a_claim_holds_its_free_nodes_too_across_a_restart() {
    let mut cluster = Cluster::placing([queue("q", 99).preempting(), queue("other", 99)], "a0 a1 b0 b1", 4);
    cluster.run([job("one", "q", 4).on("a0").packed(), job("two", "q", 3).on("b0").packed()]);
    assert_eq!(cluster.submit(pods("train", 2, 4).priority(1).in_one(RACK)), ["train evicts two"]);
    cluster.run([job("beside", "other", 4).packed()]);
    assert_eq!(cluster.domains("beside"), "a1");
    assert_eq!(cluster.submit(job("small", "other", 1).packed()), NOTHING);
    cluster.restart();
    assert_eq!(cluster.pass(9), NOTHING);
    assert_eq!(cluster.decide(), NOTHING);
    assert_eq!(cluster.pass(1), ["10s: start train"]);
    assert_eq!(cluster.domains("train"), "b0 b1");
}

#[test]
fn a_claim_whose_node_is_lost_takes_another() {
    let mut cluster = Cluster::placing([queue("q", 99).preempting()], "a0 a1 a2", 4);
    cluster.run([job("one", "q", 4).packed(), job("two", "q", 4).packed()]);
    assert_eq!(cluster.submit(pods("train", 2, 4).priority(1).in_one(RACK)), ["train evicts two"]);
    cluster.set_node("a2", None);
    assert_eq!(cluster.decide(), ["train evicts one"]);
    assert_eq!(cluster.pass(10), ["10s: start train"]);
}

#[test]
fn it_takes_none_of_a_later_claim_nor_crowds_out_work_that_has_started() {
    let mut cluster = Cluster::placing([queue("q", 99).preempting()], "a0 a1", 4);
    cluster.run([job("one", "q", 4).packed(), job("two", "q", 4).packed()]);
    assert_eq!(cluster.submit(pods("first", 1, 4).priority(1).packed()), ["first evicts two"]);
    assert_eq!(cluster.submit(pods("second", 1, 4).priority(1).packed()), ["second evicts one"]);
    cluster.set_node("a1", None);
    assert_eq!(cluster.decide(), NOTHING);
    assert_eq!(by_rank(cluster.engine.claim_of(cluster.id("second")).unwrap()), ["a0"]);
    cluster.slow_pods = true;
    assert_eq!(cluster.pass(10), ["10s: unclaim first", "10s: start second"]);
    assert!(cluster.engine.lacking(cluster.id("second")).is_none());
}

/// Two of four nodes come free in ten minutes, and a gang of three has that start.
fn reserved(mut cluster: Cluster) -> Cluster {
    cluster.run(["a0", "a1"].map(|host| job(host, "q", 2).on(host).within(600).packed()));
    assert_eq!(cluster.submit(pods("train", 3, 2).on_nodes().packed()), NOTHING);
    assert_eq!(cluster.engine.reserved_start(cluster.id("train")), Some(Time(600_000)));
    cluster
}

fn backfilling() -> [Queue; 1] {
    [queue("q", 8).with(|spec| spec.tuning.backfill = true)]
}

#[test]
fn work_passes_a_reserved_start_only_if_that_holds_wherever_it_lands() {
    for slow_pods in [false, true] {
        let mut cluster = reserved(Cluster::on(backfilling(), "a0 a1 a2 a3", 2));
        cluster.slow_pods = slow_pods;
        cluster.run([job("first", "q", 1).within(86_400)]);
        assert_eq!(cluster.submit(job("second", "q", 1).within(86_400)), NOTHING);
        cluster.restart();
        assert_eq!(cluster.decide(), NOTHING);
        cluster.run([job("brief", "q", 1).within(60)]);
    }
}

#[test]
fn in_a_topology_both_pass_on_the_node_that_is_spare() {
    let mut cluster = reserved(Cluster::placing(backfilling(), "a0 a1 a2 a3", 2));
    cluster.run(["first", "second"].map(|name| job(name, "q", 1).within(86_400).packed()));
    assert_eq!(cluster.domains("first"), cluster.domains("second"));
    cluster.finish("a0");
    assert_eq!(cluster.finish("a1"), ["start train"]);
}

#[test]
fn work_that_could_land_on_claimed_nodes_waits_and_other_work_does_not() {
    let mut cluster = Cluster::on([for_any_limit(queue("q", 99).preempting())], "a0 a1", 4);
    cluster.run([job("low", "q", 3).on("a0"), job("high", "q", 2).on("a1").priority(2)]);
    assert_eq!(cluster.submit(pods("train", 1, 4).priority(1).on_nodes()), ["train evicts low"]);
    assert_eq!(cluster.submit(job("anywhere", "q", 1)), NOTHING);
    cluster.run([job("elsewhere", "q", 1).on("a1")]);
    assert_eq!(cluster.pass(10)[..2], ["10s: start train", "10s: start low"]);
}

#[test]
fn pods_that_have_yet_to_land_count_together() {
    let mut cluster = Cluster::on([for_any_limit(queue("q", 99).preempting())], "a0 a1", 4);
    cluster.run([job("low", "q", 3).on("a0"), job("high", "q", 2).on("a1").priority(2)]);
    assert_eq!(cluster.submit(pods("train", 1, 3).priority(1).on_nodes()), ["train evicts low"]);
    cluster.slow_pods = true;
    cluster.run([job("first", "q", 1).priority(2)]);
    assert_eq!(cluster.submit(job("second", "q", 1).priority(2)), NOTHING);
}

#[test]
fn two_claimants_do_not_wait_for_each_other() {
    let mut cluster = Cluster::on([queue("q", 8).preempting()], "a0 a1", 4);
    cluster.run([job("one", "q", 4), job("two", "q", 4)]);
    assert_eq!(cluster.submit(pods("first", 2, 2).priority(1).on_nodes()), ["first evicts two"]);
    assert_eq!(cluster.submit(pods("second", 2, 2).priority(1).on_nodes()), ["second evicts one"]);
    assert_eq!(cluster.pass(10), ["10s: start first", "10s: start second"]);
}

#[test]
fn in_racks_without_hosts_the_scheduler_still_chooses_the_node() {
    let mut cluster = Cluster::placing(backfilling(), "a0 a1 a2 a3", 2);
    cluster.set_levels(&[RACK]);
    let mut cluster = reserved(cluster);
    cluster.slow_pods = true;
    cluster.run([job("first", "q", 1).within(86_400).packed()]);
    assert_eq!(cluster.submit(job("second", "q", 1).within(86_400).packed()), NOTHING);
}

#[test]
fn where_a_node_cannot_take_both_the_claim_gives_way_to_work_that_has_started() {
    let mut cluster = Cluster::placing([queue("q", 99).preempting()], "a0", 4);
    cluster.run([job("low", "q", 2).packed()]);
    cluster.slow_pods = true;
    cluster.run([job("started", "q", 2).priority(2).packed()]);
    assert_eq!(cluster.submit(job("high", "q", 2).priority(1).packed()), ["high evicts low"]);
    ["a0", "a1"].into_iter().for_each(|name| cluster.set_node(name, Some(racked(name, 2))));
    assert_eq!(cluster.decide(), ["start high"]);
    assert_eq!(["started", "high"].map(|name| cluster.domains(name)), ["a0", "a1"]);
}
