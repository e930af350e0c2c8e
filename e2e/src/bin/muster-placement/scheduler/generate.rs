//! Draws a scenario from a seed, with a gang that either just fits or just does not.

use std::cmp::Reverse;

use fastrand::Rng;

use super::{
    scenario::{Host, Scenario, Shape, Subset, Zones},
    search,
};

/// Every pod costs the control plane several writes.
const MOST_PODS: usize = 12;
const ZONES: u8 = 3;
/// The subsets are apps 0 to 2, so a filler now and then looks like a member.
const APPS: u8 = 6;

pub fn scenario(seed: u64) -> Scenario {
    let mut rng = Rng::with_seed(seed);
    loop {
        let hosts = (0..rng.u8(3..=8)).map(|_| host(&mut rng)).collect();
        let count = rng.u8(1..=3);
        let mut subsets: Vec<_> =
            (0..count).map(|app| Subset { replicas: 1, shape: member(&mut rng, app, count) }).collect();
        subsets.sort_by_key(|subset| Reverse((subset.shape.cpus, subset.shape.gibibytes)));
        if let Some(scenario) = grow_to_the_edge(&mut rng, Scenario { hosts, subsets }) {
            return scenario;
        }
    }
}

/// Adds pods until one is too many, and tosses a coin on whether that one stays.
fn grow_to_the_edge(rng: &mut Rng, mut fitting: Scenario) -> Option<Scenario> {
    search::placement(&fitting)?;
    while fitting.pods().count() < MOST_PODS {
        let mut larger = fitting.clone();
        larger.subsets[rng.usize(..fitting.subsets.len())].replicas += 1;
        if search::placement(&larger).is_none() {
            return Some(if rng.bool() { larger } else { fitting });
        }
        fitting = larger;
    }
    None
}

fn host(rng: &mut Rng) -> Host {
    let mut host = Host {
        cpus: one_of(rng, &[2, 4, 4, 6, 8, 12]),
        gibibytes: one_of(rng, &[8, 16, 32]),
        slots: one_of(rng, &[2, 3, 110, 110, 110]),
        zone: rng.u8(..ZONES),
        tainted: one_in(rng, 5),
        cordoned: one_in(rng, 10),
        fillers: Vec::new(),
    };
    for _ in 0..one_of(rng, &[0, 0, 1, 1, 2]) {
        let filler = Shape {
            cpus: rng.u32(1..=3),
            gibibytes: rng.u32(1..=6),
            host_port: host_port(rng),
            app: rng.u8(..APPS),
            avoids: one_in(rng, 10).then(|| rng.u8(..APPS)),
            ..Shape::default()
        };
        if host.holds(&[filler]) {
            host.fillers.push(filler);
        }
    }
    host
}

fn member(rng: &mut Rng, app: u8, subsets: u8) -> Shape {
    let zone = rng.u8(..ZONES);
    let zones = [Zones::Only(zone), Zones::Either(zone, (zone + 1) % ZONES), Zones::Not(zone)];
    let any_subset = rng.u8(..subsets);
    Shape {
        cpus: rng.u32(1..=5),
        gibibytes: one_of(rng, &[1, 2, 4, 8]),
        tolerant: one_in(rng, 3),
        zones: if one_in(rng, 3) { one_of(rng, &zones) } else { Zones::Any },
        host_port: host_port(rng),
        app,
        avoids: one_in(rng, 5).then(|| one_of(rng, &[app, app, any_subset])),
    }
}

fn host_port(rng: &mut Rng) -> Option<u16> {
    one_in(rng, 6).then(|| rng.u16(8080..=8081))
}

fn one_in(rng: &mut Rng, odds: u8) -> bool {
    rng.u8(..odds) == 0
}

fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_always_gives_the_same_scenario() {
        assert_eq!(scenario(7), scenario(7));
        assert_ne!(scenario(7), scenario(8));
    }

    #[test]
    fn both_verdicts_are_common() {
        let fitting = (0..100).filter(|&seed| search::placement(&scenario(seed)).is_some()).count();
        assert!((30..=70).contains(&fitting), "{fitting} of 100 fit");
    }
}
