//! When an owner that was held again can be trusted to make no more pods.

use std::time::Duration;

use crate::api::Job;
use crate::engine::units::Time;

/// How long the Job controller is given to notice a suspension when it cannot be seen to have.
const SETTLING: Duration = Duration::from_secs(2);

/// The Job controller may still be creating pods when a Job is suspended, until it reports the suspension.
#[derive(Clone, Copy, Debug)]
pub struct Suspension {
    pub settled_at: Time,
    /// Whether its report was left over from before the start, and so says nothing.
    pub report_is_old: bool,
}

impl Suspension {
    pub fn after(running: &Job, now: Time) -> Self {
        Self { settled_at: now + SETTLING, report_is_old: running.reports_suspended() }
    }

    /// For a kind whose controller makes no report that Muster reads.
    pub fn unreported(now: Time) -> Self {
        Self { settled_at: now + SETTLING, report_is_old: true }
    }
}
