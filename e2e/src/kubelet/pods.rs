//! Watches bound pods, and carries out each one's [`Lifecycle`] in a task of its own.

use std::{collections::HashMap, mem, pin::pin, time::Duration};

use futures::StreamExt;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};

use super::lifecycle::{Lifecycle, Step};

const RETRY: Duration = Duration::from_millis(500);

pub(super) async fn run(client: kube::Client) {
    let bound = watcher::Config::default().fields("spec.nodeName!=");
    let mut events = pin!(watcher::watcher(Api::<Pod>::all(client.clone()), bound).default_backoff());
    // A pod's task ends when its sender is dropped.
    let mut workers: HashMap<Option<String>, watch::Sender<Pod>> = HashMap::new();
    let mut not_relisted = HashMap::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => not_relisted.extend(mem::take(&mut workers)),
            Ok(Event::InitDone) => not_relisted.clear(),
            Ok(Event::Apply(pod) | Event::InitApply(pod)) => {
                let uid = pod.uid();
                let worker = match workers.remove(&uid).or_else(|| not_relisted.remove(&uid)) {
                    Some(worker) => {
                        worker.send_replace(pod);
                        worker
                    }
                    None => {
                        let api = Api::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
                        let (worker, updates) = watch::channel(pod);
                        tokio::spawn(tend(api, updates));
                        worker
                    }
                };
                workers.insert(uid, worker);
            }
            Ok(Event::Delete(pod)) => drop(workers.remove(&pod.uid())),
            // The watcher resumes, or lists again.
            Err(_) => {}
        }
    }
}

async fn tend(api: Api<Pod>, mut updates: watch::Receiver<Pod>) {
    let mut lifecycle = Lifecycle::default();
    loop {
        let pod = updates.borrow_and_update().clone();
        if let Some((at, step)) = lifecycle.next(&pod, Instant::now()) {
            match timeout_at(at, updates.changed()).await {
                Ok(Ok(())) => continue,
                Ok(Err(_gone)) => return,
                // An update must not cancel this. A delete is two writes, and hanging up on news
                // of the first leaves the pod in place for good.
                Err(_due) => take(&api, &pod, step).await,
            }
        }
        if updates.changed().await.is_err() {
            return;
        }
    }
}

/// Tries a step until it is done, or until the pod is no longer the one that it was planned for.
async fn take(api: &Api<Pod>, pod: &Pod, step: Step) {
    loop {
        let written = match step {
            Step::Start => report(api, pod, None).await,
            Step::Exit { code } => report(api, pod, Some(code)).await,
            Step::Remove => {
                let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
                let params = DeleteParams::default().grace_period(0).preconditions(same_pod);
                api.delete(&pod.name_any(), &params).await.map(drop)
            }
        };
        match written {
            Ok(()) => return,
            Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => return,
            Err(error) if super::is_outage(&error) => {}
            Err(error) => eprintln!("a kubelet failed at {step:?} of {}: {error}", pod.name_any()),
        }
        sleep(RETRY).await;
    }
}

/// Reports that the pod's containers run, or that they have exited with a code.
async fn report(api: &Api<Pod>, pod: &Pod, exit_code: Option<i32>) -> kube::Result<()> {
    let now = Time(Timestamp::now());
    let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref()).unwrap_or(&now);
    let running = exit_code.is_none();
    let (phase, state) = match exit_code {
        None => ("Running", json!({"running": {"startedAt": started}})),
        Some(code) => (
            if code == 0 { "Succeeded" } else { "Failed" },
            json!({"terminated": {"exitCode": code, "startedAt": started, "finishedAt": now}}),
        ),
    };
    let conditions = [("Initialized", true), ("ContainersReady", running), ("Ready", running)].map(|(kind, holds)| {
        let status = if holds { "True" } else { "False" };
        json!({"type": kind, "status": status, "lastTransitionTime": now})
    });
    let containers: Vec<Value> = (pod.spec.iter().flat_map(|spec| &spec.containers))
        .map(|container| {
            json!({
                "name": container.name, "image": container.image, "imageID": "",
                "ready": running, "started": running, "restartCount": 0, "state": state,
            })
        })
        .collect();
    let patch = Patch::Strategic(json!({
        "metadata": {"resourceVersion": pod.resource_version()},
        "status": {
            "phase": phase,
            "startTime": started,
            "conditions": conditions,
            "containerStatuses": containers,
        },
    }));
    api.patch_status(&pod.name_any(), &PatchParams::default(), &patch).await.map(drop)
}
