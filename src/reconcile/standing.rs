//! Where work stands, as the engine is told it.

use crate::engine::workload::{Assignment, Charged, Past, Waiter};
use crate::state::Parked;

pub enum Standing {
    /// It is over, or is represented by something else.
    Absent,
    Parked(Parked),
    /// With the claim that the API shows for it.
    Waits(Waiter, Past, Option<Assignment>),
    Charged(Charged),
    /// With what its terminating pods hold on top.
    ChargedMore(Charged, Box<Charged>),
}
