//! Under fair sharing, the queues of a cohort that sit a round out until their turn comes, which it mostly does not.
//!
//! Freed quota is offered to every queue, and one or two get it. An `Outlook` tells which head a visit would send to the
//! tournament, and with which seed. So those queues wait here, and enter one at a time in the order of their seeds.
//! The outcome is that of a visit to all.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::precheck::{self, Precheck};
use super::tournament;
use crate::engine::core::Core;
use crate::engine::outlook::{Outlook, Seed, Step};
use crate::engine::policy::Victims;
use crate::engine::quota::{self, PoolId, QuotaTree, Share, Slot};
use crate::engine::units::{Amount, Book, Tally};
use crate::engine::workload::Rank;

/// In a smaller cohort a visit to each queue costs less than its outlook.
const FEWEST_QUEUES: usize = 12;
const MOST_STEPS: usize = 16;

/// For the queues right below one root.
pub struct Latecomers {
    pub root: PoolId,
    /// With the index of each one's step.
    by_seed: BinaryHeap<Reverse<(Seed, PoolId, usize)>>,
}

/// A head that was found when the round began.
pub struct Entry {
    pub queue: PoolId,
    pub rank: Rank,
    pub usage: Tally<Slot>,
}

/// All that an outlook leaves open.
struct Supply {
    free: Tally<Slot>,
    /// The highest share.
    top: Share,
    /// For some slots, whether all that have that share would fall below it.
    falling: Vec<(Slot, bool)>,
    root: PoolId,
}

/// What a visit would come to.
enum Visit {
    Nothing,
    Step(usize),
    Unknown,
}

impl Supply {
    fn of(tree: &mut QuotaTree, root: PoolId) -> Self {
        quota::rank(tree);
        let free = tree.member(root).cells.keys().map(|slot| (*slot, tree.available(Book::Settled, root, *slot)));
        let top = tree.standings.borrowers(root).next().map_or(Share::IDLE, |(share, _)| share);
        Self { free: free.collect(), top, falling: Vec::new(), root }
    }

    /// As `Precheck::would_lead`, but a queue counts as its own rival.
    fn would_lead(&mut self, tree: &QuotaTree, slot: Slot, own: Share) -> bool {
        if own != self.top || own == Share::IDLE {
            return own > self.top;
        }
        if self.falling.iter().all(|(known, _)| *known != slot) {
            self.falling.push((slot, quota::all_fall_with(tree, self.root, own, slot)));
        }
        self.falling.contains(&(slot, true))
    }

    fn look(&mut self, tree: &QuotaTree, Outlook { slot, caps, steps, .. }: &Outlook) -> Visit {
        let free = |slot| caps.stated(slot).map_or(self.free.get(slot), |cap| cap.min(self.free.get(slot)));
        let most = free(slot);
        let at = steps.iter().take_while(|step| step.need > most).count();
        let fits = steps.get(at).map(|step| step.usage.iter().all(|(slot, need)| need <= free(slot)));
        // The least that is too much decides whether any line before it could evict.
        let are_stopped =
            steps[..at].last().is_none_or(|it| it.share.is_some_and(|own| self.would_lead(tree, *slot, own)));
        match fits {
            None if are_stopped => Visit::Nothing,
            Some(true) if are_stopped => Visit::Step(at),
            _ => Visit::Unknown,
        }
    }
}

impl Latecomers {
    /// Takes out of the queues of a tree those that need no visit.
    pub fn among(core: &mut Core, root: PoolId, queues: &mut Vec<PoolId>) -> Option<Self> {
        let tree = &mut core.books.ledger.tree;
        core.config.rules.fair_sharing.filter(|_| tree.children(root).len() >= FEWEST_QUEUES)?;
        let (mut supply, mut by_seed, before) = (Supply::of(tree, root), Vec::new(), queues.len());
        core.waiting.arrivals.iter().for_each(|queue| core.wakes.outlooks.forget(*queue));
        queues.retain(|&queue| {
            let version = core.books.ledger.tree.standings.version(queue);
            if core.wakes.outlooks.get(queue).is_none_or(|known| known.version != version) {
                let outlook = outlook(core, root, queue);
                core.wakes.outlooks.set(queue, outlook);
            }
            let Some(outlook) = core.wakes.outlooks.get(queue) else { return true };
            match supply.look(&core.books.ledger.tree, outlook) {
                Visit::Nothing => {}
                Visit::Step(at) => by_seed.push(Reverse((outlook.steps[at].seed, queue, at))),
                Visit::Unknown => return true,
            }
            false
        });
        core.wakes.outdated.extend((queues.len() < before && !core.config.unread).then_some(root));
        (!by_seed.is_empty()).then(|| Self { root, by_seed: by_seed.into() })
    }

    /// The first that has a better seed than the tournament's best. Those whose turn comes to nothing by now just leave.
    pub fn next(&mut self, core: &mut Core, best: Option<Seed>) -> Option<Entry> {
        let is_due = |Reverse((seed, ..)): &Reverse<(Seed, _, _)>| best.is_none_or(|best| *seed < best);
        self.by_seed.peek().filter(|first| is_due(first))?;
        let mut supply = Supply::of(&mut core.books.ledger.tree, self.root);
        let mut is_hopeful = |queue| {
            let visit = core.wakes.outlooks.get(queue).map(|it| supply.look(&core.books.ledger.tree, it));
            !matches!(visit, Some(Visit::Nothing))
        };
        let mut left = 0;
        loop {
            self.by_seed.peek().filter(|first| is_due(first))?;
            let Reverse((_, queue, at)) = self.by_seed.pop()?;
            if is_hopeful(queue) {
                return entry(core, queue, at);
            }
            // Once the quota is gone they all leave, which is faster at one go.
            left += 1;
            if left > self.by_seed.len() / 64 {
                let hopeful = self.by_seed.iter().map(|it| it.0).filter(|(_, queue, _)| is_hopeful(*queue));
                let first = hopeful.map(|(seed, ..)| seed).chain(best).min();
                self.by_seed.retain(|Reverse((seed, ..))| first.is_some_and(|first| *seed >= first));
            }
        }
    }

    /// Takes out those that pass a test.
    pub fn take_out(&mut self, core: &mut Core, is_it: impl Fn(PoolId) -> bool) -> Vec<Entry> {
        let mut taken = Vec::new();
        self.by_seed.retain(|Reverse((_, queue, at))| {
            taken.extend(is_it(*queue).then(|| entry(core, *queue, *at)).flatten());
            !is_it(*queue)
        });
        taken
    }
}

/// Leaves the queue's lines as a visit would have.
fn entry(core: &mut Core, queue: PoolId, at: usize) -> Option<Entry> {
    let Step { seed: (.., rank), usage, .. } = core.wakes.outlooks.get(queue)?.steps.get(at)?;
    core.waiting.queues.get_mut(&queue)?.lines.by_rank()?.wake_from(*rank);
    Some(Entry { queue, rank: *rank, usage: usage.clone() })
}

fn outlook(core: &mut Core, root: PoolId, home: PoolId) -> Option<Outlook> {
    (core.books.ledger.tree.parent(home) == Some(root) && !core.waiting.arrivals.contains(&home)).then_some(())?;
    let queue = core.waiting.queues.get_mut(&home)?;
    let policy = queue.spec.preemption;
    let applies = policy.reclaim == Victims::Any && !queue.spec.tuning.backfill && Precheck::applies_to(queue);
    let heads = queue.lines.by_rank().filter(|heads| applies && !heads.has_fresh())?;
    let (priority, slot) = heads.common_lack()?;
    let cell = core.books.ledger.tree.cell(home, slot);
    let evicts_at_home = precheck::exposes(policy.within_queue, priority, || core.books.lowest_priority(home));
    (!evicts_at_home && cell.kept() <= cell.used(Book::Settled) && !core.wakes.earmarking.contains(&home))
        .then_some(())?;

    let mut steps: Vec<Step> = Vec::new();
    while let Some(rank) =
        core.waiting.queues.get_mut(&home)?.lines.by_rank()?.first_below(slot, steps.last().map(|step| step.need))
    {
        let usage = core.try_for(rank.id, |it, books| precheck::plain_need(it, books))?;
        let (tree, need) = (&core.books.ledger.tree, Some(usage.get(&slot)).filter(|_| steps.len() < MOST_STEPS)?);
        let more = |at| if at == slot { need } else { Amount::ZERO };
        let share = (need > tree.unused(home, slot)).then(|| quota::share_with(tree, home, more));
        steps.push(Step { need, share, seed: tournament::seed(tree, home, home, rank, &usage), usage });
    }
    let tree = &core.books.ledger.tree;
    let caps =
        tree.member(home).cells.iter().filter_map(|(slot, cell)| {
            Some((*slot, (tree.unused(home, *slot) + cell.quota.borrowing_limit?).or_zero()))
        });
    Some(Outlook { version: tree.standings.version(home), slot, caps: caps.collect(), steps })
}
