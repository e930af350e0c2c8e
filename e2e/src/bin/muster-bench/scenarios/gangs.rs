//! A backlog of gangs that all fit, placed in the racks of a large cluster by a controller that has just started.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use muster_e2e::{
    View,
    contest::{Contender, Floor, Gang, Level, PodSet, Request, Size, objects},
    kinds,
};

use super::{Bout, drain::drain};
use crate::{
    api::{Call, NAMESPACE, WORKLOADS},
    figures::{Figures, Unit},
    plan::{FLAVOR, Plan, Work},
    run::Run,
    stage::Stage,
    watch::index_in,
};

const HOSTS_IN_A_RACK: usize = 20;
/// They ask for about three quarters of its GPUs.
const GANGS_FOR_A_RACK: usize = 4;
/// A few gangs may well ask for more than their share.
const FEWEST_RACKS: usize = 25;

fn gang(rng: &mut Rng) -> Gang {
    match rng.u8(..5) {
        0 => Gang::of(rng.usize(2..=8), 8, Request::Required(Level::Rack)),
        1 => Gang::of(rng.usize(2..=16), 4, Request::Preferred(Level::Rack)),
        2 => Gang::of(rng.usize(2..=16), rng.usize(1..=2), Request::Unconstrained),
        3 => {
            let size = 2 * rng.usize(1..=2);
            Gang::of(size * rng.usize(2..=4), 4, Request::Slices(size))
        }
        _ => {
            let set = |count, size| PodSet { count, size, request: Request::Grouped };
            Gang(vec![set(1, Size { gpus: 0, cpus: 4 }), set(rng.usize(2..=6), Size::of_gpus(8))])
        }
    }
}

pub(super) fn run(bout: &Bout) -> Result<Figures> {
    let (size, mut rng) = (bout.size, Rng::with_seed(1));
    let mut floor = Floor::even(size.workloads.div_ceil(GANGS_FOR_A_RACK).max(FEWEST_RACKS), HOSTS_IN_A_RACK);
    let gangs: Vec<_> = (0..size.workloads).map(|_| gang(&mut rng)).collect();
    let work =
        |(index, gang): (usize, &Gang)| Work { queue: index % size.queues, cpus: gang.total().cpus, priority: 0 };
    let work = gangs.iter().enumerate().map(work).collect();
    let plan = Plan { work, has_racks: true, ..Plan::even(size.queues, floor.total().cpus, 0, 0) };
    bout.stage(&Contender::server()?, &plan).play(|stage| {
        stage.send(objects::nodes(FLAVOR, &floor).map(|node| Call::post("/api/v1/nodes", node.to_string())))?;
        stage.send(gangs.iter().zip(&plan.work).enumerate().map(|(index, (gang, work))| {
            let workload = objects::workload(&format!("w{index}"), &format!("q{}", work.queue), work.priority, gang);
            Call::post(WORKLOADS, workload.to_string())
        }))?;

        let (mut figures, mut run) = (Figures::default(), Run::start(stage, gangs.len())?);
        let (_, waits) = drain(&mut run)?;
        figures.headline("start to last admission", Unit::Seconds, waits[waits.len() - 1].as_secs_f64());
        figures.add("start to first admission", Unit::Seconds, waits[0].as_secs_f64());
        run.finish(&mut figures)?;
        // Otherwise the assignments at the end would not be all that there were.
        ensure!(run.ledger.admissions.len() == gangs.len(), "a gang was admitted twice");
        let split = judge(stage, &gangs, &mut floor)?;
        figures.add("gangs split that prefer one rack", Unit::Count, split as f64);
        figures.add("racks in use", Unit::Count, (floor.racks().count() - floor.whole_racks()) as f64);
        Ok(figures)
    })
}

/// Books every assignment, and counts the preferences that were not met.
fn judge(stage: &Stage, gangs: &[Gang], floor: &mut Floor) -> Result<usize> {
    let mut split = 0;
    for workload in stage.server.client().of(kinds::WORKLOAD, NAMESPACE).list("")? {
        let gang = &gangs[index_in(workload.name()).context("a Workload is not the benchmark's")?];
        let seats = objects::seats(FLAVOR, &workload).and_then(|seats| floor.seat(gang, &seats).map(|()| seats));
        let seats = seats.with_context(|| format!("{} is misplaced: {gang:?}", workload.name()))?;
        if let Request::Preferred(level) = gang.0[0].request {
            split += usize::from(!floor.are_together(&seats[0], level));
        }
    }
    Ok(split)
}
