//! The observer's own books: the objects of each piece of work, and the thousandths of a CPU that it is charged.

use std::collections::{BTreeMap, BTreeSet};

use muster_e2e::{Change, View, kinds::*, quantity::millis};

use super::Observer;

#[derive(Clone, Default)]
pub struct Work {
    /// Its Job or PodGroup.
    pub owner: Option<Change>,
    pub workload: Option<Change>,
    /// By UID, ended ones included.
    pub pods: BTreeMap<String, Change>,
    /// What its pods request that have no gate and have not ended.
    pub live: i128,
    /// How often it was admitted or evicted.
    pub turns: u32,
    pub was_preempted: bool,
    /// That of its last change.
    pub revision: u64,
    /// The ClusterQueue that last admitted it.
    pub(super) queue: String,
    pub(super) namespace: String,
    pub(super) reserved: i128,
    /// The pods that were made since it was last admitted, and those of them that have succeeded.
    pub(super) made: usize,
    pub(super) succeeded: BTreeSet<String>,
    pub(super) stragglers: BTreeSet<String>,
    had_job: bool,
}

pub(super) fn piece_of(object: &Change) -> &str {
    let names = [object.made_for(), object.text("/metadata/ownerReferences/0/name")];
    names.into_iter().find(|name| object.kind != POD_GROUP && !name.is_empty()).unwrap_or(object.name())
}

/// What a Workload asks for, as its template says.
pub(super) fn need(workload: &Change) -> i128 {
    workload.at("/spec/podSets/0/template").requested("cpu") * i128::from(wanted(workload))
}

fn wanted(workload: &Change) -> i64 {
    workload.number("/spec/podSets/0/count") - workload.number("/status/reclaimablePods/0/count")
}

fn reservation(workload: &Change) -> i128 {
    if !workload.has_admission() || workload.shows("Finished=True") {
        return 0;
    }
    let count = workload.number("/status/admission/podSetAssignments/0/count").min(wanted(workload));
    // From the template, since the admission's own sum is one of the things in question.
    workload.at("/spec/podSets/0/template").requested("cpu") * i128::from(count)
}

impl Work {
    pub fn objects(&self) -> impl Iterator<Item = &Change> {
        self.owner.iter().chain(&self.workload).chain(self.pods.values())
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

    /// Whether nobody has deleted it or evicted it, and it has not finished.
    pub(super) fn may_run(&self) -> bool {
        self.reserved > 0 && !self.is_evicted() && !self.is_deleted()
    }

    pub(super) fn is_deleted(&self) -> bool {
        let Some(workload) = self.workload.as_ref().filter(|workload| !workload.is_terminating()) else { return true };
        match workload.text("/metadata/ownerReferences/0/kind") {
            "" => self.had_job,
            "Pod" => self.pods.values().all(View::is_terminating),
            _ => self.owner.iter().all(View::is_terminating),
        }
    }

    pub(super) fn charge(&self) -> i128 {
        self.reserved.max(self.live)
    }

    /// How many pods its PodGroup needs, if it has one.
    pub(super) fn gang_size(&self) -> Option<i64> {
        self.owner
            .as_ref()
            .filter(|owner| owner.kind == POD_GROUP)
            .map(|group| group.number("/spec/subsets/0/replicas"))
    }

    pub(super) fn after(&self, change: &Change) -> Self {
        let mut work =
            Self { namespace: change.text("/metadata/namespace").into(), revision: change.revision(), ..self.clone() };
        let present = Some(change.clone()).filter(|_| !change.removed);
        match change.kind {
            WORKLOAD => {
                work.reserved = present.as_ref().map_or(0, reservation);
                work.workload = present;
                if work.has_admission() && !self.has_admission() {
                    work.queue = change.text("/status/admission/clusterQueue").into();
                    (work.made, work.succeeded, work.turns) = (0, BTreeSet::new(), work.turns + 1);
                }
                work.turns += u32::from(work.is_evicted() && !self.is_evicted());
                work.was_preempted |= change.shows("Evicted=True/Preempted");
            }
            POD => work.follow_pod(change),
            kind => (work.owner, work.had_job) = (present, kind == JOB),
        }
        work
    }

    /// The Job controller repeats a create whose answer was lost, and so can exceed the Job's own size for a moment.
    fn has_pod_too_many(&self) -> bool {
        let staying = self.pods.values().filter(|pod| pod.is_live_pod() && !pod.is_terminating()).count() as i64;
        self.may_run() && self.owner.iter().any(|job| staying > job.number("/spec/parallelism"))
    }

    fn follow_pod(&mut self, pod: &Change) {
        let uid = pod.uid().to_owned();
        if self.pods.insert(uid.clone(), pod.clone()).is_none() {
            self.made += 1;
            if self.had_job && (self.owner.iter().all(View::is_terminating) || self.has_pod_too_many()) {
                self.stragglers.insert(uid.clone());
            }
        }
        if pod.phase() == "Succeeded" {
            self.succeeded.insert(pod.label("muster.dev/index").into());
        }
        if pod.removed {
            self.pods.remove(&uid);
        }
        let counts = |pod: &&Change| pod.is_live_pod() && !pod.is_gated() && !self.stragglers.contains(pod.uid());
        self.live = self.pods.values().filter(counts).map(|pod| pod.requested("cpu")).sum();
    }
}

/// A ClusterQueue's quota, and the most that it may use.
pub(super) fn limits(queue: &Change) -> (i128, Option<i128>) {
    let cpu = queue.at("/spec/resourceGroups/0/flavors/0/resources/0");
    let (nominal, borrowing) = (millis(&cpu["nominalQuota"]), &cpu["borrowingLimit"]);
    (nominal, (!borrowing.is_null()).then(|| nominal + millis(borrowing)))
}

impl Observer {
    pub(super) fn usage(&self, queue: &str) -> i128 {
        self.works.values().filter(|work| work.queue == queue).map(Work::charge).sum()
    }

    /// A queue and all that share its cohort.
    pub(super) fn cohort_of(&self, queue: &str) -> impl Iterator<Item = &Change> {
        let cohort = self.queues.get(queue).map_or("", |queue| queue.text("/spec/cohortName"));
        let shares = move |other: &&Change| !cohort.is_empty() && other.text("/spec/cohortName") == cohort;
        self.queues.values().filter(move |other| other.name() == queue || shares(other))
    }
}
