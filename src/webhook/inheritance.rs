//! Hands the queue of a CronJob or of an adapted object down to what it makes.

use serde_json::{Value, json};

use super::fields::{Mark, QUEUE};
use super::owners::controller_of;
use super::refusal::Refusal;
use crate::api::meta::Key;
use crate::api::{Kind, adapter, keys};
use crate::cluster::client::{Client, Failure};

pub const CRON_JOB: &Kind = &Kind { group: "batch", version: "v1", name: "CronJob", plural: "cronjobs" };
pub const LABELS: [&str; 3] = [keys::QUEUE_NAME, keys::PRIORITY_CLASS, keys::MAX_EXEC_TIME];

/// Copies a CronJob's labels to its template, so that its Jobs are refused, and not let past, while Muster is down.
pub fn label_job_template(cron_job: &mut Value) {
    if QUEUE.of(cron_job).is_some() {
        let labels = Value::from_iter(LABELS.iter().filter_map(|key| Some((*key, Mark::Label(key).of(cron_job)?))));
        json_patch::merge(cron_job, &json!({"spec": {"jobTemplate": {"metadata": {"labels": labels}}}}));
    }
}

/// Gives a new object that names no queue the labels of its maker. A CronJob may be older than Muster.
pub async fn inherit(client: &Client, namespace: &str, object: &mut Value) -> Result<(), Refusal> {
    let Some(reference) = controller_of(object).filter(|_| QUEUE.of(object).is_none()) else { return Ok(()) };
    let described = adapter::of_owner(&reference).map(|adapter| &adapter.kind);
    let Some(kind) = described.or(reference.is(CRON_JOB).then_some(CRON_JOB)) else { return Ok(()) };
    let maker = match client.get::<Value>(kind, &Key::new(namespace, &reference.name)).await {
        Ok(found) => found.unwrap_or_default(),
        Err(Failure::Refused(_)) => Value::Null,
        Err(failure) => {
            return Err(Refusal::Unreadable(
                format!("the owner {} {}", kind.name, reference.name),
                failure.to_string(),
            ));
        }
    };
    if maker["metadata"]["uid"] == *reference.uid && QUEUE.of(&maker).is_some() {
        for mark in LABELS.map(Mark::Label) {
            if let Some(value) = mark.of(&maker).filter(|_| mark.of(object).is_none()) {
                mark.set(object, value);
            }
        }
    }
    Ok(())
}
