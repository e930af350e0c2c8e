//! Kubernetes Events. They are a courtesy: the backlog is bounded, and nothing here tries one again.

use std::collections::VecDeque;

use serde_json::json;

use super::client::{Client, Outcome};
use super::patch::Target;
use crate::api::builtin::kinds::{DEPLOYMENT, EVENT, REPLICA_SET};
use crate::api::replicated::StatefulSet;
use crate::api::{Body, Stamp};
use crate::engine::units::Time;

const MOST_WAITING: usize = 500;
const MOST_FOR_A_MAKER: usize = 8;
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

    /// Whether it is about what makes pods, which keeps no other trace of them.
    fn is_for_maker(&self) -> bool {
        [REPLICA_SET, StatefulSet::KIND].contains(&self.about.kind)
    }

    fn goes_first(&self) -> bool {
        self.warning || self.is_for_maker()
    }

    pub async fn publish(self, client: &Client, at: Time) -> Outcome {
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
        let outcome = client.create(EVENT, namespace, &event).await;
        outcome.inspect_err(|error| tracing::debug!(%error, "an Event was dropped"))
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
    /// When it is full, only one that goes first gets in, in place of the newest Event.
    pub fn push(&mut self, event: Event, now: Time) {
        let mut alike = self.0.iter().filter(|(waiting, _)| waiting.about.uid == event.about.uid);
        if event.is_for_maker() && alike.nth(MOST_FOR_A_MAKER - 1).is_some() {
            return;
        }
        if self.0.len() < MOST_WAITING || (event.goes_first() && self.0.pop_back().is_some()) {
            let first = event.goes_first().then(|| self.0.partition_point(|(waiting, _)| waiting.goes_first()));
            self.0.insert(first.unwrap_or(self.0.len()), (event, now));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn pop(&mut self) -> Option<(Event, Time)> {
        self.0.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Key, Pod};

    #[test]
    fn a_burst_crowds_out_no_deployment() {
        let about = |kind, name: &str| {
            let target = Target { kind, key: Key::new("team", name), uid: name.into(), version: Default::default() };
            Event::normal(target, "Stopped", "")
        };
        let mut queue = EventQueue::default();
        for (kind, name) in [(Pod::KIND, "pod"), (REPLICA_SET, "large"), (REPLICA_SET, "next")] {
            (0..2 * MOST_WAITING).for_each(|_| queue.push(about(kind, name), Time(0)));
        }
        let mut names = Vec::from_iter(std::iter::from_fn(|| queue.pop()).map(|(event, _)| event.about.uid));
        assert_eq!(names.len(), MOST_WAITING);
        names.dedup();
        assert_eq!(names, ["large", "next", "pod"].map(Into::into));
    }
}
