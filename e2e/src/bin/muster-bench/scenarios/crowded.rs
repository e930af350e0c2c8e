//! Hand-overs in a calm queue on busy nodes whose pods come and go, before and while gangs wait for those nodes.

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_e2e::{
    View,
    contest::{Contender, Floor, objects},
    kinds, wait,
};
use serde_json::json;

use super::{
    Bout,
    hand_over::{AT_REST, calm_plan, sample_while, start_calm},
};
use crate::{
    api::Call,
    backlog,
    figures::{Figures, Unit},
    neighbour::{self, GPU},
    plan::FLAVOR,
    stage::Stage,
};

pub(super) const NODES: usize = 5_000;
/// From one change of a pod to the next.
const GAP: Duration = Duration::from_millis(100);

/// Each has 8 GPUs. Returns the name of a node by its number.
pub(super) fn add_nodes(stage: &Stage) -> Result<fn(usize) -> String> {
    let floor = Floor::even(NODES / 20, 20);
    stage.send(objects::nodes(FLAVOR, &floor).map(|node| Call::post("/api/v1/nodes", node.to_string())))?;
    Ok(|number| objects::hostname(FLAVOR, number % NODES))
}

pub(super) fn run(bout: &Bout) -> Result<Figures> {
    bout.stage(&Contender::server()?, &calm_plan()).play(|stage| {
        neighbour::move_in(stage, 1_000_000)?;
        let (node, busy) = (add_nodes(stage)?, neighbour::pod(json!({"cpu": 1, GPU: 5})));
        backlog::pods(stage, neighbour::NAME, (NODES, backlog::BATCH, busy.clone()), ("nodeName", &node))?;
        let (mut figures, mut run) = (Figures::default(), start_calm(stage)?);
        let client = stage.server.client().kube();
        run.spawn(async move {
            for number in 0.. {
                let (mut pod, name) = (busy.clone(), format!("w{}", number % NODES));
                Call::delete(format!("{}/{name}?gracePeriodSeconds=0", neighbour::PODS)).send(&client).await?;
                tokio::time::sleep(GAP).await;
                (pod["metadata"]["name"], pod["spec"]["nodeName"]) = (name.into(), node(number).into());
                Call::post(neighbour::PODS, pod.to_string()).send(&client).await?;
                tokio::time::sleep(GAP).await;
            }
            Ok(())
        });
        sample_while(stage, &mut run, AT_REST, &mut figures, || false)?;

        let groups = stage.server.client().of(kinds::POD_GROUP, neighbour::NAME);
        for index in 0..bout.size.workloads {
            let subset = |name, replicas: usize, requests| {
                json!({"name": name, "replicas": replicas, "template": {"spec": neighbour::pod(requests)["spec"]}})
            };
            groups.create(json!({
                "metadata": {"name": format!("w{index}"), "labels": {"kueue.x-k8s.io/queue-name": "q0"}},
                "spec": {"subsets": [subset("launcher", 1, json!({"cpu": 4})), subset("worker", 16 + index, json!({GPU: 8}))]},
            }))?;
        }
        let all_wait = || {
            let waits = |group: &serde_json::Value| group.text("/status/conditions/0/reason") == "WaitingForNodes";
            Ok(groups.list("")?.iter().all(waits))
        };
        wait::until("the gangs wait for nodes", || all_wait().map(|all: bool| all.then_some(())))?;
        let (cpu, began) = (run.controller_cpu_seconds()?, std::time::Instant::now());
        sample_while(stage, &mut run, "beside the gangs", &mut figures, || false)?;
        let share = (run.controller_cpu_seconds()? - cpu) / began.elapsed().as_secs_f64();
        figures.add("controller CPU meanwhile, of one core", Unit::Percent, 100.0 * share);
        ensure!(all_wait()?, "a gang has stopped waiting");
        run.add_costs(&mut figures)?;
        Ok(figures)
    })
}
