//! Whether the Budgets above a waiting workload have the hours for a usage.

use crate::engine::attempt::Attempt;
use crate::engine::books::{Books, Payer};
use crate::engine::budget::{Limit, Overdraft, WhenSpent};
use crate::engine::quota::Slot;
use crate::engine::units::{Amount, BudgetName, Hours, Tally, Time};

/// Under Scavenge nothing stops when the hours end, so none are kept for a time limit.
pub fn overdraft(attempt: &Attempt, books: &Books, usage: impl FnOnce() -> Tally<Slot>) -> Option<Overdraft> {
    let payer = Payer { queue: attempt.home, local_queue: attempt.shape.payer.as_ref() };
    let mut limits = books.meters.over(payer).filter(|(_, meter)| !meter.spec.limits.is_empty()).peekable();
    limits.peek()?;
    let usage = books.ledger.named(&usage());
    let each = limits.flat_map(|(name, meter)| meter.spec.limits.iter().map(move |limit| (name, meter, limit)));
    let overdrafts = each.filter_map(|(name, meter, limit)| {
        let amount = Some(limit.part_of(&usage)).filter(|amount| *amount > Amount::ZERO)?;
        let (balance, scavenges) =
            (meter.balance(limit, attempt.view.now), meter.spec.when_spent == WhenSpent::Scavenge);
        let promised = if scavenges { Hours::ZERO } else { balance.promised + claimed(attempt, books, name, limit) };
        let left = limit.hours - balance.spent - promised;
        let need = attempt.shape.funded_for.filter(|_| !scavenges).map(|span| Hours::of(amount, span));
        let refill = Some(meter.period.end).filter(|end| *end != Time::NEVER);
        let is_short = (left <= Hours::ZERO || need > Some(left)) && !(scavenges && attempt.scavenges);
        is_short.then(|| Overdraft {
            budget: name.clone(),
            limit: limit.clone(),
            need,
            left,
            promised,
            refill,
            scavenges,
        })
    });
    // The one that it waits longest for.
    overdrafts.max_by_key(|it| (it.is_for_good(), !it.scavenges, it.refill.unwrap_or(Time::NEVER)))
}

/// Victims are stopping for a claim, so its hours are kept for it too.
fn claimed(attempt: &Attempt, books: &Books, budget: &BudgetName, limit: &Limit) -> Hours {
    let waiting = attempt.view.waiting;
    let others = waiting.claims.iter().filter(|(id, claim)| **id != attempt.rank.id && claim.is_firm());
    let each = others.filter_map(|(id, claim)| {
        let shape = &waiting.waiters[id].shape;
        let (span, payer) = (shape.funded_for?, Payer { queue: claim.charge.queue, local_queue: shape.payer.as_ref() });
        books.meters.over(payer).find(|(name, _)| *name == budget)?;
        Some(Hours::of(limit.part_of(&books.ledger.named(&claim.charge.usage)), span))
    });
    each.sum()
}
