use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::TektonRun;
use crate::api::Body;
use crate::api::described::Set;
use crate::api::meta::{Meta, Object};
use crate::reconcile::owners::shared::demand;
use crate::state::{cache::Cache, store::Store};

fn meta(name: &str, annotations: Value) -> Meta {
    Meta::deserialize(json!({"namespace": "ci", "name": name, "annotations": annotations})).unwrap()
}

fn store<T: Body>(store: &mut Store<T>, name: &str, spec: Value) {
    let body = T::deserialize(json!({"spec": spec})).unwrap();
    store.insert(Arc::new(Object { meta: meta(name, json!({})), body, arrival: 0 }));
}

fn cpu(name: &str, amount: &str) -> Value {
    json!({"name": name, "computeResources": {"requests": {"cpu": amount}}})
}

/// The CPU of its first pod set, and the number of all its pods.
fn total(cache: &Cache, sets: Result<Vec<Set>, String>) -> Result<(String, u32), String> {
    let sets = sets?;
    let pod = demand::defaulted(cache, &cache.limit_ranges_in("ci"), &sets[0].template)?;
    Ok((pod.requests().get(&"cpu".into()).spell(&"cpu".into()), sets.iter().map(|set| set.count).sum()))
}

fn task_run(cache: &Cache, spec: Value) -> Result<String, String> {
    let sets = TektonRun::new(cache, &meta("run", json!({}))).task_sets(&Deserialize::deserialize(spec).unwrap());
    total(cache, sets).map(|(cpu, _)| cpu)
}

fn pipeline_run(annotations: Value, spec: Value) -> Result<(String, u32), String> {
    let cache = Cache::default();
    total(
        &cache,
        TektonRun::new(&cache, &meta("run", annotations)).pipeline_sets(&Deserialize::deserialize(spec).unwrap()),
    )
}

fn task(name: &str, amount: &str, more: Value) -> Value {
    let mut task = json!({"name": name, "taskSpec": {"steps": [cpu("only", amount)]}});
    json_patch::merge(&mut task, &more);
    task
}

#[test]
fn a_task_costs_its_steps_and_sidecars_after_the_template_and_the_runs_changes() {
    let mut cache = Cache::default();
    let steps = json!([{"name": "a"}, cpu("b", "2"), {"name": "c"}]);
    store(
        &mut cache.tasks,
        "build",
        json!({"stepTemplate": cpu("", "1"), "steps": steps, "sidecars": [cpu("db", "500m")]}),
    );
    for (more, expected) in [
        (json!({}), "4500m"),
        (json!({"stepSpecs": [cpu("b", "5")], "sidecarSpecs": [cpu("db", "1")]}), "8"),
        (json!({"computeResources": {"requests": {"cpu": 1}}}), "1499m"),
    ] {
        let mut spec = json!({"taskRef": {"name": "build"}});
        json_patch::merge(&mut spec, &more);
        assert_eq!(task_run(&cache, spec).unwrap(), expected, "{more}");
    }
    let limited = json!({"taskSpec": {"steps": [{}, {}]}, "computeResources": {"limits": {"cpu": 3}}});
    assert_eq!(task_run(&cache, limited).unwrap(), "3");
    assert_eq!(task_run(&cache, json!({"taskRef": {"name": "gone"}})).unwrap_err(), "Task gone does not exist");
}

#[test]
fn steps_share_a_limit_ranges_default_but_sidecars_and_init_containers_each_get_it() {
    for (min, task, expected) in [
        ("0", json!({"steps": [{}, {}, {}, {}]}), "2"),
        ("750m", json!({"steps": [{}, {}, {}, {}]}), "3"),
        ("0", json!({"steps": [{}, cpu("own", "3")], "sidecars": [{"name": "db"}]}), "6"),
        ("0", json!({"steps": [cpu("small", "100m")]}), "2"),
    ] {
        let mut cache = Cache::default();
        let item = json!({"type": "Container", "defaultRequest": {"cpu": 2}, "min": {"cpu": min}});
        store(&mut cache.limit_ranges, "limits", json!({"limits": [item]}));
        assert_eq!(task_run(&cache, json!({"taskSpec": task})).unwrap(), expected, "{task}");
    }
}

#[test]
fn a_pipeline_reserves_the_most_that_can_run_at_once() {
    let after = |name: &str| json!({"runAfter": [name]});
    let uses = json!({"params": [{"name": "image", "value": "x-$(tasks.a.results.digest)"}]});
    let asks = json!({"when": [{"input": "$(tasks.a.results.ok)"}]});
    let axis = |value: Value| json!({"matrix": {"params": [{"name": "os", "value": ["a", "b"]}, {"name": "v", "value": value}]}});
    let none = || json!({});
    for (pipeline, expected) in [
        (json!({"tasks": [task("a", "1", none()), task("b", "3", after("a"))]}), ("3", 1)),
        (json!({"tasks": [task("a", "2", none()), task("b", "1", uses), task("c", "2", asks)]}), ("3", 2)),
        // A slow task of one branch overlaps with a late one of another.
        (json!({"tasks": [task("a", "4", none()), task("b", "1", none()), task("c", "5", after("b"))]}), ("9", 2)),
        (
            json!({"tasks": [task("a", "3", none())], "finally": [task("x", "1", none()), task("y", "1", none())]}),
            ("3", 2),
        ),
        (json!({"tasks": [task("a", "1", axis(json!(["1", "2"])))]}), ("4", 4)),
        (
            json!({"params": [{"name": "all", "default": ["1", "2", "3"]}], "tasks": [task("a", "1", axis(json!("$(params.all[*])")))]}),
            ("6", 6),
        ),
        (
            json!({"tasks": [task("a", "1", none()), {"name": "wait", "taskRef": {"apiVersion": "example.com/v1"}}]}),
            ("1", 1),
        ),
    ] {
        let reserved = pipeline_run(none(), json!({"pipelineSpec": pipeline})).unwrap();
        assert_eq!((reserved.0.as_str(), reserved.1), expected, "{pipeline}");
    }
    let run = json!({
        "pipelineSpec": {"tasks": [task("a", "1", none())]},
        "taskRunSpecs": [{"pipelineTaskName": "a", "stepSpecs": [cpu("only", "2")]}],
        "workspaces": [{"volumeClaimTemplate": {}}, {"emptyDir": {}}],
    });
    assert_eq!(pipeline_run(none(), run), Ok(("2050m".into(), 2)));
}

#[test]
fn what_is_hidden_needs_the_annotation() {
    let inline = |tasks: Value| json!({"pipelineSpec": {"tasks": tasks}});
    let by_result = json!({"matrix": {"params": [{"name": "v", "value": "$(tasks.b.results.all[*])"}]}});
    for (run, why) in [
        (json!({"pipelineRef": {"resolver": "git"}}), "It takes a Pipeline from the resolver git"),
        (
            inline(json!([{"name": "a", "taskRef": {"resolver": "bundles"}}])),
            "It takes a Task from the resolver bundles",
        ),
        (inline(json!([task("a", "1", by_result)])), "Its task a has a matrix of unknown size"),
        (inline(json!([task("a", "1", json!({"runAfter": ["a"]}))])), "The tasks of its pipeline wait for each other"),
        (inline((0..201).map(|n| task(&n.to_string(), "1", json!({}))).collect()), "Its pipeline has more than 200"),
    ] {
        let refusal = pipeline_run(json!({}), run.clone()).unwrap_err();
        assert!(refusal.starts_with(why) && refusal.contains("muster.dev/requests"), "{refusal}");
        for text in ["{cpu: 1.5, pods: 3}", r#"{"requests.cpu": "1500m", "pods": "3"}"#, "cpu: 1500m\npods: 3\n"] {
            assert_eq!(pipeline_run(json!({"muster.dev/requests": text}), run.clone()), Ok(("1500m".into(), 3)));
        }
        for text in ["cpu=4", "{cpu: banana}", "{cpu: -1}", "{pods: 5}", ""] {
            let refusal = pipeline_run(json!({"muster.dev/requests": text}), run.clone()).unwrap_err();
            assert!(refusal.starts_with("In muster.dev/requests"), "{refusal}");
        }
    }
}
