//! Under fair sharing, evictions stop once arrivals stop.

use fastrand::Rng;
use muster::engine::policy::{CohortSpec, FairStrategies, Rules, Victims, Weight};
use muster::engine::workload::Comeback;

use super::seeds;
use crate::support::*;

/// Seeds under which three or more workloads evict each other in a ring until they are worn.
const RINGS: [u64; 6] = [122, 191, 249, 470, 525, 538];

/// Queues that all preempt, over two resources and up to two flavors, where shares alone do go round in circles.
fn contested(rng: &mut Rng) -> Cluster {
    let strategies = [FairStrategies::Both, FairStrategies::FinalShare, FairStrategies::InitialShare][rng.usize(..3)];
    let mut cluster = Cluster::under(Rules { fair_sharing: Some(strategies), ..Rules::default() }, []);
    let weight = |rng: &mut Rng| [0.0, 0.5, 1.0, 1.0, 1.0, 3.0][rng.usize(..6)];
    for name in ["left", "right"] {
        let spec = CohortSpec { parent: Some("root".into()), weight: Weight(weight(rng)), ..Default::default() };
        cluster.set_cohort(name, spec);
    }
    let flavors = rng.usize(1..=2);
    for name in ["a", "b", "c", "d"] {
        let [default, spot] = [(); 2].map(|()| format!("cpu={} memory={}", rng.u8(..5), rng.u8(..5)));
        let queue = queue_of(name, &[("default", default.as_str()), ("spot", spot.as_str())][..flavors]);
        let queue = queue.under(["root", "left", "right"][rng.usize(..3)]).weighing(weight(rng));
        cluster.set_queue(queue.reclaiming(Victims::Any).with(|spec| {
            spec.preemption.within_queue = [Victims::None, Victims::LowerOrNewerEqualPriority][rng.usize(..2)];
        }));
    }
    cluster
}

#[test]
fn evictions_stop_once_arrivals_stop() {
    let (seeds, mut evictions) = (seeds(100).chain(RINGS), 0);
    for seed in seeds.clone() {
        let mut rng = Rng::with_seed(seed);
        let mut cluster = contested(&mut rng);
        // Half the stories begin with work that has a past, so that every set of rights is played.
        let pasts = if rng.bool() { 1 } else { Comeback::WORN_AFTER + 2 };
        for index in 0..rng.u8(4..20) {
            let (name, requests) = (format!("w{index}"), format!("cpu={} memory={}", rng.u8(..5), rng.u8(..5)));
            let job = job(&name, ["a", "b", "c", "d"][rng.usize(..4)], 0).asking(&requests);
            cluster.arrive(job.priority(rng.i32(0..3)).stops_in(rng.u64(1..20)));
            let id = cluster.id(&name);
            cluster.world.work.get_mut(&id).unwrap().preemptions = rng.u32(..pasts);
            cluster.restart();
            evictions += cluster.decide().iter().filter(|line| line.contains("evicts")).count();
            cluster.pass(rng.u64(..10));
        }
        cluster.pass(1000);
        cluster.restart();
        assert_eq!([cluster.decide(), cluster.pass(1000)].concat(), NOTHING, "seed {seed}");
    }
    assert!(evictions >= seeds.count(), "only {evictions} evictions were played");
}
