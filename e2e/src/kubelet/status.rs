//! The status that a kubelet reports of a pod in each state.

use std::str::FromStr;

use k8s_openapi::{
    api::core::v1::{Container, ContainerStatus, Pod},
    apimachinery::pkg::apis::meta::v1::Time,
};
use serde_json::{Value, json};

use crate::clock;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum State {
    ImagePullBackOff,
    Initializing,
    #[default]
    Ready,
    NotReady,
    FirstContainerDone,
    CrashLoopBackOff,
    Exited(i32),
}

impl State {
    pub fn is_pending(self) -> bool {
        matches!(self, Self::ImagePullBackOff | Self::Initializing)
    }

    fn phase(self) -> &'static str {
        match self {
            Self::Exited(0) => "Succeeded",
            Self::Exited(_) => "Failed",
            _ if self.is_pending() => "Pending",
            _ => "Running",
        }
    }
}

impl FromStr for State {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text {
            "ImagePullBackOff" => Ok(Self::ImagePullBackOff),
            "Initializing" => Ok(Self::Initializing),
            "NotReady" => Ok(Self::NotReady),
            "FirstContainerDone" => Ok(Self::FirstContainerDone),
            "CrashLoopBackOff" => Ok(Self::CrashLoopBackOff),
            _ => Err(()),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Report {
    pub state: State,
    pub restarts: u32,
}

impl Report {
    pub fn status(self, pod: &Pod) -> Value {
        let now = Time(clock::now());
        let (spec, before) = (pod.spec.clone().unwrap_or_default(), pod.status.clone().unwrap_or_default());
        let started = before.start_time.as_ref().unwrap_or(&now);
        let running = || json!({"running": {"startedAt": started}});
        let waiting = |reason: &str| json!({"waiting": {"reason": reason}});
        let exited = |code: i32| {
            let reason = if code == 0 { "Completed" } else { "Error" };
            json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": now}})
        };
        let entry = |container: &Container, state: Value, restarts: u32, before: Option<&[ContainerStatus]>| {
            // The API server refuses to see a container come back that may not be restarted.
            let earlier = before.into_iter().flatten().find(|status| status.name == container.name);
            let ended = earlier.and_then(|status| status.state.as_ref()).filter(|state| state.terminated.is_some());
            let state = ended.map_or(state, |state| json!(state));
            let runs = state.get("running").is_some();
            json!({
                "name": container.name, "image": container.image, "imageID": "", "state": state,
                "started": runs, "restartCount": restarts,
                "ready": runs && !matches!(self.state, State::NotReady | State::Initializing),
            })
        };

        let init_containers: Vec<Value> = (spec.init_containers.iter().flatten().enumerate())
            .map(|(place, container)| {
                let state = match self.state {
                    State::Initializing if place == 0 => running(),
                    State::Initializing => waiting("PodInitializing"),
                    State::Exited(_) => exited(0),
                    _ if container.restart_policy.is_some() => running(),
                    _ => exited(0),
                };
                entry(container, state, 0, before.init_container_statuses.as_deref())
            })
            .collect();
        let containers: Vec<Value> = (spec.containers.iter().enumerate())
            .map(|(place, container)| {
                let state = match self.state {
                    State::ImagePullBackOff => waiting("ImagePullBackOff"),
                    State::Initializing => waiting("PodInitializing"),
                    State::CrashLoopBackOff => waiting("CrashLoopBackOff"),
                    State::FirstContainerDone if place == 0 => exited(0),
                    State::Ready | State::NotReady | State::FirstContainerDone => running(),
                    State::Exited(code) => exited(code),
                };
                let restarts = if place == 0 { self.restarts } else { 0 };
                entry(container, state, restarts, before.container_statuses.as_deref())
            })
            .collect();

        let ready = containers.iter().all(|container| container["ready"] == true);
        let holding =
            [("Initialized", self.state != State::Initializing), ("ContainersReady", ready), ("Ready", ready)];
        let conditions = holding.map(|(kind, holds)| {
            let status = if holds { "True" } else { "False" };
            let same = before.conditions.iter().flatten().find(|old| old.type_ == kind && old.status == status);
            let since = same.and_then(|old| old.last_transition_time.as_ref()).unwrap_or(&now);
            json!({"type": kind, "status": status, "lastTransitionTime": since})
        });
        json!({
            "phase": self.state.phase(),
            "startTime": started,
            "conditions": conditions,
            "initContainerStatuses": init_containers,
            "containerStatuses": containers,
        })
    }
}
