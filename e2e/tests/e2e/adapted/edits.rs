//! What tenants and their tools write to an object that is queued already.

use muster_e2e::{WORK, wait};

use super::{open_on_spot, three_pods};
use crate::support::{frameworks::*, *};

/// Sends the file with a command of kubectl's. The error has the warnings too.
fn send(story: &Story, command: &[&str], manifest: &Manifest) -> anyhow::Result<String> {
    let typed = json!({"apiVersion": manifest.kind.api_version, "kind": manifest.kind.name});
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, manifest.clone().with(typed).body.to_string())?;
    server().kubectl(&[command, &["-n", &story.namespace, "-f", file.path().to_str().unwrap()]].concat())
}

#[test]
fn an_unchanged_file_changes_nothing_however_it_is_sent() {
    let story = Story::real();
    let _controllers = story.stand_in_for(&[JOB_SET, RAY_JOB, RAY_CLUSTER, TASK_RUN]);
    open_on_spot(&story, 8);
    let own = pod(1).spec(json!({"tolerations": [{"key": "own", "operator": "Exists"}]}));
    let steps = json!({"steps": [{"name": "work", "computeResources": {"requests": {"cpu": "1"}}}]});
    let run = manifest(TASK_RUN, "run").spec(json!({"taskSpec": steps})).queue("main");
    let files = [
        (three_pods(JOB_SET, "set", own.clone()).spec(json!({"suspend": true})), 3),
        (three_pods(RAY_JOB, "ray", own.clone()).spec(json!({"suspend": false})), 3),
        (run.with(json!({"metadata": {"labels": {WORK: "run"}}})), 1),
        (three_pods(RAY_CLUSTER, "waits", own).spec(json!({"suspend": false})), 0),
    ];
    let all = files.each_ref().map(|(file, pods)| {
        send(&story, &["apply", "--server-side"], file).unwrap();
        let work = Work::new(story.object(file.kind, file.body.name()));
        work.workload().reaches(if *pods > 0 { "Admitted=True" } else { "QuotaReserved=False/WaitingForQuota" });
        work.runs(*pods);
        work
    });
    let warning = send(&story, &["apply", "--server-side", "--warnings-as-errors"], &files[0].0).unwrap_err();
    assert_mentions(
        &warning.to_string(),
        &format!("/{} --namespace {} muster.dev/paused=true", all[0].name, story.namespace),
    );
    for ((file, _), work) in files.iter().zip(&all) {
        let before = work.now();
        for command in [&["apply", "--server-side"][..], &["apply"], &["replace"]] {
            send(&story, command, file).unwrap();
            let after = work.now();
            for part in ["/spec", "/metadata/labels", "/metadata/annotations/muster.dev~1placement"] {
                assert_eq!(after.at(part), before.at(part), "{command:?} of {}", work.name);
            }
        }
    }
    let refusal = story.object(JOB, "set-workers").try_edit(json!({"parallelism": 20})).unwrap_err();
    assert_mentions(&refusal.to_string(), "pods that it was not admitted with");
    assert_eq!(all.each_ref().map(Work::pods_made), [3, 3, 1, 0]);
}

#[test]
fn a_raise_is_held_or_refused_in_the_same_write() {
    let story = Story::real().never_above(10, "cpu");
    let _controllers = story.stand_in_for(&[RAY_JOB, RAY_CLUSTER, PY_TORCH_JOB]);
    open_on_spot(&story, 10);

    let torch = story.run(three_pods(PY_TORCH_JOB, "torch", pod(1)), 3);
    let scale = |replicas| server().kubectl(&["scale", "-n", &story.namespace, "pytorchjob/torch", replicas]);
    assert_mentions(&scale("--replicas=20").unwrap_err().to_string(), "pods that it was not admitted with");
    scale("--replicas=1").unwrap();
    torch.runs(2);
    let raise = json!({"spec": {"pytorchReplicaSpecs": {"Worker": {"replicas": 20}}}});
    let raised = story.all(PY_TORCH_JOB).patch("torch", &raise).unwrap().unwrap();
    assert_eq!(raised["spec"]["runPolicy"]["suspend"], true);
    torch.runs(0);

    story.run(three_pods(RAY_JOB, "ray", pod(1)), 3);
    let part = story.object(RAY_CLUSTER, "ray-cluster");
    let mut groups = part.now()["spec"]["workerGroupSpecs"].clone();
    groups[0]["replicas"] = 20.into();
    let refusal = part.try_edit(json!({"workerGroupSpecs": groups})).unwrap_err();
    assert_mentions(&refusal.to_string(), "pods that it was not admitted with");

    // KubeRay adds a group to a RayService's cluster by writing the whole spec anew.
    let file = three_pods(RAY_CLUSTER, "served", pod(1));
    let served = story.run(file.clone(), 3);
    let groups =
        json!([file.body["spec"]["workerGroupSpecs"][0], {"groupName": "more", "replicas": 1, "template": pod(1).0}]);
    send(&story, &["replace"], &file.spec(json!({"workerGroupSpecs": groups}))).unwrap();
    served.workload().until("is admitted anew", |it| it.items("/status/admission/podSetAssignments").len() == 3);
    served.runs(3);
}

#[test]
fn a_cron_jobs_label_reaches_its_jobs_even_if_it_is_older_than_the_webhook() {
    let story = Story::real().without_webhook();
    story.open(queue("main", 4));
    let cron = |name: &str| {
        let template = json!({"spec": {"template": pod(30).0}});
        manifest(CRON_JOB, name)
            .spec(json!({"schedule": "@yearly", "jobTemplate": template}))
            .queue("main")
            .priority("high")
    };
    story.create(cron("old"));
    let label = json!({"metadata": {"labels": {muster_e2e::Operator::NO_WEBHOOK: null}}});
    story.all(NAMESPACE).patch(&story.namespace, &label).unwrap();
    let is_covered = || Ok(muster_e2e::Operator::webhook_covers(story.client(), &story.namespace)?.then_some(()));
    wait::until("the webhook covers the namespace", is_covered).unwrap();

    let new = story.create(cron("new")).now();
    assert_eq!(new["spec"]["jobTemplate"].label("kueue.x-k8s.io/queue-name"), "main");
    story.all(CRON_JOB).patch_status("old", json!({"lastScheduleTime": "2020-06-01T00:00:00Z"})).unwrap();
    let made = wait::until("the CronJob has made a Job", || Ok(story.all(JOB).list("")?.pop())).unwrap();
    assert_eq!(made["spec"]["suspend"], true);
    let workload = Work::new(story.object(JOB, made.name())).workload();
    workload.waits_for("ExceedsMaxQuota");
    assert_eq!(workload.now().number("/spec/priority"), 100);
}
