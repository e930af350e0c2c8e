//! The metrics of queues. Those named `kueue_` have Kueue's labels and meaning, so that its dashboards work.
//!
//! `levels` and `domains` are worked out when they are asked for, so they cost nothing per event and cannot drift. `tallies`
//! count what the watches show, so a write that is sent twice counts once. A label's value is a fixed word or
//! comes from an object that only administrators write.

pub mod domains;
mod gauges;
pub mod levels;
pub mod registries;
pub mod tallies;

use prometheus_client::registry::Registry;

use crate::state::State;
use registries::Registries;
use tallies::Tallies;

pub fn gather(state: &State, tallies: &Tallies, role: &'static str) -> Registry {
    let mut root = Registry::default();
    let mut registries = Registries { root: &mut root, role };
    levels::register(state, &mut registries);
    domains::register(state, &mut registries);
    tallies.register(&mut registries);
    root
}
