//! Which field of `v1beta1` becomes which of `v1beta2`. Any other stays as it is, for the API server to judge.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::api::keys::KUEUE_GROUP;
use crate::api::kueue::TopologyAssignment;
use crate::engine::placement::{Assigned, Domains};

const OLD: &str = "kueue.x-k8s.io/v1beta1";
const NEW: &str = "kueue.x-k8s.io/v1beta2";
const OLD_CONFIGURATION: &str = "config.kueue.x-k8s.io/v1beta1";
const NEW_CONFIGURATION: &str = "config.kueue.x-k8s.io/v1beta2";

type Outcome = Result<(), String>;

struct Edit<'a> {
    object: &'a mut Value,
    notes: Vec<String>,
}

/// Converts an object, or the items of a list, and notes all that has no place in the result.
pub fn convert(object: &mut Value, notes: &mut Vec<String>) -> Outcome {
    let (Some(version), Some(kind)) = (object["apiVersion"].as_str(), object["kind"].as_str()) else {
        return Err("it is not an object with an apiVersion and a kind".into());
    };
    let (version, kind) = (version.to_owned(), kind.to_owned());
    if let Some(items) = object.get_mut("items").and_then(Value::as_array_mut).filter(|_| kind.ends_with("List")) {
        for (number, item) in (1..).zip(items) {
            // The items of a list of one kind need not repeat it.
            if let Some(fields) = item.as_object_mut().filter(|_| kind != "List") {
                fields.entry("apiVersion").or_insert(json!(version));
                fields.entry("kind").or_insert(json!(kind.trim_end_matches("List")));
            }
            convert(item, notes).map_err(|fault| format!("item {number}: {fault}"))?;
        }
        if version == OLD {
            object["apiVersion"] = NEW.into();
        }
        return Ok(());
    }
    let title = object["metadata"]["name"].as_str().map_or(kind.clone(), |name| format!("{kind} {name}"));
    let mut edit = Edit { object, notes: Vec::new() };
    edit.all(&version, &kind).map_err(|fault| format!("{title}: {fault}"))?;
    notes.extend(edit.notes.into_iter().map(|note| format!("{title}: {note}")));
    Ok(())
}

fn pointer(path: &str) -> String {
    path.split('.').filter(|name| !name.is_empty()).flat_map(|name| ["/", name]).collect()
}

impl Edit<'_> {
    fn all(&mut self, version: &str, kind: &str) -> Outcome {
        match (version, kind) {
            (OLD, "AdmissionCheck") => self.drop("spec.retryDelayMinutes", "it had no effect"),
            (OLD, "ClusterQueue") => self.cluster_queue()?,
            (OLD, "Cohort") => self.drop("status.fairSharing.admissionFairSharingStatus", "only LocalQueues have it"),
            (OLD, "LocalQueue") => {
                self.rename("status.flavorUsage", "status.flavorsUsage")?;
                self.drop("status.flavors", "v1beta2 has no such field");
            }
            (OLD, "MultiKueueCluster") => {
                // One that uses a profile is stored with an empty location.
                if self.get("spec.kubeConfig.location") == "" {
                    self.take("spec.kubeConfig");
                }
                self.rename("spec.kubeConfig", "spec.clusterSource.kubeConfig")?;
                self.rename("spec.clusterProfileRef", "spec.clusterSource.clusterProfileRef")?;
            }
            (OLD, "Workload") => self.workload()?,
            (OLD, "MultiKueueConfig" | "ProvisioningRequestConfig" | "ResourceFlavor") => {}
            (OLD, "Topology" | "WorkloadPriorityClass") => {}
            (OLD_CONFIGURATION, "Configuration") => self.configuration()?,
            (OLD | OLD_CONFIGURATION, _) => return Err(format!("{version} has no such kind")),
            _ => {}
        }
        if let OLD | OLD_CONFIGURATION = version {
            self.object["apiVersion"] = if version == OLD { NEW } else { NEW_CONFIGURATION }.into();
            self.drop("metadata.managedFields", "it lists the fields of v1beta1");
        }
        let owners = self.object.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut);
        for owner in owners.into_iter().flatten().filter(|owner| owner["apiVersion"] == OLD) {
            owner["apiVersion"] = NEW.into();
        }
        note_mentions(self.object, "", &mut self.notes);
        Ok(())
    }

    fn cluster_queue(&mut self) -> Outcome {
        self.rename("spec.cohort", "spec.cohortName")?;
        let strategy = self.get("spec.admissionChecksStrategy");
        if strategy.as_object().is_some_and(|it| it.values().all(|rules| rules.is_null() || *rules == json!([]))) {
            self.take("spec.admissionChecksStrategy");
        }
        if let Some(names) = self.take("spec.admissionChecks").filter(|names| *names != json!([])) {
            let names =
                Vec::<String>::deserialize(names).map_err(|_| "spec.admissionChecks must be a list of names")?;
            let rules = Vec::from_iter(names.into_iter().map(|name| json!({"name": name})));
            self.put("spec.admissionChecks", "spec.admissionChecksStrategy", json!({"admissionChecks": rules}))?;
        }
        for (field, old) in [("whenCanBorrow", "Borrow"), ("whenCanPreempt", "Preempt")] {
            let policy = self.object.pointer_mut(&format!("/spec/flavorFungibility/{field}"));
            policy.filter(|policy| **policy == old).into_iter().for_each(|policy| *policy = "MayStopSearch".into());
        }
        self.drop("status.pendingWorkloadsStatus", "the visibility API lists waiting work");
        self.drop("status.fairSharing.admissionFairSharingStatus", "only LocalQueues have it");
        Ok(())
    }

    fn workload(&mut self) -> Outcome {
        let class = match self.take("spec.priorityClassSource").unwrap_or(json!("")).as_str() {
            Some("kueue.x-k8s.io/workloadpriorityclass") => Some((KUEUE_GROUP, "WorkloadPriorityClass")),
            Some("scheduling.k8s.io/priorityclass") => Some(("scheduling.k8s.io", "PriorityClass")),
            Some("") => None,
            _ => return Err("spec.priorityClassSource names no kind of class".into()),
        };
        match (class, self.take("spec.priorityClassName").filter(|name| name != "")) {
            (Some((group, kind)), Some(name)) => {
                let reference = json!({"group": group, "kind": kind, "name": name});
                self.put("spec.priorityClassName", "spec.priorityClassRef", reference)?;
            }
            (None, Some(name)) => self.notes.push(format!(
                "spec.priorityClassName ({name}) is left out: without spec.priorityClassSource, its kind is unknown"
            )),
            (Some(_), None) => self.notes.push("spec.priorityClassSource is left out: no class is named".into()),
            (None, None) => {}
        }
        self.rename("status.accumulatedPastExexcutionTimeSeconds", "status.accumulatedPastExecutionTimeSeconds")?;
        for at in 0..self.get("status.admission.podSetAssignments").as_array().map_or(0, Vec::len) {
            let path = |field| format!("status.admission.podSetAssignments.{at}.topologyAssignment.{field}");
            if let Some(domains) = self.take(&path("domains")) {
                let slices = slices(self.get(&path("levels")), &domains);
                let fault = || format!("each of {} needs a count, and a value for each level", path("domains"));
                self.put(&path("domains"), &path("slices"), slices.ok_or_else(fault)?)?;
            }
        }
        Ok(())
    }

    fn configuration(&mut self) -> Outcome {
        if self.is_enabled("fairSharing")? {
            self.state_default(
                "fairSharing.preemptionStrategies",
                json!(["LessThanOrEqualToFinalShare", "LessThanInitialShare"]),
            )?;
        }
        if self.is_enabled("waitForPodsReady")? {
            self.state_default("waitForPodsReady.timeout", json!("5m"))?;
            self.state_default("waitForPodsReady.blockAdmission", json!(true))?;
        } else {
            self.notes.push("waitForPodsReady was off, but without it v1beta2 has a timeout of 30 minutes".into());
        }
        self.drop("queueVisibility", "the visibility API lists waiting work");
        self.drop("integrations.podOptions", "managedJobsNamespaceSelector chooses the namespaces");
        Ok(())
    }

    /// In `v1beta2`, a section is on by being there.
    fn is_enabled(&mut self, section: &str) -> Result<bool, String> {
        let switch = self.take(&format!("{section}.enable")).unwrap_or(json!(false));
        let is_on = switch.as_bool().ok_or_else(|| format!("{section}.enable must be true or false"))?;
        if !is_on {
            self.drop(section, "it is not enabled");
        }
        Ok(is_on)
    }

    /// Writes out a default of `v1beta1` that `v1beta2` does not share.
    fn state_default(&mut self, path: &str, value: Value) -> Outcome {
        let stated = self.take(path).filter(|stated| *stated != json!([]));
        self.put(path, path, stated.unwrap_or(value))
    }

    fn get(&self, path: &str) -> &Value {
        self.object.pointer(&pointer(path)).unwrap_or(&Value::Null)
    }

    fn take(&mut self, path: &str) -> Option<Value> {
        let (parent, name) = path.rsplit_once('.').unwrap_or(("", path));
        self.object.pointer_mut(&pointer(parent))?.as_object_mut()?.remove(name).filter(|value| !value.is_null())
    }

    fn put(&mut self, from: &str, to: &str, value: Value) -> Outcome {
        let stated = self.get(to);
        if !stated.is_null() && *stated != value {
            return Err(format!("it has both {from} and {to}; remove one"));
        }
        let (parent, name) = to.rsplit_once('.').unwrap_or(("", to));
        if self.get(parent).is_null() {
            self.put(from, parent, Map::new().into())?;
        }
        let fields = self.object.pointer_mut(&pointer(parent)).and_then(Value::as_object_mut);
        fields.ok_or_else(|| format!("{parent} must be a mapping"))?.insert(name.into(), value);
        Ok(())
    }

    /// An empty name meant none, and `v1beta2` refuses it.
    fn rename(&mut self, from: &str, to: &str) -> Outcome {
        self.take(from).filter(|value| value != "").map_or(Ok(()), |value| self.put(from, to, value))
    }

    fn drop(&mut self, path: &str, why: &str) {
        if self.take(path).is_some_and(|value| value != json!({}) && value != json!([])) {
            self.notes.push(format!("{path} is left out: {why}"));
        }
    }
}

fn slices(levels: &Value, domains: &Value) -> Option<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Domain {
        values: Vec<String>,
        count: u32,
    }
    let levels = Vec::<String>::deserialize(levels).ok()?;
    let entries = Vec::<Domain>::deserialize(domains).ok()?.into_iter().map(|Domain { values, count }| {
        (values.len() == levels.len()).then(|| Assigned { values: values.into_iter().collect(), count, vacant: 0 })
    });
    let domains = Domains { entries: entries.collect::<Option<_>>()?, levels };
    Some(TopologyAssignment::of(&domains).map_or(json!([]), |stored| json!(stored)["slices"].take()))
}

/// Points out old versions that are not converted, such as a manifest within a ConfigMap or a template.
fn note_mentions(value: &Value, path: &str, notes: &mut Vec<String>) {
    match value {
        // kubectl replaces this one at the next apply.
        _ if path.ends_with("/last-applied-configuration") => {}
        Value::String(text) => {
            let old = [OLD, "kueue.x-k8s.io/v1alpha1"].into_iter().find(|old| text.contains(old));
            notes.extend(old.map(|old| format!("{} is not converted, and still names {old}", &path[1..])));
        }
        Value::Array(items) => (0..).zip(items).for_each(|(at, it)| note_mentions(it, &format!("{path}[{at}]"), notes)),
        Value::Object(fields) => fields.iter().for_each(|(key, it)| note_mentions(it, &format!("{path}.{key}"), notes)),
        _ => {}
    }
}
