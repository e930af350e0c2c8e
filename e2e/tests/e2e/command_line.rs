//! The command line that scripts rely on.

mod connecting;

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use muster_e2e::{ApiServer, Operator, checkout, wait};

use crate::support::*;

fn muster(args: &[&str]) -> Command {
    let mut command = Command::new(Operator::binary().unwrap());
    command.args(args).env_remove("RUST_LOG");
    command
}

/// Asserts that `muster run` exits with 1 and one line, and returns the line.
#[track_caller]
fn refusal_to_run(kubeconfig: &Path, flags: &[&str]) -> String {
    let mut run = muster(&["run", "--leader-elect=false", "--http-address=127.0.0.1:0"]);
    let mut run = run.args(flags).env("KUBECONFIG", kubeconfig).stderr(Stdio::piped()).spawn().unwrap();
    if wait::until("muster has exited", || Ok(run.try_wait()?)).is_err() {
        run.kill().unwrap();
    }
    let output = run.wait_with_output().unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{complaint}");
    assert_eq!(complaint.lines().count(), 1, "{complaint}");
    complaint
}

#[test]
fn run_serves_health_and_readiness() {
    let story = Story::real();
    assert!(story.muster_answers("/healthz"));
    assert!(story.muster_answers("/readyz"));
    assert!(!story.muster_answers("/elsewhere"));
}

#[test]
fn missing_crds_get_a_cause_and_a_remedy_but_that_of_queue_policies_is_not_needed() {
    let bare = ApiServer::start().unwrap();
    let complaint = refusal_to_run(&bare.kubeconfig(), &[]);
    assert_mentions(&complaint, "CRD");
    assert_mentions(&complaint, "kubectl apply");

    let older = tempfile::tempdir().unwrap();
    for file in fs::read_dir(checkout().join("crds")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), older.path().join(file.file_name())).unwrap();
    }
    fs::remove_file(older.path().join("muster.dev_queuepolicies.yaml")).unwrap();
    bare.install_crds(older.path()).unwrap();
    assert!(Operator::start(&bare, &[]).unwrap().answers("/readyz"));
}

#[test]
fn an_unreachable_server_gets_a_cause_and_a_remedy() {
    // Bound but not listening: connections are refused, and nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let mut config: Value = serde_json::from_slice(&fs::read(server().kubeconfig()).unwrap()).unwrap();
    config["clusters"][0]["cluster"]["server"] = format!("https://{address}").into();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config.to_string()).unwrap();

    let complaint = refusal_to_run(file.path(), &[]);
    assert_mentions(&complaint, &address);
    assert_mentions(&complaint.to_uppercase(), "KUBECONFIG");
}

#[test]
fn a_missing_webhook_certificate_gets_a_cause_and_a_remedy() {
    let empty = tempfile::tempdir().unwrap();
    let flags = ["--webhook-address=127.0.0.1:0", "--webhook-cert-dir", empty.path().to_str().unwrap()];
    let complaint = refusal_to_run(&server().kubeconfig(), &flags);
    assert_mentions(&complaint, "tls.crt");
    assert_mentions(&complaint, "--webhook-cert-dir");
}

#[test]
fn crds_prints_every_kind_in_a_form_that_kubectl_takes() {
    let output = muster(&["crds"]).output().unwrap();
    assert!(output.status.success());
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, output.stdout).unwrap();

    let applied = server().kubectl(&["apply", "--dry-run=server", "-f", file.path().to_str().unwrap()]).unwrap();
    let installed = server().kubectl(&["get", "crds", "-o", "name"]).unwrap();
    assert!(installed.lines().count() >= 8, "{installed}");
    // Other tests install stand-ins for the CRDs of other projects.
    for name in installed.lines().filter(|name| name.ends_with(".kueue.x-k8s.io") || name.ends_with(".muster.dev")) {
        assert_mentions(&applied, name);
    }
}

#[test]
fn crds_writes_the_files_that_are_checked_in() {
    let written = tempfile::tempdir().unwrap();
    assert!(muster(&["crds", "--output-dir"]).arg(written.path()).output().unwrap().status.success());

    let diff = Command::new("diff").arg("-r").arg(checkout().join("crds")).arg(written.path()).output().unwrap();
    assert!(diff.status.success(), "run `make crds`:\n{}", String::from_utf8_lossy(&diff.stdout));
}

#[test]
fn a_checks_message_forges_no_log_line_and_steers_no_terminal() {
    let story = Story::real();
    let (check, now) = (story.global("check"), k8s_openapi::jiff::Timestamp::now().to_string());
    story.create(manifest(ADMISSION_CHECK, &check).spec(json!({"controllerName": "example.com/test"})));
    let active =
        json!({"type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": now});
    story.all(ADMISSION_CHECK).patch_status(&check, json!({"conditions": [active]})).unwrap();
    let main = story.open(queue("main", 1));
    main.edit(json!({"admissionChecksStrategy": {"admissionChecks": [{"name": check}]}}));
    story.create(workload("probe", 1, pod(2))).waits_for("ExceedsMaxQuota");
    main.until("Muster has seen the edit", |main| main.number("/status/pendingWorkloads") == 1);
    let workload = story.submit(job("train", 1, pod(1))).workload();
    workload
        .until("asks the check", |it| it.shows("QuotaReserved=True") && it.items("/status/admissionChecks").len() == 1);
    let message = format!("no\n{check} forged\u{9b}2J");
    let answer = |state: &str| {
        let entry = json!({"name": check, "state": state, "message": message, "lastTransitionTime": now});
        story.all(WORKLOAD).patch_status(&workload.name, json!({"admissionChecks": [entry]})).unwrap();
    };

    answer("Pending");
    for format in ["wide", "yaml", "json"] {
        let mut explain = muster(&["explain", "job/train", "-n", &story.namespace, "-o", format]);
        let said =
            String::from_utf8(explain.env("KUBECONFIG", server().kubeconfig()).output().unwrap().stdout).unwrap();
        assert!(said.contains("forged") && !said.contains('\u{9b}'), "{said:?}");
        if format == "json" {
            assert_eq!(serde_json::from_str::<Value>(&said).unwrap()["checks"][0]["message"], message);
        }
    }

    answer("Rejected");
    let logged = || Ok(Some(server().log("muster")).filter(|log| log.contains(&format!("{check} forged"))));
    let log = wait::until("the rejection is logged", logged).unwrap();
    assert!(!log.lines().any(|line| line.starts_with(&check) || line.contains('\u{9b}')));
}
