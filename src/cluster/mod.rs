//! Talking to the API server: requests, watches, the order of writes, and Events.

pub mod agenda;
pub mod client;
pub mod events;
pub mod patch;
pub mod watch;
