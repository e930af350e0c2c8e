//! Reads Kueue's `Configuration`. Each field is put into force, noted as having no effect, or refused by name.

mod devices;
mod gates;
mod integrations;
mod resources;
mod section;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::namespaces::ManagedNamespaces;
use super::{Readiness, Settings};
use crate::api::manifests;
use crate::engine::policy::FairStrategies;
pub use section::Finding;
use section::Section;

const VERSIONS: [&str; 2] = ["config.kueue.x-k8s.io/v1beta2", "config.kueue.x-k8s.io/v1beta1"];
/// Where Kueue's ConfigMap has the file.
const CONFIG_MAP_KEY: &str = "controller_manager_config.yaml";
const BOTH_STRATEGIES: &str = "LessThanOrEqualToFinalShare,LessThanInitialShare";

/// The fields that only tune Kueue's process, each with what Muster has in its place.
const OF_THE_PROCESS: [(&str, &str); 12] = [
    ("clientConnection", "Muster slows down when the API server asks it to"),
    ("controller", "Muster has one loop for all kinds"),
    ("health", "see --http-address"),
    ("internalCertManagement", "see --webhook-cert-secret and --webhook-cert-dir"),
    ("leaderElection", "see --leader-elect and --lease-seconds"),
    ("metrics", "Muster serves all its metrics at --http-address"),
    ("namespace", "see --namespace"),
    ("pprofBindAddress", "Muster has no profiler"),
    ("queueVisibility", "see muster explain"),
    ("tls", "Muster accepts TLS 1.2 and 1.3, with the ciphers of rustls"),
    ("visibilityServer", "see the chart's value visibility"),
    ("webhook", "see --webhook-address"),
];

#[derive(Debug, Default)]
pub struct Reading {
    /// All that could be read, and the defaults for the rest. Muster runs with them only if nothing is refused.
    pub settings: Settings,
    pub findings: Vec<Finding>,
    /// The kinds that it turns on or off, as `--kinds` would.
    pub kinds: BTreeMap<String, Value>,
    /// The file as JSON, without the fields of Kueue's process.
    pub document: Value,
}

impl Reading {
    pub fn refusals(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_refusal)
    }

    pub fn notes(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| !finding.is_refusal)
    }

    /// All refusals in one line.
    pub fn verdict(&self) -> Result<(), String> {
        let refusals = Vec::from_iter(self.refusals().map(Finding::to_string));
        if refusals.is_empty() { Ok(()) } else { Err(refusals.join(". ")) }
    }
}

/// Takes YAML or JSON: the Configuration, or the ConfigMap in which Kueue keeps it.
pub fn read(text: &str) -> Reading {
    let unwrapped = document(text).and_then(|outer| match outer["data"][CONFIG_MAP_KEY].as_str() {
        Some(inner) => document(inner),
        None => Ok(outer),
    });
    match unwrapped {
        Ok(document) => interpret(&document),
        Err(why) => unreadable(why),
    }
}

fn unreadable(why: String) -> Reading {
    Reading { findings: vec![Finding { field: String::new(), is_refusal: true, why }], ..Reading::default() }
}

fn document(text: &str) -> Result<Value, String> {
    let all: Result<[_; 1], _> = manifests::read(text)?.try_into();
    all.map(|[(_, only)]| only)
        .map_err(|all| format!("it has {} documents, and must have one Configuration", all.len()))
}

pub fn interpret(document: &Value) -> Reading {
    if document["kind"] != "Configuration" || !VERSIONS.iter().any(|version| document["apiVersion"] == *version) {
        let (kind, version, wanted) = (&document["kind"], &document["apiVersion"], VERSIONS[0]);
        return unreadable(format!("it is a {kind} of {version}, and must be a Configuration of {wanted}"));
    }
    let mut reading = Reading { document: document.clone(), ..Reading::default() };
    let Reading { settings, findings, kinds, document: kept } = &mut reading;
    Section::enter(String::new(), document.clone(), findings, |file| {
        file.take::<String>("kind");
        let is_old = file.either("apiVersion", VERSIONS) == Some(true);
        for (name, instead) in OF_THE_PROCESS {
            kept.as_object_mut().and_then(|fields| fields.remove(name));
            if file.states(name) {
                file.note(name, format!("it tunes Kueue's process, and has no effect; {instead}"));
            }
        }
        file.section("waitForPodsReady", |it| is_enabled(it, is_old).then(|| pods_ready(it, is_old, settings)));
        file.section("fairSharing", |it| is_enabled(it, is_old).then(|| fair_sharing(it, settings)));
        file.section("admissionFairSharing", |section| past_usage(section, settings));
        file.section("objectRetentionPolicies", |all| all.section("workloads", |section| retention(section, settings)));
        file.section("featureGates", gates::read);
        file.section("integrations", |section| *kinds = integrations::read(section, settings));
        file.section("resources", |section| settings.charges = Box::leak(resources::read(section).into()));
        let selector = file.parse("managedJobsNamespaceSelector", |written| ManagedNamespaces::read(&written));
        settings.namespaces = selector.map(|selector| &*Box::leak(Box::new(selector)));
        if file.take("manageJobsWithoutQueueName") == Some(true) {
            let why = "Muster does that by namespace; label each with muster.dev/manage-unlabelled=true";
            file.refuse("manageJobsWithoutQueueName", why);
        }
        if file.states("multiKueue") {
            file.refuse("multiKueue", "Muster cannot be a MultiKueue manager, and a worker needs no settings");
        }
    });
    reading
}

/// In `v1beta1`, two sections count only with `enable: true`. The fields of one that is off are passed over.
fn is_enabled(section: &mut Section, is_old: bool) -> bool {
    let is_enabled = !is_old || section.take("enable") == Some(true);
    for name in section.names().iter().filter(|_| !is_enabled) {
        section.states(name);
    }
    is_enabled
}

fn pods_ready(section: &mut Section, is_old: bool, settings: &mut Settings) {
    let unstated = if is_old { Duration::from_secs(300) } else { settings.pods_ready_timeout };
    let timeout = section.duration("timeout").filter(|it| !it.is_zero()).unwrap_or(unstated);
    let recovery = Some(section.duration("recoveryTimeout").unwrap_or(timeout)).filter(|it| !it.is_zero());
    (settings.pods_ready_timeout, settings.readiness) = (timeout, Some(Readiness { recovery }));
    if section.take("blockAdmission").unwrap_or(is_old) {
        let why =
            "it must be false, as Muster does not admit one Workload at a time; gangs wait for room on nodes instead";
        section.refuse("blockAdmission", why);
    }
    section.section("requeuingStrategy", |strategy| {
        settings.requeues_in_place = strategy.either("timestamp", ["Eviction", "Creation"]) == Some(true);
        settings.most_requeues = strategy.take("backoffLimitCount");
        for (name, pause) in [
            ("backoffBaseSeconds", &mut settings.requeue_backoff),
            ("backoffMaxSeconds", &mut settings.longest_backoff),
        ] {
            *pause = strategy.take(name).map_or(*pause, |seconds: u32| Duration::from_secs(seconds.into()));
        }
    });
}

/// Takes their names with a comma between them.
pub fn strategies(list: &str) -> Result<FairStrategies, String> {
    match list {
        "LessThanOrEqualToFinalShare" => Ok(FairStrategies::FinalShare),
        "LessThanInitialShare" => Ok(FairStrategies::InitialShare),
        BOTH_STRATEGIES => Ok(FairStrategies::Both),
        _ => Err(format!("it must be {BOTH_STRATEGIES}, or one of those two")),
    }
}

fn fair_sharing(section: &mut Section, settings: &mut Settings) {
    let stated = section.parse("preemptionStrategies", |names: Vec<String>| match names.is_empty() {
        true => Ok(FairStrategies::Both),
        false => strategies(&names.join(",")),
    });
    settings.rules.fair_sharing = stated.or(Some(FairStrategies::Both));
}

fn past_usage(section: &mut Section, settings: &mut Settings) {
    if let Some(half_life) = section.duration("usageHalfLifeTime") {
        settings.rules.usage_half_life = half_life.max(Duration::from_secs(1));
    }
    if section.duration("usageSamplingInterval").is_some() {
        section.note("usageSamplingInterval", "it has no effect, since Muster counts usage at every change");
    }
    if section.states("resourceWeights") {
        let why = "Muster ranks LocalQueues by their largest share of any one resource, and has no weights for that";
        section.refuse("resourceWeights", why);
    }
}

fn retention(section: &mut Section, settings: &mut Settings) {
    settings.retention = section.duration("afterFinished");
    if section.states("afterDeactivatedByKueue") {
        section.refuse("afterDeactivatedByKueue", "it deletes the owner of a Workload, which Muster never does");
    }
}
