//! Where work goes, whom it evicts or moves to get there, and what happens when its nodes fail.

mod holding;
mod lost_nodes;
mod moving;
mod packing;
mod requests;
mod victims;

use crate::support::*;

/// A gang in the queue `q`.
fn pods(name: &str, count: u32, cpu: i64) -> Job {
    gang(name, count).asking(&format!("cpu={cpu}")).queued_in("q")
}

/// So many nodes of one rack.
fn rack(nodes: usize) -> String {
    Vec::from_iter((0..nodes).map(|at| format!("a{at:02}"))).join(" ")
}

fn for_any_limit(queue: Queue) -> Queue {
    queue.with(|spec| spec.tuning.any_limit = true)
}
