//! The rules for objects of the kinds that have a description.

use serde_json::{Value, json};

use super::denial::Denial;
use super::fields::MetaKey::{self, Annotation, Label};
use super::fields::{BONDS, ELASTIC, QUEUE, add_gate, items};
use super::reader::StoredWorkload;
use super::{inheritance, reapply};
use crate::api::described::flat::laid_over;
use crate::api::described::{DescribedKind, HoldState, PodsFrom, Set, app_wrapper, nest, spark, train_job};
use crate::api::keys;
use crate::cluster::patch::difference;

const HELD: MetaKey = Annotation(keys::HELD);
/// What Muster writes on an object whose pods inherit its admission.
const RECORDS: [MetaKey; 2] = [Label(keys::WORK_UID), Annotation(keys::PLACEMENT)];

pub fn guarded_keys() -> impl Iterator<Item = MetaKey> {
    RECORDS.into_iter().chain([HELD]).chain(BONDS)
}

/// Holds an object as it joins a queue. `old` is null for a new one.
pub fn hold(described: &'static DescribedKind, old: &Value, new: &mut Value) -> Result<(), Denial> {
    if QUEUE.of(new).is_none() || described.is_skipped(new) {
        return Ok(());
    }
    if let Some(why) =
        described.unsupported(new).filter(|_| !described.is_queued(old) || described.unsupported(old).is_none())
    {
        return Err(Denial::Unsupported(described.kind.name, why));
    }
    if old.is_null() {
        // A rerun is often made from a copy of an earlier run.
        RECORDS.into_iter().chain([Annotation(keys::STOPPED)]).for_each(|key| key.remove(new));
    }
    if described.rules.elastic && !described.is_queued(old) && ELASTIC.of(new).and_then(keys::truth) == Some(true) {
        gate_templates(described, new);
    }
    let is_once_only = described.rules.stop.is_some();
    let has_started = !old.is_null() && described.state(old) != HoldState::Held;
    let state = described.state(new);
    // What its author holds joins the queue when its author lets go.
    if described.is_queued(old)
        || state == HoldState::Cancelled
        || (is_once_only && (has_started || state == HoldState::Held))
    {
        return Ok(());
    }
    json_patch::merge(new, &described.rules.hold.field.set(described.rules.hold.held.clone()));
    if is_once_only {
        HELD.set(new, "true");
    }
    Ok(())
}

/// A start adds this gate too. Kueue does not, and would refuse to start an object that it took over without it.
fn gate_templates(described: &DescribedKind, object: &mut Value) {
    let is_scheduled = |set: &&Set| set.template.get().is_some_and(|template| template.needs.node_name.is_none());
    for set in described.sets(object).unwrap_or_default().iter().filter(is_scheduled) {
        if let Some(template) = object.pointer_mut(&set.pointer).filter(|template| template["spec"].is_object()) {
            add_gate(template, keys::ELASTIC_GATE);
        }
    }
}

/// Keeps Muster's edits in a tenant's update of an object that stays in its queue, and returns what the tenant should know.
pub fn keep_edits(
    described: &DescribedKind,
    old: &Value,
    new: &mut Value,
    stored: Option<StoredWorkload>,
) -> Option<String> {
    inheritance::fill_in(new, old, guarded_keys().chain([Annotation(keys::STOPPED)]));
    put_back(described, old, new, stored.as_ref().map_or(&Value::Null, |stored| &stored.json));

    let (kind, hold) = (described.kind.name, &described.rules.hold);
    let (field, wish) = (hold.field.as_str()[1..].replace('/', "."), hold.field.of(new));
    let asks_to_run = wish.is_null() || *wish == "" || *wish == hold.released;
    let keep = |new: &mut Value| json_patch::merge(new, &hold.field.set(hold.field.of(old).clone()));
    match (described.state(old), described.state(new)) {
        (HoldState::Held, HoldState::Released) if asks_to_run => {
            keep(new);
            Some(format!("this {kind} is not admitted, so {field} stays {} until Muster starts it", hold.held))
        }
        (HoldState::Stopping | HoldState::Cancelled, HoldState::Released | HoldState::Held)
            if asks_to_run || *wish == hold.held =>
        {
            keep(new);
            Some(format!("this {kind} was stopped for good, so {field} stays {}", hold.field.of(old)))
        }
        (HoldState::Released, HoldState::Released | HoldState::Held)
            if described.rules.stop.is_none() && outgrows(described, old, new) =>
        {
            json_patch::merge(new, &hold.field.set(hold.held.clone()));
            Some(format!("this {kind} needs other pods than it was admitted with, so it is stopped and queues again"))
        }
        (HoldState::Released, HoldState::Held) if described.outcome(old).is_some() => {
            keep(new);
            None
        }
        (HoldState::Released, HoldState::Held) if stored.is_some_and(|stored| stored.may_run()) => {
            keep(new);
            let command = reapply::pause_command(old);
            Some(format!("this {kind} is admitted, so {field} stays as it is. To stop it: {command}"))
        }
        _ => None,
    }
}

/// Puts the admission back into each template that had it.
fn put_back(described: &DescribedKind, old: &Value, new: &mut Value, workload: &Value) {
    match described.rules.pods_from {
        Some(PodsFrom::AppWrapper) => return app_wrapper::put_back(old, new),
        Some(PodsFrom::TrainJob) => return train_job::put_back(old, new),
        Some(PodsFrom::SparkApplication) | None => {}
    }
    let (before, is_held) = (described.sets(old).unwrap_or_default(), described.state(old) == HoldState::Held);
    for set in described.sets(new).unwrap_or_default() {
        let is_started = |was: &&Set| !is_held || was.template.get().is_some_and(|template| template.is_marked);
        let was = before.iter().find(|was| was.name == set.name).filter(is_started);
        let Some(started) = was.and_then(|was| old.pointer(&was.pointer)) else { continue };
        let mut stored = items(&workload["spec"]["podSets"]).iter();
        let own = stored.find(|stored| stored["name"] == set.name).map_or(&Value::Null, |stored| &stored["template"]);
        if described.rules.pods_from.is_some() {
            let stated = new.pointer(&set.pointer).unwrap_or(&Value::Null);
            let [started, stated] = [started, stated].map(|role| laid_over(&gates_of(&role["template"]), role));
            let mut kept = stated.clone();
            reapply::put_back(own, &started, &mut kept);
            let (pointer, patch) = spark::changing(&set, &difference(&stated, &kept));
            json_patch::merge(new, &nest(&pointer, patch));
            continue;
        }
        if let Some(made) = set.made {
            json_patch::merge(new, &nest(&set.pointer, made));
        }
        // A CRD may take anything in a template.
        let is_map = |part: &Value| part.is_object() || part.is_null();
        if let Some(template) =
            new.pointer_mut(&set.pointer).filter(|it| set.template.0.is_ok() && is_map(&it["metadata"]))
        {
            reapply::put_back(own, started, template);
        }
    }
}

/// A template with nothing but its gates.
fn gates_of(template: &Value) -> Value {
    json!({"metadata": {}, "spec": {"schedulingGates": template["spec"]["schedulingGates"]}})
}

/// Whether an update asks for pods that the object's reservation is not for.
fn outgrows(described: &DescribedKind, old: &Value, new: &Value) -> bool {
    let is_covered = |(was, is): (&Set, &Set)| {
        let [needed, needs] = [was, is].map(|set| set.template.0.as_ref().map(|template| &template.needs));
        was.name == is.name && needed == needs && if was.is_gated() { is.is_gated() } else { was.count >= is.count }
    };
    let Some(before) = described.sets(old).ok().filter(|_| described.outcome(old).is_none()) else { return false };
    !described.sets(new).is_ok_and(|after| before.len() == after.len() && before.iter().zip(&after).all(is_covered))
}

pub fn guard(described: &DescribedKind, old: &Value, new: &Value) -> Result<(), Denial> {
    if !described.is_queued(old) {
        return Ok(());
    }
    let changes_selector = || {
        let [before, after] = [old, new].map(|object| described.sets(object).unwrap_or_default());
        let selector = |set: &Set| Some(set.template.get()?.scheduling.node_selector.clone());
        before.iter().any(|was| after.iter().any(|is| is.name == was.name && selector(is) != selector(was)))
    };
    match (described.state(old), described.state(new)) {
        (HoldState::Held | HoldState::Cancelled, HoldState::Released | HoldState::Stopping) => {
            Err(Denial::Released(described.kind.name))
        }
        (HoldState::Held, _) if QUEUE.of(new).is_none() => Ok(()),
        (HoldState::Released | HoldState::Stopping, _) if QUEUE.of(new) != QUEUE.of(old) => Err(Denial::Requeued),
        // Also together with a hold, since undoing its start would then undo the edit.
        (HoldState::Released, _) if changes_selector() => Err(Denial::NodeSelectorChanged),
        (HoldState::Released, HoldState::Released) if outgrows(described, old, new) => {
            Err(Denial::Outgrown(described.kind.name))
        }
        _ => guarded_keys().find(|key| key.of(old) != key.of(new)).map_or(Ok(()), |key| Err(Denial::KeyChanged(key))),
    }
}

/// For an object that runs as a part of admitted work, such as a RayJob's RayCluster.
pub fn guard_part(described: &DescribedKind, old: &Value, new: &Value) -> Result<(), Denial> {
    if outgrows(described, old, new) { Err(Denial::Outgrown(described.kind.name)) } else { Ok(()) }
}

/// For a raise through the subresource `scale`, which cannot hold the object in the same write.
pub fn guard_scale(described: &DescribedKind, object: &Value) -> Result<(), Denial> {
    let runs = described.state(object) == HoldState::Released && described.outcome(object).is_none();
    let is_elastic = described.sets(object).is_ok_and(|sets| sets.iter().all(Set::is_gated));
    if described.is_queued(object) && runs && !is_elastic { Err(Denial::Outgrown(described.kind.name)) } else { Ok(()) }
}

/// Gives a pod what the admission of its run adds, which that run keeps in an annotation.
pub fn add_placement(pod: &mut Value, placement: &str) {
    let Ok(mut patch @ Value::Object(_)) = serde_json::from_str::<Value>(placement) else { return };
    for list in ["tolerations", "schedulingGates"] {
        if let Some(added) = patch.pointer_mut(&format!("/spec/{list}")) {
            let own = items(&pod["spec"][list]);
            *added = own.iter().chain(items(added).iter().filter(|one| !own.contains(one))).cloned().collect();
        }
    }
    json_patch::merge(pod, &patch);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::described::Kinds;

    fn pipeline_runs() -> &'static DescribedKind {
        Kinds::choose("PipelineRun: true").unwrap().described.iter().find(|it| it.kind.name == "PipelineRun").unwrap()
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
    fn the_file_of_a_run_that_waits_or_was_stopped_changes_nothing() {
        for status in ["PipelineRunPending", "CancelledRunFinally", "Cancelled"] {
            let mut file = run("", false);
            assert!(keep_edits(pipeline_runs(), &run(status, true), &mut file, None).is_some());
            assert_eq!(file, run(status, true));
        }
    }

    #[test]
    fn a_waiting_run_may_be_cancelled_but_only_so_that_nothing_runs() {
        let released = || Err(Denial::Released("PipelineRun"));
        for (old, new, answer) in [
            ("PipelineRunPending", run("Cancelled", true), Ok(())),
            ("PipelineRunPending", run("", true), released()),
            ("PipelineRunPending", run("StoppedRunFinally", true), released()),
            ("PipelineRunPending", run("CancelledRunFinally", true), released()),
            ("PipelineRunPending", run("PipelineRunPending", false), Err(Denial::KeyChanged(HELD))),
            ("Cancelled", run("", true), released()),
            ("", run("StoppedRunFinally", true), Ok(())),
        ] {
            assert_eq!(guard(pipeline_runs(), &run(old, true), &new), answer, "{old:?} to {new}");
        }
    }
}
