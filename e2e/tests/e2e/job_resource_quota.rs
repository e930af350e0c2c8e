//! Jobs start only when their namespace's ResourceQuotas have room for all of their pods.

use muster_e2e::wait;

use crate::support::*;

#[test]
fn two_jobs_of_six_under_ten_cpus_run_six_and_none() {
    let story = Story::real().never_above(10, "cpu");
    story.resource_quota(10, "cpu");
    let main = story.open(queue("main", 100));
    // Together, so that the second is judged before the first has made its pods.
    let jobs = ["a", "b"].map(|name| story.submit(job(name, 6, pod(1))));

    let first = wait::until("one starts", || Ok(jobs.iter().position(|job| job.pods_made() > 0))).unwrap();
    let (first, second) = (&jobs[first], &jobs[1 - first]);
    let pods = first.runs(6);
    second.is_held("WaitingForResourceQuota");
    main.reserves(6);

    first.end(&pods[0], "Succeeded");
    first.runs(5);
    second.is_held("WaitingForResourceQuota");
    first.finish();
    second.runs(6);
}

#[test]
fn pods_that_muster_does_not_manage_take_room_until_they_end() {
    let story = Story::begin().never_above(4, "cpu");
    story.resource_quota(4, "cpu");
    story.open(queue("main", 100));
    let outsider = story.run(job("outsider", 1, pod(2)).unlabelled().spec(json!({"suspend": false})), 1);
    let queued = story.submit(job("queued", 3, pod(1)));
    queued.is_held("WaitingForResourceQuota");

    outsider.finish();
    queued.runs_after(3, &outsider);
}

#[test]
fn a_job_that_can_never_fit_whole_runs_in_waves_with_a_warning() {
    let story = Story::begin().never_above(2, "cpu");
    story.resource_quota(2, "cpu");
    story.open(queue("main", 100));

    let wide = story.submit(job("wide", 3, pod(1).running_for(1)));
    wide.is_warned("RunsInWaves");
    wide.workload().reaches("Finished=True/Succeeded");
}

#[test]
fn a_gang_job_never_runs_in_waves() {
    let story = Story::begin();
    story.resource_quota(2, "cpu");
    story.open(queue("main", 100));

    let as_gang = json!({"metadata": {"annotations": {"muster.dev/gang": "true"}}});
    story.submit(job("whole", 3, pod(1)).with(as_gang)).is_held("WaitingForResourceQuota");
}

#[test]
fn a_victims_pods_count_as_freed_from_the_resource_quota() {
    let story = Story::begin().never_above(4, "cpu");
    story.resource_quota(4, "cpu");
    story.open(queue("main", 4).preempting());
    let low = story.run(job("low", 2, pod(2)).priority("low"), 2);

    story.submit(job("high", 4, pod(1)).priority("high")).runs_after(4, &low);
}

#[test]
fn nobody_is_evicted_for_work_that_the_resource_quota_would_still_hold() {
    let story = Story::begin();
    story.resource_quota(5, "cpu");
    story.open(queue("main", 4).preempting());
    story.run(job("outsider", 1, pod(3)).unlabelled().spec(json!({"suspend": false})), 1);
    let low = story.run(job("low", 1, pod(2)).priority("low"), 1);

    story.submit(job("high", 1, pod(4)).priority("high")).workload().reaches("QuotaReserved=False");
    story.settle();
    assert_eq!(low.workload().times("Evicted=True"), 0);
}
