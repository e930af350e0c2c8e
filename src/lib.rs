//! Muster decides when batch work may start on a shared Kubernetes cluster.
//!
//! This crate is a program. Its stable interfaces are the command line and the Kubernetes objects
//! that it serves, and [`main`] is its only stable Rust item.
//!
//! Imports point down this list only:
//!
//! - `cli`: the commands.
//! - `controller`: one task that turns watched objects into engine input, and decisions into writes.
//! - `webhook`: holds work as it is created, and keeps tenants from releasing it.
//! - `cluster`: the client, watches, the order of writes, Events and the lease.
//! - `simulate`: traces, and their replay under a configuration in YAML.
//! - `metrics`: the counters of the process.
//! - `api`: the objects, and their conversion to the engine's types.
//! - `engine`: quota, queues, flavors and preemption, with no cluster, runtime or clock.

mod cli;
mod cluster;
mod controller;
mod metrics;
mod webhook;

// Reachable for this repository's own tests, and free to change in any release.
#[doc(hidden)]
pub mod api;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod simulate;

pub use cli::main;
