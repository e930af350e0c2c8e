//! Who is evicted: within a queue, to reclaim lent quota and while borrowing, and never more than needed.

use muster::engine::policy::Victims;
use muster::engine::units::Priority;
use muster::engine::{Decision, Grounds};

use crate::support::*;

/// Submits a preemptor, and returns its victims in the engine's own terms.
fn victims(cluster: &mut Cluster, preemptor: Job) -> Vec<(&str, Grounds)> {
    cluster.arrive(preemptor);
    let decisions = cluster.engine.decide(cluster.now);
    let [Decision::Preempt { victims, .. }] = &decisions[..] else { panic!("decided {decisions:?}") };
    victims.iter().map(|victim| (cluster.world.work[&victim.id].job.name.as_str(), victim.grounds)).collect()
}

#[test]
fn nothing_is_evicted_by_default() {
    let mut cluster = Cluster::new([queue("q", 4)]);
    cluster.run([job("low", "q", 4)]);
    assert_eq!(cluster.submit(job("high", "q", 4).priority(9)), NOTHING);
}

#[test]
fn within_a_queue_the_lowest_priority_goes_first_and_then_the_latest() {
    let mut cluster = Cluster::new([queue("q", 3).preempting()]);
    cluster.run([job("early", "q", 1), job("late", "q", 1), job("middling", "q", 1).priority(1)]);
    assert_eq!(cluster.submit(job("equal", "q", 1)), NOTHING);
    assert_eq!(victims(&mut cluster, job("high", "q", 1).priority(2)), [("late", Grounds::InClusterQueue)]);
}

#[test]
fn older_work_may_evict_newer_work_of_equal_priority_if_the_policy_says_so() {
    let policy = Victims::LowerOrNewerEqualPriority;
    let mut cluster = Cluster::new([queue("q", 4).with(|spec| spec.preemption.within_queue = policy)]);
    cluster.run([job("oldest", "q", 2)]);
    assert_eq!(cluster.submit(job("older", "q", 4)), NOTHING);
    cluster.run([job("newer", "q", 2)]);
    assert_eq!(cluster.finish("oldest"), ["older evicts newer"]);
}

#[test]
fn a_victim_that_can_be_spared_is() {
    let mut cluster = Cluster::new([queue("q", 6).preempting()]);
    cluster.run([job("tiny", "q", 1), job("small", "q", 1).priority(1), job("big", "q", 4).priority(2)]);
    assert_eq!(cluster.submit(job("high", "q", 5).priority(3)), ["high evicts big, tiny"]);
}

#[test]
fn nobody_is_evicted_when_all_candidates_together_are_not_enough() {
    let mut cluster = Cluster::new([queue("q", 4).preempting()]);
    cluster.run([job("low", "q", 2), job("top", "q", 2).priority(9)]);
    assert_eq!(cluster.submit(job("high", "q", 3).priority(1)), NOTHING);
}

#[test]
fn a_lender_reclaims_from_borrowers_before_it_evicts_its_own() {
    let owner = queue("owner", 4).preempting().reclaiming(Victims::Any);
    let mut cluster = Cluster::new([owner, queue("guest", 0), queue("modest", 2)].map(|queue| queue.under("org")));
    cluster.run([job("own", "owner", 2), job("borrower", "guest", 2).priority(9), job("within", "modest", 2)]);
    assert_eq!(
        victims(&mut cluster, job("back", "owner", 2).priority(1)),
        [("borrower", Grounds::InCohortReclamation)]
    );
}

#[test]
fn a_lender_that_is_full_in_one_resource_evicts_at_home_for_that_and_takes_the_other_back() {
    let owner = queue_of("owner", &[("default", "cpu=4 memory=4")]).preempting().reclaiming(Victims::Any);
    let guest = queue_of("guest", &[("default", "cpu=0 memory=0")]);
    let mut cluster = Cluster::new([owner, guest].map(|queue| queue.under("org")));
    cluster.run([job("own", "owner", 4), job("borrower", "guest", 0).asking("memory=4").priority(9)]);
    let back = job("back", "owner", 0).asking("cpu=4 memory=4").priority(1);
    assert_eq!(cluster.submit(back), ["back evicts borrower, own"]);
}

#[test]
fn reclaiming_can_be_limited_to_lower_priorities() {
    let owner = queue("owner", 4).reclaiming(Victims::LowerPriority);
    let mut cluster = Cluster::new([owner.under("org"), queue("guest", 0).under("org")]);
    cluster.run([job("borrower", "guest", 4).priority(1)]);
    assert_eq!(cluster.submit(job("equal", "owner", 4).priority(1)), NOTHING);
    assert_eq!(cluster.submit(job("higher", "owner", 4).priority(2)), ["higher evicts borrower"]);
}

#[test]
fn a_borrower_evicts_other_borrowers_only_up_to_its_threshold() {
    let pushy = queue("pushy", 0).reclaiming(Victims::Any);
    let mut cluster = Cluster::new([pushy.clone(), queue("guest", 0), queue("lender", 4)].map(|it| it.under("org")));
    cluster.run([job("below", "guest", 2).priority(1), job("above", "guest", 2).priority(2)]);
    assert_eq!(cluster.submit(job("without-policy", "pushy", 2).priority(9)), NOTHING);
    cluster.finish("without-policy");

    cluster.set_queue(pushy.under("org").with(|spec| spec.preemption.while_borrowing = Some(Priority(1))));
    assert_eq!(cluster.submit(job("needs-both", "pushy", 4).priority(9)), NOTHING);
    assert_eq!(
        victims(&mut cluster, job("needs-one", "pushy", 2).priority(9)),
        [("below", Grounds::InCohortReclaimWhileBorrowing)]
    );
}
