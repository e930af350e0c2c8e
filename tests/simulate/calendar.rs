//! Budgets, outages and maintenance. A trace without dates begins on 2024-01-01.

use crate::*;

fn budget(more: Value) -> String {
    let limits = json!([{"resource": "cpu", "hours": "2"}]);
    let mut spec = json!({"subject": {"kind": "ClusterQueue", "name": "a"}, "limits": limits, "period": "Daily"});
    json_patch::merge(&mut spec, &more);
    object("muster.dev/v1alpha1", "Budget", "hours", json!({"spec": spec}))
}

fn node(name: &str, annotations: Value) -> String {
    let metadata = json!({"labels": {"pool": "gpu"}, "annotations": annotations});
    object("v1", "Node", name, json!({"metadata": metadata, "status": {"capacity": {"cpu": 4}}}))
}

#[test]
fn work_without_hours_waits_for_the_refill_or_for_ever() {
    let jobs = trace(&["first,a,0,1h,1,0,2,", "second,a,7200,1h,1,0,1,"]);
    let play = |more| Desk::new(&(only(4, json!({})) + &budget(more)), &jobs).json(&[]);
    has(&play(json!({})), json!({"finished": 2, "makespanSeconds": 90_000}));
    has(&play(json!({"whenSpent": "Scavenge"})), json!({"finished": 2, "makespanSeconds": 10_800}));
    let never = play(json!({"period": "None"}));
    has(&never, json!({"finished": 1, "stuck": 1}));
    mentions(&never["stuckReasons"].to_string(), "Budget hours has 0 left");
}

#[test]
fn work_that_no_period_has_the_hours_for_is_drained_a_few_times_and_given_up() {
    let cluster = only(4, json!({})) + &budget(json!({"whenSpent": "Drain"}));
    has(&Desk::new(&cluster, trace(&["long,a,0,3h,1,0,1,"])).json(&[]), json!({"finished": 0, "stops": 10}));
}

#[test]
fn an_outage_shrinks_the_quota_that_follows_the_nodes() {
    let annotations = json!({"muster.dev/follow-nodes": "cpu"});
    let cluster = object(KUEUE, "ResourceFlavor", "default", json!({"metadata": {"annotations": annotations}}))
        + &queue("a", 1, json!({}))
        + &node("n1", json!({}))
        + &node("n2", json!({"muster.dev/simulated-outage": "2024-01-01T01:00:00Z/2024-01-01T03:00:00Z"}));
    let jobs = trace(&["before,a,0,60,2,0,4,", "during,a,7200,60,2,0,4,"]);
    has(&Desk::new(&cluster, jobs).json(&[]), json!({"finished": 2, "makespanSeconds": 10_860}));
}

#[test]
fn only_work_that_ends_in_time_starts_before_maintenance() {
    let levels = json!({"spec": {"levels": [{"nodeLabel": "kubernetes.io/hostname"}]}});
    let flavor = json!({"spec": {"topologyName": "hosts", "nodeLabels": {"pool": "gpu"}}});
    let cluster = object(KUEUE, "Topology", "hosts", levels)
        + &object(KUEUE, "ResourceFlavor", "default", flavor)
        + &queue("a", 9, json!({}))
        + &node("n1", json!({"muster.dev/maintenance": "2024-01-01T01:00:00Z/2024-01-01T03:00:00Z"}));
    let play = |row| Desk::new(&cluster, trace(&[row])).json(&[]);
    has(&play("short,a,0,60,1,0,1,600"), json!({"makespanSeconds": 60}));
    has(&play("endless,a,0,60,1,0,1,"), json!({"makespanSeconds": 10_860, "stops": 0}));
    let endless = Desk::new(&cluster.replace("/2024-01-01T03:00:00Z", ""), trace(&["endless,a,0,60,1,0,1,"]));
    mentions(&endless.text(&[]), "due for maintenance from 2024-01-01T01:00:00Z");
}

#[test]
fn a_bad_budget_or_window_is_named() {
    let refuses =
        |more: String, words| Desk::new(&(only(4, json!({})) + &more), trace(&["j,a,0,1,1,0,1,"])).refuses(&[], words);
    refuses(budget(json!({"limits": [{"resource": "cpu", "hours": "-1"}]})), "spec.limits[0].hours");
    refuses(budget(json!({"period": "Hourly"})), "must be one of None, Daily");
    refuses(node("n1", json!({"muster.dev/maintenance": "tomorrow"})), "Node n1: in muster.dev/maintenance");
}
