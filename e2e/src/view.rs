//! Reading Kubernetes objects as JSON. A field that is absent reads as empty or zero.

use serde_json::Value;

use crate::quantity::millis;

/// The label by which a test names the work of pods whose kind has no label for that.
pub const WORK: &str = "e2e.muster.dev/work";

pub trait View {
    /// The value at a JSON pointer, or null.
    fn at(&self, pointer: &str) -> &Value;

    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    fn number(&self, pointer: &str) -> i64 {
        self.at(pointer).as_i64().unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// The resource version as a number. Everything here lives in one etcd, whose revisions these
    /// are, so they order writes across kinds. That does not hold for clusters in general.
    fn revision(&self) -> u64 {
        self.text("/metadata/resourceVersion").parse().unwrap_or_default()
    }

    fn label(&self, key: &str) -> &str {
        self.at("/metadata/labels")[key].as_str().unwrap_or_default()
    }

    fn phase(&self) -> &str {
        self.text("/status/phase")
    }

    fn is_terminating(&self) -> bool {
        !self.at("/metadata/deletionTimestamp").is_null()
    }

    fn has_finalizer(&self, finalizer: &str) -> bool {
        self.items("/metadata/finalizers").iter().any(|one| one == finalizer)
    }

    /// Whether a pod has succeeded or failed.
    fn has_ended(&self) -> bool {
        matches!(self.phase(), "Succeeded" | "Failed")
    }

    /// The condition of a type, or null.
    fn condition(&self, kind: &str) -> &Value {
        let conditions = self.items("/status/conditions");
        conditions.iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    /// Whether a condition is as `Type=Status` or `Type=Status/Reason` says.
    fn shows(&self, pattern: &str) -> bool {
        let (kind, state) = pattern.split_once('=').expect("a condition is written Type=Status");
        let condition = self.condition(kind);
        match state.split_once('/') {
            Some((status, reason)) => condition["status"] == status && condition["reason"] == reason,
            None => condition["status"] == state,
        }
    }

    /// The message of the condition that a type or a pattern of [`View::shows`] names.
    fn message(&self, pattern: &str) -> &str {
        self.condition(pattern.split_once('=').map_or(pattern, |(kind, _)| kind)).text("/message")
    }

    /// Whether a Workload holds a reservation.
    fn has_admission(&self) -> bool {
        !self.at("/status/admission").is_null()
    }

    /// The name of the work that a pod was made for. It survives orphaning.
    fn made_for(&self) -> &str {
        let names = [WORK, "muster.dev/pod-group", "batch.kubernetes.io/job-name"].map(|key| self.label(key));
        names.into_iter().find(|name| !name.is_empty()).unwrap_or_default()
    }

    /// The thousandths of a resource that a pod's app containers request. A claim is one of the resource of its name.
    fn requested(&self, resource: &str) -> i128 {
        let containers = self.items("/spec/containers").iter();
        let claims = self.items("/spec/resourceClaims").iter().filter(|claim| claim["name"] == resource);
        let requests = containers.map(|container| millis(&container["resources"]["requests"][resource]));
        requests.chain(claims.map(|_| 1000)).sum()
    }
}

impl View for Value {
    fn at(&self, pointer: &str) -> &Value {
        // `Value::pointer` copies each step twice to unescape it, which is most of what an observer would do.
        if pointer.contains('~') {
            return self.pointer(pointer).unwrap_or(&Value::Null);
        }
        pointer.split('/').skip(1).fold(self, |value, step| match value {
            Value::Array(_) => &value[step.parse().unwrap_or(usize::MAX)],
            _ => &value[step],
        })
    }
}
