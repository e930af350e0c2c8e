//! The rules for pods that others create and Muster releases.

use serde_json::{Value, json};

use super::denial::Denial;
use super::fields::MetaKey::{self, Annotation, Label};
use super::fields::{PREBUILT, QUEUE, add_gate, has_gate, items};
use super::owners::Ancestry;
use crate::api::keys;
use crate::api::meta::names::is_object_name;

const MANAGED: MetaKey = Label(keys::MANAGED);
const ROLE: MetaKey = Annotation(keys::ROLE);

/// What Muster writes on a pod to record its admission. A tenant's copy would pass for the real thing.
const RECORDS: [MetaKey; 6] = [
    Label(keys::WORK_UID),
    Label(keys::POD_GROUP_UID),
    Label(keys::INDEX),
    Label(keys::ATTEMPT),
    Label(keys::POD_SET),
    Annotation(keys::WORKLOAD),
];

/// What says which work a pod is part of.
const MEMBERSHIP: [MetaKey; 8] = [
    MANAGED,
    QUEUE,
    Label(keys::POD_GROUP),
    Label(keys::SUBSET),
    Label(keys::COSCHEDULING_GROUP),
    Label(keys::POD_GROUP_NAME),
    Annotation(keys::POD_GROUP_NAME),
    Annotation(keys::POD_GROUP_TOTAL),
];

pub fn guarded_keys() -> impl Iterator<Item = MetaKey> {
    MEMBERSHIP.into_iter().chain(PREBUILT).chain(RECORDS)
}

/// Holds a new pod. The registration decides which labels bring one here, and one with several comes several times.
pub fn gate(pod: &mut Value, ancestry: Ancestry) -> Result<(), Denial> {
    if let Ancestry::Described(Some(placement)) = &ancestry {
        super::described::add_placement(pod, placement);
    }
    if matches!(ancestry, Ancestry::StartedWork | Ancestry::Described(_)) {
        // A label copied from its owner must not make the controller admit it a second time.
        MANAGED.remove(pod);
        return Ok(());
    }
    if pod["spec"]["nodeName"].as_str().is_some_and(|node| !node.is_empty()) {
        return Err(Denial::Bound);
    }
    check_group(pod)?;
    RECORDS.iter().for_each(|key| key.remove(pod));
    MANAGED.set(pod, "true");
    if group_name(pod).is_some() && ROLE.of(pod).is_none() {
        let role = role(&pod["spec"]);
        ROLE.set(pod, &role);
    }
    add_gate(pod, keys::GATE);
    Ok(())
}

/// A pod that comes with the label and is not gated would pass for one that Muster has released.
pub fn disown(pod: &mut Value) {
    MANAGED.remove(pod);
}

/// Puts back what a release added and an update leaves out, so that an unchanged file applies. The API server lets neither go.
pub fn put_back(old: &Value, new: &mut Value) {
    for (key, value) in old["spec"]["nodeSelector"].as_object().into_iter().flatten() {
        let mut selector = new["spec"]["nodeSelector"].as_object().cloned().unwrap_or_default();
        selector.entry(key).or_insert_with(|| value.clone());
        new["spec"]["nodeSelector"] = selector.into();
    }
    let [had, mut has] = [old, new].map(|pod| items(&pod["spec"]["tolerations"]).to_vec());
    // How long a taint is tolerated may be edited.
    let is_same =
        |a: &Value, b: &Value| ["key", "operator", "value", "effect"].iter().all(|field| a[*field] == b[*field]);
    let mut all = Vec::new();
    for old in had {
        let stated = has.iter().position(|new| is_same(&old, new));
        all.push(stated.map_or(old, |at| has.remove(at)));
    }
    if !all.is_empty() {
        all.append(&mut has);
        new["spec"]["tolerations"] = all.into();
    }
}

fn group_name(pod: &Value) -> Option<&str> {
    Annotation(keys::POD_GROUP_NAME).of(pod).or(Label(keys::POD_GROUP_NAME).of(pod))
}

/// Equal for pods that one pod set can stand for. Kueue needs that fixed before a release changes the spec.
fn role(spec: &Value) -> String {
    let containers = ["initContainers", "containers"].iter().flat_map(|list| items(&spec[list]));
    let own = ["resources", "nodeSelector", "affinity", "tolerations", "runtimeClassName", "topologySpreadConstraints"];
    let parts = containers.flat_map(|one| [&one["resources"], &one["ports"]]).chain(own.map(|field| &spec[field]));
    let parts = parts.chain(spec.get("resourceClaims"));
    sha1_smol::Sha1::from(json!(Vec::from_iter(parts)).to_string()).digest().to_string()[..8].into()
}

fn check_group(pod: &Value) -> Result<(), Denial> {
    let Some(name) = group_name(pod) else { return Ok(()) };
    if !is_object_name(name) {
        return Err(Denial::GroupName(name.chars().take(256).collect()));
    }
    // It becomes the count of a pod set, which is an int32.
    match Annotation(keys::POD_GROUP_TOTAL).of(pod).map(str::parse::<i32>) {
        Some(Ok(1..)) => Ok(()),
        _ => Err(Denial::GroupTotal),
    }
}

/// A pod that gains the managed label is refused too: it was never gated, and may be running.
pub fn guard(old: &Value, new: &Value) -> Result<(), Denial> {
    if MANAGED.of(old).or(MANAGED.of(new)).is_none() {
        return Ok(());
    }
    if has_gate(old, keys::GATE) && !has_gate(new, keys::GATE) {
        return Err(Denial::Ungated);
    }
    // Like a suspended Job, a pod that still waits may move to another queue.
    let may_move = has_gate(old, keys::GATE) && QUEUE.of(new).is_some();
    let mut fixed = guarded_keys().filter(|key| *key != QUEUE || !may_move);
    fixed.find(|key| key.of(old) != key.of(new)).map_or(Ok(()), |key| Err(Denial::KeyChanged(key)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(given: &[(MetaKey, &str)]) -> Value {
        let mut pod = json!({"metadata": {}, "spec": {"schedulingGates": [{"name": "other"}]}});
        given.iter().for_each(|(key, value)| key.set(&mut pod, value));
        pod
    }

    fn gated(mut pod: Value) -> Result<Value, Denial> {
        gate(&mut pod, Ancestry::Other).map(|()| pod)
    }

    #[test]
    fn gating_keeps_other_gates_strips_records_and_can_be_repeated() {
        let once = gated(pod(&RECORDS.map(|key| (key, "1")))).unwrap();
        assert_eq!(once["spec"]["schedulingGates"], json!([{"name": "other"}, {"name": keys::GATE}]));
        assert_eq!(once["metadata"], json!({"labels": {keys::MANAGED: "true"}, "annotations": {}}));
        assert_eq!(gated(once.clone()), Ok(once));
    }

    #[test]
    fn a_pod_of_started_work_loses_only_the_managed_label() {
        let mut member = pod(&[(MANAGED, "true"), (Label(keys::POD_SET), "main")]);
        gate(&mut member, Ancestry::StartedWork).unwrap();
        assert_eq!(member, pod(&[(Label(keys::POD_SET), "main")]));
    }

    #[test]
    fn a_group_needs_a_name_and_a_total_and_the_annotation_names_it_first() {
        let member = |label, annotation, total| {
            let [name, count] = [keys::POD_GROUP_NAME, keys::POD_GROUP_TOTAL];
            gated(pod(&[(Label(name), label), (Annotation(name), annotation), (Annotation(count), total)])).err()
        };
        assert_eq!(member("Bad", "good", "2"), None);
        assert_eq!(member("Bad", "", "2"), Some(Denial::GroupName("Bad".into())));
        for total in ["", "0", "-1", "two", "1.5", "2147483648"] {
            assert_eq!(member("good", "", total), Some(Denial::GroupTotal), "{total}");
        }
    }

    #[test]
    fn only_a_managed_pods_keys_are_fixed() {
        for key in guarded_keys() {
            let changed = pod(&[(MANAGED, "true"), (key, "new")]);
            assert_eq!(guard(&pod(&[(MANAGED, "true")]), &changed), Err(Denial::KeyChanged(key)));
        }
        assert_eq!(guard(&pod(&[]), &pod(&[(MANAGED, "true")])), Err(Denial::KeyChanged(MANAGED)));
        assert_eq!(guard(&pod(&[]), &pod(&[(QUEUE, "new")])), Ok(()));
    }

    #[test]
    fn any_gate_but_musters_may_be_removed() {
        let old = gated(pod(&[])).unwrap();
        for (kept, answer) in [(keys::GATE, Ok(())), ("other", Err(Denial::Ungated))] {
            let mut new = old.clone();
            new["spec"]["schedulingGates"] = json!([{"name": kept}]);
            assert_eq!(guard(&old, &new), answer);
        }
    }
}
