//! The rule for PodGroups that name a queue.

use serde_json::Value;

use super::fields::QUEUE;
use super::refusal::Refusal;

pub fn guard(old: &Value, new: &Value) -> Result<(), Refusal> {
    let released = matches!(old["status"]["phase"].as_str(), Some("Scheduling" | "Running"));
    if released && QUEUE.of(old).is_some() && QUEUE.of(old) != QUEUE.of(new) { Err(Refusal::Requeued) } else { Ok(()) }
}
