//! Workloads that someone else runs. Muster admits them or marks them evicted, and no more.

use crate::support::*;

fn condition(kind: &str, status: &str, reason: &str) -> Value {
    json!({
        "type": kind, "status": status, "reason": reason, "message": "set by the runner",
        "lastTransitionTime": "2024-01-01T00:00:00Z",
    })
}

fn runner_sets(story: &Story, workload: &Object, condition: Value) {
    story.all(WORKLOAD).apply_status(&workload.name, "runner", json!({"conditions": [condition]})).unwrap();
}

#[test]
fn it_stays_charged_after_eviction_until_its_runner_lets_go() {
    let story = Story::begin();
    story.open(queue("main", 4).preempting());
    let foreign = story.create(workload("foreign", 2, pod(2)).spec(json!({"priority": 1})));
    assert_eq!(foreign.charge("cpu"), 4000);

    let urgent = story.submit(job("urgent", 1, pod(4)).priority("high"));
    foreign.reaches("Evicted=True/Preempted");
    urgent.is_held("WaitingForPreemptedWorkloads");
    assert!(foreign.now().has_admission());
    assert_eq!(story.history().of(POD).count(), 0);

    let released = json!({
        "admission": null,
        "conditions": [condition("QuotaReserved", "False", "Pending"), foreign.now().condition("Evicted")],
    });
    story.all(WORKLOAD).patch_status(&foreign.name, released).unwrap();
    urgent.runs(1);
}

#[test]
fn finishing_or_deleting_it_frees_its_quota() {
    let story = Story::begin();
    story.open(queue("main", 1));
    let first = story.create(workload("first", 1, pod(1)));
    first.reaches("Admitted=True");

    let second = story.create(workload("second", 1, pod(1)));
    second.waits_for("WaitingForQuota");
    runner_sets(&story, &first, condition("Finished", "True", "Succeeded"));
    second.reaches("Admitted=True");

    let third = story.create(workload("third", 1, pod(1)));
    third.waits_for("WaitingForQuota");
    second.delete(&DeleteParams::background());
    third.reaches("Admitted=True");
}

#[test]
fn conditions_that_others_own_survive_admission_and_eviction() {
    let story = Story::real();
    let main = story.open(queue("main", 1));
    let foreign = story.create(workload("foreign", 1, pod(1)).spec(json!({"active": false})));
    let theirs = condition("example.com/Staged", "True", "Copied");
    runner_sets(&story, &foreign, theirs.clone());

    foreign.edit(json!({"active": true}));
    assert_eq!(foreign.reaches("Admitted=True").condition("example.com/Staged"), &theirs);
    main.edit(json!({"stopPolicy": "HoldAndDrain"}));
    assert_eq!(foreign.reaches("Evicted=True/ClusterQueueStopped").condition("example.com/Staged"), &theirs);
}

#[test]
fn resource_quotas_do_not_hold_it() {
    let story = Story::begin();
    story.resource_quota(1, "cpu");
    story.open(queue("main", 4));
    assert_eq!(story.create(workload("foreign", 1, pod(4))).charge("cpu"), 4000);
}

#[test]
fn a_mark_that_asks_for_a_missing_feature_holds_it_and_is_named() {
    let story = Story::begin();
    story.open(queue("main", 3));
    for (key, value, reason) in [
        ("admission-gated-by", "example.com/gate", "AdmissionGated"),
        ("elastic-job", "true", "Misconfigured"),
        ("priority-boost", "5", "Misconfigured"),
    ] {
        let annotation = format!("kueue.x-k8s.io/{key}");
        let marked = story.create(workload(key, 1, pod(1)).annotated(&annotation, value));
        assert_mentions(&marked.waits_for(reason), key);
        story.all(WORKLOAD).patch(key, &json!({"metadata": {"annotations": {annotation: null}}})).unwrap();
        marked.reaches("Admitted=True");
    }
}
