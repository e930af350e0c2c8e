//! What the engine passes over in a large cluster, it neither misses nor leaves with an old reason.

use muster::engine::placement::{Bound, Occupant};
use muster::engine::reason::Reason;
use muster::engine::units::Time;

use crate::support::*;

fn pod_on(node: usize) -> Bound {
    let occupant = Occupant { requests: amounts("cpu=2 pods=1"), ..Default::default() };
    Bound { node: format!("n{node}").as_str().into(), occupant: occupant.into() }
}

/// 200 nodes that two pods each have filled, and a gang that needs three whole nodes.
fn crowded(queue: Queue) -> Cluster {
    let mut cluster = Cluster::new([queue]);
    cluster.slow_pods = true;
    for index in 0..200 {
        cluster.engine.set_node(&pod_on(index).node, Some(node(4)));
        (0..2).for_each(|_| cluster.engine.replace_bound(None, Some(&pod_on(index))));
    }
    assert_eq!(cluster.submit(gang("wide", 3).queued_in("a").asking("cpu=4").on_nodes()), NOTHING);
    cluster
}

fn end_pods_on(cluster: &mut Cluster, nodes: impl IntoIterator<Item = usize>) -> Vec<String> {
    nodes.into_iter().for_each(|node| cluster.engine.replace_bound(Some(&pod_on(node)), None));
    cluster.decide()
}

#[test]
fn among_many_nodes_a_gang_starts_with_the_pod_that_completes_its_room() {
    let mut cluster = crowded(queue("a", 100));
    for node in (0..200).chain([7, 150]) {
        assert_eq!(end_pods_on(&mut cluster, [node]), NOTHING);
    }
    assert_eq!(end_pods_on(&mut cluster, [33]), ["start wide"]);
}

#[test]
fn so_it_does_when_the_nodes_change_or_too_many_pods_to_remember() {
    let mut cluster = crowded(queue("a", 100));
    assert_eq!(end_pods_on(&mut cluster, [0, 0, 1, 1]), NOTHING);
    cluster.engine.set_node(&"n2".into(), Some(node(8)));
    assert_eq!(cluster.decide(), ["start wide"]);

    let mut cluster = crowded(queue("a", 100));
    [0, 0, 1, 1, 2, 2].into_iter().for_each(|node| cluster.engine.replace_bound(Some(&pod_on(node)), None));
    for _ in 0..1000 {
        cluster.engine.replace_bound(Some(&pod_on(9)), None);
        cluster.engine.replace_bound(None, Some(&pod_on(9)));
    }
    assert_eq!(cluster.decide(), ["start wide"]);
}

#[test]
fn such_a_gang_evicts_at_once_if_an_earlier_start_leaves_it_short_of_quota() {
    let mut cluster = Cluster::new([queue("a", 12).under("all").preempting(), queue("b", 12).under("all")]);
    cluster.slow_pods = true;
    for index in 0..200 {
        cluster.engine.set_node(&pod_on(index).node, Some(node(4)));
        (0..2).filter(|_| index >= 3).for_each(|_| cluster.engine.replace_bound(None, Some(&pod_on(index))));
    }
    let whole_nodes = |name| gang(name, 3).queued_in("a").asking("cpu=4").on_nodes();
    cluster.run([whole_nodes("low")]);
    assert_eq!(cluster.submit(whole_nodes("wide").priority(1)), NOTHING);
    cluster.arrive(job("first", "b", 1).priority(2));
    assert_eq!(end_pods_on(&mut cluster, [9]), ["start first", "wide evicts low"]);
}

#[test]
fn the_figure_in_the_reason_of_such_a_gang_follows() {
    let mut cluster = crowded(queue("a", 100));
    assert_eq!(end_pods_on(&mut cluster, [0, 0, 1, 1]), NOTHING);
    assert_eq!(cluster.pass(2), NOTHING);
    assert!(matches!(cluster.wait("wide").reason, Reason::Nodes { at_most: 2, .. }));
    assert_eq!(cluster.engine.next_deadline(), None);
}

#[test]
fn the_reasons_of_many_shapes_are_redone_a_slice_at_a_time() {
    let mut cluster = Cluster::new([queue("a", 1000), queue("b", 1000)]);
    cluster.run([job("a-long", "a", 998), job("a-short", "a", 2), job("b-long", "b", 998), job("b-short", "b", 2)]);
    let names = Vec::from_iter((0..500).map(|index| format!("w{index}")));
    names.iter().zip(10..).for_each(|(name, cpu)| cluster.arrive(job(name, ["a", "b"][cpu as usize % 2], cpu)));
    assert_eq!([cluster.decide(), cluster.pass(5)].concat(), NOTHING);
    assert_eq!([cluster.finish("a-short"), cluster.finish("b-short")].concat(), NOTHING);

    let mut redone = vec![0];
    while let Some(at) = cluster.engine.next_deadline().filter(|at| *at < Time(10_000)) {
        assert_eq!(cluster.engine.decide(at), []);
        redone.push(names.iter().filter(|name| cluster.why(name).contains(" and 2 is free")).count());
    }
    assert!(redone.windows(2).all(|pair| pair[1] - pair[0] <= 200), "{redone:?}");
    assert_eq!((redone.last(), cluster.engine.next_deadline()), (Some(&500), None));
}
