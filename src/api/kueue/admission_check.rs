//! AdmissionCheck: an outside controller's say in admission.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::api::condition::Conditions;
use crate::api::keys::KUEUE_GROUP;
use crate::api::kind;
use crate::api::schema::{Column, CustomResource};

/// A check that another controller makes before work starts.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct AdmissionCheck {
    pub spec: Option<AdmissionCheckSpec>,
    #[serde(default)]
    pub status: AdmissionCheckStatus,
}

kind!(AdmissionCheck, KUEUE_GROUP, "v1beta2", "admissionchecks");

impl CustomResource for AdmissionCheck {
    const SHORT_NAMES: &[&str] = &["ac"];
    const COLUMNS: &[Column] = &[
        Column::text("Controller", ".spec.controllerName"),
        Column::text("Active", ".status.conditions[?(@.type=='Active')].status"),
    ];
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionCheckSpec {
    /// The controller that makes the check.
    #[schemars(length(min = 1, max = 253), extend("x-rules" = [["self == oldSelf", "controllerName cannot be changed"]]))]
    pub controller_name: String,
    /// An object that configures the check.
    pub parameters: Option<Parameters>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    #[schemars(length(min = 1, max = 253))]
    pub api_group: String,
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AdmissionCheckStatus {
    pub conditions: Conditions,
}
