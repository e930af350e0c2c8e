//! Rounds that pass over whole queues decide as those that visit them, on seeded lists of jobs.

use std::time::Duration;

use fastrand::Rng;
use muster::engine::policy::{FairStrategies, Rules, Victims};
use muster::engine::reason::Reason;
use muster::engine::units::{Priority, Time};
use muster::engine::workload::Start;
use muster::simulate::replay::{self, Outcome, replay};

use crate::support::*;

/// Of 4 CPUs each, in one cohort. A few have limits, other weights or a cohort in between.
fn queues(rng: &mut Rng, count: usize) -> Vec<Queue> {
    let each = |at| {
        let queue = queue_of(&format!("q{at}"), &[("default", "cpu=4 memory=6")]).under("all");
        match rng.u8(..16) {
            0 => queue.borrows_at_most(rng.i64(0..4)),
            1 => queue.lends_at_most(rng.i64(0..4)),
            2 => queue.weighing([0.0, 0.5, 2.0][rng.usize(..3)]),
            3 => queue.under("inner"),
            _ => queue,
        }
    };
    (0..count).map(each).collect()
}

/// They ask for twice the quota, and the last queues get none of them.
fn jobs(rng: &mut Rng, queues: usize) -> Vec<replay::Job> {
    let (mut now, grace) = (0, Duration::from_secs([0, 20][rng.usize(..2)]));
    let each = |_| {
        let requests = format!("cpu={} memory={}", [1, 1, 1, 2, 2, 4][rng.usize(..6)], [0, 1, 1, 1, 3][rng.usize(..5)]);
        let (shape, seconds) = (job("", "", 0).asking(&requests).starting(Start::Elsewhere).shape, rng.u64(1..400));
        now += rng.i64(0..90_000 / queues as i64);
        replay::Job {
            queue: format!("q{}", rng.usize(..queues - queues / 4)).as_str().into(),
            priority: Priority(i32::from(rng.u8(..10) == 0)),
            submit: Time(now),
            duration: Duration::from_secs(seconds),
            limit: (rng.u8(..50) > 0).then(|| Duration::from_secs(seconds.next_multiple_of(100))),
            grace,
            checkpoint_every: Duration::ZERO,
            shape: shape.into(),
        }
    };
    (0..25 * queues).map(each).collect()
}

/// Plays the jobs as things are, and after a change that decides nothing but rules the shortcut out.
fn play_both_ways(
    seed: u64,
    rules: Rules,
    queues: &[Queue],
    jobs: &[replay::Job],
    bar: fn(&mut Cluster),
) -> Vec<Outcome> {
    let [short, long] = [|_: &mut Cluster| {}, bar].map(|change| {
        let mut cluster = Cluster::under(rules, queues.to_vec());
        cluster.set_cohort("inner", cohort(Some("all"), 0));
        change(&mut cluster);
        replay(&mut cluster.engine, jobs, drop)
    });
    let first = (0..jobs.len()).filter(|at| short[*at] != long[*at]).min_by_key(|at| long[*at].runs.first());
    assert_eq!(first.map(|at| &short[at]), first.map(|at| &long[at]), "job {first:?} of seed {seed}");
    short
}

#[test]
fn under_fair_sharing_queues_that_sit_out_get_the_turns_that_a_visit_would_give_them() {
    let rules = Rules { fair_sharing: Some(FairStrategies::Both), ..Rules::default() };
    for seed in seeds(6) {
        let mut rng = Rng::with_seed(seed);
        let queues =
            Vec::from_iter(queues(&mut rng, 16).into_iter().map(|it| it.preempting().reclaiming(Victims::Any)));
        // Work under a ResourceQuota gets a plan at every visit.
        let bar = |cluster: &mut Cluster| cluster.limit("team", [resource_quota("pods=1000000")]);
        let outcomes = play_both_ways(seed, rules, &queues, &jobs(&mut rng, 16), bar);
        assert!(outcomes.iter().any(|it| !it.preempted_for.is_empty()));
    }
}

#[test]
fn under_backfill_a_round_ends_early_only_where_nothing_more_would_start() {
    for seed in seeds(8) {
        let mut rng = Rng::with_seed(seed);
        let rules = Rules { fair_sharing: (seed % 4 == 0).then_some(FairStrategies::Both), ..Rules::default() };
        let mut queues = queues(&mut rng, 5);
        queues.iter_mut().for_each(|queue| queue.spec.tuning.backfill = rng.u8(..8) > 0);
        // A minimum runtime anywhere has all lines take their turns.
        let bar = |cluster: &mut Cluster| {
            cluster.set_queue(queue("apart", 0).with(|spec| spec.tuning.min_runtime = Duration::from_secs(1)))
        };
        let jobs = jobs(&mut rng, 5);
        let outcomes = play_both_ways(seed, rules, &queues, &jobs, bar);
        assert!(outcomes.iter().zip(&jobs).any(|(it, job)| it.runs.first().is_some_and(|run| run.0 > job.submit)));
    }
}

#[test]
fn the_reasons_of_the_lines_that_such_a_round_leaves_out_follow_within_a_second() {
    let mut cluster = Cluster::new([queue("main", 8).with(|spec| spec.tuning.backfill = true)]);
    cluster.run([job("early", "main", 2).within(100), job("late", "main", 6).within(500)]);
    assert_eq!([job("big", "main", 8), job("small", "main", 2)].map(|job| cluster.submit(job)).concat(), NOTHING);
    assert_eq!([cluster.pass(5), cluster.finish("early"), cluster.pass(1)].concat(), NOTHING);
    assert!(matches!(cluster.wait("small").reason, Reason::Yields { until: Some(Time(500_000)), .. }));
    assert_eq!(cluster.engine.next_deadline(), None);
}
