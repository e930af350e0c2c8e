//! Quota that follows the nodes, and nodes that are due for maintenance.

use std::time::Duration;

use fastrand::Rng;
use muster::engine::placement::{Flavor, NodeSpec, Window};
use muster::engine::policy::Victims;
use muster::engine::units::{Amount, Time};
use muster::engine::{Decision, EvictionWrite};

use crate::support::*;

fn following(resource: &str) -> Option<Flavor> {
    Some(Flavor { follows: Some(Ok(vec![resource.into()])), ..Flavor::default() })
}

fn share(cluster: &Cluster, queue: &str, resource: &str) -> Amount {
    cluster.engine.quota(&queue.into(), &("default".into(), resource.into())).unwrap().nominal
}

fn due(name: &str, start: i64, end: i64) -> Option<NodeSpec> {
    Some(NodeSpec { maintenance: Some(Window { start: Time(start * 1000), end: Time(end * 1000) }), ..racked(name, 4) })
}

fn lasting(mut job: Job, seconds: u64) -> Job {
    job.shape.lasts = Some(Duration::from_secs(seconds));
    job
}

#[test]
fn a_lost_node_is_everybodys_loss_and_evicts_nobody_by_itself() {
    let queues = [("a", 3), ("b", 1)].map(|(name, cpu)| queue(name, cpu).under("all").reclaiming(Victims::Any));
    let mut cluster = Cluster::on(queues, "a1 a2 b1 b2", 4);
    cluster.set_flavor("default", following("cpu"));
    cluster.run([job("x", "a", 4), job("y", "a", 4)]);
    assert_eq!(["a", "b"].map(|queue| share(&cluster, queue, "cpu")), [12, 4].map(Amount::units));
    cluster.pass(600);

    cluster.set_node("b1", None);
    cluster.set_node("b2", Some(cordoned(racked("b2", 4))));
    assert_eq!(cluster.decide(), NOTHING);
    assert_eq!(["a", "b"].map(|queue| share(&cluster, queue, "cpu")), [6, 2].map(Amount::units));
    assert_eq!(cluster.submit(job("z", "b", 2)), ["z evicts y"]);
    assert_eq!(cluster.pass(600), ["610s: start z"]);

    cluster.set_node("c1", Some(racked("c1", 4)));
    assert_eq!(cluster.decide(), ["start y"]);
}

#[test]
fn a_flapping_node_changes_the_shares_less_and_less_often() {
    let mut cluster = Cluster::on([queue("a", 1)], "a1 a2", 4);
    cluster.set_flavor("default", following("cpu"));
    let mut shares = Vec::from_iter((0..600).map(|second| {
        cluster.set_node("a2", (second % 14 < 7).then(|| racked("a2", 4)));
        cluster.decide();
        cluster.pass(1);
        share(&cluster, "a", "cpu")
    }));
    shares.dedup();
    assert!((2..20).contains(&shares.len()), "{} changes", shares.len());
    cluster.pass(60);
    assert_eq!(share(&cluster, "a", "cpu"), Amount::units(4));
}

#[test]
fn a_flavor_that_shares_nodes_with_another_keeps_its_quotas_as_written() {
    let mut cluster = Cluster::on([queue_of("a", &[("default", "cpu=1"), ("spot", "cpu=1")])], "a1", 4);
    cluster.set_flavor("default", following("cpu"));
    cluster.decide();
    assert_eq!(share(&cluster, "a", "cpu"), Amount::units(1));
    assert_eq!(
        cluster.engine.supply(&"default".into()),
        Some(&Err("it shares the node a1 with the flavor spot".into()))
    );
}

#[test]
fn shares_of_devices_are_whole_and_add_up_to_what_the_nodes_have() {
    for seed in seeds(200) {
        let mut rng = Rng::with_seed(seed);
        let (written, devices) = ([0; 4].map(|least| rng.i64(least..9) + 1), rng.i64(1..100));
        let names = ["a", "b", "c", "d"];
        let mut cluster =
            Cluster::new((0..4).map(|at| queue_of(names[at], &[("default", &format!("gpu={}", written[at]))])));
        cluster.set_node("n", Some(NodeSpec { allocatable: amounts(&format!("gpu={devices}")), ..node(1) }));
        cluster.set_flavor("default", following("gpu"));
        cluster.decide();
        let shares = names.map(|queue| share(&cluster, queue, "gpu").as_units());
        assert_eq!(shares.iter().sum::<f64>(), devices as f64, "seed {seed}");
        for (share, own) in shares.into_iter().zip(written) {
            let exact = (own * devices) as f64 / written.iter().sum::<i64>() as f64;
            assert!(share.fract() == 0.0 && (share - exact).abs() < 1.0, "seed {seed}: {shares:?} of {written:?}");
        }
    }
}

#[test]
fn a_node_that_is_due_takes_only_work_that_ends_in_time() {
    let mut cluster = Cluster::placing([queue("a", 99)], "a1", 4);
    cluster.set_node("a1", due("a1", 1000, 2000));
    cluster.run([lasting(job("short", "a", 1).packed(), 900)]);
    assert_eq!(cluster.submit(lasting(job("long", "a", 1).packed(), 1100)), NOTHING);
    assert_eq!(cluster.submit(job("endless", "a", 1).packed()), NOTHING);
    assert!(cluster.why("long").contains("maintenance"), "{}", cluster.why("long"));
    cluster.finish("short");
    assert_eq!(cluster.pass(3000), ["2000s: start long", "2000s: start endless"]);
}

#[test]
fn work_that_would_stay_leaves_just_in_time_and_goes_on_elsewhere() {
    let mut cluster = Cluster::placing([queue("a", 99)], "a1 b1", 4);
    cluster.run([job("train", "a", 4).packed()]);
    cluster.report("train", |run| run.longest_drain = Some(Duration::from_secs(40)));
    cluster.set_node("a1", due("a1", 1000, 2000));
    assert_eq!(cluster.pass(1000), ["960s: stop train", "970s: start train"]);
    assert_eq!(cluster.domains("train"), "b1");
}

#[test]
fn a_node_that_is_due_has_not_failed_for_pods_that_are_on_their_way_there() {
    let mut cluster = Cluster::placing([queue("a", 99)], "a1 b1", 4);
    cluster.slow_pods = true;
    cluster.run([job("train", "a", 4).packed()]);
    cluster.set_node("a1", due("a1", 1000, 2000));
    assert_eq!([cluster.decide(), cluster.pass(900)].concat(), NOTHING);
    assert_eq!(cluster.pass(100), ["1000s: stop train"]);
}

#[test]
fn a_victim_that_is_spared_still_leaves_a_node_that_came_due_meanwhile() {
    let mut cluster = Cluster::placing([queue("a", 4).preempting()], "a1", 4);
    cluster.run([job("low", "a", 4).packed()]);
    let (low, now) = (cluster.id("low"), cluster.now);
    cluster.arrive(job("high", "a", 4).packed().priority(1));
    assert!(matches!(cluster.engine.propose(now)[..], [Decision::Preempt { .. }]));
    cluster.engine.end_turn();
    cluster.engine.note_eviction_write(low, EvictionWrite::Begun, now);
    cluster.engine.remove(cluster.id("high"));
    cluster.set_node("a1", due("a1", now.0 / 1000, now.0 / 1000 + 100));
    assert_eq!(cluster.engine.propose(now), []);
    cluster.engine.note_eviction_write(low, EvictionWrite::Failed, now);
    assert_eq!(cluster.engine.propose(now), [Decision::Spare { id: low }, Decision::Stop { id: low }]);
}

#[test]
fn every_node_is_empty_throughout_its_maintenance() {
    let mut stops = 0;
    for seed in seeds(60) {
        let (mut rng, names) = (Rng::with_seed(seed), ["a1", "a2", "b1", "b2"]);
        let mut cluster = Cluster::placing([queue("a", 99).preempting()], &names.join(" "), 4);
        cluster.history = Some(Vec::new());
        for step in 0..80 {
            let (now, node) = (cluster.now.0 / 1000, names[rng.usize(..4)]);
            let name = rng.choice(cluster.world.work.values()).map(|work| work.job.name.clone());
            match (rng.u8(..10), name) {
                (0..4, _) => {
                    let job = job(&format!("w{step}"), "a", rng.i64(1..5)).pods(rng.u32(1..3)).priority(rng.i32(0..3));
                    cluster.arrive(if rng.bool() { job.in_one(RACK) } else { job.packed() });
                }
                (4..6, Some(name)) => _ = cluster.finish(&name),
                (6, _) => cluster.set_node(node, due(node, now + rng.i64(30..99), now + rng.i64(100..300))),
                (7, _) => cluster.restart(),
                _ => {}
            }
            cluster.decide();
            let held = cluster.world.work.values().filter(|work| work.holding.is_some());
            for name in Vec::from_iter(held.map(|work| work.job.name.clone())) {
                cluster.report(&name, |run| run.longest_drain = Some(Duration::from_secs(10)));
            }
            cluster.pass(10);
            for pod in cluster.world.work.values().flat_map(Work::bound) {
                let window = cluster.world.nodes[pod.node.as_str()].maintenance;
                assert!(window.is_none_or(|it| !(it.start..it.end).contains(&cluster.now)), "seed {seed}, step {step}");
            }
        }
        stops += cluster.history.unwrap().iter().filter(|(_, it)| matches!(it, Decision::Stop { .. })).count();
    }
    assert!(stops > 60, "{stops} stops");
}
