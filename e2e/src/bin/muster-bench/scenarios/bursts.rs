//! Hand-overs in a calm queue, at rest and then during a burst of writes for another.

use std::time::Instant;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, channel::mpsc};
use muster_e2e::ApiServer;
use serde_json::json;

use super::{
    Bout,
    hand_over::{AT_REST, calm_plan, sample_while, start_calm},
};
use crate::{
    api::{Call, SETUP_WRITES, workloads_in},
    backlog,
    figures::{Figures, Unit},
    neighbour::{self, Tally},
    plan::Work,
    run::Run,
    stage::Stage,
    watch::Sighting,
};

/// One Workload evicts all that runs in its queue.
pub(super) fn evictions(bout: &Bout) -> Result<Figures> {
    let (count, path) = (bout.size.workloads, workloads_in(neighbour::NAME));
    bout.stage(&ApiServer::start()?, &calm_plan()).play(|stage| {
        neighbour::move_in(stage, count)?;
        backlog::workloads(stage, neighbour::NAME, &vec![Work { queue: 0, cpus: 1, priority: 0 }; count])?;
        let (mut figures, mut run) = (Figures::default(), start_calm(stage)?);
        sample_while(stage, &mut run, AT_REST, &mut figures, || false)?;

        let (evicted, victims) = mpsc::unbounded();
        let is_evicted = move |event: &str| {
            let eviction = Sighting::of(event, 0).and_then(|sighting| sighting.eviction);
            eviction.map(|event| evicted.unbounded_send(event)).is_some()
        };
        let (tally, began) = (Tally::begin(stage, &mut run, &path, is_evicted)?, Instant::now());
        let client = stage.server.client().kube();
        Call::post(&path, Work { queue: 0, cpus: count, priority: 1 }.workload(count, "")).wait(&client)?;
        during(stage, &mut run, &tally, (began, count), &mut figures)?;

        // The victims go only now, or the writes of their runner would be measured too.
        let is_admitted = |event: &str| Sighting::of(event, 0).is_some_and(|it| it.state.admitted && !it.state.evicted);
        let (admitted, cpu) = (Tally::begin(stage, &mut run, &path, is_admitted)?, run.controller_cpu_seconds()?);
        run.spawn(victims.map(Ok).try_for_each_concurrent(SETUP_WRITES, move |event| {
            let client = client.clone();
            async move { Call::release(&event)?.send_unless_outdated(&client).await }
        }));
        run.until("the preemptor is admitted", |_| admitted.count() > 0)?;
        figures.add("controller CPU while the victims go", Unit::Seconds, run.controller_cpu_seconds()? - cpu);
        Ok(figures)
    })
}

/// Gated pods that all fit arrive at once, and each is admitted by itself.
pub(super) fn gated_pods(bout: &Bout) -> Result<Figures> {
    let count = bout.size.workloads;
    bout.stage(&ApiServer::start()?, &calm_plan()).play(|stage| {
        neighbour::move_in(stage, count)?;
        let (mut figures, mut run) = (Figures::default(), start_calm(stage)?);
        sample_while(stage, &mut run, AT_REST, &mut figures, || false)?;

        let is_released = |event: &str| !event.contains(r#""schedulingGates":"#);
        let (tally, began) = (Tally::begin(stage, &mut run, neighbour::PODS, is_released)?, Instant::now());
        let pod = neighbour::gated(neighbour::pod(json!({"cpu": 1})));
        backlog::pods(stage, neighbour::NAME, (count, 1, pod), ("hostname", &|index| format!("w{index}")))?;
        during(stage, &mut run, &tally, (began, count), &mut figures)?;
        Ok(figures)
    })
}

fn during(
    stage: &Stage,
    run: &mut Run,
    tally: &Tally,
    (began, count): (Instant, usize),
    figures: &mut Figures,
) -> Result<()> {
    let cpu = run.controller_cpu_seconds()?;
    sample_while(stage, run, "during the burst", figures, || tally.count() < count)?;
    let burst = (tally.last_at() - began).as_secs_f64();
    figures.headline("the burst", Unit::Seconds, burst);
    let longest = figures.get("hand-over during the burst, longest").map_or(0.0, |figure| figure.value);
    figures.add("the longest hand-over, as a part of it", Unit::Percent, longest / burst / 10.0);
    figures.headline("controller CPU during the burst", Unit::Seconds, run.controller_cpu_seconds()? - cpu);
    Ok(())
}
