//! What a kubelet does next to one pod, and when. Pure: the caller brings the time.

use std::{str::FromStr, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::Instant;

use super::{
    EXIT_CODE, EXIT_SECONDS, OUTCOME, RESTARTS, RUN_SECONDS, STATE, STOP_CODE,
    status::{Report, State},
};

const KILLED: i32 = 137;

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Report(Report),
    /// Confirms a deletion. As with a real kubelet, the pod has reached a terminal phase first.
    Remove,
}

/// When the kubelet first saw each turn of a pod's life. The API's timestamps are whole seconds,
/// which is too coarse for short grace periods.
const HALF_DELETED: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Lifecycle {
    started: Option<Instant>,
    deleted: Option<Instant>,
    /// Only a change from this is reported, so a status that a test has written stands.
    reported: Report,
    was_away: bool,
}

impl Lifecycle {
    pub fn next(&mut self, pod: &Pod, now: Instant) -> Option<(Instant, Step)> {
        let grace = pod.metadata.deletion_grace_period_seconds;
        let wanted = Report { state: annotation(pod, STATE).unwrap_or_default(), restarts: restarts(pod) };
        let is_news = self.was_away || wanted != self.reported;
        let exit = match pod.status.as_ref().and_then(|status| status.phase.as_deref()) {
            Some("Succeeded" | "Failed") if grace? > 0 => return Some((now, Step::Remove)),
            // A delete is two writes. If its caller hangs up between them, a pod without finalizers is left to us.
            Some("Succeeded" | "Failed") => {
                return pod.finalizers().is_empty().then_some((now + HALF_DELETED, Step::Remove));
            }
            Some("Running") if is_news && !wanted.state.is_pending() => return Some((now, Step::Report(wanted))),
            Some("Running") => [self.own_exit(pod, now), self.forced_exit(pod, now)].into_iter().flatten().min()?,
            _ if grace.is_some() && self.reported.state == State::Initializing => self.forced_exit(pod, now)?,
            _ if grace.is_some() => (now, KILLED),
            _ => return (is_news || !wanted.state.is_pending()).then_some((now, Step::Report(wanted))),
        };
        Some((exit.0, Step::Report(Report { state: State::Exited(exit.1), ..wanted })))
    }

    pub fn took(&mut self, step: Step) {
        if let Step::Report(report) = step {
            self.reported = report;
            self.was_away = false;
        }
    }

    /// Others have written the pod's status while its kubelet was dead.
    pub fn resume(&mut self) {
        self.was_away = true;
    }

    fn own_exit(&mut self, pod: &Pod, now: Instant) -> Option<(Instant, i32)> {
        let started = *self.started.get_or_insert(now);
        let runs_for = seconds(pod.annotations().get(RUN_SECONDS)?)?;
        let fails = pod.annotations().get(OUTCOME).is_some_and(|outcome| outcome == "Failed");
        Some((started.checked_add(runs_for)?, annotation(pod, EXIT_CODE).unwrap_or(fails.into())))
    }

    fn forced_exit(&mut self, pod: &Pod, now: Instant) -> Option<(Instant, i32)> {
        let grace = pod.metadata.deletion_grace_period_seconds?;
        let deleted = *self.deleted.get_or_insert(now);
        let lingers = match pod.annotations().get(EXIT_SECONDS) {
            Some(text) => seconds(text)?,
            None => Duration::from_secs(grace.unsigned_abs()),
        };
        Some((deleted.checked_add(lingers)?, annotation(pod, STOP_CODE).unwrap_or(KILLED)))
    }
}

fn restarts(pod: &Pod) -> u32 {
    annotation(pod, RESTARTS).unwrap_or_default()
}

fn annotation<T: FromStr>(pod: &Pod, key: &str) -> Option<T> {
    pod.annotations().get(key)?.parse().ok()
}

/// Anything that is not a duration, such as `never`, does not come to pass.
fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}
