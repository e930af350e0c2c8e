//! Stores the runs that have ended, and deletes the oldest batch once it is too old or the record too large.

use super::{Action, Next, Step};
use crate::cluster::{Target, Urgency};
use crate::state::State;
use crate::state::runs::URGENT_GAP;

/// A batch is written less and less often while runs keep ending, unless it is full or their Workloads are deleted.
pub fn decide(state: &State) -> Next {
    let (log, batches, settings) = (&state.runs.log, &state.cache.run_batches, &state.settings);
    let oldest = batches.all().next().filter(|_| log.is_read);
    let expires_at = oldest.map(|batch| batch.body.spec.last_end.time() + settings.history_retention);
    let is_surplus = log.bytes > settings.history_bytes || expires_at.is_some_and(|at| at <= state.now);
    if let Some(oldest) = oldest.filter(|_| is_surplus) {
        return Step::delete(oldest).into();
    }
    let due_at = (log.stored() < log.wanted).then(|| log.stored_at.min(state.now) + URGENT_GAP);
    let is_due = due_at.is_some_and(|at| at <= state.now);
    let draft = log.draft();
    if due_at.is_some() && !is_due && draft.as_ref().is_some_and(|draft| !draft.is_full) {
        return Next::default().or_at(due_at, state.now);
    }
    let write = draft.map(|draft| {
        let (urgency, old) =
            (if draft.is_full || is_due { Urgency::Urgent } else { Urgency::Status }, batches.get(&draft.key));
        Step::new(urgency, Action::Record(draft.into(), old.map(|batch| Target::of(batch))))
    });
    Next::from(write).or_at(expires_at, state.now)
}
