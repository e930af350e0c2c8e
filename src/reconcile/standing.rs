//! Where work stands, as the engine is told it.

use crate::engine::workload::{Assignment, Holder, Past, Waiter};
use crate::state::hold::Hold;

pub enum Standing {
    /// It is over, or is represented by something else.
    Absent,
    Held(Hold),
    /// With the claim that the API shows for it.
    Waits(Waiter, Past, Option<Assignment>),
    Charged(Holder),
    /// With what its terminating pods hold on top.
    ChargedMore(Holder, Box<Holder>),
}
