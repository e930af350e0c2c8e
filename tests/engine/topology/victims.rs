//! Victims are chosen by their nodes, and full nodes or a full ResourceQuota can be a cause.

use muster::engine::policy::Victims;

use super::*;

fn scattered(queue: Queue) -> Cluster {
    let mut cluster = Cluster::on([queue], "a0 a1 a2", 4);
    cluster.run(["a0", "a1", "a2"].map(|host| job(host, "q", 1).on(host)));
    cluster
}

#[test]
fn an_owner_takes_back_one_whole_node() {
    let queues = [queue("q", 2).reclaiming(Victims::Any), queue("other", 2)].map(|it| it.under("all"));
    let mut cluster = Cluster::on(queues, "a0 a1", 2);
    cluster.run((0..4).map(|at| job(&format!("b{at}"), "other", 1).on(["a0", "a1"][at % 2])));
    assert_eq!(cluster.submit(pods("own", 1, 2).on_nodes()), ["own evicts b1, b3"]);
    assert_eq!(cluster.pass(10), ["10s: start own"]);
}

#[test]
fn full_nodes_alone_evict_only_for_any_limit() {
    let mut cluster = scattered(queue("q", 99).preempting());
    assert_eq!(cluster.submit(pods("train", 2, 4).priority(1).on_nodes()), NOTHING);
    cluster.set_queue(for_any_limit(queue("q", 99).preempting()));
    assert_eq!(cluster.decide(), ["train evicts a1, a2"]);
    assert_eq!(cluster.pass(10)[0], "10s: start train");
}

#[test]
fn and_only_whom_the_policy_exposes() {
    let mut cluster = scattered(for_any_limit(queue("q", 99).preempting()));
    cluster.set_priority("a2", 1);
    assert_eq!(cluster.submit(pods("all", 3, 4).priority(1).on_nodes()), NOTHING);
    assert_eq!(cluster.submit(pods("two", 2, 4).priority(1).on_nodes()), ["two evicts a0, a1"]);
}

#[test]
fn so_does_a_full_resource_quota_and_only_in_its_namespace() {
    let mut cluster = Cluster::new([queue("q", 99).preempting()]);
    cluster.limit("team", [resource_quota("cpu=4")]);
    cluster.run([job("early", "q", 2), job("late", "q", 2), job("elsewhere", "q", 2).namespace("other")]);
    assert_eq!(cluster.submit(job("high", "q", 2).priority(1)), NOTHING);
    cluster.set_queue(for_any_limit(queue("q", 99).preempting()));
    assert_eq!(cluster.decide(), ["high evicts late"]);
    assert_eq!(cluster.pass(10), ["10s: start high"]);
}

#[test]
fn a_topology_does_not_make_a_resource_quota_a_cause() {
    let mut cluster = Cluster::placing([queue("q", 99).preempting()], "a0", 8);
    cluster.limit("team", [resource_quota("cpu=4")]);
    cluster.run([job("low", "q", 4).packed()]);
    assert_eq!(cluster.submit(job("high", "q", 2).priority(1).packed()), NOTHING);
}

#[test]
fn a_lower_priority_goes_although_it_has_more() {
    let mut cluster = Cluster::placing([queue("q", 99).preempting()], "a0 a1 b0 b1", 4);
    cluster.run([pods("lowest", 2, 4).in_one(RACK), job("low", "q", 1).priority(1).packed()]);
    assert_eq!(cluster.submit(pods("train", 2, 4).priority(2).in_one(RACK)), ["train evicts lowest"]);
}

#[test]
fn a_borrower_goes_only_as_far_as_it_borrows() {
    let queues = [queue("q", 8).reclaiming(Victims::Any), queue("keeps", 3), queue("borrows", 0)];
    let mut cluster = Cluster::placing(queues.map(|it| it.under("all")), "a0 b0", 4);
    cluster.run([job("owned", "keeps", 1).on("a0").packed(), job("borrowed", "borrows", 3).on("b0").packed()]);
    assert_eq!(cluster.submit(pods("train", 1, 4).packed()), ["train evicts borrowed"]);
}
