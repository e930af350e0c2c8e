//! The benchmark's own books: where each Workload stands, since when, and whether quota holds.

use std::{fmt, time::Instant};

use anyhow::{Context, Result, ensure};

use crate::{
    plan::Plan,
    watch::{Sighting, State},
};

#[derive(Clone, Copy, Default)]
pub struct Entry {
    /// `None` until it exists.
    pub state: Option<State>,
    pub created: Option<Instant>,
    /// The latest time.
    pub admitted: Option<Instant>,
    pub finished: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub waiting: usize,
    /// Of those that wait.
    pub unexplained: usize,
    pub holding: usize,
    pub running: usize,
    pub finished: usize,
    pub cpus: usize,
}

pub struct Ledger<'a> {
    plan: &'a Plan,
    pub entries: Vec<Entry>,
    pub queues: Vec<Totals>,
    pub all: Totals,
    /// The Workload of each admission, in order.
    pub admissions: Vec<usize>,
    pub evictions: usize,
}

impl Totals {
    fn count(&mut self, state: State, cpus: usize, step: fn(&mut usize, usize)) {
        step(&mut self.waiting, state.waits().into());
        step(&mut self.unexplained, (state.waits() && !state.explained).into());
        step(&mut self.holding, state.holds_quota().into());
        step(&mut self.running, (state.holds_quota() && state.admitted).into());
        step(&mut self.finished, state.finished.into());
        step(&mut self.cpus, if state.holds_quota() { cpus } else { 0 });
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { waiting, unexplained, running, finished, .. } = self;
        write!(f, "{waiting} waiting ({unexplained} without a reason), {running} admitted, {finished} finished")
    }
}

impl<'a> Ledger<'a> {
    /// The first `stored` Workloads of the plan exist already.
    pub fn new(plan: &'a Plan, stored: usize) -> Self {
        let (entries, queues) = (vec![Entry::default(); plan.work.len()], vec![Totals::default(); plan.queues]);
        let mut ledger = Self { plan, entries, queues, all: Totals::default(), admissions: Vec::new(), evictions: 0 };
        (0..stored).for_each(|workload| ledger.set(workload, State::default()));
        ledger
    }

    fn set(&mut self, workload: usize, state: State) {
        let (work, before) = (self.plan.work[workload], self.entries[workload].state.replace(state));
        for totals in [&mut self.all, &mut self.queues[work.queue]] {
            totals.count(state, work.cpus, |total, amount| *total += amount);
            if let Some(before) = before {
                totals.count(before, work.cpus, |total, amount| *total -= amount);
            }
        }
    }

    /// Fails if the change takes a queue or a cohort past its limit.
    pub fn record(&mut self, sighting: &Sighting) -> Result<()> {
        let Sighting { at, workload, revision, state, .. } = *sighting;
        let entry = self.entries.get_mut(workload).with_context(|| format!("nobody created w{workload}"))?;
        let before = entry.state.unwrap_or_default();
        entry.created.get_or_insert(at);
        if state.admitted && !before.admitted {
            entry.admitted = Some(at);
            self.admissions.push(workload);
        }
        if state.finished && !before.finished {
            ensure!(entry.admitted.is_some(), "w{workload} finished without having been admitted");
            entry.finished = Some(at);
        }
        self.evictions += usize::from(state.evicted && !before.evicted);
        self.set(workload, state);
        if self.plan.has_pods {
            return Ok(());
        }

        let queue = self.plan.work[workload].queue;
        let sharers = &self.queues[self.plan.sharers(queue)];
        for (what, used, limit) in [
            ("", self.queues[queue].cpus, self.plan.queue_limit()),
            ("the cohort of ", sharers.iter().map(|queue| queue.cpus).sum(), sharers.len() * self.plan.quota),
        ] {
            ensure!(
                used <= limit,
                "at revision {revision}, w{workload} takes {what}q{queue} to {used} of {limit} CPUs"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Cohorts;

    fn see(ledger: &mut Ledger, workload: usize, finished: bool) -> Result<(), String> {
        let state = State { reserved: true, admitted: true, finished, ..State::default() };
        let sighting = Sighting { at: Instant::now(), workload, revision: 9, state, eviction: None };
        ledger.record(&sighting).map_err(|error| error.to_string())
    }

    #[test]
    fn finished_work_makes_room_and_running_work_does_not() {
        let plan = Plan::even(1, 1, 3, 1);
        let mut ledger = Ledger::new(&plan, 3);
        for (workload, finished) in [(0, false), (0, true), (1, false)] {
            see(&mut ledger, workload, finished).unwrap();
        }
        assert_eq!(ledger.all.to_string(), "1 waiting (1 without a reason), 1 admitted, 1 finished");
        assert_eq!(see(&mut ledger, 2, false).unwrap_err(), "at revision 9, w2 takes q0 to 2 of 1 CPUs");
    }

    #[test]
    fn a_queue_borrows_only_what_its_cohort_has() {
        let plan = Plan { cohorts: Some(Cohorts { queues_each: 2, borrowing_limit: 5 }), ..Plan::even(2, 1, 3, 1) };
        let mut ledger = Ledger::new(&plan, 3);
        see(&mut ledger, 0, false).unwrap();
        see(&mut ledger, 2, false).unwrap();
        assert_eq!(see(&mut ledger, 1, false).unwrap_err(), "at revision 9, w1 takes the cohort of q1 to 3 of 2 CPUs");
    }
}
