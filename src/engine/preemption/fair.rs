//! Victims under fair sharing: always from the side of the tree with the highest share, while a strategy allows it.

use std::cmp::Reverse;

use super::candidates::{Candidate, Preemptor, Right};
use super::rivals::{Place, Rights, Rivals};
use super::{precedence, victims};
use crate::engine::books::Books;
use crate::engine::decision::{Grounds, Victim};
use crate::engine::policy::{FairStrategies, Victims};
use crate::engine::quota::{self, PoolId, Share};
use crate::engine::trial::Trial;
use crate::engine::units::{IdSet, Sign};

/// `None` if no share has a say.
pub fn strategies(preemptor: &Preemptor) -> Option<FairStrategies> {
    preemptor.attempt.view.config.rules.fair_sharing.filter(|_| preemptor.attempt.may_borrow)
}

pub fn collect(books: &Books, preemptor: &Preemptor) -> Vec<Candidate> {
    let (rights, home) = (Rights::of(books, preemptor), preemptor.charge.queue);
    let stays_home = preemptor.attempt.policy().reclaim == Victims::None;
    let queues = if stays_home { vec![home] } else { books.ledger.tree.queues_near(home) };
    queues.into_iter().flat_map(|queue| rights.candidates(books, queue)).collect()
}

/// Among all candidates. If one of the victims precedes the preemptor, then among those that do not.
pub fn find(books: &mut Trial, preemptor: &Preemptor, strategies: FairStrategies) -> Option<Vec<Victim>> {
    let rights = Rights::of(books, preemptor);
    let victims = search(books, Rivals::all(rights, false), strategies)?;
    if precedence::bars(books, preemptor, &victims) {
        return search(books, Rivals::all(rights, true), strategies);
    }
    Some(victims)
}

/// Among these candidates, in their order.
pub fn take(
    books: &mut Trial,
    preemptor: &Preemptor,
    candidates: &[Candidate],
    strategies: FairStrategies,
) -> Option<Vec<Victim>> {
    search(books, Rivals::listed(Rights::of(books, preemptor), candidates), strategies)
}

fn search(books: &mut Trial, left: Rivals, strategies: FairStrategies) -> Option<Vec<Victim>> {
    let preemptor = left.rights.preemptor;
    let books = books.with(preemptor.charge.queue, &preemptor.charge.usage);
    let by_initial_share = strategies == FairStrategies::InitialShare;
    let (equals, victims, enough) = Default::default();
    let mut search = Search { books, preemptor, left, by_initial_share, equals, victims, enough };
    let passed_over = search.first_round();
    if strategies == FairStrategies::Both {
        search.second_round(passed_over);
    }
    let Search { mut books, victims, enough, .. } = search;
    enough.then(|| {
        books.quota(Sign::Remove, preemptor.charge.queue, &preemptor.charge.usage);
        victims::spare_needless(books, victims, |books| preemptor.fits(books))
    })
}

struct Search<'a, 'b> {
    /// Shares are compared as they would be with the preemptor running.
    books: Trial<'a>,
    preemptor: &'b Preemptor<'b>,
    left: Rivals<'b>,
    by_initial_share: bool,
    /// Queues that are passed over whole in this round, without a look at their candidates.
    equals: IdSet<PoolId>,
    victims: Vec<Victim>,
    enough: bool,
}

impl Search<'_, '_> {
    fn evict(&mut self, candidate: &Candidate, grounds: Grounds) {
        self.books.work(Sign::Remove, candidate.id);
        self.victims.push(Victim { id: candidate.id, grounds });
        let (mut books, charge) = (self.books.scope(), self.preemptor.charge);
        books.quota(Sign::Remove, charge.queue, &charge.usage);
        self.enough = self.preemptor.fits(&books);
    }

    /// Returns the candidates that the strategy did not allow.
    fn first_round(&mut self) -> Vec<(usize, Candidate)> {
        let mut passed_over = Vec::new();
        while let Some(queue) = self.next_queue() {
            // They are the same for all of a queue's candidates, up to the next eviction.
            let mut shares = None;
            while let Some((index, candidate)) = self.left.of(&self.books, queue).pop_front() {
                let grounds = match candidate.tier.right {
                    Right::SameQueue => Grounds::InClusterQueue,
                    _ if self.left.rights.reclaims => Grounds::InCohortReclamation,
                    _ if self.is_fair(&candidate, &mut shares) => Grounds::InCohortFairSharing,
                    _ => {
                        passed_over.push((index, candidate));
                        continue;
                    }
                };
                self.evict(&candidate, grounds);
                break;
            }
        }
        passed_over
    }

    /// Takes at most one more from each queue, by its share before the eviction.
    fn second_round(&mut self, passed_over: Vec<(usize, Candidate)>) {
        (self.by_initial_share, self.equals) = (true, IdSet::default());
        passed_over.into_iter().rev().for_each(|entry| self.left.of(&self.books, entry.1.queue).push_front(entry));
        while let Some(queue) = self.next_queue() {
            let first = std::mem::take(self.left.of(&self.books, queue)).pop_front();
            if let Some((_, candidate)) = first.filter(|(_, candidate)| self.is_fair(candidate, &mut None)) {
                self.evict(&candidate, Grounds::InCohortFairSharing);
            }
        }
    }

    /// Whether a side with the preemptor's own share may have to give. Work that was preempted could make such an
    /// exchange back on the same grounds.
    fn faces_equals(&self) -> bool {
        !self.by_initial_share && !self.preemptor.attempt.shape.was_preempted
    }

    fn is_fair(&self, candidate: &Candidate, shares: &mut Option<[Share; 2]>) -> bool {
        let sides = [self.preemptor.charge.queue, candidate.queue]
            .map(|it| self.books.ledger.tree.side(it, candidate.junction));
        let [own, before] =
            *shares.get_or_insert_with(|| sides.map(|side| quota::share(&self.books.ledger.tree, side)));
        if self.by_initial_share || own > before || (own == before && !self.faces_equals()) {
            return own < before;
        }
        let tree = &self.books.ledger.tree;
        self.books.get(candidate.id).is_some_and(|work| {
            let freed = |slot| tree.passed_up(candidate.queue, sides[1], slot, -work.charge.usage.get(&slot));
            own <= quota::share_with(tree, sides[1], freed)
        })
    }

    fn next_queue(&mut self) -> Option<PoolId> {
        while !self.enough {
            self.books.rank();
            let (root, faces_equals) = (self.books.ledger.tree.root(self.preemptor.charge.queue), self.faces_equals());
            let (books, left, equals) = (&*self.books, &mut self.left, &mut self.equals);
            let queue = Descent { books, left, equals, faces_equals }.next_under(root)?;
            if !self.left.deal(&mut self.books, queue) {
                return Some(queue);
            }
        }
        None
    }
}

/// One look for the queue to take from, while the books stay as they are.
struct Descent<'a, 'b> {
    books: &'a Books,
    left: &'a mut Rivals<'b>,
    equals: &'a mut IdSet<PoolId>,
    faces_equals: bool,
}

impl Descent<'_, '_> {
    /// Goes down, always to the highest share. Ties go to a cohort, and then to the first candidate.
    fn next_under(&mut self, node: PoolId) -> Option<PoolId> {
        let (tree, Rights { preemptor, reclaims, .. }) = (&self.books.ledger.tree, self.left.rights);
        if tree.children(node).is_empty() {
            return self.left.first(self.books, node).map(|_| node);
        }
        let own = self.own_side(node).map(|side| (quota::share(tree, side), side));
        let mut best = own.and_then(|(share, side)| Some((share, side, self.next_under(side)?)));
        // Once its own side has no more to give, its share stays, and those below it are safe.
        let floor = own.map(|(share, _)| share).filter(|_| best.is_none() && !reclaims);
        let others = tree.standings.borrowers(node).take_while(|_| preemptor.attempt.policy().reclaim != Victims::None);
        let comes_last = !reclaims && self.left.has_own_last() && tree.path(preemptor.charge.queue).count() == 2;
        let mut tie: Option<(bool, Reverse<Option<Place>>)> = None;
        for (share, side) in others.filter(|other| Some(*other) != own) {
            if Some(share) < floor.max(best.map(|(share, ..)| share)) || (Some(share) == floor && !self.faces_equals) {
                break;
            }
            // Shares even out, so there are mostly many equals. Their turn comes before the preemptor's queue gives.
            let is_equal = Some(share) == floor || (comes_last && own.is_some_and(|(own, _)| own == share));
            if is_equal && preemptor.short.iter().all(|slot| quota::share_falls_with(tree, side, *slot)) {
                self.equals.extend(floor.is_none().then_some(side));
                continue;
            } else if self.equals.contains(&side) {
                continue;
            }
            if tie
                .is_some_and(|(_, Reverse(first))| first.is_some_and(|it| self.left.comes_after(self.books, side, it)))
            {
                continue;
            }
            let Some(queue) = self.next_under(side) else { continue };
            if let Some((_, leader, _)) = best.filter(|(highest, ..)| *highest == share) {
                let (theirs, own) = (tie.unwrap_or_else(|| self.tie_break(leader)), self.tie_break(side));
                tie = Some(own.max(theirs));
                if own < theirs {
                    continue;
                }
            }
            best = Some((share, side, queue));
        }
        best.map(|(.., queue)| queue)
    }

    /// The child of a cohort that the preemptor's queue is or is under, if any.
    fn own_side(&self, cohort: PoolId) -> Option<PoolId> {
        let tree = &self.books.ledger.tree;
        tree.path(self.left.rights.preemptor.charge.queue).find(|side| tree.parent(*side) == Some(cohort))
    }

    fn tie_break(&mut self, side: PoolId) -> (bool, Reverse<Option<Place>>) {
        (!self.books.ledger.tree.children(side).is_empty(), Reverse(self.first_under(side)))
    }

    fn first_under(&mut self, node: PoolId) -> Option<Place> {
        let (tree, own) = (&self.books.ledger.tree, self.own_side(node));
        if tree.children(node).is_empty() {
            return self.left.first(self.books, node);
        }
        tree.standings.borrowers(node).map(|(_, side)| side).chain(own).filter_map(|side| self.first_under(side)).min()
    }
}
