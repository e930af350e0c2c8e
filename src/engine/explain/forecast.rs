//! Plays the books forward: work ends at its declared limit, nothing arrives, and the engine decides as it would.
//!
//! Work without a limit never ends here, and work that is preempted does not come back.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use crate::engine::books::{Charge, Sign};
use crate::engine::quota::Book;
use crate::engine::units::{Tally, Time, WorkloadId};
use crate::engine::{Decision, Engine};

/// Some alarms are set again each time that they ring.
const MOST_IDLE_STEPS: usize = 64;

/// What a workload declares about its own end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Term {
    /// If it holds room, when its pods are gone at the latest.
    pub ends_by: Option<Time>,
    /// If it waits, how long it holds room once it is admitted.
    pub lasts: Option<Duration>,
    /// How long it takes to stop.
    pub grace: Duration,
}

#[derive(Debug, Default)]
pub struct Forecast {
    pub starts: HashMap<WorkloadId, Time>,
    /// Whether it was stopped while there was more to come.
    pub is_cut_short: bool,
}

impl Engine {
    /// Whether a forecast could find any start.
    pub fn has_a_future(&self, terms: &HashMap<WorkloadId, Term>) -> bool {
        let is_due = self.wakes.next_alarm().is_some() || terms.values().any(|term| term.ends_by.is_some());
        is_due && !self.waiters.is_empty()
    }

    /// To follow `decide`. It goes on for as long as `goes_on` says so.
    pub fn forecast(
        mut self,
        terms: &HashMap<WorkloadId, Term>,
        mut goes_on: impl FnMut(&Forecast) -> bool,
    ) -> Forecast {
        let mut ends: BTreeSet<(Time, WorkloadId)> =
            terms.iter().filter_map(|(id, term)| Some((term.ends_by?, *id))).collect();
        let (mut forecast, mut idle) = (Forecast::default(), 0);
        while !self.waiters.is_empty() && idle < MOST_IDLE_STEPS {
            let Some(next) = ends.first().map(|(at, _)| *at).into_iter().chain(self.next_decision()).min() else {
                break;
            };
            if !goes_on(&forecast) {
                forecast.is_cut_short = true;
                break;
            }
            let now = next.max(self.now);
            idle = if ends.is_empty() { idle + 1 } else { 0 };
            while let Some((_, id)) = ends.first().copied().filter(|(at, _)| *at <= now) {
                ends.pop_first();
                self.depart(id);
            }
            let term = |id: WorkloadId| terms.get(&id).copied().unwrap_or_default();
            for decision in self.decide(now) {
                match decision {
                    Decision::Admit { id, .. } => {
                        forecast.starts.insert(id, now);
                        ends.extend(term(id).lasts.map(|lasts| (now + lasts, id)));
                    }
                    Decision::Preempt { victims, .. } => {
                        ends.extend(victims.iter().map(|victim| (now + term(victim.id).grace, victim.id)));
                    }
                    Decision::TakeOver { .. } | Decision::Unclaim { .. } | Decision::Overdue { .. } => {}
                }
            }
        }
        forecast
    }

    /// Its pods go with it, since no watch will say so.
    fn depart(&mut self, id: WorkloadId) {
        let Some(held) = self.books.get(id) else { return };
        let (footprint, berths) = (held.pods.clone(), held.bound.clone());
        let pods = Charge { usage: Tally::default(), footprint, berths, ..held.charge.clone() };
        self.remove(id);
        Book::BOTH.into_iter().for_each(|book| self.books.ledger.post(book, Sign::Remove, &pods));
    }
}
