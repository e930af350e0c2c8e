//! Who is evicted for whom.

use crate::support::*;

#[test]
fn only_victims_that_are_needed_are_evicted_and_they_run_again_later() {
    let story = Story::begin().never_above(6, "cpu");
    story.open(queue("main", 6).preempting());
    let small = story.run(job("small", 1, pod(1)).priority("low"), 1);
    let large = story.run(job("large", 1, pod(5)).priority("medium"), 1);

    let high = story.submit(job("high", 1, pod(4)).priority("high"));
    high.runs_after(1, &large);
    large.workload().once_showed("Preempted=True/InClusterQueue");
    assert_eq!(small.workload().times("Evicted=True"), 0);

    high.finish();
    large.runs(1);
    let readmitted = large.workload().reaches("Evicted=False/QuotaReserved");
    assert_eq!(readmitted.text("/status/schedulingStats/evictions/0/reason"), "Preempted");
    assert_eq!(readmitted.number("/status/schedulingStats/evictions/0/count"), 1);
}

#[test]
fn nobody_is_evicted_when_that_would_not_be_enough() {
    let story = Story::begin().never_above(4, "cpu");
    story.open(queue("main", 4).preempting());
    let low = story.run(job("low", 1, pod(2)).priority("low"), 1);
    story.run(job("peer", 1, pod(2)).priority("high"), 1);

    story.submit(job("high", 1, pod(3)).priority("high")).is_held("WaitingForQuota");
    assert_eq!(low.workload().times("Evicted=True"), 0);
}

#[test]
fn a_lender_reclaims_its_quota_whatever_the_borrowers_priority() {
    let story = Story::begin().never_above(4, "cpu");
    story.open(queue("main", 2).cohort("all"));
    story.open(queue("lender", 2).cohort("all").reclaiming());
    let borrower = story.run(job("borrower", 2, pod(2)).priority("high"), 2);

    story.submit(job("owner", 1, pod(2)).queue("lender").priority("low")).runs_after(1, &borrower);
    borrower.workload().once_showed("Preempted=True/InCohortReclamation");
}

#[test]
fn victims_that_break_no_disruption_budget_go_first() {
    let story = Story::real().never_above(6, "cpu");
    story.open(queue("main", 0).cohort("all"));
    story.open(queue("lender", 6).cohort("all").reclaiming());
    let batch = story.run(job("batch", 2, pod(1)).priority("high"), 2);
    story.create(replicated(DEPLOYMENT, "web", 4, pod(1)).queue("main"));
    story.has_pods(6, 0);
    let budget = manifest(DISRUPTION_BUDGET, "web")
        .spec(json!({"minAvailable": 3, "selector": {"matchLabels": {"app": "web"}}}));
    story.create(budget).until("allows one", |it| it.at("/status/disruptionsAllowed") == 1);
    story.settle();

    story.submit(job("owner", 1, pod(3)).queue("lender")).runs_after(1, &batch);
    story.has_pods(4, 1);
    story.submit(job("rest", 1, pod(3)).queue("lender")).runs(1);
    story.has_pods(2, 4);
    let tells =
        |it: &Value| it.text("/involvedObject/kind") == "Deployment" && it.text("/message").contains("Preempted");
    muster_e2e::wait::until("the Deployment is told", || Ok(story.all(EVENT).list("")?.into_iter().find(tells)))
        .unwrap();
}

#[test]
fn replicas_count_as_preempted_so_one_that_would_borrow_spares_one_within_quota() {
    let story = Story::real().never_above(8, "cpu");
    story.open(queue("main", 4).cohort("all").preempting());
    story.open(queue("other", 4).cohort("all").reclaiming());
    story.run(job("top", 1, pod(2)).priority("high"), 1);
    story.run(job("other", 1, pod(2)).queue("other"), 1);
    for (name, cpus, class, gated) in [("owned", 2, "low", 0), ("large", 4, "medium", 1)] {
        let template = pod(cpus).labelled("kueue.x-k8s.io/priority-class", class);
        story.create(replicated(DEPLOYMENT, name, 1, template).queue("main"));
        story.has_pods(3, gated);
    }
    story.settle();
    assert_eq!(story.workloads_made().len(), 4);

    story.submit(job("new", 1, pod(4)).priority("medium")).runs(1);
}

#[test]
fn a_borrower_may_preempt_a_borrower_of_lower_priority() {
    let story = Story::begin().never_above(4, "cpu");
    let while_borrowing = json!({"preemption": {"borrowWithinCohort": {"policy": "LowerPriority"}}});
    story.open(queue("shared", 4).cohort("all"));
    story.open(queue("main", 0).cohort("all"));
    story.open(queue("urgent", 0).cohort("all").reclaiming().spec(while_borrowing));
    let low = story.run(job("low", 1, pod(4)).priority("low"), 1);

    story.submit(job("high", 1, pod(4)).queue("urgent").priority("high")).runs_after(1, &low);
    low.workload().once_showed("Preempted=True/InCohortReclaimWhileBorrowing");
}

#[test]
fn a_gang_is_preempted_whole_and_comes_back_whole() {
    let story = Story::begin().never_above(4, "cpu");
    story.open(queue("main", 4).preempting());
    let group = story.run(gang("group", 4, pod(1)).priority("low"), 4);

    let high = story.submit(job("high", 1, pod(1)).priority("high"));
    high.runs_after(1, &group);
    group.reaches_phase("Pending");
    assert_eq!(group.pods_made(), 4);

    high.finish();
    group.runs(4);
}

#[test]
fn work_that_fills_its_annotations_is_evicted_all_the_same() {
    let story = Story::begin().never_above(2, "cpu");
    story.open(queue("main", 2).preempting());
    let (key, filling) = ("provreq.kueue.x-k8s.io/x", "x".repeat(262_010));
    let copied = story.run(job("copied", 1, pod(1)).priority("low").annotated(key, &filling), 1);
    assert!(copied.workload().now().at("/metadata/annotations")[key].is_null());
    let edited = story.run(job("edited", 1, pod(1)).priority("low"), 1);
    story.all(WORKLOAD).patch(&edited.workload().name, &json!({"metadata": {"annotations": {key: filling}}})).unwrap();

    story.submit(job("high", 2, pod(1)).priority("high")).runs(2);
    copied.workload().once_showed("Preempted=True/InClusterQueue");
    edited.workload().once_showed("Preempted=True/InClusterQueue");
}
