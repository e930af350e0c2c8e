//! The time that admitted work is given for nodes that an autoscaler has yet to bring up.

use std::time::Duration;

use crate::api::autoscaling::{BEST_EFFORT_ATOMIC, CLASS_NAME};
use crate::api::kueue::conditions::ADMITTED;
use crate::api::{Workload, keys};
use crate::engine::units::Time;
use crate::state::Cache;

/// In seconds, for a gang that states none.
pub const SCHEDULE_TIMEOUT: u32 = 300;

/// How long the cluster autoscaler itself waits for a node, by default.
const BOOT: Duration = Duration::from_secs(15 * 60);

/// The earliest time from which a wait for its pods to be bound counts.
///
/// An autoscaled flavor may well have its nodes, so there a schedule timeout that the work states is taken at its word.
pub fn nodes_due(cache: &Cache, workload: &Workload, schedule_timeout: Option<Duration>) -> Time {
    let status = &workload.status;
    let mut updates = status.admission_checks.iter().flat_map(|check| &check.pod_set_updates);
    let are_ordered =
        updates.any(|update| update.annotations.get(CLASS_NAME).is_some_and(|it| it == BEST_EFFORT_ATOMIC));
    let is_autoscaled = || {
        let sets = status.reservation().into_iter().flat_map(|admission| &admission.pod_set_assignments);
        let mut flavors = sets.flat_map(|set| set.flavors.values()).filter_map(|name| cache.flavors.named(name));
        flavors.any(|flavor| flavor.meta.annotations.truth(keys::AUTOSCALED) == Some(true))
    };
    let is_default = schedule_timeout == Some(Duration::from_secs(SCHEDULE_TIMEOUT.into()));
    let admitted = status.conditions.if_true(ADMITTED).filter(|_| are_ordered || (is_default && is_autoscaled()));
    admitted.map_or(Time::default(), |admitted| admitted.last_transition_time.time() + BOOT)
}
