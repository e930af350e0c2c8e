//! A Job between Muster's writes and the Job controller's.

use super::*;
use crate::api::builtin::Job;
use crate::api::keys;
use crate::cluster::client::Cause;
use crate::state::naming::workload_key;
use crate::state::requeue;

fn suspended(status: Value) -> Value {
    let template = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": 1}}}]}});
    let labels = json!({"kueue.x-k8s.io/queue-name": "main"});
    json!({"metadata": {"labels": labels}, "spec": {"suspend": true, "template": template}, "status": status})
}

/// Shows a suspended Job, and returns the name and the body of its Workload.
fn queued(bench: &mut Bench, name: &str, status: Value) -> (Key, Value) {
    let job = suspended(status);
    let template = job["spec"]["template"].clone();
    bench.see::<Job>("team", name, job);
    let key = workload_key(Job::KIND, &bench.decode::<Job>("team", name, json!({})).meta);
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": true});
    let workload = json!({
        "metadata": {"ownerReferences": [owner], "finalizers": ["kueue.x-k8s.io/resource-in-use"]},
        "spec": {"queueName": "main", "podSets": [{"name": "main", "count": 1, "template": template}]},
    });
    (key, workload)
}

/// An admitted Job that is yet to be started.
fn admitted(bench: &mut Bench, status: Value) {
    let (key, mut workload) = queued(bench, "train", status);
    bench.see::<Workload>("team", &key.name, workload.clone());
    workload["status"] = bench.only_write(&key.name);
    bench.see::<Workload>("team", &key.name, workload);
}

#[test]
fn a_template_that_is_immutable_until_the_suspension_is_reported_is_tried_again_without_an_eviction() {
    let suspended = json!({"conditions": [{"type": "Suspended", "status": "True"}]});
    for (status, evictions) in [(json!({}), 0), (suspended, 1)] {
        let mut bench = Bench::new();
        admitted(&mut bench, status);
        bench.writes(Err(Failure::Refused(Cause::Invalid, "spec.template: Invalid value: field is immutable".into())));
        let writes = bench.writes(Ok(()));
        assert_eq!(writes.iter().filter(|(_, status)| status.to_string().contains("Evicted")).count(), evictions);
    }
}

#[test]
fn the_workload_of_a_job_that_goes_during_a_write_to_it_is_looked_at_once_that_is_answered() {
    let mut bench = Bench::new();
    admitted(&mut bench, json!({}));
    let (task, step) = bench.steps().into_iter().find(|(task, _)| matches!(task, Task::Job(_))).unwrap();
    let gone = bench.decode::<Job>("team", "train", json!({})).meta;
    bench.inputs.push(Job::watched(Ok(Change::Delete(gone))).into());
    let ends = |bench: &mut Bench| bench.steps().iter().any(|(_, step)| format!("{step:?}").contains("OwnerNotFound"));
    for _ in 0..5 {
        assert!(!ends(&mut bench));
        bench.now = bench.now + Duration::from_secs(1);
    }
    bench.inputs.push(Input::Performed(task, step, Err(Failure::Stale("not found".into()))));
    assert!(ends(&mut bench));
}

#[test]
fn a_job_does_not_start_while_an_eviction_may_still_show_though_its_preemptor_is_gone() {
    let (stored, lost) =
        ((Workload::KIND, "1000".to_owned().try_into().unwrap()), Failure::Unknown("timed out".into()));
    let doubtful = [None, Some(Ok(Some(stored))), Some(Err(lost))].map(|answer| (answer, false));
    for (answer, starts) in doubtful.into_iter().chain([(Some(Err(Failure::refused("no"))), true)]) {
        let mut bench = Bench::new();
        admitted(&mut bench, json!({}));
        bench.workload("high", 1, json!({}));
        let claim = bench.only_write("high");
        bench.workload("high", 1, claim);
        let (task, eviction) = bench.steps().into_iter().find(|(_, step)| step.evicts).unwrap();
        let starts_now = |bench: &mut Bench| bench.steps().iter().any(|(task, _)| matches!(task, Task::Job(_)));

        let gone = bench.decode::<Workload>("team", "high", json!({})).meta;
        bench.inputs.push(Workload::watched(Ok(Change::Delete(gone))).into());
        assert!(!starts_now(&mut bench));
        bench.inputs.extend(answer.map(|answer| Input::Performed(task, eviction, answer)));
        assert_eq!(starts_now(&mut bench), starts);
    }
}

#[test]
fn a_request_to_resume_outlasts_an_edit_of_the_workload_and_acts_once() {
    let mut bench = Bench::new();
    let (key, mut workload) = queued(&mut bench, "train", json!({}));
    let evicted = json!({"type": "Evicted", "status": "True", "reason": "DeactivatedDueToAdmissionCheck", "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"});
    json_patch::merge(&mut workload, &json!({"spec": {"active": false}, "status": {"conditions": [evicted]}}));
    let before = bench.decode::<Workload>("team", &key.name, workload.clone()).into_object().unwrap();
    let mut job = suspended(json!({}));
    job["metadata"]["annotations"] = json!({keys::REQUEUE: requeue::turn(&before)});
    bench.see::<Job>("team", "train", job);

    let activation = |bench: &mut Bench, workload: &Value| {
        let mut edited = bench.decode::<Workload>("team", &key.name, workload.clone());
        edited.meta.generation += 1;
        bench.inputs.push(Workload::watched(Ok(Change::Apply(edited))).into());
        let (task, step) = bench.steps().into_iter().find(|(task, _)| matches!(task, Task::Workload(_)))?;
        let Action::Patch(patch) = &step.action else { return None };
        let body = Some(patch.body.clone()).filter(|body| body["spec"]["active"] == true);
        bench.inputs.push(Input::Performed(task, step, Ok(None)));
        body
    };
    // An administrator deactivates it again before its status has changed.
    workload["metadata"]["annotations"] = activation(&mut bench, &workload).unwrap()["metadata"]["annotations"].clone();
    assert_eq!(activation(&mut bench, &workload), None);
    assert!(!requeue::was_given_up(bench.operator.model.state.cache.workloads.get(&key).unwrap()));
}

#[test]
fn every_job_of_a_burst_is_told_why_it_waits_though_an_event_is_lost_and_one_that_starts_at_once_is_not() {
    let mut bench = Bench::new();
    bench.operator.model.state.settings.pods_ready_timeout = Duration::from_secs(3600);
    let names = Vec::from_iter((0..=1000).map(|number| format!("job-{number:04}")));
    let mut stored = std::collections::HashMap::new();
    for name in &names {
        let (key, workload) = queued(&mut bench, name, json!({}));
        bench.see::<Workload>("team", &key.name, workload.clone());
        stored.insert(key, workload);
    }
    let (mut told, mut has_lost_one) = (Vec::new(), false);
    for _ in 0..2400 {
        bench.now = bench.now + Duration::from_millis(50);
        for output in bench.operator.turn(bench.now, std::mem::take(&mut bench.inputs)) {
            match output {
                Output::Publish(_, _, Some(task)) if !std::mem::replace(&mut has_lost_one, true) => {
                    bench.inputs.push(Input::Published(Some(task)))
                }
                Output::Publish(event, _, task) => {
                    told.extend(task.map(|_| event.about.key.name.to_string()));
                    bench.inputs.push(Input::Published(None));
                }
                Output::Perform(task, step) => {
                    if let (Task::Workload(key), Action::Patch(patch)) = (&task, &step.action) {
                        json_patch::merge(stored.get_mut(key).unwrap(), &json!({"status": patch.body["status"]}));
                        bench.see::<Workload>("team", &key.name, stored[key].clone());
                    }
                    // Other writes never show in the watch, so they are made again only now and then.
                    let unseen = (Job::KIND, u64::MAX.to_string().try_into().unwrap());
                    let written = (!matches!(task, Task::Workload(_))).then_some(unseen);
                    bench.inputs.push(Input::Performed(task, step, Ok(written)));
                }
                Output::Probe => {}
            }
        }
    }
    told.sort();
    assert_eq!(told, names[4..]);
}
