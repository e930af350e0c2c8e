//! Terminating pods count: quota is free only when the pods that used it are gone.

use crate::support::*;

#[test]
fn ten_seconds_of_grace_never_double_the_load() {
    let story = Story::begin().never_above(4, "cpu");
    story.open(queue("main", 4).preempting());
    let low = story.run(job("low", 4, pod(1).grace(10)).priority("low"), 4);

    let high = story.submit(job("high", 4, pod(1)).priority("high"));
    assert!(low.workload().once_showed("Evicted=True/Preempted").has_admission());
    let claim = high.workload().once_showed("muster.dev/QuotaClaimed=True");
    assert!(claim.shows("QuotaReserved=False/WaitingForPreemptedWorkloads"));
    high.runs_after(4, &low);

    let requeued = low.workload().once_showed("Requeued=True/Preempted");
    assert!(!requeued.has_admission());
    low.had_no_pods_at(&requeued);
    assert!(!high.workload().now().shows("muster.dev/QuotaClaimed=True"));
}

#[test]
fn a_victim_keeps_its_gpus_until_its_pod_exits() {
    let story = Story::real().never_above(8, GPU);
    let main = story.open(queue("main", 0).quotas(&[(GPU, "8")]).preempting());
    let slow = story.run(job("slow", 1, pod(0).gpus(8).lingering()).priority("low"), 1);

    let next = story.submit(job("next", 1, pod(0).gpus(8)).priority("high"));
    slow.drains(1);
    next.is_held("WaitingForPreemptedWorkloads");
    main.reserves(8);

    slow.let_exit();
    next.runs_after(1, &slow);
}

#[test]
fn a_job_that_ends_stays_charged_for_its_last_pod() {
    let story = Story::begin().never_above(8, GPU);
    story.open(queue("main", 0).quotas(&[(GPU, "8")]));
    let doomed = story.submit(job("doomed", 2, pod(0).gpus(4).lingering()).spec(json!({"backoffLimit": 0})));
    let pods = doomed.runs(2);
    let next = story.submit(job("next", 1, pod(0).gpus(8)));

    doomed.end(&pods[0], "Failed");
    doomed.drains(1);
    next.is_held("WaitingForQuota");

    doomed.let_exit();
    next.runs_after(1, &doomed);
    doomed.workload().reaches("Finished=True/Failed");
}

fn deleted_work_stays_charged(story: Story, manifest: Manifest, how: DeleteParams) {
    let story = story.never_above(4, "cpu");
    story.open(queue("main", 4));
    let deleted = story.run(manifest, 2);
    let next = story.submit(job("next", 1, pod(4)));

    deleted.delete(&how);
    next.is_held("WaitingForQuota");
    assert!(deleted.workload().now().has_admission());

    deleted.finish();
    next.runs_after(1, &deleted);
    deleted.disappears();
    // Orphaning spares the Workload as well as the pods.
    if how != DeleteParams::orphan() {
        deleted.workload().disappears();
    }
}

#[test]
fn a_job_deleted_in_the_background_stays_charged() {
    deleted_work_stays_charged(Story::real(), job("deleted", 2, pod(2).lingering()), DeleteParams::background());
}

#[test]
fn a_job_deleted_in_the_foreground_stays_charged() {
    deleted_work_stays_charged(Story::real(), job("deleted", 2, pod(2).lingering()), DeleteParams::foreground());
}

#[test]
fn a_job_whose_pods_are_orphaned_stays_charged() {
    deleted_work_stays_charged(Story::real(), job("deleted", 2, pod(2)), DeleteParams::orphan());
}

#[test]
fn a_deleted_gang_stays_charged() {
    deleted_work_stays_charged(Story::begin(), gang("deleted", 2, pod(2).lingering()), DeleteParams::background());
}

#[test]
fn a_stuck_victim_is_reported_and_another_is_chosen() {
    let story = Story::begin().never_above(8, "cpu");
    story.open(queue("main", 8).preempting());
    let stuck = story.run(job("stuck", 1, pod(4).stuck()).priority("low"), 1);
    let other = story.run(job("other", 1, pod(4)).priority("medium"), 1);

    story.submit(job("high", 1, pod(4)).priority("high")).runs_after(1, &other);
    stuck.workload().is_warned("DrainOverdue");
    assert!(stuck.workload().once_showed("muster.dev/DrainOverdue=True").has_admission());
    other.workload().waits_for("WaitingForQuota");

    stuck.let_exit();
    other.runs(1);
}

#[test]
fn many_preemptions_drain_at_once() {
    const EACH: u32 = 20;
    let story = Story::begin().never_above(EACH, "cpu");
    story.open(queue("main", 0).cohort("all"));
    story.open(queue("owner", EACH).cohort("all").reclaiming());
    let submit = |prefix: &str, queue: &str| -> Vec<_> {
        let one = |n| story.submit(job(&format!("{prefix}-{n}"), 1, pod(1).lingering()).queue(queue));
        (0..EACH).map(one).collect()
    };
    let borrowers = submit("borrower", "main");
    for borrower in &borrowers {
        borrower.runs(1);
    }

    // No pod exits until all are terminating, so preemptions that took turns would never get there.
    let owners = submit("owner", "owner");
    borrowers.iter().for_each(|borrower| borrower.drains(1));
    borrowers.iter().for_each(Work::let_exit);
    for owner in &owners {
        owner.runs(1);
    }
}

#[test]
fn nothing_slips_into_the_gap_between_two_victims() {
    let story = Story::begin().never_above(8, "cpu");
    story.open(queue("main", 8).preempting());
    let quick = story.run(job("quick", 1, pod(4)).priority("low"), 1);
    let slow = story.run(job("slow", 1, pod(4).lingering()).priority("low"), 1);

    let preemptor = story.submit(job("preemptor", 1, pod(8)).priority("high"));
    quick.workload().once_showed("Requeued=True/Preempted");
    story.submit(job("small", 1, pod(1)).priority("medium")).is_held("WaitingForQuota");

    slow.let_exit();
    preemptor.runs_after(1, &slow);
    for victim in [quick, slow] {
        assert_eq!(victim.workload().times("Evicted=True"), 1);
        assert_eq!(victim.pods_made(), 1);
    }
}

#[test]
fn a_claim_ends_with_its_preemptor() {
    let story = Story::begin().never_above(4, "cpu");
    story.open(queue("main", 4).preempting());
    let victim = story.run(job("victim", 1, pod(4).lingering()).priority("low"), 1);
    let preemptor = story.submit(job("preemptor", 1, pod(4)).priority("high"));
    victim.drains(1);

    preemptor.delete(&DeleteParams::background());
    preemptor.workload().disappears();
    victim.let_exit();
    victim.runs(1);
    assert_eq!(victim.pods_made(), 2);
}
