//! ResourceQuotas over pods: the admission plugin, and the controller that keeps their usage.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    edit::fields,
    refusal::{Refusal, Result},
    store::{Object, Store},
};
use crate::{
    View,
    kinds::{POD, RESOURCE_QUOTA},
    quantity::millis,
};

/// The thousandths of a resource in a pod's `requests` or `limits`, with its init containers and its overhead.
pub fn demand(pod: &impl View, side: &str, resource: &str) -> i128 {
    let amount = |container: &Value| millis(&container["resources"][side][resource]);
    let (mut sidecars, mut peak) = (0, 0);
    for container in pod.items("/spec/initContainers") {
        peak = peak.max(sidecars + amount(container));
        sidecars += if container["restartPolicy"] == "Always" { amount(container) } else { 0 };
    }
    let running: i128 = pod.items("/spec/containers").iter().map(amount).sum();
    peak.max(sidecars + running) + millis(&pod.at("/spec/overhead")[resource])
}

fn side_and_resource(meter: &str) -> (&str, &str) {
    meter.split_once('.').unwrap_or(("requests", meter))
}

fn charge(pod: &impl View, meter: &str) -> i128 {
    match (meter, side_and_resource(meter)) {
        ("count/pods", _) => 1000,
        _ if pod.has_ended() => 0,
        ("pods", _) => 1000,
        (_, (side, resource)) => demand(pod, side, resource),
    }
}

fn quantity(millis: i128) -> Value {
    if millis % 1000 == 0 { (millis / 1000).to_string() } else { format!("{millis}m") }.into()
}

/// Refuses a pod that does not fit. Otherwise, returns the quotas with the pod charged, which are stored before it is.
pub fn admit(store: &Store, pod: &Value) -> Result<Vec<Value>> {
    let mut charged = Vec::new();
    for quota in store.list(RESOURCE_QUOTA, pod.namespace()) {
        let mut next = quota.value.clone();
        for (meter, hard) in fields(quota.at("/status/hard")) {
            let (side, resource) = side_and_resource(meter);
            let mut containers = pod.items("/spec/containers").iter().chain(pod.items("/spec/initContainers"));
            if ["cpu", "memory"].contains(&resource) && containers.any(|it| it["resources"][side][resource].is_null()) {
                return Err(Refusal::forbidden(format!("failed quota: {}: must specify {meter}", quota.name())));
            }
            let (used, more) = (millis(&quota.at("/status/used")[meter]), charge(pod, meter));
            if more > 0 && used + more > millis(hard) {
                return Err(Refusal::forbidden(format!("exceeded quota: {}, requested: {meter}", quota.name())));
            }
            next["status"]["used"][meter] = quantity(used + more);
        }
        charged.extend((next != quota.value).then_some(next));
    }
    Ok(charged)
}

pub async fn run(store: Arc<Store>) {
    let mut seen = 0;
    loop {
        store.changed(&[POD, RESOURCE_QUOTA], &mut seen).await;
        store.list(RESOURCE_QUOTA, "").iter().for_each(|quota| recount(&store, quota));
    }
}

fn recount(store: &Store, quota: &Object) {
    let (pods, hard) = (store.list(POD, quota.namespace()), quota.at("/spec/hard"));
    let used = fields(hard).map(|(meter, _)| (meter, quantity(pods.iter().map(|pod| charge(pod, meter)).sum())));
    let status = json!({"hard": hard, "used": Value::from_iter(used)});
    if *quota.at("/status") != status {
        let mut quota = quota.value.clone();
        quota["status"] = status;
        store.put(RESOURCE_QUOTA, quota);
    }
}
