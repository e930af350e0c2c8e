//! A labelled Job from its Workload's creation to its end.

use muster_e2e::wait;

use crate::support::*;

#[test]
fn a_job_gets_the_workload_that_kueue_would_give_it() {
    let story = Story::real().never_above(4, "cpu");
    let main = story.open(queue("main", 4));
    let train = story.run(job("train", 2, pod(2)), 2);

    let workload = train.workload();
    let digest = sha1_smol::Sha1::from(format!("Job\nbatch\ntrain\n{}", train.uid)).digest().to_string();
    assert_eq!(workload.name, format!("job-train-{}", &digest[..5]));
    let admitted = workload.reaches("Admitted=True/Admitted");
    assert!(admitted.shows("QuotaReserved=True/QuotaReserved"));
    assert_eq!(admitted.text("/metadata/ownerReferences/0/uid"), train.uid);
    assert_eq!(admitted.items("/metadata/finalizers"), ["kueue.x-k8s.io/resource-in-use"]);
    assert_eq!(admitted.text("/status/admission/clusterQueue"), main.name);

    let started = train.now();
    let template = started.at("/spec/template");
    assert_eq!(started.text("/spec/podReplacementPolicy"), "TerminatingOrFailed");
    assert_eq!(template.label("kueue.x-k8s.io/podset"), "main");
    assert_eq!(template.label("kueue.x-k8s.io/local-queue-name"), "main");
    assert_eq!(template.label("kueue.x-k8s.io/cluster-queue-name"), main.name);
    assert_eq!(template["metadata"]["annotations"]["kueue.x-k8s.io/workload"], workload.name);

    train.finish();
    workload.reaches("Finished=True/Succeeded");
    workload.until("has no finalizer", |workload| workload.items("/metadata/finalizers").is_empty());
    main.reserves(0);
}

#[test]
fn priority_comes_from_the_label_or_else_from_the_pods_class() {
    let story = Story::begin();
    let class = story.create(manifest(PRIORITY_CLASS, &story.global("pods")).with(json!({"value": 7})));
    story.open(queue("main", 3));
    let classed = || pod(1).spec(json!({"priorityClassName": class.name}));

    let cases = [
        (job("plain", 1, pod(1)), 0),
        (job("classed", 1, classed()), 7),
        (job("both", 1, classed()).priority("high"), 100),
    ];
    for (manifest, priority) in cases {
        assert_eq!(story.submit(manifest).workload().reaches("Admitted=True").number("/spec/priority"), priority);
    }
}

#[test]
fn a_job_created_unsuspended_is_suspended_and_queued() {
    let story = Story::begin().without_webhook();
    story.open(queue("main", 1));
    let running = story.run(job("running", 1, pod(1)), 1);

    let eager = story.submit(job("eager", 1, pod(1)).spec(json!({"suspend": false})));
    eager.until("is suspended", |job| job["spec"]["suspend"] == true);
    eager.workload().waits_for("WaitingForQuota");
    eager.runs(0);

    running.finish();
    eager.workload().reaches("Admitted=True");
    eager.runs_after(1, &running);
}

#[test]
fn a_job_waits_for_a_queue_that_does_not_exist_yet() {
    let story = Story::begin();
    let early = story.submit(job("early", 1, pod(1)));
    assert_mentions(&early.is_held("Misconfigured"), "main");

    story.open(queue("main", 1));
    early.runs(1);
}

#[test]
fn a_cron_jobs_job_is_queued_like_any_other() {
    let story = Story::real().never_above(1, "cpu");
    story.open(queue("main", 1));
    let template = job("", 1, pod(1)).with(json!({"metadata": {"name": null}}));
    let cron =
        story.create(manifest(CRON_JOB, "yearly").spec(json!({"schedule": "@yearly", "jobTemplate": template.body})));
    // A missed run is made up at once, which saves waiting for the clock.
    story.all(CRON_JOB).patch_status(&cron.name, json!({"lastScheduleTime": "2020-06-01T00:00:00Z"})).unwrap();

    let made = wait::until("the CronJob has made a Job", || Ok(story.all(JOB).list("")?.pop())).unwrap();
    let run = Work::new(story.object(JOB, made.name()));
    run.runs(1);
    run.finish();
    run.workload().reaches("Finished=True/Succeeded");
}
