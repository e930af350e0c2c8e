//! Shares between queues and cohorts, and decayed usage between LocalQueues.

use std::time::Duration;

use muster::engine::policy::{CohortSpec, FairStrategies, Rules, Victims};

use crate::support::*;

/// Queues that own nothing, and borrow from a cohort with this quota.
fn sharing(strategies: FairStrategies, pool: &str, queues: impl IntoIterator<Item = Queue>) -> Cluster {
    let mut cluster = Cluster::under(Rules { fair_sharing: Some(strategies), ..Rules::default() }, queues);
    cluster.set_cohort("all", CohortSpec { groups: vec![group(&[("default", pool)])], ..Default::default() });
    cluster
}

fn borrower(name: &str) -> Queue {
    queue_of(name, &[("default", "cpu=0 memory=0")]).under("all").reclaiming(Victims::Any)
}

fn burst(cluster: &mut Cluster, count: usize, make: impl Fn(&str) -> Job, prefix: &str) {
    (0..count).for_each(|index| cluster.arrive(make(&format!("{prefix}{index}"))));
}

fn starts(lines: &[String], prefix: &str) -> usize {
    lines.iter().filter(|line| line.starts_with(&format!("start {prefix}"))).count()
}

#[test]
fn free_quota_is_dealt_out_by_weight_at_every_level() {
    let queues = [queue("a", 0).under("all").weighing(3.0), queue("b", 0).under("team"), queue("c", 0).under("team")];
    let mut cluster = sharing(FairStrategies::Both, "cpu=16", queues);
    cluster.set_cohort("team", cohort(Some("all"), 0));
    for name in ["c", "b", "a"] {
        burst(&mut cluster, 16, |it| job(it, name, 1), name);
    }
    let lines = cluster.decide();
    assert_eq!(["a", "b", "c"].map(|name| starts(&lines, name)), [12, 2, 2]);
    assert_eq!(cluster.engine.queue_share(&"a".into()), Some(250.0));
    assert_eq!(cluster.engine.queue_share(&"b".into()), Some(125.0));
    assert_eq!(cluster.engine.cohort_share(&"team".into()), Some(250.0));
}

#[test]
fn work_within_its_own_quota_goes_before_any_borrower() {
    let mut cluster = sharing(FairStrategies::Both, "cpu=0", [queue("a", 0).under("all"), queue("b", 2).under("all")]);
    cluster.arrive(job("borrows", "a", 2).priority(9));
    assert_eq!(cluster.submit(job("owns", "b", 2)), ["start owns"]);
}

#[test]
fn a_weight_of_zero_borrows_only_what_nobody_wants() {
    let mut cluster = sharing(FairStrategies::Both, "cpu=4", [borrower("a").weighing(0.0), borrower("b")]);
    cluster.run([job("scrap", "a", 1).priority(9)]);
    assert_eq!(cluster.engine.queue_share(&"a".into()), Some(f64::INFINITY));
    assert_eq!(cluster.submit(job("all", "b", 4)), ["all evicts scrap"]);
    assert_eq!(cluster.engine.queue_share(&"b".into()), Some(0.0), "a claim is not usage");
}

#[test]
fn a_queue_with_an_equal_share_gives_only_work_that_leaves_its_share_as_it_is() {
    for (last, expected) in [("cpu=3", &["next evicts last"][..]), ("cpu=3 memory=1", &[])] {
        let mut cluster = sharing(FairStrategies::FinalShare, "cpu=9 memory=9", ["a", "b", "c"].map(borrower));
        let first = if expected.is_empty() { "cpu=1 memory=3" } else { "cpu=1 memory=4" };
        cluster.run([job("first", "b", 1).asking(first), job("last", "b", 1).asking(last)]);
        cluster.run([job("stays", "a", 2), job("ends", "a", 1), job("other", "c", 2)]);
        assert_eq!(cluster.submit(job("next", "a", 2)), NOTHING);
        assert_eq!(cluster.finish("ends"), expected);
    }
}

#[test]
fn only_the_second_strategy_evicts_work_that_leaves_its_queue_below_the_preemptor() {
    for (strategies, evicts) in
        [(FairStrategies::FinalShare, false), (FairStrategies::InitialShare, true), (FairStrategies::Both, true)]
    {
        let mut cluster = sharing(strategies, "cpu=4", [borrower("a"), borrower("b")]);
        cluster.run([job("large", "a", 4)]);
        assert_eq!(cluster.submit(job("small", "b", 1)), Vec::from_iter(evicts.then_some("small evicts large")));
    }
}

#[test]
fn equal_shares_do_not_evict_each_other_in_turn() {
    let mut cluster = sharing(FairStrategies::Both, "cpu=10 memory=8", [borrower("a"), borrower("b")]);
    // Memory sets both shares, so by shares alone either could always take the CPU of the other.
    let [a, b] = ["a", "b"].map(|name| job(&format!("{name}-memory"), name, 0).asking("memory=4"));
    cluster.run([a, b, job("first", "a", 4)]);
    cluster.set_queue(queue("rest", 0).under("all").weighing(1000.0));
    cluster.run([job("rest", "rest", 3)]);
    assert_eq!(cluster.submit(job("second", "b", 4)), ["second evicts first"]);
    assert_eq!(cluster.pass(3600), ["10s: start second"]);
}

#[test]
fn work_that_took_its_own_quota_back_is_not_evicted_by_its_victim() {
    let owner = queue_of("a", &[("default", "cpu=4 memory=0")]).under("all").reclaiming(Victims::Any);
    let mut cluster = sharing(FairStrategies::Both, "memory=10", [owner, borrower("b").weighing(10.0)]);
    cluster.run([job("borrows", "b", 0).asking("cpu=4 memory=2")]);
    assert_eq!(cluster.submit(job("owns", "a", 0).asking("cpu=4 memory=8")), ["owns evicts borrows"]);
    // With this, the victim lacks memory too, which the owner borrows far more of.
    cluster.run([job("ballast", "b", 0).asking("memory=1")]);
    assert_eq!(cluster.pass(3600), ["10s: start owns"]);
}

#[test]
fn work_that_was_preempted_still_gets_its_share_from_older_work_that_was_too() {
    let mut cluster = sharing(FairStrategies::Both, "cpu=4", [borrower("a"), borrower("b")]);
    for (prefix, share) in [("a", 4), ("b", 2)] {
        burst(&mut cluster, 4, |it| job(it, prefix, 1), prefix);
        (0..4).for_each(|index| cluster.was_preempted(&format!("{prefix}{index}")));
        cluster.decide();
        cluster.pass(3600);
        assert_eq!(running(&cluster, prefix), share);
    }
}

fn running(cluster: &Cluster, queue: &str) -> usize {
    cluster.world.work.values().filter(|it| it.holding.is_some() && it.job.queue.as_deref() == Some(queue)).count()
}

fn evictions(cluster: &Cluster) -> u32 {
    cluster.world.work.values().map(|work| work.preemptions).sum()
}

#[test]
fn weights_hold_although_the_first_to_ask_had_claimed_more_than_its_share() {
    let member = |name| borrower(name).under("research").reclaiming(Victims::LowerPriority);
    let queues = [member("a"), member("b"), member("c").weighing(2.0), queue("rest", 0).under("all").weighing(0.5)];
    let mut cluster = sharing(FairStrategies::Both, "cpu=12", queues);
    cluster.set_cohort("research", cohort(Some("all"), 0));
    for name in ["b", "rest"] {
        cluster.run((0..6).map(|index| job(&format!("old-{name}{index}"), name, 1)));
    }
    for index in 0..6 {
        for name in ["a", "b", "c", "rest"] {
            cluster.submit(job(&format!("{name}{index}"), name, 1).priority(1));
        }
    }
    cluster.pass(3600);
    assert_eq!(["a", "b", "c", "rest"].map(|name| running(&cluster, name)), [2, 2, 4, 4]);
    assert_eq!(evictions(&cluster), 6);
}

#[test]
fn no_queue_is_evicted_below_its_share_because_another_only_has_claims_yet() {
    let mut cluster =
        sharing(FairStrategies::Both, "cpu=8", [borrower("a"), borrower("b"), borrower("c").weighing(2.0)]);
    for name in ["a", "b", "c"] {
        burst(&mut cluster, 8, |it| job(it, name, 1), name);
        cluster.decide();
        cluster.pass(1);
    }
    cluster.pass(3600);
    assert_eq!((["a", "b", "c"].map(|name| running(&cluster, name)), evictions(&cluster)), ([2, 2, 4], 6));
}

#[test]
fn a_claim_passes_only_to_work_that_uses_all_of_it_and_whose_queue_reclaims() {
    let queues =
        [borrower("a").weighing(0.1), borrower("b"), borrower("c").weighing(2.0), queue("meek", 4).under("all")];
    let mut cluster = sharing(FairStrategies::Both, "cpu=0", queues);
    cluster.run([job("victim", "a", 4)]);
    assert_eq!(cluster.submit(job("first", "b", 4)), ["first evicts victim"]);
    for (name, queue, cpu) in [("small", "c", 1), ("patient", "meek", 4)] {
        assert_eq!(cluster.submit(job(name, queue, cpu)), NOTHING);
        cluster.finish(name);
    }
    cluster.set_queue(queue("meek", 4).under("all").reclaiming(Victims::Any));
    assert_eq!(cluster.submit(job("owner", "meek", 4).priority(1)), ["owner takes over from first"]);
    assert_eq!(cluster.pass(3600), ["10s: start owner"]);
}

#[test]
fn a_victim_does_not_evict_back_even_when_the_shares_have_turned() {
    let mut cluster = sharing(FairStrategies::Both, "cpu=4", [borrower("a"), borrower("b").weighing(2.0)]);
    cluster.run([job("first", "a", 4)]);
    assert_eq!(cluster.submit(job("second", "b", 4)), ["second evicts first"]);
    cluster.pass(10);
    cluster.set_queue(borrower("a").weighing(4.0));
    assert_eq!(cluster.decide(), NOTHING);
}

fn by_usage(queue: Queue, weights: [f64; 2]) -> Cluster {
    let mut cluster = Cluster::under(Rules { usage_half_life: Duration::from_secs(100), ..Rules::default() }, [queue]);
    cluster.open_account("x", weights[0]);
    cluster.open_account("y", weights[1]);
    cluster
}

fn used(cluster: &Cluster, name: &str) -> f64 {
    cluster.engine.consumed(&name.into(), cluster.now).unwrap().values().sum()
}

#[test]
fn a_burst_is_shared_between_local_queues_by_weight() {
    let mut cluster = by_usage(queue("main", 8), [1.0, 3.0]);
    for name in ["x", "y"] {
        burst(&mut cluster, 8, |it| job(it, "main", 1).through(name), name);
    }
    let lines = cluster.decide();
    assert_eq!([starts(&lines, "x"), starts(&lines, "y")], [2, 6]);
}

#[test]
fn past_usage_goes_before_priority_halves_in_a_half_life_and_survives_a_restart() {
    let mut cluster = by_usage(queue("main", 4), [1.0, 1.0]);
    cluster.run([job("heavy", "main", 4).through("x")]);
    cluster.pass(50);
    cluster.restart();
    cluster.decide();
    cluster.pass(50);
    assert!((used(&cluster, "x") - 2.0).abs() < 1e-9);
    cluster.arrive(job("again", "main", 4).through("x").priority(9));
    cluster.arrive(job("light", "main", 4).through("y"));
    assert_eq!(cluster.finish("heavy"), ["start light"]);
    cluster.pass(100);
    cluster.restart();
    assert!((used(&cluster, "x") - 1.0).abs() < 1e-9);
}

#[test]
fn under_strict_fifo_decay_alone_can_bring_another_head() {
    let mut cluster = by_usage(queue("main", 4).strict(), [1.0, 1.0]);
    cluster.run([job("past", "main", 4).through("x")]);
    cluster.pass(100);
    cluster.finish("past");
    cluster.run([job("running", "main", 2).through("y")]);
    cluster.arrive(job("small", "main", 1).through("x"));
    assert_eq!(cluster.submit(job("large", "main", 4).through("y")), NOTHING);
    assert_eq!(cluster.wait("small").reason.code(), "PendingEvaluation");
    assert_eq!(cluster.pass(85), NOTHING);
    assert!(cluster.pass(20)[0].ends_with("start small"));
}

#[test]
fn the_local_queue_that_has_used_most_is_evicted_from_first() {
    let mut cluster = by_usage(queue("main", 4).preempting(), [1.0, 1.0]);
    cluster.run([job("heavy", "main", 3).through("x").priority(1), job("light", "main", 1).through("y")]);
    assert_eq!(cluster.submit(job("high", "main", 1).through("y").priority(9)), ["high evicts heavy"]);
}

#[test]
fn a_lender_too_takes_from_the_local_queue_that_has_used_most_but_compares_queues_by_priority() {
    let mut cluster = by_usage(queue("main", 0).under("all"), [1.0, 1.0]);
    cluster.set_queue(queue("plain", 0).under("all"));
    cluster.set_queue(queue("owner", 7).under("all").reclaiming(Victims::Any));
    cluster.run([job("heavy", "main", 3).through("x").priority(9), job("light", "main", 2).through("y").priority(1)]);
    cluster.run([job("lowest", "plain", 1), job("middling", "plain", 1).priority(5)]);
    assert_eq!(cluster.submit(job("first", "owner", 1)), ["first evicts lowest"]);
    assert_eq!(cluster.submit(job("second", "owner", 1)), ["second evicts heavy"]);
}
