//! Hand-overs in a calm queue of a cluster as large as Kubernetes allows, at rest and while the metrics are scraped.

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use anyhow::{Context, Result};
use muster_e2e::{
    contest::{Contender, objects::object},
    kinds,
};
use serde_json::{Value, json};

use super::{
    Bout,
    crowded::add_nodes,
    hand_over::{AT_REST, calm_plan, sample_while, start_calm},
};
use crate::{
    api::{self, Call, KUEUE},
    backlog,
    figures::{Figures, Unit},
    neighbour::{self, GPU},
    procfs,
};

const FLAVORS: [&str; 4] = ["a", "b", "c", "d"];
const RESOURCES: [&str; 3] = ["cpu", "memory", GPU];

fn create_queues(count: usize) -> impl Iterator<Item = Call> {
    let create = |path: &str, object: Value| Call::post(&format!("{KUEUE}/{path}"), object.to_string());
    let resources = RESOURCES.map(|name| json!({"name": name, "nominalQuota": 64}));
    let flavors = FLAVORS.map(|name| json!({"name": name, "resources": resources}));
    let queues = (0..count).map(move |index| {
        let groups = json!([{"coveredResources": RESOURCES, "flavors": flavors}]);
        let spec = json!({"cohortName": format!("c{}", index / 100), "resourceGroups": groups});
        create("clusterqueues", object(kinds::CLUSTER_QUEUE, &format!("team-{index}"), spec))
    });
    FLAVORS
        .map(|name| create("resourceflavors", object(kinds::RESOURCE_FLAVOR, name, json!({}))))
        .into_iter()
        .chain(queues)
}

pub(super) fn run(bout: &Bout) -> Result<Figures> {
    bout.stage(&Contender::server()?, &calm_plan()).play(|stage| {
        neighbour::move_in(stage, 1)?;
        stage.send(create_queues(bout.size.queues))?;
        let (node, mut pod) = (add_nodes(stage)?, neighbour::pod(json!({"cpu": "100m", "memory": "256Mi"})));
        pod["metadata"]["labels"] = json!({"app.kubernetes.io/name": "service", "pod-template-hash": "5766fb8c67"});
        backlog::pods(stage, neighbour::NAME, (bout.size.workloads, backlog::BATCH, pod), ("nodeName", &node))?;
        let (mut figures, mut run) = (Figures::default(), start_calm(stage)?);
        let first = run.ledger.entries.iter().filter_map(|entry| entry.admitted).min().context("nothing runs")?;
        figures.add("start to first admission", Unit::Seconds, (first - run.began).as_secs_f64());
        sample_while(stage, &mut run, AT_REST, &mut figures, || false)?;

        let address = procfs::flag(run.controller_id()?, "--http-address")?;
        let client = api::connect(kube::Config::new(format!("http://{address}").parse()?))?;
        let scrapes = Arc::new(Mutex::new(Vec::new()));
        let taken = Arc::clone(&scrapes);
        run.spawn(async move {
            loop {
                let began = Instant::now();
                let page = Call::get("/metrics".into()).send(&client).await?;
                taken.lock().unwrap().push((began.elapsed(), page.len()));
            }
        });
        sample_while(stage, &mut run, "during scrapes", &mut figures, || scrapes.lock().unwrap().len() < 10)?;
        let (times, sizes): (Vec<_>, Vec<_>) = scrapes.lock().unwrap().iter().copied().unzip();
        figures.spread("a scrape", false, times);
        figures.add("its size", Unit::Mebibytes, sizes[0] as f64 / f64::from(1 << 20));
        run.add_costs(&mut figures)?;
        Ok(figures)
    })
}
