//! The Service of a group with a rendezvous, and which pods it answers with.

use serde_json::json;

use super::case::Case;
use super::members::place_of;
use crate::api::keys;
use crate::api::pod_group::PodGroupStatus;
use crate::api::rendezvous::service_name;
use crate::cluster::{Patch, Target};
use crate::reconcile::owners::shared::gates::BATCH;
use crate::reconcile::{Action, Step};
use crate::state::{IndexKey, PodRef};

/// It comes before the group queues, so that nobody is evicted for one that cannot have its Service.
pub fn serve(case: &Case) -> Option<Step> {
    let is_due = case.group.body.spec.rendezvous.is_some() && case.record.parked_by_refusal(case.state.now).is_none();
    let service_name = Some(is_due.then(|| service_name(&case.group.meta.name))?);
    Some(Step::urgent(Action::Serve(case.patch(&PodGroupStatus { service_name, ..case.status().clone() })?)))
}

/// The Service publishes a pod until it has ended, which on a dead node it never does. Its name is another's by then.
pub fn withdraw_names(case: &Case) -> Option<Step> {
    case.group.body.spec.rendezvous.as_ref()?;
    let has_lost_its_place = |pod: &&PodRef| {
        let is_earlier = place_of(&pod.meta).is_some_and(|(attempt, ..)| attempt != case.status().attempts);
        case.state.is_stuck(pod) || (is_earlier && pod.body.is_live())
    };
    let own = case.state.cache.pod_index.get(&IndexKey::Work(case.group.meta.key().sibling(&case.group.meta.uid)));
    let named = own.filter(|pod| pod.meta.labels.get(keys::RENDEZVOUS).is_some()).filter(has_lost_its_place);
    let unlabel =
        |pod: &PodRef| Patch::merge(Target::of(pod), json!({"metadata": {"labels": {keys::RENDEZVOUS: null}}}));
    let patches = Vec::from_iter(named.take(BATCH).map(unlabel));
    (!patches.is_empty()).then(|| Step::urgent(Action::PatchAll(patches)))
}
