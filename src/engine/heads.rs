//! The heads of some lines in order, and how far a pass has got through them.

use std::collections::BTreeSet;

use super::gates::{Gate, Gates};
use super::lines::LineId;
use super::quota::Slot;
use super::units::{Priority, Tally};
use super::workload::Rank;

#[derive(Debug, Default)]
pub(super) struct Heads {
    heads: Gates,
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

    pub fn set_gate(&mut self, rank: Rank, gate: Gate) {
        self.heads.set(rank, gate);
    }

    /// Passes over all the next heads whose gates are shut. Returns whether there were any.
    pub fn skip(&mut self, is_shut: impl FnMut(&Tally<Slot>, Priority) -> bool) -> bool {
        let Some(from) = self.cursor.filter(|from| self.fresh.first().is_none_or(|fresh| from <= fresh)) else {
            return false;
        };
        self.cursor = self.heads.first_open(from, is_shut);
        while self.fresh.first().is_some_and(|fresh| self.cursor.is_none_or(|next| *fresh < next)) {
            self.fresh.pop_first();
        }
        self.heads.first(|rank| rank >= from).map(|(first, _)| first) != self.cursor
    }
}
