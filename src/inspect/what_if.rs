//! What an edit of queues, flavors, policies or Budgets would do to the work that there is.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::answers::{Work, WorkState};
use super::view::{Snapshot, View};
use super::work::{evicted_for, row};
use crate::engine::reason::Reason;
use crate::engine::units::WorkloadId;
use crate::reconcile::workload::facts::coming_stop;
use crate::state::{State, Task};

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
    let [before, after] = [before, after].map(|snapshot| {
        let mut view = snapshot.view(&[], Duration::ZERO);
        (too_large(&mut view), view)
    });
    let [before_fate, after_fate] = [&before, &after].map(|(too_large, view)| move |task| fate(view, task, too_large));
    let after = &after.1;
    let tasks = after.state.records.ids().filter_map(|id| after.state.records.task(id));
    let changed = tasks.filter_map(|task| {
        let effect = after_fate(task)?;
        (before_fate(task)?.fate != effect.fate).then_some(effect)
    });
    let mut all = Vec::from_iter(changed);
    all.sort_by_cached_key(|it| (it.fate, it.work.namespace.clone(), it.work.name.clone()));
    all
}

/// The work that the nodes could not hold even if no other ran. All of one shape in one queue fare alike.
fn too_large(view: &mut View) -> HashSet<WorkloadId> {
    let (State { records, engine, .. }, mut known) = (&mut view.state, HashMap::new());
    let is_too_large = |id: &WorkloadId| {
        let line = records.task(*id).and_then(|task| records.get(task)?.line.as_ref());
        let Some((queue, shape)) = line.filter(|_| engine.lacks_only_nodes(*id)) else { return false };
        *known.entry((queue.clone(), Arc::as_ptr(shape))).or_insert_with(|| engine.outgrows_nodes(*id))
    };
    records.ids().filter(is_too_large).collect()
}

fn fate(view: &View, task: &Task, too_large: &HashSet<WorkloadId>) -> Option<Effect> {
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
        None if work.is_stuck() || too_large.contains(&id) || wait.as_ref().is_some_and(|it| it.is_unfundable()) => {
            Fate::Stuck
        }
        None if matches!(wait, Some(Reason::Deferred { .. })) => Fate::PreemptsLater,
        None if work.state == WorkState::Waiting => Fate::Waits,
        None if matches!(work.state, WorkState::Starting | WorkState::Preempting) => Fate::Starts,
        None => Fate::Stays,
    };
    Some(Effect { fate, work })
}
