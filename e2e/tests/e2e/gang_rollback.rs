//! A gang's start that goes wrong halfway is undone and tried again.

use muster_e2e::webhook::Verdict;

use crate::support::*;

#[test]
fn a_refused_create_rolls_the_start_back_and_the_backoff_is_served_in_full() {
    let story = Story::begin().never_above(4, "cpu");
    story.open(queue("main", 4));
    let policy = story.judge_pod_creates(|n| if n <= 2 { Verdict::Allow } else { Verdict::Forbid });
    let group = story.submit(gang("group", 4, pod(1)).spec(json!({"backoff": {"initialSeconds": 8}})));

    let refused = group.once_showed("PodGroupScheduled=False/CreateRefused");
    assert_mentions(refused.message("PodGroupScheduled"), "no more pods today");
    let backing_off = group.once("is backing off", |group| {
        group.number("/status/rollbacks") == 1
            && group.phase() == "Pending"
            && !group.at("/status/nextAttemptTime").is_null()
    });
    drop(policy);

    // Room appears as its own pods go, and that must not wake it.
    for member in group.runs(4) {
        let made = seconds_at(&member, "/metadata/creationTimestamp");
        assert!(made >= seconds_at(&backing_off, "/status/nextAttemptTime"), "{} came early", member.name());
    }
    assert_eq!(group.pods_made(), 2 + 4);
    assert_eq!(group.now().number("/status/rollbacks"), 1);
}

#[test]
fn conflicts_are_retried_until_every_pod_exists_once() {
    let story = Story::begin().never_above(50, "cpu");
    story.resource_quota(60, "cpu");
    let _races = story.judge_pod_creates(|n| if n % 4 == 0 && n < 50 { Verdict::Conflict } else { Verdict::Allow });

    let wide = story.submit(gang("wide", 50, pod(1)).unlabelled());
    let mut indexes: Vec<u32> =
        wide.runs(50).iter().map(|pod| pod.label("muster.dev/index").parse().unwrap()).collect();
    indexes.sort_unstable();
    assert_eq!(indexes, Vec::from_iter(0..50));
    wide.reaches_phase("Running");
    assert_eq!(wide.pods_made(), 50);
}

#[test]
fn a_gang_that_is_never_scheduled_rolls_back_until_its_limit() {
    let story = Story::begin().never_above(2, "cpu");
    let main = story.open(queue("main", 2));
    let unplaced = pod(1).never_scheduled();
    let group = story.submit(
        gang("group", 2, unplaced)
            .spec(json!({"scheduleTimeoutSeconds": 2, "backoff": {"initialSeconds": 1, "limit": 2}})),
    );

    let started = group.once("is being scheduled", |group| group.phase() == "Scheduling");
    let timed_out = group.once_showed("PodGroupScheduled=False/ScheduleTimeout");
    assert!(started.revision() < timed_out.revision());

    assert!(group.reaches_phase("Failed").shows("PodGroupScheduled=False/BackoffLimitExceeded"));
    assert!(group.pods_made() >= 4, "it was not tried again");
    group.runs(0);
    main.reserves(0);
}
