//! Single pods that a test creates itself: their gates, their Workloads and their ends.

use muster_e2e::{Change, kubelet};

use super::*;

fn is_gated(pod: &impl View) -> bool {
    pod.items("/spec/schedulingGates").iter().any(|gate| gate["name"] == "kueue.x-k8s.io/admission")
}

impl Story {
    /// Creates bare members of a PodGroup, named after it and numbered.
    #[track_caller]
    pub fn members(&self, group: &str, numbers: std::ops::Range<u32>, template: &Template) -> Vec<Object<'_>> {
        numbers.map(|n| self.create(bare(&format!("{group}-{n}"), template.clone().member_of(group)))).collect()
    }

    /// Asserts that none of these pods has ever been without its gate, even once all has settled.
    #[track_caller]
    pub fn keeps_gated(&self, pods: &[Object]) {
        self.settle();
        for pod in pods {
            assert!(pod.versions().iter().all(is_gated), "{}", pod.describe("should have stayed gated"));
        }
    }

    /// Waits until so many of the story's pods run and so many are gated, and no other lives.
    #[track_caller]
    pub fn has_pods(&self, running: usize, gated: usize) {
        muster_e2e::wait::until(&format!("{running} pods run and {gated} are gated"), || {
            let mut pods = self.all(POD).list("")?;
            pods.retain(|pod| !matches!(pod.phase(), "Succeeded" | "Failed"));
            let runs = pods.iter().filter(|pod| pod.phase() == "Running" && !pod.is_terminating()).count();
            let waits = pods.iter().filter(|pod| is_gated(*pod)).count();
            Ok(((runs, waits, pods.len()) == (running, gated, running + gated)).then_some(()))
        })
        .unwrap();
    }

    /// The names of all the Workloads that the story has had.
    #[track_caller]
    pub fn workloads_made(&self) -> std::collections::BTreeSet<String> {
        self.history().of(WORKLOAD).map(|workload| workload.name().into()).collect()
    }
}

impl<'s> Object<'s> {
    /// Waits until a pod runs, and returns its first version without the gate.
    #[track_caller]
    pub fn is_released(&self) -> Change {
        self.reaches_phase("Running");
        self.once("has lost its gate", |pod| !is_gated(pod))
    }

    /// Waits until a pod has had a Workload to itself.
    #[track_caller]
    pub fn own_workload(&self) -> Object<'s> {
        let stem = format!("pod-{}", self.name);
        let ours = |workload: &Change| workload.name().rsplit_once('-').is_some_and(|(name, _hash)| name == stem);
        let workload = self.story.journal.first(&self.describe("has a Workload"), WORKLOAD, ours).unwrap();
        self.story.object(WORKLOAD, workload.name())
    }

    /// Makes a pod end as `Succeeded` or `Failed`, and waits until it has.
    #[track_caller]
    pub fn ends(&self, outcome: &str) {
        self.tell_kubelet(json!({kubelet::RUN_SECONDS: "0", kubelet::OUTCOME: outcome}));
        self.once(&format!("has {outcome}"), |pod| pod.phase() == outcome);
    }

    /// Lets a lingering pod exit, and returns the version in which it has.
    #[track_caller]
    pub fn exits(&self) -> Change {
        self.tell_kubelet(json!({kubelet::EXIT_SECONDS: "0"}));
        self.once("has exited", |pod| !pod.is_live_pod())
    }

    #[track_caller]
    fn tell_kubelet(&self, annotations: Value) {
        self.story.all(POD).patch(&self.name, &json!({"metadata": {"annotations": annotations}})).unwrap();
    }
}
