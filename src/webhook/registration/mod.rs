//! The configurations that tell the API server which requests to send to which hook.
//!
//! Most requests that are sent fail while Muster is down, so selectors and conditions send only
//! those that a rule could change or refuse. The pods of started Jobs are let through then. An object selector matches the old object or the new,
//! so an update that removes a label is seen.

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::fields::{Mark, QUEUE};
use super::{Hook, adapted, inheritance, pods, replacements, templates, unlabelled};
use super::{in_use, validation, workloads};
use crate::api::builtin::{Job, Pod};
use crate::api::kueue::Workload;
use crate::api::pod_group::PodGroup;
use crate::api::{Body, Kind, adapter, keys};

pub const NAME: &str = "muster";
pub const KINDS: [&Kind; 2] = [
    &Kind {
        group: GROUP,
        version: "v1",
        name: "MutatingWebhookConfiguration",
        plural: "mutatingwebhookconfigurations",
    },
    &Kind {
        group: GROUP,
        version: "v1",
        name: "ValidatingWebhookConfiguration",
        plural: "validatingwebhookconfigurations",
    },
];
const GROUP: &str = "admissionregistration.k8s.io";
/// Every described kind is held by a field of its spec, so one condition serves them all.
const NEW_SPEC: &str = "object.?spec != oldObject.?spec";

const HAS_A_JOB: &str =
    "object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == 'batch/v1' && owner.kind == 'Job')";

#[derive(Clone)]
pub enum Endpoint {
    Url(String),
    Service { namespace: String, name: String },
}

#[derive(Clone)]
struct Entry {
    name: &'static str,
    hook: Hook,
    rules: Vec<Value>,
    scope: Scope,
    /// In CEL.
    condition: Option<String>,
}

#[derive(Clone)]
enum Scope {
    /// Objects on which this label is not empty.
    Labelled(&'static str),
    OptedInNamespaces,
    All,
}

pub fn configurations(endpoint: &Endpoint, authority: Option<&str>, coscheduling: bool) -> [Value; 2] {
    [(KINDS[0], mutating(coscheduling)), (KINDS[1], validating())].map(|(kind, entries)| {
        let webhooks: Vec<_> = entries
            .iter()
            .filter(|entry| !entry.rules.is_empty())
            .flat_map(|entry| entry.manifests(endpoint, authority))
            .collect();
        json!({
            "apiVersion": kind.api_version(),
            "kind": kind.name,
            "metadata": {"name": NAME},
            "webhooks": webhooks,
        })
    })
}

fn mutating(coscheduling: bool) -> Vec<Entry> {
    // A selector cannot ask for one label or another, so each has an entry.
    let mut gating = vec![("queued-pods", keys::QUEUE_NAME), ("gathered-pods", keys::POD_GROUP)];
    gating.extend(coscheduling.then_some(("coscheduled-pods", keys::COSCHEDULING_GROUP)));

    let [before, after] = ["oldObject", "object"].map(|object| QUEUE.in_cel(object));
    let template_lags = any(templates::INHERITED
        .map(|mark| format!("!({} in ['', {}])", mark.in_cel("object"), mark.in_cel("object.spec.template"))));
    let job_template_lags = any(inheritance::LABELS
        .map(Mark::Label)
        .map(|mark| format!("!({} in ['', {}])", mark.in_cel("object"), mark.in_cel("object.spec.jobTemplate"))));
    let remarked = any(adapted::guarded_marks().map(changed));
    let mut entries = vec![
        Entry {
            name: "cron-jobs",
            hook: Hook::LabelJobTemplate,
            rules: vec![rule(inheritance::CRON_JOB, &["CREATE", "UPDATE"])],
            scope: Scope::Labelled(keys::QUEUE_NAME),
            condition: Some(job_template_lags),
        },
        // For CronJobs that are older than the entry above. It too comes before those that select by the label.
        Entry {
            name: "scheduled-jobs",
            hook: Hook::InheritQueue,
            rules: vec![rule(Job::KIND, &["CREATE"])],
            scope: Scope::All,
            condition: Some(format!(
                "{after} == '' && object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'CronJob')"
            )),
        },
        // It only adds the label, so it must come before the entries that select by that label.
        Entry {
            name: "unlabelled",
            hook: Hook::DefaultQueue,
            // The pods of a Job that drops its label come here by themselves. Those of a PodGroup are Muster's own.
            rules: vec![
                rule(Job::KIND, &["CREATE"]),
                rule(Pod::KIND, &["CREATE"]),
                rule(PodGroup::KIND, &["CREATE", "UPDATE"]),
            ],
            scope: Scope::OptedInNamespaces,
            condition: Some(format!("{after} == '' && (request.operation == 'CREATE' || {before} != '')")),
        },
        Entry {
            name: "kinds-unlabelled",
            hook: Hook::DefaultQueue,
            rules: adapted_rules(&["CREATE"]),
            scope: Scope::OptedInNamespaces,
            condition: Some(format!("{after} == ''")),
        },
        Entry {
            name: "kinds",
            hook: Hook::HoldAdapted,
            rules: adapted_rules(&["CREATE", "UPDATE"]),
            scope: Scope::Labelled(keys::QUEUE_NAME),
            condition: Some(format!("request.operation == 'CREATE' || {before} == '' || {NEW_SPEC} || {remarked}")),
        },
        Entry {
            name: "jobs",
            hook: Hook::SuspendJob,
            rules: vec![rule(Job::KIND, &["CREATE", "UPDATE"])],
            scope: Scope::Labelled(keys::QUEUE_NAME),
            condition: Some(format!("request.operation == 'CREATE' || {before} == '' || {}", job_is_edited())),
        },
        Entry {
            name: "in-use",
            hook: Hook::AddFinalizer,
            rules: in_use::KINDS.map(|kind| rule(kind, &["CREATE"])).into(),
            scope: Scope::All,
            condition: None,
        },
        Entry {
            name: "templates",
            hook: Hook::LabelTemplate,
            rules: vec![json!({
                "apiGroups": ["", "apps"],
                "apiVersions": ["v1"],
                "resources": ["daemonsets", "deployments", "replicasets", "replicationcontrollers", "statefulsets"],
                "operations": ["CREATE", "UPDATE"],
            })],
            scope: Scope::Labelled(keys::QUEUE_NAME),
            condition: Some(template_lags),
        },
        // Before the entries that gate, which give the label back to the pods that they hold.
        Entry {
            name: "managed-pods",
            hook: Hook::DisownPod,
            rules: vec![rule(Pod::KIND, &["CREATE"])],
            scope: Scope::Labelled(keys::MANAGED),
            condition: Some(format!("{after} == ''")),
        },
        Entry {
            name: "released-pods",
            hook: Hook::ReapplyPod,
            rules: vec![rule(Pod::KIND, &["UPDATE"])],
            scope: Scope::Labelled(keys::MANAGED),
            condition: Some(format!(
                "!oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name == '{}') && ({})",
                keys::GATE,
                any(["tolerations", "nodeSelector"].map(|it| format!("object.spec.?{it} != oldObject.spec.?{it}")))
            )),
        },
    ];
    entries.extend(gating.into_iter().map(|(name, key)| Entry {
        name,
        hook: Hook::GatePod,
        rules: vec![rule(Pod::KIND, &["CREATE"])],
        scope: Scope::Labelled(key),
        condition: None,
    }));
    // Last, so that it sees which pods are queued by themselves.
    entries.push(Entry {
        name: "replacements",
        hook: Hook::GateReplacement,
        rules: vec![rule(Pod::KIND, &["CREATE"])],
        scope: Scope::Labelled(keys::POD_SET),
        condition: Some(format!("{HAS_A_JOB} || {} != ''", replacements::POD_BY_POD.in_cel("object"))),
    });
    entries
}

/// Whether an update could start or stop a Job, add pods to a started one, or take an admission off its template.
fn job_is_edited() -> String {
    let [old, new] =
        ["oldObject", "object"].map(|job| move |field: &str, or: &str| format!("{job}.spec.?{field}.orValue({or})"));
    let grown = any(["parallelism", "completions"].map(|field| format!("{} > {}", new(field, "0"), old(field, "0"))));
    let is_placed = format!("{} != ''", replacements::POD_SET.in_cel("oldObject.spec.template"));
    let (was_held, is_held) = (old("suspend", "false"), new("suspend", "false"));
    format!(
        "{was_held} != {is_held} || (!{was_held} || {is_placed}) && ({grown} || object.spec.template != oldObject.spec.template)"
    )
}

/// Whether the request is for a pod of a started Job, from a Job controller. No role of a tenant may write a Job's status.
fn is_started_jobs_pod() -> String {
    let may =
        "authorizer.group('batch').resource('jobs').subresource('status').namespace(request.namespace).check('update')";
    let is_placed = format!("{} != ''", replacements::POD_SET.in_cel("object"));
    format!("request.kind.kind == 'Pod' && {is_placed} && {HAS_A_JOB} && {may}.allowed()")
}

/// Guards validate, so that they see an object after every other webhook has changed it.
fn validating() -> Vec<Entry> {
    let suspended = |job| format!("{job}.spec.?suspend.orValue(false)");
    let has = |pod, gate| format!("{pod}.spec.?schedulingGates.orValue([]).exists(gate, gate.name == '{gate}')");
    let gated = |pod| has(pod, keys::GATE);
    let [waited, waits] = ["oldObject", "object"].map(|pod| has(pod, keys::REPLACEMENT_GATE));
    // An update of the status can change labels too.
    let updates = |kind: &Kind| {
        let mut rule = rule(kind, &["UPDATE"]);
        rule["resources"] = json!([kind.plural, format!("{}/status", kind.plural)]);
        vec![rule]
    };
    let ungated = format!("({} && !{})", gated("oldObject"), gated("object"));
    vec![
        Entry {
            name: "job-guard",
            hook: Hook::GuardJob,
            rules: updates(Job::KIND),
            scope: Scope::Labelled(keys::QUEUE_NAME),
            condition: Some(format!("{} ? !{} : {}", suspended("oldObject"), suspended("object"), changed(QUEUE))),
        },
        Entry {
            name: "kinds-guard",
            hook: Hook::GuardAdapted,
            rules: adapted_rules(&["UPDATE"]),
            scope: Scope::Labelled(keys::QUEUE_NAME),
            condition: Some(any(adapted::guarded_marks().chain([QUEUE]).map(changed).chain([NEW_SPEC.into()]))),
        },
        Entry {
            name: "child-job-guard",
            hook: Hook::GuardChildJob,
            rules: vec![rule(Job::KIND, &["UPDATE"])],
            scope: Scope::All,
            condition: Some(format!(
                "object.spec.?parallelism.orValue(1) > oldObject.spec.?parallelism.orValue(1) && !{} && {} != ''",
                suspended("oldObject"),
                Mark::Label(keys::WORK_UID).in_cel("oldObject.spec.template")
            )),
        },
        Entry {
            name: "kinds-scale",
            hook: Hook::GuardScale,
            rules: adapter::all().iter().map(|adapter| scale_rule(&adapter.kind)).collect(),
            scope: Scope::All,
            condition: Some("object.?spec.?replicas.orValue(0) > oldObject.?spec.?replicas.orValue(0)".into()),
        },
        Entry {
            name: "workload-guard",
            hook: Hook::GuardWorkload,
            rules: updates(Workload::KIND),
            scope: Scope::All,
            condition: Some(workloads::guarded_updates()),
        },
        Entry {
            name: "valid-objects",
            hook: Hook::Validate,
            rules: vec![json!({
                "apiGroups": [Workload::KIND.group],
                "apiVersions": [Workload::KIND.version],
                "resources": validation::RESOURCES,
                "operations": ["CREATE", "UPDATE"],
            })],
            scope: Scope::All,
            condition: Some(validation::checked_writes()),
        },
        Entry {
            name: "group-guard",
            hook: Hook::GuardGroup,
            rules: updates(PodGroup::KIND),
            scope: Scope::Labelled(keys::QUEUE_NAME),
            condition: Some(changed(QUEUE)),
        },
        Entry {
            name: "group-templates",
            hook: Hook::CheckTemplates,
            rules: vec![rule(PodGroup::KIND, &["CREATE"])],
            scope: Scope::All,
            condition: Some("object.spec.?subsets.orValue([]).exists(subset, has(subset.template))".into()),
        },
        Entry {
            name: "pod-guard",
            hook: Hook::GuardPod,
            rules: updates(Pod::KIND),
            scope: Scope::Labelled(keys::MANAGED),
            condition: Some(any(pods::guarded_marks().map(changed).chain([ungated]))),
        },
        Entry {
            name: "replacement-guard",
            hook: Hook::GuardReplacement,
            rules: updates(Pod::KIND),
            scope: Scope::Labelled(keys::POD_SET),
            condition: Some(format!("{waited} && (!{waits} || {})", changed(replacements::POD_SET))),
        },
        Entry {
            name: "strangers",
            hook: Hook::RefuseStranger,
            rules: adapter::strangers().iter().map(|it| rule(&it.kind, &["CREATE", "UPDATE"])).collect(),
            scope: Scope::Labelled(keys::QUEUE_NAME),
            // A CRD may serve a version that is queued beside one that is not.
            condition: Some(format!(
                "request.requestKind.version == request.kind.version && (request.operation == 'CREATE' || {} == '')",
                QUEUE.in_cel("oldObject")
            )),
        },
    ]
}

fn rule(kind: &Kind, operations: &[&str]) -> Value {
    json!({"apiGroups": [kind.group], "apiVersions": [kind.version], "resources": [kind.plural], "operations": operations})
}

/// The chart writes these rules anew for its own kinds, in each entry whose name begins with `kinds`.
fn adapted_rules(operations: &[&str]) -> Vec<Value> {
    adapter::all().iter().map(|adapter| rule(&adapter.kind, operations)).collect()
}

fn scale_rule(kind: &Kind) -> Value {
    let mut rule = rule(kind, &["UPDATE"]);
    rule["resources"] = json!([format!("{}/scale", kind.plural)]);
    rule
}

fn changed(mark: Mark) -> String {
    format!("{} != {}", mark.in_cel("oldObject"), mark.in_cel("object"))
}

fn any(conditions: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(conditions).join(" || ")
}

impl Entry {
    /// An entry for new pods becomes two, so that an outage of Muster stops no running Job.
    fn manifests(&self, endpoint: &Endpoint, authority: Option<&str>) -> Vec<Value> {
        let mut others = self.manifest(endpoint, authority);
        if !matches!(self.hook, Hook::GatePod | Hook::DefaultQueue)
            || !self.rules.contains(&rule(Pod::KIND, &["CREATE"]))
        {
            return vec![others];
        }
        let mut of_jobs =
            Self { rules: vec![rule(Pod::KIND, &["CREATE"])], ..self.clone() }.manifest(endpoint, authority);
        of_jobs["name"] = format!("{}-of-jobs.{}", self.name, keys::MUSTER_GROUP).into();
        of_jobs["failurePolicy"] = "Ignore".into();
        for (webhook, not) in [(&mut others, "!"), (&mut of_jobs, "")] {
            let mut conditions = webhook["matchConditions"].as_array().cloned().unwrap_or_default();
            conditions.push(json!({"name": "by-its-maker", "expression": format!("{not}({})", is_started_jobs_pod())}));
            webhook["matchConditions"] = conditions.into();
        }
        vec![others, of_jobs]
    }

    fn manifest(&self, endpoint: &Endpoint, authority: Option<&str>) -> Value {
        let path = self.hook.path();
        let fails_open = matches!(
            self.hook,
            Hook::Validate
                | Hook::CheckTemplates
                | Hook::DisownPod
                | Hook::ReapplyPod
                | Hook::AddFinalizer
                | Hook::InheritQueue
                | Hook::GuardScale
                | Hook::GateReplacement
                | Hook::GuardReplacement
        );
        let mut webhook = json!({
            "name": format!("{}.{}", self.name, keys::MUSTER_GROUP),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": if fails_open { "Ignore" } else { "Fail" },
            "rules": self.rules,
            "clientConfig": match endpoint {
                Endpoint::Url(url) => json!({"url": format!("{url}{path}")}),
                Endpoint::Service { namespace, name } => {
                    json!({"service": {"namespace": namespace, "name": name, "path": path}})
                }
            },
        });
        if let Some(authority) = authority {
            webhook["clientConfig"]["caBundle"] = json!(ByteString(authority.into()));
        }
        match self.scope {
            Scope::All => {}
            Scope::Labelled(key) => {
                webhook["objectSelector"]["matchExpressions"] =
                    json!([{"key": key, "operator": "Exists"}, {"key": key, "operator": "NotIn", "values": [""]}]);
            }
            Scope::OptedInNamespaces => webhook["namespaceSelector"]["matchLabels"][unlabelled::OPT_IN] = "true".into(),
        }
        if let Some(expression) = &self.condition {
            webhook["matchConditions"] = json!([{"name": "concerns-muster", "expression": expression}]);
        }
        webhook
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coscheduled_pods_are_selected_only_on_request() {
        for coscheduling in [false, true] {
            let [mutating, _] = configurations(&Endpoint::Url("https://muster".into()), None, coscheduling);
            assert_eq!(mutating.to_string().contains(keys::COSCHEDULING_GROUP), coscheduling);
        }
    }
}
