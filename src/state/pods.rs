//! What is asked of a single pod.

use std::sync::Arc;

use crate::api::{Object, Pod, PodPhase, keys};

pub type PodRef = Arc<Object<Pod>>;

/// Whether someone else made the pod and Muster decides when it runs.
pub fn is_gathered(pod: &Object<Pod>) -> bool {
    pod.body.gated.is_some() || pod.meta.labels.get(keys::MANAGED).is_some()
}

/// Stopping it means deleting it, and no controller would make it again.
pub fn is_irreplaceable(pod: &Object<Pod>) -> bool {
    is_gathered(pod) && pod.meta.controller.is_none()
}

pub fn is_alive(pod: &PodRef) -> bool {
    pod.body.is_live() && !pod.meta.is_deleting()
}

pub fn has_failed(pod: &PodRef) -> bool {
    pod.body.phase == PodPhase::Failed && !pod.meta.is_deleting()
}

/// A pod that is told to stop may well exit with 0, but has not done its work.
pub fn has_succeeded(pod: &PodRef) -> bool {
    pod.body.phase == PodPhase::Succeeded && !pod.meta.is_deleting()
}

pub fn count(items: impl IntoIterator) -> u32 {
    items.into_iter().count().try_into().unwrap_or(u32::MAX)
}
