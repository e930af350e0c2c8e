//! What is noted on a Workload of its runs, so that no hour is lost if Muster stops before it has stored them.

use super::observed::Observed;
use super::transitions::StatusEdit;
use crate::api::history::Outcome;
use crate::api::keys;
use crate::engine::units::Time;
use crate::state::State;
use crate::state::runs::LONGEST_HOLD;
use crate::state::runs::evidence::{self, NOTE_GAP};

/// Of runs that are not known to be stored.
const MOST_NOTES: usize = 8;

/// Adds to an edit what it would otherwise erase of the present run.
pub fn keep_up(edit: &mut StatusEdit, state: &State, observed: &Observed) {
    let old = &observed.object.body.status;
    if evidence::run_id(old) != evidence::run_id(&edit.status) {
        note(edit, state, observed, true);
    } else if (&old.reclaimable_pods, &old.admission) != (&edit.status.reclaimable_pods, &edit.status.admission) {
        note_change(edit, state, observed, state.now);
    }
}

/// For a change that no edit of the status has made, such as a growth or a step of the clock.
pub fn catch_up(edit: &mut StatusEdit, state: &State, observed: &Observed) {
    let Some(stay) = state.runs.open.get(&observed.object.meta.key()) else { return };
    let noted = edit.memo.runs.iter().find(|run| run.id() == stay.id).map(|run| run.ended);
    if stay.stepped_at.is_some_and(|at| noted.is_none_or(|noted| noted < at.into() || noted.time() > state.now)) {
        note(edit, state, observed, false);
    } else if let Some(at) = stay.changed_at {
        note_change(edit, state, observed, at);
    }
}

fn note_change(edit: &mut StatusEdit, state: &State, observed: &Observed, at: Time) {
    let Some(id) = evidence::run_id(&observed.object.body.status) else { return };
    if edit.memo.runs.iter().find(|run| run.id() == id).map_or(id.1, |run| run.ended).time() + NOTE_GAP <= at {
        note(edit, state, observed, false);
    }
}

pub fn note(edit: &mut StatusEdit, state: &State, observed: &Observed, has_ended: bool) {
    let key = observed.object.meta.key();
    let stay = state.runs.open.get(&key).filter(|_| observed.is_ours() && state.counts_runs());
    let Some(mut run) = stay.and_then(|stay| stay.run(&state.runs.borrowing, state.now)) else { return };
    run.outcome = match run.outcome {
        _ if !has_ended => Outcome::Running,
        Outcome::Running => Outcome::Evicted,
        outcome => outcome,
    };
    let (runs, is_needed) = (&mut edit.memo.runs, held_until(state, observed).is_some());
    runs.retain(|other| is_needed && other.id() != run.id());
    runs.drain(..(runs.len() + 1).saturating_sub(MOST_NOTES));
    runs.push(run);
}

/// Set while it is all that tells of some run, with the time at which that is given up on.
pub fn held_until(state: &State, observed: &Observed) -> Option<Time> {
    let (object, runs) = (observed.object, &state.runs);
    let has_run = || object.body.status.admission.is_some() || object.meta.annotations.get(keys::MEMO).is_some();
    let unread = ((!runs.log.is_read || runs.has_gaps) && has_run()).then(|| state.began.time());
    let since = runs.unsettled.get(&object.meta.key()).map(|it| it.ended).or(unread)?;
    Some(since + LONGEST_HOLD).filter(|until| *until > state.now)
}
