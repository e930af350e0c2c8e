//! Talking to the API server: requests, watches, the order and pace of writes, Events, and the lease.

pub mod client;
pub mod config;
pub mod decoded;
pub mod events;
pub mod kubeconfig;
pub mod lease;
mod pace;
pub mod patch;
pub mod permit;
pub mod rivals;
pub mod transport;
pub mod watch;
pub mod work_queue;

pub use client::{Client, Failure, Outcome, Written};
pub use events::Event;
pub use patch::{Patch, Target};
pub use work_queue::Urgency;
