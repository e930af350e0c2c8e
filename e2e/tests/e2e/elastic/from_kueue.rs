//! Elastic work that Kueue admitted, in a chain of slices.

use super::*;

#[test]
fn the_slice_that_runs_is_taken_over_and_the_others_go() {
    let story = Story::alone().without_webhook().never_above(3, "cpu");
    let main = story.open(queue("main", 3));
    story.kill_muster();
    let template = pod(1).spec(json!({"schedulingGates": [{"name": ELASTIC}]}));
    let started = template.clone().labelled("kueue.x-k8s.io/podset", "main");
    let train = story.submit(elastic("train", 4, started).spec(json!({"suspend": false})));
    let waiting = || Ok(Some(story.history().live_pods("train")).filter(|pods| pods.len() == 4));
    for pod in &muster_e2e::wait::until("its pods exist", waiting).unwrap()[..2] {
        story.all(POD).patch(pod.name(), &json!({"spec": {"schedulingGates": null}})).unwrap();
    }

    let slice = |name: &str, pods: u32, conditions: &[(&str, &str)]| {
        let owner =
            json!({"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": train.uid, "controller": true});
        let metadata = json!({"ownerReferences": [owner], "finalizers": ["kueue.x-k8s.io/resource-in-use"]});
        let slice = workload(name, pods, template.clone()).annotated(ELASTIC, "true").label("job-uid", &train.uid);
        let slice = story.create(slice.with(json!({"metadata": metadata})));
        let at = "2024-01-01T00:00:00Z";
        let conditions = Value::from_iter(conditions.iter().map(|(kind, reason)| {
            json!({"type": kind, "status": "True", "reason": reason, "message": "", "lastTransitionTime": at})
        }));
        let set = json!({"name": "main", "count": pods, "flavors": {"cpu": "default"}, "resourceUsage": {"cpu": pods}});
        if conditions != json!([]) {
            let admission = json!({"clusterQueue": main.name, "podSetAssignments": [set]});
            story.all(WORKLOAD).patch_status(name, json!({"admission": admission, "conditions": conditions})).unwrap();
        }
        slice
    };
    let admitted = [("QuotaReserved", "QuotaReserved"), ("Admitted", "Admitted")];
    let replaced = slice("job-train-11111", 1, &[admitted[0], admitted[1], ("Finished", "WorkloadSliceReplaced")]);
    let (running, next) = (slice("job-train-22222", 2, &admitted), slice("job-train-33333", 4, &[]));

    story.start_muster(&[]);
    [replaced, next].iter().for_each(Object::disappears);
    growth(&story, &running).waits_for("WaitingForQuota");
    has(&story, &train, 2, 2);
    scale(&train, 3);
    train.runs(3);
    assert_eq!((running.charge("cpu"), train.pods_made(), story.workloads_made().len()), (3000, 4, 4));
}
