//! The gate and the annotation that a start adds to a template, and what keeps a tenant from getting round them.

use super::in_a_rack;
use crate::support::*;

const OWN_GATE: &str = "example.com/own";

fn gates(names: &[&str]) -> Value {
    json!({"schedulingGates": Value::from_iter(names.iter().map(|name| json!({"name": name})))})
}

#[test]
fn an_eviction_takes_off_what_the_start_added_and_leaves_the_rest() {
    let story = Story::begin();
    story.open(story.racks("a1"));
    let templates =
        [pod(1), pod(1).asking("unconstrained-topology", "true"), pod(1).within(RACK).spec(gates(&[OWN_GATE]))];
    for (n, template) in templates.into_iter().enumerate() {
        let train = story.submit(job(&format!("train-{n}"), 1, template));
        let own = train.once("is held", |_| true).at("/spec/template").clone();
        let started = train.once("has started", |job| job.at("/spec/suspend") == false);
        assert_eq!(started.items("/spec/template/spec/schedulingGates").last(), Some(&json!({"name": TOPOLOGY_GATE})));
        let implied =
            &started.at("/spec/template/metadata/annotations")["kueue.x-k8s.io/podset-unconstrained-topology"];
        assert_eq!(implied.is_null(), n == 2);

        train.workload().edit(json!({"active": false}));
        train.workload().reaches("QuotaReserved=False");
        let restored = train.now()["spec"]["template"].take();
        let annotations = |it: &Value| it["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        assert_eq!(annotations(&restored), annotations(&own));
        assert_eq!(restored.items("/spec/schedulingGates"), own.items("/spec/schedulingGates"));
        assert_eq!(story.workloads_made().len(), n + 1);
    }
}

#[test]
fn a_pod_keeps_a_gate_of_its_own_and_its_place_meanwhile() {
    let story = Story::begin();
    story.open(story.racks("a1"));
    let train = story.submit(job("train", 1, in_a_rack().spec(gates(&[OWN_GATE]))));
    train.until("has its pod", |_| train.pods_made() == 1);
    let made = story.object(POD, story.history().pods("train")[0].name());
    made.until("has only its own gate", |pod| pod.items("/spec/schedulingGates") == [json!({"name": OWN_GATE})]);
    story.submit(job("next", 1, pod(1))).is_held("WaitingForNodes");
    made.edit(gates(&[]));
    train.runs_on("a1");
}

#[test]
fn an_unchanged_file_changes_nothing_however_it_is_applied() {
    let story = Story::real();
    story.open(story.racks("a1 a2"));
    let templates = [pod(1), pod(1).within(RACK).spec(gates(&[OWN_GATE]))];
    let ways = [&["apply"][..], &["apply", "--server-side"]];
    for (n, (template, how)) in templates.iter().flat_map(|template| ways.map(|how| (template, how))).enumerate() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let manifest =
            job(&format!("train-{n}"), 1, template.clone()).with(json!({"apiVersion": "batch/v1", "kind": "Job"}));
        std::fs::write(&file, manifest.body.to_string()).unwrap();
        let apply =
            || server().kubectl(&[how, &["-n", &story.namespace, "-f", file.path().to_str().unwrap()]].concat());
        apply().unwrap();
        let train = story.object(JOB, manifest.body.name());
        let before = train.until("has started", |job| job["spec"]["suspend"] == false);
        apply().unwrap();
        assert_eq!(train.now()["spec"], before["spec"], "{how:?}");
    }
}

#[test]
fn only_muster_lifts_the_gate_or_chooses_a_node() {
    let story = Story::begin();
    story.open(story.racks("a1 a2 b1"));
    let train = story.run(job("train", 2, in_a_rack()), 2);
    story.lose(&["a2"]);
    let waiting = &train.has_gated(1)[0];
    let term = json!({"matchExpressions": [{"key": RACK, "operator": "In", "values": ["b"]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    for (patch, why) in [
        (json!({"spec": gates(&[])}), "only Muster may remove"),
        (json!({"spec": {"nodeSelector": {RACK: "b"}}}), "only Muster may remove"),
        (json!({"spec": {"affinity": affinity}}), "only Muster may remove"),
        (json!({"metadata": {"labels": {"kueue.x-k8s.io/podset": null}}}), "kueue.x-k8s.io/podset"),
        (json!({"metadata": {"annotations": {"kueue.x-k8s.io/workload": "other"}}}), "kueue.x-k8s.io/workload"),
    ] {
        assert_mentions(&story.all(POD).patch(waiting.name(), &patch).unwrap_err().to_string(), why);
    }
    story.all(POD).patch(waiting.name(), &json!({"metadata": {"labels": {"team": "vision"}}})).unwrap();
    story.switch_on("a2");
    train.runs_on("a1 a2");
}

#[test]
fn pods_with_a_rule_that_only_the_scheduler_knows_are_placed_only_if_they_ask() {
    let story = Story::real();
    story.open(story.racks("a1 b1 c1"));
    let rule = json!({"maxSkew": 1, "topologyKey": RACK, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "spread"}}});
    let spread = || pod(1).labelled("app", "spread").spec(json!({"topologySpreadConstraints": [rule]}));
    assert_eq!(story.run(job("free", 2, spread()).whole(), 2).workload().domains(), "");
    let asks = story.submit(job("asks", 1, spread().asking("unconstrained-topology", "true")));
    asks.workload().reaches("Admitted=True");
    assert_ne!(asks.workload().domains(), "");
}

#[test]
fn a_gang_of_mixed_sizes_is_pinned_within_its_racks() {
    let story = Story::begin();
    story.add_racked("a1 a2");
    story.open(queue("main", 0).flavors(&[&story.arrange("racks", &[RACK])], &[("cpu", "100")]));
    let mixed = story.submit(super::subsets("mixed", &[("a", 4, pod(1)), ("b", 1, pod(4))]));
    for pod in mixed.ranks(5) {
        assert_eq!(pod.at("/spec/nodeSelector")[RACK], "a");
        assert_eq!(pod.at("/spec/nodeSelector")[HOST], pod.text("/spec/nodeName"));
    }
}
