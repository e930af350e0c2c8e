//! An object of a described kind, reduced to what decisions need.

use std::sync::Arc;

use serde_json::Value;

use super::description::{Builder, PodsFrom};
use super::kind::{DescribedKind, HoldState};
use super::sets::Set;
use super::train_job::Patches;
use crate::api::tekton::{PipelineRunSpec, TaskRunSpec};
use crate::api::{Kind, Typed};

#[derive(Clone, Debug)]
pub struct Described {
    pub described: &'static DescribedKind,
    pub state: HoldState,
    /// Whether it asks Muster for admission, unless it is part of other work.
    pub is_queued: bool,
    /// Whether it succeeded, and in what words, once it has ended.
    pub outcome: Option<(bool, String)>,
    pub unsupported: Option<&'static str>,
    pub priority_class: Option<Box<str>>,
    /// Whether its controller does not look at the hold for now.
    pub ignores_hold: bool,
    pub blueprint: Arc<Blueprint>,
}

/// What its pods are made from.
#[derive(Debug)]
pub enum Blueprint {
    Sets(Result<Vec<Set>, String>),
    /// They are those of the object that its controller makes for it.
    Rendered(Patches),
    TaskRun(Box<TaskRunSpec>),
    PipelineRun(Box<PipelineRunSpec>),
}

impl Typed for Described {
    fn kind(&self) -> &'static Kind {
        &self.described.kind
    }
}

impl Described {
    pub fn read(described: &'static DescribedKind, object: &Value) -> Result<Self, String> {
        if !described.is_kind_of(object) {
            return Err(format!("its kind is {}, and --kinds has another name", object["kind"]));
        }
        let (rules, spec, outcome) = (&described.rules, &object["spec"], described.outcome(object));
        let blueprint = match rules.pods_like {
            // A cluster keeps far more runs that have ended than any others.
            _ if outcome.is_some() => Ok(Blueprint::Sets(Ok(Vec::new()))),
            None if rules.pods_from == Some(PodsFrom::TrainJob) => Ok(Blueprint::Rendered(Patches::of(object))),
            None => Ok(Blueprint::Sets(described.sets(object))),
            Some(Builder::TektonTaskRun) => serde_path_to_error::deserialize(spec).map(Blueprint::TaskRun),
            Some(Builder::TektonPipelineRun) => serde_path_to_error::deserialize(spec).map(Blueprint::PipelineRun),
        };
        let blueprint = blueprint.unwrap_or_else(|error| Blueprint::Sets(Err(format!("In its spec, {error}"))));
        let priority_class = rules.priority_class_from.as_ref().and_then(|field| field.of(object).as_str());
        Ok(Self {
            described,
            state: described.state(object),
            is_queued: described.is_queued(object),
            outcome,
            unsupported: described.unsupported(object),
            priority_class: priority_class.filter(|name| !name.is_empty()).map(Box::from),
            ignores_hold: rules.hold.force.as_ref().is_some_and(|force| force.when.passes(object)),
            blueprint: blueprint.into(),
        })
    }
}
