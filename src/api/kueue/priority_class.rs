//! WorkloadPriorityClass: a priority for queueing only.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::api::keys::KUEUE_GROUP;
use crate::api::kind;
use crate::api::schema::{Column, CustomResource, clamped};

/// A priority for queueing and preemption that leaves the priority of the pods alone.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct WorkloadPriorityClass {
    /// Higher goes first.
    #[serde(deserialize_with = "clamped")]
    pub value: i32,
    /// When to use this class.
    #[schemars(length(max = 2048))]
    pub description: Option<String>,
}

kind!(WorkloadPriorityClass, KUEUE_GROUP, "v1beta2", "workloadpriorityclasses");

impl CustomResource for WorkloadPriorityClass {
    const SHORT_NAMES: &[&str] = &["wpc"];
    const COLUMNS: &[Column] = &[Column::number("Value", ".value")];
}
