//! What a cluster autoscaler is asked with. Muster does not install the CRD of ProvisioningRequest.

use serde::Deserialize;

use super::condition::Conditions;
use super::kind;
use crate::engine::placement::Labels;

/// On a pod, the request whose nodes it may use, and that request's class.
pub const CONSUMES: &str = "autoscaling.x-k8s.io/consume-provisioning-request";
pub const CLASS_NAME: &str = "autoscaling.x-k8s.io/provisioning-class-name";
/// The class that says `Provisioned` as soon as it has asked for the nodes.
pub const BEST_EFFORT_ATOMIC: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";

/// The types of a request's conditions.
pub mod conditions {
    pub const ACCEPTED: &str = "Accepted";
    pub const PROVISIONED: &str = "Provisioned";
    pub const FAILED: &str = "Failed";
    pub const BOOKING_EXPIRED: &str = "BookingExpired";
    pub const CAPACITY_REVOKED: &str = "CapacityRevoked";
}

#[derive(Clone, Debug, Deserialize)]
pub struct ProvisioningRequest {
    #[serde(default)]
    pub status: RequestStatus,
}

kind!(ProvisioningRequest, "autoscaling.x-k8s.io", "v1", "provisioningrequests");

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RequestStatus {
    pub conditions: Conditions,
    pub provisioning_class_details: Labels,
}

/// The object by which a request describes its pods. Only its metadata is ever read.
#[derive(Clone, Debug, Deserialize)]
pub struct PodTemplate {}

kind!(PodTemplate, "", "v1", "podtemplates");
