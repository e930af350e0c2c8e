//! A Job that is evicted on its way to its end, and what ended work is charged.

use crate::support::*;

#[test]
fn a_job_without_completions_that_has_one_success_ends_when_it_is_preempted() {
    let story = Story::real().never_above(2, "cpu");
    story.open(queue("main", 2).preempting());
    let pool = story.submit(job("pool", 2, pod(1)).spec(json!({"completions": null})).priority("low"));
    pool.end(&pool.runs(2)[0], "Succeeded");
    pool.until("has a success", |job| job.number("/status/succeeded") == 1);

    story.run(job("urgent", 1, pod(2)).priority("high"), 1);
    pool.reaches("Complete=True");
    pool.workload().reaches("Finished=True/Succeeded");
    assert_eq!(pool.workload().times("Admitted=True"), 1);
}

#[test]
fn a_job_that_has_succeeded_is_not_preempted_and_is_charged_for_its_live_pods_only() {
    let story = Story::real().never_above(3, "cpu");
    let main = story.open(queue("main", 3).preempting());
    let policy = json!({"completionMode": "Indexed", "successPolicy": {"rules": [{"succeededCount": 1}]}});
    let led = story.submit(job("led", 3, pod(1).lingering()).spec(policy).priority("low"));
    let pods = led.runs(3);
    led.end(&pods[0], "Succeeded");
    led.drains(2);
    story.object(POD, pods[1].name()).exits();
    main.reserves(1);

    let urgent = story.submit(job("urgent", 1, pod(3)).priority("high"));
    urgent.workload().reaches("QuotaReserved=False");
    led.let_exit();
    urgent.runs_after(1, &led);
    led.workload().reaches("Finished=True/Succeeded");
    assert_eq!(led.workload().times("Evicted=True"), 0);
}

#[test]
fn drain_overdue_ends_with_the_drain() {
    let story = Story::begin();
    story.open(queue("main", 1));
    let orphaning = story.run(job("orphaning", 1, pod(1)), 1);
    let workload = orphaning.workload();
    orphaning.delete(&DeleteParams::orphan());
    workload.reaches("muster.dev/DrainOverdue=True");

    orphaning.finish();
    assert!(workload.reaches("Finished=True/OwnerNotFound").condition("muster.dev/DrainOverdue").is_null());
}

#[test]
fn a_job_too_large_to_be_evicted_is_refused() {
    let story = Story::begin();
    story.open(queue("main", 1));
    let mut large = container("main", json!({}));
    large["args"] = json!(["x".repeat(1 << 20)]);
    let template = pod(1).spec(json!({"containers": [large]}));
    let refusal = story.all(JOB).create(job("large", 1, template.clone()).body).unwrap_err().to_string();
    assert_mentions(&refusal, "may take 1048576 bytes");
    assert_mentions(&story.create(workload("large", 1, template)).waits_for("Misconfigured"), "limit is 1048576");
}
