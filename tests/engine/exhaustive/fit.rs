//! A gang starts if it has a placement, and only in one.

use fastrand::Rng;
use muster::engine::Decision;

use super::case::{Case, GANG, pick};
use super::judge::{Judge, Seats, Set};
use crate::support::seeds;

fn seats_for(case: &Case) -> Result<Seats, String> {
    let mut engine = case.engine();
    match case.submit(&mut engine) {
        Some(Decision::Admit { assignment, .. }) => Ok(case.seats(&assignment)),
        _ => Err(engine.wait(GANG.id).unwrap().to_string()),
    }
}

#[test]
fn a_gang_starts_exactly_if_it_has_a_placement() {
    let mut outcomes = [0; 2];
    for seed in seeds(600) {
        let mut rng = Rng::with_seed(seed);
        let depth = pick(&mut rng, [3, 3, 2]);
        let case = Case::draw(&mut rng, depth);
        let seats = seats_for(&case);
        outcomes[usize::from(seats.is_ok())] += 1;
        match seats {
            Ok(seats) => assert!(case.judge().accepts(&seats), "seed {seed}: {seats:?} for {case:?}"),
            Err(why) => {
                assert!(!case.judge().finds_seats() && !why.contains("gave up"), "seed {seed}: {why}\n{case:?}")
            }
        }
    }
    assert!(outcomes.iter().all(|cases| *cases > seeds(600).count() / 5), "{outcomes:?}");
}

/// The nodes are cut to the size of a placement, so that there is one and hardly another.
#[test]
fn so_does_one_that_leaves_no_gpu_free() {
    for seed in seeds(300) {
        let mut rng = Rng::with_seed(seed);
        let depth = pick(&mut rng, [3, 3, 2]);
        let mut case = Case::of_racks(depth, &[4, 4]);
        case.free.fill([0, 16, 1]);
        for _ in 0..rng.usize(2..=3) {
            let (rack, count, gpus) = (rng.usize(..2), rng.usize(2..=6), rng.i64(1..=5));
            (0..count).for_each(|_| case.free[rack * 4 + rng.usize(..4)][0] += gpus);
            case.sets.push(Set { count, each: [gpus, 0, 0], required: Some(super::judge::RACK), ..Set::default() });
        }
        case.nodes.iter_mut().for_each(|node| node.size[0] = 99);
        let seats = seats_for(&case).unwrap_or_else(|why| panic!("seed {seed}: {why}\n{case:?}"));
        assert!(case.judge().accepts(&seats), "seed {seed}: {seats:?} for {case:?}");
    }
}

#[test]
fn a_preference_is_met_at_the_narrowest_level_that_has_room() {
    let mut judged = 0;
    for seed in seeds(300) {
        let mut rng = Rng::with_seed(seed);
        let mut case = Case::draw(&mut rng, 3);
        case.sets.truncate(1);
        let set = &mut case.sets[0];
        let Some(wish) = set.required.take().or(set.preferred) else { continue };
        set.preferred = Some(wish);
        let Ok(seats) = seats_for(&case) else { continue };
        for level in 0..=wish {
            let sets = [Set { required: Some(level), ..case.sets[0].clone() }];
            let judge = || Judge { sets: &sets, ..case.judge() };
            assert_eq!(judge().accepts(&seats), judge().finds_seats(), "seed {seed}: {seats:?} for {case:?}");
            judged += 1;
        }
    }
    assert!(judged > seeds(300).count() / 2);
}
