//! Movable work starts again elsewhere to clear a rack, whatever its priority, and keeps its quota.

use std::time::Duration;

use muster::engine::Decision;
use muster::engine::policy::Tuning;
use muster::engine::workload::Stage;

use super::*;

const MOVE: [&str; 2] = ["small moves to b0", "train evicts small"];

/// Each of two racks has a node that is begun, and only the work in the first may move.
fn split(tune: impl FnOnce(&mut Tuning)) -> Cluster {
    let movers = queue("movers", 1).with(|spec| spec.tuning.movable = true).with(|spec| tune(&mut spec.tuning));
    let mut cluster = Cluster::placing([queue("q", 99), movers], "a0 a1 b0 b1", 4);
    cluster.run([job("small", "movers", 1).priority(9).packed(), job("fixed", "q", 3).on("b0").packed()]);
    cluster.pass(5);
    cluster
}

fn train() -> Job {
    pods("train", 2, 4).in_one(RACK)
}

#[test]
fn it_keeps_its_quota_and_its_seat_across_a_restart() {
    let mut cluster = split(|_| {});
    assert_eq!(cluster.submit(train()), MOVE);
    assert_eq!(cluster.submit(job("for-quota", "movers", 1).packed()), NOTHING);
    assert_eq!(cluster.submit(job("for-the-seat", "q", 1).on("b0").packed()), NOTHING);
    cluster.restart();
    assert_eq!(cluster.decide(), NOTHING);
    assert_eq!(cluster.pass(10), ["15s: start train"]);
    assert_eq!(["small", "train"].map(|name| cluster.domains(name)), ["b0", "a0 a1"]);
}

#[test]
fn it_moves_once_an_hour() {
    let mut cluster = split(|_| {});
    assert_eq!(cluster.submit(train()), MOVE);
    cluster.pass(10);
    ["train", "fixed"].into_iter().for_each(|name| _ = cluster.finish(name));
    cluster.run([job("fixed", "q", 3).on("a0").packed()]);
    assert_eq!(cluster.submit(train()), NOTHING);
    cluster.restart();
    assert_eq!(cluster.decide(), NOTHING);
    assert_eq!(cluster.pass(3595), ["3605s: small moves to a0", "3605s: train evicts small"]);
}

#[test]
fn it_has_its_minimum_runtime_first() {
    let mut cluster = split(|tuning| tuning.min_runtime = Duration::from_secs(60));
    assert_eq!(cluster.submit(train()), NOTHING);
    assert_eq!(cluster.pass(60), MOVE.map(|line| format!("60s: {line}")));
}

#[test]
fn it_stays_if_that_would_end_it_or_if_it_has_no_other_seat() {
    let mut all = [split(|it| it.movable = false), split(|it| it.terminate = true), split(|_| {}), split(|_| {})];
    all[2].report("small", |run| run.survives_eviction = false);
    all[3].run([job("b0", "q", 1).on("b0").packed(), job("b1", "q", 4).on("b1").packed()]);
    for mut cluster in all {
        assert_eq!([cluster.submit(train()), cluster.pass(7200)].concat(), NOTHING);
    }
}

#[test]
fn it_is_spared_and_frees_its_seat_if_the_gang_goes_away() {
    let mut cluster = split(|_| {});
    cluster.arrive(train());
    let (small, now) = (cluster.id("small"), cluster.now);
    assert!(matches!(cluster.engine.propose(now)[..], [Decision::Move { .. }, Decision::Preempt { .. }]));
    assert_eq!(cluster.engine.end_turn(), []);
    cluster.engine.remove(cluster.id("train"));
    assert_eq!(cluster.engine.propose(now), [Decision::Spare { id: small }]);
    assert_eq!(cluster.engine.stage(small), Some(Stage::Running));
    cluster.run([job("for-the-seat", "q", 1).on("b0").packed()]);
}

#[test]
fn a_seat_that_is_lost_meanwhile_is_replaced() {
    let mut cluster = split(|_| {});
    assert_eq!(cluster.submit(train()), MOVE);
    cluster.set_node("b0", Some(cordoned(racked("b0", 4))));
    assert_eq!(cluster.pass(10), ["15s: small goes on in b1", "15s: start train"]);
}
