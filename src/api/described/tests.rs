use serde_json::{Value, json};

use super::Kinds;

fn widget(change: Value) -> Result<&'static Kinds, String> {
    let mut description = json!({
        "apiVersion": "example.com/v1",
        "resource": "widgets",
        "hold": {"field": "/spec/paused", "held": true},
        "podSets": [{"name": "main", "template": "/spec/template"}],
    });
    json_patch::merge(&mut description, &change);
    Kinds::choose(&json!({"Widget": description}).to_string())
}

fn sets(kind: &str, spec: Value) -> Result<Vec<(String, u32)>, String> {
    let described = Kinds::choose("").unwrap().described.iter().find(|described| described.kind.name == kind).unwrap();
    Ok(described.sets(&json!({"spec": spec}))?.into_iter().map(|set| (set.name, set.count)).collect())
}

fn template() -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": "own"}]}})
}

#[test]
fn shipped_kinds_are_turned_on_and_off_by_name() {
    let names = |yaml| {
        Vec::from_iter(Kinds::choose(yaml).unwrap().described.iter().map(|described| described.kind.name)).join(" ")
    };
    assert_eq!(
        names(""),
        "AppWrapper JAXJob JobSet MPIJob PaddleJob PyTorchJob RayCluster RayJob SparkApplication TFJob TrainJob XGBoostJob"
    );
    assert_eq!(
        names("{TaskRun: true, PipelineRun: true, RayJob: false, MPIJob: false, AppWrapper: false}"),
        "JAXJob JobSet PaddleJob PipelineRun PyTorchJob RayCluster SparkApplication TFJob TaskRun TrainJob XGBoostJob"
    );
    assert!(
        Kinds::choose("taskrun: true")
            .unwrap_err()
            .contains("taskrun: needs a description, since it is none of AppWrapper")
    );
}

#[test]
fn a_bad_description_is_refused_with_its_field_named() {
    let set = |rule: Value| json!({"podSets": [rule]});
    for (change, complaint) in [
        (json!({"resource": null}), "Widget: missing field `resource`"),
        (json!({"resource": "widgets/status"}), "Widget.resource must be"),
        (json!({"apiVersion": "batch/v1"}), "Widget.apiVersion must be"),
        (json!({"apiVersion": "muster.dev/v1alpha1"}), "Widget.apiVersion is that of Muster's own"),
        (json!({"hold": {"field": "spec.paused"}}), "Widget.hold.field: \"spec.paused\" is not a JSON pointer"),
        (json!({"hold": {"field": "/status/paused"}}), "Widget.hold.field must begin with /spec/"),
        (json!({"hold": {"field": "/spec/roles/0/paused"}}), "Widget.hold.field must not lead into a list"),
        (json!({"stop": {"value": "End", "messageField": "/spec/notes/0"}}), "Widget.stop.messageField must not"),
        (json!({"apiVersion": "ray.io/v1", "resource": "rayjobs"}), "Widget.resource is that of RayJob too"),
        (json!({"podSets": vec![json!({"name": "a", "template": "/t"}); 2]}), "podSets[1].name is that of an earlier"),
        (json!({"hold": {"released": true}}), "Widget.hold.released must differ"),
        (json!({"stop": {"value": true}}), "Widget.stop.value must differ"),
        (json!({"podsets": []}), "unknown field `podsets`"),
        (json!({"podSets": []}), "Widget.podSets or podsLike"),
        (json!({"podMarks": "Labels"}), "Widget.podMarks: unknown variant"),
        (json!({"failed": [{"field": "/status/phase"}]}), "Widget.failed[0]: expected `condition`"),
        (json!({"hold": {"force": {"when": {"condition": "A"}, "status": {}}}}), "Widget.hold.force.status must set"),
        (set(json!({"name": "a", "template": "/t", "inOrderWhen": {"condition": "A"}})), "inOrderWhen needs each"),
        (set(json!({"name": "a", "template": "/t", "heldJob": "A/b"})), "podSets[0].heldJob must be"),
        (set(json!({"template": "/t"})), "Widget.podSets[0].name or nameFrom"),
        (set(json!({"name": "a", "each": "/l", "template": "/t"})), "Widget.podSets[0].nameFrom must be set"),
        (set(json!({"name": "a", "template": "/t", "count": [{"field": "/n", "default": -1}]})), "count[0].default"),
        (set(json!({"name": "a", "template": "/t", "defaultTemplate": 1})), "podSets[0].defaultTemplate must have"),
    ] {
        let refusal = widget(change).unwrap_err();
        assert!(refusal.contains(complaint), "{refusal}");
    }
    assert!(widget(json!({})).is_ok());
}

#[test]
fn counts_follow_each_frameworks_own_rule() {
    let job = |name: &str, replicas: Value, mut spec: Value| {
        spec["template"] = template();
        json!({"name": name, "replicas": replicas, "template": {"spec": spec}})
    };
    let jobs = [
        job("plain", Value::Null, json!({})),
        job("wide", json!(3), json!({"parallelism": 4})),
        job("short", json!(2), json!({"parallelism": 4, "completions": 3})),
    ];
    let expected = |all: &[(&str, u32)]| Ok(all.iter().map(|(name, count)| (name.to_string(), *count)).collect());
    assert_eq!(sets("JobSet", json!({"replicatedJobs": jobs})), expected(&[("plain", 1), ("wide", 12), ("short", 6)]));

    let cluster = json!({"headGroupSpec": {"template": template()}, "workerGroupSpecs": [
        {"groupName": "Raised", "minReplicas": 2, "numOfHosts": 4, "template": template()},
        {"groupName": "capped", "replicas": 9, "maxReplicas": 5, "template": template()},
    ]});
    let ray = [("head", 1), ("raised", 8), ("capped", 5), ("submitter", 1)];
    assert_eq!(sets("RayJob", json!({"rayClusterSpec": cluster})), expected(&ray));
    assert_eq!(sets("RayJob", json!({"rayClusterSpec": cluster, "submissionMode": "HTTPMode"})), expected(&ray[..3]));
    assert_eq!(sets("RayCluster", cluster), expected(&ray[..3]));

    let replicas = json!({"Worker": {"template": template()}});
    assert_eq!(sets("PyTorchJob", json!({"pytorchReplicaSpecs": replicas})), expected(&[("worker", 1)]));
    assert_eq!(sets("MPIJob", json!({"mpiReplicaSpecs": replicas})), expected(&[("worker", 0)]));

    let role = json!({"replicas": 8, "template": template()});
    assert_eq!(sets("TFJob", json!({"tfReplicaSpecs": {"ps": role}})), expected(&[("ps", 8)]));
    let twice = sets("TFJob", json!({"tfReplicaSpecs": {"Worker": role, "WORKER": role}}));
    assert_eq!(twice, Err("Two of its pod sets are named worker".into()));
}

#[test]
fn an_object_that_cannot_be_counted_is_told_what_to_change() {
    let job = |name: &str, replicas: Value| json!({"name": name, "replicas": replicas, "template": {"spec": {"parallelism": 65536, "template": template()}}});
    for (jobs, complaint) in [
        (vec![], "It describes no pods"),
        (vec![job("a", json!(1)), job("A", json!(1))], "Two of its pod sets are named a"),
        (vec![job("a_b", json!(1))], "/spec/replicatedJobs/0/name names a pod set"),
        (vec![job("a", json!(-1))], "/spec/replicatedJobs/0/replicas is -1, and must be a count"),
        (vec![job("a", json!(65536))], "more than 2147483647 pods"),
        (vec![json!({"name": "a"})], "/spec/replicatedJobs/0/template/spec/template must be a pod template"),
        ((0..19).map(|n| job(&format!("j{n}"), json!(1))).collect(), "more than 18 pod sets"),
    ] {
        let refusal = sets("JobSet", json!({"replicatedJobs": jobs})).unwrap_err();
        assert!(refusal.contains(complaint), "{refusal}");
    }
}

#[test]
fn a_kind_that_is_not_queued_is_refused_unless_it_is_described_or_turned_off() {
    let refused = |kinds: Result<&Kinds, String>| {
        Vec::from_iter(kinds.unwrap().unsupported.iter().filter(|it| it.is_refused).map(|it| it.kind.name)).join(" ")
    };
    assert_eq!(refused(Kinds::choose("")), "MPIJob");
    assert_eq!(refused(Kinds::choose("MPIJob: false")), "");
    let described = "MPIJob: {apiVersion: kubeflow.org/v1, resource: mpijobs, hold: {field: /spec/suspend, held: true}, \
                     podSets: [{name: main, template: /spec/template}]}";
    assert_eq!(refused(Kinds::choose(described)), "");
    let are_on = ["", "LeaderWorkerSet: true", "LeaderWorkerSet: false"];
    assert_eq!(are_on.map(|yaml| Kinds::choose(yaml).unwrap().has_leader_worker_sets), [true, true, false]);
}

#[test]
fn a_job_sets_later_stages_are_late_and_its_jobs_are_final_unless_it_can_restart() {
    let read = |mut spec: Value, depends_on: Value| {
        let job = |name: &str, after: &Value| json!({"name": name, "dependsOn": after, "template": {"spec": {"template": template()}}});
        spec["replicatedJobs"] = json!([job("first", &Value::Null), job("second", &depends_on)]);
        let described =
            Kinds::choose("").unwrap().described.iter().find(|described| described.kind.name == "JobSet").unwrap();
        let sets = described.sets(&json!({"spec": spec})).unwrap();
        ([sets[0].late, sets[1].late], sets[0].has_final_jobs)
    };
    assert_eq!(read(json!({}), json!([])), ([false, false], true));
    assert_eq!(read(json!({}), json!([{"name": "first", "status": "Complete"}])), ([false, true], true));
    assert_eq!(read(json!({"startupPolicy": {"startupPolicyOrder": "InOrder"}}), Value::Null), ([false, true], true));
    for policy in [json!({"maxRestarts": 1}), json!({"rules": [{"action": "RestartJobSetAndIgnoreMaxRestarts"}]})] {
        assert_eq!(read(json!({"failurePolicy": policy}), Value::Null), ([false, false], false));
    }
}

#[test]
fn a_suspended_group_of_ray_workers_has_no_pods() {
    let group = |name, suspend| json!({"groupName": name, "replicas": 4, "suspend": suspend, "template": template()});
    let spec =
        json!({"headGroupSpec": {"template": template()}, "workerGroupSpecs": [group("a", true), group("b", false)]});
    assert_eq!(Vec::from_iter(sets("RayCluster", spec).unwrap().into_iter().map(|(_, count)| count)), [1, 0, 4]);
}
