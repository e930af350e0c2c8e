//! Takes room from work whose Budget is spent. That comes before any other eviction, and no policy has a say in it.

use crate::engine::attempt::Attempt;
use crate::engine::books::{Books, Charge};
use crate::engine::decision::{Grounds, Victim};
use crate::engine::gang::Gang;
use crate::engine::placement::{FEW_STEPS, Nodes, PodsOnNode};
use crate::engine::trial::Trial;
use crate::engine::units::{Book, Sign, WorkloadId};

/// Those of its tree, the first to go first.
pub fn near(attempt: &Attempt, books: &Trial) -> Vec<WorkloadId> {
    let mut all = Vec::from_iter(books.scavengers_near(attempt.home));
    all.sort_unstable_by_key(|work| work.victim_order());
    all.into_iter().map(|work| work.rank.id).collect()
}

/// In books that they have all left and where the charge fits, puts back each that can be spared. Returns the others.
pub fn needed(
    attempt: &Attempt,
    books: &mut Trial,
    all: &[WorkloadId],
    mut gang: Gang,
    charge: &mut Charge,
) -> Vec<Victim> {
    gang.steps = FEW_STEPS;
    put_back(books, all, |Books { ledger, .. }| {
        ledger.fits(Book::Settled, charge, attempt.shape.start) && is_seated(&ledger.nodes, &gang, &mut charge.on_nodes)
    })
}

/// Those that are in the way of the pods of running work, if no other work is.
pub fn in_the_way_of(attempt: &Attempt, books: &mut Trial, gang: &Gang) -> Option<Vec<Victim>> {
    let all = Some(near(attempt, books)).filter(|all| !all.is_empty())?;
    let mut books = books.scope();
    all.iter().for_each(|id| books.work(Sign::Remove, *id));
    let mut found = gang.place(&books.ledger.nodes, &[Book::Settled], &[]).ok()?;
    Some(put_back(&mut books, &all, |books| is_seated(&books.ledger.nodes, gang, &mut found)))
}

/// On the same nodes, or else on others.
fn is_seated(nodes: &Nodes, gang: &Gang, seats: &mut Vec<PodsOnNode>) -> bool {
    let settled = &[Book::Settled];
    nodes.have_room(settled, seats) || gang.place(nodes, settled, seats).map(|found| *seats = found).is_ok()
}

fn put_back(books: &mut Trial, all: &[WorkloadId], mut fits: impl FnMut(&Books) -> bool) -> Vec<Victim> {
    let mut stays = |id: WorkloadId| {
        books.work(Sign::Add, id);
        let fits = fits(books);
        if !fits {
            books.work(Sign::Remove, id);
        }
        fits
    };
    all.iter().rev().filter(|id| !stays(**id)).map(|id| Victim { id: *id, grounds: Grounds::Scavenged }).collect()
}
