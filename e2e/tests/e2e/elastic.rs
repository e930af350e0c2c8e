//! Jobs and Ray clusters that grow and shrink while they run.

mod from_kueue;
mod racks;
mod ray;
mod storm;

use crate::support::*;

const ELASTIC: &str = "kueue.x-k8s.io/elastic-job";

/// It has far more to do than it runs at once.
fn elastic(name: &str, pods: u32, template: Template) -> Manifest {
    job(name, pods, template).spec(json!({"completions": 100})).annotated(ELASTIC, "true")
}

fn scale(work: &Work, pods: u32) {
    work.edit(json!({"parallelism": pods}));
}

pub fn growth<'s>(story: &'s Story, parent: &Object) -> Object<'s> {
    story.object(WORKLOAD, &format!("{}-growth", parent.name))
}

/// Waits until so many of its pods run and so many wait behind the gate, and checks that it stays so.
#[track_caller]
fn has(story: &Story, work: &Work, running: usize, gated: usize) {
    let counts = || {
        let pods = story.history().live_pods(&work.name);
        let waits = pods.iter().filter(|pod| pod.items("/spec/schedulingGates").contains(&json!({"name": ELASTIC})));
        (pods.iter().filter(|pod| pod.phase() == "Running").count(), waits.count(), pods.len())
    };
    let wanted = (running, gated, running + gated);
    muster_e2e::wait::until(&format!("{running} pods run and {gated} wait"), || Ok((counts() == wanted).then_some(())))
        .unwrap();
    story.settle();
    assert_eq!(counts(), wanted);
}

#[test]
fn a_job_grows_and_shrinks_with_no_restart_and_never_past_quota() {
    let story = Story::begin().never_above(5, "cpu");
    let main = story.open(queue("main", 5));
    let other = story.run(job("other", 1, pod(2)), 1);
    let train = story.run(elastic("train", 2, pod(1)), 2);
    let workload = train.workload();
    scale(&train, 3);
    train.runs(3);

    scale(&train, 5);
    growth(&story, &workload).waits_for("WaitingForQuota");
    has(&story, &train, 3, 2);
    workload.reaches("PodsReady=True");
    other.finish();
    train.runs(5);
    growth(&story, &workload).disappears();
    assert_eq!((workload.charge("cpu"), train.pods_made()), (5000, 5));

    scale(&train, 1);
    main.reserves(1);
    scale(&train, 4);
    train.runs(4);
    assert_eq!((workload.charge("cpu"), train.pods_made(), workload.times("Evicted=True")), (4000, 8, 0));
}

#[test]
fn a_growth_follows_its_job_and_goes_when_it_is_not_needed() {
    let story = Story::begin().never_above(3, "cpu");
    story.open(queue("main", 3));
    let train = story.run(elastic("train", 2, pod(1)), 2);
    let growth = growth(&story, &train.workload());
    scale(&train, 9);
    growth.until("is for seven", |it| it.number("/spec/podSets/0/count") == 7);
    scale(&train, 2);
    growth.disappears();
    scale(&train, 6);
    growth.until("is for four", |it| it.number("/spec/podSets/0/count") == 4);
    scale(&train, 3);
    train.runs(3);
}

#[test]
fn it_preempts_for_the_difference_only() {
    let story = Story::begin().never_above(5, "cpu");
    story.open(queue("main", 5).preempting());
    let spared = story.run(job("spared", 1, pod(1)).priority("medium"), 1);
    let victim = story.run(job("victim", 1, pod(1).lingering()).priority("low"), 1);
    let train = story.run(elastic("train", 3, pod(1)).priority("high"), 3);
    scale(&train, 4);
    victim.drains(1);
    has(&story, &train, 3, 1);
    victim.let_exit();
    train.runs(4);
    assert_eq!([spared.workload().times("Evicted=True"), train.pods_made()], [0, 4]);
}

#[test]
fn pods_that_wait_to_grow_and_are_preempted_stay_charged_until_they_are_gone() {
    let story = Story::begin().never_above(5, "cpu");
    let main = story.open(queue("main", 4).preempting());
    let train = story.run(elastic("train", 3, pod(1).lingering()).priority("low"), 3);
    scale(&train, 5);
    let growth = growth(&story, &train.workload());
    growth.waits_for("WaitingForQuota");

    let urgent = story.submit(job("urgent", 1, pod(4)).priority("high"));
    train.drains(3);
    growth.disappears();
    urgent.is_held("WaitingForPreemptedWorkloads");
    train.let_exit();
    urgent.runs_after(1, &train);
    urgent.finish();
    train.workload().until("asks for all five", |it| it.number("/spec/podSets/0/count") == 5);
    let quota = queue("main", 5).manifests(&story)[0].body["spec"].clone();
    main.edit(quota);
    train.runs(5);
}

#[test]
fn a_job_with_reclaimable_pods_grows_and_frees_all_when_it_is_evicted_after_a_shrink() {
    let story = Story::begin().never_above(4, "cpu");
    let main = story.open(queue("main", 4).preempting());
    let indexed = job("train", 4, pod(1)).indexed().annotated(ELASTIC, "true").priority("low");
    let train = story.submit(indexed);
    train.ranks(4)[1..].iter().for_each(|pod| train.end(pod, "Succeeded"));
    main.reserves(1);
    train.edit(json!({"parallelism": 6, "completions": 6}));
    train.runs(3);
    main.reserves(3);

    scale(&train, 1);
    main.reserves(1);
    story.run(job("urgent", 1, pod(4)).priority("high"), 1);
    assert!(!train.workload().now().has_admission());
}

#[test]
fn it_grows_on_its_own_flavor_though_another_has_room() {
    let story = Story::begin();
    let second = story.create(manifest(RESOURCE_FLAVOR, &story.global("second")).spec(json!({})));
    story.open(queue("main", 0).flavors(&["default", &second.name], &[("cpu", "3")]));
    let other = story.run(job("other", 1, pod(1)), 1);
    let train = story.run(elastic("train", 2, pod(1)), 2);
    scale(&train, 3);
    growth(&story, &train.workload()).waits_for("WaitingForQuota");
    has(&story, &train, 2, 1);
    other.finish();
    train.runs(3);
}

#[test]
fn work_that_starts_empty_gets_a_flavor_that_can_hold_its_pods() {
    let story = Story::begin().never_above(4, "cpu");
    let large = story.create(manifest(RESOURCE_FLAVOR, &story.global("large")).spec(json!({})));
    let flavor = |name: &str, cpus: &str| json!({"name": name, "resources": [{"name": "cpu", "nominalQuota": cpus}]});
    let group = json!({"coveredResources": ["cpu"], "flavors": [flavor("default", "1"), flavor(&large.name, "4")]});
    story.open(queue("main", 0).spec(json!({"resourceGroups": [group]})));
    let train = story.submit(elastic("train", 0, pod(2)));
    train.until("is started", |job| job["spec"]["suspend"] == false);
    scale(&train, 2);
    train.runs(2);
}

#[test]
fn a_wait_to_grow_outlasts_the_timeout_a_restart_and_the_unchanged_file() {
    let story = Story::alone().never_above(3, "cpu");
    story.kill_muster();
    story.start_muster(&["--pods-ready-timeout-seconds=5"]);
    story.open(queue("main", 3));
    let other = story.run(job("other", 1, pod(1)), 1);
    let train = story.run(elastic("train", 2, pod(1)), 2);
    train.edit(json!({"parallelism": 3, "suspend": true, "template": {"spec": {"schedulingGates": null}}}));
    has(&story, &train, 2, 1);
    story.let_pass(8);
    story.kill_muster();
    story.start_muster(&[]);
    has(&story, &train, 2, 1);
    other.finish();
    train.runs(3);
    assert_eq!(train.pods_made(), 3);
}

#[test]
fn a_tenant_can_neither_lift_the_gate_nor_drop_the_annotation() {
    let story = Story::begin();
    story.open(queue("main", 1));
    let train = story.run(elastic("train", 1, pod(1)), 1);
    scale(&train, 2);
    has(&story, &train, 1, 1);
    let pods = story.history().live_pods("train");
    let gated = pods.iter().find(|pod| pod.phase() == "Pending").unwrap();
    let lifted = story.all(POD).patch(gated.name(), &json!({"spec": {"schedulingGates": null}}));
    assert_mentions(&lifted.unwrap_err().to_string(), "only Muster may remove");
    let dropped = story.all(JOB).patch("train", &json!({"metadata": {"annotations": {ELASTIC: null}}}));
    assert_mentions(&dropped.unwrap_err().to_string(), "cannot be changed");
}

#[test]
fn what_cannot_be_elastic_says_so() {
    let story = Story::begin();
    story.open(queue("main", 4));
    let partial = elastic("partial", 2, pod(1)).annotated("kueue.x-k8s.io/job-min-parallelism", "1");
    assert_mentions(&story.submit(partial).is_held("Misconfigured"), "partial admission");
    let single = story.create(bare("single", pod(1)).queue("main").annotated(ELASTIC, "true"));
    assert_mentions(&single.own_workload().waits_for("Misconfigured"), ELASTIC);
}

#[test]
fn orphans_that_still_wait_for_a_growth_keep_no_quota_for_ever() {
    let story = Story::begin().never_above(2, "cpu");
    let main = story.open(queue("main", 2));
    let train = story.run(elastic("train", 2, pod(1)), 2);
    let workload = train.workload();
    scale(&train, 3);
    has(&story, &train, 2, 1);
    train.delete(&DeleteParams::orphan());
    train.disappears();
    train.finish();
    workload.reaches("Finished=True/OwnerNotFound");
    main.reserves(0);
}

#[test]
fn gated_orphans_of_a_deleted_workload_hold_no_quota() {
    let story = Story::begin().never_above(2, "cpu");
    let main = story.open(queue("main", 2));
    let train = story.run(elastic("train", 2, pod(1)), 2);
    let workload = train.workload();
    scale(&train, 3);
    has(&story, &train, 2, 1);
    train.delete(&DeleteParams::orphan());
    train.disappears();
    workload.delete(&DeleteParams::default());
    story.settle();
    train.finish();
    workload.disappears();
    main.reserves(0);
}
