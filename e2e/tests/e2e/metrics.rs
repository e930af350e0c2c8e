//! What /metrics says about queues, work and Muster's own writes.

use muster_e2e::{wait, webhook::Verdict};

use crate::support::*;

/// The sum of the series of a metric that have all these labels, unless there is none.
fn read(story: &Story, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
    let page = story.muster_get("/metrics");
    let has_labels = |line: &&str| labels.iter().all(|(key, value)| line.contains(&format!("{key}=\"{value}\"")));
    let series = page.lines().filter(|line| line.split(['{', ' ']).next() == Some(name)).filter(has_labels);
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).reduce(|sum, value| sum + value)
}

#[track_caller]
fn shows(story: &Story, name: &str, labels: &[(&str, &str)], value: f64) {
    let mut last = None;
    let shown = wait::until(name, || {
        last = read(story, name, labels);
        Ok(last.filter(|last| *last == value))
    });
    assert!(shown.is_ok(), "{name} {labels:?} is {last:?} and not {value}");
}

#[test]
fn a_preemption_shows_as_draining_and_claimed_quota_and_is_counted_once() {
    let story = Story::real();
    let main = story.open(queue("main", 4).preempting());
    let here = ("cluster_queue", main.name.as_str());
    let low = story.run(job("low", 1, pod(3).lingering()).priority("low"), 1);
    let high = story.submit(job("high", 1, pod(2)).priority("high"));
    low.drains(1);

    let cpu = [here, ("flavor", "default"), ("resource", "cpu"), ("cohort", "")];
    for (name, value) in [
        ("kueue_cluster_queue_nominal_quota", 4.0),
        ("kueue_cluster_queue_borrowing_limit", f64::INFINITY),
        ("kueue_cluster_queue_resource_reservation", 3.0),
        ("muster_cluster_queue_resource_draining", 3.0),
        ("muster_cluster_queue_resource_claimed", 2.0),
    ] {
        shows(&story, name, &cpu, value);
    }
    shows(&story, "kueue_pending_workloads", &[here, ("status", "active")], 1.0);
    shows(&story, "kueue_cluster_queue_status", &[here, ("status", "active"), ("replica_role", "standalone")], 1.0);

    low.let_exit();
    high.runs(1);
    shows(&story, "kueue_cluster_queue_resource_usage", &cpu, 2.0);
    shows(&story, "muster_cluster_queue_resource_draining", &cpu, 0.0);
    shows(&story, "kueue_pending_workloads", &[here, ("status", "inadmissible")], 1.0);
    shows(&story, "kueue_admitted_active_workloads", &[here], 1.0);
    shows(&story, "kueue_admitted_workloads_total", &[here], 2.0);
    shows(&story, "kueue_admission_wait_time_seconds_count", &[here, ("priority_class", "high")], 1.0);
    shows(&story, "kueue_evicted_workloads_total", &[here, ("reason", "Preempted"), ("priority_class", "low")], 1.0);
    let by = [("preempting_cluster_queue", main.name.as_str()), ("reason", "InClusterQueue")];
    shows(&story, "kueue_preempted_workloads_total", &by, 1.0);
    high.finish();
    shows(&story, "kueue_finished_workloads_total", &[here], 1.0);
    shows(&story, "muster_leader", &[], 1.0);
    assert!(read(&story, "muster_api_writes_total", &[("resource", "workloads"), ("result", "ok")]) >= Some(5.0));
    assert!(read(&story, "muster_webhook_reviews_total", &[("hook", "suspend-job")]) >= Some(2.0));
}

#[test]
fn work_that_does_not_run_is_counted_by_why() {
    let story = Story::real();
    let main = story.open(queue("main", 3));
    let (here, local) = (("cluster_queue", &*main.name), [("name", "main"), ("namespace", &*story.namespace)]);
    let because = |reason| [here, ("reason", reason)];
    story.submit(job("late", 1, pod(1)).label("max-exec-time-seconds", "1")).workload().waits_for("Deactivated");
    story.run(job("running", 1, pod(1)), 1);
    let stuck = [job("stuck", 1, pod(1).never_scheduled()), gang("group", 1, pod(1).never_scheduled())];
    stuck.into_iter().for_each(|work| drop(story.submit(work).workload().reaches("Admitted=True")));
    story.submit(job("next", 2, pod(1))).workload().waits_for("WaitingForQuota");
    story.submit(job("huge", 1, pod(5))).workload().waits_for("ExceedsMaxQuota");
    story.submit(job("lost", 1, pod(1)).queue("mian")).workload().waits_for("Misconfigured");

    shows(&story, "muster_deactivated_workloads", &because("TimeLimit"), 1.0);
    shows(&story, "muster_misconfigured_workloads", &because("ExceedsMaxQuota"), 1.0);
    shows(&story, "muster_misconfigured_workloads", &[here], 1.0);
    shows(&story, "muster_unstarted_workloads", &[here], 2.0);
    shows(&story, "kueue_cluster_queue_resource_pending", &[here, ("resource", "cpu")], 7.0);
    shows(&story, "kueue_local_queue_pending_workloads", &local, 2.0);
    shows(&story, "kueue_local_queue_admitted_active_workloads", &local, 3.0);
    shows(&story, "kueue_local_queue_resource_usage", &local, 3.0);
    // Other stories mistype their queues too.
    let nowhere = [("cluster_queue", ""), ("reason", "LocalQueueNotFound")];
    assert!(read(&story, "muster_misconfigured_workloads", &nowhere) >= Some(1.0));
    let ages =
        [("muster_oldest_wait_seconds", &because("WaitingForQuota")[..]), ("muster_oldest_unstarted_seconds", &[here])];
    for (name, labels) in ages {
        let first = read(&story, name, labels).unwrap();
        wait::until(name, || Ok(read(&story, name, labels).filter(|age| *age > first))).unwrap();
    }

    shows(&story, "muster_cluster_queue_stopped", &[here], 0.0);
    main.edit(json!({"stopPolicy": "Hold"}));
    shows(&story, "muster_cluster_queue_stopped", &[here], 1.0);
    shows(&story, "kueue_local_queue_status", &[local[0], local[1], ("active", "False")], 1.0);
    let is_held = || read(&story, "muster_oldest_wait_seconds", &because("WaitingForQuota")).is_none();
    wait::until("its wait is put down to the hold", || Ok(is_held().then_some(()))).unwrap();
}

#[test]
fn a_gangs_starts_and_rollbacks_are_counted() {
    let story = Story::real();
    let attempts = |result| read(&story, "muster_gang_attempts_total", &[("result", result)]).unwrap_or(0.0);
    let before = ["released", "rolled_back"].map(attempts);
    let _policy = story.judge_pod_creates(|n| if n == 1 { Verdict::Forbid } else { Verdict::Allow });
    story.run(gang("group", 2, pod(1)).unlabelled(), 2);
    // Other stories add to the same counters.
    assert!(attempts("released") >= before[0] + 2.0 && attempts("rolled_back") >= before[1] + 1.0);
}

#[test]
fn nothing_that_a_tenant_wrote_becomes_a_label_and_a_deleted_queue_leaves_no_series() {
    const TEXT: &str = "tenantstext";
    let story = Story::real();
    let main = story.open(queue("main", 4));
    let class = json!({"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": TEXT});
    let work = story.create(workload(TEXT, 1, pod(1)).spec(json!({"priority": 1, "priorityClassRef": class})));
    let lost =
        story.create(workload("lost", 1, pod(1).requesting(json!({TEXT: "1"}))).spec(json!({"queueName": TEXT})));
    lost.waits_for("Misconfigured");
    work.reaches("Admitted=True");
    let evicted = json!({
        "type": "Evicted", "status": "True", "reason": TEXT, "message": TEXT, "lastTransitionTime": "2030-01-01T00:00:00Z",
    });
    story.all(WORKLOAD).apply_status(TEXT, "runner", json!({"conditions": [evicted]})).unwrap();
    shows(&story, "kueue_evicted_workloads_total", &[("cluster_queue", &main.name), ("reason", "Other")], 1.0);
    assert!(!story.muster_get("/metrics").contains(TEXT));

    work.delete(&DeleteParams::default());
    main.delete(&DeleteParams::default());
    wait::until("its series are gone", || Ok((!story.muster_get("/metrics").contains(&main.name)).then_some(())))
        .unwrap();
}

#[test]
fn free_domains_and_work_that_lacks_nodes_are_counted_and_so_is_a_reassignment() {
    let story = Story::real();
    let (main, flavor) = (story.open(story.racks("a1 a2")), story.global("racks"));
    let train = story.submit(job("train", 2, pod(4).within(RACK)).indexed());
    let pods = train.ranks(2);
    story.add_racked("b1");
    story.submit(job("next", 2, pod(4).within(RACK))).workload().waits_for("WaitingForNodes");
    story.object(NODE, &story.global("a2")).edit(json!({"unschedulable": true}));
    story.object(POD, pods[1].name()).delete(&DeleteParams::default());

    let (here, flavor) = (("cluster_queue", main.name.as_str()), ("flavor", flavor.as_str()));
    for status in ["waiting", "reserving"] {
        shows(&story, "muster_workloads_lacking_nodes", &[here, ("status", status)], 1.0);
    }
    for (level, counts) in [(BLOCK, [0, 1, 0]), (RACK, [1, 1, 0]), (HOST, [1, 1, 1])] {
        for (state, count) in ["free", "used", "unusable"].into_iter().zip(counts) {
            shows(&story, "muster_topology_domains", &[flavor, ("level", level), ("state", state)], count.into());
        }
    }
    shows(&story, "muster_topology_free_resources", &[flavor, ("resource", "cpu")], 4.0);
    story.add_racked("a3");
    shows(&story, "muster_reassignments_total", &[here], 1.0);
    shows(&story, "muster_workloads_lacking_nodes", &[here, ("status", "reserving")], 0.0);
}
