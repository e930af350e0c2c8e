//! Under fair sharing, the candidates of each queue. A search sees few of a large cohort, so they are looked up as it goes.
//!
//! Work that was preempted has fewer rights here, so that it does not simply undo its eviction.

use std::collections::{BTreeSet, VecDeque};

use super::candidates::{self, Candidate, Preemptor, Right, Tier};
use super::precedence;
use crate::engine::books::{Booked, Books, VictimOrder};
use crate::engine::policy::Victims;
use crate::engine::quota::{PoolId, QuotaTree};
use crate::engine::trial::Trial;
use crate::engine::units::{Amount, IdMap, WorkloadId};

/// Where a candidate comes among all: by its index in a list, or else by its key.
pub type Place = (usize, (Tier, VictimOrder));

/// What a preemptor may do, as of before any eviction.
#[derive(Clone, Copy)]
pub struct Rights<'a> {
    pub preemptor: &'a Preemptor<'a>,
    /// Whether its queue's nominal quota has what it lacks, so that no share has a say.
    pub reclaims: bool,
    /// Whether it was preempted before, and would borrow.
    is_limited: bool,
}

impl<'a> Rights<'a> {
    pub fn of(books: &Books, preemptor: &'a Preemptor<'a>) -> Self {
        let (tree, charge) = (&books.ledger.tree, preemptor.charge);
        let reclaims = preemptor.short.iter().all(|slot| charge.usage.get(slot) <= tree.unused(charge.queue, *slot));
        Self {
            preemptor,
            reclaims,
            is_limited: preemptor.attempt.shape.was_preempted && books.ledger.would_borrow(charge),
        }
    }

    /// In order, for a queue that has lost nothing yet.
    pub fn candidates(self, books: &'a Books, queue: PoolId) -> impl Iterator<Item = Candidate> {
        let (tree, home, policy) = (&books.ledger.tree, self.preemptor.charge.queue, self.preemptor.attempt.policy());
        let (right, policy) = match candidates::borrows(tree, queue, self.preemptor) {
            _ if queue == home => (Right::SameQueue, policy.within_queue),
            true => (Right::Rival, policy.reclaim),
            false => (Right::Rival, Victims::None),
        };
        let junction = tree.path(home).find(|above| tree.path(queue).any(|it| it == *above)).unwrap_or(home);
        candidates::eligible(books, queue, self.preemptor, policy)
            .filter(move |work| queue == home || self.may_face(tree, work))
            .map(move |work| Candidate::new(work, junction, right, self.preemptor))
    }

    /// Whether the preemptor's past lets it evict this work of another queue.
    fn may_face(self, tree: &QuotaTree, work: &Booked) -> bool {
        // Work that has some of the contested quota by right would take it straight back.
        let only_borrows = || {
            let mut contested = self.preemptor.short.iter().filter(|slot| work.charge.usage.get(slot) > Amount::ZERO);
            contested.all(|slot| tree.unused(work.charge.queue, *slot) < Amount::ZERO)
        };
        !self.is_limited
            || (self.preemptor.attempt.past.evicted_for != Some(work.rank.id) && (self.reclaims || only_borrows()))
    }
}

/// The candidates that a search has left.
pub struct Rivals<'a> {
    pub rights: Rights<'a>,
    open: IdMap<PoolId, VecDeque<(usize, Candidate)>>,
    /// The first place in each other queue that has been asked for. `None` if there are only those of a list.
    closed: Option<IdMap<PoolId, Option<Place>>>,
    /// If those that precede the preemptor are left out, the sides of the root in which they are known.
    dealt: Option<BTreeSet<PoolId>>,
    spared: BTreeSet<WorkloadId>,
}

impl<'a> Rivals<'a> {
    pub fn all(rights: Rights<'a>, spares: bool) -> Self {
        Self { closed: Some(IdMap::default()), dealt: spares.then(BTreeSet::new), ..Self::listed(rights, &[]) }
    }

    pub fn listed(rights: Rights<'a>, candidates: &[Candidate]) -> Self {
        let mut open = IdMap::<_, VecDeque<_>>::default();
        candidates
            .iter()
            .cloned()
            .enumerate()
            .for_each(|entry| open.entry(entry.1.queue).or_default().push_back(entry));
        Self { rights, open, closed: None, dealt: None, spared: BTreeSet::new() }
    }

    /// Whether those of other queues all come before the preemptor's own, which a list need not keep to.
    pub fn has_own_last(&self) -> bool {
        self.closed.is_some()
    }

    pub fn first(&mut self, books: &Books, queue: PoolId) -> Option<Place> {
        if let Some(left) = self.open.get(&queue) {
            return left.front().map(|(index, candidate)| (*index, candidate.key()));
        }
        *self.closed.as_mut()?.entry(queue).or_insert_with(|| {
            self.rights.candidates(books, queue).find(|it| !self.spared.contains(&it.id)).map(|it| (0, it.key()))
        })
    }

    /// Whether it is plain, without a look at them, that a rival queue's candidates all come after this one of another.
    pub fn comes_after(&self, books: &Books, queue: PoolId, (_, (tier, order)): Place) -> bool {
        self.closed.is_some()
            && tier.right == Right::Rival
            && books.first_victim(queue).is_some_and(|first| first > order)
    }

    /// Finds out who is spared on a queue's side of the root. Returns whether that was news, which may put it further back.
    pub fn deal(&mut self, books: &mut Trial, queue: PoolId) -> bool {
        let tree = &books.ledger.tree;
        let is_news = self.dealt.as_mut().is_some_and(|dealt| dealt.insert(tree.side(queue, tree.root(queue))));
        if is_news {
            self.spared.append(&mut precedence::spared(books, self.rights.preemptor, vec![queue]));
            let is_spared = |(_, (_, (.., id))): Place| self.spared.contains(&id.0);
            self.closed.iter_mut().for_each(|closed| closed.retain(|_, first| !first.is_some_and(is_spared)));
        }
        is_news
    }

    /// For a queue that has a `first`.
    pub fn of(&mut self, books: &Books, queue: PoolId) -> &mut VecDeque<(usize, Candidate)> {
        self.open.entry(queue).or_insert_with(|| {
            self.rights.candidates(books, queue).filter(|it| !self.spared.contains(&it.id)).map(|it| (0, it)).collect()
        })
    }
}
