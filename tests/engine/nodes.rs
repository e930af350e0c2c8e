//! A gang starts only if the nodes have room for all of it.

use muster::engine::placement::{AntiAffinity, Bound, HostPort, Namespaces, NodeSpec, Occupant};
use muster::engine::placement::{Flavor, Requirement, Selector, Taint, Test};
use muster::engine::units::Amount;
use muster::engine::workload::{Charged, Stage};

use crate::support::*;

fn with_nodes(queues: impl IntoIterator<Item = Queue>, nodes: impl IntoIterator<Item = NodeSpec>) -> Cluster {
    let mut cluster = Cluster::new(queues);
    cluster.slow_pods = true;
    for (index, spec) in nodes.into_iter().enumerate() {
        cluster.engine.set_node(&format!("n{index}").as_str().into(), Some(spec));
    }
    cluster
}

fn occupant(cpu: i64) -> Occupant {
    Occupant { requests: amounts(&format!("cpu={cpu} pods=1")), ..Default::default() }
}

fn bound(node: &str, occupant: Occupant) -> Bound {
    Bound { node: node.into(), occupant: occupant.into() }
}

/// A gang of so many pods of so many CPUs in each pod set, which `edit` makes choosy.
fn choosy(name: &str, sets: &[(u32, i64)], edit: impl Fn(&mut Occupant)) -> Job {
    let mut job = gang(name, 1);
    job.shape.pod_sets.clear();
    for (count, cpu) in sets {
        job = job.and(*cpu).pods(*count);
        let mut occupant = occupant(*cpu);
        edit(&mut occupant);
        job.shape.pod_sets.last_mut().unwrap().occupant = Some(occupant.into());
    }
    job
}

fn seated(name: &str, sets: &[(u32, i64)]) -> Job {
    choosy(name, sets, |_| {})
}

#[test]
fn quota_that_adds_up_is_not_enough_and_a_new_node_lets_it_in() {
    let mut cluster = with_nodes([queue("q", 12)], [node(4), node(4), node(4)]);
    assert_eq!(cluster.submit(seated("train", &[(4, 3)]).queued_in("q")), NOTHING);
    assert_eq!(cluster.wait("train").reason.code(), "WaitingForNodes");
    assert!(cluster.why("train").starts_with("3 of 4 pods fit. "), "{}", cluster.why("train"));
    cluster.engine.set_node(&"new".into(), Some(node(4)));
    assert_eq!(cluster.decide(), ["start train"]);
}

#[test]
fn fragmented_room_holds_a_gang_while_smaller_work_runs() {
    let mut cluster = with_nodes([], [6, 2, 2, 2].map(node));
    assert_eq!(cluster.submit(seated("wide", &[(3, 4)])), NOTHING);
    assert_eq!(cluster.submit(seated("narrow", &[(6, 2)])), ["start narrow"]);
}

#[test]
fn a_released_gang_keeps_its_nodes_until_it_is_gone() {
    let mut cluster = with_nodes([], [node(4), node(4)]);
    cluster.run([seated("first", &[(2, 3)])]);
    assert_eq!(cluster.submit(seated("second", &[(2, 3)])), NOTHING);
    assert_eq!(cluster.finish("first"), ["start second"]);
}

#[test]
fn other_peoples_pods_take_room_and_slots_until_they_leave() {
    let one_slot = NodeSpec { allocatable: amounts("cpu=4 pods=1"), ..Default::default() };
    for (spec, other) in [(node(4), occupant(2)), (one_slot, occupant(0))] {
        let mut cluster = with_nodes([], [spec]);
        let other = bound("n0", other);
        cluster.engine.replace_bound(None, Some(&other));
        assert_eq!(cluster.submit(seated("gang", &[(1, 3)])), NOTHING);
        cluster.engine.replace_bound(Some(&other), None);
        assert_eq!(cluster.decide(), ["start gang"]);
    }
}

#[test]
fn host_ports_and_anti_affinity_allow_one_pod_on_a_node() {
    let port =
        |occupant: &mut Occupant| occupant.ports = vec![HostPort { port: 80, protocol: "TCP".into(), address: None }];
    let apart = |occupant: &mut Occupant| {
        let selector = Selector(vec![Requirement { key: "app".into(), test: Test::Exists }]);
        (occupant.labels, occupant.anti_affinity) =
            (labels("app=x"), vec![AntiAffinity { selector, namespaces: Namespaces::Own }]);
    };
    for edit in [&port as &dyn Fn(&mut Occupant), &apart] {
        let mut cluster = with_nodes([], [node(8), node(8), node(8)]);
        let mut neighbour = occupant(0);
        edit(&mut neighbour);
        cluster.engine.replace_bound(None, Some(&bound("n0", neighbour)));
        assert_eq!(cluster.submit(choosy("three", &[(3, 1)], edit)), NOTHING);
        assert_eq!(cluster.submit(choosy("two", &[(1, 1), (1, 2)], edit)), ["start two"]);
    }
}

#[test]
fn a_flavor_without_nodes_gives_way_to_the_next_unless_it_is_autoscaled() {
    for (autoscaled, expected) in [(false, "reserved"), (true, "spot")] {
        let taint = Taint { key: "broken".into(), value: String::new(), effect: "NoSchedule".into() };
        let spot = NodeSpec { labels: labels("pool=spot").into(), taints: vec![taint], ..node(8) };
        let reserved = NodeSpec { labels: labels("pool=reserved").into(), ..node(8) };
        let mut cluster = with_nodes([queue_of("q", &[("spot", "cpu=8"), ("reserved", "cpu=8")])], [spot, reserved]);
        for name in ["spot", "reserved"] {
            let flavor = Flavor { node_labels: labels(&format!("pool={name}")), autoscaled, ..Default::default() };
            cluster.engine.set_flavor(&name.into(), Some(flavor));
        }
        cluster.run([seated("gang", &[(2, 4)]).queued_in("q")]);
        assert_eq!(cluster.holding("gang").assignment.0[0].flavors[0].1.as_str(), expected);
    }
}

#[test]
fn victims_free_their_nodes_and_nobody_goes_for_a_gang_that_would_not_be_placed() {
    let mut cluster = with_nodes([queue("q", 8).preempting()], [node(4), node(4)]);
    cluster.run([job("victim", "q", 4).pods(2)]);
    let pods = vec![bound("n0", occupant(4)), bound("n1", occupant(4))];
    pods.iter().for_each(|pod| cluster.engine.replace_bound(None, Some(pod)));
    let work = &cluster.world.work[&cluster.id("victim")];
    cluster.engine.charge(Charged {
        moves_to: None,
        run: Default::default(),
        rank: work.rank,
        queue: Some("q".into()),
        namespace: "team".into(),
        reserved_at: cluster.now,
        usage: [(("default".into(), "cpu".into()), Amount::units(8))].into_iter().collect(),
        pods: Default::default(),
        promised: Default::default(),
        bound: pods,
        unbound: None,
        stage: Stage::Running,
        evicted_for: None,
    });
    assert_eq!(cluster.submit(seated("huge", &[(1, 5)]).queued_in("q").priority(2)), NOTHING);
    assert_eq!(cluster.wait("huge").reason.code(), "WaitingForNodes");
    assert_eq!(cluster.submit(seated("fits", &[(2, 3)]).queued_in("q").priority(1))[0], "fits evicts victim");
}

#[test]
fn min_resources_count_only_working_nodes_of_the_flavor() {
    let pool = |name: &str, cpu| NodeSpec { labels: labels(&format!("pool={name}")).into(), ..node(cpu) };
    let mut cluster = with_nodes([queue("q", 8)], [pool("ours", 2), cordoned(pool("ours", 4)), pool("theirs", 8)]);
    cluster.set_flavor("default", Some(Flavor { node_labels: labels("pool=ours"), ..Default::default() }));
    let mut driver = seated("driver", &[(1, 1)]).queued_in("q");
    driver.shape.min_resources = amounts("cpu=6");
    assert_eq!(cluster.submit(driver), NOTHING);
    assert!(cluster.why("driver").ends_with("nodes of its flavor have 2 free together"), "{}", cluster.why("driver"));
    cluster.engine.set_node(&"n1".into(), Some(pool("ours", 4)));
    assert_eq!(cluster.decide(), ["start driver"]);
}

#[test]
fn a_released_gang_that_loses_a_node_has_the_first_choice_of_the_others() {
    for after in [None, Some(cordoned(node(4)))] {
        let mut cluster = with_nodes([], [node(4), node(4)]);
        cluster.run([seated("released", &[(1, 1), (1, 3)])]);
        cluster.engine.set_node(&"n0".into(), after);
        assert_eq!(cluster.submit(seated("later", &[(1, 4)])), NOTHING);
        let pins = cluster.engine.pins(cluster.id("released"));
        assert_eq!(Vec::from_iter(pins.iter().map(|(_, node)| node.as_str())), ["n1", "n1"]);
    }
}

#[test]
fn a_victim_that_has_quota_in_another_flavor_does_not_return_to_the_nodes_that_it_clears() {
    let mut cluster = Cluster::new([queue_of("q", &[("default", "cpu=8"), ("spot", "cpu=4")]).preempting()]);
    cluster.set_node("only", Some(node(8)));
    cluster.run([job("quick", "q", 4).stops_in(1), job("slow", "q", 4).stops_in(30)]);
    let gang = gang("gang", 8).queued_in("q").priority(1).on_nodes();
    assert_eq!(cluster.submit(gang), ["gang evicts quick, slow"]);
    assert_eq!(cluster.pass(29), NOTHING);
    assert_eq!(cluster.wait("quick").reason.code(), "WaitingForNodes");
    assert_eq!(cluster.pass(3600), ["30s: start gang", "30s: start quick"]);
}

#[test]
fn a_victim_that_is_a_gang_is_pinned_away_from_the_nodes_that_it_clears() {
    let mut cluster = Cluster::new([queue_of("q", &[("default", "cpu=8"), ("spot", "cpu=4")]).preempting()]);
    cluster.set_node("large", Some(node(8)));
    cluster.run([job("quick", "q", 4).stops_in(1).on_nodes(), job("slow", "q", 4).stops_in(30)]);
    cluster.set_node("small", Some(node(4)));
    assert_eq!(cluster.submit(job("gang", "q", 8).priority(1).on_nodes()), ["gang evicts quick, slow"]);
    assert_eq!(cluster.pass(3600), ["1s: start quick", "30s: start gang"]);
}

#[test]
fn a_gang_chooses_its_victims_once_work_that_has_started_again_is_on_its_nodes() {
    for (spare, lands, expected) in [(4, true, 1), (0, true, 0), (4, false, 1)] {
        let mut cluster = Cluster::new([queue("q", 12).preempting()]);
        cluster.set_node("large", Some(node(8)));
        cluster.run([job("low", "q", 4)]);
        cluster.set_node("first", Some(node(spare)));
        cluster.slow_pods = true;
        cluster.arrive(job("back", "q", 4).priority(2));
        cluster.was_preempted("back");
        assert_eq!(cluster.submit(job("gang", "q", 8).priority(1).on_nodes()), ["start back"]);
        assert_eq!(cluster.wait("gang").reason.code(), "WaitingForNodes");
        let (lines, eviction) = if lands {
            (cluster.make_pods("back"), "gang evicts low")
        } else {
            (cluster.pass(10), "10s: gang evicts low")
        };
        assert_eq!(lines, vec![eviction; expected]);
    }
}

#[test]
fn a_grant_names_its_nodes_and_a_claim_keeps_them_across_a_restart() {
    let mut cluster = Cluster::new([queue("q", 8).preempting()]);
    cluster.set_node("second", Some(node(8)));
    cluster.run([job("low", "q", 4).pods(2).on_nodes()]);
    let on_second = vec![("second".into(), 2)];
    assert_eq!(cluster.holding("low").assignment.0[0].nodes, on_second);
    assert_eq!(cluster.submit(job("gang", "q", 4).pods(2).priority(1).on_nodes()), ["gang evicts low"]);
    cluster.set_node("first", Some(node(8)));
    cluster.restart();
    assert_eq!(cluster.decide(), NOTHING);
    assert_eq!(cluster.engine.claim_of(cluster.id("gang")).unwrap().0[0].nodes, on_second);
}

/// Tries every node for every pod.
fn can_seat(free: &mut [i64], pods: &[i64]) -> bool {
    let Some((pod, rest)) = pods.split_first() else { return true };
    (0..free.len()).any(|node| {
        free[node] -= pod;
        let seated = free[node] >= 0 && can_seat(free, rest);
        free[node] += pod;
        seated
    })
}

#[test]
fn pods_of_several_sizes_are_seated_exactly_when_they_can_be_and_their_pins_fit() {
    let mut verdicts = [0, 0];
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut free: Vec<i64> = (0..random.usize(2..6)).map(|_| random.i64(2..9)).collect();
        let sets = [1..3, 3..5, 5..7].map(|sizes| (random.u32(1..3), random.i64(sizes)));
        let pods: Vec<i64> = sets.iter().flat_map(|(count, cpu)| vec![*cpu; *count as usize]).collect();
        let mut cluster = with_nodes([], free.iter().copied().map(node));
        let started = !cluster.submit(seated("gang", &sets)).is_empty();
        assert_eq!(started, can_seat(&mut free, &pods), "seed {seed}");
        verdicts[usize::from(started)] += 1;
        let pins = cluster.engine.pins(cluster.id("gang"));
        assert_eq!(pins.len(), if started { pods.len() } else { 0 }, "seed {seed}");
        for (set, node) in pins {
            free[node.as_str()[1..].parse::<usize>().unwrap()] -= sets[set[3..].parse::<usize>().unwrap()].1;
        }
        assert!(free.iter().all(|left| *left >= 0), "seed {seed}");
    }
    assert!(verdicts.iter().all(|count| *count > 100), "{verdicts:?}");
}
