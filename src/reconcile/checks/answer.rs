//! What the conditions of a request mean for its check.

use crate::api::autoscaling::RequestStatus;
use crate::api::autoscaling::conditions::{ACCEPTED, BOOKING_EXPIRED, CAPACITY_REVOKED, FAILED, PROVISIONED};
use crate::api::condition::Condition;
use crate::api::kueue::{AdmissionCheckState, CheckState, RetryStrategy};
use crate::engine::units::Time;

const LONGEST_MESSAGE: usize = 32768;

#[derive(Debug, PartialEq)]
pub struct Answer {
    pub state: CheckState,
    message: String,
    requeue_after: Option<u32>,
}

impl Answer {
    pub fn new(state: CheckState, message: impl ToString) -> Self {
        Self { state, message: message.to_string(), requeue_after: None }
    }

    /// For an attempt that has failed. `say` is given the words to add if it was the last.
    pub fn again(attempt: u32, retry: &RetryStrategy, say: impl FnOnce(&str) -> String) -> Self {
        match retry.pause_after(attempt) {
            Some(pause) => Self { state: CheckState::Retry, message: say(""), requeue_after: Some(pause) },
            None => Self::new(CheckState::Rejected, say(", and no retry is left")),
        }
    }

    /// An autoscaler leaves Provisioned true when it adds a later condition, so the order matters.
    pub fn of(name: &str, status: &RequestStatus, attempt: u32, retry: &RetryStrategy, admitted: bool) -> Self {
        let conditions = &status.conditions;
        let say = |what: &str, why: Option<&Condition>| match why.filter(|why| !why.message.is_empty()) {
            Some(why) => format!("ProvisioningRequest {name} {what}: {}", why.message),
            None => format!("ProvisioningRequest {name} {what}"),
        };
        let again = |what: &str, why| Self::again(attempt, retry, |end| say(&format!("{what}{end}"), why));
        if let why @ Some(_) = conditions.if_true(FAILED) {
            again("failed", why)
        } else if let why @ Some(_) = conditions.if_true(CAPACITY_REVOKED) {
            Self::new(CheckState::Rejected, say("lost its nodes", why))
        } else if let why @ Some(_) = conditions.if_true(BOOKING_EXPIRED).filter(|_| !admitted) {
            again("was not used before its booking expired", why)
        } else if let why @ Some(_) = conditions.if_true(PROVISIONED) {
            Self::new(CheckState::Ready, say("is provisioned", why))
        } else if conditions.is_true(ACCEPTED) {
            Self::new(CheckState::Pending, say("is accepted", conditions.get(PROVISIONED)))
        } else {
            Self::new(CheckState::Pending, say("waits for an autoscaler", conditions.get(ACCEPTED)))
        }
    }

    pub fn record(self, check: &mut AdmissionCheckState, now: Time) {
        if check.state != self.state {
            check.state = self.state;
            check.last_transition_time = now.into();
            check.requeue_after_seconds = self.requeue_after;
            // After a Retry or a rejection, stopping the work takes off what they added.
            if self.state == CheckState::Pending {
                check.pod_set_updates.clear();
            }
        }
        check.message = self.message[..self.message.floor_char_boundary(LONGEST_MESSAGE)].into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn answer(holding: &[&str], attempt: u32, admitted: bool) -> (CheckState, Option<u32>) {
        let condition = |kind| json!({"type": kind, "status": "True", "reason": "R", "message": "", "lastTransitionTime": "2024-01-01T00:00:00Z"});
        let status = json!({"conditions": holding.iter().map(condition).collect::<Vec<_>>()});
        let retry = RetryStrategy { backoff_limit_count: 40, backoff_base_seconds: 60, backoff_max_seconds: 200 };
        let answer = Answer::of("r", &serde_json::from_value(status).unwrap(), attempt, &retry, admitted);
        (answer.state, answer.requeue_after)
    }

    #[test]
    fn only_provisioned_is_ready() {
        assert_eq!(answer(&[], 1, false), (CheckState::Pending, None));
        assert_eq!(answer(&[ACCEPTED], 1, false), (CheckState::Pending, None));
        assert_eq!(answer(&[ACCEPTED, PROVISIONED], 1, false), (CheckState::Ready, None));
    }

    #[test]
    fn pauses_double_up_to_the_cap_until_the_retries_are_used_up() {
        let pauses = [1, 2, 3, 40].map(|attempt| answer(&[FAILED], attempt, false));
        assert_eq!(pauses, [60, 120, 200, 200].map(|pause| (CheckState::Retry, Some(pause))));
        assert_eq!(answer(&[FAILED], 41, false), (CheckState::Rejected, None));
    }

    #[test]
    fn an_expired_booking_matters_only_before_admission() {
        assert_eq!(answer(&[PROVISIONED, BOOKING_EXPIRED], 1, false), (CheckState::Retry, Some(60)));
        assert_eq!(answer(&[PROVISIONED, BOOKING_EXPIRED], 1, true), (CheckState::Ready, None));
    }

    #[test]
    fn revoked_capacity_is_final() {
        assert_eq!(answer(&[PROVISIONED, BOOKING_EXPIRED, CAPACITY_REVOKED], 1, true), (CheckState::Rejected, None));
    }
}
