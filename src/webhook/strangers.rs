//! The kinds that Kueue queues and no description can, so that their queue label would be ignored in silence.

use serde_json::Value;

use crate::api::{Kind, adapter, keys};

pub const KINDS: [Kind; 4] = [
    Kind { group: "workload.codeflare.dev", version: "*", name: "AppWrapper", plural: "appwrappers" },
    Kind { group: "leaderworkerset.x-k8s.io", version: "*", name: "LeaderWorkerSet", plural: "leaderworkersets" },
    Kind { group: "sparkoperator.k8s.io", version: "*", name: "SparkApplication", plural: "sparkapplications" },
    Kind { group: "trainer.kubeflow.org", version: "*", name: "TrainJob", plural: "trainjobs" },
];

/// It is no refusal, because a controller of the kind's own may make Workloads from that label.
pub fn warning(object: &Value) -> Option<String> {
    let kind = object["kind"].as_str().filter(|_| adapter::of_object(object).is_none())?;
    Some(format!(
        "Muster does not support queueing {kind}s whole, and does not hold this one; \
         put the label {} in its pod templates to queue its pods one by one",
        keys::QUEUE_NAME
    ))
}
