//! One entry of a configuration: which requests go to a hook, and what becomes of them while Muster is down.

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::cel::HAS_A_JOB;
use crate::api::described::Kinds;
use crate::api::{Body, Kind, Pod, keys};
use crate::webhook::hook::Hook;
use crate::webhook::{replacements, unlabelled};

pub const CREATE: &[&str] = &["CREATE"];
pub const UPDATE: &[&str] = &["UPDATE"];
pub const BOTH: &[&str] = &["CREATE", "UPDATE"];

#[derive(Clone)]
pub enum Endpoint {
    Url(String),
    Service { namespace: String, name: String },
}

#[derive(Clone)]
pub struct Entry {
    name: String,
    hook: Hook,
    rules: Vec<Value>,
    selector: Option<(&'static str, Value)>,
    conditions: Vec<Value>,
    failure_policy: &'static str,
}

pub fn rule(kind: &Kind, operations: &[&str]) -> Value {
    rule_for(&[kind.group], kind.version, &[kind.plural], operations)
}

pub fn rule_for(groups: &[&str], version: &str, resources: &[&str], operations: &[&str]) -> Value {
    json!({"apiGroups": groups, "apiVersions": [version], "resources": resources, "operations": operations})
}

/// The chart writes these rules anew for its own kinds, in each entry whose name begins with `kinds`.
pub fn described_rules(kinds: &Kinds, operations: &[&str]) -> Vec<Value> {
    kinds.described.iter().map(|described| rule(&described.kind, operations)).collect()
}

impl Entry {
    pub fn new(name: &str, hook: Hook, rules: impl IntoIterator<Item = Value>) -> Self {
        let rules = Vec::from_iter(rules);
        Self { name: name.into(), hook, rules, selector: None, conditions: Vec::new(), failure_policy: "Fail" }
    }

    /// Only for objects on which this label is not empty.
    pub fn labelled(self, key: &str) -> Self {
        let tests = json!([{"key": key, "operator": "Exists"}, {"key": key, "operator": "NotIn", "values": [""]}]);
        Self { selector: Some(("objectSelector", json!({"matchExpressions": tests}))), ..self }
    }

    pub fn in_opted_in_namespaces(self) -> Self {
        Self { selector: Some(("namespaceSelector", json!({"matchLabels": {unlabelled::OPT_IN: "true"}}))), ..self }
    }

    /// Takes CEL.
    pub fn when(self, condition: impl Into<String>) -> Self {
        self.and("concerns-muster", condition.into())
    }

    /// Lets requests through while Muster is down.
    pub fn fails_open(self) -> Self {
        Self { failure_policy: "Ignore", ..self }
    }

    fn and(mut self, name: &str, expression: String) -> Self {
        self.conditions.push(json!({"name": name, "expression": expression}));
        self
    }

    /// An entry that would refuse new pods becomes two, so that an outage of Muster stops no running Job.
    pub fn manifests(&self, endpoint: &Endpoint, authority: Option<&str>) -> Vec<Value> {
        let (new_pods, mut entries) = (rule(Pod::KIND, CREATE), vec![self.clone()]);
        if self.failure_policy == "Fail" && self.rules.contains(&new_pods) {
            let of_jobs = Self { name: format!("{}-of-jobs", self.name), rules: vec![new_pods], ..self.clone() };
            let both = [(self.clone(), "!"), (of_jobs.fails_open(), "")];
            entries = both.map(|(it, not)| it.and("by-its-maker", format!("{not}({})", is_started_jobs_pod()))).into();
        }
        entries.into_iter().filter(|it| !it.rules.is_empty()).map(|it| it.manifest(endpoint, authority)).collect()
    }

    fn manifest(self, endpoint: &Endpoint, authority: Option<&str>) -> Value {
        let path = self.hook.path();
        let mut webhook = json!({
            "name": format!("{}.{}", self.name, keys::MUSTER_GROUP),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": self.failure_policy,
            "rules": self.rules,
            "clientConfig": match endpoint {
                Endpoint::Url(url) => json!({"url": format!("{url}{path}")}),
                Endpoint::Service { namespace, name } => {
                    json!({"service": {"namespace": namespace, "name": name, "path": path}})
                }
            },
        });
        // A replica that stands by first reads the cluster.
        if matches!(self.hook, Hook::AnswerInquiry) {
            webhook["timeoutSeconds"] = 30.into();
        }
        if let Some(authority) = authority {
            webhook["clientConfig"]["caBundle"] = json!(ByteString(authority.into()));
        }
        if let Some((field, selector)) = self.selector {
            webhook[field] = selector;
        }
        if !self.conditions.is_empty() {
            webhook["matchConditions"] = self.conditions.into();
        }
        webhook
    }
}

/// Whether the request is for a pod of a started Job, from a Job controller. No role of a tenant may write a Job's status.
fn is_started_jobs_pod() -> String {
    let may =
        "authorizer.group('batch').resource('jobs').subresource('status').namespace(request.namespace).check('update')";
    let is_placed = format!("{} != ''", replacements::POD_SET.in_cel("object"));
    format!("request.kind.kind == 'Pod' && {is_placed} && {HAS_A_JOB} && {may}.allowed()")
}
