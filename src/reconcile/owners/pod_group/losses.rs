//! What a released PodGroup does when fewer than its minimum are alive or have succeeded.

use std::time::Duration;

use super::case::Case;
use super::members::round_of;
use super::rollback::Rollback;
use crate::api::Stamp;
use crate::api::pod_group::{OnMemberLoss, Phase, REPLACING, SCHEDULED};
use crate::cluster::Urgency;
use crate::engine::units::Time;
use crate::reconcile::Step;
use crate::state::pods::{count, has_failed, has_succeeded};

/// How long a group that has been whole waits before it tries again to make a pod that was refused.
const RETRY: Duration = Duration::from_secs(5);

pub fn retry_at(case: &Case) -> Option<Time> {
    case.refusal().filter(|_| case.status().has_been_whole()).map(|(at, _)| at + RETRY)
}

pub fn report_refusal(case: &Case) -> Option<Step> {
    let ((_, message), mut status) = (case.refusal().filter(|_| case.status().is_replacing())?, case.counted());
    case.say(&mut status, false, REPLACING, &message);
    case.write(Urgency::Reason, &status)
}

pub fn handle_loss(case: &Case) -> Option<Step> {
    let left: u32 = case.members.done_or(|_| true).sum();
    let failed = case.members.subsets.iter().flat_map(|places| places.pods()).filter(|pod| has_failed(pod));
    let cause = failed.max_by_key(|pod| (round_of(&pod.meta), pod.meta.resource_version)).map(|pod| {
        let code = pod.body.exit_code.map(|code| format!(" with exit code {code}"));
        format!("Pod {} failed{}. ", pod.meta.name, code.unwrap_or_default())
    });
    let cause = cause.unwrap_or_default();
    let message = format!("{cause}Only {left} pods are alive or have succeeded, which does not meet its minimums");
    match case.group.body.spec.on_member_loss {
        OnMemberLoss::Fail => case.fail(Rollback::MemberLost.into(), &message),
        OnMemberLoss::Requeue => case.roll_back(Rollback::MemberLost, &message),
        OnMemberLoss::Replace => replace(case, &message),
    }
}

/// Replacing goes in rounds. Each begins with a pause, and makes one pod at most for each place.
fn replace(case: &Case, message: &str) -> Option<Step> {
    let (spec, old) = (&case.group.body.spec, case.status());
    let mut status = case.counted();
    let mut ended = case.templated().flat_map(|places| places.empty()).filter_map(|(_, ended)| ended);
    let is_news = old.conditions.is_true(SCHEDULED) || ended.any(|pod| round_of(&pod.meta) >= old.replacements);
    // Pods can fail sooner than it is written that they were bound.
    let bound = case.members.subsets.iter().map(|places| {
        places.done() + count(places.pods().filter(|pod| pod.body.node.is_some() && !has_succeeded(pod)))
    });
    let was_whole = old.conditions.is_true(SCHEDULED) || spec.is_met_by(bound);
    match old.next_attempt_time.map(Stamp::time) {
        None if is_news => {
            if spec.backoff.replacement_limit.is_some_and(|limit| old.replacements >= limit) {
                let message = format!("It has replaced members {} times. {message}", old.replacements);
                return case.fail("ReplacementLimitExceeded", &message);
            }
            status.replacements = old.replacements.saturating_add(1);
            status.next_attempt_time = case.after_pause(status.replacements);
            if was_whole {
                // A pod that is still stopping keeps its place for its grace period.
                let stopping = case.members.all().filter(|pod| pod.body.is_live());
                let free_at = stopping.filter_map(|pod| pod.meta.deletion_timestamp).max();
                status.start_time = status.next_attempt_time.max(free_at);
            }
        }
        due if case.has_come(due) => status.next_attempt_time = None,
        _ => {}
    }
    status.phase = Some(Phase::Scheduling);
    case.say(&mut status, false, if was_whole || old.is_replacing() { REPLACING } else { "Scheduling" }, message);
    case.write(Urgency::Urgent, &status)
}
