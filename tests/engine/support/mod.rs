//! The words that scenarios are written in, and a virtual cluster that plays them.

mod cluster;
mod objects;
mod scheduler;

pub use cluster::{Cluster, Holding, Looks, Work, World};
pub use objects::*;

/// No decision at all.
pub const NOTHING: [&str; 0] = [];
