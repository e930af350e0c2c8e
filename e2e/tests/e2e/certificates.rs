//! The certificate that Muster makes for its webhook, as the API server judges it.

use std::{fs, path::Path, process::Command};

use muster_e2e::{ApiServer, Operator, Process, checkout, reserve_port, wait};

use crate::{chart::grant, support::*};

const SECRET: Kind = Kind { api_version: "v1", name: "Secret", namespaced: true };

fn replica(server: &ApiServer, kubeconfig: &Path, name: &'static str, port: u16) -> Process {
    let mut command = Command::new(Operator::binary().unwrap());
    command.env("KUBECONFIG", kubeconfig).args([
        "run",
        "--http-address=127.0.0.1:0",
        "--log-format=json",
        "--webhook-cert-secret=muster-webhook",
        &format!("--webhook-address=127.0.0.1:{port}"),
    ]);
    server.spawn(name, &command).unwrap()
}

/// Replaces both configurations, which leaves them without an authority.
fn register(server: &ApiServer, port: u16) {
    let url = format!("--url=https://127.0.0.1:{port}");
    let printed = Command::new(Operator::binary().unwrap()).args(["webhooks", &url]).output().unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, printed.stdout).unwrap();
    server.kubectl(&["replace", "--force", "-f", file.path().to_str().unwrap()]).unwrap();
}

/// Whether a call of the webhook goes through.
fn is_trusted(server: &ApiServer) -> bool {
    let probe = job("probe", 1, pod(1)).spec(json!({"suspend": false}));
    server.client().of(JOB, "default").dry_run(probe.body).is_ok_and(|job| job["spec"]["suspend"] == true)
}

#[test]
fn replicas_agree_on_a_certificate_and_replace_a_deleted_one_without_a_failed_call() {
    let server = ApiServer::start().unwrap();
    server.install_crds(&checkout().join("crds")).unwrap();
    let reserved = [reserve_port().unwrap(), reserve_port().unwrap()];
    let [first, second] = reserved.each_ref().map(|(address, _)| address.port());
    let account = grant(&server, "rbac.yaml", "muster", "create secrets/muster-webhook");
    let replicas = [replica(&server, &account, "first", first), replica(&server, &account, "second", second)];
    let secrets = server.client().of(SECRET, "default");
    let certificate = || secrets.get("muster-webhook").unwrap().unwrap()["data"]["tls.crt"].clone();
    let becomes_trusted = || wait::until("the webhook is trusted", || Ok(is_trusted(&server).then_some(()))).unwrap();
    register(&server, first);
    becomes_trusted();
    let served = || ["first", "second"].map(|name| server.log(name).matches("serving a certificate").count());
    wait::until("both replicas serve", || Ok((served() == [1, 1]).then_some(()))).unwrap();
    let original = certificate();

    let release = "meta.helm.sh/release-name";
    server.kubectl(&["annotate", "mutatingwebhookconfiguration", "muster", &format!("{release}=ours")]).unwrap();
    secrets.delete("muster-webhook", &DeleteParams::default()).unwrap();
    wait::until("both replicas serve the next certificate", || {
        assert!(is_trusted(&server), "a call failed during the renewal");
        Ok((served() == [2, 2]).then_some(()))
    })
    .unwrap();
    let renewed = certificate();
    assert_ne!(renewed, original);
    assert_eq!(secrets.get("muster-webhook").unwrap().unwrap()["metadata"]["annotations"][release], "ours");

    // This takes a new connection, to the other replica, and an authority that has to be filled in again.
    register(&server, second);
    becomes_trusted();
    assert_eq!(certificate(), renewed);
    replicas.iter().for_each(|replica| replica.check().unwrap());
    for line in server.log("first").lines() {
        let entry: Value = serde_json::from_str(line).unwrap();
        assert!(["timestamp", "level", "message"].iter().all(|field| entry[field].is_string()), "{line}");
    }
}
