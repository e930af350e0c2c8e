//! `status.fairSharing`: the shares of ClusterQueues and Cohorts, and the decayed usage of LocalQueues.

use crate::api::Object;
use crate::api::kueue::{Cohort, CohortStatus, DecayedUsage, FairSharingStatus, LocalQueue};
use crate::engine::units::Time;
use crate::reconcile::Step;
use crate::state::State;
use crate::state::naming::account_name;

/// An infinite share becomes the largest number that the field can hold.
pub fn status(share: Option<f64>) -> Option<FairSharingStatus> {
    share.map(|share| FairSharingStatus { weighted_share: share.ceil() as i64, usage: None })
}

pub fn cohort(state: &State, cohort: &Object<Cohort>) -> Option<Step> {
    let new = CohortStatus { fair_sharing: status(state.engine.cohort_share(&(*cohort.meta.name).into())) };
    Step::status(cohort, &cohort.body.status, &new)
}

/// What a LocalQueue's status should say, and when to look again.
///
/// A new process carries the stored figure forward by what the LocalQueue holds. So it is stored afresh
/// whenever the rest of the status changes, and otherwise only now and then, for people to read.
pub fn local_queue(
    state: &State,
    queue: &Object<LocalQueue>,
    is_written_anyway: bool,
) -> (Option<FairSharingStatus>, Option<Time>) {
    let old = &queue.body.status.fair_sharing;
    let cluster_queue = state.cache.cluster_queues.named(&queue.body.spec.cluster_queue);
    let Some(mut consumed) = state.engine.consumed(&account_name(&queue.meta.key()), state.now) else {
        return (old.clone().filter(|_| cluster_queue.is_none()), None);
    };
    for name in cluster_queue.iter().flat_map(|it| &it.body.spec.resource_groups).flat_map(|it| &it.covered_resources) {
        consumed.entry(name.as_str().into()).or_default();
    }
    let (usage, refresh) = (DecayedUsage::new(&consumed, state.now), state.settings.rules.usage_refresh());
    let stored = old.as_ref().and_then(|old| old.usage.as_ref()).filter(|_| !is_written_anyway);
    match stored.map(|stored| (&stored.consumed_resources, stored.last_update.time() + refresh)) {
        Some((_, due)) if state.now < due => (old.clone(), Some(due)),
        Some((figures, _)) if *figures == usage.consumed_resources => (old.clone(), Some(state.now + refresh)),
        _ => (Some(FairSharingStatus { weighted_share: 0, usage: Some(usage) }), None),
    }
}
