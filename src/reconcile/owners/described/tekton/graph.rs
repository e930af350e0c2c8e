//! The shape of a pipeline: how many runs each task fans out to, and which must wait for which.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::api::tekton::{Matrix, Param, PipelineSpec};

/// Each of these keeps the search for the peak quick.
const MOST_TASKS: usize = 200;
const MOST_DEPENDENCIES: usize = 2000;

/// Pairs of an earlier and a later one among `tasks`. `finally` comes after all, and is left out.
pub fn order(pipeline: &PipelineSpec) -> Result<Vec<(usize, usize)>, String> {
    if pipeline.tasks.len() + pipeline.finally.len() > MOST_TASKS {
        return Err(format!("Its pipeline has more than {MOST_TASKS} tasks"));
    }
    let places: HashMap<&str, usize> =
        pipeline.tasks.iter().enumerate().map(|(place, task)| (task.name.as_str(), place)).collect();
    let mut order = Vec::new();
    for (later, task) in pipeline.tasks.iter().enumerate() {
        order.extend(task.after().iter().filter_map(|name| Some((*places.get(name.as_str())?, later))));
    }
    if order.len() > MOST_DEPENDENCIES {
        return Err(format!("Its pipeline has more than {MOST_DEPENDENCIES} dependencies"));
    }
    let mut left = order.clone();
    while !left.is_empty() {
        let (waiting, before) = (BTreeSet::from_iter(left.iter().map(|(_, later)| *later)), left.len());
        left.retain(|(earlier, _)| waiting.contains(earlier));
        if left.len() == before {
            return Err("The tasks of its pipeline wait for each other in a cycle".into());
        }
    }
    Ok(order)
}

/// How many TaskRuns a task makes at once. `None` if that depends on a result. The first of `params` with a name counts.
pub fn fan_out(matrix: &Matrix, params: &[&Param]) -> Option<u32> {
    let axes = matrix.params.iter().map(|axis| Some((axis.name.as_str(), values(&axis.value, params)?)));
    let axes: HashMap<&str, Vec<&Value>> = axes.collect::<Option<_>>()?;
    let is_new = |param: &Param| axes.get(param.name.as_str()).is_some_and(|known| !known.contains(&&param.value));
    let added = matrix.include.iter().filter(|extra| axes.is_empty() || extra.params.iter().any(is_new)).count();
    let generated = axes.values().map(Vec::len).reduce(usize::saturating_mul).unwrap_or(0);
    Some(u32::try_from(generated.saturating_add(added).max(1)).unwrap_or(u32::MAX))
}

/// The items of a list, with whole lists of parameters spliced in.
fn values<'a>(list: &'a Value, params: &[&'a Param]) -> Option<Vec<&'a Value>> {
    let mut values = Vec::new();
    for item in list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice) {
        match item.as_str().and_then(|text| text.strip_suffix("[*])")) {
            None => values.push(item),
            Some(reference) => {
                let name = reference.strip_prefix("$(params")?.trim_matches(['.', '[', ']', '"', '\'']);
                values.extend(params.iter().find(|param| param.name == name)?.value.as_array()?);
            }
        }
        // A larger matrix is beyond Tekton's own limit by far.
        if values.len() > usize::from(u16::MAX) {
            return None;
        }
    }
    Some(values)
}
