//! A Job between Muster's writes and the Job controller's.

use super::*;
use crate::api::builtin::Job;
use crate::cluster::client::Cause;
use crate::state::naming::workload_key;

/// Shows a suspended Job, and returns the name and the body of its Workload.
fn queued(bench: &mut Bench, name: &str, status: Value) -> (Key, Value) {
    let template = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": 1}}}]}});
    let labels = json!({"kueue.x-k8s.io/queue-name": "main"});
    let job =
        json!({"metadata": {"labels": labels}, "spec": {"suspend": true, "template": template}, "status": status});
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
