//! Which Workload belongs to which owner. A Workload is Muster's to run only if its name proves it.

use super::Owner;
use crate::api::builtin::{Job, Pod};
use crate::api::kueue::Workload;
use crate::api::meta::{Key, Meta, Object};
use crate::api::pod_group::PodGroup;
use crate::api::{Body, Kind, keys};
use crate::controller::cache::Cache;
use crate::controller::step::Task;

const LONGEST_PREFIX: usize = 247;

type Reconciler = fn(Key) -> Task;
const OWNERS: [(&Kind, Reconciler); 3] =
    [(Job::KIND, Task::Job), (PodGroup::KIND, Task::PodGroup), (Pod::KIND, Task::Pod)];

/// Its name is the one that Kueue would choose, so that either can adopt what the other admitted.
pub fn workload_key(kind: &Kind, owner: &Meta) -> Key {
    name_workload(kind, &owner.key(), &owner.uid)
}

fn name_workload(kind: &Kind, owner: &Key, uid: &str) -> Key {
    let prefix = format!("{}-{}", kind.name.to_lowercase(), owner.name);
    let digest = sha1_smol::Sha1::from([kind.name, kind.group, &owner.name, uid].join("\n")).digest().to_string();
    owner.sibling(&format!("{}-{}", &prefix[..prefix.floor_char_boundary(LONGEST_PREFIX)], &digest[..5]))
}

/// Whether it is the Workload of a group of pods that has no object of its own, and has that group's name.
pub fn is_batch(workload: &Object<Workload>) -> bool {
    workload.meta.annotations.get(keys::IS_GROUP_WORKLOAD) == Some("true")
}

/// The kind and UID of what a Workload was made for. An orphan is known by its label, and a batch has no UID.
pub fn origin(workload: &Object<Workload>) -> Option<(&'static Kind, &str)> {
    let (meta, key) = (&workload.meta, workload.meta.key());
    if is_batch(workload) {
        return Some((Pod::KIND, ""));
    }
    let (name, uid) = match &meta.controller {
        Some(owner) => (&*owner.name, &*owner.uid),
        None => (meta.name.rsplit_once('-')?.0.split_once('-')?.1, meta.labels.get(keys::OWNER_UID)?),
    };
    let mut kinds =
        OWNERS.iter().map(|(kind, _)| *kind).filter(|kind| meta.controller.as_ref().is_none_or(|owner| owner.is(kind)));
    kinds.find(|kind| name_workload(kind, &key.sibling(name), uid) == key).map(|kind| (kind, uid))
}

/// The reconciler of what a Workload names as its owner.
pub fn task_of(workload: &Object<Workload>) -> Option<Task> {
    if is_batch(workload) {
        return Some(Task::Batch(workload.meta.key()));
    }
    let owner = workload.meta.controller.as_ref()?;
    OWNERS.iter().find(|(kind, _)| owner.is(kind)).map(|(_, task)| task(workload.meta.key().sibling(&owner.name)))
}

/// The Workload of an owner. One that has its name but not its UID is nobody's to touch.
pub fn workload_of<'a>(cache: &'a Cache, owner: &Owner) -> Option<&'a Object<Workload>> {
    let uid = if owner.is_batch { "" } else { &*owner.meta.uid };
    cache
        .workloads
        .get(&owner.workload)
        .map(|workload| &**workload)
        .filter(|workload| origin(workload).is_some_and(|(_, own)| own == uid))
}
