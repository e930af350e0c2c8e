//! Workloads whose owners Muster cannot see, because their kind was turned off or may not be listed.
//!
//! Neither means that the owner is gone, so what runs stays charged.

use std::time::Duration;

use serde_json::json;

use crate::api::{Body, Object, Workload, keys};
use crate::cluster::{Event, Patch, Target, Urgency};
use crate::engine::units::Time;
use crate::reconcile::orders::Fence;
use crate::reconcile::{Action, Step, finalizers};
use crate::state::naming::origin;
use crate::state::{Cache, IndexKey, Parked};

const LOOK_AGAIN: Duration = Duration::from_secs(5);

/// Why a Workload waits, if Muster may not see objects of its owner's kind.
pub fn forbidden(cache: &Cache, workload: &Object<Workload>) -> Option<Parked> {
    let kind = &cache.kinds.of_owner(workload.meta.controller.as_ref()?)?.kind;
    let why = || Parked::Invalid(format!("Muster may not list and watch {}.{}", kind.plural, kind.group));
    cache.is_forbidden(kind).then(why)
}

/// Only this label tells Muster's Workload from one that another controller made, once its kind is turned off.
pub fn label(workload: &Object<Workload>) -> Option<Step> {
    let is_unlabelled = workload.meta.labels.get(keys::DESCRIBED).is_none() && !workload.meta.is_deleting();
    let patch = || Patch::merge(Target::of(workload), json!({"metadata": {"labels": {keys::DESCRIBED: "true"}}}));
    is_unlabelled.then(|| Step::new(Urgency::Reason, patch()))
}

/// The UID of its owner, if Muster made it for a kind that is now turned off.
fn turned_off<'a>(cache: &Cache, workload: &'a Object<Workload>) -> Option<&'a str> {
    let meta = &workload.meta;
    let uid = meta.labels.get(keys::DESCRIBED).and(meta.labels.get(keys::OWNER_UID))?;
    let is_described = meta.controller.as_ref().and_then(|owner| cache.kinds.of_owner(owner)).is_some();
    (!is_described && origin(cache.kinds, workload).is_none()).then_some(uid)
}

/// When to see again whether it can be let go. Its pods no longer have it looked at.
pub fn look_again_at(cache: &Cache, workload: &Object<Workload>, now: Time) -> Option<Time> {
    turned_off(cache, workload).filter(|_| workload.meta.is_guarded()).map(|_| now + LOOK_AGAIN)
}

/// Lets go of a Workload whose kind was turned off, once it has no pods. Until then it is charged like anyone else's.
pub fn let_go(cache: &Cache, workload: &Object<Workload>) -> Option<Step> {
    let (meta, Workload { spec, status }) = (&workload.meta, &workload.body);
    let uid = turned_off(cache, workload)?;
    // The pods of adopted work have no marks, and may be those of its Jobs.
    let jobs = cache.jobs.within(&meta.namespace).map(|job| &job.meta);
    let jobs = jobs.filter(|job| job.controller.as_ref().is_some_and(|owner| *owner.uid == *uid));
    let makers = jobs.map(|job| &*job.uid).chain([uid]);
    let pods = makers.flat_map(|maker| cache.pod_index.get(&IndexKey::Work(meta.key().sibling(maker))));
    // Nothing grants a place to the surplus pods of elastic work any more.
    let (surplus, others): (Vec<_>, Vec<_>) =
        pods.filter(|pod| pod.body.is_live()).partition(|pod| pod.body.awaits_place);
    if !others.is_empty() {
        return None;
    }
    if meta.is_guarded() {
        let fence = Fence {
            kind: Workload::KIND,
            owner: None,
            uid: uid.into(),
            version: None,
            namespace: meta.namespace.to_string(),
            pod_selector: Some(format!("{}={uid}", keys::WORK_UID)),
            stranded: Vec::new(),
            shut_out: surplus.iter().map(|pod| pod.meta.uid.clone()).collect(),
        };
        return Some(Step::urgent(Action::Fenced(fence, Box::new(finalizers::set(workload, false).into()))));
    }
    // These hold nothing, and a deactivation must still be there if the kind is turned on again.
    let is_harmless = status.is_finished() || (!spec.is_active() && status.reservation().is_none());
    let why = "Muster no longer queues the kind of its owner, and leaves that as it is";
    let event = Event::normal(Target::of(workload), "KindTurnedOff", why);
    (!is_harmless && !meta.is_deleting()).then(|| Step::delete(workload).with_event(event))
}
