//! The heads of some lines in order, and how far a pass has got through them.

use std::collections::BTreeSet;

use super::head_tree::{HeadTree, LineId, Threshold};
use crate::engine::quota::Slot;
use crate::engine::units::{Priority, Tally};
use crate::engine::workload::Rank;

#[derive(Debug, Default)]
pub struct Heads {
    heads: HeadTree,
    /// Every head from here on is to be tried.
    cursor: Option<Rank>,
    /// Further heads to try: those that are new since the last scan.
    fresh: BTreeSet<Rank>,
}

impl Heads {
    pub fn is_empty(&self) -> bool {
        self.heads.is_empty()
    }

    pub fn replace(&mut self, line: LineId, before: Option<Rank>, after: Option<Rank>) {
        self.heads.replace(line, before, after);
        if let Some(head) = before {
            self.fresh.remove(&head);
        }
        self.fresh.extend(after);
    }

    pub fn wake(&mut self) {
        self.cursor = Some(Rank::FIRST);
    }

    pub fn rest(&mut self) {
        self.cursor = None;
        self.fresh.clear();
    }

    pub fn peek(&self) -> Option<(Rank, LineId)> {
        let from = self.cursor.into_iter().chain(self.fresh.first().copied()).min()?;
        self.heads.first(|rank| rank >= from)
    }

    pub fn pass_over(&mut self, rank: Rank) {
        self.fresh.remove(&rank);
        if self.cursor.is_some_and(|from| from <= rank) {
            self.cursor = self.heads.first(|next| next > rank).map(|(next, _)| next);
        }
    }

    pub fn set_threshold(&mut self, rank: Rank, threshold: Threshold) {
        self.heads.set(rank, threshold);
    }

    /// Passes over all the next heads whose thresholds are unmet. Returns whether there were any.
    pub fn skip(&mut self, is_unmet: impl FnMut(&Tally<Slot>, Priority) -> bool) -> bool {
        let Some(from) = self.cursor.filter(|from| self.fresh.first().is_none_or(|fresh| from <= fresh)) else {
            return false;
        };
        self.cursor = self.heads.first_met(from, is_unmet);
        while self.fresh.first().is_some_and(|fresh| self.cursor.is_none_or(|next| *fresh < next)) {
            self.fresh.pop_first();
        }
        self.heads.first(|rank| rank >= from).map(|(first, _)| first) != self.cursor
    }
}
