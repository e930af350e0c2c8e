//! Keeps the time for which the API server has made Muster wait from counting against the work that waited with it.

use std::time::Duration;

use super::operator::Operator;
use super::step::{Action, Step, Task};
use crate::cluster::events::Notice;

const WARN_EVERY: Duration = Duration::from_secs(60);

impl Operator {
    /// Says that a step got a 429, whose pause holds up every start that is due.
    pub(super) fn note_throttling(&mut self, task: &Task, step: &Step, pause: Duration) {
        let (now, until) = (self.world.now, self.world.now + pause);
        if let Action::CreatePods(order) = &step.action
            && self.world.records.get(task).is_some_and(|record| record.held_up_until + WARN_EVERY <= now)
        {
            let message = "The API server throttles Muster, so its pods are created more slowly";
            self.events.push(Notice::warning(order.group.clone(), "Throttled", message), now);
        }
        // The writes to a Workload that holds quota start none of its pods.
        for owner in self.agenda.urgent().filter(|task| !matches!(task, Task::Workload(_))) {
            for task in self.world.workload_of(owner).map(Task::Workload).iter().chain([owner]) {
                if let Some(record) = self.world.records.get_mut(task) {
                    record.held_up_until = record.held_up_until.max(until);
                }
            }
        }
    }
}
