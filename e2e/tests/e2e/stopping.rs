//! Work that is stopped on purpose: deactivation, stop policies and the maximum execution time.

use crate::support::*;

#[test]
fn a_deactivated_job_drains_and_stays_out_until_it_is_reactivated() {
    let story = Story::begin().never_above(2, "cpu");
    let main = story.open(queue("main", 2));
    let paused = story.run(job("paused", 2, pod(1).lingering()), 2);
    let workload = paused.workload();

    workload.edit(json!({"active": false}));
    paused.drains(2);
    assert!(workload.reaches("Evicted=True/Deactivated").has_admission());
    paused.let_exit();
    main.reserves(0);
    story.settle();
    assert_eq!(paused.pods_made(), 2);

    workload.edit(json!({"active": true}));
    paused.runs(2);
    workload.once_showed("Requeued=True/Reactivated");
}

#[test]
fn hold_admits_nothing_new_and_lets_running_work_be() {
    let story = Story::begin();
    let main = story.open(queue("main", 2));
    let running = story.run(job("running", 1, pod(1)), 1);

    main.edit(json!({"stopPolicy": "Hold"}));
    main.reaches("Active=False/Stopped");
    let held = story.submit(job("held", 1, pod(1)));
    held.is_held("Suspended");
    assert_eq!(running.workload().times("Evicted=True"), 0);

    main.edit(json!({"stopPolicy": "None"}));
    held.runs(1);
}

#[test]
fn hold_and_drain_evicts_until_the_queue_is_restarted() {
    for kind in [CLUSTER_QUEUE, LOCAL_QUEUE] {
        let story = Story::begin().never_above(1, "cpu");
        let main = story.open(queue("main", 1));
        let stopped = story.object(kind, if kind == LOCAL_QUEUE { "main" } else { &main.name });
        let running = story.run(job("running", 1, pod(1)), 1);

        stopped.edit(json!({"stopPolicy": "HoldAndDrain"}));
        stopped.reaches("Active=False/Stopped");
        running.workload().reaches(&format!("Evicted=True/{}Stopped", kind.name));
        main.reserves(0);
        running.runs(0);

        stopped.edit(json!({"stopPolicy": "None"}));
        running.runs(1);
        running.workload().once_showed(&format!("Requeued=True/{}Restarted", kind.name));
    }
}

#[test]
fn a_job_is_deactivated_after_its_maximum_execution_time() {
    let story = Story::begin().never_above(1, "cpu");
    story.open(queue("main", 1));
    let limited = story.submit(job("limited", 1, pod(1)).label("max-exec-time-seconds", "6"));
    let workload = limited.workload();
    let admitted = workload.once_showed("Admitted=True");
    let next = story.submit(job("next", 1, pod(1)));

    let evicted = workload.once_showed("Evicted=True/DeactivatedDueToMaximumExecutionTimeExceeded");
    let allowed = seconds_at(evicted.condition("Evicted"), "/lastTransitionTime")
        - seconds_at(admitted.condition("Admitted"), "/lastTransitionTime");
    assert!(allowed >= 6, "it was stopped after {allowed} s");
    workload.until("is inactive", |workload| workload["spec"]["active"] == false);
    next.runs_after(1, &limited);
    assert_eq!(limited.pods_made(), 1);
}
