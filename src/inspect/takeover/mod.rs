//! What would change if Muster took over a cluster from Kueue: the status that Kueue wrote, beside the first decisions
//! of a new operator.

pub mod finding;
mod queues;
mod work;

use std::time::Duration;

use super::view::Snapshot;
use finding::Finding;

/// `external` has the kinds of owner that Kueue leaves to other controllers too.
pub fn compare(snapshot: Snapshot, external: &[String]) -> Vec<Finding> {
    let view = snapshot.view(&[], Duration::ZERO);
    queues::all(&view.state).into_iter().chain(work::all(&view, external)).collect()
}
