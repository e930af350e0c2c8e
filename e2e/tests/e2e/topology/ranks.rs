//! Pods take the domains of an assignment in the order of their ranks, whatever the order in which they are made.

use muster_e2e::WORK;

use super::{foreign_pod, hosts, in_a_rack};
use crate::{
    adapted::three_pods,
    plain_pods::grouped,
    support::{frameworks::*, *},
};

/// Its last pod and then its first are made again while Muster is down, and each returns to its node.
#[track_caller]
fn keeps_its_ranks(story: &Story, work: &Work, hosts: &str) {
    work.runs_on(hosts);
    let pods = work.ranks(hosts.split(' ').count());
    story.kill_muster();
    for (gated, pod) in [(1, &pods[pods.len() - 1]), (2, &pods[0])] {
        story.object(POD, pod.name()).delete(&DeleteParams::default());
        work.has_gated(gated);
        story.next_second();
    }
    story.start_muster(&[]);
    assert_eq!(work.hosts(pods.len()), hosts);
}

#[test]
fn an_indexed_job() {
    let story = Story::alone();
    story.open(story.racks("a1 a2 a3"));
    keeps_its_ranks(&story, &story.submit(job("train", 3, in_a_rack()).indexed()), "a1 a2 a3");
}

#[test]
fn a_job_set_counts_on_from_job_to_job() {
    let story = Story::alone();
    story.install_crds("frameworks");
    let _controller = story.stand_in_for(&[JOB_SET]);
    story.open(story.racks("a1 a2 b1 c1 c2"));
    let each = job("", 2, pod(4).sliced(2, RACK).labelled(WORK, "train")).indexed().body["spec"].take();
    let spec = json!({"replicatedJobs": [{"name": "workers", "replicas": 2, "template": {"spec": each}}]});
    let train = story.submit(manifest(JOB_SET, "train").spec(spec).queue("main"));
    keeps_its_ranks(&story, &train, "a1 a2 c1 c2");
}

#[test]
fn a_kubeflow_job() {
    let story = Story::alone();
    story.install_crds("frameworks");
    let _controller = story.stand_in_for(&[JAX_JOB]);
    story.open(story.racks("a1 a2 a3"));
    keeps_its_ranks(&story, &story.submit(three_pods(JAX_JOB, "train", in_a_rack())), "a1 a2 a3");
}

#[test]
fn the_workers_of_an_mpi_job_count_from_one_if_its_launcher_works_too() {
    for works in [false, true] {
        let story = Story::begin();
        let _controller = story.stand_in_for(&[MPI_JOB]);
        story.open(story.racks("a1 b1 b2"));
        let train = three_pods(MPI_JOB, "train", in_a_rack()).spec(json!({"runLauncherAsWorker": works}));
        story.submit(train).runs_on("a1 b1 b2");
    }
}

#[test]
fn a_plain_group_goes_by_its_index_label_or_the_one_that_it_names() {
    for label in ["kueue.x-k8s.io/pod-group-pod-index", "example.com/rank"] {
        let story = Story::begin();
        story.open(story.racks("a1 a2 a3 b1"));
        let member = |index: u32| {
            let mut template = in_a_rack().labelled(label, &index.to_string());
            if label.starts_with("example") {
                template = template.annotated("kueue.x-k8s.io/pod-group-pod-index-label", label);
            }
            // The leader is a pod set of its own.
            let template = if index == 0 { template.requesting(json!({"cpu": "3"})) } else { template };
            story.create(grouped(&format!("rank-{index}"), 4, template))
        };
        assert_eq!(hosts(&[3, 0, 1, 2].map(member)), "a3 b1 a1 a2", "{label}");
    }
}

#[test]
fn a_pod_group_replaces_a_member_on_the_node_of_its_index() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 a3"));
    let train = story.submit(gang("train", 3, in_a_rack()));
    train.runs_on("a1 a2 a3");
    story.object(POD, train.ranks(3)[1].name()).ends("Failed");
    assert_eq!((train.hosts(3), train.pods_made()), ("a1 a2 a3".into(), 4));
}

#[test]
fn a_pod_that_fails_after_others_have_left_returns_to_its_own_node() {
    for mode in ["Indexed", "NonIndexed"] {
        let story = Story::begin();
        story.open(story.racks("a1 a2 a3 a4").preempting());
        let train = story.submit(job("train", 4, in_a_rack()).spec(json!({"completionMode": mode})).priority("high"));
        let pods = train.ranks(4);
        for done in pods[..2].iter().map(|pod| story.object(POD, pod.name())) {
            done.ends("Succeeded");
            done.delete(&DeleteParams::default());
        }
        let next = story.submit(job("next", 1, pod(4).at("a1")).priority("low"));
        next.runs_on("a1");
        story.object(POD, pods[3].name()).ends("Failed");
        assert_eq!((train.hosts(2), train.pods_made()), ("a3 a4".into(), 5), "{mode}");
        assert_eq!(next.workload().times("Evicted=True"), 0);
    }
}

#[test]
fn slices_stay_whole_in_work_that_returns_after_some_have_finished() {
    for (ranks, expected) in [(["4", "6", "5", "7"], "a1 b1 a2 b2"), (["7", "1", "6", "0"], "a2 b2 a1 b1")] {
        let story = Story::begin();
        story.open(story.racks("a1 a2 b1 b2"));
        let request = json!({"podSetSliceRequiredTopology": RACK, "podSetSliceSize": 2, "podIndexLabel": "rank"});
        let foreign = story.create(workload("foreign", 4, pod(4)).set("/spec/podSets/0/topologyRequest", request));
        foreign.reaches("Admitted=True");
        let each = ranks.map(|rank| hosts(&[foreign_pod(&story, &format!("rank-{rank}"), rank)]));
        assert_eq!(each.join(" "), expected);
    }
}
