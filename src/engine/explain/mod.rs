//! Questions that people ask about the books, which no decision depends on.
//!
//! `shortfall` says which limit binds, `obstructors` who is in the way, `remedy` what change would help, `vacated`
//! what the end of other work would, `gauges` how full the tree is, and `map` who is on which node.

mod gauges;
mod map;
mod obstructors;
mod raise;
mod remedy;
mod shortfall;
mod vacated;

pub(super) use gauges::branches;
pub use gauges::{Branch, Gauge};
pub(super) use map::map;
pub use map::{Holder, Map, MappedNode, Tenure};
pub(super) use obstructors::obstructors;
pub use obstructors::{Obstructor, WhySpared};
pub use remedy::Remedy;
pub(super) use remedy::remedies;
pub(super) use shortfall::shortfalls;
pub use shortfall::{Cap, Lack, Shortfall};
pub(super) use vacated::{can_replace, outgrows_nodes};

pub use super::quota::Pool;

/// Such as "1 pod" or "2 pods".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
