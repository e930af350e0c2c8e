//! `muster history` and `usage`, and what the other commands take from the record and from Budgets.

use super::*;

#[test]
fn a_preemption_is_remembered_after_its_work_is_deleted_and_muster_is_killed() {
    let story = Story::real_alone();
    story.open(queue("main", 0).cohort("all"));
    story.open(queue("owner", 4).cohort("all").reclaiming());
    let victim = story.run(job("007", 1, pod(4)), 1);
    story.next_second();
    story.next_second();
    let (desk, own) = (Desk::of_admin(&story), format!("-n {}", story.namespace));
    wait::until("running work borrows", || Ok(desk.says(&format!("usage {own}")).contains("100%").then_some(())))
        .unwrap();
    let urgent = story.run(job("urgent", 1, pod(4)).queue("owner"), 1);
    victim.delete(&DeleteParams::background());
    victim.workload().disappears();
    urgent.finish();
    urgent.workload().reaches("Finished=True");
    story.kill_muster();
    urgent.delete(&DeleteParams::background());
    story.start_muster(&[]);
    urgent.workload().disappears();

    let runs = |filter: &str| desk.data(&format!("history {own} {filter}"));
    let all =
        wait::until("both runs are stored", || Ok(Some(runs("--since 1h")).filter(|it| it.items("/runs").len() == 2)))
            .unwrap();
    let told = all.items("/runs").iter().map(|run| ["/name", "/outcome", "/preemptor/name"].map(|it| run.text(it)));
    assert_eq!(Vec::from_iter(told), [["job/007", "Preempted", "job/urgent"], ["job/urgent", "Succeeded", ""]]);
    let cost = ["hours", "borrowedHours", "lostHours"].map(|it| all.at("/runs/0/used/0")[it].as_f64().unwrap());
    assert!(cost[0] > 4.0 / 3600.0 && cost.iter().all(|it| (it - cost[0]).abs() < cost[0] / 10.0), "{cost:?}");
    assert_eq!(each(&runs("--outcome preempted"), "/runs", "/name"), ["job/007"]);
    assert_eq!(each(&runs(&format!("--queue {}", story.global("owner"))), "/runs", "/name"), ["job/urgent"]);
    assert_eq!(runs("--until 1h").items("/runs").len(), 0);
    assert_says(&desk.says(&format!("history {own}")), &["Preempted for job/urgent"]);
    assert_eq!(desk.says(&format!("history {own} -o csv")).lines().count(), 3);

    assert_says(&desk.says(&format!("usage {own} --by queue")), &["100% 100%", "0% 0%"]);
    let usage = desk.data(&format!("usage {own} --by namespace"));
    assert_eq!(json!([usage.at("/usage/0/runs"), usage.at("/usage/0/lostHours")]), json!([2, cost[2]]));
    assert_says(&desk.says("status"), &["job/007", "Preempted by job/urgent"]);
    assert_says(
        &desk.says("explain job/007"),
        &["has ended as Preempted", "It has been deleted", "Preempted by job/urgent"],
    );
    desk.says(&format!("export {own}"));
    assert_eq!(fs::read_to_string(desk.file("jobs.csv")).unwrap().lines().count(), 3);
    assert_mentions(&tenant::tenant(&story).refuses("history"), "muster-view-history");
}

#[test]
fn explain_and_status_tell_of_a_budget_and_its_remedy_works() {
    let story = Story::real();
    story.open(queue("main", 4));
    let budget = story.create(story.budget("main", "3").spec(json!({"period": "Yearly"})));
    budget.reaches("Valid=True");
    let train = story.submit(job("train", 1, pod(2)).label("max-exec-time-seconds", "7200"));
    train.workload().waits_for("WaitingForBudget");
    let desk = Desk::of_admin(&story);
    let remedies = ["it needs 4 hours", "Declare a time limit of 5400 s at most", "to 5 hours of cpu"];
    assert_says(&desk.says("explain job/train"), &remedies);
    assert_says(&desk.says("status"), &[&budget.name, "3 hours of cpu"]);
    desk.follows("job/train", "Raise the limit of Budget");
    train.runs(1);
}
