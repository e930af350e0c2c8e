//! Finds victims among candidates that are in order. Where nodes are lacking too, it is their places that count.
//!
//! The nodes only propose: each choice is put to the usual rules, which add what quota needs and may refuse it.

use std::collections::HashMap;

use super::candidates::{Candidate, Preemptor};
use super::in_order;
use super::loss::loss;
use crate::engine::books::Books;
use crate::engine::decision::Victim;
use crate::engine::gang::Gang;
use crate::engine::placement::{Obstruction, PodsOnNode};
use crate::engine::trial::Trial;
use crate::engine::units::{Book, Sign};

/// How many tiers are tried one by one, from the lowest that could do, before all are.
const MOST_TIERS: usize = 4;

/// Up to so many candidates, a search of the nodes after each of them is cheap.
const FEW: usize = 64;

pub fn search(books: &mut Trial, preemptor: &Preemptor, candidates: &[Candidate]) -> Option<Vec<Victim>> {
    match preemptor.gang {
        Some(gang) if !candidates.is_empty() => by_node(books, preemptor, gang, candidates),
        _ => in_order::take(books, preemptor, candidates),
    }
}

/// The lowest tiers that will do, and of them the least of what is contested.
fn by_node(books: &mut Trial, preemptor: &Preemptor, gang: &Gang, candidates: &[Candidate]) -> Option<Vec<Victim>> {
    let by_loss = preemptor.least_loss && preemptor.attempt.seeks_best;
    let obstruction = |it: &Candidate| {
        let work = books.get(it.id)?;
        let cost = by_loss.then(|| loss(books, work, preemptor.attempt.view.now));
        Some(Obstruction { pods: work.on_nodes().cloned().collect(), cost, kind: it.queue.index() })
    };
    let mut clearing =
        gang.clearing(&books.ledger.nodes, &candidates.iter().map(obstruction).collect::<Option<Vec<_>>>()?);
    if !clearing.is_enough(candidates.len()) {
        gang.gave_up.set(clearing.gave_up);
        return None;
    }
    let ends =
        (1..=candidates.len()).filter(|end| candidates.get(*end).is_none_or(|it| it.tier != candidates[end - 1].tier));
    let mut ends = Vec::from_iter(ends);
    ends.drain(..ends.partition_point(|end| !clearing.is_enough(*end)));
    ends.drain(MOST_TIERS.min(ends.len() - 1)..ends.len() - 1);

    let places = HashMap::<_, _>::from_iter(candidates.iter().enumerate().map(|(at, it)| (it.id, at)));
    let (costs, mut best) = (clearing.costs(), None::<(f64, Vec<Victim>)>);
    for end in ends {
        clearing.propose(end, &mut |chosen, on_nodes| {
            let victims = complete(books, preemptor, candidates, chosen, &[on_nodes, &gang.beside].concat())?;
            let taken = Vec::from_iter(victims.iter().map(|victim| places[&victim.id]));
            let cost = taken.iter().map(|at| costs[*at]).sum();
            if best.as_ref().is_none_or(|(least, _)| cost < *least) {
                best = Some((cost, victims));
            }
            Some(taken)
        });
        if let Some((_, mut victims)) = best {
            victims.sort_by_key(|victim| places[&victim.id]);
            return Some(spare_needless(books, preemptor, victims));
        }
    }
    let found = (candidates.len() <= FEW).then(|| in_order::take(books, preemptor, candidates)).flatten();
    gang.gave_up.set(found.is_none() && (clearing.gave_up || gang.gave_up.get()));
    found
}

/// The chosen ones, if the rules allow that, and any more that other limits call for.
fn complete(
    books: &mut Trial,
    preemptor: &Preemptor,
    candidates: &[Candidate],
    chosen: &[usize],
    on_nodes: &[PodsOnNode],
) -> Option<Vec<Victim>> {
    let there = Preemptor { gang: None, on_nodes, ..*preemptor };
    let mut listed = Vec::from_iter(chosen.iter().map(|at| candidates[*at].clone()));
    in_order::take(books, &there, &listed).or_else(|| {
        let (ledger, charge) = (&books.ledger, preemptor.charge);
        let lacks_more =
            !ledger.fits(Book::Settled, charge, preemptor.attempt.shape.start) || ledger.would_borrow(charge);
        let others = candidates.iter().enumerate().filter(|(at, _)| chosen.binary_search(at).is_err());
        listed.extend(lacks_more.then_some(others)?.map(|(_, it)| it.clone()));
        in_order::take(books, &there, &listed)
    })
}

/// Those that were taken for quota may have cleared other nodes.
fn spare_needless(books: &mut Trial, preemptor: &Preemptor, mut victims: Vec<Victim>) -> Vec<Victim> {
    let mut books = books.without(&victims);
    let may_borrow = books.ledger.would_borrow(preemptor.charge);
    let fits = |books: &Books| (may_borrow || !books.ledger.would_borrow(preemptor.charge)) && preemptor.fits(books);
    for at in (0..victims.len()).rev() {
        books.work(Sign::Add, victims[at].id);
        if fits(&books) {
            victims.remove(at);
        } else {
            books.work(Sign::Remove, victims[at].id);
        }
    }
    victims
}
