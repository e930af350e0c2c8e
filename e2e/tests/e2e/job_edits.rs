//! Jobs whose size changes, by an edit or because some of their pods are done.

use crate::support::*;

#[test]
fn lowering_parallelism_shrinks_the_workload_in_place_once_the_pods_are_gone() {
    let story = Story::begin().never_above(4, "cpu");
    let main = story.open(queue("main", 4));
    let shrinking = story.run(job("shrinking", 4, pod(1).lingering()), 4);
    let before = shrinking.workload().now();
    let next = story.submit(job("next", 1, pod(2)));

    shrinking.edit(json!({"parallelism": 2}));
    next.is_held("WaitingForQuota");
    shrinking.let_exit();
    next.runs(1);

    shrinking.runs(2);
    main.reserves(4);
    assert_eq!(shrinking.workload().now().uid(), before.uid());
    assert_eq!(shrinking.pods_made(), 4, "it was restarted");
}

#[test]
fn raising_parallelism_stops_the_job_in_that_write_and_queues_it_again() {
    let story = Story::real().never_above(4, "cpu");
    story.open(queue("main", 4));
    let growing = story.run(job("growing", 20, pod(2)).spec(json!({"parallelism": 2})), 2);
    let workload = growing.workload();

    let raised = story.all(JOB).patch(&growing.name, &json!({"spec": {"parallelism": 20}})).unwrap().unwrap();
    assert_eq!(raised.at("/spec/suspend"), true);
    workload.once_showed("Evicted=True/OutOfSync");
    workload.waits_for("ExceedsMaxQuota");
    assert_eq!((workload.now().number("/spec/podSets/0/count"), growing.pods_made()), (20, 2));

    growing.edit(json!({"parallelism": 1}));
    growing.runs(1);
}

#[test]
fn an_unchanged_file_changes_nothing_however_it_is_applied() {
    let story = Story::real().never_above(6, "cpu");
    let toleration = |key| json!([{"key": key, "operator": "Exists"}]);
    let adds = json!({"nodeLabels": {"pool": "spot"}, "tolerations": toleration("spot")});
    let spot = story.create(manifest(RESOURCE_FLAVOR, &story.global("spot")).spec(adds)).name;
    story.open(queue("main", 0).flavors(&[&spot], &[("cpu", "5")]));
    let template = pod(1).spec(json!({"tolerations": toleration("own")}));
    let narrowed = job("narrowed", 4, template.clone()).annotated("kueue.x-k8s.io/job-min-parallelism", "1");
    let cases = [
        (job("client", 2, template.clone()), "--server-side=false", 2),
        (job("server", 2, template.clone()), "--server-side", 2),
        (narrowed, "--server-side", 1),
        (job("waiting", 1, template).spec(json!({"suspend": false})), "--server-side", 0),
    ];
    for (manifest, how, pods) in cases {
        let file = tempfile::NamedTempFile::new().unwrap();
        let manifest = manifest.with(json!({"apiVersion": "batch/v1", "kind": "Job"}));
        std::fs::write(&file, manifest.body.to_string()).unwrap();
        let apply = || server().kubectl(&["apply", how, "-n", &story.namespace, "-f", file.path().to_str().unwrap()]);
        apply().unwrap();
        let work = Work::new(story.object(JOB, manifest.body.name()));
        work.runs(pods);
        let before = work.now();
        apply().unwrap();
        assert_eq!(work.now()["metadata"]["generation"], before["metadata"]["generation"], "{}", work.name);
    }

    let hold =
        ["patch", "job/client", "-n", &story.namespace, r#"-p={"spec":{"suspend":true}}"#, "--warnings-as-errors"];
    let warning = server().kubectl(&hold).unwrap_err().to_string();
    let command = warning.split_once("To hold it: kubectl ").unwrap().1.lines().next().unwrap();
    server().kubectl(&Vec::from_iter(command.split(' '))).unwrap();
    let paused = Work::new(story.object(JOB, "client"));
    paused.workload().once_showed("Evicted=True/Paused");
    assert_mentions(&paused.workload().waits_for("Suspended"), "muster.dev/paused");
    paused.runs(0);

    story.object(JOB, "server").delete(&DeleteParams::background());
    story.all(JOB).patch("client", &json!({"metadata": {"annotations": {"muster.dev/paused": null}}})).unwrap();
    paused.runs(2);
}

#[test]
fn a_waiting_job_that_is_made_smaller_starts() {
    let story = Story::begin().never_above(2, "cpu");
    story.open(queue("main", 2));
    let wide = story.submit(job("wide", 4, pod(1)));
    wide.workload().waits_for("ExceedsMaxQuota");

    wide.edit(json!({"parallelism": 2}));
    wide.runs(2);
}

#[test]
fn pods_that_will_not_run_again_give_their_quota_back() {
    let story = Story::real().never_above(3, "cpu");
    let main = story.open(queue("main", 3));
    let indexed =
        story.submit(job("indexed", 3, pod(1)).spec(json!({"completionMode": "Indexed", "backoffLimitPerIndex": 0})));
    let pods = indexed.runs(3);

    indexed.end(&pods[0], "Succeeded");
    indexed.end(&pods[1], "Failed");
    indexed.workload().until("reclaims two pods", |workload| workload.number("/status/reclaimablePods/0/count") == 2);
    main.reserves(1);

    story.run(job("fits", 1, pod(2)), 1);
    story.submit(job("excess", 1, pod(1))).is_held("WaitingForQuota");
}
