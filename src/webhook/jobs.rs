//! The rules for Jobs that name a queue.

use serde_json::Value;

use super::fields::QUEUE;
use super::refusal::Refusal;

fn is_suspended(job: &Value) -> bool {
    job["spec"]["suspend"] == true
}

/// Suspends a Job as it joins a queue. `old` is null for a new one.
pub fn suspend(old: &Value, job: &mut Value) {
    if QUEUE.of(old).is_none() && QUEUE.of(job).is_some() {
        job["spec"]["suspend"] = true.into();
    }
}

pub fn guard(old: &Value, new: &Value) -> Result<(), Refusal> {
    match QUEUE.of(old) {
        Some(_) if is_suspended(old) && !is_suspended(new) => Err(Refusal::Unsuspended),
        Some(queue) if !is_suspended(old) && QUEUE.of(new) != Some(queue) => Err(Refusal::Requeued),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::keys;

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
            suspend(&old, &mut new);
            assert_eq!(new, job(queue, suspended), "after {old}");
        }
    }

    #[test]
    fn a_tenant_may_stop_a_job_and_move_a_waiting_one_but_no_more() {
        let cases = [
            (job("a", true), job("a", false), Err(Refusal::Unsuspended)),
            (job("a", true), job("", false), Err(Refusal::Unsuspended)),
            (job("a", false), job("b", false), Err(Refusal::Requeued)),
            (job("a", false), job("", true), Err(Refusal::Requeued)),
            (job("a", false), job("a", true), Ok(())),
            (job("a", true), job("b", true), Ok(())),
            (job("", true), job("", false), Ok(())),
        ];
        for (old, new, verdict) in cases {
            assert_eq!(guard(&old, &new), verdict, "{old} to {new}");
        }
    }
}
