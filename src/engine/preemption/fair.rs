//! Victims under fair sharing: always from the side of the tree with the highest share, while a strategy allows it.
//!
//! Work that was preempted has fewer rights here, so that it does not simply undo its eviction.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use super::candidates::{self, Candidate, Preemptor, Right};
use super::victims;
use crate::engine::books::{Booked, Books, Ledger};
use crate::engine::decision::{Grounds, Victim};
use crate::engine::policy::{FairStrategies, Victims};
use crate::engine::quota::{self, PoolId, QuotaTree, Share};
use crate::engine::trial::Trial;
use crate::engine::units::{Amount, Sign};

pub fn collect(books: &Books, preemptor: &Preemptor) -> Vec<Candidate> {
    let (tree, home) = (&books.ledger.tree, preemptor.charge.queue);
    let mut found = Vec::new();
    let own = candidates::eligible(books, home, preemptor, preemptor.attempt.policy().within_queue);
    found.extend(own.map(|work| Candidate::new(work, home, Right::SameQueue, preemptor)));
    let mut side = home;
    for junction in tree.ancestors(home).filter(|_| preemptor.attempt.policy().reclaim != Victims::None) {
        let others = tree.children(junction).iter().filter(|child| **child != side);
        let queues = others.flat_map(|other| tree.queues_under(*other, |_| true));
        for queue in queues.filter(|queue| candidates::borrows(tree, *queue, preemptor)) {
            let exposed = candidates::eligible(books, queue, preemptor, preemptor.attempt.policy().reclaim)
                .filter(|work| may_face(&books.ledger, preemptor, work));
            found.extend(exposed.map(|work| Candidate::new(work, junction, Right::Rival, preemptor)));
        }
        side = junction;
    }
    found
}

/// Whether the preemptor's past lets it evict this work of another queue.
fn may_face(ledger: &Ledger, preemptor: &Preemptor, work: &Booked) -> bool {
    let tree = &ledger.tree;
    // Work that has some of the contested quota by right would take it straight back.
    let only_borrows = || {
        let mut contested = preemptor.short.iter().filter(|slot| work.charge.usage.get(slot) > Amount::ZERO);
        contested.all(|slot| tree.unused(work.charge.queue, *slot) < Amount::ZERO)
    };
    !preemptor.attempt.shape.was_preempted
        || !ledger.would_borrow(preemptor.charge)
        || (preemptor.attempt.past.evicted_for != Some(work.rank.id)
            && (is_within_nominal(tree, preemptor) || only_borrows()))
}

fn is_within_nominal(tree: &QuotaTree, preemptor: &Preemptor) -> bool {
    let charge = preemptor.charge;
    preemptor.short.iter().all(|slot| charge.usage.get(slot) <= tree.unused(charge.queue, *slot))
}

/// The candidates that are left, by queue, with their places in the whole list.
type Left<'a> = BTreeMap<PoolId, VecDeque<(usize, &'a Candidate)>>;

struct Search<'a> {
    /// Shares are compared as they would be with the preemptor running.
    books: Trial<'a>,
    preemptor: &'a Preemptor<'a>,
    victims: Vec<Victim>,
    enough: bool,
}

pub fn take(
    books: &mut Trial,
    preemptor: &Preemptor,
    candidates: &[Candidate],
    strategies: FairStrategies,
) -> Option<Vec<Victim>> {
    let mut left = Left::new();
    candidates.iter().enumerate().for_each(|entry| left.entry(entry.1.queue).or_default().push_back(entry));
    let reclaims = is_within_nominal(&books.ledger.tree, preemptor);
    let books = books.with(preemptor.charge.queue, &preemptor.charge.usage);
    let mut search = Search { books, preemptor, victims: Vec::new(), enough: false };
    let passed_over = search.first_round(left, reclaims, strategies == FairStrategies::InitialShare);
    if strategies == FairStrategies::Both {
        search.second_round(passed_over);
    }
    let Search { mut books, victims, enough, .. } = search;
    books.quota(Sign::Remove, preemptor.charge.queue, &preemptor.charge.usage);
    enough.then(|| victims::spare_needless(books, victims, |books| preemptor.fits(books)))
}

impl Search<'_> {
    fn evict(&mut self, candidate: &Candidate, grounds: Grounds) {
        self.books.work(Sign::Remove, candidate.id);
        self.victims.push(Victim { id: candidate.id, grounds });
        let (mut books, charge) = (self.books.scope(), self.preemptor.charge);
        books.quota(Sign::Remove, charge.queue, &charge.usage);
        self.enough = self.preemptor.fits(&books);
    }

    /// Returns the candidates that the strategy did not allow.
    fn first_round<'c>(&mut self, mut left: Left<'c>, reclaims: bool, by_initial_share: bool) -> Left<'c> {
        let mut passed_over = Left::new();
        while let Some(queue) = self.next_queue(&mut left) {
            // They are the same for all of a queue's candidates, up to the next eviction.
            let mut shares = None;
            while let Some(entry @ (_, candidate)) = left.get_mut(&queue).and_then(VecDeque::pop_front) {
                let grounds = match candidate.tier.right {
                    Right::SameQueue => Grounds::InClusterQueue,
                    _ if reclaims => Grounds::InCohortReclamation,
                    _ if self.is_fair(candidate, &mut shares, by_initial_share) => Grounds::InCohortFairSharing,
                    _ => {
                        passed_over.entry(queue).or_default().push_back(entry);
                        continue;
                    }
                };
                self.evict(candidate, grounds);
                break;
            }
        }
        passed_over
    }

    /// Takes at most one more from each queue, by its share before the eviction.
    fn second_round(&mut self, mut left: Left) {
        while let Some(queue) = self.next_queue(&mut left) {
            let first = left.remove(&queue).and_then(|mut candidates| candidates.pop_front());
            if let Some((_, candidate)) = first.filter(|(_, candidate)| self.is_fair(candidate, &mut None, true)) {
                self.evict(candidate, Grounds::InCohortFairSharing);
            }
        }
    }

    fn is_fair(&mut self, candidate: &Candidate, shares: &mut Option<[Share; 2]>, by_initial_share: bool) -> bool {
        let sides = [self.preemptor.charge.queue, candidate.queue]
            .map(|it| self.books.ledger.tree.side(it, candidate.junction));
        let [own, before] =
            *shares.get_or_insert_with(|| sides.map(|side| quota::share(&self.books.ledger.tree, side)));
        // An exchange between equal shares could be made back on the same grounds.
        if by_initial_share || own > before || (own == before && self.preemptor.attempt.shape.was_preempted) {
            return own < before;
        }
        let mut books = self.books.scope();
        books.work(Sign::Remove, candidate.id);
        own <= quota::share(&books.ledger.tree, sides[1])
    }

    /// Goes down from the root, always to the highest share. Ties go to a cohort, and then to the first candidate.
    fn next_queue(&self, left: &mut Left) -> Option<PoolId> {
        let (tree, home) = (&self.books.ledger.tree, self.preemptor.charge.queue);
        left.retain(|queue, candidates| {
            let mut branch = tree.path(*queue);
            candidates.front().is_some_and(|(_, first)| {
                !self.enough
                    && branch.by_ref().take_while(|id| *id != first.junction).all(|id| tree.borrows_anything(id))
            })
        });
        let (mut node, mut below): (PoolId, Vec<PoolId>) = (tree.root(home), left.keys().copied().collect());
        while below.len() > 1 {
            let mut sides: BTreeMap<PoolId, Vec<PoolId>> = BTreeMap::new();
            below.iter().for_each(|queue| sides.entry(tree.side(*queue, node)).or_default().push(*queue));
            (node, below) = sides.into_iter().max_by_key(|(child, queues)| {
                let first = queues.iter().map(|queue| left[queue][0].0).min();
                (quota::share(tree, *child), !left.contains_key(child), Reverse(first))
            })?;
        }
        below.pop()
    }
}
