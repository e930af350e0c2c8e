//! Room that is promised to a waiting workload while others drain.
//!
//! A claim counts whole in the settled book. In the book of now it counts only for what its own
//! victims do not still use, so that whatever they give up passes straight to the claim.

use crate::engine::books::{Books, Charge, Ledger};
use crate::engine::reason::Wait;
use crate::engine::units::{Amount, Book, Sign, Tally, Time, WorkloadId};
use crate::engine::workload::Assignment;

#[derive(Debug)]
pub struct Claim {
    pub assignment: Assignment,
    pub charge: Charge,
    pub basis: Basis,
    /// What it counts for in the book of now. `None` while it is off the books.
    pub booked_now: Option<Charge>,
    /// Whether its victims were chosen in the belief that other work drains too.
    pub counts_on_others: bool,
    /// Whether none of its victims has been told yet. If such a claim loses its room, it is dropped with its evictions,
    /// since its first victims might be needless beside those that it would have to add.
    pub is_tentative: bool,
    /// Since when a ResourceQuota or the nodes lack its room.
    pub crowded_since: Option<Time>,
}

#[derive(Debug)]
pub enum Basis {
    /// Work was evicted for it, so the claim stands against all comers.
    Preempted,
    /// It only counts on room that drains anyway, which keeps those behind it from counting on the
    /// same. Such claims are dealt out afresh in every pass, so they never stand against better work.
    Expects(Wait),
}

impl Claim {
    pub fn new(assignment: Assignment, charge: Charge, basis: Basis) -> Self {
        // Namespaces and nodes are shared with other trees, whose passes would not deal such a claim out afresh.
        let charge = if let Basis::Expects(_) = basis { Charge::of_quota(charge.queue, charge.usage) } else { charge };
        Self {
            assignment,
            charge,
            basis,
            booked_now: None,
            counts_on_others: false,
            is_tentative: false,
            crowded_since: None,
        }
    }

    pub fn is_firm(&self) -> bool {
        matches!(self.basis, Basis::Preempted)
    }

    pub(super) fn book(&mut self, books: &mut Books, id: WorkloadId) {
        let mut now =
            if self.is_firm() { self.charge.clone() } else { Charge::of_quota(self.charge.queue, Tally::default()) };
        if let Some(drain) = books.drain_for(id) {
            now.usage = now.usage.map(|slot, amount| (amount - drain.usage.get(slot)).or_zero());
            now.footprint =
                now.footprint.map(|(_, meter), amount| (amount - drain.metered(&now.namespace, meter)).or_zero());
        }
        books.ledger.post(Book::Now, Sign::Add, &now);
        books.ledger.post(Book::Settled, Sign::Add, &self.charge);
        self.booked_now = Some(now);
    }

    pub(super) fn lift(&mut self, ledger: &mut Ledger) {
        if let Some(now) = self.booked_now.take() {
            ledger.post(Book::Now, Sign::Remove, &now);
            ledger.post(Book::Settled, Sign::Remove, &self.charge);
        }
    }

    /// Whether, once booked, it needs more than is free now or used by its own victims. Under a ResourceQuota or on
    /// nodes, that is assumed.
    pub fn overdraws_now(&self, ledger: &Ledger) -> bool {
        let charge = &self.charge;
        !charge.on_nodes.is_empty()
            || ledger.limits(&charge.namespace).is_some()
            || charge.usage.iter().any(|(slot, _)| ledger.tree.balance(Book::Now, charge.queue, *slot) < Amount::ZERO)
    }
}
