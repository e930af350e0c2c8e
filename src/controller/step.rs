//! What a reconciler is asked about, and what it can answer.

use serde_json::Value;

use super::intake::Newcomer;
use super::pod_group::PodOrder;
use crate::api::Kind;
use crate::api::meta::{Key, Uid, Version};
use crate::cluster::agenda::Urgency;
use crate::cluster::events::Notice;
use crate::cluster::patch::{Patch, Target};
use crate::engine::units::Time;

/// An object that Muster writes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    Workload(Key),
    Job(Key),
    /// An object of a kind that has a description.
    Adapted(&'static Kind, Key),
    PodGroup(Key),
    /// A gated pod, as far as it is admitted by itself.
    Pod(Key),
    /// A group of gated pods that has no object but its Workload.
    Batch(Key),
    ClusterQueue(Key),
    LocalQueue(Key),
    Cohort(Key),
    Flavor(Key),
    AdmissionCheck(Key),
    /// Whether an AdmissionCheck of the built-in controller is active.
    ProvisioningCheck(Key),
    /// The ProvisioningRequests of a Workload, and the state of their checks.
    Provisioning(Key),
    /// A coscheduling PodGroup and its mirror.
    Mirror(Key),
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub step: Option<Step>,
    /// When the answer changes even if nothing else does.
    pub wake_at: Option<Time>,
}

impl From<Option<Step>> for Verdict {
    fn from(step: Option<Step>) -> Self {
        Self { step, wake_at: None }
    }
}

impl From<Step> for Verdict {
    fn from(step: Step) -> Self {
        Some(step).into()
    }
}

impl Verdict {
    pub fn or_at(mut self, at: Option<Time>, now: Time) -> Self {
        self.wake_at = self.wake_at.into_iter().chain(at.filter(|at| *at > now && *at != Time::NEVER)).min();
        self
    }
}

#[derive(Debug)]
pub struct Step {
    pub urgency: Urgency,
    pub action: Action,
    /// Published if the action succeeds.
    pub notices: Vec<Notice>,
}

impl Step {
    pub fn new(urgency: Urgency, action: impl Into<Action>) -> Self {
        Self { urgency, action: action.into(), notices: Vec::new() }
    }

    pub fn urgent(action: impl Into<Action>) -> Self {
        Self::new(Urgency::Urgent, action)
    }

    pub fn newcomer(&self) -> Option<&Newcomer> {
        match &self.action {
            Action::PutWorkload(order) => order.newcomer.as_ref(),
            _ => None,
        }
    }

    pub fn noting(mut self, notice: impl Into<Option<Notice>>) -> Self {
        self.notices.extend(notice.into());
        self
    }
}

#[derive(Debug)]
pub enum Action {
    Patch(Patch),
    /// A patch that gives up quota, and so is sent only if the server confirms the fence.
    Fenced(Fence, Patch),
    PatchAll(Vec<Patch>),
    /// Merge patches for the parts of an object at some JSON pointers, which may be inside lists.
    Amend(Target, Vec<(String, Value)>),
    Delete(Vec<Target>),
    PutWorkload(WorkloadOrder),
    CreatePods(PodOrder),
    StopPods(Vec<super::gathered::Stop>),
    Provision(Box<super::provisioning::Order>),
    CreateMirror(Target, Value),
}

impl From<Patch> for Action {
    fn from(patch: Patch) -> Self {
        Self::Patch(patch)
    }
}

/// That an owner has no live pods and will make none. Watches of different kinds run apart, so the cache cannot tell.
#[derive(Clone, Debug)]
pub struct Fence {
    pub kind: &'static Kind,
    /// `None` if nothing refers to the owner by name any more.
    pub owner: Option<Key>,
    pub uid: Uid,
    /// The version in which the owner is at rest, or `None` if it must be gone or on its way.
    pub version: Option<Version>,
    pub namespace: String,
    /// `None` for pods that were in the cache before they were admitted.
    pub pod_selector: Option<String>,
    /// The pods that may stay, since they are charged apart.
    pub stranded: Vec<Uid>,
}

/// A Workload to create or rewrite. Its templates are read from the owner, since the cache keeps none whole.
#[derive(Debug)]
pub struct WorkloadOrder {
    pub owner: Target,
    pub generation: i64,
    /// Set if it is new, and its LocalQueue exists.
    pub newcomer: Option<Newcomer>,
    pub existing: Option<Target>,
    /// Each pod set's `template` says where it is to be read from.
    pub workload: Value,
}
