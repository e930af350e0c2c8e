//! Every kind of work is placed.

use super::{foreign_pod, hosts, in_a_rack};
use crate::{
    adapted::three_pods,
    plain_pods::grouped,
    support::{frameworks::*, *},
    tekton::{pipeline_run, task_run},
};

#[test]
fn described_kinds_start_in_a_rack_are_restored_and_return_in_another() {
    for kinds in [&[JOB_SET][..], &[PY_TORCH_JOB], &[TF_JOB], &[MPI_JOB], &[RAY_CLUSTER], &[WIDGET]] {
        let story = Story::begin();
        story.install_crds("widgets");
        let _controller = story.stand_in_for(kinds);
        story.open(story.racks("a1 a2 a3 b1 b2").preempting());
        let train =
            story.submit(three_pods(kinds[0], "train", in_a_rack().asking("group-name", "all")).priority("low"));
        assert_eq!(train.hosts(3).matches('a').count(), 3, "{}", kinds[0].name);

        let urgent = story.submit(job("urgent", 3, in_a_rack()).priority("high"));
        urgent.runs_after(3, &train);
        assert!(!train.now()["spec"].to_string().contains(TOPOLOGY_GATE), "{}", kinds[0].name);
        story.add_racked("b3");
        assert_eq!(train.hosts(3).matches('b').count(), 3, "{}", kinds[0].name);
    }
}

#[test]
fn a_job_set_returns_on_a_flavor_without_a_topology_and_without_the_gate() {
    for kind in [JOB_SET, MPI_JOB] {
        let story = Story::begin();
        let _controller = story.stand_in_for(&[kind]);
        let main = story.open(story.racks("a1"));
        let train = story.submit(three_pods(kind, "train", pod(1)));
        train.runs_on("a1 a1 a1");
        let [plain, _] = queue("main", 3).manifests(&story);
        main.edit(plain.spec(json!({"stopPolicy": "HoldAndDrain"})).body["spec"].take());
        train.workload().reaches("QuotaReserved=False");
        main.edit(json!({"stopPolicy": "None"}));
        train.runs_on("steady steady steady");
        for job in story.all(JOB).list("").unwrap() {
            assert!(!job["spec"].to_string().contains("topology"), "{}", job["spec"]);
        }
    }
}

#[test]
fn task_runs_are_packed() {
    let story = Story::begin();
    let _controller = story.stand_in_for(&[TASK_RUN]);
    story.open(story.racks("a1 b1"));
    let runs = ["one", "two", "three"].map(|name| story.run(task_run(name, 2), 1));
    assert_eq!(runs.each_ref().map(|run| run.hosts(1)), ["a1", "a1", "b1"]);
    let large = story.submit(task_run("large", 4));
    large.is_held("WaitingForNodes");
    runs[2].finish();
    large.runs_on("b1");
}

#[test]
fn a_pipeline_is_left_to_the_scheduler() {
    let story = Story::begin();
    let _controllers = story.stand_in_for(&[PIPELINE_RUN, TASK_RUN]);
    story.open(story.racks("a1"));
    let pipeline = story.submit(pipeline_run("build"));
    assert_eq!((pipeline.hosts(1), pipeline.workload().domains()), ("a1".into(), String::new()));
}

#[test]
fn a_pod_group_makes_its_pods_with_their_hosts_and_as_many_as_the_rack_takes() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 a3 b1 b2"));
    let train = story.submit(gang("train", 5, in_a_rack()).needing(2));
    train.runs_on("a1 a2 a3");
    train.reaches_phase("Running");
    story.settle();
    assert_eq!(train.pods_made(), 3);
    for pod in story.history().pod_changes("train") {
        assert!(!pod.is_gated() && pod.at("/spec/nodeSelector")[HOST].is_string(), "{}", pod.at("/spec"));
    }
}

#[test]
fn a_pod_group_gathers_its_members_into_one_rack_and_places_a_replacement() {
    let story = Story::begin();
    story.open(story.racks("a1 b1 b2"));
    let group = story.submit(gathering("train", 2));
    let members = story.members("train", 0..2, &in_a_rack());
    group.runs_on("b1 b2");
    members[1].ends("Failed");
    assert_eq!(hosts(&story.members("train", 2..3, &in_a_rack())), "b2");
}

#[test]
fn a_plain_pod_gets_its_host_in_the_write_that_releases_it() {
    let story = Story::begin();
    story.open(story.racks("a1 b1"));
    let plain = |name: &str, cpus| story.create(bare(name, pod(cpus)).queue("main"));
    let pods = [plain("one", 2), plain("two", 2), plain("three", 2)];
    assert_eq!(hosts(&pods), "a1 a1 b1");
    let released = pods[0].is_released();
    assert!(!released.is_gated() && released.at("/spec/nodeSelector")[HOST] == story.global("a1"));
    let large = [plain("large", 4)];
    large[0].own_workload().waits_for("WaitingForNodes");
    pods[2].ends("Succeeded");
    assert_eq!(hosts(&large), "b1");
}

#[test]
fn a_plain_group_takes_a_rack_and_a_new_member_the_place_of_a_failed_one() {
    let story = Story::begin();
    story.open(story.racks("a1 b1 b2"));
    let pods = ["one", "two"].map(|name| story.create(grouped(name, 2, in_a_rack())));
    assert_eq!(hosts(&pods), "b1 b2");
    pods[0].ends("Failed");
    assert_eq!(hosts(&[story.create(grouped("three", 2, in_a_rack()))]), "b1");
}

#[test]
fn members_of_a_plain_group_that_differ_only_in_their_request_each_get_their_own() {
    let story = Story::begin();
    story.open(story.racks("a1 b1 b2"));
    let members = [("free", pod(4)), ("one", in_a_rack()), ("two", in_a_rack())];
    assert_eq!(hosts(&members.map(|(name, template)| story.create(grouped(name, 3, template)))), "a1 b1 b2");
}

#[test]
fn the_pods_of_a_workload_that_another_controller_runs_are_ungated_by_rank() {
    let story = Story::begin();
    story.open(story.racks("a1 b1 b2"));
    let request = json!({"required": RACK, "podIndexLabel": "rank"});
    let foreign = story.create(workload("foreign", 2, pod(4)).set("/spec/podSets/0/topologyRequest", request));
    foreign.reaches("Admitted=True");
    let next = story.submit(job("next", 2, in_a_rack()));
    next.is_held("WaitingForNodes");

    let made = |name, rank| foreign_pod(&story, name, rank);
    let pods = [made("second", "1"), made("first", "0")];
    assert_eq!(hosts(&pods), "b2 b1");
    let surplus = made("surplus", "1");
    story.settle();
    assert_eq!(surplus.now().items("/spec/schedulingGates").len(), 1);
    // Its pods are counted once, and no more.
    story.submit(job("beside", 1, pod(4))).runs_on("a1");
    assert_eq!(foreign.domains(), "b1 b2");
    pods[0].ends("Failed");
    assert_eq!(hosts(&[surplus]), "b2");
}

#[test]
fn a_gang_of_mixed_sizes_follows_its_assignment() {
    let story = Story::begin();
    let _controller = story.stand_in_for(&[PY_TORCH_JOB]);
    story.open(story.racks("a1"));
    story.add_nodes(&[story.racked("a2", 2)]);
    let large = "/spec/pytorchReplicaSpecs/Master/template/spec/containers/0/resources/requests/cpu";
    let train = story.submit(three_pods(PY_TORCH_JOB, "train", pod(1).within(RACK)).set(large, "4".into()).whole());
    train.runs_on("a1 a2 a2");
    story.add_nodes(&[story.racked("a3", 2)]);
    story.lose(&["a2"]);
    train.runs_on("a1 a3 a3");
}

#[test]
fn a_pod_set_without_pods_needs_no_domain() {
    let story = Story::begin();
    let _controller = story.stand_in_for(&[RAY_CLUSTER]);
    story.open(story.racks("a1"));
    let idle = three_pods(RAY_CLUSTER, "idle", in_a_rack()).set("/spec/workerGroupSpecs/0/replicas", 0.into());
    story.submit(idle).runs_on("a1");
}

#[test]
fn a_job_that_is_adopted_has_its_gated_pods_left_to_the_scheduler() {
    let story = Story::alone();
    story.open(story.racks("a1"));
    let train = story.run(job("train", 1, in_a_rack()).spec(json!({"completions": 2})), 1);
    let workload = train.workload();
    story.kill_muster();
    story.all(WORKLOAD).patch(&workload.name, &json!({"metadata": {"finalizers": null}})).unwrap();
    workload.delete(&DeleteParams::default());
    train.finish();
    train.has_gated(1);
    story.start_muster(&[]);
    assert_eq!((train.hosts(1), train.pods_made()), ("a1".into(), 2));
}
