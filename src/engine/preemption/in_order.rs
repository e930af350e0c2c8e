//! Takes victims from candidates in their order, by the rules that apply to the preemptor.

use super::candidates::{self, Candidate, Preemptor, Right};
use super::{fair, victims};
use crate::engine::decision::Victim;
use crate::engine::trial::Trial;

pub fn take(books: &mut Trial, preemptor: &Preemptor, candidates: &[Candidate]) -> Option<Vec<Victim>> {
    let (strongest, attempt) = (candidates.iter().map(|it| it.tier.right).min()?, preemptor.attempt);
    // Whether the preemptor may end up borrowing, in the order to try. One that may not evict rivals
    // while it borrows tries them first, so that its own queue's work is the last to go.
    let tries: &[bool] = match (attempt.view.config.rules.fair_sharing, strongest, attempt.policy().while_borrowing) {
        _ if !attempt.may_borrow => &[false],
        (Some(strategies), ..) => return fair::take(books, preemptor, candidates, strategies),
        (_, Right::SameQueue, _) => &[true],
        (.., None) if !candidates::has_own_room(&books.ledger.tree, preemptor) => &[true],
        (_, Right::Rival, None) => &[false, true],
        _ => &[true, false],
    };
    tries.iter().find_map(|borrowing| victims::take(books, preemptor, candidates, *borrowing))
}
