//! Tekton's runs, which have no pod templates and cannot be paused, and a controller that makes its own Workloads.

use muster_e2e::{WORK, kubelet};

use crate::support::{frameworks::*, *};

fn steps(cpus: u32) -> Value {
    json!({"steps": [{"name": "work", "computeResources": {"requests": {"cpu": cpus.to_string()}}}]})
}

fn run(kind: Kind, name: &str, spec: Value) -> Manifest {
    manifest(kind, name).spec(spec).queue("main").with(json!({"metadata": {"labels": {WORK: name}}}))
}

pub fn task_run(name: &str, cpus: u32) -> Manifest {
    run(TASK_RUN, name, json!({"taskSpec": steps(cpus)}))
}

/// One CPU at first, and then two tasks of two.
fn pipeline() -> Value {
    let task = |name: &str, cpus, after: &[&str]| json!({"name": name, "runAfter": after, "taskSpec": steps(cpus)});
    json!({"tasks": [task("fetch", 1, &[]), task("lint", 2, &["fetch"]), task("test", 2, &["fetch"])]})
}

pub fn pipeline_run(name: &str) -> Manifest {
    run(PIPELINE_RUN, name, json!({"pipelineSpec": pipeline()}))
}

#[test]
fn fifteen_task_runs_under_a_quota_of_ten_start_in_order() {
    let story = Story::begin().never_above(10, "cpu");
    let _controller = story.stand_in_for(&[TASK_RUN]);
    story.open(queue("main", 100));
    story.resource_quota(10, "cpu");
    let runs = Vec::from_iter((0..15).map(|n| story.submit(task_run(&format!("run-{n}"), 1))));
    story.has_pods(10, 0);
    runs[14].workload().waits_for("WaitingForResourceQuota");
    for (ending, next) in runs.iter().zip(&runs[10..]) {
        assert_eq!(next.now().text("/spec/status"), "TaskRunPending");
        ending.finish();
        next.runs(1);
    }
    runs[0].workload().reaches("Finished=True/Succeeded");
}

#[test]
fn a_pipeline_keeps_its_peak_from_the_next_and_its_parts_are_not_queued() {
    let story = Story::begin().never_above(6, "cpu");
    let _controllers = story.stand_in_for(&[PIPELINE_RUN, TASK_RUN]);
    let spot = story.global("spot");
    let flavor = json!({"nodeLabels": {"pool": "spot"}, "tolerations": [{"key": "spot", "operator": "Exists"}]});
    story.create(manifest(RESOURCE_FLAVOR, &spot).spec(flavor));
    story.open(queue("main", 100).flavors(&[&spot], &[("cpu", "100")]));
    story.resource_quota(6, "cpu");
    let first = story.submit(pipeline_run("first"));
    assert_eq!(first.runs(1)[0].text("/spec/nodeName"), "spot");
    assert_eq!(first.workload().charge("cpu"), 4000);
    let second = story.submit(pipeline_run("second"));
    assert_mentions(&second.is_held("WaitingForResourceQuota"), "has 2 of 6 free");

    first.finish();
    first.runs(2);
    first.finish();
    second.runs_after(1, &first);
    assert_eq!(story.workloads_made().len(), 2);
}

#[test]
fn preemption_stops_a_run_for_good_and_says_why() {
    let story = Story::begin().never_above(5, "cpu");
    let _controllers = story.stand_in_for(&[PIPELINE_RUN, TASK_RUN]);
    story.open(queue("main", 5).preempting());
    let slow = |run: Manifest| run.priority("low").annotated(kubelet::EXIT_SECONDS, "never");
    let victims = [story.run(slow(task_run("task", 1)), 1), story.run(slow(pipeline_run("pipeline")), 1)];
    let urgent = story.submit(job("urgent", 1, pod(5)).priority("high"));
    for (victim, status) in victims.iter().zip(["TaskRunCancelled", "CancelledRunFinally"]) {
        victim.drains(1);
        let stopped = victim.now();
        assert_eq!(stopped.text("/spec/status"), status);
        assert_mentions(stopped.text("/metadata/annotations/muster.dev~1stopped"), "Preempted for a Workload");
    }
    assert_mentions(victims[0].now().text("/spec/statusMessage"), urgent.workload().now().uid());
    for victim in &victims {
        victim.let_exit();
        victim.workload().reaches("Finished=True/Failed");
    }
    victims.iter().for_each(|victim| urgent.runs_after(1, victim));
}

#[test]
fn a_run_that_its_author_left_pending_stays_pending_and_queues_when_let_go() {
    let story = Story::begin();
    let _controllers = story.stand_in_for(&[PIPELINE_RUN, TASK_RUN]);
    story.open(queue("main", 4));
    let later = story.submit(pipeline_run("later").spec(json!({"status": "PipelineRunPending"})));
    let now = story.run(pipeline_run("now"), 1);
    assert_eq!((later.now().text("/spec/status"), story.workloads_made().len()), ("PipelineRunPending", 1));

    later.edit(json!({"status": null}));
    assert!(later.workload().waits_for("WaitingForQuota").starts_with("ClusterQueue"), "it counts no pods");
    let refusal = later.try_edit(json!({"status": "StoppedRunFinally"})).unwrap_err();
    assert_mentions(&refusal.to_string(), "only Muster may release a PipelineRun");
    now.edit(json!({"status": "Cancelled"}));
    later.runs_after(1, &now);
}

#[test]
fn a_run_that_is_cancelled_leaves_the_line_before_its_controller_has_ended_it() {
    let story = Story::begin();
    let _no_controller = story.stand_in_for(&[]);
    story.open(queue("main", 1));
    let first = story.run(job("first", 1, pod(1)), 1);
    let cancelled = story.submit(task_run("cancelled", 1));
    cancelled.workload().waits_for("WaitingForQuota");
    cancelled.edit(json!({"status": "TaskRunCancelled"}));
    cancelled.workload().waits_for("Suspended");
    let next = story.submit(job("next", 1, pod(1)));
    first.finish();
    next.runs_after(1, &first);
}

#[test]
fn a_reference_is_followed_until_the_run_is_admitted() {
    let story = Story::begin();
    let _controller = story.stand_in_for(&[]);
    story.open(queue("main", 10));
    let by_name = story.submit(run(PIPELINE_RUN, "by-name", json!({"pipelineRef": {"name": "ci"}})));
    assert_eq!(by_name.workload().waits_for("Misconfigured"), "Pipeline ci does not exist");
    let task = story.create(manifest(TASK, "build").spec(steps(3)));
    story.create(manifest(PIPELINE, "ci").spec(json!({"tasks": [{"name": "build", "taskRef": {"name": "build"}}]})));
    assert_eq!(by_name.workload().charge("cpu"), 3000);
    task.edit(steps(9));

    let remote = story.submit(run(TASK_RUN, "remote", json!({"taskRef": {"resolver": "git"}})));
    assert_mentions(&remote.workload().waits_for("Misconfigured"), "the annotation muster.dev/requests");
    let figure = json!({"metadata": {"annotations": {"muster.dev/requests": "{cpu: 7}"}}});
    story.all(TASK_RUN).patch("remote", &figure).unwrap();
    assert_eq!(remote.workload().charge("cpu"), 7000);
    assert_eq!(
        by_name.until("has started", |run| run.text("/spec/status").is_empty()).label("muster.dev/work-uid"),
        by_name.uid
    );
}

#[test]
fn a_run_waits_for_room_for_its_volume_claims() {
    let story = Story::real();
    let _controllers = story.stand_in_for(&[PIPELINE_RUN, TASK_RUN]);
    story.open(queue("main", 0).quotas(&[("cpu", "100"), ("memory", "1Gi")]));
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let quota = story.resource_quota_of(json!({"hard": {"persistentvolumeclaims": "1", "requests.storage": "5Gi"}}));
    let claims = Kind { api_version: "v1", name: "PersistentVolumeClaim", namespaced: true };
    story.create(manifest(claims, "taken").with(claim.clone()));
    quota.until("is full", |quota| quota.text("/status/used/persistentvolumeclaims") == "1");
    story.run(task_run("plain", 1), 1);

    let workspaces = json!({"workspaces": [{"name": "source", "volumeClaimTemplate": claim}]});
    let runs = [pipeline_run("pipeline"), task_run("task", 1)].map(|run| story.submit(run.spec(workspaces.clone())));
    for run in &runs {
        assert_mentions(&run.workload().waits_for("WaitingForResourceQuota"), "persistentvolumeclaims");
    }
    quota.edit(json!({"hard": {"persistentvolumeclaims": "3"}}));
    for run in &runs {
        run.runs(1);
    }
}

#[test]
fn a_pod_beyond_the_figure_that_its_run_states_waits_for_room() {
    let story = Story::begin();
    let _controller = story.stand_in_for(&[TASK_RUN]);
    story.open(queue("main", 6));
    let other = story.run(job("other", 1, pod(3)), 1);
    let remote = run(TASK_RUN, "remote", json!({"taskRef": {"resolver": "git"}, "resolved": steps(5)}));
    let remote = story.submit(remote.annotated("muster.dev/requests", "{cpu: 1}"));
    let pod = story.object(POD, "remote-pod");
    pod.until("is made", |_| true);
    story.settle();
    assert_eq!(pod.now().text("/spec/schedulingGates/0/name"), "muster.dev/replacement");
    other.finish();
    remote.runs(1);
}

/// A Gadget has no description. Its pods inherit its queue label, as Tekton's do.
#[test]
fn a_controller_can_apply_workloads_of_its_own_and_its_pods_are_not_queued_again() {
    let story = Story::real();
    story.install_crds("widgets");
    let _controller = story.stand_in_for(&[GADGET]);
    story.open(queue("main", 1));
    let gadget = story.submit(run(GADGET, "ci", json!({"taskSpec": steps(1), "status": "TaskRunPending"})));
    let digest = sha1_smol::Sha1::from(format!("Gadget\nexample.com\nci\n{}", gadget.uid)).digest().to_string();
    let owner = json!({"apiVersion": GADGET.api_version, "kind": "Gadget", "name": "ci", "uid": gadget.uid, "controller": true});
    let applied = workload(&format!("gadget-ci-{}", &digest[..5]), 1, pod(1)).with(
        json!({"apiVersion": WORKLOAD.api_version, "kind": "Workload", "metadata": {"ownerReferences": [owner]}}),
    );
    let own = story.object(WORKLOAD, applied.body.name());
    let apply = || story.all(WORKLOAD).apply("gadgets", &applied.body).unwrap();
    apply();
    own.reaches("Admitted=True");
    assert!(apply().shows("Admitted=True"), "applying it again keeps its admission");

    gadget.edit(json!({"status": null}));
    gadget.runs(1);
    assert_eq!(story.workloads_made().len(), 1);
    let next = story.submit(job("next", 1, pod(1)));
    next.workload().waits_for("WaitingForQuota");
    let finished = json!({"type": "Finished", "status": "True", "reason": "Succeeded", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    story.all(WORKLOAD).apply_status(&own.name, "gadgets", json!({"conditions": [finished]})).unwrap();
    next.runs(1);
    assert!(own.now().shows("Admitted=True"));
}
