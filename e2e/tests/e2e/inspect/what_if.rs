//! What `explain -f` says of an edit is what the operator does once it is applied.

use super::*;
use crate::queue_policy::QUEUE_POLICY;

/// Asks about a manifest, checks that nothing has changed, and applies it.
#[track_caller]
fn foretells(story: &Story, manifest: &Manifest, effects: Value) {
    let (desk, stored) = (Desk::of_admin(story), || {
        story.all(manifest.kind).get(manifest.body.name()).unwrap().map(|it| it["spec"].clone())
    });
    let (file, before) = (desk.save(manifest), stored());
    let answer = desk.data(&format!("explain -f {file}"));
    let own = answer.items("/effects").iter().filter(|it| it["namespace"] == *story.namespace);
    assert_eq!(Value::from_iter(own.map(|it| json!([it["fate"], it["name"]]))), effects, "{answer:#}");
    assert_eq!(stored(), before);
    desk.paste(&format!("kubectl apply -f {file}"));
}

#[test]
fn edits_of_a_queue_and_of_its_cohort() {
    let story = Story::real();
    let edited = |queue: Queue| queue.cohort("all").manifests(&story)[0].clone();
    story.open(queue("main", 4).cohort("all"));
    story.open(queue("other", 0).cohort("all"));
    let borrower = story.run(job("borrower", 1, pod(3)).queue("other"), 1);
    let [owner, large] = [("owner", 2), ("large", 4)].map(|(name, cpus)| story.submit(job(name, 1, pod(cpus))));
    owner.workload().waits_for("WaitingForQuota");
    large.workload().waits_for("WaitingForQuota");

    let effects = json!([["Evicted", "job/borrower"], ["Stuck", "job/large"], ["Starts", "job/owner"]]);
    let desk = Desk::of_admin(&story);
    let text = desk.says(&format!("explain -f {}", desk.save(&edited(queue("main", 3).reclaiming()))));
    assert_says(&text, &["would be evicted", "Preempted by job/owner", "can never have more than 3"]);
    foretells(&story, &edited(queue("main", 3).reclaiming()), effects);
    owner.runs(1);
    large.workload().waits_for("ExceedsMaxQuota");
    borrower.workload().waits_for("WaitingForQuota");

    let groups = edited(queue("main", 2)).body["spec"]["resourceGroups"].clone();
    let cohort = manifest(COHORT, &story.global("all")).spec(json!({"resourceGroups": groups}));
    foretells(&story, &cohort, json!([["Starts", "job/borrower"], ["Waits", "job/large"]]));
    borrower.runs(1);
    large.workload().waits_for("WaitingForQuota");

    let drained = edited(queue("other", 0).spec(json!({"stopPolicy": "HoldAndDrain"})));
    foretells(&story, &drained, json!([["Evicted", "job/borrower"]]));
    borrower.workload().reaches("Evicted=True/ClusterQueueStopped");
    assert_eq!(owner.workload().times("Evicted=True") + large.workload().times("Admitted=True"), 0);
}

#[test]
fn edits_of_a_flavor_a_policy_and_a_budget() {
    let story = Story::real();
    let spot = manifest(RESOURCE_FLAVOR, &story.global("spot"));
    let desk = Desk::of_admin(&story);
    let tainted = spot.clone().spec(json!({"nodeTaints": [{"key": "spot", "effect": "NoSchedule"}]}));
    desk.paste(&format!("kubectl apply -f {}", desk.save(&tainted)));
    let main = story.open(queue("main", 2).flavors(&[spot.body.name()], &[("cpu", "2")]).preempting());
    let low = story.submit(job("low", 1, pod(2)).priority("low"));
    low.workload().waits_for("NoMatchingFlavor");
    foretells(&story, &spot, json!([["Starts", "job/low"]]));
    low.runs(1);

    let protecting =
        |seconds: u32| manifest(QUEUE_POLICY, &main.name).spec(json!({"asVictim": {"minRuntimeSeconds": seconds}}));
    foretells(&story, &protecting(3600), json!([]));
    story.settle();
    let high = story.submit(job("high", 1, pod(2)).priority("high"));
    assert_mentions(&high.workload().waits_for("WaitingForQuota"), "minRuntimeSeconds");
    foretells(&story, &protecting(0), json!([["Evicted", "job/low"], ["Starts", "job/high"]]));
    high.runs_after(1, &low);

    foretells(
        &story,
        &story.budget("main", "0").spec(json!({"whenSpent": "Drain"})),
        json!([["Evicted", "job/high"], ["Stuck", "job/low"]]),
    );
    high.workload().reaches("Evicted=True/BudgetSpent");
    low.workload().waits_for("WaitingForBudget");

    let faulty = desk.save(&protecting(0).spec(json!({"backfil": "Reserve"})));
    assert_mentions(&desk.refuses(&format!("explain -f {faulty}")), "backfil");
    let tenant = tenant::tenant(&story);
    assert_mentions(&tenant.refuses(&format!("explain -f {}", tenant.save(&protecting(0)))), "depends on all work");
}

#[test]
fn a_priority_class_that_work_waits_for() {
    let story = Story::real();
    story.open(queue("main", 1).preempting());
    let low = story.run(job("low", 1, pod(1)).priority("low"), 1);
    let class = story.global("late");
    let late = story.submit(job("late", 1, pod(1)).label("priority-class", &class));
    late.workload().waits_for("Misconfigured");
    let class = manifest(WORKLOAD_PRIORITY_CLASS, &class).with(json!({"value": 5000}));
    foretells(&story, &class, json!([["Evicted", "job/low"], ["Starts", "job/late"]]));
    late.runs_after(1, &low);
}

#[test]
fn a_gang_that_no_node_could_hold_is_stuck_and_one_that_lacks_a_taken_node_waits() {
    let story = Story::real();
    story.add_nodes_of(&[2]);
    let main = story.open(queue("main", 9));
    story.run(gang("first", 1, pod(2).on(&story)), 1);
    main.edit(json!({"stopPolicy": "Hold"}));
    main.reaches("Active=False");
    let all = [("huge", 3), ("next", 2)].map(|(name, cpus)| story.submit(job(name, 1, pod(cpus).on(&story)).whole()));
    all.iter().for_each(|it| _ = it.workload().waits_for("Suspended"));
    let open = queue("main", 9).spec(json!({"stopPolicy": "None"}));
    foretells(&story, &open.manifests(&story)[0], json!([["Waits", "job/next"]]));
    all.iter().for_each(|it| _ = it.workload().waits_for("WaitingForNodes"));
}

#[test]
fn a_group_with_a_rendezvous_is_judged_like_any_other() {
    let story = Story::real();
    story.open(queue("main", 2));
    let (desk, group) = (Desk::of_admin(&story), gang("train", 2, pod(1)).spec(json!({"rendezvous": {}})));
    assert_says(&desk.says(&format!("explain -f {}", desk.save(&group))), &["would be admitted now"]);
    story.run(group, 2);
}
