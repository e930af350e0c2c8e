//! Seeded cases in racks, each in a [`corner`] of one API server, with neither pods nor kubelets.

mod clearing;
mod corner;
mod packing;
mod search;
mod tight;

use anyhow::{Context, Result};
use fastrand::Rng;
use muster_e2e::{
    ApiServer,
    contest::{Contender, objects},
    kinds,
};

use self::corner::{Corner, Start};
pub use self::{clearing::Clearing, packing::Packing, tight::Tight};
use crate::workers;

/// One case of a study.
pub trait Study: Sync {
    const NAME: &str;
    const CLUSTERS: u32;
    type Outcome: Send;

    fn draw(rng: &mut Rng) -> Self;

    /// What is there before the controller starts.
    fn start(&self) -> &Start;

    fn play(&self, corner: &mut Corner) -> Result<Self::Outcome>;

    fn sum_up(outcomes: &[Self::Outcome]) -> Vec<Figure>;
}

pub struct Figure {
    name: &'static str,
    value: f64,
    target: Target,
}

#[derive(Clone, Copy)]
enum Target {
    None,
    AtLeast(f64),
    AtMost(f64),
}

impl Figure {
    fn meets_target(&self) -> bool {
        match self.target {
            Target::None => true,
            Target::AtLeast(least) => self.value >= least,
            Target::AtMost(most) => self.value <= most,
        }
    }
}

/// Prints the figures side by side, and returns whether those of the first contender meet their targets.
pub fn run<S: Study>(contenders: &[Contender], seeds: &[u64]) -> Result<bool> {
    let cases: Vec<_> =
        seeds.iter().map(|&seed| (format!("seed-{seed}"), S::draw(&mut Rng::with_seed(seed)))).collect();
    let mut columns = Vec::new();
    for contender in contenders {
        eprintln!("{}, {}: trying {} clusters", S::NAME, contender.name, cases.len());
        let server = Contender::server()?;
        columns.push(S::sum_up(&play(&server, contender, &cases).with_context(|| server.keep_logs())?));
    }

    let names: String = contenders.iter().map(|contender| format!("{:>12}", contender.name)).collect();
    println!("{:<50}{names}  target", format!("{}: {} clusters", S::NAME, cases.len()));
    for (row, figure) in columns[0].iter().enumerate() {
        let cell = |value: f64| format!("{value:>12.*}", if value.fract() == 0.0 { 0 } else { 2 });
        let cells: String = columns.iter().map(|column| cell(column[row].value)).collect();
        let target = match figure.target {
            Target::None => String::new(),
            Target::AtLeast(least) => format!("  at least {least}"),
            Target::AtMost(most) => format!("  at most {most}"),
        };
        println!("  {:<48}{cells}{target}{}", figure.name, if figure.meets_target() { "" } else { ", missed" });
    }
    println!();
    Ok(columns[0].iter().all(Figure::meets_target))
}

fn play<S: Study>(server: &ApiServer, contender: &Contender, cases: &[(String, S)]) -> Result<Vec<S::Outcome>> {
    let client = server.client();
    contender.install_crds(server)?;
    client.of(kinds::TOPOLOGY, "").create(objects::topology())?;
    workers::each(cases, |(name, case)| case.start().build(client, name))?;
    let controller = contender.start(server, false)?;
    let outcomes = workers::each(cases, |(name, case)| {
        let outcome = Corner::enter(client, name, case.start()).and_then(|mut corner| case.play(&mut corner));
        outcome.with_context(|| format!("{}, {}, {name}", S::NAME, contender.name))
    });
    // A controller that died explains more than the wait that ran out because of it.
    controller.check().and(outcomes)
}

fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
