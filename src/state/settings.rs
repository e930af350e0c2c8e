//! What the flags of `run` decide.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub drain_margin: Duration,
    pub max_drain: Duration,
    pub pods_ready_timeout: Duration,
    pub requeue_backoff: Duration,
    pub max_schedule_timeout: Duration,
    pub coscheduling: bool,
    /// How long a finished Workload is kept, if not for as long as its owner.
    pub retention: Option<Duration>,
    pub rules: crate::engine::policy::Rules,
}

impl Settings {
    pub const DRAIN_MARGIN_SECONDS: u32 = 20;
    pub const MAX_DRAIN_SECONDS: u32 = 600;
}
