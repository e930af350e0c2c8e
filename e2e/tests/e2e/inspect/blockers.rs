//! Each thing that can block work is named, with who is in the way and what would help.

use super::*;

#[test]
fn a_resource_quota_nodes_and_the_head_of_a_strict_line() {
    let story = Story::real();
    story.add_nodes_of(&[4, 4]);
    story.open(queue("main", 100));
    story.open(queue("strict", 3).spec(json!({"queueingStrategy": "StrictFIFO"})));
    story.resource_quota(12, "cpu");
    story.run(job("first", 1, pod(2)).queue("strict"), 1);
    story.submit(gang("large", 11, pod(1))).workload().waits_for("WaitingForResourceQuota");
    story.submit(gang("wide", 3, pod(3).on(&story))).workload().waits_for("WaitingForNodes");
    story.submit(job("head", 1, pod(2)).queue("strict").priority("high")).workload().waits_for("WaitingForQuota");
    story.submit(job("small", 1, pod(1)).queue("strict")).workload().waits_for("PendingEvaluation");
    story.submit(job("lost", 1, pod(1)).queue("mian")).workload().waits_for("Misconfigured");

    let text = Desk::of_admin(&story).says("explain podgroup/large podgroup/wide job/head job/small job/lost");
    let [large, wide, head, small, lost] = Vec::from_iter(text.split("\n\n"))[..] else { panic!("{text}") };
    let holder = "Held by job/first 2 cpu priority 0 no known end a full ResourceQuota evicts nobody";
    assert_says(large, &["has 10 of 12 free", holder, "Raise requests.cpu in ResourceQuota quota to at least 13"]);
    assert_says(wide, &["2 of 3 pods fit", "Add nodes for at least 1 more pod of 3 cpu"]);
    assert_says(head, &["1 short under the quota of", "withinClusterQueue is Never", "Start unknown"]);
    assert_says(small, &["number 2 in a line of 2, behind job/head", "a priority of 101 or more, to go first"]);
    assert_says(lost, &["LocalQueue mian does not exist", "the namespace has: main, strict"]);
}

#[test]
fn an_admission_check_and_a_backoff() {
    let story = Story::real();
    let check =
        story.create(manifest(ADMISSION_CHECK, &story.global("budget")).spec(json!({"controllerName": "a.io/b"})));
    let active = json!({
        "type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    story.all(ADMISSION_CHECK).patch_status(&check.name, json!({"conditions": [active]})).unwrap();
    story.open(
        queue("checked", 1).spec(json!({"admissionChecksStrategy": {"admissionChecks": [{"name": check.name}]}})),
    );
    story.open(queue("main", 1));
    let unbound = gang("unbound", 1, pod(1).never_scheduled()).spec(json!({"scheduleTimeoutSeconds": 1}));
    let unbound = story.submit(unbound.never_retrying());
    story.submit(job("checked", 1, pod(1)).queue("checked")).workload().reaches("QuotaReserved=True");
    unbound.workload().until("backs off", |it| it.message("QuotaReserved").contains("backs off"));

    let desk = Desk::of_admin(&story);
    let pending = format!("{} is Pending with the controller a.io/b", check.name);
    assert_says(&desk.says("explain checked"), &["holds quota", &pending, "Start unknown"]);
    assert_says(&desk.says("explain unbound"), &["It backs off until", "0 of 1 pods were bound", "not before"]);
}

#[test]
fn victims_that_still_terminate_show_in_explain_and_in_status() {
    let story = Story::real();
    let (main, lender) = (story.global("main"), story.global("lender"));
    story.open(queue("main", 2).cohort("all"));
    story.open(queue("lender", 6).cohort("all").reclaiming());
    let borrower = story.run(job("borrower", 2, pod(2).lingering()), 2);
    let desk = Desk::of_admin(&story);
    let bars = [
        format!("{lender} 0 0 default cpu ░░░░░░░░················ 0 6 2 lent"),
        format!("{main} 1 0 default cpu ████████████▓▓▓▓▓▓▓▓▓▓▓▓ 4 2 2 borrowed"),
    ];
    assert_says(&desk.says("status"), &[&bars[0], &bars[1], "Nothing waits in the namespace"]);

    let owner = story.submit(job("owner", 1, pod(6)).queue("lender"));
    borrower.drains(2);
    owner.workload().waits_for("WaitingForPreemptedWorkloads");
    let by = format!("Preempted by job/owner in {}, which takes back quota that was lent", story.namespace);
    let start = seconds_at(&desk.data("explain job/owner"), "/estimatedStart");
    let evicted = seconds_at(borrower.workload().now().condition("Evicted"), "/lastTransitionTime");
    assert_eq!((start - evicted) / 60, 8, "its victim has 500 s of grace");
    let minutes_left = || (start - now().as_second()) / 60;
    let (most, text) = (minutes_left(), desk.says("explain job owner borrower"));
    assert_says(&text, &["Evicts job/borrower 4 cpu", "2 pods still terminating", "is stopping", &by]);
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    assert!((minutes_left() - 1..=most).any(|left| words.contains(&format!("Start in {left}m"))), "{text}");
    let bars = [
        format!("{lender} 0 1 default cpu ◆◆◆◆◆◆◆◆◆◆◆◆◆◆◆◆◆◆◆◆◆◆◆◆ 0 6 6 claimed"),
        format!("{main} 1 0 default cpu ▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒ 4 2 2 borrowed, 4 draining"),
    ];
    assert_says(
        &desk.says("status"),
        &[&bars[0], &bars[1], &format!("job/owner {lender} 1 0 6 cpu"), "job/borrower", "Stopping"],
    );
    borrower.let_exit();
}

#[test]
fn work_within_its_quota_is_not_said_to_borrow_while_another_queues_work_drains() {
    let story = Story::real();
    for name in ["main", "other"] {
        story.open(queue(name, 4).cohort("all").preempting().reclaiming());
    }
    let deleted = story.run(job("deleted", 1, pod(4).lingering()), 1);
    story.run(job("steady", 1, pod(2)).queue("other"), 1);
    story.run(job("beside", 1, pod(2)).queue("other"), 1);
    deleted.delete(&DeleteParams::background());
    deleted.drains(1);
    for (name, queue) in [("theirs", "other"), ("first", "main"), ("second", "main")] {
        story.submit(job(name, 1, pod(3)).queue(queue)).workload().reaches("QuotaReserved=False");
    }
    let text = Desk::of_admin(&story).says("explain job first second theirs");
    assert!(text.contains("it is within its own quota") && !text.contains("both borrow"), "{text}");
    deleted.let_exit();
}
