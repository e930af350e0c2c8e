//! The nodes that have lately lost pods. No other can have more room than it had.

use std::collections::VecDeque;

/// To look at more would take as long as a search of all nodes.
const MOST: usize = 512;

#[derive(Debug, Default)]
pub struct Freed {
    nodes: VecDeque<usize>,
    /// The mark of the first of them.
    start: u64,
}

impl Freed {
    pub(super) fn push(&mut self, node: usize) {
        self.nodes.push_back(node);
        if self.nodes.len() > MOST {
            self.nodes.pop_front();
            self.start += 1;
        }
    }

    /// For a change in a node itself, which can give room to any.
    pub(super) fn forget(&mut self) {
        self.start = self.mark() + 1;
        self.nodes.clear();
    }

    pub fn mark(&self) -> u64 {
        self.start + self.nodes.len() as u64
    }

    /// `None` if they are no longer known.
    pub fn since(&self, mark: u64) -> Option<impl Iterator<Item = usize>> {
        Some(self.nodes.range(mark.checked_sub(self.start)? as usize..).copied())
    }
}
