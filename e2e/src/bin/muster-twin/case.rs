//! What a seed settles before anything runs: the Job's file, and how much quota it finds.

use fastrand::Rng;
use muster_e2e::{View, WORK, kubelet};
use serde_json::{Value, json};

/// Exit codes that a pod failure policy may have a rule for.
pub const FATAL: i32 = 42;
pub const IGNORED: i32 = 43;
pub const INDEX_FATAL: i32 = 44;

pub const JOB_CONTROLLER: &str = "kubernetes.io/job-controller";
/// The label and the taint of a node that belongs to one case.
pub const MORTAL: &str = "twin.muster.dev/mortal";
/// A label of every node, for Jobs that have a selector of their own.
pub const ZONE: (&str, &str) = ("twin.muster.dev/zone", "north");

pub struct Case {
    pub name: String,
    pub spec: Value,
    /// In CPUs. Every pod requests one.
    pub quota: i64,
    /// Whether the Job prefers a node of its own, which has room for one pod and may die.
    pub has_mortal_node: bool,
    /// Whether its user only ever applies it on the server's side, and so need not force a conflict.
    pub only_applies: bool,
    /// Goes on to choose the steps.
    pub rng: Rng,
}

/// The most pods that a Job runs at once.
pub fn size(spec: &Value) -> i64 {
    spec["parallelism"].as_i64().unwrap_or(1).min(spec["completions"].as_i64().unwrap_or(i64::MAX))
}

pub fn one_of<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    rng.choice(choices).expect("there is a choice")
}

impl Case {
    pub fn draw(seed: u64) -> Self {
        let (name, mut rng) = (format!("case-{seed}"), Rng::with_seed(seed));
        let has_mortal_node = rng.u8(..3) == 0;
        let mut spec = json!({"template": template(&mut rng, &name, has_mortal_node)});
        draw_counts(&mut rng, &mut spec);
        draw_policies(&mut rng, &mut spec);

        // A deadline that passes by itself would do so at different steps. A step brings it forward.
        spec["activeDeadlineSeconds"] = one_of(&mut rng, [None, None, Some(3600)]).into();
        spec["ttlSecondsAfterFinished"] = one_of(&mut rng, [None, None, Some(0), Some(3600)]).into();
        spec["suspend"] = one_of(&mut rng, [None, Some(true), Some(true), Some(false)]).into();
        spec["managedBy"] = match rng.u8(..20) {
            // Nothing stands in for that controller, which would end a Job of no completions at once.
            0 if spec["completions"] != 0 => "example.com/elsewhere".into(),
            1..4 => JOB_CONTROLLER.into(),
            _ => Value::Null,
        };
        if rng.u8(..4) == 0 {
            spec["manualSelector"] = true.into();
            spec["selector"] = json!({"matchLabels": {WORK: name}});
        }
        spec.as_object_mut().expect("a spec is an object").retain(|_, value| !value.is_null());
        let quota = size(&spec).max(1) + one_of(&mut rng, [0, 0, 1, 2]);
        Self { name, spec, quota, has_mortal_node, only_applies: rng.u8(..4) == 0, rng }
    }

    pub fn fields(&self) -> Vec<String> {
        self.spec.as_object().into_iter().flatten().map(|(field, _)| field.clone()).collect()
    }
}

fn template(rng: &mut Rng, name: &str, has_mortal_node: bool) -> Value {
    let mut pod = json!({
        "restartPolicy": one_of(rng, ["Never", "Never", "Never", "Never", "OnFailure"]),
        "terminationGracePeriodSeconds": 500,
        "containers": [{"name": "main", "image": "simulated", "resources": {"requests": {"cpu": "1"}}}],
    });
    if rng.bool() {
        pod["nodeSelector"] = json!({ZONE.0: ZONE.1});
    }
    if has_mortal_node || rng.bool() {
        pod["tolerations"] = json!([{"key": MORTAL, "operator": "Equal", "value": name, "effect": "NoSchedule"}]);
    }
    if has_mortal_node {
        let own_node = json!({"matchExpressions": [{"key": MORTAL, "operator": "Exists"}]});
        let preferred = json!([{"weight": 100, "preference": own_node}]);
        pod["affinity"] = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}});
    }
    let on_stop = one_of(rng, ["0", "137"]);
    let annotations = json!({kubelet::EXIT_SECONDS: "never", kubelet::STOP_CODE: on_stop});
    json!({"metadata": {"labels": {WORK: name}, "annotations": annotations}, "spec": pod})
}

fn draw_counts(rng: &mut Rng, spec: &mut Value) {
    let mode = one_of(rng, [None, Some("NonIndexed"), Some("Indexed"), Some("Indexed")]);
    let rarely_none = |rng: &mut Rng, most| if rng.u8(..30) == 0 { 0 } else { rng.i64(1..=most) };
    spec["completionMode"] = mode.into();
    if rng.u8(..8) > 0 {
        spec["parallelism"] = rarely_none(rng, 3).into();
    }
    if mode == Some("Indexed") || rng.bool() {
        spec["completions"] = rarely_none(rng, 5).into();
    }
}

fn draw_policies(rng: &mut Rng, spec: &mut Value) {
    let never_restarts = spec.text("/template/spec/restartPolicy") == "Never";
    let indexes = if spec["completionMode"] == "Indexed" { spec.number("/completions") } else { 0 };
    spec["backoffLimit"] = one_of(rng, [None, None, Some(0), Some(1), Some(2)]).into();

    let per_index = indexes > 0 && never_restarts && rng.bool();
    if per_index {
        spec["backoffLimitPerIndex"] = rng.i64(0..=1).into();
        spec["maxFailedIndexes"] = one_of(rng, [None, Some(0), Some(1)]).into();
    }
    if indexes > 0 && rng.u8(..3) == 0 {
        let (count, index) = (rng.i64(1..=indexes), rng.i64(0..indexes));
        let rules = [
            json!({"succeededCount": count}),
            json!({"succeededIndexes": index.to_string()}),
            json!({"succeededIndexes": format!("0-{}", count.max(2) - 1), "succeededCount": 1}),
        ];
        spec["successPolicy"] = json!({"rules": [rules[rng.usize(..if indexes > 1 { 3 } else { 2 })]]});
    }
    if never_restarts && rng.u8(..3) == 0 {
        let on_code = |action, code| json!({"action": action, "onExitCodes": {"operator": "In", "values": [code]}});
        let on_disruption = one_of(rng, ["Ignore", "Ignore", "Count", "FailJob"]);
        let mut rules = vec![
            on_code("FailJob", FATAL),
            on_code("Ignore", IGNORED),
            on_code(if per_index { "FailIndex" } else { "Count" }, INDEX_FATAL),
            json!({"action": on_disruption, "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}),
        ];
        rng.shuffle(&mut rules);
        rules.truncate(rng.usize(2..=4));
        spec["podFailurePolicy"] = json!({"rules": rules});
        spec["podReplacementPolicy"] = one_of(rng, [None, Some("Failed")]).into();
    } else {
        spec["podReplacementPolicy"] = one_of(rng, [None, None, Some("TerminatingOrFailed"), Some("Failed")]).into();
    }
}
