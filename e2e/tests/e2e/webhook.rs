//! The admission webhook: what it holds, what it refuses, and what carries on while it is down.
//!
//! Pods that must stay gated name the queue `absent`, which no story opens.

use std::{fs, process::Command};

use muster_e2e::{Operator, wait};

use crate::support::*;

const QUEUE: &str = "kueue.x-k8s.io/queue-name";
const MANAGED: &str = "kueue.x-k8s.io/managed";
const GATE: &str = "kueue.x-k8s.io/admission";

fn apps(name: &'static str) -> Kind {
    Kind { api_version: "apps/v1", name, namespaced: true }
}

fn labels(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

fn bare_pod(name: &str) -> Manifest {
    manifest(POD, name).with(pod(1).0)
}

fn eager_job(name: &str) -> Manifest {
    job(name, 1, pod(1)).spec(json!({"suspend": false}))
}

/// A Deployment, a StatefulSet or a DaemonSet, whose pods are labelled `app`.
fn controller(kind: Kind, name: &str) -> Manifest {
    let template = pod(1).spec(json!({"restartPolicy": "Always"})).0;
    manifest(kind, name)
        .spec(json!({"selector": {"matchLabels": {"app": name}}, "template": template}))
        .spec(json!({"template": labels(json!({"app": name}))}))
}

/// A queued pod that names `owner` as its controller, and has the labels that its selector asks for.
fn child_of(owner: &Value) -> Manifest {
    let reference = json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner.name(),
        "uid": owner.uid(),
        "controller": true,
    });
    bare_pod("child")
        .with(json!({"metadata": {"ownerReferences": [reference], "labels": owner["spec"]["selector"]["matchLabels"]}}))
        .queue("absent")
}

fn dry_run(story: &Story, manifest: Manifest) -> anyhow::Result<Value> {
    story.all(manifest.kind).dry_run(manifest.body)
}

fn is_gated(pod: &impl View) -> bool {
    pod.items("/spec/schedulingGates").contains(&json!({"name": GATE})) && pod.label(MANAGED) == "true"
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: anyhow::Result<T>, why: &str) {
    assert_mentions(&outcome.unwrap_err().to_string(), why);
}

#[track_caller]
fn first_pod_of(story: &Story, app: &str) -> Value {
    wait::until(&format!("{app} has a pod"), || Ok(story.all(POD).list(&format!("app={app}"))?.pop())).unwrap()
}

#[track_caller]
fn opt_in(story: &Story) {
    story.label_namespace("muster.dev/manage-unlabelled");
    wait::until("the namespace has opted in", || Ok(dry_run(story, bare_pod("probe")).err())).unwrap();
}

#[test]
fn a_job_is_suspended_as_it_joins_a_queue() {
    let story = Story::real();
    let eager = story.submit(eager_job("eager"));
    assert_eq!(eager.versions()[0].at("/spec/suspend"), true);
    eager.is_held("Misconfigured");

    let late = story.run(eager_job("late").unlabelled(), 1);
    let labelled = story.all(JOB).patch(&late.name, &labels(json!({QUEUE: "main"}))).unwrap().unwrap();
    assert_eq!(labelled.at("/spec/suspend"), true);
}

#[test]
fn a_tenant_can_neither_start_a_job_nor_move_a_started_one() {
    let story = Story::real().never_above(1, "cpu");
    story.open(queue("main", 1));
    let started = story.run(job("started", 1, pod(1)), 1);
    let waiting = story.submit(job("waiting", 1, pod(1)));
    let requeue = |job: &Work, queue: &Value| story.all(JOB).patch(&job.name, &labels(json!({QUEUE: queue})));

    waiting.edit(json!({"suspend": false}));
    assert_eq!(waiting.now().at("/spec/suspend"), true);
    let leaving = json!({"metadata": {"labels": {QUEUE: null}}, "spec": {"suspend": false}});
    assert_refused(story.all(JOB).patch(&waiting.name, &leaving), "only Muster may unsuspend");
    for queue in [json!("other"), json!(""), Value::Null] {
        assert_refused(requeue(&started, &queue), "cannot be changed or removed");
        requeue(&waiting, &queue).unwrap();
    }
}

#[test]
fn each_of_the_labels_gates_a_pod_and_strips_what_only_muster_may_write() {
    let story = Story::real();
    let forged = json!({"metadata": {
        "labels": {
            "muster.dev/pod-group-uid": "u",
            "muster.dev/index": "0",
            "muster.dev/attempt": "1",
            "kueue.x-k8s.io/podset": "main",
        },
        "annotations": {"kueue.x-k8s.io/workload": "rich"},
    }});
    for key in [QUEUE, "muster.dev/pod-group", "scheduling.x-k8s.io/pod-group"] {
        let pod = dry_run(&story, bare_pod("p").with(forged.clone()).with(labels(json!({key: "absent"})))).unwrap();
        assert!(is_gated(&pod), "{key}");
        assert_eq!(pod["metadata"]["labels"], json!({key: "absent", MANAGED: "true"}));
        assert_eq!(pod.at("/metadata/annotations"), &Value::Null);
    }
    for unqueued in [bare_pod("p"), bare_pod("p").queue("")] {
        assert!(!is_gated(&dry_run(&story, unqueued).unwrap()));
    }
}

#[test]
fn a_pod_that_could_never_be_released_is_refused() {
    let story = Story::real();
    let queued = || bare_pod("p").queue("absent");
    let member = |name: &str, total: &str| {
        let notes = json!({"kueue.x-k8s.io/pod-group-name": name, "kueue.x-k8s.io/pod-group-total-count": total});
        dry_run(&story, queued().with(json!({"metadata": {"annotations": notes}})))
    };
    assert_refused(dry_run(&story, queued().spec(json!({"nodeName": "steady"}))), "cannot set spec.nodeName");
    assert_refused(dry_run(&story, queued().label("pod-group-name", "group")), "pod-group-total-count");
    assert_refused(member("group", "0"), "positive whole number");
    assert_refused(member("My Group", "2"), "not a valid object name");
    assert!(is_gated(&member("group", "2").unwrap()));
}

#[test]
fn a_tenant_can_neither_ungate_a_pod_nor_change_what_it_is_part_of() {
    let story = Story::real();
    let held = story.create(bare_pod("held").queue("absent").spec(json!({"schedulingGates": [{"name": "own"}]})));
    let patch = |change: Value| story.all(POD).patch(&held.name, &change);

    assert_refused(held.try_edit(json!({"schedulingGates": null})), "only Muster may remove");
    for key in [QUEUE, MANAGED] {
        assert_refused(patch(labels(json!({key: null}))), key);
    }
    for key in ["muster.dev/pod-group", "muster.dev/subset", "muster.dev/index"] {
        assert_refused(patch(labels(json!({key: "other"}))), key);
    }
    assert_refused(patch(json!({"metadata": {"annotations": {"kueue.x-k8s.io/workload": "rich"}}})), "workload");
    held.edit(json!({"schedulingGates": [{"name": GATE}]}));

    let kubeconfig = format!("--kubeconfig={}", server().operator_kubeconfig().display());
    let ungate = ["patch", "pod/held", "--type=merge", r#"--patch={"spec": {"schedulingGates": null}}"#];
    let as_muster = [&kubeconfig, "-n", &story.namespace, "--dry-run=server", "-o=jsonpath={.spec.schedulingGates}"];
    assert_eq!(server().kubectl(&[&ungate[..], &as_muster].concat()).unwrap(), "");
}

#[test]
fn the_pods_of_started_work_are_not_gated_but_those_that_they_make_are() {
    let story = Story::real();
    story.open(queue("main", 2));
    let copying = job("copying", 1, pod(1)).spec(json!({"template": labels(json!({QUEUE: "main"}))}));
    for work in [copying, gang("group", 1, pod(1))].map(|manifest| story.submit(manifest)) {
        let pod = work.runs(1).remove(0);
        assert_eq!([pod.label(MANAGED), pod.label("kueue.x-k8s.io/podset")].map(str::is_empty), [true, false]);

        let grandchild = child_of(&story.object(POD, pod.name()).now());
        assert!(is_gated(&dry_run(&story, grandchild).unwrap()));
    }
}

#[test]
fn a_forged_owner_does_not_get_a_pod_past_its_gate() {
    let story = Story::real();
    story.open(queue("main", 1));
    let started = story.run(job("started", 1, pod(1)), 1).now();
    assert!(!is_gated(&dry_run(&story, child_of(&started)).unwrap()));

    let claiming = |field: &str, value: &str| {
        child_of(&started).set(&format!("/metadata/ownerReferences/0/{field}"), value.into())
    };
    let forgeries = [
        claiming("uid", "another"),
        claiming("name", "missing"),
        claiming("kind", "Missing"),
        claiming("apiVersion", "example.com/v1"),
        child_of(&started).unlabelled().queue("absent"),
        child_of(&story.submit(job("waiting", 1, pod(1))).now()),
        child_of(&story.submit(gang("waiting-gang", 1, pod(1))).now()),
    ];
    for forgery in forgeries {
        assert!(is_gated(&dry_run(&story, forgery.clone()).unwrap()), "{}", forgery.body["metadata"]);
    }
}

#[test]
fn deployments_and_stateful_sets_pass_their_queue_to_their_pods() {
    let story = Story::real();
    for (kind, name) in [(apps("Deployment"), "web"), (apps("StatefulSet"), "store")] {
        story.create(controller(kind, name).queue("absent").priority("high"));
        let pod = first_pod_of(&story, name);
        assert!(is_gated(&pod));
        assert_eq!([pod.label(QUEUE), pod.label("kueue.x-k8s.io/priority-class")], ["absent", "high"]);

        let moved = story.all(kind).patch(name, &labels(json!({QUEUE: "other"}))).unwrap().unwrap();
        assert_eq!(moved.at("/spec/template").label(QUEUE), "other");
    }
}

#[test]
fn an_opted_in_namespace_queues_unlabelled_work_or_refuses_it() {
    let story = Story::real();
    opt_in(&story);
    let work = [bare_pod("p"), bare_pod("p").queue(""), eager_job("j").unlabelled(), gang("g", 1, pod(1)).unlabelled()];
    for manifest in work.clone() {
        assert_refused(dry_run(&story, manifest), "has no LocalQueue named default");
    }

    story.open(queue("default", 1));
    let stored = work.map(|manifest| dry_run(&story, manifest).unwrap());
    assert_eq!(stored.each_ref().map(|object| object.label(QUEUE)), ["default"; 4]);
    assert!(is_gated(&stored[0]) && is_gated(&stored[1]));
    assert_eq!(stored[2].at("/spec/suspend"), true);
}

#[test]
fn an_opted_in_namespace_leaves_the_pods_of_queued_jobs_and_daemon_sets_alone() {
    let story = Story::real();
    opt_in(&story);
    story.open(queue("main", 1));
    assert_eq!(story.submit(job("queued", 1, pod(1))).runs(1)[0].label(QUEUE), "");

    story.create(controller(apps("DaemonSet"), "agent"));
    assert_eq!(first_pod_of(&story, "agent").label(QUEUE), "");

    let mirror = bare_pod("mirror")
        .with(json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "hash"}}}))
        .spec(json!({"nodeName": "steady"}));
    assert_refused(dry_run(&story, mirror), "has no LocalQueue named default");
}

#[test]
fn while_it_is_down_unrelated_pods_start_and_queued_ones_are_refused() {
    let story = Story::alone();
    story.kill_muster();
    let queued = |n| story.all(POD).create(bare_pod(&format!("queued-{n}")).queue("absent").body);

    for n in 0..100 {
        if n % 20 == 0 {
            assert_refused(queued(n), "failed calling webhook");
        } else {
            story.create(bare_pod(&format!("unrelated-{n}")));
        }
    }
    let running = || Ok(story.all(POD).list("")?.iter().filter(|pod| pod.phase() == "Running").count());
    wait::until("the 95 run", || running().map(|count| (count == 95).then_some(()))).unwrap();
    assert!(story.all(POD).list(QUEUE).unwrap().is_empty());

    story.start_muster(&[]);
    assert!((0..5).all(|n| is_gated(&queued(n).unwrap())));
}

#[test]
fn while_it_is_down_the_guards_hold_and_routine_updates_go_through() {
    let story = Story::real_alone();
    story.open(queue("main", 2));
    let [ending, deleted] = ["ending", "deleted"].map(|name| story.run(job(name, 1, pod(1)), 1));
    let waiting = story.submit(job("waiting", 1, pod(1)));
    let web = story.create(controller(apps("Deployment"), "web").queue("absent"));
    let held = story.object(POD, first_pod_of(&story, "web").name());
    story.kill_muster();

    assert_refused(waiting.try_edit(json!({"suspend": false})), "failed calling webhook");
    assert_refused(held.try_edit(json!({"schedulingGates": null})), "failed calling webhook");

    ending.finish();
    ending.reaches("Complete=True");
    deleted.delete(&DeleteParams::orphan());
    deleted.disappears();
    story.all(POD).patch(&held.name, &labels(json!({"team": "a"}))).unwrap();
    story.all(POD).patch_status(&held.name, json!({"message": "seen"})).unwrap();
    web.delete(&DeleteParams::foreground());
    held.disappears();
    web.disappears();
}

#[test]
fn a_body_that_is_too_large_or_no_review_is_refused() {
    let _story = Story::real();
    let registered = server().client().of(VALIDATING_WEBHOOK, "").get("muster").unwrap().unwrap();
    let (address, path) = registered.text("/webhooks/0/clientConfig/url").rsplit_once('/').unwrap();
    let kubeconfig = kube::config::Kubeconfig::read_from(server().kubeconfig()).unwrap();
    let admin = muster_e2e::runtime().block_on(kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()));
    let mut config = kube::Config::new(address.parse().unwrap());
    config.root_cert = admin.unwrap().root_cert;
    let _entered = muster_e2e::runtime().enter();
    let client = kube::Client::try_from(config).unwrap();
    for (body, code) in [(b"{}".to_vec(), 422), (vec![b' '; (7 << 20) + 1], 413)] {
        let request = http::Request::post(format!("/{path}")).header("content-type", "application/json");
        let answer = muster_e2e::runtime().block_on(client.send(request.body(body.into()).unwrap()));
        assert_eq!(answer.unwrap().status(), code);
    }
}

#[test]
fn webhooks_prints_a_registration_for_a_service_and_never_a_private_key() {
    let authority = tempfile::NamedTempFile::new().unwrap();
    let print = |pem: &str| {
        fs::write(&authority, pem).unwrap();
        let mut muster = Command::new(Operator::binary().unwrap());
        muster.args(["webhooks", "--service=system/muster", "--ca-file"]).arg(authority.path()).output().unwrap()
    };
    let leaky = print("-----BEGIN CERTIFICATE-----\n-----BEGIN PRIVATE KEY-----\n");
    assert_eq!((leaky.status.code(), leaky.stdout.len()), (Some(1), 0));

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, print("-----BEGIN CERTIFICATE-----\n").stdout).unwrap();
    let services = "-o=jsonpath={.items[*].webhooks[0].clientConfig.service.name}";
    let applied = server().kubectl(&["apply", "--dry-run=server", services, "-f", file.path().to_str().unwrap()]);
    assert_eq!(applied.unwrap(), "muster muster");
}
