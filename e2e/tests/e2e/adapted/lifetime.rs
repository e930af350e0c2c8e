//! Work that outlasts Muster's knowledge of its kind.

use std::{fs, process::Command};

use muster_e2e::{Operator, wait};

use super::three_pods;
use crate::support::{frameworks::*, *};

/// Runs Muster with no right to list QueuePolicies, then with none to list PyTorchJobs, and then with all.
fn regains_its_rights(story: &Story, main: &Object, waiting: &Object) {
    let user = story.global("muster");
    let grant = |name: &str, groups: &[&str], resource: &str| {
        let kind = |name| Kind { api_version: "rbac.authorization.k8s.io/v1", name, namespaced: false };
        let (name, rule) = (story.global(name), json!({"apiGroups": groups, "resources": [resource], "verbs": ["*"]}));
        story.create(manifest(kind("ClusterRole"), &name).with(json!({"rules": [rule]})));
        let binding =
            json!({"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [{"kind": "User", "name": user}]});
        story.create(manifest(kind("ClusterRoleBinding"), &name).with(binding));
    };
    grant("most", &["", "batch", "policy", "kueue.x-k8s.io", "node.k8s.io", "scheduling.k8s.io"], "*");
    grant("groups", &["muster.dev"], "podgroups");
    let mut config: Value = serde_json::from_slice(&fs::read(server().operator_kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"]["as"] = user.as_str().into();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config.to_string()).unwrap();
    let mut run = Command::new(Operator::binary().unwrap());
    run.env("KUBECONFIG", file.path()).args(["run", "--leader-elect=false", "--http-address=127.0.0.1:0"]);
    let _muster = server().spawn("limited", &run).unwrap();

    let complains = || Ok(server().log("limited").contains("nothing is decided until").then_some(()));
    wait::until("Muster asks for the right to list QueuePolicies", complains).unwrap();
    grant("policies", &["muster.dev"], "*");
    assert_mentions(&waiting.waits_for("Misconfigured"), "may not list and watch pytorchjobs.kubeflow.org");
    main.reserves(6);
    grant("kubeflow", &["kubeflow.org"], "*");
    waiting.waits_for("WaitingForQuota");
}

#[test]
fn nothing_is_stopped_or_stranded_when_a_kind_is_turned_on_forbidden_or_turned_off() {
    let story = Story::real_alone().without_webhook().never_above(6, "cpu");
    story.install_crds("frameworks");
    let _controller = story.stand_in_for(&[PY_TORCH_JOB]);
    let main = story.open(queue("main", 6));
    story.kill_muster();
    let old = story.run(three_pods(PY_TORCH_JOB, "old", pod(1)), 3);
    story.next_second();

    story.start_muster(&[]);
    main.reserves(3);
    let held = |name: &str| three_pods(PY_TORCH_JOB, name, pod(1)).spec(json!({"runPolicy": {"suspend": true}}));
    let new = story.run(held("new"), 3);
    let waits = story.submit(held("waits"));
    waits.workload().waits_for("WaitingForQuota");

    story.kill_muster();
    regains_its_rights(&story, &main, &waits.workload());

    let muster = Operator::start(server(), &["--kinds=PyTorchJob: false"]).unwrap();
    waits.workload().disappears();
    let next = story.submit(job("next", 1, pod(6)));
    next.workload().waits_for("WaitingForQuota");
    for running in [&old, &new] {
        assert_eq!((running.runs(3).len(), running.pods_made()), (3, 3));
        running.finish();
        running.workload().disappears();
    }
    next.runs_after(1, &new);
    assert_eq!(waits.pods_made(), 0);
    muster.check().unwrap();
}
