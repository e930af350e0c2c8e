//! Picks victims: take candidates in order until the preemptor fits, then spare all that can be spared.

use super::candidates::{self, Candidate, Grounds, Right};
use super::{Preemptor, fair, least_loss};
use crate::engine::books::{Books, Sign};
use crate::engine::quota::Book;
use crate::engine::units::WorkloadId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Victim {
    pub id: WorkloadId,
    pub grounds: Grounds,
}

/// The victims that make the preemptor fit, or none if no set does. The books end as they began.
pub(in crate::engine) fn choose(books: &mut Books, preemptor: &Preemptor) -> Vec<Victim> {
    let candidates = match preemptor.setting.rules.fair_sharing {
        Some(_) => fair::collect(books, preemptor),
        None => candidates::collect(books, preemptor),
    };
    match search(books, preemptor, &candidates) {
        Some(victims) if preemptor.least_loss => least_loss::improve(books, preemptor, candidates, victims),
        victims => victims.unwrap_or_default(),
    }
}

pub(super) fn search(books: &mut Books, preemptor: &Preemptor, candidates: &[Candidate]) -> Option<Vec<Victim>> {
    let strongest = candidates.first()?.right;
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
