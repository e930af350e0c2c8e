//! Puts what an admission added to a pod template back into an update that lacks it.
//!
//! A file that is applied again knows nothing of the flavor's selectors and tolerations, or of Muster's labels.

use serde_json::Value;

use super::fields::{add_gate, has_gate, items};
use crate::api::keys;

const MAPS: [[&str; 2]; 3] = [["metadata", "labels"], ["metadata", "annotations"], ["spec", "nodeSelector"]];

/// `own` is the template as its Workload keeps it, `old` as it was started, and `new` as the update has it.
/// What the update changes of the tenant's own is left for the API server to judge. Without `own`, nothing counts as that.
pub fn put_back(own: &Value, old: &Value, new: &mut Value) {
    // That of adopted work was read after its start.
    let own = if own["metadata"]["labels"][keys::POD_SET].is_null() { own } else { &Value::Null };
    for [part, map] in MAPS {
        for (key, value) in old[part][map].as_object().into_iter().flatten() {
            if new[part][map][key] == own[part][map][key] {
                new[part][map][key] = value.clone();
            }
        }
    }
    let [own, was, is] = [own, old, &*new].map(|it| items(&it["spec"]["tolerations"]));
    if is.len() < was.len() && is.iter().all(|one| was.contains(one)) && own.iter().all(|one| is.contains(one)) {
        new["spec"]["tolerations"] = was.into();
    }
    for gate in [keys::ELASTIC_GATE, keys::TOPOLOGY_GATE].into_iter().filter(|gate| has_gate(old, gate)) {
        add_gate(new, gate);
    }
}

/// The command that stops admitted work, which an edit of its hold does not.
pub fn pause_command(object: &Value) -> String {
    let [kind, version] = ["kind", "apiVersion"].map(|field| object[field].as_str().unwrap_or_default());
    let [name, namespace] = ["name", "namespace"].map(|field| object["metadata"][field].as_str().unwrap_or_default());
    let (kind, group) = (kind.to_lowercase(), version.split('/').next().unwrap_or_default());
    format!("kubectl annotate --overwrite {kind}.{group}/{name} --namespace {namespace} {}=true", keys::PAUSED)
}

/// Leaves every field with the manager that it had before an update of Muster's, so that a server-side apply of the
/// tenant's file meets no conflict.
pub fn keep_managers(old: &Value, new: &mut Value) {
    if let Some(managers) = old.pointer("/metadata/managedFields") {
        new["metadata"]["managedFields"] = managers.clone();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_admission_added_comes_back() {
        let own = json!({"spec": {"nodeSelector": {"zone": "a"}, "tolerations": [{"key": "own"}]}});
        let old = json!({
            "metadata": {"labels": {keys::POD_SET: "main"}},
            "spec": {"nodeSelector": {"zone": "a", "pool": "spot"}, "tolerations": [{"key": "own"}, {"key": "spot"}]},
        });
        let after = |own: &Value, mut new: Value| {
            put_back(own, &old, &mut new);
            new
        };
        assert_eq!(after(&own, own.clone()), old);
        assert_eq!(after(&own, old.clone()), old);
        assert_eq!(after(&old, own.clone()), old);
        let edited = after(&own, json!({"spec": {"nodeSelector": {"pool": "other"}, "tolerations": []}}));
        assert_eq!(edited["spec"], json!({"nodeSelector": {"pool": "other"}, "tolerations": []}));
    }
}
