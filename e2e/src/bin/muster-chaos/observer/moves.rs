//! Work is moved only as its queue allows, keeps its quota meanwhile, and starts again where it was promised.

use std::time::Duration;

use muster_e2e::{Change, View};
use serde_json::Value;

use super::{Observer, Step, Verdict, Work, books::seconds_until_eviction, places::Places, require};
use crate::stage::QUEUE_POLICY;

const GAP: Duration = Duration::from_secs(3600);

impl Observer {
    pub(super) fn judge_move(&mut self, step: &Step) -> Verdict {
        let Step { change, before, after } = step;
        if step.evicts() && after.is_moving() {
            self.seen.placed.moves_begun += 1;
            self.may_be_moved(change, after)
        } else if step.moves_in() {
            goes_on_as_promised(step)
        } else {
            require(!before.is_moving() || after.has_admission() || self.may_drop_its_move(step), 8, || {
                "it lost its quota while it was moved".into()
            })
        }
    }

    fn may_be_moved(&mut self, workload: &Change, work: &Work) -> Verdict {
        let policy =
            self.settings.get(QUEUE_POLICY, "", &work.queue).map_or(&Value::Null, |it| it.at("/spec/asVictim"));
        require(policy["movable"] == true, 8, || format!("it is moved, and {} does not allow that", work.queue))?;
        require(work.is_job() || work.has_templates(), 8, || "it is moved, and nobody would start it again".into())?;
        let (ran, least) = (seconds_until_eviction(workload), policy.number("/minRuntimeSeconds"));
        require(ran >= least, 8, || format!("it is moved after {ran} s of its minimum runtime of {least} s"))?;
        let to = Places::promised(workload);
        require(!to.is_empty() && to != work.places, 3, || "it is moved, and has no other places to go to".into())?;
        let last = self.moved.insert(workload.uid().into(), self.now);
        require(last.is_none_or(|last| self.now >= last + GAP), 8, || "it is moved twice within an hour".into())
    }

    /// Something else would have stopped it anyway, its pods outlasted the drain, or it had given back quota that it needs.
    fn may_drop_its_move(&self, step: &Step) -> bool {
        let work = step.after;
        self.withdrawn.contains(&work.name)
            || work.has_ended()
            || work.was_refused
            || (work.has_templates()
                && step.before.workload.iter().any(|it| !it.items("/status/reclaimablePods").is_empty()))
            || work.stranded_pods().next().is_some()
            || ["Deactivated", "RequeueRequested", "ClusterQueueStopped", "LocalQueueStopped"]
                .iter()
                .any(|cause| self.is_true(cause, step))
    }
}

fn goes_on_as_promised(Step { change, before, after }: &Step) -> Verdict {
    require(after.live() == 0, 4, || {
        format!("it has its new places while {} of its pods live in the old", after.live())
    })?;
    require(after.queue == before.queue && after.reserved == before.reserved, 1, || {
        format!("its move has changed its quota from {:?} to {:?}", before.reserved, after.reserved)
    })?;
    let promised = Places::promised(before.workload.as_ref().unwrap_or(change));
    require(after.places == promised, 3, || format!("it was to move to {promised:?}, and has {:?}", after.places))
}
