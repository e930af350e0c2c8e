//! Plays the books forward: work ends at its declared limit, nothing arrives, and the engine decides as it would.
//!
//! Work without a limit never ends here, and work that is preempted does not come back. Work that is moved does.

use std::collections::{BTreeSet, HashMap};

use super::replay::pop_due;
use crate::engine::units::{BudgetName, Time, WorkloadId};
use crate::engine::workload::{Assignment, Charged, Lifetime, Run, Stage};
use crate::engine::{Decision, Engine, Stop};

/// Some alarms are set again each time that they ring.
const MOST_IDLE_STEPS: usize = 64;

#[derive(Debug, Default)]
pub struct Forecast {
    pub starts: HashMap<WorkloadId, Time>,
    /// For work that starts as the work of a Budget leaves which is spent on the way.
    pub freed_by: HashMap<WorkloadId, BudgetName>,
    /// Whether it was stopped while there was more to come.
    pub is_cut_short: bool,
}

/// Whether a forecast could find any start.
pub fn has_a_future(engine: &Engine, lifetimes: &HashMap<WorkloadId, Lifetime>) -> bool {
    engine.has_waiting_work() && (engine.next_alarm().is_some() || lifetimes.values().any(|it| it.ends_by.is_some()))
}

/// For an engine that has decided at `now`. `movable` is all work that moves or may do so, as it is charged.
/// It goes on for as long as `goes_on` says so.
pub fn forecast(
    mut engine: Engine,
    mut now: Time,
    lifetimes: &HashMap<WorkloadId, Lifetime>,
    mut movable: HashMap<WorkloadId, Charged>,
    mut goes_on: impl FnMut(&Forecast) -> bool,
) -> Forecast {
    let mut ends = BTreeSet::from_iter(lifetimes.iter().filter_map(|(id, it)| Some((it.ends_by?, *id))));
    let (mut forecast, mut idle) = (Forecast::default(), 0);
    let spent_already = BTreeSet::from_iter(lifetimes.keys().filter_map(|id| engine.scavenges_under(*id).cloned()));
    let mut stopped_under = HashMap::<WorkloadId, BudgetName>::new();
    let lifetime = |id: WorkloadId| lifetimes.get(&id).copied().unwrap_or_default();
    while engine.has_waiting_work() && idle < MOST_IDLE_STEPS {
        let Some(next) = ends.first().map(|(at, _)| *at).into_iter().chain(engine.next_alarm()).min() else { break };
        if !goes_on(&forecast) {
            return Forecast { is_cut_short: true, ..forecast };
        }
        (now, idle) = (next.max(now), if ends.is_empty() { idle + 1 } else { 0 });
        let mut spent = None;
        while let Some(id) = pop_due(&mut ends, now) {
            spent = stopped_under.remove(&id).or(spent);
            engine.remove_with_pods(id);
            if let Some((work, to)) = movable.get_mut(&id).and_then(|work| work.moves_to.take().map(|to| (work, to))) {
                ends.retain(|(_, other)| *other != id);
                let ends_by = lifetime(id).lasts.map(|lasts| now + lasts);
                move_in(work, to, now, ends_by);
                engine.charge(work.clone());
                ends.extend(ends_by.map(|at| (at, id)));
            }
        }
        for decision in engine.decide(now) {
            match decision {
                Decision::Admit { id, .. } => {
                    forecast.starts.insert(id, now);
                    forecast.freed_by.extend(spent.clone().map(|budget| (id, budget)));
                    ends.extend(lifetime(id).lasts.map(|lasts| (now + lasts, id)));
                }
                Decision::Move { id, to } => _ = movable.entry(id).and_modify(|work| work.moves_to = Some(to)),
                Decision::Preempt { victims, .. } | Decision::Reassign { victims, .. } => {
                    ends.extend(victims.iter().map(|it| (now + lifetime(it.id).grace, it.id)));
                    let scavengers =
                        victims.iter().filter_map(|it| Some((it.id, engine.scavenges_under(it.id)?.clone())));
                    stopped_under.extend(scavengers.filter(|(_, budget)| !spent_already.contains(budget)));
                }
                Decision::Stop { id } => {
                    ends.insert((now + lifetime(id).grace, id));
                    if let Some(Stop::BudgetSpent(budget)) = engine.stop(id) {
                        stopped_under.insert(id, budget.clone());
                    }
                }
                _ => {}
            }
        }
    }
    forecast
}

/// It keeps its quota, and all its pods are to come again.
fn move_in(work: &mut Charged, to: Assignment, now: Time, ends_by: Option<Time>) {
    work.unbound = work.unbound.take().map(|(shape, _)| (shape, to));
    work.promised = work.unbound.as_ref().map(|(shape, to)| shape.footprint(to.counts())).unwrap_or_default();
    (work.pods, work.bound, work.evicted_for) = Default::default();
    (work.stage, work.reserved_at) = (Stage::Running, now);
    work.run = Run { started: Some(now), moved_at: Some(now), ends_by, checkpoint: None, ..work.run.clone() };
}
