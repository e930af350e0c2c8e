//! The built-in check that files ProvisioningRequests. The tests play the autoscaler, by setting its conditions.

use muster_e2e::wait;

use crate::support::{frameworks::*, *};

const KUEUE: &str = "kueue.x-k8s.io/v1beta2";
const CHECK: Kind = Kind { api_version: KUEUE, name: "AdmissionCheck", namespaced: false };
const CONFIG: Kind = Kind { api_version: KUEUE, name: "ProvisioningRequestConfig", namespaced: false };
const REQUEST: Kind = Kind { api_version: "autoscaling.x-k8s.io/v1", name: "ProvisioningRequest", namespaced: true };
const CLASS: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";

fn uninstall_requests() {
    server().kubectl(&["delete", "--ignore-not-found", "-f", "e2e/crds/provisioningrequests.yaml"]).unwrap();
}

fn config(story: &Story) -> Manifest {
    manifest(CONFIG, &story.global("nodes")).spec(json!({"provisioningClassName": CLASS}))
}

fn check(story: &Story) -> Manifest {
    let name = story.global("nodes");
    let parameters = json!({"apiGroup": "kueue.x-k8s.io", "kind": CONFIG.name, "name": name});
    manifest(CHECK, &name)
        .spec(json!({"controllerName": "kueue.x-k8s.io/provisioning-request", "parameters": parameters}))
}

/// Opens the queue `main` under the check, with a flavor that selects the steady nodes.
pub fn open<'s>(story: &'s Story, config_spec: Value) -> Object<'s> {
    let checked = activate(story, config_spec);
    let flavor = manifest(RESOURCE_FLAVOR, &story.global("steady")).spec(json!({"nodeLabels": {"pool": "steady"}}));
    let main = queue("main", 0).flavors(&[&story.create(flavor).name], &[("cpu", "8")]);
    story.open(main.spec(checked))
}

/// Creates the check, and returns the part of a ClusterQueue's spec that names it.
pub fn activate(story: &Story, config_spec: Value) -> Value {
    story.install_crds("provisioningrequests");
    story.create(config(story).spec(config_spec));
    let check = story.create(check(story));
    check.reaches("Active=True");
    json!({"admissionChecksStrategy": {"admissionChecks": [{"name": check.name}]}})
}

pub fn request<'s>(story: &'s Story, workload: &Object, attempt: u32) -> Object<'s> {
    let request = story.object(REQUEST, &format!("{}-{}-{attempt}", workload.name, story.global("nodes")));
    request.until("is filed", |_| true);
    request
}

pub fn autoscaler_sets(story: &Story, request: &Object, holding: &[&str]) {
    let condition = |kind| {
        json!({
            "type": kind, "status": "True", "reason": kind, "message": format!("the autoscaler says {kind}"),
            "lastTransitionTime": "2024-01-01T00:00:00Z",
        })
    };
    let conditions: Vec<_> = holding.iter().map(condition).collect();
    let status = json!({"conditions": conditions, "provisioningClassDetails": {"Pool": "steady"}});
    story.all(REQUEST).patch_status(&request.name, status).unwrap();
}

fn once_checked(workload: &Object, state: &str, saying: &str) -> Value {
    let version = workload.once(&format!("has had a {state} check that says {saying:?}"), |workload| {
        let check = workload.at("/status/admissionChecks/0");
        check["state"] == state && check.text("/message").contains(saying)
    });
    version.at("/status/admissionChecks/0").clone()
}

fn nothing_stays_filed(story: &Story) {
    let is_clean = || Ok(story.all(REQUEST).list("")?.is_empty() && story.all(POD_TEMPLATE).list("")?.is_empty());
    wait::until("requests and templates are gone", || is_clean().map(|clean| clean.then_some(()))).unwrap();
}

#[test]
fn the_check_is_active_only_while_its_crd_and_its_config_exist() {
    let story = Story::real_alone();
    uninstall_requests();
    story.kill_muster();
    story.start_muster(&[]);
    let check = story.create(check(&story));
    assert_mentions(check.reaches("Active=False/CRDNotInstalled").message("Active"), "provisioningrequests");

    story.install_crds("provisioningrequests");
    assert_mentions(check.reaches("Active=False/BadParametersRef").message("Active"), "does not exist");
    story.create(config(&story));
    check.reaches("Active=True");
    uninstall_requests();
    check.reaches("Active=False/CRDNotInstalled");
}

#[test]
fn a_config_gets_its_defaults_and_cannot_ask_for_merging() {
    let story = Story::real();
    let stored = story.all(CONFIG).dry_run(config(&story).body).unwrap();
    let defaults = json!({"backoffLimitCount": 3, "backoffBaseSeconds": 60, "backoffMaxSeconds": 1800});
    assert_eq!(stored["spec"]["retryStrategy"], defaults);

    let merging = config(&story).spec(json!({"podSetMergePolicy": "IdenticalPodTemplates"}));
    assert_mentions(&story.all(CONFIG).dry_run(merging.body).unwrap_err().to_string(), "podSetMergePolicy");
}

#[test]
fn a_gang_files_one_request_and_starts_on_the_nodes_that_it_gets() {
    let story = Story::real();
    let selector = json!([{"key": "pool", "valueFromProvisioningClassDetail": "Pool"}]);
    open(&story, json!({"parameters": {"a": "config", "b": "config"}, "podSetUpdates": {"nodeSelector": selector}}));
    let subsets = json!([
        {"name": "launcher", "template": pod(0).resources(json!({"limits": {"cpu": "2"}})).0},
        {"name": "worker", "replicas": 3, "template": pod(1).0},
    ]);
    let annotated = json!({"metadata": {"annotations": {"provreq.kueue.x-k8s.io/b": "group"}}});
    let train = story.submit(gang("train", 1, pod(1)).spec(json!({"subsets": subsets})).with(annotated));
    let workload = train.workload();

    let request = request(&story, &workload, 1);
    let [launcher, worker] = ["launcher", "worker"].map(|set| format!("ppt-{}-{set}", request.name));
    let sets = json!([
        {"podTemplateRef": {"name": launcher}, "count": 1},
        {"podTemplateRef": {"name": worker}, "count": 3},
    ]);
    let parameters = json!({"a": "config", "b": "group"});
    assert_eq!(
        request.now()["spec"],
        json!({"provisioningClassName": CLASS, "parameters": parameters, "podSets": sets})
    );
    let template = story.object(POD_TEMPLATE, &launcher).now();
    assert_eq!(template.text("/template/spec/nodeSelector/pool"), "steady");
    assert_eq!(template["template"].requested("cpu"), 2000);

    autoscaler_sets(&story, &request, &["Accepted"]);
    once_checked(&workload, "Pending", "is accepted");
    assert_eq!(train.pods_made(), 0);
    autoscaler_sets(&story, &request, &["Accepted", "Provisioned"]);
    assert_eq!(once_checked(&workload, "Ready", "").text("/podSetUpdates/1/nodeSelector/pool"), "steady");
    for pod in train.runs(4) {
        assert_eq!(pod.at("/metadata/annotations")["autoscaling.x-k8s.io/consume-provisioning-request"], request.name);
    }
    train.finish();
    nothing_stays_filed(&story);
}

#[test]
fn failures_are_retried_with_a_doubling_pause_and_then_rejected() {
    let story = Story::begin();
    open(&story, json!({"retryStrategy": {"backoffLimitCount": 2, "backoffBaseSeconds": 1}}));
    let train = story.submit(job("train", 2, pod(1)));
    let workload = train.workload();
    for (attempt, conditions) in [(1, &["Failed"][..]), (2, &["Provisioned", "BookingExpired"])] {
        let request = request(&story, &workload, attempt);
        autoscaler_sets(&story, &request, conditions);
        assert_eq!(once_checked(&workload, "Retry", &request.name)["requeueAfterSeconds"], 1 << (attempt - 1));
        request.disappears();
    }
    autoscaler_sets(&story, &request(&story, &workload, 3), &["Failed"]);
    once_checked(&workload, "Rejected", "the autoscaler says Failed");
    workload.until("is deactivated", |workload| workload["spec"]["active"] == false);
    nothing_stays_filed(&story);
    assert_eq!(train.pods_made(), 0);
}

#[test]
fn running_work_outlives_its_booking_but_not_its_nodes() {
    let story = Story::begin();
    open(&story, json!({}));
    let train = story.submit(job("train", 2, pod(1)));
    let request = request(&story, &train.workload(), 1);
    autoscaler_sets(&story, &request, &["Provisioned"]);
    train.runs(2);

    autoscaler_sets(&story, &request, &["Provisioned", "BookingExpired"]);
    story.settle();
    assert_eq!(train.workload().times("Evicted=True"), 0);
    autoscaler_sets(&story, &request, &["Provisioned", "BookingExpired", "CapacityRevoked"]);
    once_checked(&train.workload(), "Rejected", "lost its nodes");
    train.runs(0);
}

#[test]
fn work_without_a_managed_resource_needs_no_request() {
    let story = Story::begin();
    open(&story, json!({"managedResources": [GPU]}));
    story.run(job("train", 2, pod(1)), 2);
    assert!(story.musters_writes().iter().all(|write| write.resource != "provisioningrequests"));
}

#[test]
fn a_pending_request_follows_the_config_and_goes_with_the_reservation() {
    let story = Story::begin();
    let main = open(&story, json!({}));
    let train = story.submit(job("train", 2, pod(1)));
    let request = request(&story, &train.workload(), 1);
    story.object(CONFIG, &story.global("nodes")).edit(json!({"parameters": {"zone": "b"}}));
    request.until("is replaced", |request| request.text("/spec/parameters/zone") == "b");

    main.edit(json!({"stopPolicy": "HoldAndDrain"}));
    nothing_stays_filed(&story);
}

#[test]
fn a_request_that_the_server_refuses_says_why_and_then_gives_up_the_quota() {
    let story = Story::real();
    open(&story, json!({"retryStrategy": {"backoffBaseSeconds": 4}}));
    let annotated = json!({"metadata": {"annotations": {"provreq.kueue.x-k8s.io/long": "x".repeat(300)}}});
    let train = story.submit(job("train", 1, pod(1)).with(annotated));
    assert_mentions(once_checked(&train.workload(), "Pending", "cannot be filed").text("/message"), "parameters.long");
    once_checked(&train.workload(), "Retry", "cannot be filed");

    // The Workload has a copy, which does not hide an edit of the Job.
    let key = "provreq.kueue.x-k8s.io/long";
    assert_eq!(train.workload().now()["metadata"]["annotations"][key], "x".repeat(300));
    story.all(JOB).patch("train", &json!({"metadata": {"annotations": {key: "short"}}})).unwrap();
    let filed = wait::until("a request is filed", || Ok(story.all(REQUEST).list("")?.pop())).unwrap();
    assert_eq!(filed.text("/spec/parameters/long"), "short");
}

#[test]
fn pods_that_muster_works_out_can_be_asked_for() {
    let story = Story::begin();
    let _no_controller = story.stand_in_for(&[]);
    let main = open(&story, json!({}));
    let resources =
        [("cpu", "8"), ("memory", "8Gi"), (GPU, "1")].map(|(name, quota)| json!({"name": name, "nominalQuota": quota}));
    let flavor = json!({"name": story.global("steady"), "resources": resources});
    main.edit(json!({"resourceGroups": [{"coveredResources": ["cpu", "memory", GPU], "flavors": [flavor]}]}));
    let cluster = json!({"headGroupSpec": {"template": pod(1).0}});
    let ray = json!({"shutdownAfterJobFinishes": true, "submissionMode": "SidecarMode", "rayClusterSpec": cluster});
    let step = json!({"computeResources": {"requests": {"cpu": "1"}}});
    let all = [
        manifest(RAY_JOB, "ray").spec(ray),
        manifest(TASK_RUN, "task").spec(json!({"taskSpec": {"steps": [step], "sidecars": [step]}})),
        manifest(TASK_RUN, "remote")
            .spec(json!({"taskRef": {"resolver": "git"}}))
            .annotated("muster.dev/requests", &format!("{{{GPU}: 1}}")),
    ];
    for work in all {
        request(&story, &story.submit(work.queue("main")).workload(), 1);
    }
}

#[test]
fn a_gang_is_given_time_for_nodes_that_were_only_ordered() {
    let story = Story::begin();
    open(&story, json!({}));
    let booting = pod(1).spec(json!({"nodeSelector": {"booted": story.namespace}}));
    let gangs = [
        job("job", 2, booting.clone()).whole().annotated("muster.dev/schedule-timeout-seconds", "1"),
        gang("group", 2, booting).spec(json!({"scheduleTimeoutSeconds": 1})),
    ];
    let gangs = gangs.map(|gang| story.submit(gang));
    for gang in &gangs {
        autoscaler_sets(&story, &request(&story, &gang.workload(), 1), &["Provisioned"]);
    }
    wait::until("the pods are made", || Ok((story.all(POD).list("")?.len() == 4).then_some(()))).unwrap();
    story.let_pass(4);
    for gang in &gangs {
        assert_eq!((gang.workload().times("Evicted=True"), gang.pods_made()), (0, 2));
    }
}
