//! What stays fixed while a Workload holds quota: all that the reservation was decided from, and the reservation.
//!
//! Giving up the quota or finishing is never put to this rule, so a runner can do both while Muster is down.

use serde_json::Value;

use super::denial::Denial;
use super::fields::{MetaKey, items};
use crate::api::keys::{KUEUE_GROUP, MEMO};
use crate::api::kueue::conditions::{ADMITTED, FINISHED, QUOTA_RESERVED};
use crate::api::quantity::Quantity;
use crate::api::queue_policy::TIME_LIMIT;

/// The updates that [`guard`] could refuse, in CEL. The test of the generation spares status writes the pod sets.
pub fn guarded_updates() -> String {
    let holds_quota = |object| {
        format!(
            "{object}.?status.?admission.hasValue() && !{object}.status.?conditions.orValue([]).exists(c, \
             c.type == '{FINISHED}' && c.status == 'True' || c.type == '{QUOTA_RESERVED}' && c.status == 'False')"
        )
    };
    let fixed = ["podSets", "queueName", "priorityClassRef", "maximumExecutionTimeSeconds"];
    let respecified = fixed.map(|field| format!("object.spec.?{field} != oldObject.spec.?{field}")).join(" || ");
    let lowered = "oldObject.status.?reclaimablePods.orValue([]).exists(was, \
                   !object.status.?reclaimablePods.orValue([]).exists(now, now.name == was.name && now.count >= was.count))";
    let [memo_was, memo_is] = ["oldObject", "object"].map(|object| MetaKey::Annotation(MEMO).in_cel(object));
    let unpinned = format!(
        "oldObject.status.?conditions.orValue([]).exists(c, c.type == '{TIME_LIMIT}') && {memo_was} != {memo_is}"
    );
    format!(
        "{} && {} && (object.metadata.generation != oldObject.metadata.generation && ({respecified}) \
         || object.status.admission != oldObject.status.admission || {lowered} || {unpinned})",
        holds_quota("oldObject"),
        holds_quota("object"),
    )
}

pub fn guard(old: &Value, new: &Value, is_muster: bool) -> Result<(), Denial> {
    if !holds_quota(old) || !holds_quota(new) {
        return Ok(());
    }
    let changed = |part: &str, field: &str| !is_same(&old[part][field], &new[part][field]);
    let [was, is] = [old, new].map(|workload| &workload["spec"]["priorityClassRef"]);
    // As its owner may be relabelled from one WorkloadPriorityClass to another.
    let is_relabelled = was["group"] == KUEUE_GROUP && is["group"] == KUEUE_GROUP;
    let is_lowered = items(&old["status"]["reclaimablePods"]).iter().any(|was| {
        let is = items(&new["status"]["reclaimablePods"]).iter().find(|is| is["name"] == was["name"]);
        is.and_then(|is| is["count"].as_i64()).unwrap_or(0) < was["count"].as_i64().unwrap_or(0)
    });
    let edits = [
        (changed("spec", "podSets"), "change spec.podSets"),
        (old["spec"]["queueName"] != new["spec"]["queueName"], "change spec.queueName"),
        (was != is && !is_relabelled, "change spec.priorityClassRef"),
        (
            changed("spec", "maximumExecutionTimeSeconds") && shows(old, ADMITTED, "True"),
            "change spec.maximumExecutionTimeSeconds",
        ),
        (changed("status", "admission"), "change status.admission"),
        (
            !is_muster
                && shows(old, TIME_LIMIT, "True")
                && old["metadata"]["annotations"][MEMO] != new["metadata"]["annotations"][MEMO],
            "change the annotation muster.dev/memo, which has its time limit,",
        ),
        (is_lowered, "lower status.reclaimablePods"),
    ];
    edits.into_iter().find(|(made, _)| *made).map_or(Ok(()), |(_, edit)| Err(Denial::Reserved(edit)))
}

fn holds_quota(workload: &Value) -> bool {
    workload["status"]["admission"].is_object()
        && !shows(workload, FINISHED, "True")
        && !shows(workload, QUOTA_RESERVED, "False")
}

fn shows(workload: &Value, kind: &str, status: &str) -> bool {
    items(&workload["status"]["conditions"])
        .iter()
        .any(|condition| condition["type"] == kind && condition["status"] == status)
}

/// A typed client that sends back what it read adds and drops empty fields, and spells quantities anew.
fn is_same(old: &Value, new: &Value) -> bool {
    let amount = |value: &Value| Quantity::from(value.clone()).request().ok();
    match (old, new) {
        (Value::Object(fields), Value::Object(others)) => {
            fields.iter().all(|(key, value)| is_same(value, &new[key]))
                && others.iter().all(|(key, value)| fields.contains_key(key) || is_empty(value))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_same(old, new))
        }
        (Value::Null, other) | (other, Value::Null) => is_empty(other),
        _ => old == new || amount(old).is_some_and(|old| Some(old) == amount(new)),
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Array(items) => items.is_empty(),
        other => other.is_null() || other == "" || other == false || other == 0,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_change_of_meaning_counts() {
        let written = json!({"spec": {"hostNetwork": false, "containers": [{"cpu": 0.5, "memory": "1024Mi"}]}});
        let sent_back = json!({
            "metadata": {"creationTimestamp": null},
            "spec": {"containers": [{"cpu": "500m", "memory": "1Gi", "resources": {}}]},
        });
        assert!(is_same(&written, &sent_back) && is_same(&sent_back, &written));
        for containers in [json!([]), json!([{"cpu": "501m", "memory": "1Gi"}]), json!([{"cpu": "500m"}])] {
            let edited = json!({"spec": {"containers": containers}});
            assert!(!is_same(&written, &edited) && !is_same(&edited, &written), "{edited}");
        }
    }
}
