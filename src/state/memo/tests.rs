use serde_json::Value;

use super::*;

const STORED: &str = r#"{
    "version": "1",
    "claim": {"clusterQueue": "a", "podSets": [
        {"name": "head", "count": 1, "flavors": [["cpu", "spot"], ["nvidia.com/gpu", "h100"]]},
        {"name": "idle", "count": 0, "flavors": []}
    ]},
    "preemptor": {"uid": "1f-2e", "grounds": "InCohortReclamation"},
    "timeLimitSeconds": 90,
    "reservedStart": "2026-01-02T03:04:05Z"
}"#;

const MESSAGES: [(&str, &str); 4] = [
    ("muster.dev/QuotaClaimed", "ClusterQueue a; head: 1 pods, cpu=spot, nvidia.com/gpu=h100; idle: 0 pods"),
    ("Preempted", "Preempted for Workload team/urgent (UID: 1f-2e), which takes back quota that was lent"),
    ("muster.dev/TimeLimit", "90 seconds from its admission"),
    ("muster.dev/StartReserved", "2026-01-02T03:04:05Z"),
];

fn read(mut metadata: Value, conditions: &[(&str, &str)]) -> Memo {
    let conditions = conditions.iter().map(|(kind, message)| {
        json!({"type": kind, "status": "True", "reason": "Preempted", "message": message, "lastTransitionTime": "2026-01-01T00:00:00Z"})
    });
    let body = json!({"spec": {"podSets": []}, "status": {"conditions": Vec::from_iter(conditions)}});
    metadata["name"] = "work".into();
    let (meta, body) = (Deserialize::deserialize(metadata).unwrap(), Deserialize::deserialize(body).unwrap());
    Memo::of(&Object { meta, body, arrival: 0 })
}

#[test]
fn the_messages_of_muster_0_1_become_the_first_version() {
    let patch = read(json!({}), &MESSAGES).into_patch();
    let written: Value = serde_json::from_str(patch["metadata"]["annotations"][MEMO].as_str().unwrap()).unwrap();
    assert_eq!(written, serde_json::from_str::<Value>(STORED).unwrap());
    assert_eq!(read(json!({}), &[("Requeued", MESSAGES[1].1)]).preemptor.unwrap().uid, "1f-2e".into());
}

#[test]
fn no_message_counts_once_there_is_a_memo() {
    let others = MESSAGES.map(|(kind, _)| (kind, "ClusterQueue b; main: 7 pods"));
    assert_eq!(read(json!({"annotations": {MEMO: STORED}}), &others), read(json!({}), &MESSAGES));
    assert_eq!(read(json!({"annotations": {MEMO: r#"{"version": "1"}"#}}), &MESSAGES), Memo::default());
}
