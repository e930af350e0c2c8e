//! Takes candidates in order until the preemptor fits, then spares all that can be spared.

use super::candidates::{Candidate, Preemptor};
use crate::engine::books::Books;
use crate::engine::decision::Victim;
use crate::engine::trial::Trial;
use crate::engine::units::Sign;

pub fn take(
    books: &mut Trial,
    preemptor: &Preemptor,
    candidates: &[Candidate],
    borrowing: bool,
) -> Option<Vec<Victim>> {
    let fits = |books: &Books| (borrowing || !books.ledger.would_borrow(preemptor.charge)) && preemptor.fits(books);
    let (mut books, mut victims) = (books.scope(), Vec::new());
    for candidate in candidates {
        if candidate.is_fair_game(&books.ledger.tree, preemptor, borrowing) {
            books.work(Sign::Remove, candidate.id);
            victims.push(Victim { id: candidate.id, grounds: candidate.grounds });
            if fits(&books) {
                return Some(spare_needless(books, victims, fits));
            }
        }
    }
    None
}

/// For a scope without these victims. The last is needed for certain, and the others are spared in the order of how
/// much they matter.
pub fn spare_needless(mut books: Trial, mut victims: Vec<Victim>, fits: impl Fn(&Books) -> bool) -> Vec<Victim> {
    for index in (0..victims.len() - 1).rev() {
        books.work(Sign::Add, victims[index].id);
        if fits(&books) {
            victims.swap_remove(index);
        } else {
            books.work(Sign::Remove, victims[index].id);
        }
    }
    victims
}
