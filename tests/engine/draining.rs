//! Work that is stopping stays charged, what it frees is held for its preemptor, and stuck pods freeze nothing.

use muster::engine::policy::Victims;

use crate::support::*;

fn preempting(cpu: i64) -> Cluster {
    Cluster::new([queue("q", cpu).preempting()])
}

#[test]
fn deleted_work_stays_charged_until_its_pods_are_gone_across_a_restart_too() {
    let mut cluster = Cluster::new([queue_of("q", &[("default", "gpu=8")])]);
    cluster.run([job("a", "q", 0).asking("gpu=8").stops_in(120)]);
    cluster.arrive(job("b", "q", 0).asking("gpu=8"));
    assert_eq!(cluster.delete("a"), NOTHING);
    assert!(cluster.why("b").ends_with("(8 more once stopping pods are gone)"));
    cluster.restart();
    assert_eq!(cluster.decide(), NOTHING);
    assert_eq!(cluster.pass(600), ["120s: start b"]);
}

#[test]
fn a_preemptor_starts_when_its_victim_is_gone_and_the_victim_waits_again() {
    let mut cluster = preempting(8);
    cluster.run([job("a", "q", 8).stops_in(120)]);
    assert_eq!(cluster.submit(job("b", "q", 8).priority(1)), ["b evicts a"]);
    assert_eq!(cluster.why("b"), "Quota for 8 cpu is held for it until 1 preempted workload(s) have stopped");
    assert_eq!(cluster.pass(600), ["120s: start b"]);
    assert_eq!(cluster.finish("b"), ["start a"]);
}

#[test]
fn nothing_slips_into_the_gap_between_two_victims_even_after_a_restart() {
    let mut cluster = preempting(8);
    cluster.run([job("x", "q", 4).stops_in(5), job("y", "q", 4).stops_in(60)]);
    assert_eq!(cluster.submit(job("p", "q", 8).priority(1)), ["p evicts x, y"]);
    assert_eq!(cluster.pass(10), NOTHING);
    cluster.restart();
    assert_eq!(cluster.submit(job("slipper", "q", 1)), NOTHING);
    assert_eq!(cluster.pass(600), ["60s: start p"]);
}

#[test]
fn a_hundred_preemptions_drain_at_once() {
    let owner = queue("owner", 100).reclaiming(Victims::Any);
    let mut cluster = Cluster::new([owner.under("org"), queue("guest", 0).under("org")]);
    cluster.run((0..100).map(|index| job(&format!("guest{index}"), "guest", 1).stops_in(60)));
    (0..100).for_each(|index| cluster.arrive(job(&format!("own{index}"), "owner", 1)));
    let evictions: Vec<_> = (0..100).map(|index| format!("own{index} evicts guest{}", 99 - index)).collect();
    assert_eq!(cluster.decide(), evictions);
    assert_eq!(cluster.pass(600), (0..100).map(|index| format!("60s: start own{index}")).collect::<Vec<_>>());
}

#[test]
fn a_stuck_victim_stays_charged_and_the_preemptor_chooses_again() {
    let mut cluster = preempting(8);
    cluster.run([job("l2", "q", 4), job("l1", "q", 4).never_stops()]);
    assert_eq!(cluster.submit(job("h", "q", 4).priority(1)), ["h evicts l1"]);
    assert_eq!(cluster.pass(600), ["150s: overdue l1", "150s: h evicts l2", "160s: start h"]);
    assert_eq!(cluster.finish("l1"), ["start l2"]);
}

#[test]
fn a_preemptor_with_no_other_victim_gives_up_its_claim() {
    let mut cluster = preempting(6);
    cluster.run([job("stuck", "q", 4).never_stops()]);
    assert_eq!(cluster.submit(job("high", "q", 6).priority(1)), ["high evicts stuck"]);
    assert_eq!(cluster.submit(job("small", "q", 2)), NOTHING);
    assert_eq!(cluster.pass(600), ["150s: overdue stuck", "150s: unclaim high", "150s: start small"]);
}

#[test]
fn nobody_is_evicted_for_room_that_drains_anyway_but_it_is_counted_on_once() {
    let mut cluster = preempting(8);
    cluster.run([job("leaving", "q", 4), job("staying", "q", 4)]);
    cluster.delete("leaving");
    assert_eq!(cluster.submit(job("first", "q", 4).priority(1)), NOTHING);
    assert_eq!(cluster.submit(job("second", "q", 4).priority(1)), ["second evicts staying"]);
    assert_eq!(cluster.pass(10), ["10s: start second", "10s: start first"]);
}

#[test]
fn a_preemptor_takes_other_room_that_comes_free_sooner() {
    let mut cluster = preempting(8);
    cluster.run([job("peer", "q", 4).priority(1), job("slow", "q", 4).stops_in(60)]);
    assert_eq!(cluster.submit(job("high", "q", 4).priority(1)), ["high evicts slow"]);
    assert_eq!(cluster.finish("peer"), ["start high"]);
    assert_eq!(cluster.pass(60), ["60s: start slow"]);
}

#[test]
fn a_deleted_preemptor_frees_its_claim() {
    let mut cluster = preempting(6);
    cluster.run([job("low", "q", 4)]);
    assert_eq!(cluster.submit(job("high", "q", 6).priority(1)), ["high evicts low"]);
    assert_eq!(cluster.submit(job("small", "q", 2)), NOTHING);
    assert_eq!(cluster.finish("high"), ["start small"]);
}
