//! Muster decides when batch work may start on a shared Kubernetes cluster.
//!
//! This crate is a program. Its stable interfaces are the command line and the Kubernetes objects
//! that it serves, and [`main`] is its only stable Rust item.
//!
//! Imports point down this list only:
//!
//! - `cli`: flags, commands and printing.
//! - `inspect`: `explain`, `status` and the page's data, from a copy of the operator that never writes.
//! - `simulate`: traces, and their replay in virtual time.
//! - `operator`: the loop, and all its I/O.
//! - `reconcile`: pure functions from the state to the next write.
//! - `state`: the cache, its indexes, and decisions that are not written yet.
//! - `webhook`: holds work as it is created, and keeps tenants from releasing it.
//! - `visibility`: the API that tells the place of waiting work.
//! - `cluster`: the client, watches, the order of writes, Events and the Lease.
//! - `metrics`: the counters of the process.
//! - `settings`: what the flags decide.
//! - `api`: the objects, and their conversion to the engine's types.
//! - `engine`: quota, queues, flavors and preemption, with no cluster, runtime or clock.

mod cli;
mod cluster;
mod inspect;
mod metrics;
mod operator;
mod reconcile;
mod state;
mod visibility;
mod webhook;

// Reachable for this repository's own tests, and free to change in any release.
#[doc(hidden)]
pub mod api;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod settings;
#[doc(hidden)]
pub mod simulate;

#[doc(hidden)]
pub use cli::in_process;
pub use cli::main;
