//! A running Job whose pods are drained, or stuck on a dead node. It goes on as it would without a queue.

use muster_e2e::{Change, kubelet};

use crate::support::*;

const GATE: &str = "muster.dev/replacement";

#[track_caller]
fn evict(story: &Story, pod: &Change) {
    story.object(POD, pod.name()).delete(&DeleteParams::default());
}

/// Waits for a pod that is none of these.
#[track_caller]
fn next_pod<'s>(story: &'s Story, earlier: &[Change]) -> Object<'s> {
    let is_new = |pod: &Value| earlier.iter().all(|old| old.uid() != pod.uid());
    let find = || Ok(story.all(POD).list("")?.into_iter().find(is_new));
    story.object(POD, muster_e2e::wait::until("a pod is replaced", find).unwrap().name())
}

#[test]
fn a_drained_pod_that_exits_with_0_is_replaced_once_it_is_gone() {
    let story = Story::real().never_above(1, "cpu");
    story.open(queue("main", 1));
    let saving = story.submit(job("saving", 1, pod(1).lingering().annotated(kubelet::STOP_CODE, "0")));
    let first = saving.runs(1);
    evict(&story, &first[0]);

    let second = next_pod(&story, &first);
    assert_eq!(second.now().items("/spec/schedulingGates"), [json!({"name": GATE})]);
    saving.workload().until("says why", |workload| workload.message("PodsReady").contains("room for both"));
    let mut explain = std::process::Command::new(muster_e2e::Operator::binary().unwrap());
    explain.env("KUBECONFIG", server().kubeconfig()).args(["explain", "job/saving", "-n", &story.namespace]);
    assert_mentions(&String::from_utf8(explain.output().unwrap().stdout).unwrap(), "1 pod waiting for a terminating");
    assert_mentions(&second.try_edit(json!({"schedulingGates": null})).unwrap_err().to_string(), "only Muster");

    story.object(POD, first[0].name()).exits();
    second.reaches_phase("Running");
    assert!(!saving.now().shows("Complete=True"));
    assert_eq!(saving.workload().times("Evicted=True"), 0);
}

#[test]
fn a_pod_that_stays_terminating_is_replaced_at_once_where_there_is_room_and_both_are_charged() {
    let story = Story::begin().never_above(3, "cpu");
    let main = story.open(queue("main", 3));
    let train = story.submit(job("train", 2, pod(1).stuck()));
    let first = train.runs(2);
    evict(&story, &first[0]);

    next_pod(&story, &first).reaches_phase("Running");
    main.reserves(3);
    let next = story.submit(job("next", 1, pod(1)));
    next.workload().waits_for("WaitingForQuota");

    story.object(POD, first[0].name()).exits();
    next.runs(1);
    assert_eq!(train.pods_made(), 3);
}

#[test]
fn a_stated_replacement_policy_is_kept() {
    let story = Story::real().never_above(1, "cpu");
    story.open(queue("main", 2));
    let patient = story.submit(job("patient", 1, pod(1).lingering()).spec(json!({"podReplacementPolicy": "Failed"})));
    evict(&story, &patient.runs(1)[0]);
    patient.until("counts it as terminating", |job| job.number("/status/terminating") == 1);
    assert_eq!((patient.now().text("/spec/podReplacementPolicy"), patient.pods_made()), ("Failed", 1));
}

#[test]
fn an_evicted_job_starts_again_beside_a_pod_that_never_goes_which_stays_charged() {
    let story = Story::alone().never_above(3, "cpu");
    let main = story.open(queue("main", 3));
    let train = story.submit(job("train", 2, pod(1).stuck()));
    let (first, workload) = (train.runs(2), train.workload());
    workload.edit(json!({"active": false}));
    train.drains(2);
    story.object(POD, first[1].name()).exits();

    assert!(!workload.reaches("muster.dev/DrainOverdue=True/PodsStranded").has_admission());
    main.reserves(1);
    story.kill_muster();
    story.start_muster(&[]);
    workload.edit(json!({"active": true}));
    workload.reaches("PodsReady=True");
    main.reserves(3);
    let next = story.submit(job("next", 1, pod(1)));
    next.workload().waits_for("WaitingForQuota");

    story.object(POD, first[0].name()).exits();
    next.runs(1);
    workload.until("has no trace of it", |workload| {
        workload.condition("muster.dev/DrainOverdue").is_null()
            && workload["metadata"]["annotations"]["muster.dev/stranded-pods"].is_null()
    });
}

#[test]
fn while_muster_is_down_a_running_job_gets_its_next_pod() {
    let story = Story::alone();
    story.open(queue("main", 1));
    let labelled = pod(1).labelled("kueue.x-k8s.io/queue-name", "main");
    let twice = story.submit(job("twice", 1, labelled).spec(json!({"completions": 2})));
    let first = twice.runs(1);
    story.kill_muster();

    twice.finish();
    next_pod(&story, &first).reaches_phase("Running");
}

#[test]
fn a_pod_that_names_a_running_job_and_fits_no_node_does_not_fill_the_cohort() {
    let story = Story::begin();
    story.open(queue("main", 1).cohort("all"));
    story.open(queue("other", 20).cohort("all"));
    let honest = story.run(job("honest", 1, pod(1)), 1).now();
    let owner =
        json!({"apiVersion": "batch/v1", "kind": "Job", "name": "honest", "uid": honest.uid(), "controller": true});
    story.create(bare("forged", pod(1000).never_scheduled()).with(json!({"metadata": {"ownerReferences": [owner]}})));

    story.object(CLUSTER_QUEUE, &story.global("main")).reserves(3);
    story.run(job("other", 1, pod(10)).queue("other"), 1);
}

#[test]
fn a_job_that_borrows_only_for_a_terminating_pod_is_not_preempted_for_it() {
    let story = Story::begin().never_above(8, "cpu");
    story.open(queue("main", 4).cohort("all"));
    story.open(queue("lender", 4).cohort("all").reclaiming());
    let train = story.submit(job("train", 2, pod(2).lingering()));
    let first = train.runs(2);
    evict(&story, &first[0]);
    next_pod(&story, &first).reaches_phase("Running");

    let owner = story.submit(job("owner", 1, pod(4)).queue("lender"));
    owner.workload().waits_for("WaitingForQuota");
    story.object(POD, first[0].name()).exits();
    owner.runs(1);
    assert_eq!(train.workload().times("Evicted=True"), 0);
}

#[test]
fn a_pod_that_names_its_node_is_replaced_only_once_it_is_gone() {
    let story = Story::begin().never_above(1, "cpu");
    story.open(queue("main", 1));
    let pinned = story.submit(job("pinned", 1, pod(1).lingering().spec(json!({"nodeName": "steady"}))));
    let first = pinned.runs(1);
    evict(&story, &first[0]);
    pinned.is_warned("FailedCreate");

    story.object(POD, first[0].name()).exits();
    next_pod(&story, &first).reaches_phase("Running");
}

#[test]
fn an_orphaned_replacement_keeps_no_quota_for_ever() {
    let story = Story::begin().never_above(1, "cpu");
    let main = story.open(queue("main", 1));
    let train = story.submit(job("train", 1, pod(1).lingering()));
    let (first, workload) = (train.runs(1), train.workload());
    evict(&story, &first[0]);
    let second = next_pod(&story, &first);
    train.delete(&DeleteParams::orphan());
    train.disappears();
    story.object(POD, first[0].name()).exits();
    second.reaches_phase("Running");
    main.reserves(1);
    train.finish();
    workload.reaches("Finished=True/OwnerNotFound");
    main.reserves(0);
}

#[test]
fn an_orphaned_replacement_whose_workload_is_deleted_stays_gated_and_holds_no_quota() {
    let story = Story::begin().never_above(1, "cpu");
    let main = story.open(queue("main", 1));
    let train = story.submit(job("train", 1, pod(1).lingering()));
    let (first, workload) = (train.runs(1), train.workload());
    evict(&story, &first[0]);
    let second = next_pod(&story, &first);
    train.delete(&DeleteParams::orphan());
    train.disappears();
    workload.delete(&DeleteParams::default());
    story.settle();
    story.object(POD, first[0].name()).exits();
    workload.disappears();
    main.reserves(0);
    // Any change has it looked at again.
    story.all(POD).patch(&second.name, &json!({"metadata": {"labels": {"team": "a"}}})).unwrap();
    story.settle();
    assert_eq!(second.now().items("/spec/schedulingGates"), [json!({"name": GATE})]);
}
