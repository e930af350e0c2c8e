//! A TrainJob, which takes an admission as one entry of `spec.runtimePatches`.
//!
//! Its pods are those of the JobSet that its controller renders from a runtime, also while it is suspended.

use serde_json::{Value, json};

use super::sets::Set;
use crate::api::keys;

/// Kueue's, so that either can undo what the other has started.
const MANAGER: &str = "kueue.x-k8s.io/manager";
const JOBS: &str = "/trainingRuntimeSpec/template/spec/replicatedJobs";

#[derive(Debug)]
pub struct Patches(Vec<Value>);

impl Patches {
    pub fn of(train_job: &Value) -> Self {
        Self(train_job["spec"]["runtimePatches"].as_array().cloned().unwrap_or_default())
    }

    /// Muster's entry, and whether that is an admission. `None` if it has no Jobs.
    fn own(&self) -> Option<(&Value, bool)> {
        let entry = self.0.iter().find(|entry| entry["manager"] == MANAGER)?;
        let jobs = entry.pointer(JOBS)?.as_array().filter(|all| !all.is_empty())?;
        let is_held =
            |job: &Value| job["template"]["spec"]["template"]["metadata"]["annotations"][keys::HELD] == "true";
        Some((entry, !jobs.iter().all(is_held)))
    }

    fn admission(&self) -> Option<&Value> {
        self.own().and_then(|(entry, is_admission)| is_admission.then_some(entry))
    }

    /// The merge patch that takes an admission off these sets, unless that is done.
    ///
    /// It leaves an annotation. Trainer applies its JobSet server-side, which is refused if that empties the metadata of
    /// a template, and the JobSet would then keep the admission for good.
    pub fn unmarking(&self, sets: &[Set]) -> Option<Value> {
        let held =
            Vec::from_iter(sets.iter().map(|set| (set, json!({"metadata": {"annotations": {keys::HELD: "true"}}}))));
        self.own().is_none_or(|(_, is_admission)| is_admission).then(|| self.marking(&held))
    }

    pub fn are_marked(&self) -> bool {
        self.admission().is_some()
    }

    /// The merge patch that gives each set these parts of a template, in place of an earlier admission. They come last, and
    /// so win.
    pub fn marking(&self, marks: &[(&Set, Value)]) -> Value {
        let job = |(set, marks): &(&Set, Value)| {
            let mut template = json!({});
            json_patch::merge(&mut template, marks);
            json!({"name": set.name, "template": {"spec": {"template": template}}})
        };
        let jobs = Value::from_iter(marks.iter().map(job));
        self.with(json!({"manager": MANAGER, "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}))
    }

    fn with(&self, own: Value) -> Value {
        let others = self.0.iter().filter(|entry| entry["manager"] != MANAGER).cloned();
        json!({"spec": {"runtimePatches": Value::from_iter(others.chain([own]))}})
    }
}

/// Copies the admission to an update that lacks it.
pub fn put_back(old: &Value, new: &mut Value) {
    let stated = Patches::of(new);
    if let Some(admission) = Patches::of(old).admission().filter(|_| !stated.are_marked()) {
        json_patch::merge(new, &stated.with(admission.clone()));
    }
}
