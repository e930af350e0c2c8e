//! How many writes go out, and how soon.
//!
//! The API server is the limit, and is shared. Urgent writes take a bounded share of it. All others wait for a
//! lull in the urgent ones, which a server with time to spare offers often and a saturated one never does.

use std::time::Duration;

use super::client::{Failure, Outcome};
use crate::engine::units::Time;

const MOST_WRITES: usize = 32;
/// Few, so that an urgent write which comes up meanwhile finds the server nearly idle.
const MOST_WRITES_IN_A_LULL: usize = 2;
const LULL: Duration = Duration::from_millis(50);
/// Numbers that admissions keep changing are not worth writing until those pause.
const LULL_FOR_REFRESHES: Duration = Duration::from_millis(500);
const REFRESH_GAP: Duration = Duration::from_millis(20);
/// Without any lull, one write that is not urgent still goes out so often.
pub const TRICKLE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Starts or stops work, or frees quota.
    Urgent,
    /// The status of a queue or of a running group.
    Status,
    /// A new reason for waiting.
    Reason,
    /// New numbers for the same reason.
    Refresh,
}

#[derive(Default)]
pub struct Pace {
    writing: usize,
    paused_until: Time,
    /// When an urgent write last began or ended.
    busy_at: Time,
    refresh_at: Time,
}

impl Pace {
    /// From when a write may go out by its own right. `None` until another has ended.
    pub fn opens_at(&self, urgency: Urgency) -> Option<Time> {
        let (most, at) = match urgency {
            Urgency::Urgent => (MOST_WRITES, Time::default()),
            Urgency::Status | Urgency::Reason => (MOST_WRITES_IN_A_LULL, self.busy_at + LULL),
            Urgency::Refresh => (MOST_WRITES_IN_A_LULL, self.refresh_at.max(self.busy_at + LULL_FOR_REFRESHES)),
        };
        (self.writing < most).then_some(at.max(self.paused_until))
    }

    pub fn forget_times(&mut self) {
        *self = Self { writing: self.writing, ..Self::default() };
    }

    pub fn start(&mut self, urgency: Urgency, now: Time) {
        self.writing += 1;
        match urgency {
            Urgency::Urgent => self.busy_at = now,
            Urgency::Refresh => self.refresh_at = now + REFRESH_GAP,
            Urgency::Status | Urgency::Reason => {}
        }
    }

    /// After a 429 nothing begins for as long as the server asks. The client narrows what is under way.
    pub fn finish(&mut self, urgency: Urgency, outcome: &Outcome, now: Time) {
        self.writing -= 1;
        if urgency == Urgency::Urgent {
            self.busy_at = now;
        }
        if let Err(Failure::Busy(pause)) = outcome {
            self.paused_until = self.paused_until.max(now + *pause);
        }
    }
}
