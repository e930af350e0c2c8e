//! Preemption under a QueuePolicy: waiting first, minimum runtimes, and the victims that lose least.

use std::time::Duration;

use muster::engine::policy::Victims;
use muster::engine::units::{Priority, Time};

use crate::support::*;

fn patient(queue: Queue, seconds: u64) -> Queue {
    queue.preempting().with(|spec| spec.tuning.wait = Duration::from_secs(seconds))
}

fn protective(queue: Queue, seconds: u64) -> Queue {
    queue.with(|spec| spec.tuning.min_runtime = Duration::from_secs(seconds))
}

fn thrifty(cpu: i64) -> Cluster {
    Cluster::new([queue("main", cpu).preempting().with(|spec| spec.tuning.least_work_lost = true)])
}

#[test]
fn a_preemptor_waits_first_even_across_a_restart() {
    let mut cluster = Cluster::new([patient(queue("main", 4), 60)]);
    cluster.run([job("low", "main", 4)]);
    assert_eq!(cluster.submit(job("high", "main", 4).priority(1)), NOTHING);
    assert_eq!(
        cluster.why("high"),
        "It needs 4 cpu, and will preempt 1 workload(s) at 1970-01-01T00:01:00Z, when its queue's waitSeconds are over"
    );
    cluster.pass(30);
    cluster.restart();
    assert_eq!(cluster.decide(), NOTHING);
    assert_eq!(cluster.pass(100), ["60s: high evicts low", "70s: start high"]);
}

#[test]
fn room_that_comes_free_during_the_wait_spares_the_victim() {
    let mut cluster = Cluster::new([patient(queue("main", 4), 60)]);
    cluster.run([job("low", "main", 2), job("short", "main", 2)]);
    cluster.submit(job("high", "main", 2).priority(1));
    assert_eq!(cluster.finish("short"), ["start high"]);
    assert_eq!(cluster.pass(100), NOTHING);
}

#[test]
fn under_strict_fifo_a_new_head_inherits_the_longest_wait() {
    let mut cluster = Cluster::new([patient(queue("main", 4).strict(), 60)]);
    cluster.run([job("low", "main", 4)]);
    for priority in 1..4 {
        assert_eq!(cluster.submit(job(&format!("p{priority}"), "main", 4).priority(priority)), NOTHING);
        assert_eq!(cluster.pass(19), NOTHING);
    }
    assert_eq!(cluster.pass(5), ["60s: p3 evicts low"]);
}

#[test]
fn a_preemptor_is_told_when_enough_victims_are_eligible_and_acts_then() {
    let mut cluster = Cluster::new([protective(queue("main", 3).preempting(), 600)]);
    for name in ["first", "second", "third"] {
        cluster.run([job(name, "main", 1)]);
        cluster.pass(100);
    }
    assert_eq!(cluster.submit(job("high", "main", 2).priority(1)), NOTHING);
    assert!(cluster.why("high").contains("2 workload(s) at 1970-01-01T00:11:40Z, when they have had"));
    cluster.restart();
    cluster.decide();
    assert_eq!(cluster.pass(405), ["700s: high evicts first, second"]);
}

#[test]
fn borrowed_quota_is_protected_up_to_the_cap_and_not_afresh_by_new_borrowers() {
    let lender = queue("lender", 4).under("all").reclaiming(Victims::Any);
    let mut cluster = Cluster::new([lender, protective(queue("borrower", 0).under("all"), 86_400)]);
    cluster.run([job("long", "borrower", 2), job("short", "borrower", 2)]);
    assert_eq!(cluster.submit(job("owner", "lender", 4)), NOTHING);
    cluster.pass(500);
    assert_eq!(cluster.finish("short"), NOTHING);
    assert_eq!(cluster.submit(job("next", "borrower", 2).priority(9)), NOTHING);
    assert!(cluster.why("next").ends_with("is kept for work that will preempt at 1970-01-01T00:15:00Z"));
    assert_eq!(cluster.pass(500), ["900s: owner evicts long", "910s: start owner"]);
}

#[test]
fn the_cap_does_not_shorten_protection_within_a_queue() {
    let mut cluster = Cluster::new([protective(queue("main", 1).preempting(), 2000)]);
    cluster.run([job("low", "main", 1)]);
    cluster.submit(job("high", "main", 1).priority(1));
    assert_eq!(cluster.pass(2005), ["2000s: high evicts low"]);
}

#[test]
fn least_work_lost_chooses_the_cheapest_set_and_not_the_cheapest_members() {
    let mut cluster = thrifty(14);
    // They would lose 4 x 100, 2 x 120, 2 x 110 and 6 x 90 CPU-seconds.
    for (name, cpu) in [("a", 2), ("b", 2), ("whole", 4), ("newest", 6)] {
        cluster.run([job(name, "main", cpu)]);
        cluster.pass(10);
    }
    cluster.pass(80);
    assert_eq!(cluster.submit(job("high", "main", 4).priority(1)), ["high evicts whole"]);
}

#[test]
fn least_work_lost_never_reaches_across_priorities() {
    let mut cluster = thrifty(2);
    cluster.run([job("old", "main", 1)]);
    cluster.pass(1000);
    cluster.run([job("new", "main", 1).priority(1)]);
    assert_eq!(cluster.submit(job("high", "main", 1).priority(2)), ["high evicts old"]);
}

#[test]
fn a_checkpoint_counts_only_between_the_start_and_now() {
    for (name, checkpoint, victim) in [("old", 195, "old"), ("old", 9999, "old"), ("new", -9999, "new")] {
        let mut cluster = thrifty(2);
        for name in ["old", "new"] {
            cluster.run([job(name, "main", 1)]);
            cluster.pass(100);
        }
        cluster.report(name, |run| run.checkpoint = Some(Time(checkpoint * 1000)));
        assert_eq!(cluster.submit(job("high", "main", 1).priority(1)), [format!("high evicts {victim}")]);
    }
}

#[test]
fn work_that_is_nearly_done_goes_last() {
    let mut cluster = thrifty(2);
    for name in ["old", "nearly"] {
        cluster.run([job(name, "main", 1)]);
        cluster.pass(100);
    }
    cluster.report("nearly", |run| run.nearly_done = true);
    assert_eq!(cluster.submit(job("high", "main", 1).priority(1)), ["high evicts old"]);
    assert_eq!(cluster.submit(job("higher", "main", 1).priority(2)), ["higher evicts nearly"]);
}

#[test]
fn least_work_lost_matches_an_exhaustive_search() {
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let sizes: Vec<i64> = (0..8).map(|_| rng.i64(1..=8)).collect();
        let (mut cluster, mut starts) = (thrifty(sizes.iter().sum()), Vec::new());
        for (index, size) in sizes.iter().enumerate() {
            starts.push(cluster.now.0);
            cluster.run([job(&index.to_string(), "main", *size)]);
            cluster.pass(rng.u64(1..100));
        }
        let (need, now) = (rng.i64(1..=sizes.iter().sum()), cluster.now.0);
        let loss = |index: usize| sizes[index] * (now - starts[index]);
        let sets = (0..256).map(|set| (0..8).filter(move |index| set >> index & 1 == 1));
        let enough = sets.filter(|set| set.clone().map(|index| sizes[index]).sum::<i64>() >= need);
        let least = enough.map(|set| set.map(loss).sum::<i64>()).min();
        let lines = cluster.submit(job("high", "main", need).priority(1));
        let victims = lines[0].strip_prefix("high evicts ").unwrap().split(", ");
        assert_eq!(Some(victims.map(|name| loss(name.parse().unwrap())).sum()), least, "seed {seed}");
    }
}

#[test]
fn a_deferred_preemptor_keeps_neither_what_its_victims_will_free_nor_another_queues_quota() {
    for need in [4, 6] {
        let own = protective(queue("own", 4).under("all").preempting(), 86_400);
        let own = own.with(|spec| spec.preemption.while_borrowing = Some(Priority(0)));
        let mut cluster = Cluster::new([own, queue("other", 4).under("all")]);
        cluster.run([job("low", "own", 4), job("steady", "other", 2).priority(9)]);
        assert_eq!(cluster.submit(job("high", "own", need).priority(1)), NOTHING);
        assert!(cluster.why("high").contains("will preempt"));
        assert_eq!(cluster.submit(job("theirs", "other", 2)), ["start theirs"]);
    }
    let mut cluster = Cluster::new([protective(queue("main", 7).preempting(), 86_400)]);
    cluster.run([job("low", "main", 4)]);
    assert_eq!(cluster.submit(job("high", "main", 5).priority(1)), NOTHING);
    assert_eq!(cluster.submit(job("beside", "main", 2)), ["start beside"]);
    assert_eq!(cluster.submit(job("too-much", "main", 1)), NOTHING);
}

#[test]
fn a_claimant_has_waited_even_if_the_longest_wait_of_its_strict_queue_is_deleted() {
    let main = queue_of("main", &[("default", "cpu=2"), ("spot", "cpu=2")]).strict();
    let mut cluster = Cluster::new([patient(main, 60).with(|spec| spec.fungibility.stop_at_preempting = true)]);
    cluster.run([job("low", "main", 2)]);
    assert_eq!(cluster.submit(job("huge", "main", 9)), NOTHING);
    cluster.pass(60);
    assert_eq!(cluster.submit(job("high", "main", 2).priority(1)), ["high evicts low"]);
    assert_eq!(cluster.finish("huge"), NOTHING);
    cluster.restart();
    assert_eq!(cluster.decide(), NOTHING);
    assert_eq!(cluster.pass(10), ["70s: start high", "70s: start low"]);
}
