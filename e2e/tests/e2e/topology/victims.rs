//! Victims are chosen by where they run.

use super::in_a_rack;
use crate::{queue_policy::tune, support::*};

/// One Job of low priority on each of these nodes.
#[track_caller]
fn fill<'s, const N: usize>(story: &'s Story, nodes: [&str; N], template: Template) -> [Work<'s>; N] {
    nodes.map(|node| story.run(job(node, 1, template.clone().at(node)).priority("low"), 1))
}

#[track_caller]
fn evictions<const N: usize>(all: &[Work; N]) -> [usize; N] {
    all.each_ref().map(|work| work.workload().times("Evicted=True"))
}

#[test]
fn the_rack_that_costs_least_is_cleared_and_stays_claimed_across_a_crash() {
    let story = Story::alone();
    story.open(story.racks("a1 a2 b1 b2").preempting());
    let low = fill(&story, ["b1", "a1", "a2"], pod(1).lingering());
    let urgent = story.submit(job("urgent", 2, in_a_rack()).priority("medium"));
    low[0].drains(1);
    urgent.workload().waits_for("WaitingForPreemptedWorkloads");

    story.kill_muster();
    story.start_muster(&[]);
    // The empty node of that rack is the only one that it would fit on.
    let other = story.submit(job("other", 1, pod(4)).priority("low"));
    other.is_held("WaitingForNodes");
    low[0].let_exit();
    urgent.runs_on("b1 b2");
    assert_eq!((evictions(&low), other.pods_made()), ([1, 0, 0], 0));
}

#[test]
fn nobody_is_evicted_if_no_rack_can_be_cleared() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 b1 b2").preempting());
    let low = fill(&story, ["a1", "b1"], pod(4));
    let [first, _] = ["a2", "b2"].map(|node| story.run(job(node, 1, pod(1).at(node)).priority("high"), 1));
    let urgent = story.submit(job("urgent", 2, in_a_rack()).priority("medium"));
    urgent.is_held("WaitingForNodes");
    assert_eq!(evictions(&low), [0, 0]);
    first.finish();
    urgent.runs_on("a1 a2");
    assert_eq!(evictions(&low), [1, 0]);
}

#[test]
fn an_owner_takes_back_one_whole_node_from_a_borrower_without_a_topology() {
    let story = Story::begin();
    story.add_nodes_of(&[2, 2]);
    story.open(queue("main", 2).cohort("all").reclaiming());
    story.open(queue("other", 2).cohort("all"));
    let borrowers = [("w", "n0"), ("x", "n1"), ("y", "n0"), ("z", "n1")]
        .map(|(name, node)| story.run(job(name, 1, pod(1).on(&story).at(node)).queue("other"), 1));
    story.run(gang("owner", 1, pod(2).on(&story)), 1);
    assert!([[1, 0, 1, 0], [0, 1, 0, 1]].contains(&evictions(&borrowers)), "{:?}", evictions(&borrowers));
}

#[test]
fn full_nodes_without_a_topology_evict_only_under_any_limit() {
    let story = Story::begin();
    story.add_nodes_of(&[4, 4]);
    story.open(queue("main", 100).preempting());
    let low = [("n0", 1), ("n1", 3)]
        .map(|(node, cpus)| story.run(job(node, 1, pod(cpus).on(&story).at(node)).priority("low"), 1));
    let urgent = story.submit(gang("urgent", 1, pod(4).on(&story)).priority("high"));
    urgent.is_held("WaitingForNodes");
    tune(&story, "main", json!({"asPreemptor": {"evictFor": "AnyLimit"}}));
    urgent.runs_on("n0");
    assert_eq!(evictions(&low), [1, 0]);
}

#[test]
fn a_full_resource_quota_evicts_only_under_any_limit() {
    let story = Story::begin().never_above(2, "cpu");
    story.open(queue("main", 100).preempting());
    story.resource_quota(2, "cpu");
    let low = story.run(job("low", 1, pod(2)).priority("low"), 1);
    let urgent = story.submit(job("urgent", 1, pod(2)).priority("high"));
    urgent.is_held("WaitingForResourceQuota");
    tune(&story, "main", json!({"asPreemptor": {"evictFor": "AnyLimit"}}));
    urgent.runs_after(1, &low);
}
