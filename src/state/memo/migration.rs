//! Migrates a Workload that has no memo. Muster 0.1 kept these facts in the messages of its conditions.

use super::parts::{ClaimedSet, PreemptedBy, StoredClaim};
use crate::api::Stamp;
use crate::api::condition::Conditions;
use crate::api::kueue::conditions::{PREEMPTED, QUOTA_CLAIMED, REQUEUED};
use crate::api::queue_policy::{START_RESERVED, TIME_LIMIT};
use crate::engine::Grounds;

pub fn claim(conditions: &Conditions) -> Option<StoredClaim> {
    let mut parts = conditions.if_true(QUOTA_CLAIMED)?.message.strip_prefix("ClusterQueue ")?.split("; ");
    let cluster_queue = parts.next()?.into();
    let sets = parts.map(|set| {
        let (name, rest) = set.split_once(": ")?;
        let mut parts = rest.split(", ");
        let count = parts.next()?.strip_suffix(" pods")?.parse().ok()?;
        let flavors = parts.map(|part| part.split_once('=').map(|(resource, flavor)| (resource.into(), flavor.into())));
        Some(ClaimedSet { name: name.into(), count, flavors: flavors.collect::<Option<_>>()?, nodes: Vec::new() })
    });
    Some(StoredClaim { cluster_queue, pod_sets: sets.collect::<Option<_>>()? })
}

pub fn preemptor(conditions: &Conditions) -> Option<PreemptedBy> {
    let past = || conditions.get(REQUEUED).filter(|requeued| requeued.reason == PREEMPTED);
    let message = conditions.if_true(PREEMPTED).or_else(past)?.message.strip_prefix("Preempted for ")?;
    let (uid, words) = message.split_once(" (UID: ")?.1.split_once("), ")?;
    let grounds = match words {
        "which goes before it in its ClusterQueue" => Grounds::InClusterQueue,
        "which takes back quota that was lent" => Grounds::InCohortReclamation,
        "whose queue has less than its fair share" => Grounds::InCohortFairSharing,
        "which borrows with a higher priority" => Grounds::InCohortReclaimWhileBorrowing,
        _ => return None,
    };
    Some(PreemptedBy { uid: uid.into(), grounds, at: None, name: None })
}

pub fn time_limit_seconds(conditions: &Conditions) -> Option<u32> {
    conditions.if_true(TIME_LIMIT)?.message.strip_suffix(" seconds from its admission")?.parse().ok()
}

pub fn reserved_start(conditions: &Conditions) -> Option<Stamp> {
    serde_json::from_value(conditions.if_true(START_RESERVED)?.message.as_str().into()).ok()
}
