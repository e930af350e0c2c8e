//! The rules for objects of the kinds that have a description.

use serde_json::{Value, json};

use super::fields::Mark::{self, Annotation, Label};
use super::fields::QUEUE;
use super::refusal::Refusal;
use crate::api::adapter::{Adapter, State};
use crate::api::keys;

const HELD: Mark = Annotation(keys::HELD);
/// What Muster writes on an object whose pods inherit its admission.
const RECORDS: [Mark; 2] = [Label(keys::WORK_UID), Annotation(keys::PLACEMENT)];

pub fn guarded_marks() -> impl Iterator<Item = Mark> {
    RECORDS.into_iter().chain([HELD])
}

/// Holds an object as it joins a queue. `old` is null for a new one.
pub fn hold(adapter: &'static Adapter, old: &Value, new: &mut Value) -> Result<(), Refusal> {
    if QUEUE.of(new).is_none() || adapter.is_skipped(new) {
        return Ok(());
    }
    if let Some(why) =
        adapter.unsupported(new).filter(|_| !adapter.is_queued(old) || adapter.unsupported(old).is_none())
    {
        return Err(Refusal::Unsupported(adapter.kind.name, why));
    }
    if old.is_null() {
        // A rerun is often made from a copy of an earlier run.
        RECORDS.into_iter().chain([Annotation(keys::STOPPED)]).for_each(|mark| mark.remove(new));
    }
    let is_once_only = adapter.rules.stop.is_some();
    let has_started = !old.is_null() && adapter.state(old) != State::Held;
    let state = adapter.state(new);
    // What its author holds joins the queue when its author lets go.
    if adapter.is_queued(old) || state == State::Cancelled || (is_once_only && (has_started || state == State::Held)) {
        return Ok(());
    }
    json_patch::merge(new, &adapter.rules.hold.field.set(adapter.rules.hold.held.clone()));
    if is_once_only {
        HELD.set(new, "true");
    }
    Ok(())
}

pub fn guard(adapter: &Adapter, old: &Value, new: &Value) -> Result<(), Refusal> {
    if !adapter.is_queued(old) {
        return Ok(());
    }
    let selectors = |object| {
        let sets = adapter.sets(object).unwrap_or_default().into_iter();
        json!(Vec::from_iter(sets.map(|set| Some((set.name, set.template.0.ok()?.steering.node_selector.clone())))))
    };
    match (adapter.state(old), adapter.state(new)) {
        (State::Held | State::Cancelled, State::Released | State::Stopping) => {
            Err(Refusal::Released(adapter.kind.name))
        }
        (State::Held, _) if QUEUE.of(new).is_none() => Ok(()),
        (State::Released | State::Stopping, _) if QUEUE.of(new) != QUEUE.of(old) => Err(Refusal::Requeued),
        // Also together with a hold, since undoing its start would then undo the edit.
        (State::Released, _) if selectors(old) != selectors(new) => Err(Refusal::Resteered),
        _ => guarded_marks()
            .find(|mark| mark.of(old) != mark.of(new))
            .map_or(Ok(()), |mark| Err(Refusal::Remarked(mark))),
    }
}

/// Gives a pod what the admission of its run adds, which that run keeps in an annotation.
pub fn steer(pod: &mut Value, placement: &str) {
    let Ok(mut marks @ Value::Object(_)) = serde_json::from_str::<Value>(placement) else { return };
    if let Some(added) = marks.pointer_mut("/spec/tolerations") {
        let own = pod["spec"]["tolerations"].as_array().map_or(&[][..], Vec::as_slice);
        let new = added.as_array().into_iter().flatten().filter(|toleration| !own.contains(toleration));
        *added = own.iter().chain(new).cloned().collect();
    }
    json_patch::merge(pod, &marks);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::adapter::choose;

    fn pipeline_runs() -> &'static Adapter {
        choose("PipelineRun: true").unwrap().iter().find(|adapter| adapter.kind.name == "PipelineRun").unwrap()
    }

    fn run(status: &str, held: bool) -> Value {
        let mut run = json!({"metadata": {"labels": {keys::QUEUE_NAME: "main"}}, "spec": {"status": status}});
        if held {
            HELD.set(&mut run, "true");
        }
        run
    }

    #[test]
    fn a_run_is_held_when_nobody_else_holds_it_and_it_has_not_started() {
        let ours = run("PipelineRunPending", true);
        for (old, new, is_held) in [
            (Value::Null, "", true),
            (Value::Null, "StoppedRunFinally", true),
            (Value::Null, "PipelineRunPending", false),
            (Value::Null, "Cancelled", false),
            (run("PipelineRunPending", false), "", true),
            (run("", false), "CancelledRunFinally", false),
        ] {
            let mut held = run(new, false);
            hold(pipeline_runs(), &old, &mut held).unwrap();
            assert_eq!(held, if is_held { ours.clone() } else { run(new, false) }, "{old} to {new:?}");
        }
    }

    #[test]
    fn a_waiting_run_may_be_cancelled_but_only_so_that_nothing_runs() {
        let released = || Err(Refusal::Released("PipelineRun"));
        for (old, new, verdict) in [
            ("PipelineRunPending", run("Cancelled", true), Ok(())),
            ("PipelineRunPending", run("", true), released()),
            ("PipelineRunPending", run("StoppedRunFinally", true), released()),
            ("PipelineRunPending", run("CancelledRunFinally", true), released()),
            ("PipelineRunPending", run("PipelineRunPending", false), Err(Refusal::Remarked(HELD))),
            ("Cancelled", run("", true), released()),
            ("", run("StoppedRunFinally", true), Ok(())),
        ] {
            assert_eq!(guard(pipeline_runs(), &run(old, true), &new), verdict, "{old:?} to {new}");
        }
    }
}
