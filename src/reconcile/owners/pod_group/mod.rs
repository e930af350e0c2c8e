//! The PodGroup reconciler.
//!
//! The phase in its status is the record of what was decided, and pods follow it: a group is marked
//! released before its first pod is created, and marked pending before its first pod is deleted.
//!
//! A released group has so many places in each subset. A pod gets its place by being created for it
//! or, in a subset without a template, by having its gate lifted. Each pod carries the number of its attempt, so those of an earlier one never count.

pub mod case;
pub mod extras;
pub mod losses;
pub mod members;
pub mod pending;
pub mod released;
pub mod rendezvous;
pub mod rollback;
pub mod spare;
pub mod standing;

use super::shared::owner;
use super::shared::pins::look_again_at;
use crate::api::pod_group::Phase;
use crate::api::{Object, PodGroup, Stamp};
use crate::reconcile::Next;
use crate::state::{Parked, State, Task};
use case::Case;
use losses::retry_at;
use members::Members;
use pending::{gather_deadline, pending, queue_deadline};
use released::{released, schedule_deadline, start_deadline};
use standing::{owner_with, rolled_back};

pub fn decide(state: &State, group: &Object<PodGroup>) -> Next {
    let Some(record) = state.records.get(&Task::PodGroup(group.meta.key())).filter(|_| !group.meta.is_deleting())
    else {
        return Next::default();
    };
    let members = Members::of(state, group);
    let mut owner = owner_with(state, group, &members);
    let workload = owner::workload_of(&state.cache, &owner);
    // Its templates cannot be mended, and a bad one may be past copying, so it gets no Workload.
    if workload.is_none() {
        owner.lacks = bad_template(group).or(owner.lacks);
    }
    let case = Case { state, group, owner, workload, record, members };
    let status = &group.body.status;
    let (step, timeouts) = match status.phase() {
        Phase::Pending => (pending(&case), [queue_deadline(&case), gather_deadline(&case)]),
        Phase::Scheduling | Phase::Running => (released(&case), [schedule_deadline(&case), start_deadline(&case)]),
        Phase::Succeeded | Phase::Failed => (case.ended(), [None, None]),
    };
    let step = step.or_else(|| rendezvous::withdraw_names(&case));
    let retries = [
        status.next_attempt_time.map(Stamp::time),
        rolled_back(group).map(|(_, until)| until),
        record.parked_by_refusal(state.now).map(|(until, _)| until),
        case.members.all().filter_map(|pod| state.stuck_at(pod)).min(),
        retry_at(&case),
        look_again_at(state, case.members.all()),
    ];
    timeouts.into_iter().chain(retries).fold(step.into(), |next: Next, at| next.or_at(at, state.now))
}

fn bad_template(group: &Object<PodGroup>) -> Option<Parked> {
    group.body.spec.subsets.iter().find_map(|subset| {
        let fault = subset.template.as_ref()?.0.as_ref().err()?;
        Some(Parked::Invalid(format!("In the template of {}: {fault}", subset.name)))
    })
}
