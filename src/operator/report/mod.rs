//! The metrics of queues. Those named `kueue_` have Kueue's labels and meaning, so that its dashboards work.
//!
//! The gauges are worked out when they are asked for, so they cost nothing per event. A `Survey` reads them
//! between decisions, a slice at a time, and another thread makes series of them. `tallies` count what the watches show,
//! so a write that is sent twice counts once. A label's value is a fixed word or comes from an object that only
//! administrators write.

pub mod domains;
mod gauges;
mod hours;
pub mod levels;
mod local_queues;
pub mod registries;
mod stalls;
pub mod tallies;

use prometheus_client::registry::Registry;

use crate::state::State;
use domains::Domains;
use hours::Hours;
use levels::Levels;
use local_queues::LocalQueues;
use registries::Registries;
use stalls::Stalls;
use tallies::Tallies;

/// What one scrape has read so far.
pub struct Survey {
    levels: Levels,
    stalls: Stalls,
    local_queues: LocalQueues,
    domains: Domains,
    hours: Hours,
    /// It has the tallies, which go on counting.
    registry: Registry,
    role: &'static str,
}

impl Survey {
    pub fn begin(state: &State, tallies: &Tallies, role: &'static str) -> Self {
        let mut registry = Registry::default();
        tallies.register(&mut Registries { root: &mut registry, role });
        Self {
            levels: Levels::of(state),
            stalls: Stalls::of(state),
            local_queues: LocalQueues::of(state),
            domains: Domains::of(state),
            hours: Hours::of(state),
            registry,
            role,
        }
    }

    /// Reads the next slice, and returns whether there was one.
    pub fn advance(&mut self, state: &State) -> bool {
        self.levels.advance(state)
            || self.stalls.advance(state)
            || self.local_queues.advance(state)
            || self.domains.advance(state)
    }

    /// Takes time by the number of series.
    pub fn into_registry(mut self) -> Registry {
        let mut registries = Registries { root: &mut self.registry, role: self.role };
        self.levels.register(&mut registries);
        self.local_queues.register(&self.stalls.preempting, &mut registries);
        self.stalls.register(&mut registries);
        self.domains.register(&mut registries);
        self.hours.register(&mut registries);
        self.registry
    }
}
