//! What an administrator chooses for the whole of Muster. Each command builds one value, and hands it down.

use std::time::Duration;

use crate::api::described::Kinds;
use crate::engine::policy::Rules;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long a stopping pod may outlive its grace period before preemptors stop counting on its room.
    pub drain_margin: Duration,
    /// The longest that a preemptor waits for a victim.
    pub max_drain: Duration,
    pub pods_ready_timeout: Duration,
    /// The first pause after an eviction for that timeout.
    pub requeue_backoff: Duration,
    pub max_schedule_timeout: Duration,
    pub coscheduling: bool,
    /// How long a finished Workload is kept, if not for as long as its owner.
    pub retention: Option<Duration>,
    pub rules: Rules,
    pub kinds: &'static Kinds,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            drain_margin: Duration::from_secs(20),
            max_drain: Duration::from_secs(600),
            pods_ready_timeout: Duration::from_secs(1800),
            requeue_backoff: Duration::from_secs(60),
            max_schedule_timeout: Duration::from_secs(1800),
            coscheduling: false,
            retention: None,
            rules: Rules::default(),
            kinds: Default::default(),
        }
    }
}
