//! The pod that Tekton builds for one task.

use serde_json::{Map, Value, json};

use crate::api::quantity;
use crate::api::tekton::{Compute, Container, TaskRunSpec, TaskSpec};
use crate::engine::requests::{LimitRange, Requirements};
use crate::engine::units::{Amount, ResourceName, Resources};

/// The resources whose defaults Tekton divides among the steps.
const SHARED: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

/// The template as Tekton sends it, before the API server's own defaults.
pub fn template(task: &TaskSpec, run: &TaskRunSpec, ranges: &[LimitRange]) -> Result<Value, String> {
    let count = u32::try_from(task.steps.len()).ok().filter(|count| *count > 0).ok_or("Its task has no steps")?;
    let (whole, defaults) = (read(&run.compute_resources)?, step_defaults(ranges, count));
    let mut containers = Vec::new();
    for (index, step) in task.steps.iter().enumerate() {
        let mut own = merged([&task.step_template, step].into_iter().chain(change_to(step, &run.step_specs)))?;
        if whole != Requirements::default() {
            let basis =
                if whole.requests.is_empty() && own.requests.is_empty() { &whole.limits } else { &whole.requests };
            own = Requirements { requests: divided(basis, count), limits: whole.limits.clone() };
        }
        for (resource, default) in defaults.iter().filter(|(_, default)| *default > Amount::ZERO) {
            if own.requests.get(resource) == Amount::ZERO {
                own.requests.set(resource, default);
            }
        }
        containers.push(container(&name("step", step, index), &own));
    }
    for (index, sidecar) in task.sidecars.iter().enumerate() {
        let own = merged([sidecar].into_iter().chain(change_to(sidecar, &run.sidecar_specs)))?;
        containers.push(container(&name("sidecar", sidecar, index), &own));
    }
    let mut spec = spec(&run.pod_template.0, containers);
    // Without a LimitRange, its init containers have what Tekton's configuration gives them, which Muster does not read.
    if ranges.iter().any(|range| !range.defaults.requests.is_empty()) {
        spec["initContainers"] = json!([{"name": "prepare"}]);
    }
    Ok(json!({"spec": spec}))
}

fn name(role: &str, container: &Container, index: usize) -> String {
    match container.name.as_str() {
        "" => format!("{role}-unnamed-{index}"),
        own => format!("{:.63}", format!("{role}-{own}")).trim_end_matches('-').into(),
    }
}

pub fn spec(fields: &Map<String, Value>, containers: Vec<Value>) -> Value {
    let mut spec = Value::Object(fields.clone());
    spec["containers"] = containers.into();
    // Tekton gives every pod a deadline. Only that it has one matters, to the scopes of ResourceQuotas.
    spec["activeDeadlineSeconds"] = i32::MAX.into();
    spec
}

pub fn container(name: &str, Requirements { requests, limits }: &Requirements) -> Value {
    json!({"name": name, "resources": {"requests": quantity::list(requests), "limits": quantity::list(limits)}})
}

fn read(compute: &Compute) -> Result<Requirements, String> {
    let read = |list| quantity::requests(list).map_err(|fault| format!("In computeResources, {fault}"));
    Ok(Requirements { requests: read(&compute.requests)?, limits: read(&compute.limits)? })
}

fn change_to<'a>(container: &Container, changes: &'a [Container]) -> Option<&'a Container> {
    changes.iter().rfind(|change| change.name == container.name)
}

/// For each resource, the last to state it wins.
fn merged<'a>(mut layers: impl Iterator<Item = &'a Container>) -> Result<Requirements, String> {
    layers.try_fold(Requirements::default(), |below, layer| {
        let mut own = read(&layer.compute_resources)?;
        own.requests.fill_from(&below.requests);
        own.limits.fill_from(&below.limits);
        Ok(own)
    })
}

/// Rounded down, to a byte or else to a thousandth.
fn divided(total: &Resources, steps: u32) -> Resources {
    total.map(|resource, amount| match resource.as_str() {
        "memory" | "ephemeral-storage" => amount.ceil_to_unit().split(steps).floor_to_unit(),
        _ => amount.split(steps),
    })
}

/// A step's share of the smallest default request, and at least the largest minimum.
fn step_defaults(ranges: &[LimitRange], steps: u32) -> Resources {
    let stated = |resource: ResourceName| {
        let least = ranges.iter().filter_map(|range| range.defaults.requests.stated(&resource)).min()?;
        Some((resource, least))
    };
    let mut defaults = divided(&SHARED.map(ResourceName::from).into_iter().filter_map(stated).collect(), steps);
    for range in ranges {
        defaults.raise_to(&range.container.min.filter(|resource| SHARED.contains(&resource.as_str())));
    }
    defaults
}
