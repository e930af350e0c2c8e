//! What an administrator writes about a kind, and the checks on it.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::path::{Pointer, Predicate};
use super::sets::SetRule;
use super::{Fault, require};
use crate::api::meta::names::is_dns_label;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Description {
    pub api_version: String,
    /// The plural name.
    pub resource: String,
    pub hold: HoldRule,
    /// Set if it cannot be held again once it has started.
    pub stop: Option<StopRule>,
    #[serde(default)]
    pub pod_sets: Vec<SetRule>,
    pub pods_like: Option<Builder>,
    pub pods_from: Option<PodsFrom>,
    #[serde(default)]
    pub pod_marks: PodMarks,
    /// Whether its controller adds and removes pods when a count changes, so that an object may ask to be elastic.
    #[serde(default)]
    pub elastic: bool,
    /// Where it names a PriorityClass for all its pods.
    pub priority_class_from: Option<Pointer>,
    #[serde(default)]
    pub succeeded: Vec<Predicate>,
    #[serde(default)]
    pub failed: Vec<Predicate>,
    /// Objects that pass one of these are not queued.
    #[serde(default)]
    pub skip: Vec<Predicate>,
    #[serde(default)]
    pub unsupported: Vec<UnsupportedRule>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HoldRule {
    pub field: Pointer,
    pub held: Value,
    /// Null removes the field.
    #[serde(default)]
    pub released: Value,
    /// A value under which it makes no pods, which a tenant may therefore set at any time.
    pub cancelled: Option<Value>,
    pub force: Option<Force>,
}

/// For a state in which the kind's controller does not look at the hold.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Force {
    pub when: Predicate,
    /// The merge patch for the status that makes the controller remove the pods.
    pub status: Map<String, Value>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StopRule {
    /// For the field of the hold.
    pub value: Value,
    pub message_field: Option<Pointer>,
}

/// The controllers that build their pods from something other than a pod template.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Builder {
    TektonTaskRun,
    TektonPipelineRun,
}

/// The kinds that have no pod template which an admission could be written into, and fields of their own for it.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum PodsFrom {
    AppWrapper,
    SparkApplication,
    TrainJob,
}

/// How an admission reaches the pods, which is also how they are found again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum PodMarks {
    /// It is written into each pod template.
    #[default]
    Templates,
    /// The pods get the object's labels. That brings them to the webhook, which adds the rest.
    Inherited,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnsupportedRule {
    pub when: Predicate,
    pub unless: Option<Predicate>,
    pub because: String,
}

const IN_A_LIST: &str = "must not lead into a list, since Muster writes it";

impl Description {
    pub(super) fn check(&self) -> Result<(), Fault> {
        let (group, version) = self.api_version.split_once('/').unwrap_or_default();
        let is_custom = group.contains('.') && group.split('.').all(is_dns_label) && is_dns_label(version);
        require(is_custom, "apiVersion", "must be the group and version of a CRD, such as example.com/v1")?;
        require(is_dns_label(&self.resource), "resource", "must be the kind's plural in lower case")?;
        let HoldRule { field, held, released, cancelled, force } = &self.hold;
        require(field.as_str().starts_with("/spec/"), "hold.field", "must begin with /spec/")?;
        require(!field.may_enter_a_list(), "hold.field", IN_A_LIST)?;
        let message = self.stop.as_ref().and_then(|stop| stop.message_field.as_ref());
        require(!message.is_some_and(Pointer::may_enter_a_list), "stop.messageField", IN_A_LIST)?;
        require(held.is_string() || held.is_boolean(), "hold.held", "must be a string, true or false")?;
        require(released != held, "hold.released", "must differ from hold.held")?;
        let is_own = |value: &Value| value != held && value != released;
        require(cancelled.iter().all(is_own), "hold.cancelled", "must differ from hold.held and hold.released")?;
        require(force.iter().all(|force| !force.status.is_empty()), "hold.force.status", "must set a field")?;
        let stops = self.stop.iter().all(|stop| is_own(&stop.value));
        require(stops, "stop.value", "must differ from hold.held and hold.released")?;
        let is_plain = self.pod_sets.is_empty() && self.pods_like.is_none() && self.pod_marks == PodMarks::Templates;
        let is_alone = self.pods_from.is_none() || (is_plain && !self.elastic);
        require(is_alone, "podsFrom", "cannot be set beside podSets, podsLike, podMarks or elastic")?;
        let has_one = self.pods_from.is_some() || self.pod_sets.is_empty() == self.pods_like.is_some();
        require(has_one, "podSets", "or podsLike must be set, not both")?;
        require(!self.elastic || self.pod_marks == PodMarks::Templates, "elastic", "needs podMarks: Templates")?;
        let is_single = self.pod_sets.len() <= 1 && self.pod_sets.iter().all(|rule| rule.each.is_none());
        match self.pod_marks {
            PodMarks::Templates => require(self.pods_like.is_none(), "podMarks", "must be Inherited with podsLike")?,
            PodMarks::Inherited => require(is_single, "podMarks", "can be Inherited only with a single pod set")?,
        }
        self.pod_sets.iter().enumerate().try_for_each(|(index, rule)| {
            let is_twin = |other: &SetRule| other.name == rule.name && other.when.is_none() && other.at.is_none();
            let is_new = rule.name.is_none() || !self.pod_sets[..index].iter().any(is_twin);
            let checked = require(is_new, "name", "is that of an earlier pod set").and_then(|()| rule.check());
            checked.map_err(|(field, fault)| (format!("podSets[{index}].{field}"), fault))
        })
    }
}
