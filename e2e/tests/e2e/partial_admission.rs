//! Work that names a minimum starts with as many pods as there is room for.

use crate::support::*;

fn elastic(pods: u32, minimum: u32, template: Template) -> Manifest {
    job("elastic", pods, template).annotated("kueue.x-k8s.io/job-min-parallelism", &minimum.to_string())
}

fn size(job: &Value) -> [i64; 2] {
    [job.number("/spec/parallelism"), job.number("/spec/completions")]
}

#[test]
fn a_workload_gets_the_largest_count_that_fits_but_no_less_than_its_minimum() {
    let story = Story::begin();
    story.open(queue("main", 5));
    let needing = |name, minimum: u32| workload(name, 8, pod(1)).set("/spec/podSets/0/minCount", minimum.into());
    let greedy = story.create(needing("greedy", 6));
    greedy.reaches("QuotaReserved=False");

    let modest = story.create(needing("modest", 2));
    assert_eq!(modest.charge("cpu"), 5000);
    assert_eq!(modest.now().number("/status/admission/podSetAssignments/0/count"), 5);
    assert_eq!(greedy.times("QuotaReserved=True"), 0);
}

#[test]
fn a_job_is_narrowed_at_its_start_and_restored_on_eviction() {
    let story = Story::begin().never_above(3, "cpu");
    story.open(queue("main", 3).preempting());
    let narrowed = story.run(elastic(6, 2, pod(1)).priority("low"), 3);
    assert_eq!(size(&narrowed.now()), [3, 6]);

    let urgent = story.run(job("urgent", 1, pod(2)).priority("high"), 1);
    narrowed.until("is restored", |job| job.at("/spec/suspend") == true && size(job) == [6, 6]);
    urgent.finish();
    narrowed.runs(3);
    assert_eq!(story.workloads_made().len(), 2, "narrowing was taken for an edit");
}

#[test]
fn a_gang_job_is_narrowed_to_its_nodes_and_its_completions_follow_if_asked() {
    let story = Story::begin().never_above(6, "cpu");
    story.add_nodes_of(&[4, 4]);
    story.open(queue("main", 12));
    // Only an indexed Job's completions can be changed.
    let indexed = elastic(4, 2, pod(3).on(&story)).whole().spec(json!({"completionMode": "Indexed"}));
    let narrowed = story.run(indexed.annotated("kueue.x-k8s.io/job-completions-equal-parallelism", "true"), 2);
    assert_eq!(size(&narrowed.now()), [2, 2]);

    narrowed.finish();
    narrowed.workload().reaches("Finished=True/Succeeded");
    assert_eq!(narrowed.pods_made(), 2);
}

#[test]
fn a_job_that_returns_narrowed_keeps_the_indexes_that_it_has_yet_to_run() {
    let story = Story::real().never_above(6, "cpu");
    story.open(queue("main", 6).preempting());
    let indexed = elastic(6, 2, pod(1)).spec(json!({"completionMode": "Indexed"})).priority("low");
    let indexed = story.submit(indexed.annotated("kueue.x-k8s.io/job-completions-equal-parallelism", "true"));
    indexed.runs(6).iter().take(3).for_each(|pod| indexed.end(pod, "Succeeded"));
    indexed.until("has three successes", |job| job.number("/status/succeeded") == 3);

    story.run(job("urgent", 1, pod(4)).priority("high"), 1);
    indexed.runs(2);
    assert_eq!(size(&indexed.now()), [2, 6]);
    indexed.finish();
    indexed.until("has five successes", |job| job.number("/status/succeeded") == 5);
    indexed.runs(1);
    indexed.finish();
    assert_eq!(indexed.reaches("Complete=True").text("/status/completedIndexes"), "0-5");
}
