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
