//! The configurations that tell the API server which requests to send to which hook.
//!
//! A request that is sent for more than a warning fails while Muster is down, so selectors and conditions send only
//! those that a rule could change or refuse. An object selector matches the old object or the new,
//! so an update that removes a label is seen.

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::fields::{Mark, QUEUE};
use super::{Hook, adapted, pods, strangers, templates, unlabelled};
use crate::api::builtin::{Job, Pod};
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

#[derive(Clone)]
pub enum Endpoint {
    Url(String),
    Service { namespace: String, name: String },
}

struct Entry {
    name: &'static str,
    hook: Hook,
    rules: Vec<Value>,
    scope: Scope,
    /// In CEL.
    condition: Option<String>,
}

enum Scope {
    /// Objects on which this label is not empty.
    Labelled(&'static str),
    OptedInNamespaces,
}

pub fn configurations(endpoint: &Endpoint, authority: Option<&str>, coscheduling: bool) -> [Value; 2] {
    [(KINDS[0], mutating(coscheduling)), (KINDS[1], validating())].map(|(kind, entries)| {
        let webhooks: Vec<_> = entries
            .iter()
            .filter(|entry| !entry.rules.is_empty())
            .map(|entry| entry.manifest(endpoint, authority))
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
    let mut entries = vec![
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
            condition: Some(format!("request.operation == 'CREATE' || {before} == '' || {NEW_SPEC}")),
        },
        Entry {
            name: "jobs",
            hook: Hook::SuspendJob,
            rules: vec![rule(Job::KIND, &["CREATE", "UPDATE"])],
            scope: Scope::Labelled(keys::QUEUE_NAME),
            condition: Some(format!("request.operation == 'CREATE' || {before} == ''")),
        },
        Entry {
            name: "templates",
            hook: Hook::LabelTemplate,
            rules: vec![json!({
                "apiGroups": ["apps"],
                "apiVersions": ["v1"],
                "resources": ["deployments", "statefulsets"],
                "operations": ["CREATE", "UPDATE"],
            })],
            scope: Scope::Labelled(keys::QUEUE_NAME),
            condition: Some(template_lags),
        },
    ];
    entries.extend(gating.into_iter().map(|(name, key)| Entry {
        name,
        hook: Hook::GatePod,
        rules: vec![rule(Pod::KIND, &["CREATE"])],
        scope: Scope::Labelled(key),
        condition: None,
    }));
    entries
}

/// Guards validate, so that they see an object after every other webhook has changed it.
fn validating() -> Vec<Entry> {
    let changed = |mark: Mark| format!("{} != {}", mark.in_cel("oldObject"), mark.in_cel("object"));
    let suspended = |job| format!("{job}.spec.?suspend.orValue(false)");
    let gated = |pod| format!("{pod}.spec.?schedulingGates.orValue([]).exists(gate, gate.name == '{}')", keys::GATE);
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
            name: "group-guard",
            hook: Hook::GuardGroup,
            rules: updates(PodGroup::KIND),
            scope: Scope::Labelled(keys::QUEUE_NAME),
            condition: Some(changed(QUEUE)),
        },
        Entry {
            name: "pod-guard",
            hook: Hook::GuardPod,
            rules: updates(Pod::KIND),
            scope: Scope::Labelled(keys::MANAGED),
            condition: Some(any(pods::guarded_marks().map(changed).chain([ungated]))),
        },
        Entry {
            name: "strangers",
            hook: Hook::WarnStranger,
            rules: strangers::KINDS.iter().map(|kind| rule(kind, &["CREATE"])).collect(),
            scope: Scope::Labelled(keys::QUEUE_NAME),
            condition: None,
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

fn any(conditions: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(conditions).join(" || ")
}

impl Entry {
    fn manifest(&self, endpoint: &Endpoint, authority: Option<&str>) -> Value {
        let path = self.hook.path();
        let mut webhook = json!({
            "name": format!("{}.{}", self.name, keys::MUSTER_GROUP),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": if matches!(self.hook, Hook::WarnStranger) { "Ignore" } else { "Fail" },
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
