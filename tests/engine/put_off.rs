//! A call that has spent its steps leaves searches to later calls, and no gang loses its turn by that.

use muster::engine::Decision;
use muster::engine::placement::{Bound, Occupant};
use muster::engine::reason::Reason;

use crate::support::*;

fn filler(node: usize) -> Bound {
    let occupant = Occupant { requests: amounts("cpu=4 pods=1"), ..Default::default() };
    Bound { node: format!("n{node}").as_str().into(), occupant: occupant.into() }
}

fn whole_nodes(name: &str, queue: &str, count: u32) -> Job {
    gang(name, count).queued_in(queue).asking("cpu=4").on_nodes()
}

/// Full nodes, and a gang in the queue `a` that has just been given room on two of them.
fn put_off(queues: impl IntoIterator<Item = Queue>) -> Cluster {
    let mut cluster = Cluster::new(queues);
    (cluster.slow_pods, cluster.steps) = (true, Some(0));
    for index in 0..4 {
        cluster.engine.set_node(&filler(index).node, Some(node(4)));
        cluster.engine.replace_bound(None, Some(&filler(index)));
    }
    assert_eq!(cluster.submit(whole_nodes("wide", "a", 2)), NOTHING);
    (0..2).for_each(|node| cluster.engine.replace_bound(Some(&filler(node)), None));
    assert_eq!(cluster.decide(), NOTHING);
    cluster
}

#[test]
fn work_of_another_tree_starts_without_the_search_and_the_gang_a_moment_later() {
    for own in [queue("a", 8), queue("a", 8).strict()] {
        let mut cluster = put_off([own, queue("calm", 8)]);
        assert_eq!(cluster.submit(job("small", "calm", 1)), ["start small"]);
        assert_eq!(cluster.pass(1), ["0s: start wide"]);
    }
}

#[test]
fn work_that_could_take_its_quota_or_its_nodes_waits_for_the_search() {
    for rival in [job("rival", "a", 1), job("rival", "b", 1), whole_nodes("rival", "apart", 1)] {
        let mut cluster = put_off([queue("a", 8).under("all"), queue("b", 0).under("all"), queue("apart", 8)]);
        assert_eq!(cluster.submit(rival), ["start wide"]);
    }
}

#[test]
fn so_does_work_that_could_take_its_room_in_a_resource_quota() {
    let mut cluster = put_off([queue("a", 8), queue("apart", 8)]);
    cluster.limit("team", [resource_quota("pods=2")]);
    assert_eq!(cluster.submit(job("rival", "apart", 1)), ["start wide"]);
}

#[test]
fn a_call_of_the_operator_makes_one_hard_search_and_all_gangs_get_their_turn_however_many_pods_end() {
    let mut cluster = Cluster::new((0..20).map(|at| queue(&format!("q{at}"), 1000).strict()));
    for index in 0..10_000 {
        cluster.engine.set_node(&filler(index).node, Some(node(4)));
        cluster.engine.replace_bound(None, Some(&filler(index)));
    }
    let names = Vec::from_iter((0..20).map(|at| format!("g{at}")));
    names.iter().zip(0..).for_each(|(name, at)| cluster.arrive(whole_nodes(name, &format!("q{at}"), 100)));
    assert_eq!(cluster.engine.decide(cluster.now), []);

    let has_searched = |cluster: &Cluster| {
        names.iter().filter(|name| matches!(cluster.wait(name).reason, Reason::Nodes { at_most: 1.., .. })).count()
    };
    let mut searched = vec![0];
    for node in 0..21 {
        cluster.engine.replace_bound(Some(&filler(node)), None);
        assert_eq!(cluster.engine.propose(cluster.now), Vec::<Decision>::new());
        searched.push(has_searched(&cluster));
        cluster.now = cluster.engine.next_decision().unwrap();
    }
    assert!(searched.windows(2).all(|pair| pair[1] - pair[0] <= 1), "{searched:?}");
    assert_eq!(searched.last(), Some(&20));
}

#[test]
fn after_an_edit_work_starts_at_once_and_the_reasons_of_many_shapes_follow_in_slices() {
    let mut cluster = Cluster::new([queue("a", 1000)]);
    cluster.steps = Some(0);
    cluster.run([job("long", "a", 1000)]);
    let names = Vec::from_iter((0..500).map(|index| format!("w{index}")));
    names.iter().zip((10..510).rev()).for_each(|(name, cpu)| cluster.arrive(job(name, "a", cpu)));
    assert_eq!([cluster.decide(), cluster.pass(5)].concat(), NOTHING);
    cluster.set_queue(queue("a", 1010));
    assert_eq!([cluster.decide(), cluster.pass(5)].concat(), ["start w499"]);

    let too_big = |cluster: &Cluster| names[..499].iter().filter(|it| cluster.why(it).contains("never")).count();
    cluster.set_queue(queue("a", 5));
    assert_eq!((cluster.decide().len(), too_big(&cluster)), (0, 0));
    assert_eq!((cluster.pass(1).len(), too_big(&cluster)), (0, 499));
}
