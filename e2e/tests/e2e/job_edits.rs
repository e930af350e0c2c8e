//! Jobs whose size changes, by an edit or because some of their pods are done.

use crate::support::*;

#[test]
fn lowering_parallelism_shrinks_the_workload_in_place_once_the_pods_are_gone() {
    let story = Story::begin().never_above(4, "cpu");
    let main = story.open(queue("main", 4));
    let shrinking = story.run(job("shrinking", 4, pod(1).lingering()), 4);
    let before = shrinking.workload().now();
    let next = story.submit(job("next", 1, pod(2)));

    shrinking.edit(json!({"parallelism": 2}));
    next.is_held("WaitingForQuota");
    shrinking.let_exit();
    next.runs(1);

    shrinking.runs(2);
    main.reserves(4);
    assert_eq!(shrinking.workload().now().uid(), before.uid());
    assert_eq!(shrinking.pods_made(), 4, "it was restarted");
}

#[test]
fn raising_parallelism_stops_the_job_and_queues_it_again() {
    // Whatever Muster does, the Job controller acts on the edit first, so the queue has room for
    // the larger size here and the order of events is what is checked.
    let story = Story::begin().never_above(4, "cpu");
    story.open(queue("main", 4));
    let growing = story.run(job("growing", 4, pod(1)).spec(json!({"parallelism": 2})), 2);
    let workload = growing.workload();
    let old = workload.now();

    growing.edit(json!({"parallelism": 4}));
    let new = workload.once("is made anew", |workload| workload.uid() != old.uid());
    assert_eq!(new.number("/spec/podSets/0/count"), 4);
    growing.had_no_pods_at(&new);
    assert_eq!(workload.charge("cpu"), 4000);
    growing.runs(4);
}

#[test]
fn a_waiting_job_that_is_made_smaller_starts() {
    let story = Story::begin().never_above(2, "cpu");
    story.open(queue("main", 2));
    let wide = story.submit(job("wide", 4, pod(1)));
    wide.workload().waits_for("ExceedsMaxQuota");

    wide.edit(json!({"parallelism": 2}));
    wide.runs(2);
}

#[test]
fn pods_that_will_not_run_again_give_their_quota_back() {
    let story = Story::begin().never_above(3, "cpu");
    let main = story.open(queue("main", 3));
    let indexed =
        story.submit(job("indexed", 3, pod(1)).spec(json!({"completionMode": "Indexed", "backoffLimitPerIndex": 0})));
    let pods = indexed.runs(3);

    indexed.end(&pods[0], "Succeeded");
    indexed.end(&pods[1], "Failed");
    indexed.workload().until("reclaims two pods", |workload| workload.number("/status/reclaimablePods/0/count") == 2);
    main.reserves(1);

    story.run(job("fits", 1, pod(2)), 1);
    story.submit(job("excess", 1, pod(1))).is_held("WaitingForQuota");
}
