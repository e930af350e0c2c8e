//! Nominal quota, and borrowing and lending over a tree of cohorts.

use muster::engine::units::Amount;

use crate::support::*;

#[test]
fn a_lone_queue_stops_at_its_nominal_quota() {
    let mut cluster = Cluster::new([queue("q", 4), queue("idle", 100)]);
    cluster.run([job("first", "q", 3)]);
    assert_eq!(cluster.submit(job("second", "q", 2)), NOTHING);
    assert_eq!(
        cluster.why("second"),
        "ClusterQueue q has no room for pod set set0: in flavor default it needs 2 cpu and 1 is free, 1 short"
    );
    assert_eq!(cluster.finish("first"), ["start second"]);
}

#[test]
fn lent_quota_comes_back_when_the_borrower_ends() {
    let mut cluster = Cluster::new([queue("a", 4).under("org"), queue("b", 4).under("org")]);
    cluster.run([job("borrower", "a", 8)]);
    assert_eq!(cluster.submit(job("owner", "b", 1)), NOTHING);
    assert_eq!(cluster.finish("borrower"), ["start owner"]);
}

#[test]
fn a_borrowing_limit_caps_a_queue_in_an_idle_cohort() {
    let mut cluster = Cluster::new([queue("a", 4).under("org").borrows_at_most(2), queue("b", 10).under("org")]);
    assert_eq!(cluster.submit(job("seven", "a", 7)), NOTHING);
    assert_eq!(cluster.wait("seven").reason.code(), "ExceedsMaxQuota");
    cluster.run([job("six", "a", 6)]);
    assert_eq!(cluster.submit(job("one", "a", 1)), NOTHING);
    assert_eq!(cluster.wait("one").reason.code(), "WaitingForQuota");
}

#[test]
fn a_lending_limit_keeps_the_rest_for_its_owner() {
    let mut cluster = Cluster::new([queue("a", 0).under("org"), queue("b", 10).under("org").lends_at_most(3)]);
    cluster.run([job("borrower", "a", 3)]);
    assert_eq!(cluster.submit(job("more", "a", 1)), NOTHING);
    assert_eq!(cluster.submit(job("owner", "b", 7)), ["start owner"]);
}

#[test]
fn a_queue_borrows_from_cohorts_and_cousins() {
    let mut cluster = Cluster::new([queue("a", 1).under("left"), queue("b", 2).under("right")]);
    cluster.set_cohort("root", cohort(None, 4));
    cluster.set_cohort("left", cohort(Some("root"), 8));
    cluster.set_cohort("right", cohort(Some("root"), 16));
    assert_eq!(cluster.submit(job("too-much", "a", 32)), NOTHING);
    assert_eq!(cluster.submit(job("all", "a", 31)), ["start all"]);
}

#[test]
fn a_cohorts_limits_bind_its_queues_together() {
    let mut cluster =
        Cluster::new([queue("a", 2).under("left"), queue("b", 2).under("left"), queue("c", 10).under("root")]);
    let mut left = cohort(Some("root"), 0);
    let quota = &mut left.groups[0].flavors[0].1[0];
    (quota.borrowing_limit, quota.lending_limit) = (Some(Amount::units(1)), Some(Amount::units(2)));
    cluster.set_cohort("left", left);
    assert_eq!(cluster.submit(job("outsider", "c", 13)), NOTHING);
    cluster.run([job("insider", "a", 5)]);
    assert_eq!(cluster.submit(job("sibling", "b", 1)), NOTHING);
}

#[test]
fn a_lowered_quota_evicts_nothing_and_a_raised_one_admits_at_once() {
    let mut cluster = Cluster::new([queue("q", 4)]);
    cluster.run([job("running", "q", 4)]);
    cluster.set_queue(queue("q", 2));
    assert_eq!(cluster.submit(job("waiting", "q", 1)), NOTHING);
    cluster.set_queue(queue("q", 5));
    assert_eq!(cluster.decide(), ["start waiting"]);
}

#[test]
fn usage_moves_with_a_queue_to_its_new_cohort() {
    let mut cluster =
        Cluster::new([queue("a", 0).under("old"), queue("b", 4).under("old"), queue("c", 4).under("new")]);
    cluster.run([job("borrower", "a", 4)]);
    assert_eq!(cluster.submit(job("in-old", "b", 4)), NOTHING);
    cluster.set_queue(queue("a", 0).under("new"));
    assert_eq!(cluster.submit(job("in-new", "c", 1)), ["start in-old"]);
}

#[test]
fn huge_requests_do_not_wrap_into_free_quota() {
    let mut cluster = Cluster::new([queue_of("q", &[("default", "cpu=1E")])]);
    assert_eq!(cluster.submit(job("two-sets", "q", 1 << 62).and(1 << 62)), NOTHING);
    assert_eq!(cluster.submit(job("four-pods", "q", 1 << 62).pods(4)), NOTHING);
    assert_eq!(cluster.submit(job("the-most", "q", i64::MAX).pods(u32::MAX)), NOTHING);
    cluster.run([job("exactly", "q", 1).asking("cpu=1E")]);
    assert_eq!(cluster.submit(job("crumb", "q", 1).asking("cpu=1m")), NOTHING);
}
