//! What must be the same on both sides whenever they are at rest.

use std::collections::BTreeMap;

use muster_e2e::{Change, View};
use serde_json::{Value, json};

use crate::{
    side::{Member, Side},
    stage::POOL,
};

pub type Likeness = BTreeMap<String, Value>;

pub fn likeness(side: &Side) -> Likeness {
    let job = &side.job;
    let pods = |keep: &dyn Fn(&Change) -> bool| {
        let mut indexes: Vec<_> = side.pods.values().filter(|pod| keep(pod)).map(Member::index).collect();
        indexes.sort();
        json!(indexes)
    };
    // The Job controller counts the pods that a success policy stops only if its own write meets a conflict.
    let is_cut_short = job.shows("SuccessCriteriaMet=True/SuccessPolicy");
    let parts = [
        ("ending", json!(ending(side))),
        ("deleted", json!(job.removed)),
        ("succeeded", json!(job.number("/status/succeeded"))),
        ("failed", json!((!is_cut_short).then(|| job.number("/status/failed")))),
        ("completed indexes", json!(job.text("/status/completedIndexes"))),
        ("failed indexes", json!(job.text("/status/failedIndexes"))),
        ("pods made", pods(&|_| true)),
        ("pods stopped", pods(&|pod| side.stopped.contains(pod.uid()))),
        ("live pods", pods(&Change::is_live_pod)),
        ("labels", users_marks(job.at("/metadata/labels"))),
        ("annotations", users_marks(job.at("/metadata/annotations"))),
    ];
    let parts = parts.into_iter().map(|(name, value)| (name.to_owned(), value));
    parts.chain(users_spec(side).into_iter().map(|(field, value)| (format!("spec.{field}"), value))).collect()
}

/// The last of the conditions that tell how the Job ends, with its reason.
pub fn ending(side: &Side) -> Option<String> {
    let kinds = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"];
    let kind = kinds.into_iter().find(|kind| side.job.condition(kind)["status"] == "True")?;
    Some(format!("{kind}/{}", side.job.condition(kind).text("/reason")))
}

fn users_spec(side: &Side) -> serde_json::Map<String, Value> {
    let mut spec: Value = serde_json::from_str(&side.job.at("/spec").to_string().replace(side.job.uid(), "UID"))
        .expect("a UID stands only in strings");
    // Once the outcome is settled, it no longer matters whether the Job is held.
    if side.is_ending() {
        spec["suspend"] = Value::Null;
    }
    // A held Job must be exactly as its user wrote it. A started one has its admission too.
    if side.is_ending() || !side.is_suspended() {
        let template = &mut spec["template"];
        for marks in ["labels", "annotations"] {
            template["metadata"][marks] = users_marks(&template["metadata"][marks]);
        }
        let mut selector = template["spec"]["nodeSelector"].as_object().cloned().unwrap_or_default();
        selector.remove(POOL);
        let tolerations = template.items("/spec/tolerations").iter().filter(|one| one["key"] != POOL);
        template["spec"]["tolerations"] = tolerations.cloned().collect();
        template["spec"]["nodeSelector"] = selector.into();
    }
    spec.as_object().cloned().unwrap_or_default()
}

fn users_marks(marks: &Value) -> Value {
    let is_users = |key: &str| !key.starts_with("kueue.x-k8s.io/") && !key.starts_with("muster.dev/");
    let marks = marks.as_object().into_iter().flatten();
    let kept = marks.filter(|(key, _)| is_users(key) && !key.ends_with("controller-uid"));
    kept.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// A line for each part that differs.
pub fn differences(plain: &Likeness, queued: &Likeness) -> Vec<String> {
    let names = plain.keys().chain(queued.keys().filter(|name| !plain.contains_key(*name)));
    let lines = names.filter_map(|name| {
        let [plain, queued] = [plain, queued].map(|side| side.get(name).unwrap_or(&Value::Null));
        (plain != queued).then(|| format!("{name}: {plain} without a queue, {queued} with one"))
    });
    lines.collect()
}
