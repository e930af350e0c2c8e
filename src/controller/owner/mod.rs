//! What Jobs and PodGroups have in common: each is admitted through a Workload that it owns.
//!
//! `Owner` is the one view of them that Workloads get. `sync` keeps the Workload in step with it,
//! and `placement` is what an admission adds to its pods.

mod placement;
mod sync;

pub use placement::{Marks, placement};
pub use sync::{is_out_of_step, sync};

use std::sync::Arc;

use super::cache::Cache;
use super::demand::Pods;
use super::step::Task;
use crate::api::builtin::Job;
use crate::api::kueue::{PriorityClassRef, Workload};
use crate::api::meta::{Key, Meta, Object};
use crate::api::pod_group::PodGroup;
use crate::api::{Body, Kind, keys};
use crate::cluster::patch::Target;
use crate::engine::units::Time;
use crate::engine::workload::Start;

const LONGEST_PREFIX: usize = 247;

pub struct Owner<'a> {
    pub target: Target,
    pub meta: &'a Meta,
    pub arrival: u64,
    pub start: Start,
    pub sets: Vec<OwnedSet<'a>>,
    /// Whether it succeeded, and in what words, once it has ended.
    pub outcome: Option<(bool, &'a str)>,
    /// From when it is known to make no pods until it is started again.
    pub rests_at: Time,
    /// Until when it backs off after a start that failed, and why.
    pub backoff: Option<(Time, &'a str)>,
}

pub struct OwnedSet<'a> {
    /// With the counts that its spec asks for.
    pub pods: Pods<'a>,
    /// The fewest pods that it must have room for from now on.
    pub least: u32,
    /// The most pods that it can still use.
    pub most: u32,
    /// The JSON pointer to the template.
    pub pointer: String,
}

/// Its name is the one that Kueue would choose, so that either can adopt what the other admitted.
pub fn workload_key(kind: &Kind, owner: &Meta) -> Key {
    name_workload(kind, &owner.key(), &owner.uid)
}

fn name_workload(kind: &Kind, owner: &Key, uid: &str) -> Key {
    let prefix = format!("{}-{}", kind.name.to_lowercase(), owner.name);
    let digest = sha1_smol::Sha1::from([kind.name, kind.group, &owner.name, uid].join("\n")).digest().to_string();
    owner.sibling(&format!("{}-{}", &prefix[..prefix.floor_char_boundary(LONGEST_PREFIX)], &digest[..5]))
}

/// The kind and UID of the Job or PodGroup that a Workload was made for. An orphan is known by its label.
pub fn origin(workload: &Object<Workload>) -> Option<(&'static Kind, &str)> {
    let meta = &workload.meta;
    [Job::KIND, PodGroup::KIND].into_iter().find_map(|kind| match &meta.controller {
        Some(owner) => {
            let key = meta.key();
            (owner.is(kind) && name_workload(kind, &key.sibling(&owner.name), &owner.uid) == key)
                .then_some((kind, &*owner.uid))
        }
        None => {
            let (uid, (prefix, _)) = meta.labels.get(keys::OWNER_UID).zip(meta.name.rsplit_once('-'))?;
            let key = meta.key();
            (name_workload(kind, &key.sibling(prefix.split_once('-')?.1), uid) == key).then_some((kind, uid))
        }
    })
}

/// The Job or PodGroup that a Workload names as its controller.
pub fn task_of(workload: &Object<Workload>) -> Option<Task> {
    let owner = workload.meta.controller.as_ref()?;
    let key = workload.meta.key().sibling(&owner.name);
    if owner.is(Job::KIND) { Some(Task::Job(key)) } else { owner.is(PodGroup::KIND).then_some(Task::PodGroup(key)) }
}

/// The Workload of an owner. One that has its name but not its UID is nobody's to touch.
pub fn workload_of<'a>(cache: &'a Cache, kind: &Kind, owner: &Meta) -> Option<&'a Arc<Object<Workload>>> {
    let found = cache.workloads.get(&workload_key(kind, owner));
    found.filter(|workload| origin(workload).is_some_and(|(_, uid)| *uid == *owner.uid))
}

pub fn workload_priority_class(name: &str) -> PriorityClassRef {
    PriorityClassRef { group: keys::KUEUE_GROUP.into(), kind: "WorkloadPriorityClass".into(), name: name.into() }
}

impl Owner<'_> {
    pub fn queue(&self) -> Option<&str> {
        self.meta.labels.get(keys::QUEUE_NAME).filter(|name| !name.is_empty())
    }

    /// The class that its priority comes from, and the value if that class exists.
    pub fn priority(&self, cache: &Cache) -> (Option<PriorityClassRef>, Option<i32>) {
        if let Some(name) = self.meta.labels.get(keys::PRIORITY_CLASS).filter(|name| !name.is_empty()) {
            return (
                Some(workload_priority_class(name)),
                cache.workload_priorities.named(name).map(|class| class.body.value),
            );
        }
        let named = self.sets.iter().find_map(|set| set.pods.template.0.as_ref().ok()?.needs.priority_class.as_ref());
        match named.or(cache.default_pod_priority().map(|class| &class.meta.name)) {
            Some(name) => {
                let class = PriorityClassRef {
                    group: "scheduling.k8s.io".into(),
                    kind: "PriorityClass".into(),
                    name: name.to_string(),
                };
                (Some(class), cache.pod_priorities.named(name).map(|class| class.body.value))
            }
            None => (None, Some(0)),
        }
    }

    pub fn max_execution_seconds(&self) -> Result<Option<u32>, String> {
        let parse = |text: &str| {
            let seconds =
                text.parse::<i32>().ok().and_then(|seconds| u32::try_from(seconds).ok()).filter(|seconds| *seconds > 0);
            seconds.ok_or_else(|| {
                format!("The label {} is {text:?}, and must be a whole number of seconds above 0", keys::MAX_EXEC_TIME)
            })
        };
        self.meta.labels.get(keys::MAX_EXEC_TIME).map(parse).transpose()
    }

    /// What is wrong with its labels and annotations. A class that was read before it was deleted still counts.
    pub fn fault(&self, cache: &Cache, workload: &Workload) -> Option<String> {
        let missing_class = match self.priority(cache) {
            (Some(class), None) if workload.spec.priority_class_ref.as_ref() != Some(&class) => {
                Some(format!("{} {} does not exist", class.kind, class.name))
            }
            _ => None,
        };
        let unclear = self.meta.annotations.get(keys::GANG).filter(|value| keys::truth(value).is_none());
        (missing_class.or(self.max_execution_seconds().err()))
            .or_else(|| {
                unclear.map(|value| format!("The annotation {} is {value:?}, and must be true or false", keys::GANG))
            })
            .or_else(|| keys::unsupported(|key| self.meta.label_or_annotation(key)))
    }
}
