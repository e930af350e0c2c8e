//! A Job between Muster's writes and the Job controller's.

use super::*;
use crate::api::builtin::Job;
use crate::cluster::client::Cause;
use crate::state::naming::workload_key;

/// An admitted Job that is yet to be started.
fn admitted(bench: &mut Bench, status: Value) {
    let template = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": 1}}}]}});
    let labels = json!({"kueue.x-k8s.io/queue-name": "main"});
    let job =
        json!({"metadata": {"labels": labels}, "spec": {"suspend": true, "template": template}, "status": status});
    bench.see::<Job>("team", "train", job);
    let key = workload_key(Job::KIND, &bench.decode::<Job>("team", "train", json!({})).meta);
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "train", "controller": true});
    let mut workload = json!({
        "metadata": {"ownerReferences": [owner], "finalizers": ["kueue.x-k8s.io/resource-in-use"]},
        "spec": {"queueName": "main", "podSets": [{"name": "main", "count": 1, "template": template}]},
    });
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
