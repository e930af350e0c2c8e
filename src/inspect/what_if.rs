//! What an edit of queues, flavors, policies or Budgets would do to the work that there is.

use std::time::Duration;

use serde::Serialize;

use super::answers::{Work, WorkState};
use super::view::{Snapshot, View};
use super::work::{evicted_for, row};
use crate::engine::reason::Reason;
use crate::reconcile::workload::facts::coming_stop;
use crate::state::Task;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Fate {
    Evicted,
    /// It would wait, and the end of other work would not let it in.
    Stuck,
    /// At once, or when the work in its way has stopped.
    Starts,
    /// Once its wait is over, or its victims have had their minimum runtime.
    PreemptsLater,
    /// It would be in line, where now it is stuck or about to start.
    Waits,
    /// It is about to be evicted, and would not be.
    Stays,
}

#[derive(Clone, Debug, Serialize)]
pub struct Effect {
    pub fate: Fate,
    /// As it would be, with the cause in its message.
    #[serde(flatten)]
    pub work: Work,
}

/// The work whose fate differs between the two.
pub fn effects(before: Snapshot, after: Snapshot) -> Vec<Effect> {
    let [before, after] = [before, after].map(|snapshot| snapshot.view(&[], Duration::ZERO));
    let tasks = after.state.records.ids().filter_map(|id| after.state.records.task(id));
    let changed = tasks.filter_map(|task| {
        let effect = fate(&after, task)?;
        (fate(&before, task)?.fate != effect.fate).then_some(effect)
    });
    let mut all = Vec::from_iter(changed);
    all.sort_by_cached_key(|it| (it.fate, it.work.namespace.clone(), it.work.name.clone()));
    all
}

fn fate(view: &View, task: &Task) -> Option<Effect> {
    let (mut work, engine, id) = (row(view, task)?, &view.state.engine, view.state.records.get(task)?.id);
    let preempted = engine.eviction(id).map(|it| {
        evicted_for(view.name_with(it.preemptor).map_or("other work".into(), |by| by.to_string()), it.grounds)
    });
    let wait = engine.wait_in_full(id).map(|wait| wait.reason);
    let fate = match preempted.or_else(|| coming_stop(&view.state, view.workload(task)?)) {
        Some(why) => {
            work.message = why;
            Fate::Evicted
        }
        None if work.is_stuck() || wait.as_ref().is_some_and(|it| it.is_unfundable()) => Fate::Stuck,
        None if matches!(wait, Some(Reason::Deferred { .. })) => Fate::PreemptsLater,
        None if work.state == WorkState::Waiting => Fate::Waits,
        None if matches!(work.state, WorkState::Starting | WorkState::Preempting) => Fate::Starts,
        None => Fate::Stays,
    };
    Some(Effect { fate, work })
}
