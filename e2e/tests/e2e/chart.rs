//! Helm and the chart's CRDs, on an API server of their own. `make test-node` runs the pods.

use std::{fs, path::PathBuf, process::Command};

use muster_e2e::{ApiServer, checkout, programs, wait};

use crate::support::*;

const WORKLOADS: &str = "workloads.kueue.x-k8s.io";
const ADOPT: &str = "--set crds.adopt=true --take-ownership --force-conflicts";

/// What Helm printed, or else its complaint.
pub fn helm(server: &ApiServer, line: &str) -> Result<String, String> {
    let found = String::from_utf8(Command::new(programs::script()).arg("helm").output().unwrap().stdout).unwrap();
    let mut helm = Command::new(found.trim().strip_prefix("helm=").expect("cannot find or install helm"));
    // Its own variables could name another cluster.
    helm.env_clear().env("HOME", server.kubeconfig().parent().unwrap()).env("KUBECONFIG", server.kubeconfig());
    let output = helm.current_dir(checkout()).args(line.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// Applies one template's accounts and roles, and returns a kubeconfig for the account once it may do `probe`.
pub fn grant(server: &ApiServer, template: &str, account: &str, probe: &str) -> PathBuf {
    let rendered =
        helm(server, &format!("template muster charts/muster --kube-version=1.34.0 -s templates/{template}"));
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(&rendered.unwrap()).unwrap();
    objects.retain(|object| object["kind"] != "Job");
    let file = server.kubeconfig().with_file_name("roles.json");
    fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).unwrap();
    server.kubectl(&["apply".as_ref(), "-f".as_ref(), file.as_os_str()]).unwrap();

    let user = format!("system:serviceaccount:default:{account}");
    let question = Vec::from_iter(["auth", "can-i", "--as", &user].into_iter().chain(probe.split(' ')));
    wait::until("the roles are in force", || Ok(server.kubectl(&question).ok())).unwrap();
    let mut config: Value = serde_json::from_slice(&fs::read(server.kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"]["as"] = user.as_str().into();
    let kubeconfig = server.kubeconfig().with_file_name(format!("{account}.account.kubeconfig"));
    fs::write(&kubeconfig, config.to_string()).unwrap();
    kubeconfig
}

/// An entry of a webhook that is served from the namespace `default`. It matches no request.
pub fn idle_webhook(name: &str) -> Value {
    json!({
        "name": name,
        "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    })
}

pub fn register_kueue(server: &ApiServer) {
    let configuration =
        manifest(VALIDATING_WEBHOOK, "kueue").with(json!({"webhooks": [idle_webhook("vworkload.kb.io")]}));
    server.client().of(VALIDATING_WEBHOOK, "").create(configuration.body).unwrap();
}

fn workloads(server: &ApiServer) -> Value {
    server.client().of(CRD, "").get(WORKLOADS).unwrap().expect("the CRD is gone")
}

/// Replaces the CRD of Workloads, and its metadata, with an edited copy of the committed one.
fn replace(server: &ApiServer, edit: impl FnOnce(&mut Value)) {
    let committed = fs::read_to_string(checkout().join("crds/kueue.x-k8s.io_workloads.yaml")).unwrap();
    let mut crd: Value = serde_saphyr::from_str(&committed).unwrap();
    edit(&mut crd["spec"]["versions"][0]);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, crd.to_string()).unwrap();
    server.kubectl(&["replace".as_ref(), "-f".as_ref(), file.path().as_os_str()]).unwrap();
}

fn as_kueues(version: &mut Value) {
    version["schema"]["openAPIV3Schema"]["properties"]["apiVersion"]["description"] = "Its version".into();
}

#[test]
fn crds_outlive_a_release_and_do_not_stand_in_the_way_of_another() {
    let server = ApiServer::start().unwrap();
    register_kueue(&server);
    assert_mentions(&helm(&server, "install muster charts/muster").unwrap_err(), "Kueue is still registered");
    server.client().of(VALIDATING_WEBHOOK, "").delete("kueue", &DeleteParams::default()).unwrap();
    helm(&server, "install muster charts/muster").unwrap();
    let installed = workloads(&server);
    assert_eq!(installed.label("app.kubernetes.io/managed-by"), "Helm");
    helm(&server, "uninstall muster --no-hooks").unwrap();

    helm(&server, "install other charts/muster --namespace elsewhere --create-namespace").unwrap();
    assert_eq!(workloads(&server)["metadata"]["annotations"], installed["metadata"]["annotations"]);
    assert_eq!(workloads(&server).uid(), installed.uid());
}

#[test]
fn crds_from_kubectl_are_left_alone_but_never_go_stale() {
    let server = ApiServer::start().unwrap();
    server.install_crds(&checkout().join("crds")).unwrap();
    let applied = workloads(&server);
    helm(&server, "install muster charts/muster").unwrap();
    assert_eq!(workloads(&server), applied);

    replace(&server, |version| version["schema"]["openAPIV3Schema"]["description"] = "An older one".into());
    let complaint = helm(&server, "upgrade muster charts/muster").unwrap_err();
    assert_mentions(&complaint, &format!("not to this release: {WORKLOADS}."));
    assert_mentions(&complaint, ADOPT);

    helm(&server, &format!("upgrade muster charts/muster {ADOPT}")).unwrap();
    assert_eq!(workloads(&server)["spec"], applied["spec"]);
    assert_eq!(workloads(&server).label("app.kubernetes.io/managed-by"), "Helm");

    // Helm deletes what drops out of a release, and this replacement no longer asks to be kept.
    replace(&server, |_| {});
    helm(&server, "upgrade muster charts/muster --reset-values").unwrap();
    assert_eq!(workloads(&server)["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    replace(&server, as_kueues);
    assert_mentions(&helm(&server, "upgrade muster charts/muster").unwrap_err(), "kubectl annotate");

    server.kubectl(&["annotate", "crd", WORKLOADS, "helm.sh/resource-policy=keep"]).unwrap();
    let kueues = workloads(&server);
    helm(&server, "upgrade muster charts/muster").unwrap();
    assert_eq!(workloads(&server), kueues);
    assert_eq!(kueues.uid(), applied.uid());
}
