//! The parts of Tekton's objects that decide which pods a run makes.

use std::collections::BTreeSet;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::kind;
use super::quantity::ResourceList;

const GROUP: &str = "tekton.dev";
/// The fields of Tekton's pod template that bear on where a pod runs and what it costs.
const POD_FIELDS: [&str; 6] =
    ["nodeSelector", "tolerations", "affinity", "priorityClassName", "runtimeClassName", "topologySpreadConstraints"];

#[derive(Clone, Debug, Deserialize)]
pub struct Task {
    #[serde(default)]
    pub spec: TaskSpec,
}

kind!(Task, GROUP, "v1", "tasks");

#[derive(Clone, Debug, Deserialize)]
pub struct Pipeline {
    #[serde(default)]
    pub spec: PipelineSpec,
}

kind!(Pipeline, GROUP, "v1", "pipelines");

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TaskSpec {
    /// Set for a custom task, which has a controller of its own.
    pub api_version: Option<IgnoredAny>,
    pub step_template: Container,
    pub steps: Vec<Container>,
    pub sidecars: Vec<Container>,
}

/// A step, a sidecar, or a run's change to one.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Container {
    pub name: String,
    pub compute_resources: Compute,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Compute {
    pub requests: ResourceList,
    pub limits: ResourceList,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Reference {
    pub name: String,
    pub resolver: String,
    /// Set for a custom task.
    pub api_version: String,
}

/// Those of `POD_FIELDS` that are set.
#[derive(Clone, Debug, Default)]
pub struct PodFields(pub Map<String, Value>);

impl<'de> Deserialize<'de> for PodFields {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut fields = Map::deserialize(from)?;
        fields.retain(|field, value| POD_FIELDS.contains(&field.as_str()) && !value.is_null());
        Ok(Self(fields))
    }
}

/// A TaskRun's spec, or what a PipelineRun says of one of its TaskRuns.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TaskRunSpec {
    pub pipeline_task_name: String,
    pub task_ref: Option<Reference>,
    pub task_spec: Option<TaskSpec>,
    pub step_specs: Vec<Container>,
    pub sidecar_specs: Vec<Container>,
    pub compute_resources: Compute,
    pub pod_template: PodFields,
    pub workspaces: Vec<Workspace>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PipelineRunSpec {
    pub pipeline_ref: Option<Reference>,
    pub pipeline_spec: Option<PipelineSpec>,
    pub params: Vec<Param>,
    pub task_run_template: TaskRunSpec,
    pub task_run_specs: Vec<TaskRunSpec>,
    pub workspaces: Vec<Workspace>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Workspace {
    pub persistent_volume_claim: Option<IgnoredAny>,
    pub volume_claim_template: Option<ClaimTemplate>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClaimTemplate {
    pub spec: ClaimSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClaimSpec {
    pub storage_class_name: Option<String>,
    pub resources: Compute,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PipelineSpec {
    pub params: Vec<Param>,
    pub tasks: Vec<PipelineTask>,
    pub finally: Vec<PipelineTask>,
}

/// A parameter with its value, or as a pipeline declares it, with its default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Param {
    pub name: String,
    #[serde(alias = "default")]
    pub value: Value,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PipelineTask {
    pub name: String,
    pub task_ref: Option<Reference>,
    pub task_spec: Option<TaskSpec>,
    pub matrix: Matrix,
    run_after: Vec<String>,
    params: Vec<Param>,
    when: Value,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Matrix {
    pub params: Vec<Param>,
    pub include: Vec<Combination>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Combination {
    pub params: Vec<Param>,
}

impl PipelineTask {
    /// The tasks that must end before it starts: those that it names, and those whose results it uses.
    pub fn after(&self) -> BTreeSet<String> {
        let included = self.matrix.include.iter().flat_map(|combination| &combination.params);
        let values = self.params.iter().chain(&self.matrix.params).chain(included).map(|param| &param.value);
        let text: String = values.chain([&self.when]).map(Value::to_string).collect();
        let producers = text.split("$(tasks.").skip(1).filter_map(|rest| {
            rest.split_once('.').filter(|(_, what)| what.starts_with("results.")).map(|(task, _)| task.to_owned())
        });
        producers.chain(self.run_after.clone()).collect()
    }
}
