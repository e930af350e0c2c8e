//! What Tekton's runs reserve. A TaskRun reserves its pod, and a PipelineRun the most that it can run at once.
//!
//! That peak belongs to no one pod, so it is *pooled*: one pod set holds all the resources, and a second the number of
//! further pods. The same goes for a figure that an annotation supplies.

pub mod claims;
pub mod graph;
pub mod pod;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::api::described::Set;
use crate::api::quantity::{self, ResourceList};
use crate::api::tekton::{
    Pipeline, PipelineRunSpec, PipelineSpec, PipelineTask, Reference, Task, TaskRunSpec, TaskSpec,
};
use crate::api::{Body, Kind, Meta, Template, keys};
use crate::engine::peak::peak;
use crate::engine::requests::{LimitRange, Requirements};
use crate::engine::units::{Amount, ResourceName, Resources};
use crate::reconcile::owners::shared::demand;
use crate::reconcile::owners::shared::owner::MAIN;
use crate::state::Cache;

/// The pod set that holds a pooled reservation. Stored Workloads are known by it.
pub const POOL: &str = "peak";
const FURTHER_PODS: &str = "further-pods";
const MOST_RESOURCES: usize = 32;
const PODS: &str = "pods";

/// A run, and what it is read against.
pub struct TektonRun<'a> {
    cache: &'a Cache,
    meta: &'a Meta,
    ranges: Vec<LimitRange>,
}

enum Gap {
    /// Tekton could run it, but Muster cannot see with what.
    Hidden(String),
    Invalid(String),
}

impl From<String> for Gap {
    fn from(fault: String) -> Self {
        Self::Invalid(fault)
    }
}

/// The sum over some pods. Their number is among the requests.
type Load = Requirements;

impl<'a> TektonRun<'a> {
    pub fn new(cache: &'a Cache, meta: &'a Meta) -> Self {
        Self { cache, meta, ranges: cache.limit_ranges_in(&meta.namespace) }
    }

    pub fn task_sets(&self, run: &TaskRunSpec) -> Result<Vec<Set>, String> {
        match self.task(run.task_ref.as_ref(), run.task_spec.as_ref()) {
            Ok(task) => Ok(vec![Set::made(MAIN, 1, pod::template(task, run, &self.ranges)?)]),
            Err(gap) => Ok(pool(&self.stated(gap)?, &run.pod_template.0)),
        }
    }

    pub fn pipeline_sets(&self, run: &PipelineRunSpec) -> Result<Vec<Set>, String> {
        let load = self.pipeline(run).and_then(|pipeline| self.peak(run, pipeline)).or_else(|gap| self.stated(gap))?;
        Ok(pool(&load, &self.with_runtime_class(common_fields(run))))
    }

    /// Puts a RuntimeClass's scheduling rules in its place, since its overhead is part of the load already.
    fn with_runtime_class(&self, mut fields: Map<String, Value>) -> Map<String, Value> {
        let name = fields.remove("runtimeClassName");
        let Some(class) = name.and_then(|name| self.cache.runtime_classes.named(name.as_str()?)) else { return fields };
        let scheduling = &class.body.scheduling;
        json_patch::merge(&mut fields["nodeSelector"], &json!(scheduling.node_selector));
        if let Value::Array(own) = fields.entry("tolerations").or_insert_with(|| json!([])) {
            own.extend(scheduling.tolerations.iter().map(|toleration| json!(toleration)));
        }
        fields
    }

    fn task(&self, reference: Option<&Reference>, inline: Option<&'a TaskSpec>) -> Result<&'a TaskSpec, Gap> {
        let stored = |name: &str| Some(&self.cache.tasks.get(&self.meta.key().sibling(name))?.body.spec);
        find(self.cache, Task::KIND, reference, inline, stored)
    }

    fn pipeline(&self, run: &'a PipelineRunSpec) -> Result<&'a PipelineSpec, Gap> {
        let stored = |name: &str| Some(&self.cache.pipelines.get(&self.meta.key().sibling(name))?.body.spec);
        find(self.cache, Pipeline::KIND, run.pipeline_ref.as_ref(), run.pipeline_spec.as_ref(), stored)
    }

    /// The figure in its annotation, which stands in for what is hidden.
    fn stated(&self, gap: Gap) -> Result<Load, String> {
        let text = match (gap, self.meta.annotations.get(keys::REQUESTS)) {
            (Gap::Hidden(_), Some(text)) => text,
            (Gap::Hidden(why), None) => {
                let example = "{cpu: 4, memory: 8Gi, pods: 2}";
                return Err(format!(
                    "{why}; state the most that it runs at once in the annotation {}, as in {example}",
                    keys::REQUESTS
                ));
            }
            (Gap::Invalid(why), _) => return Err(why),
        };
        let list =
            serde_saphyr::from_str::<ResourceList>(text).ok().filter(|list| list.keys().any(|name| name != PODS));
        let figures = list
            .ok_or("expected a map with a resource, as in {cpu: 4}".to_owned())
            .and_then(|list| quantity::requests(&list));
        let mut load = Load::default();
        for (name, amount) in figures.map_err(|fault| format!("In {}: {fault}", keys::REQUESTS))?.iter() {
            match name.as_str().strip_prefix("limits.") {
                Some(name) => load.limits.set(&name.into(), amount),
                None => load.requests.set(&name.as_str().trim_start_matches("requests.").into(), amount),
            }
        }
        Ok(load)
    }

    fn peak(&self, run: &PipelineRunSpec, pipeline: &'a PipelineSpec) -> Result<Load, Gap> {
        let order = graph::order(pipeline).map_err(Gap::Hidden)?;
        let all = pipeline.tasks.iter().chain(&pipeline.finally);
        let loads = all.map(|task| self.load(run, pipeline, task)).collect::<Result<Vec<Load>, Gap>>()?;
        let highest = |side: fn(&Load) -> &Resources| {
            let names = BTreeSet::from_iter(loads.iter().flat_map(|load| side(load).iter().map(|(name, _)| name)));
            if names.len() > MOST_RESOURCES {
                return Err(Gap::Hidden(format!("Its tasks name more than {MOST_RESOURCES} resources")));
            }
            let of = |name: &ResourceName| {
                let needs = Vec::from_iter(loads.iter().map(|load| side(load).get(name)));
                let (tasks, finally) = needs.split_at(pipeline.tasks.len());
                (name.clone(), peak(tasks, &order).max(finally.iter().copied().sum()))
            };
            Ok(names.into_iter().map(of).collect::<Resources>())
        };
        let mut most = Load { requests: highest(|load| &load.requests)?, limits: highest(|load| &load.limits)? };
        // Tekton keeps a small pod beside each volume claim for the whole run.
        let claims = run
            .workspaces
            .iter()
            .filter(|it| it.persistent_volume_claim.is_some() || it.volume_claim_template.is_some());
        let assistant =
            [("cpu", Amount::units(1).split(20)), ("memory", Amount::units(100 << 20)), (PODS, Amount::units(1))];
        let assistants = Resources::from_iter(assistant.map(|(name, amount)| (name.into(), amount)));
        for _ in claims {
            most.requests.add(&assistants);
            most.limits.add(&assistants.filter(|name| most.limits.stated(name).is_some()));
        }
        Ok(most)
    }

    /// Of all the pods of one task.
    fn load(&self, run: &PipelineRunSpec, pipeline: &PipelineSpec, task: &'a PipelineTask) -> Result<Load, Gap> {
        let (reference, inline) = (task.task_ref.as_ref(), task.task_spec.as_ref());
        if reference.is_some_and(|it| !it.api_version.is_empty()) || inline.is_some_and(|it| it.api_version.is_some()) {
            return Ok(Load::default());
        }
        let params = Vec::from_iter(run.params.iter().chain(&pipeline.params));
        let hidden = |what: &str| Gap::Hidden(format!("Its task {} {what}", task.name));
        let count = graph::fan_out(&task.matrix, &params).ok_or_else(|| hidden("has a matrix of unknown size"))?;
        if reference.is_none() && inline.is_none() {
            return Err(hidden("is a pipeline itself"));
        }
        let own = run.task_run_specs.iter().rfind(|own| own.pipeline_task_name == task.name);
        let mut own = own.cloned().unwrap_or_default();
        for (field, value) in &run.task_run_template.pod_template.0 {
            own.pod_template.0.entry(field).or_insert_with(|| value.clone());
        }
        let in_task = |fault: String| format!("In its task {}: {fault}", task.name);
        let template = pod::template(self.task(reference, inline)?, &own, &self.ranges).map_err(in_task)?;
        let pod = demand::defaulted(self.cache, &self.ranges, &Template::of(&template)).map_err(in_task)?;
        let mut requests = pod.requests();
        requests.set(&PODS.into(), Amount::units(1));
        Ok(Load { requests: requests.times(count), limits: pod.limits().times(count) })
    }
}

fn find<'a, T>(
    cache: &Cache,
    kind: &Kind,
    reference: Option<&Reference>,
    inline: Option<&'a T>,
    stored: impl FnOnce(&str) -> Option<&'a T>,
) -> Result<&'a T, Gap> {
    let (is_forbidden, plural, kind) = (cache.is_forbidden(kind), kind.plural, kind.name);
    match (inline, reference) {
        (Some(inline), _) => Ok(inline),
        (None, Some(Reference { resolver, .. })) if !resolver.is_empty() => {
            Err(Gap::Hidden(format!("It takes a {kind} from the resolver {resolver:.63}, which Muster cannot read")))
        }
        (None, Some(_)) if is_forbidden => Err(format!("Muster may not list and watch {plural}").into()),
        (None, Some(Reference { name, .. })) => {
            stored(name).ok_or_else(|| format!("{kind} {name:.253} does not exist").into())
        }
        (None, None) => Err(format!("It names no {kind}").into()),
    }
}

/// The run's pod template, with those node selectors of single tasks on which no two disagree.
fn common_fields(run: &PipelineRunSpec) -> Map<String, Value> {
    let all = [&run.task_run_template].into_iter().chain(&run.task_run_specs);
    let mut wanted = Map::new();
    for (key, value) in all.filter_map(|own| own.pod_template.0.get("nodeSelector")?.as_object()).flatten() {
        if wanted.entry(key).or_insert_with(|| value.clone()) != value {
            wanted[key] = Value::Null;
        }
    }
    wanted.retain(|_, value| !value.is_null());
    let mut fields = run.task_run_template.pod_template.0.clone();
    fields.insert("nodeSelector".into(), wanted.into());
    fields
}

fn pool(load: &Load, fields: &Map<String, Value>) -> Vec<Set> {
    let requests = load.requests.filter(|name| name.as_str() != PODS);
    let limits = load.limits.map(|name, limit| limit.max(requests.get(name)));
    let set = |name, count, resources: &Requirements| {
        Set::made(name, count, json!({"spec": pod::spec(fields, vec![pod::container(POOL, resources)])}))
    };
    // A ResourceQuota demands that every container state what it limits.
    let zero = |stated: &Resources| stated.filter(ResourceName::is_cpu_or_memory).map(|_, _| Amount::ZERO);
    let none = Requirements { requests: zero(&requests), limits: zero(&limits) };
    let pods = load.requests.get(&PODS.into()).ceil_to_unit().millis() / 1000;
    let further = u32::try_from(pods.clamp(1, i32::MAX.into()) - 1).ok().filter(|further| *further > 0);
    let first = set(POOL, 1, &Requirements { requests, limits });
    [first].into_iter().chain(further.map(|count| set(FURTHER_PODS, count, &none))).collect()
}
