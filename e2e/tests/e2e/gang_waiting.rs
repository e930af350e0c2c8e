//! A gang creates no pod until its minimum fits both its queue and its ResourceQuotas.

use std::collections::BTreeMap;

use muster_e2e::wait;

use crate::support::*;

#[test]
fn of_two_gangs_that_each_need_the_whole_resource_quota_one_runs() {
    let story = Story::begin().never_above(4, GPU);
    story.resource_quota(4, GPU);
    let gangs = ["a", "b"].map(|name| story.submit(gang(name, 4, pod(0).gpus(1)).unlabelled().never_retrying()));

    let winner = wait::until("one starts", || Ok(gangs.iter().position(|gang| gang.pods_made() > 0))).unwrap();
    let (winner, loser) = (&gangs[winner], &gangs[1 - winner]);
    winner.runs(4);
    assert_mentions(&loser.is_held("WaitingForResourceQuota"), GPU);
    assert_eq!(story.history().of(WORKLOAD).count(), 0, "a gang with no queue needs no Workload");

    winner.finish();
    loser.runs(4);
}

#[test]
fn a_gang_reserves_no_queue_quota_while_its_namespace_lacks_room() {
    let story = Story::begin().never_above(7, "cpu");
    let quota = story.resource_quota(5, "cpu");
    let main = story.open(queue("main", 10));
    story.run(job("running", 1, pod(3)), 1);

    let group = story.submit(gang("group", 4, pod(1)).never_retrying());
    assert_mentions(&group.is_held("WaitingForResourceQuota"), "cpu");
    group.workload().waits_for("WaitingForResourceQuota");
    let waiting = group.reaches_phase("Pending");
    assert_eq!(waiting.number("/status/subsets/0/fits"), 2);
    main.reserves(3);

    quota.edit(json!({"hard": {"requests.cpu": "7"}}));
    group.runs(4);
}

#[test]
fn a_gang_waits_whole_for_its_queue() {
    let story = Story::begin().never_above(4, "cpu");
    story.open(queue("main", 4));
    let running = story.run(job("running", 1, pod(1)), 1);
    let group = story.submit(gang("group", 4, pod(1)).never_retrying());
    group.is_held("WaitingForQuota");

    running.finish();
    group.runs_after(4, &running);
}

#[test]
fn pod_counts_and_limits_hold_a_gang_as_requests_do() {
    for resource in ["pods", "limits.cpu"] {
        let story = Story::begin();
        story.resource_quota_of(json!({"hard": {resource: "3"}}));
        let limited = || pod(0).resources(json!({"requests": {"cpu": "100m"}, "limits": {"cpu": "1"}}));
        story.run(gang("first", 2, limited()).unlabelled(), 2);
        let second = story.submit(gang("second", 2, limited()).unlabelled());
        assert_mentions(&second.is_held("WaitingForResourceQuota"), resource);
    }
}

#[test]
fn a_scoped_resource_quota_holds_only_the_pods_in_its_scope() {
    let story = Story::real();
    story.resource_quota_of(json!({"hard": {"pods": "2"}, "scopes": ["Terminating"]}));
    let in_scope = || pod(1).spec(json!({"activeDeadlineSeconds": 3600}));

    story.run(gang("outside", 3, pod(1)).unlabelled(), 3);
    story.run(gang("inside", 1, in_scope()).unlabelled(), 1);
    story.submit(gang("excess", 2, in_scope()).unlabelled()).is_held("WaitingForResourceQuota");
}

#[test]
fn a_container_that_the_resource_quota_would_refuse_is_named() {
    let story = Story::begin();
    story.resource_quota(10, "cpu");
    let silent = pod(1).spec(json!({"initContainers": [container("warm-up", json!({}))]}));
    let group = story.submit(gang("group", 2, silent).unlabelled());

    group.until("names the container", |group| {
        group.shows("PodGroupScheduled=False") && group.message("PodGroupScheduled").contains("warm-up")
    });
    assert!(story.musters_writes().iter().all(|write| write.resource != "pods"), "it tried to create a pod");
}

#[test]
fn fifteen_gangs_under_ten_cpus_run_in_two_waves_with_no_idle_gap() {
    let story = Story::begin().never_above(10, "cpu");
    story.resource_quota(10, "cpu");
    let submit = |n| story.submit(gang(&format!("gang-{n}"), 1, pod(1)).unlabelled().never_retrying());
    let gangs: Vec<_> = (0..15).map(submit).collect();
    let started = |count: usize| -> Vec<&Work> {
        let probe = || {
            let history = story.history();
            let started: Vec<_> = gangs.iter().filter(|gang| !history.pods(&gang.name).is_empty()).collect();
            Ok((started.len() == count).then_some(started))
        };
        wait::until(&format!("{count} have started"), probe).unwrap()
    };

    // Each ending lets one more in while the other nine still run, an hour before any retry.
    let first_wave = started(10);
    for (ended, gang) in (1..=5).zip(&first_wave) {
        gang.finish();
        started(10 + ended);
    }
    gangs.iter().for_each(Work::finish);
    for gang in &gangs {
        gang.reaches_phase("Succeeded");
        assert_eq!(gang.pods_made(), 1);
    }
}

#[test]
fn a_long_line_drains_without_waiting_out_any_backoff() {
    let story = Story::begin().never_above(7, "cpu");
    story.resource_quota(7, "cpu");
    story.open(queue("main", 100));
    let submit = |n| story.submit(gang(&format!("run-{n}"), 2, pod(1).running_for(1)).never_retrying());

    for run in (0..18).map(submit).collect::<Vec<_>>() {
        assert_eq!(run.reaches_phase("Succeeded").number("/status/rollbacks"), 0);
    }
}

#[test]
fn retries_show_in_the_status_and_grow_further_apart() {
    let story = Story::begin();
    story.resource_quota(2, "cpu");
    story.run(gang("running", 1, pod(1)).unlabelled(), 1);
    let group = story.submit(gang("group", 2, pod(1)).unlabelled());
    group.until("has tried five times", |group| group.number("/status/attempts") >= 5);

    let deadlines: BTreeMap<_, _> = (group.versions().iter())
        .filter(|version| version.number("/status/attempts") > 0)
        .map(|version| (version.number("/status/attempts"), seconds_at(version, "/status/nextAttemptTime")))
        .collect();
    // Nominally 4 s and 16 s, which leaves room for jitter and for rounding to whole seconds.
    let [third, fifth] = [3, 5].map(|attempt| deadlines[&attempt] - deadlines[&(attempt - 1)]);
    assert!(third >= 1 && fifth > third && fifth >= 8, "{deadlines:?}");
    assert_eq!(group.pods_made(), 0);
}

#[test]
fn a_gang_fails_when_its_queue_timeout_passes() {
    let story = Story::begin();
    story.open(queue("main", 1));
    let group = story.submit(gang("group", 2, pod(1)).never_retrying().spec(json!({"queueTimeoutSeconds": 2})));

    assert!(group.reaches_phase("Failed").shows("PodGroupScheduled=False/QueueTimeout"));
    assert_eq!(group.pods_made(), 0);
}
