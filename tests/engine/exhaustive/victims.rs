//! Victims are found if there are any: of the lowest priorities, with the fewest GPUs, and none in vain.

use fastrand::Rng;
use muster::engine::Decision;
use muster::engine::units::{Priority, Time, WorkloadId};
use muster::engine::workload::Rank;

use super::case::*;
use super::judge::*;
use crate::support::{amounts, seeds};

#[derive(Debug)]
struct Running {
    priority: i32,
    flavor: usize,
    each: Room,
    nodes: Vec<usize>,
}

fn gpus(all: &[&Running]) -> i64 {
    all.iter().map(|work| work.each[0] * work.nodes.len() as i64).sum()
}

/// Leaves hardly a GPU free, with work of up to so many pods.
fn fill(rng: &mut Rng, case: &mut Case, sizes: &[i64], most_pods: usize) -> Vec<Running> {
    let (mut all, priorities) = (Vec::new(), pick(rng, [1, 1, 3, 4]));
    for _ in 0..case.nodes.len() * 4 {
        let (each, mut nodes) = ([sizes[rng.usize(..sizes.len())], 1, 0], Vec::new());
        for _ in 0..rng.usize(1..=most_pods) {
            let open = Vec::from_iter((0..case.nodes.len()).filter(|node| case.free[*node][0] >= each[0]));
            nodes.extend(rng.choice(open).inspect(|node| take(&mut case.free[*node], each, 1)));
        }
        let work = Running { priority: rng.i32(..).rem_euclid(priorities), flavor: pick(rng, [0, 0, 1]), each, nodes };
        all.extend(Some(work).filter(|work| !work.nodes.is_empty()));
    }
    all
}

fn without<'a>(case: &'a Case, gone: &[&Running]) -> Judge<'a> {
    let mut judge = case.judge();
    gone.iter().for_each(|work| work.nodes.iter().for_each(|node| take(&mut judge.free[*node], work.each, -1)));
    judge
}

/// The fewest GPUs that must go, of those that are gone and any of the rest, if that is below `best`.
fn least(case: &Case, gone: &[&Running], rest: &[&Running], best: i64) -> i64 {
    if gpus(gone) >= best || !without(case, &[gone, rest].concat()).finds_seats() {
        return best;
    }
    let Some((next, rest)) = rest.split_first() else { return gpus(gone) };
    least(case, &[gone, &[next]].concat(), rest, least(case, gone, rest, best))
}

/// The GPUs that were evicted, and the fewest that would have done.
fn play(seed: u64, mut case: Case, rng: &mut Rng, sizes: &[i64], most_pods: usize) -> [i64; 2] {
    let mut engine = case.engine();
    let all = fill(rng, &mut case, sizes, most_pods);
    for (at, work) in all.iter().enumerate() {
        let pods = Vec::from_iter(work.nodes.iter().map(|node| bound(*node, work.each)));
        pods.iter().for_each(|pod| engine.replace_bound(None, Some(pod)));
        let usage = amounts(&format!("example.com/gpu={} cpu={}", gpus(&[work]), pods.len()));
        let usage = usage.iter().map(|(name, amount)| ((FLAVORS[work.flavor].into(), name.clone()), amount)).collect();
        engine.charge(running(Rank::new(Priority(work.priority), Time(0), WorkloadId(at as u64)), usage, pods));
    }
    let up_to = |priority| Vec::from_iter(all.iter().filter(|work| work.priority <= priority));
    let lowest = (-1..GANG.priority().0).find(|priority| without(&case, &up_to(*priority)).finds_seats());
    let context = format!("seed {seed}: {case:?} beside {all:?}");
    let (claim, victims) = match case.submit(&mut engine) {
        Some(Decision::Preempt { claim, victims, .. }) => (claim, victims),
        decision => {
            assert_eq!(decision.map(|_| -1), lowest, "{context}");
            return [0; 2];
        }
    };
    let victims = Vec::from_iter(victims.iter().map(|victim| &all[victim.id.0 as usize]));
    assert!(without(&case, &victims).accepts(&case.seats(&claim)), "{context}");
    assert_eq!(victims.iter().map(|work| work.priority).max(), lowest, "{context}");
    for spared in 0..victims.len() {
        let others = [&victims[..spared], &victims[spared + 1..]].concat();
        assert!(!without(&case, &others).finds_seats(), "{:?} is needless in {context}", victims[spared]);
    }
    // One set in one rack has no use for victims elsewhere.
    let is_in = |work: &Running, rack| {
        case.sets.len() > 1
            || case.sets[0].required != Some(RACK)
            || work.nodes.iter().any(|node| case.nodes[*node].path[RACK] == rack)
    };
    let mut scopes = Vec::from_iter(
        (0..4).map(|rack| Vec::from_iter(up_to(lowest.unwrap()).into_iter().filter(|work| is_in(work, rack)))),
    );
    scopes.dedup_by(|a, b| a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| std::ptr::eq(*a, *b)));
    [gpus(&victims), scopes.iter().fold(gpus(&victims), |best, scope| least(&case, &[], scope, best))]
}

#[track_caller]
fn assert_near_the_least(cases: impl Iterator<Item = [i64; 2]>) {
    let cases = Vec::from_iter(cases);
    let [evicted, least] = [0, 1].map(|at| cases.iter().map(|case| case[at]).sum::<i64>());
    println!("{evicted} GPUs were evicted in {} cases, where {least} would have done", cases.len());
    assert!(least > cases.len() as i64 && evicted * 100 <= least * 105, "{evicted} for {least}");
}

#[test]
fn a_rack_is_cleared_of_work_on_one_node_or_on_several() {
    for most_pods in [1, 3] {
        assert_near_the_least(seeds(60).map(|seed| {
            let (mut rng, mut case) = (Rng::with_seed(seed), Case::of_racks(3, &[4, 4, 4]));
            let each = [pick(&mut rng, [4, 8, 8]), 1, 0];
            case.sets.push(Set { count: rng.usize(1..=4), each, required: Some(RACK), ..Set::default() });
            play(seed, case, &mut rng, &[1, 2, 2, 4, 4, 8], most_pods)
        }));
    }
}

#[test]
fn so_is_room_for_any_gang() {
    assert_near_the_least(seeds(100).map(|seed| {
        let mut rng = Rng::with_seed(seed);
        let mut case = Case::of_racks(pick(&mut rng, [3, 3, 2]), &[2, rng.usize(1..=3)]);
        case.draw_gang(&mut rng);
        play(seed, case, &mut rng, &[2, 3, 4, 4, 8], 2)
    }));
}
