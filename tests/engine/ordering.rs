//! Who goes first, within a queue and between queues.

use std::time::Duration;

use muster::engine::policy::Victims;

use crate::support::*;

#[test]
fn within_a_queue_priority_goes_before_age() {
    let mut cluster = Cluster::new([queue("q", 4)]);
    cluster.arrive(job("old", "q", 1));
    cluster.arrive(job("young", "q", 2));
    assert_eq!(cluster.submit(job("urgent", "q", 1).priority(1)), ["start urgent", "start old", "start young"]);
}

#[test]
fn strict_fifo_lets_only_a_higher_priority_past_a_blocked_head() {
    let mut cluster = Cluster::new([queue("q", 4).strict()]);
    cluster.run([job("running", "q", 2)]);
    assert_eq!(cluster.submit(job("head", "q", 3)), NOTHING);
    assert_eq!(cluster.submit(job("small", "q", 1)), NOTHING);
    assert_eq!(cluster.why("small"), "It needs 1 cpu, and waits behind earlier work in the StrictFIFO ClusterQueue q");
    cluster.run([job("urgent", "q", 1).priority(1)]);
    assert_eq!(cluster.finish("head"), ["start small"]);
}

#[test]
fn strict_fifo_waits_for_a_preemptor_to_start() {
    let mut cluster = Cluster::new([queue("q", 5).strict().preempting()]);
    cluster.run([job("low", "q", 3)]);
    assert_eq!(cluster.submit(job("high", "q", 3).priority(2)), ["high evicts low"]);
    assert_eq!(cluster.submit(job("small", "q", 1).priority(1)), NOTHING);
    assert_eq!(cluster.pass(10), ["10s: start high", "10s: start small"]);
}

#[test]
fn best_effort_fifo_starts_what_fits_behind_ten_thousand_that_do_not() {
    let mut cluster = Cluster::new([queue("q", 200)]);
    cluster.run([job("running", "q", 199)]);
    (0..10_000).for_each(|index| cluster.arrive(job(&format!("big{index}"), "q", 2 + index % 100)));
    assert_eq!(cluster.decide(), NOTHING);
    assert_eq!(cluster.submit(job("small", "q", 1)), ["start small"]);
    assert_eq!(cluster.wait("big9999").reason.code(), "WaitingForQuota");
}

#[test]
fn between_queues_no_borrowing_goes_first_then_priority_then_age() {
    let quotas = [("a", 0), ("b", 0), ("c", 0), ("owner", 4)];
    let mut cluster = Cluster::new(quotas.map(|(name, cpu)| queue(name, cpu).under("org")));
    cluster.arrive(job("old", "c", 1));
    cluster.arrive(job("young", "a", 1));
    cluster.arrive(job("urgent", "b", 1).priority(1));
    cluster.arrive(job("own", "owner", 1).priority(-1));
    assert_eq!(cluster.decide(), ["start own", "start urgent", "start old", "start young"]);
}

#[test]
fn a_blocked_strict_head_keeps_its_quota_from_new_borrowers() {
    let mut cluster = Cluster::new([queue("owner", 4).under("org").strict(), queue("guest", 0).under("org")]);
    cluster.run([job("first", "guest", 2)]);
    assert_eq!(cluster.submit(job("head", "owner", 4)), NOTHING);
    assert_eq!(cluster.submit(job("second", "guest", 2)), NOTHING);
    assert_eq!(cluster.finish("first"), ["start head"]);
}

#[test]
fn the_numbers_in_a_reason_catch_up_with_later_admissions() {
    let mut cluster = Cluster::new([queue("q", 4)]);
    cluster.run([job("first", "q", 1)]);
    assert_eq!(cluster.submit(job("big", "q", 4)), NOTHING);
    cluster.engine.take_reworded();
    cluster.run([job("second", "q", 2)]);
    assert_eq!(cluster.pass(1), NOTHING);
    assert!(cluster.why("big").ends_with("1 is free, 3 short"));
    assert_eq!(cluster.engine.take_reworded(), [cluster.id("big")]);
    assert_eq!(cluster.engine.next_deadline(), None);
}

#[test]
fn an_admission_rewords_only_the_front_of_a_long_line() {
    let mut cluster = Cluster::new([queue("q", 10)]);
    cluster.run([job("running", "q", 7)]);
    (0..500).for_each(|index| cluster.arrive(job(&format!("big{index}"), "q", 4)));
    cluster.decide();
    assert_eq!(cluster.engine.take_reworded().len(), 500);
    let far_back = cluster.why("big499");
    cluster.run([job("small", "q", 1)]);
    cluster.pass(2);
    assert!(cluster.engine.take_reworded().len() < 100);
    assert!(cluster.why("big0").contains("2 is free"), "{}", cluster.why("big0"));
    assert_eq!(cluster.why("big499"), far_back);
    assert_eq!(cluster.wait("big499").reason.code(), "WaitingForQuota");
}

#[test]
fn those_behind_a_strict_head_hear_of_a_change_of_strategy() {
    let mut cluster = Cluster::new([queue("q", 1).strict()]);
    cluster.run([job("running", "q", 1)]);
    ["head", "behind"].into_iter().for_each(|name| cluster.arrive(job(name, "q", 1)));
    cluster.decide();
    cluster.engine.take_reworded();
    cluster.set_queue(queue("q", 1));
    cluster.decide();
    assert!(cluster.engine.take_reworded().contains(&cluster.id("behind")));
    assert_eq!(cluster.wait("behind").reason.code(), "WaitingForQuota");
}

/// The head lacks the one CPU that `borrower` has, and the other three of its queue are kept for it.
fn beside_a_blocked_head(owner: Queue) -> Cluster {
    let mut cluster = Cluster::new([queue("strict", 4).strict(), queue("guest", 0), owner].map(|it| it.under("all")));
    cluster.run([job("low", "owner", 2), job("borrower", "guest", 1)]);
    assert_eq!(cluster.submit(job("head", "strict", 4)), NOTHING);
    cluster
}

#[test]
fn room_kept_for_a_strict_head_keeps_no_queue_from_preempting_in_its_own_quota() {
    let owner = queue("owner", 2).preempting().reclaiming(Victims::Any);
    let mut cluster = beside_a_blocked_head(owner.with(|spec| spec.tuning.min_runtime = Duration::from_secs(30)));
    assert_eq!(cluster.submit(job("high", "owner", 2).priority(1)), NOTHING);
    assert_eq!(cluster.pass(60), ["30s: high evicts low", "30s: start high"]);
    assert_eq!(cluster.finish("borrower"), ["start head"]);
}

#[test]
fn room_kept_for_a_strict_head_keeps_no_queue_from_quota_that_it_does_not_lend() {
    let mut cluster = beside_a_blocked_head(queue("owner", 3).lends_at_most(0));
    cluster.run([job("next", "owner", 1)]);
    assert_eq!(cluster.submit(job("borrows", "owner", 1)), NOTHING);
    assert_eq!(cluster.finish("borrower"), ["start head"]);
}

#[test]
fn room_kept_for_a_strict_head_keeps_no_work_from_a_free_flavor() {
    let owner = queue_of("owner", &[("default", "cpu=2"), ("spot", "cpu=2")]).preempting();
    let mut cluster = beside_a_blocked_head(owner.with(|spec| spec.fungibility.stop_at_preempting = true));
    cluster.run([job("next", "owner", 2)]);
    assert_eq!(cluster.holding("next").assignment.0[0].flavors[0].1.as_str(), "spot");
}
