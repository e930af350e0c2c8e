//! `muster release`, with the permissions of the chart's hook. It acts on a whole cluster, so these have their own.

use std::{fs, process::Command, thread, time::Duration};

use muster_e2e::{ApiServer, Cluster, Operator, checkout, kubelet::Node, wait};

use crate::{chart::helm, support::*};

const GATE: &str = "kueue.x-k8s.io/admission";

fn grant_the_hooks_permissions(server: &ApiServer) {
    let rendered = helm(server, "template muster charts/muster --kube-version=1.34.0 -s templates/uninstall.yaml");
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(&rendered.unwrap()).unwrap();
    objects.retain(|object| object["kind"] != "Job");
    let file = server.kubeconfig().with_file_name("hook.json");
    fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).unwrap();
    server.kubectl(&["apply".as_ref(), "-f".as_ref(), file.as_os_str()]).unwrap();

    let account = "system:serviceaccount:default:muster-release";
    let mut config: Value = serde_json::from_slice(&fs::read(server.kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"]["as"] = account.into();
    fs::write(server.kubeconfig().with_file_name("hook.kubeconfig"), config.to_string()).unwrap();
    for resource in ["pods", "leases"] {
        let granted = || Ok(server.kubectl(&["auth", "can-i", "list", resource, "--as", account]).ok());
        wait::until("the roles are in force", granted).unwrap();
    }
}

/// What it said, or else its complaint.
fn release(server: &ApiServer, flags: &[&str]) -> Result<String, String> {
    let mut command = Command::new(Operator::binary().unwrap());
    command.env("KUBECONFIG", server.kubeconfig().with_file_name("hook.kubeconfig"));
    let output = command.args(["release", "--namespace=default"]).args(flags).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() { Ok(said) } else { Err(said) }
}

#[test]
fn waiting_work_starts_and_a_reinstall_stops_nothing() {
    let node = Node::new("steady").labelled("pool", "steady");
    let cluster = Cluster::start(Some(&checkout().join("crds")), &[node]).unwrap();
    let server = cluster.server();
    grant_the_hooks_permissions(server);
    let all = |kind| cluster.client().of(kind, "default");
    let create = |manifest: Manifest| all(manifest.kind).create(manifest.body).unwrap();
    let now = |kind, name: &str| all(kind).get(name).unwrap().unwrap();
    let until = |kind, what: &str, holds: &dyn Fn(&Value) -> bool| {
        wait::until(what, || Ok(all(kind).list("")?.into_iter().find(holds))).unwrap()
    };
    let workload_of = |name: &str| until(WORKLOAD, name, &|one| one.text("/metadata/ownerReferences/0/name") == name);
    let pod_of = |name: &str| {
        until(POD, name, &|pod| {
            (pod.made_for() == name || pod.name() == name) && pod.phase() == "Running" && !pod.is_terminating()
        })
    };
    let deactivate = |name| all(WORKLOAD).patch(workload_of(name).name(), &json!({"spec": {"active": false}})).unwrap();
    let gated = |name, gates: Value| {
        bare(name, pod(1).spec(json!({"schedulingGates": gates}))).queue("main").label("managed", "true")
    };

    let muster = Operator::start(server, &[]).unwrap();
    let flavor = manifest(RESOURCE_FLAVOR, "steady").spec(json!({"nodeLabels": {"pool": "steady"}}));
    create(flavor.with(json!({"metadata": {"finalizers": ["example.com/other"]}})));
    let flavors = json!([{"name": "steady", "resources": [{"name": "cpu", "nominalQuota": 2}]}]);
    let groups = json!([{"coveredResources": ["cpu"], "flavors": flavors}]);
    create(manifest(CLUSTER_QUEUE, "main").spec(json!({"namespaceSelector": {}, "resourceGroups": groups})));
    create(manifest(LOCAL_QUEUE, "main").spec(json!({"clusterQueue": "main"})));
    create(manifest(ADMISSION_CHECK, "check").spec(json!({"controllerName": "example.com/check"})));
    for name in ["running", "half-evicted"] {
        create(job(name, 1, pod(1)));
        pod_of(name);
    }
    let untouched = pod_of("running");
    for name in ["waiting", "deactivated"] {
        create(job(name, 1, pod(1)));
    }
    create(job("paused-by-its-user", 1, pod(1)).unlabelled());
    create(gang("gang", 2, pod(1)));
    create(gated("gated", json!([{"name": GATE}])));
    create(gated("gated-twice", json!([{"name": "example.com/other"}, {"name": GATE}])));
    create(gated("deactivated-pod", json!([{"name": GATE}])));
    for name in ["waiting", "gang", "gated"] {
        workload_of(name);
    }
    deactivate("deactivated");
    deactivate("deactivated-pod");
    until(ADMISSION_CHECK, "the check is guarded", &|check| !check.items("/metadata/finalizers").is_empty());

    let foreseen = release(server, &["--dry-run"]).unwrap();
    assert_mentions(&foreseen, "Job default/waiting: unsuspended (dry run)");
    drop(muster);
    assert_eq!(now(JOB, "waiting")["spec"]["suspend"], true);
    // Muster stopped after the first write of an eviction, and since then a Job has come and a Workload was deleted.
    all(JOB).patch("half-evicted", &json!({"spec": {"suspend": true}})).unwrap();
    until(JOB, "it is suspended", &|job| job.name() == "half-evicted" && job.shows("Suspended=True"));
    create(job("unseen", 1, pod(1)));
    let deleted = workload_of("gang");
    all(WORKLOAD).delete(deleted.name(), &DeleteParams::default()).unwrap();

    let said = release(server, &[]).unwrap();
    for line in [
        "ClusterQueue main: finalizer removed",
        "Job default/half-evicted: unsuspended",
        "Job default/deactivated: left suspended",
        "Pod default/gated: gate lifted",
        "Pod default/deactivated-pod: left gated",
        "PodGroup default/gang: left pending",
    ] {
        assert_mentions(&said, line);
    }
    assert_mentions(&release(server, &[]).unwrap(), "Objects released: 0");
    for kind in [WORKLOAD, CLUSTER_QUEUE, ADMISSION_CHECK] {
        assert!(all(kind).list("").unwrap().iter().all(|one| one.items("/metadata/finalizers").is_empty()));
    }
    assert_eq!(all(WORKLOAD).get(deleted.name()).unwrap(), None);
    assert_eq!(now(RESOURCE_FLAVOR, "steady")["metadata"]["finalizers"], json!(["example.com/other"]));
    assert_eq!(now(POD, "gated-twice")["spec"]["schedulingGates"], json!([{"name": "example.com/other"}]));
    assert_eq!(now(POD, "deactivated-pod")["spec"]["schedulingGates"], json!([{"name": GATE}]));
    for name in ["deactivated", "paused-by-its-user"] {
        assert_eq!(now(JOB, name)["spec"]["suspend"], true, "{name}");
    }
    assert_eq!(now(JOB, "waiting").label("muster.dev/released-from"), "main");
    assert_eq!(pod_of("half-evicted")["spec"]["nodeSelector"], Value::Null);
    let running =
        || ["running", "waiting", "half-evicted", "unseen", "gated"].map(|name| pod_of(name).uid().to_owned());
    let before = running();
    assert_eq!(before[0], untouched.uid());

    // Only the Job that ran all along is charged again, so one CPU is free.
    let _muster = Operator::start(server, &[]).unwrap();
    create(job("later", 1, pod(1)));
    pod_of("later");
    until(CLUSTER_QUEUE, "two are admitted", &|queue| queue.number("/status/admittedWorkloads") == 2);
    assert_eq!(running(), before);
    let running = workload_of("running");
    until(WORKLOAD, "it is guarded again", &|it| {
        it.uid() == running.uid() && it.items("/metadata/finalizers").len() == 1
    });
}

#[test]
fn it_waits_out_a_dead_leader_and_refuses_beside_a_live_one_or_the_webhook() {
    // With no CRDs, as when they were deleted first.
    let server = &ApiServer::start().unwrap();
    grant_the_hooks_permissions(server);
    let [jobs, leases] = [JOB, LEASE].map(|kind| server.client().of(kind, "default"));
    jobs.create(job("waiting", 1, pod(1)).body).unwrap();
    let lease = manifest(LEASE, "muster").spec(json!({"holderIdentity": "host_1", "leaseDurationSeconds": 60}));
    leases.create(lease.body).unwrap();

    thread::scope(|scope| {
        let attempt = scope.spawn(|| release(server, &[]));
        for renewal in (1..).take_while(|_| !attempt.is_finished()) {
            leases.patch("muster", &json!({"spec": {"leaseTransitions": renewal}})).unwrap();
            thread::sleep(Duration::from_millis(100));
        }
        assert_mentions(&attempt.join().unwrap().unwrap_err(), "host_1 still leads, by the Lease default/muster");
    });

    leases.patch("muster", &json!({"spec": {"leaseDurationSeconds": 1}})).unwrap();
    server.client().of(VALIDATING_WEBHOOK, "").create(json!({"metadata": {"name": "muster"}})).unwrap();
    assert_mentions(&release(server, &[]).unwrap_err(), "the webhook is still registered");
    assert_eq!(jobs.get("waiting").unwrap().unwrap()["spec"]["suspend"], true);

    server.client().of(VALIDATING_WEBHOOK, "").delete("muster", &DeleteParams::default()).unwrap();
    assert_eq!(release(server, &[]).unwrap(), "Job default/waiting: unsuspended\nObjects released: 1\n");
}
