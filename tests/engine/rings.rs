//! Evictions that would go round in a ring, if every policy were followed to the letter.

use std::time::Duration;

use fastrand::Rng;
use muster::engine::explain::WhySpared;
use muster::engine::policy::{FairStrategies, Rules, Victims};
use muster::engine::units::Time;
use muster::engine::workload::Start;
use muster::simulate::replay::{self, Fate};

use crate::support::*;

fn two_queues(rules: Rules, cpu: i64) -> Cluster {
    Cluster::under(rules, ["a", "b"].map(|name| queue(name, cpu).under("all").preempting().reclaiming(Victims::Any)))
}

fn traced(job: Job, submit: i64, seconds: u64, grace: u64) -> replay::Job {
    replay::Job {
        queue: job.queue.unwrap().as_str().into(),
        priority: job.priority,
        submit: Time(submit * 1000),
        duration: Duration::from_secs(seconds),
        limit: None,
        grace: Duration::from_secs(grace),
        checkpoint_every: Duration::ZERO,
        shape: job.shape.into(),
    }
}

/// Returns how many evictions it took until all had finished.
fn play(mut cluster: Cluster, jobs: &[replay::Job]) -> usize {
    let outcomes = replay::replay(&mut cluster.engine, jobs, drop);
    assert!(outcomes.iter().all(|outcome| outcome.fate == Fate::Finished));
    outcomes.iter().map(|outcome| outcome.preempted_for.len()).sum()
}

#[test]
fn preempting_at_home_and_reclaiming_do_not_take_turns_for_ever() {
    let jobs = [("a", 6, 5), ("b", 6, 6), ("b", 0, 4), ("b", 7, 7), ("a", 8, 4), ("a", 5, 3), ("a", 9, 6), ("b", 9, 5)];
    for grace in [0, 1, 30] {
        let each = jobs
            .iter()
            .zip(0..)
            .map(|(&(queue, priority, cpu), at)| traced(job("", queue, cpu).priority(priority), at, 1000, grace));
        let evictions = play(two_queues(Rules::default(), 10), &each.collect::<Vec<_>>());
        assert!(evictions <= jobs.len(), "{evictions} evictions with a grace of {grace} s");
    }
}

#[test]
fn traces_of_varied_sizes_are_played_to_their_end() {
    for (seed, fair_sharing) in [(0, None), (1, None), (2, Some(FairStrategies::Both))] {
        let mut rng = Rng::with_seed(seed);
        let jobs = Vec::from_iter((0..500).map(|at| {
            let job = job("", ["a", "b"][rng.usize(..2)], rng.i64(1..=8)).priority(rng.i32(0..10));
            traced(job, at * 120, rng.u64(10..1000), seed)
        }));
        let evictions = play(two_queues(Rules { fair_sharing, ..Rules::default() }, 10), &jobs);
        assert!((1..2 * jobs.len()).contains(&evictions), "{evictions} evictions for seed {seed}");
    }
}

#[test]
fn elastic_gangs_do_not_take_turns_to_reclaim_their_minimum_and_grow() {
    let mut cluster = two_queues(Rules::default(), 4);
    for name in ["a", "b"] {
        cluster.submit(job(name, name, 1).pods(8).at_least(4).starting(Start::Gang));
    }
    cluster.pass(100);
    assert_eq!(cluster.pass(3600), NOTHING);
    assert_eq!(["a", "b"].map(|name| cluster.holding(name).assignment.0[0].count), [4, 4]);
}

#[test]
fn work_that_was_preempted_keeps_its_rights_within_its_own_quota() {
    for fair_sharing in [None, Some(FairStrategies::Both)] {
        let mut cluster = two_queues(Rules { fair_sharing, ..Rules::default() }, 4);
        cluster.run([job("borrower", "b", 6).priority(9), job("low", "a", 2)]);
        cluster.arrive(job("owner", "a", 2));
        ["borrower", "low", "owner"].into_iter().for_each(|name| cluster.was_preempted(name));
        assert_eq!(cluster.decide(), ["owner evicts borrower"]);
        cluster.finish("borrower");
        cluster.run([job("rest", "b", 4)]);
        cluster.arrive(job("high", "a", 4).priority(1));
        cluster.was_preempted("high");
        assert_eq!(cluster.decide(), ["high evicts low, owner"]);
    }
}

#[test]
fn work_that_would_borrow_spares_work_within_quota_only_if_both_were_preempted() {
    for pasts in [&["owned"][..], &["large"], &["owned", "large"]] {
        let mut cluster = two_queues(Rules::default(), 4);
        cluster.run([job("top", "a", 2).priority(9), job("owned", "a", 2), job("other", "b", 2)]);
        cluster.arrive(job("large", "a", 4).priority(5));
        pasts.iter().for_each(|name| cluster.was_preempted(name));
        cluster.restart();
        if pasts.len() == 1 {
            assert_eq!(cluster.decide(), ["large evicts owned"]);
            continue;
        }
        assert_eq!(cluster.decide(), NOTHING);
        let (large, owned) = (cluster.id("large"), cluster.id("owned"));
        let shortfalls = cluster.engine.shortfalls(large);
        let found = cluster.engine.obstructors(large, &shortfalls);
        assert!(found.iter().any(|it| (it.id, it.why_spared) == (owned, WhySpared::Precedes)));
    }
}
