//! Does the same to a pod of each side.

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use kube::{
    api::{DeleteParams, EvictParams, Patch, PatchParams},
    core::Request,
};
use muster_e2e::{Change, View, kinds, kubelet};
use serde_json::{Value, json};

use super::Trial;
use crate::{
    side::{DISRUPTED, Member, Side},
    stage::{PLAIN, QUEUED, mortal_node},
};

type Pair = [Change; 2];

fn namespace(pod: &Change) -> &str {
    pod.text("/metadata/namespace")
}

fn requests_beside(pod: &Change) -> Request {
    Request::new(format!("/api/v1/namespaces/{}/pods", namespace(pod)))
}

impl Trial<'_> {
    pub(super) fn annotate(&mut self, pod: &Change, annotations: Value) -> Result<()> {
        let patch = json!({"metadata": {"annotations": annotations}});
        self.wrote(&self.stage.all(kinds::POD, namespace(pod)).patch(pod.name(), &patch)?.unwrap_or_default());
        Ok(())
    }

    fn is_on_mortal_node(&self, pod: &Change) -> bool {
        pod.text("/spec/nodeName") == mortal_node(&self.case.name, namespace(pod))
    }

    fn running_in_order(&self, side: &Side) -> Vec<Change> {
        let mut pods: Vec<_> = side.running().cloned().collect();
        pods.sort_by_key(|pod| (pod.place(), self.is_on_mortal_node(pod)));
        pods
    }

    /// Goes by the queued side, where some may still be gated.
    fn pair(&self, nth: usize) -> Result<Pair> {
        let queued = self.running_in_order(&self.queued).into_iter().cycle().nth(nth).context("no pod runs")?;
        let peers = self.plain.running().filter(|pod| pod.place() == queued.place());
        let plain = peers.min_by_key(|pod| self.is_on_mortal_node(pod) != self.is_on_mortal_node(&queued));
        Ok([plain.context("a pod has no twin")?.clone(), queued])
    }

    pub(super) fn end(&mut self, nth: usize, code: i32) -> Result<()> {
        let told = json!({kubelet::RUN_SECONDS: "0", kubelet::EXIT_CODE: code.to_string()});
        self.pair(nth)?.iter().try_for_each(|pod| self.annotate(pod, told.clone()))
    }

    pub(super) fn restart(&mut self, nth: usize) -> Result<()> {
        let told = |pod: &Change| json!({kubelet::RESTARTS: (pod.restarts() + 1).to_string()});
        self.pair(nth)?.iter().try_for_each(|pod| self.annotate(pod, told(pod)))
    }

    /// A Job that shrinks stops unready pods first, and otherwise goes by timestamps, which differ between the sides.
    pub(super) fn single_out_all_but(&mut self, count: i64) -> Result<()> {
        let sides = [&self.plain, &self.queued].map(|side| self.running_in_order(side));
        for pod in sides.iter().flat_map(|pods| pods.iter().skip(count as usize)) {
            self.annotate(pod, json!({kubelet::STATE: "NotReady"}))?;
        }
        self.meet()
    }

    fn mark_disrupted(&mut self, pod: &Change) -> Result<()> {
        self.annotate(pod, json!({DISRUPTED: self.steps.len().to_string()}))
    }

    pub(super) fn drain(&mut self, nth: usize) -> Result<()> {
        for pod in self.pair(nth)? {
            self.mark_disrupted(&pod)?;
            self.stage.send(requests_beside(&pod).evict(pod.name(), &EvictParams::default())?)?;
        }
        Ok(())
    }

    /// The pods on the two mortal nodes, if they are twins. The scheduler nearly always sees to that.
    pub(super) fn on_mortal_nodes(&self) -> Option<Pair> {
        let [plain, queued] =
            [&self.plain, &self.queued].map(|side| side.running().find(|pod| self.is_on_mortal_node(pod)));
        Some([plain?.clone(), queued?.clone()]).filter(|[plain, queued]| plain.place() == queued.place())
    }

    /// Does not wait the five minutes after which Kubernetes would delete the pod in this way.
    pub(super) fn kill_node(&mut self) -> Result<()> {
        for pod in self.on_mortal_nodes().context("no pod runs on the node")? {
            self.stage.cluster.switch_off(pod.text("/spec/nodeName"))?;
            self.mark_disrupted(&pod)?;
            let now = Timestamp::now().to_string();
            let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "DeletionByTaintManager", "lastTransitionTime": now});
            let status = Patch::Strategic(json!({"status": {"conditions": [condition]}}));
            let params = PatchParams::default();
            self.stage.send(requests_beside(&pod).patch_subresource("status", pod.name(), &params, &status)?)?;
            self.stage.all(kinds::POD, namespace(&pod)).delete(pod.name(), &DeleteParams::default())?;
        }
        self.is_node_dead = true;
        Ok(())
    }

    fn first_lingering(&self) -> Option<Pair> {
        let [plain, queued] =
            [&self.plain, &self.queued].map(|side| side.terminating().min_by_key(|pod| pod.disrupted_at()));
        Some([plain?.clone(), queued?.clone()])
    }

    pub(super) fn first_lingers_on_dead_node(&self) -> bool {
        self.is_node_dead && self.first_lingering().is_some_and(|[_, queued]| self.is_on_mortal_node(&queued))
    }

    pub(super) fn let_exit(&mut self, code: i32) -> Result<()> {
        let node_returns = self.first_lingers_on_dead_node();
        for pod in self.first_lingering().context("no pod lingers")? {
            self.annotate(&pod, json!({kubelet::EXIT_SECONDS: "0", kubelet::STOP_CODE: code.to_string()}))?;
        }
        if node_returns {
            self.is_node_dead = false;
            [PLAIN, QUEUED].iter().for_each(|side| self.stage.cluster.switch_on(&mortal_node(&self.case.name, side)));
        }
        Ok(())
    }

    /// As the pod garbage collector does once a node is deleted or out of service.
    pub(super) fn write_off(&mut self) -> Result<()> {
        for pod in self.first_lingering().context("no pod lingers")? {
            let pods = self.stage.all(kinds::POD, namespace(&pod));
            self.wrote(&pods.patch_status(pod.name(), json!({"phase": "Failed"}))?);
            pods.delete(pod.name(), &DeleteParams::default().grace_period(0))?;
        }
        Ok(())
    }
}
