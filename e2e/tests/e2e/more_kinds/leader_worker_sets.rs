//! A LeaderWorkerSet is queued a group at a time. The stories make its pods, with the labels that its controller gives.

use crate::support::{frameworks::*, *};

const LABEL: &str = "leaderworkerset.sigs.k8s.io";

fn set(name: &str, replicas: u32) -> Manifest {
    let group = json!({"size": 3, "leaderTemplate": pod(2).0, "workerTemplate": pod(1).0});
    manifest(LEADER_WORKER_SET, name).spec(json!({"replicas": replicas, "leaderWorkerTemplate": group})).queue("main")
}

/// The pod 0 leads. Its controller's webhook has yet to give it the index of its group.
fn member<'s>(story: &'s Story, set: &Object, group: u32, index: u32) -> Object<'s> {
    let (field, name) = match index {
        0 => ("leaderTemplate", format!("{}-{group}", set.name)),
        _ => ("workerTemplate", format!("{}-{group}-{index}", set.name)),
    };
    let template = Template(set.now()["spec"]["leaderWorkerTemplate"][field].take());
    let template = template.labelled(&format!("{LABEL}/name"), &set.name);
    let template = template.labelled(&format!("{LABEL}/worker-index"), &index.to_string());
    let group =
        if index == 0 { template } else { template.labelled(&format!("{LABEL}/group-index"), &group.to_string()) };
    story.create(bare(&name, group))
}

fn whole<'s>(story: &'s Story, set: &Object, group: u32) -> [Object<'s>; 3] {
    [0, 1, 2].map(|index| member(story, set, group, index))
}

fn workload_of<'s>(story: &'s Story, pod: &Object) -> Object<'s> {
    story.object(WORKLOAD, pod.now()["metadata"]["annotations"]["kueue.x-k8s.io/pod-group-name"].as_str().unwrap())
}

fn delete(pods: &[Object]) {
    pods.iter().for_each(|pod| pod.delete(&DeleteParams::background()));
    pods.iter().for_each(Object::disappears);
}

#[test]
fn a_group_is_admitted_whole_for_its_leader_and_another_waits_whole() {
    let story = Story::begin().never_above(6, "cpu");
    story.open(queue("main", 6));
    let serve = story.create(set("serve", 2));
    let leader = member(&story, &serve, 0, 0);
    assert_eq!(leader.is_released().label("kueue.x-k8s.io/podset"), "leader");
    assert_eq!(workload_of(&story, &leader).charge("cpu"), 4000);

    let second = whole(&story, &serve, 1);
    workload_of(&story, &second[0]).waits_for("WaitingForQuota");
    let workers = [1, 2].map(|index| member(&story, &serve, 0, index));
    assert!(workers.iter().all(|pod| pod.is_released().label("kueue.x-k8s.io/podset") == "worker"));
    story.keeps_gated(&second);
}

#[test]
fn a_surge_group_gets_a_workload_that_is_freed_after_the_rollout_and_no_long_name_is_in_a_label() {
    let story = Story::begin().never_above(8, "cpu");
    let main = story.open(queue("main", 8));
    let serve = story.create(set(&"long".repeat(13), 1));
    let (first, surge) = (whole(&story, &serve, 0), whole(&story, &serve, 1));
    story.has_pods(6, 0);
    let (kept, freed) = (workload_of(&story, &first[0]), workload_of(&story, &surge[0]));
    assert!(kept.name.len() > 63);

    delete(&first);
    story.settle();
    main.reserves(8);
    whole(&story, &serve, 0);
    story.has_pods(6, 0);
    delete(&surge);
    freed.disappears();
    main.reserves(4);
    assert_eq!(kept.times("QuotaReserved=True"), 1);
}

#[test]
fn a_group_queues_again_for_larger_pods_only_when_its_turn_in_the_rollout_comes() {
    let story = Story::begin().never_above(10, "cpu");
    story.open(queue("main", 10));
    let serve = story.create(set("serve", 2));
    let (first, second) = (whole(&story, &serve, 0), whole(&story, &serve, 1));
    story.has_pods(6, 0);
    let [old, new] = [&first, &second].map(|pods| workload_of(&story, &pods[0]));
    serve.edit(json!({"leaderWorkerTemplate": {"workerTemplate": pod(2).0}}));
    story.settle();
    story.has_pods(6, 0);

    delete(&second);
    whole(&story, &serve, 1);
    story.has_pods(6, 0);
    assert_eq!([old.charge("cpu"), new.charge("cpu")], [4000, 6000]);
}

#[test]
fn a_preemption_takes_one_group_whole() {
    let story = Story::begin().never_above(8, "cpu");
    story.open(queue("main", 8).preempting());
    let serve = story.create(set("serve", 2).priority("low"));
    let _groups = [whole(&story, &serve, 0), whole(&story, &serve, 1)];
    story.has_pods(6, 0);
    story.run(job("urgent", 1, pod(1)).priority("high"), 1);
    story.has_pods(4, 0);
}
