//! The three ways in which a node is lost. Kubernetes takes minutes over the last two, so its part is played here at once.

use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{DeleteParams, EvictParams, Preconditions},
};
use muster_e2e::{
    Change, View,
    kinds::*,
    kubelet::{Node, RUN_SECONDS},
    runtime, wait,
};
use serde_json::json;

use super::Act;
use crate::{
    stage::{self, DRAIN_MARGIN, NODES},
    user::insist,
};

/// How long to wait for a node with pods that will still run when it is lost.
const LOOKOUT: Duration = Duration::from_secs(3);

impl Act<'_> {
    /// Its pods stay Terminating for long enough that a drain which begins soon is overdue.
    pub(super) fn kill_node(&self, node: &str) -> Result<()> {
        self.told(node, || {
            insist(|| self.cluster.switch_off(node))?;
            self.drain(node)?;
            self.user.pause(DRAIN_MARGIN + self.length * 5)?;
            self.cluster.switch_on(node);
            Ok(())
        })
    }

    pub(super) fn drain_node(&self, node: &str) -> Result<()> {
        self.told(node, || {
            self.cordon(node, true)?;
            self.drain(node)?;
            self.user.pause(self.length)?;
            self.cordon(node, false)
        })
    }

    /// A new node takes its name.
    pub(super) fn delete_node(&self) -> Result<()> {
        let node = &self.busiest(&NODES)?;
        self.told(node, || {
            self.remove(node)?;
            self.user.pause(self.length)?;
            self.add(node, stage::node(node))
        })
    }

    pub(super) fn cordon(&self, node: &str, on: bool) -> Result<()> {
        self.user.patch(NODE, "", &json!({"metadata": {"name": node}, "spec": {"unschedulable": on}}))
    }

    pub(super) fn drain(&self, node: &str) -> Result<()> {
        self.clear(node, |pod| self.evict(pod))
    }

    /// Its pods fail and vanish, as under the pod garbage collector.
    pub(super) fn remove(&self, node: &str) -> Result<()> {
        insist(|| self.cluster.remove_node(node))?;
        self.user.until("the node is gone", |books| books.setting(NODE, "", node).is_none())?;
        self.clear(node, |pod| {
            let pods = self.user.client.of(POD, pod.text("/metadata/namespace"));
            let same = Preconditions { uid: Some(pod.uid().into()), resource_version: None };
            let params = DeleteParams::default().grace_period(0).preconditions(same);
            insist(|| {
                pods.patch_status_of(pod, json!({"phase": "Failed"})).and_then(|_| pods.delete(pod.name(), &params))
            })
        })
    }

    pub(super) fn add(&self, name: &str, node: Node) -> Result<()> {
        self.user.create(RESOURCE_SLICE, "", &stage::slice(name))?;
        insist(|| self.cluster.add_nodes(std::slice::from_ref(&node)))?;
        // If only a second try was answered, it found the Node and started no kubelet.
        self.cluster.switch_on(name);
        self.user.until("the node is there", |books| books.setting(NODE, "", name).is_some())
    }

    pub(super) fn busiest(&self, nodes: &[&str]) -> Result<String> {
        let began = Instant::now();
        wait::until("a node has pods", || {
            let seconds = |pod: &Change| pod.at("/metadata/annotations")[RUN_SECONDS].text("").parse().unwrap_or(0.0);
            let lasting = |node| self.pods_on(node).iter().filter(|pod| seconds(pod) > 1.0).count();
            // The Job controller doubles its pause with each pod that a Job loses, and would soon outlast the run's patience.
            let has_lost_one = |pod: &Change| {
                let books = self.user.books();
                books
                    .work(pod.made_for())
                    .and_then(|work| work.owner.as_ref())
                    .is_some_and(|job| job.number("/status/failed") > 0)
            };
            let is_fresh = |node| !self.pods_on(node).iter().any(has_lost_one);
            let (_, pods, node) =
                nodes.iter().map(|&node| (is_fresh(node), lasting(node), node)).max().unwrap_or_default();
            Ok((pods > 0 || began.elapsed() > LOOKOUT).then(|| node.into()))
        })
    }

    fn pods_on(&self, node: &str) -> Vec<Change> {
        let stays = |pod: &&Change| pod.is_live_pod() && !pod.is_terminating() && pod.text("/spec/nodeName") == node;
        self.user.books().pods().filter(stays).cloned().collect()
    }

    fn clear(&self, node: &str, stop: impl Fn(&Change) -> Result<()>) -> Result<()> {
        wait::until("the node is clear", || {
            self.user.pause(Duration::from_millis(100))?;
            let pods = self.pods_on(node);
            pods.iter().try_for_each(&stop)?;
            Ok(pods.is_empty().then_some(()))
        })
    }

    /// The API server notes the cause on the pod.
    fn evict(&self, pod: &Change) -> Result<()> {
        let pods = Api::<Pod>::namespaced(self.user.client.kube(), pod.text("/metadata/namespace"));
        insist(|| Ok(runtime().block_on(pods.evict(pod.name(), &EvictParams::default()))?))
    }
}
