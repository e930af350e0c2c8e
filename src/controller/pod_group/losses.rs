//! What a released PodGroup does when fewer than its minimum are alive or have succeeded.

use std::time::Duration;

use super::Rollback;
use super::decide::Case;
use super::members::round_of;
use crate::api::meta::Stamp;
use crate::api::pod_group::{OnMemberLoss, Phase, REPLACING, SCHEDULED};
use crate::cluster::agenda::Urgency;
use crate::controller::pods::{count, has_failed, has_succeeded};
use crate::controller::step::Step;
use crate::engine::units::Time;

/// How long a group that has been whole waits before it tries again to make a pod that was refused.
const RETRY: Duration = Duration::from_secs(5);

impl Case<'_> {
    pub(super) fn retry_at(&self) -> Option<Time> {
        self.refusal().filter(|_| self.status().has_been_whole()).map(|(at, _)| at + RETRY)
    }

    pub(super) fn report_refusal(&self) -> Option<Step> {
        let ((_, message), mut status) = (self.refusal().filter(|_| self.status().is_replacing())?, self.counted());
        self.say(&mut status, false, REPLACING, &message);
        self.write(Urgency::Reason, &status)
    }

    pub(super) fn handle_loss(&self) -> Option<Step> {
        let left: u32 = self.members.done_or(|_| true).sum();
        let failed = self.members.subsets.iter().flat_map(|places| places.pods()).filter(|pod| has_failed(pod));
        let cause = failed.max_by_key(|pod| (round_of(&pod.meta), pod.meta.resource_version)).map(|pod| {
            let code = pod.body.exit_code.map(|code| format!(" with exit code {code}"));
            format!("Pod {} failed{}. ", pod.meta.name, code.unwrap_or_default())
        });
        let message = format!(
            "{}Only {left} pods are alive or have succeeded, which does not meet its minimums",
            cause.unwrap_or_default()
        );
        match self.group.body.spec.on_member_loss {
            OnMemberLoss::Fail => self.fail(Rollback::MemberLost.reason(), &message),
            OnMemberLoss::Requeue => self.roll_back(Rollback::MemberLost, &message),
            OnMemberLoss::Replace => self.replace(&message),
        }
    }

    /// Replacing goes in rounds. Each begins with a pause, and makes one pod at most for each place.
    fn replace(&self, message: &str) -> Option<Step> {
        let (spec, old) = (&self.group.body.spec, self.status());
        let mut status = self.counted();
        let mut ended = self.templated().flat_map(|places| places.empty()).filter_map(|(_, ended)| ended);
        let is_news = old.conditions.holds(SCHEDULED) || ended.any(|pod| round_of(&pod.meta) >= old.replacements);
        // Pods can fail sooner than it is written that they were bound.
        let bound = self.members.subsets.iter().map(|places| {
            places.done() + count(places.pods().filter(|pod| pod.body.node.is_some() && !has_succeeded(pod)))
        });
        let was_whole = old.conditions.holds(SCHEDULED) || spec.is_met_by(bound);
        match old.next_attempt_time.map(Stamp::time) {
            None if is_news => {
                if spec.backoff.replacement_limit.is_some_and(|limit| old.replacements >= limit) {
                    let message = format!("It has replaced members {} times. {message}", old.replacements);
                    return self.fail("ReplacementLimitExceeded", &message);
                }
                status.replacements = old.replacements.saturating_add(1);
                status.next_attempt_time = self.after_pause(status.replacements);
                if was_whole {
                    // A pod that is still stopping keeps its place for its grace period.
                    let stopping = self.members.all().filter(|pod| pod.body.is_live());
                    let free_at = stopping.filter_map(|pod| pod.meta.deletion_timestamp).max();
                    status.start_time = status.next_attempt_time.max(free_at);
                }
            }
            due if self.has_come(due) => status.next_attempt_time = None,
            _ => {}
        }
        status.phase = Some(Phase::Scheduling);
        self.say(&mut status, false, if was_whole || old.is_replacing() { REPLACING } else { "Scheduling" }, message);
        self.write(Urgency::Urgent, &status)
    }
}
