//! The visibility API behind a real API server, as the chart registers it and with the chart's rights.

use std::{fs, path::Path, process::Command};

use kube::config::{KubeConfigOptions, Kubeconfig};
use muster_e2e::{ApiServer, Operator, Process, checkout, free_ports, runtime, wait};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::chart::{grant, helm};
use crate::support::*;

const ROOT: &str = "/apis/visibility.kueue.x-k8s.io/v1beta2";
const API_SERVICE: &str = "apiservice/v1beta2.visibility.kueue.x-k8s.io";

/// Writes `AUTHORITY.crt`, and for each name a certificate `AUTHORITY-NAME.crt` with its key.
fn certify(directory: &Path, authority: &str, names: &[&str]) {
    let params = |name: &str| {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params
    };
    let mut own = params(authority);
    own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let issuer = CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap();
    fs::write(directory.join(format!("{authority}.crt")), issuer.pem()).unwrap();
    for name in names {
        let (key, file) = (KeyPair::generate().unwrap(), directory.join(format!("{authority}-{name}")));
        fs::write(file.with_extension("crt"), params(name).signed_by(&key, &issuer).unwrap().pem()).unwrap();
        fs::write(file.with_extension("key"), key.serialize_pem()).unwrap();
    }
}

fn aggregator(directory: &Path) -> ApiServer {
    certify(directory, "front", &["proxy", "other"]);
    certify(directory, "users", &["proxy"]);
    let file = |flag: &str, name: &str| format!("--{flag}={}", directory.join(name).display());
    let flags = [
        &*file("client-ca-file", "users.crt"),
        &file("requestheader-client-ca-file", "front.crt"),
        &file("proxy-client-cert-file", "front-proxy.crt"),
        &file("proxy-client-key-file", "front-proxy.key"),
        "--requestheader-allowed-names=proxy",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
    ];
    ApiServer::start_with(&flags).unwrap()
}

/// Applies the chart, with a Service that leads to these ports on loopback.
fn install(server: &ApiServer, webhook: u16, visibility: u16) {
    let templates =
        ["visibility", "webhooks", "tenant-roles"].map(|name| format!("-s templates/{name}.yaml")).join(" ");
    let line = format!("template muster charts/muster --kube-version=1.34.0 --set visibility.enabled=true {templates}");
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(&helm(server, &line).unwrap()).unwrap();
    for object in &mut objects {
        object.pointer_mut("/spec/service/port").into_iter().for_each(|port| *port = visibility.into());
        let hooks = object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten();
        hooks.for_each(|hook| hook["clientConfig"]["service"]["port"] = webhook.into());
    }
    let file = server.kubeconfig().with_file_name("chart.json");
    fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).unwrap();
    server.kubectl(&["create", "service", "externalname", "muster", "--external-name=127.0.0.1"]).unwrap();
    server.kubectl(&["apply".as_ref(), "-f".as_ref(), file.as_os_str()]).unwrap();
}

fn replica(server: &ApiServer, log: &'static str, kubeconfig: &Path, webhook: u16, visibility: u16) -> Process {
    let mut run = Command::new(Operator::binary().unwrap());
    run.args(["run", "--http-address=127.0.0.1:0", "--webhook-cert-secret=muster-webhook", "--kubeconfig"]);
    run.arg(kubeconfig).arg(format!("--webhook-address=127.0.0.1:{webhook}"));
    server.spawn(log, run.arg(format!("--visibility-address=127.0.0.1:{visibility}"))).unwrap()
}

/// Asks a replica itself, as whoever has this certificate and claims to speak for `user`. Gives the answer's code.
fn ask_directly(port: u16, certificate: Option<&Path>, user: &str, path: &str) -> Option<u16> {
    let [certificate, key] = ["crt", "key"].map(|extension| certificate.map(|file| file.with_extension(extension)));
    let kubeconfig = json!({
        "clusters": [{"name": "it", "cluster": {"server": format!("https://127.0.0.1:{port}"), "insecure-skip-tls-verify": true}}],
        "users": [{"name": "it", "user": {"client-certificate": certificate, "client-key": key}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    });
    runtime().block_on(async {
        let kubeconfig: Kubeconfig = serde_json::from_value(kubeconfig).unwrap();
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        (config.proxy_url, config.default_retry) = (None, false);
        let request = http::Request::get(format!("{ROOT}/{path}")).header("X-Remote-User", user);
        let answer = kube::Client::try_from(config).unwrap().send(request.body(Vec::new().into()).unwrap()).await;
        answer.ok().map(|answer| answer.status().as_u16())
    })
}

#[test]
fn either_replica_tells_places_through_the_api_server_and_only_to_those_who_may_know() {
    let (keys, [webhook, first, other_webhook, second]) = (tempfile::tempdir().unwrap(), free_ports().unwrap());
    let server = aggregator(keys.path());
    let kubectl = |line: &str| server.kubectl(&Vec::from_iter(line.split(' '))).map_err(|error| error.to_string());
    server.install_crds(&checkout().join("crds")).unwrap();
    let create = |namespace: &str, it: Manifest| server.client().of(it.kind, namespace).create(it.body).unwrap();
    let quota = json!({"name": "default", "resources": [{"name": "cpu", "nominalQuota": "1"}]});
    let groups = json!([{"coveredResources": ["cpu"], "flavors": [quota]}]);
    create("", manifest(RESOURCE_FLAVOR, "default"));
    create("", manifest(CLUSTER_QUEUE, "shared").spec(json!({"namespaceSelector": {}, "resourceGroups": groups})));
    for namespace in ["a", "b"] {
        create("", manifest(NAMESPACE, namespace));
        create(namespace, manifest(LOCAL_QUEUE, "main").spec(json!({"clusterQueue": "shared"})));
    }
    let waiting = |name: &str, priority: i32| workload(name, 1, pod(1)).spec(json!({"priority": priority}));
    for (namespace, name, priority) in [("a", "runs", 9), ("a", "low", 1), ("b", "secret", 5), ("a", "mid", 3)] {
        create(namespace, waiting(name, priority));
    }
    install(&server, webhook, first);
    let rule = json!({"apiGroups": ["visibility.kueue.x-k8s.io"], "resources": ["clusterqueues/pendingworkloads"], "verbs": ["get", "list"]});
    let roles = Kind { api_version: "rbac.authorization.k8s.io/v1", name: "ClusterRole", namespaced: false };
    create("", manifest(roles, "board").with(json!({"rules": [rule]})));
    for line in [
        "create rolebinding ann -n a --clusterrole=muster-view --user=ann",
        "create clusterrolebinding ann --clusterrole=muster-view-quota --user=ann",
        "create clusterrolebinding board --clusterrole=board --user=board",
    ] {
        kubectl(line).unwrap();
    }
    let account = grant(&server, "rbac.yaml", "muster", "list nodes");
    let _leader = replica(&server, "leader", &account, webhook, first);

    let line = |user: &str, path: &str| {
        let summary: Value = serde_json::from_str(&kubectl(&format!("get --as={user} --raw {ROOT}/{path}"))?).unwrap();
        let place =
            |it: &Value| format!("{} {} {}", it.name(), it["positionInClusterQueue"], it["positionInLocalQueue"]);
        Ok::<_, String>(Vec::from_iter(summary.items("/items").iter().map(place)).join(", "))
    };
    let (admin, whole) = ("root --as-group=system:masters", "clusterqueues/shared/pendingworkloads");
    let [own, others] = ["a", "b"].map(|namespace| format!("namespaces/{namespace}/localqueues/main/pendingworkloads"));
    let becomes = |expected: &str| {
        let is_so = || Ok((line(admin, whole).ok().as_deref() == Some(expected)).then_some(()));
        wait::until(expected, is_so).unwrap_or_else(|_| panic!("{:?}\n{}", line(admin, whole), server.keep_logs()));
    };
    becomes("secret 0 0, mid 1 0, low 2 1");
    assert_eq!(line(admin, &format!("{whole}?offset=1&limit=1")).unwrap(), "mid 1 0");
    assert_mentions(&line(admin, &format!("{whole}?limit=all")).unwrap_err(), "limit must be a whole number");
    assert_mentions(&line(admin, "clusterqueues/absent/pendingworkloads").unwrap_err(), "NotFound");
    kubectl("api-resources").unwrap();
    kubectl("get clusterqueues shared").unwrap();
    let mut explain = Command::new(Operator::binary().unwrap());
    let explained =
        explain.args(["explain", "workload/low", "-na", "--kubeconfig"]).arg(server.kubeconfig()).output().unwrap();
    assert_mentions(
        &String::from_utf8([explained.stdout, explained.stderr].concat()).unwrap(),
        "number 3 in a line of 3",
    );

    assert_eq!(line("board", whole).unwrap(), "secret 0 0, mid 1 0, low 2 1");
    assert_eq!(line("ann", &own).unwrap(), "mid 1 0, low 2 1");
    assert_eq!(line("ann", whole).unwrap(), "mid 1 0, low 2 1");
    assert_eq!(line("ann", &format!("{whole}?offset=1")).unwrap(), "low 2 1");
    assert_mentions(&line("ann", &others).unwrap_err(), "Forbidden");

    // Muster checks for itself, and believes no certificate but the front proxy's.
    let [proxy, misnamed, of_user] = ["front-proxy", "front-other", "users-proxy"].map(|name| keys.path().join(name));
    assert_eq!(ask_directly(first, Some(&proxy), "ann", &own), Some(200));
    assert_eq!(ask_directly(first, Some(&proxy), "ann", &others), Some(403));
    assert_eq!(ask_directly(first, Some(&proxy), "bob", whole), Some(403));
    assert_eq!(ask_directly(first, Some(&proxy), "", &own), Some(401));
    assert_eq!(ask_directly(first, Some(&misnamed), "ann", &own), Some(401));
    assert_eq!(ask_directly(first, Some(&of_user), "ann", &own), None);
    assert_eq!(ask_directly(first, None, "ann", &own), None);

    let _standby = replica(&server, "standby", &account, other_webhook, second);
    wait::until("it stands by", || Ok(server.log("standby").contains("the Lease is held by").then_some(()))).unwrap();
    wait::until("it answers", || Ok(ask_directly(second, Some(&proxy), "ann", &own))).unwrap();
    kubectl(&format!(r#"patch {API_SERVICE} --type=merge -p {{"spec":{{"service":{{"port":{second}}}}}}}"#)).unwrap();
    kubectl("delete workload -n a runs --wait=false").unwrap();
    becomes("mid 0 0, low 1 1");
}
