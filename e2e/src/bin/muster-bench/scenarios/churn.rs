//! Work of three sizes arrives in cohorts, borrows, preempts and finishes. This file plays its runner.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use muster_e2e::ApiServer;
use tokio::sync::Semaphore;

use super::{Bout, Size};
use crate::{
    api::Call,
    figures::{Figures, Unit},
    plan::{Cohorts, Plan, Work},
    run::Run,
    stage::Stage,
};

struct Class {
    name: &'static str,
    cpus: usize,
    priority: i32,
    runs_for: Duration,
    /// In each queue, from the answer to one create to the sending of the next.
    interval: Duration,
}

const fn class(name: &'static str, cpus: usize, priority: i32, runs_for: u64, interval: u64) -> Class {
    Class { name, cpus, priority, runs_for: Duration::from_millis(runs_for), interval: Duration::from_millis(interval) }
}

const CLASSES: [Class; 3] =
    [class("small", 1, 50, 200, 100), class("medium", 5, 100, 500, 500), class("large", 20, 200, 1000, 1200)];
/// The classes of ten Workloads of a queue.
const MIX: [usize; 10] = [0, 0, 1, 0, 2, 0, 0, 1, 0, 0];
/// The most finishes and releases in flight.
const RUNNERS: usize = 16;

fn class_of(size: Size, workload: usize) -> &'static Class {
    &CLASSES[MIX[workload / size.queues % MIX.len()]]
}

pub(super) fn run(bout: &Bout) -> Result<Figures> {
    let size = bout.size;
    let work = (0..size.workloads).map(|index| {
        let Class { cpus, priority, .. } = *class_of(size, index);
        Work { queue: index % size.queues, cpus, priority }
    });
    let cohorts = Some(Cohorts { queues_each: 6, borrowing_limit: 100 });
    let plan = Plan { cohorts, work: work.collect(), ..Plan::even(size.queues, 20, 0, 0) };
    bout.stage(&ApiServer::start()?, &plan).play(|stage| {
        let mut run = Run::start(stage, 0)?;
        arrive(stage, &mut run, size);
        serve(stage, &mut run, size)?;

        let (mut figures, seconds) = (Figures::default(), run.began.elapsed().as_secs_f64());
        figures.headline("time until all have finished", Unit::Seconds, seconds);
        figures.add("finishes", Unit::PerSecond, size.workloads as f64 / seconds);
        let last = run.ledger.entries.iter().filter_map(|entry| entry.created).max().unwrap_or(run.began);
        figures.add("time until all have arrived", Unit::Seconds, (last - run.began).as_secs_f64());
        for Class { name, .. } in CLASSES {
            let entries =
                run.ledger.entries.iter().enumerate().filter(|(index, _)| class_of(size, *index).name == name);
            let waits = entries.filter_map(|(_, entry)| Some(entry.admitted? - entry.created?));
            figures.spread(&format!("wait of {name} work"), false, waits);
        }
        figures.add("evictions", Unit::Count, run.ledger.evictions as f64);
        run.finish(&mut figures)?;
        Ok(figures)
    })
}

/// Starts one stream of arrivals for each class in each queue.
fn arrive(stage: &Stage, run: &mut Run, size: Size) {
    for queue in 0..size.queues {
        for Class { name, interval, .. } in CLASSES {
            let own = (queue..size.workloads).step_by(size.queues).filter(|index| class_of(size, *index).name == name);
            let creates: Vec<_> = own.map(|index| stage.plan.work[index].create_workload(index)).collect();
            let client = stage.server.client().kube();
            run.spawn(async move {
                for create in creates {
                    tokio::time::sleep(interval).await;
                    create.send(&client).await?;
                }
                Ok(())
            });
        }
    }
}

/// Finishes work whose time is up and gives up the quota of evicted work, until all has finished.
fn serve(stage: &Stage, run: &mut Run, size: Size) -> Result<()> {
    let runners = Arc::new(Semaphore::new(RUNNERS));
    let send = |run: &mut Run, call: Call| {
        let (client, runners) = (stage.server.client().kube(), Arc::clone(&runners));
        run.spawn(async move {
            let _turn = runners.acquire().await?;
            call.send_unless_outdated(&client).await
        });
    };
    let mut ends = BTreeSet::<(Instant, usize)>::new();
    while run.ledger.all.finished < size.workloads {
        if let Some(sighting) = run.step(ends.first().map(|(at, _)| *at))? {
            let workload = sighting.workload;
            let admitted = run.ledger.entries[workload].admitted;
            let end = admitted.map(|at| (at + class_of(size, workload).runs_for, workload));
            if let Some(event) = &sighting.eviction {
                end.inspect(|end| _ = ends.remove(end));
                send(run, Call::release(event)?);
            } else if admitted == Some(sighting.at) {
                ends.extend(end);
            }
        }
        while let Some(&(_, workload)) = ends.first().filter(|(at, _)| *at <= Instant::now()) {
            ends.pop_first();
            send(run, Call::finish(workload));
        }
    }
    Ok(())
}
