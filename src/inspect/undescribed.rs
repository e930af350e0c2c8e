//! Workloads of kinds that this process and the operator may see differently, since `--kinds` leaves no trace in a cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::api::kueue::conditions::{FINISHED, QUOTA_RESERVED};
use crate::api::{Object, Workload, keys};
use crate::engine::units::Time;
use crate::state::naming::origin;
use crate::state::{Cache, IndexKey};

/// The kind of its owner, if it waits for something that only a description of that kind would show.
///
/// Without one it counts as run by someone else, and so as free of ResourceQuotas and nodes. Muster's word stands instead.
pub fn undescribed<'a>(cache: &Cache, object: &'a Object<Workload>) -> Option<&'a str> {
    let (status, kind) = (&object.body.status, &object.meta.controller.as_ref()?.kind);
    let reason = &status.conditions.get(QUOTA_RESERVED).filter(|_| !status.is_finished())?.reason;
    let is_beyond_quota = matches!(&**reason, "WaitingForResourceQuota" | "WaitingForNodes" | "Misconfigured");
    let has_owner = object.meta.labels.get(keys::OWNER_UID).is_some();
    (is_beyond_quota && has_owner && origin(cache.kinds, object).is_none()).then_some(kind)
}

pub fn caveat(cache: &Cache) -> Option<String> {
    let kinds: BTreeSet<&str> = cache.workloads.all().filter_map(|object| undescribed(cache, object)).collect();
    let kinds = Some(Vec::from_iter(kinds).join(" and ")).filter(|kinds| !kinds.is_empty())?;
    Some(format!(
        "Some {kinds} work is shown as Muster last wrote it, with no place in line: pass the operator's --kinds"
    ))
}

/// Changes the Workloads in a private cache until they are charged as the operator charges them.
pub fn align(cache: &mut Cache, now: Time) {
    let changed = Vec::from_iter(cache.workloads.all().filter_map(|object| aligned(cache, object, now)));
    for object in changed {
        cache.workloads.insert(Arc::new(object));
    }
}

fn aligned(cache: &Cache, object: &Object<Workload>, now: Time) -> Option<Object<Workload>> {
    let (controller, key) = (object.meta.controller.as_ref()?, object.meta.key());
    if let Some(described) = cache.kinds.of_owner(controller) {
        // Muster never held this run, so another controller made the Workload.
        let run = cache.described(&described.kind, &key.sibling(&controller.name))?;
        let is_foreign = described.rules.stop.is_some() && run.meta.annotations.get(keys::HELD).is_none();
        let mut disowned = is_foreign.then(|| object.clone())?;
        disowned.meta.controller.as_mut()?.api_version = "".into();
        return Some(disowned);
    }
    // Muster marked these pods, and so keeps their quota after their owner has ended.
    let status = &object.body.status;
    let mut pods = cache.pod_index.get(&IndexKey::Work(key.sibling(&controller.uid)));
    let lingers = status.is_finished()
        && status.reservation().is_some()
        && pods.any(|pod| pod.body.is_live() && pod.meta.labels.get(keys::WORK_UID) == Some(&controller.uid))
        && origin(cache.kinds, object).is_none();
    let mut draining = lingers.then(|| object.clone())?;
    draining.body.status.conditions.remove(FINISHED);
    draining.meta.deletion_timestamp = Some(now.into());
    Some(draining)
}
