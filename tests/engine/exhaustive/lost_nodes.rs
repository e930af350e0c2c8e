//! Of a gang that loses any number of nodes, only their pods get others, and do if there are any.

use fastrand::Rng;
use muster::engine::Decision;
use muster::engine::placement::{Assigned, Bound};
use muster::engine::units::Time;
use muster::engine::workload::{Charged, Reassigns, Run};

use super::case::*;
use super::judge::*;
use crate::support::seeds;

fn host(entry: &Assigned) -> usize {
    entry.values[0][1..].parse().unwrap()
}

/// Whether the lost pods had somewhere to go, if the gang started and lost any.
fn play(seed: u64) -> Option<bool> {
    let mut rng = Rng::with_seed(seed);
    let mut case = Case::of_racks(3, &Vec::from_iter((0..3).map(|_| rng.usize(2..=4))));
    case.free.iter_mut().for_each(|free| free[0] -= pick(&mut rng, [0, 0, 2, 4, 8]));
    case.draw_gang(&mut rng);
    let mut engine = case.engine();
    let Decision::Admit { mut assignment, .. } = case.submit(&mut engine)? else { return None };
    let (shape, mut seats) = (case.shape(), case.seats(&assignment));
    let usage = assignment.usage(&shape);

    let lost = Vec::from_iter((0..case.nodes.len()).filter(|_| rng.u8(..3) == 0));
    for node in &lost {
        case.nodes[*node].flavors = [false; 2];
        engine.set_node(&bound(*node, Room::default()).node, None);
    }
    let mut pods: Vec<Bound> = Vec::new();
    for ((set, seats), grant) in case.sets.iter().zip(&mut seats).zip(&mut assignment.0) {
        seats.iter_mut().for_each(|seat| *seat = seat.filter(|node| !lost.contains(node)));
        for node in seats.iter().flatten() {
            take(&mut case.free[*node], set.each, 1);
            pods.push(bound(*node, set.each));
        }
        let entries = &mut grant.domains.as_mut()?.entries;
        entries.iter_mut().filter(|entry| !lost.contains(&host(entry))).for_each(|entry| entry.vacant = 0);
        grant.count = entries.iter().map(|entry| entry.vacant).sum();
    }
    assignment.counts().find(|vacant| *vacant > 0)?;
    pods.iter().for_each(|pod| engine.replace_bound(None, Some(pod)));
    let run = Run { reassigns: Reassigns::OffFailedNodes, ..Run::default() };
    engine.charge(Charged { unbound: Some((shape, assignment)), run, ..running(GANG, usage, pods) });

    let (judge, context) =
        (Judge { seats: seats.clone(), ..case.judge() }, format!("seed {seed}: {seats:?} in {case:?}"));
    match &engine.decide(Time(0))[..] {
        [Decision::Reassign { assignment, victims, .. }] if victims.is_empty() => {
            let entries = assignment.0.iter().map(|grant| grant.domains.iter().flat_map(|it| &it.entries));
            let new = entries.map(|all| all.flat_map(|it| vec![Some(host(it)); it.count as usize]).collect()).collect();
            assert!(judge.accepts(&new) && engine.lacking(GANG.id).is_none(), "{new:?} for {context}");
            Some(true)
        }
        others => {
            assert!(others.is_empty() && !judge.finds_seats(), "{others:?} for {context}");
            assert!(
                engine.lacking(GANG.id).is_some_and(|it| it.reason.is_some() && !it.failed.is_empty()),
                "{context}"
            );
            Some(false)
        }
    }
}

#[test]
fn lost_pods_get_other_nodes_exactly_if_there_are_any_and_all_others_stay() {
    let outcomes = Vec::from_iter(seeds(600).filter_map(play));
    for outcome in [true, false] {
        assert!(outcomes.iter().filter(|it| **it == outcome).count() > seeds(600).count() / 20);
    }
}
