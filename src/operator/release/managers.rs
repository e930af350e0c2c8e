//! Hands the status of a Workload to Kueue's field manager.
//!
//! Kueue clears an admission by leaving it out of a server-side apply, which removes only what that manager owns.
//! An admission that Muster wrote would outlive its eviction, and could start the work again beyond its quota.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{Body, Kind, Workload};
use crate::cluster::client::FIELD_MANAGER;

const KUEUE: &str = "kueue-admission";

/// Who wrote a Workload's fields and no more, so that none of those can make it unreadable.
#[derive(Clone, Deserialize)]
pub struct Managed {
    metadata: Managers,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Managers {
    #[serde(default)]
    managed_fields: Vec<Value>,
}

impl Body for Managed {
    const KIND: &'static Kind = Workload::KIND;
}

impl Managed {
    /// Its new `managedFields`, if Muster owns any of its status.
    pub fn handed_over(&self) -> Option<Vec<Value>> {
        let is_of = |entry: &Value, manager: &str| entry["subresource"] == "status" && entry["manager"] == manager;
        let all = &self.metadata.managed_fields;
        let mut joined = all.iter().find(|entry| is_of(entry, FIELD_MANAGER))?.clone();
        let (ours, mut others): (Vec<_>, Vec<_>) =
            all.iter().cloned().partition(|entry| is_of(entry, FIELD_MANAGER) || is_of(entry, KUEUE));
        ours.iter().for_each(|entry| json_patch::merge(&mut joined["fieldsV1"], &entry["fieldsV1"]));
        json_patch::merge(&mut joined, &json!({"manager": KUEUE, "operation": "Apply"}));
        others.push(joined);
        Some(others)
    }
}
