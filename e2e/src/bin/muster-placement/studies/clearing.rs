//! A nearly full cluster, and a gang of higher priority that needs much of one rack.

use anyhow::Result;
use fastrand::Rng;
use muster_e2e::contest::{Floor, Gang, Level, Request};

use super::{
    Figure, Study, Target,
    corner::{Corner, Start},
    one_of, search,
};

const RACKS: usize = 4;
const HOSTS: usize = 4;

pub struct Clearing {
    start: Start,
    gang: Gang,
    least: usize,
}

/// In GPUs.
pub struct Loss {
    evicted: usize,
    least: usize,
}

impl Study for Clearing {
    const NAME: &str = "clearing";
    const CLUSTERS: u32 = 40;
    type Outcome = Loss;

    fn draw(rng: &mut Rng) -> Self {
        let mut start = Start::empty(Floor::even(RACKS, HOSTS));
        let mut hosts: Vec<_> = (0..RACKS * HOSTS).collect();
        rng.shuffle(&mut hosts);
        for pair in hosts.chunks_mut(2).take(rng.usize(1..=4)) {
            pair.sort_unstable();
            start.add(Gang::of(2, one_of(rng, &[2, 4, 8]), Request::Unconstrained), pair.to_vec());
        }
        start.fill(rng, &[1, 2, 4, 4, 8]);
        start.thin_out(start.floor.total().gpus * rng.usize(60..=90) / 100);
        let gpus = one_of(rng, &[4, 8]);
        let gang = Gang::of(rng.usize(16 / gpus..=8 * HOSTS / gpus), gpus, Request::Required(Level::Rack));
        match search::least_evicted(&start, &gang) {
            Some(least @ 1..) => Self { start, gang, least },
            _ => Self::draw(rng),
        }
    }

    fn start(&self) -> &Start {
        &self.start
    }

    fn play(&self, corner: &mut Corner) -> Result<Loss> {
        corner.submit(&self.gang, 1)?.must_start()?;
        Ok(Loss { evicted: corner.evicted, least: self.least })
    }

    fn sum_up(losses: &[Loss]) -> Vec<Figure> {
        let sum = |part: fn(&Loss) -> usize| losses.iter().map(part).sum::<usize>() as f64;
        let (evicted, least) = (sum(|loss| loss.evicted), sum(|loss| loss.least));
        let worst = losses.iter().map(|loss| loss.evicted as f64 / loss.least as f64).fold(0.0, f64::max);
        let exact = sum(|loss| (loss.evicted == loss.least).into());
        vec![
            Figure { name: "GPUs evicted", value: evicted, target: Target::None },
            Figure { name: "over the least that would do", value: evicted / least, target: Target::AtMost(1.05) },
            Figure { name: "the same in the worst cluster", value: worst, target: Target::None },
            Figure { name: "clusters in which it was the least", value: exact, target: Target::None },
        ]
    }
}
