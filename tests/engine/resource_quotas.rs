//! A namespace's ResourceQuotas as a second limit: scopes, promised room, waves and preemption.

use muster::engine::placement::Test;
use muster::engine::requests::Role;
use muster::engine::resource_quota::{Footprint, PodClass, ResourceQuota, Scope};
use muster::engine::workload::Start;

use crate::support::*;

fn limited(cpu: i64, hard: &str) -> Cluster {
    let mut cluster = Cluster::new([queue("q", cpu).preempting()]);
    cluster.limit("team", [resource_quota(hard)]);
    cluster
}

#[test]
fn room_is_taken_from_admission_on_and_counted_once_when_the_pods_appear() {
    let mut cluster = limited(100, "cpu=10");
    cluster.slow_pods = true;
    cluster.run([job("first", "q", 1).pods(6)]);
    assert_eq!(cluster.submit(job("second", "q", 1).pods(6)), NOTHING);
    assert_eq!(cluster.why("second"), "It needs 6 requests.cpu, and ResourceQuota limits has 4 of 10 free");
    assert_eq!(cluster.make_pods("first"), NOTHING);
    assert_eq!(cluster.submit(job("rest", "q", 4)), ["start rest"]);
}

#[test]
fn other_peoples_pods_count_until_they_are_gone() {
    let mut cluster = limited(100, "pods=2");
    let (foreign, none) = (gang("foreign", 2).shape.footprint([2]), Footprint::default());
    cluster.engine.replace_pods(&"team".into(), &none, &foreign);
    assert_eq!(cluster.submit(job("ours", "q", 1)), NOTHING);
    cluster.engine.replace_pods(&"team".into(), &foreign, &none);
    assert_eq!(cluster.decide(), ["start ours"]);
}

#[test]
fn a_claim_outlasts_other_peoples_pods_for_a_while() {
    for (seconds, keeps) in [(9, true), (10, false)] {
        let mut cluster = limited(4, "cpu=4");
        cluster.run([job("low", "q", 4)]);
        cluster.submit(job("high", "q", 4).priority(1));
        let (foreign, none) = (gang("foreign", 1).shape.footprint([1]), Footprint::default());
        cluster.engine.replace_pods(&"team".into(), &none, &foreign);
        assert_eq!(cluster.finish("low"), NOTHING);
        assert_eq!(cluster.pass(seconds).is_empty(), keeps);
        assert_eq!(cluster.world.claims.len(), usize::from(keeps));
        cluster.engine.replace_pods(&"team".into(), &foreign, &none);
        assert_eq!(cluster.decide(), ["start high"]);
    }
}

#[test]
fn a_lagging_used_delays_a_start_but_evicts_nobody() {
    let mut cluster = limited(100, "cpu=4");
    cluster.run([job("low", "q", 2)]);
    let used = |text| ResourceQuota { used: resource_quota(text).hard, ..resource_quota("cpu=4") };
    cluster.limit("team", [used("cpu=4")]);
    assert_eq!(cluster.submit(job("high", "q", 2).priority(1)), NOTHING);
    cluster.limit("team", [used("cpu=2")]);
    assert_eq!(cluster.decide(), ["start high"]);
}

#[test]
fn a_scoped_quota_binds_only_the_pods_in_its_scope() {
    let plain = PodClass::default;
    for (scope, class) in [
        (Scope::Terminating(true), PodClass { has_deadline: true, ..plain() }),
        (Scope::BestEffort(true), PodClass { best_effort: true, ..plain() }),
        (Scope::CrossNamespaceAffinity, PodClass { cross_namespace_affinity: true, ..plain() }),
        (Scope::PriorityClass(Test::Exists), PodClass { priority_class: Some("high".into()), ..plain() }),
    ] {
        let mut cluster = Cluster::new([]);
        cluster.limit("team", [ResourceQuota { scopes: vec![scope.clone()], ..resource_quota("pods=1") }]);
        let scoped = |name| gang(name, 1).made_of(&pod([]), class.clone());
        cluster.run([gang("outside", 5), scoped("inside")]);
        assert_eq!(cluster.submit(scoped("one-too-many")), NOTHING, "{scope:?}");
    }
}

#[test]
fn every_quota_of_the_namespace_binds_and_limits_count_too() {
    let mut cluster = Cluster::new([]);
    cluster.limit("team", [resource_quota("requests.cpu=10"), resource_quota("limits.cpu=5")]);
    let bursty = pod([container("main", Role::App, "cpu=1", "cpu=3")]);
    cluster.run([gang("first", 1).made_of(&bursty, PodClass::default()), gang("abroad", 50).namespace("other")]);
    assert_eq!(cluster.submit(gang("second", 1).made_of(&bursty, PodClass::default())), NOTHING);
    assert!(cluster.why("second").contains("It needs 3 limits.cpu"));
}

#[test]
fn the_reason_names_a_container_that_states_no_request() {
    let mut cluster = limited(100, "cpu=10");
    let silent = pod([container("fetch", Role::Init, "", ""), container("main", Role::App, "cpu=1", "")]);
    assert_eq!(cluster.submit(job("train", "q", 1).made_of(&silent, PodClass::default())), NOTHING);
    assert!(cluster.why("train").contains("limits requests.cpu, and container fetch states none"));
}

#[test]
fn a_job_that_could_never_fit_whole_runs_in_waves_unlike_a_gang_or_one_huge_pod() {
    let mut cluster = limited(100, "cpu=4");
    assert_eq!(cluster.submit(gang("gang", 6)), NOTHING);
    assert_eq!(cluster.submit(job("huge-pod", "q", 5)), NOTHING);
    cluster.run([job("waves", "q", 1).pods(6)]);
    assert_eq!(
        cluster.holding("waves").in_waves.as_ref().unwrap().to_string(),
        "It needs 6 requests.cpu at once, and ResourceQuota limits allows 4 in all"
    );
}

#[test]
fn work_that_someone_else_runs_answers_to_its_queue_alone() {
    let mut cluster = limited(100, "cpu=1");
    assert_eq!(cluster.submit(job("foreign", "q", 8).starting(Start::Elsewhere)), ["start foreign"]);
}

#[test]
fn a_victims_pods_count_as_freed_and_are_held_for_the_preemptor() {
    let mut cluster = limited(4, "cpu=4");
    cluster.run([job("x", "q", 2).stops_in(5), job("y", "q", 2).stops_in(60)]);
    assert_eq!(cluster.submit(job("high", "q", 4).priority(1)), ["high evicts x, y"]);
    assert_eq!(cluster.submit(gang("queueless", 2)), NOTHING);
    assert_eq!(cluster.pass(600), ["60s: start high"]);
}

#[test]
fn nobody_is_evicted_while_a_resource_quota_would_still_block() {
    let mut cluster = limited(4, "cpu=4");
    cluster.run([job("low", "q", 4).namespace("other"), gang("neighbour", 2)]);
    assert_eq!(cluster.submit(job("high", "q", 4).priority(1)), NOTHING);
    assert_eq!(cluster.wait("high").reason.code(), "WaitingForResourceQuota");
    assert_eq!(cluster.finish("neighbour"), ["high evicts low"]);
}

#[test]
fn each_run_that_ends_lets_the_next_of_two_hundred_start_at_once() {
    let mut cluster = limited(0, "cpu=61");
    (0..261).for_each(|index| cluster.arrive(gang(&format!("run{index}"), 1)));
    assert_eq!(cluster.decide().len(), 61);
    assert_eq!(cluster.pass(3600), NOTHING);
    for index in 0..200 {
        assert_eq!(cluster.finish(&format!("run{index}")), [format!("start run{}", index + 61)]);
    }
}

#[test]
fn work_that_only_counts_on_draining_quota_does_not_keep_the_namespace_from_better_work() {
    let mut cluster = limited(4, "cpu=4");
    cluster.run([job("leaving", "q", 4).namespace("other")]);
    cluster.delete("leaving");
    assert_eq!(cluster.submit(job("hopeful", "q", 4)), NOTHING);
    assert_eq!(cluster.submit(gang("urgent", 4).priority(1)), ["start urgent"]);
}

#[test]
fn a_job_in_waves_evicts_nobody_while_not_one_of_its_pods_has_room() {
    let mut cluster = Cluster::new([queue("q", 6).preempting()]);
    cluster.limit("team", [resource_quota("cpu=4")]);
    cluster.run([job("victim", "q", 6).namespace("other"), gang("squatter", 4)]);
    assert_eq!(cluster.submit(job("waves", "q", 1).pods(6).priority(1)), NOTHING);
    assert_eq!(cluster.finish("squatter"), ["waves evicts victim"]);
}
