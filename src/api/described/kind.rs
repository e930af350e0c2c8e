//! One described kind, and what its description says of an object in plain JSON.

use serde_json::Value;

use super::description::{Description, PodsFrom};
use super::path::Predicate;
use super::sets::{self, Set};
use super::{app_wrapper, spark};
use crate::api::{Kind, keys};

/// A condition's message has at most 32,768 bytes.
const LONGEST_OUTCOME: usize = 4096;

#[derive(Debug)]
pub struct DescribedKind {
    pub kind: Kind,
    pub rules: Description,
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

impl DescribedKind {
    pub(super) fn new((name, description): (String, Value)) -> Result<Self, String> {
        if !name.starts_with(|first: char| first.is_ascii_uppercase())
            || !name.chars().all(|c| c.is_ascii_alphanumeric())
        {
            return Err(format!("{name:?} is not a kind, such as JobSet"));
        }
        let rules: Description = serde_path_to_error::deserialize(description).map_err(|error| {
            let path = error.path().to_string();
            format!("{}: {}", format!("{name}.{path}").trim_end_matches('.'), error.inner())
        })?;
        rules.check().map_err(|(field, fault)| format!("{name}.{field} {fault}"))?;
        let (group, version) = rules.api_version.clone().leak().split_once('/').unwrap_or_default();
        if [keys::KUEUE_GROUP, keys::MUSTER_GROUP].contains(&group) {
            return Err(format!("{name}.apiVersion is that of Muster's own kinds"));
        }
        let kind = Kind::new(group, version, name.leak(), rules.resource.clone().leak());
        Ok(Self { kind: Kind { is_described: true, ..kind }, rules })
    }

    pub fn is_kind_of(&self, object: &Value) -> bool {
        self.kind.is_kind_of(object)
    }

    pub fn sets(&self, object: &Value) -> Result<Vec<Set>, String> {
        match self.rules.pods_from {
            None => sets::find(&self.rules.pod_sets, object),
            Some(PodsFrom::AppWrapper) => app_wrapper::sets(object),
            Some(PodsFrom::SparkApplication) => spark::sets(object),
            Some(PodsFrom::TrainJob) => Err("Its pods are those of its JobSet".into()),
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
        let words = |tests: &[Predicate]| tests.iter().find_map(|test| test.finds(object));
        let failed = words(&self.rules.failed).map(|words| (false, words));
        let (succeeded, mut words) = failed.or_else(|| Some((true, words(&self.rules.succeeded)?)))?;
        words.truncate(words.floor_char_boundary(LONGEST_OUTCOME));
        Some((succeeded, words))
    }

    pub fn unsupported(&'static self, object: &Value) -> Option<&'static str> {
        let mut found = self.rules.unsupported.iter().filter(|rule| rule.when.passes(object));
        found
            .find(|rule| !rule.unless.as_ref().is_some_and(|test| test.passes(object)))
            .map(|rule| rule.because.as_str())
    }
}
