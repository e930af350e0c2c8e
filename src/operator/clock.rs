//! Where the operator's time comes from.

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use crate::engine::units::Time;

#[derive(Clone, Copy, Debug)]
pub enum Clock {
    /// What the API server's times are compared with. It can jump.
    Wall,
    /// It showed this time at that instant of the runtime's clock, which tests pause and advance.
    Runtime(Time, Instant),
}

impl Clock {
    pub fn now(self) -> Time {
        match self {
            Self::Wall => Time(Timestamp::now().as_millisecond()),
            Self::Runtime(time, at) => time + at.elapsed(),
        }
    }
}

/// Tells a step of the clock from the passing of time, which the runtime's clock measures.
pub struct Steps {
    clock: Clock,
    last: (Time, Instant),
}

impl Steps {
    /// In milliseconds. Anything less may be the two clocks being read apart.
    const LEAST: i64 = 1000;

    pub fn of(clock: Clock) -> Self {
        Self { clock, last: (clock.now(), Instant::now()) }
    }

    /// The time, and by how many milliseconds the clock has stepped since the last look.
    pub fn look(&mut self) -> (Time, Option<i64>) {
        let (now, instant) = (self.clock.now(), Instant::now());
        let (before, then) = std::mem::replace(&mut self.last, (now, instant));
        (now, Some(now.0 - (before + (instant - then)).0).filter(|step| step.abs() >= Self::LEAST))
    }
}
