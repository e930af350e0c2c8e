//! The flavors that a job can use, its pod sets and its grace period, from a trace and from an export.

use muster::api::Body;
use muster::api::history::{WholeBatch, pack};
use muster::api::kueue::{ClusterQueue, LocalQueue, ResourceFlavor};
use muster::simulate::export::{Export, Objects};
use muster::simulate::trace::write;

use crate::*;

fn labelled(name: &str, mut spec: Value) -> String {
    spec["nodeLabels"] = json!({"model": name});
    object(KUEUE, "ResourceFlavor", name, json!({"spec": spec}))
}

fn group(resource: &str, quotas: &[(&str, u32)]) -> Value {
    let flavor =
        |(name, quota): &(&str, u32)| json!({"name": name, "resources": [{"name": resource, "nominalQuota": quota}]});
    json!({"coveredResources": [resource], "flavors": Value::from_iter(quotas.iter().map(flavor))})
}

/// `owner` has so many CPUs of `h100`, and `guest` none. Both have plenty of `a100`, which they prefer.
fn lab(h100: u32) -> String {
    let team = |name: &str, h100: u32| {
        let groups = [group("cpu", &[("a100", 99), ("h100", h100)])];
        queue(
            name,
            0,
            json!({"cohortName": "lab", "preemption": {"reclaimWithinCohort": "Any"}, "resourceGroups": groups}),
        )
    };
    labelled("a100", json!({})) + &labelled("h100", json!({})) + &team("owner", h100) + &team("guest", 0)
}

/// A line of a RunBatch, as it was stored before pod sets had a grace period. Its times are seconds past noon.
fn record(team: &str, [submitted, started, ended]: [u32; 3], earlier_evictions: u32, outcome: &str) -> Value {
    let at = |second: u32| format!("2026-03-01T12:00:{second:02}Z");
    json!({
        "namespace": team, "name": "job/train", "workload": "train", "uid": team, "localQueue": "main", "priority": 0,
        "submitted": at(submitted),
        "podSets": [{"name": "main", "count": 2, "requests": {"cpu": "4"}, "nodeSelector": {"model": "h100"}}],
        "run": {
            "earlierEvictions": earlier_evictions, "clusterQueue": team, "started": at(started), "ended": at(ended),
            "outcome": outcome, "used": [],
        },
    })
}

/// The trace of deleted work with these records.
fn exported(cluster: &str, records: &[Value]) -> String {
    let all: Vec<Value> = serde_saphyr::from_multiple(cluster).unwrap();
    let of_kind =
        |kind: &'static muster::api::Kind| (kind, all.iter().filter(|it| it["kind"] == kind.name).cloned().collect());
    let objects = Objects::from([ResourceFlavor::KIND, ClusterQueue::KIND, LocalQueue::KIND].map(of_kind));
    let lines = Vec::from_iter(records.iter().map(|record| record.to_string().into()));
    let noon = "2026-03-01T12:00:00Z";
    let spec =
        json!({"count": 0, "bytes": 0, "firstStart": noon, "lastEnd": noon, "after": noon, "workloadVersion": "1"});
    let batch: WholeBatch = serde_json::from_value(json!({"spec": spec, "runs": pack(&lines)})).unwrap();
    let mut export = Export::new(objects, false);
    batch.unpack().unwrap().into_iter().for_each(|record| export.add_recorded(record));
    export.add_deleted();
    String::from_utf8(write(&export.entries).unwrap()).unwrap()
}

fn reclaim() -> [Value; 3] {
    [
        record("guest", [0, 35, 55], 1, "Succeeded"),
        record("guest", [0, 0, 15], 0, "Preempted"),
        record("owner", [10, 15, 35], 0, "Succeeded"),
    ]
}

#[test]
fn a_reclaim_of_one_flavor_replays_as_it_happened_and_not_without_that_flavor() {
    let mut records = reclaim();
    records.iter_mut().for_each(|record| record["podSets"][0]["graceSeconds"] = 5.into());
    let jobs = exported(&lab(8), &records);
    mentions(
        &jobs,
        "cpu,flavors,grace,waited,evicted\nguest/train,guest/main,2026-03-01T12:00:00Z,20,2,0,,4,h100,5,20,1\n",
    );
    let desk = Desk::new(&lab(8), jobs).with("none.yaml", lab(0));
    let both = desk.json(&["--compare=none.yaml"]);
    let h100 = json!({"workloads": 2, "evictions": 1, "peakUsage": {"cpu": 8}, "lostResourceSeconds": {"cpu": 80}});
    let flavors = json!({"h100": h100, "a100": {"workloads": 0, "quota": {"cpu": 198}, "peakUsage": {"cpu": 0}}});
    let waits = json!({"median": 5, "longest": 20});
    let recorded = json!({"waitSeconds": waits, "replayedWaitSeconds": waits, "evictions": 1, "replayedEvictions": 1});
    has(&both, json!({"makespanSeconds": 55, "flavors": flavors, "recorded": recorded}));
    has(&both["compared"], json!({"stuck": 2, "recorded": {"stuck": 2}}));
    let text = desk.text(&[]).split_whitespace().collect::<Vec<_>>().join(" ");
    mentions(&text, "guest h100 cpu 0 8 5.09 - 0.02");
    mentions(&text, "queues.yaml: all 9 figures are within 10% of what really happened");
    let text = desk.text(&["--grace-seconds=0"]).split_whitespace().collect::<Vec<_>>().join(" ");
    mentions(&text, "6 of 9 figures are within 10%");
    mentions(&text, "owner Median wait 5s 0s -100%");
}

#[test]
fn runs_that_were_stored_without_a_grace_period_are_exported() {
    let expected = "name,queue,submit,duration,pods,priority,limit,cpu,flavors,waited,evicted\n\
        guest/train,guest/main,2026-03-01T12:00:00Z,20,2,0,,4,h100,20,1\n\
        owner/train,owner/main,2026-03-01T12:00:10Z,20,2,0,,4,h100,5,0\n";
    assert_eq!(exported(&lab(8), &reclaim()), expected);
    // Its first run has left the record, so its wait is not known.
    mentions(&exported(&lab(8), &reclaim()[..1]), "cpu,flavors\n");
}

#[test]
fn an_export_names_flavors_only_for_pods_that_have_a_say() {
    let cluster = lab(8) + &labelled("spot", json!({"nodeTaints": [{"key": "spot", "effect": "NoSchedule"}]}));
    let cases = [
        (json!({"nodeSelector": {"kubernetes.io/os": "linux"}, "tolerations": [{"key": "other"}]}), ",4,5,0\n"),
        (json!({"tolerations": [{"key": "spot", "operator": "Exists"}]}), ",4,a100 h100 spot,5,0\n"),
        (json!({"nodeAffinity": [[{"key": "model", "operator": "NotIn", "values": ["h100"]}]]}), ",4,a100,5,0\n"),
    ];
    for (constraints, end) in cases {
        let mut record = record("owner", [0, 5, 9], 0, "Succeeded");
        json_patch::merge(&mut record["podSets"][0], &json!({"nodeSelector": null}));
        json_patch::merge(&mut record["podSets"][0], &constraints);
        mentions(&exported(&cluster, &[record]), end);
    }
}

#[test]
fn a_named_flavor_limits_its_own_group_and_has_its_taints_tolerated() {
    let tainted = labelled("h100", json!({"nodeTaints": [{"key": "dear", "effect": "NoSchedule"}]}));
    let with = |gpus: &[(&str, u32)]| {
        let groups = [group("cpu", &[("default", 9)]), group("example.com/gpu", gpus)];
        only(0, json!({"resourceGroups": groups})) + &labelled("a100", json!({})) + &tainted
    };
    let jobs =
        "name,queue,submit,duration,cpu,example.com/gpu,Flavor\nx,a,0,10,1,1,H100\ny,a,0,10,1,1,\nz,a,0,10,1,1,\n";
    let desk = Desk::new(&with(&[("a100", 1), ("h100", 9)]), jobs).with("gone.yaml", with(&[("a100", 9)]));
    let both = desk.json(&["--compare=gone.yaml"]);
    let flavors = json!({"h100": {"workloads": 1}, "a100": {"workloads": 2}, "default": {"workloads": 3}});
    has(&both, json!({"makespanSeconds": 20, "flavors": flavors}));
    has(&both["compared"], json!({"finished": 2, "stuck": 1}));
    mentions(&desk.text(&["--compare=gone.yaml"]), "It can use only \"h100\", and ClusterQueue a has no such flavor");
    let notes = desk.with("jobs.csv", jobs.replace("H100", "h1000")).run(&[]).stderr;
    mentions(&String::from_utf8_lossy(&notes), "\"h1000\", which is no ResourceFlavor here; did you mean h100?");
}

#[test]
fn each_pod_set_has_a_row_and_flavors_of_its_own() {
    let mut record = record("owner", [0, 0, 9], 0, "Succeeded");
    let workers = record["podSets"][0].take();
    record["podSets"] = json!([{"name": "driver", "count": 1, "requests": {"cpu": "1"}}, workers]);
    let jobs = exported(&lab(8), &[record]);
    mentions(&jobs, "9,1,0,,1,driver,,0,0\nowner/train,owner/main,2026-03-01T12:00:00Z,9,2,0,,4,main,h100,0,0\n");
    let flavors = json!({"a100": {"peakUsage": {"cpu": 1}}, "h100": {"peakUsage": {"cpu": 8}}});
    has(&Desk::new(&lab(8), &jobs).json(&[]), json!({"workloads": 1, "peakUsage": {"cpu": 9}, "flavors": flavors}));
    let words = "line 3 is a pod set of the job on line 2, and";
    mentions(&read(&jobs.replace("9,2,", "8,2,")).unwrap_err(), &format!("{words} differs from it in duration"));
    mentions(&read(&jobs.replace("driver", "main")).unwrap_err(), &format!("{words} repeats the name \"main\""));
}
