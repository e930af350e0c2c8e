//! The observer's own books: the objects of each piece of work, and what it is charged.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use muster_e2e::{Change, View, kinds::*};
use serde_json::Value;

use super::{
    places::Places,
    quota::{Usage, add},
    settings::RESOURCES,
};
use crate::stage::POOL;

const MEMO: &str = "muster.dev/memo";
pub(super) const INDEX: &str = "batch.kubernetes.io/job-completion-index";

#[derive(Clone, Default)]
pub struct Work {
    /// Its Job or PodGroup.
    pub owner: Option<Change>,
    pub workload: Option<Change>,
    /// How often it was started or evicted.
    pub turns: u32,
    /// How many pods it has ever had.
    pub made: usize,
    /// That of its last change.
    pub revision: u64,
    pub(super) name: String,
    pub(super) namespace: String,
    /// The ClusterQueue that last admitted it.
    pub(super) queue: String,
    /// By UID, ended ones included.
    pods: BTreeMap<String, Pod>,
    pub(super) reserved: Usage,
    pub(super) charge: Usage,
    /// Muster's next or present reservation for it was decided after this revision.
    pub(super) undecided_at: u64,
    /// The last revision of its Workload that is no memo, which Muster writes in one step with the status after it.
    stated_at: u64,
    /// The revision of its last reservation.
    pub(super) reserved_at: u64,
    /// Its last topology assignment.
    pub(super) places: Places,
    /// The revision that stored it.
    pub(super) placed_at: u64,
    /// Those that were replaced since it last started, and when.
    pub(super) former_places: Vec<(Places, Duration)>,
    /// The lowest and the highest that it has had.
    pub(super) priorities: Option<(i64, i64)>,
    /// How many pods must succeed: a group's size, or a Job's completions as they were submitted.
    pub(super) size: i64,
    /// The indexes that have succeeded, or the UIDs of the pods where there are none.
    pub(super) succeeded: BTreeSet<String>,
    pub(super) made_since_reserved: usize,
    pub(super) stragglers: usize,
    pub(super) was_stopped: bool,
    /// Whether its tenant has lowered its parallelism.
    pub(super) was_shrunk: bool,
    /// Whether the API server has refused a pod of its gang's last start.
    pub(super) was_refused: bool,
    started: bool,
    is_job: bool,
}

#[derive(Clone)]
struct Pod {
    object: Change,
    born_at: u64,
    bound_at: Option<u64>,
    standing: Standing,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Counted,
    /// The Job controller made it for a Job that was deleted, or twice.
    Straggler,
    /// It appeared without a gate beside a terminating pod, so Muster learns of it only when its watch does.
    Unheld,
    /// It outlasted its Workload's admission, and is charged apart from the next.
    Stranded,
}

pub(super) fn piece_of(object: &Change) -> &str {
    let is_named_group = annotation(object, "kueue.x-k8s.io/is-group-workload") == "true"
        && object.text("/metadata/ownerReferences/0/kind") != STATEFUL_SET.name;
    let names = [object.made_for(), object.text("/metadata/ownerReferences/0/name")];
    let belongs = |name: &&str| object.kind != POD_GROUP && !is_named_group && !name.is_empty();
    names.into_iter().find(belongs).unwrap_or(object.name())
}

/// Whether it is a group's member that a Workload of its own admitted. It is charged as a piece of its own name.
pub(super) fn is_extra(object: &Change, piece: &str) -> bool {
    object.kind == POD && object.name() != piece && annotation(object, "kueue.x-k8s.io/workload").starts_with("pod-")
}

pub(super) fn annotation<'a>(object: &'a Change, key: &str) -> &'a str {
    object.at("/metadata/annotations")[key].as_str().unwrap_or_default()
}

pub(super) fn named<'a>(list: &'a [Value], name: &Value) -> &'a Value {
    list.iter().find(|item| item["name"] == *name).unwrap_or(&Value::Null)
}

/// From its admission, by the stored times.
pub(super) fn seconds_until_eviction(workload: &Change) -> i64 {
    let second = |kind| workload.condition(kind).text("/lastTransitionTime").parse().map_or(0, Timestamp::as_second);
    second("Evicted") - second("Admitted")
}

/// Each pod set's template, how many of its pods are reserved, and its flavors.
pub(super) fn grants(workload: &Change) -> impl Iterator<Item = (&Value, i64, &Value)> {
    workload.items("/spec/podSets").iter().map(|set| {
        let [assignment, reclaimable] = ["/status/admission/podSetAssignments", "/status/reclaimablePods"]
            .map(|list| named(workload.items(list), &set["name"]));
        let count = assignment.number("/count").min(set.number("/count") - reclaimable.number("/count"));
        (&set["template"], count, &assignment["flavors"])
    })
}

/// A deleted Workload gives up its quota with the write that notes the end of its run, and goes once that is in the record.
fn is_over(workload: &Change) -> bool {
    let started = &workload.condition("Admitted")["lastTransitionTime"];
    let is_noted = || {
        let memo: Value = serde_json::from_str(annotation(workload, "muster.dev/memo")).unwrap_or_default();
        memo.items("/runs").iter().any(|run| run["started"] == *started && run["outcome"] != "Running")
    };
    workload.shows("Finished=True") || (workload.is_terminating() && is_noted())
}

/// From the templates, since the admission's own sum is one of the things in question.
fn reservation(workload: &Change) -> Usage {
    let mut usage = Usage::new();
    for (template, count, flavors) in grants(workload).filter(|(_, count, _)| *count > 0) {
        for resource in RESOURCES {
            let slot = (flavors[resource].text("").into(), resource.into());
            add(&mut usage, slot, template.requested(resource) * i128::from(count));
        }
    }
    usage
}

/// A pod is in the flavor that its node selector names, whatever its Workload says.
pub(super) fn requests<'a>(pods: impl Iterator<Item = &'a Change>) -> Usage {
    let mut usage = Usage::new();
    for pod in pods {
        let flavor = pod.at("/spec/nodeSelector")[POOL].text("");
        RESOURCES.into_iter().for_each(|it| add(&mut usage, (flavor.into(), it.into()), pod.requested(it)));
    }
    usage
}

impl Work {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn objects(&self) -> impl Iterator<Item = &Change> {
        self.owner.iter().chain(&self.workload).chain(self.pods())
    }

    pub fn pods(&self) -> impl Iterator<Item = &Change> {
        self.pods.values().map(|pod| &pod.object)
    }

    /// How many of its pods have no gate and have not ended.
    pub fn live(&self) -> usize {
        self.live_pods().count()
    }

    /// Whether its reservation has passed its checks.
    pub fn has_started(&self) -> bool {
        self.started
    }

    /// What it knows of the pod that a change is to.
    pub(super) fn pod(&self, change: &Change) -> Option<&Change> {
        self.pods.get(change.uid()).map(|pod| &pod.object)
    }

    pub(super) fn born_at(&self, change: &Change) -> u64 {
        self.pods.get(change.uid()).map_or(0, |pod| pod.born_at)
    }

    fn live_as(&self, standings: &'static [Standing]) -> impl Iterator<Item = &Change> {
        let pods = self.pods.values().filter(|pod| standings.contains(&pod.standing)).map(|pod| &pod.object);
        pods.filter(|pod| pod.is_live_pod() && !pod.is_gated() && !is_extra(pod, &self.name))
    }

    /// Those that its reservation is for.
    pub(super) fn live_pods(&self) -> impl Iterator<Item = &Change> {
        self.live_as(&[Standing::Counted, Standing::Unheld])
    }

    pub(super) fn charged_pods(&self) -> impl Iterator<Item = &Change> {
        self.live_as(&[Standing::Counted, Standing::Stranded])
    }

    pub(super) fn stranded_pods(&self) -> impl Iterator<Item = &Change> {
        self.live_as(&[Standing::Stranded])
    }

    /// Its pods that take room on a node, each with the revision that bound it.
    pub(super) fn bound(&self) -> impl Iterator<Item = (&Change, u64)> {
        let counts = |pod: &&Pod| pod.object.is_live_pod() && !is_extra(&pod.object, &self.name);
        self.pods.values().filter(counts).filter_map(|pod| Some((&pod.object, pod.bound_at?)))
    }

    pub(super) fn shows(&self, pattern: &str) -> bool {
        self.workload.as_ref().is_some_and(|workload| workload.shows(pattern))
    }

    pub(super) fn has_admission(&self) -> bool {
        self.workload.as_ref().is_some_and(View::has_admission)
    }

    pub(super) fn is_evicted(&self) -> bool {
        self.has_admission() && self.shows("Evicted=True")
    }

    pub(super) fn is_moving(&self) -> bool {
        self.has_admission() && self.shows("Evicted=True/Moved")
    }

    pub(super) fn is_placed(&self) -> bool {
        self.has_admission() && !self.places.is_empty()
    }

    fn is_stopped(&self) -> bool {
        self.is_evicted() || self.workload.iter().any(|workload| workload.at("/spec/active") == false)
    }

    /// Whether it has quota, nobody has deleted, deactivated or evicted it, and it has not ended.
    pub(super) fn may_run(&self) -> bool {
        !self.reserved.is_empty() && !self.is_stopped() && !self.is_deleted() && !self.has_ended()
    }

    pub(super) fn is_deleted(&self) -> bool {
        match self.workload.as_ref() {
            None => true,
            Some(workload) if workload.is_terminating() => true,
            Some(_) if self.is_job || self.owner.is_some() => self.owner.iter().all(View::is_terminating),
            Some(workload) if workload.text("/metadata/ownerReferences/0/kind") == POD_GROUP.name => true,
            Some(_) => self.made > 0 && self.pods().all(View::is_terminating),
        }
    }

    /// Whether its owner or its pods say so, whatever its Workload does.
    pub(super) fn has_ended(&self) -> bool {
        match &self.owner {
            Some(job) if self.is_job => {
                ["SuccessCriteriaMet=True", "Complete=True", "FailureTarget=True"].iter().any(|it| job.shows(it))
            }
            Some(group) => matches!(group.phase(), "Succeeded" | "Failed"),
            None if self.size > 0 => self.succeeded.len() as i64 >= self.size,
            None => self.made > 0 && !self.pods().any(Change::is_live_pod),
        }
    }

    /// Whether its tenant runs it.
    pub(super) fn is_plain(&self) -> bool {
        self.size == 0 && self.workload.iter().all(|workload| workload.items("/metadata/ownerReferences").is_empty())
    }

    /// Whether it is the Workload of a member that is still gated, and that its group may yet take in.
    pub(super) fn is_for_gated_member(&self) -> bool {
        self.made == 0 && self.workload.iter().any(|it| it.text("/metadata/ownerReferences/0/kind") == POD.name)
    }

    pub(super) fn is_job(&self) -> bool {
        self.is_job
    }

    pub(super) fn is_group(&self) -> bool {
        self.size > 0 && !self.is_job
    }

    pub(super) fn is_gang(&self) -> bool {
        self.is_group() || self.owner.iter().any(|job| annotation(job, "muster.dev/gang") == "true")
    }

    pub(super) fn has_templates(&self) -> bool {
        self.owner.iter().any(|group| group.at("/spec/subsets/0/template").is_object())
    }

    pub(super) fn after(&self, change: &Change, now: Duration) -> Self {
        let mut work =
            Self { namespace: change.text("/metadata/namespace").into(), revision: change.revision(), ..self.clone() };
        match change.kind {
            WORKLOAD => work.follow_workload(self, change, now),
            POD => work.follow_pod(change),
            _ => work.follow_owner(change),
        }
        work.settle_charge();
        work
    }

    /// For a member that has moved from a Workload of its own into its group's.
    pub(super) fn forget(&mut self, pod: &Change) {
        self.pods.remove(pod.uid());
        self.settle_charge();
    }

    fn settle_charge(&mut self) {
        let mut charge = requests(self.live_as(&[Standing::Counted]));
        for (slot, amount) in self.reserved.iter().filter(|_| !self.has_ended()) {
            let charged = charge.entry(slot.clone()).or_default();
            *charged = (*charged).max(*amount);
        }
        requests(self.stranded_pods()).into_iter().for_each(|(slot, amount)| add(&mut charge, slot, amount));
        self.charge = charge;
    }

    fn follow_owner(&mut self, owner: &Change) {
        let is_larger = |old: &Change| old.number("/spec/parallelism") > owner.number("/spec/parallelism");
        self.was_shrunk |=
            !annotation(owner, "kueue.x-k8s.io/elastic-job").is_empty() && self.owner.iter().any(is_larger);
        (self.owner, self.is_job) = (Some(owner.clone()).filter(|_| !owner.removed), owner.kind == JOB);
        if self.size == 0 {
            let replicas = owner.items("/spec/subsets").iter().map(|subset| subset.number("/replicas")).sum();
            self.size = owner
                .number("/spec/completions")
                .max(owner.number("/spec/minMember"))
                .max(replicas)
                .max(owner.number("/spec/replicas"));
        }
        self.was_refused &= owner.phase() == "Pending";
        self.was_refused |= owner.shows("PodGroupScheduled=False/CreateRefused");
    }

    fn follow_workload(&mut self, before: &Self, workload: &Change, now: Duration) {
        self.workload = Some(workload.clone()).filter(|_| !workload.removed);
        let holds = self.has_admission();
        self.reserved = if holds && !is_over(workload) { reservation(workload) } else { Usage::new() };
        self.started = holds && (self.started || workload.shows("Admitted=True"));
        self.turns += u32::from(self.started && !before.started) + u32::from(self.is_evicted() && !before.is_evicted());
        self.was_stopped |= self.is_stopped();
        let priority = workload.number("/spec/priority");
        let (lowest, highest) = self.priorities.unwrap_or((priority, priority));
        self.priorities = Some((lowest.min(priority), highest.max(priority)));

        match before.workload.as_ref().filter(|old| !old.has_admission()) {
            Some(_) if holds => {}
            // Muster gave this reason from the version before, so it had not decided to admit it by then.
            Some(old) if old.condition("QuotaReserved") != workload.condition("QuotaReserved") => {
                self.undecided_at = before.stated_at;
            }
            None if !holds || before.workload.is_none() => self.undecided_at = workload.revision(),
            _ => {}
        }
        let is_memo = |old: &Change| {
            old.at("/status") == workload.at("/status") && annotation(old, MEMO) != annotation(workload, MEMO)
        };
        if !before.workload.as_ref().is_some_and(is_memo) {
            self.stated_at = workload.revision();
        }
        let starts = holds && (!before.has_admission() || (before.is_moving() && !self.is_evicted()));
        if holds {
            self.places = Places::of(workload);
        }
        if self.places != before.places {
            self.former_places.push((before.places.clone(), now));
            self.placed_at = workload.revision();
        }
        if starts {
            self.former_places.clear();
            self.placed_at = workload.revision();
            self.reserved_at = workload.revision();
            (self.queue, self.made_since_reserved) = (workload.text("/status/admission/clusterQueue").into(), 0);
            if self.has_templates() {
                self.succeeded.clear();
            }
        }
        let listed = annotation(workload, "muster.dev/stranded-pods");
        for Pod { object, standing, .. } in self.pods.values_mut().filter(|_| !holds && !workload.removed) {
            if object.is_terminating() && (listed.contains(object.name()) || listed.contains(object.uid())) {
                *standing = Standing::Stranded;
            }
        }
    }

    fn follow_pod(&mut self, change: &Change) {
        let mut pod = self.pods.remove(change.uid()).unwrap_or_else(|| {
            let standing = self.standing_of_new(change);
            self.made += 1;
            self.made_since_reserved += 1;
            self.stragglers += usize::from(standing == Standing::Straggler);
            Pod { object: change.clone(), born_at: change.revision(), bound_at: None, standing }
        });
        pod.object = change.clone();
        pod.bound_at = pod.bound_at.or(change.at("/spec/nodeName").is_string().then_some(change.revision()));
        if let Ok(size) = annotation(change, "kueue.x-k8s.io/pod-group-total-count").parse() {
            self.size = size;
        }
        if change.phase() == "Succeeded" {
            self.succeeded.insert(self.index_of(change));
        }
        if !change.removed {
            self.pods.insert(change.uid().into(), pod);
        }
    }

    fn index_of(&self, pod: &Change) -> String {
        match annotation(pod, INDEX) {
            _ if self.has_templates() => {
                format!("{}/{}", pod.label("muster.dev/subset"), pod.label("muster.dev/index"))
            }
            "" => pod.uid().into(),
            index => index.into(),
        }
    }

    /// The Job controller repeats a create whose answer was lost, and so can exceed the Job's own size for a moment.
    fn standing_of_new(&self, pod: &Change) -> Standing {
        let staying = || self.pods().filter(|pod| pod.is_live_pod() && !pod.is_terminating());
        let is_surplus = |job: &Change| {
            let (index, left) = (self.index_of(pod), self.size - self.succeeded.len() as i64);
            staying().count() as i64 >= job.number("/spec/parallelism").min(left)
                || self.succeeded.contains(&index)
                || staying().any(|other| self.index_of(other) == index)
        };
        if self.is_job && self.owner.iter().all(|job| job.is_terminating() || is_surplus(job)) {
            Standing::Straggler
        } else if self.is_job && !pod.is_gated() && self.live_pods().any(View::is_terminating) {
            Standing::Unheld
        } else {
            Standing::Counted
        }
    }
}
