//! A PodDisruptionBudget, reduced to its pods and to how many of them may go.

use serde::Deserialize;

use crate::api::kind;
use crate::api::scheduling::LabelSelector;
use crate::engine::DisruptionBudget;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodDisruptionBudget {
    spec: Spec,
    status: Status,
}

kind!(PodDisruptionBudget, "policy", "v1", "poddisruptionbudgets");

#[derive(Clone, Debug, Default, Deserialize)]
struct Spec {
    selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    disruptions_allowed: u32,
    desired_healthy: u32,
}

impl PodDisruptionBudget {
    /// Without a selector it covers no pod, and with an empty one all of its namespace.
    pub fn to_engine(&self) -> Option<DisruptionBudget> {
        let selector = self.spec.selector.as_ref()?.to_selector().ok()?;
        Some(DisruptionBudget {
            selector,
            allowed: self.status.disruptions_allowed,
            desired: self.status.desired_healthy,
        })
    }
}
