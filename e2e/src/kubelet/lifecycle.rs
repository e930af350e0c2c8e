//! What a kubelet does next to one pod, and when. Pure: the caller brings the time.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::Instant;

use super::{EXIT_SECONDS, OUTCOME, RUN_SECONDS};

const KILLED: i32 = 137;

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Start,
    Exit {
        code: i32,
    },
    /// Confirms a deletion. As with a real kubelet, the pod has reached a terminal phase first.
    Remove,
}

/// When the kubelet first saw each turn of a pod's life. The API's timestamps are whole seconds,
/// which is too coarse for short grace periods.
#[derive(Default)]
pub(super) struct Lifecycle {
    started: Option<Instant>,
    deleted: Option<Instant>,
}

impl Lifecycle {
    pub fn next(&mut self, pod: &Pod, now: Instant) -> Option<(Instant, Step)> {
        let grace = pod.metadata.deletion_grace_period_seconds;
        match pod.status.as_ref().and_then(|status| status.phase.as_deref()) {
            // With no grace left, only a finalizer keeps the pod, and that is not ours to lift.
            Some("Succeeded" | "Failed") => (grace? > 0).then_some((now, Step::Remove)),
            Some("Running") => {
                let exits = [self.own_exit(pod, now), self.forced_exit(pod, now)];
                exits.into_iter().flatten().min_by_key(|(at, _)| *at)
            }
            _ if grace.is_some() => Some((now, Step::Exit { code: KILLED })),
            _ => Some((now, Step::Start)),
        }
    }

    fn own_exit(&mut self, pod: &Pod, now: Instant) -> Option<(Instant, Step)> {
        let started = *self.started.get_or_insert(now);
        let runs_for = seconds(pod.annotations().get(RUN_SECONDS)?)?;
        let fails = pod.annotations().get(OUTCOME).is_some_and(|outcome| outcome == "Failed");
        Some((started.checked_add(runs_for)?, Step::Exit { code: fails.into() }))
    }

    fn forced_exit(&mut self, pod: &Pod, now: Instant) -> Option<(Instant, Step)> {
        let grace = pod.metadata.deletion_grace_period_seconds?;
        let deleted = *self.deleted.get_or_insert(now);
        let lingers = match pod.annotations().get(EXIT_SECONDS) {
            Some(text) => seconds(text)?,
            None => Duration::from_secs(grace.unsigned_abs()),
        };
        Some((deleted.checked_add(lingers)?, Step::Exit { code: KILLED }))
    }
}

/// Anything that is not a duration, such as `never`, does not come to pass.
fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}
