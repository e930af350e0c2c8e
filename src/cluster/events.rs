//! Kubernetes Events. They are a courtesy: the backlog is bounded, and none is ever retried.

use std::collections::VecDeque;

use serde_json::json;

use super::client::Client;
use super::patch::Target;
use crate::api::Stamp;
use crate::api::builtin::kinds::EVENT;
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
        if let Err(error) = client.create(EVENT, &about.key.namespace, &event).await {
            tracing::debug!(%error, "an Event was dropped");
        }
    }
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
