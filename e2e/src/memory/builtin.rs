//! Kubernetes' own kinds: their defaults, what admission plugins add to a pod, and which edits are refused.

use serde_json::{Value, json};

use super::{
    edit::{fields, push, set_condition},
    refusal::{Refusal, Result, require},
    selector::has_all,
    store::{Resource, Store},
};
use crate::{View, kinds::*};

const fn plain(kind: Kind) -> Resource {
    Resource { kind, has_status: false, schema: None }
}

const fn with_status(kind: Kind) -> Resource {
    Resource { kind, has_status: true, schema: None }
}

pub const KINDS: [Resource; 18] = [
    plain(CONFIG_MAP),
    plain(EVENT),
    plain(LEASE),
    plain(LIMIT_RANGE),
    plain(MUTATING_WEBHOOK),
    plain(POD_TEMPLATE),
    plain(PRIORITY_CLASS),
    plain(RUNTIME_CLASS),
    plain(SERVICE),
    plain(SERVICE_ACCOUNT),
    plain(VALIDATING_WEBHOOK),
    with_status(DISRUPTION_BUDGET),
    with_status(JOB),
    with_status(NAMESPACE),
    with_status(NODE),
    with_status(POD),
    with_status(RESOURCE_QUOTA),
    with_status(STATEFUL_SET),
];

/// The fields whose meaning no stand-in has. The empty pointer is the whole kind.
fn unmodelled(kind: Kind) -> &'static [&'static str] {
    match kind {
        DISRUPTION_BUDGET | LIMIT_RANGE | STATEFUL_SET => &[""],
        JOB => &[
            "/spec/backoffLimitPerIndex",
            "/spec/managedBy",
            "/spec/podFailurePolicy",
            "/spec/successPolicy",
            "/spec/ttlSecondsAfterFinished",
        ],
        POD => &[
            "/spec/activeDeadlineSeconds",
            "/spec/affinity/podAffinity",
            "/spec/affinity/podAntiAffinity",
            "/spec/containers/0/ports",
            "/spec/resourceClaims",
            "/spec/resources",
            "/spec/topologySpreadConstraints",
        ],
        RESOURCE_QUOTA => &["/spec/scopes", "/spec/scopeSelector"],
        RUNTIME_CLASS => &["/scheduling"],
        _ => &[],
    }
}

fn fill(object: &mut Value, defaults: Value) {
    for (name, default) in fields(&defaults) {
        if object[name].is_null() {
            object[name] = default.clone();
        }
    }
}

fn containers(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let lists = spec.as_object_mut().into_iter().flatten();
    let lists = lists.filter(|(name, _)| ["containers", "initContainers"].contains(&name.as_str()));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}

fn default_pod_spec(spec: &mut Value) {
    fill(
        spec,
        json!({"restartPolicy": "Always", "schedulerName": "default-scheduler", "terminationGracePeriodSeconds": 30}),
    );
    containers(spec).for_each(|container| fill(container, json!({"imagePullPolicy": "Always", "resources": {}})));
}

pub fn default(kind: Kind, object: &mut Value) {
    match kind {
        NAMESPACE => object["metadata"]["labels"]["kubernetes.io/metadata.name"] = object.name().into(),
        POD => {
            default_pod_spec(&mut object["spec"]);
            for resources in containers(&mut object["spec"]).map(|container| &mut container["resources"]) {
                let limits = resources["limits"].clone();
                fill(&mut resources["requests"], limits);
            }
        }
        JOB => {
            if fields(object.at("/metadata/labels")).next().is_none() {
                object["metadata"]["labels"] = object.at("/spec/template/metadata/labels").clone();
            }
            let spec = &mut object["spec"];
            if spec["parallelism"].is_null() {
                fill(spec, json!({"parallelism": 1, "completions": 1}));
            }
            fill(spec, json!({"backoffLimit": 6, "completionMode": "NonIndexed", "suspend": false}));
            fill(spec, json!({"podReplacementPolicy": "TerminatingOrFailed"}));
            default_pod_spec(&mut spec["template"]["spec"]);
        }
        _ => {}
    }
}

/// The plugins DefaultTolerationSeconds, Priority and RuntimeClass, which come before any webhook.
pub fn admit_pod(store: &Store, pod: &mut Value, is_new: bool) -> Result<()> {
    let spec = &mut pod["spec"];
    for key in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        if spec.items("/tolerations").iter().all(|toleration| toleration["key"] != key) {
            let toleration = json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
            push(&mut spec["tolerations"], toleration);
        }
    }
    if is_new {
        let named = |kind: Kind, field: &str| match spec.text(field) {
            "" => Ok(Value::Null),
            name => match store.get(kind, "", name) {
                Some(class) => Ok(class.value.clone()),
                None => Err(Refusal::forbidden(format!("no {} is named {name}", kind.name))),
            },
        };
        let (priority, runtime) =
            (named(PRIORITY_CLASS, "/priorityClassName")?, named(RUNTIME_CLASS, "/runtimeClassName")?);
        spec["priority"] = priority.number("/value").into();
        spec["overhead"] = runtime.at("/overhead/podFixed").clone();
    }
    Ok(())
}

/// What a new object is given once it has its name and its UID.
pub fn prepare(kind: Kind, object: &mut Value) {
    match kind {
        POD => {
            object["status"] = json!({"phase": "Pending"});
            if !object.items("/spec/schedulingGates").is_empty() {
                set_condition(&mut object["status"], "PodScheduled", false, "SchedulingGated", "");
            }
        }
        JOB => {
            let (name, uid) = (json!(object.name()), json!(object.uid()));
            object["status"] = json!({});
            object["spec"]["selector"] = json!({"matchLabels": {"batch.kubernetes.io/controller-uid": uid}});
            let labels = &mut object["spec"]["template"]["metadata"]["labels"];
            for prefix in ["", "batch.kubernetes.io/"] {
                fill(labels, json!({format!("{prefix}job-name"): name, format!("{prefix}controller-uid"): uid}));
            }
        }
        _ => {}
    }
}

/// Whether the kind counts the changes of its spec in `metadata.generation`.
pub fn has_generation(resource: Resource) -> bool {
    resource.schema.is_some() || [JOB, POD, POD_TEMPLATE, PRIORITY_CLASS].contains(&resource.kind)
}

/// `old` is null for a new object.
pub fn validate(kind: Kind, old: &Value, new: &Value) -> Result<()> {
    if let Some(field) = unmodelled(kind).iter().find(|field| !new.at(field).is_null()) {
        return Err(Refusal::unmodelled(&format!("{}{field}", kind.name)));
    }
    validate_metadata(old, new)?;
    match kind {
        POD if old.is_null() => {
            require(!new.items("/spec/containers").is_empty(), || "spec.containers is required".into())?;
            require(new.text("/spec/nodeName").is_empty() || new.items("/spec/schedulingGates").is_empty(), || {
                "spec.nodeName cannot be set on a pod that has scheduling gates".into()
            })
        }
        POD if old["spec"] != new["spec"] => validate_pod_edit(&old["spec"], &new["spec"]),
        JOB if !old.is_null() => validate_job_edit(old, new),
        _ => Ok(()),
    }
}

fn validate_metadata(old: &Value, new: &Value) -> Result<()> {
    let is_word = |word: &str, marks: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric();
        word.starts_with(is_plain) && word.ends_with(is_plain) && word.chars().all(|c| is_plain(c) || marks.contains(c))
    };
    let name = new.name();
    require(
        name.len() <= 253 && name == name.to_lowercase() && name.split('.').all(|part| is_word(part, "-")),
        || format!("metadata.name cannot be {name:?}"),
    )?;
    for (key, value) in fields(new.at("/metadata/labels")) {
        let is_valid = value.as_str().is_some_and(|text| text.is_empty() || text.len() <= 63 && is_word(text, "-_."));
        require(is_valid, || format!("the label {key} cannot be {value}"))?;
    }
    let annotations =
        fields(new.at("/metadata/annotations")).map(|(key, value)| Some(key.len() + value.as_str()?.len()));
    require(annotations.sum::<Option<usize>>().is_some_and(|size| size <= 256 << 10), || {
        "metadata.annotations must be strings of at most 256 KiB in all".into()
    })?;
    require(!old.is_terminating() || is_within(new, old, "/metadata/finalizers"), || {
        "no finalizer can be added to an object that is being deleted".into()
    })
}

fn is_within(part: &Value, whole: &Value, list: &str) -> bool {
    part.items(list).iter().all(|item| whole.items(list).contains(item))
}

fn is_same_but_for(old: &Value, new: &Value, free: &[&str]) -> bool {
    let is_fixed = |(name, _): &(&String, &Value)| !free.contains(&name.as_str());
    fields(old).filter(is_fixed).eq(fields(new).filter(is_fixed))
}

/// The fields of a pod's spec that say where and when it may run.
const DIRECTIVES: [&str; 4] = ["schedulingGates", "tolerations", "nodeSelector", "affinity"];

fn validate_pod_edit(old: &Value, new: &Value) -> Result<()> {
    let free = if old.items("/schedulingGates").is_empty() { &DIRECTIVES[..2] } else { &DIRECTIVES };
    require(is_same_but_for(old, new, free), || format!("of this pod's spec, only {free:?} may change"))?;
    require(is_within(new, old, "/schedulingGates"), || "spec.schedulingGates can only be removed".into())?;
    require(is_within(old, new, "/tolerations"), || "spec.tolerations can only be added".into())?;
    require(has_all(&old["nodeSelector"], &new["nodeSelector"]), || "spec.nodeSelector can only be added to".into())
}

fn validate_job_edit(old: &Value, new: &Value) -> Result<()> {
    let is_same = |field: &str| old.at(field) == new.at(field);
    let is_unstarted = old["spec"]["suspend"] == true && old["status"]["startTime"].is_null();
    let is_redirected = || is_same_but_for(old.at("/spec/template/spec"), new.at("/spec/template/spec"), &DIRECTIVES);
    require(is_same("/spec/template") || is_unstarted && is_redirected(), || "spec.template is immutable".into())?;
    require(is_same("/spec/selector") && is_same("/spec/completionMode"), || "the field is immutable".into())?;
    let is_elastic =
        new["spec"]["completionMode"] == "Indexed" && new["spec"]["completions"] == new["spec"]["parallelism"];
    require(is_same("/spec/completions") || is_elastic, || "spec.completions is immutable".into())?;
    let loses_start = !is_same("/status/startTime") && new["status"]["startTime"].is_null();
    require(!loses_start || new["spec"]["suspend"] == true, || "only a suspended Job can lose its startTime".into())
}
