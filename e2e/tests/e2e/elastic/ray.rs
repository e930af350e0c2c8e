//! Ray clusters that their autoscaler resizes.

use super::*;
use crate::adapted::three_pods;
use crate::support::frameworks::*;

fn autoscale(story: &Story, cluster: &str, workers: u32) {
    let mut groups = story.object(RAY_CLUSTER, cluster).now()["spec"]["workerGroupSpecs"].take();
    groups[0]["replicas"] = workers.into();
    story.object(RAY_CLUSTER, cluster).edit(json!({"workerGroupSpecs": groups}));
}

#[test]
fn a_cluster_follows_its_autoscaler_whose_sidecar_is_charged() {
    let story = Story::begin().never_above(5, "cpu");
    let _controller = story.stand_in_for(&[RAY_CLUSTER]);
    let main = story.open(queue("main", 6));
    let options = json!({"resources": {"requests": {"cpu": "1"}}});
    let spec = json!({"enableInTreeAutoscaling": true, "autoscalerOptions": options});
    let ray = story.run(three_pods(RAY_CLUSTER, "ray", pod(1)).annotated(ELASTIC, "true").spec(spec), 3);
    assert_eq!(ray.workload().charge("cpu"), 4000);
    autoscale(&story, "ray", 5);
    has(&story, &ray, 3, 3);
    autoscale(&story, "ray", 4);
    ray.runs(5);
    autoscale(&story, "ray", 0);
    main.reserves(2);
    autoscale(&story, "ray", 1);
    ray.runs(2);
    assert_eq!(ray.workload().times("Evicted=True"), 0);
}

#[test]
fn a_ray_job_takes_its_counts_from_its_cluster() {
    let story = Story::begin().never_above(5, "cpu");
    let _controllers = story.stand_in_for(&[RAY_JOB, RAY_CLUSTER]);
    story.open(queue("main", 5));
    let submitter = json!({"submitterPodTemplate": pod(1).labelled(muster_e2e::WORK, "train").0});
    let train = story.run(three_pods(RAY_JOB, "train", pod(1)).annotated(ELASTIC, "true").spec(submitter), 4);
    autoscale(&story, "train-cluster", 3);
    train.runs(5);
    autoscale(&story, "train-cluster", 4);
    has(&story, &train, 5, 1);
    assert_eq!((train.workload().charge("cpu"), train.pods_made()), (5000, 6));
}

#[test]
fn surplus_pods_keep_no_quota_once_their_kind_is_turned_off() {
    let story = Story::real_alone();
    story.install_crds("frameworks");
    let controller = story.stand_in_for(&[RAY_CLUSTER]);
    let main = story.open(queue("main", 3));
    let ray = story.run(three_pods(RAY_CLUSTER, "ray", pod(1)).annotated(ELASTIC, "true"), 3);
    let workload = ray.workload();
    autoscale(&story, "ray", 3);
    has(&story, &ray, 3, 1);
    story.kill_muster();
    drop(controller);
    let _muster = muster_e2e::Operator::start(server(), &["--kinds=RayCluster: false"]).unwrap();
    story.history().live_pods("ray").iter().filter(|pod| !pod.is_gated()).for_each(|pod| ray.end(pod, "Succeeded"));
    workload.disappears();
    main.reserves(0);
}
