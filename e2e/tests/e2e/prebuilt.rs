//! Work that runs on a Workload which someone else has made, as on a worker of several clusters.

use crate::adapted::three_pods;
use crate::support::{frameworks::*, *};

const PREBUILT: &str = "kueue.x-k8s.io/prebuilt-workload-name";

fn member(name: &str, cpus: u32) -> Manifest {
    let pod = bare(name, pod(cpus)).queue("main").label("pod-group-name", "built");
    pod.annotated("kueue.x-k8s.io/pod-group-total-count", "2").annotated(PREBUILT, "built")
}

#[test]
fn a_job_takes_an_admitted_workload_and_goes_through_an_eviction_on_it() {
    let story = Story::alone().never_above(2, "cpu");
    story.open(queue("main", 2).preempting());
    let built = story.create(workload("built", 2, pod(1)).spec(json!({"priority": 1})));
    let spec = built.reaches("Admitted=True")["spec"].clone();
    let train = story.run(job("train", 2, pod(1).lingering()).annotated(PREBUILT, "built"), 2);
    assert_eq!(built.now().text("/metadata/ownerReferences/0/uid"), train.uid);

    story.kill_muster();
    story.start_muster(&[]);
    let urgent = story.submit(job("urgent", 1, pod(2)).priority("high"));
    train.drains(2);
    urgent.is_held("WaitingForPreemptedWorkloads");
    train.let_exit();
    urgent.runs_after(1, &train);
    urgent.finish();
    train.runs(2);
    train.finish();
    assert_eq!(built.reaches("Finished=True/Succeeded")["spec"], spec);
    assert_eq!(story.workloads_made().len(), 2);
}

#[test]
fn a_job_waits_until_its_workload_exists_and_cannot_name_another() {
    let story = Story::begin();
    story.open(queue("main", 2));
    let train = story.submit(job("train", 1, pod(1)).label("prebuilt-workload-name", "built"));
    train.is_warned("WaitingForWorkload");
    story.settle();
    assert!(story.workloads_made().iter().all(|name| !name.contains("train")) && train.pods_made() == 0);
    let renamed = story.all(JOB).patch("train", &json!({"metadata": {"annotations": {PREBUILT: "other"}}}));
    assert_mentions(&renamed.unwrap_err().to_string(), "cannot be changed");

    story.create(workload("built", 1, pod(1)));
    train.runs(1);
}

#[test]
fn a_workload_serves_one_owner() {
    let story = Story::begin().never_above(2, "cpu");
    story.open(queue("main", 2));
    story.create(workload("built", 1, pod(1)));
    story.run(job("first", 1, pod(1)).annotated(PREBUILT, "built"), 1);
    let ordinary = story.run(job("ordinary", 1, pod(1)), 1);
    for (name, wanted) in [("second", "built"), ("third", &ordinary.workload().name)] {
        let late = story.submit(job(name, 1, pod(1)).annotated(PREBUILT, wanted));
        late.is_warned("WaitingForWorkload");
        story.settle();
        assert_eq!(late.pods_made(), 0);
    }
}

#[test]
fn a_workload_for_other_pods_is_finished_and_starts_none() {
    let story = Story::begin();
    story.open(queue("main", 1));
    let elsewhere = pod(1).spec(json!({"nodeSelector": {"pool": "steady"}}));
    for (name, pods, template, words) in
        [("more", 2, pod(1), "2 pods"), ("larger", 1, pod(2), "other requests"), ("moved", 1, elsewhere, "selectors")]
    {
        let built = story.create(workload(name, 1, pod(1)));
        built.reaches("Admitted=True");
        let train = story.submit(job(name, pods, template).annotated(PREBUILT, name));
        assert_mentions(built.reaches("Finished=True/OutOfSync").message("Finished"), words);
        story.settle();
        assert_eq!(train.pods_made(), 0);
    }
}

#[test]
fn a_deleted_workload_stops_its_job_and_stays_charged_until_the_pods_are_gone() {
    let story = Story::begin().never_above(1, "cpu");
    story.open(queue("main", 1));
    let built = story.create(workload("built", 1, pod(1)));
    let train = story.run(job("train", 1, pod(1).lingering()).annotated(PREBUILT, "built"), 1);
    built.delete(&DeleteParams::background());
    train.drains(1);
    let next = story.submit(job("next", 1, pod(1)));
    next.is_held("WaitingForQuota");
    train.let_exit();
    next.runs_after(1, &train);
    built.disappears();
}

#[test]
fn a_described_kind_and_a_pod_take_theirs() {
    let story = Story::begin().never_above(4, "cpu");
    let _controller = story.stand_in_for(&[JAX_JOB]);
    story.open(queue("main", 4));
    let built = story.create(workload("built", 3, pod(1)).set("/spec/podSets/0/name", "worker".into()));
    let train = story.run(three_pods(JAX_JOB, "train", pod(1)).annotated(PREBUILT, "built"), 3);
    let single = story.create(workload("single", 1, pod(1)));
    let alone = story.create(bare("alone", pod(1)).queue("main").annotated(PREBUILT, "single"));
    alone.is_released();
    assert_eq!(story.workloads_made().len(), 2);

    train.finish();
    alone.ends("Succeeded");
    [built, single].iter().for_each(|it| drop(it.reaches("Finished=True/Succeeded")));
}

#[test]
fn a_groups_workload_waits_for_its_pods_and_ends_with_them() {
    let story = Story::begin().never_above(2, "cpu");
    story.open(queue("main", 2));
    let built = story.create(workload("built", 2, pod(1)).annotated("kueue.x-k8s.io/is-group-workload", "true"));
    built.reaches("Admitted=True");
    let first = story.create(member("first", 1));
    story.keeps_gated(std::slice::from_ref(&first));
    let pods = [first, story.create(member("second", 1))];
    story.has_pods(2, 0);
    pods.iter().for_each(|pod| pod.ends("Succeeded"));
    built.reaches("Finished=True/Succeeded");
    assert_eq!(built.times("QuotaReserved=True"), 1);
}

#[test]
fn a_group_of_larger_pods_finishes_its_workload() {
    let story = Story::begin();
    story.open(queue("main", 4));
    let built = story.create(workload("built", 2, pod(1)));
    let pods = [story.create(member("first", 1)), story.create(member("second", 3))];
    assert_mentions(built.reaches("Finished=True/OutOfSync").message("Finished"), "The pod second");
    story.keeps_gated(&pods);
}

#[test]
fn a_check_that_asks_for_a_manager_says_that_muster_is_none() {
    let story = Story::begin();
    let spec = json!({"controllerName": "kueue.x-k8s.io/multikueue"});
    let check = story.create(manifest(ADMISSION_CHECK, &story.global("dispatch")).spec(spec));
    assert_mentions(check.reaches("Active=False/Unsupported").message("Active"), "not the manager");
}
