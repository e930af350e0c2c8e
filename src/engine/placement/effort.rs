//! Counts the work of all searches, so that it can be rationed without a clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// In steps, each a look at one node, domain or candidate. Its clones count together.
#[derive(Clone, Debug, Default)]
pub struct Effort(Arc<AtomicU64>);

impl Effort {
    pub(super) fn add(&self, steps: usize) {
        self.0.fetch_add(steps as u64, Ordering::Relaxed);
    }

    pub fn so_far(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
