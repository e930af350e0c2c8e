//! The heads of some lines in order, and how far a pass has got through them.

use std::collections::{BTreeMap, BTreeSet};

use super::lines::LineId;
use super::workload::Rank;

#[derive(Debug, Default)]
pub(super) struct Heads {
    heads: BTreeMap<Rank, LineId>,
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
        if let Some(head) = before {
            self.heads.remove(&head);
            self.fresh.remove(&head);
        }
        if let Some(head) = after {
            self.heads.insert(head, line);
            self.fresh.insert(head);
        }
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
        self.heads.range(from..).next().map(|(rank, line)| (*rank, *line))
    }

    pub fn pass_over(&mut self, rank: Rank) {
        self.fresh.remove(&rank);
        if self.cursor.is_some_and(|from| from <= rank) {
            self.cursor = self.heads.range(rank..).nth(1).map(|(next, _)| *next);
        }
    }
}
