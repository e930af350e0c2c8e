//! A full cluster has lost half of its work at random. Single pods then come and go, and keep it half full.

use anyhow::{Context, Result};
use fastrand::Rng;
use muster_e2e::contest::{Floor, Gang, Request};

use super::{
    Figure, Study, Target,
    corner::{Corner, Start},
    one_of,
};

const RACKS: usize = 10;
const HOSTS: usize = 4;
/// These pack without a gap, so half of the racks could be free at any time.
const SIZES: [usize; 4] = [1, 2, 4, 8];
const HALF: usize = RACKS * HOSTS * 8 / 2;
const ARRIVALS: usize = 200;

pub struct Packing {
    start: Start,
    seed: u64,
}

impl Study for Packing {
    const NAME: &str = "packing";
    const CLUSTERS: u32 = 12;
    /// The whole racks after each arrival.
    type Outcome = Vec<usize>;

    fn draw(rng: &mut Rng) -> Self {
        let mut start = Start::empty(Floor::even(RACKS, HOSTS));
        start.fill(rng, &SIZES);
        start.thin_out(HALF);
        Self { start, seed: rng.u64(..) }
    }

    fn start(&self) -> &Start {
        &self.start
    }

    fn play(&self, corner: &mut Corner) -> Result<Vec<usize>> {
        let (mut rng, mut whole) = (Rng::with_seed(self.seed), Vec::new());
        for _ in 0..ARRIVALS {
            let gpus = one_of(&mut rng, &SIZES);
            let has_room = |floor: &Floor| floor.0.iter().any(|host| host.free.gpus >= gpus);
            while corner.floor.gpus_in_use() + gpus > HALF || !has_room(&corner.floor) {
                corner.end(*rng.choice(corner.running.keys()).context("nothing runs")?)?;
            }
            corner.submit(&Gang::of(1, gpus, Request::Unconstrained), 0)?.must_start()?;
            whole.push(corner.floor.whole_racks());
        }
        Ok(whole)
    }

    fn sum_up(series: &[Vec<usize>]) -> Vec<Figure> {
        let mean = |from: usize| {
            let all = series.iter().flat_map(|whole| &whole[from..][..ARRIVALS / 2]);
            all.sum::<usize>() as f64 / (series.len() * ARRIVALS / 2) as f64
        };
        vec![
            Figure { name: "whole racks of 5, first 100 arrivals", value: mean(0), target: Target::None },
            Figure { name: "whole racks of 5, next 100", value: mean(ARRIVALS / 2), target: Target::AtLeast(3.0) },
        ]
    }
}
