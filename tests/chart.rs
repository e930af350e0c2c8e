//! What the chart renders, with no cluster: generated files must not drift, and values must reach the flags.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

const MUSTER: &str = env!("CARGO_BIN_EXE_muster");
const TOP: &str = env!("CARGO_MANIFEST_DIR");

/// What it printed, or else its complaint.
fn run(program: &str, arguments: &[&str]) -> Result<String, String> {
    let output = Command::new(Path::new(TOP).join(program)).current_dir(TOP).args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn render(values: Value) -> Result<Vec<Value>, String> {
    render_chart("charts/muster", values)
}

fn render_chart(chart: &str, values: Value) -> Result<Vec<Value>, String> {
    let helm = run("e2e/scripts/programs.sh", &["helm"]).unwrap();
    let values = format!("--set-json={values}");
    let arguments = ["template", "any", chart, "--namespace=batch", "--kube-version=1.34.0", &values];
    Ok(serde_saphyr::from_multiple(&run(helm.trim().strip_prefix("helm=").unwrap(), &arguments)?).unwrap())
}

fn of_kind<'a>(all: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    all.iter().filter(move |object| object["kind"].as_str().is_some_and(|own| own.ends_with(kind)))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn pod<'a>(all: &'a [Value], kind: &'a str) -> &'a Value {
    &of_kind(all, kind).next().unwrap()["spec"]["template"]["spec"]
}

fn flags(values: Value) -> Vec<String> {
    let all = render(values).unwrap();
    let arguments = &pod(&all, "Deployment")["containers"][0]["args"];
    items(arguments)[1..].iter().map(|flag| flag.as_str().unwrap().into()).collect()
}

#[test]
fn the_committed_files_are_what_the_binary_and_the_chart_generate() {
    let out = format!("{}/manifests-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    run("e2e/scripts/manifests.sh", &[MUSTER, &out]).unwrap();
    let same = ["charts/muster/files", "config"].map(|directory| {
        let mut diff = Command::new("diff");
        diff.current_dir(TOP).args(["-ru", "-x", "samples", "-x", "alerts.yaml", "-x", "dashboard.json", directory]);
        diff.arg(format!("{out}/{directory}")).status().unwrap().success()
    });
    std::fs::remove_dir_all(out).unwrap();
    assert_eq!(same, [true; 2], "the chart's files or config/ are out of date: run `make manifests`");
}

#[test]
fn the_chart_has_the_version_of_the_crate() {
    let chart: Value = serde_saphyr::from_str(include_str!("../charts/muster/Chart.yaml")).unwrap();
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}

#[test]
fn every_flag_has_a_value() {
    let mut all = flags(json!({"certManager": {"enabled": true}}));
    all.extend(flags(json!({
        "config": {"fairSharing": {}},
        "podsReadyTimeoutSeconds": 300,
        "requeueBackoffSeconds": 10,
        "coscheduling": true,
        "visibility": {"enabled": true},
        "kinds": {"TaskRun": true},
        "fairSharing": true,
        "fairSharingStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"],
        "usageHalfLifeSeconds": 6_048_000,
        "maxBorrowedProtectionSeconds": 1,
        "finishedWorkloadRetentionSeconds": 0,
        "historyRetentionSeconds": 0,
        "historyMebibytes": 8,
    })));
    for flag in [
        "--fair-sharing-strategies=LessThanOrEqualToFinalShare,LessThanInitialShare",
        "--usage-half-life-seconds=6048000",
        "--finished-workload-retention-seconds=0",
        "--history-retention-seconds=0",
    ] {
        assert!(all.iter().any(|set| set == flag), "{flag} is not among {all:?}");
    }
    let set: BTreeSet<_> = all.iter().filter_map(|flag| flag.split('=').next()).collect();
    let help = run(MUSTER, &["run", "--help"]).unwrap();
    // In a pod it connects as its ServiceAccount.
    let offered = help
        .lines()
        .take_while(|line| !line.starts_with("Connection"))
        .filter_map(|line| line.trim().split([' ', '[']).next());
    // The chart always elects, since a rolling update runs two replicas.
    let offered: BTreeSet<_> = offered.filter(|word| word.starts_with("--") && *word != "--leader-elect").collect();
    assert!(offered == set, "{offered:?} against {set:?}");
}

#[test]
fn a_wrong_value_is_refused_by_name() {
    for (values, named) in [
        (json!({"replicaCount": 1}), "replicaCount"),
        (json!({"image": {"name": "a"}}), "name"),
        (json!({"leaseSeconds": 1}), "leaseSeconds"),
        (json!({"maxDrainSeconds": "10m"}), "maxDrainSeconds"),
        (json!({"kinds": {"Widget": {"apiVersion": "example.com/v1", "resource": "*", "hold": {}}}}), "resource"),
        (json!({"webhookPort": 443}), "webhookPort"),
        (json!({"podLabels": {"kueue.x-k8s.io/queue-name": "main"}}), "queue-name"),
        (json!({"coscheduling": "false"}), "coscheduling"),
        (json!({"fairSharingStrategies": ["Fair"]}), "fairSharingStrategies"),
    ] {
        let complaint = render(values).unwrap_err();
        assert!(complaint.contains("schema") && complaint.contains(named), "{complaint}");
    }
}

fn own_kinds() -> Value {
    let widget = json!({
        "apiVersion": "example.com/v1",
        "resource": "widgets",
        "hold": {"field": "/spec/paused", "held": true},
        "podSets": [{"name": "main", "template": "/spec/template", "count": [{"field": "/spec/size", "default": 2}]}],
    });
    json!({"Widget": widget, "PipelineRun": true, "RayJob": false})
}

#[test]
fn the_roles_and_the_flag_follow_the_kinds() {
    let all = render(json!({"kinds": own_kinds(), "uninstall": {"release": true}})).unwrap();
    let verbs = |role: &str, resource: &str| {
        let role = of_kind(&all, "ClusterRole").find(|one| one["metadata"]["name"] == role).unwrap();
        let rules = items(&role["rules"]).iter().filter(|rule| items(&rule["resources"]).contains(&json!(resource)));
        Value::from_iter(rules.flat_map(|rule| items(&rule["verbs"]).to_vec()))
    };
    assert_eq!(verbs("muster", "widgets"), json!(["get", "list", "watch", "patch"]));
    assert_eq!(verbs("muster-release", "widgets"), json!(["get", "list", "patch"]));
    assert_eq!([verbs("muster", "tasks"), verbs("muster", "taskruns")], [json!(["list", "watch"]), json!(["get"])]);
    assert_eq!(verbs("muster", "rayjobs"), json!([]));
    let flag = flags(json!({"kinds": own_kinds()}))
        .into_iter()
        .find_map(|flag| Some(flag.strip_prefix("--kinds=")?.to_owned()));
    assert_eq!(serde_json::from_str::<Value>(&flag.unwrap()).unwrap(), own_kinds());
    assert!(render(json!({"kinds": {"Gadget": true}})).unwrap_err().contains("kinds.Gadget needs a description"));
}

#[test]
fn the_webhooks_are_the_binarys_but_musters_own_namespace_cannot_opt_in() {
    let shipped: Value = serde_saphyr::from_str(include_str!("../src/api/described/shipped.yaml")).unwrap();
    let none = Value::from_iter(shipped["standard"].as_object().unwrap().keys().map(|kind| (kind.clone(), false)));
    for (coscheduling, kinds) in [(false, json!({})), (true, own_kinds()), (false, none)] {
        let arguments = ["webhooks", "--service=batch/muster", &format!("--kinds={kinds}"), "--coscheduling"];
        let printed = run(MUSTER, &arguments[..3 + usize::from(coscheduling)]).unwrap();
        let mut printed: Vec<Value> = serde_saphyr::from_multiple(&printed).unwrap();
        for webhook in printed.iter_mut().flat_map(|one| one["webhooks"].as_array_mut().unwrap()) {
            assert!(webhook["clientConfig"].get("caBundle").is_none(), "an upgrade would wipe the live one");
            if webhook.get("namespaceSelector").is_some() {
                webhook["namespaceSelector"]["matchExpressions"] = json!([{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["batch", "kube-system"]}]);
            }
        }
        let all = render(json!({"coscheduling": coscheduling, "kinds": kinds})).unwrap();
        for configuration in of_kind(&all, "WebhookConfiguration") {
            assert_eq!(configuration["metadata"]["annotations"]["admissions.enforcer/disabled"], "true");
        }
        let rendered: Vec<_> = of_kind(&all, "WebhookConfiguration").map(|one| &one["webhooks"]).collect();
        assert_eq!(rendered, [&printed[0]["webhooks"], &printed[1]["webhooks"]]);
    }
}

#[test]
fn the_configuration_is_mounted_and_the_roles_and_webhooks_follow_it_as_the_binary_does() {
    let config = json!({
        "waitForPodsReady": {"timeout": "5m"},
        "integrations": {"frameworks": ["batch/job", "ray.io/rayjob"], "externalFrameworks": ["JobSet.v1.jobset.x-k8s.io"]},
        "managedJobsNamespaceSelector": {
            "matchLabels": {"batch": "yes"},
            "matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["web"]}],
        },
    });
    let values = |config| json!({"config": config, "kinds": {"TFJob": true}, "uninstall": {"release": true}});
    let all = render(values(config.clone())).unwrap();
    assert_eq!(all, render(values(serde_saphyr::to_string(&config).unwrap().into())).unwrap());
    let (mounted, file) =
        (&pod(&all, "Deployment")["volumes"][0]["configMap"], tempfile::NamedTempFile::new().unwrap());
    let map = of_kind(&all, "ConfigMap").find(|map| map["metadata"]["name"] == mounted["name"]).unwrap();
    std::fs::write(&file, map.to_string()).unwrap();

    let flag = format!("--config={}", file.path().display());
    let printed = run(MUSTER, &["webhooks", "--service=batch/muster", &flag, "--kinds={TFJob: true}"]).unwrap();
    let mut printed: Vec<Value> = serde_saphyr::from_multiple(&printed).unwrap();
    for webhook in printed.iter_mut().flat_map(|one| one["webhooks"].as_array_mut().unwrap()) {
        let own =
            json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["batch", "kube-system"]});
        if webhook["namespaceSelector"].get("matchLabels").is_some() {
            webhook["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap().push(own);
        }
    }
    let rendered: Vec<_> = of_kind(&all, "WebhookConfiguration").map(|one| &one["webhooks"]).collect();
    assert_eq!(rendered, [&printed[0]["webhooks"], &printed[1]["webhooks"]]);
    let jobs = items(rendered[0]).iter().find(|entry| entry["name"] == "jobs.muster.dev").unwrap();
    assert_eq!(items(&jobs["namespaceSelector"]["matchExpressions"]).len(), 2);
    let roles = Value::from_iter(of_kind(&all, "ClusterRole").cloned()).to_string();
    assert_eq!(["rayjobs", "tfjobs", "jobsets", "mpijobs"].map(|it| roles.contains(it)), [true, true, false, false]);
    assert!(pod(&all, "Job")["containers"][0]["args"][2].as_str().unwrap().contains(r#""JobSet":false"#));

    let marks = |all: &[Value]| of_kind(all, "Deployment").next().unwrap()["spec"]["template"]["metadata"].clone();
    assert_ne!(marks(&all), marks(&render(values(json!({"fairSharing": {}}))).unwrap()), "no pod would restart");
    let overriding = ["--pods-ready", "--requeue", "--fair-sharing", "--usage", "--finished"];
    assert!(flags(values(config)).iter().all(|flag| overriding.iter().all(|it| !flag.starts_with(it))));
}

#[test]
fn with_cert_manager_the_pods_mount_the_certificate_whose_authority_is_injected() {
    for (issuer, issuers) in [(json!({}), 2), (json!({"name": "ours", "kind": "ClusterIssuer"}), 0)] {
        let all = render(json!({"certManager": {"enabled": true, "issuerRef": issuer}})).unwrap();
        let serving = of_kind(&all, "Certificate").find(|one| one["metadata"]["name"] == "muster-webhook").unwrap();
        assert_eq!(serving["spec"]["dnsNames"], json!(["muster.batch.svc"]));
        let pod = pod(&all, "Deployment");
        assert_eq!(pod["volumes"][0]["secret"]["secretName"], serving["spec"]["secretName"]);
        let injected = of_kind(&all, "WebhookConfiguration")
            .map(|one| &one["metadata"]["annotations"]["cert-manager.io/inject-ca-from"]);
        assert_eq!(injected.collect::<Vec<_>>(), ["batch/muster-webhook"; 2]);
        assert_eq!((of_kind(&all, "Issuer").count(), of_kind(&all, "Secret").count()), (issuers, 0));
        let roles = Value::from_iter(of_kind(&all, "Role").cloned()).to_string();
        assert!(!roles.contains("secrets") && !roles.contains("mutatingwebhookconfigurations"));
    }
}

#[test]
fn the_visibility_api_is_registered_only_on_request_and_leads_to_the_port_that_serves_it() {
    assert!(!Value::from(render(json!({})).unwrap()).to_string().contains("visibility"));
    let all = render(json!({"visibility": {"enabled": true, "port": 10251}})).unwrap();
    let wanted = &of_kind(&all, "APIService").next().unwrap()["spec"]["service"];
    let service = all.iter().find(|one| one["kind"] == "Service").unwrap();
    assert_eq!([&wanted["name"], &wanted["namespace"]], [&service["metadata"]["name"], &json!("batch")]);
    let port = items(&service["spec"]["ports"]).iter().find(|port| port["port"] == wanted["port"]).unwrap();
    let container = &pod(&all, "Deployment")["containers"][0];
    assert!(items(&container["ports"]).contains(&json!({"name": port["targetPort"], "containerPort": 10251})));
    assert!(items(&container["args"]).contains(&json!("--visibility-address=0.0.0.0:10251")));
}

#[test]
fn the_monitoring_objects_carry_the_files_and_scrape_a_port_of_the_service() {
    let on = json!({"enabled": true, "labels": {"release": "prometheus"}});
    let all = render(json!({"monitoring": {"serviceMonitor": on, "prometheusRule": on, "dashboard": on}})).unwrap();
    let labelled: Vec<_> = all.iter().filter(|one| one["metadata"]["labels"]["release"] == "prometheus").collect();
    let [dashboard, rule, monitor] = labelled[..] else { panic!("{labelled:?}") };
    let dashboard: Value = serde_json::from_str(dashboard["data"]["muster.json"].as_str().unwrap()).unwrap();
    assert_eq!(dashboard["uid"], "muster");
    assert_eq!(rule["spec"]["groups"][0]["rules"][0]["alert"], "MusterHasNoLeader");
    let service = of_kind(&all, "Service").next().unwrap();
    assert_eq!(monitor["spec"]["selector"]["matchLabels"], service["metadata"]["labels"]);
    assert!(
        items(&service["spec"]["ports"]).iter().any(|port| port["name"] == monitor["spec"]["endpoints"][0]["port"])
    );
}

#[test]
fn each_alert_links_to_its_own_section_of_the_runbook() {
    const PAGE: &str = "https://wiki.example.com/muster";
    let all = render(json!({"monitoring": {"prometheusRule": {"enabled": true, "runbookUrl": PAGE}}})).unwrap();
    let rules = items(&of_kind(&all, "PrometheusRule").next().unwrap()["spec"]["groups"][0]["rules"]);
    let runbook = std::fs::read_to_string(format!("{TOP}/docs/alerts.md")).unwrap();
    let sections = Vec::from_iter(runbook.lines().filter_map(|line| line.strip_prefix("## ")));
    assert_eq!(Vec::from_iter(rules.iter().map(|rule| &rule["alert"])), sections);
    for (rule, section) in rules.iter().zip(sections) {
        assert_eq!(rule["annotations"]["runbook_url"], format!("{PAGE}#{}", section.to_lowercase()));
    }
}

#[test]
fn only_the_uninstall_uses_hooks_and_it_starts_work_only_on_request() {
    for (values, command) in [(json!({}), "clean-up"), (json!({"uninstall": {"release": true}}), "release")] {
        let all = render(values).unwrap();
        let hooks = all.iter().filter_map(|one| one["metadata"]["annotations"]["helm.sh/hook"].as_str());
        assert_eq!(hooks.collect::<BTreeSet<_>>(), BTreeSet::from(["post-delete"]));
        assert_eq!(pod(&all, "Job")["containers"][0]["args"], json!([command, "--namespace=batch"]));
        assert_eq!(pod(&all, "Job").get("priorityClassName"), None);
    }
}

#[test]
fn the_replicas_outrank_batch_pods_under_a_quota_for_their_class() {
    let all = render(json!({})).unwrap();
    assert_eq!(pod(&all, "Deployment")["priorityClassName"], "system-cluster-critical");
    let scope = &of_kind(&all, "ResourceQuota").next().unwrap()["spec"]["scopeSelector"]["matchExpressions"];
    assert_eq!(
        *scope,
        json!([{"scopeName": "PriorityClass", "operator": "In", "values": ["system-cluster-critical"]}])
    );
    for class in ["", "ours"] {
        let all = render(json!({"priorityClassName": class})).unwrap();
        assert_eq!(pod(&all, "Deployment")["priorityClassName"].as_str().unwrap_or_default(), class);
        assert_eq!(of_kind(&all, "ResourceQuota").count(), 0);
    }
}

#[test]
fn it_can_be_a_subchart_with_ports_of_its_own() {
    let parent = tempfile::tempdir().unwrap();
    let dependency = json!({"name": "muster", "version": env!("CARGO_PKG_VERSION"), "condition": "muster.enabled"});
    let chart = json!({"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [dependency]});
    std::fs::write(parent.path().join("Chart.yaml"), chart.to_string()).unwrap();
    std::fs::create_dir(parent.path().join("charts")).unwrap();
    assert!(
        Command::new("cp")
            .current_dir(TOP)
            .args(["-r", "charts/muster"])
            .arg(parent.path().join("charts"))
            .status()
            .unwrap()
            .success()
    );

    let values = json!({"muster": {"enabled": true, "webhookPort": 10250, "httpPort": 8088}});
    let all = render_chart(parent.path().to_str().unwrap(), values).unwrap();
    let container = &pod(&all, "Deployment")["containers"][0];
    for (port, name, number) in [(0, "http", 8088), (1, "webhook", 10250)] {
        assert_eq!(container["ports"][port], json!({"name": name, "containerPort": number}));
        assert!(items(&container["args"]).contains(&json!(format!("--{name}-address=0.0.0.0:{number}"))));
    }
}
