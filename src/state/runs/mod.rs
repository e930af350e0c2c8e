//! Runs on their way into the record and into the count of Budgets.
//!
//! A `Stay` measures one while it is charged, and the `Log` holds it from its end until a batch is stored. Until then
//! its Workload shows enough for a new leader to learn of it (`evidence`), and keeps its finalizer (`Unsettled`).

pub mod borrowing;
pub mod evidence;
pub mod log;
pub mod stay;

use std::collections::HashMap;
use std::time::Duration;

use crate::api::Key;
use crate::engine::units::{BudgetName, Time};
use borrowing::Borrowing;
use log::Log;
use stay::Stay;

/// A record that cannot be written must not keep Workloads, and so namespaces, from being deleted.
pub const LONGEST_HOLD: Duration = Duration::from_secs(300);
/// What a deleted Workload has used is stored as urgently as an admission, but no more often than this.
pub const URGENT_GAP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Runs {
    /// By Workload.
    pub open: HashMap<Key, Box<Stay>>,
    pub unsettled: HashMap<Key, Unsettled>,
    pub wanted: HashMap<BudgetName, Wanted>,
    pub borrowing: Borrowing,
    pub log: Log,
    /// Whether some Budget has yet to be told of the time before this process counted for it.
    pub has_gaps: bool,
}

/// What must be stored before a Workload whose run has ended may go.
pub struct Unsettled {
    pub ended: Time,
    /// How many lines of the log.
    pub lines: u64,
    pub budgets: Vec<BudgetName>,
}

/// Up to when Workloads wait for a Budget's count, and up to when some that are being deleted do.
#[derive(Clone, Copy, Default)]
pub struct Wanted {
    pub until: Time,
    pub at_once: Time,
}

impl Runs {
    /// Follows a clock that has stepped by so many milliseconds.
    pub fn step(&mut self, millis: i64, now: Time) {
        self.open.values_mut().for_each(|stay| stay.step(millis, now));
        self.borrowing.step(millis);
        self.unsettled.values_mut().for_each(|it| it.ended = it.ended.shifted(millis));
        for Wanted { until, at_once } in self.wanted.values_mut() {
            (*until, *at_once) = (until.shifted(millis), at_once.shifted(millis));
        }
    }
}
