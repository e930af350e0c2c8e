//! Each kind of remedy is pasted into a shell, and the work then starts.

use super::*;
use crate::queue_policy::QUEUE_POLICY;

/// Submits a Job that waits for `reason`, and follows the remedy with these words.
#[track_caller]
fn cures(story: &Story, manifest: Manifest, reason: &str, remedy: &str) {
    let work = story.submit(manifest);
    work.workload().waits_for(reason);
    Desk::of_admin(story).follows(&format!("job/{}", work.name), remedy);
    work.workload().once_showed("Admitted=True");
}

#[test]
fn more_quota_starts_the_work_that_asked_however_far_back_it_is() {
    for strategy in ["BestEffortFIFO", "StrictFIFO"] {
        let story = Story::real();
        story.open(queue("main", 2).cohort("all").spec(json!({"queueingStrategy": strategy})));
        story.open(queue("other", 0).cohort("all"));
        story.run(job("first", 1, pod(2)), 1);
        for (at, (queue, cpus)) in
            [("main", 1), ("main", 2), ("other", 1), ("main", 1), ("main", 2)].into_iter().enumerate()
        {
            let ahead = story.create(
                workload(&format!("ahead-{at}"), 1, pod(cpus)).spec(json!({"queueName": queue, "priority": 5})),
            );
            ahead.reaches("QuotaReserved=False");
        }
        let reason = if strategy == "StrictFIFO" { "PendingEvaluation" } else { "WaitingForQuota" };
        cures(&story, job("last", 1, pod(1)), reason, "ahead of it");
    }
}

#[test]
fn the_remedies_that_change_a_queue() {
    let story = Story::real();
    story.open(queue("lender", 9).cohort("all"));
    story.open(queue("limited", 1).cohort("all").limit("borrowingLimit", 1));
    cures(&story, job("borrows", 3, pod(1)).queue("limited"), "ExceedsMaxQuota", "Raise the borrowingLimit");
    story.open(queue("plain", 4));
    let disk = pod(1).requesting(json!({"cpu": "1", "memory": "1Mi", "ephemeral-storage": "1Mi"}));
    cures(&story, job("memory", 1, disk).queue("plain"), "NoMatchingFlavor", "add them to the resourceGroups");
    story.declare(queue("stopped", 1).spec(json!({"stopPolicy": "Hold"})));
    cures(&story, job("stopped", 1, pod(1)).queue("stopped"), "Suspended", "Set the stopPolicy of ClusterQueue");
    story.open(queue("closed", 1).spec(json!({"namespaceSelector": null})));
    cures(&story, job("closed", 1, pod(1)).queue("closed"), "Misconfigured", "Use another queue");
    story.declare(queue("bland", 1).flavors(&[&story.global("absent")], &[("cpu", "1")]));
    cures(&story, job("bland", 1, pod(1)).queue("bland"), "Suspended", "Have ResourceFlavor");
}

#[test]
fn the_remedies_that_change_the_namespace() {
    let story = Story::real();
    story.open(queue("chosen", 1).spec(json!({"namespaceSelector": {"matchLabels": {"team": "vision"}}})));
    cures(&story, job("chosen", 1, pod(1)).queue("chosen"), "Misconfigured", "Use another queue");
    story.open(queue("main", 9));
    story.object(LOCAL_QUEUE, "main").edit(json!({"stopPolicy": "Hold"}));
    cures(&story, job("local", 1, pod(1)), "Suspended", "Set the stopPolicy of LocalQueue");
    story.has_pods(2, 0);
    // The CPUs are too few even without the pods that run.
    story.resource_quota_of(json!({"hard": {"cpu": "2", "pods": "4"}}));
    cures(&story, job("whole", 3, pod(1)).whole(), "WaitingForResourceQuota", "requests.cpu in ResourceQuota");
}

#[test]
fn the_remedies_that_change_the_work() {
    let story = Story::real();
    story.open(queue("main", 6).preempting());
    cures(&story, job("typo", 1, pod(1)).queue("mian").priority("high"), "Misconfigured", "Name a LocalQueue");
    cures(&story, job("classless", 1, pod(1)).priority("hihg"), "Misconfigured", "Name a priority class");
    cures(
        &story,
        job("paused", 1, pod(1)).priority("high").annotated("muster.dev/paused", "true"),
        "Suspended",
        "Let it queue",
    );
    cures(&story, job("wide", 5, pod(1)).priority("low"), "WaitingForQuota", "Ask for at most 3 pods");
    cures(&story, job("urgent", 1, pod(3)).priority("low"), "WaitingForQuota", "Give it a priority of");

    let taints = json!({"nodeTaints": [{"key": "spot", "value": "it-is", "effect": "NoSchedule"}]});
    let spot = story.create(manifest(RESOURCE_FLAVOR, &story.global("spot")).spec(taints));
    story.open(queue("spot", 1).flavors(&[&spot.name], &[("cpu", "1")]));
    cures(&story, job("spot", 1, pod(1)).queue("spot"), "NoMatchingFlavor", "Tolerate the taint");
}

#[test]
fn a_priority_that_no_class_has_gets_a_class() {
    let story = Story::real();
    story.open(queue("main", 1).preempting());
    let first = story.create(workload("first", 1, pod(1)).spec(json!({"priority": 1_999_999_000})));
    first.reaches("Admitted=True");
    let train = story.submit(job("train", 1, pod(1)));
    train.workload().waits_for("WaitingForQuota");
    Desk::of_admin(&story).follows("train", "no WorkloadPriorityClass is that high");
    first.reaches("Evicted=True/Preempted");
    first.delete(&DeleteParams::background());
    train.runs(1);
}

#[test]
fn the_remedies_that_set_a_time_limit() {
    let story = Story::real();
    let main = story.open(queue("main", 4));
    story.create(manifest(QUEUE_POLICY, &main.name).spec(json!({"backfill": "Reserve"})));
    story.run(job("first", 1, pod(3)).label("max-exec-time-seconds", "3600"), 1);
    story.submit(job("head", 1, pod(4)).priority("high")).workload().reaches("muster.dev/StartReserved=True");
    cures(&story, job("gap", 1, pod(1)), "WaitingForQuota", "Declare a time limit that");

    story.open(queue("funded", 4));
    story.create(story.budget("funded", "3")).reaches("Valid=True");
    let long = job("long", 1, pod(2)).queue("funded").label("max-exec-time-seconds", "7200");
    cures(&story, long, "WaitingForBudget", "Declare a time limit of");
}

#[test]
fn the_remedies_that_change_a_request_for_a_topology_or_bring_a_node_back() {
    let story = Story::real();
    story.open(queue("plain", 4));
    cures(&story, job("plain", 1, pod(1).within(RACK)).queue("plain"), "NoMatchingFlavor", "Ask for no topology");
    story.open(story.racks("a1 a2 b1"));
    cures(&story, job("wide", 3, pod(4).within(RACK)), "TopologyPlacementFailed", "as preferred and not as required");

    let wide = Work::new(story.object(JOB, "wide"));
    let pods = wide.runs(3);
    story.object(NODE, pods[0].text("/spec/nodeName")).edit(json!({"unschedulable": true}));
    wide.end(&pods[0], "Failed");
    let desk = Desk::of_admin(&story);
    desk.comes_to_say("explain wide", &["kubectl uncordon"]);
    desk.follows("wide", "Bring ");
    wait::until("it runs again", || Ok(Some(()).filter(|_| desk.says("explain wide").contains("and runs")))).unwrap();
}
