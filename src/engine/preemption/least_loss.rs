//! Looks for the victims that lose least work.
//!
//! It only reorders candidates of equal standing and has the usual search run again, so whatever it
//! finds obeys the same rules as any other choice of victims.

use std::collections::{BTreeSet, HashMap};

use super::candidates::{Candidate, Preemptor};
use super::disruption::Budgets;
use super::loss::{RESTART, loss};
use super::search::search;
use crate::engine::books::Booked;
use crate::engine::decision::Victim;
use crate::engine::quota::{Score, Slot};
use crate::engine::trial::Trial;
use crate::engine::units::{Amount, Book, WorkloadId};

/// Covering a shortage at least cost is a knapsack problem, so the search for it is cut off here.
const MOST_STEPS: u32 = 20_000;
pub fn improve(
    books: &mut Trial,
    preemptor: &Preemptor,
    budgets: &Budgets,
    mut candidates: Vec<Candidate>,
    mut best: Vec<Victim>,
) -> Vec<Victim> {
    let work = || candidates.iter().filter_map(|candidate| books.get(candidate.id));
    let mut costs: HashMap<WorkloadId, f64> =
        work().map(|work| (work.rank.id, loss(books, work, preemptor.attempt.view.now))).collect();
    // Work that is nearly done costs more than all the rest together.
    let surcharge = work().map(|work| costs[&work.rank.id]).sum::<f64>() + RESTART;
    for work in work().filter(|work| work.run.nearly_done) {
        costs.entry(work.rank.id).and_modify(|cost| *cost += surcharge);
    }
    let fair = preemptor.attempt.is_fair();
    // Under fair sharing it is the shares that say which queue gives.
    let tier = |candidate: &Candidate| (candidate.tier, fair.then_some(candidate.queue));
    let tiers: HashMap<WorkloadId, _> = candidates.iter().map(|candidate| (candidate.id, tier(candidate))).collect();
    let harm = |victims: &[Victim]| {
        let highest = victims.iter().map(|victim| tiers[&victim.id].0.priority).max();
        (budgets.excess(victims), highest, Score::from(victims.iter().map(|victim| costs[&victim.id]).sum::<f64>()))
    };
    let mut retry = |books: &mut Trial, best: &mut Vec<Victim>, first: &BTreeSet<WorkloadId>| {
        candidates.sort_by_cached_key(|it| (it.tier, !first.contains(&it.id), Score::from(costs[&it.id]), it.key()));
        if let Some(found) = search(books, preemptor, &candidates).filter(|found| harm(found) < harm(best)) {
            *best = found;
        }
    };
    retry(books, &mut best, &BTreeSet::new());
    let touched: BTreeSet<_> = best.iter().map(|victim| tiers[&victim.id]).collect();
    for tier in touched.into_iter().rev() {
        let others: Vec<Victim> = best.iter().copied().filter(|victim| tiers[&victim.id] != tier).collect();
        let charge = preemptor.charge;
        let then = books.without(&others);
        let short = charge.usage.map(|slot, need| need - then.ledger.tree.balance(Book::Settled, charge.queue, *slot));
        let lacking = Vec::from_iter(short.iter().map(|(slot, it)| (*slot, it)).filter(|(_, it)| *it > Amount::ZERO));
        drop(then);
        let members = tiers.iter().filter(|(_, own)| **own == tier).filter_map(|(id, _)| books.get(*id));
        let items = members.map(|work| Item::new(work, costs[&work.rank.id], &lacking)).collect();
        let first = cheapest_cover(items, &lacking).into_iter().chain(others.iter().map(|victim| victim.id));
        retry(books, &mut best, &first.collect());
    }
    best
}

struct Item {
    id: WorkloadId,
    cost: f64,
    /// Of each thing that is lacking.
    frees: Vec<Amount>,
    /// Its cost for each part of the shortage that it covers.
    price: f64,
}

/// These amounts as parts of what is lacking, added up.
fn parts(amounts: &[Amount], lacking: &[(Slot, Amount)]) -> f64 {
    let part = |(amount, (_, all)): (&Amount, &(Slot, Amount))| {
        amount.or_zero().min(*all).millis() as f64 / all.millis() as f64
    };
    amounts.iter().zip(lacking).map(part).sum()
}

impl Item {
    fn new(work: &Booked, cost: f64, lacking: &[(Slot, Amount)]) -> Self {
        let frees: Vec<Amount> = lacking.iter().map(|(slot, _)| work.charge.usage.get(slot)).collect();
        Self { id: work.rank.id, cost, price: cost / parts(&frees, lacking), frees }
    }
}

/// Branch and bound, cheapest price first. Empty if nothing covers the shortage.
fn cheapest_cover(mut items: Vec<Item>, lacking: &[(Slot, Amount)]) -> Vec<WorkloadId> {
    items.retain(|item| item.price.is_finite());
    items.sort_unstable_by_key(|item| (Score::from(item.price), std::cmp::Reverse(item.id)));
    let mut open: Vec<Amount> = lacking.iter().map(|(_, amount)| *amount).collect();
    let (mut best, mut least) = (Vec::new(), f64::INFINITY);
    // Each item that is taken, with the cost up to and including it.
    let (mut taken, mut next): (Vec<(usize, f64)>, usize) = (Vec::new(), 0);
    for _ in 0..MOST_STEPS {
        let (cost, missing) = (taken.last().map_or(0.0, |(_, cost)| *cost), parts(&open, lacking));
        if missing == 0.0 && cost < least {
            (best, least) = (taken.iter().map(|(at, _)| items[*at].id).collect(), cost);
        }
        if let Some(item) = items.get(next).filter(|item| missing > 0.0 && cost + missing * item.price < least) {
            if cost + item.cost < least {
                open.iter_mut().zip(&item.frees).for_each(|(open, freed)| *open = *open - *freed);
                taken.push((next, cost + item.cost));
            }
            next += 1;
        } else if let Some((last, _)) = taken.pop() {
            open.iter_mut().zip(&items[last].frees).for_each(|(open, freed)| *open = *open + *freed);
            next = last + 1;
        } else {
            break;
        }
    }
    best
}
