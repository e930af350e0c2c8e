//! What an eviction throws away.

use crate::engine::books::{Booked, Books};
use crate::engine::units::Time;

/// In seconds, what even a start that has only just happened is worth. It makes fewer victims the better choice.
pub const RESTART: f64 = 0.001;

/// Its largest part of any quota of its tree, times the seconds since its start or its checkpoint.
pub fn loss(books: &Books, work: &Booked, now: Time) -> f64 {
    let saved = work.run.started.map(|started| work.run.checkpoint.map_or(started, |at| at.max(started)));
    let seconds = saved.map_or(0.0, |saved| now.since(saved).as_secs_f64());
    books.ledger.tree.dominant_part(work.charge.queue, &work.charge.usage) * (seconds + RESTART)
}
