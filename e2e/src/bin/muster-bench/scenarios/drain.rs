//! A backlog that all fits, admitted by a controller that has just started, and by a bare client.

use std::time::Duration;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use muster_e2e::{ApiServer, View, kinds, runtime};
use serde_json::json;

use super::Bout;
use crate::{
    api::{self, Call, NAMESPACE},
    backlog,
    figures::{Figures, Unit},
    plan::Plan,
    run::Run,
    stage::Stage,
};

pub(super) fn run(bout: &Bout) -> Result<Figures> {
    let plan = Plan::even(bout.size.queues, bout.size.workloads, bout.size.workloads, 1);
    let mut figures = Figures::default();
    let (rate, statuses) = bout.stage(&ApiServer::start()?, &plan).play(|stage| {
        let mut run = Run::start(stage, backlog::store(stage)?.len())?;
        let (rate, waits) = drain(&mut run)?;
        figures.headline("admissions", Unit::PerSecond, rate);
        figures.add("start to first admission", Unit::Seconds, waits[0].as_secs_f64());
        figures.spread("start to admission", false, waits);
        run.finish(&mut figures)?;
        Ok((rate, statuses(stage)?))
    })?;
    if !bout.contender.is_muster() || bout.options.no_bare {
        return Ok(figures);
    }
    let mut best = 0.0_f64;
    for &at_once in &bout.options.bare {
        let (server, name) = (ApiServer::start()?, format!("bare client, {at_once} at once"));
        let stage = Stage { title: format!("drain, {name}"), ..bout.stage(&server, &plan) };
        let (rate, cpu) = stage.play(|stage| bare(stage, &statuses, at_once))?;
        figures.add(&name, Unit::PerSecond, rate);
        figures.add(&format!("{name}: harness CPU"), Unit::Seconds, cpu);
        best = best.max(rate);
    }
    figures.add("share of the best bare client's rate", Unit::Percent, 100.0 * rate / best);
    Ok(figures)
}

/// The rate from the start to the last admission, and the time to each, shortest first.
pub(super) fn drain(run: &mut Run) -> Result<(f64, Vec<Duration>)> {
    run.until("all are admitted", |ledger| ledger.all.running == ledger.entries.len())?;
    let mut waits: Vec<_> = run.ledger.entries.iter().filter_map(|entry| Some(entry.admitted? - run.began)).collect();
    waits.sort_unstable();
    Ok((waits.len() as f64 / waits.last().context("nothing was admitted")?.as_secs_f64(), waits))
}

/// What the controller wrote to admit a Workload of each queue. Copying it keeps the bare client in step.
fn statuses(stage: &Stage) -> Result<Vec<String>> {
    let workloads = stage.server.client().of(kinds::WORKLOAD, NAMESPACE);
    let status = |index| {
        let workload = workloads.get(&format!("w{index}"))?.context("a Workload is gone")?;
        let (admission, conditions) = (workload.at("/status/admission"), workload.at("/status/conditions"));
        Ok(json!({"admission": admission, "conditions": conditions}).to_string())
    };
    (0..stage.plan.queues).map(status).collect()
}

/// Sends the admissions and nothing else: it lists nothing and decides nothing. Returns its rate and CPU time.
fn bare(stage: &Stage, statuses: &[String], at_once: usize) -> Result<(f64, f64)> {
    let revisions = backlog::store(stage)?;
    let patch = |(index, revision): (usize, &u64)| {
        let status = &statuses[stage.plan.work[index].queue];
        Call::merge_status(index, format!(r#"{{"metadata":{{"resourceVersion":"{revision}"}},"status":{status}}}"#))
    };
    let patches: Vec<_> = revisions.iter().enumerate().map(patch).collect();
    // As the controller's user, so that the server audits these writes too.
    let (kubeconfig, options) =
        (Kubeconfig::read_from(stage.server.operator_kubeconfig())?, KubeConfigOptions::default());
    let client = api::connect(runtime().block_on(kube::Config::from_custom_kubeconfig(kubeconfig, &options))?)?;
    let mut run = Run::without_controller(stage, revisions.len())?;
    run.spawn(async move { api::send_all(&client, at_once, patches.into_iter()).await });
    Ok((drain(&mut run)?.0, run.own_cpu_seconds()?))
}
