//! What a later process must know of a Workload, and Kueue's status has no field for.
//!
//! It is an annotation, since Muster adds no field to that API. No write changes both an annotation and the status, so
//! each part is written ahead of its condition, and counts only while that is true.

mod migration;
mod parts;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::api::history::Run;
use crate::api::keys::MEMO;
use crate::api::kueue::TopologyAssignment;
use crate::api::{Object, Stamp, Workload};

pub use parts::{PreemptedBy, StoredClaim};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Memo {
    /// Goes with `QuotaClaimed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<StoredClaim>,
    /// Goes with `Preempted`, and tells of the last preemption afterwards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preemptor: Option<PreemptedBy>,
    /// Goes with `TimeLimit`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_limit_seconds: Option<u32>,
    /// Goes with `StartReserved`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved_start: Option<Stamp>,
    /// Goes with `Evicted` for the reason `Moved`: the new domains of each pod set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moves_to: Option<Vec<Option<TopologyAssignment>>>,
    /// When it was last moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_at: Option<Stamp>,
    /// Runs whose quota was given up and that may not be recorded yet, and how far the present one had come when its
    /// charge last changed. An end counts only once the status has no such admission, or the Workload is being deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<Run>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "version")]
enum Stored {
    #[serde(rename = "1")]
    First(Memo),
}

impl Memo {
    /// One that cannot be read counts as empty, and is replaced by the next that is written.
    pub fn of(workload: &Object<Workload>) -> Self {
        if let Some(json) = workload.meta.annotations.get(MEMO) {
            return serde_json::from_str(json).map(|Stored::First(memo)| memo).unwrap_or_default();
        }
        let conditions = &workload.body.status.conditions;
        Self {
            claim: migration::claim(conditions),
            preemptor: migration::preemptor(conditions),
            time_limit_seconds: migration::time_limit_seconds(conditions),
            reserved_start: migration::reserved_start(conditions),
            ..Self::default()
        }
    }

    /// The merge patch that stores it.
    pub fn into_patch(self) -> serde_json::Value {
        json!({"metadata": {"annotations": {MEMO: json!(Stored::First(self)).to_string()}}})
    }
}
