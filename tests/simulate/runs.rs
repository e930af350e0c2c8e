//! What each part of a configuration does to a trace.

use crate::*;

fn preempting() -> Value {
    json!({"preemption": {"withinClusterQueue": "LowerPriority"}})
}

fn policy(name: &str, spec: Value) -> String {
    object("muster.dev/v1alpha1", "QueuePolicy", name, json!({"spec": spec}))
}

#[test]
fn a_preempted_job_loses_its_work_and_waits_again() {
    let desk = Desk::new(&only(4, preempting()), trace(&["low,a,1000,100,2,0,2,", "high,a/main,1010,50,1,1,1,"]));
    let expected = json!({
        "workloads": 2, "finished": 2, "evictions": 1, "makespanSeconds": 160, "workLostSeconds": 10,
        "waitSeconds": {"median": 0, "p95": 50, "longest": 50}, "lostResourceSeconds": {"cpu": 40},
        "peakUsage": {"cpu": 4}, "meanUsage": {"cpu": 490.0 / 160.0}, "utilisation": {"cpu": 490.0 / 640.0},
        "queues": {"a": {"finished": 2, "quota": {"cpu": 4}}},
    });
    has(&desk.json(&[]), expected);
    has(&desk.json(&["--grace-seconds=30"]), json!({"makespanSeconds": 190, "waitSeconds": {"median": 30}}));
}

#[test]
fn a_queue_policy_and_a_limit_end_jobs() {
    let cluster = only(1, preempting()) + &policy("a", json!({"asVictim": {"onPreempt": "Terminate"}}));
    let desk = Desk::new(&cluster, trace(&["low,a,0,100,1,0,1,", "high,a,10,50,1,1,1,20"]));
    has(&desk.json(&[]), json!({"finished": 0, "terminated": 1, "timedOut": 1, "makespanSeconds": 30}));
}

#[test]
fn only_a_queue_with_backfill_passes_a_reservation_by_its_limits() {
    let (lab, backfill) = (json!({"cohortName": "lab"}), json!({"backfill": "Reserve"}));
    let cluster = only(4, lab.clone()) + &queue("b", 0, lab) + &policy("a", backfill.clone());
    let jobs = trace(&["first,b,0,100,1,0,3,100", "large,a,1,10,1,0,4,10", "short,b,2,10,1,0,1,10"]);
    has(&Desk::new(&cluster, &jobs).json(&[]), json!({"makespanSeconds": 120}));
    has(&Desk::new(&(cluster + &policy("b", backfill)), &jobs).json(&[]), json!({"makespanSeconds": 110}));
}

#[test]
fn queues_borrow_from_their_cohort_tree() {
    let flavors = json!([{"name": "default", "resources": [{"name": "cpu", "nominalQuota": 6}]}]);
    let top = json!({"spec": {"resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}]}});
    let cluster = only(2, json!({"cohortName": "lab"}))
        + &object(KUEUE, "Cohort", "lab", json!({"spec": {"parentName": "top"}}))
        + &object(KUEUE, "Cohort", "top", top);
    let expected =
        json!({"quota": {"cpu": 8}, "utilisation": {"cpu": 1}, "queues": {"a": {"utilisation": {"cpu": 4}}}});
    has(&Desk::new(&cluster, trace(&["wide,a,0,10,8,0,1,"])).json(&[]), expected);
}

#[test]
fn fair_sharing_is_a_flag_that_a_comparison_can_turn() {
    let sharing = json!({"cohortName": "lab", "preemption": {"reclaimWithinCohort": "Any"}});
    let cluster = only(0, sharing.clone()) + &queue("b", 0, sharing.clone()) + &queue("c", 2, sharing);
    let desk = Desk::new(&cluster, trace(&["a1,a,0,100,1,0,1,", "a2,a,0,100,1,0,1,", "b1,b,10,10,1,0,1,"]));
    let fair = json!({"cluster": "queues.yaml with fair sharing", "evictions": 1, "makespanSeconds": 120});
    let both = desk.json(&["--compare=queues.yaml", "--compare-fair-sharing"]);
    has(&both, json!({"evictions": 0, "makespanSeconds": 110, "compared": fair}));
    has(&desk.json(&["--fair-sharing"]), json!({"evictions": 1}));
}

#[test]
fn local_queues_take_turns_by_their_usage() {
    let other = object(KUEUE, "LocalQueue", "a/other", json!({"spec": {"clusterQueue": "a"}}));
    let jobs = trace(&["one,a/main,0,100,1,0,1,", "two,a/main,1,100,1,0,1,", "late,a/other,2,10,1,0,1,"]);
    let longest = |more| Desk::new(&(only(1, more) + &other), &jobs).json(&[])["waitSeconds"]["longest"].clone();
    assert_eq!(longest(json!({})), 198);
    assert_eq!(longest(json!({"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}})), 109);
}

#[test]
fn a_resource_quota_limits_the_rows_of_its_namespace() {
    let quota = json!({"spec": {"hard": {"limits.cpu": 2}}, "status": {"used": {"limits.cpu": "2"}}});
    let cluster = only(8, json!({})) + &object("v1", "ResourceQuota", "a/compute", quota);
    let jobs = trace(&["one,a/main,0,10,2,0,1,", "two,a/main,0,10,1,0,1,", "direct,a,0,10,1,0,4,"]);
    has(&Desk::new(&cluster, jobs).json(&[]), json!({"finished": 3, "makespanSeconds": 20, "peakUsage": {"cpu": 6}}));
}

#[test]
fn pods_must_fit_the_nodes_one_by_one() {
    let node =
        |name, more: Value| object("v1", "Node", name, json!({"spec": more, "status": {"capacity": {"cpu": 4}}}));
    let cluster = only(99, json!({})) + &node("n1", json!({})) + &node("n2", json!({}));
    let cluster = cluster + &node("n3", json!({"unschedulable": true}));
    let jobs = trace(&["pair,a,0,10,2,0,3,", "next,a,0,10,1,0,2,", "tall,a,0,10,1,0,5,"]);
    let result = Desk::new(&cluster, jobs).json(&[]);
    has(&result, json!({"finished": 2, "stuck": 1, "makespanSeconds": 20}));
    has(&result["stuckReasons"][0], json!({"first": "tall", "reason": "WaitingForNodes"}));
}

#[test]
fn a_job_tolerates_the_taint_of_a_device_that_it_asks_for() {
    let taints = json!({"spec": {"nodeTaints": [{"key": "example.com/FPGA", "effect": "NoSchedule"}]}});
    let cluster = object(KUEUE, "ResourceFlavor", "default", taints) + &queue("a", 1, json!({}));
    let desk = Desk::new(
        &cluster.replace("cpu", "example.com/FPGA"),
        "name,queue,submit,duration,example.com/FPGA\nj,a,0,1,1",
    );
    has(&desk.json(&[]), json!({"finished": 1, "peakUsage": {"example.com/FPGA": 1}}));
}

#[test]
fn jobs_that_can_never_start_are_counted_and_explained() {
    let cluster = only(4, json!({"queueingStrategy": "StrictFIFO"}))
        + &queue("b", 4, json!({"namespaceSelector": {"matchLabels": {"team": "yes"}}}))
        + &queue("c", 4, json!({"stopPolicy": "Hold"}))
        + &object("v1", "Namespace", "in", json!({"metadata": {"labels": {"team": "yes"}}}))
        + &object(KUEUE, "LocalQueue", "in/main", json!({"spec": {"clusterQueue": "b"}}))
        + &object(KUEUE, "LocalQueue", "in/held", json!({"spec": {"clusterQueue": "b", "stopPolicy": "Hold"}}));
    let rows =
        ["huge,a,0,9,1,0,5,", "x,a,1,9,1,0,1,", "y,a,2,9,1,0,1,", "out,b/main,3,9,1,0,1,", "held,in/held,4,9,1,0,1,"];
    let desk = Desk::new(&cluster, trace(&[&rows[..], &["late,c,5,9,1,0,1,", "fine,in/main,6,9,1,0,1,"]].concat()));
    let result = desk.json(&[]);
    has(
        &result,
        json!({"workloads": 7, "finished": 1, "stuck": 6, "makespanSeconds": 15, "waitSeconds": {"longest": 0}}),
    );
    assert_eq!(result["queues"]["a"]["waitSeconds"], Value::Null);
    let text = desk.text(&[]);
    for words in [
        "6 of 7 jobs are stuck",
        "1 in a, first huge (line 2): ClusterQueue a has no room for pod set main: in flavor default it needs 5 cpu and the queue can never have more than 4",
        "2 in a, first x (line 3): It needs 1 cpu, and waits behind earlier work in the StrictFIFO",
        "first out (line 5): The namespaceSelector of ClusterQueue b does not match namespace b",
        "first held (line 6): LocalQueue in/held is stopped",
        "first late (line 7): ClusterQueue c is stopped",
    ] {
        mentions(&text, words);
    }
}

#[test]
fn a_trace_without_jobs_or_time_has_figures_of_zero() {
    for (rows, count) in [(&[][..], 0), (&["blink,a,5,0,1,0,1,"][..], 1)] {
        let desk = Desk::new(&only(1, json!({})), trace(rows));
        has(&desk.json(&["--report=out.html"]), json!({"finished": count, "makespanSeconds": 0}));
        assert!(!desk.read("out.html").contains("NaN"));
    }
}
