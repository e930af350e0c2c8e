//! Another team, whose queue, namespace and pods the ledger knows nothing of.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Instant,
};

use anyhow::{Context, Result};
use muster_e2e::{contest::objects::object, kinds};
use serde_json::{Value, json};

use crate::{
    api::string_after,
    plan::FLAVOR,
    run::Run,
    stage::Stage,
    watch::{self, index_in},
};

/// Of its namespace and its ClusterQueue. Its LocalQueue is `q0`, as in a plan.
pub const NAME: &str = "neighbour";
pub const PODS: &str = "/api/v1/namespaces/neighbour/pods";
pub const GPU: &str = "example.com/gpu";

/// Its queue has so many CPUs and GPUs, and preempts its own lower priorities.
pub fn move_in(stage: &Stage, quota: usize) -> Result<()> {
    let client = stage.server.client();
    let resources = ["cpu", GPU].map(|name| json!({"name": name, "nominalQuota": quota}));
    let spec = json!({
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": ["cpu", GPU], "flavors": [{"name": FLAVOR, "resources": resources}]}],
    });
    client.of(kinds::NAMESPACE, "").create(json!({"metadata": {"name": NAME}}))?;
    client.of(kinds::SERVICE_ACCOUNT, NAME).create(json!({"metadata": {"name": "default"}}))?;
    client.of(kinds::CLUSTER_QUEUE, "").create(object(kinds::CLUSTER_QUEUE, NAME, spec))?;
    client.of(kinds::LOCAL_QUEUE, NAME).create(object(kinds::LOCAL_QUEUE, "q0", json!({"clusterQueue": NAME})))?;
    Ok(())
}

pub fn pod(requests: Value) -> Value {
    let resources = json!({"requests": requests, "limits": requests});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {},
        "spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "none", "resources": resources}]},
    })
}

/// As a webhook leaves a pod of the LocalQueue `q0`.
pub fn gated(mut pod: Value) -> Value {
    pod["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = "q0".into();
    pod["metadata"]["labels"]["kueue.x-k8s.io/managed"] = "true".into();
    pod["spec"]["schedulingGates"] = json!([{"name": "kueue.x-k8s.io/admission"}]);
    pod
}

/// The objects of a collection that have passed a test, and when the last of them did.
#[derive(Clone)]
pub struct Tally(Arc<Mutex<(HashSet<usize>, Instant)>>);

impl Tally {
    pub fn begin(
        stage: &Stage,
        run: &mut Run,
        path: &str,
        mut test: impl FnMut(&str) -> bool + Send + 'static,
    ) -> Result<Self> {
        let (client, path) = (stage.server.client().kube(), path.to_owned());
        let (revision, tally) =
            (watch::present(&client, &path)?, Self(Mutex::new((HashSet::new(), Instant::now())).into()));
        let shared = tally.clone();
        let take = move |event: &str, _| {
            let index = string_after(event, r#""name":""#).and_then(|(name, _)| index_in(name));
            let (passed, at) = &mut *shared.0.lock().unwrap();
            if test(event) && passed.insert(index.context("an object is not the benchmark's")?) {
                *at = Instant::now();
            }
            Ok(())
        };
        run.spawn(async move { watch::follow(client, &path, revision, take).await });
        Ok(tally)
    }

    pub fn count(&self) -> usize {
        self.0.lock().unwrap().0.len()
    }

    pub fn last_at(&self) -> Instant {
        self.0.lock().unwrap().1
    }
}
