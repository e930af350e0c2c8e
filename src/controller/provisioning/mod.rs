//! The built-in admission check that asks a cluster autoscaler for the nodes of a whole Workload.
//!
//! `activity` says whether an AdmissionCheck can work. For a Workload that holds quota, `plan` works
//! out the one request that each check needs, `answer` turns the request's conditions into the
//! check's state, and `decide` picks the next write. Evicting, requeueing and admitting are left to
//! the Workload's own reconciler, which treats this check like anyone else's.

mod activity;
mod answer;
mod boot;
mod decide;
mod file;
mod input;
mod plan;

use crate::api::keys;
pub use activity::activity;
pub use boot::nodes_due;
pub use decide::decide;
pub use file::{Order, file};
pub use input::Filed;

use crate::api::kueue::AdmissionCheck;

/// The label on every request and template, by which either product knows those of the other.
const MANAGED: &str = "kueue.x-k8s.io/managed";
/// The annotation that says which reservation and config a request or template was made for.
const FINGERPRINT: &str = "muster.dev/filed-for";

fn is_ours(check: &AdmissionCheck) -> bool {
    check.spec.as_ref().is_some_and(|spec| spec.controller_name == keys::PROVISIONING_CONTROLLER)
}
