//! The words that scenarios are written in, and a virtual cluster that plays them.

mod cluster;
mod domains;
mod objects;
mod scheduler;

use std::ops::Range;

pub use cluster::{Cluster, Holding, Looks, Work, World};
pub use domains::*;
pub use objects::*;

/// No decision at all.
pub const NOTHING: [&str; 0] = [];

/// So many seeds, or those that `MUSTER_SEEDS` names.
pub fn seeds(usually: u64) -> Range<u64> {
    let Ok(seeds) = std::env::var("MUSTER_SEEDS") else { return 0..usually };
    let (from, to) = seeds.split_once("..").expect("MUSTER_SEEDS is a range, such as 0..100");
    from.parse().unwrap()..to.parse().unwrap()
}
