use serde_json::json;

use super::*;
use crate::api::quantity;
use crate::settings::choices::{Choices, Flags};

fn file(body: &str) -> Reading {
    read(&format!("apiVersion: {}\nkind: Configuration\n{body}", VERSIONS[0]))
}

fn accepted(body: &str) -> Settings {
    let reading = file(body);
    assert_eq!(reading.verdict(), Ok(()));
    reading.settings
}

fn fields<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<&'a str> {
    let mut fields = Vec::from_iter(findings.map(|finding| finding.field.as_str()));
    fields.sort_unstable();
    fields
}

fn charge(resources: &str, requests: Value) -> String {
    let requests = quantity::requests(&serde_json::from_value(requests).unwrap()).unwrap();
    accepted(&format!("resources: {resources}")).charges.of(&requests).to_string()
}

fn is_on(settings: &Settings, kind: &str) -> bool {
    settings.kinds.described.iter().any(|it| it.kind.name == kind)
}

#[test]
fn a_file_like_the_one_that_kueue_ships_loads_with_notes() {
    let reading = file(
        "health: {healthProbeBindAddress: ':8081'}
webhook: {port: 9443}
controller: {groupKindConcurrency: {Job.batch: 5}}
integrations:
  frameworks: [batch/job, pod, deployment, statefulset, ray.io/rayjob, ray.io/rayservice, trainer.kubeflow.org/trainjob,
    workload.codeflare.dev/appwrapper, leaderworkerset.x-k8s.io/leaderworkerset]",
    );
    assert_eq!(reading.verdict(), Ok(()));
    let notes = fields(reading.notes());
    assert!(["controller", "health", "webhook"].iter().all(|field| notes.contains(field)), "{notes:?}");
    assert_eq!(["RayJob", "JobSet", "PyTorchJob"].map(|it| is_on(&reading.settings, it)), [true, false, false]);
    assert_eq!(reading.settings.readiness, None);
    assert!(reading.document.get("webhook").is_none() && reading.document.get("integrations").is_some());
}

#[test]
fn every_fault_is_named_in_one_reading_and_the_rest_is_still_read() {
    let reading = file(
        "waitForPodsReady: {timeout: 5, blockAdmission: true, requeuingStrategy: {timestamp: Now, backoffLimitCount: -1}}
manageJobsWithoutQueueName: true
managedJobsNamespaceSelector: {matchLabel: {a: b}}
multiKueue: {origin: here}
fairSharing: {preemptionStrategies: [LessThanInitialShare, LessThanOrEqualToFinalShare]}
admissionFairSharing: {usageHalfLifeTime: 168h, resourceWeights: {cpu: 0}}
objectRetentionPolicies: {workloads: {afterFinished: -1s, afterDeactivatedByKueue: 1h}}
featureGates: {PartialAdmission: false, PriorityBoost: true, Unheard: true, TopologyAwareScheduling: true}
integrations: {frameworks: [batch/jobs], externalFrameworks: [Foo], labelKeysToCopy: ['a b']}
resources:
  excludeResourcePrefixes: [a]
  quotaCheckStrategy: IgnoreUndeclared
  transformations: [{input: cpu, outputs: {a: lots, b: null, pods: 1}}, {input: cpu, strategy: Keep}, {}, 7]
resource: {}",
    );
    let expected = "admissionFairSharing.resourceWeights fairSharing.preemptionStrategies featureGates.PartialAdmission \
        featureGates.PriorityBoost featureGates.Unheard integrations.externalFrameworks[0] integrations.frameworks[0] \
        integrations.labelKeysToCopy manageJobsWithoutQueueName managedJobsNamespaceSelector multiKueue \
        objectRetentionPolicies.workloads.afterDeactivatedByKueue objectRetentionPolicies.workloads.afterFinished \
        resource resources.quotaCheckStrategy resources.transformations[0].outputs.a \
        resources.transformations[0].outputs.b \
        resources.transformations[0].outputs.pods resources.transformations[1].input \
        resources.transformations[1].strategy resources.transformations[2].input resources.transformations[3] \
        waitForPodsReady.blockAdmission waitForPodsReady.requeuingStrategy.backoffLimitCount \
        waitForPodsReady.requeuingStrategy.timestamp waitForPodsReady.timeout";
    assert_eq!(fields(reading.refusals()).join(" "), expected);
    assert_eq!(reading.settings.rules.usage_half_life, Duration::from_secs(168 * 3600));
}

#[test]
fn a_class_is_mapped_twice_only_by_different_counters() {
    let by = |counter: &str, text: &str| {
        format!(
            "sources: [{{counter: {{name: {counter}, driver: d, deviceSelector: {{cel: {{expression: '{text}'}}}}}}}}]"
        )
    };
    let items = [
        format!("name: memory, deviceClassNames: [parts], {}", by("memory", "true")),
        format!("name: cores, deviceClassNames: [parts], {}", by("cores", "true")),
        format!("name: again, deviceClassNames: [parts], {}", by("cores", "true")),
        format!("name: broken, deviceClassNames: [a], {}", by("cores", "true &&")),
        "name: whole, deviceClassNames: [a]".into(),
        "name: memory, deviceClassNames: [b]".into(),
        "name: shares, deviceClassNames: [c], sources: [{capacity: {name: memory}}, {}]".into(),
        "deviceClassNames: []".into(),
    ];
    let reading = file(&format!("resources: {{deviceClassMappings: [{{{}}}]}}", items.join("}, {")));
    assert_eq!(
        fields(reading.refusals()).join(" ").replace("resources.deviceClassMappings", ""),
        "[2].deviceClassNames [3].sources[0].counter.deviceSelector.cel.expression [4].deviceClassNames [5].name \
        [6].sources[0].capacity [6].sources[1].counter [7].deviceClassNames [7].name"
    );
}

#[test]
fn what_is_no_configuration_is_refused_whole_and_kueues_config_map_is_opened() {
    for text in ["", "a: [", "- 1", "7", "kind: Configuration", "a: 1\n---\nb: 2"] {
        assert_eq!(fields(read(text).refusals()), [""], "{text}");
    }
    let inner = format!("apiVersion: {}\nkind: Configuration\nfairSharing: {{}}", VERSIONS[0]);
    let reading = read(&json!({"kind": "ConfigMap", "data": {CONFIG_MAP_KEY: inner}}).to_string());
    assert_eq!(reading.settings.rules.fair_sharing, Some(FairStrategies::Both));
}

#[test]
fn the_recovery_timeout_follows_the_timeout_and_zero_turns_it_off() {
    for (block, timeout, recovery) in [
        ("{}", 1800, Some(1800)),
        ("{timeout: 1h30m}", 5400, Some(5400)),
        ("{timeout: 1.5m, recoveryTimeout: 10s}", 90, Some(10)),
        ("{recoveryTimeout: '0'}", 1800, None),
    ] {
        let settings = accepted(&format!("waitForPodsReady: {block}"));
        assert_eq!(settings.pods_ready_timeout.as_secs(), timeout);
        assert_eq!(settings.readiness, Some(Readiness { recovery: recovery.map(Duration::from_secs) }));
    }
}

#[test]
fn the_older_version_has_switches() {
    for enable in [false, true] {
        let sections = json!({"apiVersion": VERSIONS[1], "kind": "Configuration", "fairSharing": {"enable": enable},
            "waitForPodsReady": {"enable": enable, "blockAdmission": false}});
        let Reading { settings, findings, .. } = interpret(&sections);
        assert_eq!(findings, []);
        assert_eq!([settings.rules.fair_sharing.is_some(), settings.readiness.is_some()], [enable; 2]);
        assert_eq!(settings.pods_ready_timeout.as_secs(), if enable { 300 } else { 1800 });
    }
}

#[test]
fn requests_are_excluded_and_then_transformed_once() {
    let credits = "{transformations: [{input: cpu, outputs: {credits: 1}}, {input: credits, outputs: {more: 1}}]}";
    assert_eq!(charge(credits, json!({"cpu": "1500m"})), "1500m cpu, 2 credits");
    let shares = "{transformations: [{input: a/mem, strategy: Replace, multiplyBy: a/gpu, outputs: {a/all: 1}}]}";
    assert_eq!(charge(shares, json!({"a/mem": 1024, "a/gpu": 2})), "2048 a/all, 2 a/gpu");
    assert_eq!(charge(shares, json!({"a/mem": 1024})), "1024 a/all");
    let dropped = "{excludeResourcePrefixes: [a/], transformations: [{input: a/x, outputs: {b: 1}}, {input: c, strategy: Replace}]}";
    assert_eq!(charge(dropped, json!({"a/x": 1, "c": 1, "cpu": 1})), "1 cpu");
}

#[test]
fn factors_may_be_tiny_huge_or_negative() {
    let with = |factor: &str, memory: &str| {
        let rules = format!(
            "{{transformations: [{{input: memory, strategy: Replace, outputs: {{c: {factor}}}}}, \
             {{input: x, strategy: Replace, outputs: {{c: 10}}}}]}}"
        );
        charge(&rules, json!({"memory": memory, "x": 1, "c": 1}))
    };
    assert_eq!(with("1n", "4G"), "15 c");
    assert_eq!(with("0.0000005", "2M"), "12 c");
    assert_eq!(with("1.5Ki", "2"), "3083 c");
    assert_eq!(with("-2", "3"), "5 c");
    // An allowance cancels other outputs, and never a request.
    assert_eq!(with("-2", "300"), "1 c");
    assert_eq!(with("1Ti", "1Ei"), format!("{} c", i128::from(i64::MAX) + 1));
}

#[test]
fn a_flag_wins_over_the_file_and_both_survive_being_stored() {
    let configuration = file(
        "waitForPodsReady: {timeout: 5m, requeuingStrategy: {backoffBaseSeconds: 7}}
fairSharing: {preemptionStrategies: [LessThanInitialShare]}
integrations: {frameworks: [ray.io/rayjob]}",
    );
    let flags = Flags {
        pods_ready_timeout_seconds: Some(9),
        kinds: [("JobSet".into(), true.into())].into(),
        ..Flags::default()
    };
    let stored = json!(Choices { configuration: Some(configuration.document), flags });
    let stored: Choices = serde_json::from_value(stored).unwrap();
    let settings = stored.settings().unwrap();
    assert_eq!([settings.pods_ready_timeout, settings.requeue_backoff].map(|it| it.as_secs()), [9, 7]);
    assert_eq!(["JobSet", "RayJob", "TFJob"].map(|kind| is_on(&settings, kind)), [true, true, false]);
    assert_eq!(settings.rules.fair_sharing, Some(FairStrategies::InitialShare));
    let off = Choices { flags: Flags { fair_sharing: Some(false), ..Flags::default() }, configuration: None };
    let settings = off.over(stored).settings().unwrap();
    assert_eq!((settings.rules.fair_sharing, settings.pods_ready_timeout.as_secs()), (None, 9));
}
