//! Picks victims: `candidates` says who may be evicted, and `victims` takes no more of them than needed.
//!
//! `rivals` and `fair` take their places under fair sharing, and `search` goes by nodes. `disruption` and `least_loss`
//! improve on their choice, and `precedence` keeps evictions from going round in a ring.
//! All read the settled book, so work that is already leaving is never chosen twice.

mod candidates;
mod disruption;
mod fair;
mod in_order;
mod least_loss;
mod loss;
mod precedence;
mod rivals;
mod search;
mod victims;

use candidates::Candidate;
pub use candidates::{Preemptor, all_slots};
pub use disruption::Budgets;
pub use precedence::Precedence;
use search::search;

use super::decision::Victim;
use super::trial::Trial;

/// Some victims that make the preemptor fit.
pub fn find(books: &mut Trial, preemptor: &Preemptor) -> Option<Vec<Victim>> {
    match fair::strategies(preemptor).filter(|_| preemptor.gang.is_none()) {
        Some(strategies) => fair::find(books, preemptor, strategies),
        None => first_choice(books, preemptor).map(|(_, victims)| victims),
    }
}

/// The best such victims, if the attempt asks for those.
///
/// Usage, lost work and disruption budgets change without a word to waiting work. So they choose among sets of victims,
/// and have no say in whether there is one.
pub fn choose(books: &mut Trial, preemptor: &Preemptor) -> Option<Vec<Victim>> {
    if !preemptor.attempt.weighs_victims(books) {
        return find(books, preemptor);
    }
    // Mostly there are none, and under fair sharing that is found out without a list of all candidates.
    if fair::strategies(preemptor).is_some() && preemptor.gang.is_none() {
        find(books, preemptor)?;
    }
    let (mut candidates, victims) = first_choice(books, preemptor)?;
    let best = improve(books, preemptor, candidates.clone(), victims.clone());
    let is_barred = spare_those_ahead(books, preemptor, &best, &mut candidates);
    Some(if is_barred { improve(books, preemptor, candidates, victims) } else { best })
}

fn first_choice(books: &mut Trial, preemptor: &Preemptor) -> Option<(Vec<Candidate>, Vec<Victim>)> {
    let by_shares = fair::strategies(preemptor).is_some();
    let mut candidates =
        if by_shares { fair::collect(books, preemptor) } else { candidates::collect(books, preemptor) };
    candidates.sort_unstable_by_key(Candidate::key);
    let mut victims = search(books, preemptor, &candidates)?;
    if spare_those_ahead(books, preemptor, &victims, &mut candidates) {
        victims = search(books, preemptor, &candidates)?;
    }
    Some((candidates, victims))
}

/// If one of these victims precedes the preemptor, drops all candidates that do, and says so.
fn spare_those_ahead(
    books: &mut Trial,
    preemptor: &Preemptor,
    victims: &[Victim],
    candidates: &mut Vec<Candidate>,
) -> bool {
    let is_barred = precedence::bars(books, preemptor, victims);
    if is_barred {
        let spared = precedence::spared(books, preemptor, candidates.iter().map(|it| it.queue).collect());
        candidates.retain(|candidate| !spared.contains(&candidate.id));
    }
    is_barred
}

fn improve(books: &mut Trial, preemptor: &Preemptor, mut all: Vec<Candidate>, mut victims: Vec<Victim>) -> Vec<Victim> {
    if candidates::sort_by_usage(books, preemptor, &mut all) {
        victims = search(books, preemptor, &all).unwrap_or(victims);
    }
    let budgets = Budgets::over(books, all.iter().map(|candidate| candidate.id));
    let victims = budgets.improve(books, preemptor, &mut all, victims);
    if preemptor.least_loss { least_loss::improve(books, preemptor, &budgets, all, victims) } else { victims }
}
