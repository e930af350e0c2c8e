//! What a QueuePolicy changes: who is preempted and when, what becomes of it, backfill, and gangs.

use k8s_openapi::jiff::Timestamp;

use crate::support::*;

pub const QUEUE_POLICY: Kind = Kind { api_version: "muster.dev/v1alpha1", name: "QueuePolicy", namespaced: false };

/// Created before its queue, so that it is known by the time the queue is active.
pub fn tune<'s>(story: &'s Story, queue: &str, spec: Value) -> Object<'s> {
    story.create(manifest(QUEUE_POLICY, &story.global(queue)).spec(spec))
}

#[track_caller]
fn since(object: &impl View, kind: &str) -> i64 {
    seconds_at(object.condition(kind), "/lastTransitionTime")
}

fn stamp(seconds: i64) -> String {
    Timestamp::from_second(seconds).unwrap().to_string()
}

#[track_caller]
fn is_told(work: &Work, words: &str) {
    work.workload().until(&format!("is told {words:?}"), |it| it.message("QuotaReserved").contains(words));
}

#[test]
fn a_preemptor_is_told_how_long_it_waits_and_follows_an_edit() {
    let story = Story::begin().never_above(1, "cpu");
    let policy = tune(&story, "main", json!({"asPreemptor": {"waitSeconds": 3600}}));
    story.open(queue("main", 1).preempting());
    let low = story.run(job("low", 1, pod(1)).priority("low"), 1);
    let high = story.submit(job("high", 1, pod(1)).priority("high"));
    let created = seconds_at(&high.workload().now(), "/metadata/creationTimestamp");
    is_told(&high, &format!("will preempt 1 workload(s) at {}", stamp(created + 3601)));

    policy.edit(json!({"asPreemptor": {"waitSeconds": 4}}));
    high.runs_after(1, &low);
    assert!(since(&low.workload().now(), "Evicted") > created + 4);
}

#[test]
fn borrowed_quota_is_safe_up_to_the_cap_across_a_restart() {
    let story = Story::alone().never_above(2, "cpu");
    tune(&story, "main", json!({"asVictim": {"minRuntimeSeconds": 3600}}));
    story.open(queue("main", 0).cohort("all"));
    story.open(queue("lender", 2).cohort("all").reclaiming());
    let borrower = story.run(job("borrower", 1, pod(2)), 1);
    let admitted = since(&borrower.workload().now(), "Admitted");
    let owner = story.submit(job("owner", 1, pod(2)).queue("lender"));
    is_told(&owner, &format!("at {}, when they have had their minRuntimeSeconds", stamp(admitted + 901)));

    story.kill_muster();
    story.start_muster(&["--max-borrowed-protection-seconds=4"]);
    owner.runs_after(1, &borrower);
    assert!(since(&borrower.workload().now(), "Evicted") > admitted + 4);
}

#[test]
fn least_work_lost_takes_the_job_with_a_checkpoint_and_spares_one_that_is_nearly_done() {
    let story = Story::begin().never_above(3, "cpu");
    tune(&story, "main", json!({"asPreemptor": {"victimOrder": "LeastWorkLost"}}));
    story.open(queue("main", 3).preempting());
    let saving = |job: Manifest| job.annotated("muster.dev/last-checkpoint", "2200-01-01T00:00:00Z");
    let saved = story.run(saving(job("saved", 1, pod(1))), 1);
    let unsaved = story.run(job("unsaved", 1, pod(1)).annotated("muster.dev/last-checkpoint", "banana"), 1);
    let nearly = story.submit(saving(job("nearly", 1, pod(1))).spec(json!({"completions": 10})));
    for done in 1..10 {
        nearly.end(&nearly.runs(1)[0], "Succeeded");
        nearly.until("counts a completion", |job| job.number("/status/succeeded") == done);
    }
    story.settle();

    story.submit(job("high", 1, pod(1)).priority("high")).runs_after(1, &saved);
    assert_eq!([&unsaved, &nearly].map(|work| work.workload().times("Evicted=True")), [0, 0]);
}

#[test]
fn terminated_work_ends_with_a_reason_and_does_not_come_back() {
    let story = Story::real().never_above(3, "cpu");
    tune(&story, "main", json!({"asVictim": {"onPreempt": "Terminate"}}));
    let main = story.open(queue("main", 3).preempting());
    let notebook = story.run(job("notebook", 1, pod(1)), 1);
    let group = story.run(gang("group", 1, pod(1)), 1);
    let foreign = story.create(workload("foreign", 1, pod(1)));
    foreign.reaches("Admitted=True");

    let high = story.submit(job("high", 1, pod(3)).priority("high"));
    foreign.reaches("muster.dev/Terminated=True/Preempted");
    story.all(WORKLOAD).patch_status("foreign", json!({"admission": null})).unwrap();
    high.runs_after(1, &notebook);
    assert_mentions(notebook.reaches("Failed=True/Preempted").message("Failed"), "onPreempt: Terminate");
    assert_mentions(group.reaches_phase("Failed").message("PodGroupScheduled"), "onPreempt: Terminate");
    [&notebook, &group].into_iter().for_each(|work| drop(work.workload().reaches("Finished=True/Failed")));

    high.finish();
    main.reserves(0);
    assert_mentions(&foreign.waits_for("Suspended"), "will not run again");
    assert_eq!(foreign.now().at("/spec/active"), false);
    assert_eq!([notebook.pods_made(), group.pods_made()], [1, 1]);
}

#[test]
fn work_past_its_time_limit_can_be_set_to_fail() {
    let story = Story::real().never_above(2, "cpu");
    let policy = tune(&story, "main", json!({"onTimeLimit": "Fail"}));
    let main = story.open(queue("main", 2));
    policy.reaches("Valid=True");
    let [nightly, group] = [job("nightly", 1, pod(1)), gang("group", 1, pod(1))]
        .map(|work| story.submit(work.label("max-exec-time-seconds", "2")));

    assert_mentions(nightly.reaches("Failed=True/TimeLimitExceeded").message("Failed"), "onTimeLimit: Fail");
    assert_eq!(group.reaches("PodGroupScheduled=False/TimeLimitExceeded").phase(), "Failed");
    [&nightly, &group].into_iter().for_each(|work| drop(work.workload().reaches("Finished=True/Failed")));
    main.reserves(0);
}

#[test]
fn backfill_shows_a_start_time_and_lets_only_short_work_pass_across_a_restart() {
    let story = Story::alone().never_above(4, "cpu");
    tune(&story, "main", json!({"backfill": "Reserve"}));
    story.open(queue("main", 4).spec(json!({"queueingStrategy": "StrictFIFO"})));
    let running = story.run(job("running", 1, pod(2)).label("max-exec-time-seconds", "3000"), 1);
    // Its limit, a second for rounding, and its grace.
    let free_at = stamp(since(&running.workload().now(), "Admitted") + 3002);
    let big = story.submit(job("big", 1, pod(4)));
    assert_eq!(big.workload().reaches("muster.dev/StartReserved=True").message("muster.dev/StartReserved"), free_at);
    let long = story.submit(job("long", 1, pod(1)).label("max-exec-time-seconds", "3000"));
    is_told(&long, &format!("could delay earlier work that is to start by {free_at}"));

    story.kill_muster();
    story.start_muster(&[]);
    let short = story.run(job("short", 1, pod(1)).spec(json!({"activeDeadlineSeconds": 600})), 1);
    is_told(&big, &format!("Its start is reserved for {free_at}"));
    running.finish();
    short.finish();
    big.runs_after(1, &short);
    assert_eq!(long.pods_made(), 0);
    assert!(!big.workload().now().shows("muster.dev/StartReserved=True"));
}

#[test]
fn a_deadline_that_is_raised_after_admission_is_enforced_as_it_was() {
    let story = Story::begin();
    tune(&story, "main", json!({"backfill": "Reserve"}));
    story.open(queue("main", 1));
    let sly = story.submit(job("sly", 1, pod(1)).spec(json!({"activeDeadlineSeconds": 10})));
    let admitted = since(&sly.workload().once_showed("Admitted=True"), "Admitted");
    sly.edit(json!({"activeDeadlineSeconds": 9000}));
    let ended = sly.workload().reaches("Evicted=True/DeactivatedDueToMaximumExecutionTimeExceeded");
    assert!(since(&ended, "Evicted") >= admitted + 10);
    sly.runs(0);
}

#[test]
fn all_jobs_can_be_made_gangs_until_the_policy_goes() {
    let story = Story::begin();
    let policy = tune(&story, "main", json!({"gangs": "AllJobs"}));
    story.open(queue("main", 4));
    story.resource_quota(2, "cpu");
    let wide = story.submit(job("wide", 3, pod(1)).annotated("muster.dev/gang", "false"));
    assert_mentions(&wide.is_held("WaitingForResourceQuota"), "It needs 3 requests.cpu at once");
    policy.delete(&DeleteParams::default());
    wide.runs(2);
}

#[test]
fn a_job_that_reaches_its_deadline_fails_however_long_its_pods_take_to_stop() {
    let story = Story::begin();
    tune(&story, "main", json!({"backfill": "Reserve"}));
    story.open(queue("main", 1));
    let slow = story.submit(job("slow", 1, pod(1).lingering()).spec(json!({"activeDeadlineSeconds": 6})));
    slow.reaches("FailureTarget=True");
    // Until its pinned limit has passed too.
    story.let_pass(4);
    slow.let_exit();
    slow.reaches("Failed=True/DeadlineExceeded");
    slow.workload().reaches("Finished=True/Failed");
}

#[test]
fn a_pinned_limit_goes_with_the_policy_and_in_no_other_way() {
    let story = Story::begin();
    let policy = tune(&story, "main", json!({"backfill": "Reserve"}));
    story.open(queue("main", 1));
    let work = story.submit(job("work", 1, pod(1)).spec(json!({"activeDeadlineSeconds": 900})));
    work.workload().until("has a limit", |workload| workload.condition("muster.dev/TimeLimit").is_object());
    let unpin = json!({"metadata": {"annotations": {"muster.dev/memo": "junk"}}});
    let refusal = story.all(WORKLOAD).patch(&work.workload().name, &unpin).unwrap_err();
    assert_mentions(&format!("{refusal:#}"), "muster.dev/memo");
    policy.delete(&DeleteParams::default());
    work.workload().until("has no limit", |workload| workload.condition("muster.dev/TimeLimit").is_null());
}
