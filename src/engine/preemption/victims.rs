//! Picks victims: take candidates in order until the preemptor fits, then spare all that can be spared.

use super::candidates::{self, Candidate, Grounds, Right};
use super::disruption::Budgets;
use super::{Place, Preemptor, fair, least_loss};
use crate::engine::books::{Books, Sign};
use crate::engine::quota::Book;
use crate::engine::units::WorkloadId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Victim {
    pub id: WorkloadId,
    pub grounds: Grounds,
}

/// The victims that make the preemptor fit, or none if no set does. The books end as they began.
///
/// Usage, lost work and disruption budgets change without a word to waiting work. So they choose among sets of victims,
/// and have no say in whether there is one.
pub(in crate::engine) fn choose(books: &mut Books, preemptor: &Preemptor) -> Vec<Victim> {
    let mut candidates = match preemptor.setting.rules.fair_sharing {
        Some(_) if preemptor.may_borrow => fair::collect(books, preemptor),
        _ => candidates::collect(books, preemptor),
    };
    let Some(mut victims) = search(books, preemptor, &candidates) else { return Vec::new() };
    if spare_those_ahead(books, preemptor, &victims, &mut candidates) {
        let Some(others) = search(books, preemptor, &candidates) else { return Vec::new() };
        victims = others;
    }
    if !preemptor.seeks_best {
        return victims;
    }
    let best = improve(books, preemptor, candidates.clone(), victims.clone());
    if spare_those_ahead(books, preemptor, &best, &mut candidates) {
        return improve(books, preemptor, candidates, victims);
    }
    best
}

/// If one of these victims precedes the preemptor, drops all candidates that do, and says so.
fn spare_those_ahead(
    books: &mut Books,
    preemptor: &Preemptor,
    victims: &[Victim],
    candidates: &mut Vec<Candidate>,
) -> bool {
    let was_preempted = |books: &Books, id| books.get(id).is_some_and(|held| held.run.was_preempted);
    // Outside a cohort the deal goes by rank alone, which every policy keeps to.
    if !preemptor.setting.was_preempted
        || books.ledger.tree.parent(preemptor.charge.queue).is_none()
        || !victims.iter().any(|victim| was_preempted(books, victim.id))
    {
        return false;
    }
    let mut spared = Place::of(books, &preemptor.setting, preemptor.rank, preemptor.charge).ahead;
    spared.retain(|id| was_preempted(books, *id));
    let is_barred = victims.iter().any(|victim| spared.contains(&victim.id));
    candidates.retain(|candidate| !(is_barred && spared.contains(&candidate.id)));
    is_barred
}

fn improve(
    books: &mut Books,
    preemptor: &Preemptor,
    mut candidates: Vec<Candidate>,
    mut victims: Vec<Victim>,
) -> Vec<Victim> {
    if candidates::sort_by_usage(books, preemptor, &mut candidates) {
        victims = search(books, preemptor, &candidates).unwrap_or(victims);
    }
    let budgets = if books.budgets.is_empty() { Budgets::default() } else { Budgets::over(books, &candidates) };
    let victims = budgets.improve(books, preemptor, &mut candidates, victims);
    if preemptor.least_loss { least_loss::improve(books, preemptor, &budgets, candidates, victims) } else { victims }
}

pub(super) fn search(books: &mut Books, preemptor: &Preemptor, candidates: &[Candidate]) -> Option<Vec<Victim>> {
    let strongest = candidates.first()?.right;
    if !preemptor.may_borrow {
        return attempt(books, preemptor, candidates, false);
    }
    if let Some(strategies) = preemptor.setting.rules.fair_sharing {
        return fair::attempt(books, preemptor, candidates, strategies);
    }
    // Whether the preemptor may end up borrowing, in the order to try. One that may not evict rivals
    // while it borrows tries them first, so that its own queue's work is the last to go.
    let attempts: &[bool] = match (strongest, preemptor.policy.while_borrowing) {
        (Right::SameQueue, _) => &[true],
        (_, None) if !candidates::has_own_room(&books.ledger.tree, preemptor) => &[true],
        (Right::Rival, None) => &[false, true],
        _ => &[true, false],
    };
    attempts.iter().find_map(|borrowing| attempt(books, preemptor, candidates, *borrowing))
}

pub(super) fn fits(books: &Books, preemptor: &Preemptor) -> bool {
    books.ledger.fits(Book::Settled, preemptor.charge, preemptor.start)
        && preemptor.gang.is_none_or(|gang| gang.seat(&books.ledger.nodes, &[Book::Settled], &[]).is_ok())
}

fn attempt(books: &mut Books, preemptor: &Preemptor, candidates: &[Candidate], borrowing: bool) -> Option<Vec<Victim>> {
    let fits = |books: &Books| (borrowing || !books.ledger.would_borrow(preemptor.charge)) && fits(books, preemptor);
    let mut victims = Vec::new();
    let mut enough = false;
    for candidate in candidates {
        if !enough && candidate.is_fair_game(&books.ledger.tree, preemptor, borrowing) {
            books.simulate(Sign::Remove, candidate.id);
            victims.push(Victim { id: candidate.id, grounds: candidate.grounds });
            enough = fits(books);
        }
    }
    conclude(books, victims, enough, fits)
}

/// Spares all that can be spared of victims that are off the settled book, and puts the others back too.
pub(super) fn conclude(
    books: &mut Books,
    mut victims: Vec<Victim>,
    enough: bool,
    fits: impl Fn(&Books) -> bool,
) -> Option<Vec<Victim>> {
    if enough {
        // The last one is needed for certain. The others are spared in the order of how much they matter.
        for index in (0..victims.len() - 1).rev() {
            books.simulate(Sign::Add, victims[index].id);
            if fits(books) {
                victims.swap_remove(index);
            } else {
                books.simulate(Sign::Remove, victims[index].id);
            }
        }
    }
    victims.iter().for_each(|victim| books.simulate(Sign::Add, victim.id));
    enough.then_some(victims)
}
