//! An object of a described kind, reduced to what decisions need.

use std::sync::Arc;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::path::Test;
use super::{Adapter, Builder, Set};
use crate::api::tekton::{PipelineRunSpec, TaskRunSpec};
use crate::api::{Kind, Typed, keys};

/// A condition's message has at most 32,768 bytes.
const LONGEST_OUTCOME: usize = 4096;

#[derive(Clone, Debug)]
pub struct Adapted {
    pub adapter: &'static Adapter,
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

/// What the field of the hold says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HoldState {
    Held,
    Released,
    /// It was told to stop for good, and may make pods on its way.
    Stopping,
    /// It stops for good, and makes no more pods.
    Cancelled,
}

/// What its pods are made from.
#[derive(Debug)]
pub enum Blueprint {
    Sets(Result<Vec<Set>, String>),
    TaskRun(Box<TaskRunSpec>),
    PipelineRun(Box<PipelineRunSpec>),
}

impl Typed for Adapted {
    fn kind(&self) -> &'static Kind {
        &self.adapter.kind
    }
}

impl<'de> Deserialize<'de> for Adapted {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let object = Value::deserialize(from)?;
        let misnamed = || D::Error::custom(format!("its kind is {}, and --kinds has another name", object["kind"]));
        super::of_object(&object).map(|adapter| adapter.read(&object)).ok_or_else(misnamed)
    }
}

impl Adapter {
    pub fn read(&'static self, object: &Value) -> Adapted {
        let (is_queued, outcome) = (self.is_queued(object), self.outcome(object));
        let spec = &object["spec"];
        let blueprint = match self.rules.pods_like {
            // A cluster keeps far more runs that have ended than any others.
            _ if outcome.is_some() => Ok(Blueprint::Sets(Ok(Vec::new()))),
            None => Ok(Blueprint::Sets(self.sets(object))),
            Some(Builder::TektonTaskRun) => serde_path_to_error::deserialize(spec).map(Blueprint::TaskRun),
            Some(Builder::TektonPipelineRun) => serde_path_to_error::deserialize(spec).map(Blueprint::PipelineRun),
        };
        let blueprint = blueprint.unwrap_or_else(|error| Blueprint::Sets(Err(format!("In its spec, {error}"))));
        let priority_class = self.rules.priority_class_from.as_ref().and_then(|field| field.of(object).as_str());
        Adapted {
            adapter: self,
            state: self.state(object),
            is_queued,
            outcome,
            unsupported: self.unsupported(object),
            priority_class: priority_class.filter(|name| !name.is_empty()).map(Box::from),
            ignores_hold: self.rules.hold.force.as_ref().is_some_and(|force| force.when.passes(object)),
            blueprint: blueprint.into(),
        }
    }

    pub fn state(&self, object: &Value) -> HoldState {
        let (hold, value) = (&self.rules.hold, self.rules.hold.field.of(object));
        match &self.rules.stop {
            _ if *value == hold.held => HoldState::Held,
            _ if hold.cancelled.as_ref() == Some(value) => HoldState::Cancelled,
            Some(stop) if *value == stop.value => HoldState::Stopping,
            _ => HoldState::Released,
        }
    }

    pub fn is_skipped(&self, object: &Value) -> bool {
        self.rules.skip.iter().any(|test| test.passes(object))
    }

    /// What can only be stopped must have been held for Muster. Otherwise its author holds it, or it ran before it was seen.
    pub fn is_queued(&self, object: &Value) -> bool {
        let (labels, annotations) = (&object["metadata"]["labels"], &object["metadata"]["annotations"]);
        labels[keys::QUEUE_NAME].as_str().is_some_and(|queue| !queue.is_empty())
            && (self.rules.stop.is_none() || !annotations[keys::HELD].is_null())
            && (labels[keys::WORK_UID].is_null() || labels[keys::WORK_UID] == object["metadata"]["uid"])
            && !self.is_skipped(object)
    }

    pub fn outcome(&self, object: &Value) -> Option<(bool, String)> {
        let words = |tests: &[Test]| tests.iter().find_map(|test| test.finds(object));
        let failed = words(&self.rules.failed).map(|words| (false, words));
        let (succeeded, mut words) = failed.or_else(|| Some((true, words(&self.rules.succeeded)?)))?;
        words.truncate(words.floor_char_boundary(LONGEST_OUTCOME));
        Some((succeeded, words))
    }

    pub fn unsupported(&'static self, object: &Value) -> Option<&'static str> {
        self.rules.unsupported.iter().find(|rule| rule.when.passes(object)).map(|rule| rule.because.as_str())
    }
}
