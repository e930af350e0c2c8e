//! The rules for Jobs that name a queue.

use serde::Deserialize;
use serde_json::Value;

use super::denial::Denial;
use super::fields::{BONDS, QUEUE, has_gate};
use super::reader::StoredWorkload;
use super::reapply;
use crate::api::pod_template::MOST_BYTES;
use crate::api::{Job, keys};

fn is_suspended(job: &Value) -> bool {
    job["spec"]["suspend"] == true
}

/// Suspends a Job as it joins a queue. `old` is null for a new one.
pub fn suspend(old: &Value, job: &mut Value) -> Result<(), Denial> {
    if QUEUE.of(old).is_none() && QUEUE.of(job).is_some() {
        // The API server drops the managed fields of an object that would be too large with them.
        let bytes = job.to_string().len() - job["metadata"]["managedFields"].to_string().len();
        if bytes > MOST_BYTES {
            return Err(Denial::TooLarge(bytes));
        }
        job["spec"]["suspend"] = true.into();
    }
    Ok(())
}

/// Keeps Muster's edits in a tenant's update of a Job that stays in its queue, and returns what the tenant should know.
pub fn keep_edits(old: &Value, new: &mut Value, stored: Option<StoredWorkload>) -> Option<String> {
    let was_held = is_suspended(old);
    let is_released = was_held && !is_suspended(new);
    if is_released {
        new["spec"]["suspend"] = true.into();
    }
    if let Some(stored) = stored {
        let (workload, set) = (&stored.object, &stored.json["spec"]["podSets"][0]);
        reapply::put_back(&set["template"], &old["spec"]["template"], &mut new["spec"]["template"]);
        let count = |job: &Value| Job::deserialize(job).ok().map(|job| job.pod_count());
        let admitted = workload.body.status.reservation().and_then(|it| it.pod_set_assignments.first()?.count);
        let asked = workload.body.spec.pod_sets.first().map(|set| set.count);
        if !is_elastic(old) && admitted < asked && admitted == count(old) && asked == count(new) {
            for field in ["parallelism", "completions"] {
                new["spec"][field] = old["spec"][field].clone();
            }
        }
        if stored.may_run() && !was_held && is_suspended(new) && !grows(old, new) {
            new["spec"]["suspend"] = false.into();
            let command = reapply::pause_command(old);
            return Some(format!("this Job is admitted, so spec.suspend stays false. To hold it: {command}"));
        }
    }
    if !was_held && grows(old, new) {
        new["spec"]["suspend"] = true.into();
        return Some("this Job needs more pods than it was admitted with, so it is stopped and queues again".into());
    }
    is_released.then(|| "this Job is not admitted, so spec.suspend stays true until Muster starts it".into())
}

fn grows(old: &Value, new: &Value) -> bool {
    let needed = |spec: &Value| {
        let job = Job::deserialize(serde_json::json!({"spec": spec, "status": old["status"]})).ok()?;
        (job.outcome().is_none() && job.ending_since().is_none()).then(|| job.pods_needed())
    };
    !is_elastic(old) && needed(&new["spec"]) > needed(&old["spec"])
}

/// Whether each further pod waits for quota by itself. The API server lets nobody take that gate off a Job that runs.
fn is_elastic(job: &Value) -> bool {
    has_gate(&job["spec"]["template"], keys::ELASTIC_GATE)
}

pub fn guard(old: &Value, new: &Value) -> Result<(), Denial> {
    match QUEUE.of(old) {
        Some(_) if is_suspended(old) && !is_suspended(new) => Err(Denial::Unsuspended),
        Some(queue) if !is_suspended(old) && QUEUE.of(new) != Some(queue) => Err(Denial::Requeued),
        Some(_) if QUEUE.of(new).is_some() => {
            BONDS.into_iter().find(|key| key.of(old) != key.of(new)).map_or(Ok(()), |key| Err(Denial::KeyChanged(key)))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn job(queue: &str, suspend: bool) -> Value {
        json!({"metadata": {"labels": {keys::QUEUE_NAME: queue}}, "spec": {"suspend": suspend}})
    }

    #[test]
    fn a_job_is_suspended_only_as_it_joins_a_queue() {
        let cases = [
            (Value::Null, "a", true),
            (job("", false), "a", true),
            (job("a", false), "a", false),
            (Value::Null, "", false),
        ];
        for (old, queue, suspended) in cases {
            let mut new = job(queue, false);
            suspend(&old, &mut new).unwrap();
            assert_eq!(new, job(queue, suspended), "after {old}");
        }
    }

    #[test]
    fn a_tenant_may_stop_a_job_and_move_a_waiting_one_but_no_more() {
        let cases = [
            (job("a", true), job("a", false), Err(Denial::Unsuspended)),
            (job("a", true), job("", false), Err(Denial::Unsuspended)),
            (job("a", false), job("b", false), Err(Denial::Requeued)),
            (job("a", false), job("", true), Err(Denial::Requeued)),
            (job("a", false), job("a", true), Ok(())),
            (job("a", true), job("b", true), Ok(())),
            (job("", true), job("", false), Ok(())),
        ];
        for (old, new, answer) in cases {
            assert_eq!(guard(&old, &new), answer, "{old} to {new}");
        }
    }
}
