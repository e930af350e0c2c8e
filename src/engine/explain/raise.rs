//! How much more nominal quota starts a waiting workload, although the work before it helps itself first.
//!
//! More nominal quota leaves as much room as less usage does, and usage can be tried out.

use super::shortfall::{Lack, Shortfall, shortfalls};
use crate::engine::attempt::Attempt;
use crate::engine::planning::{self, Plan};
use crate::engine::quota::Slot;
use crate::engine::reason::Reason;
use crate::engine::trial::Trial;
use crate::engine::units::{Amount, Book, FlavorName, ResourceName, Sign, Tally};
use crate::engine::workload::Rank;

/// Each round settles one resource group of one pod set.
const MOST_ROUNDS: usize = 64;
/// Each pass may let in larger work, which then needs a further raise.
const MOST_PASSES: usize = 8;
const MOST_RIVALS: usize = 5000;

pub struct Raise {
    pub more: Vec<(FlavorName, ResourceName, Amount)>,
    pub lacks: Vec<(FlavorName, Lack)>,
    /// How many others start on it.
    pub ahead: usize,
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
    for _ in 0..MOST_PASSES {
        let (mut books, before, mut ahead) = (books.scope(), given.more.clone(), 0);
        books.quota(Sign::Remove, own.home, &given.more);
        given.fill(own, &mut books);
        for rival in rivals.iter().map(|rank| settled(attempt.view.attempt(rank.id))) {
            if rival.home == own.home && own.queue.is_strict() {
                given.fill(&rival, &mut books);
            }
            if let Some(usage) = takes_first(&rival, own, &mut books) {
                books.quota(Sign::Add, rival.home, &usage);
                given.fill(own, &mut books);
                ahead += 1;
            }
        }
        if given.more == before {
            let then =
                if let Plan::Blocked(wait, _) = planning::plan(own, &mut books) { Some(wait.reason) } else { None };
            let tree = &books.ledger.tree;
            let more =
                before.iter().map(|(slot, more)| (tree.flavor(*slot).clone(), tree.resource(*slot).clone(), more));
            return (!before.is_empty()).then(|| Raise { more: more.collect(), lacks: given.lacks, ahead, then });
        }
    }
    None
}

fn settled(attempt: Attempt) -> Attempt {
    Attempt { horizon: &[Book::Settled], ..attempt.without_evicting() }
}

/// The waiting work of its tree that could get quota before it, in order. `None` if there is too much.
fn rivals(own: &Attempt, books: &Trial) -> Option<Vec<Rank>> {
    let tree = &books.ledger.tree;
    let queues = own.view.waiting.queues.iter().filter(|(id, _)| tree.root(**id) == tree.root(own.home));
    let all = queues.flat_map(|(id, it)| it.lines.members().filter(|rank| *id != own.home || *rank < own.rank));
    let mut all = Vec::from_iter(all.take(MOST_RIVALS + 1));
    all.sort_unstable();
    (all.len() <= MOST_RIVALS).then_some(all)
}

/// What a rival is charged, if it fits and may be served first. Work that borrows comes after work that does not.
fn takes_first(rival: &Attempt, own: &Attempt, books: &mut Trial) -> Option<Tally<Slot>> {
    let scan =
        planning::barred(rival, books).is_none().then(|| planning::scan(rival, books, &rival.shape.counts(), &[]));
    let scan = scan.filter(|scan| scan.reason.is_none())?;
    let height = planning::scan(own, books, &own.shape.min_counts(), &[]).height;
    let is_first = rival.home == own.home || own.is_fair() || (scan.height, rival.rank) < (height, own.rank);
    is_first.then_some(scan.usage)
}

impl Given {
    /// Gives the queue of a workload what that lacks.
    fn fill(&mut self, attempt: &Attempt, books: &mut Trial) {
        for _ in 0..MOST_ROUNDS {
            let Some((flavor, nearest)) = nearest_flavor(shortfalls(attempt, books)) else { break };
            let tree = &books.ledger.tree;
            let debt = |lack: &Lack| (lack.slot, lack.need - tree.balance(Book::Settled, attempt.home, lack.slot));
            let more: Tally<Slot> = nearest.iter().map(debt).collect();
            books.quota(Sign::Remove, attempt.home, &more);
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
