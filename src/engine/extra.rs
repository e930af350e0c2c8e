//! Room for running work to be charged more for a while, such as for a new pod beside the one that it replaces.

use super::Engine;
use super::books::Charge;
use super::quota::Book;
use super::units::QueueName;
use super::workload::Usage;

impl Engine {
    /// Whether so much more fits a queue now, with no eviction and beside every claim.
    pub fn fits_extra(&mut self, queue: &QueueName, usage: &Usage) -> bool {
        if self.wakes.config || self.inactive(queue).is_some() {
            return false;
        }
        let ledger = &mut self.books.ledger;
        let charge = Charge::of_quota(ledger.node(Some(queue)), ledger.slots(usage));
        Book::BOTH.into_iter().all(|book| ledger.fits_queue(book, &charge))
    }
}
