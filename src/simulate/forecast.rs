//! Plays the books forward: work ends at its declared limit, nothing arrives, and the engine decides as it would.
//!
//! Work without a limit never ends here, and work that is preempted does not come back.

use std::collections::{BTreeSet, HashMap};

use super::replay::pop_due;
use crate::engine::units::{Time, WorkloadId};
use crate::engine::workload::Lifetime;
use crate::engine::{Decision, Engine};

/// Some alarms are set again each time that they ring.
const MOST_IDLE_STEPS: usize = 64;

#[derive(Debug, Default)]
pub struct Forecast {
    pub starts: HashMap<WorkloadId, Time>,
    /// Whether it was stopped while there was more to come.
    pub is_cut_short: bool,
}

/// Whether a forecast could find any start.
pub fn has_a_future(engine: &Engine, lifetimes: &HashMap<WorkloadId, Lifetime>) -> bool {
    engine.has_waiting_work() && (engine.next_decision().is_some() || lifetimes.values().any(|it| it.ends_by.is_some()))
}

/// For an engine that has decided at `now`. It goes on for as long as `goes_on` says so.
pub fn forecast(
    mut engine: Engine,
    mut now: Time,
    lifetimes: &HashMap<WorkloadId, Lifetime>,
    mut goes_on: impl FnMut(&Forecast) -> bool,
) -> Forecast {
    let mut ends = BTreeSet::from_iter(lifetimes.iter().filter_map(|(id, it)| Some((it.ends_by?, *id))));
    let (mut forecast, mut idle) = (Forecast::default(), 0);
    let lifetime = |id: WorkloadId| lifetimes.get(&id).copied().unwrap_or_default();
    while engine.has_waiting_work() && idle < MOST_IDLE_STEPS {
        let Some(next) = ends.first().map(|(at, _)| *at).into_iter().chain(engine.next_decision()).min() else { break };
        if !goes_on(&forecast) {
            return Forecast { is_cut_short: true, ..forecast };
        }
        (now, idle) = (next.max(now), if ends.is_empty() { idle + 1 } else { 0 });
        std::iter::from_fn(|| pop_due(&mut ends, now)).for_each(|id| engine.remove_with_pods(id));
        for decision in engine.decide(now) {
            match decision {
                Decision::Admit { id, .. } => {
                    forecast.starts.insert(id, now);
                    ends.extend(lifetime(id).lasts.map(|lasts| (now + lasts, id)));
                }
                Decision::Preempt { victims, .. } => {
                    ends.extend(victims.iter().map(|it| (now + lifetime(it.id).grace, it.id)))
                }
                _ => {}
            }
        }
    }
    forecast
}
