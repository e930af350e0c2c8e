//! One of the twins as last seen: its Job, and every pod that it has had.

use std::collections::{BTreeMap, BTreeSet};

use muster_e2e::{Change, View, kinds};

/// The annotation of a pod that a step disrupts. It holds the step's number.
pub const DISRUPTED: &str = "twin.muster.dev/disrupted";
const TRACKED: &str = "batch.kubernetes.io/job-tracking";

pub struct Side {
    pub namespace: &'static str,
    pub job: Change,
    /// By UID, including those that are gone.
    pub pods: BTreeMap<String, Change>,
    /// The UIDs of those that were deleted before they had ended.
    pub stopped: BTreeSet<String>,
}

impl Side {
    pub fn new(namespace: &'static str) -> Self {
        let job = Change::new(kinds::JOB, serde_json::Value::Null);
        Self { namespace, job, pods: BTreeMap::new(), stopped: BTreeSet::new() }
    }

    pub fn note(&mut self, change: Change) {
        if change.kind == kinds::JOB {
            self.job = change;
            return;
        }
        if !change.has_ended() && (change.is_terminating() || change.removed) {
            self.stopped.insert(change.uid().into());
        }
        self.pods.insert(change.uid().into(), change);
    }

    pub fn live(&self) -> impl Iterator<Item = &Change> {
        self.pods.values().filter(|pod| pod.is_live_pod())
    }

    pub fn active(&self) -> impl Iterator<Item = &Change> {
        self.live().filter(|pod| !pod.is_terminating())
    }

    pub fn terminating(&self) -> impl Iterator<Item = &Change> {
        self.live().filter(|pod| pod.is_terminating())
    }

    pub fn running(&self) -> impl Iterator<Item = &Change> {
        self.active().filter(|pod| pod.phase() == "Running")
    }

    /// The CPUs that its pods may be using.
    pub fn usage(&self) -> i64 {
        self.live().filter(|pod| !pod.is_gated()).count() as i64
    }

    pub fn is_suspended(&self) -> bool {
        self.job.at("/spec/suspend") == true
    }

    /// Whether the Job's outcome is settled, although its pods may still be stopping.
    pub fn is_ending(&self) -> bool {
        self.is_over() || self.job.shows("FailureTarget=True") || self.job.shows("SuccessCriteriaMet=True")
    }

    pub fn is_over(&self) -> bool {
        self.job.removed || self.job.shows("Complete=True") || self.job.shows("Failed=True")
    }
}

/// What is read of a Job's pod.
pub trait Member: View {
    fn annotation(&self, key: &str) -> Option<&str> {
        self.at("/metadata/annotations")[key].as_str()
    }

    fn index(&self) -> Option<i64> {
        self.annotation("batch.kubernetes.io/job-completion-index")?.parse().ok()
    }

    fn restarts(&self) -> i64 {
        self.number("/status/containerStatuses/0/restartCount")
    }

    /// Pods that are equal in this are interchangeable.
    fn place(&self) -> (Option<i64>, i64) {
        (self.index(), self.restarts())
    }

    fn disrupted_at(&self) -> Option<usize> {
        self.annotation(DISRUPTED)?.parse().ok()
    }

    /// Whether the Job controller has yet to count it, or to let it go uncounted.
    fn is_tracked(&self) -> bool {
        self.items("/metadata/finalizers").iter().any(|finalizer| finalizer == TRACKED)
    }
}

impl Member for Change {}
