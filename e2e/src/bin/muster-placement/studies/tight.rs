//! A gang of two or three pod sizes, each in one rack, grown at random for as long as it has a placement.

use anyhow::Result;
use fastrand::Rng;
use muster_e2e::contest::{Floor, Gang, Host, Level, PodSet, Request, Size};

use super::{
    Figure, Study, Target,
    corner::{Corner, Start, Verdict},
    one_of, search,
};

pub struct Tight {
    start: Start,
    gang: Gang,
}

impl Study for Tight {
    const NAME: &str = "tight";
    const CLUSTERS: u32 = 150;
    type Outcome = Verdict;

    fn draw(rng: &mut Rng) -> Self {
        let mut floor = Floor(Vec::new());
        for rack in 0..rng.usize(2..=3) {
            for _ in 0..rng.usize(2..=4) {
                floor.0.push(Host::new(rack, Size { gpus: rng.usize(2..=8), cpus: one_of(rng, &[16, 32, 64]) }));
            }
        }
        let mut sizes = [1, 2, 3, 4, 5];
        rng.shuffle(&mut sizes);
        let sizes = &sizes[..rng.usize(2..=3)];
        let request = Request::Required(Level::Rack);
        let set = |&gpus| PodSet { count: 1, size: Size { gpus, cpus: one_of(rng, &[2, 4, 8]) }, request };
        let mut gang = Gang(sizes.iter().map(set).collect());
        if !search::fits(&floor, &gang) {
            return Self::draw(rng);
        }
        loop {
            let mut larger = gang.clone();
            larger.0[rng.usize(..sizes.len())].count += 1;
            if !search::fits(&floor, &larger) {
                return Self { start: Start::empty(floor), gang };
            }
            gang = larger;
        }
    }

    fn start(&self) -> &Start {
        &self.start
    }

    fn play(&self, corner: &mut Corner) -> Result<Verdict> {
        let verdict = corner.submit(&self.gang, 0)?;
        match &verdict {
            Verdict::Started => {}
            Verdict::Misplaced(fault) => eprintln!("  {}: {fault:#}", corner.name),
            Verdict::Held(reason) => eprintln!("  {} is held: {reason}", corner.name),
        }
        Ok(verdict)
    }

    fn sum_up(verdicts: &[Verdict]) -> Vec<Figure> {
        let started = verdicts.iter().filter(|it| matches!(it, Verdict::Started)).count();
        let misplaced = verdicts.iter().filter(|it| matches!(it, Verdict::Misplaced(_))).count();
        vec![
            Figure { name: "gangs started", value: started as f64, target: Target::AtLeast(verdicts.len() as f64) },
            Figure { name: "invalid placements", value: misplaced as f64, target: Target::AtMost(0.0) },
        ]
    }
}
