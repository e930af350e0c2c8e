//! `muster migrate --check`, on a cluster that has Kueue's objects and none of Muster's CRDs.

use std::{fs, process::Command};

use muster_e2e::{ApiServer, Operator, checkout};

use crate::chart::register_kueue;
use crate::support::*;

const CONFIGURATION: &str = "
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
resources: {transformations: [{input: example.com/slice, strategy: Replace, outputs: {cpu: 1}}]}
";

/// Whether it finds the way clear, and its findings as lines, or else its complaint.
fn check(server: &ApiServer, flags: &[&str]) -> (bool, Vec<String>) {
    let mut command = Command::new(Operator::binary().unwrap());
    command.args(["migrate", "--check", "-ojson"]).args(flags).env("KUBECONFIG", server.operator_kubeconfig());
    let output = command.output().unwrap();
    let line = |it: &Value| format!("{} {}: {}", it.text("/outcome"), it.text("/name"), it.text("/message"));
    let lines = match serde_json::from_slice::<Value>(&output.stdout) {
        Ok(report) => report.items("/findings").iter().filter(|it| it["outcome"] != "Note").map(line).collect(),
        Err(_) => vec![String::from_utf8(output.stderr).unwrap()],
    };
    (output.status.success(), lines)
}

fn deploy_kueue(server: &ApiServer, gates: &str) {
    let file = json!({"data": {"kueue.yaml": CONFIGURATION}});
    server.client().of(CONFIG_MAP, "default").create(manifest(CONFIG_MAP, "settings").with(file).body).unwrap();
    let mut manager = container("manager", json!({}));
    manager["args"] = json!(["--config=/kueue.yaml", format!("--feature-gates={gates}")]);
    manager["volumeMounts"] = json!([{"name": "file", "mountPath": "/kueue.yaml", "subPath": "kueue.yaml"}]);
    let spec = json!({"containers": [manager], "volumes": [{"name": "file", "configMap": {"name": "settings"}}]});
    server
        .client()
        .of(DEPLOYMENT, "default")
        .create(replicated(DEPLOYMENT, "kueue", 1, pod(1).spec(spec)).body)
        .unwrap();
    register_kueue(server);
}

#[test]
fn the_check_names_what_would_be_refused_stopped_or_treated_differently_and_writes_nothing() {
    let (server, files) = (ApiServer::start().unwrap(), tempfile::tempdir().unwrap());
    assert_mentions(&check(&server, &[]).1[0], "is Kueue installed there?");
    for crd in fs::read_dir(checkout().join("crds")).unwrap().map(Result::unwrap) {
        if crd.file_name().to_str().unwrap().starts_with("kueue.") {
            fs::copy(crd.path(), files.path().join(crd.file_name())).unwrap();
        }
    }
    server.install_crds(files.path()).unwrap();
    assert_mentions(&check(&server, &[]).1[0], "pass its file with --config");

    let all = |kind| server.client().of(kind, "default");
    let create = |it: Manifest| all(it.kind).create(it.body).unwrap();
    let quota = json!({"name": "default", "resources": [{"name": "cpu", "nominalQuota": "4"}]});
    create(manifest(RESOURCE_FLAVOR, "default"));
    create(manifest(CLUSTER_QUEUE, "main").spec(json!({
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [quota]}],
    })));
    create(manifest(LOCAL_QUEUE, "main").spec(json!({"clusterQueue": "main"})));
    create(workload("runs", 1, pod(3)));
    create(workload("waits", 1, pod(3)));
    let at = k8s_openapi::jiff::Timestamp::now().to_string();
    let holds = |kind| json!({"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": at});
    let assigned = json!({"name": "main", "count": 1, "flavors": {"cpu": "default"}, "resourceUsage": {"cpu": "3"}});
    let admission = json!({"clusterQueue": "main", "podSetAssignments": [assigned]});
    let admitted = json!({"admission": admission, "conditions": [holds("QuotaReserved"), holds("Admitted")]});
    all(WORKLOAD).patch_status("runs", admitted).unwrap();
    let reserve = |total: &str| {
        let reserved = json!([{"name": "default", "resources": [{"name": "cpu", "total": total}]}]);
        all(CLUSTER_QUEUE).patch_status("main", json!({"flavorsReservation": reserved})).unwrap();
    };
    reserve("3");
    // Kueue names the Workloads of elastic work in its own way, and has a second one while that grows.
    let elastic = |it: Manifest| it.annotated("kueue.x-k8s.io/elastic-job", "true");
    let template = pod(1).spec(json!({"schedulingGates": [{"name": "kueue.x-k8s.io/elastic-job"}]}));
    let grows = create(elastic(job("grows", 3, template.clone())).spec(json!({"suspend": true})));
    for (name, count) in [("job-grows-11111", 2), ("job-grows-22222", 3)] {
        let owner =
            json!({"apiVersion": "batch/v1", "kind": "Job", "name": "grows", "uid": grows.uid(), "controller": true});
        let slice = elastic(workload(name, count, template.clone())).label("job-uid", grows.uid());
        create(slice.with(json!({"metadata": {"ownerReferences": [owner]}})));
    }
    let file = files.path().join("configuration");
    fs::write(&file, CONFIGURATION).unwrap();
    assert_eq!(check(&server, &["--config", file.to_str().unwrap()]), (true, vec![]));

    deploy_kueue(&server, "PriorityBoost=true");
    reserve("2");
    let sliced = pod(0).resources(json!({"limits": {"example.com/slice": "4"}}));
    create(workload("urgent", 1, sliced).spec(json!({"priority": 9})));
    create(workload("boosted", 1, pod(1)).annotated("kueue.x-k8s.io/priority-boost", "5"));
    let asked = json!({"resourceRequests": [{"name": "main", "resources": {"cpu": "5"}}]});
    all(WORKLOAD).patch_status("waits", asked).unwrap();
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Sled", "name": "a", "uid": "1", "controller": true});
    create(workload("sled-a", 1, pod(4)).label("job-uid", "1").with(json!({"metadata": {"ownerReferences": [owner]}})));
    create(manifest(WORKLOAD_PRIORITY_CLASS, "default").with(json!({"value": 1})));
    create(job("overlooked", 1, pod(1)));
    create(manifest(LOCAL_QUEUE, "default").spec(json!({"clusterQueue": "main"})));
    create(manifest(ADMISSION_CHECK, "fleet").spec(json!({"controllerName": "kueue.x-k8s.io/multikueue"})));

    let (is_clear, found) = check(&server, &[]);
    let expected = [
        "Refused admissioncheck/fleet: Muster cannot be a MultiKueue manager",
        "Refused featureGates.PriorityBoost: ",
        "Refused sled/a: Muster would not run the owner of Workload sled-a",
        "Refused workload/boosted: kueue.x-k8s.io/priority-boost asks for",
        "Stopped workload/runs: It would be preempted by workload/urgent in default",
        "Differs clusterqueue/main: It would count 3 cpu of flavor default as taken, and Kueue counts 2",
        "Differs workloadpriorityclass/default: Work that names no class would not get it",
        "Differs job/overlooked: It has no Workload",
        "Differs localqueue/default: Work that names no queue would run uncharged",
        "Differs workload/urgent: It would preempt other work",
        "Differs workload/waits: It would need 3 cpu, and Kueue asks 5",
    ];
    let are_alike =
        found.len() == expected.len() && found.iter().zip(expected).all(|(line, start)| line.starts_with(start));
    assert!(are_alike && !is_clear, "{found:#?}");
    assert_eq!(server.operator_writes().unwrap(), []);
    assert_mentions(&check(&server, &["--as=nobody", "--config", file.to_str().unwrap()]).1[0], "cannot list");
}
