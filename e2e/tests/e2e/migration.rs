//! A new Muster takes over what Kueue stored, and what an earlier Muster did. See `e2e/fixtures/README.md`.

mod placed;
mod replay;
mod upgrade;

use std::collections::BTreeMap;

use crate::support::*;

/// A story whose namespace is as the file has it. Muster has not seen it yet.
#[track_caller]
fn restore(story: Story, file: &str, amend: impl Fn(&mut Value)) -> Story {
    let story = story.without_webhook();
    story.kill_muster();
    let mut stored = replay::load(&story, file);
    stored.iter_mut().for_each(amend);
    replay::replay(&story, &stored);
    story
}

/// What a takeover must leave as it is, by kind and name.
fn state(story: &Story) -> BTreeMap<String, Value> {
    let kept = [
        (POD, ["/metadata/deletionTimestamp", "/spec/schedulingGates"]),
        (JOB, ["/metadata/generation", "/spec/suspend"]),
        (WORKLOAD, ["/metadata/deletionTimestamp", "/status/admission"]),
        (POD_GROUP, ["/status/phase", "/status/startTime"]),
    ];
    let each = kept.into_iter().flat_map(|(kind, [a, b])| {
        let objects = story.all(kind).list("").unwrap().into_iter();
        objects.map(move |one| (format!("{} {}", kind.name, one.name()), json!([one.uid(), one.at(a), one.at(b)])))
    });
    each.collect()
}

/// Starts Muster, and asserts that it starts and stops nothing, and comes to the totals that the queues showed.
#[track_caller]
fn take_over(story: &Story, queues: &[&str]) {
    let before = state(story);
    let totals = |queue: &Value| {
        let flavors = queue.items("/status/flavorsReservation").iter();
        let totals: BTreeMap<_, _> =
            flavors.map(|flavor| (flavor.text("/name").to_owned(), millis(flavor.at("/resources/0/total")))).collect();
        (totals, ["/status/pendingWorkloads", "/status/reservingWorkloads"].map(|count| queue.number(count)))
    };
    let queues = queues.iter().map(|name| story.object(CLUSTER_QUEUE, &story.global(name)));
    let queues: Vec<_> = queues.map(|queue| (totals(&queue.now()), queue)).collect();
    for (_, queue) in &queues {
        let blank = json!({"flavorsReservation": null, "pendingWorkloads": null, "reservingWorkloads": null});
        story.all(CLUSTER_QUEUE).patch_status(&queue.name, blank).unwrap();
    }

    story.start_muster(&[]);
    for (expected, queue) in &queues {
        queue.until(&format!("shows {expected:?}"), |queue| totals(queue) == *expected);
    }
    story.settle();
    let after = state(story);
    let changed: Vec<_> =
        before.iter().chain(&after).filter(|(name, _)| before.get(*name) != after.get(*name)).collect();
    assert_eq!(changed, []);
}

fn work<'s>(story: &'s Story, kind: Kind, name: &str) -> Work<'s> {
    Work::new(story.object(kind, name))
}

#[test]
fn muster_takes_over_from_kueue() {
    // Kueue has not always labelled what it starts.
    let story = restore(Story::real_alone(), "from-kueue.jsonl", |object| {
        if object["kind"] == "Job" && object.name() == "oldest" {
            let labels = object["spec"]["template"]["metadata"]["labels"].as_object_mut().unwrap();
            labels.retain(|key, _| !key.starts_with("kueue.x-k8s.io/"));
        }
    });
    take_over(&story, &["main", "pods", "contested", "other"]);
    let (job, pod) = (|name| work(&story, JOB, name), |name| story.object(POD, name));

    // Priority goes first, and then age.
    job("running").finish();
    for (next, earlier) in [("first", "running"), ("second", "first")] {
        job(next).runs_after(1, &job(earlier));
        assert_eq!(job("third").pods_made(), 0);
        job(next).finish();
    }
    job("third").runs(1);

    // An eviction takes off all that Kueue's admission added.
    for (name, parallelism) in [("partial", 5), ("older", 1), ("oldest", 1)] {
        job(name).workload().edit(json!({"active": false}));
        job(name).until("is as it was submitted", |job| {
            job.at("/spec/template/spec/nodeSelector").is_null()
                && job.at("/spec/template/spec/tolerations").is_null()
                && job.number("/spec/parallelism") == parallelism
        });
    }
    pod("lone").own_workload().edit(json!({"active": false}));
    story.object(WORKLOAD, "duo").edit(json!({"active": false}));
    ["lone", "duo-0", "duo-1"].into_iter().for_each(|name| pod(name).disappears());
    job("deactivated").workload().edit(json!({"active": true}));
    job("deactivated").runs(1);

    pod("plain").ends("Succeeded");
    pod("gated").is_released();
    ["pair-0", "pair-1"].into_iter().for_each(|name| pod(name).ends("Succeeded"));
    story.object(WORKLOAD, "pair").reaches("Finished=True/Succeeded");
    for name in ["later-0", "later-1"] {
        let released = pod(name).is_released();
        let role = released.text("/metadata/annotations/kueue.x-k8s.io~1role-hash");
        assert_eq!(story.object(WORKLOAD, "later").now().text("/spec/podSets/0/name"), role);
    }

    job("urgent").finish();
    job("victim").workload().until("waits for its pods", |it| {
        it.shows("QuotaReserved=False/PendingEvaluation") && it.message("QuotaReserved").contains("still stopping")
    });
    job("victim").let_exit();
    job("victim").runs(1);
    job("victim").finish();
    job("victim").reaches("Complete=True");

    assert!(!pod("db-0").now().is_terminating());
    replay::remove_all(&story);
}

#[test]
fn the_running_job_of_a_kind_that_muster_does_not_run_is_left_alone() {
    let story = Story::begin().without_webhook();
    let main = story.open(queue("main", 4));
    let parent = story.create(manifest(CONFIG_MAP, "set")).now();
    let owner =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "set", "uid": parent.uid(), "controller": true});
    let owned = |manifest: Manifest| manifest.with(json!({"metadata": {"ownerReferences": [owner]}}));
    story.create(owned(workload("jobset-set", 2, pod(1)))).reaches("Admitted=True");
    main.until("counts it as admitted", |it| it.number("/status/admittedWorkloads") == 1);
    main.reserves(2);

    let started =
        |name| job(name, 2, pod(1).annotated("kueue.x-k8s.io/workload", "jobset-set")).spec(json!({"suspend": false}));
    let child = story.run(owned(started("child")), 2);
    let member =
        pod(0).labelled("kueue.x-k8s.io/managed", "true").labelled("kueue.x-k8s.io/pod-group-name", "jobset-set");
    let member = story.create(bare("member", member.annotated("kueue.x-k8s.io/workload", "jobset-set")));
    story.settle();
    assert!(!member.now().is_terminating());
    assert_eq!((child.now().number("/metadata/generation"), story.workloads_made().len()), (1, 1));

    // Naming the Workload is not enough.
    story.submit(started("stranger")).workload().reaches("Admitted=True");
    main.reserves(4);
}

#[test]
fn muster_takes_over_from_its_first_release() {
    let story = restore(Story::alone(), "from-muster-0.1.jsonl", |_| {});
    take_over(&story, &["main", "pods", "contested", "other"]);
    let (job, group) = (|name| work(&story, JOB, name), |name| work(&story, POD_GROUP, name));

    // The claim is still there, and its victim is evicted once.
    job("urgent").workload().reaches("muster.dev/QuotaClaimed=True");
    job("victim").let_exit();
    job("urgent").runs_after(1, &job("victim"));
    assert_eq!(job("victim").workload().times("Evicted=True"), 1);
    job("urgent").finish();
    job("victim").runs(1);
    job("victim").finish();
    job("victim").reaches("Complete=True");

    // The place that has succeeded is not run again.
    group("train").finish();
    group("train").reaches_phase("Succeeded");
    assert_eq!(group("train").pods_made(), 3);
    group("gathered").finish();
    group("gathered").reaches_phase("Succeeded");
    group("waiting").runs(5);

    job("running").finish();
    job("first").runs_after(1, &job("running"));
    ["pair-0", "pair-1", "plain"].into_iter().for_each(|name| story.object(POD, name).ends("Succeeded"));
    ["later-0", "later-1", "gated"].into_iter().for_each(|name| drop(story.object(POD, name).is_released()));
    replay::remove_all(&story);
}
