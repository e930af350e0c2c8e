//! Which Workload belongs to which owner. A Workload is Muster's to run only if its name proves it, or Muster has taken it.

use super::task::Task;
use crate::api::described::Kinds;
use crate::api::kueue::conditions::{AWAITS_REPLACEMENTS, FINISHED};
use crate::api::{Body, Job, Key, Kind, Meta, Object, Pod, PodGroup, Workload, keys};
use crate::engine::units::LocalQueueName;

type Reconciler = fn(Key) -> Task;

const OWNERS: [(&Kind, Reconciler); 3] =
    [(Job::KIND, Task::Job), (PodGroup::KIND, Task::PodGroup), (Pod::KIND, Task::Pod)];

pub fn workload_key(kind: &Kind, owner: &Meta) -> Key {
    match prebuilt_name(kind, owner) {
        Some(name) => owner.key().sibling(name),
        None => Workload::key_for(kind.group, kind.name, &owner.key(), &owner.uid),
    }
}

/// The Workload that an object names, whether or not it is queued by itself.
pub fn named_workload(object: &Meta) -> Option<&str> {
    [&object.annotations, &object.labels]
        .into_iter()
        .find_map(|map| map.get(keys::PREBUILT).filter(|it| !it.is_empty()))
}

/// The Workload that someone else makes for an owner. What a member of a group names is its group's.
pub fn prebuilt_name<'a>(kind: &Kind, owner: &'a Meta) -> Option<&'a str> {
    let groups = [keys::POD_GROUP_NAME, keys::POD_GROUP, keys::COSCHEDULING_GROUP];
    let is_member = || kind == Pod::KIND && groups.iter().any(|key| owner.label_or_annotation(key).is_some());
    named_workload(owner).filter(|_| kind != PodGroup::KIND && !is_member())
}

/// As the annotation `muster.dev/taken-for` has it.
pub fn qualified(kind: &Kind) -> String {
    format!("{}.{}", kind.name, kind.group).trim_end_matches('.').into()
}

/// Whether it is the Workload of a group of pods that has no object of its own, and has that group's name.
///
/// One that was made ahead of its pods has neither the finalizer nor a past, and is its maker's until they come.
pub fn is_plain_group(workload: &Object<Workload>) -> bool {
    let (meta, status) = (&workload.meta, &workload.body.status);
    let has_past =
        || status.is_finished() || status.is_evicted() || status.conditions.get(AWAITS_REPLACEMENTS).is_some();
    meta.annotations.get(keys::IS_GROUP_WORKLOAD) == Some("true") && (meta.is_guarded() || has_past())
}

/// The kind and UID of what a Workload was made for. An orphan is known by its label, and a plain group has no UID.
pub fn origin<'a>(kinds: &'static Kinds, workload: &'a Object<Workload>) -> Option<(&'static Kind, &'a str)> {
    let (meta, key) = (&workload.meta, workload.meta.key());
    if is_plain_group(workload) {
        return Some((Pod::KIND, ""));
    }
    // The pods of a slice that Kueue has replaced count for its successor.
    let end = workload.body.status.conditions.if_true(FINISHED).filter(|_| meta.is_elastic());
    if end.is_some_and(|end| matches!(&*end.reason, "WorkloadSliceReplaced" | "OutOfSync")) {
        return None;
    }
    let uid = meta.controller.as_ref().map(|owner| &*owner.uid).or_else(|| meta.labels.get(keys::OWNER_UID))?;
    let kinds = OWNERS.iter().map(|(kind, _)| *kind).chain(kinds.described.iter().map(|described| &described.kind));
    let mut kinds = kinds.filter(|kind| meta.controller.as_ref().is_none_or(|owner| owner.is(kind)));
    if let Some(taken_for) = meta.annotations.get(keys::TAKEN_FOR) {
        return kinds.find(|kind| qualified(kind) == taken_for).map(|kind| (kind, uid));
    }
    let name = match &meta.controller {
        Some(owner) => &*owner.name,
        None => meta.name.rsplit_once('-')?.0.split_once('-')?.1,
    };
    kinds.find(|kind| Workload::key_for(kind.group, kind.name, &key.sibling(name), uid) == key).map(|kind| (kind, uid))
}

/// The reconciler of what a Workload names as its owner.
pub fn task_of(kinds: &'static Kinds, workload: &Object<Workload>) -> Option<Task> {
    if is_plain_group(workload) {
        return Some(Task::PlainGroup(workload.meta.key()));
    }
    let owner = workload.meta.controller.as_ref()?;
    let key = || workload.meta.key().sibling(&owner.name);
    let own = OWNERS.iter().find(|(kind, _)| owner.is(kind)).map(|(_, task)| task(key()));
    own.or_else(|| Some(Task::Described(&kinds.of_owner(owner)?.kind, key())))
}

/// The name under which the engine keeps a LocalQueue's usage.
pub fn account_name(local_queue: &Key) -> LocalQueueName {
    local_queue.to_string().as_str().into()
}
