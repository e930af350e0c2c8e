//! What follows when the API server refuses a step for good. Room must not stay held for work that cannot use it.

use std::time::Duration;

use super::job;
use super::operator::Operator;
use super::records::Refusal;
use super::step::{Action, Task};
use crate::api::builtin::{Job, Pod};
use crate::api::{Body, Kind, adapter};
use crate::cluster::events::Notice;
use crate::cluster::patch::Patch;

/// How long work stays out of line after the API server refused to record it or its admission.
const PAUSE: Duration = Duration::from_secs(30);

impl Operator {
    /// Returns whether the task now has something else to do than to try again.
    pub(super) fn refused(&mut self, task: &Task, action: &Action, why: &str) -> bool {
        let (now, why) = (self.world.now, why.to_owned());
        let pause = Refusal::Admission { until: now + PAUSE, why: why.clone() };
        let mut warn = |about, reason| self.events.push(Notice::warning(Clone::clone(about), reason, &why), now);
        let is_work = |kind: &Kind| [Job::KIND, Pod::KIND].contains(&kind) || adapter::of(kind).is_some();
        // Work that runs is not stopped over a note or a finalizer.
        let on_work = |patches: &[Patch]| {
            let patch = patches.iter().find(|patch| is_work(patch.target.kind))?;
            Some((patch.target.clone(), patch.status || !patch.body["spec"].is_null()))
        };
        let work = match action {
            Action::CreatePods(order) => {
                warn(&order.group, "FailedCreate");
                return self.remember(
                    task,
                    Refusal::Pods { attempt: order.attempt, rollbacks: order.rollbacks, at: now, why },
                );
            }
            Action::CreateMirror(original, _) => {
                warn(original, "FailedCreate");
                return false;
            }
            Action::PutWorkload(order) => {
                warn(&order.owner, "FailedWorkload");
                return order.existing.is_none() && self.remember(task, pause);
            }
            Action::Patch(patch) if why.contains("immutable") && job::is_settling(&self.world.cache, &patch.target) => {
                return false;
            }
            Action::Patch(patch) => on_work(std::slice::from_ref(patch)),
            Action::PatchAll(patches) => on_work(patches),
            Action::Amend(target, _) => Some((target.clone(), true)),
            _ => return false,
        };
        if let Some((target, matters)) = work {
            warn(&target, "FailedUpdate");
            if let Some(workload) = self.world.workload_of(task).filter(|_| matters) {
                self.remember(&Task::Workload(workload), Refusal::Start { why });
            }
            return false;
        }
        self.world.records.get_mut(task).is_some_and(|record| record.admit.take().is_some())
            && self.remember(task, pause)
    }

    fn remember(&mut self, task: &Task, refusal: Refusal) -> bool {
        let Some(record) = self.world.records.get_mut(task) else { return false };
        record.refusal = Some(refusal);
        self.stir(task.clone());
        true
    }
}
