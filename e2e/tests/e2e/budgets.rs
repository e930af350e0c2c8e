//! Budgets: what tenants and administrators see of them, and their count through kills and deletions.

use muster_e2e::{clock, proxy::Fault};

use crate::support::*;

fn cpu_seconds(budget: &Value) -> f64 {
    let spent = budget.items("/status/spent").iter();
    spent.map(|it| millis(&it["hours"]) as f64 * 3.6 + it.number("/remainder") as f64 / 1e6).sum()
}

#[track_caller]
fn comes_to(budget: &Object, seconds: f64, slack: f64) {
    budget.until(&format!("has counted {seconds} CPU-seconds"), |it| (cpu_seconds(it) - seconds).abs() <= slack);
}

#[test]
fn spent_hours_drain_a_job_without_failing_it_and_more_hours_start_it_again() {
    let story = Story::real().never_above(36, "cpu");
    story.open(queue("main", 36));
    // Three seconds of it.
    let budget = story.create(story.budget("main", "30m").spec(json!({"whenSpent": "Drain"})));
    budget.reaches("Valid=True");
    story.object(LOCAL_QUEUE, "main").reaches("muster.dev/HasHours=True");
    let train = story.submit(job("train", 1, pod(36)).spec(json!({"backoffLimit": 0})));
    train.workload().once_showed("Evicted=True/BudgetSpent");
    assert_mentions(
        &train.workload().waits_for("WaitingForBudget"),
        "has 0 left of its 0.03 hours of cpu, and no refill",
    );
    assert!(cpu_seconds(&budget.reaches("Spent=True/Drain")) >= 108.0);
    story.object(LOCAL_QUEUE, "main").reaches("muster.dev/HasHours=False/Spent");

    budget.edit(json!({"limits": [{"resource": "cpu", "hours": "1000"}]}));
    train.runs(1);
    train.finish();
    train.reaches("Complete=True");
}

#[test]
fn a_bad_budget_is_refused_or_says_why_and_stops_nothing() {
    let story = Story::real();
    story.open(queue("main", 1));
    let refusal =
        |spec| format!("{:#}", story.all(BUDGET).create(story.budget("main", "1").spec(spec).body).unwrap_err());
    assert_mentions(&refusal(json!({"subject": {"kind": "LocalQueue"}})), "a LocalQueue needs a namespace");
    assert_mentions(&refusal(json!({"defaultTimeLimit": "a day"})), "spec.defaultTimeLimit");
    story.create(story.budget("mian", "0")).reaches("Valid=False/SubjectNotFound");
    let budget = story.create(story.budget("main", "0").spec(json!({"limits": [{"resource": "gpu", "hours": 0}]})));
    budget.reaches("Valid=False/QuotaNotFound");
    story.run(job("train", 1, pod(1)), 1);
    assert_mentions(
        &format!("{:#}", budget.try_edit(json!({"subject": {"name": "other"}})).unwrap_err()),
        "cannot be changed",
    );
}

#[test]
fn work_that_states_no_time_limit_gets_the_default_and_pays_for_it_in_advance() {
    let story = Story::begin();
    story.open(queue("main", 8));
    story.create(story.budget("main", "1").spec(json!({"defaultTimeLimit": "10s"}))).reaches("Valid=True");
    let long = story.submit(job("long", 1, pod(2)).label("max-exec-time-seconds", "3600"));
    assert_mentions(&long.is_held("WaitingForBudget"), "it needs 2 hours, and Budget");
    let endless = story.run(job("endless", 1, pod(2)), 1);
    endless.workload().once_showed("Evicted=True");
    endless.runs(0);
}

#[test]
fn work_that_ends_or_is_deleted_while_muster_is_down_pays_for_its_own_time_only() {
    let story = Story::alone();
    story.open(queue("main", 8));
    let budget = story.create(story.budget("main", "1000"));
    budget.reaches("Valid=True");
    let began = clock::instant();
    let [ends, goes, stays] =
        [("ends", 1), ("goes", 2), ("stays", 4)].map(|(name, cpus)| story.run(job(name, 1, pod(cpus).grace(0)), 1));
    story.let_pass(40);
    story.kill_muster();
    story.let_pass(20);
    ends.finish();
    goes.delete(&DeleteParams::background());
    let early = (clock::instant() - began).as_secs_f64();
    story.let_pass(100);
    story.start_muster(&[]);
    story.let_pass(20);
    stays.delete(&DeleteParams::background());
    let late = (clock::instant() - began).as_secs_f64();
    stays.workload().disappears();
    story.kill_muster();
    comes_to(&budget, 3.0 * early + 4.0 * late, 14.0);
}

#[test]
fn a_deleted_workload_stays_until_its_run_is_stored() {
    let story = Story::alone();
    let proxy = story.proxy();
    story.open(queue("main", 1));
    let runs = || story.all(RUN_BATCH).list("").unwrap().iter().map(|batch| batch.number("/spec/count")).sum::<i64>();
    let (before, first) = (runs(), story.run(job("first", 1, pod(1)), 1));
    proxy.inject(Fault::Status(500), usize::MAX, |call| call.resource == "runbatches" && call.is_write());
    first.delete(&DeleteParams::background());
    // Its quota does not wait for the record.
    story.run(job("second", 1, pod(1)), 1);
    assert!(first.workload().now().is_terminating());
    story.kill_muster();
    story.start_muster(&[]);
    first.workload().disappears();
    assert!(runs() > before);
}
