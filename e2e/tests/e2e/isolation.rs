//! Damage stays local, and what is not Muster's, or has not changed, is not written to.

use crate::support::*;

#[test]
fn a_cohort_cycle_stops_only_the_queues_in_it() {
    let story = Story::begin();
    let cohort = |name, parent| {
        story.create(manifest(COHORT, &story.global(name)).spec(json!({"parentName": story.global(parent)})))
    };
    let hen = cohort("hen", "egg");
    cohort("egg", "hen");
    story.declare(queue("looped", 1).cohort("hen")).reaches("Active=False/CohortCycle");
    let stalled = story.submit(job("stalled", 1, pod(1)).queue("looped"));

    story.open(queue("main", 1).cohort("sound"));
    story.run(job("bystander", 1, pod(1)), 1);
    stalled.workload().reaches("QuotaReserved=False");
    assert_eq!(stalled.pods_made(), 0);

    hen.edit(json!({"parentName": null}));
    stalled.runs(1);
}

#[test]
fn a_malformed_template_stalls_only_its_own_work() {
    let story = Story::begin().without_webhook();
    story.open(queue("main", 1).spec(json!({"queueingStrategy": "StrictFIFO"})));
    let malformed = || pod(1).spec(json!({"containers": "not a list"}));
    let broken = story.create(workload("broken", 1, malformed()));
    let broken_gang = story.submit(gang("broken-gang", 1, malformed()));
    assert_mentions(&broken.waits_for("Misconfigured"), "template");
    broken_gang.is_held("Misconfigured");

    story.run(job("sound", 1, pod(1)), 1);
}

#[test]
fn jobs_without_the_label_are_never_touched() {
    let story = Story::begin();
    story.open(queue("main", 1));
    let parked = story.submit(job("parked", 1, pod(1)).unlabelled());
    story.run(job("free", 2, pod(8)).unlabelled().spec(json!({"suspend": false})), 2);
    story.settle();

    assert_eq!(parked.pods_made(), 0);
    let mut writes = story.musters_writes();
    writes.retain(|write| !write.resource.ends_with("queues"));
    assert_eq!(writes, []);
}

#[test]
fn nothing_is_written_at_rest() {
    // The admissions of other stories would put off its Events and statuses.
    let story = Story::alone();
    let main = story.open(queue("main", 3));
    story.run(job("running", 1, pod(1)), 1);
    story.run(gang("gang", 2, pod(1)), 2).reaches_phase("Running");
    story.submit(gang("waiting-gang", 2, pod(1)).never_retrying()).workload().waits_for("WaitingForQuota");
    story.submit(job("waiting", 1, pod(1))).is_held("WaitingForQuota");
    main.until("has settled", |queue| queue.number("/status/pendingWorkloads") == 2);
    story.let_pass(6);

    let settled = story.musters_writes().len();
    assert!(settled > 0, "the audit log is not recording");
    // A change that means nothing to Muster wakes its reconcilers, and must not make them write.
    for kind in [JOB, POD_GROUP, WORKLOAD, LOCAL_QUEUE, POD] {
        for object in story.all(kind).list("").unwrap() {
            let note = json!({"metadata": {"annotations": {"example.com/note": "seen"}}});
            story.all(kind).patch(object.name(), &note).unwrap();
        }
    }
    story.let_pass(6);
    assert_eq!(story.musters_writes()[settled..], []);
}
