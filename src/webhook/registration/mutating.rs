//! The entries that change objects, in the order in which the API server calls them.

use super::cel::{HAS_A_JOB, NEW_SPEC, any, changed, has_gate};
use super::entry::{BOTH, CREATE, Entry, UPDATE, described_rules, rule, rule_for};
use crate::api::builtin::kinds::CRON_JOB;
use crate::api::inquiry::Inquiry;
use crate::api::replicated::{LeaderWorkerSet, POD_NAME};
use crate::api::{Body, Job, Pod, PodGroup, keys};
use crate::settings::Settings;
use crate::webhook::fields::{MetaKey, QUEUE};
use crate::webhook::hook::Hook;
use crate::webhook::{described, in_use, inheritance, replacements, replicated};

const POD_MAKERS: &[&str] = &["daemonsets", "deployments", "replicasets", "replicationcontrollers", "statefulsets"];
const HAS_A_CRON_JOB: &str = "object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'CronJob')";

pub fn entries(Settings { kinds, coscheduling, .. }: &Settings) -> Vec<Entry> {
    let [before, after] = ["oldObject", "object"].map(|object| QUEUE.in_cel(object));
    let joins = format!("request.operation == 'CREATE' || {before} == ''");
    let new_pods = || rule(Pod::KIND, CREATE);
    let is_moved = any(["tolerations", "nodeSelector"].map(|it| format!("object.spec.?{it} != oldObject.spec.?{it}")));
    let mut entries = vec![
        Entry::new("cron-jobs", Hook::LabelJobTemplate, [rule(CRON_JOB, BOTH)])
            .labelled(keys::QUEUE_NAME)
            .when(lags("object.spec.jobTemplate", inheritance::OF_WORK)),
        // For CronJobs that are older than the entry above. It too comes before those that select by the label.
        Entry::new("scheduled-jobs", Hook::InheritQueue, [rule(Job::KIND, CREATE)])
            .when(format!("{after} == '' && {HAS_A_CRON_JOB}"))
            .fails_open(),
        Entry::new("stateful-pods", Hook::InheritQueue, [new_pods()])
            .labelled(POD_NAME)
            .when(format!("{after} == '' && {} != ''", inheritance::HELD_BY_PARENT.in_cel("object"))),
        // It only adds the label, so it must come before the entries that select by that label.
        // The pods of a Job that drops its label come here by themselves. Those of a PodGroup are Muster's own.
        Entry::new("unlabelled", Hook::DefaultQueue, [rule(Job::KIND, CREATE), new_pods(), rule(PodGroup::KIND, BOTH)])
            .in_opted_in_namespaces()
            .when(format!("{after} == '' && (request.operation == 'CREATE' || {before} != '')")),
        Entry::new("kinds-unlabelled", Hook::DefaultQueue, described_rules(kinds, CREATE))
            .in_opted_in_namespaces()
            .when(format!("{after} == ''")),
        Entry::new("kinds", Hook::HoldKind, described_rules(kinds, BOTH))
            .labelled(keys::QUEUE_NAME)
            .when(format!("{joins} || {NEW_SPEC} || {}", any(described::guarded_keys().map(changed)))),
        Entry::new("jobs", Hook::SuspendJob, [rule(Job::KIND, BOTH)])
            .labelled(keys::QUEUE_NAME)
            .when(format!("{joins} || {}", job_is_edited())),
        Entry::new("inquiries", Hook::AnswerInquiry, [rule(Inquiry::KIND, CREATE)]),
        Entry::new("in-use", Hook::AddFinalizer, in_use::KINDS.map(|kind| rule(kind, CREATE))).fails_open(),
        Entry::new("templates", Hook::LabelTemplate, [rule_for(&["", "apps"], "v1", POD_MAKERS, BOTH)])
            .labelled(keys::QUEUE_NAME)
            .when(lags("object.spec.template", inheritance::OF_PODS)),
        Entry::new("leader-worker-sets", Hook::LabelGroupTemplates, [rule(LeaderWorkerSet::KIND, BOTH)])
            .labelled(keys::QUEUE_NAME)
            .when(any(replicated::TEMPLATES.map(|field| {
                let template = format!("object.?spec.?leaderWorkerTemplate.?{field}");
                format!("{template}.hasValue() && {} == ''", QUEUE.in_cel(&template))
            }))),
        // Before the entries that gate, which give the label back to the pods that they hold.
        Entry::new("managed-pods", Hook::DisownPod, [new_pods()])
            .labelled(keys::MANAGED)
            .when(format!("{after} == ''"))
            .fails_open(),
        Entry::new("released-pods", Hook::ReapplyPod, [rule(Pod::KIND, UPDATE)])
            .labelled(keys::MANAGED)
            .when(format!("!{} && ({is_moved})", has_gate("oldObject", keys::GATE)))
            .fails_open(),
        // A selector cannot ask for one label or another, so each has an entry.
        Entry::new("queued-pods", Hook::GatePod, [new_pods()]).labelled(keys::QUEUE_NAME),
        Entry::new("gathered-pods", Hook::GatePod, [new_pods()]).labelled(keys::POD_GROUP),
    ];
    if *coscheduling {
        entries.push(Entry::new("coscheduled-pods", Hook::GatePod, [new_pods()]).labelled(keys::COSCHEDULING_GROUP));
    }
    // Last, so that it sees which pods are queued by themselves.
    entries.push(
        Entry::new("replacements", Hook::GateReplacement, [new_pods()])
            .labelled(keys::POD_SET)
            .when(format!("{HAS_A_JOB} || {} != ''", replacements::POD_BY_POD.in_cel("object")))
            .fails_open(),
    );
    entries
}

/// Whether the object has one of these labels, and its template lacks that value.
fn lags(template: &str, labels: &[MetaKey]) -> String {
    any(labels.iter().map(|label| format!("!({} in ['', {}])", label.in_cel("object"), label.in_cel(template))))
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
