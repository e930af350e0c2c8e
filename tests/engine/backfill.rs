//! Reservations by declared limits, who may pass them, and whole lists of jobs in virtual time.

use std::collections::BTreeMap;
use std::time::Duration;

use muster::engine::policy::Victims;
use muster::engine::units::Time;
use muster::simulate::replay::{self, Fate, replay};

use crate::support::*;

type Spans = Vec<(i64, i64)>;

fn backfilling(queue: Queue) -> Queue {
    queue.with(|spec| spec.tuning.backfill = true)
}

#[test]
fn later_work_passes_only_if_it_ends_in_time_or_fits_beside() {
    for main in [queue("main", 8), queue("main", 8).strict()] {
        let mut cluster = Cluster::new([backfilling(main)]);
        cluster.run([job("early", "main", 2).within(100), job("late", "main", 2).within(500)]);
        assert_eq!(cluster.submit(job("big", "main", 5)), NOTHING);
        assert!(cluster.why("big").ends_with("1 short. Its start is reserved for 1970-01-01T00:01:40Z at the latest"));
        assert_eq!(cluster.submit(job("long", "main", 2).within(101)), NOTHING);
        assert_eq!(
            cluster.why("long"),
            "It needs 2 cpu for up to 101 s, and could delay earlier work that is to start by 1970-01-01T00:01:40Z"
        );
        cluster.run([job("short", "main", 2).within(100), job("beside", "main", 1)]);
        cluster.restart();
        assert_eq!(cluster.submit(job("no-room-beside", "main", 1)), NOTHING);
        assert_eq!(cluster.finish("short"), NOTHING);
        assert_eq!(cluster.finish("early"), ["start big"]);
    }
}

#[test]
fn nothing_takes_what_it_needs_while_work_without_a_limit_is_in_its_way() {
    let mut cluster = Cluster::new([backfilling(queue_of("main", &[("default", "cpu=8 memory=8")]))]);
    cluster.run([job("endless", "main", 4)]);
    cluster.submit(job("big", "main", 6));
    assert!(cluster.why("big").ends_with("work without a time limit is in its way"));
    assert_eq!(cluster.submit(job("short", "main", 1).within(1)), NOTHING);
    cluster.run([job("other", "main", 0).asking("memory=8")]);
}

#[test]
fn work_that_can_never_fit_reserves_nothing() {
    let mut cluster = Cluster::new([backfilling(queue("main", 4).strict())]);
    cluster.submit(job("huge", "main", 5));
    cluster.run([job("small", "main", 1)]);
}

#[test]
fn later_work_takes_another_flavor_or_fewer_pods_to_stay_out_of_the_way() {
    let mut cluster = Cluster::new([backfilling(queue_of("main", &[("default", "cpu=8"), ("spot", "cpu=2")]))]);
    cluster.run([job("running", "main", 4).within(100)]);
    cluster.submit(job("big", "main", 7));
    cluster.run([job("aside", "main", 2), job("elastic", "main", 1).pods(4).at_least(1)]);
    assert_eq!(cluster.holding("aside").assignment.0[0].flavors[0].1.as_str(), "spot");
    assert_eq!(cluster.holding("elastic").assignment.0[0].count, 1);
}

#[test]
fn a_reservation_holds_against_borrowers_but_not_against_owners() {
    let queues = [backfilling(queue("main", 6)), queue("lender", 2), queue("borrower", 0)];
    let mut cluster = Cluster::new(queues.map(|queue| queue.under("all")));
    cluster.run([job("running", "main", 4).within(100)]);
    cluster.submit(job("big", "main", 8));
    assert_eq!(cluster.submit(job("borrows", "borrower", 1)), NOTHING);
    cluster.run([job("owns", "lender", 1)]);
}

#[test]
fn every_reserved_start_is_kept() {
    let mut kept = 0;
    for seed in 0..20 {
        let (mut rng, mut cluster) = (fastrand::Rng::with_seed(seed), Cluster::new([backfilling(queue("main", 12))]));
        let (mut durations, mut promised) = (BTreeMap::new(), BTreeMap::new());
        for step in 0..150 {
            if step < 60 && rng.bool() {
                let (name, duration) = (format!("w{step}"), rng.u64(1..12));
                cluster.arrive(job(&name, "main", rng.i64(1..=10)).within(duration + rng.u64(..10)));
                durations.insert(name, Duration::from_secs(duration));
            }
            let is_over = |work: &&Work| {
                work.holding.as_ref().is_some_and(|it| it.reserved_at + durations[&work.job.name] <= cluster.now)
            };
            let over: Vec<String> = cluster.world.work.values().filter(is_over).map(|it| it.job.name.clone()).collect();
            over.iter().for_each(|name| drop(cluster.finish(name)));
            cluster.decide();
            for (id, work) in &cluster.world.work {
                if let Some(at) = cluster.engine.reserved_start(*id) {
                    assert!(promised.insert(*id, at).is_none_or(|before| at <= before), "seed {seed}: it slips");
                    assert!(cluster.now < at, "seed {seed}: {} is late", work.job.name);
                }
            }
            cluster.pass(1);
        }
        kept += promised.len();
    }
    assert!(kept > 200, "only {kept} starts were reserved");
}

fn traced(submit: i64, seconds: u64, job: Job) -> replay::Job {
    let Job { priority, shape, .. } = job;
    let (duration, grace) = (Duration::from_secs(seconds), Duration::from_secs(5));
    let submit = Time(submit * 1000);
    replay::Job {
        queue: "main".into(),
        priority,
        submit,
        duration,
        limit: shape.limit,
        grace,
        checkpoint_every: Duration::ZERO,
        shape: shape.into(),
    }
}

fn played(main: Queue, jobs: &[replay::Job]) -> Vec<(Fate, Spans, u64)> {
    let outcomes = replay(&mut Cluster::new([main]).engine, jobs, drop).into_iter();
    let seconds = |(start, end): &(Time, Time)| (start.0 / 1000, end.0 / 1000);
    outcomes.map(|it| (it.fate, it.runs.iter().map(seconds).collect(), it.lost.as_secs())).collect()
}

#[test]
fn a_replay_starts_preempts_and_ends_jobs_at_their_times() {
    let jobs = [
        traced(0, 100, job("low", "", 4)),
        traced(10, 50, job("high", "", 4).priority(1).within(20)),
        traced(20, 1, job("huge", "", 5)),
    ];
    let main = queue("main", 4).preempting().with(|spec| spec.tuning.wait = Duration::from_secs(30));
    assert_eq!(
        played(main.clone(), &jobs),
        [
            (Fate::Finished, vec![(0, 45), (70, 170)], 40),
            (Fate::OutOfTime, vec![(45, 70)], 0),
            (Fate::Waiting, vec![], 0)
        ]
    );
    assert_eq!(played(main.with(|spec| spec.tuning.terminate = true), &jobs)[0], (Fate::Terminated, vec![(0, 45)], 40));
}

#[test]
fn a_replayed_job_reports_its_checkpoints_and_resumes_from_the_last() {
    let saving = replay::Job { checkpoint_every: Duration::from_secs(20), ..traced(0, 100, job("saving", "", 1)) };
    let jobs = [saving, traced(30, 100, job("newer", "", 1)), traced(45, 10, job("high", "", 1).priority(1))];
    let main = queue("main", 2).preempting().with(|spec| spec.tuning.least_work_lost = true);
    assert_eq!(played(main, &jobs)[0], (Fate::Finished, vec![(0, 50), (60, 120)], 5));
}

#[test]
fn backfill_starts_a_big_job_that_a_stream_of_small_ones_would_starve() {
    let mut jobs: Vec<_> = (0..100).map(|index| traced(index * 10, 25, job("small", "", 1).within(25))).collect();
    jobs.push(traced(31, 10, job("big", "", 4)));
    let start = |main| played(main, &jobs)[100].1[0].0;
    assert_eq!([start(queue("main", 4)), start(backfilling(queue("main", 4)))], [1015, 55]);
}

#[test]
fn a_reservation_outlasts_a_claim_and_an_overdue_victim() {
    let mut cluster = Cluster::new([backfilling(queue("main", 8).preempting())]);
    cluster
        .run([job("running", "main", 4).priority(1).within(1000), job("victim", "main", 3).within(1000).never_stops()]);
    cluster.submit(job("big", "main", 8));
    assert_eq!(cluster.submit(job("endless", "main", 1)), NOTHING);
    assert_eq!(cluster.submit(job("high", "main", 3).priority(1).within(20)), ["high evicts victim"]);
    assert_eq!(cluster.finish("high"), NOTHING);
    let later = cluster.pass(500);
    assert!(later.iter().any(|line| line.ends_with("overdue victim")), "{later:?}");
    assert!(later.iter().all(|line| !line.contains("start")), "{later:?}");
}

#[test]
fn work_that_may_not_borrow_past_a_reservation_evicts_at_home_to_use_its_own_quota() {
    let patient = queue("patient", 4).with(|spec| spec.tuning.backfill = true);
    let owner = queue("owner", 4).preempting().reclaiming(Victims::Any);
    let mut cluster = Cluster::new([patient, owner].map(|queue| queue.under("all")));
    cluster.run([job("low", "owner", 4)]);
    assert_eq!(cluster.submit(job("large", "patient", 8).priority(9)), NOTHING);
    assert_eq!(cluster.submit(job("high", "owner", 2).priority(1)), ["high evicts low"]);
    assert_eq!(cluster.pass(10), ["10s: start high"]);
}
