//! How many writes go out, and how soon.
//!
//! The API server is the limit, and is shared. Urgent writes take a bounded share of it. All others wait for a
//! lull in the urgent ones, which a server with time to spare offers often and a saturated one never does.

use std::time::Duration;

use super::agenda::Urgency;
use super::client::{Echo, Failure};
use crate::engine::units::Time;

pub const MOST_WRITES: usize = 32;
/// Few, so that an urgent write which comes up meanwhile finds the server nearly idle.
const MOST_WRITES_IN_A_LULL: usize = 2;
const LULL: Duration = Duration::from_millis(50);
/// Numbers that admissions keep changing are not worth writing until those pause.
const LULL_FOR_REFRESHES: Duration = Duration::from_millis(500);
const REFRESH_GAP: Duration = Duration::from_millis(20);
/// Without any lull, one write that is not urgent still goes out so often.
pub const TRICKLE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Pace {
    writing: usize,
    /// By how many writes the server's 429s have narrowed `MOST_WRITES`.
    narrowed: usize,
    /// The writes that have succeeded since that last changed.
    successes: usize,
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
        (self.writing < most.min(MOST_WRITES - self.narrowed)).then_some(at.max(self.paused_until))
    }

    pub fn start(&mut self, urgency: Urgency, now: Time) {
        self.writing += 1;
        match urgency {
            Urgency::Urgent => self.busy_at = now,
            Urgency::Refresh => self.refresh_at = now + REFRESH_GAP,
            Urgency::Status | Urgency::Reason => {}
        }
    }

    /// A 429 halves the writes under way, once for each pause. Each full round of successes wins one back.
    pub fn finish(&mut self, urgency: Urgency, outcome: &Result<Echo, Failure>, now: Time) {
        self.writing -= 1;
        if urgency == Urgency::Urgent {
            self.busy_at = now;
        }
        let (is_paused, width) = (now < self.paused_until, MOST_WRITES - self.narrowed);
        match outcome {
            Err(Failure::Busy(pause)) => {
                if !is_paused {
                    (self.narrowed, self.successes) = (self.narrowed + width / 2, 0);
                }
                self.paused_until = self.paused_until.max(now + *pause);
            }
            Ok(_) if !is_paused && self.narrowed > 0 => {
                self.successes = (self.successes + 1) % width;
                self.narrowed -= usize::from(self.successes == 0);
            }
            _ => {}
        }
    }
}
