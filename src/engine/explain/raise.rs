//! How much more nominal quota starts a waiting workload, although the work before it helps itself first.
//!
//! The order in which work is served shifts with every admission, so the raise covers all who could take some of it first.

use std::collections::HashMap;

use super::shortfall::{Lack, Shortfall, shortfalls};
use crate::engine::attempt::Attempt;
use crate::engine::planning::{self, Plan, Scan};
use crate::engine::quota::{PoolId, Slot};
use crate::engine::reason::Reason;
use crate::engine::trial::Trial;
use crate::engine::units::{Amount, Book, FlavorName, ResourceName, Sign, Tally};

/// Each round settles one resource group of one pod set.
const MOST_ROUNDS: usize = 64;
/// Each pass may let in larger work, which then needs a further raise.
const MOST_PASSES: usize = 8;
pub const MOST_RIVALS: usize = 5000;

pub struct Raise {
    pub more: Vec<(FlavorName, ResourceName, Amount)>,
    pub lacks: Vec<(FlavorName, Lack)>,
    /// How many others may start on it.
    pub ahead: usize,
    /// Whether work waits in other queues of its tree.
    pub is_contested: bool,
    /// What stops it even then.
    pub then: Option<Reason>,
}

#[derive(Default)]
struct Given {
    more: Tally<Slot>,
    lacks: Vec<(FlavorName, Lack)>,
}

/// `None` if quota is not what it lacks, or no amount is found.
pub fn raise(attempt: &Attempt, mut books: Trial) -> Option<Raise> {
    let (own, rivals, mut given) = (&settled(*attempt), rivals(attempt, &books)?, Given::default());
    let is_contested = rivals.iter().any(|rival| rival.home != own.home);
    for _ in 0..MOST_PASSES {
        let (mut books, before) = (books.scope(), given.more.clone());
        books.endow(own.home, &given.more);
        given.fill(own, &mut books);
        let (takers, mut ahead) = (takers(own, &rivals, &mut books), 0);
        for (queue, usage) in &takers {
            books.quota(Sign::Add, *queue, usage);
        }
        for rival in rivals.iter().filter(|rival| rival.home == own.home && own.queue.is_strict()) {
            given.fill(rival, &mut books);
            let usage = fit(rival, &mut books).map(|scan| scan.usage);
            usage.inspect(|_| ahead += 1).inspect(|usage| books.quota(Sign::Add, own.home, usage));
        }
        given.fill(own, &mut books);
        ahead += takers.len();
        // Room that is kept for the head of another queue may hold up work that borrows.
        if !given.more.is_empty() && is_contested {
            given.end_borrowing(own, &mut books);
        }
        if given.more == before {
            let then =
                if let Plan::Blocked(wait, _) = planning::plan(own, &mut books) { Some(wait.reason) } else { None };
            let tree = &books.ledger.tree;
            let more =
                before.iter().map(|(slot, more)| (tree.flavor(*slot).clone(), tree.resource(*slot).clone(), more));
            return (!before.is_empty()).then(|| Raise {
                more: more.collect(),
                lacks: given.lacks,
                ahead,
                is_contested,
                then,
            });
        }
    }
    None
}

pub fn settled(attempt: Attempt) -> Attempt {
    Attempt { horizon: &[Book::Settled], ..attempt.without_evicting() }
}

/// The waiting work of its tree, but for what is behind it in its own queue. `None` if there is too much.
fn rivals<'a>(own: &Attempt<'a>, books: &Trial) -> Option<Vec<Attempt<'a>>> {
    let tree = &books.ledger.tree;
    let queues = own.view.waiting.queues.iter().filter(|(id, _)| tree.root(**id) == tree.root(own.home));
    let all = queues.flat_map(|(id, it)| it.lines.members().filter(|rank| *id != own.home || *rank < own.rank));
    let mut all = Vec::from_iter(all.take(MOST_RIVALS + 1));
    all.sort_unstable();
    (all.len() <= MOST_RIVALS).then(|| all.iter().map(|rank| settled(own.view.attempt(rank.id))).collect())
}

/// With all its pods if it can, as it would be admitted.
pub fn fit(rival: &Attempt, books: &mut Trial) -> Option<Scan> {
    let sizes = planning::barred(rival, books).is_none().then(|| [rival.shape.counts(), rival.shape.min_counts()])?;
    sizes.iter().map(|counts| planning::scan(rival, books, counts, &[])).find(|scan| scan.reason.is_none())
}

/// The rivals that would fit if each came first, with what they would be charged.
///
/// Each round serves the head of every queue, and in a round work that borrows comes after work that does not.
fn takers(own: &Attempt, rivals: &[Attempt], books: &mut Trial) -> Vec<(PoolId, Tally<Slot>)> {
    let rounds = rivals.iter().filter(|rival| rival.home == own.home).count();
    let mut served = HashMap::new();
    let others = rivals.iter().filter(|rival| rival.home != own.home || !own.queue.is_strict());
    let takers = others.filter_map(|rival| {
        // Room is kept for the head of a StrictFIFO queue, whether or not it fits.
        let is_kept = rival.queue.blocker == Some(rival.rank);
        let kept = is_kept.then(|| planning::scan(rival, books, &rival.shape.min_counts(), &[]));
        let (scan, served) = (fit(rival, books).or(kept)?, served.entry(rival.home).or_insert(0));
        let is_first = is_kept || own.is_fair() || scan.height == 0 || (rounds > 0 && *served <= rounds);
        *served += 1;
        is_first.then_some((rival.home, scan.usage))
    });
    takers.collect()
}

impl Given {
    fn end_borrowing(&mut self, own: &Attempt, books: &mut Trial) {
        let usage = planning::scan(own, books, &own.shape.min_counts(), &[]).usage;
        let more = usage.map(|slot, need| (need - books.ledger.tree.unused(own.home, *slot)).or_zero());
        let more = more.filter(|slot| more.get(slot) > Amount::ZERO);
        books.endow(own.home, &more);
        self.more.add(&more);
    }

    /// Gives the queue of a workload what that lacks.
    fn fill(&mut self, attempt: &Attempt, books: &mut Trial) {
        for _ in 0..MOST_ROUNDS {
            let Some((flavor, nearest)) = nearest_flavor(shortfalls(attempt, books)) else { break };
            let tree = &books.ledger.tree;
            let debt = |lack: &Lack| (lack.slot, lack.need - tree.balance(Book::Settled, attempt.home, lack.slot));
            let more: Tally<Slot> = nearest.iter().map(debt).collect();
            books.endow(attempt.home, &more);
            self.more.add(&more);
            self.lacks.extend(nearest.into_iter().map(|lack| (flavor.clone(), lack)));
        }
    }
}

/// The flavor that misses by the smallest part of what is needed, and all that it lacks.
fn nearest_flavor(shortfalls: Vec<Shortfall>) -> Option<(FlavorName, Vec<Lack>)> {
    let usable = shortfalls.chunk_by(|a, b| a.flavor == b.flavor).filter_map(|rows| {
        let lacks: Option<Vec<Lack>> = rows.iter().map(|row| row.lack.clone().ok()).collect();
        Some((rows[0].flavor.clone(), lacks?))
    });
    let miss = |lacks: &[Lack]| -> f64 {
        lacks.iter().map(|lack| (lack.need - lack.free).millis() as f64 / lack.need.millis() as f64).sum()
    };
    usable.min_by(|(_, a), (_, b)| miss(a).total_cmp(&miss(b)))
}
