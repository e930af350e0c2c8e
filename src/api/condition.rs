//! Status conditions. Edits leave alone the conditions of others, and times that did not change.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::meta::Stamp;
use crate::engine::units::Time;

/// The API refuses a longer message, and users' own text can end up in one.
const LONGEST_MESSAGE: usize = 32768;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What the condition is about.
    #[serde(rename = "type")]
    #[schemars(length(max = 316))]
    pub kind: String,
    pub status: Truth,
    /// The cause, as one word for programs.
    #[schemars(length(min = 1, max = 1024))]
    pub reason: String,
    /// The cause, for people.
    #[schemars(length(max = LONGEST_MESSAGE))]
    pub message: String,
    /// When the status last changed.
    pub last_transition_time: Stamp,
    /// The generation of the object that the condition was written for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Truth {
    True,
    False,
    Unknown,
}

/// The latest observations, one of each type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-list-key" = "type", "maxItems" = 16))]
pub struct Conditions(#[serde(deserialize_with = "super::shared::exact")] Vec<Condition>);

/// When, and for which generation of its object, a condition is set.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub now: Time,
    pub generation: i64,
}

impl Conditions {
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    /// The condition, if it is true.
    pub fn if_true(&self, kind: &str) -> Option<&Condition> {
        self.get(kind).filter(|condition| condition.status == Truth::True)
    }

    pub fn is_true(&self, kind: &str) -> bool {
        self.if_true(kind).is_some()
    }

    pub fn set(&mut self, at: Moment, kind: &str, is_true: bool, reason: &str, message: &str) {
        let status = if is_true { Truth::True } else { Truth::False };
        let unchanged = self.get(kind).filter(|old| old.status == status);
        let condition = Condition {
            kind: kind.into(),
            status,
            reason: reason.into(),
            message: message[..message.floor_char_boundary(LONGEST_MESSAGE)].into(),
            last_transition_time: unchanged.map_or(at.now.into(), |old| old.last_transition_time),
            observed_generation: Some(at.generation),
        };
        match self.0.iter_mut().find(|old| old.kind == kind) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    /// Turns a condition false if it is true.
    pub fn retract(&mut self, at: Moment, kind: &str, reason: &str, message: &str) {
        if self.is_true(kind) {
            self.set(at, kind, false, reason, message);
        }
    }

    pub fn remove(&mut self, kind: &str) {
        self.0.retain(|condition| condition.kind != kind);
    }
}
