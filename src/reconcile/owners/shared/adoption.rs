//! Work that runs already and has no Workload, as after a new install. It is charged, and not stopped.
//!
//! Its Workload is created with a mark, and the Workload reconciler reserves for it what it uses, whatever the quota.

use serde_json::json;

use super::owner::Owner;
use super::sync::create;
use crate::api::{Object, Workload, keys};
use crate::reconcile::{Action, Step};
use crate::state::Cache;
use crate::state::admission::evictions;

/// Creates the Workload of an owner that runs.
pub fn adopt(cache: &Cache, owner: &Owner) -> Option<Step> {
    let mut step = create(cache, owner)?;
    if let Action::PutWorkload(order) = &mut step.action {
        order.workload["metadata"]["annotations"][keys::ADOPTED] = "0".into();
        order.newcomer = None;
    }
    Some(step)
}

/// Marks the waiting Workload of an owner that was released while there was no Muster.
pub fn adopt_waiting(workload: &Object<Workload>) -> Step {
    let mark = json!({"metadata": {"annotations": {keys::ADOPTED: evictions(workload)}}});
    Step::merge(workload, mark)
}
