//! The pods of an AppWrapper. Its components cannot be edited, and it takes an admission in their `podSetInfos`.

use serde_json::{Value, json};

use super::flat::{flatten, laid_over};
use super::sets::Set;
use crate::api::kueue::MOST_POD_SETS;

const INFOS: &str = "podSetInfos";
const RANKS: &str = "workload.codeflare.dev.appwrapper/tas-";
/// Leaves room for an index in the name of a pod set.
const LONGEST_STEM: usize = 60;

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Its controller lists in the status those that it infers, where a component declares none.
pub fn sets(wrapper: &Value) -> Result<Vec<Set>, String> {
    let (name, mut sets) = (wrapper["metadata"]["name"].as_str().unwrap_or("pods").replace('.', "-"), Vec::new());
    for (at, component) in items(&wrapper["spec"]["components"]).iter().enumerate() {
        let (declared, reported) = (items(&component["podSets"]), &wrapper["status"]["componentStatus"][at]);
        if declared.is_empty() && reported.is_null() {
            return Err("Its controller has yet to list its pods in status.componentStatus".into());
        }
        let listed = if declared.is_empty() { items(&reported["podSets"]) } else { declared };
        for (index, listed) in listed.iter().enumerate() {
            if sets.len() == MOST_POD_SETS {
                return Err(format!("It has more than {MOST_POD_SETS} pod sets, which is the most for a Workload"));
            }
            let path = listed["path"].as_str().unwrap_or_default();
            let own = component.pointer(&format!("/{}", path.replace(['.', '['], "/").replace(']', "")));
            let own = own.filter(|own| own["spec"]["containers"].is_array());
            let own = own.ok_or_else(|| format!("In its component {at}, {path:.100} is not a pod template"))?;
            let count = listed["replicas"].as_i64().unwrap_or(1);
            let count = i32::try_from(count).ok().and_then(|count| count.try_into().ok());
            let count = count.ok_or_else(|| format!("In its component {at}, replicas must be a count"))?;
            // A bare pod is its own template.
            let metadata = json!({"labels": own["metadata"]["labels"], "annotations": own["metadata"]["annotations"]});
            let whole = laid_over(&json!({"metadata": metadata, "spec": own["spec"]}), &component[INFOS][index]);
            let name = format!("{name:.LONGEST_STEM$}-{}", sets.len());
            let mut set = Set::worked_out(&name, count, whole, format!("/spec/components/{at}"));
            let rank = |key: &str| listed["annotations"][format!("{RANKS}{key}")].as_str().map(str::to_owned);
            (set.ranks.pod_index_label, set.ranks.sub_group_index_label) =
                (rank("pod-index-label"), rank("sub-group-index-label"));
            set.ranks.sub_group_count = rank("sub-group-count").and_then(|count| count.parse().ok());
            sets.push(set);
        }
    }
    if sets.is_empty() { Err("It describes no pods".into()) } else { Ok(sets) }
}

/// The merge patch for each component that gives its pod sets these changes to their templates.
pub fn marking(changes: &[(&Set, Value)]) -> Vec<(String, Value)> {
    let info = |(_, change): &(&Set, Value)| flatten(change);
    let components = changes.chunk_by(|(a, _), (b, _)| a.pointer == b.pointer);
    components
        .map(|sets| (sets[0].0.pointer.clone(), json!({INFOS: Value::from_iter(sets.iter().map(info))})))
        .collect()
}

pub fn unmarking(set: &Set) -> (String, Value) {
    (set.pointer.clone(), json!({INFOS: null}))
}

/// Copies the admission to an update that lacks it.
pub fn put_back(old: &Value, new: &mut Value) {
    let components = new.pointer_mut("/spec/components").and_then(Value::as_array_mut).into_iter().flatten();
    for (was, is) in items(&old["spec"]["components"]).iter().zip(components) {
        if let Some((is, infos)) = is.as_object_mut().zip(was.get(INFOS)) {
            is.entry(INFOS).or_insert_with(|| infos.clone());
        }
    }
}
