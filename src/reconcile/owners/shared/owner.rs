//! The one view that Workloads get of Jobs, described objects, PodGroups and gated pods.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use crate::api::described::Set;
use crate::api::kueue::{MOST_POD_SETS, PriorityClassRef};
use crate::api::replicated::{LeaderWorkerSet, POD_INDEX, StatefulSet, WORKER_INDEX};
use crate::api::topology_request::TopologyRequest;
use crate::api::{Body, Job, Pod, PodGroup};
use crate::api::{Key, Meta, Object, Template, Typed, Workload, keys, meta};
use crate::cluster::Target;
use crate::engine::resource_quota::Footprint;
use crate::engine::units::Time;
use crate::engine::workload::Start;
use crate::state::admission::reserved_count;
use crate::state::naming::{named_workload, origin, prebuilt_name, workload_key};
use crate::state::{Cache, Parked, PodRef};

/// One pod set, before defaults.
#[derive(Clone, Debug)]
pub struct Pods<'a> {
    pub name: Cow<'a, str>,
    pub template: &'a Template,
    pub count: u32,
    pub min_count: u32,
    /// Whether the pods exist behind a gate. Then their defaults are applied, and ResourceQuotas count them already.
    pub exist: bool,
}

/// The name of the only pod set.
pub use crate::api::replicated::MAIN;

pub struct Owner<'a> {
    pub target: Target,
    pub meta: &'a Meta,
    pub queue: Option<&'a str>,
    /// Where its priority and time limit are named.
    pub labels: &'a meta::MetaMap,
    pub arrival: u64,
    /// Where its Workload is, or would be.
    pub workload: Key,
    /// Whether it is a group of pods without an object, for which one of them or their maker stands.
    pub is_plain_group: bool,
    /// Whether someone else makes its Workload, whose spec Muster then never writes.
    pub is_prebuilt: bool,
    /// Whether pods may be added while it runs. They wait behind a gate, and nothing is stopped for them.
    pub is_elastic: bool,
    pub start: Start,
    /// Whether, as a gang, its pods must also find room on nodes.
    pub is_seated: bool,
    pub sets: Vec<OwnedSet<'a>>,
    /// Whether its first pod set holds the sum for all its pods, which differ and come and go.
    pub is_pooled: bool,
    /// What a description says of each of those.
    pub described_sets: &'a [Set],
    /// Whether it could start again after an eviction, on the same Workload and the quota that it holds.
    pub survives_eviction: bool,
    /// What the volume claims that it has yet to make will count for in ResourceQuotas.
    pub volume_claims: Footprint,
    /// The PriorityClass that it names for itself as a whole.
    pub priority_class: Option<&'a str>,
    /// What is wrong with it, beyond what `fault` finds by itself.
    pub flaw: Option<&'a str>,
    /// Why `sets` cannot be admitted as they are, such as members that have not arrived.
    pub lacks: Option<Parked>,
    /// Whether it succeeded, and in what words, once it has ended.
    pub outcome: Option<(bool, &'a str)>,
    /// Set if it will make no more pods and is about to end by itself, so that nothing is gained by evicting it.
    pub ending: Option<Ending>,
    /// Whether it can start again beside old pods that are stuck terminating.
    pub outruns_old_pods: bool,
    /// Pods behind the admission gate that are to take the place of terminating ones, as soon as there is room for both.
    pub replacements: Vec<&'a PodRef>,
    /// From when it is known to start no pods until it is admitted again.
    pub rests_at: Time,
    /// Until when it backs off after a start that failed, and why.
    pub backoff: Option<(Time, &'a str)>,
    /// Set unless it watches over its own start.
    pub progress: Option<Progress>,
    /// How long it lets itself run after each start.
    pub deadline_seconds: Option<u32>,
    /// Whether so little is left to do that it is the last to be evicted.
    pub nearly_done: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// Its pods have done all its work, and its controller has yet to say so.
    Expected,
    /// Its controller has settled the outcome.
    Settled,
}

#[derive(Clone, Copy)]
pub struct Progress {
    /// The pods that are ready or have succeeded.
    pub ready: u32,
    pub of: u32,
    /// The pods that should exist and do not.
    pub absent: u32,
    /// For a gang, how long its pods may take to be on nodes.
    pub bind_within: Option<Duration>,
}

pub struct OwnedSet<'a> {
    /// With the counts that its spec asks for.
    pub pods: Pods<'a>,
    /// The fewest pods that it must have room for from now on.
    pub least: u32,
    /// The most pods that it can still use.
    pub most: u32,
    /// Where the whole template is: `{"pointer": ...}` into the owner, `{"pod": ...}`, or `{"whole": ...}` with the
    /// template itself. `added` lists further containers.
    pub source: Value,
}

pub fn workload_priority_class(name: &str) -> PriorityClassRef {
    PriorityClassRef { group: keys::KUEUE_GROUP.into(), kind: "WorkloadPriorityClass".into(), name: name.into() }
}

pub fn queue_label(meta: &Meta) -> Option<&str> {
    meta.labels.get(keys::QUEUE_NAME).filter(|name| !name.is_empty())
}

/// A label or annotation that holds a count or a time in seconds.
pub fn number(labels: &meta::MetaMap, key: &str) -> Result<Option<u32>, String> {
    let parse = |text: &str| {
        let number = text.trim().parse::<u32>().ok().filter(|number| (1..=i32::MAX.unsigned_abs()).contains(number));
        number.ok_or_else(|| format!("{key} is {text:?}, and must be a whole number above 0"))
    };
    labels.get(key).map(parse).transpose()
}

impl<'a> Owner<'a> {
    /// One that has no pod sets yet, and may be making pods.
    pub fn new<T: Typed>(object: &'a Object<T>) -> Self {
        Self {
            target: Target::of(object),
            meta: &object.meta,
            queue: queue_label(&object.meta),
            labels: &object.meta.labels,
            arrival: object.arrival,
            workload: workload_key(object.body.kind(), &object.meta),
            is_plain_group: false,
            is_prebuilt: prebuilt_name(object.body.kind(), &object.meta).is_some(),
            is_elastic: false,
            start: Start::Waves,
            is_seated: true,
            sets: Vec::new(),
            is_pooled: false,
            described_sets: &[],
            survives_eviction: false,
            volume_claims: Footprint::default(),
            priority_class: None,
            flaw: None,
            lacks: None,
            outcome: None,
            ending: None,
            outruns_old_pods: false,
            replacements: Vec::new(),
            rests_at: Time::NEVER,
            backoff: None,
            progress: None,
            deadline_seconds: None,
            nearly_done: false,
        }
    }

    /// The class that each readable pod set names, with the set's index.
    fn named_classes(&self) -> impl Iterator<Item = (usize, Option<&str>)> {
        let sets = self.sets.iter().enumerate();
        sets.filter_map(|(index, set)| Some((index, set.pods.template.get()?.needs.priority_class.as_deref())))
    }

    /// The classes of the pods that start together.
    fn pod_priority_classes<'b>(&'b self, cache: &'b Cache) -> BTreeSet<Option<&'b str>> {
        let default = cache.default_pod_priority().map(|class| &*class.meta.name);
        self.named_classes()
            .filter(|(index, _)| !self.described_sets.get(*index).is_some_and(|set| set.late))
            .map(|(_, name)| name.or(default))
            .collect()
    }

    /// The class that its priority comes from, and the value if that class exists.
    pub fn priority(&self, cache: &Cache) -> (Option<PriorityClassRef>, Option<i32>) {
        if let Some(name) = self.labels.get(keys::PRIORITY_CLASS).filter(|name| !name.is_empty()) {
            return (
                Some(workload_priority_class(name)),
                cache.workload_priorities.named(name).map(|class| class.body.value),
            );
        }
        let named = self.priority_class.or_else(|| self.named_classes().find_map(|(_, name)| name));
        let name = named.or_else(|| cache.default_pod_priority().map(|class| &*class.meta.name));
        let Some(name) = name else { return (None, Some(0)) };
        let class =
            PriorityClassRef { group: "scheduling.k8s.io".into(), kind: "PriorityClass".into(), name: name.into() };
        (Some(class), cache.pod_priorities.named(name).map(|class| class.body.value))
    }

    /// What the template of a pod set asks of a topology, with the labels that tell its pods' ranks.
    pub fn topology_request(&self, index: usize) -> Option<TopologyRequest> {
        let label = match self.target.kind {
            kind if kind == StatefulSet::KIND => Some(POD_INDEX),
            kind if kind == LeaderWorkerSet::KIND => Some(WORKER_INDEX),
            _ if self.is_plain_group => Some(keys::topology::GROUP_INDEX),
            kind if kind == Job::KIND => Some(keys::topology::JOB_INDEX),
            kind => (kind == PodGroup::KIND).then_some(keys::INDEX),
        };
        let ranks = self.described_sets.get(index).map(|set| set.ranks.clone()).unwrap_or_default();
        let request = TopologyRequest {
            pod_index_label: ranks.pod_index_label.or(label.map(Into::into)),
            sub_group_index_label: ranks.sub_group_index_label,
            sub_group_count: ranks.sub_group_count,
            ..self.sets[index].pods.template.get()?.topology.as_deref().cloned().unwrap_or_default()
        };
        Some(request).filter(|request| *request != TopologyRequest::default())
    }

    /// By pod set, how many pods it needs beyond those that its Workload holds quota for.
    pub fn shortfall(&self, workload: &Workload) -> Vec<u32> {
        let pairs = self.sets.iter().zip(&workload.spec.pod_sets);
        pairs.map(|(owned, set)| owned.least.saturating_sub(reserved_count(workload, set))).collect()
    }

    /// Takes the pods that wait for quota out of its progress, so that no timeout is for them.
    pub fn without_growth(mut self, workload: Option<&Object<Workload>>) -> Self {
        let running = workload.filter(|it| self.is_elastic && it.body.status.reservation().is_some());
        let waiting = running.into_iter().flat_map(|it| self.shortfall(&it.body)).fold(0, u32::saturating_add);
        if let Some(Progress { of, absent, .. }) = &mut self.progress {
            (*of, *absent) = (of.saturating_sub(waiting), absent.saturating_sub(waiting));
        }
        self
    }

    pub fn is_paused(&self) -> bool {
        self.meta.annotations.truth(keys::PAUSED) == Some(true)
    }

    pub fn max_execution_seconds(&self) -> Result<Option<u32>, String> {
        number(self.labels, keys::MAX_EXEC_TIME)
    }

    /// Why it cannot have a Workload yet.
    pub fn unready(&self) -> Option<Parked> {
        let too_many = || Parked::Invalid(format!("Its pods are of more than {MOST_POD_SETS} different sorts"));
        self.lacks.clone().or_else(|| (self.sets.len() > MOST_POD_SETS).then(too_many))
    }

    /// What is wrong with it. A class that its Workload read before the class was deleted still counts.
    pub fn fault(&self, cache: &Cache, known_class: Option<&PriorityClassRef>) -> Option<String> {
        let missing_class = match self.priority(cache) {
            (Some(class), None) if known_class != Some(&class) => {
                Some(format!("{} {} does not exist", class.kind, class.name))
            }
            _ => None,
        };
        // The scheduler would otherwise preempt the lesser members and leave the rest.
        let classes: Vec<&str> =
            self.pod_priority_classes(cache).into_iter().map(|name| name.unwrap_or("none")).collect();
        let mismatch = (self.is_seated && classes.len() > 1)
            .then(|| format!("Its pods must share one priority class, and have: {}", classes.join(", ")));
        let annotations = &self.meta.annotations;
        let unclear = [keys::GANG, keys::COMPLETIONS_FOLLOW, keys::PAUSED, keys::ELASTIC].into_iter().find_map(|key| {
            annotations
                .get(key)
                .filter(|value| keys::truth(value).is_none())
                .map(|value| format!("{key} is {value:?}, and must be true or false"))
        });
        let numbers =
            [keys::MIN_PARALLELISM, keys::SCHEDULE_TIMEOUT].into_iter().find_map(|key| number(annotations, key).err());
        (self
            .flaw
            .map(str::to_owned)
            .or(missing_class)
            .or(mismatch)
            .or(unclear)
            .or(numbers)
            .or(self.max_execution_seconds().err()))
        .or_else(|| keys::unsupported(|key| self.meta.label_or_annotation(key)))
        .or_else(|| {
            let rule =
                "is for Jobs and kinds such as Ray's, and does not go with a prebuilt Workload or partial admission";
            (self.meta.is_elastic() && !self.is_elastic).then(|| format!("{} {rule}", keys::ELASTIC))
        })
        .or_else(|| {
            let is_ignored =
                !self.is_prebuilt && named_workload(self.meta).is_some_and(|name| *name != *self.workload.name);
            is_ignored
                .then(|| format!("{} is not for a PodGroup, and in a group of pods must name that", keys::PREBUILT))
        })
        .or_else(|| {
            let is_on_it = |key: &&&str| self.meta.label_or_annotation(key).is_some();
            let is_repeated =
                self.sets.iter().any(|set| set.pods.template.get().is_some_and(|it| it.topology.is_some()));
            let is_above_its_pods = self.target.kind != Pod::KIND && !self.is_plain_group && !is_repeated;
            let key = keys::topology::REQUESTS.iter().filter(|_| is_above_its_pods).find(is_on_it)?;
            Some(format!("{key} is read only from the annotations of a pod template"))
        })
    }
}

/// The Workload of an owner. One that has its name but not its UID is nobody's to touch.
pub fn workload_of<'a>(cache: &'a Cache, owner: &Owner) -> Option<&'a Object<Workload>> {
    let uid = if owner.is_plain_group { "" } else { &*owner.meta.uid };
    cache
        .workloads
        .get(&owner.workload)
        .map(|workload| &**workload)
        .filter(|workload| origin(cache.kinds, workload).is_some_and(|(_, own)| own == uid))
}
