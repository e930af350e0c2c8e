//! The section `integrations`: which kinds are queued, and which of their labels a Workload gets.

use std::collections::BTreeMap;

use serde_json::Value;

use super::section::Section;
use crate::api::described::Kinds;
use crate::api::meta::names;
use crate::settings::Settings;

/// Muster queues these wherever they name a queue.
const BUILT_IN: [&str; 4] = ["batch/job", "pod", "deployment", "statefulset"];
/// The last part of each is its kind, in lower case. The chart goes by that too.
const OTHERS: &str = "jobset.x-k8s.io/jobset kubeflow.org/jaxjob kubeflow.org/mpijob kubeflow.org/paddlejob \
    kubeflow.org/pytorchjob kubeflow.org/tfjob kubeflow.org/xgboostjob leaderworkerset.x-k8s.io/leaderworkerset \
    ray.io/raycluster ray.io/rayjob ray.io/rayservice sparkoperator.k8s.io/sparkapplication \
    trainer.kubeflow.org/trainjob workload.codeflare.dev/appwrapper";

/// Returns the kinds that it turns on or off, as `--kinds` would.
pub fn read(section: &mut Section, settings: &mut Settings) -> BTreeMap<String, Value> {
    let checked = |keys: Vec<String>| keys.iter().try_for_each(|key| names::key("one", key)).map(|()| keys);
    settings.copied_labels = section.parse("labelKeysToCopy", checked).unwrap_or_default().leak();
    if section.states("podOptions") {
        section.refuse("podOptions", "use managedJobsNamespaceSelector");
    }
    let shipped = Kinds::choose_from_all("").expect("shipped.yaml is valid");
    let listed = section.take::<Vec<String>>("frameworks").filter(|listed| !listed.is_empty());
    let mut wishes = listed.map(|listed| frameworks(section, &listed, shipped)).unwrap_or_default();
    for (index, external) in section.take::<Vec<String>>("externalFrameworks").into_iter().flatten().enumerate() {
        let field = format!("externalFrameworks[{index}]");
        let [name, _, group] = external.splitn(3, '.').collect::<Vec<_>>()[..] else {
            section.refuse(&field, format!("it is {external:?}, and must be Kind.version.group"));
            continue;
        };
        let mut known =
            shipped.described.iter().map(|it| &it.kind).chain(shipped.unsupported.iter().map(|it| &it.kind));
        if known.any(|kind| kind.name == name && kind.group == group) {
            wishes.insert(name.into(), false.into());
        }
        section.note(
            &field,
            format!("Muster needs the right to get each {name}, which the chart's rbac.ownerKinds gives"),
        );
    }
    match Kinds::choose(&Value::from_iter(wishes.clone()).to_string()) {
        Ok(kinds) => settings.kinds = kinds,
        Err(fault) => section.refuse("frameworks", fault),
    }
    wishes
}

fn frameworks(section: &mut Section, listed: &[String], shipped: &Kinds) -> BTreeMap<String, Value> {
    let (mut wishes, mut always_on) = (BTreeMap::new(), Vec::new());
    let known = || BUILT_IN.into_iter().chain(OTHERS.split_whitespace());
    for (index, name) in listed.iter().enumerate().filter(|(_, name)| known().all(|known| known != name.as_str())) {
        let why = format!("there is no framework {name}; describe a kind of your own with --kinds");
        section.refuse(&format!("frameworks[{index}]"), why);
    }
    for framework in known() {
        let is_it = |kind: &&str| framework.rsplit('/').next() == Some(&kind.to_lowercase());
        let described = shipped.described.iter().map(|it| it.kind.name).find(is_it);
        let lacking = shipped.unsupported.iter().map(|it| it.kind.name).find(is_it);
        match (described, lacking, listed.iter().position(|name| name == framework)) {
            (Some(kind), _, index) => _ = wishes.insert(kind.to_owned(), index.is_some().into()),
            (None, Some(kind), Some(index)) => {
                let why = format!("Muster does not queue {framework}, and refuses each {kind} that names a queue");
                section.note(&format!("frameworks[{index}]"), why);
            }
            (None, None, None) => always_on.push(framework),
            (None, _, _) => {}
        }
    }
    if !always_on.is_empty() {
        section.note("frameworks", format!("these too are queued where they name a queue: {}", always_on.join(", ")));
    }
    wishes
}
