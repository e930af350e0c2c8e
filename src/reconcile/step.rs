//! What a reconciler is asked about, and what it can answer.

use serde::Serialize;
use serde_json::Value;

use super::orders::{Fence, PodOrder, RequestOrder, Stop, WorkloadOrder};
use crate::api::{Object, Typed};
use crate::cluster::{Event, Patch, Target, Urgency};
use crate::engine::units::Time;
use crate::state::intake::Newcomer;
use crate::state::runs::log::Draft;

#[derive(Debug, Default)]
pub struct Next {
    pub step: Option<Step>,
    /// When the answer changes even if nothing else does.
    pub wake_at: Option<Time>,
}

impl From<Option<Step>> for Next {
    fn from(step: Option<Step>) -> Self {
        Self { step, wake_at: None }
    }
}

impl From<Step> for Next {
    fn from(step: Step) -> Self {
        Some(step).into()
    }
}

impl Next {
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
    pub events: Vec<Event>,
    /// Whether it evicts the Workload that it writes to.
    pub evicts: bool,
}

impl Step {
    pub fn new(urgency: Urgency, action: impl Into<Action>) -> Self {
        Self { urgency, action: action.into(), events: Vec::new(), evicts: false }
    }

    pub fn urgent(action: impl Into<Action>) -> Self {
        Self::new(Urgency::Urgent, action)
    }

    /// An urgent merge patch.
    pub fn merge<T: Typed>(object: &Object<T>, patch: Value) -> Self {
        Self::urgent(Patch::merge(Target::of(object), patch))
    }

    pub fn delete<T: Typed>(object: &Object<T>) -> Self {
        Self::urgent(Action::Delete(vec![Target::of(object)]))
    }

    /// `None` if the status stays as it is.
    pub fn status<T: Typed, S: Serialize + PartialEq>(object: &Object<T>, old: &S, new: &S) -> Option<Self> {
        Patch::status(Target::of(object), old, new).map(|patch| Self::new(Urgency::Status, patch))
    }

    pub fn newcomer(&self) -> Option<&Newcomer> {
        match &self.action {
            Action::PutWorkload(order) => order.newcomer.as_ref(),
            _ => None,
        }
    }

    pub fn with_event(mut self, event: impl Into<Option<Event>>) -> Self {
        self.events.extend(event.into());
        self
    }
}

#[derive(Debug)]
pub enum Action {
    Patch(Patch),
    /// A write that gives up quota, and so is sent only if the server confirms the fence.
    Fenced(Fence, Box<Action>),
    /// A patch of the annotations, and then one of the status that the first has made ready for.
    MemoThenStatus(Patch, Patch),
    PatchAll(Vec<Patch>),
    /// Merge patches for the parts of an object at some JSON pointers, which may be inside lists.
    Amend(Target, Vec<(String, Value)>),
    Delete(Vec<Target>),
    PutWorkload(WorkloadOrder),
    /// Makes the Service of a PodGroup, and then this patch of its status.
    Serve(Patch),
    CreatePods(PodOrder),
    StopPods(Vec<Stop>),
    Provision(Box<RequestOrder>),
    CreateMirror(Target, Value),
    /// Creates a batch of runs, or replaces this version of it.
    Record(Box<Draft>, Option<Target>),
}

impl From<Patch> for Action {
    fn from(patch: Patch) -> Self {
        Self::Patch(patch)
    }
}
