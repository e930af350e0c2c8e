//! Works out what a waiting workload could do. It sees the books only through a `Trial`, and so changes nothing.
//!
//! `flavors` chooses where it would run on the `funds` that it has, and `plan` weighs that against all limits. `backfill`,
//! `handover`, `moves` and `scavengers` are policies that put another plan in its place.

mod backfill;
mod flavors;
mod funds;
mod handover;
mod moves;
mod plan;
mod scavengers;

pub use backfill::{Leaver, Reservation, give_way, hold_up_all, leaving, reserve};
pub use flavors::{Scan, scan};
pub use funds::overdraft;
pub use handover::take_over;
pub use moves::{could_move_for, movable};
pub use plan::{Plan, Room, barred, could_take_claimed_nodes, plan, plan_apart_from, plan_as_owner, plan_for, refused};
pub use scavengers::in_the_way_of as scavengers_in_the_way;
