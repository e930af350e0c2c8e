//! Looks for the victims that lose least work.
//!
//! It only reorders candidates of equal standing and has the usual search run again, so whatever it
//! finds obeys the same rules as any other choice of victims.

use std::collections::{BTreeSet, HashMap};

use super::Preemptor;
use super::candidates::Candidate;
use super::disruption::Budgets;
use super::victims::{self, Victim};
use crate::engine::books::{Books, Held};
use crate::engine::quota::{Book, Score, Slot};
use crate::engine::units::{Amount, Time, WorkloadId};

/// Covering a shortage at least cost is a knapsack problem, so the search for it is cut off here.
const MOST_STEPS: u32 = 20_000;
/// In seconds, what even a start that has only just happened is worth. It makes fewer victims the better choice.
const RESTART: f64 = 0.001;

/// Its largest part of any quota of its tree, times the seconds since its start or its checkpoint.
fn loss(books: &Books, held: &Held, now: Time) -> f64 {
    let saved = held.run.started.map(|started| held.run.checkpoint.map_or(started, |at| at.max(started)));
    let seconds = saved.map_or(0.0, |saved| now.since(saved).as_secs_f64());
    books.ledger.tree.dominant_part(held.charge.queue, &held.charge.usage) * (seconds + RESTART)
}

pub(super) fn improve(
    books: &mut Books,
    preemptor: &Preemptor,
    budgets: &Budgets,
    mut candidates: Vec<Candidate>,
    mut best: Vec<Victim>,
) -> Vec<Victim> {
    let held = || candidates.iter().filter_map(|candidate| books.get(candidate.id));
    let mut costs: HashMap<WorkloadId, f64> =
        held().map(|held| (held.rank.id, loss(books, held, preemptor.setting.now))).collect();
    // Work that is nearly done costs more than all the rest together.
    let surcharge = held().map(|held| costs[&held.rank.id]).sum::<f64>() + RESTART;
    for held in held().filter(|held| held.run.nearly_done) {
        costs.entry(held.rank.id).and_modify(|cost| *cost += surcharge);
    }
    let fair = preemptor.setting.rules.fair_sharing.is_some();
    // Under fair sharing it is the shares that say which queue gives.
    let tier = |candidate: &Candidate| (candidate.tier(), fair.then_some(candidate.queue));
    let tiers: HashMap<WorkloadId, _> = candidates.iter().map(|candidate| (candidate.id, tier(candidate))).collect();
    let harm = |victims: &[Victim]| {
        let highest = victims.iter().map(|victim| tiers[&victim.id].0.priority).max();
        (budgets.excess(victims), highest, Score(victims.iter().map(|victim| costs[&victim.id]).sum()))
    };
    let mut retry = |books: &mut Books, best: &mut Vec<Victim>, first: &BTreeSet<WorkloadId>| {
        candidates.sort_by_cached_key(|it| (it.tier(), !first.contains(&it.id), Score(costs[&it.id]), it.key()));
        if let Some(found) = victims::search(books, preemptor, &candidates).filter(|found| harm(found) < harm(best)) {
            *best = found;
        }
    };
    retry(books, &mut best, &BTreeSet::new());
    let touched: BTreeSet<_> = best.iter().map(|victim| tiers[&victim.id]).collect();
    for tier in touched.into_iter().rev() {
        let others: Vec<Victim> = best.iter().copied().filter(|victim| tiers[&victim.id] != tier).collect();
        let charge = preemptor.charge;
        let lacking: Vec<(Slot, Amount)> = books.without(&others, |ledger| {
            let short =
                |(slot, need): (&Slot, Amount)| (*slot, need - ledger.tree.balance(Book::Settled, charge.queue, *slot));
            charge.usage.iter().map(short).filter(|(_, amount)| *amount > Amount::ZERO).collect()
        });
        let members = tiers.iter().filter(|(_, own)| **own == tier).filter_map(|(id, _)| books.get(*id));
        let items = members.map(|held| Item::new(held, costs[&held.rank.id], &lacking)).collect();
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
    fn new(held: &Held, cost: f64, lacking: &[(Slot, Amount)]) -> Self {
        let frees: Vec<Amount> = lacking.iter().map(|(slot, _)| held.charge.usage.get(slot)).collect();
        Self { id: held.rank.id, cost, price: cost / parts(&frees, lacking), frees }
    }
}

/// Branch and bound, cheapest price first. Empty if nothing covers the shortage.
fn cheapest_cover(mut items: Vec<Item>, lacking: &[(Slot, Amount)]) -> Vec<WorkloadId> {
    items.retain(|item| item.price.is_finite());
    items.sort_unstable_by_key(|item| (Score(item.price), std::cmp::Reverse(item.id)));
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
