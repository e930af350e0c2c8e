//! A Workload whose pods are stopping, or that is over. Its quota is given up last, after the pods.

use std::time::Duration;

use super::case::Case;
use super::notes;
use super::readiness::report_readiness;
use crate::api::kueue::conditions::DRAIN_OVERDUE;
use crate::cluster::{Event, Urgency};
use crate::reconcile::{Step, finalizers};
use crate::state::stranded::REASON;

/// A note that the server keeps refusing must not keep quota.
const LONGEST_NOTING: Duration = Duration::from_secs(60);

/// Pods that end at once can all have succeeded before any was seen ready.
pub fn report_success(case: &Case) -> Option<Step> {
    case.observed.owner.as_ref()?.progress.filter(|progress| progress.ready >= progress.of)?;
    Some(Step::new(Urgency::Status, case.edit(|edit| report_readiness(edit, case.state, &case.observed))?))
}

pub fn wind_up(case: &Case) -> Option<Step> {
    let (meta, status) = (&case.object().meta, &case.object().body.status);
    let open = !status.is_finished() && !meta.is_deleting();
    let outcome = case.observed.owner.as_ref().and_then(|owner| owner.outcome);
    if let Some((succeeded, message)) = outcome.filter(|_| open) {
        let reason = if succeeded { "Succeeded" } else { "Failed" };
        return case.edit(|edit| edit.finish(reason, message)).map(Step::urgent);
    }
    if case.observed.is_charged(case.state) && !(case.observed.is_ours() && case.drained) {
        return report_overdue(case);
    }
    if let Some(patch) = case.edit(|edit| edit.report_stranded(&case.observed.stranded)) {
        return Some(Step::urgent(patch));
    }
    if !case.observed.stranded.is_empty() {
        return None;
    }
    if open {
        return case.fenced(case.edit(|edit| {
            edit.finish("OwnerNotFound", "Its owner was deleted, and it has no pod left that runs or may start")
        })?);
    }
    let unguard = (case.observed.is_ours() && meta.is_guarded()).then(|| finalizers::set(case.object(), false))?;
    let may_note = case.record.drain.is_some_and(|drain| drain.progress + LONGEST_NOTING > case.state.now);
    if let Some(note) = case.edit(|edit| notes::note(edit, case.state, &case.observed, true)).filter(|_| may_note) {
        return case.fenced(note);
    }
    if notes::held_until(case.state, &case.observed).is_some() && !case.observed.is_charged(case.state) {
        return None;
    }
    // An owner reports its end only after its last pod was made, so then the cache is proof enough.
    if status.reservation().is_some() && outcome.is_none() { case.fenced(unguard) } else { Some(Step::urgent(unguard)) }
}

pub fn report_overdue(case: &Case) -> Option<Step> {
    let reported = case.object().body.status.conditions.if_true(DRAIN_OVERDUE);
    if !case.state.is_overdue(case.record)? || reported.is_some_and(|it| it.reason != REASON) {
        return None;
    }
    let cause = match &case.observed.live[..] {
        live @ [pod, ..] => {
            format!("{} of its pods should have stopped and have not, such as {}", live.len(), pod.meta.name)
        }
        [] => "Whoever runs it has not given up its quota".into(),
    };
    let message = format!("{cause}. It stays charged, and nothing counts on its quota any more");
    let patch = case.edit(|edit| edit.set(DRAIN_OVERDUE, true, "DrainOverdue", &message))?;
    Some(Step::new(Urgency::Status, patch).with_event(Event::warning(case.target(), "DrainOverdue", message)))
}
