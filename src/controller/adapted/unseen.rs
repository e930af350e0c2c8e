//! Workloads whose owners Muster cannot see, because their kind was turned off or may not be listed.
//!
//! Neither means that the owner is gone, so what runs stays charged.

use serde_json::json;

use crate::api::kueue::Workload;
use crate::api::meta::Object;
use crate::api::{Body, adapter, keys};
use crate::cluster::agenda::Urgency;
use crate::cluster::events::Notice;
use crate::cluster::patch::{Patch, Target};
use crate::controller::cache::Cache;
use crate::controller::hold::Hold;
use crate::controller::pods::Link;
use crate::controller::step::{Action, Fence, Step};
use crate::controller::{guard, owner};

/// Why a Workload waits, if Muster may not see objects of its owner's kind.
pub fn forbidden(cache: &Cache, workload: &Object<Workload>) -> Option<Hold> {
    let kind = &adapter::of_owner(workload.meta.controller.as_ref()?)?.kind;
    let why = || Hold::Invalid(format!("Muster may not list and watch {}.{}", kind.plural, kind.group));
    cache.optional.is_forbidden(kind).then(why)
}

/// Only this label tells Muster's Workload from one that another controller made, once its kind is turned off.
pub fn label(workload: &Object<Workload>) -> Option<Step> {
    let is_unlabelled = workload.meta.labels.get(keys::DESCRIBED).is_none() && !workload.meta.is_deleting();
    let patch = || Patch::merge(Target::of(workload), json!({"metadata": {"labels": {keys::DESCRIBED: "true"}}}));
    is_unlabelled.then(|| Step::new(Urgency::Reason, patch()))
}

/// Lets go of a Workload whose kind was turned off, once it has no pods. Until then it is charged like anyone else's.
pub fn let_go(cache: &Cache, workload: &Object<Workload>) -> Option<Step> {
    let (meta, Workload { spec, status }) = (&workload.meta, &workload.body);
    let uid = meta.labels.get(keys::DESCRIBED).and(meta.labels.get(keys::OWNER_UID))?;
    let is_described = meta.controller.as_ref().and_then(adapter::of_owner).is_some();
    let mut pods = cache.pod_index.get(&Link::Work(meta.key().sibling(uid)));
    if is_described || owner::origin(workload).is_some() || pods.any(|pod| pod.body.is_live()) {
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
        };
        return Some(Step::urgent(Action::Fenced(fence, guard::set(workload, false))));
    }
    // These hold nothing, and a deactivation must still be there if the kind is turned on again.
    let is_harmless = status.is_finished() || (!spec.is_active() && status.reservation().is_none());
    let why = "Muster no longer queues the kind of its owner, and leaves that as it is";
    let notice = Notice::normal(Target::of(workload), "KindTurnedOff", why);
    (!is_harmless && !meta.is_deleting())
        .then(|| Step::urgent(Action::Delete(vec![Target::of(workload)])).noting(notice))
}
