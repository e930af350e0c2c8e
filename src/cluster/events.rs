//! Kubernetes Events. They are a courtesy: the backlog is bounded, and none is ever retried.

use std::collections::VecDeque;

use serde_json::json;

use super::client::Client;
use super::patch::Target;
use crate::api::Stamp;
use crate::api::builtin::kinds::{DEPLOYMENT, EVENT, REPLICA_SET};
use crate::engine::units::Time;

const MOST_WAITING: usize = 500;
const LONGEST_MESSAGE: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub about: Target,
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub fn normal(about: Target, reason: &str, message: impl ToString) -> Self {
        Self { about, warning: false, reason: reason.into(), message: message.to_string() }
    }

    pub fn warning(about: Target, reason: &str, message: impl ToString) -> Self {
        Self { warning: true, ..Self::normal(about, reason, message) }
    }

    pub async fn publish(self, client: &Client, at: Time) {
        let Self { about, warning, reason, message } = self;
        let about = deployment_of(client, &about).await.unwrap_or(about);
        let event = json!({
            "metadata": {"generateName": "muster-"},
            "involvedObject": {
                "apiVersion": about.kind.api_version(),
                "kind": about.kind.name,
                "namespace": about.key.namespace,
                "name": about.key.name,
                "uid": about.uid,
            },
            "type": if warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": message[..message.floor_char_boundary(LONGEST_MESSAGE)],
            "source": {"component": "muster"},
            "firstTimestamp": Stamp::from(at),
            "lastTimestamp": Stamp::from(at),
            "count": 1,
        });
        // The API server takes those about objects without a namespace only there.
        let namespace = if about.key.namespace.is_empty() { "default" } else { &about.key.namespace };
        if let Err(error) = client.create(EVENT, namespace, &event).await {
            tracing::debug!(%error, "an Event was dropped");
        }
    }
}

/// People look at a Deployment, and not at its ReplicaSets.
async fn deployment_of(client: &Client, set: &Target) -> Option<Target> {
    (set.kind == REPLICA_SET).then_some(())?;
    let meta = client.get_metadata(REPLICA_SET, &set.key).await.ok()?.filter(|meta| meta.uid == set.uid)?;
    let owner = meta.controller.as_ref().filter(|owner| owner.is(DEPLOYMENT))?;
    Some(Target::of_owner(DEPLOYMENT, &meta, owner))
}

#[derive(Default)]
pub struct EventQueue(VecDeque<(Event, Time)>);

impl EventQueue {
    /// When it is full, only a warning gets in, in place of the newest Event.
    pub fn push(&mut self, event: Event, now: Time) {
        if self.0.len() < MOST_WAITING || (event.warning && self.0.pop_back().is_some()) {
            let place =
                if event.warning { self.0.partition_point(|(waiting, _)| waiting.warning) } else { self.0.len() };
            self.0.insert(place, (event, now));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn pop(&mut self) -> Option<(Event, Time)> {
        self.0.pop_front()
    }
}
