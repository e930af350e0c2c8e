//! What `explain` offers starts the work that it is offered for.

use fastrand::Rng;
use muster::engine::explain::Remedy;
use muster::engine::policy::{FairStrategies, Rules};

use crate::support::*;

const QUEUES: [&str; 3] = ["a", "b", "c"];

/// A full cohort with a backlog in every queue.
fn crowded(seed: u64) -> (Cluster, Vec<String>) {
    let mut rng = Rng::with_seed(seed);
    let fair_sharing = (rng.u8(..4) == 0).then_some(FairStrategies::Both);
    let queues = QUEUES.map(|name| {
        let own = queue(name, rng.i64(0..6)).under("all");
        let own = if rng.u8(..4) == 0 { own.strict() } else { own };
        let own = if rng.u8(..4) == 0 { own.lends_at_most(0) } else { own };
        if rng.u8(..4) == 0 { own.borrows_at_most(rng.i64(0..4)) } else { own }
    });
    let mut cluster = Cluster::under(Rules { fair_sharing, ..Rules::default() }, queues);
    let names = Vec::from_iter((0..rng.usize(5..30)).map(|at| format!("job{at}")));
    for name in &names {
        cluster.submit(job(name, QUEUES[rng.usize(..3)], rng.i64(1..5)).priority(rng.i32(0..3)));
    }
    (cluster, names)
}

#[test]
fn a_raise_of_quota_starts_its_work_whoever_else_waits() {
    let (mut offered, mut waiting) = (0, 0);
    for seed in seeds(30) {
        let (first, names) = crowded(seed);
        let mut untouched = Some(first);
        for name in names {
            let mut cluster = untouched.take().unwrap_or_else(|| crowded(seed).0);
            let id = cluster.id(&name);
            if cluster.engine.wait(id).is_none() {
                untouched = Some(cluster);
                continue;
            }
            waiting += 1;
            assert!(!cluster.why(&name).contains("stopping"), "seed {seed}: {}", cluster.why(&name));
            let shortfalls = cluster.engine.shortfalls(id);
            for remedy in cluster.engine.remedies(id, &shortfalls) {
                let Remedy::Quota { queue, more, then: None, .. } = &remedy else { continue };
                let mut spec = (*cluster.world.queues[queue.as_str()]).clone();
                let quota = &mut spec.groups[0].flavors[0].1[0];
                quota.nominal = quota.nominal + more[0].2;
                cluster.set_queue(Queue { name: queue.to_string(), spec });
                let started = cluster.decide();
                let all = || Vec::from_iter(cluster.describe()).join("\n");
                assert!(
                    started.contains(&format!("start {name}")),
                    "seed {seed}, {name}: {remedy}, and {started:?}\n{}",
                    all()
                );
                offered += 1;
            }
        }
    }
    assert!(offered * 10 >= waiting * 9, "{offered} of {waiting} were offered a raise");
}

#[test]
fn work_that_is_said_to_replace_other_work_starts_in_its_place() {
    let mut said = 0;
    for seed in seeds(100) {
        let (mut cluster, names) = crowded(seed);
        let (waiting, running): (Vec<_>, Vec<_>) =
            names.iter().partition(|name| cluster.engine.wait(cluster.id(name)).is_some());
        let mut pairs = waiting.iter().flat_map(|new| running.iter().map(move |old| (*new, *old)));
        let found = pairs.find(|(new, old)| {
            let [new, old] = [new, old].map(|name| cluster.id(name));
            cluster.engine.can_replace(new, &[old], &[])
        });
        if let Some((new, old)) = found {
            assert_eq!(cluster.finish(old), [format!("start {new}")], "seed {seed}, in the place of {old}");
            said += 1;
        }
    }
    assert!(said > 0);
}
