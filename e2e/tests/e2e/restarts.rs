//! The API is the only state: after `kill -9`, a new process reaches the same books.

use std::sync::mpsc;

use muster_e2e::{wait, webhook::Verdict};

use crate::support::*;

#[test]
fn a_preemption_survives_a_kill_in_its_middle() {
    let story = Story::real_alone().without_webhook().never_above(8, "cpu");
    story.open(queue("main", 8).preempting());
    let victims = ["x", "y"].map(|name| story.run(job(name, 1, pod(4).lingering()).priority("low"), 1));
    let preemptor = story.submit(job("preemptor", 1, pod(8)).priority("medium"));
    preemptor.workload().reaches("muster.dev/QuotaClaimed=True");
    victims.iter().for_each(|victim| victim.drains(1));

    story.kill_muster();
    victims[0].let_exit();
    victims[0].runs(0);
    // Of the same priority and small enough for the gap, so only the claim keeps it out.
    let latecomer = story.submit(job("latecomer", 1, pod(4)).priority("medium"));
    story.start_muster(&[]);

    latecomer.is_held("WaitingForQuota");
    victims[1].let_exit();
    preemptor.runs_after(1, &victims[1]);
    for victim in &victims {
        assert_eq!(victim.workload().times("Evicted=True"), 1);
        assert_eq!(victim.pods_made(), 1);
    }
}

#[test]
fn an_eviction_is_completed_after_a_kill_at_its_first_sign() {
    let story = Story::alone().never_above(2, "cpu");
    story.open(queue("main", 2).preempting());
    let victim = story.run(job("victim", 2, pod(1)).priority("low"), 2);
    let original = victim.versions()[0].at("/spec/template").clone();
    let evicted = victim.workload();

    let preemptor = story.submit(job("preemptor", 1, pod(2)).priority("high"));
    evicted.once_showed("Evicted=True");
    story.kill_muster();
    story.start_muster(&[]);

    preemptor.runs_after(1, &victim);
    victim.until("is restored", |job| job["spec"]["template"] == original);
    assert_eq!(evicted.times("Evicted=True"), 1);
}

#[test]
fn a_gang_ends_up_whole_after_a_kill_in_the_middle_of_its_start() {
    let story = Story::real_alone().never_above(6, "cpu");
    story.open(queue("main", 6));
    let (resume, held) = mpsc::channel::<()>();
    let _gate =
        story.judge_pod_creates(move |n| if n > 2 && held.recv().is_ok() { Verdict::Forbid } else { Verdict::Allow });
    let group = story.submit(gang("group", 6, pod(1)));
    wait::until("the start is under way", || Ok((group.pods_made() == 2).then_some(()))).unwrap();

    story.kill_muster();
    // The create in flight is lost, and later ones go through.
    resume.send(()).unwrap();
    drop(resume);
    assert!(group.pods_made() < 6);
    story.start_muster(&[]);

    let mut indexes: Vec<_> = group.runs(6).iter().map(|pod| pod.label("muster.dev/index").to_owned()).collect();
    indexes.sort();
    assert_eq!(indexes, ["0", "1", "2", "3", "4", "5"]);
    group.reaches_phase("Running");
    story.submit(gang("rival", 1, pod(1))).is_held("WaitingForQuota");
}

#[test]
fn deleted_jobs_stay_charged_across_a_restart() {
    let story = Story::alone().without_webhook().never_above(6, "cpu");
    let main = story.open(queue("main", 6));
    let ways = [DeleteParams::background(), DeleteParams::foreground(), DeleteParams::orphan()];
    let submit = |n| story.run(job(&format!("deleted-{n}"), 1, pod(1).lingering()), 1);
    let deleted: Vec<_> = (0..6).map(submit).collect();
    let (seen, unseen) = deleted.split_at(3);

    seen.iter().zip(&ways).for_each(|(job, how)| job.delete(how));
    seen[0].drains(1);
    story.kill_muster();
    unseen.iter().zip(&ways).for_each(|(job, how)| job.delete(how));
    unseen[2].disappears();
    let next = story.submit(job("next", 1, pod(1)));
    story.start_muster(&[]);

    next.is_held("WaitingForQuota");
    main.reserves(6);
    deleted.iter().for_each(Work::finish);
    next.runs(1);
    main.reserves(1);
}

#[test]
fn a_gangs_backoff_survives_a_restart() {
    let story = Story::alone();
    story.resource_quota(2, "cpu");
    let running = story.run(gang("running", 1, pod(1)).unlabelled(), 1);
    let group = story.submit(gang("group", 2, pod(1)).unlabelled().never_retrying());
    let before = group.until("is backing off", |group| group.number("/status/attempts") > 0);

    story.kill_muster();
    story.start_muster(&[]);
    story.settle();
    let after = group.now();
    for field in ["/status/attempts", "/status/nextAttemptTime"] {
        assert_eq!(after.at(field), before.at(field), "{field}");
    }

    running.finish();
    group.runs(2);
}

#[test]
fn unlabelled_work_starts_while_muster_is_down_and_queued_work_does_not() {
    let story = Story::alone().without_webhook();
    story.open(queue("main", 1));
    story.kill_muster();

    let queued = story.submit(job("queued", 1, pod(1)));
    story.run(job("free", 1, pod(1)).unlabelled().spec(json!({"suspend": false})), 1);
    assert_eq!(queued.pods_made(), 0);

    story.start_muster(&[]);
    queued.runs(1);
}

#[test]
fn a_long_grace_period_delays_a_preemptor_only_up_to_the_operators_cap() {
    let story = Story::alone().never_above(2, "cpu");
    story.kill_muster();
    story.start_muster(&["--max-drain-seconds=2"]);
    story.open(queue("main", 2).preempting());
    let stalling = story.run(job("stalling", 1, pod(1).lingering()).priority("low"), 1);
    let other = story.run(job("other", 1, pod(1).grace(0)).priority("medium"), 1);

    story.submit(job("high", 1, pod(1)).priority("high")).runs_after(1, &other);
    assert!(stalling.workload().once_showed("muster.dev/DrainOverdue=True").has_admission());
    story.object(CLUSTER_QUEUE, &story.global("main")).reserves(2);
}
