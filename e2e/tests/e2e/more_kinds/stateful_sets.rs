//! A StatefulSet is one Workload. These run under Kubernetes' own controller.

use muster_e2e::WORK;

use crate::elastic::growth;
use crate::support::*;

fn set(replicas: u32, template: Template) -> Manifest {
    replicated(STATEFUL_SET, "db", replicas, template.labelled(WORK, "db")).spec(json!({"serviceName": "db"}))
}

fn resize(db: &Work, cpus: u32) {
    db.edit(json!({"template": {"spec": {"containers": pod(cpus).0["spec"]["containers"]}}}));
}

#[test]
fn it_is_admitted_whole_before_its_later_pods_exist_and_is_evicted_whole() {
    let story = Story::real().never_above(3, "cpu");
    story.open(queue("main", 3).preempting());
    let other = story.run(job("other", 1, pod(1)).priority("medium"), 1);
    let db = story.submit(set(3, pod(1)).queue("mian").priority("low"));
    db.workload().waits_for("Misconfigured");
    story.all(STATEFUL_SET).patch("db", &manifest(STATEFUL_SET, "db").queue("main").body).unwrap();
    assert_mentions(&db.workload().waits_for("WaitingForQuota"), "3 cpu");
    story.keeps_gated(&[story.object(POD, "db-0")]);
    other.finish();
    db.runs(3);

    let urgent = story.run(job("urgent", 1, pod(1)).priority("high"), 1);
    story.has_pods(1, 1);
    urgent.finish();
    db.runs(3);
    assert_eq!(story.workloads_made().len(), 3);
    db.delete(&DeleteParams::background());
    db.workload().disappears();
}

#[test]
fn it_scales_with_no_restart_and_frees_its_quota_at_zero() {
    let story = Story::real().never_above(3, "cpu");
    let main = story.open(queue("main", 3));
    let db = story.run(set(2, pod(1)).queue("main"), 2);
    db.edit(json!({"replicas": 4}));
    growth(&story, &db.workload()).waits_for("WaitingForQuota");
    story.has_pods(2, 1);
    db.edit(json!({"replicas": 3}));
    db.runs(3);
    assert_eq!((db.pods_made(), db.workload().charge("cpu")), (3, 3000));

    db.edit(json!({"replicas": 1}));
    main.reserves(1);
    db.edit(json!({"replicas": 0}));
    db.workload().disappears();
    db.edit(json!({"replicas": 2}));
    db.runs(2);
}

#[test]
fn a_rollout_to_larger_pods_goes_one_by_one_as_far_as_the_quota() {
    let story = Story::real().never_above(4, "cpu");
    let main = story.open(queue("main", 4));
    let other = story.run(job("other", 1, pod(1)), 1);
    let db = story.run(set(2, pod(1)).queue("main"), 2);
    resize(&db, 2);
    db.until("has made both new pods", |it| it.number("/status/updatedReplicas") == 2);
    story.settle();
    story.has_pods(2, 1);
    other.finish();
    db.until("is rolled out", |it| {
        it.number("/status/updatedReplicas") == 2 && it.number("/status/readyReplicas") == 2
    });
    main.reserves(4);
    assert_eq!((db.workload().times("Evicted=True"), db.pods_made()), (0, 4));
}

#[test]
fn many_larger_pods_that_come_at_once_stay_within_the_quota() {
    let story = Story::real().never_above(9, "cpu");
    story.open(queue("main", 9));
    let sized = |cpu: &str| pod(1).requesting(json!({"cpu": cpu}));
    let by_hand = json!({"podManagementPolicy": "Parallel", "updateStrategy": {"type": "OnDelete"}});
    let db = story.run(set(5, sized("10m")).spec(by_hand).queue("main"), 5);
    resize(&db, 4);
    db.until("knows the new template", |it| it.number("/status/observedGeneration") == 2);
    (1..5).for_each(|at| story.object(POD, &format!("db-{at}")).delete(&DeleteParams::background()));
    db.until("has made the new pods", |it| it.number("/status/updatedReplicas") == 4);
    story.settle();
    story.has_pods(3, 2);
}

#[test]
fn a_rollout_to_a_resource_that_was_zero_queues_again() {
    let story = Story::real();
    story.open(queue("main", 4));
    let asking = |count: u32| pod(1).resources(json!({"requests": {"cpu": 1}, "limits": {"example.com/foo": count}}));
    let db = story.run(set(2, asking(0)).queue("main"), 2);
    db.edit(json!({"template": {"spec": {"containers": asking(3).0["spec"]["containers"]}}}));
    db.workload().until("names it", |it| it.message("QuotaReserved").contains("example.com/foo"));
}

#[test]
fn one_that_is_made_again_over_its_orphans_rolls_out_within_the_same_quota() {
    let story = Story::real().never_above(2, "cpu");
    let main = story.open(queue("main", 2));
    let old = story.run(set(2, pod(1)).queue("main"), 2);
    old.delete(&DeleteParams::orphan());
    story.object(STATEFUL_SET, "db").disappears();
    let db = story.submit(set(2, pod(1).annotated("example.com/version", "2")).queue("main"));
    db.until("is rolled out", |it| {
        it.number("/status/updatedReplicas") == 2 && it.number("/status/readyReplicas") == 2
    });
    main.reserves(2);
}

#[test]
fn pods_that_were_admitted_one_by_one_run_on_and_their_successors_join_one_workload() {
    let story = Story::real().never_above(3, "cpu");
    let main = story.open(queue("main", 3));
    // With the label in the template alone, its pods are as an earlier release left those of a labelled one.
    let db = story.run(set(3, pod(1).labelled("kueue.x-k8s.io/queue-name", "main")), 3);
    story.all(STATEFUL_SET).patch("db", &manifest(STATEFUL_SET, "db").queue("main").body).unwrap();
    story.settle();
    assert_eq!((db.pods_made(), story.workloads_made().len()), (3, 3));

    for (replaced, name) in (1..).zip(["db-1", "db-0", "db-2"]) {
        story.object(POD, name).delete(&DeleteParams::background());
        let count = "/status/admission/podSetAssignments/0/count";
        db.workload().until("has one more pod", |it| it.number(count) == replaced);
        db.runs(3);
    }
    main.until("has one Workload", |it| it.number("/status/admittedWorkloads") == 1);
    assert_eq!(db.pods_made(), 6);
}

#[test]
fn a_template_as_kueue_leaves_it_stays_as_it_is_and_its_pods_are_queued() {
    let story = Story::real();
    story.open(queue("main", 2));
    let template = pod(1).annotated("kueue.x-k8s.io/pod-suspending-parent", "statefulset");
    let db = story.run(set(2, template).queue("main"), 2);
    assert_eq!(db.workload().charge("cpu"), 2000);
    assert_eq!(db.now().at("/spec/template").label("kueue.x-k8s.io/queue-name"), "");
}

#[test]
fn its_pods_go_to_one_rack_by_their_ordinals() {
    let story = Story::real();
    story.open(story.racks("a1 b1 b2"));
    let db = story.run(set(2, pod(4).within(RACK)).queue("main"), 2);
    let nodes = ["db-0", "db-1"].map(|name| story.object(POD, name).now().text("/spec/nodeName").to_owned());
    assert_eq!((nodes, db.workload().domains()), (["b1", "b2"].map(|it| story.global(it)), "b1 b2".into()));
}
