//! Who is admitted, in what order, and on whose quota.

use crate::support::*;

#[test]
fn work_waits_with_numbers_until_quota_is_free() {
    let story = Story::begin().never_above(7, "cpu");
    story.open(queue("main", 7));
    let first = story.run(job("first", 2, pod(2)), 2);

    let second = story.submit(job("second", 1, pod(5)));
    let message = second.is_held("WaitingForQuota");
    assert_mentions(&message, "cpu");
    let numbers: Vec<_> = message.split([' ', ',', ';']).filter(|word| word.parse::<u32>().is_ok()).collect();
    assert!(!numbers.is_empty(), "{message:?} has no amounts");

    first.finish();
    second.runs_after(1, &first);
}

#[test]
fn work_larger_than_its_queue_starts_when_the_quota_is_raised() {
    let story = Story::begin().never_above(8, "cpu");
    let main = story.open(queue("main", 4));
    let large = story.submit(job("large", 1, pod(8)));
    large.is_held("ExceedsMaxQuota");

    let [larger, _] = queue("main", 8).manifests(&story);
    main.edit(larger.body["spec"].clone());
    large.runs(1);
}

#[test]
fn higher_priority_goes_first() {
    let story = Story::begin().never_above(1, "cpu");
    story.open(queue("main", 1));
    let running = story.run(job("running", 1, pod(1)), 1);
    let low = story.submit(job("low", 1, pod(1)).priority("low"));
    let high = story.submit(job("high", 1, pod(1)).priority("high"));
    high.workload().waits_for("WaitingForQuota");

    running.finish();
    high.runs(1);
    high.finish();
    low.runs_after(1, &high);
}

#[test]
fn strict_fifo_lets_nothing_overtake() {
    let story = Story::begin().never_above(4, "cpu");
    story.open(queue("main", 4).spec(json!({"queueingStrategy": "StrictFIFO"})));
    let running = story.run(job("running", 1, pod(2)), 1);
    let head = story.submit(job("head", 1, pod(3)).priority("high"));
    head.workload().waits_for("WaitingForQuota");

    let small = story.submit(job("small", 1, pod(1)));
    small.workload().reaches("QuotaReserved=False");
    story.settle();
    assert_eq!(small.pods_made(), 0);

    running.finish();
    head.runs(1);
    small.runs_after(1, &running);
}

#[test]
fn best_effort_fifo_starts_what_fits_behind_a_crowd_that_does_not() {
    let story = Story::begin().never_above(8, "cpu");
    let main = story.open(queue("main", 8));
    story.run(job("running", 1, pod(4)), 1);
    for n in 0..300 {
        story.create(workload(&format!("crowd-{n}"), 1, pod(5 + n % 4)));
    }

    story.run(job("small", 1, pod(1)), 1);
    main.until("counts the crowd", |queue| queue.number("/status/pendingWorkloads") == 300);
    main.reserves(5);
}

#[test]
fn borrowing_stops_at_the_borrowing_limit() {
    let story = Story::begin().never_above(3, "cpu");
    story.open(queue("main", 2).cohort("all").limit("borrowingLimit", 1));
    story.open(queue("idle", 10).cohort("all"));

    story.run(job("borrower", 3, pod(1)), 3);
    story.submit(job("more", 1, pod(1))).is_held("WaitingForQuota");
}

#[test]
fn a_lender_keeps_what_is_over_its_lending_limit() {
    let story = Story::begin().never_above(6, "cpu");
    story.open(queue("main", 2).cohort("all"));
    story.open(queue("lender", 4).cohort("all").limit("lendingLimit", 1));

    story.run(job("borrower", 1, pod(3)), 1);
    story.submit(job("more", 1, pod(1))).is_held("WaitingForQuota");
    story.run(job("own", 1, pod(3)).queue("lender"), 1);
}

#[test]
fn quota_is_borrowed_across_a_tree_of_cohorts() {
    let story = Story::begin().never_above(4, "cpu");
    for branch in ["left", "right"] {
        story.create(manifest(COHORT, &story.global(branch)).spec(json!({"parentName": story.global("root")})));
    }
    story.open(queue("main", 1).cohort("left"));
    story.open(queue("cousin", 3).cohort("right"));

    story.run(job("borrower", 1, pod(4)), 1);
    story.submit(job("owner", 1, pod(1)).queue("cousin")).is_held("WaitingForQuota");
}

#[test]
fn a_queue_admits_only_from_the_namespaces_that_it_selects() {
    let story = Story::begin();
    let selector = json!({"matchLabels": {"team": story.namespace}});
    story.open(queue("main", 1).spec(json!({"namespaceSelector": selector})));
    let outsider = story.submit(job("outsider", 1, pod(1)));
    outsider.workload().reaches("QuotaReserved=False");
    story.settle();
    assert_eq!(outsider.pods_made(), 0);

    let joined = json!({"metadata": {"labels": {"team": story.namespace}}});
    story.all(NAMESPACE).patch(&story.namespace, &joined).unwrap();
    outsider.runs(1);
}
