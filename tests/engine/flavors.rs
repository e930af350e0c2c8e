//! Resource groups and the choice of a flavor: labels, taints, affinity and fungibility.

use muster::engine::placement::{Flavor, Placement, Requirement, Selector, Taint, Test, Toleration};
use muster::engine::policy::Fungibility;

use crate::support::*;

fn flavors(cluster: &Cluster, name: &str) -> Vec<String> {
    let granted = cluster.holding(name).assignment.0.iter().flat_map(|grant| &grant.flavors);
    granted.map(|(resource, flavor)| format!("{resource}={flavor}")).collect()
}

fn spot_then_reserved() -> Queue {
    queue_of("q", &[("spot", "cpu=4"), ("reserved", "cpu=4")])
}

fn label(cluster: &mut Cluster, flavor: &str, text: &str) {
    cluster.engine.set_flavor(&flavor.into(), Some(Flavor { node_labels: labels(text), ..Default::default() }));
}

#[test]
fn each_pod_set_takes_the_first_flavor_with_room() {
    let mut cluster = Cluster::new([spot_then_reserved()]);
    cluster.run([job("pair", "q", 3).and(3)]);
    assert_eq!(flavors(&cluster, "pair"), ["cpu=spot", "cpu=reserved"]);
    assert_eq!(cluster.submit(job("never-split", "q", 1).pods(2)), NOTHING);
}

#[test]
fn a_group_shares_one_flavor_and_groups_choose_apart() {
    let queue = queue_of("q", &[("spot", "cpu=4 memory=1Gi"), ("reserved", "cpu=4 memory=8Gi")]);
    let mut cluster = Cluster::new([queue.with(|spec| spec.groups.push(group(&[("default", "gpu=1")])))]);
    cluster.run([job("train", "q", 1).asking("cpu=1 memory=2Gi gpu=1")]);
    assert_eq!(flavors(&cluster, "train"), ["cpu=reserved", "memory=reserved", "gpu=default"]);
}

#[test]
fn flavors_of_two_groups_must_fit_one_node() {
    let mut cluster =
        Cluster::new([spot_then_reserved().with(|spec| spec.groups.push(group(&[("default", "gpu=1")])))]);
    for (flavor, zone) in [("spot", "zone=a"), ("reserved", "zone=b"), ("default", "zone=b")] {
        label(&mut cluster, flavor, zone);
    }
    cluster.run([job("train", "q", 1).asking("cpu=1 gpu=1")]);
    assert_eq!(flavors(&cluster, "train"), ["cpu=reserved", "gpu=default"]);
}

#[test]
fn a_resource_without_quota_is_named_unless_none_of_it_is_asked_for() {
    let mut cluster = Cluster::new([queue("q", 4)]);
    assert_eq!(cluster.submit(job("one", "q", 1).asking("cpu=1 gpu=1")), NOTHING);
    assert_eq!(cluster.why("one"), "It needs 1 gpu, and ClusterQueue q has no quota for gpu");
    assert_eq!(cluster.submit(job("none", "q", 1).asking("cpu=1 gpu=0")), ["start none"]);
}

#[test]
fn a_queue_that_covers_pods_counts_them() {
    let mut cluster = Cluster::new([queue_of("q", &[("default", "cpu=100 pods=3")])]);
    cluster.run([job("three", "q", 1).pods(3)]);
    assert_eq!(cluster.submit(job("fourth", "q", 0).asking("")), NOTHING);
    assert!(cluster.why("fourth").contains("it needs 1 pods and 0 is free"));
}

#[test]
fn selectors_and_affinity_are_judged_by_the_labels_that_a_flavor_names() {
    let mut cluster = Cluster::new([spot_then_reserved()]);
    label(&mut cluster, "spot", "tier=1");
    label(&mut cluster, "reserved", "tier=2");
    let selecting = |text| Placement { node_selector: labels(text), ..Default::default() };
    let any_of = |tests: &[Test]| {
        let term = |test: &Test| Selector(vec![Requirement { key: "tier".into(), test: test.clone() }]);
        Placement { affinity: tests.iter().map(term).collect(), ..Default::default() }
    };
    for (placement, expected) in [
        (selecting("tier=2"), "cpu=reserved"),
        (selecting("disk=ssd"), "cpu=spot"),
        (any_of(&[Test::NotIn(vec!["1".into()])]), "cpu=reserved"),
        (any_of(&[Test::Above(1)]), "cpu=reserved"),
        (any_of(&[Test::DoesNotExist, Test::Below(2)]), "cpu=spot"),
    ] {
        cluster.run([job("picky", "q", 1).placed(placement.clone())]);
        assert_eq!(flavors(&cluster, "picky"), [expected], "{placement:?}");
        cluster.finish("picky");
    }
    assert_eq!(cluster.submit(job("lost", "q", 1).placed(selecting("tier=3"))), NOTHING);
    assert_eq!(cluster.wait("lost").reason.code(), "NoMatchingFlavor");
}

#[test]
fn a_taint_repels_pods_unless_they_or_the_flavor_tolerate_it() {
    let mut cluster = Cluster::new([queue("q", 4)]);
    let tainted = |effect: &str| Flavor {
        taints: vec![Taint { key: "spot".into(), value: "yes".into(), effect: effect.into() }],
        ..Default::default()
    };
    let tolerations = vec![Toleration { key: "spot".into(), value: None, effect: String::new() }];
    cluster.engine.set_flavor(&"default".into(), Some(tainted("NoSchedule")));
    assert_eq!(cluster.submit(job("plain", "q", 1)), NOTHING);
    assert!(cluster.why("plain").ends_with("it does not tolerate the taint spot=yes:NoSchedule"));
    cluster.run([job("tolerant", "q", 1).placed(Placement { tolerations: tolerations.clone(), ..Default::default() })]);

    cluster.engine.set_flavor(&"default".into(), Some(Flavor { tolerations, ..tainted("NoSchedule") }));
    assert_eq!(cluster.decide(), ["start plain"]);
    cluster.engine.set_flavor(&"default".into(), Some(tainted("PreferNoSchedule")));
    assert_eq!(cluster.submit(job("undeterred", "q", 1)), ["start undeterred"]);
}

#[test]
fn fungibility_says_whether_to_borrow_or_try_the_next_flavor() {
    for (stop_at_borrowing, expected) in [(true, "cpu=spot"), (false, "cpu=reserved")] {
        let queue = spot_then_reserved().with(|spec| spec.fungibility.stop_at_borrowing = stop_at_borrowing);
        let mut cluster = Cluster::new([queue.under("org"), queue_of("lender", &[("spot", "cpu=4")]).under("org")]);
        cluster.run([job("first", "q", 4), job("second", "q", 4)]);
        assert_eq!(flavors(&cluster, "second"), [expected]);
    }
}

#[test]
fn fungibility_says_whether_to_preempt_or_try_the_next_flavor() {
    for (stop_at_preempting, expected) in [(true, "high evicts low"), (false, "start high")] {
        let queue = spot_then_reserved().with(|spec| spec.fungibility.stop_at_preempting = stop_at_preempting);
        let mut cluster = Cluster::new([queue.preempting()]);
        cluster.run([job("low", "q", 4)]);
        assert_eq!(cluster.submit(job("high", "q", 4).priority(1))[0], expected);
    }
}

#[test]
fn fungibility_weighs_preempting_in_one_flavor_against_borrowing_in_another() {
    for (rather_preempt_than_borrow, expected) in [(true, "high evicts low"), (false, "start high")] {
        let policy = Fungibility { stop_at_borrowing: false, rather_preempt_than_borrow, ..Default::default() };
        let queue = queue_of("q", &[("spot", "cpu=4"), ("reserved", "cpu=0")]).with(|spec| spec.fungibility = policy);
        let lender = queue_of("lender", &[("reserved", "cpu=4")]);
        let mut cluster = Cluster::new([queue.preempting().under("org"), lender.under("org")]);
        cluster.run([job("low", "q", 4)]);
        assert_eq!(cluster.submit(job("high", "q", 4).priority(1))[0], expected);
    }
}

#[test]
fn pods_that_join_running_work_wait_for_its_flavor() {
    let mut cluster = Cluster::new([spot_then_reserved()]);
    cluster.run([job("spot", "q", 3), job("running", "q", 4)]);
    let mut more = job("more", "q", 1);
    more.shape.kept_flavors = vec![("set0".into(), "cpu".into(), "reserved".into())];
    assert_eq!(cluster.submit(more), NOTHING);
    let why = cluster.why("more");
    assert!(why.contains("in flavor spot it must stay with its running pods, which have the flavor reserved"), "{why}");
    assert_eq!(cluster.finish("running"), ["start more"]);
    assert_eq!(flavors(&cluster, "more"), ["cpu=reserved"]);
}

#[test]
fn elastic_work_without_pods_takes_a_flavor_that_could_hold_one_if_there_is_any() {
    let mut cluster = Cluster::new([queue_of("q", &[("spot", "cpu=1"), ("reserved", "cpu=4")])]);
    for (name, cpu, is_elastic, flavor) in [("a", 2, true, "reserved"), ("b", 2, false, "spot"), ("c", 5, true, "spot")]
    {
        let mut empty = job(name, "q", cpu).pods(0);
        empty.shape.is_elastic = is_elastic;
        cluster.run([empty]);
        assert_eq!(flavors(&cluster, name), [format!("cpu={flavor}")]);
    }
}

#[test]
fn what_the_pods_of_a_set_share_is_charged_once() {
    let sharing = |name, pods| {
        let mut job = job(name, "q", 1).asking("cpu=1 gpu=0").pods(pods);
        job.shape.pod_sets[0].shared = amounts("gpu=1");
        job
    };
    let mut cluster = Cluster::new([queue_of("q", &[("default", "cpu=9 gpu=1")])]);
    cluster.run([sharing("three", 3), sharing("none", 0)]);
    assert_eq!(cluster.submit(sharing("two", 2)), NOTHING);
    assert!(cluster.why("two").contains("it needs 1 gpu and 0 is free"), "{}", cluster.why("two"));

    let mut cluster = Cluster::new([queue("q", 9)]);
    assert_eq!(cluster.submit(sharing("two", 2)), NOTHING);
    assert_eq!(cluster.why("two"), "It needs 1 gpu, and ClusterQueue q has no quota for gpu");
}
