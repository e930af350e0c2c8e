//! The habits of single frameworks.

use muster_e2e::{Change, WORK};

use super::{open_on_spot, spot_flavor, three_pods};
use crate::support::{frameworks::*, *};

#[test]
fn jobs_that_outlast_an_eviction_return_on_another_flavor() {
    for kind in [JOB_SET, MPI_JOB] {
        let story = Story::begin();
        let _controller = story.stand_in_for(&[kind]);
        // Its label has another key than that of the first flavor.
        story.add_nodes_of(&[4]);
        let own = pod(1).on(&story).0["spec"].clone();
        let reserved = json!({"nodeLabels": own["nodeSelector"], "tolerations": own["tolerations"]});
        let reserved = story.create(manifest(RESOURCE_FLAVOR, &story.global("reserved")).spec(reserved)).name;
        story.open(queue("main", 3).flavors(&[&spot_flavor(&story), &reserved], &[("cpu", "3")]).preempting());
        let train = story.run(three_pods(kind, "train", pod(1)).priority("low"), 3);
        assert!(train.runs(3).iter().all(|pod| pod.text("/spec/nodeName") == "spot"));

        let only_spot = pod(3).spec(json!({"nodeSelector": {"pool": "spot"}}));
        let other = story.run(job("other", 1, pod(3)).priority("high"), 1);
        story.submit(job("urgent", 1, only_spot).priority("medium")).runs_after(1, &train);
        other.finish();
        for pod in train.runs(3) {
            assert_eq!(pod.at("/spec/nodeSelector"), &own["nodeSelector"]);
            assert!(!pod.at("/spec/tolerations").to_string().contains("\"spot\""));
        }
    }
}

#[test]
fn a_job_sets_stages_have_their_time_and_free_their_quota() {
    let story = Story::begin().never_above(3, "cpu");
    let _controller = story.stand_in_for(&[JOB_SET]);
    story.open(queue("main", 3));
    let staged = |name: &str| {
        let after = json!([{"name": "leader", "status": "Complete"}]);
        let set = three_pods(JOB_SET, name, pod(1)).set("/spec/replicatedJobs/1/dependsOn", after);
        set.whole().annotated("muster.dev/schedule-timeout-seconds", "5")
    };
    let train = story.run(staged("train"), 1);
    let next = story.submit(job("next", 1, pod(1)));
    train.workload().reaches("PodsReady=True");
    next.workload().waits_for("WaitingForQuota");
    train.finish();
    next.runs(1);
    train.runs(2);
    assert_eq!(train.workload().now()["status"]["reclaimablePods"], json!([{"name": "leader", "count": 1}]));
    assert_eq!((train.workload().times("Evicted=True"), train.pods_made()), (0, 3));
}

#[test]
fn a_gang_of_mixed_sizes_is_pinned() {
    let story = Story::begin();
    let _controller = story.stand_in_for(&[PY_TORCH_JOB]);
    story.add_nodes_of(&[8, 2]);
    story.open(queue("main", 10));
    // The scheduler would give the first small pod the emptier node, where alone the large one fits.
    let large = pod(8).on(&story).labelled(WORK, "train").0;
    let gang = three_pods(PY_TORCH_JOB, "train", pod(1).on(&story)).whole();
    let roles = json!({"Master": {"replicas": 2}, "Worker": {"replicas": 1, "template": large}});
    let train = story.run(gang.spec(json!({"pytorchReplicaSpecs": roles})), 3);
    let node_for = |pod: &Change| story.global(if pod.requested("cpu") == 8000 { "n0" } else { "n1" });
    for pod in train.runs(3) {
        assert_eq!(pod.text("/spec/nodeName"), node_for(&pod));
    }
    // Once the small pods are bound, the large one needs no pin.
    let history = story.history();
    let first = history.pod_changes("train").find(|pod| !pod.is_gated()).unwrap();
    assert_eq!(first.text("/spec/nodeSelector/kubernetes.io~1hostname"), node_for(first));
    story.object(POD, "train-master-0").delete(&DeleteParams::default());
    muster_e2e::wait::until("the pod is replaced", || Ok((train.pods_made() == 4).then_some(()))).unwrap();
    train.runs(3);
}

#[test]
fn priority_comes_from_the_scheduling_policy_or_the_first_pod_set_that_names_one() {
    let story = Story::begin();
    let _no_controller = story.stand_in_for(&[]);
    story.open(queue("main", 0));
    let [first, last] = [("a", 7), ("z", 3)].map(|(name, value)| {
        story.create(manifest(PRIORITY_CLASS, &story.global(name)).with(json!({"value": value}))).name
    });
    let classed =
        |kind, name: &str, class: &str| three_pods(kind, name, pod(1).spec(json!({"priorityClassName": class})));
    let master = json!({"Master": {"template": {"spec": {"priorityClassName": first}}}});
    for work in [
        classed(PY_TORCH_JOB, "roles", &last).spec(json!({"pytorchReplicaSpecs": master})),
        classed(MPI_JOB, "policy", &last).spec(json!({"runPolicy": {"schedulingPolicy": {"priorityClass": first}}})),
        // Its submitter has no class, and is no part of the gang.
        classed(RAY_JOB, "ray", &first).whole(),
    ] {
        let workload = story.submit(work).workload();
        workload.waits_for("ExceedsMaxQuota");
        assert_eq!(workload.now().number("/spec/priority"), 7, "{}", workload.name);
    }
}

#[test]
fn a_ray_job_that_waits_for_a_job_can_be_preempted() {
    let story = Story::begin().never_above(3, "cpu");
    let _controllers = story.stand_in_for(&[RAY_JOB, RAY_CLUSTER]);
    story.open(queue("main", 3).preempting());
    let session = three_pods(RAY_JOB, "session", pod(1)).spec(json!({"submissionMode": "InteractiveMode"}));
    let session = story.run(session.priority("low"), 3);
    let urgent = story.submit(job("urgent", 1, pod(3)).priority("high"));
    urgent.runs_after(1, &session);
    urgent.finish();
    session.runs(3);
}

#[test]
fn a_job_that_cleans_up_after_a_ray_cluster_queues_by_itself() {
    let story = Story::begin();
    story.label_namespace("muster.dev/manage-unlabelled");
    let _controller = story.stand_in_for(&[RAY_CLUSTER]);
    open_on_spot(&story, 4);
    let guarded = |finalizers: Value| json!({"metadata": {"finalizers": finalizers}});
    let ray = story.run(three_pods(RAY_CLUSTER, "ray", pod(1)).with(guarded(json!(["ray.io/clean-up"]))), 3);
    ray.delete(&DeleteParams::background());

    let mut template = ray.now()["spec"]["headGroupSpec"]["template"].clone();
    template["metadata"]["labels"][WORK] = "clean-up".into();
    let owner = json!({"apiVersion": RAY_CLUSTER.api_version, "kind": "RayCluster", "name": "ray", "uid": ray.uid, "controller": true});
    let metadata = json!({"labels": template["metadata"]["labels"], "ownerReferences": [owner]});
    let clean_up = manifest(JOB, "clean-up").with(json!({"metadata": metadata, "spec": {"template": template}}));
    let clean_up = story.submit(clean_up);
    assert_eq!(clean_up.now().label("kueue.x-k8s.io/queue-name"), "main");
    for pod in story.history().live_pods("ray") {
        story.object(POD, pod.name()).delete(&DeleteParams::default());
    }
    clean_up.runs(1);
    story.all(RAY_CLUSTER).patch("ray", &guarded(Value::Null)).unwrap();
}
