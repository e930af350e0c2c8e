//! The entries that refuse. Guards validate, so that they see an object after every other webhook has changed it.

use serde_json::Value;

use super::cel::{NEW_SPEC, any, changed, has_gate};
use super::entry::{BOTH, CREATE, Entry, UPDATE, described_rules, rule, rule_for};
use crate::api::described::Kinds;
use crate::api::{Body, Job, Kind, Pod, PodGroup, Workload, keys};
use crate::webhook::fields::{BONDS, MetaKey, QUEUE};
use crate::webhook::hook::Hook;
use crate::webhook::topology;
use crate::webhook::{described, pods, replacements, validation, workloads};

const OBJECTS: [&str; 2] = ["oldObject", "object"];
const IS_WIDER: &str = "object.spec.?parallelism.orValue(1) > oldObject.spec.?parallelism.orValue(1)";

pub fn entries(kinds: &Kinds) -> Vec<Entry> {
    let [was_held, is_held] = OBJECTS.map(|job| format!("{job}.spec.?suspend.orValue(false)"));
    let [was_gated, is_gated] = OBJECTS.map(|pod| has_gate(pod, keys::GATE));
    let [waited, waits] = OBJECTS.map(|pod| has_gate(pod, keys::REPLACEMENT_GATE));
    let [was_surplus, is_surplus] = OBJECTS.map(|pod| has_gate(pod, keys::ELASTIC_GATE));
    let [was_placeless, is_placeless] = OBJECTS.map(|pod| has_gate(pod, keys::TOPOLOGY_GATE));
    let narrowed = topology::FIELDS.map(|field| format!("object.spec.?{field} != oldObject.spec.?{field}"));
    let work_uid = MetaKey::Label(keys::WORK_UID).in_cel("oldObject.spec.template");
    let joins = format!("request.operation == 'CREATE' || {} == ''", QUEUE.in_cel("oldObject"));
    let of_kueue = rule_for(&[Workload::KIND.group], Workload::KIND.version, &validation::RESOURCES, BOTH);
    vec![
        Entry::new("job-guard", Hook::GuardJob, [updates(Job::KIND)]).labelled(keys::QUEUE_NAME).when(format!(
            "({was_held} ? !{is_held} : {}) || {}",
            changed(QUEUE),
            any(BONDS.map(changed))
        )),
        Entry::new("kinds-guard", Hook::GuardKind, described_rules(kinds, UPDATE))
            .labelled(keys::QUEUE_NAME)
            .when(any(described::guarded_keys().chain([QUEUE]).map(changed).chain([NEW_SPEC.into()]))),
        Entry::new("child-job-guard", Hook::GuardChildJob, [rule(Job::KIND, UPDATE)])
            .when(format!("{IS_WIDER} && !{was_held} && {work_uid} != ''")),
        Entry::new("kinds-scale", Hook::GuardScale, kinds.described.iter().map(|it| scalings(&it.kind)))
            .when("object.?spec.?replicas.orValue(0) > oldObject.?spec.?replicas.orValue(0)")
            .fails_open(),
        Entry::new("workload-guard", Hook::GuardWorkload, [updates(Workload::KIND)]).when(workloads::guarded_updates()),
        Entry::new("valid-objects", Hook::Validate, [of_kueue]).when(validation::checked_writes()).fails_open(),
        Entry::new("group-guard", Hook::GuardGroup, [updates(PodGroup::KIND)])
            .labelled(keys::QUEUE_NAME)
            .when(changed(QUEUE)),
        Entry::new("group-templates", Hook::CheckTemplates, [rule(PodGroup::KIND, CREATE)])
            .when("object.spec.?subsets.orValue([]).exists(subset, has(subset.template))")
            .fails_open(),
        Entry::new("pod-guard", Hook::GuardPod, [updates(Pod::KIND)])
            .labelled(keys::MANAGED)
            .when(any(pods::guarded_keys().map(changed).chain([format!("({was_gated} && !{is_gated})")]))),
        Entry::new("replacement-guard", Hook::GuardReplacement, [updates(Pod::KIND)])
            .labelled(keys::POD_SET)
            .when(format!("{waited} && (!{waits} || {})", changed(replacements::POD_SET)))
            .fails_open(),
        Entry::new("elastic-guard", Hook::GuardReplacement, [updates(Pod::KIND)])
            .labelled(keys::POD_SET)
            .when(format!("{was_surplus} && (!{is_surplus} || {})", changed(replacements::POD_SET))),
        Entry::new("topology-guard", Hook::GuardTopology, [updates(Pod::KIND)]).labelled(keys::POD_SET).when(format!(
            "{was_placeless} && ({})",
            any(topology::KEYS.map(changed).into_iter().chain(narrowed).chain([format!("!{is_placeless}")]))
        )),
        // A CRD may serve a version that is queued beside one that is not.
        Entry::new("strangers", Hook::RefuseKind, kinds.unsupported.iter().map(|it| rule(&it.kind, BOTH)))
            .labelled(keys::QUEUE_NAME)
            .when(format!("request.requestKind.version == request.kind.version && ({joins})")),
    ]
}

/// An update of the status can change labels too.
fn updates(kind: &Kind) -> Value {
    rule_for(&[kind.group], kind.version, &[kind.plural, &format!("{}/status", kind.plural)], UPDATE)
}

fn scalings(kind: &Kind) -> Value {
    rule_for(&[kind.group], kind.version, &[&format!("{}/scale", kind.plural)], UPDATE)
}
