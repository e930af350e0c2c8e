//! What an administrator chooses for the whole of Muster. Each command builds one value, and hands it down.
//!
//! `configuration` reads it from Kueue's file, and `choices` lays the flags over that. What it points to is never
//! freed, so make one for each start, and not for each use.

pub mod charges;
pub mod choices;
pub mod configuration;
pub mod devices;
pub mod namespaces;

use std::time::Duration;

use crate::api::described::Kinds;
use crate::engine::policy::Rules;
use charges::Charges;
use namespaces::ManagedNamespaces;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long a stopping pod may outlive its grace period before preemptors stop counting on its room.
    pub drain_margin: Duration,
    /// The longest that a preemptor waits for a victim.
    pub max_drain: Duration,
    pub pods_ready_timeout: Duration,
    /// Set if that timeout is for pods that are not ready, and not only for those that cannot start.
    pub readiness: Option<Readiness>,
    /// The first pause after an eviction for that timeout.
    pub requeue_backoff: Duration,
    pub longest_backoff: Duration,
    /// How often work is requeued after that timeout before it is deactivated.
    pub most_requeues: Option<u32>,
    /// Whether such work keeps its place in line.
    pub requeues_in_place: bool,
    pub max_schedule_timeout: Duration,
    pub coscheduling: bool,
    /// How long a finished Workload is kept, if not for as long as its owner.
    pub retention: Option<Duration>,
    /// How long, and in how many bytes, the record of runs is kept. With zero of either there is none.
    pub history_retention: Duration,
    pub history_bytes: u64,
    pub rules: Rules,
    pub kinds: &'static Kinds,
    pub charges: &'static Charges,
    /// Where the queue label counts, if not everywhere.
    pub namespaces: Option<&'static ManagedNamespaces>,
    /// The labels that a new Workload takes from its owner.
    pub copied_labels: &'static [String],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Readiness {
    /// How long work that has been ready may take to be so again, if there is a limit.
    pub recovery: Option<Duration>,
}

impl Settings {
    pub fn keeps_history(&self) -> bool {
        !self.history_retention.is_zero() && self.history_bytes > 0
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            drain_margin: Duration::from_secs(20),
            max_drain: Duration::from_secs(600),
            pods_ready_timeout: Duration::from_secs(1800),
            readiness: None,
            requeue_backoff: Duration::from_secs(60),
            longest_backoff: Duration::from_secs(3600),
            most_requeues: None,
            requeues_in_place: false,
            max_schedule_timeout: Duration::from_secs(1800),
            coscheduling: false,
            retention: None,
            history_retention: Duration::from_secs(90 * 86_400),
            history_bytes: 64 << 20,
            rules: Rules::default(),
            kinds: Default::default(),
            charges: Default::default(),
            namespaces: None,
            copied_labels: &[],
        }
    }
}
