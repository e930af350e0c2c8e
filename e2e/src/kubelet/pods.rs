//! Watches bound pods, and carries out each one's [`Lifecycle`] in a task of its own.

use std::{
    collections::{HashMap, HashSet},
    future::pending,
    mem,
    pin::pin,
    time::Duration,
};

use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use super::lifecycle::{Lifecycle, Step};

const RETRY: Duration = Duration::from_millis(500);

/// The nodes whose kubelets do nothing.
type Dead = watch::Receiver<HashSet<String>>;

pub(super) async fn run(client: kube::Client, dead: Dead) {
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
                        tokio::spawn(tend(api, updates, dead.clone()));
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

async fn tend(api: Api<Pod>, mut updates: watch::Receiver<Pod>, mut dead: Dead) {
    let mut lifecycle = Lifecycle::default();
    let node = updates.borrow().spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap_or_default();
    loop {
        if dead.borrow().contains(&node) {
            tokio::select! {
                () = dead.wait_for(|dead| !dead.contains(&node)).map(drop) => lifecycle.resume(),
                () = async { while updates.changed().await.is_ok() {} } => return,
            }
        }
        let pod = updates.borrow_and_update().clone();
        let next = lifecycle.next(&pod, Instant::now());
        let due = async {
            match next {
                Some((at, step)) => sleep_until(at).map(|()| step).await,
                None => pending().await,
            }
        };
        let step = tokio::select! {
            biased;
            died = dead.wait_for(|dead| dead.contains(&node)).map(|waited| waited.is_ok()) => {
                if died { continue } else { return }
            }
            changed = updates.changed() => if changed.is_ok() { continue } else { return },
            step = due => step,
        };
        // An update must not cancel this. A delete is two writes, and hanging up on news
        // of the first leaves the pod in place for good.
        if take(&api, &pod, step).await {
            lifecycle.took(step);
        }
        if updates.changed().await.is_err() {
            return;
        }
    }
}

/// Tries a step until it is done, or until the pod is no longer the one that it was planned for.
async fn take(api: &Api<Pod>, pod: &Pod, step: Step) -> bool {
    loop {
        let written = match step {
            Step::Report(report) => {
                let version = json!({"resourceVersion": pod.resource_version()});
                let patch = Patch::Strategic(json!({"metadata": version, "status": report.status(pod)}));
                api.patch_status(&pod.name_any(), &PatchParams::default(), &patch).await.map(drop)
            }
            Step::Remove => {
                let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
                let params = DeleteParams::default().grace_period(0).preconditions(same_pod);
                api.delete(&pod.name_any(), &params).await.map(drop)
            }
        };
        match written {
            Ok(()) => return true,
            Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => return false,
            Err(error) if super::is_outage(&error) => {}
            Err(error) => eprintln!("a kubelet failed at {step:?} of {}: {error}", pod.name_any()),
        }
        sleep(RETRY).await;
    }
}
