use serde_json::json;

use super::*;

fn converted(text: &str) -> (String, Vec<String>) {
    let mut notes = Vec::new();
    (rewrite(text, &mut notes).unwrap().join("---\n"), notes)
}

fn fields(kind: &str, mut object: Value) -> std::result::Result<(Value, Vec<String>), String> {
    let group = if kind == "Configuration" { "config.kueue.x-k8s.io" } else { "kueue.x-k8s.io" };
    (object["apiVersion"], object["kind"]) = (json!(format!("{group}/v1beta1")), json!(kind));
    let mut notes = Vec::new();
    convert(&mut object, &mut notes)?;
    assert_eq!(object["apiVersion"], format!("{group}/v1beta2"));
    object.as_object_mut().unwrap().retain(|key, _| key != "apiVersion" && key != "kind");
    Ok((object, notes))
}

const QUEUES: &str = r#"# Our queues.
apiVersion: "kueue.x-k8s.io/v1beta1" # pinned
kind: ClusterQueue
metadata: {name: vision}
spec:
  cohort: 'research'  # since May
  admissionChecks:
  # Nodes first.
  - nodes # the autoscaler

  # Stay on the first flavor.
  flavorFungibility:
    whenCanBorrow: Borrow
---
apiVersion: v1
kind: List
items:
  - apiVersion: kueue.x-k8s.io/v1beta1
    kind: ResourceFlavor
  # Not Kueue's.
  - {apiVersion: v1, kind: Pod, spec: {mode: 0644, cohort: yes}}
"#;

#[test]
fn comments_order_and_spelling_survive_and_a_second_pass_changes_nothing() {
    let checks = "  admissionChecks:\n  # Nodes first.\n  - nodes # the autoscaler\n";
    let rules =
        "  # Nodes first.\n  # the autoscaler\n  admissionChecksStrategy:\n    admissionChecks:\n    - name: nodes\n";
    let expected = QUEUES.replace("v1beta1", "v1beta2").replace("  cohort: '", "  cohortName: '");
    let expected = expected.replace(checks, rules).replace(": Borrow", ": MayStopSearch");
    assert_eq!(converted(QUEUES), (expected.clone(), vec![]));
    assert_eq!(converted(&QUEUES.replace('\n', "\r\n")).0.replace('\r', ""), expected);
    assert_eq!(converted(&expected).0, expected);
}

#[test]
fn what_cannot_be_edited_in_place_is_written_anew_with_a_note() {
    let flow = "{apiVersion: kueue.x-k8s.io/v1beta1, kind: ClusterQueue, spec: {cohort: a}} # gone";
    let (text, notes) = converted(flow);
    assert_eq!(manifests::documents(&text).unwrap()[0]["spec"], json!({"cohortName": "a"}));
    assert_eq!(notes, ["document 1 is written anew, without its comments, anchors and order"]);

    // An edit of the anchor would change the alias too.
    let shared = "apiVersion: kueue.x-k8s.io/v1beta1\nkind: ClusterQueue\nspec:\n  flavorFungibility:\n    whenCanBorrow: &it Borrow\n  other: *it\n";
    let spec = json!({"flavorFungibility": {"whenCanBorrow": "MayStopSearch"}, "other": "Borrow"});
    assert_eq!(manifests::documents(&converted(shared).0).unwrap()[0]["spec"], spec);

    let (text, notes) = converted(r#"{"apiVersion": "kueue.x-k8s.io/v1beta1", "kind": "Topology"}"#);
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["apiVersion"], "kueue.x-k8s.io/v1beta2");
    assert!(notes.is_empty());
}

#[test]
fn a_workload_keeps_its_class_its_time_and_its_domains() {
    let placed = |assignment| json!({"podSetAssignments": [{"name": "main", "topologyAssignment": assignment}]});
    let domains = json!([{"values": ["b", "r1"], "count": 2}, {"values": ["b", "r2"], "count": 1}]);
    let old = json!({
        "spec": {"priorityClassName": "high", "priorityClassSource": "scheduling.k8s.io/priorityclass"},
        "status": {
            "accumulatedPastExexcutionTimeSeconds": 7,
            "admission": placed(json!({"levels": ["block", "rack"], "domains": domains})),
        },
    });
    let values = json!([{"universal": "b"}, {"individual": {"prefix": "r", "roots": ["1", "2"]}}]);
    let slices = json!([{"domainCount": 2, "valuesPerLevel": values, "podCounts": {"individual": [2, 1]}}]);
    let new = json!({
        "spec": {"priorityClassRef": {"group": "scheduling.k8s.io", "kind": "PriorityClass", "name": "high"}},
        "status": {
            "accumulatedPastExecutionTimeSeconds": 7,
            "admission": placed(json!({"levels": ["block", "rack"], "slices": slices})),
        },
    });
    assert_eq!(fields("Workload", old), Ok((new, vec![])));
    let short = json!({"status": {"admission": placed(json!({"levels": ["a", "b", "c"], "domains": domains}))}});
    assert!(fields("Workload", short).unwrap_err().contains("a value for each level"));
}

#[test]
fn a_configuration_keeps_the_defaults_that_it_had() {
    let on = json!({"fairSharing": {"enable": true}, "waitForPodsReady": {"enable": true, "timeout": "1m"}});
    let stated = json!({
        "fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]},
        "waitForPodsReady": {"timeout": "1m", "blockAdmission": true},
    });
    assert_eq!(fields("Configuration", on), Ok((stated, vec![])));
    let off = json!({"fairSharing": {"preemptionStrategies": ["LessThanInitialShare"]}});
    let (left, notes) = fields("Configuration", off).unwrap();
    assert_eq!(left, json!({}));
    assert!(notes[0].contains("fairSharing is left out") && notes[1].contains("30 minutes"), "{notes:?}");
}

#[test]
fn whatever_is_lost_or_left_is_named() {
    for (kind, object, note) in [
        ("AdmissionCheck", json!({"spec": {"retryDelayMinutes": 5}}), "spec.retryDelayMinutes is left out"),
        ("LocalQueue", json!({"status": {"flavors": [{"name": "a"}]}}), "status.flavors is left out"),
        ("Workload", json!({"spec": {"priorityClassName": "high"}}), "spec.priorityClassName (\"high\") is left out"),
        ("Cohort", json!({"spec": {"x": ["config.kueue.x-k8s.io/v1beta1"]}}), "spec.x[0] is not converted"),
    ] {
        let notes = fields(kind, object).unwrap().1;
        assert!(notes.len() == 1 && notes[0].contains(note), "{notes:?}");
    }
    let both = json!({"admissionChecks": ["a"], "admissionChecksStrategy": {"admissionChecks": [{"name": "b"}]}});
    for (kind, object, fault) in [
        ("ClusterQueue", json!({"spec": {"cohort": "a", "cohortName": "b"}}), "both spec.cohort and spec.cohortName"),
        ("ClusterQueue", json!({"spec": both}), "both spec.admissionChecks and"),
        ("ClusterQueue", json!({"spec": {"admissionChecks": "a"}}), "a list of names"),
        ("Workload", json!({"spec": {"priorityClassSource": "other"}}), "no kind of class"),
        ("Queue", json!({}), "no such kind"),
    ] {
        assert!(fields(kind, object).unwrap_err().contains(fault), "{fault}");
    }
}
