//! The kinds that are queued by a description and have pod templates.

mod edits;
mod frameworks;
mod lifetime;

use muster_e2e::{Operator, WORK};

use crate::support::{frameworks::*, *};

/// Three pods of this template, and for a RayJob its submitter too. None is created held.
pub fn three_pods(kind: Kind, name: &str, template: Template) -> Manifest {
    let template = template.labelled(WORK, name).0;
    let group = |replicas: u32| json!({"groupName": "Workers", "replicas": replicas, "template": template});
    let cluster = json!({"headGroupSpec": {"template": template}, "workerGroupSpecs": [group(2)]});
    let job = |name: &str, pods: u32| {
        // Some users label the Jobs too.
        let metadata = json!({"labels": {"kueue.x-k8s.io/queue-name": "main"}});
        json!({"name": name, "template": {"metadata": metadata, "spec": {"parallelism": pods, "template": template}}})
    };
    let spec = match kind {
        JOB_SET => json!({"replicatedJobs": [job("leader", 1), job("workers", 2)]}),
        RAY_JOB => json!({"shutdownAfterJobFinishes": true, "rayClusterSpec": cluster}),
        RAY_CLUSTER => cluster,
        PY_TORCH_JOB => json!({"pytorchReplicaSpecs": {"Master": group(1), "Worker": group(2)}}),
        TF_JOB => json!({"tfReplicaSpecs": {"Chief": group(1), "PS": group(1), "Worker": group(1)}}),
        XG_BOOST_JOB => json!({"xgbReplicaSpecs": {"Master": group(1), "Worker": group(2)}}),
        PADDLE_JOB => json!({"paddleReplicaSpecs": {"Master": group(1), "Worker": group(2)}}),
        JAX_JOB => json!({"jaxReplicaSpecs": {"Worker": group(3)}}),
        MPI_JOB => json!({"mpiReplicaSpecs": {"Launcher": group(1), "Worker": group(2)}}),
        _ => json!({"size": 3, "template": template}),
    };
    manifest(kind, name).spec(spec).queue("main")
}

/// Creates a flavor for the tainted node `spot`, and returns its name.
pub fn spot_flavor(story: &Story) -> String {
    let spec = json!({"nodeLabels": {"pool": "spot"}, "tolerations": [{"key": "spot", "operator": "Exists"}]});
    story.create(manifest(RESOURCE_FLAVOR, &story.global("spot")).spec(spec)).name
}

fn open_on_spot(story: &Story, cpus: u32) {
    story.open(queue("main", 0).flavors(&[&spot_flavor(story)], &[("cpu", &cpus.to_string()), ("memory", "1Gi")]));
}

/// It runs, is preempted, stays charged while its pods stop, comes back and ends, all through one Workload.
#[track_caller]
fn goes_through_the_cycle(story: Story, kinds: &[Kind], own_submitter: bool) {
    let story = story.never_above(4, "cpu");
    let _controllers = story.stand_in_for(kinds);
    story.open(queue("main", 4).preempting());
    let (mut manifest, mut pods) = (three_pods(kinds[0], "train", pod(1).lingering()).priority("low"), 3);
    if own_submitter {
        let submitter = pod(1).lingering().labelled(WORK, "train").0;
        (manifest, pods) = (manifest.spec(json!({"submitterPodTemplate": submitter})), 4);
    }
    let train = story.run(manifest, pods);
    assert_eq!(train.workload().charge("cpu"), pods as i128 * 1000);

    let urgent = story.submit(job("urgent", 1, pod(4)).priority("high"));
    train.drains(pods);
    urgent.workload().waits_for("WaitingForPreemptedWorkloads");
    train.let_exit();
    urgent.runs_after(1, &train);
    assert!(!train.now()["spec"].to_string().contains("muster.dev/work-uid"), "its templates are restored");

    urgent.finish();
    train.runs(pods);
    if kinds[0] == RAY_CLUSTER {
        train.delete(&DeleteParams::background());
        train.drains(pods);
        story.submit(job("next", 1, pod(4))).is_held("WaitingForQuota");
        train.let_exit();
        train.workload().disappears();
    } else {
        train.finish();
        train.workload().reaches("Finished=True/Succeeded");
        let made = story.workloads_made();
        assert_eq!(made.len(), 2, "a part of it was queued again: {made:?}");
    }
}

#[test]
fn a_job_set() {
    goes_through_the_cycle(Story::real(), &[JOB_SET], false);
}

#[test]
fn a_ray_job() {
    goes_through_the_cycle(Story::begin(), &[RAY_JOB, RAY_CLUSTER], true);
}

#[test]
fn a_ray_cluster() {
    goes_through_the_cycle(Story::begin(), &[RAY_CLUSTER], false);
}

#[test]
fn a_py_torch_job() {
    goes_through_the_cycle(Story::begin(), &[PY_TORCH_JOB], false);
}

#[test]
fn the_other_jobs_of_the_training_operator_take_turns() {
    let kinds = [TF_JOB, XG_BOOST_JOB, PADDLE_JOB, JAX_JOB];
    let story = Story::begin().never_above(3, "cpu");
    let _controllers = story.stand_in_for(&kinds);
    story.open(queue("main", 3));
    for kind in kinds {
        let train = story.run(three_pods(kind, &kind.name.to_lowercase(), pod(1)), 3);
        assert_eq!(train.workload().charge("cpu"), 3000);
        train.finish();
        train.workload().reaches("Finished=True/Succeeded");
    }
}

#[test]
fn a_kind_that_no_description_fits_is_refused_unless_its_pods_are_queued() {
    let story = Story::real();
    let first = Kind { api_version: "kubeflow.org/v1", ..MPI_JOB };
    let (all, train) = (story.all(first), manifest(first, "train"));
    let with = |template: Template| train.clone().spec(json!({"roles": [{"template": template.0}]}));
    let refusal = all.dry_run(with(pod(1)).queue("main").body).unwrap_err();
    assert_mentions(&refusal.to_string(), "does not queue this MPIJob");
    all.dry_run(with(pod(1).labelled("kueue.x-k8s.io/queue-name", "main")).queue("main").body).unwrap();

    all.create(with(pod(1)).body).unwrap();
    let refusal = all.patch("train", &train.clone().queue("main").body).unwrap_err();
    assert_mentions(&refusal.to_string(), "does not queue this MPIJob");
}

#[test]
fn an_mpi_job() {
    goes_through_the_cycle(Story::begin(), &[MPI_JOB], false);
}

#[test]
fn a_flavor_reaches_every_pod_and_a_default_submitter_too() {
    let story = Story::begin();
    let _controllers = story.stand_in_for(&[RAY_JOB, RAY_CLUSTER]);
    open_on_spot(&story, 4);
    let train = story.run(three_pods(RAY_JOB, "train", pod(1)), 3);
    assert_eq!(train.workload().charge("cpu"), 3500);
    story.has_pods(4, 0);
    assert!(story.all(POD).list("").unwrap().iter().all(|pod| pod.text("/spec/nodeName") == "spot"));

    let moved =
        json!({"rayClusterSpec": {"headGroupSpec": {"template": {"spec": {"nodeSelector": {"pool": "steady"}}}}}});
    assert_mentions(&train.try_edit(moved).unwrap_err().to_string(), "node selectors of work that has started");
}

#[test]
fn a_resource_quota_holds_it_whole_and_a_gang_needs_nodes_too() {
    let story = Story::begin();
    let _controllers = story.stand_in_for(&[PY_TORCH_JOB]);
    story.open(queue("main", 100));
    let quota = story.resource_quota(2, "cpu");
    let nowhere = pod(1).spec(json!({"nodeSelector": {"pool": "absent"}}));
    let gang = story.submit(three_pods(PY_TORCH_JOB, "gang", nowhere).whole());
    let train = story.submit(three_pods(PY_TORCH_JOB, "train", pod(1)));
    assert_mentions(&train.is_held("WaitingForResourceQuota"), "3 requests.cpu");
    train.edit(json!({"runPolicy": {"suspend": false}}));
    assert_eq!(train.now()["spec"]["runPolicy"]["suspend"], true);

    quota.edit(json!({"hard": {"requests.cpu": "6"}}));
    train.runs(3);
    gang.workload().waits_for("WaitingForNodes");
    assert_eq!(gang.pods_made(), 0);
}

#[test]
fn what_cannot_be_queued_is_refused_or_says_why() {
    let story = Story::begin();
    let _controllers = story.stand_in_for(&[RAY_CLUSTER]);
    story.open(queue("main", 4));
    let cluster = three_pods(RAY_CLUSTER, "ray", pod(1));
    let elastic = cluster.clone().spec(json!({"enableInTreeAutoscaling": true}));
    assert_mentions(&story.all(RAY_CLUSTER).create(elastic.body).unwrap_err().to_string(), "needs the annotation");

    let ray = story.submit(cluster.clone().set("/spec/workerGroupSpecs/0/groupName", "head".into()));
    assert_eq!(ray.workload().waits_for("Misconfigured"), "Two of its pod sets are named head");
    ray.edit(cluster.body["spec"].clone());
    ray.runs(3);

    let head = json!({"template": {"spec": {"nodeSelector": {"pool": "spot"}}}});
    let refusal = ray.try_edit(json!({"suspend": true, "headGroupSpec": head})).unwrap_err();
    assert_mentions(&refusal.to_string(), "annotate it muster.dev/paused=true first");
}

#[test]
fn a_kind_of_ones_own_comes_and_goes_and_is_charged_across_a_restart() {
    let story = Story::real_alone().never_above(3, "cpu");
    story.open(queue("main", 3));
    story.install_crds("widgets");
    let controller = story.stand_in_for(&[WIDGET]);
    let first = story.run(three_pods(WIDGET, "first", pod(1)), 3);
    let second = story.submit(three_pods(WIDGET, "second", pod(1).lingering()));
    second.workload().waits_for("WaitingForQuota");
    story.kill_muster();
    story.start_muster(&[]);
    first.finish();
    second.runs_after(3, &first);
    assert_eq!((first.pods_made(), first.now().text("/spec/mode")), (3, "Go"));

    // Its pods outlive the kind.
    drop(controller);
    server().kubectl(&["delete", "crd", "widgets.example.com"]).unwrap();
    let next = story.submit(job("next", 1, pod(3)));
    next.is_held("WaitingForQuota");
    second.finish();
    next.runs_after(1, &second);
}

#[test]
fn a_bad_description_stops_the_start_and_names_its_field() {
    let flag = KINDS.replace("/spec/size", "spec.size");
    let output = std::process::Command::new(Operator::binary().unwrap()).args(["run", &flag]).output().unwrap();
    assert!(!output.status.success());
    assert_mentions(str::from_utf8(&output.stderr).unwrap(), "in --kinds, Widget.podSets[0].count[0].field");
}
