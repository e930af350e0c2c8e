//! Evictions stop once arrivals stop, and leave every queue its own quota, where all queues preempt and no work ends.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use muster::engine::policy::{CohortSpec, Victims};
use muster::engine::units::Priority;
use muster::engine::workload::Start;

use super::policies::{CHOICES, ON_NODES, Policies, Policy};
use super::{attempt, check_evictions, checker};
use crate::support::*;

/// In seconds, longer than any timer of a policy and any drain.
const LULL: u64 = 200;

const NODES: [&str; 4] = ["m0", "m1", "n2", "n3"];

/// Lets time pass until nothing happens any more. From here on, a victim that stops at all does so before it is overdue.
pub fn come_to_rest(cluster: &mut Cluster, log: &mut Vec<String>) {
    for work in cluster.world.work.values_mut() {
        let job = Arc::make_mut(&mut work.job);
        job.stops_in = job.stops_in.map(|seconds| seconds.min(60));
    }
    for _ in 0..30 {
        let lines = cluster.pass(LULL);
        if lines.is_empty() {
            return checker::claims_are_redeemed(&cluster.world, true);
        }
        log.extend(lines);
    }
    panic!("evictions do not stop");
}

/// Up to four queues in a tree, over up to two resources and two flavors. Returns the names of the queues.
fn contest(
    cluster: &mut Cluster,
    policies: &mut Policies,
    rng: &mut Rng,
    log: &mut Vec<String>,
) -> &'static [&'static str] {
    for name in ["left", "right"] {
        cluster.set_cohort(
            name,
            CohortSpec { parent: Some("root".into()), weight: policies.weight(), ..Default::default() },
        );
    }
    cluster.set_cohort("root", CohortSpec::default());
    let (names, flavors, depth) = (&["a", "b", "c", "d"][..rng.usize(2..=4)], rng.usize(1..=2), [1, 3][rng.usize(..2)]);
    for name in names {
        let quotas = [(); 2].map(|()| format!("cpu={} memory={}", rng.u8(..12), rng.u8(..8)));
        let queue = queue_of(name, &[("default", quotas[0].as_str()), ("spot", quotas[1].as_str())][..flavors]);
        let queue = queue.under(["root", "left", "right"][rng.usize(..depth)]).with(|spec| {
            let policy = &mut spec.preemption;
            policy.reclaim = [Victims::LowerPriority, Victims::Any, Victims::Any, Victims::Any][rng.usize(..4)];
            policy.within_queue = [Victims::LowerPriority, Victims::LowerOrNewerEqualPriority][rng.usize(..2)];
            policy.while_borrowing = (rng.u8(..4) == 0).then_some(Priority(9));
            spec.fungibility.stop_at_preempting = rng.bool();
            policies.tune(spec);
        });
        let spec = &queue.spec;
        let policy = (&spec.cohort, spec.preemption, spec.fungibility, spec.weight, spec.tuning);
        log.push(format!("queue {name}: {:?} {policy:?}", &quotas[..flavors]));
        cluster.set_queue(queue);
    }
    names
}

/// Returns how many evictions there were, and how many waiters were proved to have no quota of their own.
fn play(seed: u64, on: &'static [Policy], log: &mut Vec<String>) -> [usize; 2] {
    let (mut rng, mut policies) = (Rng::with_seed(seed), Policies::new(seed, on));
    let mut cluster = policies.cluster();
    let queues = contest(&mut cluster, &mut policies, &mut rng, log);
    let (most_memory, has_nodes, has_pasts) =
        ([0, 4][rng.usize(..2)], rng.u8(..4) == 0 || policies.are_about_nodes(), rng.bool());
    // Where the policies are about nodes, those are scarcer than quota.
    let sizes = if policies.are_about_nodes() { 3..9 } else { 4..12 };
    for name in NODES.into_iter().filter(|_| has_nodes) {
        let cpu = rng.i64(sizes.clone());
        log.push(format!("node {name}: {cpu}"));
        cluster.set_node(name, Some(racked(name, cpu)));
    }
    for index in 0..rng.u8(6..18) {
        let (name, pods) = (format!("w{index}"), [1, 1, 1, 3][rng.usize(..4)]);
        let requests = format!("cpu={} memory={}", rng.u32(1..=7 / pods), rng.u32(..=most_memory / pods));
        let mut job =
            job(&name, queues[rng.usize(..queues.len())], 0).asking(&requests).pods(pods).at_least(rng.u32(1..=pods));
        job = job.starting(Start::Gang).priority(rng.i32(0..10)).stops_in([0, 1, 1, 10, 30][rng.usize(..5)]);
        job = policies.dress(if has_nodes && rng.bool() { job.on_nodes() } else { job });
        job = policies.wish(job);
        if policies.are_about_nodes() && rng.u8(..5) == 0 {
            let (name, cpu) = (NODES[rng.usize(..4)], rng.bool().then(|| rng.i64(sizes.clone())));
            log.push(format!("node {name}: {cpu:?}"));
            cluster.set_node(name, cpu.map(|cpu| racked(name, cpu)));
        }
        let set = &job.shape.pod_sets[0];
        let wish =
            (set.occupant.is_some(), set.topology.as_ref().map(|it| (&it.request.level, it.request.is_required)));
        let (least, past) = (job.shape.pod_sets[0].min_count, has_pasts && rng.bool());
        log.push(format!(
            "{name}: {:?} {:?} {least}..={pods} x {requests} {wish:?}, preempted: {past}",
            job.queue, job.priority
        ));
        cluster.arrive(job);
        if past {
            cluster.was_preempted(&name);
        }
        cluster.history = Some(Vec::new());
        log.extend(cluster.decide());
        check_evictions(&cluster);
        cluster.history = None;
        log.extend(cluster.pass(rng.u64(..10)));
    }
    cluster.restart();
    log.extend(cluster.decide());
    come_to_rest(&mut cluster, log);
    let at_rest = Vec::from_iter(cluster.describe()).join("\n");
    cluster.restart();
    assert_eq!(cluster.decide(), NOTHING, "a restart sets it going again, from:\n{at_rest}");
    [log.iter().filter(|line| line.contains("evicts")).count(), checker::quota_is_owned(&cluster.world)]
}

/// Half of them have no policy, or fair sharing alone.
fn policies_of(seed: u64) -> &'static [Policy] {
    let plain = [&[][..], &[Policy::FairSharing]].get(seed as usize % 4).copied();
    plain.unwrap_or(CHOICES[seed as usize / 4 % CHOICES.len()])
}

fn node_policies_of(seed: u64) -> &'static [Policy] {
    ON_NODES[seed as usize / 8 % ON_NODES.len()]
}

/// Returns the means of what `play` does.
fn play_all(seeds: Range<u64>, policies_of: fn(u64) -> &'static [Policy]) -> [f64; 2] {
    let (mut totals, mut failures) = ([0; 2], Vec::new());
    for seed in seeds.clone() {
        let (on, mut log) = (policies_of(seed), Vec::new());
        match attempt(|| play(seed, on, &mut log)) {
            Ok(counts) => totals = [0, 1].map(|at| totals[at] + counts[at]),
            Err(fault) => failures.push((seed, on, [log, vec![fault]].concat())),
        }
    }
    if let Some((seed, on, log)) = failures.iter().min_by_key(|(.., log)| log.len()) {
        let all: Vec<_> = failures.iter().map(|(seed, ..)| seed).collect();
        panic!("seeds {all:?} fail. The shortest story is that of {seed} under {on:?}:\n{}", log.join("\n"));
    }
    totals.map(|total| total as f64 / seeds.clone().count() as f64)
}

#[test]
fn evictions_stop_once_arrivals_stop_and_what_is_yours_you_get() {
    let judged = play_all(seeds(300), policies_of);
    assert!(judged.iter().all(|cases| *cases >= 0.5), "only {judged:?} cases were judged in a story");
}

#[test]
fn so_they_do_where_nodes_are_a_cause_and_come_and_go() {
    let [evictions, _] = play_all(seeds(96), node_policies_of);
    assert!(evictions >= 0.5, "only {evictions} evictions in a story");
}

#[test]
fn so_they_do_in_the_rare_cases() {
    let decay_reorders_victims = [10458, 20647, 37126, 74599];
    let victims_return_to_claimed_nodes = [15383, 21390, 28480, 38425];
    let backfill_lets_only_some_victims_go = [11998, 24607, 39455];
    let room_is_kept_and_not_draining = [12239, 60318, 64015, 78575];
    let a_claim_is_made_twice_in_one_pass = [21603];
    let all = [
        &decay_reorders_victims[..],
        &victims_return_to_claimed_nodes,
        &backfill_lets_only_some_victims_go,
        &room_is_kept_and_not_draining,
        &a_claim_is_made_twice_in_one_pass,
    ];
    for seed in all.concat() {
        play(seed, policies_of(seed), &mut Vec::new());
    }
}
