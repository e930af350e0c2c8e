//! Which Workload belongs to which owner. A Workload is Muster's to run only if its name proves it.

use super::task::Task;
use crate::api::described::Kinds;
use crate::api::{Body, Job, Key, Kind, Meta, Object, Pod, PodGroup, Workload, keys};
use crate::engine::units::LocalQueueName;

type Reconciler = fn(Key) -> Task;

const OWNERS: [(&Kind, Reconciler); 3] =
    [(Job::KIND, Task::Job), (PodGroup::KIND, Task::PodGroup), (Pod::KIND, Task::Pod)];

pub fn workload_key(kind: &Kind, owner: &Meta) -> Key {
    Workload::key_for(kind.group, kind.name, &owner.key(), &owner.uid)
}

/// Whether it is the Workload of a group of pods that has no object of its own, and has that group's name.
pub fn is_plain_group(workload: &Object<Workload>) -> bool {
    workload.meta.annotations.get(keys::IS_GROUP_WORKLOAD) == Some("true")
}

/// The kind and UID of what a Workload was made for. An orphan is known by its label, and a plain group has no UID.
pub fn origin<'a>(kinds: &'static Kinds, workload: &'a Object<Workload>) -> Option<(&'static Kind, &'a str)> {
    let (meta, key) = (&workload.meta, workload.meta.key());
    if is_plain_group(workload) {
        return Some((Pod::KIND, ""));
    }
    let (name, uid) = match &meta.controller {
        Some(owner) => (&*owner.name, &*owner.uid),
        None => (meta.name.rsplit_once('-')?.0.split_once('-')?.1, meta.labels.get(keys::OWNER_UID)?),
    };
    let kinds = OWNERS.iter().map(|(kind, _)| *kind).chain(kinds.described.iter().map(|described| &described.kind));
    let mut kinds = kinds.filter(|kind| meta.controller.as_ref().is_none_or(|owner| owner.is(kind)));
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
