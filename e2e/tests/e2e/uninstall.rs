//! `muster clean-up` and `release`, with the permissions of the chart's hook. They act on a whole cluster, so these have their own.

use std::{process::Command, thread, time::Duration};

use muster_e2e::{
    ApiServer, Cluster, Operator, checkout,
    kubelet::{Node, RUN_SECONDS},
    wait,
};

use crate::{
    chart::{grant, register_kueue},
    support::*,
};

const GATE: &str = "kueue.x-k8s.io/admission";

fn allow_clean_up(server: &ApiServer) {
    grant(server, "uninstall.yaml", "muster-release", "list pods");
}

fn allow_release(server: &ApiServer) {
    grant(server, "uninstall.yaml --set uninstall.release=true", "muster-release", "list jobs");
}

/// What it said, or else its complaint.
fn muster(server: &ApiServer, line: &str) -> Result<String, String> {
    let mut command = Command::new(Operator::binary().unwrap());
    command.env("KUBECONFIG", server.kubeconfig().with_file_name("muster-release.account.kubeconfig"));
    let output = command.args(line.split(' ')).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() { Ok(said) } else { Err(said) }
}

#[test]
fn cleaning_up_starts_nothing_and_what_a_release_starts_is_charged_by_a_reinstall() {
    let node = Node::new("steady").labelled("pool", "steady");
    let cluster = Cluster::start(Some(&checkout().join("crds")), &[node]).unwrap();
    let server = cluster.server();
    allow_clean_up(server);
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

    let operator = Operator::start(server, &[]).unwrap();
    let flavor = manifest(RESOURCE_FLAVOR, "steady").spec(json!({"nodeLabels": {"pool": "steady"}}));
    create(flavor.with(json!({"metadata": {"finalizers": ["example.com/other"]}})));
    let flavors = json!([{"name": "steady", "resources": [{"name": "cpu", "nominalQuota": 3}]}]);
    let groups = json!([{"coveredResources": ["cpu"], "flavors": flavors}]);
    create(manifest(CLUSTER_QUEUE, "main").spec(json!({"namespaceSelector": {}, "resourceGroups": groups})));
    create(manifest(LOCAL_QUEUE, "main").spec(json!({"clusterQueue": "main"})));
    create(manifest(ADMISSION_CHECK, "check").spec(json!({"controllerName": "example.com/check"})));
    for name in ["running", "half-evicted"] {
        create(job(name, 1, pod(1)));
        pod_of(name);
    }
    create(topology("hosts", &[HOST]));
    create(manifest(RESOURCE_FLAVOR, "hosts").spec(json!({"nodeLabels": {"pool": "steady"}, "topologyName": "hosts"})));
    let flavors = json!([{"name": "hosts", "resources": [{"name": "cpu", "nominalQuota": 2}]}]);
    let groups = json!([{"coveredResources": ["cpu"], "flavors": flavors}]);
    create(manifest(CLUSTER_QUEUE, "hosts").spec(json!({"namespaceSelector": {}, "resourceGroups": groups})));
    create(manifest(LOCAL_QUEUE, "hosts").spec(json!({"clusterQueue": "hosts"})));
    create(job("placed", 1, pod(1)).spec(json!({"completions": 2})).queue("hosts"));
    let placed = pod_of("placed");
    create(gated("plain", json!([{"name": GATE}])));
    pod_of("plain");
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

    assert_mentions(&muster(server, "clean-up --dry-run").unwrap(), "ClusterQueue main: finalizer removed (dry run)");
    drop(operator);
    assert_eq!(now(JOB, "waiting")["spec"]["suspend"], true);
    // Muster stopped after the first write of an eviction, and since then a Job has come and a Workload was deleted.
    all(JOB).patch("half-evicted", &json!({"spec": {"suspend": true}})).unwrap();
    until(JOB, "it is suspended", &|job| job.name() == "half-evicted" && job.shows("Suspended=True"));
    create(job("unseen", 1, pod(1)));
    all(POD).patch(placed.name(), &json!({"metadata": {"annotations": {RUN_SECONDS: "0"}}})).unwrap();
    let placeless = until(POD, "its next pod is made", &|pod| pod.made_for() == "placed" && pod.uid() != placed.uid());
    let deleted = workload_of("gang");
    all(WORKLOAD).delete(deleted.name(), &DeleteParams::default()).unwrap();

    let replacing = json!({"schedulingGates": [{"name": "muster.dev/replacement"}]});
    create(bare("replacement", pod(0).spec(replacing)));
    create(bare("kueues", pod(0)).with(json!({"metadata": {"finalizers": ["kueue.x-k8s.io/managed"]}})));
    let growth = workload("growth", 1, pod(1)).annotated("muster.dev/grows-from", "{}");
    create(growth.with(json!({"metadata": {"finalizers": ["kueue.x-k8s.io/resource-in-use"]}})));

    assert_mentions(&muster(server, "clean-up").unwrap(), "ClusterQueue main: finalizer removed");
    assert_eq!(all(WORKLOAD).get("growth").unwrap(), None);
    let warning = "its template has the topology gate, so its new pods wait for Muster, Kueue or `muster release`";
    assert_eq!(muster(server, "clean-up").unwrap(), format!("Job default/placed: {warning}\nObjects cleaned up: 0\n"));
    assert_eq!(now(POD, placeless.name())["spec"]["schedulingGates"], json!([{"name": TOPOLOGY_GATE}]));
    pod_of("replacement");
    for name in ["waiting", "half-evicted", "unseen"] {
        assert_eq!(now(JOB, name)["spec"]["suspend"], true, "{name}");
    }
    assert_eq!(now(POD, "gated")["spec"]["schedulingGates"], json!([{"name": GATE}]));
    assert_eq!(now(POD, "kueues")["metadata"]["finalizers"], Value::Null);
    for kind in [WORKLOAD, CLUSTER_QUEUE, ADMISSION_CHECK, TOPOLOGY] {
        assert!(all(kind).list("").unwrap().iter().all(|one| one.items("/metadata/finalizers").is_empty()));
    }
    assert_eq!(all(WORKLOAD).get(deleted.name()).unwrap(), None);
    assert_eq!(now(RESOURCE_FLAVOR, "steady")["metadata"]["finalizers"], json!(["example.com/other"]));
    // This is how Kueue takes an admission away.
    let admitted = workload_of("plain");
    let cleared = all(WORKLOAD).apply_status(admitted.name(), "kueue-admission", json!({"conditions": []})).unwrap();
    assert!(admitted["status"]["admission"].is_object() && cleared["status"]["admission"].is_null(), "{cleared}");
    all(WORKLOAD).delete(admitted.name(), &DeleteParams::default()).unwrap();

    allow_release(server);
    assert_mentions(&muster(server, "release --dry-run").unwrap(), "Job default/waiting: unsuspended (dry run)");
    let said = muster(server, "release").unwrap();
    for line in [
        "Job default/half-evicted: unsuspended",
        "Job default/deactivated: left suspended",
        "Pod default/gated: gate lifted",
        &format!("Pod default/{}: left to the scheduler", placeless.name()),
        "Pod default/deactivated-pod: left gated",
        "PodGroup default/gang: left pending",
    ] {
        assert_mentions(&said, line);
    }
    assert_mentions(&muster(server, "release").unwrap(), "Objects released: 0");
    assert_eq!(now(POD, "gated-twice")["spec"]["schedulingGates"], json!([{"name": "example.com/other"}]));
    assert_eq!(now(POD, "deactivated-pod")["spec"]["schedulingGates"], json!([{"name": GATE}]));
    for name in ["deactivated", "paused-by-its-user"] {
        assert_eq!(now(JOB, name)["spec"]["suspend"], true, "{name}");
    }
    assert_eq!(now(JOB, "waiting").label("muster.dev/released-from"), "main");
    assert_eq!(pod_of("half-evicted")["spec"]["nodeSelector"], Value::Null);
    let names = ["running", "waiting", "half-evicted", "unseen", "gated", "plain", "placed"];
    let running = || names.map(|name| pod_of(name).uid().to_owned());
    let before = running();
    assert_eq!(before[0], untouched.uid());

    // Six CPU run on a quota of three, and only the first has a Workload.
    all(POD).delete("gated-twice", &DeleteParams::default()).unwrap();
    let kept = workload_of("running");
    let _operator = Operator::start(server, &[]).unwrap();
    until(CLUSTER_QUEUE, "all are charged", &|queue| queue.text("/status/flavorsUsage/0/resources/0/total") == "6");
    create(job("later", 1, pod(1)));
    let later = workload_of("later");
    until(WORKLOAD, "new work waits", &|it| it.uid() == later.uid() && it.shows("QuotaReserved=False"));
    until(WORKLOAD, "it is guarded again", &|it| it.uid() == kept.uid() && it.items("/metadata/finalizers").len() == 1);
    assert_eq!(running(), before);
}

#[test]
fn it_waits_out_a_dead_leader_and_refuses_beside_muster_or_kueue() {
    // With no CRDs, as when they were deleted first.
    let server = &ApiServer::start().unwrap();
    allow_release(server);
    let [jobs, leases] = [JOB, LEASE].map(|kind| server.client().of(kind, "default"));
    jobs.create(job("waiting", 1, pod(1)).body).unwrap();
    let kueues = bare("kueues", pod(0)).with(json!({"metadata": {"finalizers": ["kueue.x-k8s.io/managed"]}}));
    server.client().of(SERVICE_ACCOUNT, "default").create(manifest(SERVICE_ACCOUNT, "default").body).unwrap();
    server.client().of(POD, "default").create(kueues.body).unwrap();
    let beside = |name: &str| {
        let lease = manifest(LEASE, name).spec(json!({"holderIdentity": "host_1", "leaseDurationSeconds": 60}));
        leases.create(lease.body).unwrap();
        let said = thread::scope(|scope| {
            let attempt = scope.spawn(|| ["release", "clean-up"].map(|line| muster(server, line)));
            for renewal in (1..).take_while(|_| !attempt.is_finished()) {
                leases.patch(name, &json!({"spec": {"leaseTransitions": renewal}})).unwrap();
                thread::sleep(Duration::from_millis(100));
            }
            attempt.join().unwrap()
        });
        leases.patch(name, &json!({"spec": {"leaseDurationSeconds": 1}})).unwrap();
        said
    };
    for said in beside("muster") {
        assert_mentions(&said.unwrap_err(), "host_1 still leads, by the Lease default/muster");
    }
    let [released, cleaned] = beside("c1f6bfd2.kueue.x-k8s.io");
    assert_mentions(&released.unwrap_err(), "Kueue's host_1 still leads");
    assert_mentions(&cleaned.unwrap(), "the finalizers are left to it\nObjects cleaned up: 0");

    let configurations = server.client().of(VALIDATING_WEBHOOK, "");
    register_kueue(server);
    configurations.create(json!({"metadata": {"name": "muster"}})).unwrap();
    for (name, complaint) in [("muster", "the webhook is still registered"), ("kueue", "Kueue is still registered")] {
        assert_mentions(&muster(server, "release --namespace=default").unwrap_err(), complaint);
        configurations.delete(name, &DeleteParams::default()).unwrap();
    }
    assert_eq!(jobs.get("waiting").unwrap().unwrap()["spec"]["suspend"], true);
    let said = muster(server, "release").unwrap();
    assert_eq!(said, "Pod default/kueues: finalizer removed\nJob default/waiting: unsuspended\nObjects released: 2\n");
}
