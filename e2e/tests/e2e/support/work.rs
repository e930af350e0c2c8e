//! A Job or a PodGroup, together with its Workload and its pods.

use std::ops::Deref;

use muster_e2e::{Change, kubelet};

use super::*;

pub struct Work<'s> {
    object: Object<'s>,
    pub uid: String,
}

impl<'s> Deref for Work<'s> {
    type Target = Object<'s>;

    fn deref(&self) -> &Self::Target {
        &self.object
    }
}

impl<'s> Work<'s> {
    #[track_caller]
    pub fn new(object: Object<'s>) -> Self {
        Self { uid: object.now().uid().into(), object }
    }

    /// Waits until it has had a Workload.
    #[track_caller]
    pub fn workload(&self) -> Object<'s> {
        let ours = |workload: &Change| workload.label("kueue.x-k8s.io/job-uid") == self.uid;
        let workload = self.story.journal.first(&self.describe("has a Workload"), WORKLOAD, ours).unwrap();
        self.story.object(WORKLOAD, workload.name())
    }

    /// Waits until exactly `count` pods live, all of them running and staying, and returns them.
    #[track_caller]
    pub fn runs(&self, count: usize) -> Vec<Change> {
        self.has_live(count, "running", |pod| pod.phase() == "Running" && !pod.is_terminating())
    }

    /// Waits until exactly `count` pods live, all of them terminating.
    #[track_caller]
    pub fn drains(&self, count: usize) {
        self.has_live(count, "terminating", Change::is_terminating);
    }

    #[track_caller]
    fn has_live(&self, count: usize, state: &str, is_so: impl Fn(&Change) -> bool) -> Vec<Change> {
        let what = self.describe(&format!("has {count} live pods, all {state}"));
        let found = self.story.journal.until(&what, |history| {
            Some(history.live_pods(&self.name)).filter(|pods| pods.len() == count && pods.iter().all(&is_so))
        });
        found.unwrap()
    }

    /// How many pods it has ever had.
    #[track_caller]
    pub fn pods_made(&self) -> usize {
        self.story.history().pods(&self.name).len()
    }

    /// Asserts that it waits for `reason` and has never had a pod, even once all has settled. Returns
    /// the message.
    #[track_caller]
    pub fn is_held(&self, reason: &str) -> String {
        let waits = || match self.kind {
            POD_GROUP => {
                let pattern = format!("PodGroupScheduled=False/{reason}");
                self.reaches(&pattern).message(&pattern).into()
            }
            _ => self.workload().waits_for(reason),
        };
        waits();
        self.story.settle();
        assert_eq!(self.pods_made(), 0, "{}", self.describe("should have made no pod"));
        waits()
    }

    /// Waits until it runs `count` pods, and asserts that it was not admitted while a pod of
    /// `earlier` lived.
    #[track_caller]
    pub fn runs_after(&self, count: usize, earlier: &Work) {
        self.runs(count);
        earlier.had_no_pods_at(&self.workload().once_showed("QuotaReserved=True"));
    }

    #[track_caller]
    pub fn had_no_pods_at(&self, moment: &Change) {
        let live = self.story.history().up_to(moment).live_pods(&self.name).len();
        assert_eq!(live, 0, "{}", self.describe(&format!("had live pods at revision {}", moment.revision())));
    }

    /// Makes all of its live pods succeed.
    #[track_caller]
    pub fn finish(&self) {
        for pod in self.story.history().live_pods(&self.name) {
            self.end(&pod, "Succeeded");
        }
    }

    /// Makes one pod end as `Succeeded` or `Failed`.
    #[track_caller]
    pub fn end(&self, pod: &Change, outcome: &str) {
        self.annotate(pod, json!({kubelet::RUN_SECONDS: "0", kubelet::OUTCOME: outcome}));
    }

    /// Lets its lingering pods exit.
    #[track_caller]
    pub fn let_exit(&self) {
        for pod in self.story.history().live_pods(&self.name) {
            self.annotate(&pod, json!({kubelet::EXIT_SECONDS: "0"}));
        }
    }

    #[track_caller]
    fn annotate(&self, pod: &Change, annotations: Value) {
        self.story.all(POD).patch(pod.name(), &json!({"metadata": {"annotations": annotations}})).unwrap();
    }
}
